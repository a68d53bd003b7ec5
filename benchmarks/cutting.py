"""Measure `corpus cut` on an untranscribed plenary, and on LibriSpeech with an inexact transcript.

The LibriSpeech recording cycles through the clips for one hour, with 0.4 s gaps. Its transcript has
a heading, an unspoken passage after every 25th clip, and one word in 200 deleted or substituted. An
output clip is correct if its text is a contiguous part of the text of the overlapping source clips.
"""

import resource
from itertools import cycle
from typing import NamedTuple

import numpy as np
import soundfile
from common import DATA, RESULTS, read_jsonl, read_librispeech

import probegen
from probegen.text.tokens import Tokens

MODEL = "openai/whisper-tiny"
UNSPOKEN_PASSAGE = "(Applause. The sitting was suspended for a short while and then resumed.)"


class SourceSegment(NamedTuple):
    start: float
    end: float
    text: str


def write_long_recording() -> list[SourceSegment]:
    """Write hour.flac and its inexact transcript, and return the source segments."""
    rng = np.random.default_rng(0)
    segments, lines, start = [], ["Verbatim report of proceedings"], 0.0
    with soundfile.SoundFile(RESULTS / "hour.flac", "w", 16000, 1) as file:
        for index, entry in enumerate(cycle(read_librispeech())):
            gap = rng.integers(-8, 9, 6400).astype(np.int16)
            samples = np.concatenate([entry.read_samples(), gap])
            file.write(samples)
            end = start + len(samples) / 16000
            segments.append(SourceSegment(start, end, entry.text))
            words = [
                rng.choice(["", "house"]) if rng.random() < 0.005 else word
                for word in entry.text.lower().split()
            ]
            lines.append(" ".join(words).strip().capitalize() + ".")
            if index % 25 == 24:
                lines.append(UNSPOKEN_PASSAGE)
            if end >= 3600:
                break
            start = end
    (RESULTS / "hour.txt").write_text("\n".join(lines))
    return segments


def normalize_text(text: str) -> str:
    return " " + " ".join(Tokens(text, "en").keys) + " "


def is_text_correct(text: str, start: float, end: float, segments: list[SourceSegment]) -> bool:
    overlapping = [s.text for s in segments if s.start < end and start < s.end]
    contained = [s.text for s in segments if start <= s.start + 0.2 and s.end - 0.6 <= end]
    normalized = normalize_text(text)
    return normalized in normalize_text(" . ".join(overlapping)) and all(
        normalize_text(segment_text) in normalized for segment_text in contained
    )


if __name__ == "__main__":
    RESULTS.mkdir(parents=True, exist_ok=True)
    manifest = probegen.corpus.cut(DATA / "voxpopuli_session", RESULTS / "cut-plenary", model=MODEL)
    rows = read_jsonl(manifest)
    print(f"plenary: {len(rows)} clips, {sum(row['duration'] for row in rows):.0f} of 699 s")
    segments = write_long_recording()
    total_seconds = segments[-1].end
    rows = read_jsonl(probegen.corpus.cut(RESULTS / "hour.flac", RESULTS / "cut-hour", model=MODEL))
    correct_seconds = 0.0
    next_starts = [*(row["recording_start"] for row in rows[1:]), total_seconds]
    for row, next_start in zip(rows, next_starts, strict=True):
        start, end = row["recording_start"], row["recording_start"] + row["duration"]
        if is_text_correct(row["text"], start, end, segments):
            correct_seconds += min(next_start, end + 2) - start  # includes the trimmed pause
    coverage = sum(row["duration"] for row in rows) / total_seconds
    print(
        f"hour: {len(rows)} clips cover {coverage:.1%} of the audio; "
        f"{correct_seconds / total_seconds:.1%} has the correct text"
    )
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"peak memory of this process: {peak_megabytes:.0f} MB")
