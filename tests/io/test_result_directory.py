"""A result directory preserves the user's files, and its exports leak no private data."""

import json
import shutil
import subprocess
import time

import pytest
from support import (
    COMMAND,
    TESTS_DIRECTORY,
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
from probegen.core.digests import compute_digest

ROWS = [{"id": "a", "text": "we thank Mr Baker", "pred_text": "we thank Mr Barker", "room": "x"}]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def run_score(tmp_path):
    def score_predictions(**options):
        return probegen.score(tmp_path / "m.jsonl", tmp_path / "out", **{"report": False} | options)

    write_jsonl(tmp_path / "m.jsonl", ROWS)
    score_predictions()
    return score_predictions


@pytest.fixture
def stored_set(tmp_path):
    return shutil.copytree(TESTS_DIRECTORY / "stored/format-1", tmp_path / "set")


@pytest.mark.parametrize("name", ["breakdown.csv", "report.html"])
def test_user_file_with_result_file_name_is_not_overwritten(run_score, tmp_path, name):
    (tmp_path / "out" / name).write_text("user data")
    run_score()
    with pytest.raises(InputError, match=f"another program created or modified {name}"):
        run_score(by=["room"], report=True)
    assert (tmp_path / "out" / name).read_text() == "user data"


@pytest.mark.parametrize("name", ["metrics.csv", "spelling.csv"])
def test_edited_table_is_not_overwritten(run_score, tmp_path, name):
    with (tmp_path / "out" / name).open("a") as file:
        file.write("ask Anna about this\n")
    snapshot = read_files(tmp_path / "out")
    with pytest.raises(InputError, match=name):
        run_score()
    assert read_files(tmp_path / "out") == snapshot


def test_report_error_names_invalid_table(run_score, tmp_path):
    path = tmp_path / "out/metrics.csv"
    path.write_text(path.read_text().replace("0.25", "a quarter"))
    with pytest.raises(InputError, match=r"metrics\.csv was modified after `score` wrote it"):
        probegen.report(tmp_path / "out")


def test_edited_run_json_is_archived(run_score, tmp_path):
    path = tmp_path / "out/run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"note": "ask Anna"}))
    run_score()
    assert "ask Anna" in (tmp_path / "out/previous/1/run.json").read_text()


def test_unverified_tables_are_archived_when_replaced(stored_set):
    (stored_set / "metrics.csv").write_text("edited")
    (stored_set / "breakdown.csv").write_text("user data")
    probegen.score(stored_set, report=False)
    probegen.score(stored_set, report=False)
    assert read_csv(stored_set / "metrics.csv")
    assert sorted(read_files(stored_set / "previous").values()) == [b"edited", b"user data"]


def test_failed_score_preserves_previous_results(run_score, tmp_path):
    snapshot = read_files(tmp_path / "out")
    with pytest.raises(InputError, match="speakr"):
        run_score(by=["speakr"])
    assert read_files(tmp_path / "out") == snapshot


def test_failed_run_preserves_previous_results(recipe, tmp_path):
    def run_recipe(*models, **overrides):
        settings = recipe | {"models": list(models)} | overrides
        probegen.run(settings, tmp_path, allow_code=True, report=False)

    run_recipe(get_scripted_model("hash_audio"))
    snapshot = read_files(tmp_path)
    broken_model = get_scripted_model("broken") | {"name": "hash_audio"}
    with pytest.raises(WorkError):
        run_recipe(broken_model, conditions={"quiet": [{"gain": {"db": -6}}]})
    with pytest.raises(WorkError):
        probegen.transcribe(tmp_path, [broken_model])
    assert read_files(tmp_path) == snapshot


def test_write_does_not_follow_symlink_outside_directory(stored_set, tmp_path):
    probegen.score(stored_set)
    external_directory = tmp_path / "outside"
    external_directory.mkdir()
    (external_directory / "thesis.txt").write_text("user data")
    for name in json.loads((stored_set / "run.json").read_text())["written"]:
        (stored_set / f".{compute_digest(name)[:16]}.probegen-partial").symlink_to(
            external_directory / "thesis.txt"
        )
    probegen.report(stored_set)
    shutil.rmtree(stored_set / "plots")
    (stored_set / "plots").symlink_to(external_directory)
    with pytest.raises(InputError, match="links outside"):
        probegen.report(stored_set)
    assert read_files(external_directory) == {external_directory / "thesis.txt": b"user data"}


def test_export_excludes_symlinked_files(stored_set, tmp_path):
    secret = write_jsonl(tmp_path / "secret.jsonl", [{"id": "x", "pred_text": "secret"}])
    (stored_set / "predictions/linked.jsonl").symlink_to(secret)
    export_directory = probegen.export(stored_set, "no-audio", tmp_path / "export")
    assert [path.name for path in export_directory.glob("predictions/*")] == ["reciter.jsonl"]


def test_shared_files_contain_no_absolute_paths_or_markup(speech, tmp_path):
    home = tmp_path / "Jo Smith's files"
    clip = read_clip_rows(speech / "manifest.jsonl")[1] | {"origin": str(home / "raw/a.wav")}
    corpus = write_jsonl(home / "in.jsonl", [clip, clip | {"id": "b", "audio_filepath": "no.wav"}])
    licence = "CC0 <script>alert(1)</script> ![x](y)\n# Title"
    directory = home / "set"
    probegen.generate({"corpus": {"path": str(corpus), "licence": licence}}, directory)
    (row,) = read_jsonl(directory / "manifest.jsonl")
    prediction = {
        "audio_filepath": str(directory / row["audio_filepath"]),
        "pred_text": row["text"],
    }
    write_jsonl(directory / "predictions/m.jsonl", [prediction])
    probegen.score(directory, report=False)
    probegen.report(directory, standalone=True, out=tmp_path / "shared/report.html")
    for kind in ("no-audio", "huggingface"):
        probegen.export(directory, kind, tmp_path / "shared" / kind)
    assert not [path for path, data in read_files(tmp_path / "shared").items() if b"Smith" in data]
    assert "no.wav" in (tmp_path / "shared/no-audio/skipped.jsonl").read_text()
    card = (tmp_path / "shared/huggingface/README.md").read_text()
    assert "CC0 &lt;script&gt;alert(1)&lt;/script&gt; !\\[x\\](y) # Title" in card
    assert "<script" not in card
    probegen.rebuild(tmp_path / "shared/no-audio", corpus, tmp_path / "rebuilt")
    assert probegen.score(tmp_path / "rebuilt", report=False).metric("m", "wer").value == 0


def test_concurrent_run_in_same_directory_is_rejected(recipe, tmp_path, monkeypatch):
    path = write_recipe(
        tmp_path / "r.yaml", recipe | {"models": [get_scripted_model("hash_audio")]}
    )
    arguments = ["run", path, "--out", tmp_path / "out", "--allow-code", "--no-report"]
    with monkeypatch.context() as patch:
        patch.setenv("CALL_SECONDS", "60")
        patch.setenv("CALL_LOG", str(tmp_path / "calls"))
        first_process = subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL)
    try:
        while not (tmp_path / "calls").exists() and first_process.poll() is None:
            time.sleep(0.05)
        second_result = run_cli(*arguments)
    finally:
        first_process.kill()
        first_process.wait()
    assert (second_result.returncode, "Another probegen command" in second_result.stderr) == (
        2,
        True,
    )
    assert run_cli(*arguments).returncode == 0


@pytest.mark.parametrize("out", [".", "audio/ann"])
def test_output_directory_overlapping_corpus_is_rejected(speech, tmp_path, out):
    clip = read_clip_rows(speech / "manifest.jsonl")[1]
    (tmp_path / "audio/ann").mkdir(parents=True)
    shutil.copy(clip["audio_filepath"], tmp_path / "audio/ann/a.flac")
    (tmp_path / "audio/ann/a.txt").write_text(clip["text"])
    path = write_recipe(tmp_path / "r.yaml", {"corpus": "audio"})
    snapshot = read_files(tmp_path)
    with pytest.raises(InputError, match="a separate directory"):
        probegen.generate(path, tmp_path / out)
    assert read_files(tmp_path) == snapshot


def test_modified_variant_is_archived_on_rebuild(recipe, tmp_path):
    probegen.generate(recipe, tmp_path)
    variant_path = min(tmp_path.glob("audio/*"))
    variant_path.write_text("user data")
    probegen.generate(recipe, tmp_path)
    write_predictions(tmp_path, "m", lambda row: row["text"])
    assert list(read_files(tmp_path / "previous").values()) == [b"user data"]
    assert variant_path.read_bytes().startswith(b"fLaC")
