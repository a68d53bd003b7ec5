"""The inputs of `speed.py`. `share` is the fraction of a data set that an input contains."""

from operator import itemgetter
from pathlib import Path

from common import DATA
from speed_programs import read_rows

from probegen.io.tables import write_jsonl

PREDICTIONS = DATA / "predictions"
AUDIO_MANIFEST = DATA / "librispeech_more" / "manifest.jsonl"  # 400 clips, 45 minutes


def select_share(items: list, share: float) -> list:
    """Return evenly spaced `items`, so that every share has clips of about the same lengths."""
    return items[:: round(1 / share)]


def write_predictions(source: str, share: float, directory: Path) -> Path:
    """Write a `share` of the clips of each model in the prediction set `source`."""
    for path in (PREDICTIONS / source).glob("*.jsonl*"):
        rows = read_rows(path)
        rows.sort(key=itemgetter("audio_filepath" if "audio_filepath" in rows[0] else "id"))
        write_jsonl(directory / path.name.removesuffix(".gz"), select_share(rows, share))
    return directory


def write_corpus(share: float, path: Path, source: Path = AUDIO_MANIFEST) -> Path:
    rows = [
        {
            "audio_filepath": str(source.parent / row["audio_filepath"]),
            "text": row["text"],
            "speaker": row["speaker"],
        }
        for row in select_share(read_rows(source), share)
    ]
    write_jsonl(path, rows)
    return path
