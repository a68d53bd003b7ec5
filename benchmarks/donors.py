"""Measure the similarity check that rejects same-speaker donors if speaker ids are missing."""

import tempfile
from dataclasses import replace
from itertools import combinations

from common import DATA, read_jsonl, read_librispeech, write_manifest

import probegen
from probegen.edits.pools import MAX_VOICE_SIMILARITY
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.entries import Entry
from probegen.synthesis.similarity import compute_speaker_embedding


def measure_pair_acceptance(name: str, entries: list[Entry]) -> None:
    embeddings = [compute_speaker_embedding([entry.read_samples()], Cache()) for entry in entries]
    accepted: dict[bool, list[bool]] = {True: [], False: []}
    for i, j in combinations(range(len(entries)), 2):
        is_same_speaker = entries[i].speaker == entries[j].speaker
        accepted[is_same_speaker].append(embeddings[i] @ embeddings[j] < MAX_VOICE_SIMILARITY)
    same, other = (
        f"{sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.1%})"
        for flags in accepted.values()
    )
    print(f"{name}: accepts {same} same-speaker pairs and {other} different-speaker pairs")


def measure_donor_selection(name: str, entries: list[Entry]) -> None:
    """Count same-speaker donors, with `entries` alternating between the corpus and the pool."""
    speakers = {entry.id: entry.speaker for entry in entries}
    anonymous_entries = [replace(entry, speaker=None) for entry in entries]
    recipe = {
        "corpus": str(write_manifest("unnamed-corpus", anonymous_entries[::2])),
        "pools": {"p": str(write_manifest("unnamed-pool", anonymous_entries[1::2]))},
        "conditions": {"longer": [{"append": {"pool": "p"}}]},
    }
    with tempfile.TemporaryDirectory() as directory:
        rows = read_jsonl(probegen.generate(recipe, directory).directory / "manifest.jsonl")
    is_same_speaker = [
        any(speakers[donor["id"]] == speakers[row["source_id"]] for donor in step["donors"])
        for row in rows
        for step in row["edits"]
    ]
    print(
        f"{name}: {len(is_same_speaker)} of {len(anonymous_entries[::2])} clips have donors, "
        f"{sum(is_same_speaker)} from the same speaker"
    )


if __name__ == "__main__":
    accented = Corpus(path=DATA / "accented_numbers" / "manifest.jsonl").read_entries(Cache())
    for name, entries in {"LibriSpeech": read_librispeech(), "Common Voice": accented}.items():
        measure_pair_acceptance(name, entries)
        measure_donor_selection(name, sorted(entries, key=lambda entry: entry.speaker or "")[:112])
