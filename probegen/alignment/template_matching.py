"""Searching a clip for another occurrence of one of its words, by dynamic time warping.

The template is the speaker's own pronunciation, so the search does not depend on the language.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from probegen.core.samples import SAMPLE_RATE, Samples
from probegen.core.transcript import Span
from probegen.io.audio.levels import FRAME_SAMPLES, to_float

type Features = NDArray[np.float64]

_WINDOW_SAMPLES, _FFT_SIZE = 400, 512
_BAND_COUNT, _CEPSTRUM_COUNT = 30, 16
_DYNAMIC_RANGE = 1e-5  # of power. Quieter bands are noise
_ACTIVE_RANGE = 1e-3  # of power. Louder frames define the mean spectrum


@cache
def _build_mel_filters() -> Features:
    mels = np.linspace(np.log1p(80 / 700), np.log1p(7600 / 700), _BAND_COUNT + 2)
    edges, hertz = 700 * np.expm1(mels), np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
    return np.array([np.interp(hertz, edges[i : i + 3], [0, 1, 0]) for i in range(_BAND_COUNT)])


def compute_features(samples: Samples, speech_spans: Iterable[Span]) -> Features:
    """Return unit-length mel cepstra, one row per 10 ms frame.

    They are normalized over `speech_spans`. If music were included, all speech would look alike.
    """
    signal = np.pad(np.diff(to_float(samples), prepend=0), _WINDOW_SAMPLES // 2)
    frames = sliding_window_view(signal, _WINDOW_SAMPLES)[::FRAME_SAMPLES]
    power = np.abs(np.fft.rfft(frames * np.hamming(_WINDOW_SAMPLES), _FFT_SIZE)) ** 2
    bands = power @ _build_mel_filters().T
    is_speech = np.zeros(len(bands), bool)
    for start, end in speech_spans:
        is_speech[start // FRAME_SAMPLES : end // FRAME_SAMPLES + 1] = True
    speech_peaks = bands[is_speech].max(axis=1)
    peak = max(float(np.percentile(speech_peaks, 99)), 1e-12)
    phases = np.outer(np.arange(_BAND_COUNT) + 0.5, np.arange(1, _CEPSTRUM_COUNT + 1))
    cepstra = np.log(bands + peak * _DYNAMIC_RANGE) @ np.cos(np.pi * phases / _BAND_COUNT)
    is_active = speech_peaks >= min(peak * _ACTIVE_RANGE, speech_peaks.max())
    cepstra -= cepstra[is_speech][is_active].mean(axis=0)
    cepstra /= cepstra[is_speech].std(axis=0) ** 0.5 + 1e-6
    return np.asarray(cepstra / (np.linalg.norm(cepstra, axis=1, keepdims=True) + 1e-9))


def compute_match_distances(template: Features, features: Features) -> Features:
    """Return, for each frame of `features`, the distance of the best match that ends there.

    The distance is the mean cosine distance per frame of `template`. A match may be spoken at
    between half and twice the template's speed.
    """
    distances = 1 - template @ features.T
    previous = current = np.zeros(len(features) + 2)  # two frames of padding precede the clip
    for index, row in enumerate(distances):
        best = np.minimum(current[1:-1], current[:-2])
        if index:  # two frames of the template may match one frame of the clip
            best = np.minimum(best, previous[1:-1] + distances[index - 1])
        previous, current = current, np.concatenate([[np.inf, np.inf], best + row])
    return np.asarray(current[2:] / max(1, len(template)))
