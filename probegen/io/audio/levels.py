"""Measuring and changing signal levels, and detecting pauses."""

from contextvars import ContextVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from probegen.core.samples import SAMPLE_RATE, Samples
from probegen.core.transcript import Span

Signal = NDArray[np.float32]

FRAME_SAMPLES = SAMPLE_RATE // 100
SPEECH_RANGE_DB = 25  # frames within this range of the 95th percentile count as speech
_FULL_SCALE = 32768
_LIMITER_KNEE = 0.9
# Nearly every recording has a small DC offset. It is preserved, so that the samples equal the
# corpus's, unless its level relative to the speech, or its effect on that level, exceeds a limit.
_MAX_DC_LEVEL_DB, _MAX_DC_LEVEL_CHANGE_DB = -20, 0.5
_MIN_DC_OFFSET = 8 / _FULL_SCALE
_MIN_EXCERPT_DC_OFFSET = 0.005  # above the mean of a quiet excerpt of an ordinary recording

# ITU-T P.56, method B: two exponential filters of 30 ms, a hangover of 200 ms, and the margin.
_ENVELOPE_KERNEL = np.arange(0.5, 30) * np.exp(-np.arange(0.5, 30) / 3)
_HANGOVER_FRAMES = 20
_MARGIN_DB = 15.9
_MIN_ACTIVE_FRAMES = 50  # more than a click activates
_NOISE_FLOOR_PERCENTILE, _NOISE_FLOOR_MARGIN_DB = 5, 4
# Frames per block, and the sample stride. Short blocks detect short beeps. Long blocks resolve the
# two frequencies of a ringback tone, and are decimated for speed: an aliased tone is still a tone.
_TONE_RESOLUTIONS = ((3, 1), (10, 4))
_MIN_TONE_SIMILARITY = 0.999  # the cosine similarity of the power spectra of two blocks
_MIN_FRAME_LEVEL_DB = -119  # excludes digital silence

# Selects the levels of the releases before P.56, which `rebuild` needs for their exports.
USE_LEGACY_LEVELS = ContextVar("USE_LEGACY_LEVELS", default=False)


def to_float(samples: Samples) -> Signal:
    return samples.astype(np.float32) / np.float32(_FULL_SCALE)


def to_pcm(signal: NDArray[np.floating]) -> Samples:
    """Convert `signal` to 16 bits. A signal above full scale is attenuated, never clipped."""
    peak = max(1.0, float(np.abs(signal).max(initial=0)))
    scaled = np.rint(signal * (_FULL_SCALE / peak))
    return np.asarray(np.clip(scaled, -_FULL_SCALE, _FULL_SCALE - 1), dtype=np.int16)


def remove_dc_offset(signal: Signal, min_offset: float = _MIN_DC_OFFSET) -> Signal:
    """Remove the DC offset of `signal` if it would bias levels or cause a step at a mask's edge."""
    if abs(signal.sum(dtype=np.float64)) <= min_offset * np.count_nonzero(signal):
        return signal
    is_recorded = np.ones(len(signal), bool)
    zero_runs = _find_runs(signal == 0)
    for start, end in zero_runs[zero_runs[:, 1] - zero_runs[:, 0] >= FRAME_SAMPLES]:
        is_recorded[start:end] = False  # padding and masks have no offset
    offset = np.float32(signal[is_recorded].mean(dtype=np.float64))
    centred = np.where(is_recorded, signal - offset, signal)
    original_level = _compute_gated_level(_compute_levels(signal))
    centred_level = _compute_gated_level(_compute_levels(centred))
    is_strong = 20 * np.log10(abs(offset)) - centred_level > _MAX_DC_LEVEL_DB
    changes_level = abs(original_level - centred_level) > _MAX_DC_LEVEL_CHANGE_DB
    return centred if is_strong or changes_level else signal


def is_silent(samples: Samples) -> bool:
    """Return whether `samples` is digital silence, with or without dither."""
    return int(samples.max(initial=-_FULL_SCALE)) - int(samples.min(initial=_FULL_SCALE - 1)) <= 2


