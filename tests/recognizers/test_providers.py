"""The endpoint, command, function and entry point providers, end to end."""

import json
import shlex
import signal
import subprocess
import sys
import threading
import time
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from support import COMMAND, TESTS_DIRECTORY, TINY, read_jsonl

import probegen
from probegen import WorkError
from probegen.io.audio.files import decode_audio
from probegen.io.cache import Cache
from probegen.recognizers import endpoint
from probegen.recognizers.base import InferenceRequest
from probegen.recognizers.model import Model
from probegen.recognizers.transcriber import Transcriber

API_KEY = "sk-very-secret"
SAMPLES = np.ones(1600, np.int16)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        form = message_from_bytes(
            f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body
        )
        fields = {
            part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
            for part in form.get_payload()
        }
        server.requests.append((self.path, self.headers["Authorization"], fields))
        with server.lock:
            fault = server.faults.pop(0) if server.faults else None
            text = fault or server.model.transcribe(
                decode_audio(fields["file"]), fields["language"].decode()
            )
        if fault == "hang":
            server.stop_event.wait(30)
            return
        self.send_response(fault if isinstance(fault, int) else 200)
        self.send_header("Retry-After", "2" if fault == 429 else "0")
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(
            f"<html>{API_KEY}".encode() if fault else json.dumps({"text": text}).encode()
        )

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """Serve whisper-tiny with OpenAI's API. The first responses are taken from `faults`."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.model, server.faults, server.requests = Transcriber(Model(model=TINY), Cache()), [], []
    server.lock, server.stop_event, server.retry_delays = threading.Lock(), threading.Event(), []
    server.spec = f"endpoint:served@http://127.0.0.1:{server.server_port}/v1"
    monkeypatch.setenv("PROBEGEN_API_KEY", API_KEY)
    monkeypatch.setattr(endpoint, "sleep", server.retry_delays.append)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.stop_event.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def probe_set(speech, tmp_path):
    probegen.generate(
        {"corpus": {"path": str(speech / "manifest.jsonl"), "limit": 3}}, tmp_path / "out"
    )
    return tmp_path / "out"


def read_texts(path):
    return [row["pred_text"] for row in read_jsonl(path)]


def test_endpoint_matches_local_model_after_retries(server, probe_set):
    (local_path,) = probegen.transcribe(probe_set, TINY).values()
    server.faults = [429, "malformed", *[500] * 30]
    with pytest.raises(WorkError, match="HTTP 500") as error:
        probegen.transcribe(probe_set, {"model": server.spec, "concurrency": 1})
    assert server.retry_delays == [2, 1, 2, 4, 8]
    assert not (probe_set / "predictions/served.jsonl").exists()
    server.faults = [429, 503, "malformed"]
    (served_path,) = probegen.transcribe(probe_set, server.spec).values()
    assert read_texts(served_path) == read_texts(local_path)
    path, authorization, fields = server.requests[-1]
    assert (path, authorization, fields["model"], fields["temperature"]) == (
        "/v1/audio/transcriptions",
        f"Bearer {API_KEY}",
        b"served",
        b"0",
    )
    probegen.score(probe_set)
    stored_paths = [*probe_set.rglob("*"), *Cache().root.glob("answers/*/*")]
    assert not any(API_KEY.encode() in file.read_bytes() for file in stored_paths if file.is_file())
    assert API_KEY not in str(error.value)


@pytest.mark.parametrize("status", [307, 401])
def test_redirect_and_auth_error_fail_after_one_request(server, status):
    server.faults = [status]
    with pytest.raises(WorkError, match=f"HTTP {status}"):
        Transcriber(Model(model=server.spec), Cache()).transcribe(SAMPLES, "en")
    assert len(server.requests) == 1


def test_unresponsive_server_raises_timeout_error(server):
    server.faults = ["hang"] * 6
    with pytest.raises(WorkError, match="Timeout"):
        Transcriber(Model(model=server.spec, timeout=0.3), Cache()).transcribe(SAMPLES, "en")


def test_sigint_exits_without_waiting_for_server(server, probe_set):
    server.faults = ["hang"] * 30
    command = [*COMMAND, "transcribe", probe_set, "--model", server.spec]
    # A background job ignores SIGINT, and the child would inherit that disposition.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    signal.signal(signal.SIGINT, previous_handler)
    while not server.requests and process.poll() is None:
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert "--resume" in process.communicate(timeout=20)[1]  # the server blocks for 30 s
    assert process.returncode == 130


def open_command(*arguments, **settings):
    command = shlex.join([sys.executable, str(TESTS_DIRECTORY / "scripted.py"), *arguments])
    return Transcriber(Model(model=f"command:{command}", **settings), Cache())


def test_command_process_is_reused_across_calls():
    transcriber = open_command()
    first, second = (
        transcriber.compute_records([InferenceRequest(SAMPLES[:n], "de")])[0]["answer"].split()
        for n in (1000, 1600)
    )
    transcriber.recognizer.close()
    assert (first[:2], int(second[2]) - int(first[2])) == (second[:2], 1200)
    assert first[0] == "de"


@pytest.mark.parametrize(
    ("fault", "timeout", "message"),
    [("die", 60, "exited without a reply"), ("hang", 0.5, "no reply within")],
)
def test_command_exit_or_timeout_raises_work_error(fault, timeout, message):
    with pytest.raises(WorkError, match=message):
        open_command(fault, timeout=timeout).transcribe(SAMPLES, "en")


def test_function_and_entry_point_models_transcribe_probe_set(probe_set, tmp_path, monkeypatch):
    from scripted import hash_audio

    (tmp_path / "acme.py").write_text(
        "from probegen.recognizers.base import Recognizer\n"
        "class Acme(Recognizer):\n"
        "    def answer(self, requests): return [self.model.source for _ in requests]\n"
    )
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (tmp_path / "acme-1.dist-info/entry_points.txt").write_text(
        "[probegen.recognizers]\nacme = acme:Acme\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    paths = probegen.transcribe(probe_set, ["acme:large", hash_audio])
    assert read_texts(paths["large"]) == ["large"] * 3
    assert all(text.startswith("mister") for text in read_texts(paths["hash_audio"]))
