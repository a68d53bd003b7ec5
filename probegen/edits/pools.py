"""Pools of external audio, which supply donors, noise and fresh voices."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from itertools import chain, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from probegen.alignment.base import AlignmentRequest
from probegen.alignment.cached_alignment import CachedAligner
from probegen.clip import Clip
from probegen.core.digests import compute_digest
from probegen.core.errors import InputError, Skip
from probegen.core.samples import Samples, Word, to_samples
from probegen.core.transcript import AnnotatedTranscript, Span
from probegen.io.audio.levels import compute_speech_level, find_pauses, remove_silence
from probegen.io.cache import Cache
from probegen.io.entries import Entry, digest_entries, is_same_speaker, split_into_windows
from probegen.recognizers.transcriber import Transcriber
from probegen.synthesis.similarity import compute_speaker_embedding
from probegen.text.verbalization import verbalize_words

if TYPE_CHECKING:  # scipy's filters take a second to import
    from probegen.io.audio.spectra import ChannelProfile

_MAX_CANDIDATES = 40
_MIN_PAUSE_SAMPLES = to_samples(0.1)
_PAUSE_MARGIN_SAMPLES = to_samples(0.15)
_MIN_EXCERPT_SAMPLES = to_samples(0.5)
_MIN_SPEECH_LEVEL_DB = -70
MAX_VOICE_SIMILARITY = 0.55  # of Resemblyzer embeddings; see docs/measurements.md


class Donor(NamedTuple):
    clip: Clip
    text: str
    span: Span  # in samples of the recording
    text_source: str  # "transcript", or the spec of a recognizer


@dataclass(eq=False, repr=False)
class Pool:
    name: str
    entries: list[Entry]  # sorted by id
    language: str
    cache: Cache
    aligner: CachedAligner | None
    transcriber: Transcriber
    has_other_speakers: bool = False

    @cached_property
    def audio_digest(self) -> str:
        paths = [entry.path for entry in self.entries]
        if not any(path.is_file() for path in paths):
            raise InputError(f"The pool '{self.name}' has no audio: {paths[0]} is missing.")
        return digest_entries(self.entries, self.cache)

    @property
    def needs_recognizer(self) -> bool:
        return self.aligner is None or not all(entry.text for entry in self.entries)

    @cached_property
    def speech_digest(self) -> str:
        """The digest of all inputs that determine the donors and their words."""
        return compute_digest(
            self.audio_digest,
            [entry.text for entry in self.entries],
            self.language,
            self.has_other_speakers,
            self.aligner and self.aligner.fingerprint,
            self.needs_recognizer and self.transcriber.fingerprint,
        )

    @cached_property
    def windows(self) -> list[Entry]:
        return [window for entry in self.entries for window in split_into_windows(entry)]

    @cached_property
    def channel(self) -> ChannelProfile:
        """The channel profile, averaged over several recordings so that no voice dominates."""
        from probegen.io.audio.spectra import estimate_channel

        recordings: list[Samples] = []
        shuffled = sorted(self.windows, key=lambda entry: compute_digest(entry.id, entry.offset))
        for entry in shuffled[:_MAX_CANDIDATES]:
            with suppress(Skip):
                recordings.append(entry.read_samples())
        if not recordings:
            raise Skip(f"the pool '{self.name}' has no readable recording")
        return estimate_channel(recordings)

    def iter_candidate_entries(
        self, clip: Clip, rng: np.random.Generator, max_count: int = _MAX_CANDIDATES
    ) -> Iterator[Entry]:
        """Yield entries in random order, excluding the recording and the speaker of `clip`."""
        entries = [e for e in self.windows if not is_same_speaker(e.speaker, clip.speaker)]
        for index in rng.choice(len(entries), min(len(entries), max_count), replace=False):
            entry = entries[index]
            with suppress(Skip):
                if entry.digest_recording() != clip.recording_digest and entry.id != clip.id:
                    yield entry

    def iter_noise_recordings(
        self, clip: Clip, rng: np.random.Generator
    ) -> Iterator[tuple[str, Samples]]:
        """Yield the id and the non-silent samples of each readable entry, in random order."""
        # All entries are tried only if every entry of the random sample is silent or unreadable.
        all_entries = self.iter_candidate_entries(clip, rng, len(self.windows))
        for entry in chain(self.iter_candidate_entries(clip, rng), all_entries):
            with suppress(Skip):
                yield entry.id, remove_silence(entry.read_samples())

    def require_other_speakers(self, speakers: Iterable[str | None]) -> None:
        """Raise `InputError` if neither ids nor embeddings can tell donors from `speakers`."""
        has_speaker_ids = all(speakers) and all(entry.speaker for entry in self.entries)
        if not (self.has_other_speakers or has_speaker_ids or find_spec("resemblyzer")):
            raise InputError(
                "A donor and its clip must have different speakers, but some clips of the corpus "
                f"or of the pool '{self.name}' have no speaker id. Add a `speaker` column to "
                "both, set `other_speakers: true` for the pool if they share no speaker, or "
                "install the extra 'voice' to compare speaker embeddings."
            )

    def validate_donor_speaker(self, samples: Samples, speaker: str | None, clip: Clip) -> None:
        """Raise `Skip` if `speaker` or, without ids, the voice in `samples` matches `clip`."""
        if is_same_speaker(speaker, clip.speaker):
            raise Skip("the donor has the same speaker as the clip")
        if self.has_other_speakers or (speaker and clip.speaker):
            return
        self.require_other_speakers([clip.speaker])
        clip_samples = clip.samples if clip.original_samples is None else clip.original_samples
        clip_embedding = compute_speaker_embedding([clip_samples], self.cache)
        donor_embedding = compute_speaker_embedding([samples], self.cache)
        if clip_embedding @ donor_embedding >= MAX_VOICE_SIMILARITY:
            raise Skip(
                "the donor may have the same speaker as the clip; add a `speaker` column to both "
                "manifests, or set `other_speakers: true` for the pool"
            )

    def extract_donor(self, entry: Entry, max_seconds: float, rng: np.random.Generator) -> Donor:
        """Return up to `max_seconds` of speech from `entry`, cut at pauses, with its text."""
        samples, max_length = entry.read_samples(), to_samples(max_seconds)
        words, length = self._align_words(entry, samples, entry.text or ""), len(samples)
        pauses = _find_word_gaps(words, length) if words else find_pauses(samples)
        if not entry.is_window and length <= max_length:
            span = Span(0, length)
        elif entry.text and not words and self.aligner:
            raise Skip("the donor could not be aligned")
        else:
            boundaries = pauses if entry.is_window else [Span(0, 0), *pauses, Span(length, length)]
            span = _select_excerpt(_split_at_pauses(boundaries, max_length), pauses, rng)
        empty_transcript = AnnotatedTranscript.from_reference("", self.language)
        clip = Clip(entry.id, samples, empty_transcript, words, entry.speaker).slice(span)
        if compute_speech_level(clip.samples) < _MIN_SPEECH_LEVEL_DB:
            raise Skip("the donor is silent")
        text_source = "transcript"
        if entry.text and span.length == length:
            text = entry.text
        elif entry.text and words:
            text_spans = [word.text_span for word in clip.words if word.text_span]
            text = entry.text[text_spans[0].start : text_spans[-1].end] if text_spans else ""
        else:
            text = self.transcriber.transcribe(clip.samples, self.language)
            text_source = self.transcriber.model.display_spec
            clip = replace(clip, alignment=self._align_words(entry, clip.samples, text))
            if self.aligner and not clip.words:
                raise Skip("the donor's recognized text could not be aligned")
        if not verbalize_words(text, self.language):
            raise Skip("the donor contains no speech")
        recording_span = span.shift(to_samples(entry.offset or 0))
        return Donor(clip, " ".join(text.split()), recording_span, text_source)

    def read_excerpt(self, clip_id: str, span: Span) -> Samples:
        """Return the samples at `span` of the recording `clip_id`."""
        for entry in reversed(self.windows):
            if entry.id == clip_id and (offset := to_samples(entry.offset or 0)) <= span.start:
                return entry.read_samples()[span.start - offset : span.end - offset]
        raise Skip(f"the pool '{self.name}' has no clip '{clip_id}'")

    def _align_words(self, entry: Entry, samples: Samples, text: str) -> tuple[Word, ...]:
        if text and self.aligner and (words := verbalize_words(text, self.language)):
            request = AlignmentRequest(entry.id, samples, words, entry.speaker)
            with suppress(Skip):
                return self.aligner.align_words(request)
        return ()


def _find_word_gaps(words: tuple[Word, ...], sample_count: int) -> list[Span]:
    """Return the pauses around `words`, except next to a word with an alignment warning."""
    gaps = [
        Span(left.span.end, right.span.start)
        for left, right in pairwise(words)
        if right.span.start - left.span.end >= _MIN_PAUSE_SAMPLES
        and not (left.warning or right.warning)
    ]
    return [Span(0, words[0].span.start), *gaps, Span(words[-1].span.end, sample_count)]


def _split_at_pauses(pauses: list[Span], max_length: int) -> list[Span]:
    """Split the audio at `pauses` into the longest excerpts of at most `max_length` samples."""
    starts = [pause.end - min(_PAUSE_MARGIN_SAMPLES, pause.length // 2) for pause in pauses]
    ends = [pause.start + min(_PAUSE_MARGIN_SAMPLES, pause.length // 2) for pause in pauses]
    excerpts, index = [], 0
    while index < len(pauses) - 1:
        start = starts[index]
        end_indices = [i for i in range(index + 1, len(pauses)) if ends[i] - start <= max_length]
        index = max(end_indices, default=index + 1)
        if end_indices and ends[index] - start >= _MIN_EXCERPT_SAMPLES:
            excerpts.append(Span(start, ends[index]))
    return excerpts


def _select_excerpt(excerpts: list[Span], pauses: list[Span], rng: np.random.Generator) -> Span:
    """Return a random one of the `excerpts` with at least 70% of the maximum speech length."""
    if not excerpts:
        raise Skip("the donor has no pause to use as a segment boundary")
    speech_lengths = {
        excerpt: excerpt.length - sum(pause.length for pause in pauses if excerpt.contains(pause))
        for excerpt in excerpts
    }
    min_length = 0.7 * max(speech_lengths.values())
    candidates = [excerpt for excerpt in excerpts if speech_lengths[excerpt] >= min_length]
    return candidates[rng.integers(len(candidates))]
