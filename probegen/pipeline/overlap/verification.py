"""Scoring how well the peaks of a recording agree with those of a query, at a given alignment."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probegen.io.audio.levels import Signal
from probegen.pipeline.overlap.peaks import BIN_COUNT, Indices, Peaks

_CELLS_PER_BIN, _MAX_PITCH_RATIO = 3, 1.2
# The score is a log-likelihood ratio. A peak of a true excerpt is within one cell of a peak of the
# query with the first probability, and any other peak with the query's density at its frequency.
_HIT_PROBABILITY, _MIN_DENSITY = 0.6, 0.01
# A copy also repeats the position within the cell, unless it is noisy or its tempo was changed.
_EXACT_FRAMES, _EXACT_BINS, _EXACT_SCORE, _INEXACT_SCORE = 0.3, 0.12, 2.2, -0.9
_SIMULTANEOUS_FRAMES = 4
_COARSE_RATE_STEPS, _FINE_RATE_STEPS = np.linspace(-0.025, 0.025, 11), np.linspace(-3e-3, 3e-3, 13)
_MIN_COARSE_SCORE = 7  # a lower score is not refined
_FIT_ITERATIONS = 4


class Excerpt(NamedTuple):
    score: float
    first: int  # the indices of the first and the last peak
    last: int
    rate: float  # of the query, relative to the recording


class PeakMap:
    """The nearest peak of a query for each time-frequency cell."""

    def __init__(self, peaks: Peaks) -> None:
        self._peaks = peaks
        rows, columns = _to_cells(peaks.frames, peaks.bins)
        # The last row stays empty. It represents all frames outside of the query.
        shape = rows[-1] + 3, int(_MAX_PITCH_RATIO * BIN_COUNT * _CELLS_PER_BIN)
        self._peak_indices = np.full(shape, -1, np.int16)
        column_counts = np.zeros(shape[1], np.float32)
        for column_shift in (-1, 0, 1):
            column_counts += 3 * np.bincount(columns + column_shift, minlength=shape[1])
            for row_shift in (-1, 0, 1):
                cells = np.maximum(0, rows + row_shift), columns + column_shift
                self._peak_indices[cells] = np.arange(len(rows))
        active_row_count = len(np.unique([rows - 1, rows, rows + 1]))
        densities = (column_counts / active_row_count + _MIN_DENSITY).clip(max=_HIT_PROBABILITY)
        self._hit_scores = np.log(_HIT_PROBABILITY / densities)

    def find_excerpt(
        self, frames: Signal, bins: Signal, origin: float, rate: float, *, scales_pitch: bool
    ) -> Excerpt:
        """Return the run of the peaks at `frames` and `bins` that the query confirms best.

        `frames` are relative to the query's frame `origin`, and `rate` is a first estimate.
        """
        # The harmonics of one vowel match together, so simultaneous peaks share their weight.
        bounds = [frames - _SIMULTANEOUS_FRAMES, frames + _SIMULTANEOUS_FRAMES]
        weights = np.diff(np.searchsorted(frames, bounds), axis=0)[0] ** -0.5
        for steps in (_COARSE_RATE_STEPS, _FINE_RATE_STEPS):
            rates = rate + steps[np.argsort(np.abs(steps))][:, None]  # a tie keeps the estimate
            pitches = rates if scales_pitch else np.ones_like(rates)
            rows, columns = _to_cells(origin + frames / rates, bins * pitches)
            indices = self._peak_indices[rows.clip(-1, len(self._peak_indices) - 1), columns]
            scores = np.where(indices < 0, np.log(1 - _HIT_PROBABILITY), self._hit_scores[columns])
            score, row, first, last = _find_best_run(scores * weights)
            rate = float(rates[row, 0])
            if score < _MIN_COARSE_SCORE:
                return Excerpt(score, first, last, rate)
        hits = first + np.flatnonzero(indices[row, first : last + 1] >= 0)
        query_hits = indices[row, hits]
        frame_errors = self._peaks.frames[query_hits] - (origin + frames[hits] / rate)
        bin_errors = self._peaks.bins[query_hits] - bins[hits] * pitches[row]
        is_exact = (np.abs(_remove_trend(frame_errors, frames[hits])) < _EXACT_FRAMES) & (
            np.abs(bin_errors - bins[hits] * np.median(bin_errors / bins[hits])) < _EXACT_BINS
        )
        bonus = float(np.where(is_exact, _EXACT_SCORE, _INEXACT_SCORE) @ weights[hits])
        return Excerpt(score + max(0, bonus), first, last, rate)


def _to_cells(frames: NDArray[np.floating], bins: NDArray[np.floating]) -> tuple[Indices, Indices]:
    return np.rint(frames).astype(np.intp), np.rint(bins * _CELLS_PER_BIN).astype(np.intp)


def _remove_trend(errors: Signal, positions: Signal) -> Signal:
    """Return the residuals of a least-absolute-deviations line through `errors`."""
    residuals = errors - np.median(errors)
    for _ in range(_FIT_ITERATIONS):
        weights = 1 / (np.abs(residuals) + 0.1)
        centred = positions - weights @ positions / weights.sum()
        slope = (weights * centred) @ residuals / (weights @ centred**2 + 1e-9)
        residuals = residuals - weights @ residuals / weights.sum() - slope * centred
    return np.asarray(residuals)


def _find_best_run(scores: Signal) -> tuple[float, int, int, int]:
    """Return the sum, row, first column and last column of the maximum-sum run in `scores`."""
    sums = np.cumulative_sum(scores, axis=1, include_initial=True)
    gains = sums - np.minimum.accumulate(sums, axis=1)
    row, end = divmod(int(gains.argmax()), gains.shape[1])
    return float(gains[row, end]), row, int(sums[row, : end + 1].argmin()), end - 1
