"""Annotated transcripts for a reference that allows alternative readings."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

from probegen.core.transcript import REFERENCE_ERROR, AnnotatedTranscript, Span, Target
from probegen.probes.finder import TargetFinder
from probegen.probes.reference_error.probe import build_corrected_transcript
from probegen.text.alternatives import Alternatives, join_readings
from probegen.text.reference_errors import ReferenceEdit


class ReferenceAlternatives:
    """A reference with alternatives, which hold no targets because all their readings are valid."""

    def __init__(
        self, annotated_reference: str, language: str, errors: Sequence[ReferenceEdit]
    ) -> None:
        """Parse `annotated_reference`. The spans of `errors` refer to its default reading."""
        self._alternatives, self._language = Alternatives.parse(annotated_reference), language
        self._default_readings = self._alternatives.default_readings
        self._segment_spans = self._alternatives.get_spans(self._default_readings)
        self._choice_spans = [
            Span(span.start - 1, span.end + 1)
            for span, readings in zip(self._segment_spans, self._alternatives.segments, strict=True)
            if len(readings) > 1
        ]
        self._errors = [error for error in errors if self.is_fixed(error.span)]

    def is_fixed(self, span: Span) -> bool:
        """Return whether `span` touches no segment with several readings."""
        return not any(
            choice.overlaps(span) or (not span.length and choice.contains(span))
            for choice in self._choice_spans
        )

    def build_transcript(
        self, finder: TargetFinder, clip_id: str, corpus: str
    ) -> AnnotatedTranscript:
        """Return the default reading with the targets of `finder`. All models are judged on it."""
        transcript = self._apply_readings(self._default_readings)
        transcript = finder.add_targets(clip_id, transcript, corpus)

        def is_valid_target(target: Target) -> bool:
            offsets = (len(transcript.get_reference(Span(0, offset))) for offset in target.span)
            return target.probe == REFERENCE_ERROR or self.is_fixed(Span(*offsets))

        return replace(transcript, targets=tuple(filter(is_valid_target, transcript.targets)))

    def get_closest_transcript(self, hypothesis: str | None) -> AnnotatedTranscript | None:
        """Return the reading closest to `hypothesis`, or None if that is the default reading."""
        if not (self._choice_spans and hypothesis):
            return None
        readings = self._alternatives.select_best_readings(hypothesis, self._language)
        return None if readings == self._default_readings else self._apply_readings(readings)

    def _apply_readings(self, readings: Sequence[str]) -> AnnotatedTranscript:
        spans, shifted_errors = self._alternatives.get_spans(readings), []
        for error in self._errors:
            index = bisect_right(self._segment_spans, error.span.start, key=lambda s: s.start) - 1
            shift = spans[index].start - self._segment_spans[index].start if spans else 0
            shifted_errors.append(error._replace(span=error.span.shift(shift)))
        return build_corrected_transcript(join_readings(readings), self._language, shifted_errors)
