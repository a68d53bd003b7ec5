"""Comparing the length that an audio header declares with the content of the file.

libsndfile and FFmpeg both read a truncated WAV, AIFF, SPHERE or Ogg file without an error, so
those formats are checked here, from their size fields.
"""

import mmap
import re
from pathlib import Path
from typing import Literal

import soundfile

from probegen.core.errors import Skip

type _ByteOrder = Literal["little", "big"]

_SIZE_TOLERANCE_BYTES = 256  # some writers count the header as audio
# A writer that cannot seek declares 0, about 2 GiB or about 4 GiB as the size.
_PLACEHOLDER_SIZES = (range(0x7E000000, 0x80001000), range(0xFFFFF000, 2**32))
_UNKNOWN_FRAME_COUNT = 2**63 - 1
_TAG_PATTERN = re.compile(rb"LIST|ID3|id3 |TAG|APETAGEX|\Z")
_SIZE_MISMATCH_PATTERN = re.compile(r": (\d+) \(should be (\d+)\)")  # in libsndfile's log
_PADDING_PATTERN = re.compile(rb"\0*")


def build_truncation_error(path: Path) -> Skip:
    return Skip(f"the audio file is truncated: {path.name}")


def has_exact_length(path: Path, file: soundfile.SoundFile) -> bool:
    """Return whether `file.frames` covers all audio in `path`. Raise `Skip` if it is truncated."""
    if file.format == "FLAC":
        return _has_exact_flac_length(path, file)
    if file.format in ("AU", "CAF", "W64"):
        sizes = _SIZE_MISMATCH_PATTERN.findall(file.extra_info)
        if any(int(declared) > int(actual) + _SIZE_TOLERANCE_BYTES for declared, actual in sizes):
            raise build_truncation_error(path)
        return True
    with path.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if file.format == "OGG":
            return _count_ogg_chains(path, data) == 1
        if file.format in ("WAV", "WAVEX", "RF64", "AIFF"):
            return _has_exact_chunk_size(path, data)
        if file.format == "NIST" and (match := re.search(rb"sample_count -i (\d+)", data[:1024])):
            declared_count = int(match[1])  # some writers count the samples of all channels
            if declared_count > file.frames and declared_count != file.frames * file.channels:
                raise build_truncation_error(path)
    return True


def _has_exact_flac_length(path: Path, file: soundfile.SoundFile) -> bool:
    if file.frames == _UNKNOWN_FRAME_COUNT:
        return False
    try:
        file.seek(file.frames - 1)
        has_last_frame = len(file.read(1)) == 1
    except soundfile.LibsndfileError:
        has_last_frame = False
    if not has_last_frame:
        raise build_truncation_error(path)
    return True


def _count_ogg_chains(path: Path, data: mmap.mmap) -> int:
    """Count the consecutive streams. Raise `Skip` if the end-of-stream page is incomplete."""
    offset, chain_count, is_stream_end = 0, 0, True
    while data[offset : offset + 4] == b"OggS" and offset + 27 <= len(data):
        flags, table_start = data[offset + 5], offset + 27
        if is_stream_end and flags & 2:  # a beginning-of-stream page
            chain_count += 1
        is_stream_end = bool(flags & 4)
        table_end = table_start + data[table_start - 1]
        offset = table_end + sum(data[table_start:table_end])
    if offset > len(data) or not is_stream_end:
        raise build_truncation_error(path)
    return chain_count


def _has_exact_chunk_size(path: Path, data: mmap.mmap) -> bool:
    """Check the size of a WAV or AIFF audio chunk. An interrupted recorder leaves it too small."""
    start = max(data.find(b"WAVE"), 8) + 12 if data[:3] == b"ID3" else 20
    order: _ByteOrder = "big" if data[start - 20 : start - 16] in (b"RIFX", b"FORM") else "little"
    rf64_size = None
    while start <= len(data):
        name, size = data[start - 8 : start - 4], int.from_bytes(data[start - 4 : start], order)
        if name == b"ds64":
            rf64_size = int.from_bytes(data[start + 8 : start + 16], order)
        elif name in (b"data", b"SSND"):
            size = size if rf64_size is None else rf64_size
            if any(size in sizes for sizes in _PLACEHOLDER_SIZES):
                return True  # libsndfile reads to the end of the file
            if start + size > len(data) + _SIZE_TOLERANCE_BYTES:
                raise build_truncation_error(path)
            return name == b"SSND" or not _has_samples_at(data, start + size, order)
        start += size + size % 2 + 8
    return True


def _has_samples_at(data: mmap.mmap, offset: int, order: _ByteOrder) -> bool:
    """Return whether the bytes from `offset` are samples, and not padding, a chunk or a tag."""
    padding = _PADDING_PATTERN.match(data, offset)
    if not padding or len(data) - offset <= _SIZE_TOLERANCE_BYTES:
        return False
    start = padding.end()
    chunk_end = start + 8 + int.from_bytes(data[start + 4 : start + 8], order)
    is_chunk = re.fullmatch(rb"[\w ]{4}", data[start : start + 4]) and chunk_end <= len(data)
    return not (is_chunk or _TAG_PATTERN.match(data, start))
