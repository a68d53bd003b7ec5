"""The held-out test: is the model more accurate on the clips that it may have been trained on?

Null hypothesis: the model was trained on neither part. For a random split, all splits of the same
size are then exchangeable. The test needs no target, mark or peer.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from probegen.core.thresholds import THRESHOLDS
from probegen.core.transcript import ORIGINAL
from probegen.io.speakers import get_speaker_key
from probegen.probes.likelihoods import REFERENCE_LOSS
from probegen.scoring.detectors.results import (
    EXACT_ALPHA,
    HELD_OUT_TEST,
    DetectorInput,
    Limitation,
    Measure,
    TestResult,
)
from probegen.stats.intervals import ALPHA, POWER
from probegen.stats.observations import CaseStatus, Floats, Integers, Mask
from probegen.stats.peers import get_baseline_index
from probegen.stats.permutation import compute_permutation_p


class HeldOutSplit(NamedTuple):
    """A split into benchmark and held-out clips. The arrays are indexed by clip."""

    is_held_out: Mask
    unit: Integers  # the sampling unit: the clip, or its speaker
    length: Floats
    absent_count: int = 0  # held-out clips with no reference and no output


class GapResult(NamedTuple):
    p: float
    min_detectable_rate: float | None  # as a share of memorized benchmark clips
    is_shared: bool = False  # the peers have a similar gap


def run_held_out_tests(inputs: DetectorInput) -> Iterator[TestResult]:
    if not any(inputs.is_held_out):
        return
    observations, duplicates = inputs.context.observations, inputs.context.peers.duplicates
    is_held_out = np.array(inputs.is_held_out, bool)
    length, is_missing = np.zeros(len(is_held_out)), {}
    for model in inputs.models:
        rows = observations.get_rows(model, ORIGINAL, inputs.error_metric)
        length[rows.source] = np.maximum(length[rows.source], rows.n)
        missing_sources = rows.source[rows.status == CaseStatus.MISSING]
        is_missing[model] = np.isin(np.arange(len(length)), missing_sources)
    is_used = (inputs.is_benchmark | is_held_out & inputs.is_distinct) & (length > 0)
    units = _find_sampling_units(inputs, is_held_out, is_used)
    split = HeldOutSplit(is_held_out, units, length, inputs.missing_held_out_count)
    alpha = inputs.get_per_test_alpha(EXACT_ALPHA)
    metrics = {Measure.ERROR_RATE: inputs.error_metric, Measure.REFERENCE_LOSS: REFERENCE_LOSS}
    for measure, metric in metrics.items():
        values = {model: np.full(len(length), np.nan) for model in inputs.models}
        for model, model_values in values.items():
            rows = observations.get_rows(model, ORIGINAL, metric)
            model_values[rows.source] = rows.k
            model_values[is_missing[model] | ~is_used] = np.nan
        testable = {m: v for m, v in values.items() if m not in duplicates and np.isfinite(v).any()}
        gaps = compute_held_out_gaps(testable, is_missing, split, is_used, alpha)
        for model in inputs.tested_models:
            if gap := gaps.get(duplicates.get(model, model)):
                missing_count = int(np.sum(is_missing[model] & is_used))
                result = TestResult(model, HELD_OUT_TEST, measure, missing=missing_count)
                yield _fill_result(result, gap, values[model], split)


def _find_sampling_units(inputs: DetectorInput, is_held_out: Mask, is_used: Mask) -> Integers:
    """Return each clip's speaker index if the parts share no speaker, or else its own index."""
    keys = [
        f"speaker {get_speaker_key(source.speaker)}" if source.speaker else f"clip {index}"
        for index, source in enumerate(inputs.context.observations.sources)
    ]
    speakers = np.unique(keys, return_inverse=True)[1]
    has_overlap = np.isin(speakers[is_held_out & is_used], speakers[~is_held_out & is_used]).any()
    return np.arange(len(speakers)) if has_overlap else speakers


def _fill_result(
    result: TestResult, gap: GapResult, values: Floats, split: HeldOutSplit
) -> TestResult:
    is_benchmark = np.isfinite(values) & ~split.is_held_out
    is_held_out = np.isfinite(values) & split.is_held_out
    k, n = float(values[is_benchmark].sum()), float(split.length[is_benchmark].sum())
    if not (n and is_held_out.any()):
        return result._replace(limitation=Limitation.NO_CASES)
    return result._replace(
        k=k,
        n=n,
        rate=k / n,
        baseline_rate=float(values[is_held_out].sum() / split.length[is_held_out].sum()),
        p=gap.p,
        min_detectable_rate=gap.min_detectable_rate,
        limitation=Limitation.SHARED_GAP if gap.is_shared else None,
    )


