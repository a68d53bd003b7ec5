"""`run --dry-run`: estimate the work of a recipe without writing a probe set or running a model."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from probegen.core.digests import compute_digest
from probegen.core.errors import Skip, format_count
from probegen.core.progress import track_progress
from probegen.edits.resources import Resources
from probegen.edits.silence import Silence
from probegen.io.cache import Cache
from probegen.io.hub import is_downloaded
from probegen.io.keys import KeyPaths
from probegen.io.variants import normalize_skip_reason
from probegen.pipeline.default_recipe import build_default_recipe
from probegen.pipeline.plan import Plan, PlannedClip, find_targets, read_corpora
from probegen.pipeline.recipe.conditions import Condition
from probegen.pipeline.recipe.loading import RecipeSource, load_recipe
from probegen.recognizers.api_keys import validate_api_keys
from probegen.recognizers.model import HUGGING_FACE, ModelSource
from probegen.synthesis.engine import FRAME_ENCODER_MODEL, FRESH_SPEAKER, SAME_SPEAKER
from probegen.synthesis.stock import open_stock_engine

_MAX_SAMPLED_CLIPS, _MAX_TARGETS_PER_CLIP = 30, 3


@dataclass(frozen=True)
class Preview:
    """The result of `dry_run`."""

    clip_count: int
    selected_count: int
    unusable_count: int  # of the selected clips
    target_counts: dict[str, int]  # by probe
    variant_counts: dict[str, int]  # by condition, before any variant is skipped
    audio_minutes: dict[str, float]  # by condition
    models: list[str]
    downloads: list[str]
    notes: list[str]

    def __str__(self) -> str:
        targets = ", ".join(f"{count} {probe}" for probe, count in self.target_counts.items())
        rows = [(name, n, self.audio_minutes[name]) for name, n in self.variant_counts.items()]
        rows.append(("in all", sum(self.variant_counts.values()), sum(self.audio_minutes.values())))
        width = max(len(name) for name, _, _ in rows)
        lines = [
            f"Clips: {self.selected_count} of {self.clip_count} enter; {self.unusable_count} of "
            "those cannot be used.",
            f"Targets: {targets or 'none'}.",
            "Variants, before any is skipped:",
            *(f"  {name:{width}} {n:7}  about {m:.1f} minutes of audio" for name, n, m in rows),
            f"Models: {', '.join(self.models) or 'none'}.",
            f"Downloads: {', '.join(self.downloads) or 'none'}.",
        ]
        return "\n".join(lines + self.notes)


def dry_run(
    recipe: RecipeSource,
    *,
    models: ModelSource | Sequence[ModelSource] | None = None,
    language: str | None = None,
    control: Path | str | None = None,
    held_out: Path | str | None = None,
    key: KeyPaths | None = None,
    allow_code: bool = False,
) -> Preview:
    """Estimate what `run` would build and download.

    Args:
        recipe, models, language, control, held_out, key, allow_code: As in `run`.

    Returns:
        The counts of clips, targets and variants, the audio durations and the downloads.

    Raises:
        InputError: The recipe or a corpus is invalid, or an API key is missing.
    """
    default, cache = build_default_recipe(recipe, models, language, control, held_out, key), Cache()
    loaded_recipe = default.recipe if default else load_recipe(recipe, allow_code=allow_code)
    validate_api_keys(loaded_recipe.helper_models + loaded_recipe.models)
    plan, conditions = read_corpora(loaded_recipe, cache), loaded_recipe.conditions
    find_targets(plan, cache, None)
    variant_counts, audio_minutes = dict.fromkeys(conditions, 0), dict.fromkeys(conditions, 0.0)
    usable_clips = list(iter_usable_clips(plan))
    for clip, seconds in usable_clips:
        for name, condition in conditions.items():
            for variant_seconds in iter_variant_durations(condition, clip, seconds):
                variant_counts[name] += 1
                audio_minutes[name] += variant_seconds / 60
    target_counts = Counter(target.probe for clip in plan.clips for target in clip.script.targets)
    notes = [*(default.notes if default else ()), *plan.notes]
    if loaded_recipe.panel_candidates:
        clips = format_count(len(plan.all_entries), "clip")
        notes.append(f"Reference errors are not counted: they require transcribing {clips}.")
    if mask_note := _estimate_mask_success(plan, cache):
        notes.append(mask_note)
    return Preview(
        clip_count=len(plan.all_entries),
        selected_count=len(plan.clips),
        unusable_count=len(plan.clips) - len(usable_clips),
        target_counts={probe: target_counts[probe] for probe in loaded_recipe.probes},
        variant_counts=variant_counts,
        audio_minutes=audio_minutes,
        models=[model.display_spec for model in loaded_recipe.models],
        downloads=list_downloads(plan),
        notes=notes,
    )


def iter_usable_clips(plan: Plan) -> Iterator[tuple[PlannedClip, float]]:
    """Yield each clip of `plan` that has text and audio, with its duration in seconds."""
    for clip in plan.clips:
        with suppress(Skip):
            if not clip.skip_reason and (seconds := clip.entry.read_duration()):
                yield clip, seconds


def iter_variant_durations(
    condition: Condition, clip: PlannedClip, clip_seconds: float
) -> Iterator[float]:
    """Yield the approximate duration in seconds of each variant of `clip` in `condition`."""
    if condition.includes_corpus(clip.corpus):
        for focus in condition.list_focus_targets(clip.script):
            seconds = clip_seconds
            for edit in condition.edits:
                seconds = edit.estimate_duration(seconds, focus)
            yield seconds


def list_downloads(plan: Plan) -> list[str]:
    names = (name for name, file in _iter_hub_files(plan) if not is_downloaded(name, file))
    return list(dict.fromkeys(names))


def _estimate_mask_success(plan: Plan, cache: Cache) -> str | None:
    """Mask a sample of the targets in `plan`, and return a note on the success rate, if any."""
    recipe, aligner = plan.recipe, plan.recipe.settings.aligner
    silence = next((edit for edit in recipe.edits if isinstance(edit, Silence)), None)
    if silence is None:
        return None
    if aligner.engine != "pocketsphinx" or aligner.listener:
        return "The share of maskable targets is estimated only with the default aligner."
    clips = [clip for clip in plan.clips if any(t.maskable for t in clip.script.targets)]
    clips.sort(key=lambda clip: compute_digest(recipe.settings.seed, clip.entry.id))
    if not (clips := clips[:_MAX_SAMPLED_CLIPS]):
        return None
    # A dry run loads no model, so the estimate is that of the aligner alone.
    settings = recipe.settings.model_copy(
        update={"aligner": aligner.model_copy(update={"verifier": None})}
    )
    resources, attempt_count, reasons = Resources(settings, recipe.language, cache), 0, []
    for clip in track_progress(clips, "Testing masks"):
        load_clip = functools.partial(resources.load_clip, clip.entry, clip.script, clip.corpus)
        get_clip = functools.cache(load_clip)
        for target in [t for t in clip.script.targets if t.maskable][:_MAX_TARGETS_PER_CLIP]:
            attempt_count += 1
            try:
                get_clip().edit(silence, target=target)
            except Skip as skip:
                reasons.append(str(skip))
    success_count = attempt_count - len(reasons)
    counts = f"{success_count} of {attempt_count} in {format_count(len(clips), 'clip')}"
    note = f"Masks: about {success_count / attempt_count:.0%} of the targets get one ({counts})."
    if reasons:
        reason_counts = Counter(map(normalize_skip_reason, reasons))
        example = max(reasons, key=lambda reason: reason_counts[normalize_skip_reason(reason)])
        note += f" One was skipped because {example}."
    return note


def _iter_hub_files(plan: Plan) -> Iterator[tuple[str, str]]:
    """Yield each repository that `plan` needs, with a file whose presence shows it is cached."""
    recipe, settings = plan.recipe, plan.recipe.settings
    models = [*recipe.models, *settings.panel.models, settings.panel.phonemes]
    models += [settings.aligner.model, settings.aligner.listener]
    if recipe.verifies_numbers:
        models.append(settings.aligner.verifier)
    pools = [name for edit in recipe.edits if edit.adds_speech for name in edit.list_pool_names()]
    if any(not entry.text for name in pools for entry in plan.pools[name]):
        models.append(settings.donor_recognizer)
    if speaker_modes := {edit.voice_role for edit in recipe.edits if edit.is_synthesis}:
        models.append(settings.voices.select_gate(recipe.models))
        if settings.voices.engine == "xtts":
            yield settings.voices.model or "XTTS v2 (unless coqui-tts has it)", ""
        else:
            engine = open_stock_engine(settings.voices, recipe.language, Cache())
            yield engine.repository, engine.weights_file
            if not speaker_modes.isdisjoint((SAME_SPEAKER, FRESH_SPEAKER)):
                yield FRAME_ENCODER_MODEL, "model.safetensors"
    hub_models = [model for model in models if model and model.provider in (HUGGING_FACE, "nemo")]
    yield from ((model.source, "config.json") for model in hub_models)
