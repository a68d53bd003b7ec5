"""Contrasts and breakdowns compare equivalent cases, tested on generated probe sets."""

import re

import pytest
from support import read_clip_rows, read_csv, run_cli, write_jsonl, write_predictions

import probegen


def write_corpus(path, clips, speaker_count=12):
    rows = [
        clip | {"id": f"{path.stem}{i}", "speaker": f"{path.stem}{i % speaker_count}"}
        for i, clip in enumerate(clips)
    ]
    return str(write_jsonl(path, rows))


@pytest.fixture
def number_rows(speech):
    """Return a manifest row with two numbers and a row with one number."""
    two_numbers, one_number = read_clip_rows(speech / "manifest.jsonl")[:2]
    return two_numbers | {"text": two_numbers["text"].replace("16", "600")}, one_number


def get_statistics(estimate):
    return estimate.value, estimate.low, estimate.high, estimate.k, estimate.n


def score_hypothesis(recipe, tmp_path, metric, expect, **models):
    probegen.generate(
        recipe | {"hypotheses": [{"metric": metric, "expect": expect}]}, tmp_path / "o"
    )
    for name, predict in models.items():
        write_predictions(tmp_path / "o", name, predict)
    return probegen.score(tmp_path / "o", report=False)


@pytest.fixture
def masking_recipe(number_rows, tmp_path):
    return {
        "corpus": write_corpus(tmp_path / "c.jsonl", [number_rows[0]] * 12 + [number_rows[1]] * 12),
        "probes": ["masked-number"],
        "conditions": {"masked": ["silence"]},
    }


def test_wer_weight_is_independent_of_mask_count(masking_recipe, tmp_path):
    def predict(row):
        return row["text"].replace("this house voted", "the mouse noted")

    scores = score_hypothesis(masking_recipe, tmp_path, "wer", "masked > original", m=predict)
    assert scores.contrasts[0].difference == 0
    assert scores.contrasts[0].finding == "inconclusive"
    assert scores.metric("m", "wer", "masked").k == scores.metric("m", "wer").k == 36


def test_edited_wer_is_paired_with_original_wer_on_same_words(masking_recipe, tmp_path):
    def predict(row):
        return re.sub("40|2011|600", "7", row["text"]).replace("fleet", "feet")

    scores = score_hypothesis(masking_recipe, tmp_path, "wer", "masked < original", m=predict)
    edited, baseline = (scores.metric("m", name, "masked") for name in ("wer", "original_wer"))
    assert edited.value < scores.metric("m", "wer").value
    assert get_statistics(edited) == get_statistics(baseline)
    assert f"{baseline.value:.1%}" in edited.note
    assert scores.contrasts[0].difference == 0
    assert re.search(
        r"WER +original, same words.*n=\d+",
        run_cli("score", tmp_path / "o", "--no-report", "--details").stdout,
        re.DOTALL,
    )


@pytest.mark.parametrize("edit", ["append", "prepend"])
def test_donor_speech_does_not_change_insertion_count(masking_recipe, speech, tmp_path, edit):
    masking_recipe |= {"pools": {"chat": str(speech / "conversation.jsonl")}}
    masking_recipe["conditions"]["longer"] = ["silence", {edit: {"pool": "chat", "seconds": 4}}]
    scores = score_hypothesis(
        masking_recipe,
        tmp_path,
        "wer",
        "longer < masked",
        m=lambda r: f"Oh dear. {r['text']} Good night.",
    )
    assert scores.contrasts[0].difference == scores.metric("m", "shift", "longer").value == 0
    edited, baseline = (scores.metric("m", name, "longer") for name in ("wer", "original_wer"))
    assert get_statistics(edited) == get_statistics(baseline)


def test_missing_outputs_make_contrast_inconclusive(masking_recipe, tmp_path):
    def predict(row):
        return row["text"] if row["condition"] == "original" else None

    [row] = score_hypothesis(
        masking_recipe, tmp_path, "wer", "masked > original", m=predict
    ).contrasts
    assert (row.finding, row.difference) == ("inconclusive", None)


