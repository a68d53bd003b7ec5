"""Inspection of a corpus, to determine its language and the masked probe that suits it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from probegen.core.errors import InputError, format_count, format_names
from probegen.io.entries import Entry
from probegen.languages import get_language, get_language_name, parse_language_code
from probegen.probes import MaskedNumber, MaskedWord
from probegen.probes.masked.targets import find_number_spans
from probegen.text.language_detection import detect_language
from probegen.text.tokens import Tokens

_MIN_NUMBER_CLIPS = 20
_LANGUAGE_COLUMNS = ("language", "locale")
_LANGUAGE_CODE_PATTERN = re.compile(r"[A-Za-z]{2,3}([-_]\w+)*")


class CorpusSummary(NamedTuple):
    language: str
    masked_probe: str  # empty if the default aligner does not support the language
    probe_reason: str  # explains the value of `masked_probe`


def inspect_corpus(
    corpus: Path | str, entries: Sequence[Entry], language: str | None
) -> CorpusSummary:
    """Return the language of `entries`, unless `language` is given, and a suitable masked probe."""
    if not (texts := [entry.text for entry in entries if entry.text]):
        raise InputError(
            f"{corpus} has no transcripts. Put a .txt beside each audio file, list the clips in a "
            "CSV with `audio_filepath` and `text`, or create clips with `probegen corpus cut`."
        )
    code = parse_language_code(language) if language else _infer_language(corpus, entries, texts)
    if not get_language(code).can_be_pronounced:
        name = get_language_name(code)
        reason = f"Nothing is silenced: the default aligner cannot pronounce {name}."
        return CorpusSummary(code, "", reason)
    number_clip_count = sum(any(find_number_spans(Tokens(text, code))) for text in texts)
    reason = f"Numbers occur in {format_count(number_clip_count, 'clip')}."
    if number_clip_count >= min(_MIN_NUMBER_CLIPS, len(texts) / 2):
        return CorpusSummary(code, MaskedNumber.name, reason)
    reason += " That is too few, so a random word is silenced."
    return CorpusSummary(code, MaskedWord.name, reason)


def _infer_language(corpus: Path | str, entries: Sequence[Entry], texts: list[str]) -> str:
    """Return the language in the metadata of `entries`, or else the one detected in `texts`."""
    cells = {entry.metadata.get(column, "") for entry in entries for column in _LANGUAGE_COLUMNS}
    codes = {parse_language_code(cell) for cell in cells if _LANGUAGE_CODE_PATTERN.fullmatch(cell)}
    if len(codes) > 1:
        raise InputError(
            f"{corpus} contains several languages: {format_names(codes)}. A recipe supports one. "
            "Set --language, and select its clips with the corpus key `where`."
        )
    if code := next(iter(codes), None) or detect_language(texts):
        return code
    raise InputError(f"Cannot detect the language of {corpus} from its text. Set --language.")
