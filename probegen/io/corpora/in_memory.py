"""Conversion of in-memory corpora to manifests in the cache, which are read like other files."""

import json
import math
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

from probegen.core.digests import digest_bytes
from probegen.core.errors import InputError, Skip
from probegen.io.atomic import write_bytes
from probegen.io.cache import Cache
from probegen.io.corpora.embedded_audio import encode_embedded_audio, store_audio
from probegen.io.entries import AUDIO_COLUMNS, ID_COLUMNS
from probegen.io.tables import normalize_column_name


def store_table(corpus: Any) -> Any:
    """Store the table in `corpus` as a manifest, and return settings with the manifest's path.

    `corpus` is a table, or a dict of settings whose `path` is a table: a pandas DataFrame, a list
    of dicts or a Hugging Face dataset. Any other value is returned unchanged.
    """
    settings = corpus if type(corpus) is dict else {"path": corpus}
    if (rows := _iter_table_rows(settings.get("path"))) is None:
        return corpus
    cache, audio_column = Cache(), settings.get("audio")
    lines = []
    for row_number, row in enumerate(rows, 1):
        try:
            cells = _store_row(row, row_number, audio_column, cache)
        except Skip as error:
            raise InputError(f"Invalid audio in row {row_number} of the corpus: {error}.") from None
        lines.append(json.dumps(cells, default=_to_json_value) + "\n")
    data = "".join(lines).encode()
    path = cache.get_path("files", digest_bytes(data)) / "in-memory.jsonl"
    write_bytes(path, data)
    return settings | {"path": path}


def _iter_table_rows(table: Any) -> Iterable[Any] | None:
    # If `table` comes from one of these libraries, the caller has already imported that library.
    pandas, datasets = sys.modules.get("pandas"), sys.modules.get("datasets")
    if pandas and isinstance(table, pandas.DataFrame):
        index_names = [name for name in table.index.names if name and name not in table.columns]
        frame = table.reset_index(index_names).astype(object)
        return list(frame.where(frame.notna(), None).to_dict("records"))
    if datasets and isinstance(table, datasets.DatasetDict | datasets.IterableDatasetDict):
        raise InputError(f"The corpus has the splits {list(table)}. Select one: dataset[SPLIT].")
    if datasets and isinstance(table, datasets.Dataset | datasets.IterableDataset):
        for name, feature in (table.features or {}).items():
            if isinstance(feature, datasets.Audio):
                table = table.cast_column(name, datasets.Audio(decode=False))
        return (row for row in table.with_format(None))
    return table if isinstance(table, list | tuple) else None


def _store_row(row: Any, row_number: int, audio_column: str | None, cache: Cache) -> dict[str, Any]:
    """Return the cells of `row` with an absolute audio path. Embedded audio moves to `cache`."""
    if not isinstance(row, Mapping):
        raise InputError(f"Row {row_number} of the corpus is {type(row).__name__}, not a dict.")
    cells = {
        normalize_column_name(str(name)): value
        for name, value in row.items()
        if not (isinstance(value, float) and math.isnan(value))
    }
    names = [normalize_column_name(audio_column)] if audio_column else AUDIO_COLUMNS
    if (column := next((name for name in names if cells.get(name) is not None), None)) is None:
        return cells
    audio = cells[column]
    fields = audio if isinstance(audio, Mapping) else {_get_audio_field(audio): audio}
    if (data := encode_embedded_audio(fields, cells)) is None:
        if fields.get("path"):
            return cells | {column: os.path.abspath(fields["path"])}
        raise Skip(f"expected one of the keys bytes, array and path, but got {list(fields)}")
    if cells.keys().isdisjoint(ID_COLUMNS):
        cells["id"] = PurePath(fields.get("path") or f"row-{row_number}").stem
    return cells | {column: {"path": store_audio(data, cache)}}


def _get_audio_field(audio: object) -> str:
    if isinstance(audio, str | os.PathLike):
        return "path"
    return "bytes" if isinstance(audio, bytes) else "array"


def _to_json_value(value: Any) -> object:
    if isinstance(value, bytes):
        return None
    return value.tolist() if hasattr(value, "tolist") else str(value)
