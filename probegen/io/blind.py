"""The opaque ids and the files of a blind export.

An id is a keyed hash of the audio's digest. The key is random and never exported, so an id cannot
be recomputed from public data. Variants with identical audio share an id, and changed audio gets
a new one.
"""

import hmac
import re
import secrets
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from probegen.core.errors import InputError
from probegen.io.results import ResultDirectory
from probegen.io.tables import write_csv
from probegen.io.transaction import DIGEST_NAME_PATTERN
from probegen.io.variant_store import VariantStore

BLIND, BLIND_KEY_FILE, SUBMISSION_FILE = "blind", "blind.key", "submission.csv"
# An id has no digits or vowels, so a spreadsheet finds no number, date or word to convert.
_ID_ALPHABET, _ID_LENGTH = "bcdfghjkmnpqrstv", 16
_HEX_TO_ALPHABET = str.maketrans("0123456789abcdef", _ID_ALPHABET)
BLIND_ID_PATTERN = re.compile(f"blind_[{_ID_ALPHABET}]{{{_ID_LENGTH}}}")
_KEY_BYTES = 32


def compute_blind_id(key: bytes, audio_filepath: str) -> str:
    """Return the id under `key` of the audio that a manifest row has at `audio_filepath`."""
    if not (match := DIGEST_NAME_PATTERN.fullmatch(audio_filepath)):
        raise InputError(
            f"Invalid audio_filepath {audio_filepath!r} in the manifest. Run `probegen generate` "
            "again."
        )
    digest = hmac.digest(key, match[1].encode(), "sha256").hex()
    return f"blind_{digest[:_ID_LENGTH].translate(_HEX_TO_ALPHABET)}"


def format_blind_audio_path(blind_id: str) -> str:
    return f"audio/{blind_id}.flac"


def read_blind_keys(store: VariantStore) -> list[bytes]:
    """Return the keys of `store`. Exports use the first; the others came with a copied set."""
    if not store.has_file(BLIND_KEY_FILE):
        return []
    path = store.get_path(BLIND_KEY_FILE)
    try:
        keys = list(map(bytes.fromhex, path.read_text("utf-8-sig").split()))
    except ValueError:
        keys = []
    if {len(key) for key in keys} != {_KEY_BYTES}:
        raise InputError(
            f"{path} is corrupt: expected {2 * _KEY_BYTES} hexadecimal digits per line. Restore "
            "it, or delete it, which invalidates the ids of all earlier blind exports."
        )
    return keys


def add_blind_keys(directory: ResultDirectory, keys: Sequence[bytes]) -> None:
    """Append `keys` to those of `directory`, which the caller has locked."""
    stored_keys = read_blind_keys(directory) if keys else []
    if new_keys := [key for key in keys if key not in stored_keys]:
        content = "".join(f"{key.hex()}\n" for key in (*stored_keys, *new_keys))
        directory.write_files({BLIND_KEY_FILE: content.encode()})


def get_or_create_blind_key(directory: ResultDirectory) -> bytes:
    """Return the key for exports of `directory`. Only the first call writes to the directory."""
    if not read_blind_keys(directory):
        try:
            with directory.open_transaction():
                if not read_blind_keys(directory):  # another export may have created it
                    add_blind_keys(directory, [secrets.token_bytes(_KEY_BYTES)])
        except PermissionError:
            raise InputError(
                f"Cannot write {directory.path / BLIND_KEY_FILE}, which maps blind ids to "
                "variants. Export from a writable copy of the probe set, and keep that copy."
            ) from None
    return read_blind_keys(directory)[0]


def write_submission(
    path: Path, hypotheses: Mapping[str, str | None], truncated_ids: Collection[str] = ()
) -> None:
    """Write `hypotheses` by blind id. None has no row, because an empty cell is an empty output."""
    columns = ["id", "file_name", "hypothesis", *(["truncated"] if truncated_ids else [])]
    rows = (
        (blind_id, format_blind_audio_path(blind_id), text, blind_id in truncated_ids)
        for blind_id, text in sorted(hypotheses.items())
        if text is not None
    )
    # Without a byte order mark, Excel reads non-ASCII text in the system's code page.
    is_ascii = all(text.isascii() for text in hypotheses.values() if text)
    encoding = "utf-8" if is_ascii else "utf-8-sig"
    write_csv(path, columns, (row[: len(columns)] for row in rows), encoding)
