"""Reading submissions: prediction files for a probe set, which a spreadsheet may have saved."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from probegen.core.errors import InputError, format_count, format_names
from probegen.io.atomic import to_safe_filename
from probegen.io.blind import BLIND, SUBMISSION_FILE
from probegen.io.corpora.transcripts.segment_tables import START_COLUMNS
from probegen.io.entries import AUDIO_COLUMNS, ID_COLUMNS
from probegen.io.export_store import format_export_kind
from probegen.io.predictions.discovery import find_prediction_paths, is_ignored_path
from probegen.io.predictions.files import (
    HYPOTHESIS_COLUMNS,
    REFERENCE_COLUMNS,
    PredictionColumns,
    is_chunk_row,
    parse_model_and_dataset,
    read_predictions,
    read_text_rows,
)
from probegen.io.predictions.probe_set import Predictions, match_predictions
from probegen.io.predictions.variant_index import MAX_LISTED_IDS, IdAudit, VariantIndex
from probegen.io.results import ResultDirectory
from probegen.io.tables import normalize_column_name
from probegen.io.transaction import ARCHIVE_DIRECTORY, RUN_FILE

_SPREADSHEET_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
# The languages for which Windows uses code page 1252.
_CP1252_LANGUAGES = "af ca da de en es eu fi fr ga gl id is it ms nb nl nn no pt sv sw".split()
# Excel's error values in English, German, French and Spanish, and LibreOffice's.
_FORMULA_ERROR_PATTERN = re.compile(
    r"#[¿¡]?(NAME|NOM|NOMBRE|VALUE|WERT|VALEUR|VALOR|REF|BEZUG|ERROR)[?!]|Err:5\d\d"
)


class Submission(NamedTuple):
    predictions: Predictions
    audit: IdAudit
    notes: list[str]


def find_submissions(paths: Sequence[Path]) -> tuple[dict[str, Path], list[str]]:
    """Return the prediction files in `paths` by model name, and notes on the ignored files.

    A file names its model. Its directory does so if several files have the same name, or if it is
    a `submission.csv` that was found by searching a directory.
    """
    generated_files = [file for path in paths for file in _list_generated_files(path)]
    found_paths, notes = find_prediction_paths(paths, generated_files)
    files = [path for path in found_paths if path.name != RUN_FILE]
    if not files:
        raise InputError(f"No prediction file in {format_names(list(map(str, paths)))}.")
    paths_by_stem = defaultdict(list)
    for path in files:
        paths_by_stem[parse_model_and_dataset(path)[0].casefold()].append(path)
    models: dict[str, tuple[str, Path]] = {}
    for stem, group in paths_by_stem.items():
        is_template_name = stem == Path(SUBMISSION_FILE).stem
        if len(group) == 1 and (group[0] in paths or not is_template_name):
            names = [parse_model_and_dataset(group[0])[0]]
        else:
            suffix = "" if is_template_name else f"-{parse_model_and_dataset(group[0])[0]}"
            names = [name + suffix for name in _find_distinct_directory_names(group)]
        for name, path in zip(map(_to_model_name, names), group, strict=True):
            if (other_path := models.setdefault(name.casefold(), (name, path))[1]) != path:
                raise InputError(
                    f"{other_path} and {path} both define model '{name}'. Rename or remove one."
                )
    return dict(models.values()), notes


def _list_generated_files(directory: Path) -> Iterator[Path]:
    """Yield the files under `directory` that probegen wrote, and that are no submissions."""
    for result in (ResultDirectory(path.parent) for path in directory.rglob(RUN_FILE)):
        if result.is_probe_set:  # such as the output of an earlier `score`
            yield from result.path.rglob("*")
        elif result.metadata.kind:
            yield from (result.path / ARCHIVE_DIRECTORY).rglob("*")
            if result.metadata.kind == format_export_kind(BLIND) and result.is_managed(
                SUBMISSION_FILE
            ):
                yield result.path / SUBMISSION_FILE  # the empty template


def _find_distinct_directory_names(paths: Sequence[Path]) -> list[str]:
    """Return the name of each path's directory, at the nearest depth where the names differ."""
    directories = [path.absolute().parent.resolve().parts[1:] for path in paths]
    depths = range(1, max(map(len, directories)) + 1)
    candidates = [["".join(parts[-depth:][:1]) for parts in directories] for depth in depths]
    candidates += [["-".join(parts[-depth:]) for parts in directories] for depth in depths]
    distinct = (names for names in candidates if len(set(map(str.casefold, names))) == len(paths))
    return next(distinct, [path.absolute().parent.name for path in paths])


