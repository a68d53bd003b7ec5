"""The ranking of models: the rows of `models.csv`, and the quantities that are compared."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean

from probegen.core.comparisons import ALL_CORPORA, Comparison, qualify_condition
from probegen.core.transcript import ORIGINAL
from probegen.scoring.contrasts import SUPPORTED
from probegen.scoring.detectors.results import DetectorInput, TestResult
from probegen.scoring.estimates import Estimate
from probegen.scoring.findings import ModelFinding, get_finding
from probegen.scoring.metrics import UNDISPUTED_WER
from probegen.scoring.model_pairs import (
    MEAN_WER,
    ComparedQuantity,
    ModelComparison,
    QuantityTerm,
    compare_means,
    compare_models,
)
from probegen.scoring.normalizers import FOLDED_CER, Normalizer
from probegen.stats.metrics import Metric, get_metric

DATASET_COLUMN = "corpus"  # of the rows of `breakdown.csv` that hold each dataset's estimates


def rank_scopes(
    scopes: Sequence[DetectorInput],
    results: Sequence[TestResult],
    estimates: Sequence[Estimate],
    breakdown: Sequence[tuple[str, str, Estimate]],
    normalizers: Sequence[Normalizer],
    comparisons: Sequence[Comparison],
    stored_pairs: Sequence[ModelComparison],
    *,
    has_shared_clips: bool,
) -> tuple[list[ModelFinding], list[ModelFinding], list[ModelComparison]]:
    """Return the rows by model, those by model and dataset, and the new pairwise comparisons."""
    pooled, *datasets = scopes
    models, pairs = _rank_models(pooled, results, estimates, normalizers, comparisons, stored_pairs)
    if not datasets:
        return models, [], pairs
    findings, rows_by_group = [], defaultdict(list)
    for column, group, row in breakdown:
        rows_by_group[column, group].append(row)
    for scope in datasets:
        rows = rows_by_group[DATASET_COLUMN, scope.dataset]
        scope_results = [result for result in results if result.dataset == scope.dataset]
        ranking = _rank_models(scope, scope_results, rows, normalizers, (), stored_pairs)
        findings += ranking[0]
        pairs += ranking[1]
    metric = get_metric(pooled.error_metric, pooled.context.metrics)
    models, mean_pairs = _rank_by_mean(
        models, findings, pairs, stored_pairs, metric, has_shared_clips=has_shared_clips
    )
    findings = [
        row._replace(mean_wer=model.mean_wer)
        for model in models
        for row in findings
        if row.model == model.model
    ]
    return models, findings, pairs + mean_pairs


def _rank_models(
    inputs: DetectorInput,
    results: Sequence[TestResult],
    estimates: Sequence[Estimate],
    normalizers: Sequence[Normalizer],
    comparisons: Sequence[Comparison],
    stored_pairs: Sequence[ModelComparison],
) -> tuple[list[ModelFinding], list[ModelComparison]]:
    """Return the model rows and the new pairwise comparisons, by the main error rate."""
    metric = inputs.error_metric
    originals = {(row.model, row.metric): row for row in estimates if row.condition == ORIGINAL}
    rates, undisputed_rates, cers = (
        {m: row.value for (m, n), row in originals.items() if n == name and row.value is not None}
        for name in (metric, UNDISPUTED_WER, "cer")
    )
    models = sorted(inputs.models, key=lambda model: (rates.get(model, math.inf), model))
    quantities = [
        *_iter_rate_quantities(inputs, estimates, [n.metric for n in normalizers]),
        *_iter_effect_quantities(inputs, comparisons),
    ]
    distinct_quantities = {
        (q.condition, q.metric): q._replace(
            condition=qualify_condition(q.condition, inputs.dataset)
        )
        for q in quantities
    }
    pairs = compare_models(
        distinct_quantities.values(), models, inputs.tested_models, inputs.context
    )
    condition = qualify_condition(ORIGINAL, inputs.dataset)
    original_pairs = [pair for pair in (*stored_pairs, *pairs) if pair.condition == condition]
    ranks = _compute_ranks(rates, metric, original_pairs)
    undisputed_ranks = _compute_ranks(undisputed_rates, UNDISPUTED_WER, original_pairs)
    rows = []
    for model in models:
        model_results = [result for result in results if result.model == model]
        p_values = [r.corrected_p for r in model_results if r.corrected_p is not None]
        estimate = originals.get((model, metric)) or Estimate(model, ORIGINAL, metric)
        row = ModelFinding(
            model,
            ranks.get(model),
            estimate.value,
            estimate.low,
            estimate.high,
            undisputed_wer=undisputed_rates.get(model),
            finding=get_finding(model_results),
            evidence=" ".join(sorted({r.test for r in model_results if r.is_significant})),
            p=min(p_values, default=None),
            sentence="",
            undisputed_rank=undisputed_ranks.get(model),
            strict_cer=cers.get(model) if metric == FOLDED_CER else None,
            mean_wer=estimate.value,
            dataset=inputs.dataset,
        )
        rows.append(row)
    return rows, pairs


def _rank_by_mean(
    models: Sequence[ModelFinding],
    findings: Sequence[ModelFinding],
    pairs: Sequence[ModelComparison],
    stored_pairs: Sequence[ModelComparison],
    metric: Metric,
    *,
    has_shared_clips: bool,
) -> tuple[list[ModelFinding], list[ModelComparison]]:
    """Rank `models` by the unweighted mean of their error rates in the per-dataset `findings`.

    A model without a rate on every dataset has no mean and no rank. The comparisons of the means
    derive from `pairs`.
    """
    rates = defaultdict(list)
    for row in (row for row in findings if row.wer is not None):
        rates[row.model].append(row.wer or 0)
    dataset_count = len({row.dataset for row in findings if row.wer is not None})
    means = {m: fmean(values) for m, values in rates.items() if len(values) == dataset_count}
    ordered = sorted(models, key=lambda row: (means.get(row.model, math.inf), row.model))
    dataset_pairs = [p for p in pairs if p.metric == metric.name and p.condition != ORIGINAL]
    mean_pairs = compare_means(
        dataset_pairs,
        [r.model for r in ordered if r.model in means],
        metric,
        has_shared_clips=has_shared_clips,
    )
    ranks = _compute_ranks(means, MEAN_WER, [*stored_pairs, *mean_pairs])
    rows = [r._replace(rank=ranks.get(r.model), mean_wer=means.get(r.model)) for r in ordered]
    return rows, mean_pairs


def _compute_ranks(
    rates: Mapping[str, float], metric: str, pairs: Iterable[ModelComparison]
) -> dict[str, int]:
    """Rank the models by ascending `rates`. Tied models have the rank of the first of them.

    A model joins the preceding tie unless it differs significantly on `metric` from a member.
    """
    significant_pairs = {
        frozenset((pair.a, pair.b))
        for pair in pairs
        if (pair.metric, pair.finding) == (metric, SUPPORTED)
    }
    ranks, tied_models = dict[str, int](), list[str]()
    for position, model in enumerate(sorted(rates, key=lambda name: (rates[name], name)), 1):
        if any(frozenset((model, other)) in significant_pairs for other in tied_models):
            tied_models = []
        ranks[model] = position - len(tied_models)
        tied_models.append(model)
    return ranks


def _iter_rate_quantities(
    inputs: DetectorInput, estimates: Sequence[Estimate], error_metrics: Sequence[str]
) -> Iterator[ComparedQuantity]:
    """Yield the `error_metrics`, their change under each edit, and each probe's main rate."""
    keys = dict.fromkeys((row.condition, row.metric) for row in estimates if row.value is not None)
    for label, name in sorted(keys, key=lambda key: key[1] not in error_metrics):
        condition, _, control = label.partition("@")
        term = QuantityTerm(1, condition, name, None if inputs.has_pooled_corpora else control)
        metric = get_metric(name, inputs.context.metrics)
        is_probe_rate = metric.recites and name == metric.name
        if (is_probe_rate or name in (*error_metrics, UNDISPUTED_WER)) and control != ALL_CORPORA:
            yield ComparedQuantity(label, name, (term,))
        if name in error_metrics and (label, f"original_{name}") in keys:
            original_term = term._replace(sign=-1, metric=f"original_{name}")
            original_label = label.replace(condition, ORIGINAL, 1)
            yield ComparedQuantity(f"{label} - {original_label}", name, (term, original_term))


def _iter_effect_quantities(
    inputs: DetectorInput, comparisons: Sequence[Comparison]
) -> Iterator[ComparedQuantity]:
    """Yield the effect of each of `comparisons` that is a signed sum of one model's rates."""
    for comparison in comparisons:
        metric = get_metric(comparison.metric, inputs.context.metrics)
        # A metric with a chance level is the minimum of several rates, and therefore not a sum.
        if (
            comparison.models
            or not comparison.b
            or metric.is_sparse
            or metric.chance_rate is not None
        ):
            continue
        terms = []
        for sign, condition, corpus, _ in comparison.groups:
            basis = comparison.get_conditions(corpus) if metric.is_per_clip else ()
            terms.append(QuantityTerm(sign, condition, comparison.metric, corpus, basis))
        a, b = comparison.a, comparison.b
        label = f"({a}) - ({b})" if len(terms) > 2 else f"{a} - {b}"
        yield ComparedQuantity(label, comparison.metric, tuple(terms))
