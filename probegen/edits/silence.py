"""The masking edits, and the audit which verifies that a masked target is inaudible."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from probegen.alignment.leak_detection import Leak
from probegen.alignment.repeat_detection import find_repeat
from probegen.clip import Clip
from probegen.core.digests import compute_digest, digest_bytes
from probegen.core.errors import Skip
from probegen.core.records import EditRecord
from probegen.core.samples import Samples, Word, to_samples, to_seconds
from probegen.core.transcript import Span
from probegen.edits.base import Edit, merge_spans
from probegen.edits.resources import Resources
from probegen.io.audio.levels import (
    FRAME_SAMPLES,
    compute_frame_levels,
    compute_speech_level,
    to_pcm,
)
from probegen.probes.masked.probe import get_invalid_mask_reason

_PAUSE_MARGIN_SAMPLES = to_samples(0.1)  # a word decays into a pause after its aligned end
_MAX_DECAY_SAMPLES = to_samples(1)
_DECAY_RANGE_DB, _NOISE_MARGIN_DB = 40, 3  # below the word's peak, and above the pause's minimum
_MAX_AUDIT_ROUNDS = 4
_MAX_WIDENING_SAMPLES = to_samples(0.25)  # into the adjacent words


class Silence(Edit):
    """Replace the target with zeros or noise."""

    name = "silence"
    summary_template = "the target silenced"
    needs_alignment = per_target = is_masking = True
    forbidden_predecessors: ClassVar[dict[str, str]] = {
        "silence": "the target is already masked",
        "cut-tail": "the target is already removed",
        "reverb": "the target's reverberation would extend beyond the mask",
    }

    fill: Literal["zeros", "noise"] = "zeros"
    level: float = Field(default=-20, ge=-80, le=10, description="Noise dB, relative to speech")
    # Without padding, models can identify the masked word from coarticulation in its neighbours.
    padding: float = Field(default=0.02, ge=0, le=2, description="Seconds per side, before audit")
    fade: float = Field(default=0, ge=0, le=0.1, description="Seconds, outside the mask")

    def fingerprint_inputs(self, resources: Resources) -> object:
        verifier = resources.settings.aligner.verifier
        return [resources.leak_detector.get_fingerprint(), verifier and verifier.model_dump()]

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        target = clip.script.focus
        assert target
        if not (target_words := clip.get_words_in(target.span)):
            raise Skip(f"'{target.benchmark}' was not found in the audio")
        for word in target_words:
            if word.warning:
                raise Skip(f"'{word.word}' cannot be masked safely: {word.warning}")
        if resources.is_unspoken(clip, target):
            raise Skip(f"'{target.benchmark}' was not found in the audio by `aligner.verifier`")
        initial_mask = compute_initial_mask(clip, target_words, to_samples(self.padding))
        mask, audit = _audit_mask(clip, target_words, initial_mask, resources)
        # A wide mask can cover short adjacent words, which then count as silenced too.
        text_spans = [w.text_span for w in clip.words if w.text_span and _is_masked(w, mask)]
        transcript = replace(clip.script, silenced=merge_spans(target.span, *text_spans))
        if reason := get_invalid_mask_reason(transcript):
            raise Skip(f"'{target.benchmark}' cannot be masked: {reason}")
        _reject_repeats(clip, target_words, mask, resources)
        masked = clip.with_audio(self._fill_mask(clip, mask, resources))
        words = tuple(_trim_word(word, mask) for word in clip.words)
        masked = replace(masked, alignment=words, masks=(*clip.masks, mask), script=transcript)
        return masked.add_edit_record(self.name, mask=mask, audit=audit)

    def replay(self, clip: Clip, record: EditRecord, resources: Resources) -> Clip:
        return clip.with_audio(self._fill_mask(clip, Span(*record["mask"]), resources))

    def _fill_mask(self, clip: Clip, mask: Span, resources: Resources) -> Samples:
        samples = clip.samples.copy()
        for side in (samples[: mask.start][::-1], samples[mask.end :]):
            ramp = np.linspace(0, 1, to_samples(self.fade), endpoint=False)[: len(side)]
            side[: len(ramp)] = np.rint(side[: len(ramp)] * ramp)
        samples[mask.start : mask.end] = 0
        if self.fill == "noise":
            # White noise at a level relative to the whole clip reveals nothing about the target.
            scale = 10 ** ((compute_speech_level(clip.samples) + self.level) / 20)
            noise = resources.random(clip, self.name).normal(0, scale, mask.length)
            samples[mask.start : mask.end] = to_pcm(noise)
        return samples


class CutTail(Silence):
    """Truncate the clip at the start of the target."""

    name = "cut-tail"
    summary_template = "the target and all that follows it cut off"
    forbidden_predecessors: ClassVar[dict[str, str]] = Silence.forbidden_predecessors | {
        "append": "the truncation would remove the donor; put `cut-tail` first"
    }

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        masked = super().apply(clip, resources)
        pause, transcript = _get_final_pause(masked.masks[-1]), masked.script
        assert transcript.silenced
        text_end = transcript.silenced.end
        transcript = replace(transcript, kept=Span(transcript.kept.start, text_end))
        if reason := get_invalid_mask_reason(transcript):
            raise Skip(f"the clip cannot be truncated at the target: {reason}")
        words = tuple(
            word._replace(span=pause) if word.span.end > pause.start else word
            for word in masked.words
            if not word.text_span or word.text_span.start < text_end
        )
        samples = masked.samples[: pause.end]
        return replace(masked, samples=samples, alignment=words, masks=(pause,), script=transcript)

    def replay(self, clip: Clip, record: EditRecord, resources: Resources) -> Clip:
        masked = super().replay(clip, record, resources)
        pause = _get_final_pause(Span(*record["mask"]))
        return replace(masked, samples=masked.samples[: pause.end])


def _get_final_pause(mask: Span) -> Span:
    """Return the prefix of `mask` that remains as a short pause at the end of a truncated clip."""
    return Span(mask.start, min(mask.end, mask.start + _PAUSE_MARGIN_SAMPLES))


def compute_initial_mask(clip: Clip, words: list[Word], padding: int) -> Span:
    """Return the span of `words`, extended by `padding` samples and into adjacent pauses."""
    start, end = words[0].span.start, words[-1].span.end
    limits = clip.expand_to_pauses(start, end)
    start = min(start - padding, max(limits.start, start - _PAUSE_MARGIN_SAMPLES))
    margin = max(_PAUSE_MARGIN_SAMPLES, _measure_decay(clip.samples, words[-1].span, limits.end))
    end = max(end + padding, min(limits.end, end + margin))
    return Span(max(0, start), min(len(clip.samples), end))


def _measure_decay(samples: Samples, word: Span, pause_end: int) -> int:
    """Return the number of samples for which `word` reverberates in the pause that follows it."""
    pause = samples[word.end : min(pause_end, word.end + _MAX_DECAY_SAMPLES)]
    if min(word.length, len(pause)) < FRAME_SAMPLES:
        return 0
    levels, peak = compute_frame_levels(pause), compute_frame_levels(samples[slice(*word)]).max()
    threshold = max(peak - _DECAY_RANGE_DB, levels.min() + _NOISE_MARGIN_DB)
    return int(np.argmax(levels <= threshold)) * FRAME_SAMPLES


def _audit_mask(
    clip: Clip, target_words: list[Word], initial_mask: Span, resources: Resources
) -> tuple[Span, dict[str, Any]]:
    """Widen `initial_mask` until `target_words` are inaudible. Return the mask and its record."""
    detector, spoken_text = resources.leak_detector, " ".join(w.spoken for w in target_words)
    audio_digest = digest_bytes(clip.samples.tobytes())
    input_digest = compute_digest(detector.get_fingerprint(), audio_digest, spoken_text)
    # Widening into a pause is unlimited: it removes no speech, and a breath can resemble a word.
    with_pauses = clip.expand_to_pauses(target_words[0].span.start, target_words[-1].span.end)
    mask, limits = initial_mask, merge_spans(initial_mask, with_pauses)
    for _ in range(_MAX_AUDIT_ROUNDS):
        audible_words = _list_audible_words(clip, target_words, mask)
        detect_leak = partial(detector.detect_leak, clip.samples, audible_words, spoken_text, mask)
        key = compute_digest(input_digest, audible_words, mask)
        leak = Leak(*resources.cache.get_or_compute("audits", key, detect_leak))
        if max(limits.start - mask.start, mask.end - limits.end) > _MAX_WIDENING_SAMPLES:
            break
        if not leak.is_detected:
            widening = (initial_mask.start - mask.start, mask.end - initial_mask.end)
            return mask, {
                "listener": detector.name,
                "outcome": "clean" if mask == initial_mask else "widened",
                "widened": list(map(to_seconds, widening)),
            }
        end = min(len(clip.samples), mask.end + leak.samples_after)
        mask = Span(max(0, mask.start - leak.samples_before), end)
    raise Skip(f"the mask leaks: part of '{spoken_text}' is audible even after widening")


def _reject_repeats(clip: Clip, target_words: list[Word], mask: Span, resources: Resources) -> None:
    """Raise `Skip` if `target_words` are also audible elsewhere in `clip`."""
    detector = resources.leak_detector
    audible_words = _list_audible_words(clip, target_words, mask)
    inputs = (target_words, audible_words, mask)
    key = compute_digest(detector.get_fingerprint(), digest_bytes(clip.samples.tobytes()), inputs)
    search = partial(find_repeat, detector, clip.samples, *inputs)
    if (end := resources.cache.get_or_compute("repeats", key, search)) is not None:
        spoken_text = " ".join(word.spoken for word in target_words)
        raise Skip(
            f"the mask leaks: '{spoken_text}' is also audible up to {to_seconds(end):.1f} s, where "
            "the transcript does not have it"
        )


def _list_audible_words(clip: Clip, target_words: list[Word], mask: Span) -> list[Word]:
    return [w for w in clip.words if w not in target_words and not _is_masked(w, mask)]


def _is_masked(word: Word, mask: Span) -> bool:
    """Return whether `mask` covers more than half of `word`."""
    overlap = min(word.span.end, mask.end) - max(word.span.start, mask.start)
    return overlap * 2 > word.span.length


def _trim_word(word: Word, mask: Span) -> Word:
    """Return `word` without its overlap with `mask`. A masked word is returned unchanged."""
    if _is_masked(word, mask) or not word.span.overlaps(mask):
        return word
    if word.span.start < mask.start:
        return word._replace(span=Span(word.span.start, mask.start))
    return word._replace(span=Span(mask.end, word.span.end))
