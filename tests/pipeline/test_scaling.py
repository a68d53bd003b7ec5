"""Use of the local GPUs and cores, with fake devices and a simulated CPU load."""

import os
import sys
import time
from collections import Counter

import numpy as np
import pytest
import soundfile
from support import read_jsonl, run_cli, write_jsonl

import probegen

PROVIDER_SOURCE = """
import os
from probegen.recognizers.base import Recognizer

class TwoGpus(Recognizer):
    identifies_weights = True

    def list_devices(self):
        return ["cuda:0", "cuda:1"]

    def get_batch_size(self):
        assert self.model.device, "the parent must not load the weights"
        return 5

    def answer(self, requests):
        if self.model.source == "crashing":
            os._exit(1)
        worker_info = f"{self.model.device} {os.getpid()} {len(requests)}"
        return [f"{len(request.samples)} {worker_info}" for request in requests]
"""


def generate_tone_probe_set(directory, clip_count):
    lengths = range(8000, 8000 + 16 * clip_count, 16)
    for length in lengths:
        soundfile.write(directory / f"{length}.wav", np.sin(np.arange(length) / 9) / 4, 16000)
    rows = [{"audio_filepath": f"{length}.wav", "text": "a tone"} for length in lengths]
    probegen.generate({"corpus": str(write_jsonl(directory / "in.jsonl", rows))}, directory / "out")
    return lengths


def test_each_gpu_process_receives_full_batches(tmp_path, monkeypatch):
    (tmp_path / "gpus.py").write_text(PROVIDER_SOURCE)
    (tmp_path / "gpus-1.dist-info").mkdir()
    (tmp_path / "gpus-1.dist-info/METADATA").write_text("Name: gpus\nVersion: 1\n")
    (tmp_path / "gpus-1.dist-info/entry_points.txt").write_text(
        "[probegen.recognizers]\ngpus = gpus:TwoGpus\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    lengths = generate_tone_probe_set(tmp_path, 43)
    result = run_cli(
        "transcribe", tmp_path / "out", "--model", "gpus:crashing", "--model", "gpus:working"
    )
    assert "GPU worker process of crashing terminated" in result.stderr
    rows = [
        row["pred_text"].split() for row in read_jsonl(tmp_path / "out/predictions/working.jsonl")
    ]
    sample_counts, devices, process_ids, batch_sizes = zip(*rows, strict=True)
    assert list(map(int, sample_counts)) == list(lengths)
    assert set(devices) == {"cuda:0", "cuda:1"}
    assert len(set(process_ids)) == len(set(zip(devices, process_ids, strict=True))) == 2
    assert Counter(batch_sizes) == {"5": 40, "3": 3}


def format_thread_settings(audio, language):
    return f"{sys.modules['torch'].get_num_threads()} {os.environ.get('OMP_WAIT_POLICY')}"


@pytest.fixture
def read_thread_settings(tmp_path, empty_cache, monkeypatch):
    """Return a function that reports a model's thread settings, with torch set to two threads."""
    import torch

    for name in [name for name in os.environ if name.startswith(("OMP", "GOMP", "KMP", "MKL"))]:
        monkeypatch.delenv(name)
    generate_tone_probe_set(tmp_path, 1)
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(2)

    def transcribe_tone():
        variables = dict(os.environ)
        (path,) = probegen.transcribe(tmp_path / "out", format_thread_settings).values()
        assert (torch.get_num_threads(), dict(os.environ)) == (2, variables)
        return read_jsonl(path)[0]["pred_text"]

    yield transcribe_tone
    torch.set_num_threads(original_thread_count)


@pytest.mark.skipif(sys.platform != "linux", reason="the load is read from /proc")
@pytest.mark.parametrize(
    ("cpu_load", "variables", "expected"),
    [
        (1, {}, "1 PASSIVE"),
        (0, {}, "2 None"),
        (1, {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "ACTIVE"}, "2 ACTIVE"),
    ],
)
def test_thread_count_matches_idle_cores(
    read_thread_settings, monkeypatch, cpu_load, variables, expected
):
    from probegen.core import threads

    class FakeProcStat:
        def read_text(self):
            ticks = int(cpu_load * time.monotonic() * os.sysconf("SC_CLK_TCK"))
            return f"cpu 0 0 0 0\ncpu0 {ticks} 0 0 0\ncpu1 0 0 {ticks} 0\ncpu2 {ticks} 0 0 0"

    monkeypatch.setattr(threads, "_COUNTERS", FakeProcStat())
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr(time, "process_time", lambda: 0)
    monkeypatch.setattr(threads, "_load", threads._CpuLoadMonitor())
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert read_thread_settings() == expected
