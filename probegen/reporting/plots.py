"""Selection of the report's plots, and their rendering as files and as inline SVG."""

import io
import logging
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from probegen.core.errors import InputError
from probegen.core.redaction import escape_control_chars
from probegen.core.transcript import ORIGINAL
from probegen.io.atomic import to_safe_filename, write_bytes
from probegen.io.metadata import Sweep
from probegen.reporting import drawing
from probegen.reporting.drawing import COLUMN_WIDTH, PAGE_WIDTH, Curve, LinkedFigure, PlotRow
from probegen.reporting.results import Rate, select_main_rates

log = logging.getLogger("probegen")

MEDIA_TYPES = {"svg": "image/svg+xml", "pdf": "application/pdf", "png": "image/png"}
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {  # without dates, so that the files are reproducible
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"dpi": 300, "transparent": False, "facecolor": "white"},
}
# For characters that the main font lacks. Only the installed fonts are used.
_FALLBACK_FONTS = (
    *("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei"),
    *("Arial Unicode MS", "Microsoft YaHei"),
)
_STYLE: Any = {
    "text.parse_math": False,  # a `$` in a model name is literal
    "svg.hashsalt": "probegen",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # embedded TrueType, since publishers reject Type 3 fonts
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": drawing.FONT_SIZE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": drawing.GRID_COLOR,
    "savefig.transparent": True,
    **dict.fromkeys(["text.color", "axes.labelcolor"], drawing.TEXT_COLOR),
    **dict.fromkeys(["axes.edgecolor", "xtick.color", "ytick.color"], drawing.MUTED_COLOR),
}
_MAX_COLUMN_LABELS = 8  # a plot with more labels is wide
_MIN_RANKED_CASES = 10
_GLYPH_WARNING_PATTERN = "Glyph|.*does not support"
_PARAMETER_LABELS = {
    "margin": "Context on each side (s)",
    "seconds": "Other speech (s)",
    "snr": "Signal-to-noise ratio (dB)",
    "rt60": "Reverberation time (s)",
    "bitrate": "Bit rate (kbit/s)",
    "db": "Gain (dB)",
}
_CSS_COLORS = {color: f"var(--{name})" for name, color in drawing.THEME_COLORS.items()}


class Plot(NamedTuple):
    """A rendered plot. A notebook displays it as SVG."""

    name: str
    title: str
    rates: Sequence[Rate]  # one per plotted metric
    svg_bytes: bytes
    inline_svgs: list[str]  # at `COLUMN_WIDTH` and, for a wide plot, at `PAGE_WIDTH`
    figure: Figure

    def save(self, path: Path | str) -> None:
        """Write the plot to an .svg, .pdf or .png file. Any other suffix raises `InputError`."""
        if (file_format := Path(path).suffix.lower().removeprefix(".")) not in MEDIA_TYPES:
            raise InputError(f"Cannot save a plot as {path}: expected .svg, .pdf or .png.")
        write_bytes(Path(path), self.render(file_format))

    def render(self, file_format: str) -> bytes:
        """Return the content of a file in `file_format`, which is a key of `MEDIA_TYPES`."""
        if file_format == "svg":
            return self.svg_bytes
        with _apply_style() as glyph_warnings:
            content = _save_figure(self.figure, file_format)
        if glyph_warnings:
            log.warning(
                f"{self.name}.{file_format} shows boxes for characters that no installed font has. "
                "Install Noto Sans CJK, or use the SVG file."
            )
        return content

    def __repr__(self) -> str:
        return f"<Plot {self.name!r}: {self.title}>"

    def _repr_svg_(self) -> str:
        return self.svg_bytes.decode()


class PlotSpec(NamedTuple):
    name: str
    title: str
    rates: Sequence[Rate]
    draw_figure: Callable[[LinkedFigure, float], None]
    is_wide: bool = False  # its file has `PAGE_WIDTH`


