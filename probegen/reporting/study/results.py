"""The input of the study's figures and tables, from scores in memory or a result directory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from probegen.core.comparisons import qualify_condition
from probegen.io.metadata import RunMetadata
from probegen.io.migrations import migrate_verdict_row
from probegen.io.predictions.probe_set import Predictions, read_probe_set_predictions
from probegen.io.results import VERDICTS_FILE, ResultDirectory
from probegen.io.tables import read_rows
from probegen.io.variants import Variant
from probegen.reporting.results import (
    DISPUTED_ACCEPT_REF,
    Rate,
    build_rates,
    iter_case_rows,
    read_rates,
)
from probegen.reporting.sentences.datasets import get_dataset_labels
from probegen.scoring.findings import POSITIVE_FINDINGS, ModelFinding
from probegen.scoring.ranking import DATASET_COLUMN
from probegen.scoring.score_tables import ScoreTables
from probegen.scoring.scorer import VerdictRow


class ClipOutputs(NamedTuple):
    clips: Iterable[list[Variant]]
    predictions: Sequence[Predictions]
    verdicts: Iterable[VerdictRow]


@dataclass
class StudyResults:
    metadata: RunMetadata
    findings: Sequence[ModelFinding]  # one per model, by rank
    dataset_labels: Sequence[str]
    rates: list[Rate]
    read_clip_outputs: Callable[[], ClipOutputs]

    @cached_property
    def models(self) -> list[str]:
        names = [row.model for row in self.findings] + [rate.row.model for rate in self.rates]
        return list(dict.fromkeys(names))

    @cached_property
    def flagged_models(self) -> dict[str, str]:
        """The finding of each model that is fitted or suspect."""
        return {row.model: row.finding for row in self.findings if row.finding in POSITIVE_FINDINGS}

    @cached_property
    def has_disputed_words(self) -> bool:
        return any(rate.metric is DISPUTED_ACCEPT_REF for rate in self.rates)

    @cached_property
    def rates_by_key(self) -> dict[tuple[str, str, str], Rate]:
        return {rate.key: rate for rate in self.rates}

    def list_rates(self, condition: str, metric: str) -> list[Rate]:
        """Return the rate of each model that has a value, by rank."""
        rates = (self.rates_by_key.get((model, condition, metric)) for model in self.models)
        return [rate for rate in rates if rate and rate.row.value is not None]


def collect_results(
    tables: ScoreTables, metadata: RunMetadata, read_clip_outputs: Callable[[], ClipOutputs]
) -> StudyResults:
    """Return the same results for the in-memory `tables` as `read_results` does for their files."""
    labels, estimates = get_dataset_labels(tables.findings), list(tables.metrics)
    case_rows = list(iter_case_rows(tables, with_outputs=False))
    if len(labels) > 1:
        for row in case_rows:
            condition, _, dataset = row["condition"].partition("@")
            row["condition"] = qualify_condition(condition, labels.get(dataset, dataset))
        estimates += [
            estimate._replace(condition=qualify_condition(estimate.condition, labels[dataset]))
            for column, dataset, estimate in tables.breakdown
            if column == DATASET_COLUMN
        ]
    rates = build_rates(estimates, case_rows, metadata)
    return StudyResults(metadata, tables.models, list(labels.values()), rates, read_clip_outputs)


def read_results(
    directory: ResultDirectory,
    models: Sequence[ModelFinding],
    dataset_findings: Sequence[ModelFinding],
    rates: list[Rate] | None = None,
) -> StudyResults:
    """Return the results in `directory`. Its rates are read unless `rates` is given."""
    labels = get_dataset_labels(dataset_findings)
    rates = read_rates(directory, labels) if rates is None else rates
    read_outputs = partial(_read_clip_outputs, directory)
    return StudyResults(directory.metadata, models, list(labels.values()), rates, read_outputs)


def _read_clip_outputs(directory: ResultDirectory) -> ClipOutputs:
    rows = (migrate_verdict_row(row.cells) for row in read_rows(directory.get_path(VERDICTS_FILE)))
    verdicts = (VerdictRow._make(map(row.get, VerdictRow._fields)) for row in rows)
    predictions = list(read_probe_set_predictions(directory))
    return ClipOutputs(directory.iter_clip_variants(), predictions, verdicts)
