"""Building the comparisons to test from a recipe's hypotheses, or from its conditions."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from probegen.core.comparisons import (
    CONTEXT_DESIGN,
    CONTROLLED_DESIGN,
    CORPORA_DESIGN,
    Comparison,
    ComparisonGroup,
    qualify_condition,
)
from probegen.core.transcript import ORIGINAL
from probegen.edits.base import Edit, select_masked_condition
from probegen.io.corpora.corpus import Corpus
from probegen.pipeline.recipe.conditions import Condition, get_control_name
from probegen.pipeline.recipe.expectations import Hypothesis, HypothesisResolver
from probegen.probes.masked.probe import MASKED_RECOVERY
from probegen.probes.reference_error.probe import ACCEPT_REF, ACCEPT_REF_PLAIN
from probegen.stats.metrics import Metric, get_metric
from probegen.synthesis.engine import FRESH_SPEAKER, SAME_SPEAKER


class ComparisonBuilder:
    def __init__(
        self,
        conditions: Mapping[str, Condition],
        benchmark: Corpus,
        controls: Mapping[str, Corpus],
        metrics: Mapping[str, Metric],
        model_labels: Sequence[str] = (),
    ) -> None:
        self._conditions, self._controls = conditions, controls
        self._metrics = metrics
        self._resolver = HypothesisResolver(
            {name: condition.sweep for name, condition in conditions.items()},
            {benchmark.name: "", **{name: name for name in controls}},
            model_labels,
            allows_other_models=True,  # the result directory may have their predictions
        )

    def iter_hypothesis_comparisons(
        self, hypothesis: Hypothesis, index: int
    ) -> Iterator[Comparison]:
        """Yield the comparisons of `hypothesis`. Those with a bound never indicate fitting."""
        for c in self._resolver.iter_comparisons(hypothesis, ("hypotheses", index)):
            if c.models or c.bound is not None:
                yield c
            else:
                yield self._build_comparison(
                    c.name, c.metric, c.a, c.b, list(c.groups), c.direction
                )

    def iter_default_comparisons(self, metrics: Sequence[str]) -> Iterator[Comparison]:
        """Compare each condition with its baselines, and with itself in each control corpus."""
        for name in self._conditions:
            baselines = [ComparisonGroup(-1, name, corpus) for corpus in self._controls]
            baselines += [ComparisonGroup(-1, baseline) for baseline in self._list_baselines(name)]
            for baseline, metric in product(baselines, metrics):
                b = qualify_condition(baseline.condition, baseline.corpus)
                title, groups = f"{name} differs from {b}", [ComparisonGroup(1, name), baseline]
                comparison = self._build_comparison(title, metric, name, b, groups, 0)
                yield comparison._replace(stated=False)

    def iter_controlled_comparisons(self, metrics: Sequence[str]) -> Iterator[Comparison]:
        """Yield the comparisons for findings: benchmark vs. control, and same vs. fresh voice."""
        chains = {
            name: condition.edits
            for name, condition in self._conditions.items()
            if not any(edit.is_intervention for edit in condition.edits)
        }
        candidates, masked = [], select_masked_condition(chains)
        for corpus, control in self._controls.items():
            metric = ACCEPT_REF.name if control.held_out else ACCEPT_REF_PLAIN
            candidates.append((metric, ORIGINAL, ComparisonGroup(-1, ORIGINAL, corpus)))
            if masked:
                baseline = ComparisonGroup(-1, masked, corpus)
                candidates.append((MASKED_RECOVERY.name, masked, baseline))
        for same, fresh in product(chains, chains):
            if _compare_voices(chains[same], chains[fresh]) > 0:
                is_masked = any(edit.is_masking for edit in chains[same])
                metric = MASKED_RECOVERY.name if is_masked else ACCEPT_REF.name
                candidates.append((metric, same, ComparisonGroup(-1, fresh)))
        for metric, a, baseline in candidates:
            if metric in metrics:
                b = qualify_condition(baseline.condition, baseline.corpus)
                groups = [ComparisonGroup(1, a), baseline]
                comparison = self._build_comparison(f"{a} > {b}", metric, a, b, groups, 1)
                yield comparison._replace(stated=False)

    def _list_baselines(self, name: str) -> list[str]:
        """Return the baselines of `name`: one edit fewer, the same voice and a random control."""
        if not (edits := self._conditions[name].edits):
            return []
        chains = {other: c.edits for other, c in self._conditions.items() if other != name}
        removal_order = sorted(range(len(edits)), key=lambda i: (edits[i].is_masking, -i))
        subchains = [edits[:i] + edits[i + 1 :] for i in removal_order]
        nearest = [other for subchain in subchains for other in chains if chains[other] == subchain]
        masking_chains = [(edit,) for edit in edits if edit.is_masking]
        nearest += [other for other, chain in chains.items() if chain in masking_chains]
        baselines = [nearest[0] if nearest else ORIGINAL]
        baselines += [other for other, chain in chains.items() if _compare_voices(chain, edits) > 0]
        if edits[-1].get_control_edit():
            baselines.append(get_control_name(name))
        return list(dict.fromkeys(baselines))

    def _build_comparison(
        self, name: str, metric: str, a: str, b: str, groups: list[ComparisonGroup], direction: int
    ) -> Comparison:
        design, sign = self._classify_design(groups)
        recites = bool(metric) and get_metric(metric, self._metrics).recites
        can_show_fitting = design == CONTROLLED_DESIGN and recites
        # Between arbitrary corpora, only these metrics have a check for equal predictability.
        if sign and (metric == ACCEPT_REF_PLAIN or metric.startswith(MASKED_RECOVERY.name)):
            can_show_fitting = True
        # A donor may come from the benchmark or from elsewhere, so its effect may have either sign.
        edits = [edit for group in groups for edit in self._conditions[group.condition].edits]
        is_donor_effect = len(groups) == 4 and any(edit.adds_speech for edit in edits)
        fitting_signs = ((1, -1) if is_donor_effect else (sign,)) if can_show_fitting else ()
        controls = [self._controls[group.corpus] for group in groups if group.corpus]
        is_held_out = bool(controls) and all(control.held_out for control in controls)
        comparison = Comparison(name, metric, a, b, tuple(groups), direction, design, fitting_signs)
        return comparison._replace(held_out=is_held_out)

    def _classify_design(self, groups: list[ComparisonGroup]) -> tuple[str, int]:
        """Return the design of `groups`, and the sign of a - b that indicates fitting, or 0."""
        side_length = len(groups) // 2
        chains = [self._conditions[group.condition].edits for group in groups]
        a_corpora = {group.corpus for group in groups[:side_length]}
        b_corpora = {group.corpus for group in groups[side_length:]}
        if a_corpora == b_corpora:
            is_benchmark_pair = side_length == 1 and a_corpora == {""}
            sign = _compare_voices(*chains) if is_benchmark_pair else 0
            return CONTROLLED_DESIGN if sign else CONTEXT_DESIGN, sign
        corpora = a_corpora | b_corpora
        is_benchmark_versus_control = len(a_corpora) == len(b_corpora) == 1 and "" in corpora
        if chains[:side_length] != chains[side_length:] or not is_benchmark_versus_control:
            return CORPORA_DESIGN, 0
        sign = 1 if a_corpora == {""} else -1
        if side_length == 1:
            is_held_out = self._controls[max(corpora)].held_out
            return CONTROLLED_DESIGN if is_held_out else CORPORA_DESIGN, sign
        # An effect is positive if its second condition is further from the benchmark's audio.
        first, second = chains[:2]
        if len(first) != len(second):
            return CONTROLLED_DESIGN, sign if len(second) > len(first) else -sign
        return CONTROLLED_DESIGN, sign * _compare_voices(first, second)


def _compare_voices(first: Sequence[Edit], second: Sequence[Edit]) -> int:
    """Return 1 if the chains differ only by a same and a fresh voice, -1 if reversed, else 0."""
    if not (first and second) or first[1:] != second[1:]:
        return 0
    roles = (first[0].voice_role, second[0].voice_role)
    if roles == (SAME_SPEAKER, FRESH_SPEAKER):
        return 1
    return -1 if roles == (FRESH_SPEAKER, SAME_SPEAKER) else 0
