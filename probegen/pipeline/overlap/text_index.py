"""An index that finds sentences in other text, also with a few words changed.

A match needs enough information, in bits, that two writers would not produce it independently.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, product
from typing import NamedTuple

from probegen.alignment.ngram_predictability import compute_log_probability
from probegen.core.transcript import Span
from probegen.languages import ENGLISH, get_language
from probegen.languages.numerals import is_number
from probegen.languages.words import estimate_letter_count, is_unspaced
from probegen.text.tokens import Tokens

_MIN_SENTENCE_BITS = 45  # about six ordinary English words
_MIN_EDITED_SENTENCE_BITS = 35  # for the part of a sentence that is unchanged
_MIN_PASSAGE_BITS = 110  # for a part of a sentence
_MAX_WORD_BITS = 12  # so that a name or a few rare words are no sentence
_MAX_EDIT_SHARE = 0.2
_EDIT_BITS = 3  # the cost of each gap in a match
_BITS_PER_LETTER, _FUNCTION_WORD_BITS, _MAX_ESTIMATED_WORD_BITS = 1.6, 4, 10
_SEED_TOKENS, _MIN_SEED_BITS, _MAX_POSTINGS = 3, 9, 1000
_CONTEXT_TOKENS = 10
_MAX_CHARACTERS_PER_WORD = 4  # in an unspaced script, where each character is a token

type _Seed = tuple[str, ...]


def _list_gaps(max_length: int) -> list[tuple[int, int]]:
    """Return the token counts that an edit may skip in the two texts, the likeliest first."""
    gaps = product(range(max_length + 1), range(max_length + 1))
    return sorted(gaps, key=lambda gap: (max(gap), abs(gap[0] - gap[1])))[1:]


_SPACED_GAPS, _UNSPACED_GAPS = _list_gaps(3), _list_gaps(8)


class TextMatch(NamedTuple):
    text_index: int
    indexed_span: Span  # in characters
    query_span: Span


class _Sentence(NamedTuple):
    text: str
    keys: list[str]
    bits: list[float]  # the cumulative sum, from 0
    is_unspaced: bool


class _Extension(NamedTuple):
    """A match from a seed in one direction. The indices are those of the last matching tokens."""

    indexed_index: int
    query_index: int
    bits: float
    edit_count: int


class TextIndex:
    def __init__(self, texts: Sequence[str], language: str | None) -> None:
        """Index `texts`. If `language` is None, only English number words equal their digits."""
        self._language = language or ENGLISH
        self._sentences: list[_Sentence] = []
        self._text_indices: list[list[int]] = []  # of each sentence; equal texts share one
        indices_by_text = defaultdict(list)
        for index, text in enumerate(texts):
            indices_by_text[text].append(index)
        for text, indices in indices_by_text.items():
            keys = list(map(str, Tokens(text, self._language).keys))
            bits = list(accumulate(_estimate_bits(keys, language), initial=0))
            if bits[-1] >= _MIN_SENTENCE_BITS:
                self._sentences.append(_Sentence(text, keys, bits, is_unspaced(text)))
                self._text_indices.append(indices)

    @property
    def indexed_count(self) -> int:
        """The number of texts that are distinctive enough to be found."""
        return sum(map(len, self._text_indices))

    @cached_property
    def _postings(self) -> dict[_Seed, list[tuple[int, int]]]:
        postings: dict[_Seed, list[tuple[int, int]]] = {}
        for sentence_index, (_, keys, bits, has_character_tokens) in enumerate(self._sentences):
            for start, seed in enumerate(_iter_seeds(keys)):
                is_common = bits[start + _SEED_TOKENS] - bits[start] < _MIN_SEED_BITS
                if has_character_tokens or not is_common:
                    postings.setdefault(seed, []).append((sentence_index, start))
        return {seed: items for seed, items in postings.items() if len(items) <= _MAX_POSTINGS}

    def find_matches(self, text: str) -> list[TextMatch]:
        """Return the first match of each indexed text that occurs in `text`."""
        tokens, postings = Tokens(text, self._language), self._postings
        matches, matched_indices = list[TextMatch](), set[int]()
        for query_start, seed in enumerate(_iter_seeds(tokens.keys)):
            for index, start in postings.get(seed, ()):
                sentence = self._sentences[index]
                if index in matched_indices or not (
                    spans := _match_seed(sentence, start, tokens.keys, query_start)
                ):
                    continue
                matched_indices.add(index)
                span = Tokens(sentence.text, self._language).get_text_span(spans[0])
                query_span = tokens.get_text_span(spans[1])
                matches += [TextMatch(i, span, query_span) for i in self._text_indices[index]]
        return matches


def _iter_seeds(keys: list[str]) -> Iterator[_Seed]:
    return zip(*(keys[start:] for start in range(_SEED_TOKENS)), strict=False)


def _estimate_bits(keys: list[str], language: str | None) -> Iterator[float]:
    """Yield the surprisal of each of `keys`: from a trigram model in English, else from length."""
    function_words = get_language(language or ENGLISH).function_words
    for index, key in enumerate(keys):
        if is_number(key):
            yield min(_MAX_WORD_BITS, _FUNCTION_WORD_BITS + 2 * len(key))
        elif language == ENGLISH:
            words = ["<s>", *keys[max(0, index - 2) : index + 1]]
            yield min(_MAX_WORD_BITS, -compute_log_probability(words) / math.log(2))
        elif key in function_words:
            yield min(_FUNCTION_WORD_BITS, _BITS_PER_LETTER * estimate_letter_count(key))
        else:
            yield min(_MAX_ESTIMATED_WORD_BITS, _BITS_PER_LETTER * estimate_letter_count(key))


def _match_seed(
    sentence: _Sentence, start: int, query: list[str], query_start: int
) -> tuple[Span, Span] | None:
    """Return the token spans in `sentence` and `query` of the match through a seed, if any."""
    # Most seeds are chance, and a comparison of the surrounding tokens rejects them quickly.
    context = set(sentence.keys[max(0, start - _CONTEXT_TOKENS) : start + _CONTEXT_TOKENS])
    query_context = query[max(0, query_start - _CONTEXT_TOKENS) : query_start + _CONTEXT_TOKENS]
    if 2 * len(context.intersection(query_context)) < len(context):
        return None
    left = _extend_match(sentence, start, query, query_start, -1)
    right = _extend_match(sentence, start, query, query_start, 1)
    bits = left.bits + right.bits + sentence.bits[start + 1] - sentence.bits[start]
    if bits < _MIN_EDITED_SENTENCE_BITS:
        return None
    span = Span(left.indexed_index, right.indexed_index + 1)
    edit_count = left.edit_count + right.edit_count
    word_length = _MAX_CHARACTERS_PER_WORD if sentence.is_unspaced else 1
    max_edits = max(word_length, _MAX_EDIT_SHARE * len(sentence.keys))
    is_sentence = edit_count + len(sentence.keys) - span.length <= max_edits
    is_passage = bits >= _MIN_PASSAGE_BITS and edit_count <= _MAX_EDIT_SHARE * span.length
    query_span = Span(left.query_index, right.query_index + 1)
    return (span, query_span) if is_sentence or is_passage else None


def _extend_match(
    sentence: _Sentence, index: int, query: list[str], query_index: int, step: int
) -> _Extension:
    """Extend the match of two equal tokens in the direction `step`, greedily across short gaps."""
    keys, bits, edit_count, is_after_gap = sentence.keys, 0.0, 0, False
    gaps = [(0, 0), *(_UNSPACED_GAPS if sentence.is_unspaced else _SPACED_GAPS)]
    while True:
        for gap, query_gap in gaps:
            i, j = index + step * (gap + 1), query_index + step * (query_gap + 1)
            if 0 <= i < len(keys) and 0 <= j < len(query) and keys[i] == query[j]:
                break
        else:
            break
        if gap or query_gap:
            if is_after_gap and max(gap, query_gap) > 1:
                break  # an isolated equal token is chance
            bits, edit_count = bits - _EDIT_BITS, edit_count + max(1, gap)
        index, query_index, is_after_gap = i, j, bool(gap or query_gap)
        bits += sentence.bits[i + 1] - sentence.bits[i]
    return _Extension(index, query_index, bits, edit_count)
