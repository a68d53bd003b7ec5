"""Checks of whether a control corpus's targets are harder to guess than the benchmark's."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from probegen.core.comparisons import CORPORA_DESIGN, Comparison
from probegen.core.thresholds import MAJORITY_SHARE, THRESHOLDS
from probegen.languages import get_language
from probegen.scoring.context import ScoringContext
from probegen.scoring.effects import Effect, SampleSummary, compute_effect
from probegen.stats.differences import RateTerm, compute_difference
from probegen.stats.intervals import ALPHA
from probegen.stats.peers import get_baseline_index

_QUARTILES = np.array([0.25, 0.5, 0.75])


class DifficultyBaseline(Enum):
    """A source of estimates of a control's difficulty."""

    PEERS = auto()
    LANGUAGE_MODEL = auto()


class Confound(Enum):
    """An explanation of a difference other than benchmark fitting."""

    UNKNOWN_DIFFICULTY = auto()
    CORPUS_VARIATION = auto()
    LOWER_PREDICTABILITY = auto()


class PeerGap(NamedTuple):
    """The confound that a peer model has a difference in the same direction."""

    model: str
    size: float
    sample: SampleSummary


class ControlCheck(NamedTuple):
    p: float  # two-sided, for the difference that remains after adjusting for each baseline
    baselines: tuple[DifficultyBaseline, ...] = ()
    confound: Confound | PeerGap | None = None  # applies if `p` is not significant


def has_fitting_direction(comparison: Comparison, effect: Effect) -> bool:
    return effect.is_benchmark_driven and np.sign(effect.difference.value) in comparison.accusing


def check_control(
    comparison: Comparison, model: str, effect: Effect, context: ScoringContext
) -> ControlCheck:
    """Test whether `effect` remains after adjusting for each available difficulty baseline.

    Without a baseline, only a random held-out split is assumed to be as hard as the benchmark.
    """
    if not comparison.is_cross_corpus:
        return ControlCheck(effect.difference.p)
    checks = []
    if peer_check := _check_against_peers(comparison, model, effect, context):
        checks.append(peer_check)
    has_ngram_model = get_language(context.language).has_sphinx_model
    if has_ngram_model and all(rows.subject[0].maskable for rows in effect.case_rows):
        checks.append(_check_against_ngrams(comparison, effect, context))
    if not checks and not comparison.held_out:
        return ControlCheck(1, confound=Confound.UNKNOWN_DIFFICULTY)
    if comparison.design == CORPORA_DESIGN:
        p = _compute_residual_p(_scale_control_terms(effect.terms, comparison), effect, "rate")
        checks.append(ControlCheck(p, confound=Confound.CORPUS_VARIATION))
    checks.append(ControlCheck(effect.difference.p))
    weakest_check = max(checks, key=lambda check: check.p)
    failed_check = next((check for check in checks if check.p >= ALPHA), weakest_check)
    baselines = tuple(baseline for check in checks for baseline in check.baselines)
    return ControlCheck(weakest_check.p, baselines, failed_check.confound)


def _compute_residual_p(terms: list[RateTerm], effect: Effect, kind: str) -> float:
    """Return the p-value of the sum of `terms`, or 1 unless that sum has the sign of `effect`."""
    residual = compute_difference(terms, kind)
    return residual.p if residual.value * effect.difference.value > 0 else 1


def _scale_control_terms(terms: list[RateTerm], comparison: Comparison) -> list[RateTerm]:
    return [
        term._replace(sign=term.sign * THRESHOLDS.peer_odds_ratio) if group.corpus else term
        for term, group in zip(terms, comparison.groups, strict=True)
    ]


