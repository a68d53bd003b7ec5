"""Readers for corpora with one line per audio file: LibriSpeech, LibriTTS, MLS and LJ Speech."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from probegen.core.errors import InputError, format_count, format_names, format_suggestion
from probegen.io.corpora.discovery import index_audio_files
from probegen.io.entries import AUDIO_COLUMNS, ID_COLUMNS, TEXT_COLUMNS, Entry
from probegen.io.tables import normalize_column_name, open_lines
from probegen.languages.words import is_unspaced

log = logging.getLogger("probegen")

_HEADER_NAMES = frozenset([*ID_COLUMNS, *AUDIO_COLUMNS, *TEXT_COLUMNS])


class ListLayout(NamedTuple):
    name: str
    file_pattern: str
    audio_directory: str  # relative to the list's directory
    audio_suffix: str  # for reporting a missing file
    delimiter: str | None  # None is any whitespace
    columns: tuple[str, ...]  # those after the id; only the first is required
    speaker_pattern: str  # matches the start of an id
    split_depth: int | None  # the index of the split's directory in the list's parents


_TWO_TEXTS = ("text", "normalized_text")
_LAYOUTS = (
    ListLayout("LibriSpeech", "*.trans.txt", "", ".flac", None, ("text",), r"[^-]*", 2),
    ListLayout("LibriTTS", "*.trans.tsv", "", ".wav", "\t", _TWO_TEXTS, r"[^_]*", 2),
    ListLayout("MLS", "transcripts.txt", "audio", ".flac", None, ("text",), r"\d+(?=_\d+_\d)", 0),
    ListLayout("LJ Speech", "metadata.csv", "wavs", ".wav", "|", _TWO_TEXTS, r"LJ(?=\d+-)", None),
)


def detect_list_layout(path: Path) -> ListLayout | None:
    """Return the layout whose transcript list is `path`, if any."""
    for layout in _LAYOUTS:
        if path.name.endswith(layout.file_pattern[1:]) and path.match(layout.file_pattern):
            return layout if not layout.audio_directory or _is_list(path, layout) else None
    return None


def _is_list(path: Path, layout: ListLayout) -> bool:
    """Return whether `path`, whose name other corpora use too, starts with an id of `layout`."""
    if not (path.parent / layout.audio_directory).is_dir():
        return False
    with open_lines(path) as lines:
        cells = next(filter(str.strip, lines), "").split(layout.delimiter)
    if layout.delimiter is None:
        return bool(cells and re.match(layout.speaker_pattern, cells[0]))
    # Many corpora copy LJ Speech's layout, with their own ids.
    is_header = not _HEADER_NAMES.isdisjoint(map(normalize_column_name, cells))
    return len(cells) > 1 and not is_header and not re.search(r"[,;\t]", cells[0])


def read_list_entries(path: Path, layout: ListLayout, text_column: str) -> Iterator[Entry]:
    """Yield the clips of the list `path`. Columns other than `text_column` are metadata."""
    if text_column not in layout.columns:
        hint = format_suggestion(text_column, layout.columns)
        raise InputError(f"{path}: {layout.name} has no column '{text_column}'. {hint}")
    audio_directory, rows = path.parent / layout.audio_directory, _read_list(path, layout)
    audio_paths, parents = index_audio_files(audio_directory), path.absolute().parents
    has_split = layout.split_depth is not None and layout.split_depth < len(parents)
    split = {"split": parents[layout.split_depth or 0].name} if has_split else {}
    for clip_id, cells in rows.items():
        audio_path = audio_paths.pop(clip_id, audio_directory / f"{clip_id}{layout.audio_suffix}")
        speaker = match[0] if (match := re.match(layout.speaker_pattern, clip_id)) else None
        text = cells.pop(text_column, "")
        yield Entry(clip_id, audio_path, text, speaker, metadata=cells | split)
    if audio_paths:
        file_count = format_count(len(audio_paths), "audio file")
        log.warning(f"{path} has no line for {file_count}: {format_names(audio_paths)}.")


def _read_list(path: Path, layout: ListLayout) -> dict[str, dict[str, str]]:
    """Return the cells of `path` by id. These lists are never quoted."""
    rows: dict[str, dict[str, str]] = {}
    with open_lines(path) as lines:
        for line_number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            fields = line.split(layout.delimiter, -1 if layout.delimiter else 1)
            clip_id, *values = map(str.strip, fields)
            if clip_id in rows:
                raise InputError(f"{path}, line {line_number}: duplicate id '{clip_id}'.")
            if len(values) > len(layout.columns):
                raise InputError(_format_column_error(f"{path}, line {line_number}", layout))
            rows[clip_id] = dict(zip(layout.columns, values, strict=False))
    pairs = [tuple(cells.values()) for cells in rows.values() if len(cells) == 2]
    if pairs and _has_speaker_column(*zip(*pairs, strict=True)):
        raise InputError(_format_column_error(f"{path}: the second column is not text", layout))
    return rows


def _has_speaker_column(second: Sequence[str], third: Sequence[str]) -> bool:
    """Return whether a list is `id|speaker|text`: its `second` column repeats, or has no phrase."""
    has_phrases = any(" " in cell or is_unspaced(cell) for cell in second)
    is_third_text = 2 * sum(" " in cell for cell in third) > len(third)
    return 2 * len(set(second)) <= len(set(third)) or (is_third_text and not has_phrases)


def _format_column_error(location: str, layout: ListLayout) -> str:
    columns = ", ".join(("id", *layout.columns))
    return f"{location}: expected {layout.name}'s columns ({columns}), or a table with a header."
