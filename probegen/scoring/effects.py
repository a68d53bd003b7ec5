"""The effect size of one comparison for one model."""

from itertools import product
from typing import NamedTuple

import numpy as np

from probegen.core.comparisons import Comparison
from probegen.scoring.context import ScoringContext
from probegen.scoring.estimates import compute_total
from probegen.stats.differences import Difference, RateTerm, compute_difference
from probegen.stats.metrics import Metric, get_metric
from probegen.stats.observations import CaseStatus, Integers, ObservationRows, find_paired_cases


class SampleSummary(NamedTuple):
    """The sample size and the unit of a difference."""

    case_count: int
    clip_count: int
    speaker_count: int
    metric: Metric
    is_rate_per_clip: bool  # the denominator is clips, because a group has no reference case


class Effect(NamedTuple):
    difference: Difference
    sample: SampleSummary
    is_reversible: bool  # missing or unscored outputs could change the sign
    is_benchmark_driven: bool  # the benchmark's effect is larger than the control's
    terms: list[RateTerm]  # by comparison group
    case_rows: list[ObservationRows]  # by comparison group


class Subset(NamedTuple):
    """One subset of the paired cases of a comparison group."""

    term: RateTerm
    scored_rows: ObservationRows
    scorable_rows: ObservationRows  # also includes the cases without a verdict

    def impute_worst_case(self, direction: float, sample: SampleSummary) -> RateTerm:
        """Return `term` with unscored cases that move the difference against `direction`."""
        rows, sign = self.scorable_rows, self.term.sign
        k = np.where(rows.status, rows.n * (sign * direction < 0), rows.k)
        imputed = rows._replace(k=k, status=np.zeros_like(rows.status))
        imputed = _apply_weights(imputed, sample.metric, sample.is_rate_per_clip)
        return RateTerm(sign, imputed.cluster, imputed.k, imputed.n)


class PairedSample(NamedTuple):
    """The cases that the groups of a comparison share."""

    subsets_by_group: list[list[Subset]]
    lowest_subsets: list[Subset]  # the value of a metric is the lowest rate among its subsets
    summary: SampleSummary

    def list_candidate_subsets(self, direction: float) -> list[list[Subset]]:
        """Return the subsets of each group that a difference in `direction` must hold for.

        A minimum is significantly higher only if the rate of each of its subsets is.
        """
        return [
            subsets if lowest.term.sign * direction > 0 else [lowest]
            for subsets, lowest in zip(self.subsets_by_group, self.lowest_subsets, strict=True)
        ]


def compute_effect(comparison: Comparison, model: str, context: ScoringContext) -> Effect | str:
    """Return the effect of `comparison` for `model`, or the reason why it cannot be computed."""
    paired = build_paired_sample(comparison, model, context, context.observations.clusters)
    if isinstance(paired, str):
        return paired
    sample, terms = paired.summary, [subset.term for subset in paired.lowest_subsets]
    difference = compute_difference(terms, sample.metric.kind)
    p = max(
        compute_difference([subset.term for subset in choice], sample.metric.kind).p
        for choice in product(*paired.list_candidate_subsets(difference.value))
    )
    imputed_terms = [s.impute_worst_case(difference.value, sample) for s in paired.lowest_subsets]
    worst_case = sum(t.sign * compute_total(t.k) / compute_total(t.n) for t in imputed_terms)
    corpora = [group.corpus for group in comparison.groups]
    benchmark_effect = sum(t.sign * t.rate for t, c in zip(terms, corpora, strict=True) if not c)
    control_effect = difference.value - benchmark_effect
    return Effect(
        difference._replace(p=p),
        sample,
        is_reversible=worst_case * difference.value <= 0,
        is_benchmark_driven=len(terms) == 2 or abs(benchmark_effect) > abs(control_effect),
        terms=terms,
        case_rows=[subset.scored_rows for subset in paired.lowest_subsets],
    )


