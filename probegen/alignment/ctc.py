"""Alignment and leak detection with any character-level Hugging Face CTC model."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from probegen.alignment.base import Aligner, AlignmentRequest, AlignmentResult
from probegen.alignment.leak_detection import Leak, get_mask_context
from probegen.alignment.model_language import validate_ctc_model
from probegen.core.errors import InputError, Skip, wrap_errors
from probegen.core.samples import Samples, Word, to_samples
from probegen.core.transcript import Span
from probegen.io.audio.levels import Signal, find_pauses, to_float
from probegen.io.cache import Cache
from probegen.io.hub import read_model_config
from probegen.recognizers.huggingface import HuggingFaceRecognizer
from probegen.recognizers.model import Model

_MIN_LOG_PROBABILITY = -3.5  # averaged over the frames of a word
_MIN_UNMATCHED_FRAMES = 2
_MAX_EXTENSION_SAMPLES = to_samples(0.25)  # of a word, beyond its first or last symbol
_LEAK_STEP_SAMPLES = to_samples(0.06)
_MAX_LEAKED_SYMBOLS = 12


class CtcModel:
    """The base class of the CTC aligner and the CTC leak detector."""

    def __init__(self, model: Model, language: str, cache: Cache) -> None:
        self.name, self._language = model.model, language
        self._recognizer = HuggingFaceRecognizer(model, cache)
        self._description = self._recognizer.describe() | {"language": language}
        if (architecture := self._description["family"]) != "ctc":
            expected = "expected a character-level CTC model"
            raise InputError(f"{self.name} has the architecture '{architecture}': {expected}.")
        self._recognizer.validate_language(language)
        if not self._recognizer.config.get("adapter_attn_dim"):  # else each language has an adapter
            source, revision = self._recognizer.checkpoint_location
            alphabet = [s.lower() for s in read_model_config(source, "vocab.json", revision)]
            validate_ctc_model(source, revision, alphabet, language)

    def get_fingerprint(self) -> object:
        return ["ctc", 2, self._description]

    @cached_property
    def _adapter(self) -> Any:
        with wrap_errors(self.name):
            adapter: Any = self._recognizer.model_adapter
            adapter.use_language(self._language)
        return adapter

    @cached_property
    def _symbol_ids(self) -> dict[str, int]:
        vocabulary = self._adapter.tokenizer.get_vocab()
        return {symbol.lower(): index for symbol, index in vocabulary.items() if len(symbol) == 1}

    @property
    def _blank_id(self) -> int:
        return int(self._adapter.tokenizer.pad_token_id)

    @property
    def _space_ids(self) -> list[int]:
        return [self._symbol_ids[symbol] for symbol in "| " if symbol in self._symbol_ids][:1]

    def _compute_log_probabilities(self, samples: Samples) -> Signal:
        return np.asarray(self._adapter.compute_logits(to_float(samples)).log_softmax(-1).numpy())

    def _encode_text(self, text: str) -> list[int]:
        """Return the ids of `text`. An unknown letter is case-folded, unaccented or dropped."""
        symbol_ids: list[int] = []
        for letter in text.lower():
            forms = (letter, letter.casefold(), unicodedata.normalize("NFD", letter)[0])
            symbols = next((form for form in forms if set(form) <= self._symbol_ids.keys()), "")
            letter_ids = [self._symbol_ids[symbol] for symbol in symbols]
            symbol_ids += self._space_ids if letter == " " else letter_ids
        return symbol_ids


def _run_viterbi(scores: Signal, symbol_ids: list[int], blank_id: int) -> tuple[float, list[int]]:
    """Return the Viterbi score, and each frame's index into `symbol_ids` (-1 for a blank)."""
    states = np.full(2 * len(symbol_ids) + 1, blank_id)
    states[1::2] = symbol_ids
    skip_penalties = np.full(len(states), -np.inf)
    skip_penalties[2:][states[2:] != states[:-2]] = 0
    best_scores = np.full(len(states) + 2, -np.inf)
    best_scores[2] = 0
    backpointers = np.zeros((len(scores), len(states)), np.int8)
    for frame, frame_scores in enumerate(scores):
        options = np.stack([best_scores[2:], best_scores[1:-1], best_scores[:-2] + skip_penalties])
        backpointers[frame] = options.argmax(axis=0)
        best_scores[2:] = options.max(axis=0) + frame_scores[states]
    state = len(states) - 1 - int(best_scores[-2] > best_scores[-1])
    score, path = float(best_scores[state + 2]), []
    for frame in reversed(range(len(scores))):
        path.append(state // 2 if state % 2 else -1)
        state = max(0, state - int(backpointers[frame, state]))
    return score, path[::-1]


class _ForcedAlignment(NamedTuple):
    score: float  # -inf if the readings cannot be aligned
    readings: list[str]
    frames_by_word: dict[int, dict[int, int]]  # by word index and frame: the symbol id


class CtcAligner(CtcModel, Aligner):
    def align_clip(self, request: AlignmentRequest) -> AlignmentResult | Skip:
        scores = self._compute_log_probabilities(request.samples)
        best = self._align_readings(scores, [word.readings[0] for word in request.words])
        for index, word in enumerate(request.words):
            for reading in word.readings[1:]:
                readings = [*best.readings[:index], reading, *best.readings[index + 1 :]]
                best = max(best, self._align_readings(scores, readings), key=lambda a: a.score)
        if not best.frames_by_word or best.score == -np.inf:
            return Skip(f"{self.name} cannot align the transcript: check the model's vocabulary")

        stride = len(request.samples) / len(scores)
        spike_spans = [
            Span(int(min(frames) * stride), int((max(frames) + 1) * stride))
            for frames in best.frames_by_word.values()
        ]
        words, word_spans = {}, _extend_spans(spike_spans, request.samples)
        for (index, frames), span in zip(best.frames_by_word.items(), word_spans, strict=True):
            if np.mean(scores[list(frames), list(frames.values())]) > _MIN_LOG_PROBABILITY:
                words[index] = (best.readings[index], span)
        is_letter = ~np.isin(scores.argmax(axis=1), [self._blank_id, *self._space_ids])
        unmatched_spans = []
        for left, right in pairwise([Span(0, 0), *spike_spans, Span(len(request.samples), 0)]):
            letter_count = is_letter[round(left.end / stride) : round(right.start / stride)].sum()
            if letter_count >= _MIN_UNMATCHED_FRAMES:
                unmatched_spans.append(Span(left.end, right.start))
        return AlignmentResult(words, unmatched_spans)

    def _align_readings(self, scores: Signal, readings: list[str]) -> _ForcedAlignment:
        symbol_ids: list[int] = []
        word_indices: list[int] = []  # for each symbol; -1 for a space between words
        for index, word_ids in enumerate(map(self._encode_text, readings)):
            space_ids = self._space_ids if symbol_ids and word_ids else []
            word_indices += [-1] * len(space_ids) + [index] * len(word_ids)
            symbol_ids += space_ids + word_ids
        score, path = _run_viterbi(scores, symbol_ids, self._blank_id)
        frames_by_word: dict[int, dict[int, int]] = {}
        for frame, position in enumerate(path):
            if position >= 0 and word_indices[position] >= 0:
                frames_by_word.setdefault(word_indices[position], {})[frame] = symbol_ids[position]
        return _ForcedAlignment(score, readings, frames_by_word)


def _extend_spans(spike_spans: list[Span], samples: Samples) -> list[Span]:
    """Extend `spike_spans` to a pause or the next word. CTC spikes cover only part of a word."""
    pauses = find_pauses(samples, min_seconds=0.08)
    starts, ends = [], []
    for left, right in pairwise([Span(0, 0), *spike_spans, Span(len(samples), len(samples))]):
        gap = Span(left.end, right.start)
        end = start = gap.start + int(gap.length / 2)
        if gap_pauses := [pause for pause in pauses if pause.overlaps(gap)]:
            end, start = max(gap.start, gap_pauses[0].start), min(gap.end, gap_pauses[-1].end)
        elif not (left.length and right.length):
            end = start = gap.end if left.length else gap.start
        ends.append(min(end, gap.start + _MAX_EXTENSION_SAMPLES))
        starts.append(max(start, gap.end - _MAX_EXTENSION_SAMPLES))
    return [Span(start, end) for start, end in zip(starts[:-1], ends[1:], strict=True)]


class CtcLeakDetector(CtcModel):
    """Decodes each side of a mask separately, so that the model cannot infer the masked words."""

    def detect_leak(
        self, samples: Samples, words: Sequence[Word], masked_text: str, mask: Span
    ) -> Leak:
        left_text, right_text, window = get_mask_context(words, mask, len(samples))
        lengths = range(1, min(len(masked_text), _MAX_LEAKED_SYMBOLS) + 1)
        left_leaks = [left_text + space + masked_text[:n] for n in lengths for space in (" ", "")]
        right_leaks = [
            masked_text[-n:] + space + right_text for n in lengths for space in (" ", "")
        ]
        return Leak(
            self._measure_leak(samples[window.start : mask.start], left_text, left_leaks),
            self._measure_leak(samples[mask.end : window.end], right_text, right_leaks),
        )

    def find_occurrences(self, samples: Samples, words: Sequence[Word], text: str) -> list[Span]:
        best_ids = self._compute_log_probabilities(samples).argmax(axis=1)
        is_letter = ~np.isin(best_ids, [self._blank_id, *self._space_ids])
        frames = np.flatnonzero(is_letter & (np.diff(best_ids, prepend=-1) != 0))
        pattern, stride = self._encode_text("".join(text.split())), len(samples) / len(best_ids)
        return [
            Span(int(frames[i] * stride), int((frames[i + len(pattern) - 1] + 1) * stride))
            for i in range(len(frames) if pattern else 0)
            if best_ids[frames[i : i + len(pattern)]].tolist() == pattern
        ]

    def _measure_leak(self, samples: Samples, clean_text: str, leaked_texts: list[str]) -> int:
        """Return a fixed sample count if one of `leaked_texts` outscores `clean_text`, else 0."""
        scores = self._compute_log_probabilities(np.pad(samples, to_samples(0.2)))
        clean_score, *leaked_scores = (
            _run_viterbi(scores, self._encode_text(text.strip()), self._blank_id)[0]
            for text in (clean_text, *leaked_texts)
        )
        return _LEAK_STEP_SAMPLES if max(leaked_scores) > clean_score else 0
