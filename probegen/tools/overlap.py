"""`overlap`: find the audio and the sentences of a test set in a training set."""

import json
import logging
import os
import pickle
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from probegen.core.digests import compute_digest, get_file_state
from probegen.core.errors import InputError, WorkError, format_count, format_names
from probegen.core.progress import console, track_progress
from probegen.io.atomic import open_atomic
from probegen.io.audio.decoders import DECODER_VERSION
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import disambiguate_ids
from probegen.io.entries import Entry
from probegen.io.results import ResultDirectory
from probegen.io.streaming import CorpusRow, stream_rows
from probegen.languages import parse_language_code
from probegen.pipeline.executors import Executor, WorkerStateFactory
from probegen.pipeline.overlap.matcher import (
    MATCHER_VERSION,
    Match,
    Matcher,
    MatchResult,
    declares_audio,
    detect_test_language,
)
from probegen.pipeline.resume import open_executor

log = logging.getLogger("probegen")

OVERLAP_FILE, CLEAN_FILE, UNCHECKED_FILE = "overlap.jsonl", "clean.jsonl", "unchecked.jsonl"
_FILES_BY_STATUS = {"overlapping": OVERLAP_FILE, "clean": CLEAN_FILE, "unchecked": UNCHECKED_FILE}
_CACHE_STAGE = "overlap"
# A batch is the unit of work and of resuming. It takes about a second.
_BATCH_AUDIO_SECONDS, _BATCH_CHARACTERS, _BATCH_ROWS = 1000, 300_000, 2000
_BYTES_PER_AUDIO_SECOND = 16_000  # an estimate, for rows without a duration
_LOG_INTERVAL_SECONDS = 30
_MAX_UNCHECKED_SHARE = 0.5

type _PathArgument = Path | str


@dataclass(repr=False)
class OverlapResult:
    """The totals of `overlap`. The rows are in the files of `directory`.

    Attributes:
        test_ids: The ids of the test clips that were found, by kind: "audio" and "text".
        row_counts: The number of training rows that are "overlapping", "clean" and "unchecked".
        audio_seconds: The duration of the training audio that was searched.
        notes: What could not be compared.
    """

    directory: Path
    test_count: int
    test_ids: dict[str, set[str]] = field(default_factory=lambda: {"audio": set(), "text": set()})
    row_counts: Counter[str] = field(default_factory=Counter)
    audio_seconds: float = 0
    notes: list[str] = field(default_factory=list)

    @property
    def has_overlap(self) -> bool:
        return any(self.test_ids.values())

    @property
    def matches(self) -> list[dict[str, Any]]:
        """The rows of `overlap.jsonl`."""
        with (self.directory / OVERLAP_FILE).open("rb") as lines:
            return list(map(json.loads, lines))

    def __repr__(self) -> str:
        counts, hours = self.row_counts, self.audio_seconds / 3600
        lines = [
            f"Searched {format_count(counts.total(), 'training row')} ({hours:,.2f} h of audio) "
            f"for {format_count(self.test_count, 'test clip')}."
        ]
        for kind, ids in self.test_ids.items():
            examples = f" ({format_names(ids)})" if ids else ""
            lines.append(f"Test clips found by {kind}: {len(ids):,}{examples}")
        for status, name in _FILES_BY_STATUS.items():
            if counts[status] or status != "unchecked":
                label = f"{status.capitalize()} training rows"
                lines.append(f"{label}: {counts[status]:,} ({self.directory / name})")
        return "\n".join([*lines, *self.notes])


class _Batch(NamedTuple):
    key: str  # identifies the rows, the state of their audio files and the test set
    source: Path
    first_row: int  # the position in `source`, from 1
    rows: list[CorpusRow]


