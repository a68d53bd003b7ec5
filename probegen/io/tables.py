"""Reading rows from JSONL, JSON, CSV, TSV, Parquet and workbooks, and writing CSV and JSONL."""

import csv
import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import chain, islice, repeat, tee
from pathlib import Path
from typing import Any, NamedTuple

from probegen.core.errors import InputError, format_names, format_suggestion
from probegen.io import delimited
from probegen.io.atomic import open_atomic
from probegen.io.delimited import DELIMITERS, NumberedRow

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", *_WORKBOOK_SUFFIXES)
_MAX_LINE_LENGTH = 4_000_000
_HEADER_SEARCH_ROWS = 30
MAX_SECONDS = 1e9
NULL_VALUES = ("nan", "na", "n/a", "none", "null", "-")
_FORMULA_PATTERN = re.compile(r"'*[=+\-@\t\r]")


class NoHeaderError(InputError):
    """A table has no row with a known column name."""


class TableRow(NamedTuple):
    path: Path
    line_number: int
    cells: dict[str, Any]  # by normalized column name
    decimal_comma: bool = False  # true in a semicolon-delimited table

    @property
    def location(self) -> str:
        has_lines = get_table_suffix(self.path) not in (".parquet", *_WORKBOOK_SUFFIXES)
        return f"{self.path}, {'line' if has_lines else 'row'} {self.line_number}"

    def find_column(self, names: Sequence[str]) -> str | None:
        """Return the first of `names` that is a column of the row."""
        for name in names:
            if name in self.cells:
                return name
        return None

    def require_column(self, names: Sequence[str], description: str, remedy: str = "") -> str:
        column = self.find_column(names)
        if column is None:
            hint = format_suggestion(names[0], self.cells) if len(names) == 1 else remedy
            raise InputError(
                f"{self.location}: no column for {description}. Expected {', '.join(names)}; "
                f"found {', '.join(self.cells)}. {hint}".strip()
            )
        return column

    def get_text(self, column: str | None) -> str | None:
        value = self.cells.get(column or "")
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, dict | list):
            type_name = type(value).__name__
            raise InputError(f"{self.location}: '{column}' must be text, not {type_name}.")
        return None if value != value else str(value)  # pandas writes NaN for an empty cell

    def get_label(self, column: str | None) -> str | None:
        return (self.get_text(column) or "").strip() or None

    def parse_seconds(self, column: str | None, units_per_second: float = 1) -> float | None:
        value = self.get_label(column)
        if value is None or (value.lower() in NULL_VALUES and "offset" not in self.cells):
            return None
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", value) and not self.decimal_comma:
            raise InputError(
                f"{self.location}: the comma in '{value}' could mark decimals or thousands. Use "
                "a decimal point."
            )
        is_grouped = self.decimal_comma and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", value)
        if is_grouped and units_per_second > 1:
            raise InputError(
                f"{self.location}: the point in '{value}' could mark decimals or thousands. "
                f"Write '{column}' as an integer."
            )
        try:
            seconds = float(value.replace(",", ".")) / units_per_second
        except ValueError:
            seconds = -1
        if not 0 <= seconds < MAX_SECONDS:
            expected = "seconds" if units_per_second == 1 else "a non-negative number"
            raise InputError(f"{self.location}: '{column}' must be {expected}, not '{value}'.")
        return seconds


@lru_cache(maxsize=4096)
def normalize_column_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def get_table_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_lines(path: Path) -> Iterator[Iterator[str]]:
    """Open the UTF-8 file `path`, which may be gzipped, as lines with their line endings."""
    open_file: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with open_file(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield _validate_lines(path, iter(partial(file.readline, _MAX_LINE_LENGTH + 1), ""))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None


def _validate_lines(path: Path, lines: Iterator[str]) -> Iterator[str]:
    is_json = get_table_suffix(path) == ".json"  # often one long line, which is read in chunks
    for number, line in enumerate(lines, 1):
        if len(line) > _MAX_LINE_LENGTH and not is_json:
            limit = f"{_MAX_LINE_LENGTH:,} characters"
            raise InputError(f"{path}, line {number}: the line exceeds the limit of {limit}.")
        if number == 1 and "\0" in line:  # probably UTF-16
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
        yield line


def read_rows(path: Path, columns: Collection[str] = ()) -> Iterator[TableRow]:
    """Yield the rows of `path`. The names in `columns` identify a CSV file's or sheet's header."""
    suffix = get_table_suffix(path)
    if suffix == ".parquet":
        yield from _read_parquet(path)
    elif suffix in _WORKBOOK_SUFFIXES:
        yield from _read_workbook(path, columns)
    else:
        with open_lines(path) as lines:
            if suffix == ".json":
                yield from _parse_json_or_lines(path, lines)
            elif suffix in (".jsonl", ".ndjson", ".list"):  # the last is WeNet's
                yield from _parse_json_lines(path, lines)
            else:
                yield from _parse_delimited(path, lines, columns)


def _build_row(path: Path, line_number: int, record: object) -> TableRow:
    if not isinstance(record, dict):
        raise InputError(f"{path}, line {line_number}: expected an object with named fields.")
    keys = tuple(record)
    if (names := _normalize_keys(keys)) != keys:
        record = dict(zip(names, record.values(), strict=True))
    return TableRow(path, line_number, record)


@lru_cache(maxsize=64)
def _normalize_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(normalize_column_name, keys))


