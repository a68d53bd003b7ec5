"""The base class and the shared validators of recipe settings."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypedDict

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo

from probegen.core.errors import InputError
from probegen.core.extensions import resolve_extension_path


class ValidationContext(TypedDict, total=False):
    """The directory and the permissions of the recipe that is being validated."""

    base_directory: Path
    allow_code: bool


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


def to_list(value: object) -> object:
    """Wrap `value` in a list, unless it is a list or a tuple."""
    return value if isinstance(value, list | tuple) else [value]


def _resolve_recipe_path(path: Path, info: ValidationInfo) -> Path:
    directory = Path((info.context or {}).get("base_directory", "."))
    return Path(os.path.abspath(directory / os.path.expanduser(path)))


def resolve_path_or_name(text: str, info: ValidationInfo) -> str:
    """Return the absolute path of `text` if it exists. Otherwise `text` is a name, as on a hub."""
    path = _resolve_recipe_path(Path(text), info)
    return str(path) if os.path.exists(path) else text


def load_extension[T](name: str, info: ValidationInfo, load: Callable[..., T]) -> T:
    """Call `load` with `name`, in which a Python file is resolved relative to the recipe."""
    context = info.context or {}
    try:
        resolved_name = resolve_extension_path(context.get("base_directory", Path()), name)
        return load(resolved_name, allow_code=context.get("allow_code", False))
    except InputError as error:
        raise ValueError(str(error)) from None


RecipePath = Annotated[Path, AfterValidator(_resolve_recipe_path)]
