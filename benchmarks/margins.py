"""Measure how often a non-inferiority test passes a model that is worse by exactly the margin."""

import tempfile
from itertools import permutations

import numpy as np
from common import DATA

import probegen
from probegen.stats.differences import compute_differences
from probegen.stats.intervals import ALPHA

MODELS = [f"whisper-{size}" for size in ("large-v3", "large-v3-v20240930", "medium", "small")]
MODELS += ["parakeet-tdt-0.6b-v2", "parakeet-tdt-0.6b-v3"]
RESAMPLE_COUNT = 500


def compute_false_pass_rate(pair, unit: str, size: int, rng: np.random.Generator) -> float:
    """Resample `size` speakers or clips, and test at the margin of the pair's true difference."""
    labels = pair[0].cluster if unit == "speakers" else pair[0].source
    clusters = np.unique(labels, return_inverse=True)[1]
    k = np.array([np.bincount(clusters, rows.k) for rows in pair])
    n = np.array([np.bincount(clusters, rows.n) for rows in pair])
    margin = (k[0].sum() - k[1].sum()) / n[0].sum()
    indices = rng.integers(k.shape[1], size=(RESAMPLE_COUNT, size))
    samples = (counts[:, indices].transpose(1, 0, 2) for counts in (k, n))
    result = compute_differences(np.array([1, -1]), *samples, "rate", margin)
    return float(np.mean((result.p < ALPHA) & (result.value < margin)))


if __name__ == "__main__":
    paths = [DATA / f"predictions/librispeech-test-clean/{model}.jsonl.gz" for model in MODELS]
    with tempfile.TemporaryDirectory() as directory:
        observations = probegen.score(paths, directory, report=False).observations
    all_rows = [observations.get_rows(model, "original", "wer") for model in MODELS]
    rng = np.random.default_rng(0)
    for unit, size in (("speakers", 40), ("speakers", 10), ("clips", 2620), ("clips", 100)):
        rates = [compute_false_pass_rate(p, unit, size, rng) for p in permutations(all_rows, 2)]
        print(f"{size} {unit}: mean {np.mean(rates):.1%}, worst pair {max(rates):.0%}")
