"""The computation of estimates and their notes from the table of observations."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from probegen.core.comparisons import qualify_condition
from probegen.probes.spelling.probe import SWITCH_RATE
from probegen.scoring.context import ScoringContext
from probegen.scoring.detectors.spelling import SpellingSwitchAnalysis
from probegen.scoring.estimates import Estimate, EstimateCases, compute_total
from probegen.scoring.normalizers import METRIC_HEADINGS
from probegen.stats.intervals import INTERVAL_FUNCTIONS, sum_by_cluster
from probegen.stats.metrics import Metric, get_metric
from probegen.stats.observations import CaseStatus, Integers, ObservationRows

_COVERAGE = "coverage"

type _RowsByMetric = Mapping[str, ObservationRows]


class GroupEstimate(NamedTuple):
    group: str
    estimate: Estimate
    cases: EstimateCases | None = None


class Estimator:
    """Estimates every metric for each model and condition."""

    def __init__(
        self, context: ScoringContext, models: Sequence[str], conditions: Sequence[str]
    ) -> None:
        self._context, self._runs = context, list(product(models, conditions))
        self._get_spelling_analysis = cache(partial(SpellingSwitchAnalysis, context))

    def iter_estimates(self, source_labels: Sequence[tuple[str, str]]) -> Iterator[GroupEstimate]:
        """Yield the estimates by group. `source_labels` has each source's corpus and group."""
        context, corpora_by_label = self._context, defaultdict(set)
        for source, label in zip(context.observations.sources, source_labels, strict=True):
            corpora_by_label[label].add(source.corpus)
        labels = sorted(corpora_by_label)
        index_by_label = {label: index for index, label in enumerate(labels)}
        label_indices = np.array([index_by_label[label] for label in source_labels], np.int64)
        for model, condition in self._runs:
            rows_by_label = self._split_rows(model, condition, label_indices)
            corpora_with_output = {
                labels[index][0]
                for index, rows in rows_by_label.items()
                if _COVERAGE not in rows or (rows[_COVERAGE].status != CaseStatus.MISSING).any()
            }
            for index, rows_by_metric in sorted(rows_by_label.items()):
                (corpus, group), corpora = labels[index], corpora_by_label[labels[index]]
                for name in rows_by_metric:
                    estimate = Estimate(model, qualify_condition(condition, corpus), name)
                    metric = get_metric(name, context.metrics)
                    if reason := context.caveats.get_exclusion_reason(model, metric, corpora):
                        yield GroupEstimate(group, estimate._replace(note=reason))
                    elif corpus not in corpora_with_output and name != _COVERAGE:
                        yield GroupEstimate(group, estimate._replace(note="no outputs"))
                    else:
                        result = self._compute_estimate(estimate, metric, condition, rows_by_metric)
                        yield GroupEstimate(group, *result)

    def _split_rows(
        self, model: str, condition: str, label_indices: Integers
    ) -> Mapping[int, _RowsByMetric]:
        """Return the rows of `model` in `condition`, by label index and metric name."""
        rows_by_label: defaultdict[int, dict[str, ObservationRows]] = defaultdict(dict)
        for name in self._context.observations.list_metrics(condition):
            if not (metric := self._context.metrics.get(name.partition(":")[0])):
                continue
            rows = self._context.observations.get_rows(model, condition, name)
            if not metric.is_sparse or rows.k.any() or (metric.kind == "rate" and rows.n.any()):
                for index, label_rows in rows.split(label_indices).items():
                    rows_by_label[index][name] = label_rows
        return rows_by_label

    def _compute_estimate(
        self, estimate: Estimate, metric: Metric, condition: str, rows_by_metric: _RowsByMetric
    ) -> tuple[Estimate, EstimateCases | None]:
        """Return `estimate` with its value and note filled in, and the cases that it counts."""
        rows, model, notes = rows_by_metric[estimate.metric], estimate.model, []
        estimate, subset = _estimate_lowest_rate(estimate, metric, rows)
        chance = None if estimate.value is None else metric.compute_chance_level(rows)
        if chance is not None and metric == SWITCH_RATE:
            notes.append(self._get_spelling_analysis(condition).format_note(model, rows, chance))
        notes.append(metric.format_note(rows, estimate.value))
        notes += self._context.caveats.list_warnings(model, metric, [condition])
        notes += self._iter_notes(estimate, metric, rows_by_metric)
        estimate = estimate._replace(note="; ".join(filter(None, notes)))
        if subset is None or estimate.metric == _COVERAGE:
            return estimate, None
        is_counted = (subset.k if metric.is_per_clip else subset.n) != 0
        counted_rows = subset.select(is_counted & (subset.status != CaseStatus.UNSCORED))
        return estimate, EstimateCases(counted_rows, chance)

    def _iter_notes(
        self, estimate: Estimate, metric: Metric, rows_by_metric: _RowsByMetric
    ) -> Iterator[str]:
        """Yield the notes on the baselines of `estimate` and on incomplete outputs."""
        baseline_rows = rows_by_metric.get(metric.baseline_metric)
        if baseline_rows and estimate.k and estimate.metric == metric.name:
            baseline_metric = self._context.metrics[metric.baseline_metric]
            baseline = _estimate_lowest_rate(estimate, baseline_metric, baseline_rows)[0].value or 0
            if (estimate.low or 0) <= baseline:
                yield f"no more than its errors elsewhere explain ({baseline:.1%} of words)"
        original_rows = rows_by_metric.get(f"original_{estimate.metric}")
        if original_rows and not original_rows.status.any():
            original_rate = _estimate_lowest_rate(estimate, metric, original_rows)[0].value or 0
            yield f"compare it with original on the same words ({original_rate:.1%})"
        if estimate.metric in METRIC_HEADINGS and self._context.caveats.has_only_target_clips:
            yield "on the clips that hold a target, not on the whole corpus"
        if metric.kind == "rate":
            status = rows_by_metric[estimate.metric].status
            if missing_count := np.sum(status == CaseStatus.MISSING):
                yield f"{missing_count} of {len(status)} outputs are missing and count as empty"
            if (truncated := rows_by_metric.get("truncated")) and truncated.k.any():
                count = f"{truncated.k.sum():.0f} of {len(truncated.k)}"
                yield f"{count} outputs stop at the model's token limit"


def _estimate_lowest_rate(
    estimate: Estimate, metric: Metric, rows: ObservationRows
) -> tuple[Estimate, ObservationRows | None]:
    """Return `estimate` with the lowest rate among the subsets of `rows`, and that subset.

    If a subset has fewer than `metric.min_cases` cases, no rate is set and the subset is None.
    """
    rates = []
    for is_member in metric.select_subsets(rows).values():
        weighted = (subset := rows.select(is_member)).apply_weights()
        k, n = compute_total(weighted.k), round(compute_total(weighted.n))
        if n < metric.min_cases:
            return estimate._replace(k=k if metric.is_sparse else 0), None
        cluster_sums = sum_by_cluster(weighted.cluster, weighted.k, weighted.n)
        low, high = INTERVAL_FUNCTIONS[metric.kind](*cluster_sums)
        rates.append((estimate._replace(value=k / n, low=low, high=high, k=k, n=n), subset))
    if len(rates) < 2:
        return rates[0] if rates else (estimate, None)
    lowest, subset = min(rates, key=lambda rate: (rate[0].value, rate[0].n))
    low, high = min(rate.low or 0 for rate, _ in rates), min(rate.high or 1 for rate, _ in rates)
    return lowest._replace(low=low, high=high), subset
