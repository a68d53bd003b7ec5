"""`Entry`: the metadata of a corpus clip, whose audio is read on demand."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from probegen.core.digests import compute_digest, digest_file
from probegen.core.errors import Skip
from probegen.core.samples import Samples
from probegen.io.audio.decoders import DECODER_VERSION
from probegen.io.audio.files import read_audio, read_audio_duration
from probegen.io.audio.levels import is_silent
from probegen.io.cache import Cache
from probegen.io.speakers import get_speaker_keys
from probegen.io.tables import TableRow
from probegen.languages.words import tokenize_text

MAX_CLIP_SECONDS = 600
MAX_TEXT_CHARACTERS = 20_000
_WINDOW_SECONDS = 60  # for reading a long recording that has no text
DURATION_TOLERANCE_SECONDS = 0.5  # by which a manifest may overstate the duration

ID_COLUMNS = ("id", "audio_id", "utt_id", "utterance_id", "clip_id", "segment_id", "utt", "key")
AUDIO_COLUMNS = (
    *("audio_filepath", "audio", "audio_path", "audio_file", "path", "file_name", "filename"),
    *("filepath", "file_path", "file", "wav", "wav_path", "wav_filename"),
)
TEXT_COLUMNS = (
    *("text", "raw_text", "sentence", "raw_transcription", "transcript", "transcription"),
    *("reference", "normalized_text", "txt"),
)
SPEAKER_COLUMNS = ("speaker", "speaker_id", "client_id", "spk", "spk_id")
DATE_COLUMNS = ("date", "recording_date", "recorded")
# Metadata that exports and marked sets publish by default.
DESCRIPTIVE_COLUMNS = (
    *DATE_COLUMNS,
    *("gender", "sex", "age", "accent", "accents", "dialect", "language", "locale", "split"),
    *("licence", "license", "synthetic"),
)
_LIBRISPEECH_ID_PATTERN = re.compile(r"(\d+)-\d+-\d{4}")
_NULL_SPEAKERS = ("none", "null", "nan", "unknown", "n/a", "-1")


class FilePosition(NamedTuple):
    """The location of a clip in its recording, by which precomputed word times are found."""

    offset_seconds: float = 0
    recording_name: str = ""  # the stem of the audio file
    recording_ids: tuple[str, ...] = ()
    channel: int | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    path: Path
    text: str | None = None
    speaker: str | None = None
    offset: float | None = None  # with an offset, `duration` selects a segment
    duration: float | None = None
    channel: int | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    skip_reason: str = ""  # nonempty if the entry is unusable
    is_window: bool = False  # a window's boundaries may be inside words
    typed_cells: dict[str, Any] = field(default_factory=dict)  # the other non-string columns
    recording_ids: tuple[str, ...] = ()  # the corpus's names for the recording
    recording_channel: int | None = None  # differs from `channel` if each channel has its own file

    def select_segment(self, offset: float, duration: float | None) -> Self:
        """Return the entry for a segment, with a skip reason if its times are invalid."""
        is_empty = duration is not None and duration <= 0
        reason = "the segment starts before the recording" if offset < 0 else ""
        reason = "the segment does not end after its start" if is_empty else reason
        duration = None if is_empty else duration
        return replace(
            self, offset=offset, duration=duration, skip_reason=self.skip_reason or reason
        )

    @property
    def date(self) -> str:
        """The recording date in the corpus's format, or an empty string."""
        return next(filter(None, map(self.metadata.get, DATE_COLUMNS)), "")

    @property
    def is_synthetic(self) -> bool:
        return self.metadata.get("synthetic", "").lower() == "true"

    def to_manifest_row(self, audio_path: str) -> dict[str, Any]:
        row: dict[str, Any] = {"id": self.id, "audio_filepath": audio_path}
        row |= {"text": self.text, "speaker": self.speaker}
        optional = {"offset": self.offset, "duration": self.duration, "audio_channel": self.channel}
        if self.recording_ids and self.recording_ids[-1] not in (self.id, self.path.stem):
            row["recording_id"] = self.recording_ids[-1]
        row |= {name: value for name, value in optional.items() if value is not None}
        extra_cells = self.metadata | self.typed_cells
        return row | {name: value for name, value in extra_cells.items() if name not in row}

    @property
    def file_position(self) -> FilePosition:
        channel = self.channel if self.recording_channel is None else self.recording_channel
        return FilePosition(self.offset or 0, self.path.stem, self.recording_ids, channel)

    def digest_recording(self) -> str:
        """Return the digest of the audio file. Raise `Skip` if the entry is unusable."""
        if self.skip_reason:
            raise Skip(self.skip_reason)
        if not self.path.is_file():
            raise Skip(f"the audio file is missing: {self.path.name}")
        try:
            return digest_file(self.path)
        except PermissionError:
            raise Skip(f"no permission to read the audio file: {self.path.name}") from None

    def get_audio_key(self) -> list[object]:
        """Return the values that determine the samples, for use in cache keys."""
        segment = None if self.offset is None else [self.offset, self.duration]
        return [self.digest_recording(), segment, self.channel, DECODER_VERSION]

    def read_duration(self) -> float:
        self.digest_recording()
        seconds = max(0.0, read_audio_duration(self.path) - self._get_start_seconds())
        if self.duration and seconds < self.duration - DURATION_TOLERANCE_SECONDS:
            raise Skip(f"the audio has {seconds:.1f} s, but `duration` is {self.duration:.1f} s")
        return seconds if self.offset is None else min(seconds, self.duration or seconds)

    def _get_start_seconds(self) -> float:
        """Return `offset`, or 0 if the file has the length `duration` and so is already cut."""
        offset, duration = self.offset or 0, self.duration
        is_cut = offset and duration and abs(read_audio_duration(self.path) - duration) < 0.02
        return 0 if is_cut else offset

    def read_samples(self) -> Samples:
        if (seconds := self.read_duration()) > MAX_CLIP_SECONDS:
            raise Skip(
                f"the clip duration of {seconds:.0f} s exceeds the limit of {MAX_CLIP_SECONDS} s; "
                "`probegen corpus cut` splits long recordings into clips"
            )
        duration = None if self.offset is None else self.duration or None
        samples = read_audio(self.path, self._get_start_seconds(), duration, self.channel)
        if is_silent(samples):
            raise Skip(f"the audio is silent: {self.path.name}")
        return samples


