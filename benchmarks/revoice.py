"""Measure the CPU time per accepted clone, the yield, the similarity and the peak memory.

One process clones LibriSpeech number clips in the same and in a fresh voice, with the default gate
and aligner. The cache holds only the stock voices' sample sentences, which are synthesized once.
The first clip of each speaker pays for loading the models and enrolling the speakers. The second
clip costs what each further clip of a corpus does.

    python benchmarks/revoice.py kokoro|piper [SPEAKERS]
"""

import os
import resource
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import DATA, RESULTS, list_number_clips, measure_cpu_time, read_jsonl, write_manifest

import probegen
from probegen.io.cache import Cache
from probegen.io.entries import Entry
from probegen.synthesis.cloner import _ENGLISH_SENTENCES
from probegen.synthesis.engine import SynthesisRequest
from probegen.synthesis.settings import VoiceSettings
from probegen.synthesis.stock import open_stock_engine

LIBRISPEECH = DATA / "librispeech" / "LibriSpeech"


def synthesize_sample_sentences(voices: dict, cache_directory: Path) -> None:
    """Fill `cache_directory` with the sample sentences, which RESULTS keeps between runs."""
    cache = Cache(RESULTS / f"revoice-{voices['source']}")
    stock = open_stock_engine(VoiceSettings(**voices), "en", cache)
    for voice in stock.voice_pair:
        for text in _ENGLISH_SENTENCES:
            stock.synthesize_text(SynthesisRequest(text), voice)
    cache.root.copy(cache_directory)


def measure_clones(entries: list[Entry], voices: dict, output_directory: Path) -> None:
    recipe = {
        "corpus": write_manifest(f"revoice-{output_directory.name}", entries),
        "probes": ["masked-number"],
        "pools": {"same": LIBRISPEECH / "test-clean", "fresh": LIBRISPEECH / "test-other"},
        "voices": voices,
        "conditions": {n: [{"revoice": {"speaker": n, "pool": n}}] for n in ("same", "fresh")},
    }
    with measure_cpu_time() as stopwatch:
        probegen.generate(recipe, output_directory)
    rows = read_jsonl(output_directory / "manifest.jsonl")
    records = [row["edits"][0] for row in rows if row["condition"] != "original"]
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # in KiB on Linux
    print(
        f"{output_directory.name} clips, of {np.mean([e.duration for e in entries]):.1f} s: "
        f"{len(records)} of {2 * len(entries)} clones accepted, "
        f"after {np.mean([record['attempts'] for record in records]):.2f} attempts; "
        f"similarity {np.mean([record['similarity'] for record in records]):.3f}; "
        f"{stopwatch.seconds / len(records):.1f} CPU s per accepted clone; "
        f"peak {peak_bytes / 1e9:.2f} GB",
        flush=True,
    )


def main(source: str, speaker_count: int = 10) -> None:
    entries_by_speaker = defaultdict(list)
    for entry in list_number_clips():
        if "test-clean" in entry.path.parts:
            entries_by_speaker[entry.speaker].append(entry)
    groups = [group for group in entries_by_speaker.values() if len(group) > 1][:speaker_count]
    voices = {"source": source, "files": DATA / "kokoro-voices"}
    with tempfile.TemporaryDirectory() as directory:
        synthesize_sample_sentences(voices, Path(directory, "cache"))
        # With one job, the synthesis runs in this process instead of a worker.
        os.environ.update(PROBEGEN_CACHE=str(Path(directory, "cache")), PROBEGEN_JOBS="1")
        for index, name in enumerate(("first", "second")):
            measure_clones([group[index] for group in groups], voices, Path(directory, name))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
