"""`calibrate`: induce benchmark fitting in a copy of a model, and run the detectors on it."""

import json
import logging
from dataclasses import replace
from pathlib import Path

import yaml

from probegen.core.errors import InputError, format_suggestion
from probegen.core.validation import validate_arguments
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.results import PROBE_SET_KIND, RECIPE_FILE, ResultDirectory
from probegen.pipeline.commands.run import run
from probegen.pipeline.scores import Scores
from probegen.recognizers.huggingface import HuggingFaceRecognizer
from probegen.recognizers.model import HUGGING_FACE, parse_model
from probegen.scoring.contrasts import SUPPORTED
from probegen.tools.calibration.detectors import format_detector_table
from probegen.tools.calibration.experiment import BASE_MODEL, FINETUNED_MODEL, MECHANISMS, MEMORIZED
from probegen.tools.calibration.files import SUBDIRECTORIES, build_corpus_files, build_model_files
from probegen.tools.calibration.memorized import build_memorized_experiment

log = logging.getLogger("probegen")

_FITTING_METRICS = ("masked_recovery", "accept_ref")


def calibrate(
    corpus: Path | str,
    model: str,
    out: Path | str,
    *,
    plant: str | None = None,
    seed: int = 0,
    clips: int = 72,
    epochs: int | None = None,
    report: bool = True,
) -> Scores:
    """Fine-tune a copy of a model on part of a corpus, then probe both the copy and the original.

    Args:
        corpus: An English corpus.
        model: The spec of a small Hugging Face Whisper model.
        out: The output directory.
        plant: The mechanism to induce: "memorized" (default), "channel", "voice" or "honest".
        seed: The seed of the clip selection and of the training.
        clips: The number of clips, half of which are tested.
        epochs: The number of training epochs. By default 16 for "memorized", and otherwise 5.
        report: Whether to write `report.html`.

    Returns:
        The scores. Their `conclusions` list the result of each detector.

    Raises:
        InputError: `plant` is unknown, `model` cannot be trained, or `corpus` is too small.
    """
    mechanism = plant or MEMORIZED
    if mechanism not in MECHANISMS:
        raise InputError(f"Invalid --plant {plant!r}. {format_suggestion(mechanism, MECHANISMS)}")
    directory, cache, base_model = ResultDirectory(out), Cache(), parse_model(model)
    directory.validate_destination(PROBE_SET_KIND)
    entries = validate_arguments(Corpus, corpus).read_entries(cache)
    recognizer = HuggingFaceRecognizer(base_model, cache)
    if base_model.provider != HUGGING_FACE or recognizer.describe()["family"] != "whisper":
        raise InputError(
            f"Cannot train --model {base_model.display_spec}: expected a Hugging Face Whisper "
            "model, such as openai/whisper-tiny."
        )
    if mechanism == MEMORIZED:
        experiment = build_memorized_experiment(entries, clips, seed, cache)
    else:
        from probegen.tools.calibration.switches import build_switch_experiment

        experiment = build_switch_experiment(mechanism, entries, clips, seed, cache)
    for note in experiment.notes:
        log.warning(note)

    schedule = experiment.schedule._replace(epochs=epochs or experiment.schedule.epochs)
    files = build_corpus_files(experiment.corpora)
    files |= build_model_files(recognizer, experiment.training_clips, schedule, seed)
    models = [
        {"model": f"./{FINETUNED_MODEL}", "name": FINETUNED_MODEL},
        {"model": base_model.model, "name": BASE_MODEL},
    ]
    recipes = {f"recipe-{name}.yaml": recipe for name, recipe in experiment.extra_recipes.items()}
    for file_name, recipe in ({RECIPE_FILE: experiment.recipe} | recipes).items():
        # The JSON round trip copies shared objects, which YAML would otherwise write as aliases.
        recipe_data = json.loads(json.dumps(recipe | {"seed": seed, "models": models}))
        files[file_name] = yaml.safe_dump(recipe_data, sort_keys=False).encode()
    with directory.open_for_writing(PROBE_SET_KIND):
        directory.write_files(files, replace_prefixes=(*SUBDIRECTORIES, "recipe-"))
    # The saved recipes are run as files, since their paths are relative to their location.
    all_scores = [scores := run(directory.path / RECIPE_FILE, out, report=report)]
    for name in experiment.extra_recipes:
        recipe_path, subdirectory = directory.path / f"recipe-{name}.yaml", directory.path / name
        log.info(f"Writing the results of the remaining detectors to {subdirectory}.")
        all_scores.append(run(recipe_path, subdirectory, report=report))
    summary = _format_held_out_summary(scores) if mechanism == MEMORIZED else []
    return replace(scores, conclusions=[*format_detector_table(all_scores, mechanism), *summary])


def _format_held_out_summary(scores: Scores) -> list[str]:
    """Return lines that summarize the contrasts between the trained and the unseen clips."""
    lines = [""]
    for row in scores.contrasts:
        if row.model == FINETUNED_MODEL:
            status = "detected" if row.finding == SUPPORTED else "NOT detected"
            size = "" if row.difference is None else f", {100 * row.difference:+.0f} points"
            effect = f"{row.hypothesis} ({row.metric})"
            lines.append(f"{effect}: the planted effect is {status} on this corpus{size}.")
    hits = [r for r in scores.contrasts if r.finding == SUPPORTED and r.metric in _FITTING_METRICS]
    for model in (FINETUNED_MODEL, BASE_MODEL):
        metrics = " and ".join(row.metric for row in hits if row.model == model)
        lines.append(f"{model}: flagged on {metrics}." if metrics else f"{model}: not flagged.")
    return lines
