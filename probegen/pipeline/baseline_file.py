"""`baseline.zip`: the state that `score --baseline` needs of a finished result.

The file is derived data. It holds alignments and case indices that only the same scoring code can
extend, so **raise `_VERSION` when the same inputs would give other tokens, targets or counts.**
"""

import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from probegen.core.errors import InputError
from probegen.core.thresholds import THRESHOLDS
from probegen.io.metadata import JsonObject, RunMetadata
from probegen.io.results import BASELINE_FILE, ResultDirectory
from probegen.scoring.baseline import Baseline, PeerState
from probegen.scoring.detectors.results import Limitation, Measure, TestResult
from probegen.scoring.detectors.watermark import MarkTestResult
from probegen.scoring.disagreements import EditOperation, StoredErrors
from probegen.scoring.estimates import Estimate
from probegen.scoring.hypothesis_matrix import StoredHypotheses
from probegen.scoring.model_pairs import ModelComparison

_VERSION = 1
_JSON_MEMBER, _ARRAY_MEMBER = "state.json", "observations.npy"


class SavedBaseline(NamedTuple):
    path: Path
    metadata: RunMetadata
    results: Baseline
    inputs: JsonObject  # the options, references and reference errors that must be reused


def write_baseline(path: Path, results: Baseline, inputs: JsonObject) -> None:
    arrays = list(results.arrays)
    shapes = [(key, columns.shape) for key, columns in arrays]
    fields = {"version": _VERSION, "results": results._asdict() | {"arrays": shapes}}
    text = json.dumps(fields | {"inputs": inputs}, default=np.generic.item, check_circular=False)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(_JSON_MEMBER, "w", force_zip64=True) as member:
            member.write(text.encode())
        with archive.open(_ARRAY_MEMBER, "w", force_zip64=True) as member:
            np.save(member, np.concatenate([[], *(columns.ravel() for _, columns in arrays)]))


def read_baseline(path: Path) -> SavedBaseline:
    """Read the baseline in the result directory `path`."""
    directory = ResultDirectory(path)
    directory.recover_commit()
    if directory.metadata.scoring is None:
        raise InputError(f"--baseline: {path} contains no scores. Expected a result of `score`.")
    outdated_error = InputError(
        f"--baseline: {path / BASELINE_FILE} is missing, was changed, or is from another version "
        "of probegen. Score the baseline's predictions again."
    )
    if not directory.is_managed(BASELINE_FILE):
        raise outdated_error
    with zipfile.ZipFile(directory.get_path(BASELINE_FILE)) as archive:
        fields = json.loads(archive.read(_JSON_MEMBER))
        if fields["version"] != _VERSION or directory.metadata.thresholds != asdict(THRESHOLDS):
            raise outdated_error
        with archive.open(_ARRAY_MEMBER) as member:
            results = _parse_results(fields["results"], np.load(member))
    return SavedBaseline(path, directory.metadata, results, fields["inputs"])


def _parse_results(fields: JsonObject, values: np.ndarray) -> Baseline:
    (digests, clips, families, ensembles), *state_fields = fields["state"]
    for clip_id, (models_with_output, missing_models, edits) in clips.items():
        operations = tuple(
            (EditOperation(start, end, tuple(tokens)), models)
            for (start, end, tokens), models in edits
        )
        clips[clip_id] = StoredErrors(models_with_output, missing_models, operations)
    hypotheses = StoredHypotheses(digests, clips, list(map(tuple, families)), ensembles)
    arrays, offset = [], 0
    for (model, metric, condition, basis), (width, length) in fields["arrays"]:
        columns = values[offset : offset + width * length].reshape(width, length)
        arrays.append(((model, metric, condition, tuple(basis)), columns))
        offset += columns.size
    return Baseline(
        PeerState(hypotheses, *state_fields),
        arrays,
        fields["case_digest"],
        fields["content_ids"],
        metrics=list(map(Estimate._make, fields["metrics"])),
        breakdown=[(column, group, Estimate(*row)) for column, group, row in fields["breakdown"]],
        comparisons=list(map(ModelComparison._make, fields["comparisons"])),
        evidence=list(map(_parse_test_result, fields["evidence"])),
        marks=list(map(MarkTestResult._make, fields["marks"])),
    )


def _parse_test_result(cells: list[Any]) -> TestResult:
    row = TestResult(*cells)
    limitation = Limitation(row.limitation) if row.limitation else None
    return row._replace(measure=Measure(row.measure), limitation=limitation)
