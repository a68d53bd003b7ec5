"""The scopes in which models are scored and tested: all clips, and each of several datasets."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from probegen.languages import get_language
from probegen.probes.spelling.targets import is_normalized_text
from probegen.scoring.baseline import Baseline, PeerState
from probegen.scoring.context import ScoringContext
from probegen.scoring.detectors.results import DetectorInput, TestResult
from probegen.scoring.findings import run_tests
from probegen.scoring.hypothesis_matrix import HypothesisMatrix
from probegen.scoring.inputs import ScoringInput
from probegen.scoring.scorer import Scorer
from probegen.stats.metrics import Metric
from probegen.stats.peers import ModelFamily


def build_peer_state(
    inputs: ScoringInput, scorer: Scorer, metrics: Mapping[str, Metric]
) -> PeerState:
    """Return the state of the models in `inputs`, including those of its baseline."""
    stored, normalized_models = (inputs.baseline or Baseline()).state, {}
    needs_raw_text = any(metric.needs_raw_text for metric in metrics.values())
    for dataset, language in (inputs.dataset_languages or {"": inputs.language}).items():
        reasons = dict(stored.normalized_models.get(dataset, {}))
        if needs_raw_text and get_language(language).has_own_whisper_normalizer:
            reasons |= _find_normalized_models(inputs, scorer, dataset)
        normalized_models[dataset] = reasons
    missing_corpora = dict(stored.missing_corpora)
    missing_corpora |= {m: list(p.missing_corpora) for m, p in inputs.predictions.items()}
    return PeerState(scorer.matrix.to_stored(), normalized_models, missing_corpora)


def _find_normalized_models(inputs: ScoringInput, scorer: Scorer, dataset: str) -> dict[str, str]:
    """Map each model whose spelling cannot be tested on `dataset` to the reason."""
    models = {m: p for m, p in inputs.predictions.items() if dataset not in p.missing_corpora}
    if is_normalized_text(inputs.iter_references(dataset)):
        return dict.fromkeys(models, "the references were already normalized")
    in_dataset = (source.corpus == dataset for source in scorer.observations.sources)
    clip_ids = list(compress(scorer.clip_ids, in_dataset))
    return {
        model: "the output was already normalized"
        for model, outputs in models.items()
        if is_normalized_text(
            filter(None, map(outputs.texts.get, clip_ids if dataset else outputs.texts))
        )
    }


def build_scopes(
    inputs: ScoringInput,
    scorer: Scorer,
    state: PeerState,
    metrics: Mapping[str, Metric],
    error_metric: str,
) -> list[DetectorInput]:
    """Return the scope of all clips and then, if there are several datasets, one for each."""
    keys = [(source.corpus, source.id) for source in scorer.observations.sources]
    held_out_by_corpus = defaultdict(list)
    for key in keys:
        held_out_by_corpus[key[0]].append(key in inputs.held_out_keys)
    # Datasets differ in difficulty, so a held-out part is compared with the rest of its dataset.
    has_held_out_dataset = any(map(all, held_out_by_corpus.values()))
    scopes = []
    for dataset in ("", *inputs.dataset_languages):
        is_selected = [k[0] == dataset if dataset else k not in inputs.shared_keys for k in keys]
        models = [m for m in inputs.models if dataset not in state.missing_corpora[m]]
        is_held_out = [key in inputs.held_out_keys for key in compress(keys, is_selected)]
        is_cross_dataset = bool(inputs.dataset_languages) and not dataset
        if all(is_held_out) or (is_cross_dataset and not has_held_out_dataset):
            is_held_out = [False] * len(is_held_out)
        scope = DetectorInput(
            _build_context(inputs, scorer, state, metrics, dataset, models, is_selected),
            models,
            error_metric,
            comparisons=[] if dataset else [*inputs.controlled_comparisons, *inputs.comparisons],
            masked_condition=inputs.masked_condition,
            has_pooled_corpora=inputs.has_pooled_corpora,
            is_held_out=is_held_out,
            missing_held_out_count=inputs.missing_held_out_count,
            published_mark_count=inputs.published_mark_count,
            tested_models=[model for model in models if model in inputs.predictions],
            dataset=dataset,
            dataset_count=len(inputs.dataset_languages) or 1,
        )
        scopes.append(scope)
    return scopes


def _build_context(
    inputs: ScoringInput,
    scorer: Scorer,
    state: PeerState,
    metrics: Mapping[str, Metric],
    dataset: str,
    models: Collection[str],
    is_selected: Sequence[bool],
) -> ScoringContext:
    matrix, peer_models = scorer.matrix, state.hypotheses.peer_models
    peers = matrix.build_peers(list(compress(scorer.clip_ids, is_selected))).select(models)
    added_models = [model for model in models if model not in peer_models]
    peers.excluded = {*peers.excluded, *added_models}
    caveats = replace(
        inputs.caveats,
        normalized_models={
            model: reason
            for name, reasons in state.normalized_models.items()
            if dataset in ("", name)
            for model, reason in reasons.items()
        },
        missing_corpora=state.missing_corpora,
        ensembles=matrix.ensembles,
        is_corrected=inputs.is_corrected,
        can_find_disputes=not dataset or inputs.is_corrected or len(peers.trusted) >= 2,
        non_voters=added_models if added_models and not inputs.has_final_corrections else (),
    )
    observations = scorer.observations.select_sources(np.array(is_selected, bool))
    language = inputs.dataset_languages.get(dataset, inputs.language)
    return ScoringContext(observations, metrics, caveats, peers, language)


def run_scope_tests(
    scopes: Sequence[DetectorInput], baseline: Baseline | None, matrix: HypothesisMatrix
) -> list[TestResult]:
    """Test the models of `scopes`, and return their results after those of `baseline`.

    Each model is tested against the baseline's peers alone, so new models cannot affect each other.
    """
    if baseline is None:
        return run_tests(scopes)
    peers, results = baseline.state.hypotheses.peer_models, list(baseline.evidence)
    peer_results = [result for result in baseline.evidence if result.model in peers]
    for model in scopes[0].tested_models:
        model_scopes = _iter_model_scopes(scopes, model, matrix.families_by_new_model[model])
        results += run_tests(list(model_scopes), peer_results)
    return results


def _iter_model_scopes(
    scopes: Sequence[DetectorInput], model: str, families: Sequence[ModelFamily]
) -> Iterator[DetectorInput]:
    for scope in (scope for scope in scopes if model in scope.models):
        models = [name for name in scope.models if any(name in family for family in families)]
        peers = replace(scope.context.peers, families=families).select(models)
        context = replace(scope.context, peers=peers)
        yield replace(scope, context=context, models=models, tested_models=[model])
