"""PocketSphinx's English acoustic model, and the default aligner, which decodes with a grammar.

Plain forced alignment fits the transcript to any audio. This grammar may also delete words and
insert filler phones, so a wrong reference is detected instead of shifting the word spans.
"""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from importlib.metadata import version
from itertools import count, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pocketsphinx

from probegen.alignment.base import Aligner, AlignmentRequest, AlignmentResult
from probegen.alignment.speech_region import align_speech_region
from probegen.core.errors import Skip
from probegen.core.samples import Samples, to_samples
from probegen.core.transcript import Span
from probegen.io.audio.levels import FRAME_SAMPLES, apply_gain, compute_speech_level
from probegen.languages import Language, get_language
from probegen.languages.english_numbers import CARDINALS
from probegen.languages.pronunciation import list_accent_variants, predict_phones
from probegen.text.tokens import Tokens

# Source state, destination state, probability and word id. An epsilon arc has no word id.
Arc = tuple[int, int, float, str] | tuple[int, int, float]

_SPEECH_LEVEL_DB = -26
# The probability of a filler phone. A high value detects a wrong reference best, but inserts false
# fillers for accents that the model was not trained on, and more of them for other languages.
_STRICT_FILLER_PRIOR, LENIENT_FILLER_PRIOR, _FOREIGN_FILLER_PRIOR = 1e-3, 1e-7, 1e-9
# The strict alignment is accepted for a clip with enough words and few fillers.
_MIN_STRICT_WORDS, _MAX_FILLER_FRACTION = 10, 0.1
_MIN_FILLER_SAMPLES = to_samples(0.12)  # a shorter filler is a breath or a plosive release

_DELETION_PRIOR, _EXTRA_DELETION_FACTOR = 1e-24, 0.03  # for one word, and for each further word
_NUMBER_DELETION_PRIOR = 1e-4  # high, since a short number aligns almost anywhere
_MAX_DELETED_WORDS = 4  # inside the transcript; there is no limit at its start and end

_SUBSTITUTION_PRIOR = 1e-14  # that the audio has another number word than the reference
# The factor per phone by which the substitute is longer. With an unfamiliar accent, more phones
# score higher: "two" would be decoded as "twelve", and "four" as "forty".
_EXTRA_PHONE_FACTOR, _MAX_PHONE_DIFFERENCE = 1e-8, 3
_STRICT_SUBSTITUTION_PRIOR = 1e-12  # for every substitute, in the strict alignment
_MAX_FOREIGN_SUBSTITUTION_PRIOR = 1e-22  # the model discriminates less well outside English
_SUBSTITUTE_VALUES = [*range(20), *range(20, 100, 10), 100, 1000]
_SUBSTITUTE_READING = "?"
_ACCENT_PRIOR = 1e-6  # that an English number word has the phones of another language
_EDGE_PHONES = "AA AE AO EH ER IH IY OW UW W Y L R M N NG V F S SH Z T K D HH".split()


class Segment(NamedTuple):
    word: str
    span: Span


def get_sphinx_versions() -> list[str]:
    return [version(name) for name in ("pocketsphinx", "piper-tts", "pypinyin", "janome")]


@cache
def _load_dictionary() -> dict[str, list[str]]:
    pronunciations: dict[str, list[str]] = {}
    path = Path(pocketsphinx.get_model_path("en-us/cmudict-en-us.dict"))
    for line in path.read_text("utf-8").splitlines():
        word, _, phones = line.partition(" ")
        pronunciations.setdefault(word.partition("(")[0], []).append(phones)
    return pronunciations


def is_in_dictionary(word: str) -> bool:
    return word in _load_dictionary()


@lru_cache(maxsize=1 << 16)
def get_pronunciations(word: str, language: Language) -> list[str]:
    """Return the pronunciations of `word` in `language` and, for loanwords, in CMUdict."""
    cmudict_entries = _load_dictionary().get(word, [])
    if language.has_sphinx_model:
        return cmudict_entries or [" ".join(predict_phones(word))]
    return list(dict.fromkeys([*language.pronunciations(word), *cmudict_entries]))


def get_phones(text: str, language: Language) -> list[str]:
    return " ".join(get_pronunciations(word, language)[0] for word in text.split()).split()


def _normalize_audio(samples: Samples) -> Samples:
    """Normalize the level of `samples` and add dither: the model cannot decode digital silence."""
    scaled_samples = apply_gain(samples, _SPEECH_LEVEL_DB - compute_speech_level(samples))
    dither = np.random.default_rng(0).integers(-2, 3, len(samples))
    return np.asarray(np.clip(scaled_samples + dither, -32768, 32767), dtype=np.int16)


