"""Locating each clip's words in an approximate transcript of a recording."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from rapidfuzz.distance import Levenshtein

from probegen.alignment.base import AlignmentRequest
from probegen.alignment.cached_alignment import CachedAligner
from probegen.core.errors import Skip
from probegen.core.samples import Samples
from probegen.core.transcript import Span
from probegen.text.layout import count_substituted_tokens
from probegen.text.matching import TokenRun, count_matched_tokens, match_tokens
from probegen.text.reference_errors import ReferenceEdit, find_reference_edits
from probegen.text.tokens import Tokens
from probegen.text.verbalization import SpokenForms, verbalize_words

_MIN_MATCHED_SHARE = 0.5
_MAX_SIMILARITY = 0.4  # by Levenshtein distance; a more similar word may be a recognition error
_MIN_RUN_TOKENS = 2  # a single token may match by chance
_MAX_BOUNDARY_TOKENS = 6  # that the recognizer may have omitted at the boundary of a clip
_MAX_UNVERIFIED_LENGTH_CHANGE = 20  # characters


class FuzzyTranscript:
    """An approximate transcript, matched to the recognizer's hypotheses for consecutive clips."""

    def __init__(
        self, text: str, hypotheses: Sequence[str], language: str, aligner: CachedAligner | None
    ) -> None:
        self._tokens, self._aligner = Tokens(" ".join(text.split()), language), aligner
        self._hypotheses = [Tokens(hypothesis, language) for hypothesis in hypotheses]
        self._vocabulary = set(self._tokens.keys)
        keys = [key for hypothesis in self._hypotheses for key in hypothesis.keys]
        # The hypotheses are passed as the reference, so a run's `start` and `end` index `keys`, and
        # its `hypothesis_start` and `hypothesis_end` index the transcript.
        runs = match_tokens(keys, self._tokens.keys, language)
        runs = [run for run in runs if run.end - run.start >= _MIN_RUN_TOKENS]
        offsets = [0, *accumulate(len(hypothesis.keys) for hypothesis in self._hypotheses)]
        self._spans = [self._find_span(runs, Span(*bounds), keys) for bounds in pairwise(offsets)]

    def _find_span(self, runs: list[TokenRun], clip: Span, keys: list[str]) -> Span | None:
        """Return the token span of the transcript that matches the span `clip` of `keys`."""
        clip_runs = [run for run in runs if Span(run.start, run.end).overlaps(clip)]
        min_matched_count = clip.length * _MIN_MATCHED_SHARE / 2
        if not clip_runs or count_matched_tokens(clip_runs, clip) < min_matched_count:
            return None
        first, last, transcript_keys = clip_runs[0], clip_runs[-1], self._tokens.keys
        start, end = first.hypothesis_start, last.hypothesis_end
        start += max(0, clip.start - first.start) if first.is_identical else 0
        end -= max(0, last.end - clip.end) if last.is_identical else 0
        # Extend the span over substituted tokens, at most to the neighboring runs.
        if first.start >= clip.start:
            run_ends = (run.hypothesis_end for run in runs if run.hypothesis_end <= start)
            gap_start = max(run_ends, default=0)
            gap, unmatched_keys = transcript_keys[gap_start:start], keys[clip.start : first.start]
            start -= count_substituted_tokens(gap[::-1], unmatched_keys[::-1])
        if last.end <= clip.end:
            run_starts = (run.hypothesis_start for run in runs if run.hypothesis_start >= end)
            gap_end = min(run_starts, default=len(transcript_keys))
            end += count_substituted_tokens(transcript_keys[end:gap_end], keys[last.end : clip.end])
        return Span(start, end)

    def extract_clip_text(self, index: int, samples: Samples) -> tuple[str, int]:
        """Return the text of clip `index` and its number of corrections. Call in clip order."""
        span, hypothesis = self._spans[index], self._hypotheses[index]
        if span is None:
            raise Skip("the recognizer's output matches no part of the transcript")
        previous_end = max((s.end for s in self._spans[:index] if s), default=0)
        later_starts = (s.start for s in self._spans[index + 1 :] if s)
        next_start = min([len(self._tokens.keys), *later_starts])
        # Tokens between two clips are candidates for both, and the aligner assigns them.
        max_gap, language = _MAX_BOUNDARY_TOKENS if self._aligner else 0, hypothesis.language
        extended_span = Span(
            previous_end if span.start - previous_end <= max_gap else span.start,
            next_start if span.end <= next_start <= span.end + max_gap else span.end,
        )
        reference = Tokens(self._get_text(extended_span), language)
        text = reference.text
        edits = self._verify_edits(find_reference_edits(reference, hypothesis), text, samples)
        if not edits or edits[-1].span.end < reference.spans[-1][1] or edits[-1].correction:
            self._spans[index] = extended_span
        for edit in reversed(edits):
            text = f"{text[: edit.span.start]} {edit.correction} {text[edit.span.end :]}"
        keys = Tokens(text, language).keys
        runs = match_tokens(keys, hypothesis.keys, language)
        matched_count = count_matched_tokens(runs, Span(0, len(keys)))
        if matched_count < _MIN_MATCHED_SHARE * max(len(keys), len(hypothesis.keys)):
            raise Skip(f"under {_MIN_MATCHED_SHARE:.0%} of the tokens match the transcript")
        return " ".join(text.split()).lstrip(",;:.!? "), len(edits)

    def _get_text(self, token_span: Span) -> str:
        """Return the text of `token_span`, including any trailing punctuation."""
        start, end = self._tokens.get_text_span(token_span)
        suffix = self._tokens.text[end : end + 4].partition(" ")[0]
        return self._tokens.text[start:end] + ("" if any(map(str.isalnum, suffix)) else suffix)

    def _verify_edits(
        self, edits: list[ReferenceEdit], text: str, samples: Samples
    ) -> list[ReferenceEdit]:
        """Return the `edits` of `text` that the forced alignment with `samples` supports."""
        if not edits:
            return []
        if self._aligner is None:
            length_change = max(abs(edit.span.length - len(edit.correction)) for edit in edits)
            if length_change > _MAX_UNVERIFIED_LENGTH_CHANGE:
                raise Skip(f"the transcript inserts or omits {length_change} characters")
            return []
        words = verbalize_words(text, self._tokens.language)
        aligned_words = self._aligner.align_words(AlignmentRequest("", samples, words))
        words_by_span = {word.text_span: word for word in aligned_words}
        required_spans = [word.text_span for word in words if "" not in word.readings]
        unaligned_spans = [span for span in required_spans if span not in words_by_span]
        uncertain_spans = [span for span, word in words_by_span.items() if span and word.warning]

        def is_confirmed(edit: ReferenceEdit) -> bool:
            if edit.span.length:
                return any(span.overlaps(edit.span) for span in unaligned_spans)
            neighborhood = Span(edit.span.start - 1, edit.span.end + 3)
            is_long_insertion = len(edit.correction.split()) > 2
            return is_long_insertion or any(span.overlaps(neighborhood) for span in uncertain_spans)

        word_edits = [edit for edit in edits if self._is_word_edit(edit, text)]
        preferred_edits = _rescore_edits(word_edits, words, samples, self._aligner)
        return [edit for edit in edits if is_confirmed(edit) or edit in preferred_edits]

    def _is_word_edit(self, edit: ReferenceEdit, text: str) -> bool:
        """Return whether `edit` inserts one word, or substitutes a dissimilar word in `text`."""
        original, correction = text[slice(*edit.span)].lower(), edit.correction.lower()
        return (
            correction.isalpha()
            and correction in self._vocabulary
            and Levenshtein.normalized_similarity(original, correction) <= _MAX_SIMILARITY
            and (not original or (original.isalpha() and len(original) > 3))
        )


def _rescore_edits(
    edits: list[ReferenceEdit], words: list[SpokenForms], samples: Samples, aligner: CachedAligner
) -> list[ReferenceEdit]:
    """Return the `edits` whose correction `aligner` prefers to the transcript's word."""
    if not edits:
        return []
    corrections = {edit.span: edit.correction.lower() for edit in edits}
    lattice = [
        word._replace(readings=(*word.readings, corrections[word.text_span]))
        if word.text_span in corrections
        else word
        for word in words
    ]
    lattice += [SpokenForms(w, span, ("", w)) for span, w in corrections.items() if not span.length]
    lattice.sort(key=lambda word: word.text_span)
    aligned_words = aligner.align_words(AlignmentRequest("", samples, lattice))
    spoken_by_span = {word.text_span: word.spoken for word in aligned_words}
    return [edit for edit in edits if spoken_by_span.get(edit.span) == corrections[edit.span]]