def overlap(
    test: _PathArgument,
    train: _PathArgument | Sequence[_PathArgument],
    out: _PathArgument,
    *,
    language: str | None = None,
    executor: str = "local",
    address: str | None = None,
) -> OverlapResult:
    """Find the clips and sentences of `test` in `train`, and write the other training rows.

    Finished batches of rows are cached, so an interrupted call resumes when it is repeated.

    Args:
        test: A manifest, a directory, a prediction file, or a text file of one sentence per line.
        train: One or more inputs of the same kinds.
        out: The directory for `overlap.jsonl`, `clean.jsonl` and `unchecked.jsonl`.
        language: The language code of the texts. By default it is detected.
        executor: "local" or "ray". Ray's nodes must be able to read the audio files.
        address: The Ray cluster to join.

    Returns:
        The test clips that were found, and the numbers of training rows.

    Raises:
        InputError: An input is invalid or empty, or the inputs have nothing to compare.
        WorkError: Nothing overlaps, but most training rows or test clips could not be checked.
    """
    sources = [Path(p) for p in ([train] if isinstance(train, str | os.PathLike) else train)]
    cache, directory = Cache(), ResultDirectory(out)
    entries = [row.entry for row in stream_rows(Path(test), cache)]
    if not (entries and sources):
        raise InputError(f"{test} contains no clips." if sources else "`train` is empty.")
    entries = disambiguate_ids(entries, str(test))
    code = parse_language_code(language) if language else detect_test_language(entries)
    test_key = compute_digest(MATCHER_VERSION, DECODER_VERSION, code, _describe_entries(entries))
    iter_batches = partial(_iter_batches, sources, test_key, cache)
    with open_executor(executor, address) as pool, directory.open_for_writing("overlap search"):
        directory.require_writable(_FILES_BY_STATUS.values())
        # The first pass validates every row before any slow work starts.
        row_count = pending_count = 0
        has_train_audio = False
        for batch in track_progress(iter_batches(), "Reading the training set"):
            row_count += len(batch.rows)
            pending_count += 0 if _is_finished(batch, cache) else len(batch.rows)
            has_train_audio = has_train_audio or any(declares_audio(r.entry) for r in batch.rows)
        if pending_count < row_count:
            log.info(f"Reusing the results of {format_count(row_count - pending_count, 'row')}.")
        matcher = Matcher(entries, code, ["audio", "text"] if has_train_audio else ["text"])
        result = OverlapResult(directory.path, len(entries))
        result.notes = _list_limitations(matcher, code, has_train_audio=has_train_audio)
        pending_batches = (batch for batch in iter_batches() if not _is_finished(batch, cache))
        if pending_count:
            _search_batches(matcher, pending_batches, pending_count, pool, cache)
        directory.start_run(test=str(test), train=list(map(str, sources)), language=code)
        _write_results(matcher, iter_batches(), cache, directory, result)
    unchecked_shares = {
        "training rows": result.row_counts["unchecked"] / row_count,
        "test clips": len(matcher.skip_reasons) / len(entries),
    }
    for name, share in unchecked_shares.items():
        if share > _MAX_UNCHECKED_SHARE and not result.has_overlap:
            raise WorkError(f"{share:.0%} of the {name} could not be checked.\n{result}")
    return result


def _describe_entries(entries: Sequence[Entry]) -> list[object]:
    """Return the values that determine the matches of `entries`, without reading any audio."""
    descriptions: list[object] = []
    for entry in entries:
        descriptions += [entry.id, entry.text, entry.skip_reason]
        if not entry.skip_reason:
            descriptions += [str(entry.path), entry.offset, entry.duration, entry.channel]
            with suppress(OSError):  # a missing file is reported when it is read
                descriptions.append(get_file_state(entry.path))
    return descriptions


def _iter_batches(sources: Sequence[Path], test_key: str, cache: Cache) -> Iterator[_Batch]:
    for source in sources:
        first_row = 1
        for rows in _group_rows(stream_rows(source, cache)):
            key = compute_digest(test_key, _describe_entries([row.entry for row in rows]))
            yield _Batch(key, source, first_row, rows)
            first_row += len(rows)
        if first_row == 1:
            raise InputError(f"{source} contains no clips.")


def _group_rows(rows: Iterator[CorpusRow]) -> Iterator[list[CorpusRow]]:
    batch: list[CorpusRow] = []
    load = 0.0
    for row in rows:
        batch.append(row)
        load += len(row.entry.text or "") / _BATCH_CHARACTERS
        if not row.entry.skip_reason:
            with suppress(OSError):
                entry = row.entry
                seconds = entry.duration or entry.path.stat().st_size / _BYTES_PER_AUDIO_SECOND
                load += seconds / _BATCH_AUDIO_SECONDS
        if load >= 1 or len(batch) == _BATCH_ROWS:
            yield batch
            batch, load = [], 0
    if batch:
        yield batch


def _is_finished(batch: _Batch, cache: Cache) -> bool:
    """Return whether `batch` is cached. A read error may be temporary, so it is tried again."""
    results = cache.get(_CACHE_STAGE, batch.key)
    return results is not None and not any(MatchResult(*item).skip_reason for item in results)


