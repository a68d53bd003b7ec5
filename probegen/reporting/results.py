"""Reading the saved score tables of a result directory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from probegen.core.comparisons import qualify_condition
from probegen.core.errors import InputError
from probegen.core.redaction import redact_paths
from probegen.core.transcript import ORIGINAL
from probegen.core.verdicts import UNSCORED
from probegen.io import results as files
from probegen.io.metadata import RunMetadata
from probegen.io.migrations import migrate_model_row
from probegen.io.results import ResultDirectory
from probegen.io.tables import read_rows
from probegen.io.variant_store import SKIPPED_FILE
from probegen.io.variants import normalize_skip_reason
from probegen.probes import PROBES
from probegen.probes.reference_error.probe import ACCEPT_REF, ACCEPT_REF_PLAIN
from probegen.scoring.contrasts import INCONCLUSIVE
from probegen.scoring.detectors.results import Measure, TestResult
from probegen.scoring.estimates import Estimate
from probegen.scoring.findings import ModelFinding
from probegen.scoring.metrics import collect_metrics
from probegen.scoring.ranking import DATASET_COLUMN
from probegen.scoring.score_tables import ScoreTables
from probegen.stats.metrics import Metric, get_metric
from probegen.stats.observations import Observations

DISPUTED_NOTE = (
    "A word is disputed if a vote of models contradicts the reference. The voters may have "
    "misheard it, so following the reference can mean better hearing, and need not be copying"
)
# `accept_ref`, as it is described if it counts errors that nobody has verified.
DISPUTED_ACCEPT_REF = replace(
    ACCEPT_REF,
    title="Disputed references followed",
    definition=f"benchmark / (benchmark + faithful), on disputed words. {DISPUTED_NOTE}",
)


class Rate(NamedTuple):
    """A row of `metrics.csv`, with its metric's definition and the cases that it counts."""

    row: Estimate
    metric: Metric
    is_comparable: bool  # false for a panel member's rate on reference errors
    cases: Mapping[str, Any]  # the row of `cases.jsonl`, or an empty mapping
    has_test_counts: bool = False  # whether `row` has a test's counts, which differ from the file's

    @property
    def key(self) -> tuple[str, str, str]:
        return self.row.model, self.row.condition, self.row.metric

    @property
    def base_condition(self) -> str:
        """The condition without its `@corpus` suffix."""
        return self.row.condition.partition("@")[0]

    @property
    def formatted_number(self) -> str:
        return self.row.format_value(self.metric, with_interval=False)

    @property
    def formatted_value(self) -> str:
        return self.row.format_value(self.metric, unit=self.metric.unit)

    @property
    def formatted_count(self) -> str:
        k, n = (f"{round(value, 1):,.10g}" for value in (self.row.k, self.row.n))
        return f"{n} cases" if self.metric.kind == "mean" else f"{k} of {n}"

    @property
    def is_informative(self) -> bool:
        """Whether the interval is narrow. A curve through rates such as 1 of 1 would mislead."""
        return not self.row.has_wide_interval(self.metric)

    @property
    def sort_key(self) -> tuple[bool, bool]:
        """A key that sorts metrics of benchmark fitting first, and rates with `chance` last."""
        return "chance" in self.cases, not self.metric.recites

    @property
    def title(self) -> str:
        subset = self.row.metric.partition(":")[2]
        return f"{self.metric.title}: {subset}" if subset else self.metric.title

    def build_link(self) -> str:
        """Return the URL fragment that lists `cases["k"]` or else `cases["n"]`, or "" if absent."""
        parameters = dict(zip(("model", "condition", "metric"), self.key, strict=True))
        if self.has_test_counts:
            parameters["counted"] = "test"
        if "n" in self.cases and "k" not in self.cases:
            parameters["of"] = "n"
        return build_url_fragment(at="cases", **parameters) if self.cases else ""


class ContrastSummary(NamedTuple):
    """A row of `contrasts.csv`, with the rates that it compares."""

    finding: str
    hypothesis: str
    sentence: str
    model: str
    rates: list[Rate]
    is_stated: bool  # whether the recipe states the hypothesis


def build_url_fragment(**parameters: str) -> str:
    return "#" + urlencode(parameters, errors="backslashreplace")


