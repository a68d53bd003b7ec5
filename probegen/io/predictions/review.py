"""The writer of `reference-errors.csv`, and readers for reviewed or corrected references."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any, NamedTuple

from dateutil import parser

from probegen.core.digests import compute_digest
from probegen.core.errors import InputError, format_count, format_names
from probegen.core.transcript import CONFIRMED_BY_PERSON, AnnotatedTranscript, Span
from probegen.io.predictions.files import (
    HYPOTHESIS_COLUMNS,
    REFERENCE_COLUMNS,
    PredictionColumns,
    normalize_id,
    read_references,
    read_text_rows,
)
from probegen.io.tables import TableRow, normalize_column_name, write_csv
from probegen.text.audibility import grade_reference_error
from probegen.text.matching import to_reference_forms
from probegen.text.reference_errors import ReferenceEdit, find_reference_edits
from probegen.text.tokens import Tokens

REVIEW_COLUMNS = "id decision kind before benchmark faithful after start end corpus panel".split()
REVIEW_COLUMNS.append("as_found")  # `faithful` in brackets, which spreadsheets do not convert
REVIEW_COLUMNS += "grade phones checked not_for".split()
_CORRECTED_COLUMNS = ("corrected", "corrected_text", "spoken_text", "heard", *HYPOTHESIS_COLUMNS)
_CONFIRM_DECISIONS = "confirm confirmed yes y ok accept accepted true 1 mend mended".split()
_REJECT_DECISIONS = "reject rejected no n false 0".split()
_CONTEXT_WORDS, _CONTEXT_CHARACTERS = 8, 400
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# The formats to which spreadsheets convert dates, times and large numbers.
_SPREADSHEET_VALUE = re.compile(
    rf"\d{{1,2}}-{_MONTH}(-\d\d(\d\d)?)?|{_MONTH}-\d\d"
    r"|\d{1,4}[./-]\d{1,2}[./-]\d{2,4}([ T][\d:]+)?"
    r"|\d+:\d\d:\d\d( [ap]m)?|\d([.,]\d+)?e\+\d+",
    re.IGNORECASE,
)

ClipKey = tuple[str, str]  # corpus name and clip id


class Corrections(NamedTuple):
    edits: dict[ClipKey, list[ReferenceEdit]]
    notes: list[str]
    panel: Collection[str] = ()  # the models that detected the reference errors
    rejected_rows: Sequence[dict[str, Any]] = ()  # with `REVIEW_COLUMNS` and `clip`


def iter_review_rows(
    clip_id: str, corpus: str, transcript: AnnotatedTranscript, panel: Iterable[str]
) -> Iterator[list[object]]:
    """Yield the `REVIEW_COLUMNS` values of each reference error in `transcript`."""
    uncropped = replace(transcript, kept=Span(0, len(transcript.transcript)))
    reference = uncropped.get_reference()
    errors = transcript.reference_errors
    for target, (start, end) in zip(errors, uncropped.to_reference_spans(errors), strict=True):
        after = " ".join(reference[end : end + _CONTEXT_CHARACTERS].split()[:_CONTEXT_WORDS])
        texts = [_get_left_context(reference, start), target.benchmark, target.faithful, after]
        provenance = [corpus, " + ".join(panel), f"[{target.faithful}]"]
        checks = [*grade_reference_error(transcript, target), target.checked]
        not_for = " + ".join(target.not_for)
        yield [clip_id, "", target.kind, *texts, start, end, *provenance, *checks, not_for]


def compute_clip_digest(key: ClipKey, reference: str) -> str:
    """Return a digest of `key` and `reference` that identifies a clip whose id is redacted."""
    return compute_digest(*key, reference)[:16]


def _get_left_context(reference: str, start: int) -> str:
    words = reference[max(0, start - _CONTEXT_CHARACTERS) : start].split()
    return " ".join(words[-_CONTEXT_WORDS:])


def _build_conversion_error(row: TableRow, field_name: str, cell: str | None) -> InputError:
    return InputError(
        f"{row.location}: a spreadsheet appears to have converted {field_name} to '{cell}'. Format "
        "the column as text, and enter the value again."
    )


def write_review(path: Path, rows: Iterable[list[object]]) -> None:
    write_csv(path, REVIEW_COLUMNS, rows, "utf-8-sig")  # Excel requires the byte order mark


def read_corrections(
    path: Path, references: Mapping[ClipKey, str], language: str, id_column: str | None = None
) -> Corrections:
    """Read edits to `references` from `path`: a review file, or a table of corrected texts."""
    known_columns = (*REVIEW_COLUMNS, *_CORRECTED_COLUMNS, *REFERENCE_COLUMNS, "audio_filepath")
    if not (rows := list(read_text_rows(path, known_columns))):
        raise InputError(f"The corrections file {path} has no rows.")
    columns = rows[0].cells.keys()
    if {"benchmark", "faithful"} <= columns:
        return _parse_review(path, rows, references, language)
    text_columns = [name for name in columns if name.startswith("correct") or "_correct" in name]
    text_columns += _CORRECTED_COLUMNS
    id_column = id_column if id_column and normalize_column_name(id_column) in columns else None
    clips = read_references(path, PredictionColumns(id_column), text_columns).clips
    keys_by_id, notes = _resolve_ids(path, {i: clip.row for i, clip in clips.items()}, references)
    texts: dict[ClipKey, str] = {}
    for clip_id, clip in clips.items():
        if _is_spreadsheet_value(clip.reference or ""):
            raise _build_conversion_error(clip.row, "the text", clip.reference)
        texts |= dict.fromkeys(keys_by_id[clip_id], clip.reference or "")
    edits, blank_ids = {}, []
    for key, text in texts.items():
        if text.strip():
            changes = find_reference_edits(
                Tokens(references[key], language), Tokens(text, language)
            )
            edits[key] = [change._replace(checked=CONFIRMED_BY_PERSON) for change in changes]
        elif references[key].strip():
            blank_ids.append(key[1])
    if not edits:
        raise InputError(f"Every corrected text in {path} is empty.")
    if blank_ids:
        blank_count = format_count(len(blank_ids), "empty corrected text")
        notes.append(f"{path.name}: ignored {blank_count} ({format_names(blank_ids)}).")
    return Corrections(edits, notes)


def _resolve_ids(
    path: Path, rows_by_id: Mapping[str, TableRow], keys: Collection[ClipKey]
) -> tuple[dict[str, list[ClipKey]], list[str]]:
    """Return the `keys` that match each id in `rows_by_id`, and notes on unknown ids."""
    by_id, by_stem, by_number = defaultdict(list), defaultdict(list), defaultdict(list)
    for key in keys:
        _, clip_id = key
        by_id[clip_id].append(key)
        by_stem[normalize_id(clip_id)].append(key)
        if clip_id.isdecimal():  # spreadsheets drop leading zeros
            by_number[clip_id.lstrip("0")].append(key)
    keys_by_id = {}
    for clip_id, row in rows_by_id.items():
        if not (matches := by_id.get(clip_id) or by_stem.get(normalize_id(clip_id), [])):
            matches = by_number.get(clip_id.lstrip("0"), []) if clip_id.isdecimal() else []
            if _is_spreadsheet_value(clip_id) or len({match_id for _, match_id in matches}) > 1:
                raise _build_conversion_error(row, "the id", clip_id)
        keys_by_id[clip_id] = matches
    if not (unknown_ids := [clip_id for clip_id, matches in keys_by_id.items() if not matches]):
        return keys_by_id, []
    examples, id_count = format_names(unknown_ids), format_count(len(unknown_ids), "id")
    if len(unknown_ids) == len(rows_by_id):
        raise InputError(f"No id of {path} ({examples}) is in the corpus ({format_names(by_id)}).")
    return keys_by_id, [f"{path.name}: {id_count} not among the clips ({examples})."]


def _parse_review(
    path: Path, rows: list[TableRow], references: Mapping[ClipKey, str], language: str
) -> Corrections:
    ids = [row.get_label(row.require_column(["id"], "the clip")) or "" for row in rows]
    keys_by_id, notes = _resolve_ids(path, dict(zip(ids, rows, strict=True)), references)
    edits: defaultdict[ClipKey, list[ReferenceEdit]] = defaultdict(list)
    sorted_spans: defaultdict[ClipKey, list[Span]] = defaultdict(list)
    keys_by_digest, rejected_rows = {}, []
    if "clip" in rows[0].cells:
        keys_by_digest = {compute_clip_digest(key, text): key for key, text in references.items()}
    for clip_id, row in zip(ids, rows, strict=True):
        keys = keys_by_id[clip_id]
        if len(keys) > 1:
            keys = [key for key in keys if key[0] == (row.get_label("corpus") or "")]
        if digest_key := keys_by_digest.get(row.get_label("clip") or ""):
            keys = [digest_key]
        if len(keys) > 1:
            matches = format_names([match_id for _, match_id in keys])
            raise InputError(f"{row.location}: id '{clip_id}' matches {matches}. Use the full id.")
        if keys and (edit := _parse_edit(row, references[keys[0]], language)):
            spans = sorted_spans[keys[0]]
            index = bisect_left(spans, edit.span)
            adjacent_spans = spans[max(0, index - 1) : index + 1]
            if any(edit.span == span or edit.span.overlaps(span) for span in adjacent_spans):
                raise InputError(f"{row.location}: the correction overlaps another in '{clip_id}'.")
            spans.insert(index, edit.span)
            edits[keys[0]].append(edit)
        elif keys and row.get_label("decision"):
            rejected_rows.append(_build_rejected_row(row, keys[0], references[keys[0]]))
    if undecided_count := sum(
        not row.get_label("decision") and row.get_label("checked") != CONFIRMED_BY_PERSON
        for row in rows
    ):
        ratio = f"{undecided_count} of {len(rows)}"
        notes.append(f"{path.name}: rows with no decision ({ratio}) are used, and stay candidates.")
    panel = {model for row in rows for model in _parse_model_names(row, "panel")}
    return Corrections(dict(edits), notes, sorted(panel), rejected_rows)


def _build_rejected_row(row: TableRow, key: ClipKey, reference: str) -> dict[str, Any]:
    """Return the cells of the rejected `row`, so that a later review can reverse the decision."""
    cells: dict[str, Any] = {column: row.get_label(column) or "" for column in REVIEW_COLUMNS}
    cells |= {name: int(cells[name]) for name in ("start", "end") if cells[name].isdecimal()}
    faithful = cells["as_found"][1:-1] if cells["as_found"] else cells["faithful"]
    cells |= {"corpus": key[0], "id": key[1], "clip": compute_clip_digest(key, reference)}
    return cells | {"decision": "reject", "faithful": faithful, "as_found": f"[{faithful}]"}


def _parse_model_names(row: TableRow, column: str) -> tuple[str, ...]:
    return tuple(filter(None, (row.get_label(column) or "").split(" + ")))


def _parse_edit(row: TableRow, reference: str, language: str) -> ReferenceEdit | None:
    """Return the edit to `reference` in `row`, or None if it is rejected or changes nothing."""
    decision = (row.get_label("decision") or "confirm").lower()
    if decision in _REJECT_DECISIONS:
        return None
    if decision not in _CONFIRM_DECISIONS:
        raise InputError(
            f"{row.location}: invalid decision '{decision}': expected confirm, reject or mend."
        )
    start = int(row.parse_seconds(row.require_column(["start"], "the span")) or 0)
    end = int(row.parse_seconds(row.require_column(["end"], "the span")) or 0)
    correction = _restore_correction(row)
    if not _matches_reference(row, reference, start, end, language):
        raise InputError(
            f"{row.location}: the reference no longer has '{row.get_text('benchmark')}' at "
            f"{start}-{end}. Expected the references that were reviewed."
        )
    keys = Tokens(reference[start:end], language).keys
    if to_reference_forms(keys, Tokens(correction, language).keys, language) == keys:
        return None
    is_modified = "as_found" in row.cells and f"[{correction}]" != row.get_label("as_found")
    is_confirmed = row.get_label("decision") or is_modified
    checked = CONFIRMED_BY_PERSON if is_confirmed else row.get_label("checked") or ""
    not_for = _parse_model_names(row, "not_for")
    return ReferenceEdit(Span(start, end), correction, "", not_for, checked.lower())


def _matches_reference(row: TableRow, reference: str, start: int, end: int, language: str) -> bool:
    """Return whether the text that `row` quotes is at `reference[start:end]`."""
    if not start <= end <= len(reference):
        return False
    actual, quoted = reference[start:end], row.get_text("benchmark") or ""
    keys, context = Tokens(actual, language).keys, row.get_text("before") or ""
    # An insertion quotes no text, so the preceding token verifies its position.
    if not keys and "before" in row.cells and not _is_spreadsheet_value(context):
        expected_keys = Tokens(_get_left_context(reference, start), language).keys
        if Tokens(context, language).keys[-1:] != expected_keys[-1:]:
            return False
    quoted_keys = keys if _can_convert_to(actual, quoted) else Tokens(quoted, language).keys
    return to_reference_forms(keys, quoted_keys, language) == keys


def _restore_correction(row: TableRow) -> str:
    """Return the `faithful` cell of `row`, undoing a spreadsheet's date or number conversion."""
    cell, original = row.get_label("faithful") or "", (row.get_label("as_found") or "")[1:-1]
    if row.path.suffix == ".jsonl":
        return cell
    if cell == original or _can_convert_to(original, cell):
        return original
    if _is_spreadsheet_value(cell):
        raise _build_conversion_error(row, "`faithful`", cell)
    return cell


def _is_spreadsheet_value(cell: str) -> bool:
    return _SPREADSHEET_VALUE.fullmatch(cell.strip()) is not None


def _can_convert_to(text: str, cell: str) -> bool:
    """Return whether a round trip through a spreadsheet can convert `text` to `cell`."""
    with suppress(InvalidOperation):
        original, saved = (Decimal(value.strip().removesuffix("%")) for value in (text, cell))
        is_rounded = "e+" in cell.lower() and saved.is_finite()
        return original == saved or (is_rounded and original.quantize(saved) == saved)
    if not _is_spreadsheet_value(cell) or not re.search(r"\d", text):
        return False
    return not _parse_timestamps(text).isdisjoint(_parse_timestamps(cell))


def _parse_timestamps(text: str) -> set[tuple[int, ...]]:
    """Parse `text` as day-first and as month-first. The year is omitted: spreadsheets add one."""
    timestamps: set[tuple[int, ...]] = set()
    for is_day_first in (False, True):
        with suppress(ValueError, OverflowError):
            value = parser.parse(text, dayfirst=is_day_first, default=datetime(2000, 1, 1))
            timestamps.add((value.month, value.day, value.hour, value.minute))
    return timestamps
