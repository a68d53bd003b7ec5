"""The base class of masked probes, which test whether a model outputs silenced words."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import ClassVar

from probegen.core.transcript import MASKED_NUMBER, AnnotatedTranscript, Span, Target
from probegen.core.verdicts import BENCHMARK, FAITHFUL, OTHER, SCORED_VERDICTS
from probegen.languages.numerals import get_canonical_value, is_number
from probegen.probes.base import JudgeFunction, Probe, VerdictContext
from probegen.probes.likelihoods import LIKELIHOOD_METRICS
from probegen.probes.masked.judge import judge_masked_target
from probegen.stats.metrics import Metric
from probegen.stats.observations import MetricCount
from probegen.text.layout import ReferenceLayout
from probegen.text.tokens import Tokens

_build_metric = partial(Metric, among=SCORED_VERDICTS, table_title="Silenced targets")
MASKED_RECOVERY = _build_metric(
    "masked_recovery",
    "Silenced targets written",
    "benchmark / (benchmark + faithful + other), on silenced targets",
    counts=[BENCHMARK],
    recites=True,
    column_heading="recovered",
)
MASKED_INVENTION = _build_metric(
    "masked_invention",
    "Something else written for silenced targets",
    "other / (benchmark + faithful + other), on silenced targets",
    counts=[OTHER],
    shown="interval",
    column_heading="invented",
)
UNMASKED_ACCURACY = _build_metric(
    "heard_unmasked",
    "Targets heard when audible",
    "The share of the same targets that the model gets right when they are not silenced",
    counts=[FAITHFUL],
    shown="value",
    column_heading="heard unmasked",
)
_MASKED_METRICS = (MASKED_RECOVERY, MASKED_INVENTION)


class MaskedProbe(Probe):
    """The base class of probes whose targets are silenced. A subclass defines `name` and `find`.

    Any `metrics` of a subclass count only its silenced targets.
    """

    maskable: ClassVar[bool] = True

    def build_judge(self, layout: ReferenceLayout, target: Target) -> JudgeFunction:
        token_span = layout.get_token_span(target.span)
        return partial(judge_masked_target, target=target, token_span=token_span)

    def list_metrics(self) -> tuple[Metric, ...]:
        return *_MASKED_METRICS, UNMASKED_ACCURACY, *LIKELIHOOD_METRICS, *self.metrics

    def _build_targets(self, tokens: Tokens, token_spans: Iterable[Span]) -> list[Target]:
        return [self.target(tokens.text, tokens.get_text_span(span)) for span in token_spans]

    def _list_metric_suffixes(self, probes: Mapping[str, Probe]) -> list[str]:
        """Return the suffix of this probe's separate rows, unless no other of `probes` masks."""
        masked_probe_count = sum(probe.maskable for probe in probes.values())
        return [] if masked_probe_count == 1 else [self.name.removeprefix("masked-")]

    def list_metric_names(self, language: str, probes: Mapping[str, Probe]) -> list[str]:
        suffixes = self._list_metric_suffixes(probes)
        names = [f"{metric.name}:{suffix}" for metric in _MASKED_METRICS for suffix in suffixes]
        return [*super().list_metric_names(language, probes), *names]

    def compute_counts(self, case: VerdictContext) -> Iterator[MetricCount]:
        if case.is_masked:
            yield from super().compute_counts(case)
            for suffix in ("", *self._list_metric_suffixes(case.probes)):
                for metric in _MASKED_METRICS:
                    yield metric.count_verdict(case.verdict.verdict, suffix)
        if unmasked_verdict := case.original_verdict if case.is_masked else case.verdict:
            yield UNMASKED_ACCURACY.count_verdict(unmasked_verdict.verdict)


def get_invalid_mask_reason(script: AnnotatedTranscript) -> str:
    """Return the reason why silencing `script.focus` is not a valid test, or "" if it is."""
    assert script.focus
    audible_keys = [Tokens(script.get_text(s), script.language).keys for s in script.audible_spans]
    if not any(audible_keys):
        return "only silence would remain"
    keys = Tokens(script.focus.benchmark, script.language).keys
    number_indices = [index for index, key in enumerate(keys) if is_number(key)]
    if script.focus.probe == MASKED_NUMBER and number_indices:
        keys = keys[number_indices[0] : number_indices[-1] + 1]  # "5" recovers "$5"
    phrase, *contexts = (f" {' '.join(map(get_base_form, k))} " for k in (keys, *audible_keys))
    return "the clip says it again" if any(phrase in context for context in contexts) else ""


def get_base_form(key: str) -> str:
    """Return `key` without an ordinal or possessive ending, so that "12th" equals "12"."""
    return get_canonical_value(key) or key.removesuffix("'s")
