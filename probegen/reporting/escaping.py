"""Escaping of users' text for the cells of Markdown and LaTeX tables."""

import re

from probegen.core.redaction import escape_control_chars, escape_markdown

_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # else parsed as an option of `\\`
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",  # the default text font has only curly double quotes
}
_LIGATURE_BOUNDARY = re.compile(r"([-,'])(?=\1)")  # a pair would form a dash or a quotation mark
# An underscore between two letters is not emphasis in Markdown.
_EMPHASIS_UNDERSCORE = re.compile(r"(?<![^\W_])_|_(?![^\W_])")


def escape_markdown_cell(text: str) -> str:
    return _EMPHASIS_UNDERSCORE.sub(r"\\_", escape_markdown(text))


def escape_latex(text: str) -> str:
    text = escape_control_chars(" ".join(text.split())).translate(str.maketrans(_LATEX_ESCAPES))
    return _LIGATURE_BOUNDARY.sub(r"\1\\kern0pt{}", text)
