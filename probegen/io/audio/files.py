"""Reading audio files as mono 16 kHz samples, and encoding those samples."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from probegen.core.errors import Skip
from probegen.core.samples import SAMPLE_RATE, Samples
from probegen.io.audio.decoders import get_decoder
from probegen.io.audio.levels import Signal, remove_dc_offset, to_float, to_pcm

# In a directory, a file in a secondary format is ignored if it has a copy in a primary format.
SECONDARY_AUDIO_SUFFIXES = frozenset(
    ".pcm .raw .au .snd .caf .w64 .rf64 .aifc .nist .m4b .mov .3gp .mka .mkv".split()
)
AUDIO_SUFFIXES = SECONDARY_AUDIO_SUFFIXES.union(
    ".wav .flac .mp3 .ogg .oga .opus .aif .aiff .sph .m4a .mp4 .webm .aac".split()
)
_MIN_MIX_POWER_RATIO = 0.25  # relative to the power of the mean of uncorrelated channels


def read_audio_duration(path: Path) -> float:
    decoder = get_decoder(path)
    return decoder.frame_count / decoder.sample_rate


def read_audio(
    path: Path,
    offset: float = 0.0,
    duration: float | None = None,
    channel: int | None = None,
    *,
    keep_dc: bool = False,
) -> Samples:
    """Read `duration` seconds of `path` from `offset`. Raise `Skip` if the file is unusable.

    The channels are mixed unless `channel` selects one.
    """
    decoder = get_decoder(path)
    rate, end = decoder.sample_rate, decoder.frame_count
    start = round(offset * rate)
    if duration is not None:
        end = min(end, start + round(duration * rate))
    if end <= start or not len(channels := decoder.read_frames(start, end)):
        raise Skip(f"the audio is empty: {path.name}")
    if channel is not None:
        if channel >= channels.shape[1]:
            raise Skip(f"{path.name} has no channel {channel}")
        channels = channels[:, channel : channel + 1]
    return to_mono_samples(channels, rate, path.name, keep_dc=keep_dc)


def to_mono_samples(channels: Signal, rate: float, name: str, *, keep_dc: bool = False) -> Samples:
    """Mix and resample `channels`, of shape (frames, channels). `name` is used in errors."""
    if not np.isfinite(channels).all():
        raise Skip(f"the audio is corrupt: {name} has non-finite samples (NaN or inf)")
    signal = _mix_channels(channels)
    return resample_to_pcm(signal if keep_dc else remove_dc_offset(signal), rate)


def _mix_channels(channels: Signal) -> Signal:
    """Return the mean of `channels`, or the loudest channel if opposite phases would cancel."""
    mean: Signal = channels.mean(axis=1)
    if channels.shape[1] == 1:
        return mean
    powers = channels.var(axis=0, dtype=np.float64)
    is_cancelled = mean.var() < _MIN_MIX_POWER_RATIO * powers.mean() / len(powers)
    return channels[:, powers.argmax()] if is_cancelled else mean


def resample_to_pcm(signal: NDArray[np.floating], rate: float) -> Samples:
    return to_pcm(signal if rate == SAMPLE_RATE else soxr.resample(signal, rate, SAMPLE_RATE))


def encode_audio(samples: Samples, container: str, codec: str = "PCM_16", **options: Any) -> bytes:
    buffer = io.BytesIO()
    signal = samples if codec == "PCM_16" else to_float(samples)
    soundfile.write(buffer, signal, SAMPLE_RATE, format=container, subtype=codec, **options)
    return buffer.getvalue()


def encode_flac(samples: Samples) -> bytes:
    return encode_audio(samples, "FLAC")


def encode_wav(samples: Samples) -> bytes:
    return encode_audio(samples, "WAV")


def decode_audio(data: bytes) -> Samples:
    signal, rate = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)
    return resample_to_pcm(signal.mean(axis=1), rate)
