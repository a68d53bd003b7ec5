"""Parsing the lines of a CSV or TSV file, so that an unbalanced quote never merges two rows."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice, tee
from pathlib import Path

from probegen.core.errors import InputError, format_count

DELIMITERS = "\t,;|"
_MAX_CELL_CHARACTERS = 4_000_000
_QUOTED_CELL_PATTERN = re.compile(r'"(?:[^"]|"")*+"')
_UNCLOSED_CELL_PATTERN = re.compile(r'"(?:[^"]|"")*+')
_CLOSING_LINE_PATTERN = re.compile(r'(?:[^"\t]|"")*+"[\t\r\n]|(?:[^"\t]|"")*+"$')
_CONTINUATION_LINE_PATTERN = re.compile(r'(?:[^"\t]|"")*+')

NumberedRow = tuple[int, list[str]]  # the number of the row's first line, and its cells


def split_cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])


def iter_rows(
    path: Path, lines: Iterable[str], delimiter: str, width: int, first_line: int = 1
) -> Iterator[NumberedRow]:
    """Parse `lines` into rows of `width` columns, which are numbered from `first_line`."""
    csv.field_size_limit(_MAX_CELL_CHARACTERS)
    if delimiter == "\t":
        yield from _iter_tsv_rows(lines, width, first_line)
        return
    lines, raw_lines = tee(lines)
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), 0
    separator = re.compile(rf"{re.escape(delimiter)}(?! )")  # punctuation is followed by a space
    try:
        for cells in reader:
            row_lines = [
                line for line in islice(raw_lines, reader.line_num - start) if line.strip()
            ]
            line_widths = (len(separator.findall(line)) + 1 for line in row_lines)
            if len(row_lines) > 1 and set(line_widths) == {width}:
                raise InputError(
                    f"{path}, line {first_line + start}: a quotation mark opens here and closes "
                    f"{format_count(len(row_lines) - 1, 'line')} later, but each of these lines "
                    f"has {width} cells. Save the file with quoted cells, or as JSONL."
                )
            yield first_line + start, cells
            start = reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {first_line + start}: invalid quoting ({error}).") from None


def _iter_tsv_rows(lines: Iterable[str], width: int, first_line: int) -> Iterator[NumberedRow]:
    """Parse TSV `lines`. A quoted cell may contain either line breaks or tabs, but not both.

    Many TSV files, such as Common Voice's, are unquoted and contain unbalanced quotation marks.
    """
    [numbered_lines] = tee(enumerate(lines, first_line), 1)
    for number, line in numbered_lines:
        cells, is_single_line = line.split("\t"), True
        while _UNCLOSED_CELL_PATTERN.fullmatch(cells[-1]):
            [lookahead] = tee(numbered_lines, 1)
            if not (next_lines := _read_to_closing_line(lookahead)):
                break
            cell_end, *next_cells = "".join(next_lines).split("\t")
            if len(cells) + len(next_cells) > width:
                break
            cells, is_single_line = [*cells[:-1], cells[-1] + cell_end, *next_cells], False
            list(islice(numbered_lines, len(next_lines)))  # consume the lines
        cells[-1] = cells[-1].rstrip("\r\n")
        if len(cells) > width and is_single_line:  # the extra tabs may be in a quoted cell
            yield number, split_cells(line, "\t")
        else:
            yield number, list(map(_unquote_cell, cells))


def _read_to_closing_line(numbered_lines: Iterable[tuple[int, str]]) -> list[str]:
    """Return the lines up to the one that closes a quoted cell, or [] if no line closes it."""
    lines = []
    for _, line in numbered_lines:
        lines.append(line)
        if _CLOSING_LINE_PATTERN.match(line):
            return lines
        if not _CONTINUATION_LINE_PATTERN.fullmatch(line):
            break
    return []


def _unquote_cell(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED_CELL_PATTERN.fullmatch(cell) else cell
