"""Converting audio in memory (arrays, tensors and pydub segments) to probegen's samples."""

import io
from numbers import Real
from typing import Any

import numpy as np
import soundfile

from probegen.core.errors import Skip
from probegen.core.samples import Samples
from probegen.io.audio.files import encode_flac, to_mono_samples
from probegen.io.audio.levels import Signal

_MIN_RATE_HZ, _MAX_RATE_HZ = 1000, 768_000
_MAX_CHANNELS = 64


def convert_audio(audio: Any, rate: float | None) -> Samples:
    """Convert `audio` to mono 16 kHz samples. `rate` is optional for a pydub `AudioSegment`.

    Raises:
        Skip: The shape, the data type or `rate` is invalid.
    """
    return to_mono_samples(*_convert_to_frames(audio, rate), "the array")


def encode_array(audio: Any, rate: float | None) -> bytes:
    """Return `audio` as a file. Several channels are preserved, so that one can be selected."""
    channels, rate = _convert_to_frames(audio, rate)
    if channels.shape[1] == 1:
        return encode_flac(to_mono_samples(channels, rate, "the array"))
    buffer = io.BytesIO()
    # The AU header has no timestamp, unlike that of a float WAV file, so the digest is stable.
    soundfile.write(buffer, channels, round(rate), format="AU", subtype="FLOAT")
    return buffer.getvalue()


def _convert_to_frames(audio: Any, rate: float | None) -> tuple[Signal, float]:
    """Return `audio` with shape (frames, channels), and its sample rate."""
    if hasattr(audio, "get_array_of_samples"):
        if rate not in (None, audio.frame_rate):
            raise Skip(f"rate={rate} differs from the segment's frame_rate, {audio.frame_rate}")
        frames = np.array(audio.get_array_of_samples()).reshape(-1, audio.channels)
        audio, rate = frames / audio.max_possible_amplitude, audio.frame_rate
    elif hasattr(audio, "detach"):  # a tensor may be on a GPU, need gradients, or be bfloat16
        tensor = audio.detach().cpu()
        audio = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    try:
        array = np.asarray(audio)
    except ValueError:
        raise Skip("the channels of the array differ in length") from None
    if isinstance(audio, list) and array.dtype.kind == "i" and (array.astype("i2") == array).all():
        array = array.astype(np.int16)  # a list, as in a Parquet row, has no integer width
    if not isinstance(rate, Real) or not _MIN_RATE_HZ <= rate <= _MAX_RATE_HZ:
        raise Skip(
            f"invalid rate={rate}: expected a sample rate of {_MIN_RATE_HZ} Hz or more, up to "
            f"{_MAX_RATE_HZ} Hz"
        )
    if array.ndim not in (1, 2) or not array.size or array.dtype.char not in "hefd":
        raise Skip(
            "expected floats or 16-bit integers in one or two dimensions, but got "
            f"{array.dtype} with shape {array.shape}"
        )
    channels = array.reshape(len(array), -1) / (32768 if array.dtype == np.int16 else 1)
    channels = channels if len(channels) > channels.shape[1] else channels.T
    if channels.shape[1] > _MAX_CHANNELS:
        raise Skip(f"expected at most {_MAX_CHANNELS} channels, but got shape {array.shape}")
    return channels.astype(np.float32), float(rate)
