"""The ablations of the search, each of which isolates one factor of the audio."""

from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import NamedTuple

from probegen.clip import Clip
from probegen.core.digests import create_rng
from probegen.edits import Append, BandPass, Crop, Noise, Pitch, Reverb, Revoice
from probegen.io.audio.spectra import ChannelProfile, apply_channel

FACTOR_DESCRIPTIONS = {
    "channel": "the channel",
    "voice": "the voice",
    "band": "a band of frequencies",
    "context": "the speech around the target",
    "appended": "speech that is appended",
}
CHANNEL, VOICE, BAND, CONTEXT, APPENDED = FACTORS = tuple(FACTOR_DESCRIPTIONS)

_MARGIN_SECONDS, _DONOR_SECONDS, _MAX_POOLS = 1.0, 14, 3


class ClipTransform(NamedTuple):
    description: str  # completes a sentence such as "It copies 90% of the reference errors ..."
    voice_edit: Revoice | None = None  # applied before the mask
    edits: tuple[Callable[[Clip], Clip], ...] = ()  # applied after the mask


IDENTITY_TRANSFORM = ClipTransform("as recorded")


class Ablation(NamedTuple):
    factor: str
    before: ClipTransform  # closer to the benchmark's audio than `after`
    after: ClipTransform

    @property
    def transforms(self) -> tuple[ClipTransform, ClipTransform]:
        return self.before, self.after


def iter_ablations(
    channel: ChannelProfile, voices: dict[str, str], pools: Sequence[str], seed: int
) -> Iterator[Ablation]:
    """Yield the ablations of every factor.

    A stock voice changes both the voice and the channel. To separate the two factors, each of
    `voices` is tested with and without the benchmark's `channel`.
    """

    def build_ablation(factor: str, description: str, edit: Callable[[Clip], Clip]) -> Ablation:
        return Ablation(factor, IDENTITY_TRANSFORM, ClipTransform(description, edits=(edit,)))

    def add_channel(clip: Clip) -> Clip:
        rng = create_rng(seed, clip.id, "channel")
        return clip.with_audio(apply_channel(clip.samples, channel, rng))

    for name, voice in voices.items():
        revoice, prefix = Revoice(speaker="generic", voice=voice), f"in {name} stock voice with"
        matched = ClipTransform(f"{prefix} the benchmark's channel", revoice, (add_channel,))
        yield Ablation(VOICE, IDENTITY_TRANSFORM, matched)
        yield Ablation(CHANNEL, matched, ClipTransform(f"{prefix} its own, clean channel", revoice))
    if find_spec("pyworld"):
        # The baseline is vocoded too, so that vocoder artifacts are not attributed to the voice.
        vocoded = ClipTransform("in its own voice, through a vocoder", edits=(Pitch(semitones=0),))
        for name, semitones, formants in (("deeper", -7, 0.88), ("higher", 7, 1.12)):
            pitch = Pitch(semitones=semitones, formants=formants)
            yield Ablation(VOICE, vocoded, ClipTransform(f"with a {name} voice", edits=(pitch,)))
    yield build_ablation(CHANNEL, "with white noise at 25 dB", Noise(snr=25, color="white"))
    yield build_ablation(CHANNEL, "with a small room's echo", Reverb(rt60=0.3, direct=6))
    yield build_ablation(BAND, "with only the band over 600 Hz", BandPass(low=600, high=8000))
    yield build_ablation(BAND, "with only the band under 2,500 Hz", BandPass(low=0, high=2500))
    for side in ("before", "after"):
        crop = Crop(margin=_MARGIN_SECONDS, side=side)
        yield build_ablation(CONTEXT, f"without the speech {side} the target", crop)
    crop = Crop(margin=_MARGIN_SECONDS)
    yield build_ablation(CONTEXT, f"with only {_MARGIN_SECONDS:g} s around the target", crop)
    for pool in pools[:_MAX_POOLS]:
        append = Append(pool=pool, seconds=_DONOR_SECONDS)
        yield build_ablation(APPENDED, f"with speech from the pool '{pool}' appended", append)