def compute_peaks(samples: Samples, count: int) -> NDArray[np.uint8]:
    """Return the peak amplitudes of `count` equal segments of `samples`, normalized to 255."""
    edges = np.linspace(0, len(samples), max(1, count), endpoint=False).astype(int)
    peaks = np.maximum.reduceat(np.abs(samples.astype(np.int32)), edges)
    return np.asarray(peaks * 255 // max(1, peaks.max()), np.uint8)


def compute_frame_levels(samples: Samples) -> Signal:
    """Return the level of each 10 ms frame of `samples`, in dBFS."""
    return _compute_levels(remove_dc_offset(to_float(samples), _MIN_EXCERPT_DC_OFFSET))


def _compute_levels(signal: Signal) -> Signal:
    power = np.mean(_split_frames(signal, FRAME_SAMPLES) ** 2, axis=1)
    return np.asarray(10 * np.log10(power + 1e-12), dtype=np.float32)


def _split_frames(signal: Signal, frame_length: int) -> Signal:
    return signal[: len(signal) // frame_length * frame_length].reshape(-1, frame_length)


def compute_speech_level(samples: Samples) -> float:
    """Return the active speech level of `samples` in dBFS, excluding pauses and tones."""
    signal = remove_dc_offset(to_float(samples), _MIN_EXCERPT_DC_OFFSET)
    levels = _compute_levels(signal)
    if USE_LEGACY_LEVELS.get():
        return _compute_gated_level(levels)
    is_recorded = levels > _MIN_FRAME_LEVEL_DB
    is_speech = is_recorded & ~_detect_tone_frames(signal)
    return _compute_active_level(levels[is_speech if is_speech.any() else is_recorded])


def _detect_tone_frames(signal: Signal) -> NDArray[np.bool_]:
    """Flag the frames of beeps and hum, whose spectrum is constant for at least three blocks."""
    is_tone = np.zeros(len(signal) // FRAME_SAMPLES, bool)
    for block_frames, stride in _TONE_RESOLUTIONS:
        window = np.hanning(block_frames * FRAME_SAMPLES // stride).astype(np.float32)
        blocks = _split_frames(signal, block_frames * FRAME_SAMPLES)[:, ::stride]
        spectra = np.abs(np.fft.rfft(blocks * window, norm="forward")) ** 2
        spectra /= np.sqrt(np.vecdot(spectra, spectra))[:, None] + 1e-20
        is_constant = np.vecdot(spectra[1:], spectra[:-1]) > _MIN_TONE_SIMILARITY
        for start, end in _find_runs(is_constant[1:] & is_constant[:-1]):
            # The tone fills the blocks `start` to `end + 1`, and part of both adjacent blocks.
            is_tone[max(0, start - 1) * block_frames : (end + 3) * block_frames] = True
    return is_tone


def _compute_active_level(levels: Signal) -> float:
    """Return the active level of the frame `levels`, based on ITU-T P.56, method B.

    A frame is active if its envelope, extended by the hangover, is within `_MARGIN_DB` of the level
    of the active frames. P.56 takes the lowest threshold with that property, which counts a long
    pause with room tone as active. This takes the highest, and keeps it above the noise floor.
    """
    if not (frame_count := len(levels)):
        return -120.0
    amplitudes = 10 ** (levels.astype(float) / 20)
    weights = np.convolve(np.ones(frame_count), _ENVELOPE_KERNEL)[:frame_count]
    envelope = 20 * np.log10(np.convolve(amplitudes, _ENVELOPE_KERNEL)[:frame_count] / weights)
    padded = np.concatenate([np.full(_HANGOVER_FRAMES, -np.inf), envelope])
    held_envelope = sliding_window_view(padded, frame_count).max(axis=0)
    # Element i of these arrays applies if the i + 1 frames with the highest envelope are active.
    order = np.argsort(-held_envelope, kind="stable")
    active_counts = np.arange(1, frame_count + 1)
    active_levels = 10 * np.log10(np.cumsum(amplitudes[order] ** 2) / active_counts)
    thresholds = active_levels - _MARGIN_DB
    noise_floor = np.sort(envelope)[frame_count * _NOISE_FLOOR_PERCENTILE // 100]
    if (held_envelope > noise_floor + _NOISE_FLOOR_MARGIN_DB).sum() >= _MIN_ACTIVE_FRAMES:
        thresholds = np.maximum(thresholds, noise_floor + _NOISE_FLOOR_MARGIN_DB)
    is_solution = np.append(held_envelope[order[1:]], -np.inf) < thresholds
    is_solution &= active_counts >= min(_MIN_ACTIVE_FRAMES, frame_count)
    return float(active_levels[is_solution.argmax()])


def remove_silence(samples: Samples) -> Samples:
    """Remove the runs of 200 ms or more that are `SPEECH_RANGE_DB` below the active level."""
    if USE_LEGACY_LEVELS.get():
        return samples
    levels = compute_frame_levels(samples)
    threshold = _compute_active_level(levels[levels > _MIN_FRAME_LEVEL_DB]) - SPEECH_RANGE_DB
    runs = _find_runs(levels < threshold)
    is_active = np.ones(len(samples), bool)
    for start, end in runs[runs[:, 1] - runs[:, 0] >= _HANGOVER_FRAMES] * FRAME_SAMPLES:
        is_active[start:end] = False
    return samples[is_active]


def _compute_gated_level(levels: Signal) -> float:
    """Return the level of the loud frames. Decoded samples and old exports depend on its value."""
    levels = levels[levels > _MIN_FRAME_LEVEL_DB]
    if not len(levels):
        return -120.0
    active_levels = levels[levels > np.percentile(levels, 95) - SPEECH_RANGE_DB]
    return float(10 * np.log10(np.mean(10 ** (active_levels / 10))))


def apply_gain(samples: Samples, decibels: float) -> Samples:
    """Amplify `samples` by `decibels`. Peaks are soft-limited, which preserves the speech level."""
    signal = to_float(samples) * np.float32(10 ** (decibels / 20))
    if np.abs(signal).max(initial=0) > 1:
        is_peak, headroom = np.abs(signal) > _LIMITER_KNEE, 1 - _LIMITER_KNEE
        excess = np.abs(signal[is_peak]) - _LIMITER_KNEE
        limited = _LIMITER_KNEE + headroom * np.tanh(excess / headroom)
        signal[is_peak] = np.sign(signal[is_peak]) * limited
    return to_pcm(signal)


def match_level(samples: Samples, reference: Samples) -> Samples:
    return apply_gain(samples, compute_speech_level(reference) - compute_speech_level(samples))


def find_pauses(samples: Samples, min_seconds: float = 0.15) -> list[Span]:
    """Return the spans of `samples` that stay near the noise floor for at least `min_seconds`."""
    levels = compute_frame_levels(samples)
    if not len(levels):
        return []
    noise_level, peak_level = np.percentile(levels, [5, 95])
    is_quiet = levels < max(noise_level + 0.3 * (peak_level - noise_level), peak_level - 35)
    pauses = map(Span._make, (_find_runs(is_quiet) * FRAME_SAMPLES).tolist())
    return [pause for pause in pauses if pause.length >= min_seconds * SAMPLE_RATE]


def _find_runs(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return the start and end index of each run of true values in `flags`."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
