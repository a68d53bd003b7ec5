"""The test of a hypothesis with a non-inferiority margin or a fixed bound."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from probegen.core.comparisons import Comparison
from probegen.core.verdicts import UNSCORED
from probegen.scoring.context import ScoringContext
from probegen.scoring.effects import PairedSample, SampleSummary, build_paired_sample
from probegen.scoring.scorer import ModelOutputs
from probegen.stats.differences import RateTerm, compute_difference
from probegen.stats.intervals import ALPHA, INTERVAL_FUNCTIONS, Interval, sum_by_cluster
from probegen.stats.metrics import Metric
from probegen.stats.observations import CaseStatus

MIN_CLUSTERS = 6  # with fewer, all differences have one sign with a probability above 5%


class BoundTest(NamedTuple):
    """The position of a rate or a difference relative to a bound. Rates are fractions."""

    value: float
    bound: float
    interval: Interval
    p: float | None  # None for a single rate, which is tested by its interval
    is_significant: bool  # the value is on its side of the bound by more than chance
    is_reversible: bool  # worst-case verdicts for the unscored cases would remove the significance
    is_unchanged: bool  # the two models have identical outputs, which satisfy the bound
    missing_counts: Mapping[str, int]  # by model, for the models with missing outputs
    sample: SampleSummary
    fixed_speaker_count: int  # set if the result applies only to the speakers of the sample


class _Estimate(NamedTuple):
    interval: Interval
    p: float | None
    is_significant: bool


def run_bound_test(
    comparison: Comparison,
    model: str,
    context: ScoringContext,
    predictions: Mapping[str, ModelOutputs],
) -> BoundTest | str:
    """Test `comparison` for `model`, or return the reason why it cannot be tested.

    The null hypothesis is that the value is at `comparison.bound`. It is rejected on one side at
    the level `ALPHA / 2`, so that the result agrees with the two-sided interval.
    """
    assert comparison.bound is not None
    observations = context.observations
    is_by_clip = len(comparison.models) == 2 and observations.has_few_speakers
    clusters = observations.model_clusters if is_by_clip else observations.clusters
    if isinstance(paired := build_paired_sample(comparison, model, context, clusters), str):
        return paired
    sample, terms = paired.summary, [subset.term for subset in paired.lowest_subsets]
    bound = round(comparison.bound / sample.metric.scale, 12)
    value = round(sum(term.sign * term.rate for term in terms), 12)
    side = 1 if value > bound else -1
    choices = list(product(*paired.list_candidate_subsets(side)))
    estimate = _test_terms(terms, sample.metric, bound, side)
    estimates = [_test_terms([s.term for s in c], sample.metric, bound, side) for c in choices]
    worst_cases = [[subset.impute_worst_case(side, sample) for subset in c] for c in choices]
    is_robust = all(_test_terms(t, sample.metric, bound, side).is_significant for t in worst_cases)
    has_unscored_cases = any(s.scorable_rows.status.any() for s in paired.lowest_subsets)
    return BoundTest(
        value,
        bound,
        estimate.interval,
        p=max((e.p for e in estimates if e.p is not None), default=None),
        is_significant=all(e.is_significant for e in estimates),
        # A mean has no worst case.
        is_reversible=not is_robust or (has_unscored_cases and sample.metric.kind == "mean"),
        is_unchanged=not value and _is_unchanged(comparison, paired, predictions),
        missing_counts=_count_missing_outputs(comparison, model, sample.metric, context),
        sample=sample,
        fixed_speaker_count=observations.speaker_count if is_by_clip else 0,
    )


def _test_terms(terms: Sequence[RateTerm], metric: Metric, bound: float, side: int) -> _Estimate:
    """Test whether the signed sum of the rates of `terms` is on `side` of `bound`."""
    if len(terms) > 1:
        difference = compute_difference(terms, metric.kind, bound)
        is_significant = difference.p < ALPHA and (difference.value - bound) * side > 0
        return _Estimate(difference.interval, difference.p, is_significant)
    [term] = terms
    low, high = INTERVAL_FUNCTIONS[metric.kind](*sum_by_cluster(term.cluster, term.k, term.n))
    limit = low if side > 0 else high
    return _Estimate((low, high), None, limit is not None and (limit - bound) * side > 0)


def _is_unchanged(
    comparison: Comparison, paired: PairedSample, predictions: Mapping[str, ModelOutputs]
) -> bool:
    """Return whether two models have the same outputs, and a difference of 0 satisfies the bound.

    Equal counts are not sufficient, because different models often have them in a small sample.
    """
    if len(comparison.models) != 2 or paired.summary.clip_count < MIN_CLUSTERS:
        return False
    assert comparison.bound is not None
    slack = -comparison.direction * comparison.bound
    if slack < 0 or (slack == 0 and not comparison.is_inclusive):
        return False
    first, second = (predictions[name] for name in comparison.models)
    uses_likelihoods = paired.summary.metric.kind == "mean"
    has_equal_likelihoods = not uses_likelihoods or first.likelihoods == second.likelihoods
    return first.texts == second.texts and has_equal_likelihoods


def _count_missing_outputs(
    comparison: Comparison, model: str, metric: Metric, context: ScoringContext
) -> dict[str, int]:
    """Return the number of missing outputs in the groups of `comparison`, by model."""
    observations, counts = context.observations, dict[str, int]()
    corpus_by_source = np.array([source.corpus for source in observations.sources])
    status_metric = "coverage" if metric.is_per_clip else UNSCORED  # these have a row for each case
    for _, condition, corpus, group_model in comparison.groups:
        rows = observations.get_rows(name := group_model or model, condition, status_metric)
        is_missing = (rows.status == CaseStatus.MISSING) & (corpus_by_source[rows.source] == corpus)
        if count := int(is_missing.sum()):
            counts[name] = counts.get(name, 0) + count
    return counts
