"""The fields of a result directory that exports and reports may contain.

A field that is not listed here is not shared. Directories are removed only from settings and
diagnostic messages. References and predictions are never rewritten.
"""

from collections.abc import Callable, Mapping
from typing import Any

from probegen.core.redaction import redact_paths
from probegen.edits import EDITS
from probegen.io.entries import DESCRIPTIVE_COLUMNS
from probegen.io.metadata import RecipeRecord
from probegen.io.tables import normalize_column_name
from probegen.recognizers.model import HUGGING_FACE, Model, split_endpoint

type Filter = Callable[[Any], Any]


def _allow_keys(verbatim: str, **filtered: Filter) -> Filter:
    """Return a dict filter that copies the space-separated `verbatim` keys and maps `filtered`."""
    filters = dict.fromkeys(verbatim.split(), lambda value: value) | filtered
    return lambda fields: {
        name: None if value is None else filters[name](value)
        for name, value in fields.items()
        if name in filters
    }


def _map_items(item_filter: Filter) -> Filter:
    """Return a filter that applies `item_filter` to each list item or dict value."""

    def filter_items(items: list[Any] | dict[str, Any]) -> list[Any] | dict[str, Any]:
        if isinstance(items, dict):
            return {name: item_filter(item) for name, item in items.items()}
        return list(map(item_filter, items))

    return filter_items


def filter_model_spec(spec: str) -> str:
    """Return `spec` without directories, a server's URL or a command line."""
    model = Model.model_construct(model=spec)
    if model.provider in (HUGGING_FACE, "nemo", "python"):
        return str(redact_paths(spec))
    if model.provider == "endpoint":
        return f"endpoint:{redact_paths(split_endpoint(model.source)[0])}"
    return f"{model.provider}:withheld"


_filter_model = _allow_keys(
    "name family revision beams prompt punctuation dtype batch_size trust_remote_code "
    "window_seconds",
    model=filter_model_spec,
)
_filter_model_description = _allow_keys(
    "revision family decoding dtype libraries language_model ran_on",
    model=filter_model_spec,
    settings=_filter_model,
)
_filter_descriptions = _map_items(_filter_model_description)
_filter_corpus = _allow_keys(
    "config split revision streaming language id audio text speaker where after limit sample "
    "name held_out other_speakers licence",
    path=redact_paths,
    dataset=redact_paths,
)
_filter_scoring = _allow_keys("normalizer tokenizer cer terms by", metrics=redact_paths)
_filter_recipe = _allow_keys(
    "description seed all_clips likelihood hypotheses condition_scopes",
    corpus=_filter_corpus,
    controls=_map_items(_filter_corpus),
    pools=_map_items(_filter_corpus),
    probes=redact_paths,
    conditions=redact_paths,
    corrected=redact_paths,
    language_file=redact_paths,
    scoring=_filter_scoring,
    models=_map_items(_filter_model),
    donor_recognizer=_filter_model,
    panel=_allow_keys("auto", models=_map_items(_filter_model), phonemes=_filter_model),
    aligner=_allow_keys(
        "engine",
        acoustic_model=redact_paths,
        dictionary=redact_paths,
        path=redact_paths,
        model=_filter_model,
        listener=_filter_model,
        verifier=_filter_model,
    ),
    voices=_allow_keys(
        "engine source attempts prompt_seconds",
        files=redact_paths,
        model=redact_paths,
        gate=_filter_model,
    ),
)


def _filter_members(members: list[str] | dict[str, Any]) -> Any:
    """Filter `members`: a list of names for prediction files, or descriptions for a probe set."""
    return members if isinstance(members, list) else _filter_descriptions(members)


filter_run = _allow_keys(
    "format_version kind language libraries comparisons controlled clips conditions thresholds "
    "reference_errors",
    recipe=_filter_recipe,
    scoring=_filter_scoring,
    models=_filter_descriptions,
    helpers=_filter_descriptions,
    panel=_allow_keys(
        "voters phoneme_error_rates", members=_filter_members, all=_filter_descriptions
    ),
    inputs=redact_paths,
    sweeps=redact_paths,
    generation_notes=redact_paths,
    scoring_notes=redact_paths,
)
filter_skipped_row = _allow_keys("source_id condition corpus target", reason=redact_paths)

_filter_built_in_edit = _allow_keys(
    "edit mask kept asked seconds pool words snr source kbps db factor layer heard taken "
    "speaker engine voice prompt attempts gate_heard gate_wer similarity nearest_other",
    audit=_allow_keys("outcome widened", listener=redact_paths),
    gate=filter_model_spec,
    donors=_map_items(_allow_keys("id speaker text gain part", words_from=filter_model_spec)),
)


def _filter_edit_record(record: Mapping[str, Any]) -> Any:
    """Filter an edit's `record`. An extension keeps all fields, since `replay` may need them."""
    is_built_in = record["edit"] in EDITS.built_in
    return _filter_built_in_edit(record) if is_built_in else redact_paths(record)


_filter_variant = _allow_keys(
    "id audio_filepath source_id speaker condition corpus duration text spoken_text silenced "
    "words synthetic ask script metadata",
    edits=_map_items(_filter_edit_record),
)


def filter_manifest_row(row: Mapping[str, Any], recipe: RecipeRecord) -> dict[str, Any]:
    """Filter a manifest `row`. Its metadata keeps the descriptive and the `scoring.by` columns."""
    columns = {*DESCRIPTIVE_COLUMNS, *map(normalize_column_name, recipe.scoring["by"])}
    metadata = {name: cell for name, cell in row["metadata"].items() if name in columns}
    return dict(_filter_variant(row), metadata=metadata)
