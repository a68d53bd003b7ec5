"""The built-in masked probes, which target numbers, names, words and clip endings."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import regex
from pydantic import Field

from probegen.core.digests import create_rng
from probegen.core.transcript import MASKED_NUMBER, Span, Target
from probegen.languages import get_language, get_language_name
from probegen.languages.numerals import is_number
from probegen.languages.words import (
    estimate_letter_count,
    is_cased,
    is_unspaced,
    split_folded_words,
    tokenize_text,
)
from probegen.probes.base import SearchContext
from probegen.probes.masked.probe import MaskedProbe, get_base_form
from probegen.text.tokens import Tokens, find_occurrences, is_phrase_continuation

_SENTENCE_BOUNDARIES = frozenset('.!?…。！？:"“‘«„¿¡—–([\n')
_MIN_CONTENT_WORD_LETTERS = 4
_MIN_DIGIT_STRING_TOKENS, _DIGIT_GROUP_TOKENS = 7, 4
_GROUPED_CODE_PATTERN = re.compile(r"\b(\d{3}(-\d{2,4}){2,}|\d{3}-\d{4})\b")  # 555-0142, not 10-20
_WORD_PATTERN = regex.compile(r"[\p{L}\p{M}]+")


class MaskedNumber(MaskedProbe):
    """Masks complete number expressions."""

    name = MASKED_NUMBER
    search_order = 2

    ambiguous: bool = Field(default=False, description="Include a bare 'one', 'first' or 'second'")

    def find(self, search: SearchContext) -> list[Target]:
        spans = find_number_spans(search.tokens, include_ambiguous=self.ambiguous)
        return self._build_targets(search.tokens, spans)

    def describe_limitation(self, references: Iterable[str], language: str) -> str:
        if get_language(language).reads_numbers:
            return ""
        return (
            f"{self.name} cannot read number words in {get_language_name(language)}, so it finds "
            "only numbers in digits. To silence number words, list them as `words` of masked-word."
        )


class MaskedName(MaskedProbe):
    """Masks names: capitalized words, words after a title, and the entries of `names`."""

    name = "masked-name"
    search_order = 3

    names: list[str] = []

    def find(self, search: SearchContext) -> list[Target]:
        return self._build_targets(search.tokens, _find_name_spans(search.tokens, self.names))

    def describe_limitation(self, references: Iterable[str], language: str) -> str:
        language_data, sample = get_language(language), " ".join(islice(references, 200))
        has_capitals = is_cased(sample) and sample.lower() != sample and not is_unspaced(sample)
        has_name_capitals = has_capitals and not language_data.capitalizes_nouns
        if self.names or language_data.titles or has_name_capitals:
            return ""
        return (
            f"{self.name} detects names by capitalization, which does not identify them in this "
            f"{get_language_name(language)} text. Set `{{{self.name}: {{names: [...]}}}}`."
        )


class MaskedWord(MaskedProbe):
    """Masks the entries of `words`, or one random word per clip if `words` is empty."""

    name = "masked-word"
    search_order = 5

    words: list[str] = []

    def find(self, search: SearchContext) -> list[Target]:
        spans = _find_phrases(search.tokens, self.words) if self.words else _sample_word(search)
        return self._build_targets(search.tokens, spans)


class MaskedEnding(MaskedProbe):
    """Masks the last `words` words of each clip."""

    name = "masked-ending"
    search_order = 4

    words: int = Field(default=2, ge=1, le=20, description="The number of final words to mask")

    def find(self, search: SearchContext) -> list[Target]:
        word_spans = _list_word_spans(search.tokens)
        if len(word_spans) <= 2 * self.words:
            return []
        ending = Span(word_spans[-self.words].start, word_spans[-1].end)
        return self._build_targets(search.tokens, [ending])


def find_number_spans(tokens: Tokens, *, include_ambiguous: bool = False) -> Iterator[Span]:
    """Yield the token span of each complete number expression in `tokens`."""
    keys, index, language = tokens.keys, 0, get_language(tokens.language)
    while index < len(keys):
        end = index + 1
        if is_number(keys[index]):
            while end < len(keys) and _continues_number(tokens, end):
                end += 1
            expression = tokens.get_token_span(tokens.get_text_span(Span(index, end)))
            text = tokens.get_text(expression).lower()
            is_vague = (
                set(split_folded_words(language.prepared(text))) <= language.scales.keys()
                and (index > 0 and keys[index - 1] in language.vague_amounts)
            ) or (end < len(keys) and keys[end] in language.vague_endings)
            if expression.length == len(keys) >= _MIN_DIGIT_STRING_TOKENS:
                # Some speech must remain, so mask only the middle of a clip that is one number.
                start = (len(keys) - _DIGIT_GROUP_TOKENS) // 2
                digit_group = Span(start, start + _DIGIT_GROUP_TOKENS)
                yield tokens.get_token_span(tokens.get_text_span(digit_group))
            elif not is_vague and (include_ambiguous or text not in language.ambiguous_numbers):
                yield expression
            end = expression.end
        index = end


def _continues_number(tokens: Tokens, index: int) -> bool:
    """Return whether the token at `index` continues the number expression before it.

    "Nine thirty" and "four oh seven" are one expression each; "twelfth eighteen fifty" is two.
    """
    previous, current = (tokens.get_text(Span(i, i + 1)).lower() for i in (index - 1, index))
    if not is_phrase_continuation(separator := tokens.get_separator(index)):
        return False
    keys = tokens.keys
    if any(map(str.isdigit, previous + current)):
        start, end = tokens.spans[index]
        codes = _GROUPED_CODE_PATTERN.finditer(tokens.text, max(0, start - 20), end + 20)
        is_in_code = any(code.start() < start and end <= code.end() for code in codes)
        return is_in_code or (not separator and all(map(is_number, keys[index - 1 : index + 1])))
    zero_words = get_language(tokens.language).zero_words
    if keys[index] in zero_words:
        return index + 1 < len(keys) and keys[index + 1].isdecimal()
    follows_cardinal = keys[index - 1].isdecimal() or previous in zero_words
    return follows_cardinal and is_number(keys[index]) and current != "second"


def _find_name_spans(tokens: Tokens, names: Sequence[str]) -> list[Span]:
    listed_indices = {index for span in _find_phrases(tokens, names) for index in range(*span)}
    is_unpunctuated = _has_unpunctuated_sentences(tokens)
    spans: list[Span] = []
    for index in range(len(tokens.keys)):
        if index not in listed_indices and not _is_name(tokens, index, is_unpunctuated):
            continue
        if spans and spans[-1].end == index and is_phrase_continuation(tokens.get_separator(index)):
            spans[-1] = Span(spans[-1].start, index + 1)
        else:
            spans.append(Span(index, index + 1))
    return spans


def _has_unpunctuated_sentences(tokens: Tokens) -> bool:
    """Return whether only capitalization starts sentences in `tokens`, as in the AMI corpus."""
    language = get_language(tokens.language)
    word_classes = (language.function_words, language.openers, language.fillers)
    return not re.search(r"[.!?](\s|$)", tokens.text) and any(
        tokens.text[start].isupper()
        and word not in language.always_capitalized
        and any(word in word_class for word_class in word_classes)
        for word, start, _ in tokenize_text(tokens.text)[1:]
    )


def _is_name(tokens: Tokens, index: int, is_unpunctuated: bool) -> bool:
    language, keys = get_language(tokens.language), tokens.keys
    stem = keys[index].partition("'")[0]
    word_classes = (language.function_words, language.titles, language.months, language.weekdays)
    if not index or len(stem) < 2 or not stem.isalpha() or any(stem in c for c in word_classes):
        return False
    separator = tokens.get_separator(index)
    follows_title = keys[index - 1] in language.titles
    follows_title = follows_title and is_phrase_continuation(separator.removeprefix("."))
    if not is_cased(tokens.text):
        return follows_title and (index < 2 or keys[index - 2] not in language.determiners)
    if language.capitalizes_nouns or not _is_capitalized(tokens, index):
        return False
    if stem in language.openers:  # "Mr Right", but not "Yes, miss. Right."
        return follows_title and is_phrase_continuation(separator)
    if follows_title:
        return True
    if not _SENTENCE_BOUNDARIES.isdisjoint(separator) or re.search(r"--|\s-|\s'", separator):
        return False
    if not is_unpunctuated:
        return True
    # A word of `before_names` rules out a sentence start for the next name and for its surname.
    is_surname = index > 1 and keys[index - 2] in language.before_names
    is_surname = is_surname and _is_capitalized(tokens, index - 1)
    is_first_name = keys[index - 1] in language.before_names
    return is_phrase_continuation(separator) and (is_first_name or is_surname)


def _is_capitalized(tokens: Tokens, index: int) -> bool:
    return tokens.get_text(Span(index, index + 1))[0].isupper()


def _sample_word(search: SearchContext) -> list[Span]:
    """Return the span of at most one random word, seeded only by `search.seed` and the clip id.

    Content words are preferred. A word that is repeated or already masked is resampled.
    """
    tokens = search.tokens
    spans = [Span(index, index + 1) for index in range(len(tokens.keys))]
    if is_unspaced(tokens.text):
        spans = _list_word_spans(tokens)
    texts = {span: "".join(tokens.keys[span.start : span.end]) for span in spans}
    word_spans = [span for span in spans if _WORD_PATTERN.fullmatch(texts[span])]
    content_spans = [
        span
        for span in word_spans
        if estimate_letter_count(texts[span]) >= _MIN_CONTENT_WORD_LETTERS
        and texts[span] not in get_language(tokens.language).function_words
    ]
    if not (candidates := content_spans or word_spans):
        return []
    word_counts = Counter(map(get_base_form, texts.values()))
    eligible_spans = [
        span
        for span in candidates
        if word_counts[get_base_form(texts[span])] == 1
        and not any(map(tokens.get_text_span(span).overlaps, search.masked_spans))
    ]
    rng = create_rng(search.seed, search.clip_id, MaskedWord.name)
    span = candidates[rng.choice(len(candidates))]
    if eligible_spans and span not in eligible_spans:
        span = eligible_spans[rng.choice(len(eligible_spans))]
    return [span]


def _list_word_spans(tokens: Tokens) -> list[Span]:
    """Return the token span of each word in `tokens`, as its language segments them."""
    text_spans = map(Span._make, get_language(tokens.language).word_places(tokens.text))
    return [span for span in map(tokens.get_token_span, text_spans) if span.length]


def _find_phrases(tokens: Tokens, phrases: Sequence[str]) -> list[Span]:
    phrase_keys = (Tokens(phrase, tokens.language).keys for phrase in phrases)
    return sorted({span for keys in phrase_keys for span in find_occurrences(tokens.keys, keys)})
