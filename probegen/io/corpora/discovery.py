"""Listing the files of a corpus directory, and resolving the audio paths of a manifest."""

import os
from collections.abc import Iterable
from pathlib import Path

from probegen.io.audio.files import AUDIO_SUFFIXES, SECONDARY_AUDIO_SUFFIXES
from probegen.io.results import MARKED_SET_KIND, PROBE_SET_KIND, ResultDirectory
from probegen.io.transaction import RUN_FILE

_MAX_PATH_LENGTH = 4000


def list_corpus_files(directory: Path) -> list[Path]:
    """Return the files under `directory`, following symbolic links.

    Hidden files and nested probe sets, marked sets and exports are excluded.
    """
    paths, visited = [], set()
    for root, subdirectories, names in os.walk(directory, followlinks=True):
        parent = Path(root)
        is_nested_result = parent != directory and RUN_FILE in names
        if parent.resolve() in visited or (is_nested_result and _has_generated_audio(parent)):
            subdirectories.clear()
            continue
        visited.add(parent.resolve())
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        paths += [parent / name for name in names if not name.startswith(".")]
    return sorted(paths)


def _has_generated_audio(directory: Path) -> bool:
    kind = ResultDirectory(directory).metadata.kind
    return kind in (PROBE_SET_KIND, MARKED_SET_KIND) or kind.endswith(" export")


def filter_audio_files(paths: Iterable[Path]) -> list[Path]:
    """Return the audio files in `paths`, except secondary formats that have a converted copy."""
    suffixes = {p: suffix for p in paths if (suffix := p.suffix.lower()) in AUDIO_SUFFIXES}
    secondary = {path for path in suffixes if suffixes[path] in SECONDARY_AUDIO_SUFFIXES}
    converted = {path.parent / path.stem for path in suffixes if path not in secondary}
    return [p for p in suffixes if p not in secondary or p.parent / p.stem not in converted]


def index_audio_files(directory: Path) -> dict[str, Path]:
    """Return the audio files under `directory` by stem."""
    return {path.stem: path for path in filter_audio_files(list_corpus_files(directory))}


def resolve_audio_path(name: str, directory: Path) -> Path:
    """Return the file `name` in `directory` or in its nearest ancestor that has the file.

    Kaldi, Lhotse and WeNet paths are relative to a recipe's root, an ancestor of `directory`.
    """
    name = name.replace("\0", "")
    candidates = [parent / name for parent in (directory, *directory.absolute().parents)]
    existing_paths = filter(Path.is_file, candidates)
    return next(existing_paths, candidates[0]) if len(name) < _MAX_PATH_LENGTH else candidates[0]