@contextmanager
def _apply_style() -> Iterator[list[str]]:
    """Apply `_STYLE`, and yield a list that receives the warnings about missing glyphs on exit."""
    installed_fonts, glyph_warnings = set(get_font_names()), list[str]()
    families = ["sans-serif", *(name for name in _FALLBACK_FONTS if name in installed_fonts)]
    with matplotlib.rc_context(_STYLE | {"font.family": families}):
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", _GLYPH_WARNING_PATTERN)
            yield glyph_warnings
        for warning in caught:
            if re.match(_GLYPH_WARNING_PATTERN, str(warning.message)):
                glyph_warnings.append(str(warning.message))
            else:
                warnings.warn(warning.message, stacklevel=1)


def _save_figure(figure: Figure, file_format: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, **_SAVE_OPTIONS[file_format])
    return buffer.getvalue()


def draw_plots(
    rates: list[Rate],
    sweeps: Mapping[str, Sweep],
    ranked_models: Sequence[str],
    flagged_models: Collection[str],
) -> list[Plot]:
    """Return a plot for each main metric of `rates`, and for each of `sweeps`."""
    return render_plots(_iter_plot_specs(rates, sweeps, ranked_models), flagged_models)


def render_plots(specs: Iterable[PlotSpec], flagged_models: Collection[str]) -> list[Plot]:
    plots = []
    with _apply_style():  # missing glyphs are ignored, since the viewer of an SVG supplies fonts
        for spec in specs:
            inline_svgs = []
            for width in (COLUMN_WIDTH, PAGE_WIDTH) if spec.is_wide else (COLUMN_WIDTH,):
                linked_figure = LinkedFigure(flagged_models)
                spec.draw_figure(linked_figure, width)
                svg_bytes = _save_figure(figure := linked_figure.figure, "svg")
                inline_svgs.append(_to_inline_svg(svg_bytes, linked_figure, spec.title))
            name = to_safe_filename(spec.name.replace(":", "-"))
            plots.append(Plot(name, spec.title, spec.rates, svg_bytes, inline_svgs, figure))
    return plots


def _iter_plot_specs(
    rates: list[Rate], sweeps: Mapping[str, Sweep], ranked_models: Sequence[str]
) -> Iterator[PlotSpec]:
    ranks, by_metric = {model: i for i, model in enumerate(ranked_models)}, defaultdict(list)
    for rate in sorted(select_main_rates(rates), key=lambda rate: ranks[rate.row.model]):
        by_metric[rate.row.metric].append(rate)
    values = {rate.key: rate.row.value for rate in rates}
    for name, metric_rates in sorted(by_metric.items(), key=lambda item: item[1][0].sort_key):
        title, first_rates = metric_rates[0].title, metric_rates[:1]
        if unswept_rates := [rate for rate in metric_rates if rate.base_condition not in sweeps]:
            rows = _build_plot_rows(unswept_rates, values)
            yield PlotSpec(name, title, first_rates, partial(drawing.draw_dot_plot, rows))
        informative_rates = [rate for rate in metric_rates if rate.is_informative]
        for sweep in dict.fromkeys(entry.sweep for entry in sweeps.values()):
            parameters = {key: entry.doses for key, entry in sweeps.items() if entry.sweep == sweep}
            if swept_rates := [r for r in informative_rates if r.base_condition in parameters]:
                curves, x_label = _build_curves(swept_rates, parameters)
                draw_figure = partial(drawing.draw_line_plot, curves, x_label)
                sweep_name, sweep_title = (
                    f"sweep-{sweep}-{name}",
                    f"{title}, in the sweep '{sweep}'",
                )
                is_wide = len(curves) > _MAX_COLUMN_LABELS
                yield PlotSpec(sweep_name, sweep_title, first_rates, draw_figure, is_wide)


