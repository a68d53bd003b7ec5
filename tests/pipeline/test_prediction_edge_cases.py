"""Tests for scoring repetition loops, missing outputs, large inputs and real predictions."""

import random
import subprocess
import sys

import jiwer
import pytest
from support import read_csv, read_jsonl, run_cli, write_jsonl
from text_scoring import score_texts

import probegen
from probegen import InputError
from probegen.pipeline.recipe import loading
from probegen.text.whisper import load_whisper_normalizer

WORDS = "house budget river window garden market letter winter school doctor harbor table".split()


def test_repetition_loop_invalidates_only_overlapping_targets(tmp_path):
    words = random.Random(0).choices(WORDS, k=2000)
    hypothesis = ["zebra" if index % 250 == 100 else word for index, word in enumerate(words)]
    looping = [*hypothesis[:1102], *["Thank you."] * 15, *hypothesis[1102:]]
    outputs = {"a": hypothesis, "b": hypothesis, "looper": looping}
    outputs = {name: [" ".join(tokens)] for name, tokens in outputs.items()}
    score_texts(tmp_path, [" ".join(words)], outputs, panel=["a", "b"])
    verdicts = [r for r in read_jsonl(tmp_path / "out/verdicts.jsonl") if r["model"] == "looper"]
    reasons = [row["reason"] for row in verdicts if row["probe"] == "reference-error"]
    assert reasons == ["", "", "", "", "loop", "", "", ""]
    score_texts(tmp_path, [" ".join(words)], outputs, panel=list(outputs))
    assert len(read_csv(tmp_path / "out/reference-errors.csv")) == 7


def test_flagged_clip_rate_counts_only_clips_with_full_panel_coverage(tmp_path):
    text, hypothesis = "we voted on the budget", "we voted on the draft budget"
    rows = [
        {"id": f"u{n}", "text": text, "pred_text": text if n % 4 else hypothesis} for n in range(16)
    ]
    write_jsonl(tmp_path / "in/a.jsonl", rows)
    write_jsonl(tmp_path / "in/b.jsonl", rows[:8])
    scores = probegen.score(tmp_path / "in", tmp_path / "out", panel=["a", "b"], report=False)
    assert any("in 2 of 8 clips (25.0%)" in n and "Another 8 clips" in n for n in scores.notes)


def test_long_reference_has_minimum_edit_distance(data, tmp_path):
    """Chunked alignment of a long reference must not increase the edit distance."""
    rows = read_jsonl(min((data / "predictions/voxpopuli-leaderboard").glob("*.jsonl")))
    reference, hypothesis = [
        " ".join(word for row in rows for word in row[column].lower().split() if word.isalpha())
        for column in ("text", "pred_text")
    ]
    scores = score_texts(tmp_path, [reference], {"m": [hypothesis]}, normalizer="whisper")
    normalize = load_whisper_normalizer(is_english=True)
    expected = jiwer.process_words(normalize(reference), normalize(hypothesis))
    assert scores.metric("m", "wer").n > 30_000
    edit_distance = expected.substitutions + expected.deletions + expected.insertions
    assert scores.metric("m", "wer").k == edit_distance


@pytest.mark.parametrize("normalizer", ["whisper", "probegen"])
@pytest.mark.parametrize("loop", ["1" * 4400, "one " * 4400, "$" + "9" * 4400 + ".50"])
def test_repeated_digits_are_scored_as_errors(tmp_path, normalizer, loop):
    scores = score_texts(tmp_path, ["we voted"], {"m": [f"we voted {loop}"]}, normalizer=normalizer)
    assert scores.metric("m", "wer").k >= 1


def test_japanese_predictions_are_scored_with_panel(data, tmp_path):
    panel = ["elevenlabs", "gemini_31_pro", "mai_transcribe"]
    directory = data / "predictions/fleurs/ja"
    scores = probegen.score(directory, tmp_path, language="ja", panel=panel, report=False)
    assert all(0 < row.value < 1 for row in scores.metrics if row.metric == "cer")


def test_scoring_files_does_not_require_cache(tmp_path):
    path = write_jsonl(tmp_path / "m.jsonl", [{"id": "a", "text": "we", "pred_text": "we"}])
    result = run_cli(
        "score", path, "--out", tmp_path / "out", env={"PROBEGEN_CACHE": f"{path}/cache"}
    )
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "out/report.html").is_file()


def test_model_count_can_exceed_open_file_limit(tmp_path):
    pytest.importorskip("resource")
    for number in range(80):
        write_jsonl(tmp_path / f"in/m{number}.jsonl", [{"id": "a", "text": "a", "pred_text": "b"}])
    code = (
        "import probegen, resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)); "
        "probegen.score('in', 'out')"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert [path.read_text().count("REF") for path in tmp_path.glob("out/alignments/*")] == [1] * 80


def test_recipe_over_value_limit_is_rejected_before_loading(tmp_path, monkeypatch):
    (tmp_path / "r.yaml").write_text("corpus: a\nprobes: [" + "a," * 490_000 + "]")
    monkeypatch.setattr(loading, "_Loader", None)
    with pytest.raises(InputError, match="limit of 100,000 values"):
        probegen.dry_run(tmp_path / "r.yaml")


def test_control_sequences_are_escaped_in_terminal_output(tmp_path):
    rows = [{"id": key, "pred_text": "a"} for key in ("u1", "\x1b]0;owned\x07\x1b[2J")]
    write_jsonl(tmp_path / "in/m\x1b[31m.jsonl", rows)
    write_jsonl(tmp_path / "ref.jsonl", [{"id": "u1", "text": "a"}])
    write_jsonl(tmp_path / "duplicates.jsonl", [rows[1] | {"text": "a"}] * 2)
    for arguments in (["in", "--references", "ref.jsonl"], ["duplicates.jsonl"]):
        result = run_cli("score", *arguments, "--out", "out", "--no-report", cwd=tmp_path)
        assert "\\x1b]0;owned" in result.stdout + result.stderr
        assert "\x1b" not in result.stdout + result.stderr


def test_empty_reference_file_raises_input_error(tmp_path):
    write_jsonl(tmp_path / "in/a.jsonl", [{"id": "c", "pred_text": "the fleet is home"}])
    (tmp_path / "empty.txt").touch()
    with pytest.raises(probegen.InputError, match="contains no references"):
        probegen.score(tmp_path / "in", tmp_path / "out", references=tmp_path / "empty.txt")
