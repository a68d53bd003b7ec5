"""Endpoint errors, retries, Azure and proxies, against a mock server on loopback."""

import base64
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from support import read_jsonl

import probegen
from probegen import InputError, WorkError
from probegen.io.cache import Cache
from probegen.recognizers import endpoint
from probegen.recognizers.model import Model
from probegen.recognizers.transcriber import Transcriber

API_KEY = "sk-0123456789abcdef"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers, body))
        try:
            status, reply = self.server.responses.pop(0)
        except IndexError:
            status, reply = 200, {"text": "default"}
        self.send_response(status)
        if self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()
        self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

    def do_CONNECT(self):
        self.server.requests.append((self.path, self.headers, b""))
        self.send_error(403)

    def log_message(self, *_):
        pass


@pytest.fixture
def retry_delays(monkeypatch):
    delays = []
    monkeypatch.setattr(endpoint, "sleep", delays.append)
    return delays


@pytest.fixture
def start_server(monkeypatch, retry_delays):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PROBEGEN_API_KEY", API_KEY)
    servers = []

    def create_server(*responses, retry_after=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.responses, server.requests, server.retry_after = list(responses), [], retry_after
        server.address = f"127.0.0.1:{server.server_port}"
        server.spec = f"endpoint:served@http://{server.address}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield create_server
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def probe_set(speech, tmp_path, empty_cache):
    corpus = {"path": str(speech / "manifest.jsonl"), "limit": 3}
    return probegen.generate({"corpus": corpus}, tmp_path / "out").directory


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": f"Audio is too short.\n\x1b[2J Sent with Bearer {API_KEY}"}},
        {"detail": f"Audio is too short. Key {API_KEY[:9]}***{API_KEY[-4:]}"},
        f"<html><h1>Audio is too short.</h1>{API_KEY.replace('-', '%2D')} {'filler ' * 999}</html>",
    ],
    ids=["nested", "partial-key", "html"],
)
def test_http_error_includes_server_message_without_key(start_server, probe_set, body):
    with pytest.raises(WorkError, match="HTTP 400: Audio is too short") as error:
        probegen.transcribe(probe_set, start_server(*[(400, body)] * 3).spec)
    first_line = str(error.value).splitlines()[0]
    assert first_line.isprintable()
    assert len(first_line) < 300
    assert "<" not in first_line
    assert "012345" not in str(error.value)


@pytest.mark.parametrize(
    ("status", "retry_after", "expected_delays"),
    [
        *((status, None, [0.5, 1, 2, 4, 8]) for status in (200, 408, 409, 425, 429, 502)),
        (503, "3", [3, 3, 3, 4, 8]),
        (429, "300", [300] * 5),
        (429, "301", []),
        (429, "invalid", [0.5, 1, 2, 4, 8]),
        (413, "1", []),
        (404, "1", []),
    ],
)
def test_retry_delays_depend_on_status_and_retry_after(
    start_server, retry_delays, status, retry_after, expected_delays
):
    server = start_server(*[(status, "no transcript")] * 7, retry_after=retry_after)
    with pytest.raises(WorkError, match="not JSON" if status == 200 else f"HTTP {status}"):
        Transcriber(Model(model=server.spec), Cache()).transcribe(np.ones(1600, np.int16), "en")
    assert retry_delays == expected_delays
    assert len(server.requests) == len(expected_delays) + 1


def test_failed_request_retains_other_cached_responses(start_server, probe_set):
    server = start_server((404, "no"))
    model = {"model": server.spec, "revision": "1"}
    with pytest.raises(WorkError):
        probegen.transcribe(probe_set, model)
    assert len(server.requests) == 3
    probegen.transcribe(probe_set, model)
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("key", "header", "value"),
    [(API_KEY, "api-key", API_KEY), ("eyJa.b.c", "Authorization", "Bearer eyJa.b.c")],
)
def test_azure_request_authenticates_and_reports_temperature(
    start_server, probe_set, monkeypatch, caplog, key, header, value
):
    monkeypatch.setenv("PROBEGEN_API_KEY", key)
    server = start_server((200, {"text": "sampled", "segments": [{"temperature": 0.2}]}))
    url = f"http://{server.address}/openai/deployments/mine?api-version=2024-10-21"
    (path,) = probegen.transcribe(probe_set, f"endpoint:whisper@{url}").values()
    assert sorted(row["pred_text"] for row in read_jsonl(path)) == ["default", "default", "sampled"]
    target, headers, body = server.requests[0]
    assert target == "/openai/deployments/mine/audio/transcriptions?api-version=2024-10-21"
    assert {name: text for name, text in headers.items() if key in text} == {header: value}
    assert b"verbose_json" in body
    assert "raised its temperature for 1 of" in caplog.text
    record = json.loads((probe_set / "run.json").read_text())["models"]["whisper"]
    assert record["decoding"]["temperature_fallback"] is True


@pytest.mark.parametrize(
    "suffix",
    ["?key=SECRET", "?api-version=2024-10-21&key=SECRET", "?api-version=SECRET", "#SECRET"],
)
def test_url_with_secret_is_rejected(start_server, probe_set, suffix):
    with pytest.raises(InputError, match="PROBEGEN_API_KEY") as error:
        probegen.transcribe(probe_set, start_server().spec + suffix)
    assert "SECRET" not in str(error.value)


def test_loopback_host_bypasses_proxy(start_server, probe_set, monkeypatch):
    server, proxy = start_server(), start_server()
    monkeypatch.setenv("HTTP_PROXY", f"http://{proxy.address}")
    probegen.transcribe(probe_set, server.spec)
    assert (len(server.requests), len(proxy.requests)) == (3, 0)


def test_http_proxy_is_used_unless_no_proxy_matches(start_server, probe_set, monkeypatch):
    server, proxy = start_server(), start_server()
    monkeypatch.delenv("PROBEGEN_API_KEY")
    monkeypatch.setattr(endpoint, "is_loopback", lambda _: False)
    monkeypatch.setenv("HTTP_PROXY", f"http://me:p%40ss@{proxy.address}")
    probegen.transcribe(probe_set, server.spec)
    assert (len(server.requests), len(proxy.requests)) == (0, 3)
    target, headers, _ = proxy.requests[0]
    assert target == f"http://{server.address}/v1/audio/transcriptions"
    assert headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    probegen.transcribe(probe_set, {"model": server.spec, "revision": "2"})
    assert (len(server.requests), len(proxy.requests)) == (3, 3)


def test_https_proxy_receives_connect_without_key(start_server, probe_set, monkeypatch):
    server, proxy = start_server(), start_server()
    monkeypatch.setattr(endpoint, "is_loopback", lambda _: False)
    monkeypatch.setenv("HTTPS_PROXY", proxy.address)
    with pytest.raises(WorkError, match="request used HTTPS_PROXY"):
        probegen.transcribe(probe_set, server.spec.replace("http:", "https:"))
    target, headers, _ = proxy.requests[0]
    assert target == server.address
    assert API_KEY not in str(headers)
