"""The build stage: from a recipe to variants in the cache."""

import logging
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from probegen.core.digests import compute_digest, digest_file
from probegen.core.errors import InputError, Skip, format_count
from probegen.core.progress import track_progress
from probegen.core.sequences import split_batches
from probegen.core.transcript import REFERENCE_ERROR
from probegen.io.atomic import create_parent_directory, open_atomic
from probegen.io.cache import Cache
from probegen.io.metadata import ClipCounts, ModelRecord, RunMetadata
from probegen.io.tables import encode_json
from probegen.io.variant_store import MANIFEST_FILE, REVIEW_FILE, SKIPPED_FILE, CachedVariantStore
from probegen.io.variants import build_manifest_row
from probegen.pipeline.build_summary import BuildSummary
from probegen.pipeline.executors import Executor, Shard
from probegen.pipeline.plan import PlannedClip, find_targets, read_corpora
from probegen.pipeline.recipe.recipe import Recipe
from probegen.pipeline.review import Review
from probegen.pipeline.variant_builder import VariantBuilder
from probegen.recognizers.api_keys import validate_api_keys
from probegen.recognizers.model import Permissions

log = logging.getLogger("probegen")

_MIN_PARALLEL_CLIPS = 24  # below this, starting processes costs more time than it saves
_CLIPS_PER_JOB = 8
_MAX_WORKERS_WITH_MODELS = 4


class EmptyProbeSetError(InputError):
    """No edited variant could be built. `store` has the reason for each skip."""

    store: CachedVariantStore


def validate_helper_models(recipe: Recipe, permissions: Permissions) -> None:
    """Raise `InputError` if the build may not run, or has no API key for, a helper model."""
    permissions.validate_models(recipe.helper_models)
    if any(model.host for model in recipe.helper_models):  # `transcribe` reads the same variables
        validate_api_keys(recipe.helper_models + recipe.models)


def build_variants(
    recipe: Recipe, cache: Cache, executor: Executor, shard: Shard | None = None
) -> CachedVariantStore:
    """Build the variants of `recipe`, or only those of the clips in `shard`.

    Raises:
        InputError: No clip has a target.
        EmptyProbeSetError: No edited variant could be built, and `shard` is None.
    """
    builder = _create_builder(recipe, cache, executor, shard)
    clips = [clip for clip in builder.plan.clips if not shard or shard.contains(clip.entry.id)]
    pending = sorted(filter(builder.is_pending, clips), key=lambda clip: clip.entry.speaker or "")
    builder.precompute_alignments(pending)
    is_parallel = len(pending) >= _MIN_PARALLEL_CLIPS
    is_built = is_parallel and _build_in_parallel(builder, pending, executor)

    summary, label = BuildSummary(recipe), "Collecting variants" if is_built else "Building"
    paths = _write_rows(builder, track_progress(clips, label, len(clips)), summary)
    metadata = _describe_probe_set(builder, summary, digest_file(paths[MANIFEST_FILE]))
    store = CachedVariantStore(metadata, paths)
    if shard:
        return store
    plan = builder.plan
    has_error_search = bool(plan.searched_references) or not recipe.is_voting_enabled
    if REFERENCE_ERROR in recipe.probes and has_error_search:
        transcripts = [(clip.corpus, clip.entry.id, clip.script) for clip in plan.clips]
        clip_count, rejected_rows = len(plan.all_entries), plan.rejected_errors
        review = Review(transcripts, plan.searched_references, clip_count, rejected_rows)
        metadata.reference_errors, metadata.rejected_errors = review.counts, rejected_rows
        metadata.generation_notes += [review.format_note()]
        review.write(path := _create_temporary_path(cache), metadata.panel.model_names)
        paths[REVIEW_FILE] = cache.store_file(path, REVIEW_FILE)
    if reason := summary.get_failure_reason():
        error = EmptyProbeSetError(f"{reason}\n{summary.format_skip_reasons()}")
        error.store = store
        raise error
    _log_summary(metadata, summary)
    return store


def _create_builder(
    recipe: Recipe, cache: Cache, executor: Executor, shard: Shard | None
) -> VariantBuilder:
    plan = read_corpora(recipe, cache)
    if recipe.panel_candidates:
        VariantBuilder(plan, cache)  # so that invalid settings fail before the panel runs
    with _lock_panel(cache) if shard and recipe.panel_candidates else nullcontext():
        find_targets(plan, cache, executor)
    if not plan.clips:
        clip_count = format_count(len(plan.all_entries), "clip")
        message = f"Found no target of {', '.join(recipe.probes)} in {clip_count}."
        raise InputError(" ".join(plan.notes if plan.probe_limitations else [message, *plan.notes]))
    return VariantBuilder(plan, cache)


def _lock_panel(cache: Cache) -> AbstractContextManager[object]:
    """Return a lock by which one shard runs the panel on the corpus, while the others wait."""
    path = cache.get_path("locks", compute_digest(str(cache.attempt.output_directory)))
    create_parent_directory(path)
    return FileLock(path)


