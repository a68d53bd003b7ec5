"""Stored formats remain readable. Add a directory per format version, and never edit one."""

import json
import shutil

import pytest
from support import TESTS_DIRECTORY, get_scripted_model, read_jsonl, write_jsonl

import probegen
from probegen.io.results import ResultDirectory


@pytest.mark.parametrize(
    "stored_directory", sorted(TESTS_DIRECTORY.glob("stored/format-*")), ids=lambda path: path.name
)
def test_stored_probe_set_supports_transcription_scoring_and_review(stored_directory, tmp_path):
    directory = shutil.copytree(stored_directory, tmp_path / "set")
    probegen.transcribe(directory, [get_scripted_model("hash_audio")])
    scores = probegen.score(directory, report=False)
    assert scores.metric("reciter", "masked_recovery", "masked[margin=0.8]").value == 1
    assert scores.metric("reciter", "accept_ref").value == 1
    assert scores.metric("hash_audio", "coverage").value == 1

    text = "Mr President, in 2011 this house voted on more than 16 amendments."
    write_jsonl(tmp_path / "m.jsonl", [{"id": "corpus-01", "text": text, "pred_text": text}])
    file_scores = probegen.score(
        tmp_path / "m.jsonl",
        tmp_path / "out",
        corrected=directory / "reference-errors.csv",
        report=False,
    )
    assert file_scores.metric("m", "accept_ref").value == 1


@pytest.mark.parametrize(
    "marked_set", sorted(TESTS_DIRECTORY.glob("stored/marks-*/*/")), ids=lambda p: p.name
)
def test_stored_key_reproduces_stored_marks(marked_set, tmp_path):
    key = marked_set.parent / "published.key"
    metadata = json.loads((marked_set / "marks.json").read_text())
    rows = read_jsonl(marked_set / "manifest.jsonl")
    write_jsonl(tmp_path / "m.jsonl", [row | {"pred_text": row["text"]} for row in rows])
    options = {"key": key, "language": metadata["language"], "report": False}
    scores = probegen.score(tmp_path / "m.jsonl", tmp_path / "out", **options)
    assert [(test.marks, test.agreed) for test in scores.marks] == [(metadata["marks"],) * 2]
    assert any(metadata["commitment"] in note for note in scores.notes)
    assert not any("differ from the key" in note for note in scores.notes)

    new_set = probegen.mark(marked_set, key, tmp_path / "copy", language=metadata["language"])
    assert read_jsonl(new_set.directory / "manifest.jsonl") == rows


def test_format_1_masked_targets_are_migrated_to_maskable():
    directory = ResultDirectory(TESTS_DIRECTORY / "stored/format-1")
    for variant, row in zip(directory.iter_variants(), directory.iter_manifest_rows(), strict=True):
        expected = [target.probe == "masked-number" for target in variant.script.targets]
        assert any(expected)
        assert [target.maskable for target in variant.script.targets] == expected
        assert [target.get("maskable", False) for target in row["script"]["targets"]] == expected


@pytest.mark.parametrize(
    ("corrected", "voters", "expected"),
    [("corrected.jsonl", [], 0), ("review.csv", ["a", "b"], 1), (None, [], 1)],
)
def test_format_1_voted_errors_are_migrated_to_uncertain(corrected, voters, expected, tmp_path):
    metadata = json.loads((TESTS_DIRECTORY / "stored/format-1/run.json").read_text())
    metadata["recipe"]["corrected"], metadata["panel"]["voters"] = corrected, voters
    (tmp_path / "run.json").write_text(json.dumps(metadata))
    counts = ResultDirectory(tmp_path).metadata.reference_errors
    assert counts == metadata["reference_errors"] | {"uncertain": expected}