def get_text_error(text: str) -> str:
    """Return the skip reason for the transcript `text`, or an empty string if it is usable."""
    if len(text) > MAX_TEXT_CHARACTERS:
        return f"the transcript exceeds the limit of {MAX_TEXT_CHARACTERS:,} characters"
    return "" if tokenize_text(text) else "the transcript is empty"


def split_into_windows(entry: Entry) -> list[Entry]:
    """Split `entry` into windows if it is a long recording without text."""
    try:
        seconds = 0 if entry.text else entry.read_duration()
    except Skip:
        return [entry] if entry.path.is_file() else []  # `read_samples` reports the reason
    if seconds <= 2 * _WINDOW_SECONDS:
        return [entry]
    return [
        replace(entry, offset=(entry.offset or 0) + start, duration=_WINDOW_SECONDS, is_window=True)
        for start in range(0, int(seconds) - _WINDOW_SECONDS + 1, _WINDOW_SECONDS)
    ]


def digest_entries(entries: Iterable[Entry], cache: Cache) -> str:
    """Return an order-independent digest of the audio and the speakers of `entries`."""
    entries = sorted(entries, key=lambda entry: entry.id)
    files = {path: cache.digest_tree(path) for path in {e.path for e in entries} if path.is_file()}
    rows = [(e.id, files.get(e.path), e.offset, e.duration, e.channel, e.speaker) for e in entries]
    return compute_digest(rows, DECODER_VERSION)


def get_speaker(row: TableRow, clip_id: str, column: str | None = None) -> str | None:
    speaker = row.get_label(column or row.find_column(SPEAKER_COLUMNS))
    is_named = speaker is not None and speaker.lower() not in _NULL_SPEAKERS
    return speaker if is_named else parse_speaker_id(clip_id)


def parse_speaker_id(clip_id: str) -> str | None:
    match = _LIBRISPEECH_ID_PATTERN.fullmatch(clip_id)
    return match[1] if match else None


def is_same_speaker(first: str | None, second: str | None) -> bool:
    return not get_speaker_keys(first).isdisjoint(get_speaker_keys(second))


def extract_metadata(row: TableRow, is_used: Callable[[str], bool]) -> dict[str, str]:
    return {
        name: str(value).strip()
        for name, value in row.cells.items()
        if value is not None and not isinstance(value, dict | list | bytes) and not is_used(name)
    }
