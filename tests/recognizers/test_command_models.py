"""`command:` models: reply verification, argument parsing and cache keys."""

import json
import shlex
import sys
from itertools import product

import numpy as np
import pytest
import soundfile
from support import TESTS_DIRECTORY, read_jsonl, run_cli, write_jsonl, write_recipe

import probegen
from probegen import InputError, WorkError
from probegen.io.cache import Cache
from probegen.pipeline.recipe.loading import load_recipe
from probegen.recognizers import command
from probegen.recognizers.model import Model
from probegen.recognizers.transcriber import Transcriber

SAMPLE_COUNTS = range(16000, 25600, 1600)
FILE_SIZES = [str(44 + 2 * count) for count in SAMPLE_COUNTS]


@pytest.fixture
def probe_set(tmp_path, empty_cache, monkeypatch):
    monkeypatch.setenv("FAULT", str(tmp_path / "fault"))
    monkeypatch.setenv("CALL_LOG", str(tmp_path / "calls"))
    for count in SAMPLE_COUNTS:
        soundfile.write(tmp_path / f"{count}.wav", np.sin(np.arange(count) / 9) / 4, 16000)
    rows = [{"audio_filepath": f"{count}.wav", "text": "a tone"} for count in SAMPLE_COUNTS]
    probegen.generate({"corpus": str(write_jsonl(tmp_path / "in.jsonl", rows))}, tmp_path / "out")
    return tmp_path / "out"


def build_replier(modes=""):
    arguments = [sys.executable, str(TESTS_DIRECTORY / "replier.py"), *modes.split()]
    return {"model": f"command:{shlex.join(arguments)}", "name": "replier", "revision": "1"}


def transcribe_texts(probe_set, model):
    (path,) = probegen.transcribe(probe_set, model).values()
    return [row["pred_text"] for row in read_jsonl(path)]


def read_call_pids(directory):
    return (directory / "calls").read_text().split()


@pytest.mark.parametrize(
    ("fault", "modes"),
    [
        *product(
            ["duplicate-reply", "surplus-third", "surplus-first"],
            ["", "reads-ahead", "echoes-paths"],
        ),
        *product(["surplus-then-crash", "deferred-reply"], ["", "reads-ahead"]),
        ("surplus-then-crash", "fails-on-eof"),
        ("surplus-at-startup", "reads-ahead"),
        ("surplus-first", "echoes-paths reads-ahead"),
    ],
)
def test_extra_reply_is_never_stored(probe_set, tmp_path, fault, modes):
    model = build_replier(modes)
    (tmp_path / "fault").write_text(fault)
    try:
        assert transcribe_texts(probe_set, model) == FILE_SIZES
    except WorkError:
        assert not (probe_set / "predictions/replier.jsonl").exists()
    (tmp_path / "fault").unlink()
    assert transcribe_texts(probe_set, model) == FILE_SIZES


@pytest.mark.parametrize(
    ("fault", "modes"),
    [
        ("surplus-at-startup", ""),
        ("json-logs", "echoes-paths"),
        *product(["verbose-output"], ["", "reads-ahead"]),
    ],
)
def test_non_reply_output_is_ignored(probe_set, tmp_path, fault, modes):
    (tmp_path / "fault").write_text(fault)
    assert transcribe_texts(probe_set, build_replier(modes)) == FILE_SIZES


@pytest.mark.parametrize("modes", ["", "reads-ahead"])
def test_single_request_is_verified(probe_set, tmp_path, modes):
    """A gate or a donor recognizer receives one clip per call."""
    transcriber = Transcriber(Model(**build_replier(modes)), Cache())
    (tmp_path / "fault").write_text("surplus-first")
    with pytest.raises(WorkError, match="more replies than requests"):
        transcriber.transcribe(np.ones(100, np.int16), "en")
    (tmp_path / "fault").unlink()
    texts = [transcriber.transcribe(np.ones(count, np.int16), "en") for count in (100, 200)]
    assert texts == ["244", "444"]
    transcriber.recognizer.close()


@pytest.mark.parametrize("modes", ["", "reads-ahead", "echoes-paths reads-ahead"])
def test_single_process_receives_each_clip_once(probe_set, tmp_path, capfd, modes):
    assert transcribe_texts(probe_set, build_replier(modes)) == FILE_SIZES
    pids = read_call_pids(tmp_path)
    assert (len(pids), len(set(pids))) == (6, 1)
    assert "Traceback" not in capfd.readouterr().err


