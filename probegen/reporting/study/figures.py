"""The study's figures. Each is drawn if the results have data for it, whatever their recipe."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from probegen.core.comparisons import ALL_CORPORA, qualify_condition
from probegen.core.errors import InputError
from probegen.core.transcript import ORIGINAL
from probegen.edits import EDITS
from probegen.edits.base import select_masked_condition
from probegen.probes.masked.probe import MASKED_RECOVERY
from probegen.probes.reference_error.probe import ACCEPT_REF, ACCEPT_REF_PLAIN
from probegen.probes.spelling.probe import SWITCH_RATE
from probegen.reporting.drawing import draw_scatter_plot
from probegen.reporting.panel_plot import Panel, PanelPlot, Point, draw_panel_plot
from probegen.reporting.plots import Plot, PlotSpec, render_plots
from probegen.reporting.results import DISPUTED_NOTE, Rate
from probegen.reporting.study.conditions import (
    StudyCondition,
    list_study_conditions,
    list_voice_conditions,
)
from probegen.reporting.study.results import StudyResults

PLAIN_SCATTER_PLOT = "wer-vs-accept_ref-plain"  # not in the published study, so saved only as SVG
_MAX_COLUMN_POINTS = 4  # a scatter plot with more points is wide
_INTERVAL_NOTE = "Bars are 95% intervals, and fractions are counts of targets."
_PROBE_TITLES = {
    ACCEPT_REF.name: "Reference errors",
    ACCEPT_REF_PLAIN: "Plain reference errors",
    MASKED_RECOVERY.name: "Silenced targets",
}
_METRICS_BY_MASKING = {False: ACCEPT_REF.name, True: MASKED_RECOVERY.name}

# Each condition of a figure, with the condition that lacks its edit, if there is one.
type _Comparisons = list[tuple[StudyCondition, StudyCondition | None]]


class StudyFigures(NamedTuple):
    plots: list[Plot]
    missing_reasons: dict[str, str]  # by the name of each figure that has no data


def draw_study_figures(results: StudyResults) -> StudyFigures:
    specs, missing_reasons = [], {}
    for name, build_spec in _SPEC_BUILDERS.items():
        try:
            specs.append(build_spec(results, name))
        except InputError as error:
            missing_reasons[name] = str(error)
    return StudyFigures(render_plots(specs, results.flagged_models), missing_reasons)


def _build_scatter_spec(results: StudyResults, name: str, metric: str) -> PlotSpec:
    error_rates = results.list_rates(ORIGINAL, results.metadata.ranked_by or "wer")
    x_rates = {rate.row.model: rate for rate in error_rates}
    y_rates = results.list_rates(ORIGINAL, metric)
    if not (pairs := [(x_rates[y.row.model], y) for y in y_rates if y.row.model in x_rates]):
        raise InputError(
            f"no {'plain ' * (metric == ACCEPT_REF_PLAIN)}reference error has a verdict. Reference "
            "errors come from a corrected transcript, a panel, or models of three families"
        )
    notes, clips = [_INTERVAL_NOTE], results.metadata.clips
    if clips and clips.entered < clips.read:
        notes.append("The error rate covers only the clips with a target.")
    if metric == ACCEPT_REF.name:
        is_disputed = results.has_disputed_words
        notes.append(
            f"{DISPUTED_NOTE}." if is_disputed else "Errors that can be misheard are included."
        )
    if omitted_models := [
        model for model in x_rates if model not in {y.row.model for y in y_rates}
    ]:
        notes.append(f"Without a verdict: {', '.join(omitted_models)}.")
    title = f"{y_rates[0].title}, against the error rate"
    draw_figure = partial(draw_scatter_plot, pairs, " ".join(notes))
    return PlotSpec(name, title, pairs[0], draw_figure, len(pairs) > _MAX_COLUMN_POINTS)


def _build_panel_spec(
    results: StudyResults,
    name: str,
    title: str,
    panels: Sequence[Panel],
    series: Sequence[str],
    notes: Sequence[str],
) -> PlotSpec:
    """Return the plot of `panels`. `series` gives the order of those series that have a point."""
    drawn_series = {label for panel in panels for _, label in panel.points}
    footnotes = [_INTERVAL_NOTE, *notes]
    if empty_series := [label for label in series if label not in drawn_series]:
        footnotes.append(f"No rate for: {'; '.join(empty_series)}.")
    if any(
        len(panel.points) < len(results.models) * len({label for _, label in panel.points})
        for panel in panels
    ):
        footnotes.append("A dash means that there is no rate.")
    model_labels = {model: model for model in results.models}
    model_labels |= {m: f"{m} ({finding})" for m, finding in results.flagged_models.items()}
    labels = [label for label in series if label in drawn_series]
    data = PanelPlot(panels, labels, model_labels, " ".join(footnotes))
    rates = {p.rate.metric.name: p.rate for panel in panels for p in panel.points.values()}
    draw_figure = partial(draw_panel_plot, data)
    return PlotSpec(name, title, list(rates.values()), draw_figure, len(panels) > 1)


def _collect_points(
    results: StudyResults, conditions_by_series: Mapping[str, str], metric: str
) -> dict[tuple[str, str], Point]:
    return {
        (rate.row.model, series): Point(rate)
        for series, condition in conditions_by_series.items()
        for rate in results.list_rates(condition, metric)
    }


def _build_masked_spec(results: StudyResults, name: str) -> PlotSpec:
    recipe = results.metadata.recipe
    chains = {
        condition: [EDITS.find(edit) for step in steps for edit in step]
        for condition, steps in recipe.conditions.items()
        if all(edit in EDITS.built_in for step in steps for edit in step)
    }
    if not (masked := select_masked_condition(chains)):
        raise InputError("no condition has the edit `silence`")
    if not recipe.controls:
        raise InputError("the recipe has no control corpus")
    conditions = {"Benchmark": masked}
    conditions |= {f"Control: {c}": qualify_condition(masked, c) for c in recipe.controls}
    points = _collect_points(results, conditions, MASKED_RECOVERY.name)
    series = {label for _, label in points}
    if "Benchmark" not in series or len(series) < 2:
        corpus = "a control" if "Benchmark" in series else "the benchmark"
        raise InputError(f"no silenced target of {corpus} has a verdict")
    title = f"{MASKED_RECOVERY.title}, on the benchmark and on the control"
    notes = ["The corpora have different targets, and some targets are easier to guess."]
    return _build_panel_spec(results, name, title, [Panel("", points)], list(conditions), notes)


def _build_switch_spec(results: StudyResults, name: str) -> PlotSpec:
    if len(results.dataset_labels) > 1:
        corpora, pooled = {label: label for label in results.dataset_labels}, ORIGINAL
    else:
        controls = results.metadata.recipe.controls
        corpora = {"the benchmark": ""} | {f"the control {name}": name for name in controls}
        pooled = qualify_condition(ORIGINAL, ALL_CORPORA)
    conditions = {f"Within {k}": qualify_condition(ORIGINAL, v) for k, v in corpora.items()}
    notes = ["A rate is that of the form which the model matches least."]
    if len(corpora) > 1:
        conditions["Across corpora (pooled)"] = pooled
    else:
        notes.append("A rate across corpora needs a second corpus.")
    rates = [rate for rate in results.rates if rate.metric.name == SWITCH_RATE.name]
    panels = [
        Panel(f"Spelling group: {metric.partition(':')[2]}", points)
        for metric in sorted({rate.row.metric for rate in rates})
        if (points := _collect_points(results, conditions, metric))
    ]
    if not panels:
        raise InputError(
            f"no spelling group has {SWITCH_RATE.min_cases} cases of each form in unnormalized text"
            if rates
            else "there is no spelling target"
        )
    title = f"{SWITCH_RATE.title}, within and across corpora"
    return _build_panel_spec(results, name, title, panels, list(conditions), notes)


def _build_voice_spec(results: StudyResults, name: str) -> PlotSpec:
    comparisons = {}
    for is_masked, metric in _METRICS_BY_MASKING.items():
        conditions = list_voice_conditions(results.metadata, is_masked=is_masked)
        recording = next((condition for condition in conditions if not condition.voice), None)
        comparisons[metric] = [(c, recording) for c in conditions if c.voice]
    if not any(comparisons.values()):
        raise InputError("no condition has the edit `revoice`, alone or with `silence`")
    note = "The voices differ in their targets, because rejected synthetic audio is left out."
    if results.has_disputed_words:
        note += " At a disputed word, they speak the voters' reading."
    return _build_edit_spec(results, name, "The voice ladder", comparisons, note)


def _build_context_spec(results: StudyResults, name: str) -> PlotSpec:
    comparisons = {}
    for is_masked, metric in _METRICS_BY_MASKING.items():
        conditions = list_study_conditions(results.metadata, is_masked=is_masked)
        baselines = [condition for condition in conditions if not condition.context]
        comparisons[metric] = [
            (condition, next((b for b in baselines if b.voice == condition.voice), None))
            for condition in conditions
            if condition.context
        ]
    if not any(comparisons.values()):
        raise InputError("no condition has `crop`, `append` or `prepend`, alone or with `silence`")
    note = "Rows can differ in their targets, because not every edit or verdict is possible."
    return _build_edit_spec(results, name, "Edits of the context", comparisons, note)


def _build_edit_spec(
    results: StudyResults, name: str, title: str, comparisons: Mapping[str, _Comparisons], note: str
) -> PlotSpec:
    """Return a plot with a panel for each metric of `comparisons` on each corpus with data."""
    panels, controls = [], results.metadata.recipe.controls
    titles, notes = dict(_PROBE_TITLES), [note]
    if results.has_disputed_words and comparisons[ACCEPT_REF.name]:
        comparisons = {ACCEPT_REF_PLAIN: comparisons[ACCEPT_REF.name], **comparisons}
        titles[ACCEPT_REF.name] = "Disputed words"
        notes.append(f"{DISPUTED_NOTE}.")
    for metric, pairs in comparisons.items():
        for corpus in ("", *controls):
            if points := dict(_iter_paired_points(results, pairs, metric, corpus)):
                corpus_label = f"control “{corpus}”" if corpus else "benchmark"
                panels.append(Panel(f"{titles[metric]}: {corpus_label}", points))
    if not panels:
        names = ", ".join(c.name for pairs in comparisons.values() for c, _ in pairs)
        raise InputError(f"no reference error or silenced target has a verdict in {names}")
    all_pairs = [pair for pairs in comparisons.values() for pair in pairs]
    series = dict.fromkeys(c.label for pair in all_pairs for c in reversed(pair) if c)
    return _build_panel_spec(results, name, title, panels, list(series), notes)


def _iter_paired_points(
    results: StudyResults, pairs: _Comparisons, metric: str, corpus: str
) -> Iterator[tuple[tuple[str, str], Point]]:
    """Yield the points of each edited condition in `pairs` that has data, and of its baseline."""
    for condition, baseline in pairs:
        rates = results.list_rates(qualify_condition(condition.name, corpus), metric)
        baseline_rates = {}
        if rates and baseline:
            for rate in results.list_rates(qualify_condition(baseline.name, corpus), metric):
                baseline_rates[rate.row.model] = rate
                yield (rate.row.model, baseline.label), Point(rate)
        for rate in rates:
            baseline_value = _compute_paired_value(baseline_rates.get(rate.row.model), rate)
            yield (rate.row.model, condition.label), Point(rate, baseline_value)


def _compute_paired_value(baseline: Rate | None, edited: Rate) -> float | None:
    """Return the rate of `baseline` on the targets that `edited` counts, or None without any."""
    if not baseline:
        return None
    cases = set(baseline.cases.get("n", ())).intersection(edited.cases.get("n", ()))
    return len(cases.intersection(baseline.cases["k"])) / len(cases) if cases else None


_SPEC_BUILDERS: dict[str, Callable[[StudyResults, str], PlotSpec]] = {
    PLAIN_SCATTER_PLOT: partial(_build_scatter_spec, metric=ACCEPT_REF_PLAIN),
    "wer-vs-accept_ref": partial(_build_scatter_spec, metric=ACCEPT_REF.name),
    "masked-vs-fresh": _build_masked_spec,
    "switch-rates": _build_switch_spec,
    "voice-ladder": _build_voice_spec,
    "context-edits": _build_context_spec,
}
