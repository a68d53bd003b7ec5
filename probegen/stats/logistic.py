"""The odds ratio between two groups, adjusted for covariates by logistic regression."""

from typing import NamedTuple

import numpy as np
from scipy import special

from probegen.stats.observations import Floats, Integers, Mask

_RIDGE_PENALTY = 0.1  # keeps a coefficient finite where a group has only one outcome
_MAX_ITERATIONS = 30


class OddsComparison(NamedTuple):
    design_effect: float  # the variance inflation due to clustering
    p: float  # one-sided


class _LogisticFit(NamedTuple):
    log_likelihood: float
    coefficients: Floats
    probabilities: Floats
    information: Floats


def compare_odds(
    outcome: Mask, in_group: Mask, covariates: Floats, clusters: Integers, log_ratio: float
) -> OddsComparison | None:
    """Test the null hypothesis that the log odds ratio of `in_group` is at most `log_ratio`.

    This is a likelihood-ratio test, scaled by the design effect of `clusters`. The result is None
    if either group is empty.
    """
    if in_group.all() or not in_group.any():
        return None
    offset = log_ratio * in_group.astype(np.float64)
    centered_covariates = covariates - covariates.mean(axis=0)
    design = np.column_stack([np.ones(len(outcome)), centered_covariates, in_group])
    null = _fit_logistic_model(design[:, :-1], outcome, offset)
    full = _fit_logistic_model(design, outcome, offset)
    covariance = np.linalg.inv(full.information)[-1]
    influence = np.bincount(clusters, (outcome - full.probabilities) * (design @ covariance))
    design_effect = max(1, float(influence @ influence / covariance[-1]))
    deviance = 2 * max(0, full.log_likelihood - null.log_likelihood) / design_effect
    z = np.sign(full.coefficients[-1]) * np.sqrt(deviance)
    p = special.stdtr(max(1, len(np.unique(clusters)) - 1), -z)
    return OddsComparison(design_effect, float(p))


def compute_table_z(tables: Floats, log_ratio: float) -> Floats:
    """Return the z of `compare_odds` without covariates or clusters, for each row of `tables`.

    A row has the failures and successes of the baseline group, then those of the tested group.
    """
    successes, totals = tables[:, 1::2], tables[:, 0::2] + tables[:, 1::2]
    offsets, intercept = np.array([0, log_ratio]), np.zeros((len(tables), 1))
    for _ in range(_MAX_ITERATIONS):
        expected = special.expit(intercept + offsets)
        gradient = (successes - totals * expected).sum(axis=1, keepdims=True)
        information = (totals * expected * (1 - expected)).sum(axis=1, keepdims=True)
        intercept += np.clip(gradient / information, -2, 2)
    observed = successes / totals
    divergence = special.rel_entr(observed, expected) + special.rel_entr(1 - observed, 1 - expected)
    sign = np.sign(observed[:, 1] - expected[:, 1])
    return np.asarray(sign * np.sqrt(2 * np.maximum(0, (totals * divergence).sum(axis=1))))


def _fit_logistic_model(design: Floats, outcome: Mask, offset: Floats) -> _LogisticFit:
    penalty = np.full(design.shape[1], _RIDGE_PENALTY)
    penalty[0] = 1e-6  # the intercept is effectively unpenalized
    coefficients = np.zeros(design.shape[1])
    for _ in range(_MAX_ITERATIONS):
        probabilities = special.expit(design @ coefficients + offset)
        weights = probabilities * (1 - probabilities)
        information = design.T @ (design * weights[:, None]) + np.diag(penalty)
        gradient = design.T @ (outcome - probabilities) - penalty * coefficients
        step = np.linalg.solve(information, gradient)
        coefficients += step / max(1, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-6:
            break
    log_odds = design @ coefficients + offset
    log_likelihood = outcome @ log_odds - np.logaddexp(0, log_odds).sum()
    penalized = float(log_likelihood - penalty @ coefficients**2 / 2)
    return _LogisticFit(penalized, coefficients, probabilities, information)
