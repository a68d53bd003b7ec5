"""The report's section with the study's figures and tables, and their files."""

from typing import NamedTuple

from probegen.core.errors import InputError
from probegen.reporting.plots import MEDIA_TYPES
from probegen.reporting.study.clip_table import build_clip_table
from probegen.reporting.study.figures import PLAIN_SCATTER_PLOT, StudyFigures, draw_study_figures
from probegen.reporting.study.metric_table import build_metric_table
from probegen.reporting.study.results import StudyResults
from probegen.reporting.tables import TABLE_SUFFIXES, Table


class StudySection(NamedTuple):
    figures: StudyFigures
    tables: list[Table]
    main_table_names: list[str]  # the report collapses the other tables
    missing_clip_reason: str
    files: dict[str, bytes]  # by path in the result directory


def build_study_section(results: StudyResults, *, with_clip: bool) -> StudySection:
    """Return the figures and, if a condition has edits, the tables."""
    figures, tables, main_names, missing_clip_reason = draw_study_figures(results), [], [], ""
    if any(results.metadata.recipe.conditions.values()):
        rates = [r for r in results.rates if r.metric.shown != "file" and r.row.value is not None]
        rates.sort(key=lambda rate: (rate.metric.shown != "plot", rate.sort_key, rate.row.metric))
        for metric, rate in {rate.row.metric: rate for rate in rates}.items():
            tables.append(build_metric_table(results, metric))
            if rate.metric.recites and metric == rate.metric.name:
                main_names.append(tables[-1].name)
        try:
            if with_clip:
                tables.insert(0, build_clip_table(results))
                main_names.append(tables[0].name)
        except InputError as error:
            missing_clip_reason = str(error)
    files = {
        f"plots/{plot.name}.{file_format}": plot.render(file_format)
        for plot in figures.plots
        for file_format in (["svg"] if plot.name == PLAIN_SCATTER_PLOT else MEDIA_TYPES)
    }
    for table_format, suffix in TABLE_SUFFIXES.items():
        files |= {f"tables/{table.name}{suffix}": table.render(table_format) for table in tables}
    return StudySection(figures, tables, main_names, missing_clip_reason, files)
