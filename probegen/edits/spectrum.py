"""Edits of a clip's spectrum: band-pass filtering, pitch shifting and channel transfer."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from probegen.clip import Clip
from probegen.core.errors import require_extra
from probegen.core.samples import SAMPLE_RATE
from probegen.edits.base import SignalEdit
from probegen.edits.resources import Resources
from probegen.io.audio.levels import match_level

_NYQUIST_HZ = SAMPLE_RATE / 2


class BandPass(SignalEdit):
    """Keep the frequencies from `low` to `high`. The default is the telephone band."""

    name = "bandpass"
    summary_template = "only the band from {low:g} to {high:g} Hz"

    low: float = Field(default=300, ge=0, lt=_NYQUIST_HZ, description="In Hz; 0 for no cutoff")
    high: float = Field(default=3400, gt=0, le=_NYQUIST_HZ, description="In Hz; 8000 for no cutoff")

    @model_validator(mode="after")
    def _validate_band(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"`low` ({self.low:g}) must be less than `high` ({self.high:g})")
        return self

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        from probegen.io.audio.spectra import apply_band_pass

        return clip.with_audio(apply_band_pass(clip.samples, self.low, self.high))


class Pitch(SignalEdit):
    """Shift the pitch by `semitones` with the WORLD vocoder. The timing is unchanged."""

    name = "pitch"
    summary_template = "its pitch moved by {semitones:g} semitones"
    version = 2

    semitones: float = Field(ge=-12, le=12)
    formants: float = Field(default=1, ge=0.75, le=1.3, description="The formant frequency factor")

    def fingerprint_inputs(self, resources: Resources) -> object:
        require_extra("pyworld", "The edit `pitch`", "voice")
        return None

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        self.fingerprint_inputs(resources)
        from probegen.synthesis import vocoder

        frames = vocoder.analyze_speech(clip.samples)
        pitch = frames.pitch * 2 ** (self.semitones / 12)
        cepstra = frames.cepstra @ vocoder.build_formant_warp(self.formants)
        shifted = vocoder.synthesize_speech(frames, pitch, cepstra)
        shifted = np.pad(shifted, (0, len(clip.samples) - len(shifted)))
        return clip.with_audio(match_level(shifted, clip.samples))


class Rechannel(SignalEdit):
    """Apply the mean spectrum and the noise floor of the recordings in `pool`."""

    name = "rechannel"
    summary_template = "the spectrum and the noise floor of the pool '{pool}'"

    pool: str

    def list_pool_names(self) -> list[str]:
        return [self.pool]

    def fingerprint_inputs(self, resources: Resources) -> object:
        return resources.get_pool(self.pool).audio_digest

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        from probegen.io.audio.spectra import apply_channel

        channel, rng = resources.get_pool(self.pool).channel, resources.random(clip, self.name)
        return clip.with_audio(apply_channel(clip.samples, channel, rng))
