"""Edits that simulate a recording channel. All of them preserve the word alignment."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from probegen.clip import Clip
from probegen.core.digests import digest_file
from probegen.core.errors import InputError, Skip
from probegen.core.samples import SAMPLE_RATE, to_samples
from probegen.core.settings import RecipePath
from probegen.core.transcript import Target
from probegen.edits.base import SignalEdit
from probegen.edits.resources import Resources
from probegen.io.audio.files import decode_audio, encode_audio, read_audio, resample_to_pcm
from probegen.io.audio.levels import (
    Signal,
    apply_gain,
    compute_speech_level,
    match_level,
    remove_dc_offset,
    to_float,
    to_pcm,
)

# The container, the codec, and libsndfile's minimum and maximum bit rate in kbit/s at 16 kHz.
_CODECS = {"mp3": ("MP3", "MPEG_LAYER_III", 8, 160), "opus": ("OGG", "OPUS", 6, 256)}
_MAX_CODEC_DELAY_SAMPLES = to_samples(0.2)


class Noise(SignalEdit):
    """Mix in generated noise, or recorded noise from `pool`."""

    name = "noise"
    summary_template = "noise at a signal-to-noise ratio of {snr:g} dB"
    version = 2

    snr: float = Field(default=10, ge=-30, le=100, description="In dB, relative to active speech")
    color: Literal["white", "pink", "brown"] = "pink"
    pool: str | None = Field(default=None, description="Recorded noise, instead of generated noise")

    def list_pool_names(self) -> list[str]:
        return [self.pool] if self.pool else []

    def fingerprint_inputs(self, resources: Resources) -> object:
        return self.pool and resources.get_pool(self.pool).audio_digest

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        get_noise = self._sample_pool_noise if self.pool else self._generate_noise
        noise, source = get_noise(clip, resources)
        target_rms = 10 ** ((compute_speech_level(clip.samples) - self.snr) / 20)
        mixed = to_pcm(clip.audio + noise * (target_rms / np.sqrt(np.mean(noise**2))))
        return clip.with_audio(mixed).add_edit_record(self.name, snr=self.snr, source=source)

    def _generate_noise(self, clip: Clip, resources: Resources) -> tuple[Signal, str]:
        sample_count = len(clip.samples)
        spectrum = np.fft.rfft(resources.random(clip, self.name).normal(size=sample_count))
        frequencies = np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE)
        slope = {"white": 0, "pink": 0.5, "brown": 1}[self.color]
        # Components below 50 Hz would dominate the noise power without masking any speech.
        spectrum = spectrum * (frequencies >= 50) / np.maximum(frequencies, 50) ** slope
        return np.fft.irfft(spectrum, sample_count).astype(np.float32), self.color

    def _sample_pool_noise(self, clip: Clip, resources: Resources) -> tuple[Signal, str]:
        assert self.pool
        rng = resources.random(clip, self.name, self.pool)
        for entry_id, samples in resources.get_pool(self.pool).iter_noise_recordings(clip, rng):
            rotated = np.roll(to_float(samples), -rng.integers(len(samples)))
            # A DC offset that is small in the whole recording can dominate a quiet segment.
            noise = remove_dc_offset(np.resize(rotated, len(clip.samples)))
            if noise.any():
                return noise, entry_id
        raise Skip(f"the pool '{self.pool}' has no usable noise for this clip")


class Reverb(SignalEdit):
    """Convolve the audio with a measured or simulated room impulse response."""

    name = "reverb"
    summary_template = "reverberation"
    version = 2

    rt60: float = Field(default=0.5, gt=0, le=10, description="Seconds for a decay of 60 dB")
    direct: float = Field(default=0, ge=-30, le=30, description="Direct-to-reverberant ratio in dB")
    impulse: RecipePath | None = Field(default=None, description="A measured impulse response")

    @model_validator(mode="after")
    def _validate_impulse_path(self) -> Self:
        if self.impulse and not self.impulse.is_file():
            raise ValueError(f"the `impulse` file {self.impulse} does not exist")
        return self

    def fingerprint_inputs(self, resources: Resources) -> object:
        return self.impulse and digest_file(self.impulse)

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        from scipy.signal import fftconvolve

        response = self._get_impulse_response(clip, resources)
        delay = int(np.abs(response).argmax())  # removed, so that the word times remain valid
        reverberant = to_pcm(fftconvolve(clip.audio, response)[delay : delay + len(clip.samples)])
        return clip.with_audio(match_level(reverberant, clip.samples))

    def _get_impulse_response(self, clip: Clip, resources: Resources) -> Signal:
        if self.impulse:
            try:
                # The mean of an impulse response is part of the response, not a DC offset.
                measured = to_float(read_audio(self.impulse, duration=10, channel=0, keep_dc=True))
            except Skip as error:
                raise InputError(f"Cannot read the `impulse` file: {error}.") from None
            if not measured.any():
                raise InputError(f"The impulse response {self.impulse} is silent.")
            return np.asarray(measured / np.linalg.norm(measured), np.float32)
        # Polack's model of a diffuse room is noise with an exponential decay.
        time = np.arange(1, to_samples(self.rt60) + 2) / SAMPLE_RATE
        noise = resources.random(clip, self.name).normal(size=len(time))
        tail = noise * 10 ** (-3 * time / self.rt60)
        tail = np.clip(tail * 10 ** (-self.direct / 20) / np.linalg.norm(tail), -0.99, 0.99)
        return np.asarray(np.concatenate([[1], tail]), np.float32)


class Codec(SignalEdit):
    """Encode and decode the audio with a lossy codec."""

    name = "codec"
    summary_template = "{format} coding at {bitrate:g} kbit/s"

    format: Literal["mp3", "opus"] = "mp3"
    bitrate: float = Field(default=16, ge=8, le=160, description="In kbit/s")

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        from scipy.signal import correlate

        container, codec, min_bitrate, max_bitrate = _CODECS[self.format]
        compression = min(0.9999, (max_bitrate - self.bitrate) / (max_bitrate - min_bitrate))
        mode = {"bitrate_mode": "CONSTANT"} if self.format == "mp3" else {}
        data = encode_audio(clip.samples, container, codec, compression_level=compression, **mode)
        length, padded_length = len(clip.samples), len(clip.samples) + _MAX_CODEC_DELAY_SAMPLES
        decoded = np.pad(decode_audio(data), (0, padded_length))[:padded_length]
        # At a low bit rate, an MP3 frame is too small for the header with the encoder delay.
        delay = int(correlate(to_float(decoded), clip.audio, "valid", "fft").argmax())
        kbps = round(len(data) * 8 * SAMPLE_RATE / length / 1000, 1)
        edited = clip.with_audio(decoded[delay : delay + length])
        return edited.add_edit_record(self.name, kbps=kbps)


class Gain(SignalEdit):
    """Change the level by `db` decibels."""

    name = "gain"
    summary_template = "a gain of {db:g} dB"

    db: float = Field(ge=-60, le=40)

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        samples = apply_gain(clip.samples, self.db)
        return clip.with_audio(samples).add_edit_record(self.name, db=self.db)


class Speed(SignalEdit):
    """Change the speed by `factor`. The pitch changes too, as in Kaldi's speed perturbation."""

    name = "speed"
    summary_template = "{factor:g} times its speed"

    factor: float = Field(ge=0.5, le=2)

    def estimate_duration(self, seconds: float, target: Target | None) -> float:
        return seconds / self.factor

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        samples = resample_to_pcm(clip.audio, SAMPLE_RATE * self.factor)
        return clip.with_audio(samples).add_edit_record(self.name, factor=self.factor)
