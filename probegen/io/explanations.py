"""The files that `probegen explain` writes into a probe set's directory."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from probegen.io.results import EXPLANATION_TABLE_FILE, EXPLANATIONS_FILE, ResultDirectory
from probegen.io.tables import encode_jsonl, read_rows, write_csv

UNTESTED = "untested"
EXPLANATION_AUDIO_PREFIX = "explanation/"

Record = dict[str, Any]  # a row of `explanations.jsonl`: one model's factors and their examples


class FactorFinding(NamedTuple):
    """A row of `explanation.csv`."""

    model: str
    factor: str
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    finding: str = UNTESTED
    sentence: str = ""


def read_explanations(directory: ResultDirectory) -> list[Record]:
    name = EXPLANATIONS_FILE
    is_tracked = name in directory.metadata.written or directory.is_managed(name)
    path = directory.get_path(name)
    return [row.cells for row in read_rows(path)] if is_tracked and path.is_file() else []


def write_explanations(
    directory: ResultDirectory, records: list[Record], audio: Mapping[str, bytes]
) -> None:
    """Write `records` and `audio`, and remove the audio files to which no record refers."""
    factors = [factor for record in records for factor in record["factors"]]
    examples = [example for factor in factors for example in factor["examples"]]
    referenced_audio = {side["audio"] for example in examples for side in example["sides"]}
    stored_audio = {n for n in directory.metadata.written if n.startswith(EXPLANATION_AUDIO_PREFIX)}
    directory.remove(stored_audio - referenced_audio)
    if not records:
        directory.remove([EXPLANATION_TABLE_FILE, EXPLANATIONS_FILE])
        return
    directory.write_files({EXPLANATIONS_FILE: encode_jsonl(records), **audio})
    rows = ([factor[name] for name in FactorFinding._fields] for factor in factors)
    write_csv(directory.stage_file(EXPLANATION_TABLE_FILE), FactorFinding._fields, rows)


def drop_stale_explanations(directory: ResultDirectory) -> None:
    """Remove the explanations in `directory` whose manifest or model has since changed."""

    def is_current(record: Record) -> bool:
        model = directory.metadata.models.get(record["model"]) or record["description"]
        is_same_model = all(model.get(key) == v for key, v in record["description"].items())
        return is_same_model and record["manifest"] == directory.metadata.manifest

    if (records := read_explanations(directory)) and not all(map(is_current, records)):
        write_explanations(directory, list(filter(is_current, records)), {})
