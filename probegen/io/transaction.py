"""A directory that probegen shares with its user, and changes in atomic transactions.

`run.json` lists the digest of each file that probegen wrote. A file is replaced or deleted only if
it still has that digest, and an irreplaceable file is moved to `previous/` instead. A command
writes into a hidden staging directory, and `commit` moves the files to their destinations. If the
process is killed during a commit, the next command completes it from a journal.
"""

import json
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count, filterfalse
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from probegen.core.digests import compute_digest, digest_file
from probegen.core.errors import InputError, format_names
from probegen.io.atomic import write_bytes
from probegen.io.metadata import FORMAT_VERSION, RunMetadata
from probegen.io.migrations import migrate_metadata

log = logging.getLogger("probegen")

RUN_FILE, ARCHIVE_DIRECTORY = "run.json", "previous"
# The name of a variant's audio file contains its digest, so `run.json` need not list the file.
DIGEST_NAME_PATTERN = re.compile(r"audio/[^/]+\.([0-9a-f]{16})\.flac")
_LOCK_FILE, _STAGING_PREFIX, _JOURNAL_FILE = ".probegen-lock", ".probegen-staging-", "journal.json"
_INTERNAL_PATH_PATTERN = re.compile(
    rf"[/\\]({re.escape(_LOCK_FILE)}|{re.escape(_STAGING_PREFIX)}\w+([/\\]files)?)"
)


