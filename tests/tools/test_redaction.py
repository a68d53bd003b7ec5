"""Exports, reports and marked sets contain only allowlisted fields, and texts are verbatim."""

import gzip
import json
import shlex
import shutil
import subprocess
import sys

import pyarrow.parquet
import pytest
from support import read_clip_rows, read_jsonl, write_jsonl, write_predictions

import probegen
from probegen import InputError
from probegen.io.keys import read_keys
from probegen.io.metadata import RecipeRecord
from probegen.reporting.allowlist import filter_manifest_row, filter_run

SECRET = "hunter2secret"
PATH_LIKE_TEXT = "cd /srv/www/site"
SERVER = f"""
import json, sys
for line in sys.stdin:
    reply = {{"audio_filepath": json.loads(line)["audio_filepath"], "text": "{PATH_LIKE_TEXT}"}}
    print(json.dumps(reply), flush=True)
"""


def read_all_text(path):
    """Return the decoded contents and the names of all files under `path`."""
    parts = []
    for file in [path] if path.is_file() else filter(lambda p: p.is_file(), path.rglob("*")):
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        if file.suffix == ".parquet":
            data = str(pyarrow.parquet.read_table(file).drop_columns("audio").to_pylist()).encode()
        parts += [file.name, data.decode(errors="ignore")]
    return "\n".join(parts)


@pytest.fixture(scope="module")
def results(speech, tmp_path_factory):
    """Return a run whose model, donor recognizer, metadata and predictions contain `SECRET`."""
    root = tmp_path_factory.mktemp("private")
    (root / "serve.py").write_text(SERVER)
    spec = "command:" + shlex.join([sys.executable, str(root / "serve.py"), "--token", SECRET])
    clips = [
        row | {"email": SECRET, "gender": "f", "synthetic": index == 0}
        for index, row in enumerate(read_clip_rows(speech / "manifest.jsonl")[1:4])
    ]
    recipe = {
        "corpus": str(write_jsonl(root / "clips.jsonl", clips)),
        "probes": ["masked-number"],
        "all_clips": True,
        "conditions": {"masked": ["silence"]},
        "donor_recognizer": spec,
        "models": [spec],
    }
    probegen.run(recipe, root / "out", allow_code=True)
    rows = read_jsonl(root / "out/manifest.jsonl")
    rows = [{"id": row["id"], "pred_text": PATH_LIKE_TEXT, "request": SECRET} for row in rows]
    write_jsonl(root / "out/predictions/other.jsonl", rows)
    probegen.score(root / "out", allow_code=True)
    return root / "out"


@pytest.mark.parametrize(
    "to", ["huggingface", "lhotse", "kaldi", "leaderboard", "no-audio", "markdown", "latex"]
)
def test_export_contains_no_secret_or_absolute_path(results, speech, tmp_path, to):
    assert SECRET in (results / "run.json").read_text()
    text = read_all_text(probegen.export(results, to, tmp_path / "export"))
    for private_value in (SECRET, results.parent, speech, tmp_path, sys.executable):
        assert str(private_value) not in text


def test_reports_contain_no_secret(results, tmp_path):
    standalone = probegen.report(results, standalone=True, out=tmp_path / "r.html").read_text()
    assert PATH_LIKE_TEXT in standalone
    for page in (standalone, (results / "report.html").read_text()):
        assert SECRET not in page
        assert str(results.parent) not in page


def test_unknown_fields_and_helper_commands_are_not_shared(results):
    run = json.loads((results / "run.json").read_text())
    run["added_later"] = run["recipe"]["added_later"] = SECRET
    run["helpers"]["gate"] = {"model": f"endpoint:m@https://{SECRET}.example/v1", "key": SECRET}
    run["panel"]["members"] = {"m": {"model": f"vendor:{SECRET}"}}
    assert SECRET not in json.dumps(filter_run(run))

    row = read_jsonl(results / "manifest.jsonl")[0]
    row["edits"] = [
        {"edit": "revoice", "gate": f"command:gate {SECRET}", "gate_heard": PATH_LIKE_TEXT},
        {"edit": "append", "donors": [{"words_from": f"command:asr {SECRET}", "text": "a"}]},
    ]
    shared = filter_manifest_row(row, RecipeRecord(**run["recipe"]))
    assert SECRET not in json.dumps(shared)
    assert shared["edits"][0]["gate_heard"] == PATH_LIKE_TEXT
    assert shared["metadata"]["gender"] == "f"


