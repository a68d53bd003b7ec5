"""Read access to the variants of an export.

An export is untrusted input. It is never written to, and each file is validated before use.
"""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from probegen.core.digests import digest_bytes, digest_file
from probegen.core.errors import InputError, wrap_errors
from probegen.core.transcript import AnnotatedTranscript
from probegen.io.atomic import write_bytes
from probegen.io.audio.files import decode_audio, encode_flac, read_audio_duration
from probegen.io.blind import BLIND, BLIND_ID_PATTERN, format_blind_audio_path
from probegen.io.cache import Cache
from probegen.io.corpora.exports import CLIP_FORMATS, NO_AUDIO, format_kaldi_audio_path
from probegen.io.metadata import FORMAT_VERSION, RunMetadata
from probegen.io.migrations import migrate_manifest_row
from probegen.io.results import ResultDirectory
from probegen.io.tables import encode_jsonl, read_rows
from probegen.io.variant_store import MANIFEST_FILE, REVIEW_FILE, SKIPPED_FILE, VariantStore
from probegen.io.variants import Variant

SOURCE_RUN_FILE = "probe-set.json"
# An export with audio has its scoring files here, where corpus readers do not look for a manifest.
SCORING_PREFIX = "probe-set/"
_AUDIO_NAME_PATTERN = re.compile(r"audio/[\w.=+-]+\.([0-9a-f]{16})\.flac", re.ASCII)
_DOWNLOAD_HINT = "Download or copy the export again."


def format_export_kind(export_format: str) -> str:
    return f"{export_format} export"


def open_export(path: Path) -> ExportStore | BlindExportStore | None:
    """Return the variants of the export at `path`, or None if it is no export of a probe set."""
    directory = ResultDirectory(path)
    kind = directory.metadata.kind
    if kind == format_export_kind(BLIND):
        return BlindExportStore(directory)
    if kind and kind not in map(format_export_kind, (*CLIP_FORMATS, NO_AUDIO)):
        return None
    for prefix in (SCORING_PREFIX, ""):
        if (path / prefix / SOURCE_RUN_FILE).is_file():
            return ExportStore(path, prefix)
    if kind:
        raise InputError(
            f"The {kind} in {path} has no {SOURCE_RUN_FILE}, which describes its targets and "
            "conditions: it is incomplete, or an earlier probegen wrote it. Download all its "
            "files, or ask its author to run `probegen export` again."
        )
    return None


def restore_manifest_row(row: dict[str, Any]) -> dict[str, Any]:
    """Return an exported `row` with the reference as `text`, as in the probe set's manifest."""
    reference = AnnotatedTranscript.from_json(row["script"]).get_reference()
    return {k: v for k, v in row.items() if k != "benchmark_text"} | {"text": reference}


