"""Exported variants: with audio in another tool's format, or without audio."""

import json
from collections.abc import Iterator
from typing import Any

from probegen.core.digests import digest_bytes
from probegen.io.audio.files import decode_audio
from probegen.io.corpora.exports import CLIP_FORMATS, Export, ExportedClip, ExportFiles
from probegen.io.export_store import SCORING_PREFIX, SOURCE_RUN_FILE
from probegen.io.results import ResultDirectory
from probegen.io.tables import encode_jsonl, read_rows
from probegen.io.variant_store import MANIFEST_FILE, REVIEW_FILE, SKIPPED_FILE
from probegen.reporting.allowlist import filter_manifest_row, filter_run, filter_skipped_row
from probegen.tools.export_formats.dataset_card import format_dataset_card
from probegen.tools.export_formats.predictions import serialize_predictions

_VARIANT_FIELDS = ("source_id", "condition", "corpus", "spoken_text", "benchmark_text", "silenced")


def serialize_with_audio(source: ResultDirectory, export_format: str) -> ExportFiles:
    yield from CLIP_FORMATS[export_format](_build_clip_export(source))
    yield from ((SCORING_PREFIX + name, data) for name, data in _serialize_scoring_files(source))


def serialize_without_audio(source: ResultDirectory) -> ExportFiles:
    yield from _serialize_scoring_files(source)
    yield from serialize_predictions(source)


def _iter_export_rows(source: ResultDirectory) -> Iterator[dict[str, Any]]:
    """Yield the manifest's rows. `text` becomes the spoken text, since other tools score on it."""
    for row in source.iter_manifest_rows():
        texts = {"text": row["spoken_text"], "benchmark_text": row["text"]}
        yield filter_manifest_row(row, source.metadata.recipe) | texts


def _serialize_scoring_files(source: ResultDirectory) -> ExportFiles:
    """Yield the files that `score` and `rebuild` read. `samples_digest` verifies a row's audio."""

    def add_digest(row: dict[str, Any]) -> dict[str, Any]:
        samples = decode_audio(source.get_audio_path(row["audio_filepath"]).read_bytes())
        return row | {"samples_digest": digest_bytes(samples.tobytes())}

    yield MANIFEST_FILE, encode_jsonl(map(add_digest, _iter_export_rows(source)))
    skipped_rows = (row.cells for row in read_rows(source.get_path(SKIPPED_FILE)))
    yield SKIPPED_FILE, encode_jsonl(map(filter_skipped_row, skipped_rows))
    yield SOURCE_RUN_FILE, json.dumps(filter_run(source.metadata.to_json()), indent=2).encode()
    if source.is_managed(REVIEW_FILE):  # an edited file may have private columns
        yield REVIEW_FILE, source.get_path(REVIEW_FILE).read_bytes()


def _build_clip_export(source: ResultDirectory) -> Export:
    def build_clip(row: dict[str, Any]) -> ExportedClip:
        fields = {name: row[name] for name in (*_VARIANT_FIELDS, "words")}
        fields["edits"] = json.dumps(row["edits"])
        columns = {name: row[name] for name in ("id", "text", "speaker", "duration", "synthetic")}
        audio = source.get_audio_path(row["audio_filepath"]).read_bytes()
        return ExportedClip(**columns, audio_name=row["audio_filepath"], audio=audio, fields=fields)

    clips = map(build_clip, _iter_export_rows(source))
    return Export(clips, source.metadata.recipe.corpus.language, format_dataset_card(source))
