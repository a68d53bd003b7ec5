"""`Table`: cells of styled text, and their rendering as Markdown, LaTeX and HTML."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from html import escape
from itertools import batched
from math import ceil
from pathlib import Path
from typing import NamedTuple

from probegen.core.errors import InputError
from probegen.core.redaction import escape_control_chars
from probegen.core.verdicts import BENCHMARK, FAITHFUL, OTHER
from probegen.io.atomic import write_bytes
from probegen.reporting.escaping import escape_latex, escape_markdown_cell

TABLE_SUFFIXES = {"markdown": ".md", "latex": ".tex"}
SUPERSCRIPT, NEW_LINE = "superscript", "new line"


class _Markup(NamedTuple):
    markdown: str = "{}"
    latex: str = "{}"  # applied to each word, so that lines can break
    html: str = "{}"


_MARKUP_BY_STYLE = {
    "": _Markup(),
    BENCHMARK: _Markup("**{}**", r"\textbf{{{}}}", '<b class="followed"><mark>{}</mark></b>'),
    FAITHFUL: _Markup(
        "<ins>{}</ins>", r"\underline{{\smash{{{}}}}}", '<u class="faithful"><mark>{}</mark></u>'
    ),
    OTHER: _Markup("*{}*", r"\textit{{{}}}", '<i class="other"><mark>{}</mark></i>'),
    SUPERSCRIPT: _Markup("<sup>{}</sup>", r"\textsuperscript{{{}}}", "<sup>{}</sup>"),
    NEW_LINE: _Markup(html="<br>{}"),
}

# The limits are those of the `article` class, with \footnotesize.
_MAX_LATEX_COLUMNS = 4  # without the first column
_MAX_LATEX_LINES, _LATEX_LINE_CHARS = 50, 80
_MAX_PENDING_FLOATS = 10  # LaTeX fails if too many floats are unplaced
_FIRST_COLUMN_WIDTH, _MAX_COLUMN_WIDTH = 0.2, 0.36  # as fractions of \linewidth
_MAX_UNBROKEN_CHARS = 13
# The characters that pdfLaTeX typesets without a package, and the accents that it composes.
_PDFLATEX_SYMBOLS = "ßæÆøØœŒłŁı¿¡‘’“”–—…€£°±"
_PDFLATEX_LETTER = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")
_LATEX_CHARACTER_MACRO = (
    r"\providecommand{\probegenchar}[2]{\ifdefined\Umathchar#1\else{\tiny U+#2}\fi\allowbreak}"
)


class Segment(NamedTuple):
    text: str
    style: str = ""  # a scored verdict, `SUPERSCRIPT` or `NEW_LINE`
    link: str = ""  # the URL fragment of its cases in the report


type Cell = Sequence[Segment]


class Table(NamedTuple):
    """A table of results. A notebook displays it, and `print` shows it as Markdown."""

    name: str
    title: str
    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    totals: Sequence[Sequence[Cell]] = ()
    notes: Sequence[Cell] = ()

    def save(self, path: Path | str) -> None:
        """Write the table to an .md or .tex file. Any other suffix raises `InputError`."""
        formats = {suffix: name for name, suffix in TABLE_SUFFIXES.items()}
        if not (table_format := formats.get(Path(path).suffix.lower())):
            raise InputError(f"Cannot save a table as {path}: expected .md or .tex.")
        write_bytes(Path(path), self.render(table_format))

    def render(self, table_format: str) -> bytes:
        """Return the content of a file in `table_format`, which is a key of `TABLE_SUFFIXES`."""
        text = self.to_latex() if table_format == "latex" else self.to_markdown()
        return text.encode(errors="backslashreplace")

    def to_markdown(self) -> str:
        rows = [list(map(escape_markdown_cell, self.headings)), ["---"] * len(self.headings)]
        rows += [list(map(_format_markdown_cell, row)) for row in (*self.rows, *self.totals)]
        lines = [escape_markdown_cell(f"{self.title}. {self.caption}"), ""]
        lines += [f"| {' | '.join(row)} |" for row in rows]
        return "\n".join([*lines, "", *(f"- {_format_markdown_cell(n)}" for n in self.notes), ""])

    def to_latex(self) -> str:
        """Return the table as floats that each fit a page. They need only `booktabs`."""
        floats: list[list[str]] = [[]]
        line_count: float = _count_lines([Segment(self.title + self.caption)], 0.8)
        for content, content_lines in _iter_latex_blocks(self):
            if floats[-1] and line_count + content_lines > _MAX_LATEX_LINES:
                floats.append([])
                line_count = 0
            floats[-1].append(content)
            line_count += content_lines
        lines = []
        for index, contents in enumerate(floats):
            caption = f"{self.title}. {self.caption}" if index == 0 else f"{self.title}, continued."
            lines += [r"\clearpage"] if index and index % _MAX_PENDING_FLOATS == 0 else []
            lines.append(r"\begin{table*}[tp]" + r"\addtocounter{table}{-1}" * bool(index))
            lines.append(rf"\caption{{{_format_latex_cell([Segment(caption)])}}}")
            lines += [r"\smallskip\footnotesize\setlength{\tabcolsep}{3pt}", *contents]
            lines.append(r"\end{table*}")
        header = [r"% Needs \usepackage{booktabs}"]
        if any(r"\probegenchar" in line for line in lines):
            header.append(
                "% pdfLaTeX shows some characters as code points. LuaLaTeX typesets them."
            )
            header.append(_LATEX_CHARACTER_MACRO)
        return "\n".join([*header, *lines, ""])

    def to_html(self, *, with_links: bool = False) -> str:
        def format_row(row: Sequence[Cell]) -> str:
            label, *cells = (_format_html_cell(cell, with_links) for cell in row)
            pairs = zip(map(escape, self.headings[1:]), cells, strict=True)
            content = "".join(f'<td data-label="{heading}">{cell}</td>' for heading, cell in pairs)
            return f'<tr><th scope="row">{label}</th>{content}</tr>'

        headings = "".join(f'<th scope="col">{escape(heading)}</th>' for heading in self.headings)
        notes = "".join(f"<li>{_format_html_cell(note, False)}</li>" for note in self.notes)
        return (
            f'<p class="aside">{escape(self.caption)}</p><div class="scroll"><table>'
            f"<thead><tr>{headings}</tr></thead><tbody>{''.join(map(format_row, self.rows))}"
            f"</tbody><tfoot>{''.join(map(format_row, self.totals))}</tfoot></table></div>"
            f'<ul class="aside">{notes}</ul>'
        )

    def __repr__(self) -> str:
        return f"<Table {self.name!r}: {self.title}>"

    def __str__(self) -> str:
        return self.to_markdown()

    def _repr_html_(self) -> str:
        return f"<p><b>{escape(self.title)}</b></p>{self.to_html()}"


def _format_html_cell(cell: Cell, with_links: bool) -> str:
    parts = []
    for text, style, link in cell:
        content = escape(escape_control_chars(text))
        content = f'<a href="{escape(link)}">{content}</a>' if link and with_links else content
        parts.append(_MARKUP_BY_STYLE[style].html.format(content))
    return f'<span dir="auto">{"".join(parts)}</span>'


def _format_markdown_cell(cell: Cell) -> str:
    result = ""
    for text, style, _ in cell:
        content = _MARKUP_BY_STYLE[style].markdown.format(escape_markdown_cell(text))
        # Emphasis that starts or ends with punctuation must not touch a letter or other emphasis.
        touches_emphasis = re.search(r"[\w*]\*|\*\w", result[-1:] + content[:1])
        has_space = text[:1].isspace() or style == NEW_LINE or touches_emphasis
        result += " " * bool(has_space) + content + " " * text[-1:].isspace()
    return " ".join(result.split())


def _format_latex_cell(cell: Cell) -> str:
    parts = []
    for text, style, _ in cell:
        parts += [r"\newline{}"] if style == NEW_LINE else []
        for token in filter(None, re.split(r"(\s+)", unicodedata.normalize("NFC", text))):
            markup = _MARKUP_BY_STYLE[style].latex
            pieces = (markup.format(_escape_for_pdflatex(p)) for p in _split_long_word(token))
            parts.append(" " if token.isspace() else r"\penalty9999{}".join(pieces))
    return "".join(parts)


def _split_long_word(word: str) -> list[str]:
    """Split `word` into pieces between which a line may break, if it could overflow a column."""
    if max(map(_measure_word, word.split("-"))) <= _MAX_UNBROKEN_CHARS:
        return [word]
    parts = re.split(r"(?<=[-_/@+=])(?=\w)", word)
    return [
        piece
        for part in parts
        for piece in (
            textwrap.wrap(part, 6) if _measure_word(part) > _MAX_UNBROKEN_CHARS else [part]
        )
    ]


def _measure_word(word: str) -> float:
    """Return the width of `word`, in units of an average lowercase letter."""
    return len(word) + 0.6 * sum(letter.isupper() or letter in "mw" for letter in word)


def _escape_for_pdflatex(text: str) -> str:
    """Escape `text`, and wrap each character that would be an error for pdfLaTeX in a macro."""

    def replace_character(match: re.Match[str]) -> str:
        character = match[0]
        decomposed = unicodedata.normalize("NFD", character)
        if character in _PDFLATEX_SYMBOLS or (
            character < "\u0180" and _PDFLATEX_LETTER.fullmatch(decomposed)
        ):
            return character
        return rf"\probegenchar{{{character}}}{{{ord(character):04X}}}"

    encodable_text = text.encode(errors="backslashreplace").decode()
    return re.sub(r"[^\x00-\x7f]", replace_character, escape_latex(encodable_text))


def _count_lines(cell: Cell, width: float) -> int:
    """Estimate the line count of `cell` in a column whose `width` is a fraction of the page's."""
    text = "".join("\n" * (style == NEW_LINE) + text for text, style, _ in cell)
    text = re.sub(r"[^\x00-\u017f\u2010-\u2026]", "U+000 ", text)
    max_width, line_count = width * _LATEX_LINE_CHARS - 1, 0
    for line in text.split("\n"):
        remaining_width = 0.0
        for word in re.split(r"\s+|(?<=-)", line):
            for piece_width in map(_measure_word, _split_long_word(word)):
                if piece_width >= remaining_width:
                    line_count, remaining_width = line_count + 1, max_width
                remaining_width -= piece_width
            remaining_width -= 0.7  # the space
    return line_count


