"""Spectrogram peaks, the features by which a recording is recognized after distortion."""

from typing import NamedTuple, Self

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import rfft

from probegen.core.samples import SAMPLE_RATE, Samples
from probegen.io.audio.levels import Signal, to_float

type Indices = NDArray[np.intp]

_ANALYSIS_RATE_HZ, _WINDOW_SAMPLES, _HOP_SAMPLES = 8000, 512, 128
FRAMES_PER_SECOND = _ANALYSIS_RATE_HZ / _HOP_SAMPLES
MIN_BIN, BIN_COUNT = 8, 232  # 125 Hz to 3.6 kHz
_WINDOW = np.hanning(_WINDOW_SAMPLES).astype(np.float32)
_MIN_MAGNITUDE = 1e-3  # above the quantization noise of 16-bit audio
_RANK_RADIUS_FRAMES, _RANK_RADIUS_PEAKS = 16, 48
_MAX_RANK = 24
_SPEECH_RANGE_NEPERS = 3.5  # 30 dB below the 95th percentile of the peaks
# A note or a tone keeps its frequency for longer, and more exactly, than a voice does.
_STEADY_FRAMES, _MAX_STEADY_DRIFT_BINS = 8, 0.3
_MUSIC_RADIUS_FRAMES, _MAX_STEADY_SHARE = 31, 0.25


class Peaks(NamedTuple):
    """Local maxima of a spectrogram, in order of time."""

    frames: Signal  # interpolated
    bins: Signal  # interpolated
    ranks: NDArray[np.uint8]  # the number of stronger peaks within `_RANK_RADIUS_FRAMES`

    def select(self, selection: NDArray[np.bool_] | slice) -> Self:
        return type(self)(self.frames[selection], self.bins[selection], self.ranks[selection])


def find_peaks(samples: Samples, *, speech_only: bool = False) -> Peaks:
    """Return the peaks of `samples`. `speech_only` omits pauses, tones and instrumental music."""
    spectrogram = _compute_spectrogram(samples)
    maxima = _filter_maximum(_filter_maximum(spectrogram.ravel(), BIN_COUNT), 1)
    maxima = maxima.reshape(spectrogram.shape)
    is_peak = (spectrogram == maxima) & (spectrogram > _MIN_MAGNITUDE)
    is_peak[:, :MIN_BIN] = is_peak[:, -3:] = is_peak[0] = is_peak[-1] = False
    frames, bins = np.divmod(np.flatnonzero(is_peak), BIN_COUNT)
    levels = np.log(spectrogram[frames, bins])
    if speech_only and len(levels):
        is_loud = levels > np.percentile(levels, 95) - _SPEECH_RANGE_NEPERS
        frames, bins, levels = frames[is_loud], bins[is_loud], levels[is_loud]
        is_speech = ~_detect_music(spectrogram, frames, bins, levels)
        frames, bins, levels = frames[is_speech], bins[is_speech], levels[is_speech]
    ranks = _rank_peaks(frames, levels)
    peaks = Peaks(
        (frames + _interpolate_maximum(spectrogram.T, bins, frames)).astype(np.float32),
        (bins + _interpolate_maximum(spectrogram, frames, bins)).astype(np.float32),
        ranks,
    )
    order = np.flatnonzero(ranks < _MAX_RANK)
    order = order[np.argsort(peaks.frames[order], kind="stable")]
    return Peaks(peaks.frames[order], peaks.bins[order], ranks[order])


def _compute_spectrogram(samples: Samples) -> Signal:
    """Return magnitudes of shape (frames, bins). Frame 0 is centred on the first sample."""
    signal = soxr.resample(to_float(samples), SAMPLE_RATE, _ANALYSIS_RATE_HZ, "MQ")
    windows = sliding_window_view(np.pad(signal, _WINDOW_SAMPLES // 2), _WINDOW_SAMPLES)
    return np.asarray(np.abs(rfft(windows[::_HOP_SAMPLES] * _WINDOW)[:, :BIN_COUNT]), np.float32)


def _filter_maximum(values: Signal, stride: int) -> Signal:
    """Return the running maximum of 7 `values` that are `stride` apart, faster than scipy does."""
    padding = np.zeros(3 * stride, np.float32)
    maxima = np.concatenate([padding, values, padding])
    for shift in (stride, 2 * stride, 3 * stride):  # the window grows to 2, 4 and 7
        maxima = np.maximum(maxima[:-shift], maxima[shift:])
    return maxima


def _interpolate_maximum(magnitudes: Signal, rows: Indices, columns: Indices) -> Signal:
    """Return the vertex of a parabola through three columns, as an offset from `columns`."""
    left, centre, right = (np.log(magnitudes[rows, columns + i] + 1e-9) for i in (-1, 0, 1))
    return np.asarray((right - left) / np.maximum(2 * (2 * centre - left - right), 1e-6))


def _rank_peaks(frames: Indices, levels: Signal) -> NDArray[np.uint8]:
    if not len(frames):
        return np.zeros(0, np.uint8)
    neighbor_frames, neighbor_levels = (
        sliding_window_view(
            np.pad(values.astype(np.float32), _RANK_RADIUS_PEAKS, constant_values=-np.inf),
            2 * _RANK_RADIUS_PEAKS + 1,
        )
        for values in (frames, levels)
    )
    is_near = np.abs(neighbor_frames - frames[:, None].astype(np.float32)) <= _RANK_RADIUS_FRAMES
    return np.asarray((is_near & (neighbor_levels > levels[:, None])).sum(axis=1, dtype=np.uint8))


def _detect_music(
    spectrogram: Signal, frames: Indices, bins: Indices, levels: Signal
) -> NDArray[np.bool_]:
    """Return which peaks are steady, or are in a passage that steady peaks dominate."""
    context = frames[:, None] + np.arange(-_STEADY_FRAMES, _STEADY_FRAMES + 1)
    offsets = _interpolate_maximum(spectrogram, context % len(spectrogram), bins[:, None])
    runs = sliding_window_view(offsets, _STEADY_FRAMES, axis=1)
    is_steady_run = (np.ptp(runs, axis=2) < _MAX_STEADY_DRIFT_BINS) & (np.abs(runs[..., 0]) < 1)
    is_steady = is_steady_run.any(axis=1)
    starts = np.searchsorted(frames, frames - _MUSIC_RADIUS_FRAMES)
    ends = np.searchsorted(frames, frames + _MUSIC_RADIUS_FRAMES, "right")
    weights = np.exp(levels / 2, dtype=np.float64)
    steady_sums, sums = (
        np.cumulative_sum(values, include_initial=True) for values in (weights * is_steady, weights)
    )
    shares = (steady_sums[ends] - steady_sums[starts]) / (sums[ends] - sums[starts])
    return np.asarray(is_steady | (shares > _MAX_STEADY_SHARE))
