"""A transcription endpoint on loopback that records its requests, and probe sets of tones."""

import io
import json
import threading
from contextlib import contextmanager
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import numpy as np
import soundfile
from support import write_jsonl

import probegen


class RecordedRequest(NamedTuple):
    authorization: str | None
    fields: dict[str, str]
    sample_count: int


class _TranscriptionHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        header = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        form = message_from_bytes(header + self.rfile.read(int(self.headers["Content-Length"])))
        parts = {
            part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
            for part in form.get_payload()
        }
        sample_count = soundfile.info(io.BytesIO(parts.pop("file"))).frames
        fields = {name: value.decode() for name, value in parts.items()}
        self.server.requests.append(
            RecordedRequest(self.headers["Authorization"], fields, sample_count)
        )
        status = self.server.get_status(sample_count)
        self.send_response(status)
        self.end_headers()
        response = {"text": "a tone"} if status == 200 else {"error": "unsupported input"}
        self.wfile.write(json.dumps(response).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serve_endpoint():
    """Yield a server that responds with the HTTP status `server.get_status(sample_count)`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _TranscriptionHandler) as server:
        server.requests, server.get_status = [], lambda sample_count: 200
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.spec = f"endpoint:served@{server.url}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def write_tone_corpus(directory, clip_count):
    """Write `clip_count` tones and a manifest. `tone-N` has 8000 + 16 * N samples."""
    rows = []
    for index in range(clip_count):
        samples = np.sin(np.arange(8000 + 16 * index) / 9) / 4
        soundfile.write(path := directory / f"tone-{index:02}.wav", samples, 16000)
        rows.append({"id": path.stem, "audio_filepath": str(path), "text": "a tone"})
    return str(write_jsonl(directory / "tones.jsonl", rows))


def generate_tones(directory, clip_count):
    recipe = {"corpus": write_tone_corpus(directory, clip_count)}
    return probegen.generate(recipe, directory / "out").directory