def _iter_latex_blocks(table: Table) -> Iterator[tuple[str, float]]:
    """Yield the tabulars and notes of `table`, each with its line count, which fits a page."""
    data_count = len(table.headings) - 1
    column_count = ceil(data_count / ceil(data_count / _MAX_LATEX_COLUMNS))
    column_width = min(_MAX_COLUMN_WIDTH, (1 - _FIRST_COLUMN_WIDTH) / column_count)
    first_width = min(0.45, 1 - column_count * column_width)
    for indices in batched(range(1, data_count + 1), column_count, strict=False):
        widths = {0: first_width} | dict.fromkeys(indices, column_width)
        yield from _iter_latex_tabulars(table, widths)
    for note in table.notes:
        yield rf"{{\raggedright\noindent {_format_latex_cell(note)}\par}}", _count_lines(note, 1)


def _iter_latex_tabulars(table: Table, widths: dict[int, float]) -> Iterator[tuple[str, float]]:
    """Yield the columns of `table` that are keys of `widths`, split by rows to fit a page."""

    def format_row(row: Sequence[Cell], rule: str) -> tuple[str, float]:
        cells = (rf"\raggedright {_format_latex_cell(row[index])}" for index in widths)
        line_count = max(_count_lines(row[index], width) for index, width in widths.items())
        return rf"{rule} {' & '.join(cells)} \tabularnewline", line_count + 0.4

    columns = "".join(rf"p{{\dimexpr{w - 0.001:.3f}\linewidth-6pt}}" for w in widths.values())
    header, header_lines = format_row([[Segment(text)] for text in table.headings], r"\toprule")
    start = [rf"\noindent\begin{{tabular}}{{{columns}}}", header]
    end = r"\bottomrule\end{tabular}\par\medskip"
    max_lines = _MAX_LATEX_LINES - _count_lines([Segment(table.title + table.caption)], 0.8)
    rows: list[str] = []
    line_count = header_lines + 2
    for index, cells in enumerate((*table.rows, *table.totals)):
        if rows and line_count + format_row(cells, "")[1] > max_lines:
            yield "\n".join([*start, *rows, end]), line_count
            rows, line_count = [], header_lines + 2
        rule = r"\addlinespace[3pt]" if rows and index != len(table.rows) else r"\midrule"
        row, row_lines = format_row(cells, rule)
        rows.append(row)
        line_count += row_lines
    yield "\n".join([*start, *rows, end]), line_count
