"""The scoring stage: from variants and predictions to `Scores`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from probegen.core.errors import InputError, format_count, format_names
from probegen.core.memory import disable_gc
from probegen.core.thresholds import THRESHOLDS
from probegen.core.validation import validate_arguments
from probegen.io.corpora.marked_sets import find_mark_metadata
from probegen.io.metadata import RunMetadata
from probegen.io.predictions.held_out import read_held_out_clips
from probegen.io.predictions.probe_set import Predictions
from probegen.io.variant_store import VariantStore
from probegen.io.variants import Variant
from probegen.pipeline.baseline import (
    add_baseline,
    open_baseline,
    record_options,
    select_new_models,
)
from probegen.pipeline.baseline_file import SavedBaseline
from probegen.pipeline.gate import add_expectations
from probegen.pipeline.prediction_inputs import load_scoring_input
from probegen.pipeline.score_options import ScoreOptions
from probegen.pipeline.score_sources import ProbeSetSource, ScoreSource
from probegen.pipeline.scores import Scores
from probegen.pipeline.stored_recipe import (
    get_masked_condition,
    load_stored_language,
    load_stored_probes,
)
from probegen.probes import Marks
from probegen.probes.finder import TargetFinder
from probegen.recognizers.model import group_by_family
from probegen.reporting.sentences import add_sentences
from probegen.scoring.caveats import Caveats
from probegen.scoring.inputs import ScoringInput
from probegen.scoring.score_tables import compute_scores
from probegen.scoring.scorer import ModelOutputs
from probegen.scoring.settings import ScoringSettings


@disable_gc()
def score_files(
    paths: Sequence[Path], options: ScoreOptions, *, allow_code: bool, keep_diffs: bool
) -> Scores:
    """Score prediction files that belong to no probe set."""
    baseline, options = open_baseline(options, allow_code=allow_code)
    scoring_input, source = load_scoring_input(paths, options, baseline)
    overrides = options.get_settings_overrides()
    settings = validate_arguments(ScoringSettings, overrides, allow_code=True)
    return _build_scores(scoring_input, settings, options, source, baseline, keep_diffs)


@disable_gc()
def score_variants(
    store: VariantStore,
    predictions: Sequence[Predictions],
    options: ScoreOptions,
    *,
    allow_code: bool,
    keep_diffs: bool,
    notes: Sequence[str] = (),
) -> Scores:
    """Score predictions on a probe set. `options` override the recipe's `scoring` settings."""
    baseline, options = open_baseline(options, allow_code=allow_code)
    if baseline and baseline.metadata.manifest != store.metadata.manifest:
        raise InputError(f"The baseline {baseline.path} has no scores on this probe set.")
    recipe, overrides = store.metadata.recipe, options.get_settings_overrides()
    settings = validate_arguments(ScoringSettings, recipe.scoring, allow_code=allow_code)
    metrics = list(dict.fromkeys([*settings.metrics, *options.metrics]))
    settings = settings.model_copy(update=overrides | {"metrics": metrics})
    scoring_input = _build_scoring_input(store, predictions, options, baseline, allow_code)
    scoring_input.notes[:0] = notes
    if options.key:
        marks_path = find_mark_metadata(Path(recipe.corpus.path) if recipe.corpus.path else None)
        scoring_input = _add_marks(scoring_input, Marks(key=options.key, facts=marks_path))
    source = ProbeSetSource(store, predictions)
    return _build_scores(scoring_input, settings, options, source, baseline, keep_diffs)


def _build_scores(
    scoring_input: ScoringInput,
    settings: ScoringSettings,
    options: ScoreOptions,
    source: ScoreSource,
    baseline: SavedBaseline | None,
    keep_diffs: bool,
) -> Scores:
    if baseline:
        scoring_input = add_baseline(scoring_input, baseline)
    if options.held_out:
        scoring_input = _add_held_out(scoring_input, options.held_out)
    source.baseline_inputs |= record_options(options, scoring_input)
    scoring_input = add_expectations(scoring_input, options, settings, source.metadata)
    tables = add_sentences(compute_scores(scoring_input, settings, keep_diffs=keep_diffs))
    metadata = RunMetadata(
        scoring=settings.model_dump(mode="json"),
        thresholds=asdict(THRESHOLDS),
        ranked_by=tables.normalizers[0].metric,
        scoring_notes=tables.notes,
        hypotheses=[r.comparison for r in tables.contrast_results if r.comparison.stated],
        metrics=[metric.to_json() for metric in tables.metric_definitions.values()],
    )
    return Scores(**vars(tables), metadata=source.metadata.merge(metadata), source=source)


