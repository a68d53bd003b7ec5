"""Interrupted, sharded and distributed runs produce the same results as a clean local run."""

import errno
import os
import random
import subprocess
import time
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest
from scripted import allocate_megabytes, get_job_pid
from support import (
    COMMAND,
    TESTS_DIRECTORY,
    TINY,
    get_scripted_model,
    read_clip_rows,
    run_cli,
    write_jsonl,
    write_recipe,
)

import probegen
from probegen.io.cache import Cache
from probegen.pipeline import build
from probegen.pipeline.executors import Executor
from probegen.pipeline.ray_executor import RayExecutor, disable_api_server
from probegen.recognizers.huggingface import HuggingFaceRecognizer
from probegen.recognizers.model import Model

RESULT_FILES = ("manifest.jsonl", "skipped.jsonl", "verdicts.jsonl", "metrics.csv", "contrasts.csv")


class BaselineRun(NamedTuple):
    recipe_path: Path
    results: dict


def read_results(directory):
    audio = {path.name: path.read_bytes() for path in directory.glob("audio/*")}
    return audio | {name: (directory / name).read_text() for name in RESULT_FILES}


@pytest.fixture
def baseline(recipe, tmp_path, monkeypatch):
    """Return a recipe's path and the results of a clean run, and switch to an empty cache."""
    path = write_recipe(
        tmp_path / "r.yaml", recipe | {"models": [get_scripted_model("hash_audio")]}
    )
    probegen.run(path, tmp_path / "clean", allow_code=True, report=False)
    monkeypatch.setenv("PROBEGEN_CACHE", str(tmp_path / "cache"))
    return BaselineRun(path, read_results(tmp_path / "clean"))


def resume_run(path, output_directory, **options):
    probegen.run(path, output_directory, allow_code=True, report=False, resume=True, **options)
    return read_results(output_directory)


def start_run_process(path, output_directory):
    return subprocess.Popen(
        [
            *COMMAND,
            "run",
            path,
            "--out",
            output_directory,
            "--allow-code",
            "--no-report",
            "--resume",
        ],
        stdout=subprocess.DEVNULL,
    )


@pytest.mark.slow
def test_run_resumes_after_random_kills(baseline, tmp_path, monkeypatch):
    """Each SIGKILL is sent after 1 to 5 new files exist, so that it interrupts active work."""
    monkeypatch.setenv("CALL_SECONDS", "0.05")
    rng, kill_count = random.Random(0), 0

    def count_files():
        return sum(len(names) for _, _, names in os.walk(tmp_path))

    for _ in range(20):
        min_file_count, process = (
            count_files() + rng.randint(1, 5),
            start_run_process(baseline.recipe_path, tmp_path / "out"),
        )
        while process.poll() is None and count_files() < min_file_count:
            time.sleep(rng.uniform(0, 0.004))
        process.kill()
        kill_count += process.wait() == -9
    assert kill_count >= 15
    assert resume_run(baseline.recipe_path, tmp_path / "out") == baseline.results
    assert not list((tmp_path / "out").rglob(".*"))


@pytest.mark.parametrize("max_write_count", [4, 40, 70, 100, 106])
def test_run_resumes_after_full_disk(baseline, tmp_path, monkeypatch, max_write_count):
    """The first write after `max_write_count` writes fails with ENOSPC halfway through the file."""
    original_replace, written_paths = Path.replace, []

    def replace_until_full(source, target):
        written_paths.append(target)
        if len(written_paths) > max_write_count:
            os.truncate(source, source.stat().st_size // 2)
            raise OSError(errno.ENOSPC, "No space left on device")
        return original_replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_until_full)
        with pytest.raises(OSError, match="No space") as failure:
            resume_run(baseline.recipe_path, tmp_path / "out")
    assert failure.value.filename.startswith(str(tmp_path))
    assert ".probegen-" not in failure.value.filename
    assert resume_run(baseline.recipe_path, tmp_path / "out") == baseline.results


def test_worker_is_not_restarted_when_a_later_job_loads_a_model():
    with Executor() as executor:
        pids = set(executor.map_jobs(allocate_megabytes, list, [0, 0, 400, 400, 0, 0, 0, 0], 2))
    assert len(pids) <= 2


