"""Simulated leaderboards: a corpus with reference errors, and models that are not fitted to it.

The models differ in accuracy, style and family. Model names do not reveal the families.
"""

import math
import random
from typing import NamedTuple

from support import write_jsonl

import probegen

WORDS = (
    "river window garden market letter winter school table forest member report budget country "
    "question answer village council station morning captain harvest picture journey teacher"
).split()
PHRASES = ["madam president", "thank you", "of course", "in europe", "last summer", "for example"]
CONFUSABLE_PAIRS = [
    ("bolls", "bowls"),
    ("in", "and"),
    ("has", "had"),
    ("a", "the"),
    ("seamen", "seemed"),
]
SPELLING_VARIANTS = {
    "number": [("two", "2"), ("seven", "7"), ("twelve", "12"), ("forty", "40")],
    "dialect": [("colour", "color"), ("honour", "honor"), ("neighbour", "neighbor")],
    "spacing": [("any one", "anyone"), ("some one", "someone")],
    "title": [("Mr Baker", "Mister Baker")],
}


class Segment(NamedTuple):
    kind: str
    reference: str
    spoken: str
    alternative: str  # a recognition error, or the other spelling variant
    logit: float  # the recognition difficulty, or the strength of the style cue for `spoken`


class SimulatedModel(NamedTuple):
    family: int
    error_logit: float
    truncation_rate: float  # the probability of omitting a clip's first segment
    is_verbatim: bool
    styles: dict  # spelling group -> (bias, sensitivity to the corpus's style cue)


def _sample_segment(rng, dialect_cue, reference_error_scale):
    word, phrase, uniform = rng.choice(WORDS), rng.choice(PHRASES), rng.random()
    if uniform < 0.06 * reference_error_scale:
        reference, spoken = rng.choice([(phrase, ""), ("", phrase), (word, phrase)])
        return Segment("error", reference, spoken, word, rng.gauss(-3, 1))
    if uniform < 0.12 * reference_error_scale:
        return Segment("error", *rng.choice(CONFUSABLE_PAIRS), word, rng.gauss(-2, 1))
    uniform = rng.random()
    if uniform < 0.25:
        spoken, misrecognized = rng.choice(CONFUSABLE_PAIRS)
        return Segment("hard", spoken, spoken, misrecognized, rng.gauss(-1.5, 2))
    if uniform < 0.3:  # a low-volume phrase, which many models omit
        return Segment("hard", phrase, phrase, "", rng.gauss(-2.5, 1.5))
    if uniform < 0.35:
        return Segment("repeat", rng.choice([word, f"{word} {word}"]), f"{word} {word}", word, 0)
    if uniform < 0.6:
        group = rng.choice(list(SPELLING_VARIANTS))
        first, second = rng.choice(SPELLING_VARIANTS[group])
        cue = {"dialect": dialect_cue, "title": 0}.get(group, rng.choice([-1, 1]))
        reference = first if rng.random() < 0.5 + 0.4 * cue else second
        return Segment(group, reference, first, second, cue)
    return Segment("hard", word, word, rng.choice(WORDS), rng.gauss(-4, 1))


def _sample_corpus(rng, clip_count, speaker_count):
    speaker_params = [(rng.choice([-1, 1]), rng.uniform(0.3, 1.7)) for _ in range(speaker_count)]
    corpus = []
    for index in range(clip_count):
        segments = []
        for _ in range(3):
            filler = " ".join(rng.sample(WORDS, 3))
            segments.append(_sample_segment(rng, *speaker_params[index % speaker_count]))
            segments.append(Segment("easy", filler, filler, "", 0))
        corpus.append(segments)
    return corpus


def _sample_models(rng, model_count):
    families = [
        (rng.gauss(0, 0.8), rng.random() < 0.3, rng.choice([0, 0, 0.02, 0.15]))
        for _ in range(max(3, model_count // 2))
    ]
    models = []
    for index in range(model_count):
        # The first three models have distinct families, and family 0 is the largest.
        family = index if index < 3 else rng.choice([0, rng.randrange(len(families))])
        error_logit, is_verbatim, truncation_rate = families[family]
        styles = {
            group: (rng.gauss(0, 2.5), rng.choice([0, rng.uniform(0, 4)]))
            for group in SPELLING_VARIANTS
        }
        error_logit += rng.gauss(0, 0.5)
        models.append(SimulatedModel(family, error_logit, truncation_rate, is_verbatim, styles))
    return models


def _recognize_segment(segment, model, uniform):
    if segment.kind == "easy":
        return segment.spoken
    if segment.kind == "repeat":
        is_spoken_form = model.is_verbatim
    elif segment.kind in SPELLING_VARIANTS:
        bias, sensitivity = model.styles[segment.kind]
        is_spoken_form = uniform < _compute_sigmoid(bias + sensitivity * segment.logit)
    else:
        is_spoken_form = uniform >= _compute_sigmoid(segment.logit + model.error_logit)
    return segment.spoken if is_spoken_form else segment.alternative


def _compute_sigmoid(logit):
    return 1 / (1 + math.exp(-logit))


def _format_sentence(parts):
    text = " ".join(filter(None, parts))
    return f"{text[0].upper()}{text[1:]}."


def simulate_leaderboard(seed, models=24, clips=600, speakers=40, copying=()):
    """Return the references and a mapping from model name to hypotheses.

    Model `i` outputs the reference for the fraction `copying[i]` of the clips.
    """
    rng = random.Random(seed)
    corpus = _sample_corpus(rng, clips, speakers)
    simulated_models = _sample_models(rng, models)
    references = [_format_sentence(s.reference for s in segments) for segments in corpus]
    outputs = {f"m{index:02}": [] for index in range(models)}
    model_order = [1, 2, 0, *range(3, models)]
    for segments, reference in zip(corpus, references, strict=True):
        family_uniforms = [[rng.random() for _ in segments] for _ in range(models)]
        for index, hypotheses in enumerate(outputs.values()):
            model = simulated_models[model_order[index]]
            parts = [
                _recognize_segment(segment, model, uniform if rng.random() < 0.7 else rng.random())
                for segment, uniform in zip(segments, family_uniforms[model.family], strict=True)
            ]
            copy_rate = copying[index] if index < len(copying) else 0
            if rng.random() < copy_rate:
                hypotheses.append(reference)
            else:
                is_truncated = rng.random() < model.truncation_rate
                hypotheses.append(_format_sentence(parts[1:] if is_truncated else parts))
    return references, outputs


def score_leaderboard(directory, references, outputs, speakers=40, **options):
    predictions_directory = directory / "predictions"
    for model, hypotheses in outputs.items():
        rows = [
            {"id": f"c{i}", "speaker": f"s{i % speakers}", "text": text, "pred_text": hypothesis}
            for i, (text, hypothesis) in enumerate(zip(references, hypotheses, strict=True))
        ]
        write_jsonl(predictions_directory / f"{model}.jsonl", rows)
    options.setdefault("report", False)
    return probegen.score(predictions_directory, directory / "scores", **options)


def get_accused(scores):
    return {row.model for row in scores.models if row.finding in ("suspect", "fitted")}
