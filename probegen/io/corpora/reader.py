"""Detecting the format of a corpus, and reading the rows of manifests."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from probegen.core.errors import InputError, Skip
from probegen.io.audio.files import AUDIO_SUFFIXES
from probegen.io.cache import Cache
from probegen.io.corpora import layouts, lhotse
from probegen.io.corpora.discovery import filter_audio_files, list_corpus_files, resolve_audio_path
from probegen.io.corpora.embedded_audio import encode_embedded_audio, store_audio
from probegen.io.corpora.kaldi import read_kaldi_entries
from probegen.io.corpora.segment_lists import expand_gigaspeech_row, read_stm_entries
from probegen.io.corpora.time_columns import parse_embedded_segment, parse_segment
from probegen.io.corpora.transcript_lists import detect_list_layout, read_list_entries
from probegen.io.entries import (
    AUDIO_COLUMNS,
    ID_COLUMNS,
    TEXT_COLUMNS,
    Entry,
    extract_metadata,
    get_speaker,
)
from probegen.io.tables import NULL_VALUES, TableRow, get_table_suffix, read_rows

NO_AUDIO_REASON = "the row specifies no audio file"
_METADATA_FILES = ("metadata.csv", "metadata.jsonl")  # also read in subdirectories
_MANIFEST_FILES = (
    *("manifest.jsonl", *_METADATA_FILES, "validated.tsv"),
    *("data.list", "GigaSpeech.json", "WenetSpeech.json"),
)
_VOXPOPULI_ID = re.compile(r"(\d{4})(\d\d)(\d\d)-\d{4}-[A-Z]")


@dataclass(frozen=True)
class EntryReader:
    columns: dict[str, str]  # user-specified column names by role; the others are auto-detected
    needs_audio: bool
    cache: Cache

    def read_path(self, path: Path) -> Iterable[Entry]:
        if path.is_dir():
            return self._read_directory(path)
        if path.suffix.lower() in AUDIO_SUFFIXES:
            return layouts.read_file_entries(path, path.stem)
        if get_table_suffix(path) == ".stm":
            return read_stm_entries([path], path.parent)
        if layout := detect_list_layout(path):
            return read_list_entries(path, layout, self.columns.get("text", "text"))
        return self._read_table(path)

    def _read_directory(self, directory: Path) -> Iterable[Entry]:
        if (directory / "wav.scp").is_file():
            return read_kaldi_entries(directory, self.cache)
        if manifest := find_directory_manifest(directory):
            return self.read_path(manifest)
        paths = list_corpus_files(directory)
        manifests = [path for path in paths if detect_list_layout(path)] or [
            path for path in paths if path.suffix == ".parquet" or path.name in _METADATA_FILES
        ]
        if not manifests and not any(map(layouts.find_sidecar, filter_audio_files(paths))):
            manifests = lhotse.find_manifests(paths)
            stm_paths = [path for path in paths if path.suffix.lower() == ".stm"]
            if stm_paths and not manifests:
                return read_stm_entries(stm_paths, directory)
        if manifests:
            return (entry for path in manifests for entry in self.read_path(path))
        return layouts.read_directory_entries(directory, paths)

    def _read_table(self, path: Path) -> Iterator[Entry]:
        for row in read_rows(path, [*self.columns.values(), "id", *AUDIO_COLUMNS, *TEXT_COLUMNS]):
            kind = lhotse.get_manifest_kind(row)
            if kind == "cuts":
                yield from lhotse.read_cut_entries(row)
            elif kind and self.needs_audio and "audio" not in self.columns:
                yield from lhotse.read_supervision_entries(path)
                return
            elif "aid" in row.cells and "segments" in row.cells:
                yield from map(self.parse_row, expand_gigaspeech_row(row))
            else:
                yield self.parse_row(row)

    def parse_row(self, row: TableRow) -> Entry:
        for role, name in self.columns.items():
            row.require_column([name], f"the {role}")
        if self.needs_audio and not self.columns.get("audio"):
            row.require_column(AUDIO_COLUMNS, "the audio", "Specify the column with `audio:`.")
        audio_column = self.columns.get("audio") or row.find_column(AUDIO_COLUMNS) or ""
        text_column = self.columns.get("text") or row.find_column(TEXT_COLUMNS)
        audio_name, recording = self._read_audio_columns(row, audio_column)

        audio_path = PurePosixPath(audio_name)
        path_id = str(audio_path).removesuffix(audio_path.suffix)
        if not audio_path.name:
            path_id = f"{row.path.stem}/row-{row.line_number}"
        if recording.offset:
            path_id += f"@{recording.offset:.3f}"
        explicit_id = row.get_label(self.columns.get("id") or row.find_column(ID_COLUMNS))
        clip_id = explicit_id or path_id.rpartition("/")[2]

        used_columns = (audio_column, text_column, "id", "duration", "offset", "onset")
        metadata = extract_metadata(row, used_columns.__contains__)
        if not explicit_id:
            metadata["long_id"] = path_id
        if match := _VOXPOPULI_ID.match(clip_id):
            metadata.setdefault("date", "-".join(match.groups()))
        return replace(
            recording,
            id=clip_id,
            text=row.get_text(text_column),
            speaker=get_speaker(row, clip_id, self.columns.get("speaker")),
            metadata=metadata,
            recording_ids=(metadata["recording_id"],) if metadata.get("recording_id") else (),
            typed_cells={
                column: cell
                for column, cell in row.cells.items()
                if column not in used_columns and _is_typed_cell(cell)
            },
        )

    def _read_audio_columns(self, row: TableRow, column: str) -> tuple[str, Entry]:
        """Return the file name in `column`, and an entry with the audio's location only."""
        cell, channel = row.cells.get(column), _parse_channel(row)
        if isinstance(cell, bytes | list):
            cell = {"bytes" if isinstance(cell, bytes) else "array": cell}
        name = str(cell.get("path") or "") if isinstance(cell, dict) else row.get_label(column)
        name = (name or "").replace("\\", "/").replace("\0", "")
        path = _resolve_path(name, row)
        try:
            if isinstance(cell, dict) and (data := encode_embedded_audio(cell, row.cells)):
                path = store_audio(data, self.cache)
            is_embedded = isinstance(cell, dict) and row.get_label("offset") is None
            offset, duration = (parse_embedded_segment if is_embedded else parse_segment)(row, path)
        except Skip as skip:
            return name, Entry("", path, skip_reason=str(skip))
        skip_reason = "" if name or path.is_file() else NO_AUDIO_REASON
        return name, Entry("", path, None, None, offset, duration, channel, skip_reason=skip_reason)


