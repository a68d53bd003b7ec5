"""Exported predictions: as a probe set stores them, or as the leaderboard's files."""

import logging
from collections import defaultdict
from collections.abc import Iterable

from probegen.core.comparisons import qualify_condition
from probegen.core.errors import format_count
from probegen.core.transcript import ORIGINAL
from probegen.io.atomic import to_safe_filename
from probegen.io.corpora.exports import ExportFiles
from probegen.io.predictions.probe_set import (
    Predictions,
    list_prediction_files,
    read_probe_set_predictions,
)
from probegen.io.predictions.rows import to_prediction_rows
from probegen.io.results import ResultDirectory, format_predictions_path
from probegen.io.tables import encode_jsonl

log = logging.getLogger("probegen")


def serialize_leaderboard(source: ResultDirectory) -> ExportFiles:
    """Yield one file per model and condition. `original` keeps the benchmark's reference."""
    rows = list(source.iter_manifest_rows())
    for predictions in _read_exportable_predictions(source):
        rows_by_condition = defaultdict(list)
        for row in rows:
            if (hypothesis := predictions.texts.get(row["id"])) is not None:
                rows_by_condition[qualify_condition(row["condition"], row["corpus"])].append(
                    {
                        "audio_filepath": row["id"],
                        "duration": row["duration"],
                        "time": predictions.times.get(row["id"]),
                        "text": row["text" if row["condition"] == ORIGINAL else "spoken_text"],
                        "pred_text": hypothesis,
                    }
                )
        for condition, condition_rows in rows_by_condition.items():
            dataset = f"probegen_{to_safe_filename(condition)}"
            yield f"MODEL_{predictions.model}_DATASET_{dataset}.jsonl", encode_jsonl(condition_rows)


def serialize_predictions(source: ResultDirectory) -> ExportFiles:
    """Yield each model's predictions as JSONL, with only the fields that scoring reads."""
    for predictions in _read_exportable_predictions(source):
        if predictions.unknown_ids:
            count = format_count(len(predictions.unknown_ids), "prediction")
            log.warning(f"{predictions.model}: omitted {count} whose id matches no variant.")
        content = encode_jsonl(to_prediction_rows(predictions))
        yield format_predictions_path(predictions.model), content


def _read_exportable_predictions(source: ResultDirectory) -> Iterable[Predictions]:
    """Read the predictions in `source`, except symbolic links, which may point to private files."""
    paths = []
    for path in list_prediction_files(source):
        if source.contains_path(f"predictions/{path.name}"):
            paths.append(path)
        else:
            log.warning(f"Not exporting {path}: it is a symbolic link out of its directory.")
    return read_probe_set_predictions(source, paths)
