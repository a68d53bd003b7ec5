"""Terminal output of scores: the ranking, the contrasts and, on request, every metric."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from probegen.core.redaction import escape_control_chars
from probegen.io import results as files
from probegen.io.metadata import RunMetadata
from probegen.io.results import ResultDirectory
from probegen.reporting.ranking import build_ranking
from probegen.scoring.contrasts import INCONCLUSIVE
from probegen.scoring.estimates import Estimate
from probegen.scoring.findings import POSITIVE_FINDINGS
from probegen.scoring.score_tables import ScoreTables
from probegen.stats.metrics import Metric

_MAX_CONTRASTS = 12
_MIN_SENTENCE_WIDTH = 50  # terminal cells
_FILE_HINTS = {files.BREAKDOWN_FILE: "Each metric by group:", files.REPORT_FILE: "Open"}

_create_table = partial(
    Table, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
)


def show_scores(
    scores: ScoreTables,
    directory: ResultDirectory,
    conclusions: Sequence[str],
    *,
    details: bool = False,
) -> None:
    """Print `scores` and `conclusions`. With `details`, include every metric and contrast."""
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    _print_ranking(console, scores, directory.metadata)
    if details:
        _print_metrics(console, scores)
    _print_contrasts(console, scores, details)
    if conclusions:
        console.print("\n" + "\n".join(conclusions), soft_wrap=True)
    console.print(escape_control_chars("\n".join(["", *scores.notes])), soft_wrap=True)
    hint = f"; {files.METRICS_FILE} has every metric, and --details shows them here"
    console.print(f"\nThe results are in {directory.path}{'' if details else hint}", soft_wrap=True)
    if len(scores.findings) > len(scores.models):
        path = directory.path / files.FINDINGS_FILE
        console.print(f"Each dataset's ranking and sentences: {path}", soft_wrap=True)
    for name, prefix in _FILE_HINTS.items():
        if directory.is_managed(name):
            console.print(f"{prefix} {directory.path / name}", soft_wrap=True)


def _to_text(cell: str) -> Text:
    return Text(escape_control_chars(cell))


def _print_ranking(console: Console, scores: ScoreTables, metadata: RunMetadata) -> None:
    """Print the ranking. If the sentence column does not fit, the sentences follow the table."""
    headings, rows, legend, _ = build_ranking(scores.models, scores.findings, metadata)
    *columns, _sentences = zip(headings, *rows, strict=True)
    used_width = sum(2 + max(cell_len(escape_control_chars(c)) for c in cells) for cells in columns)
    sentences_fit = console.width - used_width >= _MIN_SENTENCE_WIDTH
    column_count, table = len(headings if sentences_fit else columns), _create_table()
    for heading in headings[:column_count]:
        no_wrap = sentences_fit and heading != headings[-1]
        table.add_column(heading, overflow="fold", no_wrap=no_wrap)
    for model, cells in zip(scores.models, rows, strict=True):
        style = "bold" if model.finding in POSITIVE_FINDINGS else ""
        table.add_row(*map(_to_text, cells[:column_count]), style=style)
    console.print(table)
    if not sentences_fit:
        names_by_sentence = defaultdict(list)
        for model in sorted(scores.models, key=lambda row: row.finding not in POSITIVE_FINDINGS):
            names_by_sentence[model.sentence].append(model.model)
        for sentence, names in names_by_sentence.items():
            console.print(escape_control_chars(f"\n{', '.join(names)}: {sentence}"))
    console.print(f"\n{legend}", style="italic")


def _print_metrics(console: Console, scores: ScoreTables) -> None:
    columns_by_table = defaultdict[str, dict[str, Metric]](dict)
    for metric in (m for m in scores.metric_definitions.values() if m.shown != "file"):
        rows = [row for row in scores.metrics if row.metric.partition(":")[0] == metric.name]
        names = {row.metric for row in rows if row.n or row.metric == metric.name}
        has_total = metric.name in names
        column_names = [metric.name] if has_total and metric.shown != "plot" else sorted(names)
        columns_by_table[metric.table_title] |= dict.fromkeys(column_names, metric)
        if not has_total and (empty_rows := [row for row in rows if row.metric not in names]):
            subsets = ", ".join(sorted({row.metric.partition(":")[2] for row in empty_rows}))
            reasons = {row.note.split(" (")[0].split(":")[0] for row in empty_rows}
            reason = " or ".join(sorted(reasons)) or "no scored cases"
            console.print(escape_control_chars(f"No {metric.name} for {subsets}: {reason}."))
    for title, columns in columns_by_table.items():
        if columns:
            _print_metric_table(console, title, columns, scores.metrics)


def _print_contrasts(console: Console, scores: ScoreTables, details: bool) -> None:
    contrasts = [
        row
        for row in sorted(scores.contrasts, key=lambda row: row.finding == INCONCLUSIVE)
        if details or row.hypothesis in scores.stated_hypotheses or row.finding != INCONCLUSIVE
    ]
    for row in contrasts[:_MAX_CONTRASTS]:
        console.print(escape_control_chars(f"\n{row.hypothesis}: {row.finding}"), style="bold")
        console.print(escape_control_chars(row.sentence), soft_wrap=True)
    if (omitted_count := len(contrasts) - _MAX_CONTRASTS) > 0:
        console.print(f"\n{omitted_count} more comparisons are in {files.CONTRASTS_FILE}.")


def _print_metric_table(
    console: Console, title: str, columns: Mapping[str, Metric], estimates: Sequence[Estimate]
) -> None:
    units = " and ".join(dict.fromkeys(metric.unit for metric in columns.values()))
    console.print(escape_control_chars(f"\n{title} ({units}, with 95% intervals)"), style="italic")
    table, footnotes = _create_table(), dict[str, int]()
    for heading in ("model", "condition"):
        table.add_column(heading, overflow="fold")
    for name, metric in columns.items():
        heading = name.partition(":")[2] or metric.column_heading or name
        table.add_column(_to_text(heading), justify="right", overflow="fold")
    rows = defaultdict[tuple[str, str], dict[str, Estimate]](dict)
    for estimate in estimates:
        rows[estimate.model, estimate.condition][estimate.metric] = estimate
    for (model, condition), row in rows.items():
        if not row.keys().isdisjoint(columns):
            cells = [
                _format_cell(row[name], m, m.name in columns, footnotes) if name in row else ""
                for name, m in columns.items()
            ]
            table.add_row(*map(_to_text, (model, condition, *cells)))
    console.print(table)
    for note, number in footnotes.items():
        console.print(escape_control_chars(f"({number}) {note}"))


def _format_cell(row: Estimate, metric: Metric, has_total: bool, footnotes: dict[str, int]) -> str:
    """Return the table cell of `row`, and add each new note to `footnotes` with its number."""
    if has_total and row.metric != metric.name:
        return f"{row.k:g}/{row.n}" if row.n else "-"
    if metric.shown == "value":
        return row.format_value(metric, with_interval=False)
    text = row.format_value(metric)
    if row.n and metric.kind == "proportion":
        text = f"{row.k:g}/{row.n} = {text}"
    elif row.n and metric.shown == "plot":
        text += f" n={row.n}"
    # The parenthesized numbers of a note appear only in metrics.csv.
    notes = [note.partition(" (")[0] for note in row.note.split("; ") if note]
    return text + "".join(f" ({footnotes.setdefault(note, len(footnotes) + 1)})" for note in notes)