def compute_held_out_gaps(
    values: Mapping[str, Floats],
    is_missing: Mapping[str, Mask],
    split: HeldOutSplit,
    is_used: Mask,
    alpha: float,
) -> dict[str, GapResult]:
    """Test each model's gap, both unadjusted and with its peers' scores as a covariate.

    The covariate reduces variance, but cancels the gap if the peers were trained on the benchmark
    too. The result therefore has twice the smaller p-value. `values` has each model's errors or
    loss by clip, or NaN. `is_used` selects the clips of either part.
    """
    scores = {model: np.sqrt(np.maximum(values[model], 0)) for model in values}

    def test_gap(model: str, outcome: Floats, *covariates: Floats) -> GapResult:
        design = np.column_stack([np.ones(len(outcome)), np.sqrt(split.length), *covariates])
        mean_score = np.nanmean(scores[model])
        return _test_residuals(
            outcome, design, is_missing[model] & is_used, split, mean_score, alpha
        )

    unadjusted = {model: test_gap(model, scores[model]) for model in scores}
    gaps = dict(unadjusted)
    for model, model_scores in scores.items():
        peers = [peer for peer in scores if peer != model]
        # A peer that is more accurate on the held-out part may have been trained on that part.
        peer_scores = np.array([scores[peer] for peer in peers if unadjusted[peer].p < 1 - ALPHA])
        if not len(peer_scores):
            continue
        peer_counts = np.maximum(np.isfinite(peer_scores).sum(axis=0), 1)
        adjusted = test_gap(model, model_scores, np.nansum(peer_scores, axis=0) / peer_counts)
        gap = adjusted._replace(p=min(1, 2 * min(adjusted.p, unadjusted[model].p)))
        # If the baseline peer also has a gap, the held-out part may be harder.
        baseline = peers[get_baseline_index([-unadjusted[peer].p for peer in peers])]
        if unadjusted[baseline].p < ALPHA:
            excess = test_gap(model, model_scores - THRESHOLDS.peer_odds_ratio * scores[baseline])
            gap = excess._replace(p=max(gap.p, excess.p), is_shared=gap.p < alpha < excess.p)
        gaps[model] = gap
    return gaps


def _test_residuals(
    outcome: Floats,
    design: Floats,
    is_missing: Mask,
    split: HeldOutSplit,
    mean_score: float,
    alpha: float,
) -> GapResult:
    """Regress `outcome` on `design`, and run a permutation test on the units' residuals."""
    is_known = np.isfinite(outcome)
    coefficients = np.linalg.lstsq(design[is_known], outcome[is_known])[0]
    residuals = np.zeros(len(outcome))
    residuals[is_known] = outcome[is_known] - design[is_known] @ coefficients
    # A missing output is imputed with the residual that most reduces the gap.
    worst_case = np.where(split.is_held_out, residuals.min(), residuals.max())
    residuals, is_used = np.where(is_missing, worst_case, residuals), is_known | is_missing
    units = np.unique_all(split.unit[is_used])
    weights = np.sqrt(units.counts)
    unit_values = np.bincount(units.inverse_indices, residuals[is_used]) / weights
    is_held_out = split.is_held_out[is_used][units.indices]
    if is_held_out.all() or not is_held_out.any():
        return GapResult(1, None)
    unit_values = np.append(unit_values, np.full(split.absent_count, residuals.min()))
    is_held_out = np.append(is_held_out, np.ones(split.absent_count, bool))
    p = compute_permutation_p(unit_values, is_held_out)

    held_out_count, unit_count = int(is_held_out.sum()), len(is_held_out)
    if special.comb(unit_count, held_out_count) * alpha <= 1 or not mean_score:
        return GapResult(p, None)
    variance_factor = 1 / held_out_count + 1 / (unit_count - held_out_count)
    standard_error = unit_values.std(ddof=1) * np.sqrt(variance_factor)
    min_gap = (special.ndtri(1 - alpha) + special.ndtri(POWER)) * standard_error / weights.mean()
    return GapResult(p, float(min_gap / mean_score) if min_gap < mean_score else None)
