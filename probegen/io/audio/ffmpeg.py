"""Decoding with PyAV, which bundles FFmpeg, for the files that libsndfile cannot read whole."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, dropwhile, groupby
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from probegen.core.errors import Skip
from probegen.io.audio.integrity import build_truncation_error
from probegen.io.audio.levels import Signal

# Other demuxers are disabled: playlists open further files and URLs, and raw formats accept noise.
_DEMUXERS = "mov,matroska,aac"
_CHECKPOINT_INTERVAL_SECONDS = 5
_MIN_GAP_SECONDS = 0.05  # a smaller timestamp offset is rounding or jitter
_MATROSKA_TOLERANCE_SECONDS = 0.1  # the last packet may have no duration
_MP3_PADDING_PACKETS = 4  # the encoder delay and padding, which a declared duration excludes


class _Block(NamedTuple):
    """The decoded samples of one packet."""

    start: int  # the index of the first frame, on the file's timeline
    channels: Signal  # shape (frames, channels)
    packet_id: tuple[int | None, int] | None  # byte offset and timestamp; None if resampled


class _Checkpoint(NamedTuple):
    """A packet at which decoding can resume."""

    start: int
    packet_id: tuple[int | None, int]


class FfmpegDecoder:
    """A file that is decoded once on construction, to count its frames and record checkpoints.

    Frames are on the timeline that a player shows: a late start or a timestamp gap is silence. If
    the sample rate or the channel layout changes, the audio is converted to the initial format.
    FFmpeg rejects a change of the sample rate in a chained Ogg file.
    """

    def __init__(self, path: Path, demuxer: str = "") -> None:
        """Scan `path`. `demuxer` names the format that libsndfile detected, if any."""
        self._path, self._demuxer = path, demuxer
        self._checkpoints: list[_Checkpoint] = []
        self.frame_count = 0
        with _open_stream(path, demuxer) as (container, stream):
            if _is_truncated(container, stream):
                raise build_truncation_error(path)
        with _open_stream(path, demuxer) as (container, stream):
            first_frame = next((frame for _, frame in _iter_frames(container, stream)), None)
        if first_frame is None:
            raise Skip(f"the audio file is corrupt: {path.name} has no decodable packet")
        self.sample_rate, self._layout = first_frame.sample_rate, first_frame.layout
        self.channel_count = self._layout.nb_channels
        with _open_stream(path, demuxer) as (container, stream):
            next_start = 0
            for block in self._iter_blocks(container, stream):
                self.frame_count = block.start + len(block.channels)
                # A seek in a chained Ogg file can skip the headers of a later stream.
                if block.start >= next_start and block.packet_id and demuxer != "ogg":
                    self._checkpoints.append(_Checkpoint(block.start, block.packet_id))
                    next_start = block.start + _CHECKPOINT_INTERVAL_SECONDS * self.sample_rate
            # Shorten has no packet boundaries, so only the header's sample count shows truncation.
            if demuxer == "nistsphere" and self.frame_count < (stream.duration or 0):
                raise build_truncation_error(path)

    def read_frames(self, start: int, end: int) -> Signal:
        """Return the frames from `start` to `end`, with shape (frames, channels)."""
        channels = np.zeros((end - start, self.channel_count), np.float32)
        for block in self._iter_blocks_from(start):
            if block.start >= end:
                break
            overlap = block.channels[max(0, start - block.start) : end - block.start]
            offset = max(0, block.start - start)
            channels[offset : offset + len(overlap)] = overlap
        return channels

    def _iter_blocks_from(self, start: int) -> Iterator[_Block]:
        """Yield the blocks from the last checkpoint at or before frame `start`."""
        index = bisect_right(self._checkpoints, start, key=lambda point: point.start) - 1
        if index > 0:
            with _open_stream(self._path, self._demuxer) as (container, stream):
                # A lossy packet depends on earlier packets, so decoding starts one interval early.
                _, timestamp = self._checkpoints[index - 1].packet_id
                container.seek(timestamp, stream=stream)
                blocks = self._iter_blocks(container, stream, self._checkpoints[index])
                if first_block := next(blocks, None):  # None if the seek missed the checkpoint
                    yield first_block
                    yield from blocks
                    return
        with _open_stream(self._path, self._demuxer) as (container, stream):
            yield from self._iter_blocks(container, stream)

    def _iter_blocks(
        self,
        container: InputContainer,
        stream: av.AudioStream,
        checkpoint: _Checkpoint | None = None,
    ) -> Iterator[_Block]:
        """Yield the blocks of `stream` in the output format, starting at `checkpoint` if given."""
        frames, position = _iter_frames(container, stream), 0
        if checkpoint:
            frames = dropwhile(lambda item: (item[0], item[1].pts) != checkpoint.packet_id, frames)
            position = checkpoint.start
        origin_seconds = (container.start_time or 0) / av.time_base
        for _, group in groupby(frames, lambda item: _get_format(item[1])):
            resampler = av.AudioResampler("fltp", self._layout, self.sample_rate)
            for byte_offset, frame in chain(group, [(None, None)]):  # None flushes the resampler
                packet_id = None
                if frame is not None and frame.pts is not None and frame.time is not None:
                    timeline_position = round((frame.time - origin_seconds) * self.sample_rate)
                    if timeline_position - position > _MIN_GAP_SECONDS * self.sample_rate:
                        position = timeline_position
                    if frame.sample_rate == self.sample_rate:
                        packet_id = byte_offset, frame.pts
                for output in resampler.resample(frame):
                    channels = np.asarray(output.to_ndarray().T, np.float32)
                    yield _Block(position, channels, packet_id)
                    position += output.samples


def has_exact_mp3_length(path: Path) -> bool:
    """Return whether a Xing or VBRI header declares the length of all packets in `path`.

    Concatenated files keep the header of the first file. Raise `Skip` if packets are missing.
    """
    with _open_stream(path, "mp3") as (container, stream):
        if container.format.name != "mp3" or container.duration_estimation_method == "bitrate":
            return False
        total_duration, last_packet = _scan_packets(container, stream)
        if last_packet is None or not last_packet.duration:
            return False
        surplus = total_duration - (stream.duration or 0)
        if _is_incomplete(last_packet, "mp3"):
            surplus -= last_packet.duration
        # The start time is the encoder delay. Some encoders count the header as a packet.
        if surplus < (stream.start_time or 0) - last_packet.duration:
            raise build_truncation_error(path)
        return surplus <= _MP3_PADDING_PACKETS * last_packet.duration


@contextmanager
def _open_stream(path: Path, demuxer: str) -> Iterator[tuple[InputContainer, av.AudioStream]]:
    """Open the main audio stream of `path`, and convert FFmpeg's errors to `Skip`."""
    options = {"format_whitelist": f"{_DEMUXERS},{demuxer}"}
    if demuxer == "wav":
        options["ignore_length"] = "1"
    try:
        with av.open(path.absolute(), "r", container_options=options) as container:
            stream = container.streams.best("audio")
            if not isinstance(stream, av.AudioStream):
                raise Skip(f"the audio file is corrupt: {path.name} has no audio stream")
            yield container, stream
    except av.FFmpegError as error:
        raise Skip(
            f"the audio file is corrupt, truncated or in an unsupported format: {path.name}: "
            f"{error.strerror}"
        ) from None


