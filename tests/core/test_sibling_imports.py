"""A Python file that a recipe names can import the modules in its directory."""

import sys

import pytest
from mock_endpoint import generate_tones, write_tone_corpus
from support import read_jsonl, read_samples

import probegen
from probegen import InputError, WorkError
from probegen.core import source_files
from probegen.pipeline import build

TOP_LEVEL_IMPORT = "import sibling\ndef transcribe(audio, language):\n    return sibling.VALUE\n"
DEFERRED_IMPORT = "def transcribe(audio, language):\n    import sibling\n    return sibling.VALUE\n"
DYNAMIC_IMPORT = "def transcribe(audio, language):\n    return __import__('sibling').VALUE\n"
EDIT = """
from probegen.edits.base import Edit
from sibling import VALUE

class Scale(Edit):
    name = "scale"

    def apply(self, clip, resources):
        return clip.with_audio(clip.samples // VALUE)
"""


@pytest.fixture(autouse=True)
def isolate_imports(monkeypatch):
    monkeypatch.setattr(
        sys, "meta_path", [f for f in sys.meta_path if f is not source_files._finder]
    )
    monkeypatch.setattr(source_files, "_finder", source_files._SiblingFinder())
    yield
    sys.modules.pop("sibling", None)


def write_module(directory, code, value):
    directory.mkdir(exist_ok=True)
    (directory / "model.py").write_text(code)
    (directory / "sibling.py").write_text(f"VALUE = {value!r}\n")
    return {
        "model": f"python:{directory / 'model.py'}:transcribe",
        "name": directory.name,
        "revision": "1",
    }


def transcribe_first_clip(probe_set, *models):
    paths = probegen.transcribe(probe_set, models)
    return [read_jsonl(path)[0]["pred_text"] for path in paths.values()]


@pytest.fixture
def probe_set(tmp_path):
    return generate_tones(tmp_path, 1)


@pytest.mark.parametrize("code", [TOP_LEVEL_IMPORT, DEFERRED_IMPORT])
def test_changed_sibling_invalidates_cached_predictions(probe_set, tmp_path, code):
    for value in ("old", "changed"):
        assert transcribe_first_clip(probe_set, write_module(tmp_path / "a", code, value)) == [
            value
        ]


def test_identical_files_import_separate_siblings(probe_set, tmp_path):
    models = [write_module(tmp_path / name, TOP_LEVEL_IMPORT, name) for name in "ab"]
    assert transcribe_first_clip(probe_set, *models) == ["a", "b"]


def test_conflicting_deferred_imports_are_rejected(probe_set, tmp_path):
    models = [write_module(tmp_path / name, DEFERRED_IMPORT, name) for name in "ab"]
    with pytest.raises(InputError, match="both imported as 'sibling'"):
        transcribe_first_clip(probe_set, *models)


def test_conflicting_dynamic_imports_are_rejected(probe_set, tmp_path):
    first, second = (
        write_module(tmp_path / name, f"{DYNAMIC_IMPORT}# {name}", name) for name in "ab"
    )
    assert transcribe_first_clip(probe_set, first) == ["a"]
    with pytest.raises(WorkError, match="'sibling' is in both"):
        transcribe_first_clip(probe_set, second)


def test_sibling_shadowed_by_sys_path_is_rejected(probe_set, tmp_path, monkeypatch):
    first, second = (write_module(tmp_path / name, TOP_LEVEL_IMPORT, name) for name in "ab")
    monkeypatch.syspath_prepend(tmp_path / "a")
    assert transcribe_first_clip(probe_set, first) == ["a"]
    with pytest.raises(InputError, match="imports 'sibling', which resolves to"):
        transcribe_first_clip(probe_set, second)


def test_sibling_does_not_shadow_installed_module(probe_set, tmp_path, caplog):
    model = write_module(tmp_path / "a", "import csv\n" + TOP_LEVEL_IMPORT, "a")
    (tmp_path / "a/csv.py").write_text("raise RuntimeError")
    assert transcribe_first_clip(probe_set, model) == ["a"]
    assert "imports the installed module 'csv'" in caplog.text


def test_edits_import_separate_siblings_in_worker_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("PROBEGEN_JOBS", "2")
    monkeypatch.setattr(build, "_MIN_PARALLEL_CLIPS", 1)
    conditions = {name: [f"python:{tmp_path / name / 'model.py'}:Scale"] for name in "ab"}
    recipe = {"corpus": write_tone_corpus(tmp_path, 1), "conditions": conditions}
    for divisors in ({"a": 2, "b": 4}, {"a": 16, "b": 4}):
        for name, divisor in divisors.items():
            write_module(tmp_path / name, EDIT, divisor)
        directory = probegen.generate(recipe, tmp_path / "out", allow_code=True).directory
        rows = read_jsonl(directory / "manifest.jsonl")
        peaks = {row["condition"]: read_samples(directory, row).max() for row in rows}
        assert {name: round(peaks["original"] / peaks[name]) for name in "ab"} == divisors
