"""Writing the score tables as the files of a result directory."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from operator import attrgetter
from pathlib import Path

import numpy as np

from probegen.core.redaction import escape_control_chars
from probegen.io import results as files
from probegen.io.atomic import open_atomic, to_safe_filename
from probegen.io.results import ResultDirectory
from probegen.io.tables import encode_json, format_csv_cells, write_csv, write_jsonl
from probegen.probes.spelling.probe import SWITCH_RATE
from probegen.probes.spelling.switch_rate import FormCounts
from probegen.reporting.results import iter_case_rows
from probegen.scoring.contrasts import Contrast
from probegen.scoring.detectors.results import TestResult
from probegen.scoring.detectors.watermark import MarkTestResult
from probegen.scoring.error_rates import format_diff
from probegen.scoring.error_scorer import EDIT_KINDS, get_edit_rows
from probegen.scoring.estimates import Estimate, compute_total
from probegen.scoring.findings import FINDING_COLUMNS, MODEL_COLUMNS
from probegen.scoring.model_pairs import ModelComparison
from probegen.scoring.score_tables import ClipErrors, ScoreTables
from probegen.scoring.scorer import OutputDiff, VerdictRow

_ERROR_COLUMNS = ("model", "condition", "metric", *EDIT_KINDS, "length", "rule")
_SPELLING_COLUMNS = "model condition group family form benchmark faithful unscored_or_other".split()


def write_score_files(scores: ScoreTables, directory: ResultDirectory, *, report: bool) -> None:
    """Stage the result files. With `report`, include the report's input files."""
    stage_file = directory.stage_file
    for name, columns, findings in (
        (files.MODELS_FILE, MODEL_COLUMNS, scores.models),
        (files.FINDINGS_FILE, FINDING_COLUMNS, scores.findings),
    ):
        write_csv(stage_file(name), columns, map(attrgetter(*columns), findings))
    for name, row_type, rows in (
        (files.EVIDENCE_FILE, TestResult, scores.evidence),
        (files.COMPARISONS_FILE, ModelComparison, scores.comparisons),
        (files.METRICS_FILE, Estimate, scores.metrics),
        (files.CONTRASTS_FILE, Contrast, scores.contrasts),
    ):
        write_csv(stage_file(name), row_type._fields, rows)
    _write_verdicts(stage_file(files.VERDICTS_FILE), scores.verdicts)
    _write_clip_errors(stage_file(files.CLIP_ERRORS_FILE), scores)
    write_jsonl(stage_file(files.CASES_FILE), iter_case_rows(scores, with_outputs=report))
    write_csv(stage_file(files.ERRORS_FILE), _ERROR_COLUMNS, _iter_error_rows(scores))
    if scores.breakdown:
        groups = ((column, group, *row) for column, group, row in scores.breakdown)
        write_csv(stage_file(files.BREAKDOWN_FILE), ("column", "group", *Estimate._fields), groups)
    if scores.marks:
        write_csv(stage_file(files.MARK_TESTS_FILE), MarkTestResult._fields, scores.marks)
    if spelling_rows := list(_iter_spelling_rows(scores)):
        write_csv(stage_file(files.SPELLING_FILE), _SPELLING_COLUMNS, spelling_rows)
    if report:
        models = [row.model for row in scores.models if row.model not in scores.baseline_models]
        _write_diffs(scores.diffs or [], models, directory)


def _write_diffs(
    diffs: Sequence[OutputDiff], models: Sequence[str], directory: ResultDirectory
) -> None:
    """Write `alignments/MODEL.txt` for readers, and `differences.jsonl` for the report."""
    texts: dict[str, list[str]] = {model: [] for model in models}
    with open_atomic(directory.stage_file(files.DIFFERENCES_FILE)) as file:
        for diff_models, variant_id, diff in diffs:
            text = f"{escape_control_chars(variant_id)}\n{format_diff(diff)}\n\n"
            for model in diff_models:
                texts[model].append(text)
            errors = [[*span, diff.hypothesis[start:end]] for _, span, (start, end) in diff.errors]
            row = {"id": variant_id, "models": diff_models, "reference": diff.reference}
            file.write(f"{encode_json(row | {'errors': errors})}\n")
    for model, model_texts in texts.items():
        with open_atomic(directory.stage_file(f"alignments/{to_safe_filename(model)}.txt")) as file:
            file.writelines(model_texts)


def _write_verdicts(path: Path, verdicts: Iterable[VerdictRow]) -> None:
    """Write `verdicts` as JSON Lines. Rows that differ only in `model` are encoded once."""
    encode_model = cache(lambda model: encode_json({"model": model}).removesuffix("}"))

    @lru_cache(maxsize=64)
    def encode_other_cells(*cells: object) -> str:
        return encode_json(dict(zip(VerdictRow._fields[1:], cells, strict=True))).removeprefix("{")

    with open_atomic(path) as file:
        file.writelines(
            f"{encode_model(row.model)}, {encode_other_cells(*row[1:])}\n" for row in verdicts
        )


def _write_clip_errors(path: Path, scores: ScoreTables) -> None:
    """Write `scores.errors` as CSV. Each clip's cells are formatted once for all models."""

    @cache
    def format_clip_cells(variant_id: str, source_index: int, condition: str, metric: str) -> str:
        clip = scores.observations.unfiltered.sources[source_index]
        return format_csv_cells(variant_id, clip.id, condition, clip.corpus, clip.speaker, metric)

    with open_atomic(path) as file:
        file.write(",".join(ClipErrors._fields) + "\n")
        for model, condition, metric, rows in scores.iter_error_counts():
            model_cell = format_csv_cells(model)
            file.writelines(
                f"{model_cell}{format_clip_cells(variant_id, index, condition, metric)}"
                f"{k},{substituted},{deleted},{inserted},{n},{missing}\n"
                for variant_id, index, k, substituted, deleted, inserted, n, missing in rows
            )


def _iter_error_rows(scores: ScoreTables) -> Iterator[tuple[object, ...]]:
    table = scores.observations
    descriptions = {normalizer.metric: normalizer.description for normalizer in scores.normalizers}
    corpora = np.array(["" if scores.has_pooled_corpora else s.corpus for s in table.sources])
    for row in scores.metrics:
        if row.metric in descriptions and row.n:
            condition, _, corpus = row.condition.partition("@")
            counts = [
                compute_total(edits.select(corpora[edits.source] == corpus).apply_weights().k)
                for edits in get_edit_rows(table, row.model, condition, row.metric)
            ]
            yield row.model, row.condition, row.metric, *counts, row.n, descriptions[row.metric]


def _iter_spelling_rows(scores: ScoreTables) -> Iterator[tuple[object, ...]]:
    table, prefix = scores.observations, f"{SWITCH_RATE.name}:"
    models = {row.model for row in scores.metrics if row.metric.startswith("form_match") and row.n}
    for model, condition in table.list_runs():
        for metric in table.list_metrics(condition) if model in models else ():
            if (group := metric.removeprefix(prefix)) != metric:
                counts = FormCounts(table.get_rows(model, condition, metric)).counts_by_variant_set
                for variant_set, forms in sorted(counts.items()):
                    for form, (k, n, case_count) in sorted(forms.items()):
                        yield model, condition, group, variant_set, form, k, n - k, case_count - n
