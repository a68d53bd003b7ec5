"""Atomic file writes, and portable file names."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from probegen.core.digests import compute_digest
from probegen.core.errors import InputError

_WINDOWS_RESERVED_PATTERN = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def create_parent_directory(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError) as error:
        conflict = next(filter(os.path.lexists, path.parents))
        raise InputError(
            f"Cannot write {path}: {conflict} exists and is not a directory. Move it, or choose "
            "another path."
        ) from error


@contextmanager
def _replace_on_success(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` on success. An `OSError` names `path`."""
    create_parent_directory(path)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.probegen-partial")
    try:
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, temporary_path, str(temporary_path)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):  # a failed cleanup must not mask the original error
            temporary_path.unlink()


@contextmanager
def open_atomic(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    with (
        _replace_on_success(path) as temporary_path,
        temporary_path.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        yield file


def write_bytes(path: Path, data: bytes) -> None:
    with _replace_on_success(path) as temporary_path:
        temporary_path.write_bytes(data)


def to_safe_filename(text: str) -> str:
    """Return a portable file name for `text`. Distinct texts get distinct names."""
    name = re.sub(r"[^\w.=+-]", "_", text, flags=re.ASCII).strip(".-")[:100]
    if name and name == text and not _WINDOWS_RESERVED_PATTERN.match(name):
        return name
    return f"{name.replace('.', '_')}_{compute_digest(text)[:8]}"
