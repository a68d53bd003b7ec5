"""`study`: design, announce and run the study."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from probegen.core.errors import InputError, format_count, format_names
from probegen.core.progress import format_duration, log_every_stage
from probegen.core.redaction import escape_control_chars
from probegen.core.thresholds import THRESHOLDS
from probegen.core.transcript import REFERENCE_ERROR
from probegen.core.validation import validate_arguments
from probegen.io.cache import Cache
from probegen.io.results import CONTRASTS_FILE, PROBE_SET_KIND, ResultDirectory
from probegen.pipeline.commands.run import RunOptions, run_recipe
from probegen.pipeline.default_recipe import compile_recipe
from probegen.pipeline.executors import Executor
from probegen.pipeline.plan import Plan, find_targets, read_corpora
from probegen.pipeline.scores import Scores
from probegen.probes.masked.probe import MASKED_RECOVERY
from probegen.probes.reference_error.probe import ACCEPT_REF
from probegen.recognizers.api_keys import validate_api_keys
from probegen.recognizers.model import ModelSource, parse_model, parse_models
from probegen.scoring.contrasts import INCONCLUSIVE
from probegen.tools.dry_run import list_downloads
from probegen.tools.study.design import FRESH, PANEL_REMEDY, StudyDesign, StudyInputs, design_study
from probegen.tools.study.estimate import StudyEstimate, estimate_study

log = logging.getLogger("probegen")

_YAML_HEADER = "# The study. To change it, copy this file, and run the copy with `probegen run`.\n"
_LONG_RUN_SECONDS = 3600


def study(
    corpus: Path | str,
    out: Path | str,
    *,
    models: ModelSource | Sequence[ModelSource],
    conversation: Path | str | None = None,
    fresh: Path | str | None = None,
    voice_files: Path | str | None = None,
    gate: ModelSource | None = None,
    panel: Sequence[ModelSource] | None = None,
    corrected: Path | str | None = None,
    language: str | None = None,
    sample: int | None = None,
    voices: bool = True,
    seed: int = 0,
    dry_run: bool = False,
    executor: str = "local",
    address: str | None = None,
    resume: bool = False,
) -> Scores:
    """Run every experiment of Hume AI's study that the inputs allow, and draw its figures.

    The plan is logged first, to the logger "probegen". The recipe is saved in `out`.

    Args:
        corpus: The benchmark: a manifest or a directory.
        out: The result directory.
        models: The specs or functions to test.
        conversation: A corpus of unrelated speech, to append to the clips.
        fresh: A corpus like the benchmark that postdates the models. It is the control, and its
            speakers are the fresh voices.
        voice_files: A directory with the files of stock voices.
        gate: The model that checks each synthesized sentence. The default is a Whisper that is not
            under test.
        panel: Models that find the reference errors. By default, three families of `models` vote.
        corrected: A file of corrected transcripts, in place of `panel`.
        language: The language of the corpus. The default is detected.
        sample: The number of random clips to use from `corpus`, and from `fresh`.
        voices: Whether to synthesize voices, which takes most of the time.
        seed: The seed of every random choice.
        dry_run: Whether to stop after the plan. The result's `conclusions` then holds the plan.
        executor, address, resume: As in `run`.

    Returns:
        The scores. Their `conclusions` say what was left out or had too few cases.

    Raises:
        InputError: A corpus, a model or an option is invalid.
        WorkError: A model failed. The error's `scores` has the results of the other models.
    """
    if not models:
        raise InputError("`study` requires a model to test: --model openai/whisper-tiny")
    if voice_files and not Path(voice_files).is_dir():
        raise InputError(f"--voice-files must be a directory, got {voice_files}.")
    arguments = {
        name: value for name, value in locals().items() if name in StudyInputs.model_fields
    }
    for name in ("models", "panel"):
        arguments[name] = list(dict.fromkeys(parse_models(arguments[name] or [])))
    arguments["gate"] = gate and parse_model(gate)
    inputs, cache = validate_arguments(StudyInputs, arguments), Cache()
    ResultDirectory(out).validate_destination(PROBE_SET_KIND)
    design = design_study(inputs)
    saved_recipe = compile_recipe(design.data, inputs.models, _YAML_HEADER, [])
    recipe = saved_recipe.recipe
    validate_api_keys(recipe.helper_models + recipe.models)
    plan = read_corpora(recipe, cache)
    find_targets(plan, cache, None)
    plan_lines = list(map(escape_control_chars, _iter_plan_lines(design, plan)))
    log.info("\n".join([*plan_lines, ""]))
    if dry_run:
        return Scores(conclusions=plan_lines)
    options = RunOptions(True, False, executor, address, None, resume)
    with log_every_stage():
        scores = run_recipe(recipe, saved_recipe, Path(out), options)
    conclusions = list(_iter_conclusions(design, scores))
    # The user did not state the hypotheses, so the terminal lists only their conclusive rows.
    return replace(scores, conclusions=conclusions, stated_hypotheses=())


def _iter_plan_lines(design: StudyDesign, plan: Plan) -> Iterator[str]:
    estimate = estimate_study(plan)
    models = format_names([model.label for model in plan.recipe.models], 10)
    clips = format_count(len(plan.entries[""]), "clip")
    clips += f", and {len(plan.entries[FRESH]):,} fresh ones" if FRESH in plan.entries else ""
    yield f"The study tests {models} on {clips}. It will run:"
    yield from (f"- {experiment.removesuffix('.')}." for experiment in design.experiments)
    if design.omissions:
        yield "It leaves out:"
        yield from (f"- {omission}" for omission in design.omissions)
    for name, probe in plan.recipe.probes.items():
        if probe.maskable and (count := estimate.target_counts[name]) < THRESHOLDS.min_cases:
            yield (
                f"So few clips give only {format_count(count, 'target')} to silence, and a test "
                f"takes {THRESHOLDS.min_cases}. The run can show examples, but can neither accuse "
                "nor clear a model by them."
            )
    if downloads := list_downloads(plan):
        yield f"It downloads {', '.join(downloads)}."
    yield _format_estimate(estimate)


def _format_estimate(estimate: StudyEstimate) -> str:
    core_count = Executor().get_worker_count()
    seconds, cores = estimate.cpu_seconds / core_count, format_count(core_count, "CPU core")
    text = f"Estimated time: about {format_duration(seconds)} on {cores}"
    text += f", for about {estimate.variant_count:,} variants"
    if estimate.unknown_models:
        text += f", plus the time of {format_names(estimate.unknown_models)}"
    text += ". A GPU or cached results shorten it."
    if seconds > _LONG_RUN_SECONDS:
        text += " So does --sample N."
    if seconds > _LONG_RUN_SECONDS and estimate.voice_seconds:
        text += f" --no-voices saves over {format_duration(estimate.voice_seconds / core_count)}."
    return text


def _iter_conclusions(design: StudyDesign, scores: Scores) -> Iterator[str]:
    """Yield what the study could not show, and what would add it."""
    if count := sum(row.finding == INCONCLUSIVE for row in scores.contrasts):
        total = len(scores.contrasts)
        yield f"Inconclusive tests of hypotheses: {count} of {total}. See {CONTRASTS_FILE}."
    if scores.directory:
        yield f"The figures are in {scores.directory / 'plots'}, and the tables in tables/."
    yield from (f"Left out: {omission}" for omission in design.omissions)
    metadata = scores.metadata
    if REFERENCE_ERROR in design.data["probes"] and not metadata.reference_errors:
        reason = "The outputs do not show three independent families"
        yield f"Left out: Reference errors. {reason}. {PANEL_REMEDY}."
    for metric in (MASKED_RECOVERY, ACCEPT_REF):
        case_counts: dict[str, int] = {}
        for row in (row for row in scores.metrics if row.metric == metric.name):
            case_counts[row.condition] = max(row.n, case_counts.get(row.condition, 0))
        if counts := [f"{c} ({n})" for c, n in case_counts.items() if n < THRESHOLDS.min_cases]:
            yield (
                f"Too few cases of {metric.name} to show an effect or its absence, in "
                f"{', '.join(counts)}. A test takes {THRESHOLDS.min_cases}, and a drop from 15% "
                "to 5%, as published for fresh voices, takes over a hundred."
            )
