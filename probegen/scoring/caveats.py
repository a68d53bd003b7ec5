"""The rules that withhold a metric's value or attach a warning to it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from probegen.stats.metrics import Metric


@dataclass
class Caveats:
    """The properties of a run that limit its metrics, breakdowns and contrasts."""

    panel: Collection[str] = ()
    voters: Collection[str] = ()  # the panel that found the errors in a reviewed file
    gates: Collection[str] = ()  # tested models that also filtered the cloned audio
    voiced: Collection[str] = ()  # conditions with cloned audio
    has_only_target_clips: bool = False
    missing_corpora: Mapping[str, Collection[str]] = field(default_factory=dict)  # by model
    normalized_models: Mapping[str, str] = field(default_factory=dict)  # model -> reason
    ensembles: Collection[str] = ()  # models whose output is a vote among other models
    is_corrected: bool = False  # the reference errors were supplied, not found by models
    can_find_disputes: bool = True
    non_voters: Collection[str] = ()  # models that were added after the vote on the disputes

    def get_exclusion_reason(self, model: str, metric: Metric, corpora: Collection[str]) -> str:
        """Return why `metric` is invalid for `model` on `corpora`, or "" if it is valid."""
        if metric.needs_panel and model in self.voters:
            return "panel member: it voted for these errors, so it has no rate on them"
        if metric.needs_independence and model in self.ensembles:
            return "a vote among other models errs only where they agree, which this leaves out"
        if metric.needs_independence and not self.can_find_disputes:
            return "disputes are found by models of two families, or by a corrected transcript"
        if metric.needs_independence and model in self.non_voters:
            return "added to a baseline: it had no vote on the disputes, so it is not comparable"
        if any(corpus in corpora for corpus in self.missing_corpora.get(model, ())):
            return "not run on every corpus; see breakdown.csv"
        return self.normalized_models.get(model, "") if metric.needs_raw_text else ""

    def list_warnings(self, model: str, metric: Metric, conditions: Collection[str]) -> list[str]:
        notes = []
        if metric.needs_panel and model in self.panel:
            notes.append("panel member: scored on other errors than the rest, so not comparable")
        if model in self.gates and any(condition in self.voiced for condition in conditions):
            notes.append("this model also checked the cloned audio, so the clones are easy for it")
        return notes
