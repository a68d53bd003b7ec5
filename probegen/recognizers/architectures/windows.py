"""Splitting long audio at pauses into windows, each of which is decoded like a short clip."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from probegen.core.samples import SAMPLE_RATE
from probegen.core.transcript import Span
from probegen.io.audio.levels import FRAME_SAMPLES, Signal
from probegen.languages.words import is_unspaced
from probegen.recognizers.base import TruncatedTranscript, to_transcript

# A late split keeps a clip in the same window as the start of any audio appended to the clip.
_SEARCH_SAMPLES = 5 * SAMPLE_RATE
_MIN_TAIL_SAMPLES = 3 * SAMPLE_RATE  # models hallucinate on a last window that is only a breath
_PAUSE_FRAMES = 20
_FADE_FRAMES = 10
_MAX_MASK_FRAMES = 400

WINDOWING_VERSION = "windows cut at pauses, version 1"  # part of the cache key


def compute_windows(signal: Signal, max_length: int | None) -> list[Span]:
    """Return spans of at most `max_length` samples that cover the nonzero samples of `signal`."""
    if max_length is None or len(signal) <= max_length:
        return [Span(0, len(signal))]
    is_nonzero = signal != 0
    if not is_nonzero.any():
        return [Span(0, max_length)]
    end = len(signal) - int(is_nonzero[::-1].argmax())
    spans, start = [], 0
    while end - (onset := start + int(is_nonzero[start:].argmax())) > max_length:
        if onset - start > _MAX_MASK_FRAMES * FRAME_SAMPLES:
            start = onset
        max_split = min(start + max_length, end - _MIN_TAIL_SAMPLES)
        split = _find_pause(signal, Span(max(start, max_split - _SEARCH_SAMPLES), max_split))
        spans.append(Span(start, split))
        start = split
    start = max(start, end - max_length)
    return [*spans, Span(start, min(len(signal), start + max_length))]


def bisect_signal(signal: Signal) -> list[Signal]:
    """Split `signal` at a pause in its middle third, ignoring trailing zeros."""
    end = len(np.trim_zeros(signal, "b")) or len(signal)
    split = _find_pause(signal, Span(end // 3, 2 * end // 3))
    return [signal[:split], signal[split:]]


def join_transcripts(texts: list[str]) -> str:
    """Concatenate the `texts` of consecutive windows, with spaces if the script uses spaces."""
    transcript = ""
    for text in filter(None, texts):
        omits_space = not transcript or (is_unspaced(transcript) and is_unspaced(text))
        transcript += text if omits_space else f" {text}"
    is_truncated = any(isinstance(text, TruncatedTranscript) for text in texts)
    return to_transcript(transcript, is_truncated=is_truncated)


def _find_pause(signal: Signal, span: Span) -> int:
    """Return the sample index at the center of the lowest-energy interval within `span`.

    A short run of zeros may be a mask and is avoided, so that a masked clip is split at the same
    index as its original.
    """
    from scipy import ndimage  # slow to import, and most clips need no split

    start_frame = span.start // FRAME_SAMPLES
    context_start = max(0, start_frame - _MAX_MASK_FRAMES)
    context = signal[context_start * FRAME_SAMPLES : span.end + _MAX_MASK_FRAMES * FRAME_SAMPLES]
    frames = context[: len(context) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    frame_energy = np.square(frames, dtype=float).sum(1)
    is_zero = frame_energy == 0
    is_mask = is_zero & ~ndimage.binary_opening(is_zero, np.ones(_MAX_MASK_FRAMES, bool))
    is_mask = ndimage.binary_dilation(is_mask, iterations=_FADE_FRAMES)

    search_range = slice(start_frame - context_start, span.end // FRAME_SAMPLES - context_start)
    width = min(_PAUSE_FRAMES, len(frame_energy[search_range]))
    interval_energy = sliding_window_view(frame_energy[search_range], width).sum(1)
    overlaps_mask = sliding_window_view(is_mask[search_range], width).any(1)
    best_offset = int(np.lexsort((interval_energy, overlaps_mask))[0])
    return (start_frame + best_offset + width // 2) * FRAME_SAMPLES
