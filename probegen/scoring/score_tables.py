"""`compute_scores`: from variants and model outputs to all result tables, in memory."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from probegen.core.comparisons import ALL_CORPORA, qualify_condition
from probegen.core.errors import InputError, format_count, format_names, format_suggestion
from probegen.core.progress import track_progress
from probegen.core.transcript import ORIGINAL
from probegen.io.tables import normalize_column_name
from probegen.io.variants import Variant
from probegen.scoring.baseline import Baseline, PeerState, digest_cases, list_content_ids
from probegen.scoring.cluster_notes import iter_cluster_notes
from probegen.scoring.context import ScoringContext
from probegen.scoring.contrasts import Contrast, ContrastResult, compute_contrasts
from probegen.scoring.detectors.results import DetectorInput, TestResult
from probegen.scoring.detectors.watermark import MarkTestResult, iter_mark_results
from probegen.scoring.error_scorer import ErrorScorerConfig, get_edit_rows
from probegen.scoring.estimates import Estimate, EstimateCases
from probegen.scoring.estimator import Estimator
from probegen.scoring.findings import ModelFinding
from probegen.scoring.hypothesis_matrix import DatasetReferences, HypothesisMatrix
from probegen.scoring.inputs import ScoringInput
from probegen.scoring.key_errors import KeywordClassifier
from probegen.scoring.metrics import collect_metrics
from probegen.scoring.model_pairs import ModelComparison
from probegen.scoring.normalizers import (
    Normalizer,
    iter_normalizer_notes,
    join_script_sample,
    select_normalizers,
)
from probegen.scoring.preamble_detection import iter_preamble_warnings
from probegen.scoring.ranking import DATASET_COLUMN, rank_scopes
from probegen.scoring.scopes import build_peer_state, build_scopes, run_scope_tests
from probegen.scoring.scorer import (
    ModelOutputs,
    OutputDiff,
    Scorer,
    VerdictRow,
    get_untruncated_texts,
)
from probegen.scoring.settings import ScoringSettings
from probegen.scoring.undisputed import list_correction_edits
from probegen.stats.metrics import Metric, get_metric
from probegen.stats.observations import CaseStatus, Observations
from probegen.text.reference_errors import ReferenceEdit

type EstimateKey = tuple[str, str, str]  # the model, the condition and the metric


class ClipErrors(NamedTuple):
    model: str
    id: str
    source_id: str
    condition: str
    corpus: str
    speaker: str | None
    metric: str
    errors: int
    substitutions: int
    deletions: int
    insertions: int
    length: int
    missing: bool  # there was no output, so an empty one was scored


@dataclass(frozen=True)
class ScoreTables:
    """The result tables. Each is a list of named tuples, which `pandas.DataFrame` accepts."""

    metrics: list[Estimate] = field(default_factory=list)
    contrasts: list[Contrast] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    verdicts: list[VerdictRow] = field(default_factory=list, repr=False)
    breakdown: list[tuple[str, str, Estimate]] = field(default_factory=list, repr=False)
    metric_definitions: Mapping[str, Metric] = field(default_factory=dict, repr=False)
    normalizers: Sequence[Normalizer] = field(default=(), repr=False)
    observations: Observations = field(default_factory=Observations, repr=False, compare=False)
    models: list[ModelFinding] = field(default_factory=list)
    comparisons: list[ModelComparison] = field(default_factory=list, repr=False)
    evidence: list[TestResult] = field(default_factory=list, repr=False)
    marks: list[MarkTestResult] = field(default_factory=list, repr=False)
    stated_hypotheses: Collection[str] = field(default=(), repr=False)
    diffs: list[OutputDiff] | None = field(default=None, repr=False, compare=False)  # if requested
    has_pooled_corpora: bool = False
    # Keyed by the model, condition and metric of each row of `metrics` that has a value.
    estimate_cases: Mapping[EstimateKey, EstimateCases] = field(
        default_factory=dict, repr=False, compare=False
    )
    contrast_results: Sequence[ContrastResult] = field(default=(), repr=False, compare=False)
    findings: list[ModelFinding] = field(default_factory=list, repr=False)  # by model and dataset
    # By dataset, if its results hold only for its few speakers. The key "" denotes all clips.
    speaker_counts: Mapping[str, int] = field(default_factory=dict, repr=False)
    peer_state: PeerState = field(default=PeerState(), repr=False, compare=False)
    baseline_models: Collection[str] = field(default=(), repr=False)  # they have no per-clip rows

    def to_baseline(self) -> Baseline:
        table = self.observations.unfiltered
        return Baseline(
            self.peer_state,
            table.iter_arrays(),
            digest_cases(table),
            list_content_ids(table),
            self.metrics,
            self.breakdown,
            self.comparisons,
            self.evidence,
            self.marks,
        )

    def metric(self, model: str, metric: str, condition: str = ORIGINAL) -> Estimate:
        """Return one row of `metrics`.

        Args:
            model: The model's name.
            metric: The metric's name, such as "wer" or "accept_ref:plain".
            condition: The condition's name. For a control corpus it is "CONDITION@CORPUS".

        Returns:
            The estimate, with its interval and counts.

        Raises:
            KeyError: No row matches the arguments.
        """
        for row in self.metrics:
            if (row.model, row.condition, row.metric) == (model, condition, metric):
                return row
        raise KeyError(f"No row for model {model!r}, metric {metric!r}, condition {condition!r}.")

    @cached_property
    def errors(self) -> list[ClipErrors]:
        """The error counts of each output. A clip with an empty reference has no row."""
        errors = []
        for model, condition, metric, rows in self.iter_error_counts():
            for variant_id, source_index, *counts in rows:
                source = self.observations.unfiltered.sources[source_index]
                clip_fields = (variant_id, source.id, condition, source.corpus, source.speaker)
                errors.append(ClipErrors(model, *clip_fields, metric, *counts))
        return errors

    def iter_error_counts(self) -> Iterator[tuple[str, str, str, Iterator[tuple[Any, ...]]]]:
        """Yield each model, condition and metric with its rows.

        A row has the variant id, the source index and the `ClipErrors` fields from `errors` on.
        """
        observations, metrics = self.observations.unfiltered, [n.metric for n in self.normalizers]
        runs = [run for run in observations.list_runs() if run[0] not in self.baseline_models]
        for (model, condition), metric in product(runs, metrics):
            rows = observations.get_rows(model, condition, metric)
            edit_counts = [r.k for r in get_edit_rows(observations, model, condition, metric)]
            counts = (column.astype(int) for column in (rows.k, *edit_counts, rows.n))
            columns = (rows.subject, rows.source, *counts, rows.status == CaseStatus.MISSING)
            yield model, condition, metric, zip(*(c.tolist() for c in columns), strict=True)


def compute_scores(
    inputs: ScoringInput, settings: ScoringSettings, *, keep_diffs: bool = False
) -> ScoreTables:
    """Score `inputs`. `reporting.sentences.add_sentences` then fills in the result's sentences."""
    metrics = collect_metrics(inputs.probes.values(), settings.load_extra_metrics())
    samples = {
        dataset: join_script_sample(inputs.iter_references(dataset))
        for dataset in inputs.dataset_languages or [""]
    }
    configs = _build_configs(inputs, settings, samples, metrics)
    normalizers = list({n.metric: n for c in configs.values() for n in c.normalizers}.values())
    error_metric, sample = normalizers[0].metric, " ".join(samples.values())
    comparisons = [c._replace(metric=c.metric or error_metric) for c in inputs.comparisons]
    inputs, stored = replace(inputs, comparisons=comparisons), inputs.baseline or Baseline()

    scorer = _score_clips(inputs, configs, metrics, keep_diffs)
    state = build_peer_state(inputs, scorer, metrics)
    scopes = build_scopes(inputs, scorer, state, metrics, error_metric)
    pooled, context = scopes[0], scopes[0].context
    estimates, breakdown, cases = _estimate_metrics(inputs, settings, scopes)
    estimates, breakdown = [*stored.metrics, *estimates], [*stored.breakdown, *breakdown]
    evidence = run_scope_tests(scopes, inputs.baseline, scorer.matrix)
    models, findings, pairs = rank_scopes(
        scopes,
        evidence,
        estimates,
        breakdown,
        normalizers,
        comparisons,
        stored.comparisons,
        has_shared_clips=bool(inputs.shared_keys),
    )
    contrast_results = compute_contrasts(comparisons, _collect_outputs(inputs, state), context)
    texts = {model: inputs.predictions[model].texts.values() for model in pooled.tested_models}
    notes = [
        *inputs.notes,
        *scorer.matrix.list_notes(),
        *_iter_normalized_text_notes(scopes),
        *iter_preamble_warnings(texts, sample),
        *iter_normalizer_notes(normalizers, settings, sample),
        *iter_cluster_notes(context.observations),
    ]
    return ScoreTables(
        metrics=estimates,
        contrasts=[result.row for result in contrast_results],
        notes=notes,
        verdicts=scorer.verdicts,
        breakdown=breakdown,
        metric_definitions=metrics,
        normalizers=normalizers,
        observations=context.observations,
        models=models,
        comparisons=[*stored.comparisons, *pairs],
        evidence=evidence,
        marks=[*stored.marks, *iter_mark_results(pooled, inputs.conditions)],
        stated_hypotheses={c.name for c in comparisons if c.stated},
        diffs=scorer.diffs,
        has_pooled_corpora=inputs.has_pooled_corpora,
        estimate_cases=cases,
        contrast_results=contrast_results,
        findings=findings or [row._replace(dataset=inputs.name) for row in models],
        speaker_counts={
            scope.dataset: scope.context.observations.speaker_count
            for scope in scopes
            if scope.context.observations.has_few_speakers
        },
        peer_state=state,
        baseline_models=stored.state.hypotheses.digests,
    )


