"""The reader for icefall's `recogs-*.txt`, which has a `ref=` and a `hyp=` line for each cut."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from probegen.core.errors import InputError
from probegen.io.tables import TableRow
from probegen.languages.words import is_unspaced

ICEFALL_LINE = re.compile(r"([^\t]+?):[\t ](ref|hyp|timestamp_ref|timestamp_hyp)=(.*)")
_STRING_LIST = re.compile(r"""\[(?:(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(?:, ?|(?=\])))*+\]""")


def parse_icefall_rows(path: Path, lines: Sequence[tuple[int, str]]) -> Iterator[TableRow]:
    """Yield a row with the columns `id`, `ref` and `hyp` for each cut in the numbered `lines`."""
    cuts: dict[str, tuple[int, dict[str, list[str]]]] = {}
    for line_number, line in lines:
        location = f"{path}, line {line_number}"
        if not (match := ICEFALL_LINE.fullmatch(line)):
            raise InputError(f"{location}: expected `ID: ref=[...]` or `ID: hyp=[...]`.")
        cut_id, column, value = match.groups()
        if column in ("ref", "hyp"):
            _, fields = cuts.setdefault(cut_id, (line_number, {}))
            if column in fields:
                raise InputError(f"{location}: duplicate `{column}` for id '{cut_id}'.")
            fields[column] = _parse_tokens(location, value)
    separator = _detect_separator(path, [fields.get("ref", []) for _, fields in cuts.values()])
    for cut_id, (line_number, fields) in cuts.items():
        if len(fields) < 2:
            raise InputError(f"{path}, line {line_number}: '{cut_id}' needs both `ref` and `hyp`.")
        texts = {column: separator.join(tokens) for column, tokens in fields.items()}
        yield TableRow(path, line_number, {"id": cut_id, **texts})


def _parse_tokens(location: str, value: str) -> list[str]:
    """Return the tokens in `value`: a Python list of strings, or else plain text."""
    if not re.match(r"""\[(['"\]]|$)""", value):
        return value.split()
    with suppress(SyntaxError, ValueError):
        if _STRING_LIST.fullmatch(value):
            return list(ast.literal_eval(value))
    raise InputError(f"{location}: expected a list of quoted tokens, not {value:.40}.")


def _detect_separator(path: Path, references: Sequence[list[str]]) -> str:
    """Return "" if the tokens of `references` are characters, or " " if they are words."""
    tokens = {token for reference in references for token in reference}
    if not tokens or any(len(token) > 1 for token in tokens):
        return " "
    if not tokens.isdisjoint(" ▁") or any(map(is_unspaced, tokens)):
        return ""
    if any(map(str.isalpha, tokens)):
        raise InputError(
            f"{path} has single characters without word boundaries, so words cannot be scored. "
            "Write it with `char_level=False`."
        )
    return " "
