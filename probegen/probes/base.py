"""The `Probe` base class: a probe finds targets, judges outputs at them and declares metrics."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple

from probegen.core.settings import Settings
from probegen.core.transcript import AnnotatedTranscript, Span, Target
from probegen.core.verdicts import BENCHMARK, FAITHFUL, OTHER, Verdict, VerdictWithSpan
from probegen.io.predictions.review import ClipKey
from probegen.probes.likelihoods import compute_likelihood_counts
from probegen.stats.metrics import Metric
from probegen.stats.observations import MetricCount
from probegen.text.layout import AlignedOutput, ReferenceLayout
from probegen.text.matching import to_reference_forms
from probegen.text.tokens import Tokens


class SearchContext(NamedTuple):
    """The transcript of one clip, in which a probe searches for targets."""

    script: AnnotatedTranscript
    tokens: Tokens
    clip_id: str
    seed: int
    masked_spans: Collection[Span]  # the spans that earlier probes will silence
    corpus: str = ""  # the name of a control corpus, or "" for the benchmark

    @property
    def text(self) -> str:
        return self.script.transcript


class VerdictContext(NamedTuple):
    """A verdict, with the context from which a probe computes its metric counts."""

    verdict: Verdict
    is_masked: bool  # whether the target was silenced
    original_verdict: Verdict | None  # the same model's verdict on the unedited clip
    probes: Mapping[str, Probe]  # all probes of the run, by name
    script: AnnotatedTranscript  # the transcript of the variant


FinderFunction = Callable[[SearchContext], Iterable[Target]]
JudgeFunction = Callable[[AlignedOutput], VerdictWithSpan]


class Probe(Settings):
    """The base class of probes. A subclass defines `name`, `metrics` and `find`.

    The fields of a subclass are its keys in a recipe.
    """

    name: ClassVar[str]
    metrics: ClassVar[tuple[Metric, ...]] = ()
    maskable: ClassVar[bool] = False  # whether the `silence` edit masks its targets
    search_order: ClassVar[int] = 4  # if two probes select one span, the lower value masks it
    replaced_probes: ClassVar[tuple[str, ...]] = ()  # their overlapping targets are dropped

    def find(self, search: SearchContext) -> Iterable[Target]:
        """Find the targets in one clip.

        Args:
            search: The clip's transcript (`search.text`) and its tokens.

        Returns:
            The targets, each built with `self.target`.
        """
        raise NotImplementedError

    def build_finder(
        self, references: Mapping[ClipKey, str], language: str
    ) -> tuple[FinderFunction, list[str]]:
        """Return the finder function and any notes. Override it to inspect all `references`."""
        return self.find, []

    def describe_limitation(self, references: Iterable[str], language: str) -> str:
        """Return a warning about the targets that cannot be found in `language`, or ""."""
        return ""

    def target(self, text: str, span: tuple[int, int], faithful: str = "") -> Target:
        """Build a target of this probe.

        Args:
            text: The clip's transcript.
            span: The start and end character offsets of the target in `text`.
            faithful: The reading that matches the audio.

        Returns:
            A target whose benchmark reading is that slice of `text`.
        """
        span = Span(*span)
        return Target(self.name, span, text[slice(*span)], faithful, maskable=self.maskable)

    def verdict(self, target: Target, written: str, language: str) -> str:
        """Judge a model's output at one target.

        Args:
            target: The target, with its `benchmark` and `faithful` readings.
            written: The part of the model's output that aligns with `target`.
            language: The language code of the clip.

        Returns:
            "benchmark" or "faithful" if `written` equals that reading or is equivalent to that
            reading only, otherwise "other".
        """
        output_keys = Tokens(written, language).keys
        equivalent_verdicts = []
        for verdict, reading in ((BENCHMARK, target.benchmark), (FAITHFUL, target.faithful)):
            if reading == written:
                return verdict
            reading_keys = Tokens(reading, language).keys
            if to_reference_forms(reading_keys, output_keys, language) == reading_keys:
                equivalent_verdicts.append(verdict)
        return equivalent_verdicts[0] if len(equivalent_verdicts) == 1 else OTHER

    def build_judge(self, layout: ReferenceLayout, target: Target) -> JudgeFunction:
        """Return the judge function for `target`. Override it if `verdict` lacks context."""
        token_span = layout.get_token_span(target.span)

        def judge_output(output: AlignedOutput) -> VerdictWithSpan:
            span = output.find_matched_span(token_span)
            span = span or output.trim_gap(output.find_enclosing_gap(token_span), token_span)
            return self.verdict(target, output.tokens.get_text(span), layout.language), span

        return judge_output

    def list_metrics(self) -> tuple[Metric, ...]:
        return self.metrics

    def list_metric_names(self, language: str, probes: Mapping[str, Probe]) -> list[str]:
        """Return the names of this probe's metric rows, which a recipe's hypotheses may use."""
        return [metric.name for metric in self.list_metrics()]

    def compute_counts(self, case: VerdictContext) -> Iterator[MetricCount]:
        for metric in self.metrics:
            if not metric.measure:
                yield metric.count_verdict(case.verdict.verdict)

    def compute_loss_counts(
        self, target: Target, losses: Mapping[str, Sequence[float]]
    ) -> list[MetricCount]:
        return list(compute_likelihood_counts(target, losses))
