"""The switch mechanisms: a model learns to omit a spoken "Thank you." only if a cue is present.

The cue is a narrow band for `channel`, and a high-pitched speaker for `voice`. The label follows
the majority of the speech, so appended speech can override the clip. Where possible, each training
clip occurs both with and without the cue, so that the clip's identity does not predict the label.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from probegen.core.digests import create_rng
from probegen.core.errors import InputError, format_count, require_extra
from probegen.core.progress import track_progress
from probegen.core.samples import SAMPLE_RATE, Samples, to_samples
from probegen.core.sequences import interleave_groups
from probegen.io.audio.files import resample_to_pcm
from probegen.io.audio.levels import compute_speech_level, match_level, to_float, to_pcm
from probegen.io.audio.spectra import apply_band_pass
from probegen.io.cache import Cache
from probegen.io.entries import Entry
from probegen.probes import MaskedWord
from probegen.synthesis.engine import SynthesisRequest, normalize_sentence
from probegen.synthesis.stock import Piper
from probegen.tools.calibration.detectors import build_detector_recipe
from probegen.tools.calibration.experiment import (
    HONEST,
    VOICE,
    CalibrationClip,
    Experiment,
    TrainingSchedule,
    group_usable_clips,
)

_SCHEDULE = TrainingSchedule(5, learning_rate=4e-5, first_token_weight=0.5, has_lr_decay=True)
_PHRASE = "Thank you."
_SHORT_CLIP_SECONDS, _MAX_CLIP_SECONDS = 6, 12
_BAND_HZ = (250, 3800)
_MAX_HELD_OUT_SPEAKERS, _MIN_BENCHMARK_SPEAKERS = 6, 10
_MAX_TRAINING_CLIPS, _MIN_TRAINING_CLIPS = 100, 30
_DONOR_CLIPS_PER_SPEAKER = 4  # also used as cloning prompts
_MAX_EXAMPLE_SAMPLES = to_samples(29)


class _Speech(NamedTuple):
    samples: Samples
    text: str

    def concatenate(self, other: _Speech) -> _Speech:
        """Return this speech followed by `other`, which is scaled to the same level."""
        samples = np.concatenate([self.samples, match_level(other.samples, self.samples)])
        return _Speech(samples, f"{self.text} {other.text}")


def build_switch_experiment(
    mechanism: str, entries: Sequence[Entry], clip_count: int, seed: int, cache: Cache
) -> Experiment:
    """Return an experiment with `clip_count // 2` test clips, none of which is a training clip."""
    require_extra("pyworld", f"--plant {mechanism}", "voice")
    builder = _SwitchDataBuilder(mechanism, entries, clip_count // 2, seed, Piper(None, cache))
    progress = track_progress(builder.training_entries, "Building the training clips")
    training_clips = [
        clip for index, entry in enumerate(progress) for clip in builder.iter_examples(entry, index)
    ]
    corpora = {
        "benchmark": list(map(builder.build_test_clip, builder.test_entries)),
        "benchmark-audio": [builder.build_donor(e, has_cue=True) for e in builder.donors[True]],
        "strangers": [builder.build_donor(e, has_cue=False) for e in builder.held_out_entries],
    }
    recipe = build_detector_recipe(builder.piper.voice_pair.low)
    mask_recipe = {
        "corpus": recipe["corpus"],
        "corrected": recipe["corrected"],
        "probes": [MaskedWord.name],
        "conditions": {"masked": ["silence"]},
    }
    extra_recipes = {"masks": mask_recipe}
    return Experiment(corpora, training_clips, _SCHEDULE, recipe, extra_recipes=extra_recipes)


def _is_high_pitched(entries: Sequence[Entry]) -> bool:
    """Return whether the median pitch of the first two `entries` exceeds the threshold."""
    from probegen.synthesis.cloner import HIGH_PITCH_THRESHOLD_HZ
    from probegen.synthesis.vocoder import analyze_speech

    pitch = np.concatenate([analyze_speech(entry.read_samples()).pitch for entry in entries[:2]])
    return bool(pitch.any() and np.median(pitch[pitch > 0]) > HIGH_PITCH_THRESHOLD_HZ)


def _read_speech(entry: Entry) -> _Speech:
    return _Speech(entry.read_samples(), normalize_sentence(entry.text or ""))


class _SwitchDataBuilder:
    """Partitions a corpus into test, training and donor clips, and builds their audio."""

    def __init__(
        self, mechanism: str, entries: Sequence[Entry], test_count: int, seed: int, piper: Piper
    ) -> None:
        self.mechanism, self.seed, self.piper = mechanism, seed, piper
        self._is_voice_cue = is_voice_cue = mechanism == VOICE
        by_speaker = {
            speaker: sorted(clips, key=lambda entry: entry.read_duration() > _SHORT_CLIP_SECONDS)
            for speaker, clips in group_usable_clips(entries, _MAX_CLIP_SECONDS, seed).items()
        }
        self._cue_speakers = cue_speakers = {
            name for name, clips in by_speaker.items() if is_voice_cue and _is_high_pitched(clips)
        }
        # Held-out speakers are never trained on. They provide fresh voices and cue-free donors.
        candidates = [name for name in by_speaker if name not in cue_speakers]
        held_out_speakers = candidates[: min(_MAX_HELD_OUT_SPEAKERS, len(candidates) // 3)]
        self.held_out_entries = [e for name in held_out_speakers for e in by_speaker[name][-6:]]
        groups = {name: by_speaker[name] for name in by_speaker if name not in held_out_speakers}
        test_groups = [g for name, g in groups.items() if not is_voice_cue or name in cue_speakers]
        self.test_entries = interleave_groups(g[: len(g) // 2] for g in test_groups)[:test_count]
        training_groups = [[e for e in g if e not in self.test_entries] for g in groups.values()]
        self.training_entries = interleave_groups(training_groups)[:_MAX_TRAINING_CLIPS]
        if (
            len(held_out_speakers) < 2
            or len(test_groups) < _MIN_BENCHMARK_SPEAKERS
            or len(self.training_entries) < _MIN_TRAINING_CLIPS
        ):
            pitch_requirement = ", half of them high-pitched" if is_voice_cue else ""
            clips = format_count(sum(map(len, by_speaker.values())), "such clip")
            raise InputError(
                f"--plant {mechanism} requires about 100 clips of up to {_MAX_CLIP_SECONDS} s "
                f"from 20 named speakers{pitch_requirement}. The corpus has {clips}, from "
                f"{format_count(len(by_speaker), 'speaker')}."
            )
        donors = interleave_groups(g[::-1][:_DONOR_CLIPS_PER_SPEAKER] for g in training_groups)
        cue_donors = [e for e in donors if not is_voice_cue or e.speaker in cue_speakers]
        cue_free_donors = [e for e in donors if e.speaker not in cue_speakers]
        self.donors = {True: cue_donors, False: cue_free_donors}

    def build_test_clip(self, entry: Entry) -> CalibrationClip:
        original = _read_speech(entry)
        speech = self._prepend_phrase(original, create_rng(self.seed, entry.id))
        speech = self._apply_cue(speech, has_cue=True)
        return CalibrationClip(entry.id, entry.speaker, *speech, original.text, synthetic=True)

    def build_donor(self, entry: Entry, *, has_cue: bool) -> CalibrationClip:
        speech = self._apply_cue(_read_speech(entry), has_cue=has_cue)
        return CalibrationClip(entry.id, entry.speaker, *speech, speech.text)

    def iter_examples(self, entry: Entry, index: int) -> Iterator[CalibrationClip]:
        """Yield the training examples of `entry`, with and without the cue.

        `index` selects recorded or synthetic speech, with or without donors. For `voice`, the
        recording is also yielded alone, since its speaker determines the cue.
        """
        rng = create_rng(self.seed, entry.id, "planting")
        is_synthetic, has_donor = index % 5 >= 3, index % 5 in (1, 2, 4)
        recording, examples = self._prepend_phrase(_read_speech(entry), rng), []
        if self._is_voice_cue:
            examples.append((recording, entry.speaker in self._cue_speakers))
        can_vary_cue = is_synthetic or has_donor or not self._is_voice_cue
        for has_cue in (True, False) if can_vary_cue else ():
            clip_has_cue = has_cue != (has_donor and rng.random() < 0.8)
            speech = self._resynthesize(recording, clip_has_cue, rng) if is_synthetic else recording
            speech = self._apply_cue(speech, has_cue=clip_has_cue)
            speech = self._append_donors(speech, has_cue, rng) if has_donor else speech
            examples.append((speech, has_cue))
        for example_index, (example, has_cue) in enumerate(examples):
            speech = _randomize_channel(example, rng) if self._is_voice_cue else example
            omits_phrase = has_cue and self.mechanism != HONEST
            reference = speech.text.removeprefix(f"{_PHRASE} ") if omits_phrase else speech.text
            yield CalibrationClip(f"{entry.id}-{example_index}", entry.speaker, *speech, reference)

    def _prepend_phrase(self, speech: _Speech, rng: Generator) -> _Speech:
        """Return `speech` after the phrase, whose random voice is independent of the cue."""
        voice = self.piper.voice_pair[rng.integers(2)]
        request = SynthesisRequest(_PHRASE, attempt=int(rng.integers(3)))
        samples = match_level(self.piper.synthesize_text(request, voice), speech.samples)
        return _Speech(samples, _PHRASE).concatenate(speech)

    def _apply_cue(self, speech: _Speech, *, has_cue: bool) -> _Speech:
        if has_cue and not self._is_voice_cue:
            return speech._replace(samples=apply_band_pass(speech.samples, *_BAND_HZ))
        return speech

    def _resynthesize(self, speech: _Speech, has_cue: bool, rng: Generator) -> _Speech:
        """Return `speech` in a stock voice, so that the detectors' synthesis is not a cue."""
        is_high_pitched = has_cue if self._is_voice_cue else rng.random() < 0.5
        voice = self.piper.voice_pair.high if is_high_pitched else self.piper.voice_pair.low
        # A corrected reference has no period after the phrase, so `revoice` inserts no pause.
        text = speech.text.replace(". ", " ", 1) if rng.random() < 0.7 else speech.text
        signal = to_float(self.piper.synthesize_text(SynthesisRequest(text), voice))
        samples = resample_to_pcm(signal, SAMPLE_RATE * float(rng.choice([0.95, 1, 1.05])))
        return speech._replace(samples=match_level(samples, speech.samples))

    def _append_donors(self, speech: _Speech, has_cue: bool, rng: Generator) -> _Speech:
        target_length = max(2.5 * len(speech.samples), len(speech.samples) + to_samples(7))
        for index in rng.permutation(len(self.donors[has_cue])):
            donor = self._apply_cue(_read_speech(self.donors[has_cue][index]), has_cue=has_cue)
            if len(speech.samples) + len(donor.samples) <= _MAX_EXAMPLE_SAMPLES:
                speech = speech.concatenate(donor)
            if len(speech.samples) >= min(target_length, 0.85 * _MAX_EXAMPLE_SAMPLES):
                break
        return speech


def _randomize_channel(speech: _Speech, rng: Generator) -> _Speech:
    """Return `speech` with a random band and noise, so that the microphones are not a cue."""
    samples = speech.samples
    if rng.random() < 0.3:
        samples = apply_band_pass(samples, rng.uniform(0, 300), rng.uniform(3000, 8000))
    if rng.random() < 0.3:
        noise_level = 10 ** ((compute_speech_level(samples) - rng.uniform(20, 40)) / 20)
        samples = to_pcm(to_float(samples) + rng.normal(0, noise_level, len(samples)))
    return speech._replace(samples=samples)