def _parse_json_lines(path: Path, lines: Iterable[str]) -> Iterator[TableRow]:
    for number, line in enumerate(lines, 1):
        if line and not line.isspace():
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}, line {number}: not valid JSON ({error}).") from None
            yield _build_row(path, number, record)


def _parse_json_or_lines(path: Path, lines: Iterator[str]) -> Iterator[TableRow]:
    """Parse a `.json` file. NeMo gives that suffix to JSON Lines, which are parsed lazily."""
    lines, lookahead = tee(lines)
    head = list(islice(filter(str.strip, lookahead), 2))
    del lookahead  # it would buffer every line
    try:
        is_json_lines = len(head) == 2 and isinstance(json.loads(head[0]), dict)
    except ValueError, RecursionError:
        is_json_lines = False
    return _parse_json_lines(path, lines) if is_json_lines else _parse_json(path, "".join(lines))


def _parse_json(path: Path, text: str) -> Iterator[TableRow]:
    try:
        document = json.loads(text, object_pairs_hook=partial(_reject_duplicate_keys, path))
    except (ValueError, RecursionError) as error:
        if not text.strip() or "Extra data" in str(error):  # NeMo names JSON Lines files `.json`
            yield from _parse_json_lines(path, text.split("\n"))
            return
        raise InputError(f"{path}: not valid JSON ({error}).") from None
    for number, record in enumerate(_extract_records(path, document), 1):
        yield _build_row(path, number, record)


def _reject_duplicate_keys(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict. A duplicate key is an error, because it could drop a row."""
    if len(mapping := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InputError(f"{path}: duplicate id or key '{key}'.")
    return mapping


def _extract_records(path: Path, document: Any) -> list[Any]:
    """Return the rows of `document`: a list, a wrapped list, columns, or an object keyed by id."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        return [document]
    if all(isinstance(column, dict) and "0" in column for column in document.values()):
        index = dict.fromkeys(chain.from_iterable(document.values()))  # pandas' default format
        return [{name: column.get(row) for name, column in document.items()} for row in index]
    if any(isinstance(document.get(name), str | int) for name in ("id", "audio_filepath")):
        return [document]
    lists = [value for value in document.values() if isinstance(value, list)]
    if len(lists) == 1:
        return lists[0]
    if lists and len(lists) == len(document):  # one list per column
        if len(lengths := sorted(set(map(len, lists)))) > 1:
            raise InputError(f"{path}: the column lists differ in length ({lengths}).")
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    return [
        {"id": key, **value} if isinstance(value, dict) else {"id": key, "text": value}
        for key, value in document.items()
    ]


def _read_parquet(path: Path) -> Iterator[TableRow]:
    import pyarrow
    from pyarrow import parquet

    try:
        batches = parquet.ParquetFile(path).iter_batches(batch_size=64)
        records = chain.from_iterable(batch.to_pylist() for batch in batches)
        for number, record in enumerate(records, 1):
            yield _build_row(path, number, record)
    except (pyarrow.ArrowInvalid, OSError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None


def _read_workbook(path: Path, columns: Collection[str]) -> Iterator[TableRow]:
    from python_calamine import CalamineError, CalamineWorkbook

    tables = {}
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                rows = [list(map(_to_text, row)) for row in sheet.to_python(skip_empty_area=False)]
                if any(_count_known_columns(row, columns) for row in rows[:_HEADER_SEARCH_ROWS]):
                    tables[name] = rows
    except (CalamineError, OSError) as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}") from None
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables on several sheets ({format_names(tables)}). Save each sheet as a "
            "separate file."
        )
    rows = next(iter(tables.values()), [])
    index = _find_header(path, rows[:_HEADER_SEARCH_ROWS], columns)
    yield from _iter_body_rows(path, rows[index], enumerate(rows[index + 1 :], index + 2))