def test_program_failing_on_eof_is_supported(probe_set):
    assert transcribe_texts(probe_set, build_replier("fails-on-eof")) == FILE_SIZES


@pytest.mark.parametrize("modes", ["", "echoes-paths reads-ahead"])
def test_killed_run_retains_verified_responses(probe_set, tmp_path, modes):
    spec = build_replier(modes)["model"]
    (tmp_path / "fault").write_text("kill-parent")
    assert run_cli("transcribe", probe_set, "--model", spec).returncode == -9
    records = [json.loads(file.read_text()) for file in Cache().root.glob("answers/*/*")]
    assert sorted(record["answer"] for record in records) == FILE_SIZES[3:]


def test_read_ahead_program_is_restarted_for_verification(probe_set, tmp_path, monkeypatch):
    monkeypatch.setattr(command, "_MIN_RESTART_SECONDS", 0)
    monkeypatch.setattr(command, "_RESTART_TO_STARTUP_RATIO", 0)
    assert transcribe_texts(probe_set, build_replier("reads-ahead")) == FILE_SIZES
    assert len(set(read_call_pids(tmp_path))) == 6


def describe_command(directory, arguments):
    """Return the description of a command with `arguments`, from a recipe in `directory`."""
    recipe = {"corpus": "in.jsonl", "models": [f"command:program {arguments}"]}
    (directory / "in.jsonl").touch()
    (model,) = load_recipe(write_recipe(directory / "recipe.yaml", recipe)).models
    return Transcriber(model, Cache()).description


@pytest.mark.parametrize(
    "arguments", ["--ckpt=weights/best.pt", "--ckpt ./weights", "model.path=./weights"]
)
def test_description_depends_on_checkpoint_argument(tmp_path, arguments):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights/best.pt").write_text("old")
    original = describe_command(tmp_path, arguments)
    assert str(tmp_path / "weights") in original["model"]
    assert describe_command(tmp_path, arguments) == original
    (tmp_path / "weights/best.pt").write_text("new")
    assert describe_command(tmp_path, arguments) != original


@pytest.mark.parametrize("case", ["working directory", "contains results", "too many entries"])
def test_description_ignores_non_checkpoint_directory(tmp_path, monkeypatch, case):
    directory = tmp_path / "work"
    (directory / "out").mkdir(parents=True)
    (directory / "config.json").write_text("{}")
    if case == "working directory":
        monkeypatch.chdir(directory)
    elif case == "contains results":
        (directory / "out/run.json").write_text('{"tool": "probegen"}')
    else:
        for index in range(2001):
            (directory / f"out/{index}").touch()
    original = describe_command(tmp_path, "--root ./work")
    (directory / "notes.txt").write_text("unrelated")
    assert describe_command(tmp_path, "--root ./work") == original


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        (r"C:\env\python.exe asr\serve.py", [r"C:\env\python.exe", r"asr\serve.py"]),
        (r'"C:\My Env\py.exe" \\host\m\ -v', [r"C:\My Env\py.exe", "\\\\host\\m\\", "-v"]),
        (r"python my\ model.py", ["python", "my model.py"]),
        (shlex.join(["run", "it's", r"a\ b"]), ["run", "it's", r"a\ b"]),
    ],
)
def test_command_parsing_handles_backslashes(command_line, expected):
    model = Model(model=f"command:{command_line}")
    assert shlex.split(model.source) == expected
    assert Model(model=model.model) == model


def test_windows_program_path_is_passed_unchanged(probe_set):
    with pytest.raises(InputError, match=r"Cannot start 'C:\\env\\python.exe'"):
        probegen.transcribe(probe_set, r"command:C:\env\python.exe")


@pytest.mark.parametrize("spec", ["command:a", "python:a:b", "endpoint:a@http://127.0.0.1:9/v1"])
def test_unsupported_provider_setting_is_rejected(spec):
    settings = {"punctuation": False, "dtype": "float16", "device": "cpu", "batch_size": 2}
    for name, value in settings.items():
        with pytest.raises(InputError, match=f"do not support `{name}`"):
            load_recipe({"corpus": str(TESTS_DIRECTORY), "models": [{"model": spec, name: value}]})
    stored_settings = Model(model=spec).model_dump(mode="json")
    assert Model(**stored_settings).model == spec
