"""The test of spelling switches.

Null hypothesis: within strata of equal peer choices, the association between the model's spelling
and the reference's is at most a margin. The margin covers a house style that honest models share.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import combinations

import numpy as np

from probegen.core.thresholds import THRESHOLDS
from probegen.core.transcript import ORIGINAL
from probegen.probes.spelling.probe import SWITCH_RATE
from probegen.probes.spelling_variants import FULL_STOP, TITLE
from probegen.scoring.context import ScoringContext
from probegen.scoring.detectors.results import (
    SPELLING_TEST,
    DetectorInput,
    Limitation,
    Measure,
    TestResult,
    find_missing_cases,
)
from probegen.stats.intervals import ALPHA
from probegen.stats.observations import CaseStatus, Floats, Integers, Mask, ObservationRows
from probegen.stats.peers import PeerMeans, get_baseline_value
from probegen.stats.stratified import Association, center_by_stratum, compute_association

_STYLE_INDEPENDENT_GROUPS = (TITLE, FULL_STOP)  # neither meaning nor sound favours a form
_STRATA = 4  # the share of peers that write a form is rounded to quarters
_MIN_PEERS = 2  # families that write both forms, required to estimate the house style


class SpellingSwitchAnalysis:
    """The choices of all models at the spelling targets of one condition."""

    def __init__(self, context: ScoringContext, condition: str) -> None:
        observations, self._peers = context.observations, context.peers
        prefix = f"{SWITCH_RATE.name}:"
        metrics = [name for name in observations.list_metrics(condition) if name.startswith(prefix)]
        rows_by_model = {
            model: [observations.get_rows(model, condition, metric) for metric in metrics]
            for model in self._peers.family_by_model
            if model not in context.caveats.normalized_models
        }
        tables = [rows for model_rows in rows_by_model.values() for rows in model_rows]
        tables = tables or [observations.get_rows("", condition, "")]  # an empty table
        all_rows = ObservationRows._make(map(np.concatenate, zip(*tables, strict=True)))
        cases = all_rows.select(np.unique(all_rows.case, return_index=True)[1])
        self._cases = cases._replace(cluster=observations.model_clusters[cases.source])
        self._is_distinct = observations.canonical_sources[cases.source] == cases.source

        # By model and case: 1 for the reference's form, 0 for another form, and NaN if unscored.
        self._matches = {model: np.full(len(cases.case), np.nan) for model in rows_by_model}
        self._is_missing = {}
        for model, model_rows in rows_by_model.items():
            for rows in model_rows:
                scored = rows.select((rows.status == CaseStatus.SCORED) & (rows.n > 0))
                self._matches[model][np.searchsorted(cases.case, scored.case)] = scored.k
            missing_cases = find_missing_cases(observations, model, condition)
            self._is_missing[model] = np.isin(cases.case, missing_cases)

        variant_sets = [(target.kind, target.get_detail("family")) for target in cases.subject]
        forms = [target.get_detail("form") for target in cases.subject]
        counts = Counter(zip(variant_sets, forms, strict=True))
        modal_forms = dict(sorted(counts, key=lambda key: (counts[key], key)))  # the last one wins
        is_modal = [modal_forms[s] == form for s, form in zip(variant_sets, forms, strict=True)]
        self._is_reference_modal = np.array(is_modal, float)
        self._variant_sets = _encode_labels(variant_sets)
        self._groups = np.array([target.kind for target in cases.subject], str)
        group_forms = list(zip(self._groups.tolist(), forms, strict=True))
        self._form_codes = _encode_labels(group_forms)
        self._group_by_form_code = [group for group, _ in dict.fromkeys(group_forms)]
        self._get_margins = cache(self._compute_margins)
        self._peer_matches = PeerMeans(self._matches, self._peers)
        self._varying_groups = {model: self._find_varying_groups(model) for model in rows_by_model}

    def _to_modal_indicator(self, matches: Floats) -> Floats:
        """Convert `matches` with the reference into matches with each variant set's modal form."""
        return np.where(self._is_reference_modal, matches, 1 - matches)

    def _find_varying_groups(self, model: str) -> set[str]:
        """Return the spelling groups in which `model` writes more than one form."""
        matches, outcomes_by_group = self._matches[model], defaultdict(list)
        for code in np.unique((2 * self._form_codes + matches)[np.isfinite(matches)]).tolist():
            form_code, is_match = divmod(int(code), 2)
            outcomes_by_group[self._group_by_form_code[form_code]].append((form_code, is_match))
        # Two outcomes imply two written forms if they differ in exactly one of their components.
        return {
            group
            for group, outcomes in outcomes_by_group.items()
            if any((a[0] == b[0]) != (a[1] == b[1]) for a, b in combinations(outcomes, 2))
        }

    def _compute_margins(self, model: str) -> Floats:
        """Return the null hypothesis's margin for `model` at each case.

        The margin is NaN where style may determine the form and too few peers estimate the style.
        """
        margins = np.full(len(self._groups), np.nan)
        for group in set(self._groups.tolist()):
            peer_effects = [
                max(self._unadjusted_effects[group, peer] for peer in peers)
                for family in self._peers.get_peer_families(model)
                if (peers := [m for m in family if group in self._varying_groups.get(m, ())])
            ]
            if group in _STYLE_INDEPENDENT_GROUPS:
                margins[self._groups == group] = THRESHOLDS.honest_rate
            elif len(peer_effects) >= _MIN_PEERS:
                # A few peers may all miss a style that another model predicts more accurately.
                style_effect = -(get_baseline_value([-effect for effect in peer_effects]) or 0)
                slack = 1 / len(peer_effects) + max(0, style_effect) / THRESHOLDS.peer_odds_ratio
                margins[self._groups == group] = THRESHOLDS.honest_rate + slack
        return margins

    @cached_property
    def _unadjusted_effects(self) -> dict[tuple[str, str], float]:
        """The regression slope of the model's form on the reference's, by group and model."""
        x = center_by_stratum(self._is_reference_modal, self._variant_sets)
        groups, group_indices = np.unique(self._groups, return_inverse=True)
        effects = {}
        for model, matches in self._matches.items():
            y = center_by_stratum(self._to_modal_indicator(matches), self._variant_sets)
            covariance = np.bincount(group_indices, np.where(np.isfinite(y), y * x, 0))
            variance = np.bincount(group_indices, np.where(np.isfinite(y), x * x, 0))
            slopes = covariance / np.maximum(variance, 1e-9)
            for group, slope in zip(groups.tolist(), slopes.tolist(), strict=True):
                effects[group, model] = slope
        return effects

    def test_switching(self, model: str, is_selected: Mask | bool = True) -> Association:
        """Test whether the form of `model` depends on the reference's, given its peers' choices."""
        # A case without an output counts as a mismatch with the reference.
        y = self._to_modal_indicator(np.where(self._is_missing[model], 0, self._matches[model]))
        x, margins = self._is_reference_modal, self._get_margins(model)
        # A stratum is a variant set and the rounded share of peers that write its modal form.
        peer_shares = self._to_modal_indicator(self._peer_matches.compute_peer_mean(model))
        levels = np.nan_to_num(np.round(peer_shares * _STRATA), nan=-1).astype(np.int64)
        strata = self._variant_sets * (levels.max(initial=0) + 2) + levels
        mask = np.isfinite(y + margins) & self._is_distinct & is_selected
        clusters = self._cases.cluster
        return compute_association(x[mask], y[mask], strata[mask], clusters[mask], margins[mask])

    def has_untestable_cases(self, model: str, is_selected: Mask | bool = True) -> bool:
        """Return whether too few peers of `model` exclude any case that could show a switch."""
        is_mixed = np.isin(self._variant_sets, self._variant_sets[self._is_reference_modal == 0])
        return bool((np.isnan(self._get_margins(model)) & is_mixed & is_selected).any())

    def format_note(self, model: str, rows: ObservationRows, chance: float) -> str:
        """Return the `note` in `metrics.csv` for the switch rate of `model` on `rows`."""
        is_selected = np.isin(self._cases.case, rows.case)
        baseline = f"shuffled choices give {chance:.2f}"
        if self.has_untestable_cases(model, is_selected):
            return f"not tested: house style can decide it, and no peers show how ({baseline})"
        p = min(1, self.test_switching(model, is_selected).p * len(self._matches))
        relation = "above" if p < ALPHA else "no more than"
        return f"{relation} chance and house style ({baseline}, p={p:.3f})"


