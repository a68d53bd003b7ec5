"""A reader for Kaldi data directories, including ESPnet's archives of audio."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache as memoize
from pathlib import Path

from probegen.core.errors import InputError, Skip
from probegen.io.cache import Cache
from probegen.io.corpora.channels import count_channels, parse_channel_labels
from probegen.io.corpora.discovery import resolve_audio_path
from probegen.io.corpora.embedded_audio import store_audio
from probegen.io.entries import Entry
from probegen.io.tables import MAX_SECONDS, open_lines

_TABLE_NAMES = ("wav.scp", "text", "utt2spk", "segments", "utt2synthetic", "reco2file_and_channel")
_ARCHIVE_SOURCE = re.compile(r"(.+):(\d{1,18})")  # a path and a byte offset
# Commands that only decode one file, which is read directly. `sph2pipe -c` counts from 1.
_DECODE_COMMAND = re.compile(
    r"(?:\S*/)?(?:flac|sph2pipe){options} (?P<path>[^\s|;&<>$`'\"*]+){options}".format(
        options=r"(?: -f wav| -f rif| -c [12](?= |$)| -[cdsp]+)*+"
    )
)


def read_kaldi_table(path: Path) -> dict[str, str]:
    """Return the values of the `<id> <value>` lines in `path`, by id."""
    table: dict[str, str] = {}
    with open_lines(path) as lines:
        for line_number, line in enumerate(lines, 1):
            if fields := line.split(maxsplit=1):
                key, *value = fields
                if key in table:
                    raise InputError(f"{path}, line {line_number}: duplicate id '{key}'.")
                table[key] = "".join(value).strip()
    return table


def read_kaldi_entries(directory: Path, cache: Cache) -> Iterator[Entry]:
    sources, texts, speakers, segments, synthetic_flags, call_sides = (
        read_kaldi_table(directory / name) if (directory / name).is_file() else {}
        for name in _TABLE_NAMES
    )
    side_indices = parse_channel_labels({x for v in call_sides.values() for x in v.split()[1:2]})

    @memoize
    def read_recording(recording_id: str) -> Entry:
        recording = Entry(recording_id, directory, recording_ids=(recording_id,))
        try:
            if not sources.get(recording_id):
                raise Skip(f"wav.scp has no line for {recording_id}")
            path, channel = _resolve_source(sources[recording_id], directory, cache)
        except Skip as skip:
            return replace(recording, skip_reason=str(skip))
        # CTM and STM files use the name and the side, also if each side has its own audio file.
        name, side, *_ = *call_sides.get(recording_id, "").split(), "", ""
        side_index = side_indices.get(side)
        if channel is None and side_index is not None and count_channels(path) > 1:
            channel = side_index
        recording = replace(recording, path=path, channel=channel, recording_channel=side_index)
        return replace(recording, recording_ids=(recording_id, name)) if name else recording

    for clip_id in texts | (segments or sources):
        if clip_id in segments:
            recording_id, offset, duration, channel = _parse_segment(segments, clip_id, directory)
            entry = read_recording(recording_id).select_segment(offset, duration)
            entry = entry if channel is None else replace(entry, channel=channel)
        else:
            entry = read_recording(clip_id)
        metadata = {"synthetic": synthetic_flags[clip_id]} if clip_id in synthetic_flags else {}
        text, speaker = texts.get(clip_id), speakers.get(clip_id)
        yield replace(entry, id=clip_id, text=text, speaker=speaker, metadata=metadata)


def _parse_segment(
    segments: dict[str, str], clip_id: str, directory: Path
) -> tuple[str, float, float | None, int | None]:
    """Return the recording id, offset, duration and channel. An end of -1 is the file's end."""
    try:
        recording_id, start_text, end_text, *channels = segments[clip_id].split()
        start, end = float(start_text), float(end_text)
        channel = int(channels[0]) if channels else None
        if not (0 <= start < MAX_SECONDS and end < MAX_SECONDS and (channel or 0) >= 0):
            raise ValueError
    except ValueError:
        raise InputError(
            f"{directory / 'segments'}: invalid line for utterance {clip_id}: expected "
            "`utterance recording start end [channel]`, where 0 is the first channel."
        ) from None
    return recording_id, start, None if end == -1 else end - start, channel


def _resolve_source(source: str, directory: Path, cache: Cache) -> tuple[Path, int | None]:
    """Return the audio path and the channel for the wav.scp value `source`."""
    if source.endswith("|"):
        return parse_decode_command(source.removesuffix("|"), directory)
    path = resolve_audio_path(source, directory)
    if not path.is_file() and (match := _ARCHIVE_SOURCE.fullmatch(source)):
        archive_path = resolve_audio_path(match[1], directory)
        if archive_path.is_file():
            return store_audio(_read_archive_item(archive_path, int(match[2])), cache), None
    return path, None


def parse_decode_command(command: str, directory: Path) -> tuple[Path, int | None]:
    """Return the file and the channel that `command` decodes. Raise `Skip` for other commands."""
    command = " ".join(command.split())
    if not (match := _DECODE_COMMAND.fullmatch(command)):
        raise Skip("the audio source is a shell command, which is never run; use an audio path")
    channel = next((index for index in (0, 1) if f" -c {index + 1} " in f"{command} "), None)
    return resolve_audio_path(match["path"], directory), channel


def _read_archive_item(path: Path, offset: int) -> bytes:
    """Return the audio file at byte `offset` of the archive `path`, as kaldiio writes it."""
    file_size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(min(offset, file_size))
        header = file.read(16)
        if header.startswith(b"RIFF"):
            start, size = offset, 8 + int.from_bytes(header[4:8], "little")
        elif header.startswith(b"AUDIO") and len(header) > 5:  # then the width of the size field
            start, size = offset + 6 + header[5], int.from_bytes(header[6:][: header[5]], "little")
        else:
            raise Skip(f"the Kaldi archive {path.name} has no audio file at byte {offset}")
        if start + size > file_size:
            raise Skip(f"the Kaldi archive is truncated: {path.name}")
        file.seek(start)
        return file.read(size)
