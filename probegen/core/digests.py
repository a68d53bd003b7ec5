"""Content digests, and random generators that are seeded from digests."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path

import numpy as np


def digest_bytes(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def compute_digest(*parts: object) -> str:
    """Return the digest of `parts`, which must be JSON-serializable."""
    return digest_bytes(json.dumps(parts, sort_keys=True).encode())


def get_file_state(path: Path) -> tuple[int, ...]:
    """Return the inode, size and timestamps of `path`, as a key for invalidating caches."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest_file(path: Path) -> str:
    return _digest_file(path, get_file_state(path))


@lru_cache(maxsize=1024)
def _digest_file(path: Path, _file_state: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def create_rng(seed: int, *purpose: object) -> np.random.Generator:
    """Return a generator for `seed` and `purpose`, so that results do not depend on task order."""
    return np.random.default_rng(int(compute_digest(seed, *purpose), 16))