def _build_plot_rows(
    rates: list[Rate], values: Mapping[tuple[str, str, str], float | None]
) -> list[PlotRow]:
    """Return one row per model or, if `rates` has several conditions, one group per model."""
    groups = defaultdict[str, list[PlotRow]](list)

    def add_row(heading: str, label: str, rate: Rate) -> None:
        original_key = (rate.row.model, rate.row.condition, f"original_{rate.row.metric}")
        groups[heading].append(PlotRow(label, rate, values.get(original_key)))

    if len(conditions := {rate.row.condition for rate in rates}) > 1:
        for rate in rates:
            add_row(rate.row.model, rate.row.condition, rate)
    else:
        ranked_heading = "" if conditions == {ORIGINAL} else min(conditions)
        groups[ranked_heading] = []
        for rate in rates:
            add_row(_get_unranked_heading(rate) or ranked_heading, rate.row.model, rate)
        for heading, group in groups.items():
            group.sort(key=_get_rank_key if heading == ranked_heading else lambda row: row.label)
    rows = []
    for heading, group in groups.items():
        rows += [PlotRow(heading), *group] if heading and group else group
    return rows


def _get_unranked_heading(rate: Rate) -> str:
    """Return the heading that states why `rate` is not ranked, or "" if it is ranked."""
    if not rate.is_comparable:
        return "Panel members, by name"
    if "chance" in rate.cases:
        return "By name: each has its own chance level"
    return f"Under {_MIN_RANKED_CASES} cases, by name" if rate.row.n < _MIN_RANKED_CASES else ""


def _get_rank_key(row: PlotRow) -> float:
    """Return a sort key: descending for metrics of benchmark fitting, and otherwise ascending."""
    return (row.rate.row.value or 0) * (-1 if row.rate.metric.recites else 1) if row.rate else 0


def _build_curves(
    rates: list[Rate], parameters_by_condition: Mapping[str, dict[str, Any]]
) -> tuple[list[Curve], str]:
    """Return curves over the first swept parameter, and that parameter's axis label.

    Each combination of model, corpus and remaining parameter values is a separate curve.
    """
    all_parameters = list(parameters_by_condition.values())
    x_name = next(iter(all_parameters[0]))
    is_numeric = all(isinstance(parameters[x_name], int | float) for parameters in all_parameters)
    points_by_label = defaultdict(list)
    for rate in rates:
        condition, _, corpus = rate.row.condition.partition("@")
        parameters = parameters_by_condition[condition]
        fixed_parameters = [f"{key}={value}" for key, value in parameters.items() if key != x_name]
        label = ", ".join(filter(None, [rate.row.model, corpus, *fixed_parameters]))
        x = parameters[x_name] if is_numeric else escape_control_chars(str(parameters[x_name]))
        points_by_label[label].append((x, rate))
    if is_numeric:
        for points in points_by_label.values():
            points.sort(key=lambda point: point[0])
    return [Curve(*item) for item in points_by_label.items()], _PARAMETER_LABELS.get(x_name, x_name)


def _to_inline_svg(svg_bytes: bytes, linked_figure: LinkedFigure, title: str) -> str:
    """Return `svg_bytes` with the theme's CSS colors, and each point linked to its cases."""
    root, seen_links = ElementTree.fromstring(svg_bytes), set()
    for parent in root.iter():
        parent[:] = [child for child in parent if not child.tag.endswith(("}metadata", "}style"))]
    for node in list(root.iter()):
        node.tag = node.tag.partition("}")[2]
        node.attrib = {name.rpartition("}")[2]: value for name, value in node.attrib.items()}
        if style := node.get("style"):
            node.set("style", re.sub(r"#\w{6}", lambda m: _CSS_COLORS.get(m[0], m[0]), style))
        group_id = node.attrib.pop("id", "") if node.tag == "g" else ""
        if not group_id.startswith("link-"):
            continue
        rate = linked_figure.linked_rates[int(group_id.removeprefix("link-"))]
        if link := rate.build_link():
            node.tag, node.attrib = "a", {"href": link}
            if link in seen_links:
                node.set("tabindex", "-1")
            seen_links.add(link)
            tooltip = f"{rate.row.model}, {rate.row.condition}: {rate.formatted_value}"
            ElementTree.SubElement(node, "title").text = f"{tooltip}, {rate.formatted_count}"
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "group", "aria-label": title}
    return re.sub(r">\s+<", "><", ElementTree.tostring(root, "unicode"))
