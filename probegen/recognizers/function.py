"""A Python function as a model: `function(audio, language) -> str`, on 16 kHz float32 audio."""

import pkgutil
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from probegen.core.digests import digest_file
from probegen.core.errors import InputError
from probegen.core.source_files import digest_source, import_file
from probegen.io.audio.levels import to_float
from probegen.io.cache import Cache
from probegen.recognizers.base import InferenceRequest, Recognizer
from probegen.recognizers.callables import IN_MEMORY_MODULE
from probegen.recognizers.model import Model


class FunctionRecognizer(Recognizer):
    """Runs `package.module:function`, `file.py:function` or the callable in `model.function`."""

    def __init__(self, model: Model, cache: Cache) -> None:
        super().__init__(model, cache)
        self._module, _, self._function_name = model.source.rpartition(":")
        self._is_file = self._module.endswith(".py")

    def _find_source_file(self) -> Path:
        try:
            spec = None if self._is_file else find_spec(self._module)
        except ImportError, ValueError:
            spec = None
        path = Path(spec.origin or "" if spec else self._module)
        if not path.is_file():
            raise InputError(
                f"Cannot find the module or file '{self._module}': expected "
                "python:package.module:function or python:file.py:function."
            )
        return path

    def describe(self) -> dict[str, Any]:
        if self._module != IN_MEMORY_MODULE:
            digest = digest_source if self._is_file else digest_file
            return super().describe() | {"source": digest(self._find_source_file())}
        if self.model.function is None:
            raise InputError(
                f"Model {self.model.label} refers to a callable in another Python process. Pass "
                "the callable to probegen.transcribe again."
            )
        return super().describe()

    @cached_property
    def _function(self) -> Any:
        if self.model.function is not None:
            return self.model.function
        name = self._module
        module = import_file(Path(name)) if self._is_file else pkgutil.resolve_name(name)
        if not callable(function := vars(module).get(self._function_name)):
            raise InputError(f"Module {name} has no function '{self._function_name}'.")
        return function

    def get_runtime_info(self) -> dict[str, str]:
        self._function  # noqa: B018 - import the function now, so that the import is not timed
        return {}

    def answer(self, requests: Sequence[InferenceRequest]) -> list[Any]:
        return [self._function(to_float(request.samples), request.language) for request in requests]
