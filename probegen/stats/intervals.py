"""95% confidence intervals for pooled rates on clustered data, such as clips by speaker.

Each interval is the exact interval for independent cases, evaluated at the effective sample size
(Korn and Graubard). `k` and `n` are the event and case counts of each cluster.
"""

import numpy as np
from scipy import special

from probegen.stats.observations import Floats, Integers

Interval = tuple[float | None, float | None]

ALPHA = 0.05
POWER = 0.8  # the power at which minimum detectable effects are computed

_TAIL_PROBABILITY = ALPHA / 2
_CRITICAL_Z = float(special.ndtri(1 - _TAIL_PROBABILITY))

# With few events, the intracluster correlation is usually underestimated. The estimate is shrunk
# toward this prior, whose weight is a number of clusters with an event.
_PRIOR_CORRELATION = 0.3
_PRIOR_WEIGHT = 2


def sum_by_cluster(cluster: Integers, *columns: Floats) -> list[Floats]:
    is_used = np.bincount(cluster) > 0
    return [np.bincount(cluster, column)[is_used].astype(np.float64).round(9) for column in columns]


def compute_t_quantile(cluster_count: float, level: float = 1 - _TAIL_PROBABILITY) -> float:
    return float(special.stdtrit(max(cluster_count - 1, 1), level))


def _compute_critical_t(n: Floats) -> float:
    """Return the critical t at Kish's effective number of clusters, for cluster sizes `n`."""
    return compute_t_quantile(float(n.sum() ** 2 / (n**2).sum()))


def _compute_variance(k: Floats, n: Floats) -> float:
    """Return the cluster-robust variance of the pooled rate `k / n`, corrected for leverage."""
    residuals = k - n * k.sum() / n.sum()
    return float((residuals**2 / np.maximum(1 - n / n.sum(), 1e-9)).sum() / n.sum() ** 2)


def compute_effective_size(k: Floats, n: Floats) -> float:
    """Return the effective sample size of clusters with `k` events in `n` cases."""
    k, n = k[n > 0], n[n > 0]
    total = n.sum()
    rate = k.sum() / total
    # The design effect is a weighted mean of the observed effect and the prior effect.
    prior_effect = 1 + (float((n**2).sum() / total) - 1) * _PRIOR_CORRELATION
    weight = min(np.count_nonzero(k), np.count_nonzero(n - k)) if len(n) > 1 else 0
    effect = _compute_variance(k, n) / (rate * (1 - rate) / total) if weight else prior_effect
    shrunk_effect = (weight * effect + _PRIOR_WEIGHT * prior_effect) / (weight + _PRIOR_WEIGHT)
    size = total / max(1, effect, shrunk_effect)
    return float(min(total, size * (compute_t_quantile(total) / _compute_critical_t(n)) ** 2))


def compute_proportion_interval(k: Floats, n: Floats) -> tuple[float, float]:
    rate, size = k.sum() / n.sum(), compute_effective_size(k, n)
    events = rate * size
    low = special.betaincinv(events, size - events + 1, _TAIL_PROBABILITY) if rate > 0 else 0
    high = special.betaincinv(events + 1, size - events, 1 - _TAIL_PROBABILITY) if rate < 1 else 1
    return float(low), float(high)


def compute_rate_interval(k: Floats, n: Floats) -> Interval:
    """Return the interval for a rate `k / n` that can exceed 1. It requires two clusters."""
    if np.count_nonzero(n) < 2:
        return None, None
    total, events = n.sum(), k.sum()
    dispersion = max(1.0, _compute_variance(k, n) * total**2 / events) if events else 1.0
    low = float(special.gammaincinv(events / dispersion, _TAIL_PROBABILITY)) if events else 0.0
    high = float(special.gammaincinv(events / dispersion + 1, 1 - _TAIL_PROBABILITY))
    scale = _compute_critical_t(n) / _CRITICAL_Z
    low, high = (float((events + (x * dispersion - events) * scale) / total) for x in (low, high))
    return max(0.0, low), high


def compute_mean_interval(k: Floats, n: Floats) -> Interval:
    """Return the interval for a mean, where `k` is the sum of the `n` values in each cluster."""
    if np.count_nonzero(n) < 2:
        return None, None
    margin = _compute_critical_t(n) * _compute_variance(k, n) ** 0.5
    return float(k.sum() / n.sum() - margin), float(k.sum() / n.sum() + margin)


INTERVAL_FUNCTIONS = {
    "proportion": compute_proportion_interval,
    "rate": compute_rate_interval,
    "mean": compute_mean_interval,
}