def _build_configs(
    inputs: ScoringInput,
    settings: ScoringSettings,
    samples: Mapping[str, str],
    metrics: Mapping[str, Metric],
) -> dict[str, ErrorScorerConfig]:
    """Return the configuration for the language and script of each dataset in `samples`."""
    configs = {}
    for dataset, sample in samples.items():
        language = inputs.dataset_languages.get(dataset, inputs.language)
        normalizers = select_normalizers(settings, language, sample)
        classifier = KeywordClassifier(normalizers, language, settings.terms)
        configs[dataset] = ErrorScorerConfig(normalizers, classifier, metrics)
    datasets = {config.normalizers[0].metric: name for name, config in configs.items()}
    if len(datasets) > 1:
        units = " and ".join(f"{name} by `{metric}`" for metric, name in datasets.items())
        raise InputError(
            f"Word and character error rates cannot be averaged, and the datasets are ranked by "
            f"different ones: {units}. Score them in separate commands."
        )
    return configs


def _score_clips(
    inputs: ScoringInput,
    configs: Mapping[str, ErrorScorerConfig],
    metrics: Mapping[str, Metric],
    keep_diffs: bool,
) -> Scorer:
    """Return a `Scorer` that holds the observations and verdicts for all clips of `inputs`."""
    bases = {
        comparison.get_conditions(group.corpus)
        for comparison in (*inputs.comparisons, *inputs.controlled_comparisons)
        for group in comparison.groups
        if get_metric(comparison.metric, metrics).is_per_clip
    }
    matrix = inputs.hypothesis_matrix or _build_hypothesis_matrix(inputs)
    scorer = Scorer(
        inputs.predictions,
        inputs.probes,
        configs if inputs.dataset_languages else defaultdict(lambda: configs[""]),
        matrix,
        _select_dispute_finder(inputs, matrix),
        sorted(bases - {()}),
        diffs=[] if keep_diffs else None,
        is_text_only=inputs.has_pooled_corpora,
    )
    for variants in track_progress(inputs.iter_clips(), "Scoring", inputs.total):
        scorer.add_clip(variants)
    if inputs.baseline:
        inputs.baseline.add_observations(scorer.observations)
    return scorer


