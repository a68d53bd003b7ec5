"""An exact sign-flip randomization test for agreement with independent, uniformly random bits."""

from typing import NamedTuple

import numpy as np
from scipy import special

from probegen.stats.intervals import POWER
from probegen.stats.observations import Floats, Integers

_QUANTIZATION_LEVELS = 24  # for the magnitudes of the weights, independently of their signs
_MIN_P = 1e-300


class RandomizationResult(NamedTuple):
    z: float
    p: float  # one-sided


def run_randomization_test(signed_weights: Floats) -> RandomizationResult:
    """Test the null hypothesis that `signed_weights` have random signs, given their magnitudes."""
    if (max_weight := np.abs(signed_weights).max(initial=0)) < 1e-9:
        return RandomizationResult(0, 1)
    quantized = np.rint(signed_weights * _QUANTIZATION_LEVELS / max_weight).astype(np.int64)
    weights, counts = np.unique(np.abs(quantized[quantized != 0]), return_counts=True)
    z = quantized.sum() / np.sqrt((quantized**2).sum())
    p = _compute_tail_probability(int(quantized[quantized > 0].sum()), weights, counts)
    return RandomizationResult(float(z), p)


def _compute_tail_probability(observed: int, weights: Integers, counts: Integers) -> float:
    """Return the probability that the `weights` with a positive sign sum to at least `observed`.

    Each weight occurs `counts` times. An FFT gives the distribution of the sum but loses its far
    tail to rounding, so the distribution is exponentially tilted to `observed` and then untilted.
    """
    total = int(weights @ counts)
    if observed == total:
        return max(0.5 ** int(counts.sum()), _MIN_P)
    low, high = 0.0, 30.0
    for _ in range(30):
        midpoint = (low + high) / 2
        tilted_mean = (weights * counts) @ special.expit(midpoint * weights)
        low, high = (midpoint, high) if tilted_mean < observed else (low, midpoint)
    tilt, length = low, 1 << total.bit_length()
    unit_roots, spectrum = np.exp(-2j * np.pi * np.arange(length) / length), np.ones(1, complex)
    for weight, count in zip(weights, counts, strict=True):
        probability = special.expit(tilt * weight)
        phase = unit_roots[weight * np.arange(length // 2 + 1) % length]
        spectrum = spectrum * (1 - probability + probability * phase) ** count
    tail = np.fft.irfft(spectrum, length)[observed : total + 1]
    scale = np.exp(counts @ (np.logaddexp(0, tilt * weights) - np.log(2)) - tilt * observed)
    return float(np.clip(scale * (tail @ np.exp(-tilt * np.arange(len(tail)))), _MIN_P, 1))


def compute_detectable_rate(bit_count: int, level: float) -> float:
    """Return the fraction of `bit_count` bits that a model must copy for `POWER` at `level`.

    The model is assumed to guess the other bits. A model with fixed preferences needs fewer.
    """
    return float((special.ndtri(1 - level) + special.ndtri(POWER)) / np.sqrt(max(1, bit_count)))
