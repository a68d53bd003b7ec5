"""Estimation of a model's steering directions from the variants of a probe set."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from probegen.core.digests import compute_digest, create_rng
from probegen.core.errors import InputError
from probegen.core.records import InferenceOptions, SteeringPlan, SteeringVector
from probegen.io.variants import Variant, group_by_speaker
from probegen.pipeline.executors import Executor
from probegen.recognizers.transcriber import InferenceTask, Transcriber

type _VariantTasks = list[tuple[Variant, InferenceTask]]

_MAX_PAIRS_PER_FOLD = 22


def resolve_steering_directions(
    variant_tasks: _VariantTasks, transcriber: Transcriber, executor: Executor, seed: int
) -> dict[str, SteeringVector]:
    """Return the steering vector of each steered variant in `variant_tasks`, by variant id.

    The speakers are split into two folds, and each fold is steered with the direction estimated
    from the other fold, so that no direction contains information about the steered clip.
    """
    variants = [variant for variant, _ in variant_tasks]
    plans_by_id = {variant.id: plan for variant in variants if (plan := variant.ask.get("steer"))}
    if not (plans := {compute_digest(plan): plan for plan in plans_by_id.values()}):
        return {}
    folds: dict[str, int] = {}
    for is_control in (False, True):  # split separately: directions use only benchmark speakers
        subset = [variant for variant in variants if bool(variant.corpus) == is_control]
        for index, speaker_variants in enumerate(group_by_speaker(subset, seed)):
            folds |= {variant.id: index % 2 for variant in speaker_variants}
    training_pairs = {}
    for (digest, plan), fold in product(plans.items(), (0, 1)):
        training = [(v, task) for v, task in variant_tasks if folds[v.id] != fold and not v.corpus]
        training_pairs[digest, fold] = list(_iter_activation_pairs(training, plan, seed))
        if not training_pairs[digest, fold]:
            raise InputError(
                f"To learn a direction, the conditions '{plan['towards']}' and "
                f"'{plan['away_from']}' must both have variants for clips of several speakers."
            )
    tasks = [task for pairs in training_pairs.values() for pair in pairs for task in pair]
    executor.transcribe(transcriber, tasks)
    vectors = {}
    for (digest, fold), pairs in training_pairs.items():
        activations = [[transcriber.require_record(t)["answer"] for t in pair] for pair in pairs]
        towards, away_from = np.mean(activations, axis=0)
        rng = create_rng(seed, "direction", fold)
        vectors[digest, fold] = _build_vector(plans[digest], towards, away_from, rng)
    return {
        variant_id: vectors[compute_digest(plan), folds[variant_id]]
        for variant_id, plan in plans_by_id.items()
    }


def _iter_activation_pairs(
    variant_tasks: _VariantTasks, plan: SteeringPlan, seed: int
) -> Iterator[list[InferenceTask]]:
    """Yield a clip's tasks in both conditions of `plan`, for the same target if they share one."""
    conditions = (plan["towards"], plan["away_from"])
    options = InferenceOptions(activations=plan["layer"])
    tasks_by_clip: dict[str, dict[str, dict[object, InferenceTask]]] = {}
    for variant, task in variant_tasks:
        if variant.condition in conditions:
            clip_tasks = tasks_by_clip.setdefault(variant.source_id, {c: {} for c in conditions})
            clip_tasks[variant.condition][variant.script.focus] = task._replace(options=options)
    clip_ids = [clip_id for clip_id, tasks in tasks_by_clip.items() if all(tasks.values())]
    clip_ids.sort(key=lambda clip_id: compute_digest(seed, clip_id))
    for clip_id in clip_ids[:_MAX_PAIRS_PER_FOLD]:
        towards, away_from = tasks_by_clip[clip_id].values()
        target = next((target for target in towards if target in away_from), None)
        yield [tasks.get(target) or next(iter(tasks.values())) for tasks in (towards, away_from)]


def _build_vector(
    plan: SteeringPlan, towards: np.ndarray, away_from: np.ndarray, rng: np.random.Generator
) -> SteeringVector:
    distance = float(np.linalg.norm(towards - away_from))
    direction = (towards - away_from) / (distance or 1)
    noise = rng.normal(size=len(direction))
    step_direction = noise / np.linalg.norm(noise) if plan["random"] else direction
    return SteeringVector(
        layer=plan["layer"],
        strength=plan["strength"] * bool(distance),  # 0 if the conditions do not differ
        direction=direction.round(5).tolist(),
        along=step_direction.round(5).tolist(),
        distance=round(distance, 5),
        origin=round(float(away_from @ direction), 5) if plan["removes"] else None,
    )
