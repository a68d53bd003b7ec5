"""Converting the channel labels of STM files, CTM files and tables to channel indices."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from probegen.core.errors import InputError, Skip
from probegen.io.audio.decoders import get_decoder
from probegen.io.entries import Entry

_INDEX_BY_NAME = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}


def parse_channel_labels(labels: Collection[str]) -> dict[str, int]:
    """Return the index of each of `labels` that denotes a channel.

    Numbers start at 1, as in NIST's formats, unless `labels` contains 0, as in Lhotse's files.
    """
    numbers = {label: int(label) for label in labels if label.isdecimal() and len(label) < 3}
    first_number = min([1, *numbers.values()])
    indices = {label: number - first_number for label, number in numbers.items()}
    return indices | {x: _INDEX_BY_NAME[x.lower()] for x in labels if x.lower() in _INDEX_BY_NAME}


def count_channels(path: Path) -> int:
    """Return the channel count of `path`, or 0 if it is unreadable, which skips the clip later."""
    try:
        return get_decoder(path).channel_count
    except Skip:
        return 0


def apply_channel_column(entries: list[Entry], source: str) -> list[Entry]:
    """Return `entries` with the channel of each multichannel file set from the column `channel`."""
    cells = (e.metadata.get("channel") or e.metadata.get("channel_id", "") for e in entries)
    labels = [cell.removesuffix(".0") for cell in cells]  # pandas writes floats if a cell is empty
    channel_labels = parse_channel_labels(set(labels))
    selected_labels = {
        index: label
        for index, (entry, label) in enumerate(zip(entries, labels, strict=True))
        if entry.channel is None and label in channel_labels and count_channels(entry.path) > 1
    }
    if (used_labels := set(selected_labels.values())) in ({"1"}, {"2"}) and "0" not in labels:
        raise InputError(
            f"{source}: `channel` is {used_labels.pop()} for every multichannel file, which could "
            "be a count or an index from 0 or 1. Use `audio_channel`, where 0 is the first "
            "channel, or rename the column to mix the channels."
        )
    return [
        replace(entry, channel=channel_labels[selected_labels[index]])
        if index in selected_labels
        else entry
        for index, entry in enumerate(entries)
    ]
