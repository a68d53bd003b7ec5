"""Estimating and applying a recording channel, modelled as a filter and a noise floor."""

from collections.abc import Sequence
from typing import Final, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from probegen.core.samples import SAMPLE_RATE, Samples
from probegen.io.audio.levels import (
    SPEECH_RANGE_DB,
    compute_speech_level,
    match_level,
    to_float,
    to_pcm,
)

Spectrum = NDArray[np.float64]  # in dB, one value per frequency bin

_FFT_SIZE = 512
_FREQUENCIES_HZ = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
_WINDOW: Final = "blackmanharris"
_SMOOTHING_BINS = 2  # enough to remove the harmonics of a voice
_NOISE_PERCENTILE = 10  # of the frame levels
_MAX_GAIN_DB = 15  # more gain would only amplify noise in bands without speech


class ChannelProfile(NamedTuple):
    """The mean spectra of speech and of noise, relative to the speech level."""

    speech_spectrum: Spectrum
    noise_floor: Spectrum


def estimate_channel(recordings: Sequence[Samples]) -> ChannelProfile:
    return ChannelProfile(*np.mean([_compute_profile(samples) for samples in recordings], axis=0))


def _compute_profile(samples: Samples) -> ChannelProfile:
    amplitude = 10 ** (compute_speech_level(samples) / 20)
    padded = np.pad(to_float(samples) / amplitude, (0, max(0, _FFT_SIZE - len(samples))))
    power = signal.spectrogram(padded, SAMPLE_RATE, _WINDOW, _FFT_SIZE, _FFT_SIZE // 2)[2].T
    levels = 10 * np.log10(power.sum(axis=1) + 1e-30)
    is_speech = levels > np.percentile(levels, 95) - SPEECH_RANGE_DB
    is_recorded = levels > levels.max() - 120  # excludes digital silence
    is_noise = is_recorded & (levels <= np.percentile(levels[is_recorded], _NOISE_PERCENTILE))
    spectra = (10 * np.log10(power[mask].mean(axis=0) + 1e-16) for mask in (is_speech, is_noise))
    return ChannelProfile(*(ndimage.gaussian_filter1d(s, _SMOOTHING_BINS) for s in spectra))


def apply_channel(
    samples: Samples, target: ChannelProfile, rng: np.random.Generator, tolerance_db: float = 0
) -> Samples:
    """Filter `samples` to the speech spectrum of `target`, and add noise up to its noise floor.

    Differences within `tolerance_db` are not corrected. Noise is never removed, and a missing band
    is not restored.
    """
    source, level = _compute_profile(samples), compute_speech_level(samples)
    gain = target.speech_spectrum - source.speech_spectrum
    gain = np.minimum(gain - np.clip(gain, -tolerance_db, tolerance_db), _MAX_GAIN_DB)
    missing_power = 10 ** (target.noise_floor / 10) - 10 ** ((source.noise_floor + gain) / 10)
    # This scale gives the noise a spectral density of 1 relative to the speech level.
    white_noise = rng.normal(size=len(samples)) * np.sqrt(SAMPLE_RATE / 2) * 10 ** (level / 20)
    noise = _apply_filter(white_noise, 10 * np.log10(np.maximum(missing_power, 1e-30)))
    return match_level(to_pcm(_apply_filter(to_float(samples), gain) + noise), samples)


def _apply_filter(audio: NDArray[np.floating], gain: Spectrum) -> NDArray[np.float64]:
    """Apply `gain` to `audio` with a zero-phase FIR filter, which preserves word times."""
    response = 10 ** (gain / 20)
    taps = signal.firwin2(_FFT_SIZE + 1, _FREQUENCIES_HZ, response, window=_WINDOW, fs=SAMPLE_RATE)
    return np.asarray(signal.fftconvolve(audio, taps, "same"), float)


def apply_band_pass(samples: Samples, low_hz: float, high_hz: float) -> Samples:
    """Limit `samples` to the band from `low_hz` to `high_hz`, with a zero-phase filter."""
    audio = to_float(samples).astype(float)
    for cutoff in (low_hz, high_hz):
        if 0 < cutoff < SAMPLE_RATE / 2:
            kind: Literal["highpass", "lowpass"] = "highpass" if cutoff == low_hz else "lowpass"
            sections = signal.butter(4, cutoff, kind, fs=SAMPLE_RATE, output="sos")
            audio = signal.sosfiltfilt(sections, audio, padlen=min(_FFT_SIZE, len(audio) - 1))
    return to_pcm(audio)