class GrammarDecoder:
    def __init__(self, language: str, **settings: Any) -> None:
        self.language = get_language(language)
        settings = {"beam": 1e-120, "pbeam": 1e-120, "wbeam": 1e-100} | settings
        settings |= {"loglevel": "FATAL", "bestpath": False}
        self._decoder = pocketsphinx.Decoder(lm=None, dict=None, **settings)
        self._word_ids: dict[tuple[str, str], str] = {}

    def add_word(self, text: str, tag: str = "") -> str:
        """Return the grammar's word id for `text`. `tag` distinguishes uses of the same word."""
        return self.add_pronunciations(get_pronunciations(text, self.language), tag)

    def add_pronunciations(self, pronunciations: Sequence[str], tag: str = "") -> str:
        key = ("|".join(pronunciations), tag)
        if key not in self._word_ids:
            self._word_ids[key] = word_id = f"w{len(self._word_ids)}"
            for number, phones in enumerate(pronunciations, 1):
                variant_id = f"{word_id}({number})" if number > 1 else word_id
                self._decoder.add_word(variant_id, phones, False)
        return self._word_ids[key]

    def decode(self, samples: Samples, arcs: list[Arc], final_state: int) -> list[Segment]:
        """Return the best path through `arcs` from state 0 to `final_state`, or [] on failure."""
        self._decoder.add_fsg("grammar", self._decoder.create_fsg("grammar", 0, final_state, arcs))
        self._decoder.activate_search("grammar")
        return run_search(self._decoder, samples)


def create_filler_decoder(language: str, filler_prior: float) -> GrammarDecoder:
    """Return a decoder for whole clips, which may insert filler phones between any two words."""
    fillers_path = str(Path(__file__).with_name("fillers.dict"))
    beams = {"beam": 1e-70, "pbeam": 1e-70, "wbeam": 1e-50}
    return GrammarDecoder(language, fdict=fillers_path, fillprob=filler_prior, **beams)


def run_search(decoder: Any, samples: Samples) -> list[Segment]:
    decoder.reinit_feat()  # resets the noise estimate of the previous clip
    decoder.start_utt()
    decoder.process_raw(_normalize_audio(samples).tobytes(), full_utt=True)
    decoder.end_utt()
    segments = []
    for segment in decoder.seg() or []:
        if word := segment.word.partition("(")[0]:  # `w1(2)` is the second pronunciation of `w1`
            end = min(len(samples), (segment.end_frame + 1) * FRAME_SAMPLES)
            segments.append(Segment(word, Span(segment.start_frame * FRAME_SAMPLES, end)))
    return segments


class SphinxAligner(Aligner):
    def __init__(self, language: str) -> None:
        self._language = language
        self._get_decoder = cache(partial(create_filler_decoder, language))

    def get_fingerprint(self) -> object:
        return ["pocketsphinx", 7, self._language, get_sphinx_versions()]

    def align_clip(self, request: AlignmentRequest) -> AlignmentResult | Skip:
        locate = partial(self._decode_clip, filler_prior=_FOREIGN_FILLER_PRIOR, has_free_edges=True)
        return align_speech_region(request, self._align_samples, locate)

    def _align_samples(self, request: AlignmentRequest) -> AlignmentResult | Skip:
        if request.confirmed_indices or not get_language(self._language).has_sphinx_model:
            return self._decode_clip(request, _FOREIGN_FILLER_PRIOR)
        align_strictly = cache(partial(self._decode_clip, request, _STRICT_FILLER_PRIOR))
        word_count = len(request.words)
        result = align_strictly() if word_count >= _MIN_STRICT_WORDS else None
        if isinstance(result, AlignmentResult):
            word_samples = sum(span.length for _, span in result.words.values())
            filler_samples = sum(span.length for span in result.unmatched_spans)
            if filler_samples < _MAX_FILLER_FRACTION * word_samples:
                return result
        # If the reference omits a phrase, the lenient alignment may delete words to cover it.
        result = self._decode_clip(request, LENIENT_FILLER_PRIOR)
        if not _is_complete(result, word_count) and _is_complete(align_strictly(), word_count):
            return align_strictly()
        return result

    def _decode_clip(
        self, request: AlignmentRequest, filler_prior: float, has_free_edges: bool = False
    ) -> AlignmentResult | Skip:
        decoder = self._get_decoder(filler_prior)
        is_strict = filler_prior == _STRICT_FILLER_PRIOR
        arcs, word_by_id = self._build_grammar(request, decoder, is_strict)
        if has_free_edges:  # any sound before and after the words is free, and between them is not
            phone_ids = [decoder.add_pronunciations([phone]) for phone in _EDGE_PHONES]
            arcs += [(state, state, 1.0, i) for state in (0, len(request.words)) for i in phone_ids]
        if segments := decoder.decode(request.samples, arcs, len(request.words)):
            return _parse_segments(segments, word_by_id)
        return Skip("the audio does not match the transcript: PocketSphinx found no alignment")

    def _build_grammar(
        self, request: AlignmentRequest, decoder: GrammarDecoder, is_strict: bool
    ) -> tuple[list[Arc], dict[str, tuple[int, str]]]:
        """Return the arcs, and the index in `request.words` and the reading of each word id.

        State i precedes word i.
        """
        arcs: list[Arc] = []
        words, word_by_id = request.words, {}
        final_state, new_states = len(words), count(len(words) + 1)
        for index, word in enumerate(words):
            for parts in map(str.split, word.readings):
                states = [index, *(next(new_states) for _ in parts[1:]), index + 1]
                # A sequence of short substitutes would match almost any long number.
                max_prior = _SUBSTITUTION_PRIOR if len(parts) > 1 else 1
                for part, step in zip(parts, pairwise(states), strict=False):
                    variants = self._iter_variants(part, index, decoder, is_strict, max_prior)
                    for word_id, prior, reading in variants:
                        if reading != _SUBSTITUTE_READING or index not in request.confirmed_indices:
                            word_by_id[word_id] = (index, reading)
                            arcs.append((*step, prior, word_id))
            if "" in word.readings:
                arcs.append((index, index + 1, 1.0))
            max_state = final_state if index == 0 else min(final_state, index + _MAX_DELETED_WORDS)
            for state in sorted({*range(index + 1, max_state + 1), final_state}):
                if not request.confirmed_indices.isdisjoint(range(index, state)):
                    break
                prior = _DELETION_PRIOR * _EXTRA_DELETION_FACTOR ** min(state - index - 1, 8)
                if state == index + 1 and _list_substitutes(word.readings[0], self._language):
                    prior = _NUMBER_DELETION_PRIOR
                arcs.append((index, state, prior))
        return arcs, word_by_id

    def _iter_variants(
        self, word: str, index: int, decoder: GrammarDecoder, is_strict: bool, max_prior: float
    ) -> Iterator[tuple[str, float, str]]:
        """Yield the word id, prior and reading of `word`, its accented forms and substitutes."""
        tag = f"{index} {word}"
        yield decoder.add_word(word, tag), 1.0, word
        if decoder.language.has_sphinx_model and word in CARDINALS and not is_strict:
            phones = get_pronunciations(word, decoder.language)[0]
            if accent_variants := list_accent_variants(phones)[1:]:
                yield decoder.add_pronunciations(accent_variants, tag), _ACCENT_PRIOR, word
        for substitute, base_prior in _list_substitutes(word, self._language):
            prior = _STRICT_SUBSTITUTION_PRIOR if is_strict else min(base_prior, max_prior)
            yield decoder.add_word(substitute, f"{index} rival"), prior, _SUBSTITUTE_READING


