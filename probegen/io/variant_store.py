"""Read access to a probe set's variants, which are in a result directory or in the cache."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from probegen.core.errors import InputError
from probegen.io.metadata import RunMetadata
from probegen.io.migrations import migrate_manifest_row
from probegen.io.tables import read_rows
from probegen.io.variants import Variant

MANIFEST_FILE, SKIPPED_FILE, REVIEW_FILE = "manifest.jsonl", "skipped.jsonl", "reference-errors.csv"


class VariantStore(ABC):
    """Variants are streamed from the manifest, so memory does not grow with their number."""

    metadata: RunMetadata

    @abstractmethod
    def get_path(self, name: str) -> Path:
        """Return the path of the file `name`, such as `manifest.jsonl`."""

    @abstractmethod
    def get_audio_path(self, name: str) -> Path:
        """Return the path for `name`, a variant's `audio_filepath`, or raise `InputError`."""

    @abstractmethod
    def has_file(self, name: str) -> bool:
        """Return whether the file `name` exists."""

    def iter_manifest_rows(self) -> Iterator[dict[str, Any]]:
        return (migrate_manifest_row(row.cells) for row in read_rows(self.get_path(MANIFEST_FILE)))

    def iter_variants(self) -> Iterator[Variant]:
        for row in read_rows(self.get_path(MANIFEST_FILE)):
            try:
                yield Variant.from_row(migrate_manifest_row(row.cells))
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise InputError(
                    f"{row.location}: missing or invalid field ({error}). Run `probegen generate` "
                    "again."
                ) from None

    def iter_clip_variants(self) -> Iterator[list[Variant]]:
        """Yield the variants of one source clip at a time."""
        for _, group in groupby(self.iter_variants(), lambda v: (v.corpus, v.source_id)):
            yield list(group)


class CachedVariantStore(VariantStore):
    """A probe set that has not been saved. Its files are in the cache."""

    def __init__(self, metadata: RunMetadata, paths: Mapping[str, Path]) -> None:
        self.metadata, self._paths = metadata, paths

    def get_path(self, name: str) -> Path:
        if not (path := self._paths[name]).is_file():
            raise InputError(f"The cache file {path} was deleted. Call `probegen.build` again.")
        return path

    def get_audio_path(self, name: str) -> Path:
        return self.get_path(name)

    def has_file(self, name: str) -> bool:
        return name in self._paths
