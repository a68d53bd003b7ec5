"""The display of scores in a notebook or a REPL."""

import base64
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

from probegen.core.errors import format_count
from probegen.core.redaction import escape_control_chars
from probegen.io.metadata import RunMetadata
from probegen.reporting.ranking import build_ranking
from probegen.scoring.findings import POSITIVE_FINDINGS
from probegen.scoring.score_tables import ScoreTables

if TYPE_CHECKING:
    from probegen.reporting.plots import Plot

_MAX_TEXT_MODELS = 5
_MAX_HTML_PLOTS = 4


def format_scores_text(tables: ScoreTables) -> str:
    """Return one line per model, up to a limit. Models with a positive finding come first."""
    rows = sorted(tables.models, key=lambda row: row.finding not in POSITIVE_FINDINGS)
    lines = [f"Scores of {format_count(len(rows), 'model')}"]
    metric = "".join(normalizer.metric for normalizer in tables.normalizers[:1])
    metric = f"mean {metric}" if len(tables.findings) > len(rows) else metric
    for row in rows[:_MAX_TEXT_MODELS]:
        rate = "" if row.mean_wer is None else f", {metric} {row.mean_wer:.1%}"
        lines.append(f"  {escape_control_chars(row.model)}: {row.finding}{rate}")
    if len(rows) > _MAX_TEXT_MODELS:
        lines.append(f"  and {len(rows) - _MAX_TEXT_MODELS} more in .models")
    return "\n".join(lines)


def format_scores_html(tables: ScoreTables, metadata: RunMetadata, plots: Sequence[Plot]) -> str:
    """Return the findings table, the first plots and the notes, as HTML without scripts."""

    def format_row(tag: str, cells: Sequence[str]) -> str:
        content = "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells)
        return f"<tr>{content}</tr>"

    ranking = build_ranking(tables.models, tables.findings, metadata)
    rows = [format_row("th", ranking.headings), *(format_row("td", r) for r in ranking.rows)]
    parts = [f"<table>{''.join(rows)}</table>", f"<p><small>{escape(ranking.legend)}</small></p>"]
    for plot in plots[:_MAX_HTML_PLOTS]:
        url = f"data:image/svg+xml;base64,{base64.b64encode(plot.svg_bytes).decode()}"
        title = escape(plot.title)
        parts.append(
            f'<figure style="display:inline-block;vertical-align:top"><figcaption>{title}'
            f'</figcaption><img src="{url}" alt="{title}" style="background:white"></figure>'
        )
    parts.append(f"<ul>{''.join(f'<li>{escape(note)}</li>' for note in tables.notes)}</ul>")
    return "\n".join(parts)
