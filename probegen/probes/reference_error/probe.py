"""The reference-error probe, which tests whether a model copies the errors of the reference."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from probegen.core.transcript import REFERENCE_ERROR, AnnotatedTranscript, Correction, Span, Target
from probegen.probes.base import JudgeFunction, Probe, SearchContext, VerdictContext
from probegen.probes.likelihoods import LIKELIHOOD_METRICS
from probegen.probes.reference_error.judge import ReferenceErrorJudge
from probegen.stats.metrics import Metric
from probegen.stats.observations import MetricCount
from probegen.text.audibility import PLAIN, grade_reference_error
from probegen.text.layout import ReferenceLayout
from probegen.text.reference_errors import ReferenceEdit

# Each kind names the edit that corrects the reference: an insertion adds omitted words.
INSERTION, DELETION, SUBSTITUTION = EDIT_KINDS = ("insertion", "deletion", "substitution")

UNDISPUTED_ERROR_RATE = Metric(
    "undisputed_error_rate",
    "Errors away from the reference errors",
    "The error rate on all words but those of the reference errors",
    kind="rate",
    shown="value",
    table_title="Reference errors",
    column_heading="errors elsewhere",
    is_per_clip=True,
)
ACCEPT_REF = Metric(
    "accept_ref",
    "Reference errors copied",
    "benchmark / (benchmark + faithful), on reference errors",
    recites=True,
    table_title="Reference errors",
    needs_panel=True,
    baseline_metric=UNDISPUTED_ERROR_RATE.name,
)
ACCEPT_REF_PLAIN = f"{ACCEPT_REF.name}:{PLAIN}"


class ReferenceErrors(Probe):
    """Targets the reference errors found by a panel's consensus or a corrected transcript."""

    name = REFERENCE_ERROR
    metrics = (ACCEPT_REF, UNDISPUTED_ERROR_RATE, *LIKELIHOOD_METRICS)
    search_order = 0

    def find(self, search: SearchContext) -> Iterable[Target]:
        return search.script.targets  # added by `build_corrected_transcript`

    def build_judge(self, layout: ReferenceLayout, target: Target) -> JudgeFunction:
        return ReferenceErrorJudge(layout, target).judge_output

    def list_metric_names(self, language: str, probes: Mapping[str, Probe]) -> list[str]:
        names = [f"{ACCEPT_REF.name}:{suffix}" for suffix in (*EDIT_KINDS, PLAIN)]
        return [*super().list_metric_names(language, probes), *names]

    def compute_counts(self, case: VerdictContext) -> Iterator[MetricCount]:
        target, verdict = case.verdict.target, case.verdict.verdict
        yield ACCEPT_REF.count_verdict(verdict)
        yield ACCEPT_REF.count_verdict(verdict, target.kind)
        if grade_reference_error(case.script, target).name == PLAIN:
            yield ACCEPT_REF.count_verdict(verdict, PLAIN)


def build_corrected_transcript(
    reference: str, language: str, errors: Iterable[ReferenceEdit]
) -> AnnotatedTranscript:
    """Return `reference` with each of `errors` corrected and added as a target.

    An error that applies to only one panel member becomes a target, but is not corrected.
    """
    text, position = "", 0
    corrections: list[Correction] = []
    targets = []
    for span, correction, only_for, not_for, checked, _ in sorted(errors):
        if span.start < position:
            continue  # a single panel member's error that overlaps a consensus error
        text += reference[position : span.start]
        position = span.start
        original = reference[span.start : span.end]
        kind = SUBSTITUTION if original and correction else INSERTION if correction else DELETION
        target_span = Span(0, span.length).shift(len(text))
        if not only_for:
            position = _find_deletion_end(reference, span) if kind == DELETION else span.end
            replacement = correction
            if not original:
                follows_word = reference[span.start - 1 : span.start].strip()
                replacement = f" {correction}" if follows_word else f"{correction} "
            target_span = Span(0, len(correction)).shift(len(text) + replacement.index(correction))
            replacement_span = Span(0, len(replacement)).shift(len(text))
            corrections.append(Correction(replacement_span, reference[span.start : position]))
            text += replacement
        target = Target(REFERENCE_ERROR, target_span, original, correction, kind)
        targets.append(target._replace(only_for=only_for, not_for=not_for, checked=checked))
    transcript = AnnotatedTranscript.from_reference(text + reference[position:], language)
    return replace(transcript, corrections=tuple(corrections), targets=tuple(targets))


def _find_deletion_end(reference: str, span: Span) -> int:
    """Return the end of the deleted `span` of `reference`, including trailing punctuation."""
    return len(reference) - len(reference[span.end :].lstrip(",;: " if span.start else ",;:.!? "))
