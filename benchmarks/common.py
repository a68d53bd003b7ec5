"""Shared helpers of the benchmarks, which read recordings from the directory PROBEGEN_TEST_DATA."""

import csv
import hashlib
import json
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.entries import Entry
from probegen.io.tables import write_jsonl
from probegen.probes.masked.targets import find_number_spans
from probegen.text.tokens import Tokens

if "PROBEGEN_TEST_DATA" not in os.environ:
    sys.exit("PROBEGEN_TEST_DATA is not set: expected the directory of test recordings.")
DATA = Path(os.environ["PROBEGEN_TEST_DATA"]).resolve()
RESULTS = Path(os.environ.get("PROBEGEN_RESULTS", Path(__file__).parents[1] / "results"))
LIBRISPEECH = DATA / "librispeech" / "manifest.jsonl"


@dataclass
class Stopwatch:
    seconds: float = 0


def _get_cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


@contextmanager
def measure_cpu_time() -> Iterator[Stopwatch]:
    """Measure the CPU time of this process and of the child processes that it has waited for."""
    stopwatch, start_seconds = Stopwatch(), _get_cpu_seconds()
    yield stopwatch
    stopwatch.seconds = _get_cpu_seconds() - start_seconds


def read_librispeech() -> list[Entry]:
    return Corpus(path=LIBRISPEECH).read_entries(Cache())


def list_number_clips() -> list[Entry]:
    return [
        entry
        for entry in read_librispeech()
        if any(find_number_spans(Tokens(entry.text or "", "en")))
    ]


def write_recipe(name: str, **recipe: object) -> Path:
    path = RESULTS / f"{name}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(recipe, default=str, indent=1))
    return path


def read_jsonl(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_manifest(name: str, entries: list[Entry]) -> Path:
    path = RESULTS / f"{name}.jsonl"
    rows = [
        {
            "id": entry.id,
            "audio_filepath": str(entry.path),
            "text": entry.text,
            "speaker": entry.speaker,
        }
        for entry in entries
    ]
    write_jsonl(path, rows)
    return path


def write_seeded_key(seed: int, directory: Path = RESULTS) -> Path:
    """Write a key derived from `seed`, for reproducibility. Real keys use the system's CSPRNG."""
    path = directory / f"seed-{seed}.key"
    path.parent.mkdir(parents=True, exist_ok=True)
    secret = hashlib.sha256(f"seed {seed}".encode()).hexdigest()
    path.write_text(json.dumps({"kind": "probegen key", "format_version": 1, "secret": secret}))
    path.chmod(0o600)
    return path
