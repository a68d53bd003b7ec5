"""The predictability of a target from its context, under PocketSphinx's English trigram model."""

from functools import cache
from typing import Any

from probegen.core.transcript import Span
from probegen.text.verbalization import verbalize_words

_MIN_LOG_PROBABILITY = -20.0  # nats; the value for an out-of-vocabulary word
_CONTEXT_CHARACTERS = 80


@cache
def _load_trigram_model() -> tuple[Any, Any]:
    import pocketsphinx

    path = pocketsphinx.get_model_path("en-us/en-us.lm.bin")
    return pocketsphinx.NGramModel.readfile(path), pocketsphinx.LogMath()


def compute_predictability(text: str, span: Span, language: str) -> float:
    """Return the log-probability of `span` of `text` given the preceding words, in nats.

    The result includes the gain in the next word's log-probability over its unigram value.
    """
    start, end = span
    prefix = text[max(0, start - _CONTEXT_CHARACTERS) : start]
    left_words, target_words, right_words = (
        [part for word in verbalize_words(segment, language) for part in word.readings[0].split()]
        for segment in (prefix, text[start:end], text[end : end + _CONTEXT_CHARACTERS])
    )
    history, next_words = ["<s>", *left_words[-2:]], right_words[:1]
    words = [*history, *target_words, *next_words]
    total = sum(compute_log_probability(words[: i + 1]) for i in range(len(history), len(words)))
    return total - sum(compute_log_probability([word]) for word in next_words)


def compute_log_probability(words: list[str]) -> float:
    """Return the log-probability of the last of `words`, given the two words before it."""
    model, log_math = _load_trigram_model()
    return max(_MIN_LOG_PROBABILITY, float(log_math.log_to_ln(model.prob(words[-3:][::-1]))))