def _iter_frames(
    container: InputContainer, stream: av.AudioStream
) -> Iterator[tuple[int | None, av.AudioFrame]]:
    """Yield each decoded frame of `stream` with the byte offset of its packet."""
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if container.format.name == "flac":
                raise
            continue  # a tag between concatenated files, or a damaged packet that players skip
        for frame in frames:
            yield packet.pos, frame


def _get_format(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name


def _is_truncated(container: InputContainer, stream: av.AudioStream) -> bool:
    """Return whether the file ends before its index, its declared duration or its last packet."""
    format_name = container.format.name
    if format_name.startswith("mov"):
        data_end = max((entry.pos + entry.size for entry in stream.index_entries), default=0)
        return data_end > (container.size or 0)
    if format_name.startswith("matroska"):
        end_times = (
            float((packet.pts + (packet.duration or 0)) * packet.time_base)
            for packet in container.demux()  # the duration is that of the longest stream
            if packet.pts is not None and packet.time_base
        )
        declared_seconds = (container.duration or 0) / av.time_base
        return max(end_times, default=0) < declared_seconds - _MATROSKA_TOLERANCE_SECONDS
    if format_name not in ("mp3", "aac", "flac"):
        return False
    _, last_packet = _scan_packets(container, stream)
    return last_packet is not None and _is_incomplete(last_packet, format_name)


def _scan_packets(
    container: InputContainer, stream: av.AudioStream
) -> tuple[int, av.Packet[av.AudioStream] | None]:
    """Return the total duration of the packets of `stream`, and the last packet."""
    total_duration, last_packet = 0, None
    for packet in container.demux(stream):
        if packet.size:
            total_duration += packet.duration or 0
            last_packet = packet
    return total_duration, last_packet


def _is_incomplete(packet: av.Packet[av.AudioStream], format_name: str) -> bool:
    if format_name == "mp3":
        # The decoder pads an incomplete frame, but the parser withholds it. A tag has no sync byte.
        data = bytes(packet)
        return data.startswith(b"\xff") and not av.CodecContext.create("mp3", "r").parse(data)
    try:
        packet.decode()
    except av.FFmpegError:
        return True
    return False