def iter_case_rows(tables: ScoreTables, *, with_outputs: bool) -> Iterator[dict[str, Any]]:
    """Yield the rows of `cases.jsonl`: the targets, or the outputs, that each estimate counts."""
    repeated_cases = _find_repeated_cases(tables.observations.unfiltered)
    for (model, condition, name), (rows, chance) in tables.estimate_cases.items():
        metric = get_metric(name, tables.metric_definitions)
        if metric.is_per_clip and (not with_outputs or metric.kind == "mean"):
            continue
        row: dict[str, Any] = {"model": model, "condition": condition, "metric": name}
        if metric.is_per_clip:
            row["outputs"] = dict(zip(rows.subject.tolist(), rows.k.tolist(), strict=True))
        else:
            row["n"] = rows.case.tolist()
            row |= {} if metric.kind == "mean" else {"k": rows.case[rows.k > 0].tolist()}
            if metric.recites and (repeats := repeated_cases.intersection(row["n"])):
                row["repeats"] = sorted(repeats)
        yield row if chance is None else row | {"chance": chance}


def _find_repeated_cases(observations: Observations) -> set[int]:
    """Return the targets in clips that repeat another clip. The tests do not count them."""
    cases: set[int] = set()
    for model, condition in observations.list_runs():
        rows = observations.get_rows(model, condition, UNSCORED)
        cases.update(rows.case[observations.canonical_sources[rows.source] != rows.source].tolist())
    return cases


def build_rates(
    estimates: Sequence[Estimate], case_rows: Iterable[Mapping[str, Any]], metadata: RunMetadata
) -> list[Rate]:
    metrics = {fields["name"]: Metric(**fields) for fields in metadata.metrics}
    metrics = metrics or collect_metrics(PROBES.find(name)() for name in PROBES.built_in)
    cases_by_key = {(row["model"], row["condition"], row["metric"]): row for row in case_rows}
    rates, is_disputed = [], bool(metadata.reference_errors.get("uncertain"))
    for estimate in estimates:
        metric = get_metric(estimate.metric, metrics)
        if is_disputed and metric.name == ACCEPT_REF.name and estimate.metric != ACCEPT_REF_PLAIN:
            metric = DISPUTED_ACCEPT_REF
        is_panel_member = metric.needs_panel and estimate.model in metadata.panel.members
        cases = cases_by_key.get((estimate.model, estimate.condition, estimate.metric), {})
        rates.append(Rate(estimate, metric, not is_panel_member, cases))
    return rates


@contextmanager
def _wrap_parse_errors(directory: ResultDirectory, name: str) -> Iterator[Path]:
    """Yield the path of the file `name`, and convert errors in parsing it to `InputError`."""
    try:
        yield directory.get_path(name)
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{directory.path / name} was modified after `score` wrote it (parse error: {error}). "
            "Move the file, and run `probegen score` again."
        ) from None


def read_rates(directory: ResultDirectory, dataset_labels: Mapping[str, str]) -> list[Rate]:
    """Return the rows of `metrics.csv` and, as the condition `original@LABEL`, each dataset's."""
    with _wrap_parse_errors(directory, files.CASES_FILE) as path:
        case_rows = [row.cells for row in read_rows(path)] if path.is_file() else []
    with _wrap_parse_errors(directory, files.METRICS_FILE) as path:
        estimates = [_parse_estimate(row.cells) for row in read_rows(path, Estimate._fields)]
    if len(dataset_labels) > 1:
        conditions = {
            qualify_condition(ORIGINAL, dataset): qualify_condition(ORIGINAL, label)
            for dataset, label in dataset_labels.items()
        }
        for row in case_rows:
            row["condition"] = conditions.get(row["condition"], row["condition"])
        with _wrap_parse_errors(directory, files.BREAKDOWN_FILE) as path:
            for row in (row.cells for row in read_rows(path, Estimate._fields)):
                if row["column"] == DATASET_COLUMN:
                    condition = conditions[qualify_condition(ORIGINAL, row["group"])]
                    estimates.append(_parse_estimate(row | {"condition": condition}))
    return build_rates(estimates, case_rows, directory.metadata)


def _parse_estimate(cells: Mapping[str, str]) -> Estimate:
    value, low, high = (float(cells[c]) if cells[c] else None for c in ("value", "low", "high"))
    k, n = float(cells["k"] or 0) or 0, int(float(cells["n"] or 0))
    key = cells["model"], cells["condition"], cells["metric"]
    return Estimate(*key, value, low, high, k, n, cells["note"] or "")


