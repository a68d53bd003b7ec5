"""End-to-end tests of `generate`, `transcribe`, `score` and `run`."""

import json
import shutil
import socket
import subprocess
import sys
from collections import Counter

import pytest
from support import (
    get_scripted_model,
    read_clip_rows,
    read_csv,
    read_jsonl,
    run_cli,
    write_jsonl,
    write_predictions,
    write_recipe,
)

import probegen
from probegen import InputError, WorkError


@pytest.fixture
def pop_call_count(tmp_path, monkeypatch, empty_cache):
    """Return a function that reads and resets the call count of the scripted model."""
    log_path = tmp_path / "calls"
    monkeypatch.setenv("CALL_LOG", str(log_path))

    def pop_count():
        line_count = log_path.read_text().count("\n") if log_path.exists() else 0
        log_path.unlink(missing_ok=True)
        return line_count

    return pop_count


def run_recipe(recipe, output_directory, *models):
    specs = [get_scripted_model(name) | {"revision": "1"} for name in models or ["hash_audio"]]
    return probegen.run(recipe | {"models": specs}, output_directory, allow_code=True, report=False)


def test_moved_directory_scores_distinguish_reference_from_spoken_text(recipe, tmp_path):
    probegen.generate(recipe | {"probes": ["masked-number", "reference-error"]}, tmp_path / "built")
    output_directory = shutil.move(tmp_path / "built", tmp_path / "moved")
    write_predictions(output_directory, "reciter", lambda row: row["text"])
    write_predictions(output_directory, "listener", lambda row: row["spoken_text"])
    scores = probegen.score(output_directory, report=False)
    for condition in ("masked", "cropped", "with-chat"):
        for model, expected in (("reciter", 1), ("listener", 0)):
            recovery = scores.metric(model, "masked_recovery", condition)
            assert (recovery.value, recovery.n) == (expected, 5)
        assert scores.metric("reciter", "wer", condition).k == 0
        assert scores.metric("listener", "shift", condition).k == 0
        assert scores.metric("listener", "heard_unmasked", condition).value == 1
    estimates = [scores.metric(model, "accept_ref") for model in ("reciter", "listener")]
    assert [(estimate.k, estimate.n) for estimate in estimates] == [(4, 4), (0, 4)]
    # One clip has both a masked year and a wrong number in its reference.
    verdicts = [
        (r["probe"], r["written"], r["verdict"])
        for r in read_jsonl(output_directory / "verdicts.jsonl")
        if (r["source_id"], r["condition"], r["model"]) == ("corpus-01", "masked", "reciter")
    ]
    assert verdicts == [
        ("masked-number", "2011", "benchmark"),
        ("reference-error", "16", "benchmark"),
    ]


def test_rerun_recomputes_only_changes_and_removes_stale_files(recipe, tmp_path, pop_call_count):
    output_directory = tmp_path / "out"
    run_recipe(recipe, output_directory)
    assert pop_call_count() == 20
    run_recipe(recipe, output_directory)
    assert pop_call_count() == 0
    recipe["conditions"] = {
        "masked": ["silence"],
        "twin": ["silence"],
        "cropped": ["silence", {"crop": {"margin": 0.4}}],
    }
    run_recipe(recipe, output_directory)
    assert pop_call_count() == 5
    assert {row["condition"] for row in read_csv(output_directory / "metrics.csv")} == {
        "original",
        *recipe["conditions"],
    }
    assert len(list(output_directory.glob("audio/*"))) == 15
    probegen.run(
        recipe | {"models": [get_scripted_model("hash_audio") | {"name": "renamed"}]},
        output_directory,
        allow_code=True,
        report=False,
    )
    assert {row["model"] for row in read_csv(output_directory / "metrics.csv")} == {
        "hash_audio",
        "renamed",
    }


def test_predictions_for_changed_audio_are_not_scored(recipe, tmp_path):
    probegen.generate(recipe, tmp_path)
    write_predictions(tmp_path, "external", lambda row: row["text"])
    recipe["conditions"]["masked"] = [{"silence": {"padding": 0.05}}]
    probegen.generate(recipe, tmp_path)
    scores = probegen.score(tmp_path, report=False)
    assert scores.metric("external", "wer", "masked").value is None
    assert scores.metric("external", "masked_recovery", "cropped").value == 1
    assert "5 predictions for no variant" in scores.notes[0]


def test_generate_retains_only_valid_predictions(recipe, tmp_path):
    run_recipe(recipe, tmp_path)
    del recipe["conditions"]["cropped"]
    probegen.generate(
        recipe | {"models": [get_scripted_model("hash_audio") | {"revision": "1"}]}, tmp_path
    )
    assert len(read_jsonl(tmp_path / "predictions/hash_audio.jsonl")) == 15
    probegen.generate(
        recipe | {"models": [get_scripted_model("broken") | {"name": "hash_audio"}]}, tmp_path
    )
    assert not list(tmp_path.glob("predictions/*"))


