"""Validating recipe settings, with errors that carry the key path of the invalid value."""

from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from probegen.core.errors import InputError, format_suggestion
from probegen.core.extensions import Registry, resolve_extension_path
from probegen.core.settings import ValidationContext

KeyPath = tuple[str | int, ...]


class RecipeError(Exception):
    def __init__(self, location: KeyPath, message: str) -> None:
        super().__init__(message)
        self.location = location


def validate_settings[T: BaseModel](
    model: type[T], value: object, location: KeyPath, context: ValidationContext
) -> T:
    """Validate `value`, which is at `location` in a recipe. Raise `RecipeError` if invalid."""
    try:
        return model.model_validate(value, context=context)
    except ValidationError as failure:
        # A misspelt key also causes a missing key, so unknown keys are reported first.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    key_path, detail = error["loc"], error["msg"]
    name = next((key for key in reversed(key_path) if isinstance(key, str)), "")
    match error["type"]:
        case "extra_forbidden":
            suggestion = format_suggestion(name, _list_field_names(model, key_path[:-1]))
            message = f"unknown key '{name}'. {suggestion}"
        case "missing":
            message = f"`{name}` is missing."
        case "value_error":
            message = detail.removeprefix("Value error, ").removesuffix(".") + "."
        case "model_type":
            message = f"expected a mapping, not {error['input']!r:.60}."
        case _:
            message = f"`{name}`: {detail[0].lower()}{detail[1:]}, not {error['input']!r:.60}."
    raise RecipeError((*location, *key_path), message)


def validate_arguments[T: BaseModel](
    model: type[T], value: object, *, allow_code: bool = False
) -> T:
    """Validate `value`, which is a function or CLI argument. Raise `InputError` if invalid."""
    try:
        return validate_settings(model, value, (), {"allow_code": allow_code})
    except RecipeError as error:
        raise InputError(str(error).replace(" (paths are relative to the recipe)", "")) from None


def _list_field_names(model: type[BaseModel], location: KeyPath) -> list[str]:
    """Return the field names of the nested model at `location` in `model`."""
    for key in location:
        if key in model.model_fields:
            model = _find_model_class(model.model_fields[str(key)].annotation) or model
    return list(model.model_fields)


def _find_model_class(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_find_model_class, get_args(annotation))), None)


def parse_step[T: BaseModel](
    step: object, registry: Registry[type[T]], location: KeyPath, context: ValidationContext
) -> tuple[str, type[T], Any]:
    """Parse `step`, a name or `{name: parameters}`, into its name, class and parameters."""
    if isinstance(step, dict) and len(step) == 1:
        name, parameters = next(iter(step.items()))
    elif isinstance(step, str):
        name, parameters = step, None
    else:
        raise RecipeError(location, "expected each item to be a name or {name: {key: value}}.")
    name = resolve_extension_path(context.get("base_directory", Path()), str(name))
    try:
        step_class = registry.find(name, allow_code=context.get("allow_code", False))
    except InputError as error:
        raise RecipeError(location, str(error)) from None
    return name, step_class, {} if parameters is None else parameters
