"""Tests for scoring inputs that are empty, outdated or copied from a probe set."""

import csv
import json
import shutil

import pytest
from support import read_jsonl, run_cli, write_jsonl, write_predictions

import probegen
from probegen import InputError

TEXT = "the house voted on the budget for the whole of the next year"


@pytest.fixture
def probe_set(recipe, tmp_path):
    recipe["conditions"] = {"masked": ["silence"]}
    probegen.generate(recipe, tmp_path / "set")
    write_predictions(tmp_path / "set", "mine", lambda row: row["spoken_text"])
    return tmp_path / "set"


def test_manifest_as_references_is_scored_as_probe_set(probe_set, tmp_path):
    expected = probegen.score(probe_set, report=False)
    with open(tmp_path / "mine.csv", "w", newline="") as file:
        rows = read_jsonl(probe_set / "predictions/mine.jsonl")
        csv.writer(file).writerows([("clip", "asr"), *(row.values() for row in rows)])
    options = {"id_column": "clip", "hypothesis_column": "asr"}
    actual = probegen.score(
        tmp_path / "mine.csv", tmp_path / "a", references=probe_set / "manifest.jsonl", **options
    )
    assert actual.metrics == expected.metrics
    assert actual.metric("mine", "masked_recovery", "masked").n > 0
    assert (tmp_path / "a/report.html").is_file()

    for name, path in (("b", "predictions"), ("c", "predictions/mine.jsonl")):
        scores = probegen.score(probe_set / path, tmp_path / name, report=False)
        assert scores.metrics == expected.metrics


def test_rows_copied_from_probe_set_raise_input_error(probe_set, tmp_path):
    manifest = shutil.copy(probe_set / "manifest.jsonl", tmp_path / "manifest.jsonl")
    with pytest.raises(InputError, match="variants of a probe set"):
        probegen.score(probe_set / "predictions/mine.jsonl", tmp_path / "a", references=manifest)
    rows = [row | {"pred_text": row["spoken_text"]} for row in read_jsonl(manifest)]
    with pytest.raises(InputError, match="variants of a probe set"):
        probegen.score(write_jsonl(tmp_path / "m.jsonl", rows), tmp_path / "a")


@pytest.mark.parametrize(
    ("option", "name", "content"),
    [
        ("corrected", "c.jsonl", ""),
        ("corrected", "c.csv", ""),
        ("corrected", "c.csv", "id,text\n"),
        ("corrected", "c.csv", "id,decision,benchmark,faithful,start,end\n"),
        ("corrected", "c.csv", "id,text\na,\n"),
        ("terms", "terms.txt", "\n"),
    ],
)
def test_empty_option_file_raises_input_error(tmp_path, option, name, content):
    predictions = write_jsonl(tmp_path / "m.jsonl", [{"id": "a", "text": TEXT, "pred_text": TEXT}])
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=name):
        probegen.score(predictions, tmp_path / "out", language="en", **{option: tmp_path / name})


def assert_outdated(directory, name):
    with pytest.raises(InputError, match=f"out of date.*{name}"):
        probegen.report(directory)
    with pytest.raises(InputError, match="out of date"):
        probegen.report(directory, standalone=True)
    with pytest.raises(InputError, match="out of date"):
        probegen.export(directory, "markdown", directory.parent / "ranking.md")


@pytest.mark.parametrize("change", ["replace", "add", "remove"])
def test_changed_predictions_invalidate_probe_set_scores(probe_set, change):
    write_predictions(probe_set, "other", lambda row: row["text"])
    probegen.score(probe_set, report=False)
    name = "new" if change == "add" else "mine"
    if change == "remove":
        (probe_set / "predictions/mine.jsonl").unlink()
    else:
        write_predictions(probe_set, name, lambda row: "something else")
    assert_outdated(probe_set, f"{name}.jsonl")
    probegen.score(probe_set, report=False)
    assert probegen.export(probe_set, "markdown", probe_set.parent / "ranking.md").is_file()


def test_scores_are_invalidated_by_modified_file_but_not_by_deleted_file(tmp_path):
    path = write_jsonl(tmp_path / "m.jsonl", [{"id": "a", "text": TEXT, "pred_text": TEXT}])
    probegen.score(path, tmp_path / "out", language="en", report=False)
    path.write_text(json.dumps({"id": "a", "text": TEXT, "pred_text": "no"}))
    assert_outdated(tmp_path / "out", "m.jsonl")
    path.unlink()
    assert probegen.report(tmp_path / "out").is_file()


@pytest.mark.parametrize("all_clips", [False, True])
def test_ranking_heading_indicates_target_only_clips(recipe, tmp_path, all_clips):
    probegen.generate(recipe | {"conditions": {}, "all_clips": all_clips}, tmp_path / "set")
    write_predictions(tmp_path / "set", "mine", lambda row: row["text"])
    outputs = [
        run_cli("score", tmp_path / "set").stdout,
        (tmp_path / "set/report.html").read_text(),
    ]
    for format_name in ("markdown", "latex"):
        path = probegen.export(tmp_path / "set", format_name, tmp_path / format_name)
        outputs.append(path.read_text())
    assert ["WER (clips with a target only)" in text for text in outputs] == [not all_clips] * 4


def test_empty_path_list_raises_input_error(tmp_path):
    with pytest.raises(probegen.InputError, match="`paths` is empty"):
        probegen.score([], tmp_path / "out")