def _build_in_parallel(
    builder: VariantBuilder, clips: list[PlannedClip], executor: Executor
) -> bool:
    """Build `clips` into the cache, or return False if they must be built in this process."""
    recipe = builder.plan.recipe
    aligner, engine = recipe.settings.aligner, recipe.settings.voices.engine
    if recipe.has_synthesis and engine == "xtts" and type(executor) is Executor:
        return False  # one instance fills a GPU's memory
    loads_models = recipe.verifies_numbers or bool(
        aligner.model or aligner.listener or _describe_helpers(builder)
    )
    worker_count = executor.get_worker_count()
    if loads_models:
        worker_count = min(worker_count, _MAX_WORKERS_WITH_MODELS)
    if worker_count > 1:
        jobs = split_batches(clips, 2 if recipe.has_synthesis else _CLIPS_PER_JOB)
        factory = partial(VariantBuilder, builder.plan, builder.cache)
        counts = executor.map_jobs(_build_clips, factory, jobs, worker_count, use_gpu=loads_models)
        for _ in track_progress((i for n in counts for i in range(n)), "Building", len(clips)):
            pass
    return worker_count > 1


def _build_clips(builder: VariantBuilder, clips: list[PlannedClip]) -> int:
    for clip in clips:
        builder.build_variants(clip)
    return len(clips)


def _create_temporary_path(cache: Cache) -> Path:
    return cache.root / "temporary" / uuid.uuid4().hex


def _write_rows(
    builder: VariantBuilder, clips: Iterable[PlannedClip], summary: BuildSummary
) -> dict[str, Path]:
    """Write the manifest and the skips to the cache. Return the path of each file, by its name."""
    cache, paths = builder.cache, {}
    manifest_path, skipped_path = _create_temporary_path(cache), _create_temporary_path(cache)
    with open_atomic(manifest_path) as manifest, open_atomic(skipped_path) as skipped:
        for clip in clips:
            for row, audio_digest in _iter_clip_rows(builder, clip):
                (manifest if audio_digest else skipped).write(encode_json(row) + "\n")
                summary.add_row(row)
                if audio_digest:
                    paths[row["audio_filepath"]] = cache.get_path("blobs", audio_digest)
    paths[MANIFEST_FILE] = cache.store_file(manifest_path, MANIFEST_FILE)
    paths[SKIPPED_FILE] = cache.store_file(skipped_path, SKIPPED_FILE)
    return paths


def _iter_clip_rows(
    builder: VariantBuilder, clip: PlannedClip
) -> Iterator[tuple[dict[str, Any], str | None]]:
    """Yield each variant's row with the digest of its audio, and each skip's row with None."""
    id_counts: Counter[str] = Counter()
    for (condition, focus), result in builder.build_variants(clip):
        if isinstance(result, Skip):
            row = {"source_id": clip.entry.id, "condition": condition, "reason": str(result)}
            yield {**row, "corpus": clip.corpus, "target": focus and focus.benchmark}, None
            continue
        row = build_manifest_row(
            clip.entry, clip.corpus, condition, result.audio_digest, result.manifest_fields
        )
        # Two panel members' readings of one word are two targets with the same crop.
        id_counts[variant_id := row["id"]] += 1
        if id_counts[variant_id] > 1:
            row["id"] += f"~{id_counts[variant_id]}"
        yield row, result.audio_digest


def _describe_probe_set(
    builder: VariantBuilder, summary: BuildSummary, manifest_digest: str
) -> RunMetadata:
    plan, recipe = builder.plan, builder.plan.recipe
    sweeps = {
        name: {"sweep": condition.sweep, "doses": condition.doses}
        for name, condition in recipe.conditions.items()
        if condition.sweep
    }
    fields = {
        "recipe": recipe.to_record(),
        "helpers": _describe_helpers(builder),
        "panel": plan.panel,
        "comparisons": recipe.comparisons,
        "controlled": recipe.controlled_comparisons,
        "sweeps": sweeps,
        "complete": not summary.get_failure_reason(),
        "manifest": manifest_digest,
        "clips": ClipCounts(read=len(plan.all_entries), entered=len(plan.clips)),
        "conditions": summary.counts_by_condition,
        "generation_notes": plan.notes + summary.list_notes(),
    }
    return RunMetadata.model_validate(fields)


def _describe_helpers(builder: VariantBuilder) -> dict[str, ModelRecord]:
    """Return the models that the edits use, by role."""
    return {
        role: {"model": helper.model.model, **helper.description}
        for edit in builder.plan.recipe.edits
        for role, helper in edit.get_helper_models(builder.resources).items()
    }


def _log_summary(metadata: RunMetadata, summary: BuildSummary) -> None:
    assert metadata.clips
    built_count, skipped_count = summary.count_variants("built"), summary.count_variants("skipped")
    log.info(
        f"{metadata.clips.entered} of {format_count(metadata.clips.read, 'clip')} entered. Asked "
        f"for {format_count(built_count + skipped_count, 'variant')}: built {built_count}, "
        f"skipped {skipped_count}."
    )
    if skipped_count:
        log.warning(summary.format_skip_reasons())
    for note in metadata.generation_notes:
        log.warning(note)