class ExportStore(VariantStore):
    """A huggingface, lhotse, kaldi or no-audio export. Converted files are stored in the cache."""

    def __init__(self, path: Path, prefix: str) -> None:
        self.path, self.has_audio = path, bool(prefix)
        self._scoring_directory, self._cache = path / prefix, Cache()
        self.metadata = self._read_metadata()
        self._samples_digests: dict[str, str] = {}  # by `audio_filepath`
        contents = {
            MANIFEST_FILE: encode_jsonl(self._iter_restored_rows()),
            SKIPPED_FILE: encode_jsonl(self._iter_skipped_rows()),
        }
        if not self._samples_digests:
            raise InputError(f"The export in {path} has no variants. {_DOWNLOAD_HINT}")
        self.metadata.complete, self.metadata.manifest = True, digest_bytes(contents[MANIFEST_FILE])
        self._paths = {name: self._store_blob(data, name) for name, data in contents.items()}
        # This file is copied without validation, so a link to a private file is not followed.
        review_path = self._scoring_directory / REVIEW_FILE
        if review_path.is_file() and review_path.resolve().is_relative_to(path.resolve()):
            self._paths[REVIEW_FILE] = review_path

    def _read_metadata(self) -> RunMetadata:
        path = self._scoring_directory / SOURCE_RUN_FILE
        try:
            data = json.loads(path.read_bytes())
            if data["format_version"] > FORMAT_VERSION:
                raise InputError(f"{self.path} was written by a newer probegen. Upgrade probegen.")
            metadata = RunMetadata.model_validate(data)
        except ValueError, KeyError, TypeError, AttributeError:
            metadata = RunMetadata()
        if not metadata.clips:
            raise InputError(f"{path} is corrupt. {_DOWNLOAD_HINT}")
        return metadata

    def _iter_restored_rows(self) -> Iterator[dict[str, Any]]:
        row_count, path = 0, self._scoring_directory / MANIFEST_FILE
        for row in read_rows(path):
            try:
                cells = restore_manifest_row(migrate_manifest_row(row.cells))
                variant = Variant.from_row(cells)
                if not _AUDIO_NAME_PATTERN.fullmatch(variant.audio_filepath):
                    raise ValueError("audio_filepath")
                if variant.condition not in self.metadata.conditions:
                    raise ValueError("condition")
                self._samples_digests[variant.audio_filepath] = cells["samples_digest"]
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise InputError(
                    f"{row.location}: missing or invalid field ({error}). {_DOWNLOAD_HINT}"
                ) from None
            row_count += 1
            yield cells
        if row_count != (expected_count := sum(c.built for c in self.metadata.conditions.values())):
            raise InputError(
                f"{path} has {row_count:,} variants, but {SOURCE_RUN_FILE} lists "
                f"{expected_count:,}. {_DOWNLOAD_HINT}"
            )

    def _iter_skipped_rows(self) -> Iterator[dict[str, Any]]:
        for row in read_rows(self._scoring_directory / SKIPPED_FILE):
            for name in ("source_id", "condition", "reason"):
                row.require_column([name], "a skipped variant")
            yield row.cells

    def _store_blob(self, data: bytes, suffix: str = "") -> Path:
        """Store `data` in the cache, under a name that ends with `suffix`, and return its path."""
        path = self._cache.get_path("blobs", digest_bytes(data) + suffix)
        if not (path.is_file() and path.read_bytes() == data):
            write_bytes(path, data)
        return path

    @cached_property
    def _embedded_audio_paths(self) -> dict[str, Path]:
        """The audio of a huggingface export, extracted into the cache, by `audio_filepath`."""
        paths = {}
        for shard_path in sorted(filter(Path.is_file, self.path.glob("data/test-*.parquet"))):
            for row in read_rows(shard_path):
                match row.cells.get("audio"):
                    case {"path": str(name), "bytes": bytes(data)}:
                        paths[f"audio/{name}"] = self._store_blob(data)
        return paths

    def _find_audio_path(self, name: str) -> Path | None:
        """Return a FLAC file with the exported samples of `name`, or None if there is none."""
        if not (self.has_audio and name in self._samples_digests):
            return None
        if (wav_path := self.path / format_kaldi_audio_path(name)).is_file():
            with wrap_errors(f"Decoding {wav_path}", InputError):
                samples = decode_audio(wav_path.read_bytes())
            is_intact = digest_bytes(samples.tobytes()) == self._samples_digests[name]
            return self._store_blob(encode_flac(samples)) if is_intact else None
        path = self._embedded_audio_paths.get(name, self.path / name)
        return path if _has_named_digest(path, name) else None

    def get_path(self, name: str) -> Path:
        return self._paths[name]

    def get_audio_path(self, name: str) -> Path:
        if path := self._find_audio_path(name):
            return path
        raise InputError(
            f"The audio of {name} is missing or modified in {self.path}. {_DOWNLOAD_HINT}"
        )

    def has_file(self, name: str) -> bool:
        # Another version of libFLAC may encode a Kaldi export's samples with another digest.
        audio_path = self._find_audio_path(name)
        return _has_named_digest(audio_path, name) if audio_path else name in self._paths


def _has_named_digest(path: Path, audio_name: str) -> bool:
    """Return whether the file at `path` has the digest that is part of `audio_name`."""
    match = _AUDIO_NAME_PATTERN.fullmatch(audio_name)
    return bool(match and path.is_file() and digest_file(path).startswith(match[1]))


class BlindExportStore(VariantStore):
    """A blind export. Each audio file is a variant with an empty reference."""

    def __init__(self, directory: ResultDirectory) -> None:
        self.path, self.has_audio = directory.path, True
        self._digests = directory.metadata.written
        language = directory.metadata.recipe.corpus.language
        self.metadata = RunMetadata.model_validate({"recipe": {"corpus": {"language": language}}})

    def iter_variants(self) -> Iterator[Variant]:
        transcript = AnnotatedTranscript.from_reference("", self.metadata.recipe.corpus.language)
        for blind_id in sorted({Path(name).stem for name in self._digests}):
            if BLIND_ID_PATTERN.fullmatch(blind_id):
                name = format_blind_audio_path(blind_id)
                duration = read_audio_duration(self.get_audio_path(name))
                yield Variant(
                    blind_id, blind_id, transcript, audio_filepath=name, duration=duration
                )

    def get_path(self, name: str) -> Path:
        raise InputError(f"{self.path} is a blind export, which has no {name}.")

    def get_audio_path(self, name: str) -> Path:
        if not self.has_file(name):
            raise InputError(f"{self.path / name} is missing or modified. {_DOWNLOAD_HINT}")
        return self.path / name

    def has_file(self, name: str) -> bool:
        path = self.path / name
        return path.is_file() and digest_file(path) in self._digests.get(name, ())