def find_directory_manifest(directory: Path) -> Path | None:
    """Return the one file that lists the clips of `directory`. A Kaldi directory has none."""
    if (directory / "wav.scp").is_file():
        return None
    return next(filter(Path.is_file, (directory / name for name in _MANIFEST_FILES)), None)


def _resolve_path(name: str, row: TableRow) -> Path:
    directory = row.path.parent
    if "client_id" in row.cells and (directory / "clips" / name).is_file():  # Common Voice
        return directory / "clips" / name
    is_wenet = row.path.name.endswith(".list")
    return resolve_audio_path(name, directory) if is_wenet else directory / name


def _parse_channel(row: TableRow) -> int | None:
    label = row.get_label("audio_channel")
    if label is None or label.lower() in NULL_VALUES:
        return None
    if not re.fullmatch(r"\d{1,4}(\.0)?", label):
        raise InputError(
            f"{row.location}: 'audio_channel' must be an index from 0, not '{label:.40}'."
        )
    return int(float(label))


def _is_typed_cell(cell: object) -> bool:
    """Return whether `cell` is a finite number or a non-empty JSON array or object."""
    if isinstance(cell, list | dict):
        items = cell.values() if isinstance(cell, dict) else cell
        return bool(cell) and all(isinstance(i, str | None) or _is_typed_cell(i) for i in items)
    return isinstance(cell, int) or (isinstance(cell, float) and math.isfinite(cell))