class TransactionalDirectory:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._reset_state()

    def _reset_state(self) -> None:
        self._staging_directory: Path | None = None
        self._staged_names: set[str] = set()
        self._removed_names: set[str] = set()
        self._archived_names: set[str] = set()
        self.metadata = self._read_metadata()

    def _read_json(self) -> dict[str, Any]:
        """Return the content of `run.json`, or {} if probegen did not write that file."""
        try:
            data = json.loads((self.path / RUN_FILE).read_bytes())
        except FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError:
            return {}
        return data if isinstance(data, dict) and data.get("tool") == "probegen" else {}

    def _read_metadata(self) -> RunMetadata:
        if not (data := self._read_json()):
            return RunMetadata()
        if data["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer probegen. Upgrade probegen.")
        data = migrate_metadata(data, self.path)
        data.pop("digest", None)
        try:
            return RunMetadata.model_validate(data)
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise InputError(f"{self.path / RUN_FILE} has an invalid value for {field}.") from None

    def _is_irreplaceable(self, name: str) -> bool:
        """Return whether the file `name` has data that cannot be recomputed from other files."""
        return False

    def _would_lose_data(self, name: str, replacement: Path) -> bool:
        """Return whether overwriting `name` with `replacement` would lose irreplaceable data."""
        return self._is_irreplaceable(name)

    def get_path(self, name: str) -> Path:
        """Return the path from which to read `name`, which reflects uncommitted changes."""
        if name in self._staged_names or name in self._removed_names:
            return self._get_staged_path(name)
        if not self.contains_path(name):
            raise InputError(
                f"{self.path / name} links outside {self.path}. Replace the link with the file."
            )
        return self.path / name

    def list_files(self, subdirectory: str) -> list[Path]:
        """List the files and links in `subdirectory`, including uncommitted changes."""
        prefix = f"{subdirectory}/"
        paths = {prefix + path.name: path for path in (self.path / subdirectory).glob("*")}
        paths = {name: path for name, path in paths.items() if name not in self._removed_names}
        paths |= {n: self._get_staged_path(n) for n in self._staged_names if n.startswith(prefix)}
        return [paths[name] for name in sorted(paths) if paths[name].is_file()]

    def contains_path(self, name: str) -> bool:
        """Return whether `name` is inside the directory after symbolic links are resolved."""
        return Path(os.path.realpath(self.path / name)).is_relative_to(self.path.resolve())

    def is_managed(self, name: str) -> bool:
        """Return whether probegen wrote the file `name`, and the file is unmodified."""
        return name in self._staged_names or self._is_unchanged(name, self.metadata)

    def _is_unchanged(self, name: str, metadata: RunMetadata) -> bool:
        path = self.path / name
        if path.is_symlink() or not (path.is_file() and self.contains_path(name)):
            return False
        if name == RUN_FILE:
            data = self._read_json()
            return "digest" not in data or data["digest"] == _digest_metadata(data)
        if match := DIGEST_NAME_PATTERN.fullmatch(name):
            return digest_file(path).startswith(match[1])
        return digest_file(path) in metadata.written.get(name, ())

    def can_write(self, name: str) -> bool:
        """Return whether the file `name` is absent, managed, or stored without a digest."""
        is_unverified = name in self.metadata.unverified
        return not os.path.lexists(self.path / name) or is_unverified or self.is_managed(name)

    def require_writable(self, names: Iterable[str]) -> None:
        names = list(names)
        for parent in {Path(name).parent for name in names}:
            self._validate_subdirectory(parent)
        if conflicts := [name for name in names if not self.can_write(name)]:
            raise InputError(
                f"In {self.path}, another program created or modified {format_names(conflicts)}. "
                "probegen does not overwrite such a file. Move it, or choose another --out."
            )

    def _validate_subdirectory(self, name: Path) -> None:
        path = self.path / name
        if not self.contains_path(str(name)):
            raise InputError(
                f"{path} links outside {self.path}. Replace the link with a directory, or choose "
                "another --out."
            )
        if os.path.lexists(path) and not path.is_dir():
            raise InputError(f"{path} is not a directory. Move it, or choose another --out.")

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Lock the directory, and commit the changes of the block if it succeeds."""
        with self._name_destination_in_errors(), self._acquire_lock():
            self._recover_staged_files()
            try:
                yield
                self.commit()
            finally:
                staging_directory = self._staging_directory
                if staging_directory and not (staging_directory / _JOURNAL_FILE).exists():
                    shutil.rmtree(staging_directory, ignore_errors=True)
                self._reset_state()

    @contextmanager
    def _name_destination_in_errors(self) -> Iterator[None]:
        """Set `OSError.filename` to the destination if it is None or a temporary path."""
        try:
            yield
        except OSError as error:
            destination = _INTERNAL_PATH_PATTERN.sub("", str(error.filename or self.path))
            if not error.errno or destination == error.filename:
                raise
            raise OSError(error.errno, error.strerror, destination) from error

    def recover_commit(self) -> None:
        """Complete an interrupted commit, if there is one. Call this before reading files."""
        journals = self.path.glob(f"{_STAGING_PREFIX}*/{_JOURNAL_FILE}")
        if not self._staging_directory and any(journals):
            with self._acquire_lock():
                self._recover_staged_files()

    @contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        if file := next(filter(Path.is_file, (self.path, *self.path.parents)), None):
            raise InputError(f"Invalid --out: {file} is a file, but a directory is expected.")
        lock_path, is_new = self.path / _LOCK_FILE, not self.path.exists()
        if lock_path.is_symlink():
            raise InputError(f"The lock file {lock_path} is a symbolic link. Remove it.")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(lock_path, timeout=0).acquire()
        except Timeout:
            raise InputError(
                f"Another probegen command is running in {self.path}. Wait until it exits, or "
                "choose another --out."
            ) from None
        with lock:
            try:
                yield
            finally:
                with suppress(OSError):
                    lock_path.unlink()
                    if is_new:
                        self.path.rmdir()  # fails unless the directory is empty

    def _recover_staged_files(self) -> None:
        """Apply each staging directory that has a journal, and delete all staging directories."""
        for directory in self.path.glob(f"{_STAGING_PREFIX}*"):
            if directory.is_dir() and not directory.is_symlink():
                if (directory / _JOURNAL_FILE).is_file():
                    self._apply_journal(directory)
                shutil.rmtree(directory)
        self._reset_state()

    def _get_staged_path(self, name: str) -> Path:
        if self._staging_directory is None:
            self._staging_directory = Path(tempfile.mkdtemp(prefix=_STAGING_PREFIX, dir=self.path))
        return self._staging_directory / "files" / name

    def stage_file(self, name: str) -> Path:
        """Return the staging path at which to write the file that `commit` moves to `name`."""
        if DIGEST_NAME_PATTERN.fullmatch(name):  # `commit` archives a corrupt file of this name
            self._validate_subdirectory(Path(name).parent)
        else:
            self.require_writable([name])
        path = self._get_staged_path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._staged_names.add(name)
        self._removed_names.discard(name)
        return path

    def write_files(
        self,
        files: Mapping[str, bytes] | Iterable[tuple[str, bytes]],
        replace_prefixes: tuple[str, ...] = (),
    ) -> None:
        """Stage `files`, and remove the other managed files that start with `replace_prefixes`."""
        stale_names = {name for name in self.metadata.written if name.startswith(replace_prefixes)}
        for name, data in files.items() if isinstance(files, Mapping) else files:
            self.stage_file(name).write_bytes(data)
            stale_names.discard(name)
        self.remove(stale_names)

    def remove(self, names: Iterable[str]) -> None:
        """Remove the managed files in `names`. An edited file is preserved and becomes untracked.

        An irreplaceable file is also preserved. Only `archive_file` removes such a file.
        """
        for name in filterfalse(self._is_irreplaceable, names):
            self._unstage_file(name)
            if name in self.metadata.unverified:
                self.archive_file(name)
            elif self.is_managed(name):
                self._removed_names.add(name)
            elif self.metadata.written.pop(name, None) and (self.path / name).exists():
                log.warning(f"{self.path / name} was edited and is not removed. It may be stale.")

    def archive_file(self, name: str) -> None:
        """Move the file `name` into `previous/` on commit."""
        self._unstage_file(name)
        self._removed_names.add(name)
        self._archived_names.add(name)

    def _unstage_file(self, name: str) -> None:
        if name in self._staged_names:
            self._staged_names.remove(name)
            self._get_staged_path(name).unlink(missing_ok=True)

    def commit(self) -> None:
        changed_names = self._staged_names | self._removed_names
        if not changed_names and self.metadata.to_json() == self._read_metadata().to_json():
            return
        digests = {n: d for n, d in self.metadata.written.items() if n not in changed_names}
        for name in sorted(filterfalse(DIGEST_NAME_PATTERN.fullmatch, self._staged_names)):
            digests[name] = [digest_file(self._get_staged_path(name))]
        unverified = [name for name in self.metadata.unverified if name not in changed_names]
        data = self.metadata.to_json() | {"written": digests, "unverified": unverified}
        text = json.dumps(data | {"digest": _digest_metadata(data)}, indent=2, ensure_ascii=False)
        write_bytes(self._get_staged_path(RUN_FILE), text.encode(errors="backslashreplace"))
        assert self._staging_directory
        journal = {"remove": sorted(self._removed_names), "set_aside": sorted(self._archived_names)}
        write_bytes(self._staging_directory / _JOURNAL_FILE, json.dumps(journal).encode())
        self._apply_journal(self._staging_directory)
        shutil.rmtree(self._staging_directory)
        self._reset_state()

    def _apply_journal(self, staging_directory: Path) -> None:
        """Apply the changes in `staging_directory`. This is idempotent, as `run.json` is last."""
        journal_path, files = staging_directory / _JOURNAL_FILE, staging_directory / "files"
        journal, metadata = json.loads(journal_path.read_bytes()), self._read_metadata()
        names = [
            Path(root, name).relative_to(files).as_posix()
            for root, _, file_names in (() if files.is_symlink() else os.walk(files))
            for name in file_names
        ]
        for name in sorted(set(names) - {RUN_FILE}):
            self._replace_file(name, files / name, metadata)
        for name in journal["remove"]:
            if name in journal["set_aside"] and self.contains_path(name):
                self._move_to_archive(name)
            elif self._is_unchanged(name, metadata):
                (self.path / name).unlink()
        if RUN_FILE in names:
            self._replace_file(RUN_FILE, files / RUN_FILE, metadata)
        journal_path.unlink()

    def _replace_file(self, name: str, staged_path: Path, metadata: RunMetadata) -> None:
        path = self.path / name
        self._validate_subdirectory(Path(name).parent)
        is_regular_file = path.is_file() and not path.is_symlink()
        is_identical = is_regular_file and digest_file(path) == digest_file(staged_path)
        if not is_identical and (
            not self._is_unchanged(name, metadata) or self._would_lose_data(name, staged_path)
        ):
            self._move_to_archive(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        staged_path.replace(path)

    def _move_to_archive(self, name: str) -> None:
        """Move the file `name` into the first numbered subdirectory of `previous/` without it."""
        if not os.path.lexists(self.path / name):
            return
        self._validate_subdirectory(Path(ARCHIVE_DIRECTORY))
        archive_names = (f"{ARCHIVE_DIRECTORY}/{number}/{name}" for number in count(1))
        paths = (self.path / n for n in archive_names if self.contains_path(n))
        destination = next(filterfalse(os.path.lexists, paths))
        destination.parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).replace(destination)
        log.warning(f"Archived the previous {name} as {destination}.")


def _digest_metadata(data: Mapping[str, Any]) -> str:
    return compute_digest({name: value for name, value in data.items() if name != "digest"})