def _build_hypothesis_matrix(inputs: ScoringInput) -> HypothesisMatrix:
    originals = (first for first, *_ in inputs.iter_clips() if first.condition == ORIGINAL)
    references = {variant.id: variant.script.get_reference() for variant in originals}
    texts = get_untruncated_texts(inputs.predictions)
    stored = inputs.baseline.state.hypotheses if inputs.baseline else None
    dataset = DatasetReferences(references, inputs.language)
    return HypothesisMatrix([dataset], texts, inputs.declared_families, stored)


def _select_dispute_finder(
    inputs: ScoringInput, matrix: HypothesisMatrix
) -> Callable[[Variant], list[ReferenceEdit]] | None:
    """Return the function that finds the spans which `undisputed_wer` excludes, if one applies.

    The panel is not used, because that would exclude the errors that its members share.
    """
    can_vote = matrix.vote.family_count >= 2
    if inputs.has_final_corrections or (inputs.is_corrected and not can_vote):
        return lambda variant: list_correction_edits(variant.script)

    def find_voted_disputes(variant: Variant) -> list[ReferenceEdit]:
        edits = matrix.vote.find_disputed_edits(matrix.clips[variant.id])
        alternatives = inputs.reference_choices.get(variant.id)
        return [edit for edit in edits if not alternatives or alternatives.is_fixed(edit.span)]

    return find_voted_disputes if can_vote else None


