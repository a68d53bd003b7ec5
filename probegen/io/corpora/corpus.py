"""Corpus settings, and the selection of a corpus's entries."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from probegen.core.digests import compute_digest
from probegen.core.errors import InputError, format_count, format_names, format_suggestion
from probegen.core.settings import RecipePath, Settings, load_extension
from probegen.io.cache import Cache
from probegen.io.corpora.channels import apply_channel_column
from probegen.io.corpora.datasets import Dataset, resolve_commit
from probegen.io.corpora.dates import parse_dates
from probegen.io.corpora.reader import EntryReader
from probegen.io.corpora.time_columns import reject_unused_times
from probegen.io.entries import (
    Entry,
)
from probegen.io.speakers import unify_speaker_names
from probegen.io.tables import normalize_column_name
from probegen.languages import parse_language_code

log = logging.getLogger("probegen")


class Corpus(Settings):
    """Clips with references, or a pool of audio. A plain path is shorthand for `{path: ...}`."""

    path: RecipePath | None = Field(default=None, description="A manifest, directory or audio file")
    dataset: str | None = Field(default=None, description="A Hugging Face dataset, by name")
    config: str | None = Field(default=None, description="The dataset's configuration")
    split: str = Field(default="test", description="The dataset's split")
    revision: str | None = Field(default=None, description="The dataset's branch, tag or commit")
    streaming: bool = Field(default=True, description="Read the dataset without downloading it all")
    language: str = "en"
    id: str | None = Field(default=None, description="The column of ids")
    audio: str | None = Field(default=None, description="The column of audio")
    text: str | None = Field(default=None, description="The column of references")
    speaker: str | None = Field(default=None, description="The column of speakers")
    where: dict[str, str] = Field(default={}, description="Keep the rows with these column values")
    after: date | None = Field(default=None, description="Keep the clips recorded after this date")
    limit: int | None = Field(default=None, gt=0, description="Keep the first N clips")
    sample: int | None = Field(default=None, gt=0, description="Keep a seeded sample of N clips")
    name: str = Field(default="benchmark", pattern=r"^[\w.+-]+$", description="Main corpus's name")
    held_out: bool = Field(default=False, description="A control randomly split off the corpus")
    other_speakers: bool = Field(
        default=False, description="For a pool: it shares no speaker with the corpus or a control"
    )
    licence: str | None = Field(default=None, description="Credit and licence, for exports")

    @model_validator(mode="before")
    @classmethod
    def _expand_path_shorthand(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | Path) else value

    @field_validator("language")
    @classmethod
    def _parse_language(cls, language: str, info: ValidationInfo) -> str:
        return load_extension(language, info, parse_language_code)

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if (self.path is None) == (self.dataset is None):
            raise ValueError("expected exactly one of `path` and `dataset`")
        if self.path and not self.path.exists():
            raise ValueError(f"{self.path} does not exist (paths are relative to the recipe)")
        if self.path and self.split != "test":
            raise ValueError(
                f"`split` requires `dataset`; with `path`, use `where: {{split: {self.split}}}`"
            )
        return self

    @property
    def source(self) -> str:
        return str(self.path or self.dataset)

    def pin_revision(self, cache: Cache) -> Self:
        """Return the corpus with `revision` resolved to a commit, if it is a hub dataset."""
        if self.dataset is None:
            return self
        commit = resolve_commit(self.dataset, self.revision, cache)
        return self.model_copy(update={"revision": commit})

    def read_entries(self, cache: Cache, seed: int = 0, *, needs_audio: bool = True) -> list[Entry]:
        """Return the entries that `where`, `after`, `limit` and `sample` (with `seed`) select."""
        selection: Iterable[Entry] = self._iter_entries(cache, needs_audio)
        if self.path:
            # Filters can remove a recording's other segments, so segments are resolved first.
            # A dataset is read lazily, so its segments are resolved after `limit`.
            selection = _resolve_segments(list(selection), self.source)
        selection = filter(self._matches_filter, selection)
        if self.after:
            selection = list(selection)
            dated_entries = zip(
                selection, parse_recording_dates(selection, self.source), strict=True
            )
            selection = [entry for entry, day in dated_entries if day > self.after]
        entries = list(islice(selection, self.limit))
        if not self.path:
            entries = _resolve_segments(entries, self.source)
        entries = disambiguate_ids(entries, self.source)
        if self.sample:
            entries.sort(key=lambda entry: compute_digest(seed, entry.id))
            entries = entries[: self.sample]
        if not entries:
            qualifier = " that match `where` and `after`" if self.where or self.after else ""
            raise InputError(f"{self.source} contains no clips{qualifier}.")
        speakers, notes = unify_speaker_names(entry.speaker for entry in entries)
        for note in notes:
            log.warning(note)
        return [replace(entry, speaker=speakers[entry.speaker]) for entry in entries]

    def _matches_filter(self, entry: Entry) -> bool:
        cells = entry.metadata | {"id": entry.id, "speaker": entry.speaker or ""}
        for column, value in self.where.items():
            if (name := normalize_column_name(column)) not in cells:
                hint = format_suggestion(name, cells)
                raise InputError(f"{self.source}: clip {entry.id} has no column '{column}'. {hint}")
            if cells[name].casefold() != value.casefold():
                return False
        return True

    def _iter_entries(self, cache: Cache, needs_audio: bool) -> Iterable[Entry]:
        names = {"id": self.id, "audio": self.audio, "text": self.text, "speaker": self.speaker}
        columns = {role: normalize_column_name(name) for role, name in names.items() if name}
        reader = EntryReader(columns, needs_audio, cache)
        if self.path is not None:
            return reader.read_path(self.path)
        commit = self.pin_revision(cache).revision
        dataset = Dataset(self.source, self.config, self.split, commit, self.streaming)
        return map(reader.parse_row, dataset.iter_rows(cache))


def _resolve_segments(entries: list[Entry], source: str) -> list[Entry]:
    """Return `entries` with the offsets and channels that depend on the other rows."""
    entries = apply_channel_column(fill_missing_offsets(entries), source)
    reject_unused_times(entries, source)
    return entries


def fill_missing_offsets(entries: list[Entry]) -> list[Entry]:
    """Return `entries` with offset 0 for each segment whose manifest row omits the offset."""
    segmented_paths = {entry.path for entry in entries if entry.offset}
    return [
        replace(entry, offset=0.0)
        if entry.offset is None and entry.duration and entry.path in segmented_paths
        else entry
        for entry in entries
    ]


def disambiguate_ids(entries: list[Entry], source: str) -> list[Entry]:
    """Return `entries` with the directory prepended to colliding ids derived from file names."""
    id_counts = Counter(entry.id for entry in entries)
    unique_entries = []
    for entry in entries:
        long_id = entry.metadata.pop("long_id", entry.id)
        unique_entries.append(replace(entry, id=long_id) if id_counts[entry.id] > 1 else entry)
    id_counts = Counter(entry.id for entry in unique_entries)
    if duplicates := [clip_id for clip_id, count in id_counts.items() if count > 1]:
        raise InputError(f"{source}: duplicate id: {format_names(duplicates)}. Ids must be unique.")
    return unique_entries


def parse_recording_dates(entries: Sequence[Entry], source: str) -> list[date]:
    if undated_ids := [entry.id for entry in entries if not entry.date]:
        clip_count = format_count(len(undated_ids), "clip")
        raise InputError(f"{source}: no `date` for {clip_count}: {format_names(undated_ids)}.")
    dates = parse_dates(entry.date for entry in entries)
    return [dates[entry.date] for entry in entries]
