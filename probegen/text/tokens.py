"""probegen's normalizer: converts text to token keys with character spans.

Case, punctuation and fillers are removed. A number, in digits or in words, becomes a single token
whose key is its value.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator
from functools import cache, lru_cache
from itertools import compress, pairwise
from operator import itemgetter, not_
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from probegen.core.transcript import Span
from probegen.languages import ENGLISH, Language, get_language
from probegen.languages.markup import to_speech_text
from probegen.languages.numerals import (
    CURRENCY_SYMBOLS,
    CURRENCY_WORDS,
    SpelledNumber,
    format_ordinal,
    is_numeral,
)
from probegen.languages.words import (
    WordToken,
    find_word_spans,
    fold_word,
    is_cased,
    is_unspaced,
    split_folded_words,
    tokenize_speech,
)
from probegen.text.digits import parse_numeral, propagate_range_units

_WHITESPACE = " \t\n\r\u00a0\u2009\u202f"
_HYPHENS = ("-", "‐", "‑")
_UNIT_SYMBOLS = frozenset(f"%{CURRENCY_SYMBOLS}")
_DIGIT = re.compile(rb"[0-9]")
_MAX_NUMBER_WORDS = 40
_MAX_NON_NUMERIC_WORDS = 3  # consecutive, within one number: "and a half"
_MAX_CACHED_WORDS = 1 << 18
# Removes ASCII case and punctuation. Most outputs for one clip differ only in these two respects,
# which affect the keys only near a number or a filler.
_FOLDING_TABLE = bytes.maketrans(
    f'{ascii_uppercase}.,;:!?"-'.encode(), f"{ascii_lowercase}{' ' * 8}".encode()
)


class Tokens:
    """A text and its token `keys`. `spans` is computed lazily: most callers need only keys."""

    __slots__ = ("_spans", "has_one_token_per_word", "keys", "language", "text")

    def __init__(self, text: str, language: str) -> None:
        self.text, self.language, self._spans = text, language, None
        tokenizer = _get_tokenizer(get_language(language))
        speech = to_speech_text(tokenizer.language.prepared(text))
        folded = speech.encode(errors="replace").translate(_FOLDING_TABLE)
        if (keys := tokenizer.get_simple_keys(folded.replace(b"  ", b" ").strip())) is None:
            keys, self._spans = tokenizer.parse(speech)
        self.has_one_token_per_word = self._spans is None
        self.keys: list[str] = keys  # shared through a cache: do not mutate

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The character span of each token. The tokens of one word, such as `$5`, share a span."""
        if self._spans is None:  # each word is one token
            text = get_language(self.language).unify_letters(self.text)
            self._spans = find_word_spans(to_speech_text(text))
        return self._spans

    def get_text_span(self, token_span: Span) -> Span:
        """Return the character span that the non-empty `token_span` covers."""
        return Span(self.spans[token_span.start][0], self.spans[token_span.end - 1][1])

    def get_text(self, token_span: Span) -> str:
        return self.text[slice(*self.get_text_span(token_span))] if token_span.length > 0 else ""

    def get_separator(self, index: int) -> str:
        """Return the characters between the tokens at `index - 1` and `index`."""
        return self.text[self.spans[index - 1][1] : self.spans[index][0]]

    def get_token_span(self, text_span: Span) -> Span:
        """Return the span of the tokens that overlap the characters `text_span`."""
        start = bisect_right(self.spans, text_span.start, key=itemgetter(1))
        return Span(start, max(start, bisect_left(self.spans, text_span.end, key=itemgetter(0))))


def find_occurrences(keys: list[str], pattern: list[str]) -> Iterator[Span]:
    """Yield the span of each occurrence of `pattern` in `keys`. An empty pattern never matches."""
    for index in range(len(keys) if pattern else 0):
        if keys[index : index + len(pattern)] == pattern:
            yield Span(index, index + len(pattern))


def is_phrase_continuation(separator: str) -> bool:
    """Return whether `separator`, the text between two words, is whitespace or a single hyphen."""
    return separator in _HYPHENS or not separator.strip(_WHITESPACE)


