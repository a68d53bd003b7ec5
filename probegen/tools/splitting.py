"""`corpus split`: create a held-out split, and audit a split for overlap."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from probegen.core.digests import compute_digest
from probegen.core.errors import InputError, format_count, format_names, format_suggestion
from probegen.core.progress import track_progress
from probegen.core.validation import validate_arguments
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus, parse_recording_dates
from probegen.io.corpora.dates import parse_dates
from probegen.io.entries import DATE_COLUMNS, SPEAKER_COLUMNS, Entry
from probegen.io.results import ResultDirectory
from probegen.io.speakers import get_speaker_key
from probegen.io.tables import encode_jsonl, normalize_column_name
from probegen.pipeline.overlap.matcher import Matcher, detect_test_language


class OverlapPair(NamedTuple):
    kind: str  # "speaker", "text" or "audio"
    first: str
    second: str


@dataclass(frozen=True)
class Overlap:
    """The speakers, texts and audio that two sets of clips share."""

    sizes: tuple[int, int]
    pairs: list[OverlapPair]
    unknown_speaker_count: int
    unreadable_count: int

    def get_shared_ids(self, kind: str) -> set[str]:
        """Return the second set's speaker names or clip ids in the pairs of the given `kind`."""
        return {pair.second for pair in self.pairs if pair.kind == kind}

    def __str__(self) -> str:
        lines = [f"The two sets have {self.sizes[0]} and {self.sizes[1]} clips."]
        for kind, noun in (("speaker", "speakers"), ("text", "texts"), ("audio", "audio clips")):
            ids = self.get_shared_ids(kind)
            lines.append(f"Shared {noun}: {len(ids)}" + (f" ({format_names(ids)})" if ids else ""))
        if self.unknown_speaker_count:
            lines.append(f"Clips that name no speaker to check: {self.unknown_speaker_count}")
        if self.unreadable_count:
            lines.append(f"Clips whose audio could not be read or checked: {self.unreadable_count}")
        return "\n".join(lines)


def split(
    corpus: Path | str,
    out: Path | str | None = None,
    *,
    by: str = "speaker",
    held_out: float = 0.2,
    after: str | None = None,
    against: Path | str | None = None,
    seed: int = 0,
) -> Overlap:
    """Write `train.jsonl` and `held-out.jsonl`, and find the overlap between them.

    Args:
        corpus: A manifest or a directory.
        out: The output directory. It is optional with `against`.
        by: The column whose groups stay together. "date" holds out the latest clips.
        held_out: The share of clips to hold out.
        after: A date. If given, all later clips are held out.
        against: A second corpus. If given, the two corpora are only audited.
        seed: The seed for the order of the groups.

    Returns:
        The speakers, texts and audio that the two parts share.

    Raises:
        InputError: `out` is missing, a clip has no value for `by`, or one part would be empty.
    """
    cache, column = Cache(), normalize_column_name(by)
    entries = validate_arguments(Corpus, corpus).read_entries(cache)
    if against:
        first, second = entries, validate_arguments(Corpus, against).read_entries(cache)
    elif out is None:
        raise InputError("Specify --out DIR to create a split, or --against CORPUS to audit one.")
    else:
        if after or column in DATE_COLUMNS:
            held_out_ids = _select_latest_clips(entries, str(corpus), after, held_out)
        else:
            held_out_ids = _select_groups(entries, column, held_out, seed)
        first = [entry for entry in entries if entry.id not in held_out_ids]
        second = [entry for entry in entries if entry.id in held_out_ids]
        if not (first and second):
            raise InputError(
                f"Splitting by {'date' if after else by} gives {len(first)} training and "
                f"{len(second)} held-out clips: expected at least one of each."
            )
    overlap = _audit_split(first, second)
    if out:
        directory = ResultDirectory(out)
        files = {"overlap.jsonl": encode_jsonl(pair._asdict() for pair in overlap.pairs)}
        if not against:
            files["train.jsonl"] = _encode_manifest(first, directory.path)
            files["held-out.jsonl"] = _encode_manifest(second, directory.path)
        with directory.open_for_writing("split audit" if against else "split"):
            directory.start_run(by=by, held_out=held_out, after=after, seed=seed)
            directory.write_files(files)
    return overlap


def _audit_split(first: Sequence[Entry], second: Sequence[Entry]) -> Overlap:
    first_speakers, second_speakers = _index_speakers(first), _index_speakers(second)
    pairs = [
        OverlapPair("speaker", first_speakers[key], second_speakers[key])
        for key in sorted(first_speakers.keys() & second_speakers.keys())
    ]
    matcher = Matcher(second, detect_test_language([*second, *first]))
    unreadable_count = len(second) - matcher.audio_count
    for entry in track_progress(first, "Searching", len(first)):
        result = matcher.match_entry(entry)
        pairs += [OverlapPair(match.kind, entry.id, match.test_id) for match in result.matches]
        unreadable_count += not result.seconds
    unknown_speaker_count = sum(entry.speaker is None for entry in (*first, *second))
    return Overlap((len(first), len(second)), pairs, unknown_speaker_count, unreadable_count)


def _index_speakers(entries: Sequence[Entry]) -> dict[str, str]:
    names = (name for entry in entries for name in (entry.speaker or "").split("+") if name)
    return {get_speaker_key(name): name for name in names}


def _select_latest_clips(
    entries: Sequence[Entry], corpus_name: str, after: str | None, share: float
) -> set[str]:
    """Return the ids of the `entries` later than `after`, or else of about the latest `share`."""
    dates = parse_recording_dates(entries, corpus_name)
    if after:
        cutoff = parse_dates([after])[after]
    else:
        quantile, latest = sorted(dates)[max(0, round(len(dates) * (1 - share)) - 1)], max(dates)
        cutoff = max((d for d in dates if d <= quantile and d < latest), default=quantile)
    return {entry.id for entry, date in zip(entries, dates, strict=True) if date > cutoff}


def _select_groups(entries: Sequence[Entry], column: str, share: float, seed: int) -> set[str]:
    """Return the ids of whole groups of `column` that add up to about `share` of `entries`."""
    groups = defaultdict(list)
    for entry in entries:
        cells = entry.metadata | dict.fromkeys(SPEAKER_COLUMNS, entry.speaker or "")
        cells["id"] = entry.id
        groups[cells.get(column, "").casefold()].append(entry.id)
    if blank_ids := groups.get(""):
        hint = format_suggestion(column, ["id", *entries[0].metadata]) if len(groups) == 1 else ""
        clips = f"{format_count(len(blank_ids), 'clip')} ({format_names(blank_ids)})"
        raise InputError(f"The --by column '{column}' has no value for {clips}. {hint}".strip())
    selected_ids = set[str]()
    for value in sorted(groups, key=lambda value: compute_digest(seed, value)):
        if len(selected_ids) + len(groups[value]) / 2 < share * len(entries):
            selected_ids.update(groups[value])
    smallest_group = min(groups.values(), key=len)
    return selected_ids or set(smallest_group)


def _encode_manifest(entries: Sequence[Entry], directory: Path) -> bytes:
    """Return `entries` as JSONL, with audio paths relative to `directory`."""
    rows = []
    for entry in entries:
        audio_path = Path(os.path.relpath(entry.path.resolve(), directory.resolve()))
        rows.append(entry.to_manifest_row(audio_path.as_posix()))
    return encode_jsonl(rows)
