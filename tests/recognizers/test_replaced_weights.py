"""Cached answers of opaque models are reused only under a `revision` or with `resume`."""

import json
import shlex
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import read_jsonl

import probegen
from probegen import WorkError

# The model's spec does not name its weights file. The model fails after `fails_after` calls.
MODEL_SOURCE = """
import json, os, sys
from pathlib import Path

def transcribe_audio(audio=None, language=None):
    state = Path(os.environ["STATE"])
    with open(state / "calls", "a") as calls:
        calls.write(".")
        if calls.tell() > int((state / "fails_after").read_text()):
            raise RuntimeError("out of memory")
    return (state / "weights").read_text()

if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(json.loads(line) | {"text": transcribe_audio()}), flush=True)
"""
CLIP_COUNT = 12


class ModelRunner:
    def __init__(self, spec, corpus, directory):
        self.spec, self.corpus, self.directory = spec, corpus, directory

    def run(self, weights, output_name="out", fails_after=99, shard=None, resume=False, **settings):
        """Run the model with `weights`, and return the distinct answers and the call count."""
        for name, text in {"weights": weights, "fails_after": fails_after, "calls": ""}.items():
            (self.directory / name).write_text(str(text))
        recipe = {"corpus": self.corpus, "models": [{"model": self.spec, "name": "m", **settings}]}
        options = {"allow_code": True, "allow_hosts": ["127.0.0.1"], "report": False}
        output_directory = self.directory / output_name
        probegen.run(recipe, output_directory, shard=shard, resume=resume, **options)
        rows = [] if shard else read_jsonl(output_directory / "predictions/m.jsonl")
        return {row["pred_text"] for row in rows}, len((self.directory / "calls").read_text())


@pytest.fixture(params=["function", "command", "endpoint"])
def runner(request, speech, tmp_path, empty_cache, monkeypatch):
    monkeypatch.setenv("STATE", str(tmp_path))
    (script := tmp_path / "serve.py").write_text(MODEL_SOURCE)
    exec(MODEL_SOURCE, namespace := {"__name__": "model_module"})

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            try:
                status, text = 200, namespace["transcribe_audio"]()
            except RuntimeError:
                status, text = 404, ""
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps({"text": text}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        specs = {
            "function": f"python:{script}:transcribe_audio",
            "command": "command:" + shlex.join([sys.executable, str(script)]),
            "endpoint": f"endpoint:m@http://127.0.0.1:{server.server_port}/v1",
        }
        yield ModelRunner(specs[request.param], str(speech / "manifest.jsonl"), tmp_path)
        server.shutdown()


def test_finished_run_outputs_are_not_reused(runner):
    assert runner.run("old") == ({"old"}, CLIP_COUNT)
    assert runner.run("new", output_name="other") == ({"new"}, CLIP_COUNT)
    assert runner.run("newer") == ({"newer"}, CLIP_COUNT)


def test_outputs_are_reused_under_same_revision(runner):
    runner.run("old", revision="1")
    assert runner.run("old", output_name="other", revision="1") == ({"old"}, 0)
    assert runner.run("new", revision="2") == ({"new"}, CLIP_COUNT)


def test_resume_ignores_finished_run(runner):
    runner.run("old")
    assert runner.run("new", resume=True) == ({"new"}, CLIP_COUNT)


@pytest.mark.parametrize(
    ("resume", "expected"),
    [(True, ({"old", "new"}, CLIP_COUNT - 5)), (False, ({"new"}, CLIP_COUNT))],
)
def test_interrupted_run_is_reused_only_with_resume(runner, resume, expected, caplog):
    with pytest.raises(WorkError, match="--resume"):
        runner.run("old", fails_after=5)
    assert runner.run("new", resume=resume) == expected
    assert ("--resume would reuse" in caplog.text) != resume


def test_resume_state_persists_across_run_of_other_model(runner):
    with pytest.raises(WorkError):
        runner.run("old", fails_after=5)
    probegen.transcribe(runner.directory / "out", lambda audio, language: "other")
    assert runner.run("old", resume=True) == ({"old"}, CLIP_COUNT - 5)


def test_resume_merges_shard_outputs(runner):
    assert sum(runner.run("old", shard=shard)[1] for shard in ("1/2", "2/2")) == CLIP_COUNT
    for shard in ("1/2", "2/2"):
        runner.run("new", shard=shard)
    assert runner.run("new", resume=True) == ({"new"}, 0)
