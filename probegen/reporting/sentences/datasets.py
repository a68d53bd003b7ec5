"""The sentences of each model's findings, on each dataset and overall."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile

from probegen.reporting.sentences.findings import format_finding
from probegen.scoring.detectors.results import TestResult
from probegen.scoring.findings import NO_EVIDENCE, POSITIVE_FINDINGS, UNTESTED, ModelFinding
from probegen.scoring.score_tables import ScoreTables

_NAME_PART = re.compile(r"[^_/\\]*[_/\\]|[^_/\\]+")


def get_dataset_labels(findings: Iterable[ModelFinding]) -> dict[str, str]:
    """Map each dataset to its name without the leading and trailing parts that all names share.

    The Open ASR Leaderboard's `hf-audio-esb-datasets_ami_test` becomes `ami`.
    """
    names = sorted({row.dataset for row in findings})
    parts = [_NAME_PART.findall(name) for name in names]
    start = _count_shared_parts([name_parts[:-1] for name_parts in parts])
    suffix_count = _count_shared_parts([name_parts[:start:-1] for name_parts in parts])
    labels = ["".join(p[start : len(p) - suffix_count]).rstrip("_/\\") for p in parts]
    return dict(zip(names, labels if len(names) > 1 and all(labels) else names, strict=True))


def _count_shared_parts(names: Sequence[Sequence[str]]) -> int:
    """Return the number of leading parts that are equal in all `names`."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*names, strict=False))))


def add_finding_sentences(
    tables: ScoreTables, evidence: Sequence[TestResult]
) -> tuple[list[ModelFinding], list[ModelFinding]]:
    """Return `tables.models` and `tables.findings` with their sentences."""
    results, labels = defaultdict(list), get_dataset_labels(tables.findings)
    for result in evidence:
        results[result.model, result.dataset].append(result)

    def format_cell(model: str, dataset: str) -> str:
        return format_finding(results[model, dataset], tables.speaker_counts.get(dataset, 0))

    findings = [
        row._replace(sentence=format_cell(row.model, row.dataset if len(labels) > 1 else ""))
        for row in tables.findings
    ]
    models = []
    for row in tables.models:
        sentence = format_cell(row.model, "")
        if len(labels) > 1:
            is_significant = any(result.is_significant for result in results[row.model, ""])
            cells = [cell for cell in findings if cell.model == row.model]
            prefix = f"Across datasets: {sentence} " if is_significant else ""
            sentence = prefix + _format_overview(cells, labels)
        models.append(row._replace(sentence=sentence))
    return models, findings


def _format_overview(cells: Sequence[ModelFinding], labels: Mapping[str, str]) -> str:
    """Return the sentences for one model's `cells`, with the details of its positive findings."""
    parts = [
        f"On {labels[c.dataset]}: {c.sentence}" for c in cells if c.finding in POSITIVE_FINDINGS
    ]
    for finding in (NO_EVIDENCE, UNTESTED):
        if names := [labels[cell.dataset] for cell in cells if cell.finding == finding]:
            parts.append(f"{finding.capitalize()} on {', '.join(names)}.")
    if cells[0].mean_wer is None:
        rated_datasets = {cell.dataset for cell in cells if cell.wer is not None}
        names = [label for dataset, label in labels.items() if dataset not in rated_datasets]
        parts.append(
            f"Unranked: the rank is by the mean over all datasets, and it lacks {', '.join(names)}."
        )
    return " ".join(parts)
