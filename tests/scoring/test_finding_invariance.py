"""Findings are invariant to model names, row order, repeats, duplicates and omitted rows."""

import random

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from leaderboards import get_accused, simulate_leaderboard
from scripted_outputs import read_prediction_rows
from support import write_jsonl

import probegen

MODEL_NAMES = ["whisper-a", "whisper-b", "canary", "canary-qwen", "Qwen3-ASR", "parakeet", "x", "z"]
SEEDS = st.integers(0, 10_000)
limit_examples = settings(max_examples=6, derandomize=True, suppress_health_check=list(HealthCheck))


def build_leaderboard(seed, copied_shares=(0.5,)):
    references, outputs = simulate_leaderboard(seed, models=6, clips=300, copying=copied_shares)
    return {
        model: [
            {"id": f"clip-{i}", "speaker": f"s{i % 40}", "text": reference, "pred_text": text}
            for i, (reference, text) in enumerate(zip(references, texts, strict=True))
        ]
        for model, texts in outputs.items()
    }


def read_leaderboard(data, name):
    paths = sorted((data / "predictions" / name).glob("MODEL_*"))
    return {path.name.split("_")[1]: read_prediction_rows(path) for path in paths}


@pytest.fixture
def score_models(tmp_path_factory):
    def score_rows(models):
        directory = tmp_path_factory.mktemp("leaderboard")
        files = [write_jsonl(directory / f"{name}.jsonl", rows) for name, rows in models.items()]
        return probegen.score(files, directory / "out", report=False, language="en")

    return score_rows


def get_findings(scores):
    return {row.model: (row.finding, row.evidence, pytest.approx(row.p)) for row in scores.models}


def repeat_rows(rows, step=1):
    key = "id" if "id" in rows[0] else "audio_filepath"
    return rows + [row | {key: f"again-{row[key]}"} for row in rows[::step]]


@limit_examples
@given(SEEDS)
def test_findings_are_invariant_to_model_names_and_row_order(score_models, seed):
    models, generator = build_leaderboard(seed), random.Random(seed)
    old_names = dict(zip(generator.sample(MODEL_NAMES, len(models)), models, strict=True))
    shuffled = {new: generator.sample(models[old], 300) for new, old in old_names.items()}
    actual = {old_names[name]: row for name, row in get_findings(score_models(shuffled)).items()}
    assert actual == get_findings(score_models(models))


@limit_examples
@given(SEEDS, st.sampled_from([1, 3]))
@example(seed=244, step=3)
@pytest.mark.slow
def test_findings_are_invariant_to_repeated_clips(score_models, seed, step):
    models = build_leaderboard(seed)
    repeated = {name: repeat_rows(rows, step) for name, rows in models.items()}
    assert get_findings(score_models(repeated)) == get_findings(score_models(models))


@limit_examples
@given(SEEDS, st.sampled_from(["m00", "m01", "m04"]))
def test_findings_are_invariant_to_duplicate_model(score_models, seed, name):
    models = build_leaderboard(seed)
    expected = get_findings(score_models(models))
    actual = get_findings(score_models(models | {"a-copy": models[name]}))
    assert actual == expected | {"a-copy": expected[name]}


@limit_examples
@given(SEEDS, st.sampled_from([1, 3]))
def test_omitted_inexact_rows_add_no_positive_finding(score_models, seed, step):
    models = build_leaderboard(seed, copied_shares=())
    rows = [r for i, r in enumerate(models["m01"]) if r["pred_text"] == r["text"] or i % step]
    assert get_accused(score_models(models | {"m01": rows})) <= get_accused(score_models(models))


@limit_examples
@given(SEEDS)
def test_omitted_peer_rows_remove_no_positive_finding(score_models, seed):
    models = build_leaderboard(seed)
    pairs = zip(models["m03"], models["m00"], strict=True)
    peer_rows = [peer_row for peer_row, row in pairs if row["pred_text"] != row["text"]]
    assert "m00" in get_accused(score_models(models))
    assert get_accused(score_models(models | {"m03": peer_rows})) == {"m00"}


def test_voxpopuli_findings_are_invariant_to_model_names(data, score_models):
    models = read_leaderboard(data, "voxpopuli-leaderboard")
    old_names = dict(zip(MODEL_NAMES, models, strict=False))
    scores = score_models({new: models[old] for new, old in old_names.items()})
    expected = {name for name in models if "canary" in name}
    assert {old_names[name] for name in get_accused(scores)} == expected


def test_tedlium_findings_are_invariant_to_repeated_corpus(data, score_models):
    models = read_leaderboard(data, "tedlium-leaderboard")
    del models["avalon-b200-dev"]  # this model's rows have a different order
    repeated = {name: repeat_rows(rows) for name, rows in models.items()}
    assert get_findings(score_models(repeated)) == get_findings(score_models(models))
