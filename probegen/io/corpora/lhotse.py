"""A reader for Lhotse's cuts, and for its separate supervisions and recordings manifests."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from probegen.core.errors import InputError, Skip
from probegen.io.corpora.discovery import resolve_audio_path
from probegen.io.corpora.kaldi import parse_decode_command
from probegen.io.entries import AUDIO_COLUMNS, Entry
from probegen.io.tables import MAX_SECONDS, TableRow, read_rows

type _Record = dict[str, Any]

_MANIFEST_NAME = re.compile(
    r"(?P<prefix>(?:.*[_.-])?)(?P<kind>supervisions|recordings|cuts)"
    r"(?P<suffix>(?:[_.-](?P<split>.+))?\.jsonl?(?:\.gz)?)"
)
_CUT_TOLERANCE_SECONDS = 0.01


def find_manifests(paths: Iterable[Path]) -> list[Path]:
    """Return the supervisions in `paths` that have a recordings manifest, or else the cuts."""
    kinds = {
        path: match["kind"] for path in paths if (match := _MANIFEST_NAME.fullmatch(path.name))
    }
    supervisions = [path for path in kinds if kinds[path] == "supervisions"]
    paired = [path for path in supervisions if find_manifest(path, "recordings")]
    return paired or [path for path in kinds if kinds[path] == "cuts"]


def find_manifest(path: Path, kind: str) -> Path | None:
    """Return the manifest of `kind` that has the same corpus and split as the manifest `path`."""
    match = _MANIFEST_NAME.fullmatch(path.name)
    sibling = match and path.with_name(match["prefix"] + kind + match["suffix"])
    return sibling if sibling and sibling.is_file() else None


def get_manifest_kind(row: TableRow) -> str | None:
    """Return the kind of Lhotse manifest that `row` belongs to, or None for another table."""
    if "supervisions" in row.cells or "tracks" in row.cells:
        return "cuts"
    if row.find_column(AUDIO_COLUMNS):
        return None
    if {"sources", "sampling_rate"} <= row.cells.keys():
        return "recordings"
    return "supervisions" if {"recording_id", "start", "duration"} <= row.cells.keys() else None


def read_cut_entries(row: TableRow) -> Iterator[Entry]:
    """Yield one entry for each supervision of the cut in `row`."""
    cut = row.cells
    with _validate_structure(row, "cut"):
        supervisions = cut.get("supervisions") or [{"start": 0, "duration": cut.get("duration")}]
        for supervision in supervisions:
            clip_id = cut["id"] if len(supervisions) == 1 else f"{cut['id']}_{supervision['id']}"
            yield _build_entry(str(clip_id), supervision, cut, row.path.parent)


def read_supervision_entries(path: Path) -> Iterator[Entry]:
    """Yield the supervisions for `path`, which is a supervisions or a recordings manifest."""
    paths = [find_manifest(path, kind) for kind in ("supervisions", "recordings")]
    supervisions_path, recordings_path = paths
    if not (supervisions_path and recordings_path):
        raise InputError(
            f"{path} is one of Lhotse's separate manifests. Expected both in its directory, with "
            "names that differ only in `supervisions` and `recordings`."
        )
    recordings = {row.get_label("id"): row.cells for row in read_rows(recordings_path)}
    split = (match := _MANIFEST_NAME.fullmatch(path.name)) and match["split"]
    for row in read_rows(supervisions_path):
        recording = recordings.get(recording_id := row.get_label("recording_id"))
        with _validate_structure(row, "supervision"):
            cut = {"recording": recording, "channel": row.cells.get("channel", 0)}
            entry = _build_entry(str(row.cells["id"]), row.cells, cut, path.parent)
        if recording is None:
            entry = replace(entry, skip_reason=f"{recordings_path.name} has no '{recording_id}'")
        yield replace(entry, metadata={"split": split} | entry.metadata) if split else entry


@contextmanager
def _validate_structure(row: TableRow, kind: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise InputError(f"{row.location}: not a Lhotse {kind} ({error!r}).") from None


def _build_entry(clip_id: str, supervision: _Record, cut: _Record, directory: Path) -> Entry:
    start, duration = float(supervision["start"]), supervision["duration"]
    offset, text = cut.get("start", 0) + max(0.0, start), supervision.get("text")
    if not (0 <= offset < MAX_SECONDS and abs(start) + abs(duration or 0) < MAX_SECONDS):
        raise ValueError("`start` or `duration` is out of range")
    if not isinstance(text, str | None):
        raise TypeError("`text` is not a string")
    speaker = None if supervision.get("speaker") is None else str(supervision["speaker"])
    custom = {**(supervision.get("custom") or {}), "gender": supervision.get("gender")}
    metadata = {k: str(v) for k, v in custom.items() if isinstance(v, str | int | float)}
    entry = Entry(clip_id, directory, text, speaker, metadata=metadata)
    entry = entry.select_segment(offset, None if duration is None else float(duration))
    try:
        entry = _resolve_audio(entry, supervision, cut, directory)
        if (
            max(-start, start + duration - cut.get("duration", MAX_SECONDS))
            >= _CUT_TOLERANCE_SECONDS
        ):
            raise Skip("the supervision extends outside its cut")
    except Skip as skip:
        return replace(entry, skip_reason=str(skip))
    return entry


def _resolve_audio(entry: Entry, supervision: _Record, cut: _Record, directory: Path) -> Entry:
    """Return `entry` with the file and the channel of `supervision`.

    A supervision on all channels of one file is their mix. Otherwise its first channel is used.
    """
    recording = cut.get("recording")
    if not recording or recording.get("transforms"):
        raise Skip("the cut is mixed, transformed or has no recording; save its audio")
    cut_channels = _list_channels(cut.get("channel", 0))
    channels = _list_channels(supervision.get("channel", cut_channels))
    if not (channels := [channel for channel in channels if channel in cut_channels]):
        raise Skip(f"the supervision is not on the cut's channels, {cut_channels}")
    source, *_ = [source for source in recording["sources"] if channels[0] in source["channels"]]
    index = source["channels"].index(channels[0])
    if source["type"] == "command":
        path, command_channel = parse_decode_command(source["source"], directory)
        index = index if command_channel is None else command_channel
    elif source["type"] == "file":
        path = resolve_audio_path(source["source"], directory)
    else:
        raise Skip(f"the cut's source type is '{source['type']}'; expected 'file'")
    is_mix = len(source["channels"]) > 1 and set(source["channels"]) <= set(channels)
    return replace(
        entry,
        path=path,
        channel=None if is_mix else index,
        recording_ids=(str(recording.get("id", "")),),
        recording_channel=None if is_mix else channels[0],
    )


def _list_channels(channels: Any) -> list[int]:
    return list(dict.fromkeys(map(int, channels if isinstance(channels, list) else [channels])))
