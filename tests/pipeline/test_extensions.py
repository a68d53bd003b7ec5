"""Edits, probes, metrics and languages that are loaded from entry points or Python files."""

import os
import sys

import pytest
from support import (
    read_clip_rows,
    read_csv,
    read_jsonl,
    run_cli,
    write_jsonl,
    write_predictions,
    write_recipe,
)

import probegen
from probegen import InputError

EXTENSION_SOURCE = """
import re

from probegen.edits import Edit
from probegen.languages import Language
from probegen.probes import Metric, Probe


class Quiet(Edit):
    name = "quiet"
    factor: float = 0.5

    def apply(self, clip, resources):
        return clip.with_audio(clip.audio * self.factor)


class Capitals(Probe):
    name = "capital"
    metrics = (Metric("capital_kept", "Capitals kept", "Written with its capital", recites=True),)
    word: str

    def find(self, search):
        matches = re.finditer(self.word, search.text)
        return [self.target(search.text, m.span(), faithful=m[0].lower()) for m in matches]


class Klingon(Language):
    code = "tlh"
    same = {"fleet": "yo"}
"""


@pytest.fixture
def corpus(speech, tmp_path):
    clip = read_clip_rows(speech / "manifest.jsonl")[1]
    rows = [clip | {"id": f"c{i}", "speaker": f"s{i}"} for i in range(24)]
    return str(write_jsonl(tmp_path / "clips.jsonl", rows))


def lowercase_edited_text(row):
    return row["text"] if row["condition"] == "original" else row["text"].lower()


def build_recipe(corpus, probe, edit):
    return {
        "corpus": corpus,
        "probes": [{probe: {"word": "President"}}],
        "conditions": {"soft": [{edit: {"factor": 0.25}}]},
        "hypotheses": [{"metric": "capital_kept", "expect": "original > soft"}],
    }


def test_entry_points_register_edit_probe_and_language(corpus, tmp_path):
    site_directory, output_directory = tmp_path / "site", tmp_path / "out"
    (dist_info := site_directory / "outside-1.0.dist-info").mkdir(parents=True)
    (site_directory / "outside.py").write_text(EXTENSION_SOURCE)
    (dist_info / "METADATA").write_text("Metadata-Version: 2.1\nName: outside\nVersion: 1.0\n")
    (dist_info / "entry_points.txt").write_text(
        "[probegen.edits]\nquiet = outside:Quiet\n[probegen.probes]\ncapital = outside:Capitals\n"
        "[probegen.languages]\ntlh = outside:Klingon\n"
    )
    environment = {"PYTHONPATH": os.pathsep.join([str(site_directory), *sys.path])}
    path = write_recipe(tmp_path / "r.yaml", build_recipe(corpus, "capital", "quiet"))
    assert run_cli("generate", path, "--out", output_directory, env=environment).returncode == 0
    write_predictions(output_directory, "m", lowercase_edited_text)
    assert (
        "24/24 = 100.0" in run_cli("score", output_directory, "--details", env=environment).stdout
    )
    [row] = read_csv(output_directory / "contrasts.csv")
    assert (row["metric"], row["difference"], row["finding"]) == ("capital_kept", "1", "supported")
    assert '"capital"' in run_cli("schema", env=environment).stdout

    (output_directory / "report.html").unlink()
    assert run_cli("report", output_directory).returncode == 0  # without the package
    html = (output_directory / "report.html").read_text()
    assert "Capitals kept" in html and "Written with its capital" in html
    assert (output_directory / "plots/capital_kept.svg").is_file()
    assert "unknown probe 'capital'" in run_cli("score", output_directory).stderr

    write_jsonl(tmp_path / "m.jsonl", [{"id": "a", "text": "the fleet", "pred_text": "the yo"}])
    run_cli(
        "score", tmp_path / "m.jsonl", "--language", "tlh", "--out", tmp_path / "s", env=environment
    )
    assert [r["k"] for r in read_csv(tmp_path / "s/metrics.csv") if r["metric"] == "wer"] == ["0"]


def test_extension_file_requires_allow_code_and_invalidates_cache(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("PROBEGEN_JOBS", "2")  # the workers must load the file too
    extension_path, output_directory, import_marker = (
        tmp_path / "extension.py",
        tmp_path / "out",
        tmp_path / "ran",
    )
    extension_path.write_text(f"open({str(import_marker)!r}, 'w')\n{EXTENSION_SOURCE}")
    recipe = build_recipe(corpus, "python:extension.py:Capitals", "python:extension.py:Quiet")
    recipe["corpus"] = {"path": corpus, "language": "python:extension.py:Klingon"}
    path = write_recipe(tmp_path / "r.yaml", recipe)
    for command in (
        lambda: probegen.generate(path, output_directory),
        lambda: probegen.dry_run(path),
    ):
        with pytest.raises(InputError, match=r"line \d+.*--allow-code"):
            command()
    assert not import_marker.exists()

    probegen.generate(path, output_directory, allow_code=True)
    write_predictions(
        output_directory, "m", lambda row: lowercase_edited_text(row).replace("fleet", "yo")
    )
    assert "--allow-code" in run_cli("score", output_directory).stderr
    assert run_cli("score", output_directory, "--allow-code", "--no-report").returncode == 0
    assert read_csv(output_directory / "contrasts.csv")[0]["finding"] == "supported"
    assert {r["k"] for r in read_csv(output_directory / "metrics.csv") if r["metric"] == "wer"} == {
        "0"
    }

    export_directory = probegen.export(output_directory, "no-audio", tmp_path / "shared")
    assert str(tmp_path) not in (export_directory / "probe-set.json").read_text()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="--allow-code"):
        probegen.rebuild(export_directory, corpus, tmp_path / "again")
    assert (
        probegen.rebuild(export_directory, corpus, tmp_path / "again", allow_code=True).built_count
        == 48
    )

    previous_audio = {
        row["audio_filepath"] for row in read_jsonl(output_directory / "manifest.jsonl")
    }
    extension_path.write_text(EXTENSION_SOURCE.replace("* self.factor", "* self.factor / 2"))
    probegen.generate(path, output_directory, allow_code=True)
    assert (
        len(
            previous_audio
            - {row["audio_filepath"] for row in read_jsonl(output_directory / "manifest.jsonl")}
        )
        == 24
    )
