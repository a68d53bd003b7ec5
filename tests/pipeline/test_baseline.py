"""`score --baseline`: new models are judged against a finished result, which does not change."""

import random

import pytest
from leaderboards import get_accused, simulate_leaderboard
from scripted_outputs import get_model_rows
from support import read_clip_rows, read_csv, write_jsonl, write_predictions

import probegen
from probegen.text.layout import AlignedOutput

NEW_MODELS = ("m00", "m05")  # the first one copies


def write_models(directory, references, outputs, models):
    for model in models:
        rows = [
            {"id": f"c{i}", "speaker": f"s{i % 40}", "text": text, "pred_text": hypothesis}
            for i, (text, hypothesis) in enumerate(zip(references, outputs[model], strict=True))
        ]
        write_jsonl(directory / f"{model}.jsonl", rows)
    return directory


def list_results(scores, models):
    findings = [
        (r.model, r.dataset, r.finding, r.p, r.wer, r.undisputed_wer, r.sentence)
        for r in scores.findings
    ]
    return sorted(row for row in findings if row[0] in models), [
        row for row in (*scores.evidence, *scores.metrics) if row.model in models
    ]


@pytest.fixture(scope="module")
def board():
    return simulate_leaderboard(1, models=6, clips=300, copying=[0.6])


@pytest.fixture(scope="module")
def baseline(board, tmp_path_factory):
    directory = tmp_path_factory.mktemp("baseline")
    files = write_models(directory / "old", *board, sorted(board[1].keys() - {*NEW_MODELS}))
    return probegen.score(files, directory / "scores", report=False)


def score_new(paths, baseline, out, **options):
    return probegen.score(paths, out, baseline=baseline.directory, **{"report": False} | options)


def test_new_models_change_neither_the_baseline_nor_each_other(board, baseline, tmp_path):
    files, old_models = write_models(tmp_path / "new", *board, NEW_MODELS), get_model_rows(baseline)
    both = score_new(files, baseline, tmp_path / "both", report=True)
    assert get_accused(both) == {"m00"} and len(both.models) == 6
    assert list_results(both, old_models) == list_results(baseline, old_models)
    assert set(baseline.comparisons) < set(both.comparisons)
    assert {row["model"] for row in read_csv(tmp_path / "both/clip-errors.csv")} == {*NEW_MODELS}

    first = score_new(files / "m00.jsonl", baseline, tmp_path / "first")
    second = score_new(files / "m05.jsonl", first, tmp_path / "second")  # a result is a baseline
    for model in get_model_rows(both):
        assert list_results(second, [model])[0] == list_results(both, [model])[0]


def test_copy_of_a_peer_gets_the_same_test_results(board, baseline, tmp_path):
    references, outputs = board
    rows = [{"id": f"c{i}.wav", "text": text} for i, text in enumerate(outputs["m01"])]
    path = write_jsonl(tmp_path / "copy.jsonl", random.Random(0).sample(rows, len(references)))
    scores = score_new(path, baseline, tmp_path / "out", expect="copy <= m01 + 0.2")

    def list_rows(model):
        return [row[1:] for row in scores.evidence if row.model == model]

    assert list_rows("copy") == list_rows("m01")
    rows = get_model_rows(scores)
    assert rows["copy"][1:] == rows["m01"]._replace(undisputed_wer=None, undisputed_rank=None)[1:]


def test_family_of_one_new_model_does_not_affect_another(board, baseline, tmp_path):
    files = write_models(tmp_path / "new", *board, NEW_MODELS)
    alone = score_new(files / "m00.jsonl", baseline, tmp_path / "alone")
    both = score_new(files, baseline, tmp_path / "both", family="m05,m01,m02,m03")
    assert list_results(both, ["m00"])[0] == list_results(alone, ["m00"])[0]


def test_row_with_another_version_of_the_reference_is_paired(board, baseline, tmp_path):
    references, outputs = board
    rows = [{"text": a, "pred_text": b} for a, b in zip(references, outputs["m01"], strict=True)]
    rows[7]["text"] += " indeed"
    path = write_jsonl(tmp_path / "copy.jsonl", rows[::-1])
    models = get_model_rows(score_new(path, baseline, tmp_path / "out"))
    assert models["copy"].wer == models["m01"].wer
    scores = score_new(write_jsonl(path, rows[10:]), baseline, tmp_path / "out")
    assert "10 missing clips count as empty" in " ".join(scores.notes)


