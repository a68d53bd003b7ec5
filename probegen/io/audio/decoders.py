"""Selecting a decoder: libsndfile where its frame count is exact, and FFmpeg otherwise."""

from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
import soundfile

from probegen.core.digests import get_file_state
from probegen.core.errors import Skip
from probegen.io.audio.integrity import has_exact_length
from probegen.io.audio.levels import Signal

DECODER_VERSION = 2  # part of cache keys; raise it when the samples of any file change

_CONTAINER_SIGNATURES = (b"RIFF", b"RF64", b"FORM", b"NIST", b"fLaC", b"OggS")
_MP3_PREROLL_SECONDS = 2
_DISCARD_BLOCK_FRAMES = 1 << 20
_HEADER_BYTES = 1024


class Decoder(Protocol):
    sample_rate: int
    frame_count: int
    channel_count: int

    def read_frames(self, start: int, end: int) -> Signal:
        """Return the frames from `start` to `end`, with shape (frames, channels)."""


class _SoundFileDecoder:
    def __init__(self, path: Path, file: soundfile.SoundFile) -> None:
        self._path = path
        self.sample_rate: int = file.samplerate
        self.frame_count: int = file.frames
        self.channel_count: int = file.channels

    def read_frames(self, start: int, end: int) -> Signal:
        try:
            with soundfile.SoundFile(self._path) as file:
                frames = _read_range(file, start, end)
                if file.format != "MP3" or not start:
                    return frames
                # An MP3 frame depends on earlier frames, which a seek skips. A preroll includes
                # them but rounds differently, so it is used only if the direct read was wrong.
                preroll = min(start, _MP3_PREROLL_SECONDS * self.sample_rate)
                prerolled = _read_range(file, start - preroll, end)[preroll:]
        except soundfile.LibsndfileError as error:
            name = self._path.name
            raise Skip(f"the audio file is corrupt: {name}: {error.error_string}") from None
        is_equal = prerolled.shape == frames.shape and np.allclose(prerolled, frames, atol=1e-5)
        return frames if is_equal else prerolled


def _read_range(file: soundfile.SoundFile, start: int, end: int) -> Signal:
    if file.seekable():
        file.seek(start)
    else:  # libsndfile decodes codecs such as GSM 06.10 and G.721 only from the first frame
        for position in range(0, start, _DISCARD_BLOCK_FRAMES):
            file.read(min(_DISCARD_BLOCK_FRAMES, start - position), dtype="int16")
    frames: Signal = file.read(end - start, dtype="float32", always_2d=True)
    return frames


def get_decoder(path: Path) -> Decoder:
    """Return a decoder for `path`. Raise `Skip` if the file is missing, truncated or corrupt."""
    if not path.is_file():
        raise Skip(f"the audio file is missing: {path.name}")
    try:
        return _create_decoder(path, get_file_state(path))
    except PermissionError:
        raise Skip(f"no permission to read the audio file: {path.name}") from None


@lru_cache(maxsize=4096)
def _create_decoder(path: Path, _file_state: object) -> Decoder:
    with path.open("rb") as raw:
        header = raw.read(_HEADER_BYTES)
    _reject_unsupported_header(path, header)
    demuxer = "nistsphere" if header.startswith(b"NIST") else ""  # libsndfile lacks shorten
    try:
        with soundfile.SoundFile(path) as file:
            decoder = _SoundFileDecoder(path, file)
            if file.format != "MP3" and has_exact_length(path, file):
                return decoder
            demuxer = "wav" if file.format in ("WAVEX", "RF64") else file.format.lower()
    except soundfile.LibsndfileError:
        pass  # FFmpeg decodes the file, or reports the error

    from probegen.io.audio import ffmpeg  # most corpora do not need PyAV

    if demuxer == "mp3" and ffmpeg.has_exact_mp3_length(path):
        return decoder
    return ffmpeg.FfmpegDecoder(path, demuxer)


def _reject_unsupported_header(path: Path, header: bytes) -> None:
    """Raise `Skip` for µ-law shorten, and for raw samples, which may resemble MP3 or AAC frames."""
    if header.startswith(b"NIST") and b"law,embedded-shorten" in header:
        raise Skip(
            f"the audio file is µ-law SPHERE with shorten compression, which is unsupported: "
            f"{path.name}. Convert it with `sph2pipe -f wav -p IN OUT.wav`"
        )
    suffix, has_header = path.suffix.lower(), header.startswith(_CONTAINER_SIGNATURES)
    # soundfile treats every .raw file as headerless.
    if suffix == ".raw" or (suffix == ".pcm" and not has_header):
        raise Skip(
            f"the audio file has no header, so its sample rate and format are unknown: {path.name}"
            ". Convert it, for example with `ffmpeg -f s16le -ar 16000 -ac 1 -i IN OUT.wav`"
        )