def _search_batches(
    matcher: Matcher, batches: Iterator[_Batch], row_count: int, executor: Executor, cache: Cache
) -> None:
    """Store the results of `batches`, which have `row_count` rows, in `cache`."""
    jobs = ((batch.key, [row.entry for row in batch.rows]) for batch in batches)
    first_jobs = list(islice(jobs, executor.get_worker_count()))
    state_factory, worker_count = _build_matcher_factory(matcher), max(1, len(first_jobs))
    results = executor.map_jobs(_run_job, state_factory, chain(first_jobs, jobs), worker_count)

    def iter_finished_rows() -> Iterator[MatchResult]:
        for key, batch_results in results:
            cache.put(_CACHE_STAGE, key, batch_results)
            yield from batch_results

    log_time = time.monotonic()
    for count, _ in enumerate(track_progress(iter_finished_rows(), "Searching", row_count), 1):
        if not console.is_terminal and time.monotonic() - log_time > _LOG_INTERVAL_SECONDS:
            log.info(f"Searched {count:,} of {format_count(row_count, 'row')}.")
            log_time = time.monotonic()


def _build_matcher_factory(matcher: Matcher) -> WorkerStateFactory:
    """Serialize `matcher` once, into arrays, which joblib and Ray share between their workers."""
    buffers: list[Any] = []
    data = pickle.dumps(matcher, protocol=5, buffer_callback=buffers.append)
    arrays: list[Any] = [np.frombuffer(buffer, np.uint8) for buffer in (data, *buffers)]
    return partial(pickle.loads, arrays[0], buffers=arrays[1:])


def _run_job(matcher: Matcher, job: tuple[str, list[Entry]]) -> tuple[str, list[MatchResult]]:
    key, entries = job
    return key, list(map(matcher.match_entry, entries))


def _write_results(
    matcher: Matcher,
    batches: Iterator[_Batch],
    cache: Cache,
    directory: ResultDirectory,
    result: OverlapResult,
) -> None:
    """Write the files in the order of the training rows, and add the totals to `result`."""
    with ExitStack() as stack:
        files = {
            status: stack.enter_context(open_atomic(directory.stage_file(name)))
            for status, name in _FILES_BY_STATUS.items()
        }

        def write_row(status: str, record: dict[str, Any]) -> None:
            files[status].write(json.dumps(record, ensure_ascii=False, default=str) + "\n")

        for test_id, reason in matcher.skip_reasons.items():
            write_row("unchecked", {"test_id": test_id, "reason": reason})
        for batch in track_progress(batches, "Writing"):
            # A batch is not in the cache if one of its files changed during the search.
            entries = (row.entry for row in batch.rows)
            items = cache.get(_CACHE_STAGE, batch.key) or map(matcher.match_entry, entries)
            for index, (row, item) in enumerate(zip(batch.rows, items, strict=True)):
                matches, skip_reason, seconds = item
                location: dict[str, Any] = {
                    "train_id": row.entry.id,
                    "train_source": str(batch.source),
                }
                location["train_row"] = batch.first_row + index
                for match in map(Match._make, matches):
                    result.test_ids[match.kind].add(match.test_id)
                    write_row("overlapping", match._asdict() | location)
                if skip_reason:
                    write_row("unchecked", location | {"reason": skip_reason})
                elif not matches:
                    write_row("clean", row.to_manifest_row())
                status = "overlapping" if matches else "unchecked" if skip_reason else "clean"
                result.row_counts[status] += 1
                result.audio_seconds += seconds


def _list_limitations(
    matcher: Matcher, language: str | None, *, has_train_audio: bool
) -> list[str]:
    """Describe what the search cannot find. Raise `InputError` if it can find nothing."""
    notes, text_count = [], matcher.text_count
    if not has_train_audio:
        notes.append("The training set has no audio, so only text was compared.")
    elif reasons := matcher.skip_reasons:
        notes.append(
            f"The audio of {format_count(len(reasons), 'test clip')} ({format_names(reasons)}) "
            f"was not searched for. The first reason: {next(iter(reasons.values()))}."
        )
    elif not matcher.audio_count:
        notes.append("The test set has no audio, so only text was compared.")
    if not (matcher.audio_count or text_count):
        raise InputError(" ".join([*notes, "Nothing can be compared: the test set has no text."]))
    if ids := matcher.short_ids:
        notes.append(
            f"Too little speech to be found in an edited copy: "
            f"{format_count(len(ids), 'test clip')} ({format_names(ids)})."
        )
    if count := text_count - matcher.text_index.indexed_count:
        notes.append(f"Too short or common to be overlap: {format_count(count, 'test sentence')}.")
    if text_count and language is None:
        notes.append(
            "The language is unknown, so numbers in digits and in words were equated only in "
            "English. Specify it with --language."
        )
    return notes
