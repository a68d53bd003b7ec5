"""The content-addressed cache. A corrupt entry is treated as a cache miss."""

import json
import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from probegen.core.digests import compute_digest, digest_bytes, digest_file
from probegen.core.errors import Skip
from probegen.io.atomic import create_parent_directory, write_bytes


@dataclass(frozen=True)
class Attempt:
    """One invocation of a command. It scopes the cached outputs of opaque models."""

    output_directory: Path | None = None  # required for resuming
    scope: str = ""  # commands with the same scope and output directory can resume each other
    shard: str | None = None  # I/N
    resume: bool = False  # whether to reuse the outputs of unfinished attempts
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class Cache:
    def __init__(self, root: Path | None = None, attempt: Attempt | None = None) -> None:
        directory = root or os.environ.get("PROBEGEN_CACHE") or user_cache_path("probegen")
        self.root = Path(directory).expanduser().resolve()
        self.attempt = attempt or Attempt()

    def get_path(self, stage: str, key: str) -> Path:
        return self.root.joinpath(stage, key[:2], key)

    def get(self, stage: str, key: str) -> Any:
        try:
            return json.loads(self.get_path(stage, key).read_bytes())
        except FileNotFoundError, ValueError:
            return None

    def put(self, stage: str, key: str, value: object) -> None:
        write_bytes(self.get_path(stage, key), json.dumps(value).encode())

    def get_or_compute(self, stage: str, key: str, compute: Callable[[], object]) -> Any:
        """Return the JSON value for `key`, calling `compute` on a miss. A `Skip` is cached too."""
        entry = self.get(stage, key)
        if entry is None:
            try:
                entry = json.loads(json.dumps({"value": compute()}))
            except Skip as skip:
                entry = {"skip": str(skip)}
            self.put(stage, key, entry)
        if "skip" in entry:
            raise Skip(entry["skip"])
        return entry["value"]

    def put_blob(self, data: bytes) -> str:
        key = digest_bytes(data)
        write_bytes(self.get_path("blobs", key), data)
        return key

    def store_file(self, path: Path, name: str) -> Path:
        """Move `path` into the cache under the file name `name`, and return the new path."""
        create_parent_directory(stored_path := self.get_path("files", digest_file(path)) / name)
        return path.replace(stored_path)

    def get_blob(self, key: str) -> bytes | None:
        try:
            data = self.get_path("blobs", key).read_bytes()
        except FileNotFoundError:
            return None
        return data if digest_bytes(data) == key else None

    def get_or_compute_blob(self, stage: str, key: str, compute: Callable[[], bytes]) -> bytes:
        blob_key = self.get(stage, key)
        data = self.get_blob(blob_key) if blob_key else None
        if data is None:
            data = compute()
            self.put(stage, key, self.put_blob(data))
        return data

    def get_or_compute_files(
        self, stage: str, key: str, compute: Callable[[], dict[str, bytes]]
    ) -> dict[str, bytes]:
        blob_keys = self.get(stage, key) or {}
        blobs = {name: self.get_blob(blob_key) for name, blob_key in blob_keys.items()}
        files = {name: data for name, data in blobs.items() if data is not None}
        if not files or len(files) < len(blob_keys):
            files = compute()
            self.put(stage, key, {name: self.put_blob(data) for name, data in files.items()})
        return files

    def digest_tree(self, root: Path) -> str:
        """Return the digest of the file or directory `root`, excluding hidden files."""
        paths = [root] if root.is_file() else sorted(root.rglob("*"))
        names = [path.relative_to(root) for path in paths if path.is_file()]
        names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
        return compute_digest([(n.as_posix(), self._get_file_digest(root / n)) for n in names])

    def _get_file_digest(self, file: Path) -> Any:
        """Return the digest of `file`, which is read again only after it has changed."""
        status = file.stat()
        key = compute_digest(str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return self.get_or_compute("digests", key, lambda: digest_file(file))
