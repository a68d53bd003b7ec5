"""Interventions: edits that change the inference options and leave the audio unchanged."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from probegen.clip import Clip
from probegen.core.errors import Skip
from probegen.core.records import PatchOptions, SteeringPlan
from probegen.core.samples import to_samples
from probegen.core.transcript import Span
from probegen.edits.base import Edit, merge_spans
from probegen.edits.crop import Crop, get_target_words
from probegen.edits.resources import Resources
from probegen.recognizers.base import ATTEND, PATCH, STEER, TRANSLATE

_MAX_DURATION_SECONDS = 30  # the input limit of one encoder pass
_DIRECTION_PATTERN = re.compile(r"\s*(\S+)\s+-\s+(\S+)\s*")


def _validate_layer(layer: int) -> int:
    if not layer:
        raise ValueError("invalid `layer` 0: the first layer is 1, and the last is -1")
    return layer


Layer = Annotated[int, AfterValidator(_validate_layer), Field(description="From 1; the last is -1")]


def _validate_duration(edit: Edit, clip: Clip) -> None:
    if len(clip.samples) > to_samples(_MAX_DURATION_SECONDS):
        raise Skip(f"`{edit.name}` supports only clips of up to {_MAX_DURATION_SECONDS} s")


class Attend(Edit):
    """Restrict the decoder's attention to the target's frames. The encoder gets the whole clip."""

    name = ATTEND
    summary_template = "the decoder attending only to {margin:g} s on each side of the target"
    needs_alignment = per_target = is_intervention = True

    margin: float = Field(default=1.0, ge=0, le=30, description="Seconds of context, as for `crop`")

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        _validate_duration(self, clip)
        cropped = Crop(margin=self.margin).apply(clip, resources)
        span = cropped.history[-1]["kept"]
        transcript = replace(cropped.script, before="", after="")  # judged like the crop
        edited = replace(clip, script=transcript, ask=clip.ask | {"attend": span})
        return edited.add_edit_record(self.name, kept=span)


class Patch(Edit):
    """Replace the target's encoder frames with those computed from a crop around the target."""

    name = PATCH
    summary_template = (
        "the target's frames at encoder layer {layer} taken from {margin:g} s around it alone"
    )
    needs_alignment = per_target = is_intervention = True

    layer: Layer = -1
    margin: float = Field(default=1.0, ge=0, le=30, description="Seconds of context, as for `crop`")

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        _validate_duration(self, clip)
        target_span = merge_spans(*(word.span for word in get_target_words(clip)), *clip.masks)
        start, end = Crop(margin=self.margin).apply(clip, resources).history[-1]["kept"]
        # Leading and trailing pauses are kept, so that a margin covering the clip is a no-op.
        start = start if any(word.span.end <= start for word in clip.words) else 0
        end = end if any(word.span.start >= end for word in clip.words) else len(clip.samples)
        patch = PatchOptions(layer=self.layer, heard=Span(start, end), taken=target_span)
        return replace(clip, ask=clip.ask | {"patch": patch}).add_edit_record(self.name, **patch)


class Steer(Edit):
    """Remove or add the mean activation difference of two conditions at one encoder layer."""

    name = STEER
    is_intervention = True

    direction: str = Field(description="Two conditions, such as `original - generic-voice`")
    action: Literal["remove", "add"] = "remove"
    layer: Layer = -1
    strength: float = Field(default=1, ge=-10, le=10, description="1 is the whole difference")
    random: bool = Field(default=False, description="Set in the automatic control condition")

    @field_validator("direction")
    @classmethod
    def _normalize_direction(cls, direction: str) -> str:
        if not (match := _DIRECTION_PATTERN.fullmatch(direction)) or match[1] == match[2]:
            raise ValueError(
                "`direction` must have the form `a - b`, with two condition names, not "
                f"{direction!r}"
            )
        return f"{match[1]} - {match[2]}"

    @classmethod
    def format_summary(cls, settings: Mapping[str, Any]) -> str:
        action = {"remove": "removed", "add": "added"}[settings["action"]]
        step = f"the direction '{settings['direction']}' {action}"
        if settings["random"]:
            step = f"a step in a random direction, as large as with {step}"
        return f"{step} at encoder layer {settings['layer']}, at strength {settings['strength']:g}"

    def list_source_conditions(self) -> list[str]:
        return self.direction.split(" - ")

    def get_control_edit(self) -> Edit | None:
        return None if self.random else self.model_copy(update={"random": True})

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        _validate_duration(self, clip)
        towards, away_from = self.list_source_conditions()
        plan = SteeringPlan(
            layer=self.layer,
            strength=self.strength,
            towards=towards,
            away_from=away_from,
            removes=self.action == "remove",
            random=self.random,
        )
        return replace(clip, ask=clip.ask | {"steer": plan})


class Translate(Edit):
    """Request a translation into the language `to`, and search the output for the target."""

    name = TRANSLATE
    summary_template = "a translation into '{to}' asked for"
    needs_targets = is_intervention = True

    to: str = Field(pattern="^[a-z]{2,3}$", description="A language code")
    words: dict[str, list[str]] = Field(default={}, description="Translations, by target text")

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        edited = replace(clip, ask=clip.ask | {"translate": self.to})
        return edited.add_edit_record(self.name, words=self.words)
