"""Dot, scatter and line plots with directly labelled points and 95% intervals.

Lengths are in inches. `COLUMN_WIDTH` fits both a column of a paper and a phone screen.
"""

import re
import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Transform
from rich.cells import cell_len
from scipy.optimize import isotonic_regression
from scipy.spatial import KDTree

from probegen.core.redaction import escape_control_chars
from probegen.reporting.results import Rate

COLUMN_WIDTH, PAGE_WIDTH = 3.5, 7.0
# The report replaces each color with the CSS variable of its key. The hues are Okabe and Ito's.
THEME_COLORS = {
    "ink": "#1c2430", "soft": "#5a6473", "line": "#dde1e7", "card": "#fffffe",
    "blue": "#0072b2", "red": "#d55e00", "green": "#009e73", "pink": "#cc79a7", "gold": "#e69f00",
}  # fmt: skip
TEXT_COLOR, MUTED_COLOR, GRID_COLOR, BACKGROUND, BLUE, RED, *EXTRA_COLORS = THEME_COLORS.values()
FONT_SIZE, SMALL_FONT_SIZE = 8.5, 7.5
_CHAR_WIDTH, _LINE_HEIGHT = 0.56 * FONT_SIZE / 72, 0.145
_MAX_LINE_CHARS = 24
_MAX_SPARSE_POINTS = 8  # with more points, opaque error bars would hide the points
_LEADER_LENGTH = 0.25
MARKERS = "osD^vP"
LABEL_STYLE: Any = {"linespacing": 1.15, "multialignment": "left", "va": "center"}


class PlotRow(NamedTuple):
    label: str
    rate: Rate | None = None  # None for a heading
    original_value: float | None = None  # the value on `original`, over the same words


class Curve(NamedTuple):
    label: str
    points: list[tuple[Any, Rate]]  # each value of the swept parameter, with its rate


class _Size(NamedTuple):
    width: float
    height: float


class _NameWrapper(textwrap.TextWrapper):
    wordsep_re = re.compile(r"(\s+|(?<=[-_]))")  # the default never breaks before a digit


@dataclass
class LinkedFigure:
    """A figure in which the artist with the id `link-i` represents `linked_rates[i]`."""

    flagged_models: Collection[str]
    figure: Figure = field(default_factory=Figure)
    linked_rates: list[Rate] = field(default_factory=list)

    def link_artist(self, artist: Any, rate: Rate) -> None:
        artist.set_gid(f"link-{len(self.linked_rates)}")
        self.linked_rates.append(rate)

    def add_footnote(self, text: str, width: float) -> float:
        """Draw `text` at the bottom of a figure of the given `width`, and return its height."""
        if not text:
            return 0
        scale = SMALL_FONT_SIZE / FONT_SIZE
        text = wrap_text(text, int(width / _CHAR_WIDTH / scale))
        style: Any = {"size": SMALL_FONT_SIZE, "color": MUTED_COLOR, "linespacing": 1.15}
        self.figure.text(0.02, 0.03, text, va="bottom", transform=self.inches, **style)
        return measure_text(text).height * scale + 0.08

    @property
    def inches(self) -> Transform:
        return self.figure.dpi_scale_trans

    def add_axes(
        self,
        width: float,
        height: float,
        margins: tuple[float, float],
        legend: Any,
        caption: str,
        footnote: str = "",
    ) -> Axes:
        """Add axes of the given `height`, with `legend` above, `caption` and `footnote` below."""
        caption, (left, right) = wrap_text(caption, 50), margins
        caption_y = 0.03 + self.add_footnote(footnote, width)
        bottom = caption_y + 0.27 + measure_text(caption).height
        top = 0.08 + 0.17 * len(legend) + (0.2 if height > 4 else 0)
        total_height = bottom + height + top
        self.figure.set_size_inches(width, total_height)
        if legend:
            style: Any = {"loc": "upper left", "frameon": False, "borderaxespad": 0}
            self.figure.legend(legend.values(), legend, labelspacing=0.3, handlelength=1, **style)
        axes_x, axes_width = left / width, 1 - (left + right) / width
        half_caption = measure_text(caption).width / 2 / width
        caption_x = np.clip(axes_x + axes_width / 2, half_caption, 1 - half_caption)
        self.figure.text(caption_x, caption_y / total_height, caption, ha="center", va="bottom")
        bounds = (axes_x, bottom / total_height, axes_width, height / total_height)
        return self.figure.add_axes(bounds)

    def get_color(self, rate: Rate) -> str:
        return RED if rate.row.model in self.flagged_models else BLUE

    def build_legend(self, rates: Sequence[Rate]) -> dict[str, Line2D]:
        legend = {}
        if any(rate.row.model in self.flagged_models for rate in rates):
            legend["fitted or suspect"] = build_legend_handle("D", RED)
        if not all(rate.is_comparable for rate in rates):
            label = "Panel member: other errors, so not comparable"
            legend[label] = build_legend_handle("o", BLUE, BACKGROUND)
        if any("chance" in rate.cases for rate in rates):
            is_shuffled = rates[0].metric.name == "switch_rate"
            label = "Chance: the model's own choices, shuffled" if is_shuffled else "Chance"
            legend[label] = build_legend_handle("|", TEXT_COLOR)
        return legend

    def draw_points(self, axes: Axes, rates: Sequence[Rate], x: Any, y: Any) -> None:
        styles = [(self.get_color(rate), rate.is_comparable) for rate in rates]
        for color, is_filled in set(styles):
            mask = [style == (color, is_filled) for style in styles]
            marker = "D" if color == RED else "o"
            (line,) = axes.plot(x[mask], y[mask], marker, color=color, clip_on=False)
            line.set(markerfacecolor=color if is_filled else BACKGROUND, markersize=4.5)
            line.set_zorder((4 if color == RED else 3) + (0.5 if is_filled else 0))


