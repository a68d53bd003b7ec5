"""Readers for headerless, line-based transcripts: Kaldi's `text`, TRN, STM, CTM and icefall's."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from probegen.core.errors import InputError
from probegen.io import delimited
from probegen.io.corpora.stm import build_channel_ids, normalize_channel, read_stm_segments
from probegen.io.corpora.transcripts.token_pieces import decode_sentence_pieces
from probegen.io.corpora.word_times import read_ctm_channels
from probegen.io.predictions.icefall import ICEFALL_LINE, parse_icefall_rows
from probegen.io.tables import TableRow, get_table_suffix, open_lines
from probegen.text.alternatives import Alternatives, join_readings

LINE_SUFFIXES = (".txt", ".text", ".hyp", ".ref", ".trn", ".stm", ".ctm")
MARKUP_COLUMN = "marked_text"  # the text with sclite's markup for alternatives
PARENT_COLUMN = "parent_id"  # the recording of a chunk or segment
CHUNK_COLUMN = "chunk_index"  # the sort key within the recording; an STM segment's start time
TIMES_COLUMN = "times"  # an STM segment's start and end
WORDS_COLUMN = "words"  # a CTM channel's timed words
_TRN_LINE = re.compile(r"(.*)\(([^\s(]+?)(?: -?[\d.]+)?\)")  # Sphinx appends a score to the id
_NUMBER = re.compile(r"[-+]?(\d++[.,]?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_CONFIDENCE = re.compile(r"(0?\.\d+|1\.0+|-\d+\.\d+)(e-\d+)?")
_ID_CHARACTER = re.compile(r"[\d_]")
# Text normalization replaces the underscores of this sclite marker with spaces.
IGNORE_MARKER = re.compile("ignore[_ ]time[_ ]segment[_ ]in[_ ]scoring", re.IGNORECASE)

type NumberedLines = list[tuple[int, str]]


def read_line_rows(path: Path) -> Iterator[TableRow]:
    """Return the rows of `path`. Each has the column `id`, and `text` or `ref` and `hyp`."""
    suffix = get_table_suffix(path)
    if suffix == ".ctm":
        return _read_ctm_rows(path)
    if suffix == ".stm":
        return _read_stm_rows(path)
    with open_lines(path) as file:
        raw_lines = list(file)
    stripped_lines = enumerate(map(str.strip, raw_lines), 1)
    lines = [(number, line) for number, line in stripped_lines if line and line[:2] != ";;"]
    if lines and ICEFALL_LINE.fullmatch(lines[0][1]):
        return parse_icefall_rows(path, lines)
    trn_ids = [match[2] for _, line in lines if (match := _TRN_LINE.fullmatch(line))]
    all_have_ids = len(trn_ids) == len(lines) and all(map(_ID_CHARACTER.search, trn_ids))
    if all_have_ids or (suffix == ".trn" and trn_ids):
        return _parse_trn_rows(path, lines)
    return _parse_kaldi_rows(path, lines, raw_lines)


def _parse_markup(path: Path, line_number: int, markup: str) -> dict[str, Any]:
    markup = decode_sentence_pieces(markup)
    try:
        text = join_readings(Alternatives.parse(markup).default_readings)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}, line {line_number}: {error}.") from None
    return {"text": text, MARKUP_COLUMN: markup}


def _parse_trn_rows(path: Path, lines: NumberedLines) -> Iterator[TableRow]:
    for line_number, line in lines:
        if not (match := _TRN_LINE.fullmatch(line)):
            raise InputError(f"{path}, line {line_number}: expected `words (id)`.")
        cells = {"id": match[2]} | _parse_markup(path, line_number, match[1])
        yield TableRow(path, line_number, cells)


def _read_stm_rows(path: Path) -> Iterator[TableRow]:
    for segment in read_stm_segments(path):
        cells: dict[str, Any] = {"id": segment.id, PARENT_COLUMN: segment.parent_id}
        cells |= {CHUNK_COLUMN: segment.start, TIMES_COLUMN: (segment.start, segment.end)}
        cells |= {"speaker": segment.speaker, "recording": segment.recording_id}
        cells |= {"channel": normalize_channel(segment.channel), "text": None}
        if not IGNORE_MARKER.search(segment.markup):
            cells |= _parse_markup(path, segment.line_number, segment.markup)
        yield TableRow(path, segment.line_number, cells)


def _read_ctm_rows(path: Path) -> Iterator[TableRow]:
    """Yield one row for each channel of each recording in `path`."""
    channels = read_ctm_channels(path)
    channel_ids = build_channel_ids(channels)
    for (recording, channel), words in channels.items():
        cells = {"id": channel_ids[recording, channel], "text": " ".join(w.word for w in words)}
        cells |= {"recording": recording, "channel": normalize_channel(channel)}
        yield TableRow(path, 1, cells | {WORDS_COLUMN: words})


def _parse_kaldi_rows(path: Path, lines: NumberedLines, raw_lines: list[str]) -> Iterator[TableRow]:
    """Yield the rows of `<id> <text>` `lines`, ignoring numeric columns such as a confidence."""
    delimiters = delimited.DELIMITERS if get_table_suffix(path) in (".csv", ".tsv") else "\t"
    first_line = lines[0][1] if lines else ""
    if match := re.match(rf"[^\s{delimiters}]+([{delimiters}])", first_line):
        column_count = len(delimited.split_cells(first_line, match[1]))
        all_rows = delimited.iter_rows(path, raw_lines, match[1], column_count)
        rows = [(line_number, cells) for line_number, cells in all_rows if "".join(cells).strip()]
    if not match or any(" " in cells[0].strip() for _, cells in rows):
        rows = _split_on_whitespace(lines)
    ids = [cells[0] for _, cells in rows]
    is_valid_id = [bool(_ID_CHARACTER.search(clip_id)) for clip_id in ids]
    if path.name != "text" and ids and not (is_valid_id[0] and 2 * sum(is_valid_id) >= len(ids)):
        raise InputError(
            f"{path} has no recognized header, and its lines do not start with ids such as utt1: "
            f"'{ids[0]:.40}' may be a word. Save it as a table with the columns `id` and `text`."
        )
    text_index = _find_text_index(path, [cells for _, cells in rows])
    for line_number, cells in rows:
        text = cells[text_index] if text_index < len(cells) else ""
        yield TableRow(path, line_number, {"id": cells[0], "text": text})


def _split_on_whitespace(lines: NumberedLines) -> list[delimited.NumberedRow]:
    rows = [(line_number, line.split()) for line_number, line in lines]
    # If every line ends with a number such as 0.93, that number is a confidence score.
    end = -1 if len(rows) > 1 and all(_CONFIDENCE.fullmatch(w[-1]) for _, w in rows) else None
    return [(line_number, [words[0], " ".join(words[1:end])]) for line_number, words in rows]


def _find_text_index(path: Path, rows: list[list[str]]) -> int:
    """Return the index of the only column of `rows` that is not the id, empty or numeric."""
    candidates: dict[int, list[str]] = defaultdict(list)
    for cells in rows:
        for index, cell in enumerate(cells[1:], 1):
            if value := cell.strip():
                candidates[index].append(value)
    for pattern in (_CONFIDENCE, _NUMBER):
        non_numeric = {i: v for i, v in candidates.items() if not all(map(pattern.fullmatch, v))}
        candidates = non_numeric or candidates
    if len(candidates) > 1:
        raise InputError(
            f"{path} has no recognized header, and {len(candidates)} of its columns could be the "
            "text. Add a header row, such as `id,reference,hypothesis`."
        )
    return min(candidates, default=1)
