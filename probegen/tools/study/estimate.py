"""A rough estimate of a study's size and duration, made before any model runs.

The rates are CPU seconds on one core, measured on LibriSpeech. They hold within a factor of about
two on such a machine, and the progress lines then show the actual rate.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from probegen.core.transcript import REFERENCE_ERROR, Span, Target
from probegen.io.hub import find_weights_size
from probegen.pipeline.plan import Plan
from probegen.recognizers.model import HUGGING_FACE, Model
from probegen.tools.dry_run import iter_usable_clips, iter_variant_durations

_CLIPS_PER_ERROR = 2  # assumed until the models have searched for reference errors
_ALIGNMENT_RATE = 0.1  # per second of audio, with the audit of masks
_SYNTHESIS_RATES = {"kokoro": 1.5, "piper": 0.8}  # per second of audio, with cloning and alignment
_ATTEMPTS_PER_CLONE = 1.4
_SECONDS_PER_CLIP_AND_GIGABYTE = 7.0  # of float32 weights


class StudyEstimate(NamedTuple):
    variant_count: int
    cpu_seconds: float
    voice_seconds: float  # the part of `cpu_seconds` for synthesis
    unknown_models: list[str]  # whose time `cpu_seconds` does not include
    target_counts: Counter[str]  # in the benchmark, by probe


def estimate_study(plan: Plan) -> StudyEstimate:
    recipe, voices = plan.recipe, plan.recipe.settings.voices
    clips = list(iter_usable_clips(plan))
    target_counts = Counter(t.probe for c, _ in clips if not c.corpus for t in c.script.targets)
    variant_count, synthesized_seconds = 0, list[float]()
    for index, (planned_clip, seconds) in enumerate(clips):
        clip = planned_clip
        if recipe.panel_candidates and index % _CLIPS_PER_ERROR == 0:
            error = Target(REFERENCE_ERROR, Span(0, 0), "", "word")
            clip = clip._replace(script=replace(clip.script, targets=(*clip.script.targets, error)))
        voice_edits = set()  # a clip's conditions in one voice share the synthesized audio
        for condition in recipe.conditions.values():
            count = len(list(iter_variant_durations(condition, clip, seconds)))
            variant_count += count
            voice_edits |= {e.voice_role for e in condition.edits if count and e.is_synthesis}
        synthesized_seconds += [seconds] * len(voice_edits)

    voice_seconds, unknown_models = 0.0, []
    if synthesized_seconds:
        gate_seconds = _estimate_clip_seconds(voices.select_gate(recipe.models)) or 0
        rate = _SYNTHESIS_RATES[voices.source or voices.engine]
        attempt_seconds = sum(rate * seconds + gate_seconds for seconds in synthesized_seconds)
        voice_seconds = _ATTEMPTS_PER_CLONE * attempt_seconds
    cpu_seconds = voice_seconds + _ALIGNMENT_RATE * sum(seconds for _, seconds in clips)
    for model in dict.fromkeys([*recipe.models, *recipe.panel_candidates]):
        if (clip_seconds := _estimate_clip_seconds(model)) is None:
            unknown_models.append(model.label)
        cpu_seconds += (clip_seconds or 0) * (
            variant_count if model in recipe.models else len(clips)
        )
    return StudyEstimate(variant_count, cpu_seconds, voice_seconds, unknown_models, target_counts)


def _estimate_clip_seconds(model: Model) -> float | None:
    size = (
        find_weights_size(model.source, model.revision) if model.provider == HUGGING_FACE else None
    )
    return size and size / 1e9 * _SECONDS_PER_CLIP_AND_GIGABYTE
