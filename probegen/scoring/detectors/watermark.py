"""The test of marks.

Null hypothesis: the model was not trained on the marked text, so its spellings are independent of
the key.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from probegen.core.transcript import MARKS, ORIGINAL, Target
from probegen.probes.watermark.probe import MARK_AGREEMENT, MARK_PREFERENCE
from probegen.probes.watermark_forms import get_chosen_form_index
from probegen.scoring.detectors.results import (
    EXACT_ALPHA,
    DetectorInput,
    Limitation,
    Measure,
    TestResult,
)
from probegen.stats.observations import CaseStatus, Floats
from probegen.stats.randomization import (
    RandomizationResult,
    compute_detectable_rate,
    run_randomization_test,
)
from probegen.stats.stratified import center_by_stratum

TEXT_TEST, LIKELIHOOD_TEST = "text", "likelihood"
_TEST_BY_METRIC = {MARK_AGREEMENT.name: TEXT_TEST, MARK_PREFERENCE.name: LIKELIHOOD_TEST}
_PRIOR_CASE_COUNT = 2  # shrinks the bias of a variant set towards that of its group
_MAX_LIKELIHOOD_WEIGHT = 2  # in standard deviations


class MarkTestResult(NamedTuple):
    """A row of `marks.csv`."""

    model: str
    key: str  # the key's name, if there are several keys
    condition: str
    test: str
    marks: int
    agreed: int
    z: float
    p: float  # exact, one-sided and uncorrected
    missing: int = 0  # marks without an output, which count as disagreements


def iter_mark_results(inputs: DetectorInput, conditions: Sequence[str]) -> Iterator[MarkTestResult]:
    """Test the benchmark's marks in `conditions`. Marks that share a watermark bit count once."""
    context = inputs.context
    if MARK_AGREEMENT.name not in context.metrics:
        return
    for model, condition in product(inputs.tested_models, conditions):
        for name in context.observations.list_metrics(condition):
            metric, _, key = name.partition(":")
            test = _TEST_BY_METRIC.get(metric)
            if not test or (test == TEXT_TEST and model in context.caveats.normalized_models):
                continue
            rows = inputs.get_cases(model, name, condition, with_repeats=True)
            rows = rows.select(rows.status == CaseStatus.SCORED)
            if len(rows.k):
                preferences = rows.k if test == LIKELIHOOD_TEST else rows.k - 0.5
                missing_count = _count_missing_marks(inputs, model, key, condition)
                marks = rows.subject.tolist()
                z, p = compute_key_agreement(marks, preferences, test, missing_count)
                counts = len(preferences), int((preferences > 0).sum())
                yield MarkTestResult(model, key, condition, test, *counts, z, p, missing_count)


def _count_missing_marks(inputs: DetectorInput, model: str, key: str, condition: str) -> int:
    """Count the marks of the published set for which `model` has no output."""
    metric = f"{MARK_AGREEMENT.name}:{key}".rstrip(":")
    cases = inputs.get_cases(model, metric, condition, with_repeats=True)
    missing_marks = cases.subject[cases.status == CaseStatus.MISSING]
    all_marks = inputs.context.observations.get_rows(model, condition, metric).subject
    missing_count = len({mark.get_detail("coin") for mark in missing_marks})
    total_count = len({mark.get_detail("coin") for mark in all_marks})
    return missing_count + max(0, inputs.published_mark_count - total_count)


def compute_key_agreement(
    marks: Sequence[Target], preferences: Floats, test: str, missing_count: int = 0
) -> RandomizationResult:
    """Test `preferences`, which measure how strongly a model prefers the key's form at `marks`.

    The model's key-independent spelling bias is subtracted as noise. The bias is estimated from its
    own choices only: other models may have been trained on the marks, which would break exactness.

    Each of the `missing_count` marks counts against the key with the largest weight. Otherwise,
    omitting the marks at which a model disagrees would produce a false positive.
    """
    signs = 2 * np.array(list(map(get_chosen_form_index, marks))) - 1
    groups, variant_sets, bits = (
        np.unique([mark.get_detail(name) for mark in marks], return_inverse=True)[1]
        for name in ("group", "family", "coin")
    )
    weights = center_by_stratum(preferences * signs, groups)
    weights = center_by_stratum(weights, variant_sets, _PRIOR_CASE_COUNT)
    if test == LIKELIHOOD_TEST:  # clip outliers, such as rare words, which would dominate the sum
        deviations = np.sqrt(np.bincount(groups, weights**2) / np.bincount(groups))
        z_scores = weights / np.maximum(deviations, 1e-9)[groups]
        weights = np.clip(z_scores, -_MAX_LIKELIHOOD_WEIGHT, _MAX_LIKELIHOOD_WEIGHT)
    bit_weights = np.bincount(bits, weights * signs).astype(float)
    missing_weights = np.full(missing_count, -np.abs(bit_weights).max())
    return run_randomization_test(np.append(bit_weights, missing_weights))


def run_mark_tests(inputs: DetectorInput) -> Iterator[TestResult]:
    if MARK_AGREEMENT.name not in inputs.context.metrics:
        return
    rows = list(iter_mark_results(inputs, [ORIGINAL]))
    alpha = inputs.get_per_test_alpha(EXACT_ALPHA)
    for row in rows:
        total = row.marks + row.missing
        min_rate = (compute_detectable_rate(total, alpha) * total + row.missing) / row.marks
        yield TestResult(
            row.model,
            MARKS,
            Measure.MARKS_IN_TEXT if row.test == TEXT_TEST else Measure.MARKS_BY_LIKELIHOOD,
            k=row.agreed,
            n=row.marks,
            rate=row.agreed / row.marks,
            min_detectable_rate=min_rate if min_rate <= 1 else None,
            missing=row.missing,
            p=row.p,
            limitation=Limitation.FIXED_SPELLING if (row.z, row.p) == (0, 1) else None,
            subject=row.key,
        )
    tested_models = {row.model for row in rows}
    for model in inputs.tested_models:
        result = TestResult(model, MARKS, Measure.MARKS_IN_TEXT)
        if model in inputs.context.caveats.normalized_models:
            yield result._replace(limitation=Limitation.NORMALIZED)
        elif model not in tested_models:
            yield result._replace(limitation=Limitation.NO_CASES)
