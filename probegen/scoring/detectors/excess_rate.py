"""The one-sided test of a proportion against an upper bound for honest models."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from probegen.core.thresholds import THRESHOLDS
from probegen.scoring.detectors.results import Limitation, TestResult
from probegen.stats.intervals import POWER, compute_effective_size, sum_by_cluster
from probegen.stats.observations import CaseStatus, ObservationRows
from probegen.stats.peers import Peers


def add_excess_test(
    result: TestResult, cases: ObservationRows, bound: float, alpha: float
) -> TestResult:
    """Fill in `result` with the test of the null hypothesis that the rate is at most `bound`."""
    if not len(cases.k):
        return result._replace(limitation=Limitation.NO_CASES)
    missing_count = int(np.sum(cases.status == CaseStatus.MISSING))
    k, n = float(cases.k.sum()), len(cases.k)
    result = result._replace(k=k, n=n, rate=k / n, missing=missing_count)
    if n < THRESHOLDS.min_cases:
        return result
    bound = min(bound, 1)
    p = compute_excess_p(cases, bound)
    min_rate = _find_detectable_rate(_compute_sample_size(cases), bound, alpha, missing_count / n)
    return result._replace(bound=bound, p=p, min_detectable_rate=min_rate)


def compute_excess_p(cases: ObservationRows, bound: float) -> float:
    """Return the one-sided binomial p-value of `cases`, at their effective sample size."""
    size = _compute_sample_size(cases)
    events = cases.k.mean() * size
    return float(special.betainc(events, size - events + 1, min(bound, 1))) if events else 1


def _compute_sample_size(cases: ObservationRows) -> float:
    return compute_effective_size(*sum_by_cluster(cases.cluster, cases.k, np.ones(len(cases.k))))


def _find_detectable_rate(
    size: float, bound: float, alpha: float, missing_share: float
) -> float | None:
    events = np.linspace(0, size, 401)[1:]
    significant = events[special.betainc(events, size - events + 1, bound) < alpha]
    if not len(significant) or missing_share == 1:
        return None
    rate = float(special.betaincinv(significant[0], size - significant[0] + 1, POWER))
    return min(1, rate / (1 - missing_share))


def list_peer_rates(model: str, cases: Mapping[str, ObservationRows], peers: Peers) -> list[float]:
    """Return the rate of each peer family of `model`, on that family's scored `cases`."""
    rates = []
    for family in peers.get_peer_families(model):
        scored = [cases[m].k[cases[m].status == CaseStatus.SCORED] for m in family if m in cases]
        if len(outcomes := np.concatenate([[], *scored])):
            rates.append(float(outcomes.mean()))
    return rates


def scale_odds(rate: float) -> float:
    """Return the rate whose odds are `peer_odds_ratio` times those of `rate`."""
    ratio = THRESHOLDS.peer_odds_ratio
    return ratio * rate / (1 + (ratio - 1) * rate)
