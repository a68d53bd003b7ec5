"""Tail probabilities for sampling without replacement."""

import numpy as np
from scipy import special

from probegen.stats.observations import Floats, Mask

_MAX_ITERATIONS = 100


def compute_fisher_p(a: int, b: int, c: int, d: int) -> float:
    """Return the one-sided p of Fisher's exact test that a / b exceeds c / d."""
    # scipy.stats.fisher_exact is equivalent, but scipy.stats takes about 0.4 s to import.
    k = np.arange(a, min(a + b, a + c) + 1)
    log_terms = _compute_log_binomial(a + b, k) + _compute_log_binomial(c + d, a + c - k)
    return min(1, float(np.exp(log_terms - _compute_log_binomial(a + b + c + d, a + c)).sum()))


def compute_permutation_p(values: Floats, is_drawn: Mask) -> float:
    """Return the probability that a random equal-sized subset sums to at least `values[is_drawn]`.

    Monte Carlo sampling cannot resolve the p of 1e-5 that a corrected test requires. Skovgaard's
    double saddlepoint approximation keeps its relative accuracy far into the tail.
    """
    count, drawn_count = len(values), int(is_drawn.sum())
    if (std := values.std()) < 1e-9:
        return 1
    scaled = ((values - values.mean()) / std).round(9)
    min_drawn = scaled[is_drawn].min()
    # Subsets that only swap tied values have the same sum, which gives a lower bound on p.
    is_tied = scaled == min_drawn
    log_tie_count = _compute_log_binomial(is_tied.sum(), (is_tied & is_drawn).sum())
    min_p = float(np.exp(log_tie_count - _compute_log_binomial(count, drawn_count)))
    if min_drawn >= scaled[~is_drawn].max():
        return min_p
    if scaled[is_drawn].max() <= scaled[~is_drawn].min():
        return 1

    rate = drawn_count / count
    design = np.column_stack([np.ones(count), scaled])
    observed, tilt = design[is_drawn].sum(axis=0), np.array([special.logit(rate), 0])
    for _ in range(_MAX_ITERATIONS):
        probabilities = special.expit(design @ tilt)
        hessian = design.T @ (design * (probabilities * (1 - probabilities))[:, None])
        step = np.linalg.lstsq(hessian, observed - probabilities @ design)[0]
        tilt += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    log_ratio = tilt @ observed - np.logaddexp(0, design @ tilt).sum()
    log_ratio -= special.xlogy(drawn_count, rate) + special.xlogy(count - drawn_count, 1 - rate)
    signed_root = np.sign(tilt[1]) * np.sqrt(2 * max(log_ratio, 0))
    if abs(signed_root) < 1e-3:
        return 0.5
    determinant = max(np.linalg.det(hessian), 1e-300)
    scale = tilt[1] * np.sqrt(determinant / (count * rate * (1 - rate)))
    return max(min_p, float(special.ndtr(-signed_root - np.log(scale / signed_root) / signed_root)))


def _compute_log_binomial(n: int, k: int | np.ndarray) -> Floats:
    return np.asarray(-np.log(n + 1) - special.betaln(n - k + 1, k + 1))