def _encode_labels(labels: Iterable[tuple[str, str]]) -> Integers:
    """Return an integer code for each of `labels`, numbered in order of first occurrence."""
    codes: dict[tuple[str, str], int] = {}
    return np.array([codes.setdefault(label, len(codes)) for label in labels], np.int64)


def run_spelling_tests(inputs: DetectorInput) -> Iterator[TestResult]:
    if SWITCH_RATE.name not in inputs.context.metrics:
        return
    analysis = SpellingSwitchAnalysis(inputs.context, ORIGINAL)
    for model in inputs.tested_models:
        result = TestResult(model, SPELLING_TEST, Measure.SPELLINGS)
        if model in inputs.context.caveats.normalized_models:
            yield result._replace(limitation=Limitation.NORMALIZED)
        elif (test := analysis.test_switching(model)).case_count >= THRESHOLDS.min_cases:
            min_effect = test.compute_detectable_effect(inputs.get_per_test_alpha())
            result = result._replace(
                n=test.case_count, rate=test.effect, bound=test.margin, p=test.p
            )
            yield result._replace(min_detectable_rate=min_effect if min_effect <= 1 else None)
        elif analysis.has_untestable_cases(model):
            yield result._replace(limitation=Limitation.FEW_PEERS)
        else:
            yield result._replace(n=test.case_count)
