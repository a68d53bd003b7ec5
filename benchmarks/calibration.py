"""Measure the findings and run time of `calibrate` and `explain` on LibriSpeech with whisper-tiny.

python benchmarks/calibration.py CASE...

A case is MECHANISM:SEED, or MECHANISM:SEED:EPOCHS. With EPOCHS, `explain` is skipped, as are the
context edits of `memorized`.
"""

import sys
import time
from contextlib import nullcontext
from unittest.mock import patch

from common import LIBRISPEECH, RESULTS

import probegen
from probegen.tools.calibration import memorized

METRICS = ("masked_recovery", "accept_ref", "switch_rate:number", "wer")


def measure_calibration(mechanism: str, seed: str, epochs: str = "") -> None:
    start_time = time.perf_counter()
    output_directory = RESULTS / "-".join(filter(None, ["calibration", mechanism, seed, epochs]))
    options = {"plant": mechanism, "seed": int(seed), "epochs": int(epochs or 0) or None}
    with patch.object(memorized, "_MIN_CONTEXT_SPEAKERS", 10**6) if epochs else nullcontext():
        scores = probegen.calibrate(LIBRISPEECH, "openai/whisper-tiny", output_directory, **options)
    print(f"== {output_directory.name}: {(time.perf_counter() - start_time) / 60:.1f} minutes")
    for row in scores.models:
        print(f"  {row.model}: {row.finding} ({row.evidence}), WER {row.wer:.1%}")
    for model in ("planted", "untouched"):
        for metric in METRICS:
            rows = [
                row
                for row in scores.metrics
                if (row.model, row.metric) == (model, metric) and row.n
            ]
            print(
                f"  {model} {metric}:",
                "; ".join(f"{row.condition} {row.k:.0f}/{row.n}" for row in rows),
            )
    print(*scores.conclusions, sep="\n")
    if mechanism != "memorized" and not epochs:
        start_time = time.perf_counter()
        print(probegen.explain(output_directory, "planted"))
        print(f"explain: {(time.perf_counter() - start_time) / 60:.1f} minutes")


if __name__ == "__main__":
    for case in sys.argv[1:]:
        measure_calibration(*case.split(":"))
