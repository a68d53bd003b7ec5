"""The exact-match test: has the model memorized some clips?

A more accurate model makes fewer errors in all clips, whereas a memorized clip has no errors.
The test rejects if either of two null hypotheses is rejected at half the significance level:

1. At a hard span, where most peers err, the model's odds of being correct are at most
   `exact_match_odds_ratio` times higher if the remainder of the clip is exact than if it is not.
2. In clips where most peers make two or more errors, the model's share of exact clips is at most
   the share of single errors among its inexact clips. This covers a model with no inexact clip.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from probegen.core.thresholds import THRESHOLDS
from probegen.scoring.detectors.results import (
    EXACT_MATCH_TEST,
    DetectorInput,
    Limitation,
    Measure,
    TestResult,
)
from probegen.stats.differences import RateTerm, compute_difference
from probegen.stats.intervals import POWER
from probegen.stats.logistic import compare_odds, compute_table_z
from probegen.stats.observations import Floats, Integers, Mask
from probegen.stats.peers import ErrorSpans, PeerMeans, get_baseline_value
from probegen.stats.permutation import compute_fisher_p

_MEMORIZED_SHARES = np.arange(1, 100) / 100  # the grid for the minimum detectable rate


class _HardSpans(NamedTuple):
    """Parallel arrays with one entry per hard span."""

    source: Integers
    is_correct: Mask
    is_remainder_exact: Mask
    difficulty: Floats  # two columns: for the span, and for the remainder of its clip


class _ExactMatchDetector:
    """The error statistics of all models, from which each model is tested against its peers."""

    def __init__(self, inputs: DetectorInput, spans: ErrorSpans) -> None:
        self._inputs, self._spans = inputs, spans
        peers, position_counts = inputs.context.peers, np.diff(spans.offsets)
        self._source_by_position = np.repeat(np.arange(len(position_counts)), position_counts)
        self._is_tested = inputs.is_benchmark & (position_counts > 1)
        self._error_counts, counts = {}, {}
        for model in inputs.models:
            sources = self._source_by_position[spans.starts[model]]
            self._error_counts[model] = np.bincount(sources, minlength=len(position_counts))
            counts[model] = np.where(spans.is_missing[model], np.nan, self._error_counts[model])
        self._peer_errors = PeerMeans({m: self._encode_errors(m) for m in counts}, peers)
        self._peer_counts = PeerMeans(counts, peers)
        self._peer_multiple_errors = PeerMeans({m: np.sign(counts[m] // 2) for m in counts}, peers)

    def test_model(self, model: str) -> TestResult:
        context = self._inputs.context
        result = TestResult(model, EXACT_MATCH_TEST, Measure.HARD_CLIPS)
        if not context.peers.get_peer_families(model):
            return result._replace(limitation=Limitation.FEW_PEERS)
        hard_spans = self._find_hard_spans(model)
        if not len(clips := np.unique(hard_spans.source)):
            return result._replace(limitation=Limitation.NO_CASES)
        error_counts, is_missing = self._error_counts[model], self._spans.is_missing[model]
        k, n = int(np.sum(error_counts[clips] == 0)), len(clips)
        result = result._replace(k=k, n=n, rate=k / n, missing=int(is_missing[clips].sum()))
        if n < THRESHOLDS.min_cases or model not in self._inputs.tested_models:
            return result
        clusters, alpha = context.observations.model_clusters, self._inputs.get_per_test_alpha() / 2
        span_p, min_rate = _test_hard_spans(hard_spans, is_missing, clusters, alpha)
        peer_shares = self._peer_multiple_errors.compute_peer_mean(model)
        is_hard_clip = (peer_shares >= 1 - THRESHOLDS.peer_quantile) & self._is_tested
        count_p = _test_error_counts(error_counts[is_hard_clip], clusters[is_hard_clip])
        return result._replace(p=min(1, 2 * min(span_p, count_p)), min_detectable_rate=min_rate)

    def _encode_errors(self, model: str) -> Floats:
        """Return 1 at each position in an error of `model`, and NaN in clips without an output."""
        spans, size = self._spans, len(self._source_by_position) + 1
        start_counts = np.bincount(spans.starts[model], minlength=size)
        end_counts = np.bincount(spans.ends[model] + 1, minlength=size)
        is_error = np.cumsum(start_counts - end_counts)[:-1] > 0
        is_missing = spans.is_missing[model][self._source_by_position]
        return np.where(is_missing, np.nan, is_error).astype(np.float32)

    def _find_hard_spans(self, model: str) -> _HardSpans:
        """Return the runs of positions at which most peers of `model` make an error."""
        spans, sources = self._spans, self._source_by_position
        shares = np.nan_to_num(self._peer_errors.compute_peer_mean(model))
        shares = shares * self._is_tested[sources]
        positions = np.flatnonzero(shares >= 1 - THRESHOLDS.peer_quantile)
        is_start = np.diff(positions, prepend=-2) > 1
        is_start |= np.diff(sources[positions], prepend=-1) > 0
        starts, ends = positions[is_start], positions[np.roll(is_start, -1)]
        source = sources[starts]
        overlap_counts = np.searchsorted(np.sort(spans.starts[model]), ends, side="right")
        overlap_counts -= np.searchsorted(np.sort(spans.ends[model]), starts)
        peak_shares = np.maximum.reduceat(shares[positions], np.flatnonzero(is_start))
        peer_counts = self._peer_counts.compute_peer_mean(model)[source]
        difficulty = np.c_[peak_shares, np.log1p(np.maximum(peer_counts - peak_shares, 0))]
        is_remainder_exact = self._error_counts[model][source] == overlap_counts
        return _HardSpans(source, overlap_counts == 0, is_remainder_exact, difficulty)


def run_exact_match_tests(inputs: DetectorInput) -> Iterator[TestResult]:
    peers = inputs.context.peers
    if peers.error_spans is None:
        return
    detector = _ExactMatchDetector(inputs, peers.error_spans)
    results = {model: detector.test_model(model) for model in inputs.models}
    for model in inputs.tested_models:
        result = results[model]
        rates_by_family = (
            [results[peer].rate or 0 for peer in family if peer in results]
            for family in peers.get_peer_families(model)
        )
        peer_rate = get_baseline_value([float(np.mean(r)) for r in rates_by_family if r])
        yield result._replace(baseline_rate=peer_rate) if result.n else result


def _test_hard_spans(
    spans: _HardSpans, is_missing: Mask, clusters: Integers, alpha: float
) -> tuple[float, float | None]:
    """Return the p-value of null hypothesis 1, and the minimum detectable share of clips."""
    # A span without an output counts against a positive finding in both groups. It already counts
    # as incorrect in an exact clip, and is added as correct in an inexact clip.
    missing_indices = np.flatnonzero(is_missing[spans.source])
    indices = np.concatenate([np.arange(len(spans.source)), missing_indices])
    is_correct = np.concatenate([spans.is_correct, np.ones(len(missing_indices), bool)])
    is_exact = np.concatenate([spans.is_remainder_exact, np.zeros(len(missing_indices), bool)])
    log_ratio = float(np.log(THRESHOLDS.exact_match_odds_ratio))
    span_clusters = clusters[spans.source[indices]]
    test = compare_odds(is_correct, is_exact, spans.difficulty[indices], span_clusters, log_ratio)
    if test is None:
        return 1, None
    # The expected contingency table of group by outcome, for each share of memorized clips.
    observed_table = np.bincount(2 * is_exact + is_correct, minlength=4)
    tables = np.outer(1 - _MEMORIZED_SHARES, observed_table + 0.5)
    tables[:, 3] += _MEMORIZED_SHARES * len(spans.source)
    z = compute_table_z(tables, log_ratio) / np.sqrt(test.design_effect)
    detectable_shares = _MEMORIZED_SHARES[z >= special.ndtri(1 - alpha) + special.ndtri(POWER)]
    return test.p, float(detectable_shares[0]) if len(detectable_shares) else None


def _test_error_counts(counts: Integers, clusters: Integers) -> float:
    """Return the p-value of null hypothesis 2. In `counts`, a missing output is one error."""
    exact, single, multiple = np.bincount(np.minimum(counts, 2), minlength=3).tolist()
    inexact, prior = single + multiple, THRESHOLDS.exact_match_prior_clips // 2
    p = compute_fisher_p(exact, inexact, single + prior, multiple + prior)
    if exact and inexact >= THRESHOLDS.min_cases:  # the difference must also hold across `clusters`
        ones = np.ones(len(counts))
        exact_term = RateTerm(1, clusters, ones * (counts == 0), ones)
        single_term = RateTerm(-1, clusters, ones * (counts == 1), ones * (counts > 0))
        difference = compute_difference([exact_term, single_term], "proportion")
        if difference.value > 0:
            return max(p, difference.p / 2)
    return p
