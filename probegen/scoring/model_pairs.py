"""Paired tests between models: the rows of `comparisons.csv`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import product
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from probegen.core.transcript import ORIGINAL
from probegen.scoring.context import ScoringContext
from probegen.scoring.contrasts import INCONCLUSIVE, SUPPORTED
from probegen.stats.differences import adjust_p_fdr, compute_differences
from probegen.stats.intervals import ALPHA
from probegen.stats.metrics import Metric, get_metric
from probegen.stats.observations import CaseStatus, Floats, Integers, Observations, ScoringBasis

MEAN_WER = "mean_wer"


class ModelComparison(NamedTuple):
    a: str
    b: str
    condition: str  # or an effect, such as `noisy - original`
    metric: str
    difference: float  # a - b
    low: float
    high: float
    p: float  # corrected for all pairs with this condition and metric
    finding: str
    sentence: str


class QuantityTerm(NamedTuple):
    """A signed rate in a `ComparedQuantity`."""

    sign: int
    condition: str
    metric: str
    corpus: str | None = None  # None selects all corpora
    basis: ScoringBasis = ()


class ComparedQuantity(NamedTuple):
    """The quantity on which models are compared: one rate, or an effect with several terms."""

    condition: str
    metric: str
    terms: tuple[QuantityTerm, ...]


class _CaseCounts(NamedTuple):
    """Counts indexed by model, term and case. The cases are sorted by cluster."""

    k: Floats
    n: Floats
    unscored_n: Floats  # the n of cases without a verdict
    cluster_starts: Integers


def compare_models(
    quantities: Iterable[ComparedQuantity],
    models: Sequence[str],
    tested_models: Collection[str],
    context: ScoringContext,
) -> list[ModelComparison]:
    """Compare each pair of `models` that includes one of `tested_models`, on `quantities`.

    In each row, `a` precedes `b` in `models`.
    """
    rows: list[ModelComparison] = []
    all_corpora, caveats = {s.corpus for s in context.observations.sources}, context.caveats
    for quantity in quantities:
        metric = get_metric(quantity.metric, context.metrics)
        corpora = {term.corpus for term in quantity.terms if term.corpus is not None}
        if any(term.corpus is None for term in quantity.terms):
            corpora |= all_corpora
        comparable_models = [
            model
            for model in models
            if not caveats.get_exclusion_reason(model, metric, corpora)
            and not (metric.needs_panel and model in caveats.panel)
        ]
        if len(comparable_models) > 1:
            observations = context.observations
            rows += _test_pairs(quantity, metric, comparable_models, tested_models, observations)
    return rows


def _test_pairs(
    quantity: ComparedQuantity,
    metric: Metric,
    ranked_models: list[str],
    tested_models: Collection[str],
    observations: Observations,
) -> Iterator[ModelComparison]:
    models = sorted(ranked_models, key=lambda model: model not in tested_models)
    positions = {model: index for index, model in enumerate(ranked_models)}
    if not (counts := _build_case_counts(quantity, metric, models, observations)):
        return
    signs = np.array([side * term.sign for side in (1, -1) for term in quantity.terms])
    tests, p_values = list[tuple[Any, ...]](), list[float]()
    for index, model in enumerate(m for m in models[:-1] if m in tested_models):
        other_indices, k, n, unscored_n = _pair_with_later_models(counts, index, quantity.terms)
        differences = compute_differences(signs, k, n, metric.kind)
        # Impute the verdict that most reduces the difference for each unscored case.
        imputed_k = k.sum(2) + unscored_n * (signs * differences.value[:, None] < 0)
        worst_case = (signs * imputed_k / (n.sum(2) + unscored_n)).sum(1)
        reversible_mask = worst_case * differences.value <= 0
        columns = (other_indices, differences.value, *differences.intervals, reversible_mask)
        tests += [(model, *row) for row in zip(*(c.tolist() for c in columns), strict=True)]
        p_values += differences.p.tolist()
    has_few_speakers = observations.has_few_speakers
    for test, p in zip(tests, adjust_p_fdr(p_values), strict=True):
        model, other_index, value, low, high, is_reversible = test
        a, b = model, models[other_index]
        if positions[a] > positions[b]:
            a, b, value, low, high = b, a, 0 - value, -high, -low
        finding = SUPPORTED if p < ALPHA and not is_reversible else INCONCLUSIVE
        subject = f"In {quantity.condition}, {quantity.metric}"
        if len(quantity.terms) > 1:
            subject = f"The change in {quantity.metric} ({quantity.condition})"
        sentence = _format_difference(subject, metric, a, b, value)
        if value and p >= ALPHA:
            sentence += ", which may be chance"
        elif value and is_reversible:
            sentence += ", but unscored outputs could reverse that"
        elif value and has_few_speakers:
            sentence += f", for these {observations.speaker_count} speakers"
        names = (a, b, quantity.condition, quantity.metric)
        yield ModelComparison(*names, value, low, high, p, finding, f"{sentence}.")


def compare_means(
    dataset_pairs: Iterable[ModelComparison],
    ranked_models: Sequence[str],
    metric: Metric,
    *,
    has_shared_clips: bool,
) -> list[ModelComparison]:
    """Compare `ranked_models` on the mean of `metric`, given the rows of every dataset's pairs.

    The margins of independent datasets add in quadrature. With `has_shared_clips` they add
    linearly, which holds for any correlation.
    """
    positions, terms = {m: index for index, m in enumerate(ranked_models)}, defaultdict(list)
    for a, b, _, _, value, low, high, *_ in dataset_pairs:
        if a in positions and b in positions:
            key, sign = ((a, b), 1) if positions[a] < positions[b] else ((b, a), -1)
            terms[key].append((sign * value, (high - low) / 2))
    pairs = sorted(terms, key=lambda pair: (positions[pair[0]], positions[pair[1]]))
    values = [round(fmean(value for value, _ in terms[pair]), 12) for pair in pairs]
    order = 1 if has_shared_clips else 2
    margins = [
        float(np.linalg.norm([m for _, m in terms[p]], order)) / len(terms[p]) for p in pairs
    ]
    z = special.ndtri(1 - ALPHA / 2) * np.abs(values) / np.maximum(margins, 1e-12)
    rows, p_values = [], adjust_p_fdr((2 * special.ndtr(-z)).tolist())
    for (a, b), value, margin, p in zip(pairs, values, margins, p_values, strict=True):
        sentence = _format_difference(f"The mean {metric.name} over datasets", metric, a, b, value)
        sentence += ", which may be chance." if value and p >= ALPHA else "."
        figures = (value, value - margin, value + margin, p)
        finding = SUPPORTED if p < ALPHA else INCONCLUSIVE
        rows.append(ModelComparison(a, b, ORIGINAL, MEAN_WER, *figures, finding, sentence))
    return rows


def _format_difference(subject: str, metric: Metric, a: str, b: str, difference: float) -> str:
    if not difference:
        return f"{subject} is the same for {a} as for {b}"
    size = f"{abs(difference) * metric.scale:.2f} {'points' if metric.unit == '%' else metric.unit}"
    return f"{subject} is {size} {'higher' if difference > 0 else 'lower'} for {a} than for {b}"


def _build_case_counts(
    quantity: ComparedQuantity, metric: Metric, models: Sequence[str], observations: Observations
) -> _CaseCounts | None:
    """Return the counts of `quantity` for `models`, with NaN for absent cases, or None if empty."""
    corpus_by_source = np.array([source.corpus for source in observations.sources])
    cluster_by_case, rows_by_cell = np.full(observations.case_count, -1), {}
    for (i, model), (j, term) in product(enumerate(models), enumerate(quantity.terms)):
        rows = observations.get_rows(model, term.condition, term.metric, term.basis)
        if term.corpus is not None:
            rows = rows.select(corpus_by_source[rows.source] == term.corpus)
        cluster_by_case[rows.case] = observations.model_clusters[rows.source]
        rows_by_cell[i, j] = rows
    cases = np.argsort(cluster_by_case, kind="stable")[np.count_nonzero(cluster_by_case < 0) :]
    if not len(cases):
        return None
    column_by_case = np.zeros(observations.case_count, np.int64)
    column_by_case[cases] = np.arange(len(cases))
    k, n, unscored_n = np.full((3, len(models), len(quantity.terms), len(cases)), np.nan)
    # A missing output counts as an empty one in an error rate, but is unscored in an effect.
    is_error_rate = len(quantity.terms) == 1 and metric.is_per_clip
    for cell, rows in rows_by_cell.items():
        is_unscored = rows.status > (CaseStatus.MISSING if is_error_rate else CaseStatus.SCORED)
        weighted = rows._replace(status=np.zeros_like(rows.status)).apply_weights()
        index = (*cell, column_by_case[weighted.case])
        k[index], n[index] = weighted.k * ~is_unscored, weighted.n * ~is_unscored
        unscored_n[index] = weighted.n * is_unscored
    if not metric.is_per_clip:
        n[(n == 0) & (unscored_n == 0)] = np.nan  # the verdict `other` is outside the denominator
    return _CaseCounts(k, n, unscored_n, np.unique(cluster_by_case[cases], return_index=True)[1])


def _pair_with_later_models(
    counts: _CaseCounts, index: int, terms: Sequence[QuantityTerm]
) -> tuple[Integers, Floats, Floats, Floats]:
    """Pair the model at `index` with each later model, on the cases common to a corpus's `terms`.

    The result has the later models' indices, k and n by pair, term and cluster, and the unscored n
    by pair and term.
    """
    k, n, unscored_n = (
        np.concatenate([np.broadcast_to(x[index], x[index + 1 :].shape), x[index + 1 :]], axis=1)
        for x in (counts.k, counts.n, counts.unscored_n)
    )
    corpora = np.array([str(term.corpus) for term in terms] * 2)
    for corpus in np.unique(corpora):
        in_corpus = corpora == corpus
        is_absent = np.isnan(n[:, in_corpus]).any(axis=1, keepdims=True)
        is_unscored = (unscored_n[:, in_corpus] > 0).any(axis=1, keepdims=True)
        if is_absent.any() or is_unscored.any():
            unscored_n[:, in_corpus] = np.where(is_absent, 0, unscored_n[:, in_corpus])
            for values in (k, n):
                values[:, in_corpus] = np.where(is_absent | is_unscored, 0, values[:, in_corpus])
    k, n = (np.add.reduceat(values, counts.cluster_starts, axis=2) for values in (k, n))
    pairs = np.flatnonzero(n.sum(axis=2).min(axis=1) > 0)
    return pairs + index + 1, k[pairs], n[pairs], unscored_n.sum(axis=2)[pairs]
