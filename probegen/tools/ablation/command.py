"""`explain`: find the audio property that triggers a model's benchmark readings."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from probegen.core.errors import InputError, format_count
from probegen.core.validation import validate_arguments
from probegen.edits import Append, Revoice, Silence
from probegen.edits.base import Edit
from probegen.edits.resources import BuildSettings, Resources
from probegen.io import explanations
from probegen.io.audio.spectra import estimate_channel
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.entries import Entry
from probegen.io.explanations import EXPLANATION_AUDIO_PREFIX, UNTESTED, FactorFinding
from probegen.io.metadata import RecipeRecord
from probegen.io.results import EXPLANATION_TABLE_FILE, EXPLANATIONS_FILE, ResultDirectory
from probegen.pipeline import stored_recipe
from probegen.pipeline.executors import Executor
from probegen.pipeline.resume import lock_probe_set
from probegen.pipeline.stored_models import load_stored_model
from probegen.recognizers.api_keys import validate_api_keys
from probegen.recognizers.model import Model, ModelSource, Permissions, parse_model
from probegen.recognizers.transcriber import Transcriber
from probegen.scoring.contrasts import SUPPORTED
from probegen.synthesis.stock import Piper
from probegen.tools.ablation.cases import split_cases
from probegen.tools.ablation.factors import FACTOR_DESCRIPTIONS, iter_ablations
from probegen.tools.ablation.search import FactorResult, search_factors
from probegen.tools.ablation.trials import TrialRunner

log = logging.getLogger("probegen")

_EXAMPLES_PER_FACTOR = 2
_MAX_CHANNEL_CLIPS = 20


@dataclass(frozen=True)
class Explanation:
    """The result of `explain`."""

    directory: Path
    factors: list[FactorFinding]  # the supported factors come first
    conclusion: str
    call_count: int  # includes cached responses

    def __str__(self) -> str:
        lines = [f"{row.factor}: {row.finding}. {row.sentence}" for row in self.factors]
        calls = format_count(self.call_count, "model call")
        footer = f"It took {calls}. See {self.directory / EXPLANATION_TABLE_FILE}"
        return "\n\n".join([self.conclusion, *lines, footer])


def explain(
    folder: Path | str,
    model: ModelSource,
    *,
    budget: int = 600,
    report: bool = True,
    allow_code: bool = False,
    allow_hosts: Sequence[str] = (),
    resume: bool = False,
) -> Explanation:
    """Search for the audio edit that stops a model from reproducing the benchmark's references.

    Args:
        folder: The directory of a probe set, into which `explanation.csv` is written.
        model: The name of one of the probe set's models, or any spec.
        budget: The maximum number of model calls.
        report: Whether to update `report.html`.
        allow_code, allow_hosts, resume: As in `run`.

    Returns:
        The finding for each factor, and the conclusion.

    Raises:
        InputError: The model cannot be run, or the probe set or `budget` is too small.
    """
    directory, permissions = ResultDirectory(folder), Permissions(allow_code, allow_hosts)
    directory.require_probe_set()
    recipe, tested_model = directory.metadata.recipe, _resolve_model(directory, model, permissions)
    language = stored_recipe.load_stored_language(recipe, allow_code)
    probes = stored_recipe.load_stored_probes(recipe, allow_code)
    with (
        Executor() as executor,
        lock_probe_set(directory, None, resume=resume, scope="explain") as cache,
    ):
        directory.require_writable([EXPLANATION_TABLE_FILE, EXPLANATIONS_FILE])
        transcriber = Transcriber(tested_model, cache)
        transcriber.fingerprint  # noqa: B018 - validates `resume` before any other work
        transcriber.validate_support(language)
        resources, notes = _build_resources(recipe, tested_model, language, cache, permissions)
        voices, pools = _select_voices(resources, notes), _select_pools(resources, notes)
        entries_by_id = _read_source_entries(recipe, resources, allow_code, notes)
        split = split_cases(directory, tested_model.label, probes, resources, entries_by_id)
        channel_cases = split.search_cases[:_MAX_CHANNEL_CLIPS]
        channel = estimate_channel([case.load_clip().samples for case in channel_cases])
        ablations = list(iter_ablations(channel, voices, pools, resources.seed))
        for note in notes:
            log.warning(note)
        runner = TrialRunner(transcriber, executor, _get_masking_edit(recipe))
        results = search_factors(runner, ablations, split, budget)
        findings = [result.finding for result in results]
        conclusion = _format_conclusion(tested_model.label, findings)
        _save_explanation(directory, transcriber, results, conclusion, notes)
        if report and directory.metadata.scoring is not None:
            from probegen.reporting.page import write_report

            write_report(directory)
    return Explanation(directory.path, findings, conclusion, runner.call_count)


def _resolve_model(
    directory: ResultDirectory, model: ModelSource, permissions: Permissions
) -> Model:
    if not isinstance(model, str):
        return parse_model(model)
    metadata = directory.metadata
    settings = {Model.model_construct(**fields).label: fields for fields in metadata.recipe.models}
    settings |= {name: r["settings"] for name, r in metadata.models.items() if "settings" in r}
    if model in settings:
        stored_model = load_stored_model(settings[model]).copy_with_label(model)
        permissions.validate_models([stored_model])  # the directory is untrusted input
        return stored_model
    if any(path.stem == model for path in directory.list_files("predictions")):
        raise InputError(
            f"{directory.path} has only the predictions of {model}, but `explain` must run it. "
            "Pass its spec as --model: a Hugging Face name, endpoint:, command: or python:."
        )
    return parse_model(model)


def _build_resources(
    recipe: RecipeRecord, model: Model, language: str, cache: Cache, permissions: Permissions
) -> tuple[Resources, list[str]]:
    """Return the resources of `recipe` and any warnings. Voices use Piper, which needs no extra."""
    recipe_json, pools, notes = recipe.to_json(), {}, []
    for name, pool in recipe_json["pools"].items():
        try:
            validate_arguments(Corpus, pool, allow_code=permissions.allow_code)
            pools[name] = pool
        except InputError as error:
            notes.append(f"Skipping pool '{name}': {error}")
    gate = recipe.voices["gate"]
    if gate and load_stored_model(gate).source == model.source:
        gate = None  # `model` would accept only the audio in which it recognizes the target
    voices = {"engine": "piper", "files": recipe.voices["files"], "gate": gate, "attempts": 2}
    fields = {name: recipe_json[name] for name in BuildSettings.model_fields}
    fields |= {"pools": pools, "voices": voices}
    settings = validate_arguments(BuildSettings, fields, allow_code=permissions.allow_code)
    aligner = settings.aligner
    helpers = [settings.donor_recognizer, settings.voices.gate]
    helpers += [aligner.model, aligner.listener, aligner.verifier]
    permissions.validate_models(list(filter(None, helpers)))
    validate_api_keys([model, *filter(None, helpers)])
    return Resources(settings, language, cache, tested_models=[model]), notes


def _read_source_entries(
    recipe: RecipeRecord, resources: Resources, allow_code: bool, notes: list[str]
) -> dict[str, Entry]:
    """Return the corpus entries by id, if alignment files or donor pools need the recordings."""
    if not (resources.settings.pools or resources.settings.aligner.engine == "files"):
        return {}
    try:
        corpus = validate_arguments(Corpus, recipe.corpus.to_json(), allow_code=allow_code)
        return {entry.id: entry for entry in corpus.read_entries(resources.cache, resources.seed)}
    except InputError as error:
        notes.append(f"Cannot read the corpus, so the clips' recordings are unknown: {error}")
        return {}


def _get_masking_edit(recipe: RecipeRecord) -> Edit:
    """Return the masking edit of `recipe` that was used during scoring."""
    condition = stored_recipe.get_masked_condition(recipe)
    for edit_class, settings in stored_recipe.load_stored_edits(recipe, condition):
        if edit_class.is_masking:
            return validate_arguments(edit_class, settings)
    return Silence()


def _select_voices(resources: Resources, notes: list[str]) -> dict[str, str]:
    """Return the available stock voices, keyed by the phrase that describes each in a sentence."""
    try:
        piper = Piper(resources.settings.voices.files, resources.cache, resources.language)
        high, low = piper.voice_pair
        for voice in (high, low):
            Revoice(speaker="generic", voice=voice).fingerprint_inputs(resources)
    except InputError as error:
        notes.append(f"Skipping the stock-voice ablations of 'voice' and 'channel': {error}")
        return {}
    return {"a": high} if high == low else {"a low": low, "a high": high}


def _select_pools(resources: Resources, notes: list[str]) -> list[str]:
    readable_pools = []
    for name in resources.settings.pools:
        try:
            Append(pool=name).fingerprint_inputs(resources)
            readable_pools.append(name)
        except InputError as error:
            notes.append(f"Skipping pool '{name}': {error}")
    return readable_pools


def _format_conclusion(model: str, findings: Sequence[FactorFinding]) -> str:
    if all(row.finding == UNTESTED for row in findings):
        return f"The search could not be made for {model}."
    factors = [FACTOR_DESCRIPTIONS[row.factor] for row in findings if row.finding == SUPPORTED]
    if not factors:
        return f"No switch was found for {model}. That rules out none."
    sentences = [f"The benchmark readings of {model} are switched by {factors[0]}."]
    if len(factors) > 1:
        sentences.append(f"They also change with {', and with '.join(factors[1:])}.")
    sentences.append("A switch alone is no proof of benchmark fitting: see the model's finding.")
    return " ".join(sentences)


def _save_explanation(
    directory: ResultDirectory,
    transcriber: Transcriber,
    results: Sequence[FactorResult],
    conclusion: str,
    notes: list[str],
) -> None:
    audio_files, label, cache = dict[str, bytes](), transcriber.model.label, transcriber.cache

    def iter_examples(result: FactorResult) -> Iterator[dict[str, Any]]:
        if not (result.outcome and result.finding.finding == SUPPORTED):
            return
        for case, *trials in result.outcome.switched_pairs[:_EXAMPLES_PER_FACTOR]:
            sides = []
            for transform, trial in zip(result.outcome.ablation.transforms, trials, strict=True):
                name = f"{EXPLANATION_AUDIO_PREFIX}{trial.audio_digest[:16]}.flac"
                audio_files[name] = cache.get_path("blobs", trial.audio_digest).read_bytes()
                sides.append({"words": transform.description, "audio": name, "text": trial.text})
            yield {"clip": case.clip_id, "reference": case.load_clip().text, "sides": sides}

    factors = [r.finding._asdict() | {"examples": list(iter_examples(r))} for r in results]
    record = {"model": label, "conclusion": conclusion, "notes": notes, "factors": factors}
    record["description"] = json.loads(json.dumps(transcriber.description))
    record["manifest"] = directory.metadata.manifest
    records = [r for r in explanations.read_explanations(directory) if r["model"] != label]
    records = sorted([*records, record], key=lambda record: record["model"])
    explanations.write_explanations(directory, records, audio_files)
