"""Discovery of prediction files in user-specified paths."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import filterfalse, islice
from pathlib import Path

from probegen.core.errors import InputError, format_count, format_names
from probegen.io.audio.files import AUDIO_SUFFIXES
from probegen.io.corpora.transcripts import SUBTITLE_SUFFIXES, is_transcript, read_transcript
from probegen.io.corpora.transcripts.segment_tables import (
    START_COLUMNS,
    has_segment_times,
    read_segment_rows,
)
from probegen.io.predictions.files import (
    PREDICTION_SUFFIXES,
    PredictionColumns,
    PredictionFile,
    TextRow,
    normalize_id,
    read_predictions,
)
from probegen.io.results import SCORES_KIND, ResultDirectory
from probegen.io.tables import TableRow, get_table_suffix
from probegen.io.transaction import ARCHIVE_DIRECTORY, RUN_FILE

_IGNORED_PREFIX = re.compile(r"(\.|readme|licen[cs]e|notice|~\$|__macosx)", re.IGNORECASE)
_SUFFIXES = (*PREDICTION_SUFFIXES, *SUBTITLE_SUFFIXES)
# Whisper writes each transcript in several formats. The lowest value is read; the default is 1.
_PRECEDENCE = {".json": 0, ".csv": 2, ".tsv": 2}


def is_ignored_path(relative_path: Path) -> bool:
    return any(map(_IGNORED_PREFIX.match, relative_path.parts))


def is_prediction_path(path: Path) -> bool:
    return get_table_suffix(path) in _SUFFIXES or path.name == "text"


def find_prediction_paths(
    paths: Iterable[Path], excluded_paths: Sequence[Path] = ()
) -> tuple[list[Path], list[str]]:
    """Return the prediction files in `paths`, recursively, and notes on unsupported files."""
    prediction_paths, unsupported_names = [], []
    exclusions = {path.resolve() for path in excluded_paths}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if not path.is_dir():
            prediction_paths.append(path)
            continue
        files = [file for file in _list_input_files(path) if file.resolve() not in exclusions]
        if not any(map(is_prediction_path, files)):
            raise InputError(f"{path} contains no prediction files ({', '.join(_SUFFIXES)}).")
        prediction_paths += filter(is_prediction_path, files)
        other_files = filterfalse(is_prediction_path, files)
        unsupported_names += [p.name for p in other_files if p.suffix.lower() not in AUDIO_SUFFIXES]
    unique_paths = list({path.resolve(): path for path in prediction_paths}.values())
    file_count = format_count(len(unsupported_names), "file")
    note = f"Ignored {file_count} in no known format: {format_names(unsupported_names)}."
    return unique_paths, [note] if unsupported_names else []


def _list_input_files(directory: Path) -> list[Path]:
    """Return the files under `directory`, except the results of an earlier `score` command."""
    paths = [p for p in directory.rglob("*") if not is_ignored_path(p.relative_to(directory))]
    result_paths = set[Path]()
    for result in (ResultDirectory(path.parent) for path in paths if path.name == RUN_FILE):
        if result.metadata.kind == SCORES_KIND:
            names = (RUN_FILE, *result.metadata.written, *result.metadata.unverified)
            result_paths.update(result.path / name for name in names)
            result_paths.update((result.path / ARCHIVE_DIRECTORY).rglob("*"))
    return sorted(path for path in paths if path.is_file() and path not in result_paths)


def read_prediction_files(
    paths: Sequence[Path], columns: PredictionColumns, references: PredictionFile | None
) -> list[PredictionFile]:
    """Return one `PredictionFile` per table in `paths`, and one per directory of transcripts."""
    reference_ids = set(map(normalize_id, references.clips)) if references else set()
    clip_paths = {path for path in paths if _get_clip_id(path) in reference_ids}
    clip_groups = {(path.parent, get_table_suffix(path)) for path in clip_paths}
    transcripts: defaultdict[Path, dict[str, Path]] = defaultdict(dict)
    for path in sorted(paths, key=lambda path: _PRECEDENCE.get(get_table_suffix(path), 1)):
        clip_id, suffix = _get_clip_id(path), get_table_suffix(path)
        is_in_clip_group = (path.parent, suffix) in clip_groups
        if clip_id not in transcripts.get(path.parent, ()) and (
            is_transcript(path, allow_id=is_in_clip_group)
            or (suffix == ".txt" and path in clip_paths)
            or _is_segment_table(path, columns, references, is_in_clip_group=is_in_clip_group)
        ):
            transcripts[path.parent][clip_id] = path
    files = [
        read_predictions(path, columns, has_references=not references)
        for path in paths
        if _get_clip_id(path) not in transcripts.get(path.parent, ())
    ]
    for file in files:
        if references and references.has_ids and file.path in clip_paths and not file.has_ids:
            raise InputError(
                f"{file.path} has the name of a clip, but neither clip ids nor timed segments. "
                "Expected the columns `id` and `text`, or `start` and `text`."
            )
    for directory, paths_by_id in transcripts.items():
        clips = {
            clip_id: TextRow(None, read_transcript(path), TableRow(path, 1, {"id": clip_id}))
            for clip_id, path in paths_by_id.items()
        }
        files.append(PredictionFile(directory, directory.resolve().name, "", clips))
    return files


def _is_segment_table(
    path: Path,
    columns: PredictionColumns,
    references: PredictionFile | None,
    *,
    is_in_clip_group: bool,
) -> bool:
    """Return whether the rows of `path` are the segments of one clip, instead of one row per clip.

    `is_in_clip_group` means that `path`, or a sibling with its suffix, has the name of a clip.
    """
    if is_in_clip_group:
        return read_segment_rows(path, allow_id=True) is not None
    if not references or not references.has_ids or columns.id or columns.hypothesis:
        return False
    # Timed references may be the same segments, which are then paired by row order.
    if any(clip.row.find_column(START_COLUMNS) for clip in islice(references.clips.values(), 1)):
        return False
    return has_segment_times(read_segment_rows(path, allow_id=False) or ())


def _get_clip_id(path: Path) -> str:
    return normalize_id(Path(path.name.removesuffix(".gz")).stem)
