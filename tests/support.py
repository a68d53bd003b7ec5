import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import soundfile

from probegen.core.transcript import AnnotatedTranscript
from probegen.probes.finder import TargetFinder

TESTS_DIRECTORY = Path(__file__).parent
TINY, WAV2VEC2 = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"
COMMAND = [sys.executable, "-m", "probegen"]


def get_scripted_model(function):
    return {"model": f"python:{TESTS_DIRECTORY / 'scripted.py'}:{function}", "name": function}


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_cases(name):
    return read_jsonl(TESTS_DIRECTORY / "cases" / f"{name}.jsonl")


def read_samples(directory, row):
    return soundfile.read(directory / row["audio_filepath"], dtype="int16")[0]


def read_clip_rows(manifest):
    """Return the rows of `manifest`, with audio paths joined to the manifest's directory."""
    return [
        row | {"audio_filepath": str(manifest.parent / row["audio_filepath"])}
        for row in read_jsonl(manifest)
    ]


def write_predictions(directory, model, get_hypothesis):
    """Write an external prediction file with `get_hypothesis(row)` for each manifest row."""
    manifest_rows = read_jsonl(directory / "manifest.jsonl")
    rows = [{"id": row["id"], "pred_text": get_hypothesis(row)} for row in manifest_rows]
    write_jsonl(directory / "predictions" / f"{model}.jsonl", rows)


def write_recipe(path, recipe):
    path.write_text(json.dumps(recipe, indent=1))
    return path


def run_cli(*arguments, cwd=None, env=None):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=os.environ | (env or {}), check=False
    )


def find_target_texts(probe, text, language="en", seed=0):
    """Return the benchmark text of each target that `probe` finds in `text`."""
    finder = TargetFinder([probe], {("", "a"): text}, language, seed)
    transcript = finder.add_targets("a", AnnotatedTranscript.from_reference(text, language))
    return [target.benchmark for target in transcript.targets]
