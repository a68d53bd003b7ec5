"""Classification of a model's output at a reference error."""

from functools import cached_property
from typing import NamedTuple

from probegen.core.transcript import Span, Target
from probegen.core.verdicts import BENCHMARK, FAITHFUL, OTHER, VerdictWithSpan
from probegen.text.layout import AlignedOutput, ReferenceLayout
from probegen.text.matching import (
    TokenRun,
    find_enclosing_gap,
    find_matched_span,
    find_mismatches,
    find_nearby_runs,
    match_tokens,
)
from probegen.text.tokens import Tokens

_WINDOW_TOKENS = 60  # on each side of the target; this bounds the cost for a long recording
_CONTEXT_TOKENS = 3  # on each side; a reading can change their tokens, as "May" does for a number


class _Candidate(NamedTuple):
    """The token window around a target, with one of the two readings substituted."""

    keys: list[str]
    reading_span: Span
    clip_span: Span  # the other tokens belong to a donor


class ReferenceErrorJudge:
    def __init__(self, layout: ReferenceLayout, target: Target) -> None:
        self._layout, self._target = layout, target
        self._token_span = start, end = layout.get_token_span(target.span)
        window_end = min(len(layout.keys), end + _WINDOW_TOKENS)
        self._window = Span(max(0, start - _WINDOW_TOKENS), window_end)
        self._verdict_cache: dict[str, VerdictWithSpan] = {}
        self._is_corrected = layout.script.get_text(target.span) == target.faithful

    @cached_property
    def _candidates(self) -> dict[str, _Candidate]:
        readings = {BENCHMARK: self._target.benchmark, FAITHFUL: self._target.faithful}
        return {verdict: self._build_candidate(text) for verdict, text in readings.items()}

    def _build_candidate(self, reading: str) -> _Candidate:
        layout, span, clip_span = self._layout, self._target.span, self._layout.clip_span
        context_start = max(clip_span.start, self._token_span.start - _CONTEXT_TOKENS)
        context = Span(context_start, min(clip_span.end, self._token_span.end + _CONTEXT_TOKENS))
        text_span = layout.get_text_span(context) if context.length else span
        context = layout.get_token_span(text_span)
        prefix = f"{layout.script.transcript[text_span.start : span.start]} "
        suffix = f" {layout.script.transcript[span.end : text_span.end]}"
        tokens = Tokens(prefix + reading + suffix, layout.language)
        left_keys = layout.keys[self._window.start : context.start]
        keys = left_keys + tokens.keys + layout.keys[context.end : self._window.end]
        reading_span = tokens.get_token_span(Span(len(prefix), len(prefix) + len(reading)))
        clip_span = Span(clip_span.start, clip_span.end + len(tokens.keys) - context.length)
        clip_span = clip_span.shift(-self._window.start)
        return _Candidate(keys, reading_span.shift(len(left_keys)), clip_span)

    def judge_output(self, output: AlignedOutput) -> VerdictWithSpan:
        if output.cache_key not in self._verdict_cache:
            verdict = self._judge_exact_match(output) or self._compare_candidates(output)
            self._verdict_cache[output.cache_key] = verdict
        return self._verdict_cache[output.cache_key]

    def _judge_exact_match(self, output: AlignedOutput) -> VerdictWithSpan | None:
        """Return the verdict if `output` equals the transcript around the target (a fast path)."""
        span, token_count = self._token_span, len(self._layout.keys)
        start = max(0, span.start - _CONTEXT_TOKENS)
        end = min(token_count, span.end + _CONTEXT_TOKENS)
        for run in find_nearby_runs(output.runs, span):
            covers_context = run.is_identical and run.start <= start and run.end >= end
            has_extra_prefix = start == 0 and run.hypothesis_start > 0
            has_extra_suffix = end == token_count and run.hypothesis_end != len(output.keys)
            if covers_context and not (has_extra_prefix or has_extra_suffix):
                verdict = FAITHFUL if self._is_corrected else BENCHMARK
                return verdict, span.shift(run.hypothesis_start - run.start)
        return None

    def _compare_candidates(self, output: AlignedOutput) -> VerdictWithSpan:
        """Align `output` with both candidates. The verdict needs a strictly closest valid match."""
        start, end = self._window
        offset = output.find_enclosing_gap(Span(start, start)).hypothesis_end if start else 0
        output_end = len(output.keys)
        if end < len(output.layout.keys):
            output_end = output.find_enclosing_gap(Span(end, end)).hypothesis_start
        hypothesis, language, matches = output.keys[offset:output_end], output.layout.language, {}
        for verdict, other_verdict in ((BENCHMARK, FAITHFUL), (FAITHFUL, BENCHMARK)):
            candidate, other = self._candidates[verdict], self._candidates[other_verdict]
            reading, other_keys = candidate.reading_span, other.keys[slice(*other.reading_span)]
            lengths = len(candidate.keys), len(hypothesis)
            runs = match_tokens(candidate.keys, hypothesis, language, near=reading)
            gaps = find_mismatches(runs, *lengths)
            target_gap = find_enclosing_gap(runs, reading, lengths)
            gap_span = Span(target_gap.hypothesis_start, target_gap.hypothesis_end)
            if all(_is_context_error(g, candidate, hypothesis, other_keys, verdict) for g in gaps):
                span = find_matched_span(runs, reading) if reading.length else None
                matches[verdict] = span or Span(gap_span.start, gap_span.start)
        if len(matches) == 2:
            costs = {
                v: _count_unmatched(c.keys, hypothesis, language)
                for v, c in self._candidates.items()
            }
            matches = {v: span for v, span in matches.items() if costs[v] < max(costs.values())}
        verdict, span = matches.popitem() if matches else (OTHER, gap_span)
        return verdict, span.shift(offset)


def _count_unmatched(keys: list[str], hypothesis: list[str], language: str) -> int:
    gaps = find_mismatches(match_tokens(keys, hypothesis, language), len(keys), len(hypothesis))
    return sum(gap.end - gap.start + gap.hypothesis_end - gap.hypothesis_start for gap in gaps)


def _is_context_error(
    gap: TokenRun, candidate: _Candidate, hypothesis: list[str], other_keys: list[str], verdict: str
) -> bool:
    """Return whether the mismatch `gap` affects only the context of the reading in `candidate`."""
    if gap.start > candidate.reading_span.end or gap.end < candidate.reading_span.start:
        return True
    gap_span = Span(gap.start, gap.end)
    if not gap_span.length:
        return False  # an insertion at the target is a third reading
    if candidate.reading_span.length:
        return not gap_span.overlaps(candidate.reading_span)
    if verdict == BENCHMARK and gap_span.overlaps(candidate.clip_span):
        return False  # a longer deletion is no evidence that the model copied an omission
    expected_keys = candidate.keys[gap.start : gap.end]
    actual_keys = hypothesis[gap.hypothesis_start : gap.hypothesis_end]
    extra_letters = len("".join(actual_keys)) - len("".join(expected_keys))
    edge_keys = actual_keys[: len(other_keys) + 1] + actual_keys[-len(other_keys) - 1 :]
    is_short = len(actual_keys) <= gap_span.length or extra_letters * 2 < len("".join(other_keys))
    return is_short and set(other_keys).isdisjoint(edge_keys)
