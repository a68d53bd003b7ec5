"""Simulated clustered outcomes, for the coverage of intervals and the error rates of tests."""

import numpy as np

from probegen.stats.differences import RateTerm, compute_difference
from probegen.stats.intervals import compute_proportion_interval

RUNS = 1500


def _sample_speaker_rates(rng, mean_rate, speaker_count, correlation=0.3):
    concentration = (1 - correlation) / correlation
    return rng.beta(mean_rate * concentration, (1 - mean_rate) * concentration, speaker_count)


def simulate_coverage(rate, speakers=40, uneven=False):
    """Return the fraction of simulated confidence intervals that contain `rate`."""
    rng = np.random.default_rng(0)
    covered_count = 0
    for _ in range(RUNS):
        n = rng.geometric(1 / 20, speakers) if uneven else np.full(speakers, 20)
        k = rng.binomial(n, _sample_speaker_rates(rng, rate, speakers))
        low, high = compute_proportion_interval(k.astype(float), n.astype(float))
        covered_count += low <= rate <= high
    return covered_count / RUNS


def simulate_detection_rate(rate, effect, speakers=30, targets=150, paired=True):
    """Return the fraction of simulations in which a difference of `effect` has p < 0.05.

    Both the base rate and the response to the condition vary by speaker.
    """
    rng = np.random.default_rng(0)
    detection_count = 0
    for _ in range(RUNS):
        clusters = rng.integers(speakers, size=targets)
        base_rates = _sample_speaker_rates(rng, rate, speakers)
        control_rates = _sample_speaker_rates(rng, rate, speakers)
        if paired:
            control_rates = np.where(rng.random(speakers) < 0.5, base_rates, control_rates)
        treated_rates = base_rates + (1 - base_rates) * effect / (1 - rate)
        treated_k = (rng.random(targets) < treated_rates[clusters]).astype(float)
        control_k = (rng.random(targets) < control_rates[clusters]).astype(float)
        control_clusters = clusters if paired else clusters + speakers
        n = np.ones(targets)
        terms = [RateTerm(1, clusters, treated_k, n), RateTerm(-1, control_clusters, control_k, n)]
        detection_count += compute_difference(terms, "proportion").p < 0.05
    return detection_count / RUNS
