"""Rejected clips, windows and language fields of endpoints."""

import json
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from mock_endpoint import generate_tones, serve_endpoint, write_tone_corpus
from support import TINY, read_jsonl

import probegen
from probegen import WorkError
from probegen.io.audio.levels import to_float
from probegen.io.cache import Cache
from probegen.recognizers.architectures.windows import compute_windows
from probegen.recognizers.model import Model
from probegen.recognizers.transcriber import Transcriber

REJECTING_PROGRAM = """
import json, os, sys
for line in sys.stdin:
    size = os.path.getsize(json.loads(line)["audio_filepath"])
    reply = {"error": "unsupported input"} if size < int(sys.argv[1]) else {"text": "a tone"}
    print(json.dumps(reply), flush=True)
"""


@pytest.fixture
def server(empty_cache):
    with serve_endpoint() as server:
        yield server


def assert_first_clip_failed(probe_set, label):
    rows = read_jsonl(probe_set / f"predictions/{label}.jsonl")
    assert [(row["pred_text"], row.get("failed")) for row in rows] == [
        (None, True),
        *[("a tone", None)] * 3,
    ]
    reasons = json.loads((probe_set / "run.json").read_text())["models"][label]["failed"]
    assert list(reasons) == [rows[0]["id"]]
    assert "unsupported input" in reasons[rows[0]["id"]]
    wer = probegen.score(probe_set, report=False).metric(label, "wer")
    assert wer.value == 0.25
    assert "1 of 4 outputs are missing" in wer.note


@pytest.mark.parametrize("status", [400, 413, 415, 422])
def test_rejected_clip_counts_as_missing_output(server, tmp_path, caplog, status):
    server.get_status = lambda sample_count: status if sample_count == 8000 else 200
    probegen.transcribe(probe_set := generate_tones(tmp_path, 4), server.spec)
    assert "served has no output for tone-00" in caplog.text
    assert_first_clip_failed(probe_set, "served")


def test_command_error_reply_counts_as_missing_output(tmp_path):
    (script := tmp_path / "serve.py").write_text(REJECTING_PROGRAM)
    probe_set = generate_tones(tmp_path, 4)

    def run_command(min_size):
        spec = "command:" + shlex.join([sys.executable, str(script), str(min_size)])
        probegen.transcribe(probe_set, {"model": spec, "name": "m"})

    with pytest.raises(WorkError, match="unsupported input"):
        run_command(10**6)
    run_command(16050)
    assert_first_clip_failed(probe_set, "m")


def test_rejected_clip_is_retried_in_next_run(server, tmp_path):
    probe_set, model = generate_tones(tmp_path, 4), {"model": server.spec, "revision": "1"}
    server.get_status = lambda sample_count: 400 if sample_count == 8000 else 200
    probegen.transcribe(probe_set, model)
    server.get_status = lambda sample_count: 200
    (path,) = probegen.transcribe(probe_set, model).values()
    assert len(server.requests) == 5
    assert {row["pred_text"] for row in read_jsonl(path)} == {"a tone"}


@pytest.mark.parametrize(("status", "max_requests"), [(400, 9), (401, 4), (404, 4)])
def test_model_rejecting_all_clips_stops_early(server, tmp_path, status, max_requests):
    server.get_status = lambda sample_count: status
    with pytest.raises(WorkError, match=f"HTTP {status}"):
        probegen.transcribe(probe_set := generate_tones(tmp_path, 30), server.spec)
    assert len(server.requests) <= max_requests
    assert not list(probe_set.glob("predictions/*"))


def test_server_length_limit_does_not_stop_model(server, tmp_path):
    server.get_status = lambda sample_count: 413 if sample_count >= 8000 + 16 * 20 else 200
    (path,) = probegen.transcribe(generate_tones(tmp_path, 30), server.spec).values()
    assert [row["pred_text"] for row in read_jsonl(path)] == ["a tone"] * 20 + [None] * 10


def test_run_stopped_by_consecutive_rejections_can_resume(server, tmp_path):
    server.get_status = lambda sample_count: 400 if len(server.requests) > 20 else 200
    probe_set, model = generate_tones(tmp_path, 30), {"model": server.spec, "concurrency": 1}
    with pytest.raises(WorkError, match="control clip"):
        probegen.transcribe(probe_set, model)
    server.requests, server.get_status = [], lambda sample_count: 200
    probegen.transcribe(probe_set, model, resume=True)
    assert len(server.requests) == 10


def test_concurrent_shards_request_panel_once(server, tmp_path):
    panel = [f"endpoint:{name}@{server.url}" for name in "ab"]
    recipe = {"corpus": write_tone_corpus(tmp_path, 6), "probes": ["reference-error"]}
    recipe |= {"panel": panel, "all_clips": True}

    def generate_shard(shard):
        probegen.generate(recipe, tmp_path / "out", allow_hosts=["127.0.0.1"], shard=shard)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(generate_shard, ["1/2", "2/2"]))
    assert len(server.requests) == 12


@pytest.mark.parametrize(
    ("name", "settings", "max_length", "request_count"),
    [
        ("served", {}, 30 * 16000, 2),
        ("served", {"window_seconds": 20}, 20 * 16000, 3),
        ("gpt-transcribe", {}, None, 1),
    ],
)
def test_long_audio_uses_same_windows_as_local_model(
    server, name, settings, max_length, request_count
):
    samples = np.random.default_rng(0).integers(-3000, 3000, 45 * 16000).astype(np.int16)
    masked = samples.copy()
    masked[28 * 16000 : 29 * 16000] = 0
    samples[26 * 16000 : 26 * 16000 + 6000] //= 50
    masked[26 * 16000 : 26 * 16000 + 6000] //= 50
    transcriber = Transcriber(Model(model=f"endpoint:{name}@{server.url}", **settings), Cache())
    for audio in (samples, masked):
        assert transcriber.transcribe(audio, "en") == " ".join(["a tone"] * request_count)
    expected = [end - start for start, end in compute_windows(to_float(samples), max_length)]
    assert [request.sample_count for request in server.requests] == expected * 2


@pytest.mark.parametrize(
    ("name", "language", "expected"),
    [
        ("gpt-transcribe", "de", {"languages[]": "de"}),
        ("gpt-transcribe", "fil", {"languages[]": "tl"}),
        ("openai/whisper-large-v3", "fil", {"language": "tl"}),
        ("openai/whisper-large-v3", "nb", {"language": "no"}),
        ("openai/whisper-large-v3", "jv", {"language": "jw"}),
        ("served", "jv", {"language": "jv"}),
    ],
)
def test_language_field_depends_on_model_name(server, name, language, expected):
    transcriber = Transcriber(Model(model=f"endpoint:{name}@{server.url}"), Cache())
    transcriber.transcribe(np.ones(1600, np.int16), language)
    (request,) = server.requests
    assert {key: value for key, value in request.fields.items() if "language" in key} == expected


def test_local_whisper_uses_whisper_language_codes():
    transcriber = Transcriber(Model(model=TINY), Cache())
    adapter = transcriber.recognizer.model_adapter
    for language, code in {"fil": "tl", "nb": "no", "jv": "jw"}.items():
        transcriber.validate_support(language)
        language_token = adapter.build_prompt_tokens(language)[1]
        assert adapter.processor.tokenizer.decode(language_token) == f"<|{code}|>"
    silence = np.ones(1600, np.int16)
    assert transcriber.transcribe(silence, "nb") == transcriber.transcribe(silence, "no")
