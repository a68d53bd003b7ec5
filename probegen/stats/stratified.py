"""A cluster-robust Cochran-Mantel-Haenszel test for two binary variables within strata."""

from typing import NamedTuple

import numpy as np
from scipy import special

from probegen.stats.differences import RateTerm, compute_difference
from probegen.stats.intervals import POWER
from probegen.stats.observations import Floats, Integers


class Association(NamedTuple):
    effect: float = 0  # the within-stratum difference in the rate of y between x = 1 and x = 0
    margin: float = 0  # the largest effect under the null hypothesis
    p: float = 1  # one-sided
    case_count: int = 0  # in strata where x varies
    clusters: int = 0
    error: float = np.inf  # the approximate standard error under the alternative hypothesis

    def compute_detectable_effect(self, level: float) -> float:
        """Return the minimum effect that has `POWER` at the significance `level`."""
        if 0.5**self.clusters >= level:
            return np.inf
        z_sum = float(special.ndtri(1 - level) + special.ndtri(POWER))
        return self.margin + z_sum * self.error


def center_by_stratum(values: Floats, stratum: Integers, pseudocount: float = 0) -> Floats:
    """Subtract from `values` each stratum's mean, ignoring NaN. `pseudocount` shrinks the mean."""
    sums, counts = (np.bincount(stratum, x) for x in (np.nan_to_num(values), np.isfinite(values)))
    return np.asarray(values - (sums / np.maximum(counts + pseudocount, 1))[stratum])


def compute_association(
    x: Floats, y: Floats, stratum: Integers, cluster: Integers, margin: Floats
) -> Association:
    """Test the null hypothesis that the within-stratum effect of `x` on `y` is at most `margin`."""
    _, stratum, sizes = np.unique(stratum, return_inverse=True, return_counts=True)
    dx, dy = center_by_stratum(x, stratum), center_by_stratum(y, stratum)
    weight, varies = dx**2, np.abs(dx) > 1e-9
    if not varies.any():
        return Association()
    total, bound = float(weight.sum()), float(weight @ margin / weight.sum())
    effect = float(dx @ dy / total)
    variance = np.bincount(stratum, weight) * np.bincount(stratum, dy**2) / np.maximum(sizes - 1, 1)
    p = 1.0
    if effect > bound:
        # Both the within-stratum permutation test and the cluster-robust test must reject.
        permutation_p = special.ndtr((bound - effect) * total / np.sqrt(variance.sum()))
        excess = RateTerm(1, cluster[varies], (dx * dy - margin * weight)[varies], weight[varies])
        p = float(max(permutation_p, compute_difference([excess], "mean").p / 2))
    by_cluster = np.bincount(cluster[varies], weight[varies])
    # If y copies x in half of the cases, each case has a variance of about 0.2. All clusters then
    # deviate in the same direction, which increases the cluster-robust standard error.
    error = max((0.2 / total) ** 0.5, 0.6 * float(np.linalg.norm(by_cluster)) / total)
    return Association(effect, bound, p, int(varies.sum()), int((by_cluster > 0).sum()), error)
