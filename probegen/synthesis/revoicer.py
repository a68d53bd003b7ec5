"""Synthesis of a clip's sentence in another voice, and the checks on the resulting audio."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from probegen.clip import Clip
from probegen.core.digests import compute_digest, digest_bytes
from probegen.core.errors import InputError, Skip, require_extra, wrap_errors
from probegen.core.memory import release_freed_memory
from probegen.core.samples import Samples
from probegen.io.audio.files import decode_audio, encode_flac
from probegen.io.audio.levels import match_level, remove_dc_offset, to_float, to_pcm
from probegen.io.cache import Cache
from probegen.io.entries import Entry, digest_entries
from probegen.languages import ENGLISH
from probegen.recognizers.base import TRIM_PADDING
from probegen.recognizers.transcriber import Transcriber
from probegen.synthesis.engine import (
    FRESH_SPEAKER,
    GENERIC_SPEAKER,
    RESYNTHESIZED_SPEAKER,
    SAME_SPEAKER,
    SynthesisEngine,
    SynthesisRequest,
)
from probegen.synthesis.settings import VoiceSettings
from probegen.synthesis.similarity import Embedding, compute_speaker_embedding
from probegen.synthesis.speaker_selection import (
    SpeakerIndex,
    VoicePrompt,
    exclude_corpus_speakers,
    is_multi_speaker,
)
from probegen.synthesis.stock import StockVoiceEngine, open_stock_engine
from probegen.synthesis.xtts import XttsEngine

_MIN_SIMILARITY = 0.7  # applies only if there is no other speaker to compare with


class VoiceSpec(NamedTuple):
    """The voice in which a clip's sentence is synthesized."""

    speaker: str  # same, fresh, generic or resynthesized
    pool: str | None = None
    voice: str | None = None


class BuiltinEngine(SynthesisEngine):
    """The default engine. It imports `cloner` and `vocoder` lazily: they load torch and pyworld."""

    speaker_modes = (SAME_SPEAKER, FRESH_SPEAKER, GENERIC_SPEAKER, RESYNTHESIZED_SPEAKER)

    def __init__(self, stock: StockVoiceEngine, cache: Cache) -> None:
        self.name, self._stock, self._cache = f"builtin ({stock.name})", stock, cache

    def validate_voice(self, language: str, speaker_mode: str, voice: str | None) -> None:
        if speaker_mode != GENERIC_SPEAKER:
            require_extra("pyworld", "The built-in cloner", "voice")
        if speaker_mode != RESYNTHESIZED_SPEAKER:
            self._stock.validate_voice(language, speaker_mode, voice)
        if speaker_mode in (SAME_SPEAKER, FRESH_SPEAKER):
            self._stock.get_voice_file(self._stock.voice_pair.low)

    def get_fingerprint(self) -> object:
        return ["builtin", 5, self._stock.get_fingerprint()]

    def synthesize_text(self, request: SynthesisRequest, voice: str | None) -> Samples:
        return self._stock.synthesize_text(request, voice)

    def clone_voice(self, request: SynthesisRequest, prompt: Sequence[Samples]) -> Samples:
        from probegen.synthesis import cloner

        return cloner.clone_voice(self._stock, request, prompt, self._cache)

    def resynthesize_speech(self, samples: Samples) -> Samples:
        from probegen.synthesis import vocoder

        frames = vocoder.analyze_speech(samples)
        return vocoder.synthesize_speech(frames, frames.pitch, frames.cepstra)


def open_engine(settings: VoiceSettings, cache: Cache, language: str = ENGLISH) -> SynthesisEngine:
    if settings.engine == "xtts":
        return XttsEngine(settings.model, cache)
    stock = open_stock_engine(settings, language, cache)
    return BuiltinEngine(stock, cache) if settings.engine == "builtin" else stock


