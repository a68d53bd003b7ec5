"""The table of one metric, with a row per model and a column per condition."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from string import ascii_lowercase

from probegen.core.comparisons import ALL_CORPORA
from probegen.core.errors import InputError, format_suggestion
from probegen.io.atomic import to_safe_filename
from probegen.reporting.results import Rate
from probegen.reporting.study.conditions import describe_conditions
from probegen.reporting.study.results import StudyResults
from probegen.reporting.tables import NEW_LINE, SUPERSCRIPT, Cell, Segment, Table


def build_metric_table(results: StudyResults, metric: str) -> Table:
    """Return the table of `metric`. Raise `InputError` if no model has a value for it."""
    rates = [rate for rate in results.rates if rate.row.metric == metric]
    if not rates:
        names = {rate.row.metric for rate in results.rates}
        raise InputError(
            f"These scores have no metric {metric!r}. {format_suggestion(metric, names)}"
        )
    if all(rate.row.value is None for rate in rates):
        reason = rates[0].row.note or "there are no scored cases"
        raise InputError(f"No model has a value for {metric!r}: {reason}.")
    recipe = results.metadata.recipe
    conditions = sorted(
        dict.fromkeys(rate.row.condition for rate in rates),
        key=lambda condition: _get_column_key(condition, list(recipe.conditions)),
    )
    caveat_counts = Counter(caveat for rate in rates for caveat in _list_caveats(rate))
    common_caveats = [caveat for caveat, count in caveat_counts.items() if count == len(rates)]
    footnotes = [caveat for caveat in caveat_counts if caveat not in common_caveats]
    symbols = {
        caveat: ascii_lowercase[index % 26] + (str(index // 26) if index >= 26 else "")
        for index, caveat in enumerate(footnotes)
    }
    rows = [
        [
            [Segment(model)],
            *(
                _format_cell(results.rates_by_key.get((model, c, metric)), symbols)
                for c in conditions
            ),
        ]
        for model in results.models
    ]
    notes: list[Cell] = [[Segment(f"All values: {caveat}.")] for caveat in common_caveats]
    notes += [[Segment(s, SUPERSCRIPT), Segment(f" {caveat}.")] for caveat, s in symbols.items()]
    notes += _iter_condition_notes(conditions, describe_conditions(recipe))
    definition = rates[0].metric
    caption = f"{metric}: {definition.definition}. " if definition.definition else ""
    unit = {"%": "percent"}.get(definition.unit, definition.unit)
    caption += f"Values are in {unit}, " if unit else "Values are shown "
    caption += "with 95% intervals and counts."
    caption += " Conditions can differ in their cases." if len(conditions) > 1 else ""
    name = to_safe_filename(metric.replace(":", "-"))
    return Table(name, rates[0].title, caption, ["Model", *conditions], rows, notes=notes)


def _get_column_key(condition: str, recipe_order: Sequence[str]) -> tuple[bool, str, int]:
    """Return a key that sorts by corpus, with the benchmark first, and then in `recipe_order`."""
    name, _, corpus = condition.partition("@")
    return corpus == ALL_CORPORA, corpus, recipe_order.index(name) if name in recipe_order else 0


def _list_caveats(rate: Rate) -> list[str]:
    """Return the clauses of the note of `rate`, without the details that differ between cells."""
    clauses = re.sub(r" \([^()]*\)", "", rate.row.note).split("; ")
    return list(dict.fromkeys(filter(None, clauses)))


def _format_cell(rate: Rate | None, symbols: Mapping[str, str]) -> Cell:
    if rate is None:
        return [Segment("–")]
    text = "–" if rate.row.value is None else rate.row.format_value(rate.metric)
    cell = [Segment(text, link=rate.build_link())]
    if rate_symbols := [symbols[caveat] for caveat in _list_caveats(rate) if caveat in symbols]:
        cell.append(Segment(",".join(sorted(rate_symbols)), SUPERSCRIPT))
    return (
        cell if rate.row.value is None else [*cell, Segment(f"({rate.formatted_count})", NEW_LINE)]
    )


def _iter_condition_notes(
    conditions: Sequence[str], descriptions: Mapping[str, str]
) -> Iterator[Cell]:
    terms = {term for condition in conditions for term in re.split("(?=@)", condition, maxsplit=1)}
    for term, description in descriptions.items():
        if term in terms:
            # LaTeX would typeset an opening ASCII quote as a closing one.
            yield [Segment(f"{term}: {re.sub(r"\B'([^']+)'\B", r'“\1”', description)}")]
