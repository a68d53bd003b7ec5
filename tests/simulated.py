"""A simulated probe set without audio, and random recognizers, with cases for every metric."""

import random
import re
from dataclasses import replace

from probegen.core.comparisons import Comparison, ComparisonGroup
from probegen.core.transcript import Span
from probegen.io.variants import Variant
from probegen.probes import MaskedName, MaskedNumber, MaskedWord, ReferenceErrors, Spelling
from probegen.probes.finder import TargetFinder
from probegen.probes.reference_error.probe import build_corrected_transcript
from probegen.reporting.sentences import add_sentences
from probegen.scoring.inputs import ScoringInput
from probegen.scoring.metrics import list_metric_names
from probegen.scoring.score_tables import compute_scores
from probegen.scoring.scorer import ModelOutputs
from probegen.scoring.settings import ScoringSettings
from probegen.text.reference_errors import find_reference_edits
from probegen.text.tokens import Tokens

PROBES = {
    probe.name: probe
    for probe in (
        MaskedNumber(),
        MaskedName(names=["Baker"]),
        MaskedWord(words=["harbour"]),
        ReferenceErrors(),
        Spelling(only=["title"]),
    )
}
SETTINGS = ScoringSettings(cer=True, terms=["fleet"], by=["speaker", "side"])
_UNSPACED_LANGUAGE_METRICS = ("folded_cer", "mixed_error_rate")
METRICS = [
    name for name in list_metric_names(PROBES, [], "en") if name not in _UNSPACED_LANGUAGE_METRICS
]
# Each of these conditions has a duplicate whose name ends in "2".
KINDS = ("whole", "masked", "cropped", "translated")
CONDITIONS = ["original", *KINDS, *(f"{kind}2" for kind in KINDS)]
WORDS = "house river window garden market letter winter school table forest".split()
TRANSLATIONS = {"new": ["neu"], "really": ["wirklich"], "forty": ["vierzig"]}


def _sample_transcript(rng, index):
    numbers = " and then ".join(f"{n} miles" for n in ["forty", "70", "ninety"][: 1 + index % 3])
    title, filler = rng.choice(["Mr", "Mister"]), " ".join(rng.sample(WORDS, 4))
    template = (
        "On Monday we told {} Baker that the {} fleet did not {}sail {} to the {}harbour by {}"
    )
    spoken = template.format(title, "new", "", numbers, "quiet ", filler)
    reference = template.format(title, "old", "really ", numbers, "", filler)
    return build_corrected_transcript(
        reference, "en", find_reference_edits(Tokens(reference, "en"), Tokens(spoken, "en"))
    )


def _crop_transcript(transcript):
    starts = [match.start() for match in re.finditer(r"\S+", transcript.transcript)]
    starts_before = [start for start in starts if start < transcript.silenced.start][-4:]
    ends_after = [start - 1 for start in starts if start > transcript.silenced.end][4:]
    return replace(
        transcript,
        kept=Span(starts_before[0], ends_after[0] if ends_after else len(transcript.transcript)),
    )


def simulate_clips(speakers=10):
    rng, clips = random.Random(0), []
    for corpus in ("", "fresh"):
        for index in range(4 * speakers):
            is_empty = index >= 3 * speakers
            transcript = (
                build_corrected_transcript("", "en", [])
                if is_empty
                else _sample_transcript(rng, index)
            )
            transcript = TargetFinder(PROBES.values(), {}, "en").add_targets("", transcript)
            masked = [
                replace(transcript, focus=target, silenced=target.span)
                for target in transcript.targets
                if target.maskable
            ]
            transcripts_by_condition = {
                "masked": masked,
                "cropped": list(map(_crop_transcript, masked)),
            }
            name, speaker = f"{corpus}{index}", f"{corpus}s{index % speakers}"
            clips.append(
                [
                    Variant(
                        f"{name}~{condition}~{number}",
                        name,
                        variant_transcript,
                        condition,
                        corpus,
                        speaker,
                        metadata={"side": "ab"[index % 2]},
                        ask={"translate": "de"} if condition.startswith("translated") else {},
                        edits=[{"words": TRANSLATIONS}],
                    )
                    for condition in CONDITIONS
                    for number, variant_transcript in enumerate(
                        transcripts_by_condition.get(condition.rstrip("2"), [transcript])
                    )
                ]
            )
    return clips


def _sample_hypothesis(variant, rng, error_rate):
    """Return a hypothesis for `variant`, with more errors if the clip contains more numbers."""
    transcript = variant.script
    if variant.ask:
        return " ".join(
            ["ja", *(word for [word] in TRANSLATIONS.values() if rng.random() < error_rate)]
        )
    if not transcript.transcript:
        return "thank you" if rng.random() < error_rate else ""
    text = (
        transcript.get_reference()
        if rng.random() < error_rate
        else transcript.get_text(transcript.kept)
    )
    if transcript.silenced and rng.random() > error_rate:
        text = text.replace(transcript.get_text(transcript.silenced), rng.choice(["", "12"]), 1)
    if rng.random() < error_rate:
        text = re.sub("Mr|Mister", rng.choice(["Mr", "Mister"]), text)
    substitution_rate = error_rate / 8 * transcript.transcript.count("miles")
    words = [
        rng.choice([*WORDS, "never"]) if rng.random() < substitution_rate else word
        for word in text.split()
    ]
    return " ".join(words) if rng.random() > 0.01 else ""


def simulate_model(clips, seed, same_per_clip=False, without=()):
    """Return random outputs for `clips`, except for the conditions in `without`.

    The error rate varies by speaker. With `same_per_clip`, all uncropped variants of a clip get
    the same hypothesis.
    """
    texts, likelihoods, truncated_ids = {}, {}, set()
    for variants in clips:
        error_rate = random.Random(f"{seed} {variants[0].speaker}").uniform(0.2, 0.8)
        for variant in (v for v in variants if v.condition not in without):
            key, input_variant = variant.id, variant
            if same_per_clip and variant.condition.startswith("cropped"):
                key = key.replace("cropped2", "cropped")
            elif same_per_clip:
                key, input_variant = variant.source_id, replace(variants[0], ask=variant.ask)
            rng = random.Random(f"{seed} {key}")
            texts[variant.id] = _sample_hypothesis(input_variant, rng, error_rate)
            if rng.random() < 0.02:
                truncated_ids.add(variant.id)
            likelihoods[variant.id] = {
                target.id: {
                    name: [
                        random.Random(f"{seed} {key} {target.id} {name}").gauss(error_rate, 1),
                        0,
                    ]
                    for name in ("benchmark", "faithful", "benchmark_zeroed")
                }
                for target in variant.script.judged_targets
                if target.can_differ_audibly
            }
    return ModelOutputs(texts, likelihoods, truncated_ids=truncated_ids)


def build_comparison(metric, *terms):
    signs = [1, -1] if len(terms) == 2 else [1, -1, -1, 1]
    groups = [
        ComparisonGroup(sign, *term.split("@")) for sign, term in zip(signs, terms, strict=True)
    ]
    return Comparison(" ".join(terms), metric, terms[0], terms[-1], tuple(groups), 0)


def score_simulation(clips, models, designs=(), settings=SETTINGS, metrics=METRICS):
    comparisons = [build_comparison(metric, *terms) for terms in designs for metric in metrics]
    scoring_input = ScoringInput(
        lambda: clips, len(clips), models, "en", PROBES, CONDITIONS, comparisons
    )
    return add_sentences(compute_scores(scoring_input, settings))