def read_test_results(directory: ResultDirectory) -> list[TestResult]:
    """Return the counts and the baseline rate of each row of `evidence.csv` that has a measure."""
    results = []
    with _wrap_parse_errors(directory, files.EVIDENCE_FILE) as path:
        for row in (r.cells for r in (read_rows(path, ["model"]) if path.is_file() else ())):
            if row.get("measure") not in Measure:
                continue
            k, n, missing = (float(row[column] or 0) for column in ("k", "n", "missing"))
            rate, peer_rate = (float(row[c]) if row[c] else None for c in ("rate", "baseline_rate"))
            fields = row["model"], row["test"], Measure(row["measure"]), k, n, rate, peer_rate
            results.append(
                TestResult(*fields, missing=int(missing), dataset=row.get("dataset", ""))
            )
    return results


def find_baseline_models(rates: list[Rate]) -> set[str]:
    """Return the models of `score --baseline` whose rates were copied without their cases."""
    scored_models = {rate.row.model for rate in rates if rate.cases}
    return {rate.row.model for rate in rates} - scored_models if scored_models else set()


def read_contrasts(directory: ResultDirectory, rates: list[Rate]) -> list[ContrastSummary]:
    """Return the rows of `contrasts.csv` in `directory`, with the inconclusive rows last."""
    rates_by_key = {rate.key: rate for rate in rates}
    stored_comparisons = (*directory.metadata.comparisons, *directory.metadata.hypotheses)
    comparisons = {(c.name, c.metric, c.a, c.b): c for c in stored_comparisons}
    contrasts = []
    with _wrap_parse_errors(directory, files.CONTRASTS_FILE) as path:
        for row in (row.cells for row in read_rows(path, ["hypothesis", "finding"])):
            comparison = comparisons[row["hypothesis"], row["metric"], row["a"], row["b"]]
            keys = [
                (model or row["model"], qualify_condition(condition, corpus), row["metric"])
                for _, condition, corpus, model in comparison.groups
            ]
            compared_rates = [rates_by_key[key] for key in keys if key in rates_by_key]
            cells = row["finding"], row["hypothesis"], row["sentence"], row["model"]
            contrasts.append(ContrastSummary(*cells, compared_rates, comparison.stated))
    return sorted(contrasts, key=lambda contrast: contrast.finding == INCONCLUSIVE)


def read_model_findings(
    directory: ResultDirectory, name: str = files.MODELS_FILE
) -> list[ModelFinding]:
    """Return the rows of `models.csv` or `findings.csv`, or an empty list if there are none."""
    if not directory.metadata.ranked_by or not directory.get_path(name).is_file():
        return []
    columns = ModelFinding._fields
    with _wrap_parse_errors(directory, name) as path:
        rows = [{"dataset": ""} | migrate_model_row(row.cells) for row in read_rows(path, columns)]
        return [ModelFinding._make(_parse_model_cell(c, row[c]) for c in columns) for row in rows]


def _parse_model_cell(column: str, cell: str) -> str | float | None:
    if column in ("model", "dataset", "finding", "evidence", "sentence"):
        return cell
    number_type = int if column.endswith("rank") else float
    return number_type(cell) if cell else None


def select_main_rates(rates: list[Rate]) -> list[Rate]:
    """Return the `rates` to plot: totals, plain errors, and subsets of metrics with no total."""
    names = {rate.row.metric for rate in rates}
    return [
        rate
        for rate in rates
        if rate.metric.shown == "plot" and rate.row.value is not None
        if rate.row.metric in (rate.metric.name, ACCEPT_REF_PLAIN) or rate.metric.name not in names
    ]


def count_skip_reasons(directory: ResultDirectory) -> list[tuple[str, int, str, str]]:
    """Return (condition, count, example clip id, example reason) for each kind of skip."""
    if not directory.is_probe_set:
        return []
    counts, examples = Counter[tuple[str, str]](), dict[tuple[str, str], tuple[str, str]]()
    for row in (row.cells for row in read_rows(directory.get_path(SKIPPED_FILE))):
        key = (row["condition"], normalize_skip_reason(row["reason"]))
        counts[key] += 1
        examples.setdefault(key, redact_paths((row["source_id"], row["reason"])))
    return [(key[0], count, *examples[key]) for key, count in counts.most_common()]


def summarize_checks(directory: ResultDirectory) -> dict[str, Counter[str]]:
    """Return, by condition, the counts of mask audit outcomes and the sums of the gate scores."""
    totals_by_condition = {name: Counter[str]() for name in directory.metadata.conditions}
    for row in directory.iter_manifest_rows() if directory.is_probe_set else ():
        totals = totals_by_condition[row["condition"]]
        for step in row["edits"]:
            if "audit" in step:
                totals[step["audit"]["outcome"]] += 1
            for name in {"gate_wer", "similarity"} & step.keys():
                totals.update({name: step[name], f"{name} cases": 1})
    return totals_by_condition
