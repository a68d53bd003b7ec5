"""Tests for differences between pooled rates on clustered data, and p-value corrections."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from probegen.stats.intervals import ALPHA, POWER, compute_t_quantile
from probegen.stats.observations import Floats, Integers


class RateTerm(NamedTuple):
    sign: float
    cluster: Integers
    k: Floats
    n: Floats

    @property
    def rate(self) -> float:
        return round(float(self.k.sum() / self.n.sum()), 12)


class Difference(NamedTuple):
    value: float
    error: float  # the standard error
    effective_clusters: float
    bound: float  # the maximum possible absolute value
    p: float  # two-sided

    @property
    def interval(self) -> tuple[float, float]:
        margin = compute_t_quantile(self.effective_clusters) * self.error
        return max(-self.bound, self.value - margin), min(self.bound, self.value + margin)

    def compute_detectable_effect(self, test_count: int) -> float:
        """Return the minimum effect that has `POWER`, corrected for `test_count` tests."""
        critical_t = compute_t_quantile(self.effective_clusters, 1 - ALPHA / 2 / test_count)
        return (critical_t + compute_t_quantile(self.effective_clusters, POWER)) * self.error


class Differences(NamedTuple):
    """A batch of `Difference` results, as parallel arrays."""

    value: Floats
    error: Floats
    effective_clusters: Floats
    bound: float
    p: Floats

    @property
    def intervals(self) -> tuple[Floats, Floats]:
        degrees_of_freedom = np.maximum(self.effective_clusters - 1, 1)
        margin = special.stdtrit(degrees_of_freedom, 1 - ALPHA / 2) * self.error
        low, high = self.value - margin, self.value + margin
        return np.maximum(-self.bound, low), np.minimum(self.bound, high)


def compute_difference(terms: Sequence[RateTerm], kind: str, null_value: float = 0) -> Difference:
    """Test whether the signed rates of `terms` sum to `null_value`, pairing shared clusters."""
    cluster_ids = np.unique(np.concatenate([term.cluster for term in terms]))
    k, n = np.zeros((2, 1, len(terms), len(cluster_ids)))
    for index, term in enumerate(terms):
        np.add.at(k[0, index], np.searchsorted(cluster_ids, term.cluster), term.k)
        np.add.at(n[0, index], np.searchsorted(cluster_ids, term.cluster), term.n)
    batch = compute_differences(np.array([term.sign for term in terms]), k, n, kind, null_value)
    return Difference(*(float(np.ravel(field)[0]) for field in batch))


def compute_differences(
    signs: Floats, k: Floats, n: Floats, kind: str, null_value: float = 0
) -> Differences:
    """Test a batch of signed sums. `k` and `n` have the shape (sums, terms, clusters)."""
    totals = n.sum(axis=2, keepdims=True)
    rates, weights = k.sum(axis=2, keepdims=True) / totals, signs[:, None] / totals
    value = (signs * rates[..., 0]).sum(axis=1).round(12)
    effective_clusters = (totals[..., 0] ** 2 / (n**2).sum(axis=2)).min(axis=1)

    leverage_factor = np.sqrt(np.maximum(1 - n / totals, 1e-9))
    error = np.linalg.norm((weights * (k - rates * n) / leverage_factor).sum(axis=1), axis=1)
    if kind != "mean":  # rule of three: zero events in n cases allow a rate of about 3/n
        error = np.maximum(error, 1.5 * np.abs(weights).max(axis=(1, 2)))

    # Each of these tests can be anticonservative on small samples, so p is their maximum.
    weight_sum = (signs[:, None] * weights).sum(axis=1, keepdims=True)
    excess = value - null_value
    null_rates = rates - excess[:, None, None] * weights / weight_sum
    residuals = (weights * (k - null_rates * n)).sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        score_p = 2 * special.ndtr(-abs(excess) / np.linalg.norm(residuals, axis=1))
        wald_p = 2 * special.stdtr(np.maximum(effective_clusters - 1, 1), -abs(excess) / error)
    min_sign_p = 2.0 ** (1 - np.count_nonzero(np.abs(residuals) > 1e-12, axis=1))
    is_testable = (excess != 0) & (np.count_nonzero(n, axis=2).min(axis=1) >= 2)
    p = np.where(is_testable, np.minimum(1, np.maximum.reduce([score_p, wald_p, min_sign_p])), 1)
    bound = float(np.abs(signs).sum()) / 2 if kind == "proportion" else np.inf
    return Differences(value, error, effective_clusters, bound, p)


def adjust_p_holm(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` adjusted for the family-wise error rate (Holm)."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, float)[order] * np.arange(len(p_values), 0, -1)
    return list(np.minimum(1, np.maximum.accumulate(scaled))[np.argsort(order)].tolist())


def adjust_p_fdr(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` adjusted for the false discovery rate (Benjamini-Hochberg)."""
    # scipy.stats.false_discovery_control is equivalent, but importing scipy.stats would add about
    # 0.4 s to every scoring run that compares models.
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, float)[order] * len(order) / np.arange(1, len(order) + 1)
    return list(np.minimum.accumulate(scaled[::-1])[::-1][np.argsort(order)].tolist())
