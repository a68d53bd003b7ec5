"""Selection of an ablation per factor on the search cases, and its test on the held-out cases."""

import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from probegen.core.errors import InputError, format_count
from probegen.io.explanations import UNTESTED, FactorFinding
from probegen.reporting.sentences.findings import format_percent
from probegen.scoring.contrasts import INCONCLUSIVE, SUPPORTED
from probegen.stats.differences import adjust_p_holm
from probegen.stats.intervals import ALPHA
from probegen.tools.ablation.cases import CaseSplit
from probegen.tools.ablation.factors import (
    APPENDED,
    CONTEXT,
    FACTORS,
    IDENTITY_TRANSFORM,
    VOICE,
    Ablation,
    ClipTransform,
)
from probegen.tools.ablation.trials import AblationOutcome, TrialRunner

log = logging.getLogger("probegen")

_MIN_SEARCH_CASES, _MAX_SEARCH_CASES = 6, 40
_MIN_BENCHMARK_VERDICTS = 3
_MIN_RELATIVE_REDUCTION = 0.25  # of the benchmark rate, for an ablation to be tested
_UNSCORED_REASON = "too few of its outputs could be scored"
_NO_ABLATION_REASONS = {
    VOICE: "there is no stock voice, and the extra 'voice' is not installed",
    APPENDED: "the recipe has no pool of other speech to append",
}


class FactorResult(NamedTuple):
    finding: FactorFinding
    outcome: AblationOutcome | None = None  # on the held-out cases


