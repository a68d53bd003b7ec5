"""Parsing NIST's STM files. A segment has the same id in a corpus and in a reference file."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from probegen.core.errors import InputError
from probegen.io.tables import MAX_SECONDS, open_lines

type ChannelKey = tuple[str, str]  # recording id and channel


class StmSegment(NamedTuple):
    line_number: int
    recording_id: str
    channel: str
    speaker: str
    start: float
    end: float
    markup: str  # the words, with sclite's alternatives
    parent_id: str = ""  # of the recording's channel
    id: str = ""


def read_stm_segments(path: Path) -> list[StmSegment]:
    """Return the segments of `path`, with ids of the form `recording_CHANNEL@start-speaker`.

    An id omits each part that is not needed to distinguish the segment.
    """
    segments = list(_parse_segments(path))
    segment_counts = Counter((s.recording_id, s.channel) for s in segments)
    start_counts = Counter((s.recording_id, s.channel, s.start) for s in segments)
    channel_ids = build_channel_ids(segment_counts)
    for index, segment in enumerate(segments):
        key = segment.recording_id, segment.channel
        suffix = f"@{segment.start:.3f}" if segment_counts[key] > 1 else ""
        suffix += f"-{segment.speaker}" if start_counts[*key, segment.start] > 1 else ""
        segments[index] = segment._replace(parent_id=channel_ids[key], id=channel_ids[key] + suffix)
    return segments


def _parse_segments(path: Path) -> Iterator[StmSegment]:
    with open_lines(path) as lines:
        for line_number, line in enumerate(lines, 1):
            if not line.strip() or line.lstrip().startswith(";;"):
                continue
            try:
                recording_id, channel, speaker, start_text, end_text, *words = line.split()
                start, end = float(start_text), float(end_text)
                if not (abs(start) < MAX_SECONDS and abs(end) < MAX_SECONDS):
                    raise ValueError
            except ValueError:
                raise InputError(
                    f"{path}, line {line_number}: expected `file channel speaker begin end words`."
                ) from None
            has_label = bool(words) and words[0].startswith("<") and words[0].endswith(">")
            markup = " ".join(words[has_label:])
            yield StmSegment(line_number, recording_id, channel, speaker, start, end, markup)


def normalize_channel(channel: str) -> str:
    return {"1": "A", "2": "B"}.get(channel, channel.upper())


def build_channel_ids(channels: Collection[ChannelKey]) -> dict[ChannelKey, str]:
    """Map `channels` to recording ids, with a channel suffix for multichannel recordings."""
    counts = Counter(recording for recording, _ in channels)
    return {
        (name, channel): f"{name}_{normalize_channel(channel)}" if counts[name] > 1 else name
        for name, channel in channels
    }
