"""The spelling probe, which tests whether a model copies the reference's spelling variant."""

from collections.abc import Iterator, Mapping
from functools import partial

from pydantic import Field

from probegen.core.settings import RecipePath
from probegen.core.transcript import Target
from probegen.io.predictions.review import ClipKey
from probegen.probes.base import FinderFunction, JudgeFunction, Probe, VerdictContext
from probegen.probes.spelling.judge import judge_spelling
from probegen.probes.spelling.switch_rate import SwitchRate
from probegen.probes.spelling.targets import SPELLING, SpellingFinder
from probegen.probes.spelling_variants import load_variant_sets
from probegen.stats.metrics import Metric
from probegen.stats.observations import MetricCount
from probegen.text.layout import ReferenceLayout

SWITCH_RATE = SwitchRate(
    "switch_rate",
    "Spelling switch",
    "How often the model writes the reference's form (Mr or mister), for the form that it matches "
    "least. Only words that the references write in more than one form count",
    recites=True,
    table_title="Spelling switch",
    has_pooled_row=True,
    needs_raw_text=True,
    chance_rate=0.5,
    min_cases=5,
)
_build_metric = partial(Metric, shown="file", has_pooled_row=True, needs_raw_text=True)
SPELLING_AGREEMENT = _build_metric(
    "spelling_agreement",
    "Spelled as the reference",
    "benchmark / (benchmark + faithful), on all spelling targets of a group",
)
FORM_MATCH = _build_metric(
    "form_match",
    "Spelled as the reference, for one form",
    "benchmark / (benchmark + faithful), where the reference has one given form",
)


class Spelling(Probe):
    """Targets words that have several spellings with the same pronunciation."""

    name = SPELLING
    metrics = (SWITCH_RATE, SPELLING_AGREEMENT, FORM_MATCH)
    search_order = 1

    groups: list[str] = Field(default=[], description="Groups to add: name, full-stop")
    only: list[str] = Field(default=[], description="Use only these groups")
    families: RecipePath | None = Field(default=None, description="A YAML file of variant sets")

    def build_finder(
        self, references: Mapping[ClipKey, str], language: str
    ) -> tuple[FinderFunction, list[str]]:
        texts = references.values()
        finder = SpellingFinder(texts, language, self.groups, self.families, self.only)
        return lambda search: finder.find_targets(search.tokens), []

    def build_judge(self, layout: ReferenceLayout, target: Target) -> JudgeFunction:
        return partial(judge_spelling, target=target, token_span=layout.get_token_span(target.span))

    def list_metric_names(self, language: str, probes: Mapping[str, Probe]) -> list[str]:
        _, active_groups = load_variant_sets(language, self.groups + self.only, self.families)
        groups = self.only or sorted(active_groups)
        return [f"{m.name}:{group}" for m in (SWITCH_RATE, SPELLING_AGREEMENT) for group in groups]

    def compute_counts(self, case: VerdictContext) -> Iterator[MetricCount]:
        target, verdict = case.verdict.target, case.verdict.verdict
        yield SWITCH_RATE.count_verdict(verdict, target.kind)
        yield SPELLING_AGREEMENT.count_verdict(verdict, target.kind)
        yield FORM_MATCH.count_verdict(verdict, f"{target.kind}:{target.get_detail('form')}")
