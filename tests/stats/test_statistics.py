import numpy as np
import pytest
from clustered_simulations import RUNS, simulate_coverage, simulate_detection_rate
from scipy.stats import false_discovery_control

from probegen.stats.differences import adjust_p_fdr, adjust_p_holm
from probegen.stats.intervals import compute_proportion_interval, compute_rate_interval


@pytest.mark.parametrize("rate", [0.005, 0.02, 0.1, 0.5])
@pytest.mark.parametrize("design", [{}, {"speakers": 12, "uneven": True}])
def test_proportion_interval_has_nominal_coverage_with_clusters(rate, design):
    assert simulate_coverage(rate, **design) >= 0.92


def test_proportion_interval_matches_binomial_width_for_independent_cases():
    low, high = compute_proportion_interval(np.repeat([1.0, 0.0], 200), np.ones(400))
    assert (low, high) == pytest.approx((0.45, 0.55), abs=0.002)


def test_rate_interval_has_nominal_coverage():
    rng, covered_count = np.random.default_rng(0), 0
    for _ in range(RUNS):
        word_counts = rng.integers(100, 900, 30)
        error_counts = rng.poisson(word_counts * rng.gamma(2, 0.03, 30))
        low, high = compute_rate_interval(error_counts.astype(float), word_counts.astype(float))
        covered_count += low <= 0.06 <= high
    assert 0.92 <= covered_count / RUNS <= 0.99


@pytest.mark.parametrize("rate", [0.05, 0.3])
@pytest.mark.parametrize("design", [{}, {"speakers": 8}, {"paired": False}])
def test_difference_test_controls_type_i_error(rate, design):
    assert simulate_detection_rate(rate, 0, **design) <= 0.06


def test_difference_test_has_power_for_twenty_point_effect():
    assert simulate_detection_rate(0.1, 0.2) >= 0.8


def test_holm_adjustment_is_monotonic_and_preserves_order():
    assert adjust_p_holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


@pytest.mark.parametrize("p_values", [[0.3], [0.04, 0.01, 0.03], [1, 0.02, 0.02, 0, 0.9, 0.021]])
def test_fdr_adjustment_matches_scipy(p_values):
    assert adjust_p_fdr(p_values) == pytest.approx(false_discovery_control(p_values).tolist())
