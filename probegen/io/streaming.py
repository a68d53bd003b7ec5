"""Reading a corpus or a text file row by row, for inputs that do not fit in memory."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from probegen.core.errors import InputError
from probegen.io import delimited
from probegen.io.cache import Cache
from probegen.io.corpora import lhotse
from probegen.io.corpora.channels import apply_channel_column
from probegen.io.corpora.corpus import fill_missing_offsets
from probegen.io.corpora.reader import NO_AUDIO_REASON, EntryReader, find_directory_manifest
from probegen.io.corpora.transcript_lists import detect_list_layout
from probegen.io.entries import AUDIO_COLUMNS, ID_COLUMNS, TEXT_COLUMNS, Entry
from probegen.io.predictions.files import HYPOTHESIS_COLUMNS, REFERENCE_COLUMNS, read_text_rows
from probegen.io.predictions.line_files import LINE_SUFFIXES
from probegen.io.tables import (
    TABLE_SUFFIXES,
    TableRow,
    get_table_suffix,
    normalize_column_name,
    open_lines,
    read_rows,
)

_TEXT_COLUMNS = tuple(dict.fromkeys([*TEXT_COLUMNS, *REFERENCE_COLUMNS, *HYPOTHESIS_COLUMNS]))
_KNOWN_COLUMNS = ("id", *AUDIO_COLUMNS, *_TEXT_COLUMNS)
_HEAD_LINES = 30
_CONTEXT_ROWS = 256  # a row's offset and channel may depend on the other rows
_KALDI_ID = re.compile(r"(?=\S*[\d_])(?!\d+\.?\s)[\w.:/@+-]+(\s|$)", re.ASCII)  # not just a number


class CorpusRow(NamedTuple):
    entry: Entry
    record: dict[str, Any] | None = None  # a table's own columns; None for another layout

    def to_manifest_row(self) -> dict[str, Any]:
        """Return the row with an absolute audio path, so that it is valid in any directory."""
        path = str(self.entry.path)
        if self.record is None:
            return self.entry.to_manifest_row(path)
        columns = {normalize_column_name(name): name for name in self.record}
        audio_column = next(filter(None, map(columns.get, AUDIO_COLUMNS)), None)
        if audio_column is None or self.entry.skip_reason == NO_AUDIO_REASON:
            return self.record
        if not isinstance(self.record[audio_column], str):  # embedded audio is a file in the cache
            return self.entry.to_manifest_row(path)
        return self.record | {audio_column: path}


def stream_rows(path: Path, cache: Cache) -> Iterator[CorpusRow]:
    """Yield the rows of `path`: a corpus, a prediction file, or one sentence per line.

    Audio paths are absolute. A row without audio has the skip reason `NO_AUDIO_REASON`.
    """
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} does not exist, or is not a regular file or a directory.")
    path = (find_directory_manifest(path) or path).absolute()
    for rows in batched(_read_path(path, cache), _CONTEXT_ROWS, strict=False):
        entries = fill_missing_offsets([row.entry for row in rows])
        with suppress(InputError):  # if the labels are ambiguous, the mix contains every channel
            entries = apply_channel_column(entries, str(path))
        yield from map(CorpusRow, entries, (row.record for row in rows), strict=True)


def _read_path(path: Path, cache: Cache) -> Iterator[CorpusRow]:
    suffix = get_table_suffix(path)
    if path.is_file() and not detect_list_layout(path):
        if suffix in (*TABLE_SUFFIXES, ".list"):
            return _read_table(path, cache)
        if suffix in (".txt", ".text", ""):
            return _read_text_file(path, cache)
        if suffix in LINE_SUFFIXES and suffix != ".stm":
            rows = read_text_rows(path, _KNOWN_COLUMNS)
            records = ((r, {"id": r.cells.get("id"), "text": _get_text(r)}) for r in rows)
            return _parse_rows(records, cache)
    return map(CorpusRow, EntryReader({}, True, cache).read_path(path))


def _read_text_file(path: Path, cache: Cache) -> Iterator[CorpusRow]:
    """Yield one row per line. Lines start with an id if all of the first lines do, as in Kaldi."""
    with open_lines(path) as file:
        lines = ((number, line.strip()) for number, line in enumerate(file, 1) if line.strip())
        head = list(islice(lines, _HEAD_LINES))
        cells = re.split("[\t,;|]", head[0][1]) if head else []
        if len(set(map(normalize_column_name, cells)).intersection(_KNOWN_COLUMNS)) > 1:
            yield from _read_table(path, cache)
            return
        has_ids = all(_KALDI_ID.match(line) for _, line in head)
        for number, line in chain(head, lines):
            clip_id, text, *_ = (*line.split(maxsplit=1), "") if has_ids else (None, line)
            clip_id = clip_id or f"{path.name}:{number}"
            entry = Entry(clip_id, path, text, skip_reason=NO_AUDIO_REASON)
            yield CorpusRow(entry, {"id": clip_id, "text": text})


def _read_table(path: Path, cache: Cache) -> Iterator[CorpusRow]:
    records = _read_records(path)
    if (first := next(records, None)) is None:
        return
    row, _ = first
    if lhotse.get_manifest_kind(row) or {"aid", "segments"} <= row.cells.keys():
        yield from map(CorpusRow, EntryReader({}, True, cache).read_path(path))
    else:
        row.require_column((*AUDIO_COLUMNS, *_TEXT_COLUMNS), "the audio or the text")
        yield from _parse_rows(chain([first], records), cache)


def _read_records(path: Path) -> Iterator[tuple[TableRow, dict[str, Any]]]:
    """Yield each row of the table `path`, and its cells under their original names."""
    names = {}
    if get_table_suffix(path) in (".jsonl", ".ndjson", ".json", ".list", ".csv", ".tsv", ".txt"):
        with open_lines(path) as lines:
            head = list(islice(filter(str.strip, lines), _HEAD_LINES))
        names = {normalize_column_name(name): name for name in _list_header_names(head)}
    for row in read_rows(path, _KNOWN_COLUMNS):
        yield row, {names.get(name, name): cell for name, cell in row.cells.items()}


def _list_header_names(head: list[str]) -> Iterator[str]:
    """Yield the strings in the lines `head` that may be column names, the likeliest last."""
    for line in reversed(head):
        try:
            record = json.loads(line)
            yield from record if isinstance(record, dict) else ()
        except ValueError, RecursionError:
            for delimiter in delimited.DELIMITERS:
                yield from map(str.strip, delimited.split_cells(line[:10_000], delimiter))


def _parse_rows(
    records: Iterable[tuple[TableRow, dict[str, Any]]], cache: Cache
) -> Iterator[CorpusRow]:
    reader = EntryReader({}, False, cache)
    for row, record in records:
        is_prediction = row.find_column(HYPOTHESIS_COLUMNS) is not None
        if row.find_column(AUDIO_COLUMNS):
            entry = replace(reader.parse_row(row), text=_get_text(row))
            if is_prediction and not entry.path.is_file():  # there, the path may only be an id
                entry = replace(entry, skip_reason=NO_AUDIO_REASON)
        else:
            clip_id = row.get_label(row.find_column(ID_COLUMNS))
            clip_id = clip_id or f"{row.path.name}:{row.line_number}"
            entry = Entry(clip_id, row.path, _get_text(row), skip_reason=NO_AUDIO_REASON)
        yield CorpusRow(entry, record)


def _get_text(row: TableRow) -> str | None:
    """Return the transcript or the reference of `row`, or without either its hypothesis."""
    is_prediction = row.find_column(HYPOTHESIS_COLUMNS) is not None
    reference_column = row.find_column(REFERENCE_COLUMNS) if is_prediction else None
    return row.get_text(reference_column or row.find_column(_TEXT_COLUMNS))
