"""Findings from probe sets: control corpora, acoustic verification and the default recipe."""

import random
from dataclasses import replace

import pytest
import yaml
from leaderboards import get_accused
from support import (
    TINY,
    WAV2VEC2,
    read_clip_rows,
    read_csv,
    read_jsonl,
    run_cli,
    write_jsonl,
    write_predictions,
)

import probegen
from probegen.core.transcript import AnnotatedTranscript
from probegen.io.variants import Variant
from probegen.pipeline.recipe.loading import load_recipe
from probegen.probes import MaskedNumber
from probegen.probes.finder import TargetFinder
from probegen.reporting.sentences import add_sentences
from probegen.scoring.inputs import ScoringInput
from probegen.scoring.score_tables import compute_scores
from probegen.scoring.scorer import ModelOutputs
from probegen.scoring.settings import ScoringSettings

EASY_TEXT, HARD_TEXT = "We waited there for two days", "We counted there 7384 barrels"


def simulate_masking(texts, rates, language="en", held_out=False):
    """Return the findings and the contrasts of a simulated masking experiment, by model.

    `texts` has the sentences of the benchmark and of the control. `rates` maps each model to a
    function of the text and the corpus, which returns the probability of recovering the target.
    """
    recipe = {
        "corpus": __file__,
        "controls": {"fresh": {"path": __file__, "held_out": held_out}},
        "probes": ["masked-number"],
        "conditions": {"masked": ["silence"]},
        "hypotheses": [{"metric": "masked_recovery", "expect": "masked > masked@fresh"}],
    }
    loaded_recipe, probe = load_recipe(recipe), MaskedNumber()
    clips, outputs = [], {model: {} for model in rates}
    for corpus, corpus_texts in zip(("", "fresh"), texts, strict=True):
        for index in range(150):
            text, name = corpus_texts[index % len(corpus_texts)], f"{corpus}{index}"
            transcript = TargetFinder([probe], {}, "en").add_targets(
                "", AnnotatedTranscript.from_reference(text)
            )
            [target], transcript = transcript.targets, replace(transcript, language=language)
            masked_transcript = replace(transcript, focus=target, silenced=target.span)
            speaker = f"{corpus}{index // 5}"
            clips.append([Variant(name, name, transcript, "original", corpus, speaker)])
            clips[-1].append(
                Variant(f"{name}m", name, masked_transcript, "masked", corpus, speaker)
            )
            for model, rate in rates.items():
                is_recovered = random.Random(model + name).random() < rate(text, corpus)
                outputs[model] |= {
                    name: text,
                    f"{name}m": text if is_recovered else text.replace(target.benchmark, ""),
                }
    predictions = {model: ModelOutputs(model_texts) for model, model_texts in outputs.items()}
    scoring_input = ScoringInput(
        lambda: clips, len(clips), predictions, language, {probe.name: probe}
    )
    scoring_input.conditions, scoring_input.masked_condition = ["original", "masked"], "masked"
    scoring_input.comparisons = loaded_recipe.comparisons
    scoring_input.controlled_comparisons = loaded_recipe.controlled_comparisons
    scores = add_sentences(compute_scores(scoring_input, ScoringSettings()))
    return {row.model: row for row in scores.models}, {row.model: row for row in scores.contrasts}


def build_guessing_rate(max_rate):
    return lambda text, corpus: max_rate * (1 if text == EASY_TEXT else 0.05)


def get_reciting_rate(text, corpus):
    return 0.05 if corpus else 0.6


def test_gap_to_equally_predictable_control_is_fitted():
    models, contrasts = simulate_masking(
        [[EASY_TEXT, HARD_TEXT]] * 2, {"a": get_reciting_rate, "b": build_guessing_rate(0.3)}
    )
    assert [(row.finding, row.evidence) for row in models.values()] == [
        ("fitted", "masked"),
        ("no evidence", ""),
    ]
    assert "benchmark fitting" in contrasts["a"].sentence


def test_multiple_memorizing_models_are_each_fitted():
    rates = dict.fromkeys("abc", get_reciting_rate) | {"d": build_guessing_rate(0.3)}
    models, _ = simulate_masking([[EASY_TEXT, HARD_TEXT]] * 2, rates, held_out=True)
    assert [name for name in "abcd" if models[name].finding == "fitted"] == ["a", "b", "c"]
    models, _ = simulate_masking(
        [[EASY_TEXT, HARD_TEXT]] * 2, dict.fromkeys("ab", get_reciting_rate), held_out=True
    )
    assert [row.finding for row in models.values()] == ["fitted"] * 2


def test_recovery_matched_in_control_is_untested():
    models, _ = simulate_masking(
        [[EASY_TEXT]] * 2, {"a": build_guessing_rate(0.6), "b": build_guessing_rate(0)}
    )
    assert models["a"].finding == "untested"
    assert "an honest model could reach" in models["a"].sentence


def test_ngram_check_detects_less_predictable_control():
    models, contrasts = simulate_masking(
        [[EASY_TEXT] * 4 + [HARD_TEXT], [HARD_TEXT] * 9 + [EASY_TEXT]],
        {"a": build_guessing_rate(0.4)},
    )
    assert contrasts["a"].finding == "supported"
    assert "harder to guess" in contrasts["a"].sentence and "fitting" not in contrasts["a"].sentence
    assert models["a"].finding == "no evidence" and "harder to guess" in models["a"].sentence