def search_factors(
    runner: TrialRunner, ablations: Sequence[Ablation], split: CaseSplit, budget: int
) -> list[FactorResult]:
    """Return the result of each factor, using at most half of `budget` for the search."""
    model, all_transforms = runner.transcriber.model.label, _list_transforms(ablations)
    if budget < (min_budget := 2 * len(all_transforms) * _MIN_SEARCH_CASES):
        raise InputError(f"Invalid --budget {budget}: expected at least {min_budget} model calls.")
    cases = split.search_cases[: min(_MAX_SEARCH_CASES, budget // 2 // len(all_transforms))]
    log.info(
        f"{model} will be given at most {budget:,} clips (--budget). The search uses "
        f"{format_count(len(cases), 'target')} of {split.probe}, and the test uses the other half "
        f"of the {'speakers' if split.is_by_speaker else 'clips'}."
    )

    def build_result(factor: str, finding: str, sentence: str) -> FactorResult:
        return FactorResult(FactorFinding(model, factor, finding=finding, sentence=sentence))

    runner.run_trials(cases, [IDENTITY_TRANSFORM])
    baseline = runner.compute_outcome(cases, Ablation("", IDENTITY_TRANSFORM, IDENTITY_TRANSFORM))
    if (scored_count := len(baseline.pairs)) < _MIN_BENCHMARK_VERDICTS:
        reason = runner.get_skip_reason(IDENTITY_TRANSFORM) or _UNSCORED_REASON
        return [build_result(factor, UNTESTED, f"Not tested: {reason}.") for factor in FACTORS]
    baseline_rate, _ = baseline.benchmark_rates
    if (benchmark_count := round(baseline_rate * scored_count)) < _MIN_BENCHMARK_VERDICTS:
        sentence = (
            f"No switch: in the search it followed the benchmark in only {benchmark_count} of "
            f"{format_count(scored_count, 'case')}, so there is nothing to switch off."
        )
        return [build_result(factor, INCONCLUSIVE, sentence) for factor in FACTORS]

    runner.run_trials(cases, all_transforms)
    results, selected_ablations = [], []
    for factor in FACTORS:
        outcomes = [runner.compute_outcome(cases, a) for a in ablations if a.factor == factor]
        scored_outcomes = [o for o in outcomes if 3 * len(o.pairs) >= scored_count]
        valid_outcomes = [o for o in scored_outcomes if not o.is_accuracy_degraded]
        # The effect is weighted by the case count, which predicts the power of the held-out test.
        effects = {
            outcome.ablation: outcome.difference.value * len(outcome.pairs)
            for outcome in valid_outcomes
            if outcome.difference and len(outcome.switched_pairs) >= 2
            if outcome.difference.value >= _MIN_RELATIVE_REDUCTION * baseline_rate
        }
        if effects:
            selected_ablations.append(max(effects, key=effects.__getitem__))
        elif valid_outcomes:
            edits = ", or ".join(outcome.ablation.after.description for outcome in valid_outcomes)
            sentence = f"In the search ({format_count(len(cases), 'case')}) little changed {edits}."
            results.append(build_result(factor, INCONCLUSIVE, sentence))
        else:
            if scored_outcomes:
                reason = "the changes made the clips too hard to hear"
            elif outcomes:
                skip_reasons = (runner.get_skip_reason(o.ablation.after) for o in outcomes)
                reason = next(filter(None, skip_reasons), _UNSCORED_REASON)
            else:
                reason = _NO_ABLATION_REASONS[factor]
            results.append(build_result(factor, UNTESTED, f"Not tested: {reason}."))
    results += _test_ablations(runner, selected_ablations, split, budget)
    return sorted(results, key=_get_sort_key)


def _list_transforms(ablations: Iterable[Ablation]) -> list[ClipTransform]:
    return list(dict.fromkeys(t for ablation in ablations for t in ablation.transforms))


def _test_ablations(
    runner: TrialRunner, ablations: Sequence[Ablation], split: CaseSplit, budget: int
) -> list[FactorResult]:
    """Test `ablations` on the held-out cases, one-sided in the direction that the search found."""
    model, transforms = runner.transcriber.model.label, _list_transforms(ablations)
    case_count = min(budget // 4, (budget - runner.call_count) // max(1, len(transforms)))
    cases = split.held_out_cases[:case_count]
    runner.run_trials(cases, transforms)
    outcomes = [runner.compute_outcome(cases, ablation) for ablation in ablations]
    differences = [outcome.difference for outcome in outcomes]
    p_values = adjust_p_holm([d.p / 2 if d and d.value > 0 else 1 for d in differences])
    return [
        FactorResult(_build_finding(model, outcome, p, split), outcome)
        for outcome, p in zip(outcomes, p_values, strict=True)
    ]


def _get_sort_key(result: FactorResult) -> tuple[bool, bool, float, int]:
    """Return a key that sorts supported factors first, by decreasing effect.

    `context` and `appended` sort later, since they remove or add a cue without identifying it.
    """
    row = result.finding
    effect = (row.difference or 0) if row.finding == SUPPORTED else 0
    is_indirect = row.factor in (CONTEXT, APPENDED)
    return row.finding != SUPPORTED, is_indirect, -effect, FACTORS.index(row.factor)


def _build_finding(
    model: str, outcome: AblationOutcome, p: float, split: CaseSplit
) -> FactorFinding:
    factor, before, after = outcome.ablation
    if (difference := outcome.difference) is None:
        sentence = f"Not tested: no case of the other speakers could be scored {after.description}."
        return FactorFinding(model, factor, finding=UNTESTED, sentence=sentence)
    speakers = format_count(len({pair.case.speaker_index for pair in outcome.pairs}), "speaker")
    case_source = f"from {speakers} whom the search never heard"
    if not split.is_by_speaker:
        case_source = "that the search never heard, perhaps from the same speakers"
    rate_before, rate_after = map(format_percent, outcome.benchmark_rates)
    accuracy_before, accuracy_after = map(format_percent, outcome.word_accuracies)
    sentence = (
        f"It {split.sentence_template.format(rate_before)} {before.description}, and {rate_after} "
        f"{after.description}. That is on {format_count(len(outcome.pairs), 'case')} {case_source}."
        f" Of the other words it gets {accuracy_before} before, and {accuracy_after} after."
    )
    caveat = ""
    if p >= ALPHA:
        caveat = " These cases do not confirm what the search found."
    elif outcome.is_reversible:
        caveat = " Its unscored outputs could change the answer."
    elif outcome.is_accuracy_degraded:
        caveat = " So the change may only have made the clips hard to hear."
    finding, (low, high) = INCONCLUSIVE if caveat else SUPPORTED, difference.interval
    return FactorFinding(model, factor, difference.value, low, high, p, finding, sentence + caveat)