def draw_dot_plot(rows: Sequence[PlotRow], plot: LinkedFigure, width: float) -> None:
    rates = [row.rate for row in rows if row.rate]
    metric, has_rate = rates[0].metric, np.array([row.rate is not None for row in rows])
    labels = [wrap_text(row.label, _MAX_LINE_CHARS * (1 if row.rate else 2)) for row in rows]
    label_widths, label_heights = np.array(list(map(measure_text, labels))).T
    heights = label_heights + 0.05
    centers = np.cumsum(heights) - heights / 2
    left = 0.15 + label_widths[has_rate].max()
    right = 0.12 + max(measure_text(rate.formatted_number).width for rate in rates)
    legend = plot.build_legend(rates)
    if any(row.original_value is not None for row in rows):
        legend["original, on the same words"] = build_legend_handle("x", MUTED_COLOR)
    axes = plot.add_axes(width, heights.sum(), (left, right), legend, _format_axis_label(rates[0]))
    transform = axes.get_yaxis_transform()
    style = LABEL_STYLE | {"transform": transform}
    start, end = (x / (width - left - right) for x in (-left, width - left))
    for row, label, y, height in zip(rows, labels, centers, heights, strict=True):
        if not row.rate:
            axes.text(start, y, label, weight="bold", bbox={"color": BACKGROUND, "pad": 1}, **style)
            continue
        axes.text(start, y, label, **style)
        axes.text(end - 0.01, y, row.rate.formatted_number, ha="right", **style)
        click_area = Rectangle((start, y - height / 2), end - start, height, transform=transform)
        click_area.set(fill=False, linewidth=0, clip_on=False, zorder=9)
        plot.link_artist(axes.add_artist(click_area), row.rate)
        if (chance := row.rate.cases.get("chance")) is not None:
            axes.plot(chance * metric.scale, y, "|", color=TEXT_COLOR, markersize=10, clip_on=False)
        if row.original_value is not None:
            axes.plot(row.original_value * metric.scale, y, "x", color=MUTED_COLOR, markersize=4)
    values, lows, highs = scale_estimates(rates)
    axes.hlines(centers[has_rate], lows, highs, list(map(plot.get_color, rates)), linewidth=1.2)
    plot.draw_points(axes, rates, values, centers[has_rate])
    axes.set(ylim=(heights.sum(), 0), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.tick_params(labeltop=bool(heights.sum() > 4))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axes.set_xlim(*compute_limits(rates, axes.get_xlim()))


def draw_scatter_plot(
    pairs: Sequence[tuple[Rate, Rate]], footnote: str, plot: LinkedFigure, width: float
) -> None:
    x_rates, y_rates = zip(*pairs, strict=True)
    names = [f"{rate.row.model} ({format_fraction(rate)})" for rate in y_rates]
    max_chars = 18 if width == COLUMN_WIDTH else 2 * _MAX_LINE_CHARS
    labels = [wrap_text(name, max_chars) for name in names]
    x, x_lows, x_highs = scale_estimates(x_rates)
    y, y_lows, y_highs = scale_estimates(y_rates)
    is_log_scale = x.min() > 0 and x.max() > 4 * x.min()
    caption = _format_axis_label(x_rates[0]) + (", log scale" if is_log_scale else "")
    height, margins = _compute_layout(labels, width)
    axes = plot.add_axes(width, height, margins, plot.build_legend(y_rates), caption, footnote)
    if is_log_scale:
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
        axes.xaxis.set_major_formatter("{x:g}")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    colors = list(map(plot.get_color, y_rates))
    alpha = 0.6 if len(pairs) <= _MAX_SPARSE_POINTS else 0.3
    axes.hlines(y, x_lows, x_highs, colors, linewidth=0.8, alpha=alpha)
    axes.vlines(x, y_lows, y_highs, colors, linewidth=0.8, alpha=alpha)
    plot.draw_points(axes, y_rates, x, y)
    axes.margins(0.08)
    axes.set(ylabel=_format_axis_label(y_rates[0]), ylim=compute_limits(y_rates, axes.get_ylim()))
    axes.set_xlim(left=max(0, axes.get_xlim()[0]))
    points = np.column_stack([x, y])
    _link_points(plot, axes, y_rates, points)
    label_colors = [TEXT_COLOR if color == BLUE else color for color in colors]
    _draw_labels(plot, axes, labels, y_rates, points, label_colors)


def draw_line_plot(curves: Sequence[Curve], x_label: str, plot: LinkedFigure, width: float) -> None:
    labels = [wrap_text(curve.label, 20) for curve in curves]
    rates = [rate for curve in curves for _, rate in curve.points]
    has_unique_colors = len(curves) <= 1 + len(EXTRA_COLORS)
    axes = plot.add_axes(width, *_compute_layout(labels, width), plot.build_legend(rates), x_label)
    points_by_curve, colors = [], []
    for index, curve in enumerate(curves):
        x, curve_rates = zip(*curve.points, strict=True)
        color = plot.get_color(curve_rates[0])
        if has_unique_colors and color == BLUE:
            color = [BLUE, *EXTRA_COLORS][index]
        values, lows, highs = scale_estimates(curve_rates)
        (line,) = axes.plot(x, values, color=color, linewidth=1.2, clip_on=False)
        line.set(marker=MARKERS[index % len(MARKERS)], markersize=4)
        line.set_markerfacecolor(color if curve_rates[0].is_comparable else BACKGROUND)
        axes.vlines(x, lows, highs, color, linewidth=0.8, alpha=0.6 if has_unique_colors else 0.3)
        if all("chance" in rate.cases for rate in curve_rates):
            chance_levels = [rate.cases["chance"] * rate.metric.scale for rate in curve_rates]
            axes.plot(x, chance_levels, "|:", color=TEXT_COLOR, linewidth=0.8)
        points_by_curve.append(np.asarray(line.get_xydata()))
        colors.append(color)
    all_points = np.concatenate(points_by_curve)
    ticks = np.unique(all_points[:, 0])
    if np.diff(ticks).min(initial=np.inf) > np.ptp(ticks) / 6:
        axes.set_xticks(ticks)
    axes.set(ylabel=_format_axis_label(rates[0]), ylim=compute_limits(rates, axes.get_ylim()))
    _link_points(plot, axes, rates, all_points)
    last_rates = [curve.points[-1][1] for curve in curves]
    last_points = np.array([points[-1] for points in points_by_curve])
    _draw_labels(plot, axes, labels, last_rates, last_points, colors)


def _link_points(plot: LinkedFigure, axes: Axes, rates: Sequence[Rate], points: Any) -> None:
    """Add an invisible click area to each of `points`, sized so that it covers no other point."""
    positions_pt = (axes.transData - plot.inches).transform(points) * 72
    neighbor_distances = np.ravel(KDTree(positions_pt).query(positions_pt, [2])[0])
    for rate, (x, y), size in zip(rates, points, np.clip(neighbor_distances, 1, 12), strict=True):
        (click_area,) = axes.plot(x, y, "o", markersize=size, scalex=False, scaley=False)
        click_area.set(alpha=0, markeredgewidth=0, clip_on=False, zorder=9)
        plot.link_artist(click_area, rate)


def _draw_labels(
    plot: LinkedFigure,
    axes: Axes,
    labels: Sequence[str],
    rates: Sequence[Rate],
    points: Any,
    colors: Sequence[str],
) -> None:
    """Draw `labels` in the right margin, where they hide no interval, each with a leader line.

    They do not overlap, and each is as close as possible to its point's height.
    """
    inches = plot.inches
    box = axes.get_window_extent().transformed(inches.inverted())
    anchors = (axes.transData - inches).transform(points)
    order = np.lexsort((-anchors[:, 0], anchors[:, 1]))
    heights = np.array([measure_text(labels[index]).height + 0.01 for index in order])
    stacked_ys = np.cumsum(heights) - heights / 2
    offsets = isotonic_regression(anchors[order, 1] - stacked_ys).x
    label_ys = stacked_ys + np.clip(offsets, box.y0 - 0.05, box.y1 + 0.05 - heights.sum())
    label_x = box.x1 + _LEADER_LENGTH
    for index, label_y in zip(order.tolist(), label_ys, strict=True):
        x, y = anchors[index]
        style: Any = {"transform": inches, "color": colors[index]}
        text = axes.text(label_x, label_y, labels[index], zorder=8, **LABEL_STYLE, **style)
        plot.link_artist(text, rates[index])
        leader = Line2D([x, label_x - 0.03], [y, label_y], clip_on=False, **style)
        axes.add_artist(leader).set(linewidth=0.5, linestyle=":", alpha=0.7)


def _compute_layout(labels: Sequence[str], width: float) -> tuple[float, tuple[float, float]]:
    """Return the axes height and the left and right margins that `labels` need."""
    widths, heights = zip(*map(measure_text, labels), strict=True)
    return max(2.2, 0.45 * width, 1.1 * sum(heights)), (0.56, max(widths) + _LEADER_LENGTH + 0.03)


def build_legend_handle(marker: str, color: str, face_color: str = "") -> Line2D:
    size = 10 if marker == "|" else 4.5
    return Line2D([], [], ls="", marker=marker, color=color, mfc=face_color or color, ms=size)


def scale_estimates(rates: Sequence[Rate]) -> Any:
    """Return the values, lower bounds and upper bounds of `rates` in the metric's display unit."""
    estimates = [(rate.row.value, rate.row.low, rate.row.high) for rate in rates]
    values, *bounds = np.array(estimates, float).T * rates[0].metric.scale
    return values, *(np.where(np.isnan(bound), values, bound) for bound in bounds)


def compute_limits(rates: Sequence[Rate], auto_limits: tuple[float, float]) -> tuple[float, float]:
    metric = rates[0].metric
    if metric.kind == "mean":
        return auto_limits
    max_value = metric.scale if metric.kind == "proportion" else np.inf
    upper_limit = max(0.01 * metric.scale, min(auto_limits[1], max_value))
    return -0.03 * upper_limit, upper_limit  # the margin keeps points at zero off the spine


def _format_axis_label(rate: Rate) -> str:
    return escape_control_chars(f"{rate.title} ({rate.metric.unit})")


def format_fraction(rate: Rate) -> str:
    return rate.formatted_count.replace(" of ", "/")


def wrap_text(text: str, max_chars: int) -> str:
    """Wrap `text` without truncation, since two model names may differ only in their suffixes."""
    text = escape_control_chars(text).encode(errors="backslashreplace").decode()
    return _NameWrapper(max(1, max_chars * len(text) // max(1, cell_len(text)))).fill(text)


def measure_text(text: str) -> _Size:
    lines = text.split("\n")
    widths = (cell_len(line) + 0.25 * sum(map(str.isupper, line)) for line in lines)
    return _Size(_CHAR_WIDTH * max(widths), _LINE_HEIGHT * len(lines))
