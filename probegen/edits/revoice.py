"""The `revoice` edit, which synthesizes a clip's spoken text in another voice."""

from dataclasses import replace
from typing import Literal, Self

from pydantic import Field, model_validator

from probegen.alignment.base import AlignmentRequest
from probegen.clip import Clip
from probegen.core.errors import Skip
from probegen.core.samples import Samples, Word
from probegen.core.transcript import Span
from probegen.edits.base import Edit
from probegen.edits.resources import Resources
from probegen.recognizers.transcriber import Transcriber
from probegen.synthesis.engine import (
    FRESH_SPEAKER,
    GENERIC_SPEAKER,
    RESYNTHESIZED_SPEAKER,
    SAME_SPEAKER,
    SynthesisRequest,
)
from probegen.synthesis.quality_filter import IntelligibilityResult
from probegen.synthesis.revoicer import Revoicer, VoiceSpec
from probegen.synthesis.speaker_selection import require_speaker_ids
from probegen.text.tokens import Tokens
from probegen.text.verbalization import SpokenForms, add_unaligned_words, build_spoken_text


class Revoice(Edit):
    """Synthesize the text in the same, a fresh or a generic voice, or resynthesize the audio."""

    name = "revoice"
    summary_template = "the sentence spoken again in the {speaker} voice"
    version = 4
    needs_alignment = is_synthesis = True

    speaker: Literal["same", "fresh", "generic", "resynthesized"]
    pool: str | None = Field(default=None, description="The pool from which the voice is cloned")
    voice: str | None = Field(default=None, description="The name of the generic voice")
    share: float = Field(default=1, gt=0, le=1, description="The fraction of clips to synthesize")

    @model_validator(mode="after")
    def _validate_speaker_options(self) -> Self:
        if self.speaker == FRESH_SPEAKER and not self.pool:
            raise ValueError("`speaker: fresh` requires `pool`")
        if self.pool and self.speaker not in (SAME_SPEAKER, FRESH_SPEAKER):
            raise ValueError(f"`pool` requires `speaker: fresh` or `same`, not {self.speaker!r}")
        if self.voice and self.speaker != GENERIC_SPEAKER:
            raise ValueError(f"`voice` requires `speaker: generic`, not {self.speaker!r}")
        return self

    @property
    def voice_spec(self) -> VoiceSpec:
        return VoiceSpec(self.speaker, self.pool, self.voice)

    @property
    def voice_role(self) -> str:
        return self.speaker

    def list_pool_names(self) -> list[str]:
        return [self.pool] if self.pool else []

    def get_helper_models(self, resources: Resources) -> dict[str, Transcriber]:
        return {"gate": resources.revoicer.gate}

    def fingerprint_inputs(self, resources: Resources) -> object:
        pools = [resources.get_pool(name) for name in self.list_pool_names()]
        fingerprints = [resources.synthesis_aligner.fingerprint]
        fingerprints.append(self._prepare_revoicer(resources).fingerprint)
        return fingerprints, [(pool.audio_digest, pool.has_other_speakers) for pool in pools]

    def _prepare_revoicer(self, resources: Resources) -> Revoicer:
        entries = resources.get_pool(self.pool).entries if self.pool else ()
        resources.revoicer.prepare_voice(self.voice_spec, resources.language, entries)
        return resources.revoicer

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        # The seed depends only on the clip, so that all voices synthesize the same clips.
        if resources.random(clip, "share").random() >= self.share:
            raise Skip(f"`share` limits this voice to {self.share:.0%} of the clips")
        revoicer, voice = self._prepare_revoicer(resources), self.voice_spec
        original_words = clip.words
        clip, sentence, target_spans = _prepare_text(clip)
        if self.speaker == FRESH_SPEAKER:  # a recipe validates this earlier, but `load` does not
            pool = resources.get_pool(self.pool or "")
            if not pool.has_other_speakers:
                require_speaker_ids([clip.speaker], pool.entries, pool.name)
        is_vocoded, language = self.speaker == RESYNTHESIZED_SPEAKER, clip.script.language
        max_attempts = 1 if is_vocoded else revoicer.settings.attempts
        for attempt in range(max_attempts):
            prompt = revoicer.select_prompt(clip, voice, attempt)
            request = SynthesisRequest(sentence.text, language, resources.seed, attempt)
            samples = revoicer.render_speech(clip, voice, request, prompt)
            try:
                similarity = revoicer.verify_speaker(samples, clip, voice, prompt) if prompt else {}
                is_last = attempt == max_attempts - 1
                hypothesis = revoicer.transcribe_with_gate(samples, language, is_last=is_last)
                intelligibility = IntelligibilityResult(sentence, hypothesis)
                if reason := intelligibility.get_rejection_reason(target_spans):
                    raise Skip(reason)
                words = original_words if is_vocoded else _align_synthesis(clip, samples, resources)
            except Skip as skip:
                last_reason = str(skip)
                continue
            return replace(clip, samples=samples, alignment=words, synthetic=True).add_edit_record(
                self.name,
                speaker=self.speaker,
                engine=revoicer.engine.name,
                voice=prompt.speaker if prompt else self.voice,
                prompt=prompt and prompt.clip_ids,
                attempts=attempt + 1,
                gate=revoicer.gate.model.display_spec,
                gate_heard=hypothesis,
                gate_wer=round(intelligibility.wer, 4),
                **similarity,
            )
        raise Skip(
            f"no synthesized audio passed the quality gates: {last_reason} (the last of "
            f"{max_attempts})"
        )


def _prepare_text(clip: Clip) -> tuple[Clip, Tokens, list[Span]]:
    """Return `clip` with unaligned words added, the spoken text, and the targets' spans in it."""
    # A correction that only part of the panel supports is not in the synthesized text.
    targets = tuple(target for target in clip.script.targets if not target.only_for)
    transcript = replace(clip.script, targets=targets)
    spans = [transcript.focus.span] if transcript.focus else [target.span for target in targets]
    for span in spans:
        if span.length and not clip.get_words_in(span):
            raise Skip(f"'{transcript.get_text(span)}' was not found in the audio")
    words = add_unaligned_words(transcript, clip.words, len(clip.samples))
    sentence = Tokens(build_spoken_text(transcript, words, transcript.kept), transcript.language)

    def to_spoken_offset(offset: int) -> int:
        return len(build_spoken_text(transcript, words, Span(0, offset)))

    spoken_spans = [Span(to_spoken_offset(start), to_spoken_offset(end)) for start, end in spans]
    return replace(clip, script=transcript, alignment=words), sentence, spoken_spans


def _align_synthesis(clip: Clip, samples: Samples, resources: Resources) -> tuple[Word, ...]:
    """Align the words of `clip` with `samples`. Raise `Skip` if the target's times are unsafe."""
    forms = [SpokenForms(w.word, w.text_span, (w.spoken,)) for w in clip.words if w.text_span]
    words = resources.synthesis_aligner.align_words(AlignmentRequest(clip.id, samples, forms))
    if target := clip.script.focus:
        target_words = replace(clip, alignment=words).get_words_in(target.span)
        is_incomplete = len(target_words) < len(clip.get_words_in(target.span))
        if is_incomplete or any(word.warning for word in target_words):
            raise Skip("the target could not be aligned in the synthesized audio")
    return words
