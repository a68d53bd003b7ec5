"""The base class of recognizers whose weights run in this process, through a `ModelAdapter`."""

import gc
import pkgutil
import platform
from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from typing import Any

from probegen.core.errors import InputError
from probegen.recognizers.architectures.catalog import MAX_TOKENS_PER_SECOND, ArchitectureSpec
from probegen.recognizers.architectures.windows import WINDOWING_VERSION
from probegen.recognizers.base import InferenceRequest, Recognizer
from probegen.recognizers.devices import list_cuda_devices, resolve_device
from probegen.recognizers.model import Model

_UNSUPPORTED_SETTING_REASONS = {
    "beams": "its decoding is always greedy",
    "prompt": "it takes no text instruction",
    "punctuation": "its output style is fixed by its training",
}


class CheckpointRecognizer(Recognizer):
    identifies_weights = True

    @cached_property
    def config(self) -> dict[str, Any]:
        raise NotImplementedError

    @cached_property
    def architecture(self) -> ArchitectureSpec:
        raise NotImplementedError

    @cached_property
    def checkpoint_location(self) -> tuple[str, str | None]:
        """The path or hub name that the adapter loads, and the commit if it is a hub name."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        self._reject_unsupported_settings()
        spec, dtype = self.architecture, self.dtype
        decoding: dict[str, Any] = {"long_audio": WINDOWING_VERSION}
        if spec.is_autoregressive:
            decoding["token_limit"] = f"{MAX_TOKENS_PER_SECOND} a second, or the decoder's length"
        if "beams" in spec.supported_settings:
            decoding |= {"num_beams": self.model.beams, "do_sample": False}
        prompt, punctuation = self.prompt, self.punctuation
        settings = {"language": "the corpus's", "prompt": prompt, "punctuation": punctuation}
        decoding |= {name: settings[name] for name in settings if name in spec.supported_settings}
        if dtype != "float32":  # rounding then depends on the batch, and can change a word
            decoding["batch_size"] = self.fixed_batch_size or "by free memory"
        class_name = spec.implementation.partition(".")[2]
        return {"family": class_name.lower(), "decoding": decoding, "dtype": dtype}

    def _reject_unsupported_settings(self) -> None:
        for name, reason in _UNSUPPORTED_SETTING_REASONS.items():
            is_set = getattr(self.model, name) not in (Model.model_fields[name].default, "")
            if is_set and name not in self.architecture.supported_settings:
                source = self.model.source
                raise InputError(f"{source} does not support `{name}`: {reason}. Remove it.")

    @property
    def prompt(self) -> str | None:
        return self.model.prompt or self.architecture.default_prompt

    @property
    def punctuation(self) -> bool | None:
        is_supported = "punctuation" in self.architecture.supported_settings
        return self.model.punctuation is not False if is_supported else None

    @property
    def device(self) -> str:
        if self.model.device:
            return resolve_device(self.model.device)
        if list_cuda_devices():
            return "cuda"
        is_apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
        return "mps" if is_apple_silicon and import_module("torch").mps.is_available() else "cpu"

    @property
    def dtype(self) -> str:
        """The dtype to run with. `auto` is the checkpoint's dtype on CUDA, or else float32."""
        if self.model.dtype != "auto":
            return self.model.dtype
        checkpoint_dtype = self.config.get("dtype") or self.config.get("torch_dtype")
        if checkpoint_dtype not in ("float16", "bfloat16"):
            return "float32"
        device = self.model.device
        uses_cuda = device.startswith("cuda") if device else bool(list_cuda_devices())
        return str(checkpoint_dtype) if uses_cuda else "float32"

    @property
    def fixed_batch_size(self) -> int | None:
        """The batch size, or None if free GPU memory decides. Batching is not faster on a CPU."""
        if not self.architecture.supports_batching:
            return 1
        if "batch_size" in self.model.model_fields_set or self.device == "mps":
            return self.model.batch_size
        return None if self.device.startswith("cuda") else 1

    @cached_property
    def model_adapter(self) -> Any:
        """The `ModelAdapter`. The first access loads the weights."""
        self._reject_unsupported_settings()
        class_path = self.architecture.implementation.replace(".", ":")
        return pkgutil.resolve_name(f"{__package__}.{class_path}")(self)

    def get_batch_size(self) -> int:
        return int(self.model_adapter.batch_size)

    def list_devices(self) -> list[str]:
        return list_cuda_devices() if self.model.device in (None, "cuda") else []

    def get_runtime_info(self) -> dict[str, str]:
        return {"device": self.model_adapter.device.type, "dtype": self.model_adapter.dtype}

    def answer(self, requests: Sequence[InferenceRequest]) -> list[Any]:
        for language in {request.language for request in requests}:
            self.validate_language(language)
        for request in requests:
            if target_language := request.options.get("translate"):
                self.validate_translation(request.language, target_language)
        return list(self.model_adapter.answer(requests))

    def close(self) -> None:
        if vars(self).pop("model_adapter", None) is not None:
            gc.collect()
            import_module("torch").cuda.empty_cache()
