"""The test of silenced targets.

Null hypothesis: the model's odds of writing a silenced target are at most `peer_odds_ratio` times
the highest of three baselines: a typical peer, the model itself on a control, and `guess_rate`.
"""

from collections.abc import Iterator

import numpy as np

from probegen.core.thresholds import THRESHOLDS
from probegen.core.transcript import MASKED_NUMBER
from probegen.probes.masked.probe import MASKED_RECOVERY
from probegen.scoring.detectors.excess_rate import add_excess_test, list_peer_rates, scale_odds
from probegen.scoring.detectors.results import MASKED_TEST, DetectorInput, Measure, TestResult
from probegen.stats.observations import ObservationRows
from probegen.stats.peers import get_baseline_value


def run_masked_tests(inputs: DetectorInput) -> Iterator[TestResult]:
    if not (condition := inputs.masked_condition):
        return
    context, metric, alpha = inputs.context, MASKED_RECOVERY.name, inputs.get_per_test_alpha()
    all_cases = {model: inputs.get_cases(model, metric, condition) for model in inputs.models}
    guess_rates = {
        Measure.SILENCED_NUMBERS: THRESHOLDS.guess_rate,
        Measure.SILENCED_WORDS: THRESHOLDS.word_guess_rate,
    }
    for model in inputs.tested_models:
        results = []
        for measure, guess_rate in guess_rates.items():
            cases = {name: _select_targets(rows, measure) for name, rows in all_cases.items()}
            peer_rate = get_baseline_value(list_peer_rates(model, cases, context.peers))
            rows = _select_targets(context.observations.get_rows(model, condition, metric), measure)
            control_rows = rows.select(inputs.is_control[rows.source]).apply_weights()
            control_rate = control_rows.k.sum() / max(1, control_rows.n.sum())
            bound = scale_odds(max(guess_rate, peer_rate or 0, control_rate))
            result = TestResult(model, MASKED_TEST, measure, baseline_rate=peer_rate)
            results.append(add_excess_test(result, cases[model], bound, alpha))
        yield from [result for result in results if result.n] or results[:1]


def _select_targets(rows: ObservationRows, measure: Measure) -> ObservationRows:
    is_number = np.array([target.probe == MASKED_NUMBER for target in rows.subject], bool)
    return rows.select(is_number if measure == Measure.SILENCED_NUMBERS else ~is_number)
