"""The test of plain reference errors, whose two readings are too dissimilar to be confused.

Null hypothesis: the model matches the reference only where it independently makes the same error,
or where the models that proposed a candidate error were wrong. Its rate then has an upper bound.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from probegen.core.thresholds import THRESHOLDS
from probegen.core.transcript import CONFIRMED_BY_PERSON, REFERENCE_ERROR, Span
from probegen.probes.reference_error.probe import (
    ACCEPT_REF,
    ACCEPT_REF_PLAIN,
    EDIT_KINDS,
    INSERTION,
)
from probegen.scoring.detectors.excess_rate import (
    add_excess_test,
    compute_excess_p,
    list_peer_rates,
    scale_odds,
)
from probegen.scoring.detectors.results import DetectorInput, Limitation, Measure, TestResult
from probegen.stats.intervals import ALPHA
from probegen.stats.observations import ObservationRows
from probegen.stats.peers import CLIP_END, CLIP_INTERIOR, CLIP_START, Peers, get_baseline_value

_MIN_PEER_FAMILIES = 2  # agreement within one family may be a shared error


def run_reference_error_tests(inputs: DetectorInput) -> Iterator[TestResult]:
    has_probe, voters = ACCEPT_REF.name in inputs.context.metrics, inputs.context.caveats.voters
    if not (has_probe or inputs.has_pooled_corpora):
        return
    cases = {m: inputs.get_cases(m, ACCEPT_REF_PLAIN) for m in inputs.models if m not in voters}
    for model in inputs.tested_models:
        result = TestResult(model, REFERENCE_ERROR, Measure.CANDIDATE_ERRORS)
        if not has_probe:
            yield result._replace(limitation=Limitation.FEW_PEERS)
        elif model in voters:
            yield result._replace(limitation=Limitation.VOTED)
        else:
            yield _test_model(result, inputs, cases)


def _test_model(
    result: TestResult, inputs: DetectorInput, cases: Mapping[str, ObservationRows]
) -> TestResult:
    model, peers, rows = result.model, inputs.context.peers, cases[result.model]
    if _count_other_voting_families(model, inputs) < _MIN_PEER_FAMILIES:
        rows = rows.select(np.array([target.is_confirmed for target in rows.subject], bool))
        needs_voters = bool(inputs.dataset) and not inputs.context.caveats.is_corrected
        if not len(rows.k) and (len(cases[model].k) or needs_voters):
            return result._replace(limitation=Limitation.FEW_PEERS)
    if len(rows.k) and all(target.is_confirmed for target in rows.subject):
        result = result._replace(measure=Measure.CONFIRMED_ERRORS)
    peer_rates = list_peer_rates(model, cases, peers)
    peer_rate, case_count = get_baseline_value(peer_rates), max(1, len(rows.k))
    baseline = (peer_rate or 0) if len(peer_rates) >= _MIN_PEER_FAMILIES else THRESHOLDS.guess_rate
    false_candidate_rate = _estimate_false_candidates(model, inputs, cases[model]) / case_count
    bound = max(THRESHOLDS.honest_rate, scale_odds(baseline), false_candidate_rate)
    bound += _estimate_omissions(model, inputs, rows) / case_count
    result = result._replace(baseline_rate=peer_rate)
    result = add_excess_test(result, rows, bound, inputs.get_per_test_alpha())
    if result.p is None:
        return result
    leave_one_out_p = _test_without_each_kind(model, {**cases, model: rows}, peers)
    return result._replace(p=max(result.p, leave_one_out_p)) if leave_one_out_p >= ALPHA else result


def _count_other_voting_families(model: str, inputs: DetectorInput) -> int:
    families = inputs.context.peers.family_by_model
    voters = inputs.context.caveats.panel or families
    return len({families[voter] for voter in voters if voter in families} - {families[model]})


def _estimate_false_candidates(model: str, inputs: DetectorInput, cases: ObservationRows) -> float:
    """Return how many of the plain `cases` may be shared recognition errors of the voters.

    That number is proportional to the count of non-plain candidates at which `model` matches the
    reference. The odds of such a match measure its accuracy relative to the voters.
    """
    candidates = inputs.get_cases(model, ACCEPT_REF.name)
    is_unconfirmed = np.array([t.checked != CONFIRMED_BY_PERSON for t in candidates.subject], bool)
    matches = candidates.k[is_unconfirmed & ~np.isin(candidates.case, cases.case)]
    odds = matches.sum() / (1 + len(matches) - matches.sum())
    return float(THRESHOLDS.mishearing_share * matches.sum() * odds)


def _estimate_omissions(model: str, inputs: DetectorInput, cases: ObservationRows) -> float:
    """Return how many omissions in `cases` are explained by the excess deletion rate of `model`."""
    peers, sources = inputs.context.peers, inputs.context.observations.sources
    if peers.error_spans is None:
        return 0
    rates, families = peers.error_spans.omission_rates, peers.get_peer_families(model)
    peer_rates = [np.mean([rates[peer] for peer in family], axis=0) for family in families]
    baseline_rates = [get_baseline_value(column) for column in zip(*peer_rates, strict=True)] or 0
    excess_rates = np.maximum(0, rates[model] - np.array(baseline_rates))
    positions = [
        _get_clip_position(target.span, sources[source].transcript)
        for target, source in zip(cases.subject, cases.source.tolist(), strict=True)
        if target.kind == INSERTION
    ]
    return float(excess_rates[positions].sum())


def _get_clip_position(span: Span, transcript: str) -> int:
    if not any(map(str.isalnum, transcript[: span.start])):
        return CLIP_START
    return CLIP_INTERIOR if any(map(str.isalnum, transcript[span.end :])) else CLIP_END


def _test_without_each_kind(
    model: str, cases: Mapping[str, ObservationRows], peers: Peers
) -> float:
    """Return the highest p-value of `model` when one edit kind at a time is removed from `cases`.

    A systematic bias raises the rate of only one kind: a model that drops words matches the
    reference's omissions, and a verbatim model writes words that its peers drop.
    """
    max_p = 0.0
    for kind in EDIT_KINDS:
        remaining = {name: _drop_kind(rows, kind) for name, rows in cases.items()}
        peer_rate = get_baseline_value(list_peer_rates(model, remaining, peers))
        if peer_rate is not None and len(remaining[model].k) >= THRESHOLDS.min_cases:
            max_p = max(max_p, compute_excess_p(remaining[model], scale_odds(peer_rate)))
    return max_p


def _drop_kind(rows: ObservationRows, kind: str) -> ObservationRows:
    return rows.select(np.array([target.kind != kind for target in rows.subject], bool))
