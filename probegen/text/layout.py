"""The token layout of a variant's reference, and the alignment of a model output to it."""

from collections.abc import Sequence
from functools import cached_property

from rapidfuzz.distance import Indel, Levenshtein

from probegen.core.transcript import AnnotatedTranscript, Span
from probegen.languages.numerals import get_number_words, has_spelled_number
from probegen.text.matching import (
    TokenRun,
    count_matched_tokens,
    find_enclosing_gap,
    find_matched_span,
    find_mismatches,
    match_tokens,
)
from probegen.text.tokens import Tokens

_MAX_SHORT_CONTEXT_TOKENS, _MIN_LETTER_SIMILARITY = 8, 0.6
_MIN_LOOP_REPEATS = 3
_MAX_MINOR_EDITS = 2 * _MIN_LOOP_REPEATS - 1  # too few to contain a repetition loop
_LOOP_RADIUS_TOKENS = 10  # a loop invalidates the targets within this distance in the reference


class ReferenceLayout:
    """A variant's reference `keys` in audio order: leading donor, retained clip, trailing donor."""

    def __init__(self, script: AnnotatedTranscript) -> None:
        self.script, self.language = script, script.language
        self.tokens = Tokens(script.transcript, script.language)
        if script.kept.length == len(script.transcript):
            start, end = 0, len(self.tokens.keys)
        else:
            start, end = self.tokens.get_token_span(script.kept)
        leading_keys = Tokens(script.before, script.language).keys if script.before else []
        trailing_keys = Tokens(script.after, script.language).keys if script.after else []
        self.keys = leading_keys + self.tokens.keys[start:end] + trailing_keys
        self._offset = len(leading_keys) - start  # from indices of `tokens` to indices of `keys`
        self.clip_span = Span(start + self._offset, end + self._offset)
        self.match_cache: dict[str, list[TokenRun]] = {}  # by `AlignedOutput.cache_key`
        self.masked_span = self.get_token_span(script.silenced) if script.silenced else Span(0, 0)

    def get_token_span(self, text_span: Span) -> Span:
        """Return the span of `keys` for the characters `text_span`, clamped to `clip_span`."""
        start, end = self.tokens.get_token_span(text_span).shift(self._offset)
        low, high = self.clip_span
        return Span(min(max(start, low), high), min(max(end, low), high))

    def get_text_span(self, token_span: Span) -> Span:
        """Return the transcript's character span for `token_span`, which is within `clip_span`."""
        return self.tokens.get_text_span(token_span.shift(-self._offset))

    @cached_property
    def disputed_spans(self) -> list[Span]:
        """The token span of each reference error in the retained part of the clip."""
        spans = (target.span for target in self.script.reference_errors)
        return [self.get_token_span(span) for span in spans if self.script.kept.contains(span)]

    @cached_property
    def undisputed_length(self) -> int:
        """The number of clip tokens that are neither masked nor part of a reference error."""
        disputed_length = sum(span.length for span in self.disputed_spans)
        return self.clip_span.length - self.masked_span.length - disputed_length