def test_run_repairs_truncated_cache_and_audio(baseline, tmp_path):
    resume_run(baseline.recipe_path, tmp_path / "out")
    files = sorted(
        [*filter(Path.is_file, tmp_path.glob("cache/*/*/**")), *tmp_path.glob("out/audio/*")]
    )
    for path in files[::2]:
        os.truncate(path, path.stat().st_size // 2)
    assert resume_run(baseline.recipe_path, tmp_path / "out") == baseline.results


def test_concurrent_runs_share_cache(baseline, tmp_path):
    processes = [start_run_process(baseline.recipe_path, tmp_path / name) for name in "ab"]
    assert [process.wait() for process in processes] == [0, 0]
    assert read_results(tmp_path / "a") == read_results(tmp_path / "b") == baseline.results


def test_final_run_after_shards_calls_no_model(baseline, tmp_path, monkeypatch):
    for shard in ("1/3", "2/3", "3/3"):
        probegen.run(baseline.recipe_path, tmp_path / "out", allow_code=True, shard=shard)
    monkeypatch.setenv("CALL_LOG", str(tmp_path / "calls"))
    assert resume_run(baseline.recipe_path, tmp_path / "out") == baseline.results
    assert not (tmp_path / "calls").exists()


def test_parallel_build_matches_serial_build(baseline, tmp_path, monkeypatch):
    monkeypatch.setenv("PROBEGEN_JOBS", "2")
    monkeypatch.setattr(build, "_MIN_PARALLEL_CLIPS", 1)
    monkeypatch.setattr(build, "_CLIPS_PER_JOB", 2)
    assert resume_run(baseline.recipe_path, tmp_path / "out") == baseline.results


@contextmanager
def start_ray_cluster(monkeypatch, *nodes):
    """Start a loopback cluster with the resources in `nodes`, and yield its address."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    cluster_utils = pytest.importorskip("ray.cluster_utils", reason="needs the extra `ray`")
    node_options = {
        "node_ip_address": "127.0.0.1",
        "object_store_memory": 100_000_000,
        "include_dashboard": False,
    }
    with disable_api_server():
        cluster = cluster_utils.Cluster(
            initialize_head=True, head_node_args=node_options | nodes[0]
        )
    try:
        for node in nodes[1:]:
            cluster.add_node(**node_options, **node)
        yield cluster.address
    finally:
        cluster.shutdown()


@pytest.mark.slow
def test_ray_run_recovers_from_killed_worker(recipe, speech, tmp_path, monkeypatch):
    clips = [
        row | {"id": f"{row['id']}-{copy_index}"}
        for row in read_clip_rows(speech / "manifest.jsonl")
        for copy_index in range(5)
    ]
    recipe |= {
        "corpus": str(write_jsonl(tmp_path / "in.jsonl", clips)),
        "corrected": None,
        "conditions": {"masked": ["silence"]},
    }
    path = write_recipe(
        tmp_path / "r.yaml", recipe | {"models": [get_scripted_model("crash_once")]}
    )
    monkeypatch.setenv("KILL_MARK", str(tmp_path / "mark"))
    monkeypatch.setenv("CALL_LOG", str(tmp_path / "calls"))
    expected = resume_run(path, tmp_path / "clean")
    monkeypatch.setenv("PROBEGEN_CACHE", str(tmp_path / "cache"))
    (tmp_path / "calls").unlink()
    (tmp_path / "mark").touch()

    with start_ray_cluster(monkeypatch, {"num_cpus": 1}, {"num_cpus": 1}) as address:
        result = run_cli(
            "run",
            path,
            "--out",
            tmp_path / "out",
            "--allow-code",
            "--no-report",
            "--executor",
            "ray",
            "--address",
            address,
        )
        with RayExecutor(address) as executor:
            assert executor.assign_device(Model(model=TINY)).device == "cpu"
    assert result.returncode == 0, result.stderr
    assert not (tmp_path / "mark").exists()
    assert len(set((tmp_path / "calls").read_text().split())) == 2
    assert read_results(tmp_path / "out") == expected


@pytest.mark.slow
def test_ray_assigns_gpus_and_limits_worker_count(speech, tmp_path, empty_cache, monkeypatch):
    """The GPU is a declared Ray resource only. The donor recognizer logs its assigned GPU."""
    donors = [row | {"text": None} for row in read_clip_rows(speech / "conversation.jsonl")]
    recipe = {
        "corpus": {"path": str(speech / "manifest.jsonl"), "limit": 3},
        "pools": {"chat": str(write_jsonl(tmp_path / "donors.jsonl", donors))},
        "donor_recognizer": get_scripted_model("log_gpu"),
        "conditions": {
            "with-chat": [{"append": {"pool": "chat", "seconds": 4}}],
            "noisy": [{"noise": {"snr": 10}}],
        },
    }
    monkeypatch.setenv("CALL_LOG", str(tmp_path / "calls"))
    monkeypatch.setenv("PYTHONPATH", str(TESTS_DIRECTORY), prepend=os.pathsep)
    monkeypatch.setattr(build, "_MIN_PARALLEL_CLIPS", 1)
    with (
        start_ray_cluster(monkeypatch, {"num_cpus": 4, "num_gpus": 1}) as address,
        RayExecutor(address) as executor,
    ):
        processes = set(executor.map_jobs(get_job_pid, dict, [0.2] * 12, 2))
        probegen.generate(recipe, tmp_path / "out", allow_code=True, executor="ray")
        models = [
            Model(model=TINY),
            Model(model=TINY, device="cpu"),
            Model(**get_scripted_model("broken")),
        ]
        models.append(Model(model=TINY, device="cuda:1"))
        devices = [executor.assign_device(model).device for model in models]
        create_helper = partial(HuggingFaceRecognizer, models[-1], Cache())
        assert list(executor.map_jobs(getattr, create_helper, ["device"], 1, use_gpu=True)) == [
            "cuda"
        ]
        assert create_helper().device == "cuda:1"
        assert os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] == "0"
    assert len(processes) == 2
    assert set((tmp_path / "calls").read_text().split()) == {"gpu-0"}
    assert devices == ["cuda", "cpu", None, "cuda"]


@pytest.mark.skipif(not find_spec("ray"), reason="needs the extra `ray`")
@pytest.mark.slow
def test_ray_starts_local_cluster_without_address(baseline, tmp_path):
    result = run_cli(
        "run",
        baseline.recipe_path,
        "--out",
        tmp_path / "out",
        "--allow-code",
        "--no-report",
        "--executor",
        "ray",
    )
    assert result.returncode == 0, result.stderr
    assert read_results(tmp_path / "out") == baseline.results