def test_ctm_file_is_paired_with_the_segments_of_a_baseline(tmp_path):
    (tmp_path / "ref.stm").write_text("rec 1 a 0 2 the river\nrec 1 a 2 4 in the garden\n")
    for model, last_word in (("old", "garden"), ("new", "market")):
        words = enumerate(["the", "river", "in", "the", last_word])
        lines = [f"rec 1 {index * 0.8 + 0.4:.1f} 0.1 {word}\n" for index, word in words]
        (tmp_path / f"{model}.ctm").write_text("".join(lines))
    options = {"references": tmp_path / "ref.stm", "report": False}
    baseline = probegen.score(tmp_path / "old.ctm", tmp_path / "old", language="en", **options)
    scores = score_new(tmp_path / "new.ctm", baseline, tmp_path / "new", **options)
    assert {row.model: row.wer for row in scores.models} == {"old": 0, "new": 0.2}


def test_only_the_new_outputs_are_aligned(board, baseline, tmp_path, monkeypatch):
    texts, align = set(), AlignedOutput.__init__

    def record_text(self, layout, text, **options):
        texts.update([text] if isinstance(text, str) else ())
        align(self, layout, text, **options)

    monkeypatch.setattr(AlignedOutput, "__init__", record_text)
    score_new(write_models(tmp_path / "new", *board, ["m05"]), baseline, tmp_path / "out")
    assert texts == set(board[1]["m05"])


def test_gate_applies_only_to_new_models(board, baseline, tmp_path):
    files = write_models(tmp_path / "new", *board, NEW_MODELS)
    with pytest.raises(probegen.CheckError, match="m00 is suspect") as error:
        score_new(files / "m00.jsonl", baseline, tmp_path / "first", fail_on="suspect")
    score_new(files, error.value.scores, tmp_path / "second", fail_on="suspect")


def test_invalid_use_of_a_baseline_is_rejected(board, baseline, tmp_path):
    references, outputs = board
    files = write_models(tmp_path / "new", references, {"m01": outputs["m05"]}, ["m01"])
    for options, message in [
        ({}, "already has m01, with other outputs"),
        ({"normalizer": "whisper"}, "does not accept --normalizer"),
        ({"baseline": files}, "contains no scores"),
        ({"out": baseline.directory}, "another directory as --out"),
    ]:
        with pytest.raises(probegen.InputError, match=message):
            probegen.score(
                files, **{"out": tmp_path / "out", "baseline": baseline.directory} | options
            )
    scores = score_new(files, baseline, tmp_path / "out", alias="m01=renamed")
    (scores.directory / "baseline.zip").write_bytes(b"")
    with pytest.raises(probegen.InputError, match="Score the baseline's predictions again"):
        score_new(files, scores, tmp_path / "next")


def test_baseline_with_several_datasets_leaves_a_partial_model_unranked(board, tmp_path):
    talks, old_models = simulate_leaderboard(2, models=4, clips=60), ["m01", "m02", "m03"]
    write_models(tmp_path / "old/calls", *board, old_models)
    write_models(tmp_path / "old/talks", *talks, old_models)
    baseline = probegen.score(tmp_path / "old", tmp_path / "baseline", report=False)
    scores = score_new(
        write_models(tmp_path / "calls", *board, ["m00"]), baseline, tmp_path / "out"
    )
    assert list_results(scores, old_models) == list_results(baseline, old_models)
    assert scores.models[:3] == baseline.models
    assert (scores.models[3].finding, scores.models[3].rank) == ("suspect", None)
    with pytest.raises(probegen.InputError, match="none of the baseline's datasets: calls, talks"):
        score_new(write_models(tmp_path / "other", *board, ["m00"]), baseline, tmp_path / "out")


def test_probe_set_is_a_baseline(speech, tmp_path):
    clip, directory = read_clip_rows(speech / "manifest.jsonl")[1], tmp_path / "set"
    corpus = [clip | {"id": f"c{i}", "speaker": f"s{i}"} for i in range(24)]
    recipe = {"corpus": corpus, "probes": "masked-number", "conditions": {"masked": ["silence"]}}
    probegen.build(recipe).save(directory)
    write_predictions(directory, "new", lambda row: row["text"])
    path = (directory / "predictions/new.jsonl").rename(tmp_path / "new.jsonl")
    write_predictions(directory, "old", lambda row: row["spoken_text"])
    baseline = probegen.score(directory, report=False)
    scores = score_new(path, baseline, tmp_path / "out")
    assert get_accused(scores) == {"new"}
    assert list_results(scores, ["old"]) == list_results(baseline, ["old"])


def test_canary_flash_is_flagged_against_the_other_voxpopuli_models(data, tmp_path):
    paths = sorted((data / "predictions/voxpopuli-leaderboard").glob("MODEL_*"))
    [new_path] = [path for path in paths if "flash" in path.name]
    baseline = probegen.score([p for p in paths if p != new_path], tmp_path / "old", report=False)
    scores, old_models = score_new(new_path, baseline, tmp_path / "new"), get_model_rows(baseline)
    assert get_accused(scores) - get_accused(baseline) == {"nvidia-canary-1b-flash"}
    assert list_results(scores, old_models) == list_results(baseline, old_models)
