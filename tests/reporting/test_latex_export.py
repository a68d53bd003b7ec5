"""The LaTeX table compiles, and shows model names verbatim."""

import re
import shutil
import subprocess

import pytest

from probegen.reporting.ranking import Ranking, format_latex

MODELS = ['a--b "c" `d` !`', r"\input{x} $5% #1 & <y>", "[z]*"]
HEADINGS = ["Rank", "Model", "WER", "Undisputed (rank)", "Finding", "Why"]
RANKING = Ranking(HEADINGS, [["1", model, "1.00", "-", "untested", ""] for model in MODELS])


def test_caption_emphasizes_only_quoted_terms():
    terms = re.findall(r"\\emph\{(.*?)\}", format_latex(RANKING))
    assert terms == ["Undisputed", "fitted", "suspect", "no evidence", "untested"]


@pytest.mark.skipif(
    not all(map(shutil.which, ("pdflatex", "pdftotext"))), reason="needs pdflatex and pdftotext"
)
def test_compiled_table_shows_text_verbatim(tmp_path):
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "table.tex").write_text(f"{preamble}\n{format_latex(RANKING)}\\end{{document}}\n")
    for command in ("pdflatex -interaction=nonstopmode table.tex", "pdftotext -layout table.pdf"):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    text = " ".join((tmp_path / "table.txt").read_text().split())
    assert "key’s marks" in text
    assert [model for model in MODELS if model not in text] == []
