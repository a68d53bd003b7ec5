"""Acoustic verification of candidate reference errors.

PocketSphinx's acoustic model compares the two readings. It runs without a language model and is
not a model under test, so it cannot have memorized the reference.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import count, pairwise

from probegen.alignment.sphinx import Arc, GrammarDecoder, get_sphinx_versions, is_in_dictionary
from probegen.core.digests import compute_digest, digest_bytes
from probegen.core.samples import Samples, to_samples
from probegen.core.transcript import CONFIRMED_BY_AUDIO, REJECTED_BY_AUDIO, Span
from probegen.io.cache import Cache
from probegen.text.reference_errors import ReferenceEdit
from probegen.text.verbalization import verbalize_words

_MAX_CLIP_SECONDS = 60  # each comparison decodes the whole clip
_TESTED_READING_PRIOR = 1e-20  # a reading is supported only if it is decoded despite this prior
_MAX_NUMERAL_READINGS = 8


class AcousticRescorer:
    def __init__(self, language: str, cache: Cache) -> None:
        self._language, self._cache = language, cache

    @cached_property
    def _decoder(self) -> GrammarDecoder:
        return GrammarDecoder(self._language)

    def verify_errors(
        self, samples: Samples, reference: str, errors: Sequence[ReferenceEdit]
    ) -> list[ReferenceEdit]:
        """Return `errors` with `checked` set wherever `samples` clearly supports one reading."""
        if len(samples) > to_samples(_MAX_CLIP_SECONDS):
            return list(errors)
        audio_digest, verified_errors = digest_bytes(samples.tobytes()), []
        for error in errors:
            other_errors = sorted(e for e in errors if e != error and not e.only_for)
            prefix = _correct_text(reference, Span(0, error.span.start), other_errors)
            suffix = _correct_text(reference, Span(error.span.end, len(reference)), other_errors)
            texts = (prefix, reference[slice(*error.span)], error.correction, suffix)
            key = compute_digest(3, get_sphinx_versions(), audio_digest, texts)
            compare_readings = partial(self._compare_readings, samples, *texts)
            status = self._cache.get_or_compute("readings", key, compare_readings)
            verified_errors.append(error._replace(checked=status))
        return verified_errors

    def _compare_readings(
        self, samples: Samples, prefix: str, original: str, correction: str, suffix: str
    ) -> str:
        is_preferred = partial(self._is_preferred, samples, prefix, suffix)
        if is_preferred(correction, original):
            # A name or a loanword may score lower only because its pronunciation was mispredicted.
            words = verbalize_words(original if correction else "", self._language)
            spoken_words = (part for word in words for part in word.readings[0].split())
            return CONFIRMED_BY_AUDIO if all(map(is_in_dictionary, spoken_words)) else ""
        return REJECTED_BY_AUDIO if is_preferred(original, correction) else ""

    def _is_preferred(
        self, samples: Samples, prefix: str, suffix: str, reading: str, alternative: str
    ) -> bool:
        """Return whether `samples` decodes to `reading` rather than `alternative`."""
        arcs: list[Arc] = []
        states = count(1)
        fork_state, _ = self._add_text_arcs(arcs, 0, prefix, "", states)
        join_state = next(states)
        end_state, reading_words = self._add_text_arcs(arcs, fork_state, reading, "reading", states)
        arcs.append((end_state, join_state, _TESTED_READING_PRIOR))
        end_state, other_words = self._add_text_arcs(arcs, fork_state, alternative, "other", states)
        arcs.append((end_state, join_state, 1.0))
        final_state, _ = self._add_text_arcs(arcs, join_state, suffix, "", states)
        if not (segments := self._decoder.decode(samples, arcs, final_state)):
            return False
        # The tagged words identify the branch. An empty branch shows as the absence of the other.
        words = {segment.word for segment in segments}
        return bool(words & reading_words) if reading else not words & other_words

    def _add_text_arcs(
        self, arcs: list[Arc], state: int, text: str, tag: str, states: Iterator[int]
    ) -> tuple[int, set[str]]:
        """Append paths for `text` from `state` to `arcs`. Return the end state and the word ids."""
        all_word_ids = set()
        for word in verbalize_words(text, self._language):
            start_state, state = state, next(states)
            for reading in word.readings[:_MAX_NUMERAL_READINGS]:
                word_ids = [self._decoder.add_word(part, tag) for part in reading.split()]
                steps = pairwise([start_state, *(next(states) for _ in word_ids[1:]), state])
                for step, word_id in zip(steps, word_ids, strict=False):
                    arcs.append((*step, 1.0, word_id))
                if not word_ids:
                    arcs.append((start_state, state, 1.0))
                all_word_ids.update(word_ids)
        return state, all_word_ids


def _correct_text(reference: str, span: Span, sorted_errors: Sequence[ReferenceEdit]) -> str:
    """Return the text of `reference` at `span`, with the `sorted_errors` inside it corrected."""
    parts, position = [], span.start
    for error in sorted_errors:
        if Span(position, span.end).contains(error.span):
            parts += [reference[position : error.span.start], error.correction]
            position = error.span.end
    return " ".join([*parts, reference[position : span.end]])