def test_exported_predictions_are_verbatim_and_rebuild_restores_metadata(results, tmp_path):
    export = probegen.export(results, "no-audio", tmp_path / "export")
    for path in (export / "predictions").iterdir():
        assert {row["pred_text"] for row in read_jsonl(path)} == {PATH_LIKE_TEXT}
    probegen.rebuild(export, results.parent / "clips.jsonl", tmp_path / "rebuilt")
    assert read_jsonl(tmp_path / "rebuilt/manifest.jsonl") == read_jsonl(results / "manifest.jsonl")


@pytest.mark.parametrize(("to", "name"), [("kaldi", ""), ("lhotse", "cuts.jsonl.gz")])
def test_moved_export_keeps_its_audio_and_synthetic_labels(results, tmp_path, to, name):
    shutil.move(probegen.export(results, to, tmp_path / "export"), tmp_path / "moved")
    probegen.generate({"corpus": str(tmp_path / "moved" / name)}, tmp_path / "again")
    expected, actual = (
        read_jsonl(path / "manifest.jsonl") for path in (results, tmp_path / "again")
    )
    assert sorted(r["synthetic"] for r in actual) == sorted(r["synthetic"] for r in expected)
    assert {row["synthetic"] for row in expected} == {True, False}


def test_spoken_text_has_no_errors_against_exported_text(results, tmp_path):
    directory = shutil.copytree(results, tmp_path / "set")
    write_predictions(directory, "faithful", lambda row: row["spoken_text"])
    rows = read_jsonl(directory / "manifest.jsonl")
    export = probegen.export(directory, "huggingface", tmp_path / "hf")
    exported = pyarrow.parquet.read_table(export / "data").to_pylist()
    assert [row["text"] for row in exported] == [row["spoken_text"] for row in rows]
    assert [row["benchmark_text"] for row in exported] == [row["text"] for row in rows]
    assert "Score against `text`" in (export / "README.md").read_text()

    leaderboard = probegen.export(directory, "leaderboard", tmp_path / "board")
    masked_rows = read_jsonl(leaderboard / "MODEL_faithful_DATASET_probegen_masked.jsonl")
    assert masked_rows
    assert all(row["text"] == row["pred_text"] for row in masked_rows)


@pytest.fixture
def corpus_with_context(tmp_path):
    texts = [f"They counted {20 + index} grey horses in the harbour" for index in range(9)]
    rows = [
        {"id": f"c{index}", "text": text, "gender": "f", "topic": "farming"}
        | {"previous": texts[index - 1], "comment": text if index == 3 else ""}
        for index, text in enumerate(texts)
    ]
    return write_jsonl(tmp_path / "clips.jsonl", rows)


def test_mark_publishes_only_allowlisted_columns(corpus_with_context, tmp_path):
    marked = probegen.mark(corpus_with_context, tmp_path / "a.key", tmp_path / "a", language="en")
    assert set(read_jsonl(marked.directory / "manifest.jsonl")[3]) == {
        "id",
        "text",
        "speaker",
        "gender",
    }
    assert "comment, previous, topic" in str(marked)

    options = {"key": tmp_path / "a.key", "out": tmp_path / "b", "language": "en"}
    for column in ("previous", "comment"):
        with pytest.raises(InputError, match=f"'{column}' repeats transcripts"):
            probegen.mark(corpus_with_context, keep=[column], **options)
    marked = probegen.mark(corpus_with_context, keep=["Topic"], **options)
    assert read_jsonl(marked.directory / "manifest.jsonl")[0]["topic"] == "farming"


def test_failed_key_write_creates_no_file(corpus_with_context, tmp_path):
    key = tmp_path / "keys/new.key"
    arguments = ", ".join(repr(str(path)) for path in (corpus_with_context, key, tmp_path / "out"))
    script = (
        "import resource; from probegen import mark; "
        f"resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20)); mark({arguments}, language='en')"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert f"File too large: '{key}'" in process.stderr.decode()
    assert list(key.parent.iterdir()) == []

    probegen.mark(corpus_with_context, key, tmp_path / "out", language="en")
    assert read_keys([key])
    assert key.stat().st_mode & 0o777 == 0o600
