"""Time every command and public function against a baseline, on a small and a large input.

    python benchmarks/speed.py [PATTERN...] [--rounds N]

A PATTERN selects the cases whose name contains it. The large input is ten times the small one.
Each program runs in a new process, on one thread and with an empty cache. Times are CPU seconds, as
the minimum of N interleaved rounds, and include start-up unless the case is a loop of calls.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from common import DATA, LIBRISPEECH, write_seeded_key
from speed_inputs import AUDIO_MANIFEST, write_corpus, write_predictions
from speed_programs import TINY

PROBEGEN = (sys.executable, "-m", "probegen")
PROGRAM = (sys.executable, Path(__file__).with_name("speed_programs.py"))
SHARES = {"small": 0.1, "large": 1.0}
DONORS = {"pool": "donors"}
SIGNAL_EDITS = {
    "gain": {"db": -6},
    "noise": {},
    "reverb": {},
    "codec": {},
    "bandpass": {},
    "rechannel": DONORS,
    "speed": {"factor": 1.1},
}
# These edits run on a quarter of the clips, since they align or vocode each one.
SLOW_EDITS = {
    "pitch": {"semitones": 2},
    "silence": {},
    "cut-tail": {},
    "crop": {},
    "append": DONORS,
    "prepend": DONORS,
}
TARGET_PROBES = {"silence": "masked-word", "crop": "masked-word", "cut-tail": "masked-ending"}

type Command = tuple[object, ...]


class ResourceUsage(NamedTuple):
    cpu_seconds: float
    peak_megabytes: float


class Case(NamedTuple):
    name: str
    baseline: str
    # Takes a share and an empty directory, and returns probegen's command and the baseline's.
    prepare: Callable[[float, Path], tuple[Command, Command]]


def measure_process(command: Command, directory: Path) -> ResourceUsage:
    variables = {"PROBEGEN_CACHE": str(directory / "cache"), "PROBEGEN_JOBS": "1"}
    environment = os.environ | variables | {"OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryFile("w+") as log:
        arguments = list(map(str, command))
        process = subprocess.Popen(arguments, stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        output = log.read()
    assert status == 0, f"Command {arguments} failed with wait status {status}:\n{output}"
    match = re.search(r"^cpu_seconds=(.+)", output, re.MULTILINE)
    seconds = float(match[1]) if match else usage.ru_utime + usage.ru_stime
    return ResourceUsage(seconds, usage.ru_maxrss / 1024)  # ru_maxrss is in KiB on Linux


def prepare_score(
    sources: list[str], share: float, directory: Path, language: str = "en"
) -> tuple[Command, Command]:
    inputs = [write_predictions(s, share, directory / "inputs" / Path(s).name) for s in sources]
    options = ("--language", language, "--out", directory / "out", "--no-report")
    baseline = (*PROGRAM, "compute_error_rates", directory / "inputs", language)
    return (*PROBEGEN, "score", *inputs, *options), baseline


def prepare_report(share: float, directory: Path) -> tuple[Command, Command]:
    measure_process(prepare_score(["earnings22-leaderboard"], share, directory)[0], directory)
    baseline = (*PROGRAM, "write_alignments", directory / "inputs", directory / "alignments.txt")
    return (*PROBEGEN, "report", directory / "out"), baseline


def prepare_calls(function: str, share: float, directory: Path) -> tuple[Command, Command]:
    path = write_predictions("librispeech-test-clean", share, directory) / "azure.jsonl"
    return (*PROGRAM, function, path, "probegen"), (*PROGRAM, function, path, "jiwer")


def prepare_generate(
    edit: str, share: float, directory: Path, source: Path = AUDIO_MANIFEST
) -> tuple[Command, Command]:
    share /= 4 if edit in SLOW_EDITS else 1
    corpus = write_corpus(share, directory / "corpus.jsonl", source)
    recipe = {
        "corpus": corpus,
        "pools": {"donors": DATA / "ami" / "single_speaker_segments.jsonl"},
        "probes": [TARGET_PROBES[edit]] if edit in TARGET_PROBES else [],
        "conditions": {"edited": [{edit: (SIGNAL_EDITS | SLOW_EDITS)[edit]}]},
    }
    (directory / "recipe.yaml").write_text(json.dumps(recipe, default=str))
    command = (*PROBEGEN, "generate", directory / "recipe.yaml", "--out", directory / "out")
    return command, (*PROGRAM, "write_edited_audio", corpus, edit, directory / "baseline")


def prepare_export(share: float, directory: Path) -> tuple[Command, Command]:
    measure_process(prepare_generate("gain", share, directory)[0], directory)
    options = ("--to", "huggingface", "--out", directory / "export")
    baseline = (*PROGRAM, "copy_corpus", directory / "out/manifest.jsonl", directory / "copy")
    return (*PROBEGEN, "export", directory / "out", *options), baseline


def prepare_transcribe(share: float, directory: Path) -> tuple[Command, Command]:
    measure_process(prepare_generate("gain", share / 20, directory)[0], directory)
    baseline = (*PROGRAM, "transcribe_manifest", directory / "out/manifest.jsonl")
    return (*PROBEGEN, "transcribe", directory / "out", "--model", TINY), baseline


def prepare_mark(share: float, directory: Path) -> tuple[Command, Command]:
    corpus = write_corpus(share, directory / "corpus.jsonl")
    options = ("--key", write_seeded_key(0), "--out", directory / "out")
    baseline = (*PROGRAM, "copy_corpus", corpus, directory / "copy")
    return (*PROBEGEN, "mark", corpus, *options), baseline


def prepare_overlap(share: float, directory: Path) -> tuple[Command, Command]:
    test = write_corpus(share, directory / "test.jsonl", LIBRISPEECH)
    training = write_corpus(share, directory / "training.jsonl")
    command = (*PROBEGEN, "overlap", test, training, "--out", directory / "out")
    return command, (*PROGRAM, "compute_spectrograms", test, training)


def prepare_study(share: float, directory: Path) -> tuple[Command, Command]:
    corpus = write_corpus(share / 15, directory / "corpus.jsonl", LIBRISPEECH)
    options = ("--model", TINY, "--no-voices", "--language", "en", "--out", directory / "out")
    baseline = (*PROGRAM, "transcribe_manifest", directory / "out/manifest.jsonl")
    return (*PROBEGEN, "study", corpus, *options), baseline


def prepare_experiment(share: float, directory: Path) -> tuple[Command, Command]:
    command = (*PROGRAM, "run_experiment", write_corpus(share, directory / "corpus.jsonl"))
    return (*command, "probegen"), (*command, "jiwer")


def list_cases() -> list[Case]:
    wer, loop = "Whisper's normalizer and jiwer", "a plain `generate` loop"
    leaderboards = [f"{name}-leaderboard" for name in ("tedlium", "voxpopuli", "earnings22")]
    copy = "soundfile copy, normalized text"
    cases = [
        Case("error_rate", wer, partial(prepare_calls, "time_error_rate")),
        Case("judge", wer, partial(prepare_calls, "time_judge")),
        Case("score 24 systems", wer, partial(prepare_score, ["librispeech-test-clean"])),
        Case("score 21 vendors", wer, partial(prepare_score, ["earnings22-vendors"])),
        Case("score long calls", wer, partial(prepare_score, ["earnings21-calls"])),
        Case("score Mandarin", wer, partial(prepare_score, ["fleurs/zh"], language="zh")),
        Case("score 3 datasets", wer, partial(prepare_score, leaderboards)),
        Case("report", "jiwer's alignments, as text", prepare_report),
    ]
    for edit in SIGNAL_EDITS | SLOW_EDITS:
        is_aligned = edit in SLOW_EDITS and edit != "pitch"
        baseline = "a soundfile loop" + " with PocketSphinx" * is_aligned
        cases.append(Case(f"generate {edit}", baseline, partial(prepare_generate, edit)))
    return [
        *cases,
        Case(
            "generate gain, from FLAC",
            "a soundfile loop",
            partial(prepare_generate, "gain", source=LIBRISPEECH),
        ),
        Case("in-memory experiment", "soundfile, noise and jiwer", prepare_experiment),
        Case("mark", copy, prepare_mark),
        Case("export", copy, prepare_export),
        Case("overlap", "a spectrogram of each clip", prepare_overlap),
        Case("transcribe", loop, prepare_transcribe),
        Case("study", f"{loop} on its variants", prepare_study),
    ]


def measure_case(case: Case, share: float, round_count: int) -> list[ResourceUsage]:
    """Return the lowest usage of probegen and of the baseline."""
    rounds = []
    for _ in range(round_count):
        with tempfile.TemporaryDirectory() as name:
            commands = case.prepare(share, Path(name))
            rounds.append([measure_process(command, Path(name, "run")) for command in commands])
    return [min(usages) for usages in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    print("| Case | Baseline | Small | Large | CPU s, large | Large / small | Peak MB |")
    print("|---|---|---|---|---|---|---|")
    for case in list_cases():
        if any(pattern in case.name for pattern in arguments.patterns):
            usages = [measure_case(case, share, arguments.rounds) for share in SHARES.values()]
            ratios = [f"{ours.cpu_seconds / theirs.cpu_seconds:.2f}" for ours, theirs in usages]
            (small, _), (large, _) = usages
            growth = large.cpu_seconds / small.cpu_seconds
            figures = (f"{large.cpu_seconds:.1f}", f"{growth:.1f}", f"{large.peak_megabytes:.0f}")
            print("|", " | ".join([case.name, case.baseline, *ratios, *figures]), "|", flush=True)


if __name__ == "__main__":
    main()
