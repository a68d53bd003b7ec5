"""Resolving a component by name: built in, installed as an entry point, or in a Python file."""

import os
import pkgutil
import sys
from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from probegen.core.digests import digest_file
from probegen.core.errors import InputError, format_suggestion, wrap_errors
from probegen.core.source_files import MODULE_PREFIX, digest_source, import_file

PYTHON_FILE_PREFIX = "python:"  # as in python:my_edits.py:Muffle


class Registry[T]:
    """The components of one kind. Packages add components in the entry points `probegen.KINDs`."""

    def __init__(self, kind: str, base: type, built_in: Mapping[str, Any]) -> None:
        """A value of `built_in` may be a `module:name` string, which is imported on first use."""
        self._kind, self._base, self.built_in = kind, base, built_in

    @classmethod
    def from_module(cls, kind: str, base: type, namespace: Mapping[str, Any]) -> Registry[T]:
        """Register each subclass of `base` in `namespace` that has a `name` attribute."""
        classes = [v for v in namespace.values() if isinstance(v, type) and issubclass(v, base)]
        return cls(kind, base, {c.name: c for c in classes if hasattr(c, "name")})

    def list_names(self) -> list[str]:
        return [*self.built_in, *_get_entry_points(self._kind)]

    def __contains__(self, name: str) -> bool:
        return name in self.built_in or name in _get_entry_points(self._kind)

    def find(self, name: str, *, allow_code: bool = False) -> T:
        """Load the component `name`. A name that refers to a Python file requires `allow_code`."""
        with wrap_errors(f"Loading the {self._kind} '{name}'", InputError):
            if name.startswith(PYTHON_FILE_PREFIX):
                value = _load_from_file(name, allow_code)
            elif name in self:
                value = self.built_in.get(name) or _get_entry_points(self._kind)[name].load()
            else:
                suggestion = format_suggestion(name, self.list_names())
                raise InputError(f"unknown {self._kind} '{name}'. {suggestion}")
            component: T = pkgutil.resolve_name(value) if isinstance(value, str) else value
        component_class = component if isinstance(component, type) else type(component)
        if not issubclass(component_class, self._base):
            raise InputError(f"'{name}' must be a {self._base.__module__}.{self._base.__name__}.")
        return component


@cache
def _get_entry_points(kind: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=f"probegen.{kind}s")}


def digest_class_source(extension_class: type) -> str | None:
    """Return the digest of the file that defines `extension_class`, or None if it is built in.

    Cache keys include this digest, because an author may edit a class without raising its version.
    """
    module_name = extension_class.__module__
    file = getattr(sys.modules.get(module_name), "__file__", None)
    if not file or module_name.startswith("probegen."):
        return None
    path = Path(file)
    return digest_source(path) if module_name.startswith(MODULE_PREFIX) else digest_file(path)


def resolve_extension_path(directory: Path, name: str) -> str:
    """Return `name`, with the file of a `python:FILE:NAME` resolved against `directory`."""
    if not name.startswith(PYTHON_FILE_PREFIX):
        return name
    file, _, attribute = name.removeprefix(PYTHON_FILE_PREFIX).rpartition(":")
    return f"{PYTHON_FILE_PREFIX}{os.path.abspath(directory / file)}:{attribute}"


def _load_from_file(name: str, allow_code: bool) -> Any:
    file, _, attribute = name.removeprefix(PYTHON_FILE_PREFIX).rpartition(":")
    if not allow_code:
        raise InputError(f"'{name}' runs code. If you trust the file, add --allow-code")
    if not (file.endswith(".py") and os.path.isfile(file)):
        raise InputError(f"'{name}' names no existing Python file: expected python:FILE.py:NAME.")
    return getattr(import_file(Path(file)), attribute)
