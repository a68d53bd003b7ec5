"""Grading of reference errors by whether a faithful model could output the benchmark's reading."""

from functools import lru_cache
from typing import NamedTuple

import regex
from rapidfuzz.distance import Levenshtein

from probegen.core.thresholds import THRESHOLDS
from probegen.core.transcript import (
    CONFIRMED_BY_PERSON,
    REJECTED_BY_AUDIO,
    AnnotatedTranscript,
    Target,
)
from probegen.languages import Language, get_language
from probegen.languages.numerals import is_number
from probegen.languages.words import split_folded_words
from probegen.text.tokens import Tokens
from probegen.text.written_form import is_abbreviation, is_name

PLAIN = "plain"  # the readings are acoustically distinct
NEAR = "near"  # the readings are phonetically similar
STYLE = "style"  # the difference can result from transcription conventions
DOUBTED = "doubted"  # acoustic rescoring favors the benchmark's reading
EDGE = "edge"  # a single word at a clip boundary, which segmentation may have truncated

_MAX_READING_CHARACTERS = 200  # only this prefix of a reading is converted to phones
_CONTEXT_CHARACTERS = 60  # on each side, in addition to the lengths of the readings
_CHARACTER_CLASS = regex.compile(
    r"(\p{N})|([\p{S}%&@§])|(\p{Latin})|(\p{Han})|(\p{Hiragana})|(\p{Katakana})|(\p{L}(?<!\p{Lm}))"
)


class Grade(NamedTuple):
    name: str
    phones: int  # the phone edit distance between the two readings


def grade_reference_error(script: AnnotatedTranscript, target: Target) -> Grade:
    """Return the grade of the reference error `target`, given its context in `script`."""
    (start, end), text = target.span, script.transcript
    radius = _CONTEXT_CHARACTERS + len(target.benchmark) + len(target.faithful)
    before, after = text[max(0, start - radius) : start], text[end : end + radius]
    language = get_language(script.language)
    grade = _compute_grade(before, after, target.benchmark, target.faithful, language)
    return grade._replace(name=DOUBTED) if target.checked == REJECTED_BY_AUDIO else grade


def is_uncertain_error(target: Target, grade: Grade) -> bool:
    """Return whether the reference error `target` may be a mishearing of the models that voted."""
    return grade.name != PLAIN and target.checked != CONFIRMED_BY_PERSON


@lru_cache(maxsize=1024)
def _compute_grade(
    before: str, after: str, benchmark: str, faithful: str, language: Language
) -> Grade:
    phones = (language.phones(text[:_MAX_READING_CHARACTERS]) for text in (benchmark, faithful))
    distance = Levenshtein.distance(*phones)
    if distance < THRESHOLDS.min_plain_phones:
        return Grade(NEAR, distance)
    if benchmark and faithful:
        # A name's spelling does not predict its pronunciation, and a model may know the name.
        is_proper_name = is_name(before, benchmark) and not language.capitalizes_nouns
        is_style = is_proper_name or _may_be_written_form(benchmark, faithful, language)
    else:
        is_style = _is_optional_text(before, benchmark or faithful, after, language)
    is_tag = bool(benchmark) and (before[-1:] in ("<", "[") or regex.search(r"[<\[]", benchmark))
    if is_style or is_tag:
        return Grade(STYLE, distance)
    is_interior = all(any(map(str.isalnum, context)) for context in (before, after))
    is_one_word = max(len(benchmark.split()), len(faithful.split())) == 1
    return Grade(EDGE if is_one_word and not is_interior else PLAIN, distance)


def _may_be_written_form(first: str, second: str, language: Language) -> bool:
    """Return whether `first` and `second` differ in character classes or by an abbreviation."""
    key_lists = [Tokens(text, language.code).keys for text in (first, second)]
    if all(len(keys) == 1 and is_number(keys[0]) for keys in key_lists):
        return False  # two different numbers
    if _get_character_classes(first) != _get_character_classes(second):
        return True
    return is_abbreviation(*sorted(map("".join, key_lists), key=len))


def _get_character_classes(text: str) -> set[int | None]:
    return {match.lastindex for match in _CHARACTER_CLASS.finditer(text)}


def _is_optional_text(before: str, text: str, after: str, language: Language) -> bool:
    """Return whether a non-verbatim transcript may omit `text` between `before` and `after`."""
    keys, left_keys, right_keys = (Tokens(t, language.code).keys for t in (text, before, after))
    if left_keys and is_number(left_keys[-1]) and all(key in language.units for key in keys):
        return True  # the unit may have been a symbol, which some normalizers drop
    context_keys = {*left_keys[-len(keys) - 2 :], *right_keys[: len(keys) + 2]}
    content = f" {' '.join(split_folded_words(text))} "
    for marker in sorted(language.discourse_markers, key=lambda marker: (-len(marker), marker)):
        content = content.replace(f" {marker} ", " ")
    content_keys = [key for key in Tokens(content, language.code).keys if key not in context_keys]
    phones = language.phones(" ".join(content_keys)[:_MAX_READING_CHARACTERS])
    return len(phones) < THRESHOLDS.min_plain_phones and content_keys != keys
