"""Token alignment of a hypothesis to a reference, in which equivalent written forms match."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import LCSseq, Levenshtein

from probegen.core.transcript import Span
from probegen.languages import Language, get_language
from probegen.languages.numerals import get_canonical_value, has_spelled_number
from probegen.text.equivalence import (
    TokenKeys,
    get_spoken_forms,
    has_different_value,
    is_same_speech,
)

_MAX_FORM_TOKENS = 5  # in one written form, such as "U. N. E. S. C."
_MAX_GAP_TOKENS = 40  # a longer mismatch is not searched for equivalent forms
_CHUNK_TOKENS = 1000
_MAX_SHORT_RUN_TOKENS = 2
_MIN_ANCHOR_TOKENS = 4  # a chunk starts with at least this many identical tokens


class TokenRun(NamedTuple):
    """The reference tokens `start:end`, paired with a span of hypothesis tokens."""

    start: int
    end: int
    hypothesis_start: int
    hypothesis_end: int
    is_identical: bool = True  # False for equivalent written forms, and for gaps

    @property
    def reference_slice(self) -> slice:
        return slice(self.start, self.end)

    @property
    def hypothesis_slice(self) -> slice:
        return slice(self.hypothesis_start, self.hypothesis_end)


def match_tokens(
    reference: Sequence[str], hypothesis: Sequence[str], code: str, near: Span | None = None
) -> list[TokenRun]:
    """Return the ordered runs in which `reference` and `hypothesis` are identical or equivalent.

    `near`, a span of `reference`, omits the runs beyond the nearest long run on each side of it.
    """
    if reference == hypothesis:
        return [TokenRun(0, len(reference), 0, len(hypothesis))]
    language = get_language(code)
    identical_runs, region = _find_identical_runs(reference, hypothesis, near)
    sentinel = TokenRun(region.end, 0, region.hypothesis_end, 0)
    runs = []
    i, j = region.start, region.hypothesis_start  # the end of the previous run
    for run in [*identical_runs, sentinel]:
        if run.start > i or run.hypothesis_start > j:
            gap = (tuple(reference[i : run.start]), tuple(hypothesis[j : run.hypothesis_start]))
            # A `SpelledNumber` equals the key of its digits, so it must bypass the cache.
            match_gap = _match_gap if has_spelled_number(gap[0] + gap[1]) else _match_gap_cached
            gap_runs = match_gap(*gap, language) or _match_roman_one(reference, i, *gap, language)
            runs += [
                TokenRun(i + start, i + end, j + hypothesis_start, j + hypothesis_end, False)
                for start, end, hypothesis_start, hypothesis_end, _ in gap_runs
            ]
        runs.append(run)
        i, j = run.end, run.hypothesis_end
    # In a reordered date or quantity, a single token matches between two gaps.
    for index, run in enumerate(runs[:-1]):
        if run.end - run.start == 1:
            i, j = (runs[index - 1].end, runs[index - 1].hypothesis_end) if index else (0, 0)
            end, hypothesis_end = runs[index + 1].start, runs[index + 1].hypothesis_start
            keys = reference[i:end], hypothesis[j:hypothesis_end]
            if _is_same_date(*keys, language) or _is_same_quantity(*keys, language):
                runs[index] = TokenRun(i, end, j, hypothesis_end, is_identical=False)
    return runs[:-1]


def _find_identical_runs(
    reference: Sequence[str], hypothesis: Sequence[str], near: Span | None
) -> tuple[list[TokenRun], TokenRun]:
    """Return the longest common subsequence as runs, and the region that was searched.

    The LCS may pair a token with a distant duplicate, for example in a donor. A run of one or two
    tokens is therefore moved next to an adjacent run if the same tokens occur there.
    """
    blocks: list[tuple[int, int, int]] = []  # the two starts, and the length
    for start, end, hypothesis_start, hypothesis_end, _ in split_into_chunks(reference, hypothesis):
        edits = LCSseq.editops(reference[start:end], hypothesis[hypothesis_start:hypothesis_end])
        blocks += [
            (start + b.a, hypothesis_start + b.b, b.size) for b in edits.as_matching_blocks()[:-1]
        ]
    region = TokenRun(0, len(reference), 0, len(hypothesis))
    if near:  # a long run is never moved, so the runs on one side of it do not affect the others
        long_blocks = [block for block in blocks if block[2] > _MAX_SHORT_RUN_TOKENS]
        if before := [(i, j) for i, j, _ in long_blocks if i < near.start]:
            region = region._replace(start=before[-1][0], hypothesis_start=before[-1][1])
        if after := [(i + size, j + size) for i, j, size in long_blocks if i + size > near.end]:
            region = region._replace(end=after[0][0], hypothesis_end=after[0][1])
    runs = [
        TokenRun(i, i + size, j, j + size)
        for i, j, size in blocks
        if region.start <= i < region.end
    ]

    def move_run(index: int, i: int, j: int) -> None:
        size = len(keys := reference[runs[index].reference_slice])
        if reference[i : i + size] == hypothesis[j : j + size] == keys:
            runs[index] = TokenRun(i, i + size, j, j + size)

    short_indices = [
        index for index, run in enumerate(runs) if run.end - run.start <= _MAX_SHORT_RUN_TOKENS
    ]
    for index in short_indices:
        if index:
            move_run(index, runs[index - 1].end, runs[index - 1].hypothesis_end)
    for index in reversed(short_indices):
        if index + 1 < len(runs) and not (index and _are_adjacent(runs[index - 1], runs[index])):
            size, next_run = runs[index].end - runs[index].start, runs[index + 1]
            move_run(index, next_run.start - size, next_run.hypothesis_start - size)
    return runs, region


def _are_adjacent(run: TokenRun, next_run: TokenRun) -> bool:
    return run.end == next_run.start and run.hypothesis_end == next_run.hypothesis_start


def split_into_chunks(reference: Sequence[str], hypothesis: Sequence[str]) -> list[TokenRun]:
    """Split `reference` and `hypothesis` into paired chunks, since alignment takes quadratic time.

    The boundaries lie on a minimum-edit alignment, so the chunks' error counts sum to the total.
    """
    if min(len(reference), len(hypothesis)) <= 2 * _CHUNK_TOKENS:
        return [TokenRun(0, len(reference), 0, len(hypothesis))]
    boundaries = [(0, 0)]
    vocabulary: dict[str, int] = {}
    reference_ids = [vocabulary.setdefault(key, len(vocabulary)) for key in reference]
    hypothesis_ids = [vocabulary.setdefault(key, len(vocabulary)) for key in hypothesis]
    # With `score_hint`, rapidfuzz searches a diagonal band and widens it as necessary.
    edits = Levenshtein.editops(reference_ids, hypothesis_ids, score_hint=len(reference) // 32)
    for i, j, size in edits.as_matching_blocks():
        if size >= _MIN_ANCHOR_TOKENS and i - boundaries[-1][0] >= _CHUNK_TOKENS:
            boundaries.append((i, j))
    boundaries.append((len(reference), len(hypothesis)))
    return [TokenRun(i, next_i, j, next_j) for (i, j), (next_i, next_j) in pairwise(boundaries)]


def _is_same_date(first: Sequence[str], second: Sequence[str], language: Language) -> bool:
    """Return whether `first` and `second` are the same date: "5 May" and "May the fifth"."""
    if max(len(first), len(second)) > 4 or language.months.isdisjoint(first):
        return False
    first_values, second_values = (
        sorted(get_canonical_value(key) or key for key in keys if key not in language.date_links)
        for keys in (first, second)
    )
    return first_values == second_values and len(first_values) == 2 and first_values[0].isdecimal()


def _is_same_quantity(first: Sequence[str], second: Sequence[str], language: Language) -> bool:
    """Return whether `first` and `second` are equal, as "2.5 hours" and "two hours and a half"."""
    lengths = len(first), len(second)
    if 2 not in lengths or not 2 < max(lengths) <= _MAX_FORM_TOKENS:
        return False
    shorter, longer = sorted((tuple(first), tuple(second)), key=len)
    return bool(language.say_together(shorter)) and is_same_speech(shorter, longer, language)


def _match_roman_one(
    reference: Sequence[str], start: int, first: TokenKeys, second: TokenKeys, language: Language
) -> tuple[TokenRun, ...]:
    """Match a leading "I" in `first` or `second`, the two sides of a gap at `reference[start]`.

    "I" always matches "the first". After a word in `language.numbered`, as in "World War I", it
    also matches "one" and "first".
    """
    if ("i",) not in (first[:1], second[:1]):
        return ()
    readings: list[TokenKeys] = [("the", "1st")]
    if start > 0 and reference[start - 1] in language.numbered:
        readings += [("1",), ("1st",)]
    for reading in readings:
        for left, right in ((("i",), reading), (reading, ("i",))):
            if first[: len(left)] == left and second[: len(right)] == right:
                return (TokenRun(0, len(left), 0, len(right)),)
    return ()


def _match_gap(
    reference: TokenKeys, hypothesis: TokenKeys, language: Language
) -> tuple[TokenRun, ...]:
    """Return the runs of a gap in which `reference` and `hypothesis` differ only in notation."""
    entire_gap = TokenRun(0, len(reference), 0, len(hypothesis))
    if not reference or not hypothesis:
        is_optional = all("" in get_spoken_forms((k,), language) for k in reference + hypothesis)
        return (entire_gap,) if is_optional else ()
    if max(len(reference), len(hypothesis)) > _MAX_GAP_TOKENS:
        return ()
    has_subspans = len(reference) > 1 or len(hypothesis) > 1
    runs = _match_subspans(reference, hypothesis, language) if has_subspans else []
    is_complete = runs and not find_mismatches(runs, len(reference), len(hypothesis))
    if is_complete or not is_same_speech(reference, hypothesis, language):
        return tuple(runs)
    return (entire_gap,)


_match_gap_cached = lru_cache(maxsize=1 << 16)(_match_gap)


def _match_subspans(
    reference: TokenKeys, hypothesis: TokenKeys, language: Language
) -> list[TokenRun]:
    """Greedily pair the equivalent spans of `reference` and `hypothesis`, from left to right."""
    spans_by_form: dict[str, list[Span]] = {}
    for span in _list_subspans(len(hypothesis)):
        for form in get_spoken_forms(hypothesis[span.start : span.end], language):
            spans_by_form.setdefault(form, []).append(span)
    runs: list[TokenRun] = []
    i = j = 0
    for start, end in _list_subspans(len(reference)):
        if start < i:
            continue
        keys = reference[start:end]
        forms = spans_by_form.keys() & get_spoken_forms(keys, language)
        candidates = [
            span
            for form in filter(None, forms)
            for span in spans_by_form[form]
            if span.start >= j and is_same_speech(keys, hypothesis[slice(*span)], language)
        ]
        if candidates:
            best_span = min(candidates, key=lambda span: (span.start, -span.end))
            runs.append(TokenRun(start, end, *best_span))
            i, j = end, best_span.end
    return _merge_remaining_gaps(runs, reference, hypothesis, language) if runs else []


def _merge_remaining_gaps(
    runs: list[TokenRun], reference: TokenKeys, hypothesis: TokenKeys, language: Language
) -> list[TokenRun]:
    """Add to `runs` each gap that is optional (the `:00` of `5:00`) or extends the previous run."""
    for gap in find_mismatches(runs, len(reference), len(hypothesis)):
        previous_runs = [run for run in runs if _are_adjacent(run, gap)]
        extended_runs = [
            run._replace(end=gap.end, hypothesis_end=gap.hypothesis_end) for run in previous_runs
        ]
        for candidate in (gap, *extended_runs):
            keys = reference[candidate.reference_slice], hypothesis[candidate.hypothesis_slice]
            if is_same_speech(*keys, language):
                runs = [run for run in runs if candidate is gap or run not in previous_runs]
                runs.append(candidate)
                break
    return sorted(runs)


@lru_cache(maxsize=_MAX_GAP_TOKENS)
def _list_subspans(length: int) -> list[Span]:
    return [
        Span(start, end)
        for start in range(length)
        for end in range(start + 1, min(length, start + _MAX_FORM_TOKENS) + 1)
    ]


def find_mismatches(
    runs: list[TokenRun], reference_length: int, hypothesis_length: int
) -> list[TokenRun]:
    """Return the non-empty gaps before, between and after the matched `runs`."""
    gaps = []
    i = j = 0
    for run in [*runs, TokenRun(reference_length, 0, hypothesis_length, 0)]:
        if run.start > i or run.hypothesis_start > j:
            gaps.append(TokenRun(i, run.start, j, run.hypothesis_start, is_identical=False))
        i, j = run.end, run.hypothesis_end
    return gaps


def find_nearby_runs(runs: list[TokenRun], span: Span) -> list[TokenRun]:
    """Return the `runs` that start within the reference `span`, and four more on each side."""
    if len(runs) <= 4:
        return runs
    low, high = bisect_left(runs, (span.start,)), bisect_left(runs, (span.end,))
    return runs[max(0, low - 4) : high + 4]


def find_matched_span(runs: list[TokenRun], span: Span) -> Span | None:
    """Return the hypothesis span for the reference `span`, or None unless `runs` cover `span`."""
    start, index = None, span.start
    for run in find_nearby_runs(runs, span):
        if run.start <= index < run.end:
            if start is None:
                start = run.hypothesis_start + (index - run.start if run.is_identical else 0)
            if run.end >= span.end:
                excess = run.end - span.end if run.is_identical else 0
                return Span(start, run.hypothesis_end - excess)
            index = run.end
    return None


def find_enclosing_gap(runs: list[TokenRun], span: Span, lengths: tuple[int, int]) -> TokenRun:
    """Return the region between the nearest matches before and after the reference `span`.

    `lengths` holds the token counts of the reference and the hypothesis.
    """
    start = left = 0  # `left` and `right` are hypothesis indices
    end, right = lengths
    for run in find_nearby_runs(runs, span):
        if run.start < span.start and run.hypothesis_end > run.hypothesis_start:
            start = min(run.end, span.start)
            left = run.hypothesis_end - (run.end - start if run.is_identical else 0)
        if run.end > span.end and run.hypothesis_end > run.hypothesis_start:
            end = max(run.start, span.end)
            right = run.hypothesis_start + (end - run.start if run.is_identical else 0)
            break
    return TokenRun(start, end, min(left, right), max(left, right), is_identical=False)


def count_matched_tokens(runs: list[TokenRun], span: Span) -> int:
    """Return the number of tokens in the reference `span` that `runs` cover."""
    return sum(
        max(0, min(run.end, span.end) - max(run.start, span.start))
        for run in find_nearby_runs(runs, span)
    )


def to_reference_forms(
    reference: list[str], hypothesis: list[str], language: str, runs: list[TokenRun] | None = None
) -> list[str]:
    """Return `hypothesis` with each equivalent run replaced by its keys in `reference`."""
    rewritten = list(hypothesis)
    for run in reversed(match_tokens(reference, hypothesis, language) if runs is None else runs):
        if not run.is_identical:
            keys = tuple(reference[run.reference_slice])
            if not has_different_value(keys, tuple(hypothesis[run.hypothesis_slice])):
                rewritten[run.hypothesis_slice] = keys
    return rewritten