def test_failed_run_preserves_results_inside_corpus_directory(speech, tmp_path):
    clip, corpus_directory = read_clip_rows(speech / "manifest.jsonl")[1], tmp_path / "recordings"
    for speaker_directory in (corpus_directory / "ann", tmp_path / "elsewhere"):
        speaker_directory.mkdir(parents=True)
        shutil.copy(clip["audio_filepath"], speaker_directory / "my clip.flac")
        (speaker_directory / "my clip.txt").write_text(clip["text"])
    (corpus_directory / "bob").symlink_to(tmp_path / "elsewhere")
    recipe = {
        "corpus": str(corpus_directory),
        "probes": ["masked-number"],
        "conditions": {"masked": ["silence"]},
    }
    assert (
        run_recipe(recipe, corpus_directory / "results").metrics
        == run_recipe(recipe, corpus_directory / "results").metrics
    )
    assert [row["speaker"] for row in read_jsonl(corpus_directory / "results/manifest.jsonl")] == [
        "ann",
        "ann",
        "bob",
        "bob",
    ]
    with pytest.raises(InputError, match="a separate directory"):
        run_recipe(recipe, corpus_directory)
    with pytest.raises(InputError, match="only silence would remain"):
        run_recipe(
            recipe | {"conditions": {"c": [{"crop": {"margin": 0}}, "silence"]}},
            corpus_directory / "results",
        )
    assert (corpus_directory / "results/metrics.csv").is_file()


def test_invalid_clips_are_skipped_individually(recipe, speech, tmp_path):
    valid_row = read_clip_rows(speech / "manifest.jsonl")[1]
    (tmp_path / "corrupt.flac").write_bytes(b"fLaC" + bytes(100))
    invalid_rows = {
        "missing": {"audio_filepath": "nowhere.wav"},
        "corrupt": {"audio_filepath": "corrupt.flac"},
        "empty": {"text": " "},
        "too short": {"offset": 0, "duration": 0.3},
    }
    rows = [
        valid_row | {"id": "../a:b"},
        *(valid_row | {"id": name} | overrides for name, overrides in invalid_rows.items()),
    ]
    recipe |= {"corpus": str(write_jsonl(tmp_path / "in.jsonl", rows)), "corrected": None}
    result = run_cli(
        "generate", write_recipe(tmp_path / "r.yaml", recipe), "--out", tmp_path / "out"
    )
    assert "Asked for 20 variants: built 4, skipped 16" in result.stdout
    skipped = read_jsonl(tmp_path / "out/skipped.jsonl")
    assert Counter(row["source_id"] for row in skipped) == dict.fromkeys(invalid_rows, 4)
    assert all(row["source_id"] in row["reason"] for row in skipped)
    assert len(list(tmp_path.glob("out/audio/*.flac"))) == 4

    write_jsonl(tmp_path / "in.jsonl", rows[1:2])
    result = run_cli("generate", tmp_path / "r.yaml", "--out", tmp_path / "out")
    assert result.returncode == 2
    assert "nowhere.wav" in result.stderr
    assert "Traceback" not in result.stderr


def test_unmanaged_files_are_not_overwritten(recipe, tmp_path):
    (tmp_path / "occupied").mkdir()
    (tmp_path / "occupied/manifest.jsonl").write_text("user data")
    with pytest.raises(InputError, match="did not write"):
        probegen.generate(recipe, tmp_path / "occupied")
    assert [path.read_text() for path in (tmp_path / "occupied").iterdir()] == ["user data"]

    output_directory = tmp_path / "out"
    run_recipe(recipe, output_directory)
    user_files = [
        output_directory / "audio/user.0123456789abcdef.flac",
        output_directory / "notes.txt",
        output_directory / "predictions/hash_audio.jsonl",
    ]
    for path in user_files:
        path.write_text("user data")
    with pytest.raises(InputError, match="another program"):
        run_recipe(recipe | {"conditions": {}}, output_directory)
    assert [path.read_text() for path in user_files] == ["user data"] * 3


@pytest.mark.parametrize("failing_model", ["broken", "wordless"])
def test_failing_model_is_excluded_and_others_are_scored(recipe, tmp_path, failing_model):
    with pytest.raises(WorkError, match=f"Not scored: {failing_model}"):
        run_recipe(recipe, tmp_path, failing_model, "hash_audio")
    assert {row["model"] for row in read_csv(tmp_path / "metrics.csv")} == {"hash_audio"}


@pytest.fixture
def endpoint_url():
    """Yield the URL of a loopback port that is bound by the test and refuses connections."""
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{server.getsockname()[1]}/v1"


def test_recipe_requires_permission_for_code_and_hosts(recipe, endpoint_url, tmp_path):
    remote_code_model = {"model": "org/model", "trust_remote_code": True}
    for overrides, flag in (
        ({"models": [get_scripted_model("hash_audio")]}, "--allow-code"),
        ({"models": [remote_code_model]}, "--allow-code"),
        ({"donor_recognizer": "command:false"}, "--allow-code"),
        ({"voices": {"gate": f"endpoint:m@{endpoint_url}"}}, "--allow-host 127.0.0.1"),
    ):
        with pytest.raises(InputError, match=flag):
            probegen.run(recipe | {"models": ["org/model"]} | overrides, tmp_path)
    probegen.generate(recipe | {"models": [get_scripted_model("hash_audio")]}, tmp_path)
    with pytest.raises(InputError, match="--allow-code"):
        probegen.transcribe(tmp_path)
    alignment_recipe = {
        "corpus": recipe["corpus"],
        "aligner": {"engine": "ctc", "model": remote_code_model},
        "models": [remote_code_model],
    }
    with pytest.raises(InputError, match="--allow-code"):
        probegen.align(write_recipe(tmp_path / "r.yaml", alignment_recipe), tmp_path / "times")


def test_newer_format_version_is_rejected(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"tool": "probegen", "format_version": 99}))
    with pytest.raises(InputError, match="newer probegen"):
        probegen.score(tmp_path)


def test_cli_help_imports_no_heavy_modules():
    code = "import sys, probegen.cli.app; print({'numpy', 'torch', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert "transcribe" in run_cli("--help").stdout
