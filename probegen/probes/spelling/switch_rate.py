"""The switch rate, which measures whether a model changes its spelling where the reference does."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from probegen.stats.metrics import Metric
from probegen.stats.observations import CaseStatus, Mask, ObservationRows

_RAREST_FORMS_LABEL = "of the rarer forms"
_PERMUTATION_COUNT = 1000


class SwitchRate(Metric):
    def select_subsets(self, rows: ObservationRows) -> dict[str, Mask]:
        return FormCounts(rows).select_subsets()

    def compute_chance_level(self, rows: ObservationRows) -> float:
        return FormCounts(rows).compute_chance_level()

    def format_note(self, rows: ObservationRows, value: float | None) -> str:
        if not (subsets := self.select_subsets(rows)):
            return "too rare: the references never write one word in both forms"
        if value is not None:
            return ""
        sizes = {form: rows.select(mask).apply_weights().n.sum() for form, mask in subsets.items()}
        summary = ", ".join(f"{size:.0f} {form}" for form, size in sizes.items())
        return f"too rare ({summary}): each form needs {self.min_cases} cases"


class FormCounts:
    """The verdict counts of one model on one spelling group."""

    def __init__(self, rows: ObservationRows) -> None:
        self._cases = [(t.get_detail("family"), t.get_detail("form")) for t in rows.subject]
        # By variant set and form: the counts of benchmark verdicts, decided cases and all cases.
        self.counts_by_variant_set: defaultdict[str, dict[str, list[int]]] = defaultdict(dict)
        scored_n = np.where(rows.status == CaseStatus.SCORED, rows.n, 0).tolist()
        for (set_name, form), k, n in zip(self._cases, rows.k.tolist(), scored_n, strict=True):
            counts = self.counts_by_variant_set[set_name].setdefault(form, [0, 0, 0])
            counts[:] = counts[0] + int(k), counts[1] + int(n), counts[2] + 1
        # A fixed preference could match references that always have "to day" and always "anyone".
        # Therefore only the variant sets that occur in more than one form count.
        self._rarest_form_by_set = {
            set_name: min((total, form) for form, (_, _, total) in forms.items())[1]
            for set_name, forms in self.counts_by_variant_set.items()
            if len(forms) > 1
        }

    def select_subsets(self) -> dict[str, Mask]:
        """Return a mask of cases for each form, and one for the rarest forms of all variant sets.

        The switch rate is the minimum over these subsets. The last subset is needed because a
        per-word preference could match the most frequent form of every variant set.
        """
        rarest_forms = self._rarest_form_by_set
        forms = np.array([form if name in rarest_forms else "" for name, form in self._cases])
        subsets = {form: forms == form for form in np.unique(forms).tolist() if form}
        is_rarest = np.array([rarest_forms.get(name) == form for name, form in self._cases])
        return subsets | {_RAREST_FORMS_LABEL: is_rarest} if subsets else {}

    def compute_chance_level(self) -> float:
        """Return the mean switch rate when the model's forms are permuted in each variant set."""
        rng = np.random.default_rng(0)
        match_counts: dict[str, NDArray[np.int64]] = {}
        case_counts: defaultdict[str, int] = defaultdict(int)
        for set_name, rarest_form in sorted(self._rarest_form_by_set.items()):
            counts_by_form = self.counts_by_variant_set[set_name]
            forms = sorted(counts_by_form)
            k, n, _ = np.array([counts_by_form[form] for form in forms]).T
            # A mismatch is counted as an output of the next form, which is exact for two forms.
            totals = k + np.roll(n - k, 1)
            if len(forms) == 2 and n.sum():
                first_matches = rng.hypergeometric(totals[0], totals[1], n[0], _PERMUTATION_COUNT)
                draws = [first_matches, totals[1] - (n[0] - first_matches)]
            else:
                parameters = zip(n, totals / max(1, n.sum()), strict=True)
                draws = [rng.binomial(size, p, _PERMUTATION_COUNT) for size, p in parameters]
            for form, size, matches in zip(forms, n, draws, strict=True):
                for label in (form, _RAREST_FORMS_LABEL) if form == rarest_form else (form,):
                    match_counts[label] = match_counts.get(label, 0) + matches
                    case_counts[label] += size
        rates = [match_counts[label] / size for label, size in case_counts.items()]
        return float(np.min(rates, axis=0).mean())
