"""Searching a whole clip for a repeat of masked words that its transcript lacks."""

from collections.abc import Sequence

from probegen.alignment.leak_detection import LeakDetector
from probegen.alignment.template_matching import compute_features, compute_match_distances
from probegen.core.samples import Samples, Word
from probegen.core.transcript import Span
from probegen.io.audio.levels import FRAME_SAMPLES

_MAX_COPY_DISTANCE = 0.2  # different words of one speaker are rarely closer
_MAX_REPEAT_DISTANCE = 0.5  # nine in ten natural repeats of a word are closer
_END_TOLERANCE_FRAMES = 12


def find_repeat(
    detector: LeakDetector,
    samples: Samples,
    target_words: Sequence[Word],
    audible_words: Sequence[Word],
    mask: Span,
) -> int | None:
    """Return the sample at which a repeat of `target_words` outside `mask` ends, if there is one.

    A close acoustic match is a repeat. A looser match is one if `detector` decodes the words there.
    """
    features = compute_features(samples, (word.span for word in (*target_words, *audible_words)))
    start, end = target_words[0].span.start, target_words[-1].span.end
    template = features[start // FRAME_SAMPLES : end // FRAME_SAMPLES].copy()
    features[mask.start // FRAME_SAMPLES : mask.end // FRAME_SAMPLES] = 0
    distances = compute_match_distances(template, features)
    if len(template) and distances.min() < _MAX_COPY_DISTANCE:
        return int(distances.argmin()) * FRAME_SAMPLES
    if distances.min() >= _MAX_REPEAT_DISTANCE:
        return None

    masked_samples = samples.copy()
    masked_samples[mask.start : mask.end] = 0
    spoken_text = " ".join(word.spoken for word in target_words)
    for span in detector.find_occurrences(masked_samples, audible_words, spoken_text):
        frame = span.end // FRAME_SAMPLES
        nearby = distances[max(0, frame - _END_TOLERANCE_FRAMES) : frame + _END_TOLERANCE_FRAMES]
        if nearby.min() < _MAX_REPEAT_DISTANCE:
            return span.end
    return None
