"""Verbalization for aligners and speech synthesis: the possible readings of each written word."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, pairwise, product
from typing import NamedTuple

from probegen.core.samples import Word, to_samples
from probegen.core.transcript import AnnotatedTranscript, Span
from probegen.languages import Language, get_language
from probegen.languages.markup import blank_markup, to_speech_text
from probegen.languages.numerals import is_number, is_numeral
from probegen.languages.words import (
    PUNCTUATION_TABLE,
    WordToken,
    estimate_letter_count,
    fold_word,
    is_cased,
    is_unspaced,
    split_folded_words,
    tokenize_text,
)
from probegen.text.tokens import Tokens

_MAX_READINGS = 256
_MAX_INITIALISM_LETTERS = 5
_MIN_UNSPOKEN_WORDS = 4
_MIN_SAMPLES_PER_LETTER = to_samples(0.025)


class SpokenForms(NamedTuple):
    text: str
    text_span: Span
    readings: tuple[str, ...]  # an empty reading makes the word optional


def verbalize_words(text: str, language: str) -> list[SpokenForms]:
    """Return the readings of each word of `text`.

    A number with its sign, scale and unit is one entry, as is an abbreviation such as "km/h".
    """
    rules, word_tokens, speech = get_language(language), tokenize_text(text), to_speech_text(text)
    abbreviations = _verbalize_abbreviations(text, word_tokens, rules)
    numbers = _verbalize_numbers(Tokens(text, language), rules)
    expressions = {entry.text_span.start: entry for entry in (*abbreviations, *numbers)}
    has_unspaced = any(is_unspaced(folded) for folded, _, _ in word_tokens)
    word_starts = {start for start, _ in rules.word_places(text)} if has_unspaced else set()
    entries: list[SpokenForms] = []
    for folded, start, end in word_tokens:
        if entries and start < entries[-1].text_span.end:
            continue
        if start in expressions:
            entries.append(expressions[start])
            continue
        span = Span(start, end)
        if has_unspaced and start not in word_starts and entries and is_unspaced(folded):
            previous_start, previous_end = entries[-1].text_span
            is_same_word = previous_end == start and previous_start not in expressions
            if is_same_word and is_unspaced(entries[-1].text):
                span = Span(entries.pop().text_span.start, end)
        entries.append(SpokenForms(text[slice(*span)], span, _verbalize_word(speech, span, rules)))
    return entries


def _verbalize_numbers(tokens: Tokens, language: Language) -> Iterator[SpokenForms]:
    pairs = zip(tokens.spans, tokens.keys, strict=True)
    for (start, end), group in groupby(pairs, lambda pair: pair[0]):
        keys, text = [key for _, key in group], tokens.text[start:end]
        if any(map(is_numeral, words := split_folded_words(text))):
            readings = _verbalize_keys(keys, language)
        elif is_unspaced(text) and is_number(keys[0]):
            has_variants = len(words) > 1 or keys == ["1"]
            readings = [text, *_verbalize_keys(keys, language)] if has_variants else [text]
        elif keys[0].isdecimal() and len(keys[0]) > 2 and text.lower() not in language.scales:
            # The corpus may have expanded digits by rule, while the speaker used another reading.
            words = [_to_lowercase(text[i:j], language) for _, i, j in tokenize_text(text)]
            readings = [" ".join(words), *language.readings(keys[0])]
        else:
            continue
        yield SpokenForms(text, Span(start, end), tuple(dict.fromkeys(readings)))


def _verbalize_abbreviations(
    text: str, words: list[WordToken], language: Language
) -> Iterator[SpokenForms]:
    """Yield an entry for each pair of `words` that is read as a unit: "z. B.", "km/h", "°C"."""
    for (first, start, first_end), (second, second_start, end) in pairwise(words):
        separator = text[first_end:second_start]
        is_joined = separator.strip() in (".", "/") or (first, separator) == ("°", "")
        if is_joined and (readings := language.say_together([first, second])):
            literal_reading = f"{language.readings(first)[0]} {second}"
            yield SpokenForms(text[start:end], Span(start, end), (*readings, literal_reading))


def _verbalize_keys(keys: list[str], language: Language) -> list[str]:
    combinations = product(*map(language.readings, language.in_spoken_order(keys)))
    return [" ".join(filter(None, readings)) for readings in islice(combinations, _MAX_READINGS)]


def _verbalize_word(text: str, span: Span, language: Language) -> tuple[str, ...]:
    word = text[span.start : span.end]
    folded, lowercase = fold_word(word), _to_lowercase(word, language)
    if folded in language.same and folded not in language.american:
        return (language.same[folded],)
    if "'" in folded:  # a contraction is pronounced as written, even if it has an expansion
        return (lowercase,)
    # In cased text, only an uppercase word can be a Roman numeral or an initialism.
    is_uppercase = word[:2].isupper() and is_cased(text)
    excluded = language.say_roman(folded) if is_cased(text) and not is_uppercase else []
    readings = [reading for reading in language.readings(folded) if reading not in excluded]
    readings = [lowercase if reading == folded else reading for reading in readings]
    precedes_digits = text[span.end : span.end + 2].lstrip("-")[:1].isdecimal()
    can_be_spelled = 1 < len(lowercase) <= _MAX_INITIALISM_LETTERS and lowercase.isalpha()
    if (is_uppercase or precedes_digits) and can_be_spelled and not is_unspaced(lowercase):
        readings.append(" ".join(lowercase))
    return tuple(readings)


def _to_lowercase(word: str, language: Language) -> str:
    """Return `word` in lowercase without folding, since lexicons contain "straße" and "ёж"."""
    word = word.translate(str.maketrans(dict(language.lower_case)))
    return unicodedata.normalize("NFKC", word.translate(PUNCTUATION_TABLE)).lower()


def add_unaligned_words(
    script: AnnotatedTranscript, aligned_words: Sequence[Word], sample_count: int
) -> tuple[Word, ...]:
    """Return the `aligned_words` of the clip, merged with the unaligned words of `script`.

    An aligner misses some spoken words, so unaligned words are retained with an empty audio span.
    A longer unaligned passage is dropped as unspoken if the gap in the audio is too short for it.
    """
    aligned = {word.text_span: word for word in aligned_words if word.text_span}
    unaligned = {
        word.text_span: word
        for word in verbalize_words(script.transcript, script.language)
        if word.text_span not in aligned
        and "" not in word.readings
        and script.kept.contains(word.text_span)
    }
    spans = sorted([*aligned, *unaligned])
    words: list[Word] = []
    next_index = 0
    for is_aligned, group in groupby(spans, aligned.__contains__):
        next_index += len(group_spans := list(group))
        if is_aligned:
            words += map(aligned.__getitem__, group_spans)
            continue
        passage = [unaligned[span] for span in group_spans]
        start = words[-1].span.end if words else 0
        end = aligned[spans[next_index]].span.start if next_index < len(spans) else sample_count
        letter_count = sum(estimate_letter_count(word.readings[0]) for word in passage)
        fits_audio = end - start >= letter_count * _MIN_SAMPLES_PER_LETTER
        if fits_audio or len(passage) < _MIN_UNSPOKEN_WORDS:
            words += [
                Word(word.text, word.readings[0], Span(start, start), word.text_span, "not found")
                for word in passage
            ]
    return tuple(words)


def build_spoken_text(script: AnnotatedTranscript, words: Sequence[Word], span: Span) -> str:
    """Return the characters `span` of `script`, with punctuation and the readings in `words`."""
    fragments, offset = [], span.start
    for word in words:
        if word.text_span and span.contains(word.text_span):
            fragments.append(_clean_separator(script.transcript[offset : word.text_span.start]))
            is_verbatim = split_folded_words(word.word) == split_folded_words(word.spoken)
            fragments.append(word.word if is_verbatim else f" {word.spoken}")
            offset = word.text_span.end
    fragments.append(_clean_separator(script.transcript[offset : span.end]))
    return " ".join("".join(fragments).split())


def _clean_separator(separator: str) -> str:
    """Return `separator` without markup, or a space if `separator` contains unaligned words."""
    return " " if tokenize_text(separator) else blank_markup(separator)
