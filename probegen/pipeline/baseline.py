"""`score --baseline`: the options and the models that are scored against a finished result."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from probegen.core.errors import InputError, format_count, format_names
from probegen.core.validation import validate_arguments
from probegen.io.metadata import JsonObject
from probegen.pipeline.baseline_file import SavedBaseline, read_baseline
from probegen.pipeline.gate import GateOptions
from probegen.pipeline.score_options import COLUMN_OPTIONS, ScoreOptions, format_option_names
from probegen.scoring.hypothesis_matrix import digest_texts
from probegen.scoring.inputs import ScoringInput
from probegen.scoring.scorer import ModelOutputs, get_untruncated_texts
from probegen.scoring.settings import ScoringSettings

# The files of `key` and `spelling_families` are read again, so the user may name their new paths.
_FILE_OPTIONS = ("key", "spelling_families")
_ALLOWED_OPTIONS = {
    "baseline",
    "family",
    "alias",
    "references",
    *COLUMN_OPTIONS,
    *GateOptions.model_fields,
}


def open_baseline(
    options: ScoreOptions, *, allow_code: bool
) -> tuple[SavedBaseline | None, ScoreOptions]:
    """Return the baseline of `options`, if any, and `options` with the baseline's settings."""
    if options.baseline is None:
        return None, options
    baseline = read_baseline(options.baseline)
    stored = {name: value for name, value in baseline.inputs["options"].items() if value}
    allowed_names = _ALLOWED_OPTIONS.union(stored.keys() & _FILE_OPTIONS)
    if names := options.model_fields_set - allowed_names:
        raise InputError(
            f"--baseline does not accept {format_option_names(names)}: new models are scored with "
            "the baseline's references and settings."
        )
    settings = validate_arguments(ScoringSettings, baseline.metadata.scoring, allow_code=allow_code)
    arguments = {name: getattr(options, name) for name in options.model_fields_set}
    return baseline, ScoreOptions.from_arguments(settings.model_dump() | stored | arguments)


def record_options(options: ScoreOptions, inputs: ScoringInput) -> JsonObject:
    """Return the part of `SavedBaseline.inputs` that `open_baseline` and `add_baseline` read."""

    def format_path(path: Path | None) -> str | None:
        return str(path.absolute()) if path else None

    return {
        "options": {
            "key": list(map(format_path, options.key)),
            "spelling_families": format_path(options.spelling_families),
            "spelling_groups": options.spelling_groups,
            "hypothesis_column": options.hypothesis_column,
        },
        "held_out_keys": sorted(inputs.held_out_keys),
        "missing_held_out_count": inputs.missing_held_out_count,
    }


def select_new_models(
    outputs: Mapping[str, ModelOutputs], baseline: SavedBaseline
) -> dict[str, ModelOutputs]:
    """Return `outputs` without the models that `baseline` already has, with the same texts."""
    digests, texts = baseline.results.state.hypotheses.digests, get_untruncated_texts(outputs)
    if changed := [m for m in outputs if m in digests and digest_texts(texts[m]) != digests[m]]:
        raise InputError(
            f"The baseline {baseline.path} already has {format_names(changed)}, with other "
            "outputs. For a new model, rename its file or use --alias OLD=NEW. To update a model "
            "that was added, score all of its files against the earlier baseline."
        )
    if outputs.keys() <= digests.keys():
        raise InputError(f"The baseline {baseline.path} already has {format_names(outputs)}.")
    return {
        model: model_outputs for model, model_outputs in outputs.items() if model not in digests
    }


def add_baseline(inputs: ScoringInput, baseline: SavedBaseline) -> ScoringInput:
    peer_count = len(baseline.results.state.hypotheses.peer_models)
    note = (
        f"Scored {format_names(inputs.predictions, 5)} against a baseline of "
        f"{format_count(peer_count, 'model')}. The other models' findings are copied from it, and "
        "their cases are in its report."
    )
    return replace(
        inputs,
        baseline=baseline.results,
        held_out_keys=set(map(tuple, baseline.inputs["held_out_keys"])),
        missing_held_out_count=baseline.inputs["missing_held_out_count"],
        notes=[note, *inputs.notes],
    )