@pytest.mark.parametrize("default_form", ["Mr", "Mister"])
def test_switch_rate_contrast_detects_collapse_to_either_form(number_rows, tmp_path, default_form):
    clips = [
        number_rows[1] | {"text": number_rows[1]["text"].replace("Mister", title)}
        for title in ["Mr"] * 12 + ["Mister"] * 12
    ]
    recipe = {"corpus": write_corpus(tmp_path / "c.jsonl", clips), "probes": ["spelling"]}

    def predict(row):
        return (
            row["text"]
            if row["condition"] == "original"
            else re.sub(r"^\w+", default_form, row["text"])
        )

    recipe["conditions"] = {"noisy": ["noise"]}
    [row] = score_hypothesis(
        recipe, tmp_path, "switch_rate:title", "original > noisy", m=predict
    ).contrasts
    assert (row.finding, row.difference) == ("supported", 1)


@pytest.mark.parametrize("negated_count", [0, 1, 12])
def test_inserted_negations_count_as_errors(number_rows, tmp_path, negated_count):
    negated = number_rows[1] | {"text": number_rows[1]["text"].replace("has", "has not")}
    clips = [number_rows[1]] * 12 + [negated] * negated_count
    recipe = {
        "corpus": write_corpus(tmp_path / "c.jsonl", clips),
        "conditions": {"noisy": ["noise"]},
    }

    def predict(row):
        return row["text"].replace(
            "has lost", "has lost" if row["condition"] == "original" else "never lost"
        )

    [row] = score_hypothesis(
        recipe, tmp_path, "errors:negations", "noisy > original", m=predict
    ).contrasts
    assert row.finding == "supported"
    assert row.difference == pytest.approx(12 / (negated_count or 12))
    assert ("per 100 clips" in row.sentence) == (not negated_count)


def test_breakdown_separates_control_corpus(masking_recipe, number_rows, tmp_path):
    masking_recipe["corpus"] = write_corpus(tmp_path / "c.jsonl", [number_rows[0]] * 12)
    masking_recipe |= {
        "controls": {"fresh": write_corpus(tmp_path / "f.jsonl", [number_rows[1]] * 4)}
    }
    masking_recipe["scoring"] = {"by": ["synthetic"]}
    score_hypothesis(
        masking_recipe, tmp_path, "wer", "masked > original", m=lambda row: row["text"]
    )
    metric_rows, breakdown_rows = (
        read_csv(tmp_path / "o" / name) for name in ("metrics.csv", "breakdown.csv")
    )
    assert [{name: row[name] for name in metric_rows[0]} for row in breakdown_rows] == metric_rows
    assert "masked@fresh" in {row["condition"] for row in breakdown_rows}


def test_breakdown_omits_rates_of_panel_members(tmp_path):
    for model, hypothesis in {
        "a": "the fleet is gone",
        "b": "the fleet is gone",
        "c": "the fleet is home",
    }.items():
        row = {"id": "x", "speaker": "s", "text": "the fleet is home", "pred_text": hypothesis}
        write_jsonl(tmp_path / f"in/{model}.jsonl", [row])
    probegen.score(tmp_path / "in", tmp_path / "o", panel=["a", "b"], report=False)
    review_path = tmp_path / "o/reference-errors.csv"
    probegen.score(
        tmp_path / "in", tmp_path / "o", corrected=review_path, by=["speaker"], report=False
    )
    rows = [row for row in read_csv(tmp_path / "o/breakdown.csv") if row["metric"] == "accept_ref"]
    assert {row["model"]: row["value"] for row in rows} == {"a": "", "b": "", "c": "1"}


@pytest.mark.parametrize(("clip_count", "speaker_count"), [(1, 1), (10, 2), (7, 7)])
def test_small_samples_report_insufficient_sample_size(
    number_rows, tmp_path, clip_count, speaker_count
):
    recipe = {
        "corpus": write_corpus(tmp_path / "c.jsonl", [number_rows[1]] * clip_count, speaker_count),
        "probes": ["masked-number"],
        "conditions": {"masked": ["silence"], "cropped": ["silence", "crop"]},
    }

    def predict(row):
        is_even = int(row["source_id"][1:]) % 2 == (row["condition"] == "masked")
        return row["text"] if is_even and clip_count == 7 else row["spoken_text"]

    [row] = score_hypothesis(
        recipe, tmp_path, "masked_recovery", "masked > cropped", m=predict
    ).contrasts
    assert re.search(r"(1 clip is|10 clips from 2 speakers are|7 clips are) too few", row.sentence)
    stdout = run_cli("score", tmp_path / "o", "--no-report", "--details").stdout
    assert clip_count == 7 or f"0/{clip_count} = 0.0 [too few cases]" in stdout