class _Tokenizer(dict[str, str | None]):
    """A tokenizer that caches the key of each word. The key of a context-dependent word is None."""

    def __init__(self, language: Language) -> None:
        self.language = language
        self.number_words = language.number_words
        self.get_simple_keys = lru_cache(maxsize=64)(self._compute_simple_keys)

    def __missing__(self, word: str) -> str | None:
        if len(self) > _MAX_CACHED_WORDS:
            self.clear()
        word_lists = (CURRENCY_WORDS, self.number_words, self.language.fillers)
        needs_context = any(word in words for words in word_lists) or is_numeral(word)
        self[word] = key = None if needs_context else self.language.key(word)
        return key

    def _compute_simple_keys(self, folded_text: bytes) -> list[str] | None:
        """Return one key per word of `folded_text`, or None if case or punctuation could matter."""
        if _DIGIT.search(folded_text):
            return None
        words = split_folded_words(text := folded_text.decode())
        keys: list[Any] = list(map(self.__getitem__, words))
        if all(keys):
            return keys
        # Punctuation can only split a number, so it cannot change a single-word number. The
        # exception is a word such as "un", which is a number only if adjacent to another number.
        context_words = list(compress(words, map(not_, keys)))
        if len(context_words) > 1 and any(w in self.language.also_words for w in context_words):
            return None
        if all(map(self.number_words.__contains__, context_words)) and not is_unspaced(text):
            keys, _ = self.parse(text)
        return keys if all(keys) and len(keys) == len(words) else None

    def parse(self, text: str) -> tuple[list[str], list[tuple[int, int]]]:
        """Return the keys and character spans of `text`, which must not contain markup."""
        words = tokenize_speech(text)
        word_keys: list[Any] = list(map(self.__getitem__, map(itemgetter(0), words)))
        word_spans = list(map(itemgetter(1, 2), words))
        keys: list[str] = []
        spans: list[tuple[int, int]] = []
        cursor, openers = 0, self.language.number_openers
        context_indices = [i for i, key in enumerate(word_keys) if key is None or key in openers]
        excluded = self.language.no_numbers_at(text) if context_indices else ()
        for index in context_indices:
            if index >= cursor and (not word_keys[index] or self._precedes_number(words, index)):
                keys += word_keys[cursor:index]
                spans += word_spans[cursor:index]
                previous = keys[-1] if keys else ""
                new_keys, length = self._parse_in_context(text, words, index, previous, excluded)
                cursor = index + length
                keys += new_keys
                spans += [(word_spans[index][0], word_spans[cursor - 1][1])] * len(new_keys)
        keys, spans = keys + word_keys[cursor:], spans + word_spans[cursor:]
        if context_indices and ("%" in keys or not _UNIT_SYMBOLS.isdisjoint(text)):
            propagate_range_units(keys, spans, self.language)
        return keys, spans

    def _precedes_number(self, words: list[WordToken], index: int) -> bool:
        return any(word in self.number_words for word, _, _ in words[index + 1 : index + 3])

    def _parse_in_context(
        self, text: str, words: list[WordToken], index: int, previous: str, excluded: Container[int]
    ) -> tuple[list[str], int]:
        """Return the keys and word count of the filler, amount or number at `words[index]`.

        `previous` is the preceding key, and `excluded` is the result of `Language.no_numbers_at`.
        """
        language, (word, start, end) = self.language, words[index]
        follows_number = previous[:1].isdecimal()
        if word in language.fillers:
            is_unit = follows_number and word in language.units
            is_initialism = text[start:end].isupper() and is_cased(text)
            return [word] if is_unit or is_initialism else [], 1
        if start in excluded and not is_numeral(word):
            return [word], 1
        phrase = self._extract_phrase(text, words, index, excluded)
        next_word = phrase[1] if len(phrase) > 1 else ""
        if (
            word in CURRENCY_WORDS
            and next_word[:1].isdecimal()
            and (language.currency_comes_first or not follows_number)
            and is_numeral(amount := CURRENCY_WORDS[word] + next_word)
        ):
            keys, length = parse_numeral([amount, *phrase[2:]], language)
            return [language.same.get(key, key) for key in keys], length + 1
        if is_numeral(word):
            keys, length = parse_numeral(phrase, language)
            if keys == [word] and word.isdecimal() and len(word) <= 4:
                if inflected_key := self._parse_inflected_numeral(text, words[index : index + 2]):
                    return [inflected_key], 2
                if self._may_be_ordinal(word, text[end : end + 1], {previous, next_word}):
                    return [f"{int(word)}."], length
            return [language.same.get(key, key) for key in keys], length
        number = language.read_number(phrase)
        if number and (number.length > 1 or self._is_numeric_use(text, words, index, previous)):
            key = SpelledNumber(number.key, phrase[number.unit_length : number.length])
            return [key, number.unit] if number.unit else [key], number.length
        return [language.key(word)], 1

    def _parse_inflected_numeral(self, text: str, pair: list[WordToken]) -> str | None:
        """Return the key of `pair` if it is digits with an inflectional suffix: 1er, 3º, 5-го."""
        language = self.language
        if len(pair) < 2 or language.code == ENGLISH:  # `NUMERAL_PATTERN` has the English suffixes
            return None
        (digits, _, digits_end), (suffix, suffix_start, _) = pair
        is_suffix = suffix.isalpha() and len(suffix) <= 4 and not is_unspaced(suffix)
        if not is_suffix or text[digits_end:suffix_start] not in ("", "-", "."):
            return None
        is_unit = suffix in language.spoken_as and suffix in language.units
        if is_unit or suffix in language.decade_endings:
            return None
        for key in (format_ordinal(int(digits)), digits):
            if any(fold_word(reading).endswith(suffix) for reading in language.readings(key)):
                # If a cardinal has the same suffix, the key must allow both readings.
                cardinals = map(fold_word, language.spellout.get_forms(int(digits)))
                return f"{digits}." if any(form.endswith(suffix) for form in cardinals) else key
        return None

    def _may_be_ordinal(self, digits: str, next_character: str, adjacent_words: set[str]) -> bool:
        language = self.language
        if language.days_are_ordinals and len(digits) <= 2 and language.months & adjacent_words:
            return True
        return language.marks_ordinals and next_character in (".", "°") and len(digits) <= 3

    def _is_numeric_use(self, text: str, words: list[WordToken], index: int, previous: str) -> bool:
        """Return whether `words[index]` is a number, not an article or the end of "pour cent"."""
        language, (word, start, end) = self.language, words[index]
        if previous and f"{previous} {word}" in language.spoken_as.get("%", ()):
            return False
        if word not in language.also_words:
            return True
        number = language.read_number([word])
        if not number or number.key != "1":
            return False
        # An ambiguous "one" is a number only within a sequence of digits.
        neighbors = [(w, text[e:start]) for w, _, e in words[max(0, index - 1) : index]]
        neighbors += [(w, text[end:s]) for w, s, _ in words[index + 1 : index + 2]]
        adjacent_words = (w for w, separator in neighbors if is_phrase_continuation(separator))
        return any((n := language.read_number([w])) and len(n.key) == 1 for w in adjacent_words)

    def _extract_phrase(
        self, text: str, words: list[WordToken], index: int, excluded: Container[int]
    ) -> list[str]:
        """Return the words from `words[index]` that could form one number, with some lookahead."""
        phrase, non_numeric_count = [words[index][0]], 0
        for (_, _, end), (word, start, _) in pairwise(words[index : index + _MAX_NUMBER_WORDS]):
            separator = text[end:start]
            # A comma may follow a scale: "a thousand, two hundred".
            is_scale_comma = separator == ", " and self.language.scales.get(phrase[-1], 0) >= 1000
            if not (is_scale_comma or is_phrase_continuation(separator)):
                break
            if non_numeric_count > _MAX_NON_NUMERIC_WORDS:
                break
            if start in excluded and word in self.number_words:
                break
            phrase.append(word)
            non_numeric_count = non_numeric_count + 1 if self[word] else 0
        return phrase


@cache
def _get_tokenizer(language: Language) -> _Tokenizer:
    return _Tokenizer(language)