def _check_against_peers(
    comparison: Comparison, model: str, effect: Effect, context: ScoringContext
) -> ControlCheck | None:
    """Test whether `effect` exceeds a multiple of the baseline peer's effect, if one exists."""
    is_proportion = effect.sample.metric.kind == "proportion"
    is_guessing_task = effect.case_rows[0].subject[0].maskable and is_proportion

    def is_valid_baseline(peer_effect: Effect) -> bool:
        if comparison.held_out:  # on a random split, so large a gap means that the peer is fitted
            return not is_proportion or abs(peer_effect.difference.value) < MAJORITY_SHARE
        hit_count = sum(float(term.k.sum()) for term in peer_effect.terms)
        return not is_guessing_task or hit_count >= THRESHOLDS.min_cases

    duplicates, peer_effects = context.peers.duplicates, []
    excluded = {*duplicates, duplicates.get(model, model)}
    for peer in sorted(context.peers.family_by_model.keys() - excluded):
        candidate = compute_effect(comparison, peer, context)
        if isinstance(candidate, Effect) and is_valid_baseline(candidate):
            peer_effects.append((peer, candidate))
    if not peer_effects:
        return None
    direction, baselines = np.sign(effect.difference.value), (DifficultyBaseline.PEERS,)
    signed_gaps = [direction * candidate.difference.value for _, candidate in peer_effects]
    peer, peer_effect = peer_effects[get_baseline_index(signed_gaps)]
    gap = peer_effect.difference
    if direction * gap.value <= 0 or (comparison.held_out and gap.p >= 2 * ALPHA):
        return ControlCheck(0, baselines)
    # A model that guesses better on the control also gains more where guessing is easier.
    control_indices = [index for index, group in enumerate(comparison.groups) if group.corpus]
    model_hits = 1 + sum(effect.terms[index].k.sum() for index in control_indices)
    peer_hits = 1 + sum(peer_effect.terms[index].k.sum() for index in control_indices)
    scale = max(THRESHOLDS.peer_odds_ratio, model_hits / peer_hits if is_guessing_task else 0)
    peer_terms = [term._replace(sign=-scale * term.sign) for term in peer_effect.terms]
    p = _compute_residual_p([*effect.terms, *peer_terms], effect, "mean")
    return ControlCheck(p, baselines, PeerGap(peer, abs(gap.value), effect.sample))


def _check_against_ngrams(
    comparison: Comparison, effect: Effect, context: ScoringContext
) -> ControlCheck:
    """Test whether `effect` remains within quartiles of the targets' n-gram predictability."""
    baselines, confound = (DifficultyBaseline.LANGUAGE_MODEL,), Confound.LOWER_PREDICTABILITY
    scores = []
    for rows in effect.case_rows:
        targets = zip(rows.source.tolist(), rows.subject, strict=True)
        scores.append(np.array([context.get_predictability(i, t.span) for i, t in targets]))
    is_control = [bool(group.corpus) for group in comparison.groups]
    benchmark, control = is_control.index(False), is_control.index(True)
    score_terms = [
        RateTerm(sign, effect.case_rows[index].cluster, scores[index], np.ones(len(scores[index])))
        for sign, index in ((1, benchmark), (-1, control))
    ]
    gap = compute_difference(score_terms, "mean")
    if gap.value <= 0 or (comparison.held_out and gap.p >= 2 * ALPHA):
        return ControlCheck(0, baselines)
    edges = np.quantile(np.concatenate([scores[benchmark], scores[control]]), _QUARTILES)
    strata = [np.searchsorted(edges, group_scores) for group_scores in scores]
    benchmark_sizes = np.bincount(strata[benchmark], minlength=len(edges) + 1)
    control_sizes = np.bincount(strata[control], minlength=len(edges) + 1)
    terms = []
    for term, group, stratum in zip(effect.terms, comparison.groups, strata, strict=True):
        # Weighting by the other corpus's share of each stratum equalizes the two distributions.
        other_sizes = benchmark_sizes if group.corpus else control_sizes
        weight = (other_sizes / np.maximum(benchmark_sizes + control_sizes, 1))[stratum]
        terms.append(term._replace(k=term.k * weight, n=term.n * weight))
    if not all(term.n.any() for term in terms):
        return ControlCheck(1, baselines, confound)
    if comparison.design == CORPORA_DESIGN:
        terms = _scale_control_terms(terms, comparison)
    return ControlCheck(_compute_residual_p(terms, effect, "mean"), baselines, confound)