def build_paired_sample(
    comparison: Comparison, model: str, context: ScoringContext, clusters: Integers
) -> PairedSample | str:
    """Return the cases of `comparison` for `model`, or the reason why there are too few.

    `clusters` has the cluster id of each source clip.
    """
    metric = get_metric(comparison.metric, context.metrics)
    corpora = [group.corpus for group in comparison.groups]
    for name in comparison.models or [model]:
        if reason := context.caveats.get_exclusion_reason(name, metric, corpora):
            return f"{name}: {reason}" if comparison.models else reason
        if len(comparison.models) > 1 and metric.needs_panel and name in context.caveats.panel:
            return f"{name} is a panel member, and is scored on other errors"
    for group in comparison.groups:
        if comparison.metric not in context.observations.list_metrics(group.condition):
            return f"{comparison.metric} is not computed for the condition {group.condition}"
    subsets_by_group, is_rate_per_clip = _build_subsets(comparison, model, context, clusters)
    for subsets in subsets_by_group:
        if min((compute_total(s.term.n) for s in subsets), default=0) < metric.min_cases:
            subject = "they share" if comparison.b else "it has"
            if metric.min_cases == 1:
                return f"{subject} no scored case"
            return f"{subject} under {metric.min_cases} scored cases of each form"

    lowest_subsets = [
        min(subsets, key=lambda subset: (subset.term.rate, compute_total(subset.term.n)))
        for subsets in subsets_by_group
    ]
    case_rows = [subset.scored_rows for subset in lowest_subsets]
    case_count = len(np.unique(np.concatenate([rows.unit for rows in case_rows])))
    clip_count = len(np.unique(np.concatenate([rows.source for rows in case_rows])))
    speaker_count = len(np.unique(np.concatenate([rows.cluster for rows in case_rows])))
    sample = SampleSummary(case_count, clip_count, speaker_count, metric, is_rate_per_clip)
    return PairedSample(subsets_by_group, lowest_subsets, sample)


def _build_subsets(
    comparison: Comparison, model: str, context: ScoringContext, clusters: Integers
) -> tuple[list[list[Subset]], bool]:
    """Return the subsets of each group of `comparison`, and whether their rates are per clip."""
    observations, corpora = context.observations, [group.corpus for group in comparison.groups]
    metric = get_metric(comparison.metric, context.metrics)
    corpus_by_source = np.array([source.corpus for source in observations.sources])
    group_rows = []
    for _, condition, corpus, group_model in comparison.groups:
        basis = comparison.get_conditions(corpus) if metric.is_per_clip else ()
        rows = observations.get_rows(group_model or model, condition, comparison.metric, basis)
        rows = rows._replace(cluster=clusters[rows.source])
        group_rows.append(rows.select(corpus_by_source[rows.source] == corpus))
    is_paired = find_paired_cases(group_rows, corpora, [rows.case >= 0 for rows in group_rows])
    group_rows = [rows.select(mask) for rows, mask in zip(group_rows, is_paired, strict=True)]

    is_scored, is_scorable = [], []
    for rows in group_rows:
        # A case with n = 0 is outside a proportion, but its insertions count in an error rate.
        is_counted = (rows.n > 0) | (metric.kind == "rate")
        is_scored.append(is_counted & (rows.status == CaseStatus.SCORED))
        is_scorable.append(is_counted | (rows.status != CaseStatus.SCORED))
    is_scored = find_paired_cases(group_rows, corpora, is_scored)
    is_scorable = find_paired_cases(group_rows, corpora, is_scorable)
    is_rate_per_clip = metric.is_sparse and not all(
        rows.n[mask].any() for rows, mask in zip(group_rows, is_scored, strict=True)
    )

    subsets_by_group: list[list[Subset]] = [[] for _ in group_rows]
    for index, (group, rows) in enumerate(zip(comparison.groups, group_rows, strict=True)):
        for is_member in metric.select_subsets(rows).values():
            scored_rows = rows.select(is_scored[index] & is_member)
            scorable_rows = rows.select(is_scorable[index] & is_member)
            weighted = _apply_weights(scored_rows, metric, is_rate_per_clip)
            term = RateTerm(group.sign, weighted.cluster, weighted.k, weighted.n)
            subsets_by_group[index].append(Subset(term, scored_rows, scorable_rows))
    return subsets_by_group, is_rate_per_clip


def _apply_weights(
    rows: ObservationRows, metric: Metric, is_rate_per_clip: bool
) -> ObservationRows:
    """Return the weighted `rows`. The n of a sparse `metric` is spread evenly over the clips,
    because a model can insert a rare word into any clip."""
    weighted = rows.apply_weights()
    if not (metric.is_sparse and len(weighted.n)):
        return weighted
    clip_weights = rows._replace(n=np.ones(len(rows.n))).apply_weights().n
    if is_rate_per_clip:
        return weighted._replace(n=clip_weights)
    return weighted._replace(n=clip_weights * weighted.n.sum() / clip_weights.sum())
