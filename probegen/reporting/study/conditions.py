"""The description of a recipe's conditions, and their classification by their edits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from probegen.core.comparisons import ALL_CORPORA
from probegen.core.redaction import redact_paths
from probegen.core.transcript import ORIGINAL
from probegen.edits import EDITS
from probegen.edits.base import format_settings
from probegen.io.metadata import RecipeRecord, RunMetadata

_RECORDING_LABEL = "Recording"
_VOICE_LABELS = {  # from the most to the least similar to the recording
    "resynthesized": "Resynthesized recording",
    "same": "Same-speaker clone",
    "fresh": "Fresh-speaker clone",
    "generic": "Generic voice",
}
_CONTEXT_TEMPLATES = {
    "crop": "cropped to {margin:g} s {side} the target",
    "append": "{seconds:g} s appended from “{pool}”",
    "prepend": "{seconds:g} s prepended from “{pool}”",
}
_MASKING_EDITS = ("silence", "cut-tail")


class Step(NamedTuple):
    edit: str
    settings: Mapping[str, Any]


class StudyCondition(NamedTuple):
    """A condition that has only a voice, a mask and edits of the context, each being optional."""

    name: str
    voice: Step | None
    mask: Step | None
    context: Sequence[Step]
    label: str = ""  # it omits the mask, and is unique among the masked or the unmasked conditions


def describe_conditions(recipe: RecipeRecord) -> dict[str, str]:
    """Return a sentence for each condition and control of `recipe`."""
    descriptions = {
        name: f"The clip with {', then '.join(map(_describe_step, _parse_steps(edits)))}."
        for name, edits in recipe.conditions.items()
    }
    for name in recipe.controls:
        descriptions[f"@{name}"] = f"On the control '{name}', in place of the benchmark."
        descriptions[f"@{ALL_CORPORA}"] = "On the benchmark and its controls together."
    if descriptions:
        descriptions[ORIGINAL] = "The clip as it is."
    return _make_unique(descriptions, "{text} Its settings are those of '{name}' in the recipe.")


def _parse_steps(edits: Sequence[Mapping[str, Any]]) -> list[Step]:
    return [Step(*item) for edit in redact_paths(edits) for item in edit.items()]


def _describe_step(step: Step) -> str:
    if step.edit in EDITS.built_in:
        return EDITS.find(step.edit).format_summary(step.settings)
    return f"the edit {step.edit}{format_settings(step.settings)}"


def _make_unique(texts: Mapping[str, str], template: str) -> dict[str, str]:
    """Return `texts`, with `template` applied to each text that several names share."""
    counts = Counter(texts.values())
    return {
        name: template.format(text=text, name=name) if counts[text] > 1 else text
        for name, text in texts.items()
    }


def list_study_conditions(metadata: RunMetadata, *, is_masked: bool) -> list[StudyCondition]:
    """Return the masked or the unmasked study conditions, ordered by voice and then by context.

    The masked conditions all have the mask of the shortest one. Sweeps over a number are excluded,
    because they have their own plots.
    """
    conditions = []
    for name, edits in metadata.recipe.conditions.items():
        doses = metadata.sweeps[name].doses.values() if name in metadata.sweeps else ()
        steps = _parse_steps(edits)
        voices = [step for step in steps if step.edit == "revoice"]
        masks = [step for step in steps if step.edit in _MASKING_EDITS]
        context = [step for step in steps if step.edit in _CONTEXT_TEMPLATES]
        is_known = len(steps) == len(voices[:1] + masks[:1] + context)
        if is_known and bool(masks) == is_masked and all(isinstance(d, str) for d in doses):
            voice, mask = next(iter(voices), None), next(iter(masks), None)
            conditions.append(StudyCondition(name, voice, mask, context))
    conditions.sort(key=lambda condition: (_get_voice_rank(condition), bool(condition.context)))
    conditions = [condition for condition in conditions if condition.mask == conditions[0].mask]
    labels = _make_unique({c.name: _format_label(c) for c in conditions}, "{text} ({name})")
    return [condition._replace(label=labels[condition.name]) for condition in conditions]


def _get_voice_rank(condition: StudyCondition) -> int:
    return list(_VOICE_LABELS).index(condition.voice.settings["speaker"]) if condition.voice else -1


def _format_label(condition: StudyCondition) -> str:
    parts = [_VOICE_LABELS[condition.voice.settings["speaker"]]] if condition.voice else []
    for edit, settings in condition.context:
        side = settings.get("side", "both").replace("both", "around")
        parts.append(_CONTEXT_TEMPLATES[edit].format(**{**settings, "side": side}))
    label = ", ".join(parts) or _RECORDING_LABEL
    return label[0].upper() + label[1:]


def list_voice_conditions(metadata: RunMetadata, *, is_masked: bool) -> list[StudyCondition]:
    """Return the recording and its voices without context edits, or [] if there is no voice."""
    conditions = list_study_conditions(metadata, is_masked=is_masked)
    conditions = [condition for condition in conditions if not condition.context]
    return conditions if any(condition.voice for condition in conditions) else []
