"""The clustering of models into families by their errors. Model names are not used."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from probegen.core.thresholds import MAJORITY_SHARE, THRESHOLDS
from probegen.stats.intervals import ALPHA
from probegen.stats.observations import Floats, Mask

MIN_FAMILIES = 3  # for a vote: the tested model's family, and two others that agree
_ENSEMBLE_COVER_SIZE = 3  # any three members of a vote among up to five cover all of its errors


class ErrorMatrix(NamedTuple):
    """Matrices with one row per distinct error and one column per model."""

    has_error: Mask
    has_output: Mask  # for the error's clip
    is_correct: Mask  # the model matches the reference at the error's span
    # By error: 0 if its two readings are dissimilar. The occurrences of one confusion have a total
    # weight of 1, since they may reflect one reference convention.
    confusion_weight: Floats
    coverage: Floats  # by error: the share of all reference tokens that it covers or adjoins


def find_families(
    matrices: Iterable[ErrorMatrix], declared: Iterable[Sequence[int]]
) -> list[list[int]]:
    """Group models into families, and return each as a list of model indices.

    Two models are related if, in the matrix of any dataset, they are near copies, or they share
    confusions and their independence cannot be shown. False independence would let copies outvote
    an honest model. Each group of indices in `declared` is merged unconditionally.
    """
    distance = np.minimum.reduce(list(map(_compute_distances, matrices)))
    # Complete linkage prevents a model that resembles several others from merging them all.
    labels = np.arange(len(distance))
    for first, second in sorted(np.argwhere(distance < 1), key=lambda pair: distance[*pair]):
        is_first, is_second = labels == labels[first], labels == labels[second]
        if (distance[np.ix_(is_first, is_second)] < 1).all():
            labels[is_second] = labels[first]
    for group in declared:
        labels[np.isin(labels, labels[list(group)])] = labels[group[0]]
    return [np.flatnonzero(labels == label).tolist() for label in dict.fromkeys(labels.tolist())]


def _compute_distances(matrix: ErrorMatrix) -> Floats:
    """Return the distance of each pair of models, which is below 1 if they are related."""
    distances = _compute_relative_distances(matrix.has_error, matrix.has_output)
    return np.where(_test_common_origin(matrix) >= ALPHA, 0, distances)


def _test_common_origin(matrix: ErrorMatrix) -> Floats:
    """Return, by pair, the p-value of the null hypothesis that both are copies of one output.

    Copies differ only by noise that does not depend on the audio. Two listeners differ where the
    audio is difficult: at a third model's confusion, exactly one of them is correct more often than
    at an arbitrary token. The result is 0 if the pair shares too few confusions to be copies, or
    if no third model has one.
    """
    has_error, is_correct = matrix.has_error, matrix.is_correct.astype(np.float32)
    background_rates = (has_error.T * matrix.coverage) @ is_correct
    model_counts = has_error.sum(axis=1)
    is_confusion = (matrix.confusion_weight > 0) & (model_counts > 0)
    weights, model_counts = matrix.confusion_weight[is_confusion], model_counts[is_confusion]
    errors, outputs = has_error[is_confusion], matrix.has_output[is_confusion]
    correct = is_correct[is_confusion]
    # The confusions that no model outside the pair makes are subtracted from both counts.
    private_errors = errors.T * (weights * (model_counts == 1))
    pair_errors = errors.T * (weights * (model_counts == 2))
    corrections = ((outputs - correct).T * weights - private_errors) @ correct
    trials = (outputs.T * weights - 2 * private_errors) @ outputs - pair_errors @ errors
    k, n = corrections + corrections.T, (trials + trials.T) / 2
    # A much weaker model is wrong at easy tokens too, so only the rarer direction sets the rate.
    rate = np.minimum(2 * np.minimum(background_rates, background_rates.T), 1)
    p = np.where(k > 1e-9, special.betainc(np.maximum(k, 1e-9), n - k + 1, rate), 1)
    shared_counts = (errors.T * weights) @ errors
    return np.where((shared_counts >= THRESHOLDS.min_cases) & (n > 1e-9), p, 0)


def _compute_relative_distances(has_error: Mask, has_output: Mask) -> Floats:
    """Return each pair's disagreement count, divided by the closest unrelated model's extra errors.

    The distance is infinite unless the pair shares most of its errors. That condition alone is
    insufficient, because independent models also meet it on a poor reference.
    """
    errors, outputs = has_error.astype(np.float32), has_output.astype(np.float32)
    shared, totals = errors.T @ errors, errors.T @ outputs
    distance = totals + totals.T - 2 * shared
    overlaps = (shared >= MAJORITY_SHARE * (shared + distance)) & (shared >= THRESHOLDS.min_cases)
    non_errors = outputs - errors
    # By third model and pair: the errors of the third model that neither of the pair makes.
    unshared = np.array([non_errors[column].T @ non_errors[column] for column in has_error.T])
    scale = np.ones_like(distance)
    for first, second in np.argwhere(overlaps):
        counts = unshared[~(overlaps[first] & overlaps[second]), first, second]
        counts = counts[counts >= THRESHOLDS.min_cases]  # a copy of the reference gives no scale
        scale[first, second] = counts.min() if len(counts) else 1
    return np.where(overlaps, distance / scale, np.inf)


def find_ensembles(has_error: Mask) -> list[int]:
    """Return the indices of the models whose output is a vote among other models' outputs.

    An independent model makes unique errors. For a vote, no single column of `has_error` covers the
    errors, but a few columns together cover nearly all of them.
    """
    ensembles = []
    for index, column in enumerate(has_error.T):
        uncovered, counts = np.delete(has_error[column], index, axis=1), []
        for _ in range(min(_ENSEMBLE_COVER_SIZE, uncovered.shape[1])):
            uncovered = uncovered[~uncovered[:, uncovered.sum(axis=0).argmax()]]
            counts.append(len(uncovered))
        is_testable = len(counts) == _ENSEMBLE_COVER_SIZE and counts[0] >= THRESHOLDS.min_cases
        if is_testable and counts[-1] < THRESHOLDS.ensemble_share * counts[0]:
            ensembles.append(index)
    return ensembles