def _collect_outputs(inputs: ScoringInput, state: PeerState) -> dict[str, ModelOutputs]:
    """Return each model's outputs. A baseline model has none, unless a new model's are equal."""
    digests = state.hypotheses.digests
    by_digest = {digests[model]: outputs for model, outputs in inputs.predictions.items()}
    stored_models = [model for model in digests if model not in inputs.predictions]
    stored = {model: by_digest.get(digests[model], ModelOutputs({})) for model in stored_models}
    return {**stored, **inputs.predictions}


def _iter_normalized_text_notes(scopes: Sequence[DetectorInput]) -> Iterator[str]:
    if not (reasons := scopes[0].context.caveats.normalized_models):
        return
    count = f"{len(reasons)} of {format_count(len(scopes[0].models), 'model')}"
    datasets = [s.dataset for s in scopes[1:] if s.context.caveats.normalized_models]
    if len(datasets) < len(scopes[1:]):
        count += f" on {format_names(datasets)}, or across datasets"
    yield f"Spelling cannot be tested for {count}: {next(iter(reasons.values()))}."


def _estimate_metrics(
    inputs: ScoringInput, settings: ScoringSettings, scopes: Sequence[DetectorInput]
) -> tuple[list[Estimate], list[tuple[str, str, Estimate]], dict[EstimateKey, EstimateCases]]:
    """Return the new rows of `metrics.csv` and `breakdown.csv`, and the cases that they count."""
    context = scopes[0].context
    estimator = Estimator(context, scopes[0].tested_models, inputs.conditions)
    corpora = ["" if inputs.has_pooled_corpora else s.corpus for s in context.observations.sources]
    results = list(estimator.iter_estimates([(corpus, "") for corpus in corpora]))
    if len(set(corpora)) > 1:
        for result in estimator.iter_estimates([(ALL_CORPORA, "")] * len(corpora)):
            if get_metric(result.estimate.metric, context.metrics).has_pooled_row:
                results.append(result)
    cases = {(e.model, e.condition, e.metric): c for _, e, c in results if c}
    breakdown = [
        (column, result.group, result.estimate)
        for column, groups in _read_breakdown_groups(settings, context).items()
        if column != DATASET_COLUMN or len(scopes) == 1
        for result in estimator.iter_estimates(list(zip(corpora, groups, strict=True)))
    ]
    for scope in scopes[1:]:
        labels = [("", scope.dataset)] * len(scope.context.observations.sources)
        estimator = Estimator(scope.context, scope.tested_models, inputs.conditions)
        for dataset, row, row_cases in estimator.iter_estimates(labels):
            breakdown.append((DATASET_COLUMN, dataset, row))
            if row_cases and get_metric(row.metric, context.metrics).recites:
                cases[row.model, qualify_condition(row.condition, dataset), row.metric] = row_cases
    return [result.estimate for result in results], breakdown, cases


def _read_breakdown_groups(
    settings: ScoringSettings, context: ScoringContext
) -> dict[str, list[str]]:
    """Return the value of each breakdown column for each source clip."""
    sources, columns = context.observations.sources, list(map(normalize_column_name, settings.by))
    rows = [{**s.metadata, "speaker": s.speaker or "", "corpus": s.corpus} for s in sources]
    for column in columns:
        if not any(column in row for row in rows):
            raise InputError(
                f"Unknown --by column {column!r}. {format_suggestion(column, rows[0])}"
            )
    return {column: [row.get(column, "") for row in rows] for column in columns}
