"""Leak detection: a test of whether any part of the masked words is audible next to a mask.

A detector is an acoustic model without a language model. It decodes only the unmasked audio, and
compares the adjacent words with and without the first or last phones of the masked words. It
never receives the output of a model under test.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from probegen.alignment.speech_region import map_span, select_audible_samples
from probegen.alignment.sphinx import (
    LENIENT_FILLER_PRIOR,
    Arc,
    GrammarDecoder,
    create_filler_decoder,
    get_pronunciations,
    get_sphinx_versions,
)
from probegen.core.errors import Skip
from probegen.core.samples import Samples, Word, to_samples
from probegen.core.transcript import Span
from probegen.languages import get_language

_CONTEXT_SAMPLES = to_samples(0.7)  # on each side, extended to word boundaries
_GAP_SAMPLES = to_samples(0.1)
_MAX_PRONUNCIATIONS = 8  # of the masked words
_MAX_LEAKED_PHONES = 24
_OCCURRENCE_PRIOR = 1e-20  # that the masked words are also spoken between two other words
_MIN_LEAK_SAMPLES = to_samples(0.04)  # the model assigns at least 30 ms to any phone


class Leak(NamedTuple):
    """The number of samples before and after a mask that contain parts of the masked words."""

    samples_before: int
    samples_after: int

    @property
    def is_detected(self) -> bool:
        return bool(self.samples_before or self.samples_after)


class LeakDetector(Protocol):
    name: str

    def get_fingerprint(self) -> object: ...

    def detect_leak(
        self, samples: Samples, words: Sequence[Word], masked_text: str, mask: Span
    ) -> Leak:
        """Return the leak of `masked_text` around `mask`. `words` are the unmasked words."""

    def find_occurrences(self, samples: Samples, words: Sequence[Word], text: str) -> list[Span]:
        """Return the spans in which `text` is audible, apart from the transcribed `words`."""


def get_mask_context(words: Sequence[Word], mask: Span, sample_count: int) -> tuple[str, str, Span]:
    """Return the spoken text directly before and after `mask`, and the span that contains both."""
    window = Span(mask.start - _CONTEXT_SAMPLES, mask.end + _CONTEXT_SAMPLES)
    nearby_words = [word for word in words if word.span.overlaps(window)]
    left_count = sum(sum(word.span) < sum(mask) for word in nearby_words)  # compares midpoints
    texts = [word.spoken for word in nearby_words]
    start = max(0, min([window.start, *(word.span.start for word in nearby_words)]))
    end = min(sample_count, max([window.end, *(word.span.end for word in nearby_words)]))
    return " ".join(texts[:left_count]), " ".join(texts[left_count:]), Span(start, end)


class SphinxLeakDetector:
    name = "pocketsphinx"

    def __init__(self, language: str) -> None:
        self._language = language

    def get_fingerprint(self) -> object:
        return [self.name, 6, self._language, get_sphinx_versions()]

    @cached_property
    def _decoder(self) -> GrammarDecoder:
        return GrammarDecoder(self._language)

    @cached_property
    def _spotting_decoder(self) -> GrammarDecoder:
        return create_filler_decoder(self._language, LENIENT_FILLER_PRIOR)

    def find_occurrences(self, samples: Samples, words: Sequence[Word], text: str) -> list[Span]:
        decoder = self._spotting_decoder
        word_ids = [decoder.add_word(part) for word in words for part in word.spoken.split()]
        pronunciations = list(dict.fromkeys(map(" ".join, self._list_phones(text))))
        text_id = decoder.add_pronunciations(pronunciations, "occurrence")
        arcs: list[Arc] = [(i, i + 1, 1.0, word_id) for i, word_id in enumerate(word_ids)]
        arcs += [(state, state, _OCCURRENCE_PRIOR, text_id) for state in range(len(word_ids) + 1)]
        indices = select_audible_samples(samples)
        if not (segments := decoder.decode(samples[indices], arcs, len(word_ids))):
            raise Skip("the mask cannot be audited: PocketSphinx cannot decode the masked clip")
        return [map_span(span, indices) for word_id, span in segments if word_id == text_id]

    def _list_phones(self, text: str) -> list[list[str]]:
        """Return the phones of each of the first pronunciations of `text`."""
        word_variants = [get_pronunciations(w, get_language(self._language)) for w in text.split()]
        return [
            " ".join(variants[min(index, len(variants) - 1)] for variants in word_variants).split()
            for index in range(_MAX_PRONUNCIATIONS)
        ]

    def detect_leak(
        self, samples: Samples, words: Sequence[Word], masked_text: str, mask: Span
    ) -> Leak:
        left_text, right_text, window = get_mask_context(words, mask, len(samples))
        left_audio, right_audio = samples[window.start : mask.start], samples[mask.end : window.end]
        gap = Span(len(left_audio), len(left_audio) + _GAP_SAMPLES)
        phone_lists = self._list_phones(masked_text)
        lengths = range(1, min(max(map(len, phone_lists)), _MAX_LEAKED_PHONES) + 1)
        prefix_ids = [self._add_fragment([p[:n] for p in phone_lists], "prefix") for n in lengths]
        suffix_ids = [self._add_fragment([p[-n:] for p in phone_lists], "suffix") for n in lengths]
        arcs, final_state = self._build_grammar(left_text, prefix_ids, suffix_ids, right_text)
        audio = np.concatenate([left_audio, np.zeros(_GAP_SAMPLES, np.int16), right_audio])
        if not (segments := self._decoder.decode(audio, arcs, final_state)):
            raise Skip("the mask cannot be audited: PocketSphinx cannot decode the adjacent words")
        before = max((gap.start - s.start for word, s in segments if word in prefix_ids), default=0)
        after = max((s.end - gap.end for word, s in segments if word in suffix_ids), default=0)
        return Leak(*(length if length >= _MIN_LEAK_SAMPLES else 0 for length in (before, after)))

    def _add_fragment(self, phone_lists: list[list[str]], tag: str) -> str:
        pronunciations = list(dict.fromkeys(map(" ".join, phone_lists)))
        return self._decoder.add_pronunciations(pronunciations, tag)

    def _build_grammar(
        self, left_text: str, prefix_ids: list[str], suffix_ids: list[str], right_text: str
    ) -> tuple[list[Arc], int]:
        """Return arcs and a final state for `left_text` [prefix] silence [suffix] `right_text`."""
        left_steps = [[self._decoder.add_word(word)] for word in left_text.split()]
        right_steps = [[self._decoder.add_word(word)] for word in right_text.split()]
        silence_id = self._decoder.add_pronunciations(["SIL"])
        steps = [*left_steps, prefix_ids, [silence_id], suffix_ids, *right_steps]
        arcs: list[Arc] = [(i, i + 1, 1.0, word) for i, step in enumerate(steps) for word in step]
        prefix_state, suffix_state = len(left_steps), len(left_steps) + 2
        arcs.append((prefix_state, suffix_state, 1.0, silence_id))
        if right_steps:
            arcs.append((suffix_state, suffix_state + 2, 1.0, right_steps[0][0]))
        else:
            arcs.append((suffix_state, suffix_state + 1, 1.0))
        return arcs, len(steps)
