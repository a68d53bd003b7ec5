"""The metric definition that recipes, statistics and reports share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from probegen.core.verdicts import BENCHMARK, FAITHFUL, UNSCORED
from probegen.stats.observations import CaseStatus, Mask, MetricCount, ObservationRows


@dataclass(frozen=True)
class Metric:
    """A pooled ratio k / n. Its result rows are named `name`, or `name:part` for a subset.

    Args:
        name: The identifier in recipes and result files.
        title: The display name.
        definition: The description in the report.
        kind: A "proportion" is at most 1, a "rate" can exceed 1, and a "mean" is any real number.
        unit: The display unit. Values in "%" are multiplied by 100.
        recites: Whether the value rises when a model follows the benchmark instead of the audio.
        counts: For a probe's metric, the verdicts that count toward k.
        among: For a probe's metric, the verdicts that count toward n.
        measure: Instead of verdicts, a function from reference and hypothesis words to k and n.
        shown: The level of detail in the output. Each level includes the subsequent levels.
    """

    name: str
    title: str
    definition: str = ""
    kind: Literal["proportion", "rate", "mean"] = "proportion"
    unit: str = "%"
    recites: bool = False
    counts: Sequence[str] = (BENCHMARK,)
    among: Sequence[str] = (BENCHMARK, FAITHFUL)
    measure: Callable[[list[str], list[str]], tuple[float, float]] | None = None
    shown: Literal["plot", "interval", "value", "file"] = "plot"

    table_title: str = "Other metrics"  # in the terminal
    column_heading: str = ""  # in the terminal; defaults to `name`
    is_per_clip: bool = False  # the cases are outputs instead of targets
    is_sparse: bool = False  # most clips have no events
    has_pooled_row: bool = False  # adds a row that pools all corpora
    needs_panel: bool = False  # panel members detected the targets, so they are not comparable
    needs_raw_text: bool = False
    needs_independence: bool = False  # ignores consensus errors, so it favours ensembles
    baseline_metric: str = ""  # the metric that estimates the value due to ordinary errors
    chance_rate: float | None = None  # the reference line in the plot
    min_cases: int = 1

    @property
    def scale(self) -> float:
        return 100 if self.unit == "%" else 1

    def to_json(self) -> dict[str, Any]:
        """Return the fields that are required to render a report without the metric's code."""
        names = ("name", "title", "definition", "kind", "unit", "shown", "needs_panel", "recites")
        return {name: getattr(self, name) for name in names}

    def count_verdict(self, verdict: str, part: str = "") -> MetricCount:
        name = f"{self.name}:{part}" if part else self.name
        if verdict == UNSCORED:
            return name, 0, 1, CaseStatus.UNSCORED
        return name, verdict in self.counts, verdict in self.among, CaseStatus.SCORED

    def select_subsets(self, rows: ObservationRows) -> dict[str, Mask]:
        """Return named masks over `rows`. The metric's value is the lowest rate of any mask."""
        return {"": np.ones(len(rows.k), bool)}

    def compute_chance_level(self, rows: ObservationRows) -> float | None:
        return self.chance_rate

    def format_note(self, rows: ObservationRows, value: float | None) -> str:
        """Return the `note` cell for the estimate `value` of `rows`."""
        return ""


def get_metric(name: str, metrics: Mapping[str, Metric]) -> Metric:
    return metrics[name.partition(":")[0]]