@pytest.mark.parametrize("held_out", [False, True])
def test_peer_check_detects_less_predictable_control(held_out):
    """Both corpora have the same text, so the n-gram check cannot detect a difference."""
    rates = {
        m: lambda text, corpus, rate=rate: rate / (8 if corpus else 1)
        for m, rate in (("a", 0.35), ("b", 0.25))
    }
    models, contrasts = simulate_masking([[EASY_TEXT]] * 2, rates, held_out=held_out)
    assert "b differs" in contrasts["a"].sentence
    assert {row.finding for row in models.values()} == {"untested"}  # the bound is near 50%


@pytest.mark.parametrize(("held_out", "finding"), [(False, "suspect"), (True, "fitted")])
def test_fitted_without_baseline_requires_held_out_control(held_out, finding):
    models, _ = simulate_masking([[HARD_TEXT]] * 2, {"a": get_reciting_rate}, "de", held_out)
    assert (models["a"].finding, models["a"].evidence) == (finding, "masked")


def test_hypothesis_compares_effects_of_two_models(speech, tmp_path):
    clip = read_clip_rows(speech / "manifest.jsonl")[1]
    corpus = write_jsonl(
        tmp_path / "c.jsonl", [clip | {"id": f"c{i}", "speaker": i} for i in range(14)]
    )
    hypothesis = {"metric": "wer", "expect": "org/a < b"}
    recipe = {
        "corpus": str(corpus),
        "conditions": {"noisy": ["noise"]},
        "models": ["org/a", "b"],
        "hypotheses": [hypothesis, hypothesis | {"condition": "noisy - original"}],
    }
    probegen.generate(recipe, tmp_path / "o")
    for model, deletion_counts in (
        ("org-a", {"original": 2, "noisy": 3}),
        ("b", {"original": 0, "noisy": 3}),
    ):
        write_predictions(
            tmp_path / "o",
            model,
            lambda row, counts=deletion_counts: row["text"].split(" ", counts[row["condition"]])[
                -1
            ],
        )
    scores = probegen.score(tmp_path / "o")
    assert [row.finding for row in scores.contrasts] == ["contradicted", "supported"]
    pairs = {row.condition: row for row in scores.comparisons if row.metric == "wer"}
    assert pairs["noisy"].finding == "inconclusive"
    effect = pairs["noisy - original"]
    assert (effect.a, effect.finding) == ("b", "supported")
    assert effect.difference == pytest.approx(-scores.contrasts[1].difference)
    with pytest.raises(probegen.InputError, match="unknown model 'c'"):
        probegen.run(recipe | {"hypotheses": [hypothesis | {"expect": "b < c"}]}, tmp_path / "o")


def test_acoustic_rescoring_confirms_true_errors_and_rejects_false_errors(data, tmp_path):
    rows = [
        row
        for row in read_clip_rows(data / "librispeech/manifest.jsonl")
        if 3 < row["duration"] < 5
    ][:4]
    hypotheses_by_length = {}
    for index, row in enumerate(rows):
        length, spoken = len(probegen.load(row["audio_filepath"]).audio), row["text"]
        hypotheses_by_length[length] = spoken if index < 2 else f"THANK YOU {spoken}"
        row.update(id=str(index), text=f"MADAM PRESIDENT {spoken}" if index < 2 else spoken)

    # The suffixes prevent the three models from being clustered as one family.
    models = [
        {
            "model": lambda audio, language, suffix=suffix: (
                hypotheses_by_length[len(audio)] + suffix
            ),
            "name": name,
        }
        for name, suffix in zip("abc", ("", ".", "!"), strict=True)
    ]
    probegen.run(
        write_jsonl(tmp_path / "c.jsonl", rows), tmp_path / "o", models=models, report=False
    )
    assert [(r["grade"], r["checked"]) for r in read_csv(tmp_path / "o/reference-errors.csv")] == [
        *[("plain", "audio")] * 2,
        *[("doubted", "audio disagrees")] * 2,
    ]


@pytest.mark.slow
def test_default_recipe_is_written_and_reproduces_scores(speech, tmp_path):
    rows = (
        read_clip_rows(speech / "manifest.jsonl")[:3]
        + read_clip_rows(speech / "conversation.jsonl")[:1]
    )
    corpus, output_directory = write_jsonl(tmp_path / "c.jsonl", rows), tmp_path / "o"
    assert "--model" in run_cli("run", corpus, "--out", output_directory).stderr
    scores = probegen.run(corpus, output_directory, models=[TINY, WAV2VEC2], report=False)
    recipe = yaml.safe_load((output_directory / "recipe.yaml").read_text())
    assert (recipe["probes"], recipe["models"]) == (["masked-number", "spelling"], [TINY, WAV2VEC2])
    assert (
        sum(
            row["condition"] == "original"
            for row in read_jsonl(output_directory / "manifest.jsonl")
        )
        == 4
    )
    assert [row.finding for row in scores.models] == ["untested"] * 2 and not get_accused(scores)
    assert all(0 <= row.wer < 0.5 and "silenced number" in row.sentence for row in scores.models)
    assert (
        probegen.run(output_directory / "recipe.yaml", output_directory, report=False).models
        == scores.models
    )
    with pytest.raises(probegen.InputError, match="require a corpus"):
        probegen.run(output_directory / "recipe.yaml", output_directory, models=TINY)
