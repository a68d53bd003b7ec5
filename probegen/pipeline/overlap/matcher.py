"""Matching clips against an indexed test set, by audio and by text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from probegen.core.errors import InputError, Skip
from probegen.core.progress import track_progress
from probegen.core.samples import Samples
from probegen.io.audio.files import read_audio, read_audio_duration
from probegen.io.corpora.reader import NO_AUDIO_REASON
from probegen.io.entries import Entry
from probegen.pipeline.overlap.audio_index import AudioIndex, can_be_identified
from probegen.pipeline.overlap.peaks import Peaks, find_peaks
from probegen.pipeline.overlap.text_index import TextIndex
from probegen.text.language_detection import detect_language_or_raise

MATCHER_VERSION = 1  # part of cache keys; raise it when the same inputs give other matches
_CHUNK_SECONDS, _CHUNK_OVERLAP_SECONDS = 60, 5
_MIN_SEGMENT_OVERLAP_SECONDS = 0.1
_NO_TEXT_REASON = "the row has neither audio nor text that can be compared with the test set"


class Match(NamedTuple):
    """What a clip shares with a test clip. Spans are seconds or characters within each clip."""

    test_id: str
    kind: Literal["audio", "text"]
    test_span: tuple[float, float]
    train_span: tuple[float, float]


class MatchResult(NamedTuple):
    matches: list[Match]
    skip_reason: str = ""  # nonempty if the audio was not searched to its end
    seconds: float = 0  # of audio that was searched


class _Segment(NamedTuple):
    entry: Entry
    start: float  # in the audio file
    duration: float


class Matcher:
    """An index of test clips.

    Attributes:
        audio_count: The number of clips whose audio is indexed.
        text_count: The number of clips that have a text.
        skip_reasons: Why the audio of a clip is not indexed, by id.
        short_ids: The clips with too little speech to be found anywhere but in the same file.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        language: str | None,
        kinds: Sequence[str] = ("audio", "text"),
    ) -> None:
        self._ids = [entry.id for entry in entries]
        texts = [entry.text or "" for entry in entries] if "text" in kinds else []
        self.text_index = TextIndex(texts, language)
        self.text_count = sum(bool(text.strip()) for text in texts)
        self.skip_reasons: dict[str, str] = {}
        self.short_ids: list[str] = []
        self.audio_count = 0
        self._segments_by_digest: dict[str, list[_Segment]] = defaultdict(list)
        self._chunks: list[tuple[str, float]] = []  # the id and start of each indexed recording
        recordings: list[Peaks] = []
        audio_entries = [e for e in entries if "audio" in kinds and declares_audio(e)]
        for entry in track_progress(audio_entries, "Indexing audio", len(audio_entries)):
            try:
                segment = _locate_segment(entry)
                chunks = {t: find_peaks(s, speech_only=True) for t, s in _iter_chunks(segment)}
            except Skip as skip:
                self.skip_reasons[entry.id] = str(skip)
                continue
            self.audio_count += 1
            self._chunks += [(entry.id, start) for start in chunks]
            recordings += chunks.values()
            if any(len(peaks.frames) for peaks in chunks.values()):
                self._segments_by_digest[entry.digest_recording()].append(segment)
            if not any(map(can_be_identified, chunks.values())):
                self.short_ids.append(entry.id)
        self._audio_index = AudioIndex(recordings)

    def match_entry(self, entry: Entry) -> MatchResult:
        """Return what `entry` shares with the test clips: at most one match per clip and kind."""
        text_matches = [
            Match(self._ids[match.text_index], "text", match.indexed_span, match.query_span)
            for match in self.text_index.find_matches(entry.text or "")
        ]
        if not (self.audio_count and declares_audio(entry)):
            is_compared = self.text_count and entry.text is not None
            return MatchResult(text_matches, "" if is_compared else _NO_TEXT_REASON)
        matches: dict[str, Match] = {}
        skip_reason, seconds = "", 0.0
        try:
            segment = _locate_segment(entry)
            for match in self._iter_fingerprint_matches(segment):
                matches[match.test_id] = _merge_matches(matches.get(match.test_id, match), match)
            matches |= {match.test_id: match for match in self._iter_file_matches(segment)}
            seconds = segment.duration
        except Skip as skip:
            skip_reason = str(skip)
        audio_matches = [
            Match(test_id, kind, _round_span(test_span), _round_span(train_span))
            for test_id, kind, test_span, train_span in matches.values()
        ]
        return MatchResult(audio_matches + text_matches, skip_reason, seconds)

    def _iter_fingerprint_matches(self, segment: _Segment) -> Iterator[Match]:
        for start, samples in _iter_chunks(segment):
            for match in self._audio_index.find_matches(find_peaks(samples)):
                test_id, test_start = self._chunks[match.recording_index]
                test_span = _shift_span(match.indexed_span, test_start)
                yield Match(test_id, "audio", test_span, _shift_span(match.query_span, start))

    def _iter_file_matches(self, segment: _Segment) -> Iterator[Match]:
        """Yield the test clips that overlap `segment` in an identical file, however briefly."""
        entry = segment.entry
        for other in self._segments_by_digest.get(entry.digest_recording(), ()):
            start = max(segment.start, other.start)
            end = min(segment.start + segment.duration, other.start + other.duration)
            if end - start > _MIN_SEGMENT_OVERLAP_SECONDS and entry.channel == other.entry.channel:
                spans = (_shift_span((start, end), -s.start) for s in (other, segment))
                yield Match(other.entry.id, "audio", *spans)


def detect_test_language(entries: Sequence[Entry]) -> str | None:
    with suppress(InputError):
        return detect_language_or_raise(entry.text for entry in entries if entry.text)
    return None


def declares_audio(entry: Entry) -> bool:
    return entry.skip_reason != NO_AUDIO_REASON


def _locate_segment(entry: Entry) -> _Segment:
    seconds = entry.read_duration()
    # If the file is already cut, `offset` refers to its source, and the start is 0.
    start = min(entry.offset or 0, read_audio_duration(entry.path) - seconds)
    return _Segment(entry, start, seconds)


def _iter_chunks(segment: _Segment) -> Iterator[tuple[float, Samples]]:
    """Yield the start and the samples of each overlapping chunk of `segment`."""
    entry, start, duration = segment
    for offset in range(0, max(1, int(duration - _CHUNK_OVERLAP_SECONDS)), _CHUNK_SECONDS):
        # The last chunk is up to a second longer than the others.
        seconds = min(duration - offset, _CHUNK_SECONDS + _CHUNK_OVERLAP_SECONDS + 1)
        yield offset, read_audio(entry.path, start + offset, seconds, entry.channel, keep_dc=True)


def _merge_matches(first: Match, second: Match) -> Match:
    """Join the parts of one occurrence in adjacent chunks, or else return the longer match."""
    if second.train_span[0] > first.train_span[1] + _CHUNK_OVERLAP_SECONDS:
        return max(first, second, key=lambda match: match.test_span[1] - match.test_span[0])
    test_times, times = first.test_span + second.test_span, first.train_span + second.train_span
    return first._replace(
        test_span=(min(test_times), max(test_times)), train_span=(min(times), max(times))
    )


def _shift_span(span: tuple[float, float], seconds: float) -> tuple[float, float]:
    return span[0] + seconds, span[1] + seconds


def _round_span(span: tuple[float, float]) -> tuple[float, float]:
    return round(span[0], 2), round(span[1], 2)
