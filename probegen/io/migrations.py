"""Upgrades of the data that earlier releases stored. No other module handles an older format."""

from pathlib import Path
from typing import Any

type Row = dict[str, Any]

_SCORE_FILES = [
    *("verdicts.jsonl", "metrics.csv", "contrasts.csv", "errors.csv", "breakdown.csv"),
    *("spelling.csv", "report.html"),
]
_FILES_BY_KIND = {"probe set": ["skipped.jsonl", *_SCORE_FILES], "scores": _SCORE_FILES}


def migrate_metadata(metadata: Row, directory: Path) -> Row:
    return _add_uncertain_count(_add_file_digests(metadata, directory))


def _add_uncertain_count(metadata: Row) -> Row:
    """Count every voted reference error as uncertain, if `metadata` lacks that count."""
    if not (counts := metadata.get("reference_errors")):
        return metadata
    is_corrected = metadata.get("recipe", {}).get("corrected")
    is_voted = not is_corrected or metadata.get("panel", {}).get("voters")
    uncertain_count = counts["errors"] if is_voted else 0
    return metadata | {"reference_errors": {"uncertain": uncertain_count} | counts}


def _add_file_digests(metadata: Row, directory: Path) -> Row:
    """Upgrade a `run.json` without a `digest`, which lists only some of the directory's files.

    Edits to the unlisted files cannot be detected, so they are archived when they are replaced.
    """
    if "digest" in metadata:
        return metadata
    names = _FILES_BY_KIND.get(metadata["kind"], [])
    digests = {"manifest.jsonl": [metadata["manifest"]]} if "manifest" in metadata else {}
    if metadata["kind"] == "probe set" and not digests:
        names = ["manifest.jsonl", *names]
    unverified = [name for name in names if (directory / name).is_file()]
    return metadata | {"written": digests | metadata["written"], "unverified": unverified}


def migrate_manifest_row(row: Row) -> Row:
    """Add the missing `maskable` flag to the masked probes' targets in `row`, in place."""
    if transcript := row.get("script"):
        for target in (*transcript.get("targets", ()), transcript.get("focus")):
            if target and target.get("probe", "").startswith("masked-"):
                target.setdefault("maskable", True)
    return row


def migrate_verdict_row(row: Row) -> Row:
    """Use the target's id as `case` in a row of `verdicts.jsonl` that has no case number."""
    return row if "case" in row else row | {"case": row["target"]}


def migrate_example_row(row: Row) -> Row:
    """Add `corpus` and `source_id` to a row of `examples.jsonl` that has only an `id`."""
    return {"corpus": "", "source_id": row["id"]} | row


def migrate_model_row(row: Row) -> Row:
    """Add the columns that a row of `models.csv` lacks, with empty cells."""
    return {"strict_cer": "", "mean_wer": ""} | row
