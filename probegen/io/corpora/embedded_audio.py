"""Storing audio that is embedded in a table or an archive as a file in the cache."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from probegen.core.digests import digest_bytes
from probegen.io.audio.arrays import encode_array
from probegen.io.cache import Cache

RATE_COLUMNS = ("sampling_rate", "sample_rate", "rate", "sr")


def encode_embedded_audio(fields: Mapping[str, Any], cells: Mapping[str, Any]) -> bytes | None:
    """Return the audio file in the `bytes` or `array` of `fields`, or None if it has neither.

    The sample rate of an array is in `fields` or in the row's `cells`. Raise `Skip` if the array
    or the rate is invalid.
    """
    if isinstance(data := fields.get("bytes"), bytes | bytearray):
        return bytes(data)
    if fields.get("array") is None:
        return None
    rates = (source.get(name) for source in (fields, cells) for name in RATE_COLUMNS)
    return encode_array(fields["array"], next(filter(None, rates), None))


def store_audio(data: bytes, cache: Cache) -> Path:
    if cache.get_blob(key := digest_bytes(data)) is None:
        cache.put_blob(data)
    return cache.get_path("blobs", key)
