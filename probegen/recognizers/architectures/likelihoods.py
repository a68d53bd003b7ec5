"""The negative log-likelihood of each segment of a text, given the preceding segments."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Prefix
from torch import Tensor

type Segments = list[str | None]  # None represents the end of the transcript
type SegmentedTexts = list[Segments]
type SegmentLosses = list[list[float]] | None  # None if a text exceeds the model's output length
type LogProbs = NDArray[np.float64]


class TransducerLattice(NamedTuple):
    """The log-probabilities of a transducer's outputs at each frame, after each token prefix."""

    blank_scores: LogProbs  # by frame and prefix length
    label_scores: LogProbs  # of the next token, by frame and prefix length
    duration_scores: LogProbs  # by frame, duration index and prefix length


def tokenize_segments(
    segments: Segments, encode: Callable[[str], list[int]]
) -> tuple[list[int], list[int]]:
    """Return the tokens of the joined `segments`, and the token offset of each segment boundary.

    Prefixes are encoded instead of segments, since tokenization depends on the context.
    """
    prefixes = [encode(text.lstrip()) for text in accumulate(segment or "" for segment in segments)]
    return prefixes[-1], [0, *(Prefix.similarity(prefix, prefixes[-1]) for prefix in prefixes)]


def compute_segment_losses(
    segments: Segments, offsets: Sequence[int], prefix_scores: LogProbs, total_score: float
) -> list[float]:
    """Return the loss of each of `segments`, whose token boundaries are `offsets`.

    `prefix_scores[n]` is the log-probability that the output starts with the first n tokens, and
    `total_score` the log-probability that the output equals the whole token sequence.
    """
    return [
        float(prefix_scores[start] - (total_score if segment is None else prefix_scores[end]))
        for segment, (start, end) in zip(segments, pairwise(offsets), strict=True)
    ]


def score_decoder_prefixes(
    logits: Tensor, tokens: Sequence[int], eos_tokens: Sequence[int]
) -> tuple[LogProbs, float]:
    """Return the prefix scores and the total score from the `logits` of a prompt and `tokens`."""
    log_probs = logits[-len(tokens) - 1 :].float().log_softmax(-1).cpu().numpy()
    prefix_scores = np.append(0.0, log_probs[range(len(tokens)), tokens].cumsum(dtype=np.float64))
    return prefix_scores, float(prefix_scores[-1] + np.logaddexp.reduce(log_probs[-1, eos_tokens]))


def score_ctc_prefixes(
    log_probs: LogProbs, tokens: Sequence[int], blank: int
) -> tuple[LogProbs, LogProbs]:
    """Return the log-probabilities that the output starts with, and equals, each `tokens` prefix.

    `log_probs` has one row per frame and one column per token.
    """
    labels = np.array(tokens, int)
    is_repeat = np.append(False, labels[1:] == labels[:-1])[: len(labels)]  # needs a blank before
    blank_scores, label_scores, prefix_scores = np.full((3, len(labels) + 1), -np.inf)
    blank_scores[0] = prefix_scores[0] = 0
    for frame in log_probs:
        incoming = np.logaddexp(blank_scores[:-1], np.where(is_repeat, -np.inf, label_scores[:-1]))
        prefix_scores[1:] = np.logaddexp(prefix_scores[1:], incoming + frame[labels])
        blank_scores = np.logaddexp(blank_scores, label_scores) + frame[blank]
        label_scores[1:] = np.logaddexp(incoming, label_scores[1:]) + frame[labels]
    return prefix_scores, np.logaddexp(blank_scores, label_scores)


def score_transducer_prefixes(
    lattice: TransducerLattice, durations: Sequence[int]
) -> tuple[LogProbs, float]:
    """Return the prefix scores and the total score of the tokens of `lattice`.

    As in decoding, a token advances by one of `durations`, a blank by at least one frame, and the
    output ends on any step past the last frame. The probabilities of all outputs thus sum to 1.
    """
    frame_count, prefix_count = lattice.blank_scores.shape
    arrivals = np.full((frame_count + max(1, *durations), prefix_count), -np.inf)
    prefix_scores = np.full(prefix_count, -np.inf)
    arrivals[0, 0] = prefix_scores[0] = 0
    for index, (blanks, labels, duration_scores) in enumerate(zip(*lattice, strict=True)):
        scores = arrivals[index]
        if 0 in durations:  # any number of tokens can be emitted at this frame
            offsets = np.append(0, (labels + duration_scores[durations.index(0), :-1]).cumsum())
            scores = offsets + np.logaddexp.accumulate(scores - offsets)
        prefix_scores[1:] = np.logaddexp(prefix_scores[1:], scores[:-1] + labels)
        for duration, departures in zip(durations, scores + duration_scores, strict=True):
            target = arrivals[index + max(1, duration)]
            target[:] = np.logaddexp(target, departures + blanks)
            if duration:
                target[1:] = np.logaddexp(target[1:], departures[:-1] + labels)
    return prefix_scores, float(np.logaddexp.reduce(arrivals[frame_count:, -1]))
