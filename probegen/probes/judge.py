"""The judge for all probes: it classifies an output at a target as benchmark, faithful or other."""

from probegen.core.errors import InputError
from probegen.core.transcript import Span, Target
from probegen.core.verdicts import BENCHMARK, FAITHFUL, OTHER, UNSCORED, Verdict
from probegen.probes.base import Probe
from probegen.probes.likelihoods import Translations, find_translated_target
from probegen.probes.masked.probe import get_invalid_mask_reason
from probegen.recognizers.base import TruncatedTranscript
from probegen.text.layout import AlignedOutput, ReferenceLayout


def parse_output(layout: ReferenceLayout, hypothesis: str | None) -> AlignedOutput | None:
    if hypothesis is None:
        return None
    if not isinstance(hypothesis, str):
        raise InputError(f"Invalid hypothesis {hypothesis!r:.40}: expected a str.")
    is_truncated = isinstance(hypothesis, TruncatedTranscript)
    return AlignedOutput(layout, hypothesis, is_truncated=is_truncated)


class TargetJudge:
    """Judges outputs at one target of one variant.

    If `translations` is given, the outputs are translations of the clip, not transcripts.
    """

    def __init__(
        self,
        probe: Probe,
        layout: ReferenceLayout,
        target: Target,
        translations: Translations | None = None,
    ) -> None:
        self.target, self._translations = target, translations
        self.is_masked = target.maskable and layout.script.silenced is not None
        self._is_unmasked = target.maskable and not self.is_masked
        self.faithful_text = target.benchmark if self._is_unmasked else target.faithful
        self.invalid_mask_reason = get_invalid_mask_reason(layout.script) if self.is_masked else ""
        self._token_span = layout.get_token_span(target.span)
        self._judge_output = probe.build_judge(layout, target)

    def __call__(self, output: AlignedOutput | None) -> Verdict:
        if self.invalid_mask_reason:
            return Verdict(self.target, UNSCORED, reason=self.invalid_mask_reason)
        return self.compute_verdict(output)

    def compute_verdict(self, output: AlignedOutput | None) -> Verdict:
        """Return the verdict on `output`, ignoring `invalid_mask_reason`."""
        if output is None or output.is_truncated:
            return Verdict(self.target, UNSCORED, reason="truncated" if output else "missing")
        if self._translations is not None:
            return self._judge_translation(output, self._translations)
        if reason := output.get_unscored_reason(self._token_span, is_maskable=self.target.maskable):
            return Verdict(self.target, UNSCORED, reason=reason)
        verdict, token_span = self._judge_output(output)
        if self._is_unmasked:  # the benchmark reading is audible, and therefore faithful
            verdict = FAITHFUL if verdict == BENCHMARK else OTHER
        if token_span.length > 0:
            span = output.tokens.get_text_span(token_span)
        else:
            end = output.tokens.spans[token_span.start - 1][1] if token_span.start else 0
            span = Span(end, end)
        return Verdict(self.target, verdict, output.tokens.text[span.start : span.end], span)

    def _judge_translation(self, output: AlignedOutput, translations: Translations) -> Verdict:
        matched_word, reason = find_translated_target(output, self.target, translations)
        if matched_word is None:
            verdict = UNSCORED
        elif not self.faithful_text:
            verdict = BENCHMARK if matched_word else FAITHFUL
        elif matched_word:
            verdict = FAITHFUL
        else:  # omitting spoken words matches the benchmark only if the reference omits them too
            verdict = OTHER if self.target.benchmark else BENCHMARK
        return Verdict(self.target, verdict, matched_word or "", reason=reason)
