"""Analysis and synthesis with the WORLD vocoder: pitch, cepstra and aperiodicity every 10 ms."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.signal import butter, hilbert, sosfiltfilt

from probegen.core.imports import import_with_pkg_resources
from probegen.core.samples import SAMPLE_RATE, Samples
from probegen.io.audio.levels import to_float, to_pcm

pyworld = import_with_pkg_resources("pyworld")

FloatArray = NDArray[np.float64]

_COEFFICIENT_COUNT = 60
_FRAME_MS = 10.0
_FFT_SIZE = 1024
_TARGET_RMS = 0.05
_PADDING_SAMPLES = SAMPLE_RATE // 10
_SPEECH_RANGE_DB = 30
_LOW_PASS_FILTER = butter(2, 2000, fs=SAMPLE_RATE, output="sos")
_MAX_HARMONIC_FRACTION = 0.2  # of voiced frames; up to 0.11 was measured in full-band recordings

_LINEAR_HZ = np.linspace(0, SAMPLE_RATE / 2, _FFT_SIZE // 2 + 1)
_MEL_HZ = 700 * (np.geomspace(1, 1 + SAMPLE_RATE / 2 / 700, 160) - 1)


def _build_interpolator(source_hz: FloatArray, target_hz: FloatArray) -> FloatArray:
    """Return the matrix that linearly interpolates values at `source_hz` to `target_hz`."""
    return np.array([np.interp(target_hz, source_hz, row) for row in np.eye(len(source_hz))])


_DCT = np.asarray(fft.dct(np.eye(len(_MEL_HZ)), norm="ortho"), np.float64)[:, :_COEFFICIENT_COUNT]
_TO_CEPSTRA = _build_interpolator(_LINEAR_HZ, _MEL_HZ) @ _DCT
_TO_LOG_ENVELOPE = _DCT.T @ _build_interpolator(_MEL_HZ, _LINEAR_HZ)


class VocoderFrames(NamedTuple):
    signal: FloatArray  # the normalized and padded input
    pitch: FloatArray  # in Hz; 0 for unvoiced frames
    cepstra: FloatArray
    is_speech: NDArray[np.bool_]


def analyze_speech(samples: Samples) -> VocoderFrames:
    # Normalize the level, pad, and add dither, since the logarithm of digital silence is infinite.
    signal = to_float(samples).astype(np.float64)
    signal = np.pad(signal * _TARGET_RMS / max(np.sqrt(np.mean(signal**2)), 1e-9), _PADDING_SAMPLES)
    signal += np.random.default_rng(0).normal(0, 1e-5, len(signal))
    coarse_pitch = _estimate_pitch(signal)
    times = _get_frame_times(coarse_pitch)
    pitch = pyworld.stonemask(signal, coarse_pitch, times, SAMPLE_RATE)
    envelope = pyworld.cheaptrick(signal, pitch, times, SAMPLE_RATE, fft_size=_FFT_SIZE)
    energy_db = 10 * np.log10(envelope.sum(axis=1))
    is_speech = energy_db > np.percentile(energy_db, 95) - _SPEECH_RANGE_DB
    return VocoderFrames(signal, pitch, np.log(envelope) @ _TO_CEPSTRA, is_speech)


def _estimate_pitch(signal: FloatArray) -> FloatArray:
    """Return the pitch of `signal`, from its amplitude envelope if the fundamental is missing.

    DIO tracks the lowest partial, which in telephone speech is a harmonic of a low voice.
    """
    options = {"f0_floor": 60, "f0_ceil": 500, "frame_period": _FRAME_MS, "allowed_range": 0.2}
    envelope = np.abs(hilbert(sosfiltfilt(_LOW_PASS_FILTER, signal)))
    signal_f0, envelope_f0 = (pyworld.dio(x, SAMPLE_RATE, **options)[0] for x in (signal, envelope))
    is_voiced = (signal_f0 > 0) & (envelope_f0 > 0)
    is_harmonic = is_voiced & (signal_f0 > 1.5 * envelope_f0)
    if is_harmonic.sum() <= _MAX_HARMONIC_FRACTION * is_voiced.sum():
        return np.asarray(signal_f0)
    indices = np.flatnonzero(envelope_f0)
    interpolated_f0 = np.interp(np.arange(len(envelope_f0)), indices, envelope_f0[indices])
    harmonic_numbers = np.maximum(1, np.round(signal_f0 / interpolated_f0))
    return np.asarray(np.where(envelope_f0 > 0, envelope_f0, signal_f0 / harmonic_numbers))


def _get_frame_times(pitch: FloatArray) -> FloatArray:
    return np.arange(len(pitch), dtype=np.float64) * _FRAME_MS / 1000


def synthesize_speech(
    frames: VocoderFrames, pitch: FloatArray, cepstra: FloatArray, speed: float = 1.0
) -> Samples:
    """Synthesize speech from `pitch` and `cepstra`, with the aperiodicity of `frames`."""
    times, pitch = _get_frame_times(pitch), np.ascontiguousarray(pitch)
    aperiodicity = pyworld.d4c(frames.signal, frames.pitch, times, SAMPLE_RATE, fft_size=_FFT_SIZE)
    envelope = np.ascontiguousarray(np.exp(cepstra @ _TO_LOG_ENVELOPE))
    signal = pyworld.synthesize(pitch, envelope, aperiodicity, SAMPLE_RATE, _FRAME_MS / speed)
    start, end = _PADDING_SAMPLES, len(frames.signal) - _PADDING_SAMPLES
    return to_pcm(signal[round(start / speed) : round(end / speed)])


def build_formant_warp(factor: float) -> FloatArray:
    """Return the cepstral matrix that scales 5 kHz by `factor`, and keeps 0 and 8 kHz fixed."""
    source_hz = np.interp(_MEL_HZ, [0, 5000 * factor, SAMPLE_RATE / 2], [0, 5000, SAMPLE_RATE / 2])
    return np.asarray(_DCT.T @ _build_interpolator(_MEL_HZ, source_hz) @ _DCT)
