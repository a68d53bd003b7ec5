"""Recall, false matches, speed and memory of `probegen overlap`.

The constants were chosen on the even LibriSpeech speakers, Spanish, the German voice and the
references of AMI, Earnings-22 and VoxPopuli. This script measures on other speakers and texts.

Usage: python benchmarks/overlap.py [audio] [text] [scale]
"""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from itertools import cycle, islice

import numpy as np
import soundfile
from common import DATA, RESULTS, read_jsonl
from planted_leaks import DISTORTIONS, RATE, add_noise, synthesize_music

import probegen
from probegen.io.audio.files import read_audio
from probegen.io.audio.levels import to_float, to_pcm
from probegen.io.cache import Cache
from probegen.io.streaming import stream_rows
from probegen.io.tables import write_jsonl
from probegen.languages.words import is_unspaced

DIRECTORY = RESULTS / "overlap"
AUDIO_SETS = {
    "LibriSpeech, odd speakers": ("librispeech", "librispeech_more"),
    "accented English and French": ("accented_numbers", "languages/fr"),
    "German and Mandarin": ("languages/de", "languages/zh", "languages/zh-numbers"),
}
LEAKS_PER_KIND = 34  # in each set
MUSIC_CLIPS = 10


def read_rows(*names):
    return [
        row | {"audio_filepath": str(DATA / name / row["audio_filepath"])}
        for name in names
        for row in read_jsonl(DATA / name / "manifest.jsonl")
    ]


def read_signal(row):
    return to_float(read_audio(DIRECTORY / row["audio_filepath"]))


def write_clip(clip_id, *parts):
    soundfile.write(path := DIRECTORY / f"{clip_id}.wav", to_pcm(np.concatenate(parts)), RATE)
    return {"id": clip_id, "audio_filepath": str(path)}


def search(test_rows, train_rows, kind):
    write_jsonl(DIRECTORY / "test.jsonl", test_rows)
    write_jsonl(DIRECTORY / "train.jsonl", train_rows)
    result = probegen.overlap(
        DIRECTORY / "test.jsonl", DIRECTORY / "train.jsonl", DIRECTORY / "out"
    )
    return {(m["test_id"], m["train_id"]) for m in result.matches if m["kind"] == kind}


def measure_audio():
    """Plant each leak between two parts of other clips, at a random offset."""
    rng, found_counts = np.random.default_rng(1), Counter()
    for set_name, names in AUDIO_SETS.items():
        rows = [r for r in read_rows(*names) if not re.fullmatch(r"\d*[02468]", r["speaker"])]
        rows = [{"id": row["id"], "audio_filepath": row["audio_filepath"]} for row in rows]
        test_rows, other_rows = rows[::2], rows[1::2]
        selection = rng.permutation(len(test_rows))[:LEAKS_PER_KIND]
        signals = {test_rows[index]["id"]: read_signal(test_rows[index]) for index in selection}
        fillers = [read_signal(row) for row in other_rows[:30]]
        planted_rows, kinds = [], {}
        for kind, distort in DISTORTIONS.items():
            for test_id, signal in signals.items():
                before, after = (fillers[index] for index in rng.integers(len(fillers), size=2))
                parts = before[-rng.integers(RATE, 2 * RATE) :], distort(signal, rng), after[:RATE]
                planted_rows.append(write_clip(f"leak-{len(planted_rows)}", *parts))
                kinds[test_id, planted_rows[-1]["id"]] = kind
        for index in range(MUSIC_CLIPS):  # different speech after, or over, the same music
            music = synthesize_music(rng, 4)
            for side, side_rows, signal in (
                ("test", test_rows, read_signal(other_rows.pop())),
                ("train", planted_rows, fillers[index]),
            ):
                parts = (music, signal) if index % 2 else (add_noise(signal, rng, 10, music),)
                side_rows.append(write_clip(f"music-{side}-{index}", *parts))
            copy_row = test_rows[-1] | {"id": f"music-copy-{index}"}
            planted_rows.append(write_clip(copy_row["id"], fillers[0], read_signal(copy_row)))
            kinds[test_rows[-1]["id"], copy_row["id"]] = "test clip with music"
        pairs = search(test_rows, other_rows + planted_rows, "audio")
        found_counts.update(kinds[pair] for pair in pairs & kinds.keys())
        print(f"{set_name}: {len(test_rows)} test clips, {len(other_rows)} other clips")
        print("  false matches:", sorted(pairs - kinds.keys()))
        print("  missed:", sorted((pair[0], kinds[pair]) for pair in kinds.keys() - pairs))
    for kind, count in Counter(kinds.values()).items():
        print(f"{kind}: {found_counts[kind]} of {count * len(AUDIO_SETS)}")


