"""Measure the overhead of threads on a loaded machine, and their speedup on an idle one.

    python benchmarks/threads.py [busy] [idle] [--against CHECKOUT] [--rounds N]

Each run transcribes six LibriSpeech clips with whisper-tiny, in a new process with an empty cache.
`busy` saturates every core during the run. `idle` requires a machine with no other load.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from common import LIBRISPEECH, measure_cpu_time

CHECKOUT = Path(__file__).resolve().parents[1]
MODEL = "openai/whisper-tiny"
CLI_ARGUMENTS = ("-m", "probegen", "transcribe", "set", "--model", MODEL)
TORCH_FIRST_ARGUMENTS = ("-c", f"import torch, probegen; probegen.transcribe('set', '{MODEL}')")
THREAD_VARIABLE_PREFIXES = ("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_")


class ProcessConfig(NamedTuple):
    arguments: tuple[str, ...] = CLI_ARGUMENTS
    checkout: Path = CHECKOUT
    variables: dict[str, str] = {}


class Timing(NamedTuple):
    cpu: float
    wall: float


def measure_transcription(config: ProcessConfig) -> Timing:
    with tempfile.TemporaryDirectory() as directory:
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(THREAD_VARIABLE_PREFIXES)
        }
        env |= {"PYTHONPATH": str(config.checkout), "PROBEGEN_CACHE": f"{directory}/cache"}
        recipe = {"corpus": {"path": str(LIBRISPEECH), "limit": 6}}
        generate_arguments = ("-c", f"import probegen; probegen.generate({recipe}, 'set')")
        options = {"cwd": directory, "check": True, "stdout": subprocess.DEVNULL}
        subprocess.run([sys.executable, *generate_arguments], env=env, **options)  # noqa: PLW1510
        start_time = time.perf_counter()
        with measure_cpu_time() as stopwatch:
            command = [sys.executable, *config.arguments]
            subprocess.run(command, env=env | config.variables, **options)  # noqa: PLW1510
        return Timing(stopwatch.seconds, time.perf_counter() - start_time)


@contextmanager
def saturate_cpus() -> Iterator[None]:
    command = [sys.executable, "-c", "while True: pass"]
    processes = [subprocess.Popen(command) for _ in range(os.cpu_count() or 1)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def compare_configs(title: str, configs: dict[str, ProcessConfig], rounds: int) -> None:
    """Print median timings of interleaved runs of `configs`, and ratios to the first config."""
    runs = [[measure_transcription(config) for config in configs.values()] for _ in range(rounds)]
    timings = [
        Timing(*map(median, zip(*config_timings, strict=True)))
        for config_timings in zip(*runs, strict=True)
    ]
    print(title)
    for name, timing in zip(configs, timings, strict=True):
        print(
            f"  {name:22} CPU {timing.cpu:5.1f} s ({timing.cpu / timings[0].cpu:.2f}x), "
            f"wall {timing.wall:5.1f} s ({timing.wall / timings[0].wall:.2f}x)"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=["busy", "idle"])
    parser.add_argument("--against", type=Path, help="another checkout to compare with")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    one_thread = {"OMP_NUM_THREADS=1": ProcessConfig(variables={"OMP_NUM_THREADS": "1"})}
    other_checkout = (
        {"the other checkout": ProcessConfig(checkout=options.against.resolve())}
        if options.against
        else {}
    )
    # Setting these variables, here to their default values, disables probegen's adaptation.
    current_checkout = {
        "probegen": ProcessConfig(),
        "torch imported first": ProcessConfig(TORCH_FIRST_ARGUMENTS),
        "no adaptation": ProcessConfig(
            variables={"OMP_NUM_THREADS": str(os.cpu_count()), "GOMP_SPINCOUNT": "300000"}
        ),
    }
    if "idle" in options.cases:
        compare_configs("Idle", other_checkout | one_thread | current_checkout, options.rounds)
    if "busy" in options.cases:
        with saturate_cpus():
            compare_configs("Busy", one_thread | current_checkout | other_checkout, options.rounds)
