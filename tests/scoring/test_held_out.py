"""The held-out detector, and the permutation tests that detectors use."""

import itertools
import random

import numpy as np
import pytest
import soundfile
from scipy import stats
from scripted_outputs import read_prediction_rows
from support import (
    TINY,
    get_scripted_model,
    read_clip_rows,
    read_csv,
    read_jsonl,
    run_cli,
    write_jsonl,
)

import probegen
from probegen import InputError
from probegen.stats.permutation import compute_fisher_p, compute_permutation_p

MODELS = ("azure", "soniox", "whisper-tiny")


def test_permutation_p_approximates_exact_p():
    values = np.random.default_rng(0).exponential(size=18)
    subsets = np.array(list(itertools.combinations(range(18), 8)))
    sums = values[subsets].sum(axis=1)
    for rank in (0, 4, 40, 400, 4000, 30000):
        index = np.argsort(-sums)[rank]
        actual = compute_permutation_p(values, np.isin(np.arange(18), subsets[index]))
        assert actual == pytest.approx((rank + 1) / len(sums), rel=0.25)
    assert compute_permutation_p(np.ones(9), np.arange(9) < 4) == 1


def test_fisher_p_matches_scipy():
    for a, b, c, d in [(30, 70, 12, 58), (0, 5, 3, 3), (9, 0, 10, 10), (0, 0, 10, 10)]:
        expected = stats.fisher_exact([[a, b], [c, d]], alternative="greater").pvalue
        assert compute_fisher_p(a, b, c, d) == pytest.approx(expected)


@pytest.fixture
def predictions(data):
    source = data / "predictions/librispeech-test-clean"
    return {name: read_prediction_rows(source / f"{name}.jsonl.gz")[::3] for name in MODELS}


def score_split(directory, models, held_out_ids, **options):
    files = [write_jsonl(directory / f"{name}.jsonl", rows) for name, rows in models.items()]
    ids_path = write_jsonl(directory / "held-out.jsonl", [{"id": name} for name in held_out_ids])
    scores = probegen.score(files, directory / "out", held_out=ids_path, report=False, **options)
    return {row.model: row for row in scores.models}


def sample_half_of_ids(rows):
    return set(random.Random(0).sample([row["audio_filepath"] for row in rows], len(rows) // 2))


def simulate_training(rows, better_rows, held_out_ids):
    """Return `rows`, replaced by `better_rows` for the clips that are not in `held_out_ids`."""
    pairs = zip(rows, better_rows, strict=True)
    return [row if row["audio_filepath"] in held_out_ids else better for row, better in pairs]


@pytest.mark.parametrize("peers", [(), ("azure", "whisper-tiny")])
def test_lower_error_rate_on_training_split_is_fitted(predictions, tmp_path, peers):
    held_out = sample_half_of_ids(predictions["azure"])
    trained = simulate_training(predictions["whisper-tiny"], predictions["soniox"], held_out)
    models = {name: predictions[name] for name in peers} | {"m": trained}
    rows = score_split(tmp_path, models, held_out)
    assert (rows["m"].finding, rows["m"].evidence) == ("fitted", "held-out")
    assert "on held-out clips" in rows["m"].sentence
    assert {rows[name].finding for name in peers} <= {"no evidence", "untested"}


def test_speaker_disjoint_split_is_permuted_by_speaker(predictions, tmp_path):
    ids = [row["audio_filepath"] for row in predictions["azure"]]
    speakers = sorted({name.split("-")[0] for name in ids})[:6]
    held_out = {name for name in ids if name.split("-")[0] in speakers[:3]}
    trained = simulate_training(predictions["whisper-tiny"], predictions["soniox"], held_out)
    trained = [row for row in trained if row["audio_filepath"].split("-")[0] in speakers]
    [row] = score_split(tmp_path, {"m": trained}, held_out).values()
    assert (row.finding, row.p) == ("untested", pytest.approx(1 / 20))  # 3 of 6 speakers


def test_higher_held_out_difficulty_causes_no_false_positive(predictions, tmp_path):
    error_clip_ids = [
        row["audio_filepath"]
        for row in predictions["soniox"]
        if probegen.error_rate(row["text"], row["pred_text"], "en").errors
    ]
    models = {name: predictions[name] for name in ("azure", "whisper-tiny")}
    rows = score_split(tmp_path, models, error_clip_ids)
    assert not any(row.finding == "fitted" for row in rows.values())
    assert all("the other models have such a gap too" in row.sentence for row in rows.values())


def test_missing_rows_create_no_gap(predictions, tmp_path):
    held_out, rows = sample_half_of_ids(predictions["azure"]), predictions["whisper-tiny"]
    is_exact = [not probegen.error_rate(r["text"], r["pred_text"], "en").errors for r in rows]
    pairs = zip(rows, is_exact, strict=True)
    selected_rows = [row for row, exact in pairs if exact != (row["audio_filepath"] in held_out)]
    models = {"m": selected_rows, "azure": predictions["azure"]}
    assert score_split(tmp_path, models, held_out)["m"].p == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ids.txt", "b\nc\n"),
        ("ids.csv", "id\nb\nc\n"),
        ("clips.csv", "ID;text\nb;two\nc;three\n"),
        ("clips.jsonl", '{"audio_filepath": "x/b.wav"}\n{"audio_filepath": "x/c.wav"}\n'),
    ],
)
def test_held_out_file_accepts_each_id_list_format(tmp_path, name, content):
    rows = [{"id": key, "text": f"the {key} cat", "pred_text": f"the {key} cat"} for key in "abcde"]
    (tmp_path / name).write_text(content)
    arguments = ["--held-out", tmp_path / name, "--out", tmp_path / "out", "--language", "en"]
    run_cli("score", write_jsonl(tmp_path / "m.jsonl", rows), *arguments, "--no-report")
    [row] = [row for row in read_csv(tmp_path / "out/evidence.csv") if row["test"] == "held-out"]
    assert row["n"] == "9"  # the word count of the three benchmark clips


