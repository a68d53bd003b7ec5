"""The ranking as formatted cells, and their rendering as Markdown and LaTeX."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from probegen.io.metadata import RunMetadata
from probegen.reporting.escaping import escape_latex, escape_markdown_cell
from probegen.reporting.sentences.datasets import get_dataset_labels
from probegen.scoring.findings import NO_EVIDENCE, ModelFinding
from probegen.scoring.normalizers import FOLDED_CER, METRIC_HEADINGS

_LEGEND = (
    "Rates are in percent, with 95% intervals. Models with the same rank (=) do not differ "
    "significantly. 'Undisputed' leaves out the places where the reference may be wrong. "
    "'fitted' is shown against a control or by a key's marks, and 'suspect' against the other "
    "models only. 'no evidence' and 'untested' clear no model."
)
_DATASETS_LEGEND = (
    "Each dataset's cell has the {metric} in percent, and the finding unless it is 'no evidence'. "
    "Models are ranked by the mean over all datasets, and those with the same rank (=) do not "
    "differ significantly. One correction for multiple tests covers all cells. 'fitted' is shown "
    "against a control or by a key's marks, and 'suspect' against the other models only. "
    "'no evidence' and 'untested' clear no model."
)
_FIRST_DATASET_COLUMN = 3
_QUOTED_TERM = re.compile(r"(?<!\w)'([^']+)'(?!\w)")


class Ranking(NamedTuple):
    headings: list[str]
    rows: list[list[str]]  # the last cell is the finding's sentence
    legend: str = _LEGEND
    datasets: Sequence[str] = ()  # those with a column, in order


def build_ranking(
    models: Sequence[ModelFinding], findings: Sequence[ModelFinding], metadata: RunMetadata
) -> Ranking:
    """Return the table of `models`. If `findings` covers several datasets, each has a column."""
    if len(labels := get_dataset_labels(findings)) < 2:
        return _build_rate_table(models, metadata)
    metric = METRIC_HEADINGS[metadata.ranked_by or "wer"]
    cells = {(row.model, row.dataset): _format_dataset_cell(row) for row in findings}
    rank_counts = Counter(model.rank for model in models)
    rows = [
        [
            *(_format_rank(row.rank, rank_counts), row.model, _format_rate(row.mean_wer)),
            *(cells.get((row.model, dataset), "-") for dataset in labels),
            *(row.finding, row.sentence),
        ]
        for row in models
    ]
    headings = ["Rank", "Model", f"Mean {metric}", *labels.values(), "Finding", "Why"]
    return Ranking(headings, rows, _DATASETS_LEGEND.format(metric=metric), list(labels))


def _format_dataset_cell(row: ModelFinding) -> str:
    return _format_rate(row.wer) + ("" if row.finding == NO_EVIDENCE else f" {row.finding}")


def _build_rate_table(models: Sequence[ModelFinding], metadata: RunMetadata) -> Ranking:
    metric, clips = metadata.ranked_by or "wer", metadata.clips
    scope = " (clips with a target only)" if clips and clips.entered < clips.read else ""
    headings = ["Rank", "Model", METRIC_HEADINGS[metric] + scope, "Undisputed (rank)"]
    if metric == FOLDED_CER:
        headings.append("Strict CER")
    rank_counts = Counter(model.rank for model in models)
    undisputed_rank_counts = Counter(model.undisputed_rank for model in models)
    rows = []
    for model in models:
        error_rate, undisputed_rate = _format_rate(model.wer), _format_rate(model.undisputed_wer)
        if model.low is not None:
            error_rate += f" [{_format_rate(model.low)}, {_format_rate(model.high)}]"
        if model.undisputed_wer is not None:
            undisputed_rate += f" ({_format_rank(model.undisputed_rank, undisputed_rank_counts)})"
        cells = [_format_rank(model.rank, rank_counts), model.model, error_rate, undisputed_rate]
        if metric == FOLDED_CER:
            cells.append(_format_rate(model.strict_cer))
        rows.append([*cells, model.finding, model.sentence])
    return Ranking([*headings, "Finding", "Why"], rows)


def _format_rate(rate: float | None) -> str:
    return "-" if rate is None else f"{100 * rate:.2f}"


def _format_rank(rank: int | None, rank_counts: Counter[int | None]) -> str:
    return "-" if rank is None else f"{rank}{'=' if rank_counts[rank] > 1 else ''}"


def format_markdown(ranking: Ranking) -> str:
    def format_row(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(escape_markdown_cell, cells))} |"

    rate_column_count = len(ranking.headings) - 4  # all but the rank, model, finding and sentence
    header = [format_row(ranking.headings), f"|--:|---|{'--:|' * rate_column_count}---|---|"]
    return "\n".join([*header, *map(format_row, ranking.rows), "", ranking.legend, ""])


def format_latex(ranking: Ranking) -> str:
    """Return `ranking` as a booktabs table. The sentences are omitted, since they would not fit."""

    def join_cells(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    def format_model_row(cells: Sequence[str]) -> str:
        escaped_cells = list(map(escape_latex, cells[:-1]))
        for index in range(_FIRST_DATASET_COLUMN, _FIRST_DATASET_COLUMN + len(ranking.datasets)):
            rate, _, finding = escaped_cells[index].partition(" ")
            if finding:  # below the rate, so that the column stays narrow
                escaped_cells[index] = rf"\shortstack[r]{{{rate}\\\scriptsize {finding}}}"
        return join_cells(escaped_cells)

    rows = list(map(format_model_row, ranking.rows))
    caption = _QUOTED_TERM.sub(r"\\emph{\1}", escape_latex(ranking.legend))
    alignment = f"rl{'r' * (len(ranking.headings) - 4)}l"
    lines = [r"% Needs \usepackage{booktabs}"]
    if not all(map(str.isascii, rows)):
        lines.append("% Outside Latin letters, model names need LuaLaTeX and a font that has them")
    lines += [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
    lines += [r"\footnotesize\setlength{\tabcolsep}{3pt}"] if ranking.datasets else []
    header = join_cells(map(escape_latex, ranking.headings[:-1]))
    lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header]
    lines += [r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)
