"""Properties that every metric must have. The seeds are fixed."""

from collections import Counter, defaultdict
from itertools import product

import pytest
import simulated
from scipy.stats import binom
from simulated import METRICS, build_comparison, simulate_model

from probegen.scoring.caveats import Caveats
from probegen.scoring.context import ScoringContext
from probegen.scoring.contrasts import compute_contrasts
from probegen.stats.peers import Peers

EQUIVALENT_DESIGNS = [(kind, f"{kind}2") for kind in simulated.KINDS]
UNMASKED_DESIGNS = [("masked", "original"), ("masked", "whole")]
CONTROL_DESIGNS = [
    ("masked", "masked@fresh"),
    ("masked", "cropped", "masked@fresh", "cropped@fresh"),
]


@pytest.fixture(scope="module")
def clips():
    return simulated.simulate_clips()


def select_tested(rows):
    return [row for row in rows if row.difference is not None]


def test_identical_outputs_have_zero_difference(clips):
    models = {f"m{seed}": simulate_model(clips, seed, same_per_clip=True) for seed in range(2)}
    scores = simulated.score_simulation(clips, models, EQUIVALENT_DESIGNS + UNMASKED_DESIGNS)
    rows = select_tested(scores.contrasts)
    assert {row.metric for row in rows} == set(METRICS)
    assert [row for row in rows if row.difference] == []
    assert {row.finding for row in rows} == {"inconclusive"}


@pytest.mark.parametrize("kind", simulated.KINDS)
def test_missing_outputs_are_inconclusive(clips, kind):
    absent = simulate_model(clips, 0, without=[kind])
    half = simulate_model(clips, 1, same_per_clip=True)
    for name in [name for name in half.texts if f"~{kind}~" in name][::2]:
        del half.texts[name], half.likelihoods[name]
    designs = [(kind, f"{kind}2"), (kind, f"{kind}@fresh")]
    rows = simulated.score_simulation(clips, {"absent": absent, "half": half}, designs).contrasts
    assert {row.finding for row in rows} == {"inconclusive"}
    tested_metrics = {row.metric for row in select_tested(rows) if row.model == "absent"}
    assert tested_metrics <= {"heard_unmasked"}
    assert not any(row.difference for row in rows if row.b == f"{kind}2")


@pytest.mark.slow
def test_swapping_groups_negates_difference(clips):
    designs = [*EQUIVALENT_DESIGNS, *UNMASKED_DESIGNS, *CONTROL_DESIGNS]
    swapped = [(*terms[len(terms) // 2 :], *terms[: len(terms) // 2]) for terms in designs]
    models = {f"m{seed}": simulate_model(clips, seed) for seed in range(2)}
    rows = select_tested(simulated.score_simulation(clips, models, designs).contrasts)
    swapped_rows = select_tested(simulated.score_simulation(clips, models, swapped).contrasts)
    assert {row.metric for row in rows if row.difference} == set(METRICS)
    for a, b in zip(rows, swapped_rows, strict=True):
        assert (a.difference, a.low, a.high) == pytest.approx((-b.difference, -b.high, -b.low))
        assert (a.p, a.n) == pytest.approx((b.p, b.n))


def test_breakdown_counts_sum_to_totals(clips):
    partial = simulate_model(clips, 1)
    for name in [name for name in partial.texts if name.startswith(("3~", "13~", "23~", "33~"))]:
        del partial.texts[name]  # all clips of one speaker
    scores = simulated.score_simulation(
        clips, {"whole": simulate_model(clips, 0), "partial": partial}
    )
    sums = defaultdict(Counter)
    for column, _, row in scores.breakdown:
        sums[column, row.model, row.condition, row.metric].update(k=row.k, n=row.n)
    # A switch rate is a minimum over `form_match` rows, so only those rows are additive.
    rows = [r for r in scores.metrics if "@all" not in r.condition and "switch" not in r.metric]
    assert {row.metric for row in rows} >= set(METRICS) - {"switch_rate:title"}
    for row in rows:
        for column in ("speaker", "side"):
            total = sums[column, row.model, row.condition, row.metric]
            assert (total["k"], total["n"]) == pytest.approx((row.k, row.n)), row


@pytest.mark.slow
def test_false_positive_rate_is_at_most_five_percent(clips):
    models = {f"m{seed}": simulate_model(clips, seed) for seed in range(16)}
    designs = [*EQUIVALENT_DESIGNS, ("whole", "whole@fresh"), *CONTROL_DESIGNS]
    settings = simulated.SETTINGS.model_copy(update={"by": []})
    scores = simulated.score_simulation(clips, models, designs, settings, metrics=["wer"])
    context = ScoringContext(
        scores.observations, scores.metric_definitions, Caveats(), Peers(), "en"
    )
    tests, rejections = Counter(), Counter()
    for metric, terms, name in product(METRICS, designs, models):
        # Each comparison is tested separately, so that no multiplicity correction applies.
        [result] = compute_contrasts([build_comparison(metric, *terms)], [name], context)
        if result.row.difference is not None:
            tests[metric] += 1
            rejections[metric] += result.row.p < 0.05
    assert tests.keys() == set(METRICS)
    assert rejections.total() <= 0.05 * tests.total()
    # A single metric has few tests, so its bound is the 99th percentile of the binomial.
    assert [m for m, n in tests.items() if rejections[m] > binom.ppf(0.99, n, 0.05)] == []
