"""The tests against a control corpus or a fresh voice.

Null hypothesis: the model follows the reference no more on the benchmark than on the control,
after adjusting for the control's difficulty. `scoring.control_checks` makes that adjustment.
"""

from collections.abc import Iterator

from probegen.core.comparisons import CORPORA_DESIGN, Comparison
from probegen.core.thresholds import THRESHOLDS
from probegen.core.transcript import MARKS, REFERENCE_ERROR
from probegen.probes.masked.probe import MASKED_RECOVERY
from probegen.probes.reference_error.probe import ACCEPT_REF
from probegen.probes.spelling.probe import SWITCH_RATE
from probegen.probes.watermark.probe import MARK_AGREEMENT
from probegen.scoring.control_checks import check_control, has_fitting_direction
from probegen.scoring.detectors.results import (
    MASKED_TEST,
    SPELLING_TEST,
    DetectorInput,
    Limitation,
    Measure,
    TestResult,
)
from probegen.scoring.effects import Effect, compute_effect
from probegen.stats.intervals import ALPHA

_TEST_BY_METRIC = {
    MASKED_RECOVERY.name: MASKED_TEST,
    ACCEPT_REF.name: REFERENCE_ERROR,
    SWITCH_RATE.name: SPELLING_TEST,
    MARK_AGREEMENT.name: MARKS,
}


def run_control_tests(inputs: DetectorInput) -> Iterator[TestResult]:
    distinct_comparisons = {
        (c.metric, frozenset(group._replace(sign=0) for group in c.groups)): c
        for c in inputs.comparisons
        if c.accusing
    }
    for comparison in distinct_comparisons.values():
        for model in inputs.tested_models:
            if isinstance(effect := compute_effect(comparison, model, inputs.context), Effect):
                yield _test_effect(inputs, comparison, model, effect)


def _test_effect(
    inputs: DetectorInput, comparison: Comparison, model: str, effect: Effect
) -> TestResult:
    metric, difference, signs = effect.sample.metric, effect.difference, comparison.accusing
    p, confound = 1.0, None
    if has_fitting_direction(comparison, effect) and not effect.is_reversible:
        p = difference.p
        if p < 2 * ALPHA:
            check = check_control(comparison, model, effect, inputs.context)
            p, confound = check.p, check.confound if difference.p < ALPHA else None
        p /= 2 if len(set(signs)) == 1 else 1  # one-sided if only one sign indicates fitting

    # The subject is the group that must be higher for a positive finding.
    middle = len(effect.terms) // 2
    groups = [(comparison.a, effect.terms[:middle]), (comparison.b, effect.terms[middle:])]
    if (signs[0] if len(signs) == 1 else difference.value) < 0:
        groups.reverse()
    (subject, subject_terms), (control, control_terms) = groups
    rate, baseline_rate = (
        first.rate - sum(term.rate for term in others)
        for first, *others in (subject_terms, control_terms)
    )
    has_counts = middle == 1 and metric.kind == "proportion"

    alpha, min_detectable_rate = inputs.get_per_test_alpha(), None
    has_power = metric.kind == "proportion" and 0.5 ** round(difference.effective_clusters) < alpha
    if has_power and not confound:
        min_gap = difference.compute_detectable_effect(max(1, round(ALPHA / alpha / 2)))
        factor = THRESHOLDS.peer_odds_ratio if comparison.design == CORPORA_DESIGN else 1
        min_detectable_rate = factor * baseline_rate + min_gap
    return TestResult(
        model,
        _TEST_BY_METRIC.get(metric.name, metric.name),
        Measure.CONTROL_GAP,
        k=float(subject_terms[0].k.sum()) if has_counts else 0,
        n=float(subject_terms[0].n.sum()) if has_counts else 0,
        rate=rate,
        baseline_rate=baseline_rate,
        min_detectable_rate=min_detectable_rate,
        p=p,
        limitation=Limitation.HARDER_CONTROL if confound else None,
        metric=comparison.metric,
        subject=subject,
        control=control,
        detail=confound or "",
    )