def change_word(text, rng):
    if is_unspaced(text):
        start = rng.integers(len(text) - 2)
        return f"{text[:start]}橘子{text[start + 2 :]}"
    words = text.split()
    words[rng.integers(len(words))] = "pelican"
    return " ".join(words)


def measure_text():
    """Plant each sentence between two others, in upper case. Sentences have 8 words or more."""
    rng, predictions = np.random.default_rng(1), DATA / "predictions"
    directories = ["librispeech-test-clean", "tedlium-leaderboard"]
    for name in [*directories, *(f"fleurs/{code}" for code in "de fr ja ru th zh".split())]:
        path = max((predictions / name).glob("*.jsonl.gz"))
        texts = list(dict.fromkeys(row.entry.text for row in stream_rows(path, Cache())))
        test_rows = [{"id": str(index), "text": text} for index, text in enumerate(texts[::2])]
        other_texts = texts[1::2]
        long_rows = [r for r in test_rows if is_unspaced(r["text"]) or len(r["text"].split()) >= 8]
        train_rows = [{"id": f"other-{i}", "text": text} for i, text in enumerate(other_texts)]
        for row in long_rows:
            for kind, text in (("whole", row["text"]), ("changed", change_word(row["text"], rng))):
                before, after = (other_texts[i] for i in rng.integers(len(other_texts), size=2))
                train_text = f"{before} {text.upper()} {after}"
                train_rows.append({"id": f"{kind}-{row['id']}", "text": train_text})
        pairs = search(test_rows, train_rows, "text")
        recalls = {
            kind: sum((row["id"], f"{kind}-{row['id']}") in pairs for row in long_rows)
            for kind in ("whole", "changed")
        }
        print(f"{name}: {recalls} of {len(long_rows)}; matches among {len(other_texts)} others:")
        for test_id, train_id in sorted(pairs):
            if train_id.startswith("other"):
                print("  ", texts[2 * int(test_id)], "|", other_texts[int(train_id[6:])])


def measure_scale():
    """Run the CLI on one core, with FLAC training rows that repeat other LibriSpeech clips."""
    rows = read_rows("librispeech")
    write_jsonl(DIRECTORY / "test.jsonl", rows[::2])
    for row_count in (400, 4000):
        repeated_rows = enumerate(islice(cycle(rows[1::2]), row_count))
        train_rows = [row | {"id": str(index)} for index, row in repeated_rows]
        write_jsonl(DIRECTORY / "train.jsonl", train_rows)
        command = [sys.executable, "-m", "probegen", "overlap", "test.jsonl", "train.jsonl"]
        environment = os.environ | {"PROBEGEN_JOBS": "1", "PROBEGEN_CACHE": f"cache-{row_count}"}
        process = subprocess.Popen(
            [*command, "--out", "out"], cwd=DIRECTORY, env=environment, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = sum(row["duration"] for row in train_rows)
        print(
            f"{seconds / 3600:.1f} h: {seconds / (usage.ru_utime + usage.ru_stime):.0f} times real "
            f"time with start-up, peak {usage.ru_maxrss / 1024:.0f} MiB, status {status}"
        )


if __name__ == "__main__":
    shutil.rmtree(DIRECTORY, ignore_errors=True)
    DIRECTORY.mkdir(parents=True)
    os.environ["PROBEGEN_CACHE"] = str(DIRECTORY / "cache")
    # A child process inherits the peak memory of its parent, so `scale` is first.
    measurements = {"scale": measure_scale, "text": measure_text, "audio": measure_audio}
    for name, measure in measurements.items():
        if name in (sys.argv[1:] or [name]):
            measure()
