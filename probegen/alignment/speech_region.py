"""Aligning only the part of a clip that contains its speech.

PocketSphinx normalizes its features by their mean over the whole input. Long silence or music
shifts that mean, so that the speech no longer matches the acoustic model.
"""

from collections.abc import Callable, Iterator

import numpy as np

from probegen.alignment.base import AlignmentRequest, AlignmentResult
from probegen.core.errors import Skip
from probegen.core.samples import Samples, to_samples
from probegen.core.transcript import Span
from probegen.io.audio.levels import FRAME_SAMPLES, compute_frame_levels, compute_speech_level
from probegen.languages.words import estimate_letter_count

type AlignFunction = Callable[[AlignmentRequest], AlignmentResult | Skip]

_SILENCE_RANGE_DB = 30  # below the speech level
_MARGIN_SAMPLES = to_samples(0.5)  # of silence or other audio that is kept beside speech
_MIN_SURPLUS_SAMPLES = to_samples(1)  # less audio beside the speech does not affect the mean
_MAX_INTERVAL_SAMPLES = to_samples(1.8)  # between the starts of two words
_SECONDS_PER_LETTER = 0.11  # slow speech


def align_speech_region(
    request: AlignmentRequest, align: AlignFunction, locate: AlignFunction
) -> AlignmentResult | Skip:
    """Call `align` on the speech in `request`, and return spans on the timeline of `request`.

    `locate` is an aligner that readily leaves audio unmatched. It finds the speech if `align`
    leaves a long interval without a word.
    """
    indices = select_audible_samples(request.samples)
    audible = request._replace(samples=request.samples[indices])
    result = align(audible)
    if _has_long_interval(result, len(indices)):
        region = _find_region(audible, locate)
        if region and len(indices) - region.length >= _MIN_SURPLUS_SAMPLES:
            cropped = align(audible._replace(samples=audible.samples[slice(*region)]))
            if _count_words(cropped) >= _count_words(result):
                result, indices = cropped, indices[slice(*region)]
    return result if isinstance(result, Skip) else _map_spans(result, indices)


def _count_words(result: AlignmentResult | Skip) -> int:
    return 0 if isinstance(result, Skip) else len(result.words)


def _has_long_interval(result: AlignmentResult | Skip, sample_count: int) -> bool:
    starts = [] if isinstance(result, Skip) else [span.start for _, span in result.words.values()]
    return bool(np.diff([0, *sorted(starts), sample_count]).max() > _MAX_INTERVAL_SAMPLES)


def _find_region(request: AlignmentRequest, locate: AlignFunction) -> Span | None:
    """Return the span of the words in the window where `locate` finds the most of them."""
    best_count, region = 0, None
    for start, end in (Span(0, len(request.samples)), *_iter_windows(request)):
        result = locate(request._replace(samples=request.samples[start:end]))
        if not isinstance(result, Skip) and len(result.words) > best_count:
            spans, best_count = [span for _, span in result.words.values()], len(result.words)
            first, last = start + min(spans).start, start + max(spans).end
            region = Span(max(0, first - _MARGIN_SAMPLES), last + _MARGIN_SAMPLES)
        if best_count == len(request.words):
            break
    return region


def select_audible_samples(samples: Samples) -> np.ndarray:
    """Return the indices of `samples` without the interior of each long silence."""
    is_audible = compute_frame_levels(samples) > compute_speech_level(samples) - _SILENCE_RANGE_DB
    width = 2 * _MARGIN_SAMPLES // FRAME_SAMPLES + 1
    if len(is_audible) <= width:
        return np.arange(len(samples))
    is_kept = np.repeat(np.convolve(is_audible, np.ones(width), "same") > 0, FRAME_SAMPLES)
    is_kept = np.pad(is_kept, (0, len(samples) - len(is_kept)), "edge")
    is_worthwhile = is_kept.any() and (~is_kept).sum() >= _MIN_SURPLUS_SAMPLES
    return np.flatnonzero(is_kept) if is_worthwhile else np.arange(len(samples))


def _iter_windows(request: AlignmentRequest) -> Iterator[Span]:
    """Yield overlapping windows of the transcript's length, if the audio is much longer."""
    letter_count = sum(estimate_letter_count(word.readings[0]) for word in request.words)
    length = to_samples(letter_count * _SECONDS_PER_LETTER) + 2 * _MARGIN_SAMPLES
    if (surplus := len(request.samples) - length) >= _MIN_SURPLUS_SAMPLES:
        window_count = 2 + 3 * surplus // length
        for start in np.linspace(0, surplus, window_count, dtype=int).tolist():
            yield Span(start, start + length)


def map_span(span: Span, indices: np.ndarray) -> Span:
    """Convert `span` from the timeline of the selected `indices` to that of the whole clip."""
    first, last = np.clip([span.start, span.end - 1], 0, len(indices) - 1)
    return Span(int(indices[first]), int(indices[last]) + 1)


def _map_spans(result: AlignmentResult, indices: np.ndarray) -> AlignmentResult:
    words = {i: (reading, map_span(span, indices)) for i, (reading, span) in result.words.items()}
    return AlignmentResult(words, [map_span(span, indices) for span in result.unmatched_spans])
