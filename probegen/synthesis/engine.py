"""The interface of speech synthesis engines, and their shared text preprocessing."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from probegen.core.samples import Samples
from probegen.languages.words import is_cased

FRAME_ENCODER_MODEL = "facebook/wav2vec2-base-960h"  # the cloner matches similar frames with it
SAME_SPEAKER, FRESH_SPEAKER = "same", "fresh"
GENERIC_SPEAKER, RESYNTHESIZED_SPEAKER = "generic", "resynthesized"
_BREAK_PATTERNS = (r"[.!?。！？]\s|[。！？]", r"[,;:]\s|[，；：、]", r"\s")  # by priority
_SPEED_BY_ATTEMPT = (1.0, 0.92, 1.07, 0.85, 0.96, 1.13, 0.8)


class SynthesisRequest(NamedTuple):
    """A sentence to synthesize. The audio is deterministic, and differs for each `attempt`."""

    text: str
    language: str = "en"
    seed: int = 0
    attempt: int = 0

    @property
    def speed(self) -> float:
        """The relative speaking rate, by which the attempts of a deterministic engine differ."""
        return _SPEED_BY_ATTEMPT[self.attempt]


class SynthesisEngine:
    """The base class of engines. A subclass implements the methods for its `speaker_modes`."""

    name: str
    speaker_modes: tuple[str, ...]  # a subset of same, fresh, generic and resynthesized

    def validate_voice(self, language: str, speaker_mode: str, voice: str | None) -> None:
        """Raise `InputError` if `language`, `speaker_mode` or `voice` is unsupported."""

    def get_fingerprint(self) -> object:
        raise NotImplementedError

    def synthesize_text(self, request: SynthesisRequest, voice: str | None) -> Samples:
        raise NotImplementedError

    def clone_voice(self, request: SynthesisRequest, prompt: Sequence[Samples]) -> Samples:
        raise NotImplementedError

    def resynthesize_speech(self, samples: Samples) -> Samples:
        raise NotImplementedError


def normalize_sentence(text: str) -> str:
    """Return `text` in sentence case and with final punctuation.

    Engines spell out uppercase text letter by letter, and fade out without final punctuation.
    """
    text = text.strip() if is_cased(text) else text.strip().capitalize()
    return text if re.search(r"[.!?。！？]\W*$", text) else text.rstrip(",;: ") + "."


def split_text(text: str, max_length: int) -> list[str]:
    """Split `text` at sentences, clauses or spaces into chunks of up to `max_length` characters."""
    chunks = []
    while len(text) > max_length:
        breaks = ([m.end() for m in re.finditer(p, text[:max_length])] for p in _BREAK_PATTERNS)
        end = next((ends[-1] for ends in breaks if ends and ends[-1] > max_length // 3), max_length)
        chunks.append(text[:end].strip())
        text = text[end:].lstrip()
    return [chunk for chunk in [*chunks, text] if chunk]
