"""Parsing of a recipe's conditions, including the expansion of sweeps."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from probegen.core.errors import InputError, format_suggestion
from probegen.core.settings import Settings, ValidationContext
from probegen.core.transcript import ORIGINAL, AnnotatedTranscript, Target
from probegen.core.validation import KeyPath, RecipeError, parse_step, validate_settings
from probegen.edits import EDITS, Edit
from probegen.edits.base import list_focus_targets

MAX_CONDITIONS = 500
MAX_EDITS = 20
NAME_PATTERN = r"\w[\w.+-]{0,60}"


class ConditionScope(Settings):
    """The clips for which a condition is built."""

    probe: str | None = Field(default=None, description="Build only for this probe's targets")
    controls: bool = Field(default=True, description="Whether to build for the controls too")


class Condition(NamedTuple):
    edits: tuple[Edit, ...] = ()
    sweep: str = ""  # the name of the sweep from which this condition was expanded
    doses: dict[str, Any] = {}  # the values of the swept parameters
    serialized_edits: list[dict[str, Any]] = []  # as stored in `run.json`
    scope: ConditionScope = ConditionScope()

    def includes_corpus(self, corpus: str) -> bool:
        return self.scope.controls or not corpus

    def list_focus_targets(self, transcript: AnnotatedTranscript) -> Sequence[Target | None]:
        """Return the target of each variant of `transcript`. None denotes the whole clip."""
        if self.scope.probe:
            targets = tuple(t for t in transcript.targets if t.probe == self.scope.probe)
            if not targets:
                return []
            transcript = replace(transcript, targets=targets)
        return list_focus_targets(self.edits, transcript)


def read_conditions(data: dict[str, Any], context: ValidationContext) -> dict[str, Condition]:
    """Parse a recipe's `conditions`, and add `original` and the automatic control conditions."""
    conditions = {ORIGINAL: Condition()}
    for name, entry in data.items():
        location, value, scope = ("conditions", name), entry, ConditionScope()
        if isinstance(entry, dict) and "edits" in entry:
            value, fields = entry["edits"], {k: v for k, v in entry.items() if k != "edits"}
            scope = validate_settings(ConditionScope, fields, location, context)
        steps = value if isinstance(value, list) else [] if value is None else [value]
        if name == ORIGINAL and (steps or scope.model_fields_set):
            raise RecipeError(location, "`original` is the unedited clip, and allows no edits.")
        if not re.fullmatch(NAME_PATTERN, name):
            expected = "up to 60 letters, digits and the characters . + - _"
            raise RecipeError(location, f"invalid condition name {name!r:.80}: expected {expected}")
        if len(steps) > MAX_EDITS:
            raise RecipeError(location, f"{len(steps)} edits exceed the limit of {MAX_EDITS}.")
        chain = [parse_step(step, EDITS, (*location, i), context) for i, step in enumerate(steps)]
        expanded = _expand_sweep(name, chain, context, MAX_CONDITIONS - len(conditions))
        conditions |= {key: condition._replace(scope=scope) for key, condition in expanded.items()}
    for name, condition in list(conditions.items()):
        location = ("conditions", condition.sweep or name)
        _validate_source_conditions(condition, conditions, location)
        if condition.edits and (control := condition.edits[-1].get_control_edit()):
            control_name = get_control_name(name)
            if control_name in conditions or len(conditions) >= MAX_CONDITIONS:
                raise RecipeError(
                    location,
                    f"cannot add the control condition '{control_name}': the name is in use, or "
                    f"the recipe is at the limit of {MAX_CONDITIONS} conditions.",
                )
            conditions[control_name] = _build_control_condition(condition, control)
    return conditions


def get_control_name(name: str) -> str:
    stem, bracket, doses = name.partition("[")
    return f"{stem}+random{bracket}{doses}"


def _build_control_condition(condition: Condition, control: Edit) -> Condition:
    """Return `condition` with `control` in place of its last edit."""
    steps = [*condition.serialized_edits[:-1], {control.name: control.model_dump(mode="json")}]
    sweep = condition.sweep and get_control_name(condition.sweep)
    edits = (*condition.edits[:-1], control)
    return condition._replace(edits=edits, sweep=sweep, serialized_edits=steps)


def _validate_source_conditions(
    condition: Condition, conditions: dict[str, Condition], location: KeyPath
) -> None:
    for name in (name for edit in condition.edits for name in edit.list_source_conditions()):
        if name not in conditions:
            hint = format_suggestion(name, conditions)
            raise RecipeError(location, f"unknown condition '{name}'. {hint}")
        if any(edit.is_intervention for edit in conditions[name].edits):
            message = f"`direction` requires audio conditions, but '{name}' has an intervention."
            raise RecipeError(location, message)


def _expand_sweep(
    name: str, chain: list[tuple[str, type[Edit], Any]], context: ValidationContext, max_count: int
) -> dict[str, Condition]:
    """Return one condition per combination of the list-valued parameters in `chain`."""
    location = ("conditions", name)
    axes = {
        (index, key): values
        for index, (_, _, parameters) in enumerate(chain)
        if isinstance(parameters, dict)
        for key, values in parameters.items()
        if isinstance(values, list)
    }
    if not (count := math.prod(map(len, axes.values()))):
        raise RecipeError(location, "a sweep requires at least one value.")
    if count > max_count:
        raise RecipeError(location, f"the recipe exceeds the limit of {MAX_CONDITIONS} conditions.")
    keys, edit_names = [key for _, key in axes], [edit_class.name for _, edit_class, _ in chain]
    labels = [key if keys.count(key) == 1 else f"{edit_names[i]}{i + 1}.{key}" for i, key in axes]
    conditions = {}
    for values in product(*axes.values()):
        edits: list[Edit] = []
        steps = []
        for index, (spec, edit_class, parameters) in enumerate(chain):
            overrides = {key: v for (i, key), v in zip(axes, values, strict=True) if i == index}
            settings = parameters | overrides if overrides else parameters
            edit = validate_settings(edit_class, settings, (*location, index, spec), context)
            try:
                edit.validate_order(edits)
            except InputError as error:
                raise RecipeError(location, str(error)) from None
            edits.append(edit)
            steps.append({spec: edit.model_dump(mode="json")})
        doses = dict(zip(labels, values, strict=True))
        suffix = ",".join(f"{label}={_format_dose(value)}" for label, value in doses.items())
        full_name, sweep = (f"{name}[{suffix}]", name) if doses else (name, "")
        conditions[full_name] = Condition(tuple(edits), sweep, doses, steps)
    if len(conditions) < count:
        raise RecipeError(location, f"the sweep '{name}' has a duplicate value.")
    return conditions


def _format_dose(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else re.sub(r"\s", "_", Path(str(value)).name)