def _to_model_name(name: str) -> str:
    """Return `name`, unless `predictions/NAME.jsonl` would be ignored or read as another model."""
    path = Path(f"{name}.jsonl")
    is_valid = not is_ignored_path(path) and parse_model_and_dataset(path)[0] == name
    return name if is_valid else f"model-{to_safe_filename(name)}"


def read_submission(
    path: Path, model: str, index: VariantIndex, columns: PredictionColumns, language: str
) -> Submission:
    """Read the predictions of `model` in `path`, whose texts are in `language`.

    Raises:
        InputError: An id is duplicated, no id names a variant, or the template was not filled in.
    """
    with _transcode_to_utf8(path, language) as (utf8_path, notes):
        _reject_duplicate_ids(path, index.audit_ids(_iter_row_ids(utf8_path, columns)))
        file = read_predictions(utf8_path, columns, has_references=False)
    if not file.clips:
        raise InputError(f"No prediction rows in {path}.")
    _reject_duplicate_ids(path, audit := index.audit_ids(file.clips))
    if not audit.matched_count:
        raise InputError(
            f"No id in {path} ({format_names(audit.unknown)}) matches a variant. "
            f"{index.explain_mismatch(audit.unknown)}"
        )
    texts = {row_id: (clip.hypothesis or "").strip() for row_id, clip in file.clips.items()}
    if path.suffix.lower() != ".jsonl" and not any(texts.values()):
        raise InputError(
            f"Every hypothesis in {path} is empty. Fill in the column `hypothesis`, or specify "
            "another column with --hypothesis-column."
        )
    if error_ids := [name for name in texts if _FORMULA_ERROR_PATTERN.fullmatch(texts[name])]:
        raise InputError(
            f"{path}: a spreadsheet evaluated the hypothesis of "
            f"{format_names(error_ids, MAX_LISTED_IDS)} as a formula, and saved "
            f"'{texts[error_ids[0]]}'. Enter the text again with a leading apostrophe."
        )
    notes += audit.iter_notes()
    if empty_ids := [name for name, clip in file.clips.items() if clip.hypothesis == ""]:
        count = format_count(len(empty_ids), "empty output")
        notes.append(f"{count} ({format_names(empty_ids, MAX_LISTED_IDS)}).")
    predictions = match_predictions(file, index)
    predictions.model, predictions.path = model, path
    return Submission(predictions, audit, [f"{model}: {note}" for note in notes])


def _iter_row_ids(path: Path, columns: PredictionColumns) -> Iterator[str]:
    """Yield the id of each row, with repeats. `read_predictions` stops at the first repeat."""
    names = [normalize_column_name(columns.id)] if columns.id else [*ID_COLUMNS, *AUDIO_COLUMNS]
    text_names = [normalize_column_name(columns.hypothesis or "hypothesis"), *HYPOTHESIS_COLUMNS]
    for row in read_text_rows(path, [*text_names, *REFERENCE_COLUMNS, *names]):
        is_segment = row.find_column(START_COLUMNS) or is_chunk_row(row)  # these share an id
        row_id = row.cells.get(row.find_column(names) or "")
        if isinstance(row_id, str) and row_id.strip() and not is_segment:
            yield row_id.strip()


def _reject_duplicate_ids(path: Path, audit: IdAudit) -> None:
    if audit.duplicate and audit.matched_count:
        raise InputError("\n".join(f"{path}: {note}" for note in audit.iter_notes()))


@contextmanager
def _transcode_to_utf8(path: Path, language: str) -> Iterator[tuple[Path, list[str]]]:
    """Yield `path` or a UTF-8 copy of it, and a note if the encoding had to be assumed."""
    data = path.read_bytes() if path.suffix.lower() in _SPREADSHEET_TEXT_SUFFIXES else b""
    if data.decode(errors="ignore").encode() == data:
        yield path, []
        return
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    is_cp1252 = language in _CP1252_LANGUAGES and not data.startswith(codecs.BOM_UTF8)
    try:
        text = data.decode("utf-16" if is_utf16 else "cp1252" if is_cp1252 else "utf-8")
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    examples = {word for word in re.split(r'[\s,;"]+', text) if not word.isascii()}
    note = f"{path.name} is not UTF-8, so it was read as Windows-1252 ({format_names(examples)})."
    with TemporaryDirectory() as directory:
        (copy_path := Path(directory, path.name)).write_bytes(text.encode())
        try:
            yield copy_path, [] if is_utf16 else [note]
        except InputError as error:
            raise InputError(str(error).replace(str(copy_path), str(path))) from None
