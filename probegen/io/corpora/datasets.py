"""A reader for Hugging Face datasets. The rows of a hub dataset are cached by commit."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count, islice
from pathlib import Path
from typing import Any

from probegen.core.digests import compute_digest
from probegen.core.errors import InputError, WorkError, require_extra
from probegen.io.cache import Cache
from probegen.io.entries import AUDIO_COLUMNS, TEXT_COLUMNS
from probegen.io.tables import TableRow, normalize_column_name

log = logging.getLogger("probegen")

type Cells = dict[str, Any]

_CACHE_VERSION = 2
_ROWS_STAGE, _COMMITS_STAGE = "dataset-rows", "dataset-commits"
_END_SENTINEL = "end"  # cached at the index after the last row
_HUB_TIMEOUT_SECONDS = 10
_LOGIN_HINT = "If it is gated or private, accept its terms on the hub and run `hf auth login`."


def resolve_commit(name: str, revision: str | None, cache: Cache) -> str | None:
    """Return the commit for `revision` of the dataset `name`, or None for a local directory.

    If the hub is unreachable, the last commit in `cache` is used.
    """
    if Path(name).is_dir():
        if revision:
            raise InputError(f"Invalid `revision` {revision!r}: dataset {name} is a directory.")
        return None
    if revision and re.fullmatch(r"[0-9a-f]{40}", revision):
        return revision
    from huggingface_hub import HfApi, errors

    key = compute_digest(name, revision or "main")
    try:
        commit = HfApi().dataset_info(name, revision=revision, timeout=_HUB_TIMEOUT_SECONDS).sha
    except errors.RevisionNotFoundError:
        raise InputError(f"Dataset {name} has no revision '{revision}'.") from None
    except errors.RepositoryNotFoundError, errors.HFValidationError:
        raise InputError(
            f"Dataset {name} is neither a directory nor an accessible hub repository. "
            f"Check the name. {_LOGIN_HINT}"
        ) from None
    except Exception as error:  # the exception types depend on the hub client's HTTP library
        if (commit := cache.get(_COMMITS_STAGE, key)) is None:
            raise WorkError(f"Cannot reach the dataset {name} on the hub: {error}") from None
        log.warning(f"The hub is unreachable: using the cached commit {commit} of dataset {name}.")
    cache.put(_COMMITS_STAGE, key, commit)
    return commit


@dataclass(frozen=True)
class Dataset:
    name: str
    config: str | None
    split: str
    commit: str | None  # None for a local directory
    streaming: bool

    def iter_rows(self, cache: Cache) -> Iterator[TableRow]:
        """Yield the rows lazily, without decoding audio. Only hub datasets use `cache`."""
        require_extra("datasets", "Reading a dataset by name", "data")
        source = Path(self.name) if self.commit else Path(self.name).resolve()
        rows = self._iter_cached_cells(cache) if self.commit else self._iter_source_cells()
        for row_number, cells in enumerate(rows, 1):
            yield TableRow(source, row_number, cells)

    def _iter_cached_cells(self, cache: Cache) -> Iterator[Cells]:
        """Yield the rows in `cache`, then download and cache the remaining rows.

        Rows are cached unfiltered, so a run with another `limit` or `where` reuses them.
        """
        key = compute_digest(
            _CACHE_VERSION, version("datasets"), self.name, self.config, self.split, self.commit
        )
        for index in count():
            cached_row = cache.get(_ROWS_STAGE, compute_digest(key, index))
            if cached_row == _END_SENTINEL:
                return
            if cached_row is None or (cells := _deserialize_row(cached_row, cache)) is None:
                break
            yield cells
        for cells in self._iter_source_cells(start_index=index):
            cache.put(_ROWS_STAGE, compute_digest(key, index), _serialize_row(cells, cache))
            index += 1
            yield cells
        cache.put(_ROWS_STAGE, compute_digest(key, index), _END_SENTINEL)

    def _iter_source_cells(self, start_index: int = 0) -> Iterator[Cells]:
        import datasets

        try:
            dataset = self._load_split()
            features = (dataset.features or {}).items()
            audio_columns = [name for name, kind in features if isinstance(kind, datasets.Audio)]
            if isinstance(dataset, datasets.IterableDataset):
                # A stream with features requires torchcodec, even if no audio is decoded.
                dataset.info.features = None
            else:
                for name in audio_columns:
                    dataset = dataset.cast_column(name, datasets.Audio(decode=False))
            for record in islice(dataset, start_index, None):
                audio_cells = {name: self._fetch_audio(record.get(name)) for name in audio_columns}
                yield _normalize_record(record | audio_cells, audio_columns)
        except datasets.exceptions.DatasetNotFoundError as error:
            raise InputError(f"Cannot load dataset {self.name}: {error} {_LOGIN_HINT}") from None
        except Exception as error:
            is_input_error = not self.commit or isinstance(error, ValueError | FileNotFoundError)
            error_type = InputError if is_input_error else WorkError
            raise error_type(f"Cannot load dataset {self.name}: {error}") from error

    def _load_split(self) -> Any:
        import datasets

        builder = datasets.load_dataset_builder(self.name, self.config, revision=self.commit)
        # Preparing a directory of audio files requires torchcodec, so it is always streamed.
        if self.streaming or not isinstance(builder, datasets.ArrowBasedBuilder):
            builder.config.decode_num_threads = 0  # disables the prefetching audio decoder
            return builder.as_streaming_dataset(self.split)
        builder.download_and_prepare(download_mode=None if self.commit else "force_redownload")
        return builder.as_dataset(self.split)

    def _fetch_audio(self, cell: str | Cells | None) -> Cells:
        """Return the `path` of the audio in `cell`, plus `bytes` if it is remote or archived."""
        from datasets import DownloadConfig
        from datasets.utils.file_utils import xopen

        if isinstance(cell, dict) and cell.get("bytes") is not None:
            return cell
        url = (cell.get("path") if isinstance(cell, dict) else cell) or ""
        directory = Path(self.name).resolve()
        root = f"hf://datasets/{self.name}@{self.commit}/" if self.commit else f"{directory}/"
        root = root.replace("\\", "/")
        member, _, file = url.replace("\\", "/").rpartition("::")  # as in zip://a.wav::test.zip
        if not file.startswith(root):
            return {"path": url}
        name = "/".join(filter(None, [file.removeprefix(root), member.partition("://")[2]]))
        if self.commit or member:
            with (
                suppress(FileNotFoundError, KeyError),  # the clip is later skipped as missing
                xopen(url, "rb", download_config=DownloadConfig()) as stream,
            ):
                return {"path": name, "bytes": stream.read()}
        return {"path": f"{directory.name}/{name}"}


def _normalize_record(record: Cells, audio_columns: list[str]) -> Cells:
    cells = {normalize_column_name(name): value for name, value in record.items()}
    if len(audio_columns) == 1:
        cells.setdefault("audio", record[audio_columns[0]])
    if cells.pop("__url__", None):  # a WebDataset, whose column names are file suffixes
        fields = cells.pop("json") if isinstance(cells.get("json"), dict) else {}
        for name, value in fields.items():
            if normalize_column_name(name) not in AUDIO_COLUMNS:
                cells.setdefault(normalize_column_name(name), value)
        if cells.keys() & TEXT_COLUMNS == {"txt"}:
            cells["text"] = cells["txt"] and cells["txt"].strip()
    return cells


def _serialize_row(cells: Cells, cache: Cache) -> Cells:
    """Return `cells` as JSON data. Audio is stored in `cache`, and other bytes are dropped."""
    blob_keys = {
        name: cache.put_blob(value["bytes"])
        for name, value in cells.items()
        if isinstance(value, dict) and isinstance(value.get("bytes"), bytes)
    }
    return {"cells": _to_json_value(cells), "blobs": blob_keys}


def _to_json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): _to_json_value(item) for name, item in value.items()}
    if isinstance(value, list | bytes):
        return list(map(_to_json_value, value)) if isinstance(value, list) else []
    return value if isinstance(value, str | int | float | None) else str(value)


def _deserialize_row(cached_row: Cells, cache: Cache) -> Cells | None:
    """Return the cells of `cached_row`, or None if an audio blob is missing from `cache`."""
    cells: Cells = cached_row["cells"]
    for name, blob_key in cached_row["blobs"].items():
        cells[name]["bytes"] = cache.get_blob(blob_key)
        if cells[name]["bytes"] is None:
            return None
    return cells
