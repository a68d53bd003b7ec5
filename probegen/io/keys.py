"""Watermark keys and their files. No message or `repr` contains the secret."""

import hashlib
import hmac
import json
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import NamedTemporaryFile

from probegen.core.errors import InputError

KEY_VERSION = 1  # it also determines the watermark sites and the derivation of bits
_FILE_KIND = "probegen key"
_SECRET_BYTES = 32
_MAX_FILE_BYTES = 4096

KeyPaths = Path | str | Sequence[Path | str]


@dataclass(frozen=True)
class Key:
    name: str
    secret: bytes = field(repr=False)
    mark_count: int = 0  # in the set for which the key was created, or 0 if unknown

    @property
    def commitment(self) -> str:
        """The publishable hash of the secret, equal to `printf %s SECRET | sha256sum`."""
        return hashlib.sha256(self.secret.hex().encode()).hexdigest()

    def derive_bit(self, name: str) -> int:
        return hmac.digest(self.secret, name.encode(), "sha256")[0] & 1


def to_key_paths(keys: KeyPaths) -> list[Path]:
    return [Path(key) for key in ([keys] if isinstance(keys, str | os.PathLike) else keys)]


def create_key(path: Path, mark_count: int = 0) -> None:
    """Write a new key to `path` atomically, with mode 600. An existing file is an error."""
    fields = {"kind": _FILE_KIND, "format_version": KEY_VERSION, "marks": mark_count}
    text = json.dumps(fields | {"secret": secrets.token_hex(_SECRET_BYTES)}, indent=2)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=path.parent, prefix=".") as file:
            print(text, file=file, flush=True)
            os.fsync(file.fileno())  # a marked set cannot be verified without its key
            os.link(file.name, path)  # unlike a rename, this never replaces a file
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def read_keys(paths: Sequence[Path]) -> list[Key]:
    """Read the keys at `paths`, named by file stem, or by commitment if two stems are equal."""
    keys = list(map(_read_key, paths))
    if len({key.commitment for key in keys}) < len(keys):
        raise InputError(f"Duplicate key among {', '.join(map(str, paths))}. Pass each key once.")
    if len({key.name.casefold() for key in keys}) < len(keys):
        return [replace(key, name=key.commitment[:8]) for key in keys]
    return keys


def find_key_files(directory: Path) -> list[Path]:
    paths = (p for p in directory.rglob("*") if p.is_file() and p.stat().st_size <= _MAX_FILE_BYTES)
    return [path for path in paths if f'"{_FILE_KIND}"'.encode() in path.read_bytes()]


def _read_key(path: Path) -> Key:
    if not path.is_file():
        raise InputError(f"The key file {path} does not exist.")
    with path.open("rb") as file:
        data = file.read(_MAX_FILE_BYTES)
    try:
        fields = json.loads(data)
        if fields["kind"] == _FILE_KIND and fields["format_version"] > KEY_VERSION:
            raise InputError(f"{path} was written by a newer probegen. Upgrade probegen.")
        secret = bytes.fromhex(fields["secret"]) if fields["kind"] == _FILE_KIND else b""
    except ValueError, KeyError, TypeError:
        secret = b""
    if len(secret) != _SECRET_BYTES:
        raise InputError(
            f"{path} is not a probegen key, or is corrupt. To create a key, run `probegen mark` "
            "with a --key path that does not exist."
        )
    return Key(path.stem, secret, fields.get("marks", 0))
