"""A pooled rate with its interval: a row of `metrics.csv` or `breakdown.csv`."""

from typing import NamedTuple

import numpy as np

from probegen.stats.metrics import Metric
from probegen.stats.observations import ObservationRows

_MAX_INTERVAL_WIDTH = 0.8  # a wider interval of a proportion is not displayed


class Estimate(NamedTuple):
    model: str
    condition: str
    metric: str
    value: float | None = None
    low: float | None = None
    high: float | None = None
    k: float = 0
    n: int = 0
    note: str = ""

    def format_value(self, metric: Metric, *, with_interval: bool = True, unit: str = "") -> str:
        if self.value is None:
            return "-"
        digits = 1 if metric.unit == "%" else 2
        numbers = (self.value, self.low, self.high)
        value, low, high = (f"{(number or 0) * metric.scale:.{digits}f}" for number in numbers)
        value += unit if len(unit) < 2 else f" {unit}"
        if not with_interval or self.low is None or self.high is None:
            return value
        interval = "too few cases" if self.has_wide_interval(metric) else f"{low}, {high}"
        return f"{value} [{interval}]"

    def has_wide_interval(self, metric: Metric) -> bool:
        width = (self.high or 0) - (self.low or 0)
        return metric.kind == "proportion" and width > _MAX_INTERVAL_WIDTH


class EstimateCases(NamedTuple):
    """The observations from which an estimate was computed."""

    rows: ObservationRows  # the targets in its n, or the outputs that contribute to its k
    chance: float | None  # the expected value for a model that ignores the reference


def compute_total(column: np.ndarray) -> float:
    """Return the sum of `column`, rounded to remove weighting error, as an int if integral."""
    total = round(float(column.sum()), 9)
    return int(total) if total.is_integer() else total