class Revoicer:
    """Selects, synthesizes and verifies voices for the clips whose ids are in `selected_ids`."""

    def __init__(
        self,
        settings: VoiceSettings,
        gate: Transcriber,
        cache: Cache,
        seed: int,
        corpora: Mapping[str, Sequence[Entry]],
        selected_ids: Sequence[str],
        language: str = ENGLISH,
    ) -> None:
        self.settings, self.gate, self._cache, self._seed = settings, gate, cache, seed
        self.engine = open_engine(settings, cache, language)
        gate.recognizer.keeps_weights_mapped = True  # each worker loads the gate
        self._all_entries = [entry for entries in corpora.values() for entry in entries]
        self._benchmark_entries = corpora.get("", ())
        self._corpus_speakers = {name: SpeakerIndex(e, seed) for name, e in corpora.items()}
        self._corpus_speakers.setdefault("", SpeakerIndex([], seed))
        self._pool_speakers: dict[VoiceSpec, SpeakerIndex] = {}
        shuffled_ids = sorted(set(selected_ids), key=partial(compute_digest, seed))
        self._rotation_indices = {clip_id: index for index, clip_id in enumerate(shuffled_ids)}
        self._embeddings: dict[tuple[SpeakerIndex, str], Embedding | None] = {}

    def prepare_voice(
        self, voice_spec: VoiceSpec, language: str, pool: Sequence[Entry] = ()
    ) -> None:
        """Index the speakers of `pool`, and raise `InputError` if `voice_spec` is unsupported."""
        if voice_spec.pool and voice_spec not in self._pool_speakers:
            if voice_spec.speaker == FRESH_SPEAKER:
                pool = exclude_corpus_speakers(self._benchmark_entries, pool, voice_spec.pool)
            self._pool_speakers[voice_spec] = SpeakerIndex(pool, self._seed)
        if voice_spec.speaker not in self.engine.speaker_modes:
            raise InputError(
                f"The engine {self.engine.name} does not support `speaker: {voice_spec.speaker}`. "
                "Use `voices: {engine: builtin}`."
            )
        self.engine.validate_voice(language, voice_spec.speaker, voice_spec.voice)
        if voice_spec.speaker in (SAME_SPEAKER, FRESH_SPEAKER):
            require_extra("resemblyzer", "Speaker verification of cloned voices", "voice")
        self.gate.recognizer.validate_language(language)

    @cached_property
    def fingerprint(self) -> str:
        return compute_digest(
            self.engine.get_fingerprint(),
            self.gate.fingerprint,
            [self.settings.attempts, self.settings.prompt_seconds],
            digest_entries(self._all_entries, self._cache),
            self._rotation_indices,
        )

    def select_prompt(
        self, clip: Clip, voice_spec: VoiceSpec, attempt: int = 0
    ) -> VoicePrompt | None:
        if voice_spec.speaker == FRESH_SPEAKER:
            return self._select_fresh_prompt(clip, self._pool_speakers[voice_spec], attempt)
        if voice_spec.speaker != SAME_SPEAKER:
            return None
        if is_multi_speaker(clip.speaker):
            raise Skip(
                f"`speaker: same` requires a single speaker, but the clip has '{clip.speaker}'"
            )
        speakers, seconds = self._get_speaker_index(clip, voice_spec), self.settings.prompt_seconds
        prompt = speakers.build_prompt(clip.speaker or clip.id, seconds, excluded_clip_id=clip.id)
        if voice_spec.pool and not prompt.audio:
            raise Skip(
                f"the pool '{voice_spec.pool}' has no other clip of speaker '{prompt.speaker}'"
            )
        return prompt if prompt.audio else VoicePrompt(prompt.speaker, [clip.id], [clip.samples])

    def _get_speaker_index(self, clip: Clip, spec: VoiceSpec) -> SpeakerIndex:
        return self._pool_speakers[spec] if spec.pool else self._corpus_speakers[clip.corpus]

    def _select_fresh_prompt(self, clip: Clip, speakers: SpeakerIndex, attempt: int) -> VoicePrompt:
        """Select from `speakers` round-robin. Each `attempt` tries the next speaker."""
        # Some speakers give unintelligible clones. The pool may be the control that has `clip`.
        names = speakers.list_other_speakers(clip.speaker, clip.recording_digest)
        if not names:
            raise Skip("the pool has no speaker that is known to differ from the clip's speaker")
        index = self._rotation_indices.get(clip.id, int(compute_digest(clip.id), 16)) + attempt
        return speakers.build_prompt(names[index % len(names)], self.settings.prompt_seconds)

    def render_speech(
        self,
        clip: Clip,
        voice_spec: VoiceSpec,
        request: SynthesisRequest,
        prompt: VoicePrompt | None,
    ) -> Samples:
        """Synthesize `request` in the voice `voice_spec`, at the speech level of `clip`."""
        release_freed_memory()  # the networks would otherwise fragment the heap to over 2 GB
        source_audio = prompt.audio if prompt else []
        if voice_spec.speaker == GENERIC_SPEAKER:
            render = partial(self.engine.synthesize_text, request, voice_spec.voice)
        elif voice_spec.speaker == RESYNTHESIZED_SPEAKER:
            source_audio = [clip.samples]
            render = partial(self.engine.resynthesize_speech, clip.samples)
        elif source_audio:
            render = partial(self.engine.clone_voice, request, source_audio)
        else:
            raise Skip(f"the prompt audio from the pool '{voice_spec.pool}' is unreadable")
        digests = [digest_bytes(samples.tobytes()) for samples in source_audio]
        key = compute_digest(
            self.engine.get_fingerprint(), voice_spec.speaker, voice_spec.voice, request, digests
        )
        with wrap_errors(f"The engine {self.engine.name}"):
            flac = self._cache.get_or_compute_blob("renders", key, lambda: encode_flac(render()))
            samples = decode_audio(flac)
        return match_level(to_pcm(remove_dc_offset(to_float(samples))), clip.samples)

    def transcribe_with_gate(self, samples: Samples, language: str, *, is_last: bool) -> str:
        """Transcribe `samples`. Whisper omits its padding, except on the last attempt at a clip."""
        release_freed_memory()
        can_trim = not is_last and TRIM_PADDING in self.gate.recognizer.get_capabilities()
        return self.gate.transcribe(samples, language, {"trim_padding": True} if can_trim else None)

    def verify_speaker(
        self, samples: Samples, clip: Clip, voice_spec: VoiceSpec, prompt: VoicePrompt
    ) -> dict[str, Any]:
        """Return similarity scores. Raise `Skip` unless `samples` is most similar to `prompt`."""
        speakers = self._get_speaker_index(clip, voice_spec)
        other_names = speakers.list_comparison_speakers(prompt.speaker)
        others = [self._get_embedding(speakers, name) for name in other_names]
        if voice_spec.speaker == FRESH_SPEAKER:
            others.append(compute_speaker_embedding([clip.samples], self._cache))
        embedding = compute_speaker_embedding([samples], self._cache)
        similarity = float(embedding @ compute_speaker_embedding(prompt.audio, self._cache))
        nearest = max((float(embedding @ e) for e in others if e is not None), default=None)
        if nearest is None and similarity < _MIN_SIMILARITY:
            raise Skip(f"the speaker similarity {similarity:.2f} is below {_MIN_SIMILARITY}")
        if nearest is not None and similarity <= nearest:
            scores = f"({nearest:.2f}) than to the target speaker ({similarity:.2f})"
            raise Skip(f"the clone is more similar to another speaker {scores}")
        return {"similarity": round(similarity, 4), "nearest_other": nearest and round(nearest, 4)}

    def _get_embedding(self, speakers: SpeakerIndex, name: str) -> Embedding | None:
        if (key := (speakers, name)) not in self._embeddings:
            audio = speakers.build_prompt(name, self.settings.prompt_seconds).audio
            self._embeddings[key] = compute_speaker_embedding(audio, self._cache) if audio else None
        return self._embeddings[key]
