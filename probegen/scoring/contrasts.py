"""The test of each comparison for each model: the rows of `contrasts.csv`."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from probegen.core.comparisons import Comparison
from probegen.scoring.bounds import BoundTest, run_bound_test
from probegen.scoring.context import ScoringContext
from probegen.scoring.control_checks import ControlCheck, check_control, has_fitting_direction
from probegen.scoring.effects import Effect, compute_effect
from probegen.scoring.scorer import ModelOutputs
from probegen.stats.differences import adjust_p_holm
from probegen.stats.intervals import ALPHA

SUPPORTED, CONTRADICTED, INCONCLUSIVE = "supported", "contradicted", "inconclusive"


class Contrast(NamedTuple):
    hypothesis: str
    model: str
    metric: str
    a: str
    b: str
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None  # corrected for the number of rows without a `bound`
    n: int = 0
    finding: str = INCONCLUSIVE
    sentence: str = ""  # set by `reporting.sentences.add_sentences`
    bound: float | None = None  # the margin or the fixed bound with which `difference` is compared


class ContrastOutcome(Enum):
    UNTESTABLE = auto()
    NOT_SIGNIFICANT = auto()
    REVERSIBLE = auto()  # significant, but missing or unscored outputs could change the sign
    SIGNIFICANT = auto()  # not in a direction that indicates benchmark fitting
    CONFOUNDED = auto()  # in that direction, but the control check fails
    FITTING = auto()
    UNCHANGED = auto()  # two models have identical outputs, which satisfy the margin
    INCOMPLETE = auto()  # outputs are missing, so a margin or a bound cannot be supported


class ContrastResult(NamedTuple):
    """A `Contrast` row with the values from which its sentence is formatted."""

    row: Contrast
    comparison: Comparison
    effect: Effect | BoundTest | str  # for `UNTESTABLE`, the reason
    outcome: ContrastOutcome
    control_check: ControlCheck | None = None
    warnings: Sequence[str] = ()


def compute_contrasts(
    comparisons: Sequence[Comparison],
    predictions: Mapping[str, ModelOutputs],
    context: ScoringContext,
) -> list[ContrastResult]:
    """Test `comparisons` for the models in `predictions`.

    An untestable comparison has a row only if it is stated. Holm's correction covers the rows
    without a bound. The others need none, because a gate passes only if all of its rows do.
    """
    tests: list[tuple[Comparison, str, Effect | BoundTest | str]] = []
    for comparison in comparisons:
        for model in [" vs ".join(comparison.models)] if comparison.models else predictions:
            effect: Effect | BoundTest | str
            if absent_models := [name for name in comparison.models if name not in predictions]:
                effect = f"no condition or scored model is named {' or '.join(absent_models)}"
            elif comparison.bound is None:
                effect = compute_effect(comparison, model, context)
            elif not comparison.b and (name := f"{comparison.bound:.12g}") in predictions:
                effect = f"{name} is both a bound and a model. Rename the model"
            else:
                effect = run_bound_test(comparison, model, context, predictions)
            if comparison.stated or isinstance(effect, Effect):
                tests.append((comparison, model, effect))
    p_values = [
        effect.difference.p if isinstance(effect, Effect) else 1
        for comparison, _, effect in tests
        if comparison.bound is None
    ]
    corrected_p_values, results = iter(adjust_p_holm(p_values)), []
    for comparison, model, effect in tests:
        row = Contrast(comparison.name, model, comparison.metric, comparison.a, comparison.b)
        p = next(corrected_p_values) if comparison.bound is None else 1
        if isinstance(effect, str):
            results.append(ContrastResult(row, comparison, effect, ContrastOutcome.UNTESTABLE))
            continue
        if isinstance(effect, BoundTest):
            result = _build_bound_result(row, comparison, effect)
        else:
            result = _build_effect_result(row, comparison, effect, p, context)
        conditions = [group.condition for group in comparison.groups]
        warnings = context.caveats.list_warnings(model, effect.sample.metric, conditions)
        results.append(result._replace(warnings=warnings))
    return results


def _build_bound_result(row: Contrast, comparison: Comparison, test: BoundTest) -> ContrastResult:
    is_within_bound = comparison.direction * (test.value - test.bound) > 0
    is_decided = test.is_significant and not test.is_reversible
    if is_decided and not is_within_bound:
        finding, outcome = CONTRADICTED, ContrastOutcome.SIGNIFICANT
    elif test.missing_counts:  # an error rate has no upper limit, so there is no worst case
        finding, outcome = INCONCLUSIVE, ContrastOutcome.INCOMPLETE
    elif test.is_unchanged:
        finding, outcome = SUPPORTED, ContrastOutcome.UNCHANGED
    elif is_decided:
        finding, outcome = SUPPORTED, ContrastOutcome.SIGNIFICANT
    elif test.is_significant:
        finding, outcome = INCONCLUSIVE, ContrastOutcome.REVERSIBLE
    else:
        finding, outcome = INCONCLUSIVE, ContrastOutcome.NOT_SIGNIFICANT
    low, high = test.interval
    row = row._replace(difference=test.value, low=low, high=high, p=test.p, bound=test.bound)
    row = row._replace(n=test.sample.case_count, finding=finding)
    return ContrastResult(row, comparison, test, outcome)


def _build_effect_result(
    row: Contrast, comparison: Comparison, effect: Effect, p: float, context: ScoringContext
) -> ContrastResult:
    difference, (low, high), check = effect.difference, effect.difference.interval, None
    row = row._replace(difference=difference.value, low=low, high=high, p=p)
    finding = SUPPORTED if comparison.direction * difference.value >= 0 else CONTRADICTED
    if p >= ALPHA:
        finding, outcome = INCONCLUSIVE, ContrastOutcome.NOT_SIGNIFICANT
    elif effect.is_reversible:
        finding, outcome = INCONCLUSIVE, ContrastOutcome.REVERSIBLE
    elif has_fitting_direction(comparison, effect):
        check = check_control(comparison, row.model, effect, context)
        # The check's p-value is corrected by the same factor as that of the difference.
        is_passed = check.p * p < ALPHA * difference.p or check.p <= difference.p
        outcome = ContrastOutcome.FITTING if is_passed else ContrastOutcome.CONFOUNDED
    else:
        outcome = ContrastOutcome.SIGNIFICANT
    row = row._replace(n=effect.sample.case_count, finding=finding)
    return ContrastResult(row, comparison, effect, outcome, check)