@lru_cache(maxsize=1 << 14)
def _list_substitutes(word: str, language_code: str) -> list[tuple[str, float]]:
    """Return the number words that may have been spoken instead of `word`, with their priors.

    A substitute is a small number, or differs from `word` in one digit.
    """
    keys, language = Tokens(word, language_code).keys, get_language(language_code)
    if len(keys) != 1 or not (digits := keys[0]).isdecimal():
        return []
    values = set(_SUBSTITUTE_VALUES)
    for index in (index for index, digit in enumerate(digits) if digit != "0"):
        values.update(int(digits[:index] + digit + digits[index + 1 :]) for digit in "123456789")
    # "one hundred" is represented by the single word "hundred".
    readings = {language.readings(str(v))[0].removeprefix("one ") for v in values - {int(digits)}}
    phone_count, substitutes = len(get_phones(word, language)), []
    max_prior = 1.0 if language.has_sphinx_model else _MAX_FOREIGN_SUBSTITUTION_PRIOR
    for reading in sorted(reading for reading in readings if " " not in reading):
        difference = len(get_phones(reading, language)) - phone_count
        exponent = max(-_MAX_PHONE_DIFFERENCE, min(_MAX_PHONE_DIFFERENCE, difference))
        prior = _SUBSTITUTION_PRIOR * _EXTRA_PHONE_FACTOR**exponent
        substitutes.append((reading, min(max_prior, prior)))
    return substitutes


def _is_complete(result: AlignmentResult | Skip, word_count: int) -> bool:
    return isinstance(result, AlignmentResult) and len(result.words) == word_count


def _parse_segments(
    segments: list[Segment], word_by_id: dict[str, tuple[int, str]]
) -> AlignmentResult:
    words: dict[int, tuple[str, Span]] = {}
    filler_spans: list[Span] = []
    for word_id, span in segments:
        if word_id in word_by_id:
            index, part = word_by_id[word_id]
            reading, previous_span = words.get(index, ("", span))
            words[index] = (f"{reading} {part}".strip(), Span(previous_span.start, span.end))
        elif word_id.startswith("[") and word_id != "[NOISE]":
            is_adjacent = filler_spans and filler_spans[-1].end == span.start
            start = filler_spans.pop().start if is_adjacent else span.start
            filler_spans.append(Span(start, span.end))
    substituted = [index for index, (reading, _) in words.items() if _SUBSTITUTE_READING in reading]
    unmatched_spans = [words.pop(index)[1] for index in substituted]
    unmatched_spans += [span for span in filler_spans if span.length >= _MIN_FILLER_SAMPLES]
    return AlignmentResult(words, unmatched_spans)
