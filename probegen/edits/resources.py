"""The aligners, pools and synthesizers that edits use. Each is loaded on first use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from pydantic import Field

from probegen.alignment.base import AlignmentRequest
from probegen.alignment.cached_alignment import CachedAligner
from probegen.alignment.leak_detection import LeakDetector
from probegen.alignment.settings import AlignerSettings
from probegen.alignment.verification import verify_transcript
from probegen.clip import Alignment, Clip
from probegen.core.digests import create_rng
from probegen.core.errors import InputError, ProbegenError, Skip, UncachedSkip
from probegen.core.settings import Settings
from probegen.core.transcript import MASKED_NUMBER, AnnotatedTranscript, Target
from probegen.core.validation import validate_arguments
from probegen.edits.pools import Pool
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.entries import Entry
from probegen.recognizers.model import Model
from probegen.recognizers.transcriber import Transcriber
from probegen.synthesis.revoicer import Revoicer
from probegen.synthesis.settings import VoiceSettings
from probegen.text.verbalization import verbalize_words


class BuildSettings(Settings):
    """The recipe keys that determine how variants are built. `load` accepts the same keys."""

    seed: int = 0
    pools: dict[str, Corpus] = Field(default={}, description="Donors, noise and fresh speakers")
    donor_recognizer: Model = Field(
        default=Model(model="openai/whisper-base"), description="For donors without a transcript"
    )
    aligner: AlignerSettings = AlignerSettings()
    voices: VoiceSettings = VoiceSettings()


@dataclass
class Resources:
    settings: BuildSettings
    language: str
    cache: Cache
    corpora: Mapping[str, Sequence[Entry]] = field(default_factory=dict)
    clip_ids: Sequence[str] = ()  # of the clips that will be edited
    tested_models: Sequence[Model] = ()
    pool_entries: dict[str, list[Entry]] = field(default_factory=dict)  # preloaded, by pool name
    has_masking: bool = True  # whether word times may be used for masks

    def __post_init__(self) -> None:
        self.seed = self.settings.seed
        self._pools: dict[str, Pool] = {}

    def random(self, clip: Clip, *purpose: object) -> np.random.Generator:
        """Return a seeded generator. Its state does not depend on the condition.

        Args:
            clip: The clip whose id is part of the seed.
            *purpose: JSON values that distinguish independent uses for one clip.

        Returns:
            A new generator.
        """
        return create_rng(self.seed, clip.id, *purpose)

    def load_clip(self, entry: Entry, transcript: AnnotatedTranscript, corpus: str = "") -> Clip:
        samples = entry.read_samples()
        origin = (entry.speaker, entry.digest_recording(), corpus, entry.file_position)
        return Clip(
            entry.id, samples, transcript, None, *origin, original_samples=samples, resources=self
        )

    def align(self, clip: Clip) -> Alignment:
        """Return the aligned words of `clip`, or the error that prevents the alignment."""
        try:
            self.settings.aligner.check_language(self.language)
        except InputError as error:
            return error
        try:
            request = build_alignment_request(clip)
            return self.aligner.align_words(request) if request.words else ()
        except Skip as skip:
            return skip

    def align_target(self, clip: Clip, target: Target) -> Alignment:
        """Return the alignment of the unedited `clip` for masking `target`.

        PocketSphinx often misses words in an unfamiliar accent. If the verifier recognizes such a
        target, the clip is aligned again with the recognized words required.
        """
        alignment = clip.resolved_alignment
        words = [] if isinstance(alignment, ProbegenError) else clip.get_words_in(target.span)
        is_placed = words and not any(word.warning for word in words)
        if is_placed or isinstance(alignment, InputError) or not self._verifier:
            return alignment
        try:
            verification = verify_transcript(
                self._verifier, clip.samples, clip.script.transcript, self.language
            )
        except ProbegenError as error:
            return UncachedSkip(
                f"'{target.benchmark}' was not found by the aligner, and `aligner.verifier` "
                f"failed: {error}"
            )
        if not verification.is_recognized(target.span):
            return alignment
        request = build_alignment_request(clip)
        spans = enumerate(word.text_span for word in request.words)
        confirmed = frozenset(i for i, span in spans if verification.is_recognized(span))
        try:
            return self.aligner.align_words(request._replace(confirmed_indices=confirmed))
        except Skip:
            return alignment

    def is_unspoken(self, clip: Clip, target: Target) -> bool:
        """Return whether the verifier refutes a number that PocketSphinx aligned outside English.

        There, the English acoustic model also aligns many numbers that were not spoken.
        """
        is_resynthesized = any(getattr(edit, "is_synthesis", False) for edit in clip.edits)
        is_verified = target.probe == MASKED_NUMBER and self.settings.aligner.verifies_numbers(
            self.language
        )
        if is_resynthesized or not (is_verified and self._verifier):
            return False
        samples = clip.samples if clip.original_samples is None else clip.original_samples
        try:
            result = verify_transcript(
                self._verifier, samples, clip.script.transcript, self.language
            )
        except ProbegenError as error:
            raise type(error)(
                f"{error}\nThis model checks that each number was spoken. To mask numbers without "
                "that check, set `aligner: {verifier: null}`."
            ) from None
        return result.is_refuted(target.span)

    @cached_property
    def _verifier(self) -> Transcriber | None:
        settings = self.settings.aligner
        model = settings.verifier if settings.engine == "pocketsphinx" else None
        return Transcriber(model, self.cache) if model else None

    @cached_property
    def aligner(self) -> CachedAligner:
        settings = self.settings.aligner
        needs_cross_check = self.has_masking and settings.engine in ("mfa", "files")
        cross_check = self._create_new_audio_aligner(self.language) if needs_cross_check else None
        aligner = settings.create_aligner(self.language, self.cache)
        return CachedAligner(aligner, self.cache, cross_check)

    def _create_new_audio_aligner(self, language: str) -> CachedAligner | None:
        settings = self.settings.aligner if language == self.language else AlignerSettings()
        aligner = settings.create_new_audio_aligner(language, self.cache)
        return CachedAligner(aligner, self.cache) if aligner else None

    @cached_property
    def synthesis_aligner(self) -> CachedAligner:
        """The aligner for synthesized speech, for which no alignment files exist."""
        if aligner := self._create_new_audio_aligner(self.language):
            return aligner
        raise InputError(
            f"Cannot align synthesized speech in '{self.language}'. Set a CTC model as the "
            "aligner's `listener`."
        )

    @cached_property
    def leak_detector(self) -> LeakDetector:
        return self.settings.aligner.create_leak_detector(self.language, self.cache)

    @cached_property
    def _donor_recognizer(self) -> Transcriber:
        return Transcriber(self.settings.donor_recognizer, self.cache)

    def get_pool(self, name: str) -> Pool:
        """Return the pool `name`, which is a key of `pools` or the path of a corpus."""
        if name not in self._pools:
            corpus = self.settings.pools.get(name) or validate_arguments(Corpus, name)
            language = corpus.language if "language" in corpus.model_fields_set else self.language
            entries = self.pool_entries.get(name) or corpus.read_entries(self.cache, self.seed)
            self._pools[name] = Pool(
                name,
                sorted(entries, key=lambda entry: entry.id),
                language,
                self.cache,
                self._create_new_audio_aligner(language),
                self._donor_recognizer,
                has_other_speakers=corpus.other_speakers,
            )
        return self._pools[name]

    @cached_property
    def revoicer(self) -> Revoicer:
        voices, cache = self.settings.voices, self.cache
        gate = Transcriber(voices.select_gate(self.tested_models), cache)
        return Revoicer(voices, gate, cache, self.seed, self.corpora, self.clip_ids, self.language)


def build_alignment_request(clip: Clip) -> AlignmentRequest:
    words = verbalize_words(clip.script.transcript, clip.script.language)
    return AlignmentRequest(clip.id, clip.samples, words, clip.speaker, *clip.file_position)
