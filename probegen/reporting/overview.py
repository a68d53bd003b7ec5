"""The first sections of the report: the corpus name, the summary and the datasets' rankings."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from probegen.core.errors import format_count
from probegen.io.metadata import RunMetadata
from probegen.reporting.ranking import Ranking, build_ranking
from probegen.reporting.sentences.datasets import get_dataset_labels
from probegen.scoring.findings import POSITIVE_FINDINGS, UNTESTED, ModelFinding

_MANIFEST_STEMS = {"manifest", "metadata"}  # the parent directory of such a file is the corpus
_GENERIC_STEMS = {*_MANIFEST_STEMS, "clips", "corpus", "data", "predictions", "test", "in"}
_MAX_LISTED_NAMES = 4


class DatasetTable(NamedTuple):
    label: str
    models: list[ModelFinding]
    ranking: Ranking


def iter_dataset_tables(
    findings: Sequence[ModelFinding], metadata: RunMetadata
) -> Iterator[DatasetTable]:
    """Yield the ranking on each dataset of `findings`, if there are several."""
    labels = get_dataset_labels(findings)
    for dataset, label in labels.items() if len(labels) > 1 else ():
        rows = [row for row in findings if row.dataset == dataset]
        rows.sort(key=lambda row: (row.wer is None, row.wer))
        yield DatasetTable(label, rows, build_ranking(rows, rows, metadata))


def get_corpus_name(metadata: RunMetadata, *, is_shared: bool) -> str:
    """Return the corpus name from the recipe, or else the last specific component of its path.

    With `is_shared`, a parent directory is used only for a manifest, since its name may be private.
    """
    corpus = metadata.recipe.corpus
    if corpus.name != "benchmark":
        return corpus.name
    if corpus.dataset:
        return " ".join(filter(None, (corpus.dataset, corpus.config, corpus.split)))
    paths = [os.path.abspath(path) for path in metadata.inputs or [corpus.path or "."]]
    path = Path(os.path.commonpath(paths))
    if metadata.inputs and len(paths) == 1 and not is_shared:
        path = path.parent  # a single prediction file has the name of its model
    name = path.stem if str(path) in paths else path.name
    is_generic = name.lower() in (_MANIFEST_STEMS if is_shared else _GENERIC_STEMS)
    return (path.parent.name if is_generic else name) or "Predictions"


def format_dataset_names(labels: Sequence[str]) -> str:
    is_short = len(labels) <= _MAX_LISTED_NAMES
    return _join_names(labels) if is_short else format_count(len(labels), "dataset")


def _join_names(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def format_summary(models: Sequence[ModelFinding], tables: Sequence[DatasetTable]) -> str:
    """Return the report's headline. With `tables`, it names the dataset of each finding."""
    if all(model.finding == UNTESTED for model in models):
        return "There is too little here to test any model, so no model is suspected or cleared."
    sentences = []
    for finding in POSITIVE_FINDINGS:
        names_by_scope = {
            f" on {table.label}": [row.model for row in table.models if row.finding == finding]
            for table in tables
        }
        listed_names = {name for names in names_by_scope.values() for name in names}
        names_by_scope[" across datasets" if tables else ""] = [
            row.model for row in models if row.finding == finding and row.model not in listed_names
        ]
        for scope, names in names_by_scope.items():
            if len(names) > _MAX_LISTED_NAMES:
                sentences.append(f"{format_count(len(names), 'model')} are {finding}{scope}.")
            elif len(names) > 1:
                sentences.append(f"The models {_join_names(names)} are {finding}{scope}.")
            elif names:
                sentences.append(f"The model {names[0]} is {finding}{scope}.")
    if not sentences:
        subject = "these benchmarks" if tables else "this benchmark"
        sentences.append(f"No model is suspected of reciting {subject}.")
    elif not all(model.finding in POSITIVE_FINDINGS for model in models):
        sentences.append("No other model is suspected.")
    if untested_count := sum(model.finding == UNTESTED for model in models):
        sentences.append(f"There is too little here to test {untested_count} of the {len(models)}.")
    return " ".join(sentences)
