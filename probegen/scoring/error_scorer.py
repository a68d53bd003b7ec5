"""The error counts of each output for one variant."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from probegen.core.transcript import AnnotatedTranscript, Span
from probegen.probes.reference_error.probe import UNDISPUTED_ERROR_RATE
from probegen.scoring.error_rates import Diff, compute_diff, expand_diff
from probegen.scoring.key_errors import KEYWORD_CATEGORIES, KeywordClassifier
from probegen.scoring.normalizers import Normalizer
from probegen.scoring.undisputed import DisputedSpans, list_correction_edits
from probegen.stats.metrics import Metric
from probegen.stats.observations import CaseStatus, MetricCount, ObservationRows, Observations
from probegen.text.layout import AlignedOutput, ReferenceLayout

EDIT_KINDS = ("substitutions", "deletions", "insertions")


def get_edit_rows(
    observations: Observations, model: str, condition: str, metric: str
) -> list[ObservationRows]:
    """Return the substitution, deletion and insertion rows of the error rate `metric`."""
    return [observations.get_rows(model, condition, f"{kind}:{metric}") for kind in EDIT_KINDS]


class ErrorScorerConfig(NamedTuple):
    normalizers: Sequence[Normalizer]
    classifier: KeywordClassifier
    metrics: Mapping[str, Metric]


class ErrorScorer:
    """Counts errors on the words that are audible in `scope`.

    `uncorrected` is the layout of the complete, uncorrected reference. Its match cache is reused.
    """

    def __init__(
        self,
        layout: ReferenceLayout,
        scope: AnnotatedTranscript,
        config: ErrorScorerConfig,
        uncorrected: ReferenceLayout | None = None,
    ) -> None:
        self._layout, self._scope = layout, scope
        self._normalizers, self._classifier, self._metrics = config
        self._audible_spans = _list_audible_spans(layout, scope)
        main_normalizer = self._normalizers[0]
        has_only_token_units = len(self._normalizers) == 1 and main_normalizer.is_form_insensitive
        is_complete = scope.is_complete and layout.script.is_complete
        # If true, outputs with equal tokens have equal counts.
        self.is_token_only = is_complete and has_only_token_units
        uncorrected = uncorrected or (None if scope.corrections else layout)
        if uncorrected and self.is_token_only:
            self._match_cache, self._references = uncorrected.match_cache, [uncorrected.keys]
        else:
            texts = [scope.get_reference(span) for span in scope.audible_spans]
            self._match_cache = {}
            self._references = [_tokenize_texts(texts, n) for n in self._normalizers]
        self._keyword_index = self._normalizers.index(self._classifier.normalizer)
        self._keywords = self._classifier.classify_units(self._references[self._keyword_index])
        self._disputed = None
        if layout.disputed_spans and is_complete:
            edits = list_correction_edits(scope)
            self._disputed = DisputedSpans(scope.get_reference(), edits, main_normalizer)

    def score(self, output: AlignedOutput | None) -> tuple[list[MetricCount], Diff | None]:
        """Return the metric counts and the main diff of `output`.

        A missing output is scored as an empty one, so that omitting clips cannot lower a rate.
        """
        status = CaseStatus.SCORED if output else CaseStatus.MISSING
        is_covered = bool(output and (output.keys or not self._layout.keys))
        counts: list[MetricCount] = [("coverage", is_covered, 1, status)]
        if not self._references[0]:
            if output and not self._scope.silenced:
                units = self._tokenize_output(output, self._normalizers[0])
                counts.append(("hallucination", bool(units), 1, status))
            return counts, None
        output = output or AlignedOutput(self._layout, "")
        token_diffs = self._compute_diffs(output)
        diffs = list(map(expand_diff, token_diffs, self._normalizers, strict=True))
        main_diff = diffs[0]
        for metric in self._metrics.values():
            if metric.measure:
                k, n = metric.measure(list(main_diff.reference), list(main_diff.hypothesis))
                if status == CaseStatus.SCORED:
                    counts.append((metric.name, k, n, status))
                else:
                    counts.append((metric.name, 0, n, CaseStatus.UNSCORED))
        for normalizer, diff in zip(self._normalizers, diffs, strict=True):
            name, n = normalizer.metric, len(diff.reference)
            counts.append((name, diff.error_count, n, status))
            counts += [(f"{kind}:{name}", getattr(diff, kind), n, status) for kind in EDIT_KINDS]
        errors = self._classifier.count_errors(token_diffs[self._keyword_index], self._keywords)
        for category in KEYWORD_CATEGORIES:
            keyword_count = len(self._keywords.get(category, ()))
            counts.append((f"errors:{category}", errors[category], keyword_count, status))
        if UNDISPUTED_ERROR_RATE.name in self._metrics:
            k, n = self._count_undisputed_errors(output, main_diff)
            counts.append((UNDISPUTED_ERROR_RATE.name, k, n, status))
        return counts, main_diff

    def score_original(self, output: AlignedOutput | None) -> list[MetricCount]:
        """Return the `original_*` error counts of `output`, which is for the unedited clip."""
        if not self._references[0]:
            return []
        status = CaseStatus.SCORED if output else CaseStatus.MISSING
        token_diffs = self._compute_diffs(output or AlignedOutput(self._layout, ""))
        counts: list[MetricCount] = []
        for normalizer, token_diff in zip(self._normalizers, token_diffs, strict=True):
            if (name := f"original_{normalizer.metric}") in self._metrics:
                diff = expand_diff(token_diff, normalizer)
                counts.append((name, diff.error_count, len(diff.reference), status))
        return counts

    def compute_shift(
        self, output: AlignedOutput | None, original: AlignedOutput | None
    ) -> MetricCount:
        """Count the errors of `output` against `original`, the output for the unedited clip."""
        if not (output and original):
            return "shift", 0, len(self._references[0]), CaseStatus.UNSCORED
        original_spans = _list_audible_spans(original.layout, self._scope)
        original_texts = original.extract_texts(original_spans, self._scope)
        texts = output.extract_texts(self._audible_spans, self._scope)
        return "shift", *self._count_errors(original_texts, texts), CaseStatus.SCORED

    def _compute_diffs(self, output: AlignedOutput) -> list[Diff]:
        language, runs = self._layout.language, self._match_cache.get(output.cache_key)
        return [
            compute_diff(
                units, self._tokenize_output(output, normalizer), normalizer, language, runs
            )
            for units, normalizer in zip(self._references, self._normalizers, strict=True)
        ]

    def _tokenize_output(self, output: AlignedOutput, normalizer: Normalizer) -> list[str]:
        if self.is_token_only:
            return output.keys
        return _tokenize_texts(output.extract_texts(self._audible_spans, self._scope), normalizer)

    def _count_undisputed_errors(self, output: AlignedOutput, diff: Diff) -> tuple[int, int]:
        layout, disputed_spans = self._layout, self._layout.disputed_spans
        if not disputed_spans:
            return diff.error_count, len(diff.reference)
        if self._disputed:
            return self._disputed.count_undisputed_errors(diff)
        spans = [s for span in self._audible_spans for s in _subtract_spans(span, disputed_spans)]
        references = [layout.script.get_text(layout.get_text_span(s)) for s in spans if s.length]
        return self._count_errors(references, output.extract_texts(spans, self._scope))

    def _count_errors(self, references: list[str], hypotheses: list[str]) -> tuple[int, int]:
        """Return the main error rate's k and n for the segments `references` and `hypotheses`."""
        normalizer = self._normalizers[0]
        reference = _tokenize_texts(references, normalizer)
        hypothesis = _tokenize_texts(hypotheses, normalizer)
        token_diff = compute_diff(reference, hypothesis, normalizer, self._layout.language)
        diff = expand_diff(token_diff, normalizer)
        return diff.error_count, len(diff.reference)


def _list_audible_spans(layout: ReferenceLayout, scope: AnnotatedTranscript) -> list[Span]:
    """Return the token spans of `layout` that `scope` neither crops nor silences."""
    has_same_crop = scope.kept == layout.script.kept
    span = layout.clip_span if has_same_crop else layout.get_token_span(scope.kept)
    return _subtract_spans(span, [layout.get_token_span(scope.silenced)] if scope.silenced else [])


def _tokenize_texts(texts: Iterable[str], normalizer: Normalizer) -> list[str]:
    """Tokenize each of `texts` separately, so that two numbers never merge across a mask."""
    return list(chain.from_iterable(map(normalizer.tokenize, texts)))


def _subtract_spans(span: Span, excluded_spans: Iterable[Span]) -> list[Span]:
    """Split `span` around `excluded_spans`. An empty one also splits it, to exclude insertions."""
    remainder, position = [], span.start
    for excluded in sorted(filter(span.contains, excluded_spans)):
        remainder.append(Span(position, max(position, excluded.start)))
        position = max(position, excluded.end)
    return [*remainder, Span(position, span.end)]