class AlignedOutput:
    """A model's output for a variant, lazily aligned to the variant's `layout`."""

    def __init__(
        self, layout: ReferenceLayout, text: str | Tokens, *, is_truncated: bool = False
    ) -> None:
        self.layout, self.is_truncated = layout, is_truncated
        self.tokens = Tokens(text, layout.language) if isinstance(text, str) else text
        self.keys = self.tokens.keys
        self.cache_key = " ".join(self.keys)  # outputs with equal cache keys get equal verdicts
        if has_spelled_number(self.keys):
            self.cache_key += str(list(map(get_number_words, self.keys)))
        self._edit_count: int | None = None

    @property
    def runs(self) -> list[TokenRun]:
        if (runs := self.layout.match_cache.get(self.cache_key)) is None:
            runs = match_tokens(self.layout.keys, self.keys, self.layout.language)
            self.layout.match_cache[self.cache_key] = runs
        return runs

    @cached_property
    def gaps(self) -> list[TokenRun]:
        return find_mismatches(self.runs, len(self.layout.keys), len(self.keys))

    def find_matched_span(self, span: Span) -> Span | None:
        return find_matched_span(self.runs, span)

    def find_enclosing_gap(self, span: Span, runs: list[TokenRun] | None = None) -> TokenRun:
        lengths = (len(self.layout.keys), len(self.keys))
        return find_enclosing_gap(self.runs if runs is None else runs, span, lengths)

    def trim_gap(self, gap: TokenRun, span: Span) -> Span:
        """Return the output span of `gap`, without substitutions for the tokens around `span`."""
        start = self._find_prefix_end(gap, Span(gap.start, span.start))
        end = self._find_suffix_start(gap._replace(hypothesis_start=start), Span(span.end, gap.end))
        return Span(start, end)

    def _find_prefix_end(self, gap: TokenRun, span: Span) -> int:
        """Return the end of the output prefix in `gap` that substitutes the reference `span`."""
        hypothesis, reference = self.keys[gap.hypothesis_slice], self.layout.keys[slice(*span)]
        return gap.hypothesis_start + count_substituted_tokens(hypothesis, reference)

    def _find_suffix_start(self, gap: TokenRun, span: Span) -> int:
        """Return the start of the output suffix in `gap` that substitutes the reference `span`."""
        hypothesis, reference = self.keys[gap.hypothesis_slice], self.layout.keys[slice(*span)]
        return gap.hypothesis_end - count_substituted_tokens(hypothesis[::-1], reference[::-1])

    def get_unscored_reason(self, target: Span, *, is_maskable: bool = False) -> str:
        """Return the reason why the reference span `target` cannot be scored, or ""."""
        if not self.keys:
            return "empty"
        layout = self.layout
        if self._edit_count is None:
            self._edit_count = Indel.distance(layout.keys, self.keys, score_cutoff=_MAX_MINOR_EDITS)
        # Fast path: most outputs have too few edits to be a repetition loop or an unrelated text.
        context_length = layout.undisputed_length - target.length
        if not self._edit_count or self._edit_count <= min(_MAX_MINOR_EDITS, context_length / 2):
            return ""
        if any(loop.start <= target.end and target.start <= loop.end for loop in self._loop_spans):
            return "loop"
        token_count, matched_count = self.undisputed_counts
        if (matched_count - target.length) * 2 >= token_count:
            return ""  # whether or not the target counts; this avoids a search of a long recording
        if not any(span.contains(target) for span in (layout.masked_span, *layout.disputed_spans)):
            token_count -= target.length
            matched_count -= count_matched_tokens(self.runs, target)
        if matched_count * 2 >= token_count or (is_maskable and self._has_matching_context(target)):
            return ""
        return "off the text"

    def _has_matching_context(self, target: Span) -> bool:
        """Return whether the output matches one side of `target`, or resembles a short context.

        Models often stop at a silence, or misrecognize the few words of a cropped clip. In both
        cases, the output at `target` can still be scored.
        """
        clip, gap = self.layout.clip_span, self.find_enclosing_gap(target)
        left, right = Span(clip.start, target.start), Span(target.end, clip.end)
        # The sides that are aligned up to the target, with their approximate output lengths.
        aligned_sides = []
        if target.start - gap.start <= 1:
            aligned_sides.append((left, gap.hypothesis_start - clip.start))
        if gap.end == target.end:
            donor_length = len(self.layout.keys) - clip.end
            aligned_sides.append((right, len(self.keys) - gap.hypothesis_end - donor_length))
        for span, output_length in aligned_sides:
            if 0 < max(span.length, output_length) <= 2 * count_matched_tokens(self.runs, span):
                return True
        context = self.layout.keys[slice(*left)] + self.layout.keys[slice(*right)]
        similarity = Indel.normalized_similarity("".join(context), "".join(self.keys))
        return len(context) <= _MAX_SHORT_CONTEXT_TOKENS and similarity >= _MIN_LETTER_SIMILARITY

    @cached_property
    def undisputed_counts(self) -> tuple[int, int]:
        """The number of undisputed reference tokens, and how many of those the output matches."""
        layout = self.layout
        matched_count = count_matched_tokens(self.runs, layout.clip_span)
        for span in (layout.masked_span, *layout.disputed_spans):
            matched_count -= count_matched_tokens(self.runs, span)
        return layout.undisputed_length, matched_count

    @cached_property
    def _loop_spans(self) -> list[Span]:
        """The padded reference span of each gap in which the output is a repetition loop."""
        return [
            Span(gap.start - _LOOP_RADIUS_TOKENS, gap.end + _LOOP_RADIUS_TOKENS)
            for gap in self.gaps
            if len(keys := self.keys[gap.hypothesis_slice])
            >= _MIN_LOOP_REPEATS * max(2, len(set(keys)))
        ]

    def extract_texts(self, spans: Sequence[Span], scope: AnnotatedTranscript) -> list[str]:
        """Return the output text that aligns to each non-empty reference span in `spans`.

        Insertions next to a donor of `scope` may belong to the donor, and are excluded.
        """
        if list(spans) == [(0, len(self.layout.keys))] and not (scope.before or scope.after):
            return [self.tokens.text]
        texts, previous_end = [], 0
        for index, span in enumerate(spans):
            if span.length:
                is_first = index == 0 and not scope.before
                is_last = index == len(spans) - 1 and not scope.after
                start, end = self._find_output_span(span, is_first, is_last)
                texts.append(self.tokens.get_text(Span(max(start, previous_end), end)))
                previous_end = max(previous_end, end)
        return texts

    def _find_output_span(self, span: Span, is_first: bool, is_last: bool) -> Span:
        """Return the output span for the reference `span`, including its substituted tokens."""
        left_gap, right_gap = (self.find_enclosing_gap(Span(index, index)) for index in span)
        includes_start = is_first and span.start == 0
        includes_end = is_last and span.end == len(self.layout.keys)
        if count_matched_tokens(self.runs, span):
            head, tail = Span(span.start, left_gap.end), Span(right_gap.start, span.end)
        elif includes_end:
            head = tail = span
        else:
            return Span(left_gap.hypothesis_start, self._find_prefix_end(left_gap, span))
        start = 0 if includes_start else self._find_suffix_start(left_gap, head)
        end = len(self.keys) if includes_end else self._find_prefix_end(right_gap, tail)
        return Span(start, end)


def count_substituted_tokens(hypothesis: Sequence[str], reference: Sequence[str]) -> int:
    """Return the length of the prefix of `hypothesis` that best substitutes `reference`."""
    if not reference:
        return 0
    reference_letters = "".join(reference)

    def compute_cost(count: int) -> int:
        # A one-to-one substitution is likelier than a deletion with an insertion.
        distance = Levenshtein.distance("".join(hypothesis[:count]), reference_letters)
        return distance + 2 * abs(count - len(reference))

    return min(range(min(len(hypothesis), 2 * len(reference) + 1) + 1), key=compute_cost)