def _build_scoring_input(
    store: VariantStore,
    predictions: Sequence[Predictions],
    options: ScoreOptions,
    baseline: SavedBaseline | None,
    allow_code: bool,
) -> ScoringInput:
    metadata, recipe = store.metadata, store.metadata.recipe
    assert metadata.clips
    probes = load_stored_probes(recipe, allow_code)
    outputs = {p.model: ModelOutputs(p.texts, p.likelihoods, (), p.truncated) for p in predictions}
    outputs = select_new_models(outputs, baseline) if baseline else outputs
    models = [*outputs, *(baseline.results.state.hypotheses.digests if baseline else ())]
    has_only_targets = bool(probes) and not recipe.all_clips  # `options.key` filters no clips
    gates = list(_find_gate_models(metadata, predictions))
    voiced = {v.condition for v in store.iter_variants() if v.is_revoiced} if gates else ()
    notes = [
        f"{p.model}: left out {format_count(len(p.unknown_ids), 'prediction')} for no variant of "
        f"this probe set, perhaps made for an earlier one ({format_names(p.unknown_ids, 2)})."
        for p in predictions
        if p.unknown_ids
    ]
    if has_only_targets:
        notes.append("Error rates cover only the clips that hold a target, not the whole corpus.")
    notes += [f"{n} also checked the cloned audio, so the clones are easy for it." for n in gates]
    families = group_by_family(
        (p.model, p.record.get("settings", {}).get("family")) for p in predictions
    )
    controls = [name for name, control in recipe.controls.items() if control.held_out]
    variants = store.iter_variants() if controls else ()
    panel = metadata.panel
    return ScoringInput(
        store.iter_clip_variants,
        metadata.clips.entered,
        outputs,
        load_stored_language(recipe, allow_code),
        probes,
        list(recipe.conditions),
        metadata.comparisons,
        Caveats(panel.members, panel.voters, gates, voiced, has_only_targets),
        notes=notes,
        controlled_comparisons=metadata.controlled,
        masked_condition=get_masked_condition(recipe),
        is_corrected=bool(recipe.corrected) and not panel.voters,
        declared_families=[*families, *options.resolve_families(sorted(models))],
        held_out_keys={(v.corpus, v.source_id) for v in variants if v.corpus in controls},
        name=recipe.corpus.name,
    )


def _find_gate_models(metadata: RunMetadata, predictions: Sequence[Predictions]) -> Iterator[str]:
    """Yield the tested models that have the weights of the gate which filtered the clones."""
    if gate := metadata.helpers.get("gate"):
        gate_weights = gate.get("revision") or gate["model"]
        for model, record in ((p.model, p.record) for p in predictions if p.record):
            if (record.get("revision") or record["model"]) == gate_weights:
                yield model


def _add_held_out(scoring_input: ScoringInput, path: Path) -> ScoringInput:
    """Return a copy in which the clips that the file at `path` lists are held out."""
    clips = [variants[0] for variants in scoring_input.iter_clips()]
    keys, missing_ids = read_held_out_clips(path, clips)
    notes = list(scoring_input.notes)
    if missing_ids:
        notes.append(
            f"{path.name} lists {format_count(len(missing_ids), 'clip')} that no prediction has "
            f"({format_names(missing_ids)}). The held-out test counts them against an accusation."
        )
    return replace(
        scoring_input,
        held_out_keys=keys.union(scoring_input.held_out_keys),
        missing_held_out_count=len(missing_ids),
        notes=notes,
    )


def _add_marks(scoring_input: ScoringInput, marks: Marks) -> ScoringInput:
    """Return a copy with the targets of `marks`. A key in the recipe must be the same key."""
    references: Mapping[tuple[str, str], str] = {
        (first.corpus, first.source_id): first.script.full_reference
        for first, *_ in scoring_input.iter_clips()
    }
    finder = TargetFinder([marks], references, scoring_input.language)

    def add_targets(variant: Variant) -> Variant:
        targets = variant.script.targets
        unmarked = [target for target in targets if target.probe != marks.name]
        transcript = finder.add_targets(variant.source_id, variant.script, variant.corpus, unmarked)
        if len(unmarked) < len(targets) and set(transcript.targets) != set(targets):
            raise InputError(
                "The probe set was built with keys that differ from --key. Edit its recipe."
            )
        return replace(variant, script=transcript)

    return replace(
        scoring_input,
        iter_clips=lambda: (list(map(add_targets, clip)) for clip in scoring_input.iter_clips()),
        probes={**scoring_input.probes, marks.name: marks},
        notes=[*scoring_input.notes, *finder.notes],
    )
