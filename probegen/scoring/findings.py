"""The detectors' joint correction for multiple tests, and the resulting finding per model."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from probegen.scoring.detectors.control import run_control_tests
from probegen.scoring.detectors.exact_match import run_exact_match_tests
from probegen.scoring.detectors.held_out import run_held_out_tests
from probegen.scoring.detectors.masked import run_masked_tests
from probegen.scoring.detectors.reference_errors import run_reference_error_tests
from probegen.scoring.detectors.results import DetectorInput, TestResult
from probegen.scoring.detectors.spelling import run_spelling_tests
from probegen.scoring.detectors.watermark import run_mark_tests
from probegen.stats.differences import adjust_p_holm

FITTED, SUSPECT, NO_EVIDENCE, UNTESTED = "fitted", "suspect", "no evidence", "untested"
POSITIVE_FINDINGS = (FITTED, SUSPECT)
DETECTORS = (
    run_mark_tests,
    run_held_out_tests,
    run_control_tests,
    run_reference_error_tests,
    run_exact_match_tests,
    run_masked_tests,
    run_spelling_tests,
)
# A key's marks are one test, and a held-out part or a change of spelling can span datasets.
_CROSS_DATASET_DETECTORS = (run_mark_tests, run_held_out_tests, run_spelling_tests)


class ModelFinding(NamedTuple):
    """A row of `models.csv` or, with a `dataset`, of `findings.csv`."""

    model: str
    rank: int | None
    wer: float | None  # for a script without spaces, the folded CER or the CER
    low: float | None
    high: float | None
    undisputed_wer: float | None
    finding: str
    evidence: str  # the names of the significant tests
    p: float | None  # the lowest, corrected for all models and tests
    sentence: str  # set by `reporting.sentences.add_sentences`
    undisputed_rank: int | None = None
    strict_cer: float | None = None  # set only if the ranking is by the folded CER
    mean_wer: float | None = None  # over all datasets; None if the model lacks one
    dataset: str = ""


MODEL_COLUMNS = ModelFinding._fields[:-1]
FINDING_COLUMNS = ("model", "dataset", *MODEL_COLUMNS[1:])


def run_tests(
    scopes: Sequence[DetectorInput], stored_results: Sequence[TestResult] = ()
) -> list[TestResult]:
    """Run the detectors in all `scopes`, and correct the p-values jointly with `stored_results`.

    The first scope has all clips, and any further scope has one dataset. A model with a significant
    result is not a valid baseline, so that scope is then tested again without it as a peer.
    """
    duplicates = scopes[0].context.peers.duplicates
    results = [result for scope in scopes for result in _run_detectors(scope)]
    results = _adjust_p_values(results, stored_results, duplicates)
    flagged = [result for result in (*stored_results, *results) if result.is_significant]
    final_results = []
    for scope in scopes:
        flagged_models = {
            result.model for result in flagged if scope.dataset in ("", result.dataset)
        }
        scope_results = [result for result in results if result.dataset == scope.dataset]
        final_results += _retest_without_peers(scope, flagged_models, scope_results)
    return _adjust_p_values(final_results, stored_results, duplicates)


def _retest_without_peers(
    scope: DetectorInput, models: set[str], results: list[TestResult]
) -> list[TestResult]:
    """Return the results without `models` as peers. A test that then lacks peers is unchanged."""
    peers = scope.context.peers
    if models.issubset(peers.excluded):
        return results
    peers = replace(peers, excluded=models.union(peers.excluded))
    new_results = _run_detectors(replace(scope, context=replace(scope.context, peers=peers)))
    untestable = {(r.model, r.test) for r in results if r.p is not None}
    untestable -= {(r.model, r.test) for r in new_results if r.p is not None}
    kept_results = [result for result in results if (result.model, result.test) in untestable]
    return kept_results + [r for r in new_results if (r.model, r.test) not in untestable]


def _run_detectors(scope: DetectorInput) -> list[TestResult]:
    detectors: Sequence[Callable[[DetectorInput], Iterable[TestResult]]] = DETECTORS
    if scope.dataset:
        detectors = [detector for detector in DETECTORS if detector != run_mark_tests]
    elif scope.dataset_count > 1:
        detectors = _CROSS_DATASET_DETECTORS
    return [r._replace(dataset=scope.dataset) for run in detectors for r in run(scope)]


def _adjust_p_values(
    results: list[TestResult], stored_results: Sequence[TestResult], duplicates: Collection[str]
) -> list[TestResult]:
    """Set `corrected_p` in `results` by Holm's method. The models in `duplicates` add no tests."""
    all_results = (*stored_results, *results)
    p_values = [r.p for r in all_results if r.p is not None and r.model not in duplicates]
    pairs = sorted(zip(p_values, adjust_p_holm(p_values), strict=True))
    raw, corrected = np.array([*pairs, (1, 1)]).T
    return [
        r if r.p is None else r._replace(corrected_p=float(corrected[np.searchsorted(raw, r.p)]))
        for r in results
    ]


def get_finding(results: Sequence[TestResult]) -> str:
    """Return the finding for one model's `results`."""
    if significant := [result for result in results if result.is_significant]:
        return FITTED if any(result.is_controlled for result in significant) else SUSPECT
    return NO_EVIDENCE if any(result.is_informative for result in results) else UNTESTED