def test_invalid_held_out_split_is_rejected(tmp_path):
    text = "the house voted on the budget today"
    rows = [
        {"id": key, "text": text, "pred_text": text, "duration": seconds}
        for key, seconds in zip("abc", (3.1, 3.1, 4.5), strict=True)
    ]
    for ids, message in (("xy", "No id of"), ("abc", "lists all 3"), ("b", "shares 1 clip")):
        with pytest.raises(InputError, match=message):
            score_split(tmp_path, {"m": rows}, ids)


def test_control_overlapping_benchmark_is_rejected(speech, tmp_path):
    clips = read_clip_rows(speech / "manifest.jsonl")
    soundfile.write(tmp_path / "copy.wav", *soundfile.read(clips[1]["audio_filepath"]))
    copy = clips[1] | {"id": "copy", "audio_filepath": str(tmp_path / "copy.wav")}
    benchmark = write_jsonl(tmp_path / "benchmark.jsonl", clips[:4])
    control = write_jsonl(tmp_path / "control.jsonl", [clips[0], copy, *clips[4:]])
    for option in ("control", "held_out"):
        with pytest.raises(InputError, match="shares 2 clips"):
            probegen.run(benchmark, tmp_path / "out", models=[TINY], **{option: control})


def test_run_tests_reference_loss_for_models_with_likelihoods(speech, tmp_path):
    clips = read_clip_rows(speech / "manifest.jsonl")
    recipe = {
        "corpus": str(write_jsonl(tmp_path / "benchmark.jsonl", clips[:2])),
        "controls": {
            "c": {"path": write_jsonl(tmp_path / "c.jsonl", clips[2:4]), "held_out": True}
        },
        "models": [
            {"model": TINY, "name": "open"},
            get_scripted_model("hash_audio") | {"family": "scripts"},
        ],
    }
    scores = probegen.run(recipe, tmp_path / "out", allow_code=True, report=False)
    assert {(r.model, r.measure) for r in scores.evidence if r.test == "held-out"} == {
        ("open", "error_rate"),
        ("open", "reference_loss"),
        ("hash_audio", "error_rate"),
    }
    rows = read_jsonl(tmp_path / "out/predictions/open.jsonl")
    assert all(0 < row["likelihoods"]["reference_loss"] < 200 for row in rows)
