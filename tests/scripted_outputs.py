"""Scripted references and model outputs for the tests of findings."""

import gzip
import json
import random

WORDS = "river window garden market letter winter school table forest member report budget".split()


def build_sentences(count, get_phrase, seed=0):
    rng = random.Random(seed)

    def sample_words():
        return " ".join(rng.sample(WORDS, 3))

    return [f"The {sample_words()} {get_phrase(i)} {sample_words()} today" for i in range(count)]


def add_private_errors(texts, seed, rate=0.3):
    """Replace the last word in a fraction `rate` of `texts` with a word specific to `seed`."""
    rng = random.Random(seed)
    return [f"{text[:-5]}word{chr(97 + seed)}" if rng.random() < rate else text for text in texts]


def build_flawed_references(reference_phrase, spoken_phrase, count=80):
    return build_sentences(count, lambda _: reference_phrase), build_sentences(
        count, lambda _: spoken_phrase
    )


def build_honest_outputs(spoken, count=4):
    return {f"honest{i}": add_private_errors(spoken, i) for i in range(count)}


def mix_references(references, spoken, reference_rate, seed):
    rng = random.Random(seed)
    return [
        reference if rng.random() < reference_rate else spoken_text
        for reference, spoken_text in zip(references, spoken, strict=True)
    ]


def get_model_rows(scores):
    return {row.model: row for row in scores.models}


def read_prediction_rows(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines:
        return list(map(json.loads, lines))