def _to_text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _parse_delimited(
    path: Path, lines: Iterator[str], columns: Collection[str]
) -> Iterator[TableRow]:
    head = list(islice(lines, _HEADER_SEARCH_ROWS))
    head_rows = {d: [delimited.split_cells(line[:10_000], d) for line in head] for d in DELIMITERS}

    def score_delimiter(delimiter: str) -> int:
        return max((_count_known_columns(row, columns) for row in head_rows[delimiter]), default=0)

    delimiter = max(DELIMITERS, key=score_delimiter)
    index = _find_header(path, head_rows[delimiter], columns)
    header, body = head_rows[delimiter][index], chain(head[index + 1 :], lines)
    rows = delimited.iter_rows(path, body, delimiter, len(header), index + 2)
    yield from _iter_body_rows(path, header, rows, decimal_comma=delimiter == ";")


def _count_known_columns(cells: list[str], columns: Collection[str]) -> int:
    return len(set(map(normalize_column_name, cells)).intersection(columns))


def _find_header(path: Path, rows: list[list[str]], columns: Collection[str]) -> int:
    """Return the index of the first of `rows` that has the most names from `columns`."""
    counts = [_count_known_columns(cells, columns) for cells in rows]
    index = counts.index(max(counts)) if counts else 0
    # A single match below a full row is a clip's text. As a header, it would drop the rows above.
    is_data_row = (
        index
        and counts[index] == 1
        and len(rows[index - 1]) == len(rows[index]) > 1
        and all(map(str.strip, rows[index - 1]))
    )
    if not any(counts) or is_data_row:
        expected = ", ".join(list(columns)[:12])
        raise NoHeaderError(f"{path}: no header row. Expected column names such as {expected}.")
    names = [name for name in map(normalize_column_name, rows[index]) if name]
    if duplicates := {name for name in names if names.count(name) > 1}:
        raise InputError(f"{path}, line {index + 1}: two columns are named '{min(duplicates)}'.")
    return index


def _iter_body_rows(
    path: Path, names: list[str], rows: Iterable[NumberedRow], *, decimal_comma: bool = False
) -> Iterator[TableRow]:
    """Yield `rows` with the column `names`, omitting only empty rows and repeated headers."""
    header = list(map(normalize_column_name, names))
    for line, cells in rows:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: expected {len(header)} cells, got {len(cells)}. Quote the "
                "cells that contain the delimiter."
            )
        if len(cells) == 1 and cells[0].strip() and len(header) > 2:
            raise InputError(
                f"{path}, line {line}: '{cells[0]:.40}' is not a row of the table. Remove the line."
            )
        if any(map(str.strip, cells)) and list(map(normalize_column_name, cells)) != header:
            pairs = zip(header, chain(map(_unescape_formula, cells), repeat("")), strict=False)
            yield TableRow(path, line, {name: cell for name, cell in pairs if name}, decimal_comma)


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA_PATTERN.match(cell) else cell


def write_csv(
    path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]], encoding: str = "utf-8"
) -> None:
    """Write `rows` to `path`. Formula-like text gets an apostrophe, which `read_rows` removes."""
    with open_atomic(path, encoding) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(map(_format_cell, row) for row in rows)


def format_csv_cells(*values: object) -> str:
    """Format `values` as `write_csv` does, with a trailing comma, for reuse in many rows."""
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(map(_format_cell, (*values, "")))
    return line.getvalue().removesuffix("\n")


def _format_cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value + 0.0:.10g}"  # the addition converts -0.0 to 0.0
    return f"'{value}" if isinstance(value, str) and _FORMULA_PATTERN.match(value) else value


encode_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def encode_jsonl(records: Iterable[object]) -> bytes:
    text = "".join(encode_json(record) + "\n" for record in records)
    return text.encode(errors="backslashreplace")


def write_jsonl(path: Path, records: Iterable[object]) -> None:
    with open_atomic(path) as file:
        file.writelines(encode_json(record) + "\n" for record in records)
