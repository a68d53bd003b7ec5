"""Parsing the columns that select a segment, in any unit. Unrecognized times are rejected."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from probegen.core.errors import InputError
from probegen.io.audio.decoders import get_decoder
from probegen.io.audio.files import read_audio_duration
from probegen.io.corpora.embedded_audio import RATE_COLUMNS
from probegen.io.entries import DURATION_TOLERANCE_SECONDS, Entry
from probegen.io.tables import NULL_VALUES, TableRow

_ROLES = {
    **dict.fromkeys(("offset", "start", "begin", "onset", "from", "tmin", "xmin"), "start"),
    **dict.fromkeys(("beg", "stime"), "start"),
    **dict.fromkeys(("end", "stop", "finish", "to", "tmax", "xmax", "etime"), "end"),
    **dict.fromkeys(("duration", "dur", "length"), "duration"),
}
_UNITS_PER_SECOND = {
    "s|secs?|seconds?|ssmsec|hhmmssms": 1,  # the last two are in ELAN's exports
    "ms|msecs?|millis|milliseconds?": 1e3,
    "cs|centiseconds?": 1e2,
    "us|usecs?|microseconds?": 1e6,
    "ns|nanoseconds?": 1e9,
    "mins?|minutes?": 1 / 60,
    "samples?": None,  # the sample rate
}
# Matches a name without its separators, so `startTimeMs` equals `start_time_ms` and `Start (ms)`.
_TIME_COLUMN = re.compile(
    r"(?:segment|seg|clip|chunk|utterance|utt|audio|time|ts|t)?"
    rf"(?P<role>{'|'.join(_ROLES)})(?:time|timestamp|ts|offset)??(?:in)?"
    rf"(?P<unit>{'|'.join(_UNITS_PER_SECOND)})?"
)
_BOUNDARY_NAME = re.compile(
    r"(?<![a-z])(?:start|begin|end|stop|onset|offset)(?:time|frame|(?![a-z]))"
)
# Positions in a text or a calendar, or in the recording that the audio file was cut from.
_UNRELATED_NAME = re.compile(
    r"recording|source|orig|date|year|char|word|token|(?<!time)line|page|text|_of_"
)
# Includes the durations of pandas and of ISO 8601.
_NUMBER_OR_CLOCK = re.compile(r"(?:\d+ days )?-?[\d.,:]*\d(?:e[-+]?\d+)? ?(?:m?s)?|PT[\d.HMS]+")
_CLOCK_TIME = re.compile(r"(?:0 days )?(?:(\d{1,3}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_AMBIGUOUS_NAME = re.compile(r"time|start|begin|span|interval|range|segment|position|^t[01]$")
_TOLERANCE_SECONDS = 0.02
_MAX_DURATION_RATIO = 50  # above it, `start` and `end` have another unit than `duration`


class _TimeColumn(NamedTuple):
    name: str
    role: str  # start, end, duration or unknown
    unit: str  # empty if the name has no unit


@lru_cache(maxsize=64)
def _find_time_columns(names: tuple[str, ...]) -> list[_TimeColumn]:
    columns = []
    for name in names:
        if match := _TIME_COLUMN.fullmatch(re.sub(r"[\W_]", "", name)):
            is_end = match["role"] == "offset" and name.replace("offset", "onset") in names
            role = "end" if is_end else _ROLES[match["role"]]
            columns.append(_TimeColumn(name, role, match["unit"] or ""))
        elif _is_boundary_name(name, names) and not _UNRELATED_NAME.search(name):
            columns.append(_TimeColumn(name, "unknown", ""))
    return columns


def _is_boundary_name(name: str, names: tuple[str, ...]) -> bool:
    end_name = re.sub("start|begin", "end", name)  # camelCase names have been lowercased
    return bool(_BOUNDARY_NAME.search(name)) or (end_name != name and end_name in names)


def parse_segment(row: TableRow, audio_path: Path) -> tuple[float | None, float | None]:
    """Return the offset and the duration of `row` in seconds. Without an offset, it is the file.

    Raises:
        InputError: A column looks like a time but does not define a segment.
        Skip: A time is in samples, and `audio_path` is unreadable.
    """
    # With `offset` and `duration`, other times refer to the recording that the audio was cut from.
    duration = row.parse_seconds("duration")
    offset = None if "onset" in row.cells else row.parse_seconds("offset")
    if offset is not None and duration is not None:
        return offset, duration
    columns: dict[str, list[_TimeColumn]] = defaultdict(list)
    for column in _find_time_columns(tuple(row.cells)):
        if _has_time_value(row, column):
            columns[column.role].append(column)
    start, end = (_parse_time(row, columns[role], audio_path) for role in ("start", "end"))
    if start is not None and end is not None:
        _validate_units(row, columns["start"][0], columns["end"][0])
        return start, _compute_duration(row, start, end, columns["end"][0].name, duration)
    if start is not None and columns["duration"] and not columns["unknown"]:
        _validate_units(row, columns["start"][0], columns["duration"][0])
        return start, _parse_time(row, columns["duration"], audio_path)
    has_end_column = any(c.role == "end" for c in _find_time_columns(tuple(row.cells)))
    unused = [*columns["unknown"], *columns["end"]]
    if not has_end_column and offset is None:  # an empty end is the end of the file
        unused += columns["start"]
    if unused:
        raise InputError(
            f"{row.location}: '{unused[0].name}' looks like a time, but its unit or the other "
            "boundary of the segment is unknown. Use `start` and `end` in seconds, or `start_ms` "
            f"and `end_ms`. If the audio is already cut, rename it to 'source_{unused[0].name}'."
        )
    return start, duration


def parse_embedded_segment(row: TableRow, audio_path: Path) -> tuple[float | None, float | None]:
    """Like `parse_segment`, but the times apply only if they select a part of the audio.

    Embedded audio is usually the segment itself, and its times refer to the source recording.
    """
    with suppress(InputError):
        offset, duration = parse_segment(row, audio_path)
        if offset is not None and duration is not None:
            surplus = read_audio_duration(audio_path) - duration
            if surplus > max(DURATION_TOLERANCE_SECONDS, offset - DURATION_TOLERANCE_SECONDS):
                return offset, duration
    return None, row.parse_seconds("duration")


def _has_time_value(row: TableRow, column: _TimeColumn) -> bool:
    value = row.cells[column.name]
    if isinstance(value, bool):
        return False
    if _NUMBER_OR_CLOCK.fullmatch(str(value).strip()):
        return True
    # Other text, such as a date or a language in `from`, is invalid only in a conventional pair.
    names = {c.name for c in _find_time_columns(tuple(row.cells)) if c.role != "duration"}
    is_pair = len(names - {"from", "to", "offset"}) > 1 and column.role in ("start", "end")
    return is_pair and (row.get_label(column.name) or "nan").lower() not in NULL_VALUES


def _parse_time(row: TableRow, columns: list[_TimeColumn], audio_path: Path) -> float | None:
    """Return the time in `columns`, which must all have the same value."""
    times = [_parse_cell(row, column, audio_path) for column in columns]
    if times and max(times) - min(times) > _TOLERANCE_SECONDS:
        names = " and ".join(f"'{column.name}'" for column in columns)
        raise InputError(f"{row.location}: {names} are different times. Remove or rename one.")
    return times[0] if times else None


def _parse_cell(row: TableRow, column: _TimeColumn, audio_path: Path) -> float:
    if match := _CLOCK_TIME.fullmatch(row.get_label(column.name) or ""):
        return 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3].replace(",", "."))
    [scale] = (n for p, n in _UNITS_PER_SECOND.items() if re.fullmatch(p, column.unit or "s"))
    if scale is None:
        scale = _find_declared_rate(row) or get_decoder(audio_path).sample_rate
    return row.parse_seconds(column.name, units_per_second=scale) or 0.0


def _find_declared_rate(row: TableRow) -> float | None:
    """Return the sample rate in `row` or its audio cell. A stored array has been resampled."""
    nested = (row._replace(cells=cell) for cell in row.cells.values() if isinstance(cell, dict))
    rates = (source.parse_seconds(source.find_column(RATE_COLUMNS)) for source in (*nested, row))
    return next(filter(None, rates), None)


def _validate_units(row: TableRow, first: _TimeColumn, second: _TimeColumn) -> None:
    is_seconds = re.fullmatch(next(iter(_UNITS_PER_SECOND)), first.unit + second.unit)
    if bool(first.unit) != bool(second.unit) and not is_seconds:
        raise InputError(
            f"{row.location}: only one of '{first.name}' and '{second.name}' names its unit. Add "
            "the unit to the other name."
        )


def _compute_duration(
    row: TableRow, start: float, end: float, end_column: str, declared_duration: float | None
) -> float:
    if end <= start:
        raise InputError(f"{row.location}: '{end_column}' ({end}) must exceed the start ({start}).")
    if declared_duration and end - start > _MAX_DURATION_RATIO * declared_duration:
        raise InputError(
            f"{row.location}: '{end_column}' is not in seconds, because 'duration' is "
            f"{declared_duration:g}. Add the unit to both names, as in `start_ms` or `end_sample`."
        )
    return end - start


def reject_unused_times(entries: Iterable[Entry], source: str) -> None:
    """Raise `InputError` if clips of one whole file differ in a column such as `timestamp`."""
    first_entries: dict[tuple[Path, int | None], Entry] = {}
    for entry in (entry for entry in entries if entry.offset is None and not entry.skip_reason):
        first = first_entries.setdefault((entry.path, entry.channel), entry)
        if first.text == entry.text:
            continue
        first_cells = first.metadata | first.typed_cells
        cells = entry.metadata | entry.typed_cells
        names = [n for n in cells if cells[n] != first_cells.get(n) and not n.endswith("id")]
        time_names = [
            n for n in names if _AMBIGUOUS_NAME.search(n) and not _UNRELATED_NAME.search(n)
        ]
        # Two numbers of any name can be the boundaries of a segment.
        numeric_names = [n for n in names if _NUMBER_OR_CLOCK.fullmatch(str(cells[n]))]
        if time_names or len(numeric_names) > 1:
            raise InputError(
                f"{source}: clips {first.id} and {entry.id} share an audio file and differ in "
                f"'{(time_names or numeric_names)[0]}', which does not select a segment. Use "
                "`start` and `end` in seconds. If each clip is the whole file, remove that column."
            )
