"""The internal audio format, and time-aligned words."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from probegen.core.transcript import Span

SAMPLE_RATE = 16_000

# Mono, 16 kHz, 16 bit. This is also the stored format, so edits are sample-exact.
Samples = NDArray[np.int16]


def to_samples(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE)


def to_seconds(sample_count: int) -> float:
    return sample_count / SAMPLE_RATE


class Word(NamedTuple):
    """A word that is aligned to a clip. `start` and `end` are in seconds."""

    word: str  # the written form
    spoken: str
    span: Span  # in samples, relative to the start of the clip
    text_span: Span | None  # in characters of the transcript; None for a donor's word
    warning: str = ""  # the reason why `span` is unsafe to mask

    @property
    def start(self) -> float:
        return to_seconds(self.span.start)

    @property
    def end(self) -> float:
        return to_seconds(self.span.end)

    @classmethod
    def from_json(cls, fields: list[Any]) -> Self:
        word, spoken, span, text_span, warning = fields
        return cls(word, spoken, Span(*span), text_span and Span(*text_span), warning)
