"""The transcription stage: from variants and a model to predictions."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from probegen.core.digests import digest_file
from probegen.core.errors import InputError, ProbegenError, WorkError, format_count, format_names
from probegen.core.records import SteeringVector
from probegen.core.transcript import ORIGINAL
from probegen.io.cache import Cache
from probegen.io.metadata import RecipeRecord
from probegen.io.predictions.probe_set import Predictions
from probegen.io.variant_store import VariantStore
from probegen.io.variants import Variant
from probegen.pipeline.executors import Executor, Shard
from probegen.pipeline.steering import resolve_steering_directions
from probegen.probes.likelihoods import (
    REFERENCE_LOSS,
    build_likelihood_fields,
    build_likelihood_texts,
    get_reference_text,
)
from probegen.recognizers.base import ATTEND, LIKELIHOOD, PATCH, STEER, TRANSLATE
from probegen.recognizers.model import Model, validate_labels
from probegen.recognizers.transcriber import InferenceTask, Transcriber

log = logging.getLogger("probegen")


class VariantTasks(NamedTuple):
    """The inference tasks of one variant."""

    variant: Variant
    transcript: InferenceTask
    target_likelihoods: InferenceTask | None = None
    reference_likelihood: InferenceTask | None = None  # for the held-out test

    @property
    def tasks(self) -> list[InferenceTask]:
        likelihood_tasks = filter(None, (self.target_likelihoods, self.reference_likelihood))
        return [self.transcript, *likelihood_tasks]


def open_models(models: Sequence[Model], cache: Cache, recipe: RecipeRecord) -> list[Transcriber]:
    """Return a transcriber for each model, after validating it against `recipe`."""
    validate_labels(models)
    transcribers = [Transcriber(model, cache) for model in dict.fromkeys(models)]
    for transcriber in transcribers:
        with suppress(WorkError):  # raised again during transcription, so the other models run
            validate_model(transcriber, recipe)
    return transcribers


def validate_model(transcriber: Transcriber, recipe: RecipeRecord) -> None:
    """Raise `InputError`, before any weights load, if the model cannot run the recipe."""
    steps = [step for edits in recipe.conditions.values() for e in edits for step in e.items()]
    capabilities = {name for name, _ in steps if name in (ATTEND, TRANSLATE, STEER, PATCH)}
    capabilities |= {LIKELIHOOD} if recipe.likelihood else set()
    layers = {settings["layer"] for name, settings in steps if name in (STEER, PATCH)}
    transcriber.fingerprint  # noqa: B018 - this locates the model's files
    target_languages = {settings["to"] for name, settings in steps if name == TRANSLATE}
    transcriber.validate_support(recipe.corpus.language, capabilities, layers, target_languages)


def list_variant_tasks(store: VariantStore) -> list[VariantTasks]:
    recipe, all_tasks = store.metadata.recipe, []
    has_held_out = any(control.held_out for control in recipe.controls.values())
    for variant in store.iter_variants():
        path, transcript = store.get_audio_path(variant.audio_filepath), variant.script
        audio_digest, language = digest_file(path), transcript.language
        task = InferenceTask(audio_digest, path, variant.duration, language, variant.ask)
        needs_targets = recipe.likelihood and TRANSLATE not in variant.ask
        needs_reference = has_held_out and variant.condition == ORIGINAL
        item = VariantTasks(variant, task)
        if needs_targets and (texts := build_likelihood_texts(transcript)):
            options = variant.ask | {"likelihood": texts}
            item = item._replace(target_likelihoods=task._replace(options=options))
        if needs_reference:
            texts = [get_reference_text(transcript)]
            options = variant.ask | {"likelihood": texts, "audio_only": True}
            item = item._replace(reference_likelihood=task._replace(options=options))
        all_tasks.append(item)
    return all_tasks


def _select_supported_tasks(
    items: list[VariantTasks], transcriber: Transcriber
) -> list[VariantTasks]:
    """Drop the likelihoods if the model cannot compute them. The held-out test also uses text."""
    if LIKELIHOOD in transcriber.recognizer.get_capabilities():
        return items
    return [VariantTasks(item.variant, item.transcript) for item in items]


def compute_predictions(
    items: list[VariantTasks], model: Model, transcriber: Transcriber, executor: Executor, seed: int
) -> Predictions:
    """Run `transcriber` on the uncached tasks. `model` has the settings to record for it."""
    items = _select_supported_tasks(items, transcriber)
    transcripts = [(item.variant, item.transcript) for item in items]
    directions = resolve_steering_directions(transcripts, transcriber, executor, seed)
    items = [_apply_steering(item, directions) for item in items]
    new_count = executor.transcribe(transcriber, [task for item in items for task in item.tasks])

    predictions, runtimes, rejections = Predictions(model.label), [], {}
    for item in items:
        result, variant_id = transcriber.require_record(item.transcript), item.variant.id
        predictions.texts[variant_id] = None if "rejection" in result else result["answer"]
        predictions.times[variant_id] = result["time"]
        if result["truncated"]:
            predictions.truncated.add(variant_id)
        if result["runtime"] not in runtimes:
            runtimes.append(result["runtime"])
        if reason := transcriber.get_rejection(item.transcript):
            rejections[variant_id] = reason
        if losses := _collect_losses(item, transcriber):
            predictions.likelihoods[variant_id] = losses
    predictions.record = {"model": model.model, **transcriber.description, "ran_on": runtimes}
    predictions.record["settings"] = model.model_dump(mode="json")
    if rejections:  # a reason may contain a host or a path, so only `run.json` stores it
        predictions.record["failed"] = rejections
        log.warning(
            f"{model.label} has no output for {format_names(rejections)}. A missing output counts "
            "as an empty one. run.json lists the reasons under `failed`."
        )
    counts = f"{format_count(len(items), 'variant')}, {format_count(new_count, 'new answer')}"
    log.info(f"{model.label}: {counts}.")
    return predictions


def _apply_steering(item: VariantTasks, directions: dict[str, SteeringVector]) -> VariantTasks:
    """Replace the steering plan in the options of each task with the learned vector."""

    def steer_task(task: InferenceTask) -> InferenceTask:
        options = task.options.copy()
        del options["steer"]
        options["steering"] = directions[item.variant.id]
        return task._replace(options=options)

    if item.variant.id not in directions:
        return item
    return item._replace(
        transcript=steer_task(item.transcript),
        target_likelihoods=item.target_likelihoods and steer_task(item.target_likelihoods),
        reference_likelihood=item.reference_likelihood and steer_task(item.reference_likelihood),
    )


def _collect_losses(item: VariantTasks, transcriber: Transcriber) -> dict[str, Any]:
    losses: dict[str, Any] = {}
    if task := item.target_likelihoods:
        answer = transcriber.require_record(task)["answer"]
        losses |= build_likelihood_fields(item.variant.script, answer, transcriber.model.label)
    task = item.reference_likelihood
    if task and (answer := transcriber.require_record(task)["answer"]):
        losses[REFERENCE_LOSS] = round(sum(answer["audio"][0]), 4)
    return losses


def transcribe_shard(
    store: VariantStore,
    transcribers: Sequence[Transcriber],
    executor: Executor,
    shard: Shard | None,
) -> None:
    """Cache the answers for the variants in `shard`, or for all of `store` if it is None.

    Steered variants are left to the final run, since a direction is learned from all shards.
    """
    items = [
        item
        for item in list_variant_tasks(store)
        if STEER not in item.variant.ask
        if not shard or shard.contains(item.transcript.audio_digest)
    ]

    def transcribe_tasks(transcriber: Transcriber) -> None:
        supported = _select_supported_tasks(items, transcriber)
        executor.transcribe(transcriber, [task for item in supported for task in item.tasks])

    raise_failures(run_each_model(transcribers, transcribe_tasks))


def run_each_model(
    transcribers: Sequence[Transcriber], function: Callable[[Transcriber], object]
) -> dict[str, ProbegenError]:
    """Call `function` for each model, and return the errors by label instead of raising them."""
    failures = {}
    for transcriber in transcribers:
        try:
            function(transcriber)
        except ProbegenError as error:
            failures[transcriber.model.label] = error
    return failures


def raise_failures(failures: dict[str, ProbegenError]) -> None:
    if failures:
        is_input_error = all(isinstance(error, InputError) for error in failures.values())
        messages = "\n".join(map(str, failures.values()))
        raise (InputError if is_input_error else WorkError)(
            f"{messages}\nNot scored: {', '.join(failures)}. Completed transcripts are cached; "
            "run again with --resume to continue."
        )
