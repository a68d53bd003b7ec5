"""A plot with panels side by side, in which each model has one point per series."""

from collections.abc import Mapping, Sequence
from itertools import batched, cycle, product
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from probegen.reporting import drawing
from probegen.reporting.drawing import LinkedFigure, measure_text, wrap_text
from probegen.reporting.results import Rate

_MAX_PANELS_PER_ROW = 4
_COLORS = (drawing.TEXT_COLOR, drawing.BLUE, *drawing.EXTRA_COLORS)
_POINT_SPACING, _MIN_AXES_HEIGHT = 0.125, 0.7
_MODEL_PADDING, _PANEL_GAP, _X_AXIS_HEIGHT = 0.09, 0.15, 0.33
_MAX_MODEL_CHARS = 20
_NO_VALUE = "–"


class Point(NamedTuple):
    rate: Rate
    baseline_value: float | None = None  # the value before the edit, on the same targets


class Panel(NamedTuple):
    title: str
    points: Mapping[tuple[str, str], Point]  # by model and series


class PanelPlot(NamedTuple):
    panels: Sequence[Panel]
    series: Sequence[str]  # the labels in the legend
    model_labels: Mapping[str, str]  # by model, from top to bottom
    footnote: str


class _Layout(NamedTuple):
    """The lengths, in inches, that all panels share."""

    model_heights: list[float]
    model_labels: list[str]
    label_width: float
    count_width: float


def draw_panel_plot(data: PanelPlot, plot: LinkedFigure, width: float) -> None:
    layout = _compute_layout(data)
    max_columns = 1 if width == drawing.COLUMN_WIDTH else _MAX_PANELS_PER_ROW
    column_count = ceil(len(data.panels) / ceil(len(data.panels) / max_columns))
    column_width = (width - layout.label_width + _PANEL_GAP) / column_count
    axes_width = column_width - layout.count_width - _PANEL_GAP
    axes_height, bounds = sum(layout.model_heights), []
    y = plot.add_footnote(data.footnote, width)
    for panels in reversed(list(batched(data.panels, column_count, strict=False))):
        max_chars = int(14 * (column_width - _PANEL_GAP))
        titles = [wrap_text(panel.title, max_chars) for panel in panels]
        x_labels = [wrap_text(_format_x_label(panel), max_chars + 2) for panel in panels]
        y += _X_AXIS_HEIGHT + max(measure_text(label).height for label in x_labels)
        for column, (panel, title, x_label) in enumerate(
            zip(panels, titles, x_labels, strict=True)
        ):
            x = layout.label_width + column * column_width
            bounds.append((panel._replace(title=title), x_label, column, x, y))
        y += axes_height + max(measure_text(title).height for title in titles) + 0.1
    height = y + _draw_legend(data, plot, width)
    plot.figure.set_size_inches(width, height)
    for panel, x_label, column, x, y in bounds:
        axes = plot.figure.add_axes(
            (x / width, y / height, axes_width / width, axes_height / height)
        )
        _draw_panel(data, panel, layout, plot, axes, axes_width)
        axes.set_xlabel(x_label, labelpad=2, x=(1 + layout.count_width / axes_width) / 2)
        if column == 0:
            _draw_model_labels(data, layout, plot, y + axes_height)


def _format_x_label(panel: Panel) -> str:
    metric = next(iter(panel.points.values())).rate.metric
    return f"{metric.title} ({metric.unit})"


def _list_points(data: PanelPlot) -> list[Point]:
    return [point for panel in data.panels for point in panel.points.values()]


