"""Readers for tables and JSON lists with one row per timed segment of a recording."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path, PureWindowsPath

from probegen.core.errors import InputError
from probegen.io.corpora.transcripts.token_pieces import join_segments
from probegen.io.entries import AUDIO_COLUMNS, ID_COLUMNS
from probegen.io.tables import NoHeaderError, TableRow, get_table_suffix, open_lines, read_rows

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
_TEXT_COLUMNS = ("text", "transcript", "transcription", "sentence", "word")
_INDEX_COLUMNS = ("id", "segment_id")  # may number the segments of one recording
_CLIP_COLUMNS = {*ID_COLUMNS, *AUDIO_COLUMNS, "parent_id", "pred_text", "hypothesis", "reference"}
START_COLUMNS = (
    *("start", "start_time", "starttime", "start_ms", "start_s", "start_sec", "start_seconds"),
    *("begin", "begin_time", "from", "timestamp"),
)
_END_COLUMNS = tuple(name.replace("start", "end") for name in START_COLUMNS if "start" in name)
_TIME = re.compile(r"(?:(\d{1,3}):)??(?:(\d{1,3}):)?(\d{1,15}(?:[.,]\d*)?(?:e-\d+)?)s?", re.ASCII)


def read_segment_rows(path: Path, *, allow_id: bool) -> list[TableRow] | None:
    """Return the rows of `path`, or None unless all are timed segments without a clip id.

    With `allow_id`, the rows may have numeric ids, and a table without rows is an empty transcript.
    """
    if get_table_suffix(path) not in _SUFFIXES:
        return None
    rows = []
    with suppress(NoHeaderError):
        for row in read_rows(path, (*_TEXT_COLUMNS, *START_COLUMNS, *_CLIP_COLUMNS)):
            if not _is_segment_row(row, allow_id=allow_id):
                return None
            rows.append(row)
        return rows if rows or allow_id else None
    with open_lines(path) as lines:
        return [] if allow_id and not any(map(str.strip, lines)) else None


def _is_segment_row(row: TableRow, *, allow_id: bool) -> bool:
    columns = row.cells.keys()
    return (
        len(columns & _TEXT_COLUMNS) == 1
        and not columns.isdisjoint(START_COLUMNS)
        and all(
            allow_id and not _identifies_other_clip(row, name) for name in columns & _CLIP_COLUMNS
        )
    )


def _identifies_other_clip(row: TableRow, column: str) -> bool:
    """Return whether `column` is neither a segment index nor the name of the row's own file."""
    value = str(row.cells[column])
    is_own_name = PureWindowsPath(value).stem == row.path.stem and column in AUDIO_COLUMNS
    return not (is_own_name or (column in _INDEX_COLUMNS and value.isdecimal()))


def has_segment_times(rows: Sequence[TableRow]) -> bool:
    """Return whether all `rows` have valid start times, and those are not all equal."""
    starts = set(map(_parse_start, rows))
    return None not in starts and len(starts) > 1


def has_overlapping_segments(rows: Sequence[TableRow]) -> bool:
    """Return whether `rows` transcribe the same speech twice, as the rows of two models do."""
    intervals = defaultdict(list)
    for row in rows:
        start, end = _parse_start(row), _parse_time(row, _END_COLUMNS)
        if start is not None and end is not None:
            intervals[row.get_label("channel"), row.get_label("speaker")].append((start, end))
    return len({row.get_label("model") for row in rows}) > 1 or any(
        (start + end) / 2 < previous_end and previous_start < end
        for group in intervals.values()
        for (previous_start, previous_end), (start, end) in pairwise(sorted(group))
    )


def join_segment_rows(rows: Sequence[TableRow], text_column: str | None = None) -> str:
    """Return the text of `rows`, ordered by start time unless a row lacks one."""
    if not rows:
        return ""
    starts = list(map(_parse_start, rows))
    timed_rows = list(zip(starts, rows, strict=True))
    if None not in starts:
        timed_rows.sort(key=lambda timed_row: timed_row[0] or 0)
    texts_by_channel, rows_by_start = defaultdict(list), dict[object, TableRow]()
    for start, row in timed_rows:
        text = row.get_text(text_column or row.find_column(_TEXT_COLUMNS)) or ""
        channel = row.get_label("channel")
        texts_by_channel[channel].append(text)
        if start is not None and len(text.split()) > 1:  # token pieces may share a timestamp
            key = (start, str(row.cells.get("end")), channel, row.get_label("speaker"))
            if (first_row := rows_by_start.setdefault(key, row)) is not row:
                raise InputError(
                    f"{row.location}: duplicate segment time (first on line "
                    f"{first_row.line_number}). Expected one hypothesis per segment."
                )
    return select_channel_text(rows[0].path, map(join_segments, texts_by_channel.values()))


def _parse_start(row: TableRow) -> float | None:
    return _parse_time(row, START_COLUMNS)


def _parse_time(row: TableRow, columns: Sequence[str]) -> float | None:
    """Return the time in `columns` in the table's unit, or None if it is missing or invalid."""
    value = row.cells.get((column := row.find_column(columns)) or "")
    value = value[0] if isinstance(value, list) and value else value  # transformers' `timestamp`
    if not isinstance(value, str | int | float) or not (match := _TIME.fullmatch(str(value))):
        return None
    if "," in match[0] and not match[2]:
        return row.parse_seconds(column)  # rejects an ambiguous thousands separator
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds


def select_channel_text(path: Path, channel_texts: Iterable[str]) -> str:
    """Return the only distinct non-empty text in `channel_texts`, or "" if there is none."""
    texts = {" ".join(text.split()) for text in channel_texts} - {""}
    if len(texts) > 1:
        raise InputError(
            f"{path} has different transcripts for {len(texts)} channels of one clip. Transcribe "
            "a mono mix, or provide one hypothesis and one reference per channel."
        )
    return min(texts, default="")
