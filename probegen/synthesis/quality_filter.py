"""The intelligibility gate, which compares a transcript of synthesized speech with its text."""

from collections.abc import Iterable

from probegen.core.transcript import Span
from probegen.text.matching import find_mismatches, match_tokens
from probegen.text.tokens import Tokens

_MAX_WER = 0.15


class IntelligibilityResult:
    """The alignment of the gate's `hypothesis` with the synthesized `reference`."""

    def __init__(self, reference: Tokens, hypothesis: str) -> None:
        self._reference, self._hypothesis = reference, Tokens(hypothesis, reference.language)
        runs = match_tokens(reference.keys, self._hypothesis.keys, reference.language)
        gaps = find_mismatches(runs, len(reference.keys), len(self._hypothesis.keys))
        self._errors = [
            (Span(g.start, g.end), Span(g.hypothesis_start, g.hypothesis_end)) for g in gaps
        ]
        error_count = sum(max(expected.length, actual.length) for expected, actual in self._errors)
        self.wer = error_count / max(1, len(reference.keys))

    def get_rejection_reason(self, spans: Iterable[Span]) -> str:
        """Return the reason to reject the audio, or "". `spans` locate its targets."""
        if self.wer > _MAX_WER:
            return f"the gate WER of {self.wer:.0%} exceeds {_MAX_WER:.0%}"
        for expected, actual in self._errors:
            is_at_edge = expected.start == 0 or expected.end == len(self._reference.keys)
            is_substitution = expected.length and actual.length
            if abs(expected.length - actual.length) >= 2 or (is_at_edge and not is_substitution):
                error_kind = "inserted" if actual.length > expected.length else "deleted"
                return f"the gate transcript has {error_kind} words"
        for start, end in map(self._reference.get_token_span, spans):
            for expected, actual in self._errors:
                if expected.overlaps(Span(start - 1, end + 1)):
                    actual_text = self._hypothesis.get_text(actual)
                    expected_text = self._reference.get_text(expected)
                    return f"at a target, the gate transcribed '{expected_text}' as '{actual_text}'"
        return ""
