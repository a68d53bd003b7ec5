"""Detection of clips that a benchmark shares with its control, which would reduce the gap."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from probegen.core.errors import Skip
from probegen.io.entries import Entry
from probegen.io.predictions.shared_clips import reject_shared_ids
from probegen.pipeline.overlap.matcher import Match, Matcher
from probegen.text.tokens import Tokens

_MIN_SHARED_FRACTION = 0.5  # adjacent segments of one recording may overlap at their edges


def reject_shared_clips(
    benchmark: Sequence[Entry], control: Sequence[Entry], name: str, language: str
) -> None:
    """Raise `InputError` if `control` has a recording of `benchmark`, also an edited one.

    Another reading of the same sentence is allowed. Only clips that share a text or a file are
    decoded, so the check is fast.
    """
    text_matcher = Matcher(benchmark, language, ["text"])
    ids_by_key = defaultdict(list)
    for entry in benchmark:
        for key in _list_exact_keys(entry, language):
            ids_by_key[key].append(entry.id)
    candidates, benchmark_ids = [], set[str]()
    for entry in control:
        ids = [match.test_id for match in text_matcher.match_entry(entry).matches]
        keys = ids_by_key.keys() & _list_exact_keys(entry, language)
        if ids or keys:
            candidates.append(entry)
            benchmark_ids.update(ids, *(ids_by_key[key] for key in keys))
    entries = {entry.id: entry for entry in benchmark if entry.id in benchmark_ids}
    audio_matcher = Matcher(list(entries.values()), language, ["audio"])
    shared_ids = [
        entry.id
        for entry in candidates
        if any(
            _covers_clip(match, entries[match.test_id], entry)
            for match in audio_matcher.match_entry(entry).matches
        )
    ]
    reject_shared_ids(shared_ids, name)


def _list_exact_keys(entry: Entry, language: str) -> list[tuple[str, ...]]:
    """Return keys for the text, which may be too short for the text index, and the audio."""
    keys = [tuple(Tokens(entry.text or "", language).keys)]
    with suppress(Skip):
        keys.append((str(entry.get_audio_key()),))
    return list(filter(None, keys))


def _covers_clip(match: Match, first: Entry, second: Entry) -> bool:
    start, end = match.test_span
    return end - start >= _MIN_SHARED_FRACTION * min(first.read_duration(), second.read_duration())
