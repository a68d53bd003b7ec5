"""An index that finds excerpts of recordings in other audio.

Hashes of three peaks vote for a recording, a playback rate and a time offset. Each candidate is
then verified on all of its peaks, so the number of chance votes does not decide a match.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probegen.io.audio.levels import Signal
from probegen.pipeline.overlap.peaks import FRAMES_PER_SECOND, Indices, Peaks
from probegen.pipeline.overlap.verification import PeakMap

# Each recording is indexed at these rates. A change of speed scales the frequencies too, and a
# change of tempo does not.
_SPEEDS, _TEMPOS = np.linspace(0.9, 1.1, 9), np.array([0.9, 0.95, 1.05, 1.1])
_RATES = np.concatenate([_SPEEDS, _TEMPOS])
_PITCHES = np.concatenate([_SPEEDS, np.ones_like(_TEMPOS)])

# The query has more hashes than the index, because distortion changes the ranks of peaks.
_INDEX_MAX_RANK, _INDEX_FAN_OUT = 9, 4
_QUERY_MAX_RANK, _QUERY_FAN_OUT = 12, 7
_MIN_GAP_FRAMES, _MAX_GAP_FRAMES, _GAP_STEP_FRAMES = 2, 45, 2
_BIN_STEP, _RELATIVE_BIN_STEP = 1.0, 0.018  # their sum is the width of a quantization level
_MAX_POSTINGS = 200  # a more frequent hash costs time and identifies nothing
_OFFSET_STEP_FRAMES = 3
_MIN_VOTES, _LARGE_INDEX_PEAKS = 4, 200_000  # a large index requires one more vote
_HASH_BITS = 31
_HASH_MULTIPLIER = 0x9E3779B1  # odd, so that it spreads the hashes without collisions
_MAX_CANDIDATES_PER_RECORDING = 3

_VERIFICATION_MAX_RANK = 20
# Chance matches grow with the index, so the score that a match needs grows too.
_MIN_SCORE, _SCORE_PER_LOG_SIZE, _BASE_PEAK_COUNT = 18, 1.0, 10_000
_MIN_IDENTIFYING_PEAKS = 25
# A shorter excerpt is one sound, such as a drum beat or a vowel, unless it is a whole clip.
_MIN_EXCERPT_FRAMES, _MIN_SHORT_CLIP_SHARE = 0.4 * FRAMES_PER_SECOND, 0.7


class AudioMatch(NamedTuple):
    recording_index: int
    indexed_span: tuple[float, float]  # in seconds
    query_span: tuple[float, float]
    score: float


class _Candidate(NamedTuple):
    recording_index: int
    rate_index: int
    indexed_frame: float  # this frame and `query_frame` are the same instant
    query_frame: float


class AudioIndex:
    """The peaks of some recordings, in a few flat arrays that worker processes can share."""

    def __init__(self, recordings: Sequence[Peaks]) -> None:
        recordings = [peaks.select(peaks.ranks < _VERIFICATION_MAX_RANK) for peaks in recordings]
        counts = [len(peaks.frames) for peaks in recordings]
        self._starts = np.cumsum([0, *counts])
        self._recording_indices = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        self._frames = np.concatenate([np.zeros(0, np.float32), *(p.frames for p in recordings)])
        self._bins = np.concatenate([np.zeros(0, np.float32), *(p.bins for p in recordings)])
        size_ratio = max(1, len(self._frames) / _BASE_PEAK_COUNT)
        self._min_score = _MIN_SCORE + _SCORE_PER_LOG_SIZE * float(np.log(size_ratio))
        self._min_votes = _MIN_VOTES + (len(self._frames) > _LARGE_INDEX_PEAKS)
        # A posting has the hash in its upper 32 bits, and the peak and the rate in the others.
        postings = [np.zeros(0, np.int64)]
        for start, peaks in zip(self._starts, recordings, strict=False):
            triplets = _list_triplets(peaks, _INDEX_MAX_RANK, _INDEX_FAN_OUT)
            hashes = _hash_triplets(
                peaks.frames[triplets] / _RATES[:, None, None],
                peaks.bins[triplets] * _PITCHES[:, None, None],
            )
            values = (start + triplets[0]) * len(_RATES) + np.arange(len(_RATES))[:, None]
            postings.append((hashes << 32 | values).ravel())
        self._postings = np.concatenate(postings)
        self._postings.sort()
        # A table of buckets with a few postings each is faster than a binary search.
        bucket_bits = max(1, len(self._postings).bit_length() - 2)
        self._bucket_shift = _HASH_BITS - bucket_bits
        keys = np.arange(1 << bucket_bits) << (32 + self._bucket_shift)
        starts = np.append(np.searchsorted(self._postings, keys), len(self._postings))
        self._bucket_starts = starts.astype(np.uint32)

    def find_matches(self, query: Peaks) -> list[AudioMatch]:
        """Return the best match of each indexed recording that has an excerpt in `query`."""
        matches: dict[int, AudioMatch] = {}
        attempt_counts: dict[int, int] = {}
        peak_map = None
        for candidate in self._iter_candidates(query):
            index = candidate.recording_index
            attempt_counts[index] = attempt_counts.get(index, 0) + 1
            if index not in matches and attempt_counts[index] <= _MAX_CANDIDATES_PER_RECORDING:
                peak_map = peak_map or PeakMap(query)
                if match := self._verify_candidate(candidate, peak_map):
                    matches[index] = match
        return list(matches.values())

    def _find_postings(self, hashes: NDArray[np.int64]) -> tuple[Indices, Indices]:
        """Return the position of each posting for `hashes`, and the index of its hash."""
        buckets = hashes >> self._bucket_shift
        starts = self._bucket_starts[buckets].astype(np.intp)
        counts = self._bucket_starts[buckets + 1] - starts
        counts[counts > _MAX_POSTINGS] = 0
        hash_indices = np.repeat(np.arange(len(hashes)), counts)
        positions = (starts - np.cumsum(counts) + counts)[hash_indices] + np.arange(counts.sum())
        is_equal = self._postings[positions] >> 32 == hashes[hash_indices]
        return positions[is_equal], hash_indices[is_equal]

    def _iter_candidates(self, query: Peaks) -> Iterator[_Candidate]:
        """Yield the alignments with enough votes, in descending order of votes."""
        triplets = _list_triplets(query, _QUERY_MAX_RANK, _QUERY_FAN_OUT)
        hashes = _hash_triplets(query.frames[triplets], query.bins[triplets])
        positions, triplet_indices = self._find_postings(hashes)
        peak_indices, rate_indices = np.divmod(self._postings[positions] & 0xFFFFFFFF, len(_RATES))
        query_frames = query.frames[triplets[0, triplet_indices]]
        frames = self._frames[peak_indices]
        recording_indices = self._recording_indices[peak_indices].astype(np.int64)
        offsets = (query_frames - frames / _RATES[rate_indices]) // _OFFSET_STEP_FRAMES
        cells = ((recording_indices * len(_RATES) + rate_indices) << 16) + offsets.astype(np.int64)
        # The triplets of one anchor peak are not independent, so they share one vote.
        order = np.argsort(votes := cells << 12 | peak_indices & 0xFFF)
        hit_indices = order[np.diff(votes[order], prepend=votes[order[:1]] - 1) > 0]
        cells = cells[hit_indices]
        # A window spans two cells, because a true offset may be at the boundary between them.
        starts = np.flatnonzero(cells[self._min_votes - 1 :] - cells[: 1 - self._min_votes] <= 1)
        starts = starts[(starts == 0) | (cells[starts] != cells[starts - 1])]
        counts = np.searchsorted(cells, cells[starts] + 2) - starts
        for index in np.argsort(-counts, kind="stable"):
            hits = hit_indices[starts[index] : starts[index] + counts[index]]
            yield _Candidate(
                int(recording_indices[hits[0]]),
                int(rate_indices[hits[0]]),
                float(frames[hits].sum()) / len(hits),
                float(query_frames[hits].sum()) / len(hits),
            )

    def _verify_candidate(self, candidate: _Candidate, peak_map: PeakMap) -> AudioMatch | None:
        index, rate_index, indexed_frame, query_frame = candidate
        peak_range = slice(self._starts[index], self._starts[index + 1])
        frames, bins = self._frames[peak_range] - indexed_frame, self._bins[peak_range]
        rate, is_speed = float(_RATES[rate_index]), rate_index < len(_SPEEDS)
        excerpt = peak_map.find_excerpt(frames, bins, query_frame, rate, scales_pitch=is_speed)
        span = frames[[excerpt.first, excerpt.last]]
        min_length = min(_MIN_EXCERPT_FRAMES, _MIN_SHORT_CLIP_SHARE * (frames[-1] - frames[0]))
        if excerpt.score < self._min_score or span[1] - span[0] < min_length:
            return None
        start, end = ((indexed_frame + span) / FRAMES_PER_SECOND).tolist()
        query_span = ((query_frame + span / excerpt.rate) / FRAMES_PER_SECOND).clip(0).tolist()
        return AudioMatch(index, (max(0, start), end), tuple(query_span), excerpt.score)


def can_be_identified(peaks: Peaks) -> bool:
    """Return whether a recording has enough `peaks` for a copy to reach the minimum score."""
    return len(peaks.frames) >= _MIN_IDENTIFYING_PEAKS


def _list_triplets(peaks: Peaks, max_rank: int, fan_out: int) -> Indices:
    """Return peak indices of shape (3, n): an anchor and two later peaks, the lower one first."""
    indices = np.flatnonzero(peaks.ranks < max_rank)
    frames, bins = peaks.frames[indices], peaks.bins[indices]
    next_indices = np.searchsorted(frames, frames + _MIN_GAP_FRAMES)[:, None]
    first_steps, second_steps = np.triu_indices(fan_out, 1)
    first, second = (next_indices + first_steps).ravel(), (next_indices + second_steps).ravel()
    anchors = np.repeat(np.arange(len(indices)), len(first_steps))
    gaps = np.append(frames, np.full(fan_out, np.inf))[second] - frames[anchors]
    anchors, first, second = (x[gaps < _MAX_GAP_FRAMES] for x in (anchors, first, second))
    is_ordered = bins[first] < bins[second]
    lower, upper = np.where(is_ordered, first, second), np.where(is_ordered, second, first)
    return np.asarray(indices[np.stack([anchors, lower, upper])])


def _hash_triplets(frames: Signal, bins: Signal) -> NDArray[np.int64]:
    """Return hashes for coordinates of shape (..., 3, n)."""
    levels = (np.log1p(bins * (_RELATIVE_BIN_STEP / _BIN_STEP)) / _RELATIVE_BIN_STEP).astype(int)
    gaps = ((frames[..., 1:, :] - frames[..., :1, :]) / _GAP_STEP_FRAMES).astype(int)
    frequency_bits = levels[..., 0, :] << 14 | levels[..., 1, :] << 7 | levels[..., 2, :]
    bits = frequency_bits << 10 | gaps[..., 0, :] << 5 | gaps[..., 1, :]
    return np.asarray(bits * _HASH_MULTIPLIER & (1 << _HASH_BITS) - 1, np.int64)
