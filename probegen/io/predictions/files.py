"""Readers for prediction and reference files, with column auto-detection."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from probegen.core.errors import InputError
from probegen.io.audio.files import AUDIO_SUFFIXES
from probegen.io.corpora.transcripts.segment_tables import (
    START_COLUMNS,
    has_overlapping_segments,
    has_segment_times,
    join_segment_rows,
)
from probegen.io.corpora.transcripts.token_pieces import WORD_MARKER, decode_sentence_pieces
from probegen.io.entries import AUDIO_COLUMNS, ID_COLUMNS
from probegen.io.predictions.line_files import (
    CHUNK_COLUMN,
    LINE_SUFFIXES,
    PARENT_COLUMN,
    TIMES_COLUMN,
    read_line_rows,
)
from probegen.io.tables import (
    TABLE_SUFFIXES,
    NoHeaderError,
    TableRow,
    get_table_suffix,
    normalize_column_name,
    open_lines,
    read_rows,
)

HYPOTHESIS_COLUMNS = (
    *("pred_text", "hypothesis", "prediction", "hyp", "pred", "predicted_text", "predicted"),
    *("hypothesis_text", "hyp_text", "asr_text", "output", "predictions", "hypotheses"),
)
REFERENCE_COLUMNS = (
    *("reference", "ref", "reference_text", "ref_text", "ground_truth", "references", "text"),
    *("raw_text", "sentence", "truth", "target", "transcript", "transcription", "normalized_text"),
)
_GENERIC_COLUMNS = ("text", "transcript", "transcription", "sentence")  # reference or hypothesis
_KEY_COLUMNS = (*ID_COLUMNS, *AUDIO_COLUMNS)
_LEADERBOARD_FILE_NAME = re.compile(r"MODEL_(.+)_DATASET_(.+)")
PREDICTION_SUFFIXES = (*TABLE_SUFFIXES, *LINE_SUFFIXES)
_FILE_SUFFIX = re.compile(rf"({'|'.join(map(re.escape, PREDICTION_SUFFIXES))})?(\.gz)?$", re.I)


class PredictionColumns(NamedTuple):
    id: str | None = None
    reference: str | None = None
    hypothesis: str | None = None


class TextRow(NamedTuple):
    """A row of a prediction or reference file."""

    reference: str | None
    hypothesis: str | None
    row: TableRow

    @property
    def is_truncated(self) -> bool:
        return str(self.row.cells.get("truncated")).lower() == "true"


@dataclass
class PredictionFile:
    path: Path
    model: str
    dataset: str  # empty unless this is a leaderboard file
    clips: dict[str, TextRow] = field(default_factory=dict)
    has_ids: bool = True
    inferred_column: str = ""  # a generic text column that is used as the hypothesis
    notes: list[str] = field(default_factory=list)


def parse_model_and_dataset(path: Path) -> tuple[str, str]:
    """Return the model name in `path`, and the dataset name if it is a leaderboard file."""
    stem = _FILE_SUFFIX.sub("", path.name, count=1)
    if match := _LEADERBOARD_FILE_NAME.fullmatch(stem):
        return match[1], match[2]
    return (path.resolve().parent.name if path.name == "text" else stem), ""


def read_predictions(
    path: Path, columns: PredictionColumns, *, has_references: bool
) -> PredictionFile:
    """Read the predictions in `path`. Without `has_references`, `text` may be the hypothesis."""
    file = PredictionFile(path, *parse_model_and_dataset(path))
    hypothesis_names = _get_column_names(columns.hypothesis, HYPOTHESIS_COLUMNS)
    reference_names = _get_column_names(columns.reference, REFERENCE_COLUMNS)
    reference_names = [name for name in reference_names if name not in hypothesis_names]
    columns_by_schema: dict[tuple[str, ...], tuple[str | None, str | None]] = {}
    has_hypotheses = False
    segment_rows: dict[str, list[TableRow]] = {}
    text_columns = [*hypothesis_names, *reference_names]
    for clip_id, row in _iter_keyed_rows(file, columns.id, text_columns, segment_rows):
        if (schema := tuple(row.cells)) not in columns_by_schema:
            reference = row.find_column(reference_names)
            hypothesis = row.find_column(hypothesis_names)
            if hypothesis is None and not (columns.hypothesis or has_hypotheses):
                generic_names = row.cells.keys() & _GENERIC_COLUMNS
                if not columns.reference and reference in generic_names and len(generic_names) > 1:
                    raise InputError(
                        f"{row.location}: ambiguous hypothesis column: "
                        f"{', '.join(sorted(generic_names))}. Specify it with --hypothesis-column."
                    )
                candidates = [n for n in _GENERIC_COLUMNS if n != reference or not has_references]
                hypothesis = row.find_column(candidates)
                file.inferred_column = hypothesis or ""
            has_hypotheses |= bool(hypothesis)
            columns_by_schema[schema] = (None if reference == hypothesis else reference), hypothesis
        reference, hypothesis = columns_by_schema[schema]
        if TIMES_COLUMN not in row.cells or row.get_text(hypothesis) is not None:
            file.clips[clip_id] = TextRow(
                _get_text(row, reference), _get_text(row, hypothesis), row
            )
    if file.clips and not has_hypotheses:
        remedy = "Specify it with --hypothesis-column, or pass the references with --references."
        row.require_column(hypothesis_names, "the prediction", remedy)
    for clip_id, rows in segment_rows.items():
        reference, hypothesis = columns_by_schema[tuple(rows[0].cells)]
        is_segmented = has_segment_times(rows) and not has_overlapping_segments(rows)
        if reference or not is_segmented or any(hypothesis not in r.cells for r in rows):
            raise _build_duplicate_error(clip_id, rows[1], rows[0])
        text = decode_sentence_pieces(join_segment_rows(rows, hypothesis))
        joined_row = rows[0]._replace(cells={"id": clip_id})
        file.clips[clip_id] = TextRow(None, text, joined_row)
    return file


def _get_text(row: TableRow, column: str | None) -> str | None:
    """Return the cell of `row` in `column` as text, with SentencePiece output decoded."""
    if isinstance(text := row.cells.get(column or ""), str):
        return decode_sentence_pieces(text) if WORD_MARKER in text else text
    return row.get_text(column)


def read_references(
    path: Path, columns: PredictionColumns, preferred_columns: Sequence[str] = ()
) -> PredictionFile:
    file = PredictionFile(path, *parse_model_and_dataset(path))
    names = _get_column_names(columns.reference, [*preferred_columns, *REFERENCE_COLUMNS])
    for clip_id, row in _iter_keyed_rows(file, columns.id, names):
        column = row.require_column(names, "the text", "Specify it with --reference-column.")
        text = _get_text(row, column)
        is_ignored_segment = text is None and TIMES_COLUMN in row.cells  # in an STM file
        file.clips[clip_id] = TextRow(None if is_ignored_segment else text or "", None, row)
    return file


def read_ids(path: Path) -> list[str]:
    """Return the clip ids in `path`: a manifest, a prediction file, or one id per line."""
    if get_table_suffix(path) not in (".jsonl", ".json", ".parquet", ".xlsx", ".xls", ".ods"):
        with open_lines(path) as lines:
            ids = [line.strip() for line in lines if line.strip()]
        if not any(re.search(r"[\s,;]", clip_id) for clip_id in ids):
            return [key.strip('"') for key in ids if normalize_column_name(key) not in _KEY_COLUMNS]
    file = PredictionFile(path, *parse_model_and_dataset(path))
    ids = [clip_id for clip_id, _ in _iter_keyed_rows(file, None, REFERENCE_COLUMNS)]
    if not file.has_ids:
        raise InputError(f"{path} has no column of clip ids, such as `id` or `audio_filepath`.")
    return ids


def _get_column_names(explicit_name: str | None, default_names: Sequence[str]) -> Sequence[str]:
    return [normalize_column_name(explicit_name)] if explicit_name else default_names


def _iter_keyed_rows(
    file: PredictionFile,
    id_column: str | None,
    text_columns: Sequence[str],
    segment_rows: dict[str, list[TableRow]] | None = None,
) -> Iterator[tuple[str, TableRow]]:
    """Yield the id and row of each clip in `file`. Without an id column, the id is the index.

    With `segment_rows`, timed rows that share an id are collected there, and the first is yielded.
    """
    names = _get_column_names(id_column, _KEY_COLUMNS)
    aliases = {"id": names[0], "text": text_columns[0]}
    schema: object = None
    for index, row in enumerate(read_text_rows(file.path, [*text_columns, *names], aliases)):
        if row.cells.keys() != schema:  # the column lookup is slow, and the schema rarely changes
            column = row.require_column(names, "the id") if id_column else row.find_column(names)
            schema = set(row.cells)
        clip_id = _get_row_id(row, column) if column else None
        if index == 0:
            file.has_ids = column is not None
        if file.has_ids != (clip_id is not None):
            raise InputError(f"{row.location}: expected an id in either all rows or no rows.")
        clip_id = clip_id or str(index)
        if clip_id in file.clips and is_chunk_row(row):  # chunks may use their recording's id
            clip_id += f"#{row.get_label(CHUNK_COLUMN)}"
        if clip_id not in file.clips:
            yield clip_id, row
        elif segment_rows is not None and row.find_column(START_COLUMNS):
            segment_rows.setdefault(clip_id, [file.clips[clip_id].row]).append(row)
        else:
            raise _build_duplicate_error(clip_id, row, file.clips[clip_id].row)


def _build_duplicate_error(clip_id: str, row: TableRow, first_row: TableRow) -> InputError:
    return InputError(
        f"{row.location}: duplicate id '{clip_id}' (first on line {first_row.line_number})."
    )


def is_chunk_row(row: TableRow) -> bool:
    """Return whether `row` is a numbered chunk of a recording, as opposed to a timed segment."""
    cells = row.cells
    return PARENT_COLUMN in cells and CHUNK_COLUMN in cells and TIMES_COLUMN not in cells


def _get_row_id(row: TableRow, column: str) -> str | None:
    cell = row.cells[column]
    clip_id = str(cell.get("path") or "") if isinstance(cell, dict) else row.get_label(column)
    is_segment = clip_id and column not in ID_COLUMNS and "offset" in row.cells
    if is_segment and (offset := row.parse_seconds("offset")):
        return f"{clip_id}@{offset:.3f}"
    return clip_id or None


def read_text_rows(
    path: Path, known_columns: Sequence[str], aliases: Mapping[str, str] = {}
) -> Iterator[TableRow]:
    """Yield the rows of `path`. In a headerless file, `aliases` renames `id` and `text`."""
    if get_table_suffix(path) in TABLE_SUFFIXES or _has_header(path, known_columns):
        try:
            yield from read_rows(path, known_columns)
            return
        except NoHeaderError:
            if get_table_suffix(path) not in (".csv", ".tsv"):
                raise
    for row in read_line_rows(path):
        yield row._replace(cells={aliases.get(key, key): cell for key, cell in row.cells.items()})


def _has_header(path: Path, known_columns: Sequence[str]) -> bool:
    """Return whether the first non-blank line of `path` has two or more of `known_columns`."""
    with open_lines(path) as lines:
        cells = re.split("[\t,;|]", next(filter(str.strip, lines), ""))
    return len(set(map(normalize_column_name, cells)).intersection(known_columns)) > 1


def normalize_id(clip_id: str) -> str:
    """Return the file stem if `clip_id` is an audio path, or else `clip_id` unchanged."""
    path = Path(clip_id.replace("\\", "/"))
    return path.stem if path.suffix.lower() in AUDIO_SUFFIXES else clip_id
