"""Readers for single-recording transcripts: plain text, subtitles, JSON and segment tables."""

import json
from pathlib import Path
from typing import Any

from probegen.core.errors import InputError
from probegen.io.corpora.transcripts.segment_tables import join_segment_rows, read_segment_rows
from probegen.io.corpora.transcripts.subtitles import parse_subtitles
from probegen.io.corpora.transcripts.token_pieces import (
    are_single_tokens,
    decode_sentence_pieces,
    join_segments,
)
from probegen.io.corpora.transcripts.vendor_json import detect_json_format, extract_text
from probegen.io.tables import get_table_suffix, open_lines

SUBTITLE_SUFFIXES = (".srt", ".vtt")


def read_transcript(path: Path) -> str:
    """Return the text of `path` without timestamps, cue numbers or markup."""
    suffix, document = get_table_suffix(path), _read_json(path)
    if suffix in SUBTITLE_SUFFIXES:
        text = parse_subtitles(path, _read_text(path))
    elif json_format := detect_json_format(document, allow_id=True):
        text = extract_text(path, document, json_format)
    elif (rows := read_segment_rows(path, allow_id=True)) is not None:
        text = join_segment_rows(rows)
    elif suffix == ".json":
        raise InputError(
            f"{path} is not a transcript: expected a speech API's response, the key `text` or "
            "`segments`, or a list of objects with `start` and `text`."
        )
    else:
        lines = _read_text(path).splitlines()
        text = join_segments(lines) if are_single_tokens(lines) else " ".join(lines)
    return " ".join(decode_sentence_pieces(text).split())


def is_transcript(path: Path, *, allow_id: bool = False) -> bool:
    """Return whether `path` has subtitles or a recognizer's JSON response for one recording.

    Without `allow_id`, a JSON object with a clip's `id` is a table row instead.
    """
    is_subtitle_file = get_table_suffix(path) in SUBTITLE_SUFFIXES
    return is_subtitle_file or detect_json_format(_read_json(path), allow_id=allow_id) is not None


def _read_text(path: Path) -> str:
    with open_lines(path) as lines:
        return "".join(lines)


def _read_json(path: Path) -> Any:
    """Return the document in `path`, or None unless it is a valid `.json` file."""
    content = _read_text(path) if get_table_suffix(path) == ".json" else ""
    try:
        return json.loads(content)
    except ValueError, RecursionError:
        return None
