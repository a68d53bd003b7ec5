"""The files of a marked set: a watermarked corpus and the commitment to its key."""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import soundfile

from probegen.core.digests import digest_bytes, digest_file
from probegen.core.errors import InputError, Skip, format_suggestion
from probegen.core.redaction import escape_markdown
from probegen.core.samples import to_seconds
from probegen.io.atomic import to_safe_filename
from probegen.io.audio.files import AUDIO_SUFFIXES, encode_flac
from probegen.io.corpora.exports import Export, ExportedClip
from probegen.io.entries import DESCRIPTIVE_COLUMNS, TEXT_COLUMNS, Entry
from probegen.io.results import ResultDirectory
from probegen.io.tables import normalize_column_name
from probegen.io.variants import format_audio_path
from probegen.languages.words import split_folded_words

MARKED_SET_VERSION = 1
MARK_METADATA_FILE = "marks.json"
_CARD_TEMPLATE = """\
---
language: [{language}]
task_categories: [automatic-speech-recognition]
configs: [{{config_name: default, data_files: [{{split: test, path: data/test-*}}]}}]
---

# A marked test set

Do not train on it. Where two spellings are equally right, a secret key chose, so that a model
which was trained on this text can be found out. The commitment to the key is `{commitment}`.

{licence}
"""
_RESERVED_FIELDS = {"speaker", "synthetic", "silenced", "words"}
_CLIP_COLUMNS = ("id", "speaker", "offset", "duration", "audio_channel")


def find_mark_metadata(corpus_path: Path | None) -> Path | None:
    """Return the metadata file of the marked set that is or contains `corpus_path`, if any."""
    if corpus_path is None:
        return None
    path = (corpus_path if corpus_path.is_dir() else corpus_path.parent) / MARK_METADATA_FILE
    return path if path.is_file() else None


def read_mark_metadata(path: Path) -> dict[str, Any]:
    try:
        metadata: dict[str, Any] = json.loads(path.read_bytes())
        if metadata["format_version"] > MARKED_SET_VERSION:
            raise InputError(f"{path} was written by a newer probegen. Upgrade probegen.")
        return {name: metadata[name] for name in ("language", "marks", "commitment", "unmarked")}
    except OSError, ValueError, KeyError, TypeError:
        raise InputError(f"{path} is missing or corrupt.") from None


def list_columns(entries: Iterable[Entry]) -> set[str]:
    """Return the names of the metadata columns of `entries`."""
    names = {name for entry in entries for name in (*entry.metadata, *entry.typed_cells)}
    return names.difference(_CLIP_COLUMNS)


def select_published_columns(entries: Sequence[Entry], requested: Sequence[str]) -> list[str]:
    """Return the metadata columns to publish: the descriptive columns and `requested`.

    Other columns may contain unmarked text, which would reveal the marks.
    """
    available, names = list_columns(entries), set(map(normalize_column_name, requested))
    transcripts = {tuple(split_folded_words(entry.text)) for entry in entries if entry.text} - {()}
    for name in sorted(names):
        if name not in available:
            hint = format_suggestion(name, available)
            raise InputError(f"--keep: unknown column '{name}'. {hint}")
        cells = ((entry.metadata | entry.typed_cells).get(name, "") for entry in entries)
        cell_words = (tuple(split_folded_words(str(cell))) for cell in cells)
        if name in TEXT_COLUMNS or not transcripts.isdisjoint(cell_words):
            raise InputError(
                f"--keep: the column '{name}' repeats transcripts, so it would reveal the marks."
            )
    return sorted(names | available.intersection(DESCRIPTIVE_COLUMNS))


def _format_audio_name(entry: Entry) -> str:
    """Return the published audio path of `entry`.

    A whole file is named after the clip id, because predictions often have only the file name.
    """
    suffix = entry.path.suffix.lower() if entry.path.suffix.lower() in AUDIO_SUFFIXES else ""
    if not suffix:  # the audio was embedded in a table
        with suppress(soundfile.SoundFileError):
            suffix = f".{soundfile.info(entry.path).format.lower()}"
    if entry.offset is None and entry.channel is None:
        return f"audio/{to_safe_filename(entry.id)}{suffix}"
    return f"audio/{to_safe_filename(entry.path.stem)}-{digest_file(entry.path)[:8]}{suffix}"


def iter_published_rows(
    entries: Sequence[Entry],
    texts: Mapping[str, str],
    copied_paths: Mapping[str, str],
    source_directory: Path,
    columns: Collection[str],
) -> Iterator[dict[str, Any]]:
    """Yield the manifest rows of `entries`, with the marked `texts` and the metadata `columns`.

    Audio that is not in `copied_paths` keeps its path relative to `source_directory`.
    """
    for entry in entries:
        path = Path(os.path.abspath(entry.path))
        base = source_directory if path.is_relative_to(source_directory) else path.parent
        row = entry.to_manifest_row(copied_paths.get(entry.id, path.relative_to(base).as_posix()))
        row["text"] = texts.get(entry.id)
        published_columns = {"text", *_CLIP_COLUMNS, *columns}
        if not entry.skip_reason:
            published_columns.add("audio_filepath")
        yield {name: cell for name, cell in row.items() if name in published_columns}


def copy_audio(entries: Iterable[Entry], directory: ResultDirectory) -> dict[str, str]:
    """Copy the audio files of `entries` into `directory`, and return their paths by clip id."""
    copied_paths, staged_names = {}, set()
    for entry in (entry for entry in entries if entry.path.is_file()):
        copied_paths[entry.id] = name = _format_audio_name(entry)
        if name not in staged_names:
            shutil.copyfile(entry.path, directory.stage_file(name))
            staged_names.add(name)
    return copied_paths


def build_export(
    entries: Sequence[Entry],
    texts: Mapping[str, str],
    metadata: Mapping[str, Any],
    columns: Collection[str],
) -> Export:
    present_columns = {name for entry in entries for name in entry.metadata if name in columns}
    field_names = sorted(present_columns - _RESERVED_FIELDS)
    licence = metadata["licence"] or "The audio and text stay under their source's licence."
    card = _CARD_TEMPLATE.format(
        language=json.dumps(metadata["language"]),
        commitment=metadata["commitment"],
        licence=escape_markdown(licence),
    )
    clips = (_export_clip(entry, texts.get(entry.id, ""), field_names) for entry in entries)
    return Export(clips, metadata["language"], card)


def _export_clip(entry: Entry, text: str, field_names: Sequence[str]) -> ExportedClip:
    try:
        audio = encode_flac(samples := entry.read_samples())
    except Skip as skip:
        raise InputError(f"Clip {entry.id} cannot be exported: {skip}.") from None
    duration, name = to_seconds(len(samples)), format_audio_path(entry.id, digest_bytes(audio))
    fields = {column: entry.metadata.get(column) for column in field_names}
    return ExportedClip(
        entry.id, text, entry.speaker, duration, entry.is_synthetic, name, audio, fields
    )