def _get_series_styles(series: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Return the marker and color of each of `series`. Both vary, for greyscale print."""
    return dict(
        zip(series, zip(cycle(drawing.MARKERS), cycle(_COLORS), strict=False), strict=False)
    )


def _compute_layout(data: PanelPlot) -> _Layout:
    labels = [wrap_text(label, _MAX_MODEL_CHARS) for label in data.model_labels.values()]
    sizes = list(map(measure_text, labels))
    min_height = max(_POINT_SPACING * len(data.series), _MIN_AXES_HEIGHT / len(labels))
    heights = [max(size.height, min_height) + _MODEL_PADDING for size in sizes]
    counts = [drawing.format_fraction(point.rate) for point in _list_points(data)]
    count_width = 0.1 + max(measure_text(count).width for count in counts)
    return _Layout(heights, labels, 0.15 + max(size.width for size in sizes), count_width)


def _draw_legend(data: PanelPlot, plot: LinkedFigure, width: float) -> float:
    """Draw the legend at the top of the figure, and return its height."""
    points, styles = _list_points(data), _get_series_styles(data.series)
    handles = {label: drawing.build_legend_handle(*style) for label, style in styles.items()}
    if any(point.baseline_value is not None for point in points):
        label = "Before the edit, on the same targets"
        handles[label] = drawing.build_legend_handle("x", drawing.MUTED_COLOR)
    handles |= LinkedFigure(()).build_legend([point.rate for point in points])
    labels = [wrap_text(label, 46) for label in handles]
    sizes = list(map(measure_text, labels))
    column_count = max(1, int(width / (0.35 + max(size.width for size in sizes))))
    style: Any = {"loc": "upper left", "frameon": False, "borderaxespad": 0, "handlelength": 1}
    style |= {"ncols": column_count, "labelspacing": 0.3, "columnspacing": 1.2}
    plot.figure.legend(handles.values(), labels, **style)
    columns = np.array_split([size.height + 0.025 for size in sizes], column_count)
    return 0.08 + max(float(column.sum()) for column in columns)


def _draw_model_labels(data: PanelPlot, layout: _Layout, plot: LinkedFigure, top: float) -> None:
    centers = top - np.cumsum(layout.model_heights) + np.array(layout.model_heights) / 2
    for model, label, y in zip(data.model_labels, layout.model_labels, centers, strict=True):
        color = drawing.RED if model in plot.flagged_models else drawing.TEXT_COLOR
        plot.figure.text(0.02, y, label, color=color, transform=plot.inches, **drawing.LABEL_STYLE)


def _draw_panel(
    data: PanelPlot, panel: Panel, layout: _Layout, plot: LinkedFigure, axes: Axes, width: float
) -> None:
    edges, transform = np.cumsum([0, *layout.model_heights]), axes.get_yaxis_transform()
    right = 1 + layout.count_width / width
    used_series = {series for _, series in panel.points}
    styles = {k: v for k, v in _get_series_styles(data.series).items() if k in used_series}
    offsets = (np.arange(len(styles)) - (len(styles) - 1) / 2) * _POINT_SPACING
    ys = np.add.outer((edges[:-1] + edges[1:]) / 2, offsets).ravel()
    text_style: Any = {"transform": transform, "ha": "right", "va": "center_baseline"}
    text_style |= {"size": drawing.SMALL_FONT_SIZE, "color": drawing.MUTED_COLOR}
    points_by_series: dict[str, list[tuple[float, Point]]] = {series: [] for series in styles}
    for (model, series), y in zip(product(data.model_labels, styles), ys, strict=True):
        point = panel.points.get((model, series))
        count = drawing.format_fraction(point.rate) if point else _NO_VALUE
        axes.text(right - 0.02 / width, y, count, **text_style)
        if point:
            points_by_series[series].append((y, point))
            click_area = Rectangle((0, y - _POINT_SPACING / 2), right, _POINT_SPACING, zorder=9)
            click_area.set(transform=transform, fill=False, linewidth=0, clip_on=False)
            plot.link_artist(axes.add_artist(click_area), point.rate)
    for series, points in points_by_series.items():
        _draw_series(axes, points, *styles[series])
    separator_style: Any = {"transform": transform, "linewidth": 0.8, "clip_on": False}
    axes.hlines(edges[:-1], 0, right, drawing.GRID_COLOR, zorder=1, **separator_style)
    rate = next(iter(panel.points.values())).rate
    axes.set_title(panel.title, loc="left", size=drawing.FONT_SIZE, weight="bold", pad=4, y=1)
    axes.set(ylim=(edges[-1], 0), yticks=[], xlim=_compute_shared_limits(data, rate))
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(4 if width > 1.4 else 3, steps=[1, 2, 2.5, 5, 10]))


def _draw_series(
    axes: Axes, points: Sequence[tuple[float, Point]], marker: str, color: str
) -> None:
    ys, rates = np.array([y for y, _ in points]), [point.rate for _, point in points]
    values, lows, highs = drawing.scale_estimates(rates)
    axes.hlines(ys, lows, highs, color, linewidth=1.1)
    is_comparable = np.array([rate.is_comparable for rate in rates])
    chance_levels = [rate.cases.get("chance") for rate in rates]
    baseline_values = [point.baseline_value for _, point in points]
    scale = rates[0].metric.scale
    for xs, symbol, edge_color, face_color, size in (
        (np.array(chance_levels, float) * scale, "|", drawing.TEXT_COLOR, "none", 7),
        (np.array(baseline_values, float) * scale, "x", drawing.MUTED_COLOR, "none", 4),
        (np.where(is_comparable, values, np.nan), marker, color, color, 4.2),
        (np.where(is_comparable, np.nan, values), marker, color, drawing.BACKGROUND, 4.2),
    ):
        if not np.isnan(xs).all():
            style: Any = {"color": edge_color, "mfc": face_color, "ms": size, "mew": 0.8}
            axes.plot(xs, ys, symbol, clip_on=False, zorder=3, **style)


def _compute_shared_limits(data: PanelPlot, rate: Rate) -> tuple[float, float]:
    """Return the x limits for all panels that show the metric of `rate`."""
    upper_limit = max(
        max(point.rate.row.high or 0, point.baseline_value or 0, point.rate.cases.get("chance", 0))
        for point in _list_points(data)
        if point.rate.metric.name == rate.metric.name
    )
    return drawing.compute_limits([rate], (0, 1.05 * upper_limit * rate.metric.scale))
