"""The configuration of Hugging Face models. The adapters in `architectures` load the weights."""

import pkgutil
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from probegen.core.errors import InputError, require_extra
from probegen.io.hub import get_model_directory, read_model_config
from probegen.recognizers.architectures.catalog import (
    CTC_SPEC,
    MMS_SPEC,
    SPECS_BY_MODEL_TYPE,
    ArchitectureSpec,
    find_language_adapter,
)
from probegen.recognizers.architectures.recognizer import CheckpointRecognizer
from probegen.recognizers.base import ATTEND, LIKELIHOOD, PATCH, STEER, TRANSLATE, TRIM_PADDING
from probegen.recognizers.language_codes import to_whisper_code
from probegen.recognizers.nemo import find_nemo_spec

_MAX_LIGHTWEIGHT_HIDDEN_SIZE = 768
_DEPTH_KEYS = ("encoder_layers", "encoder_num_hidden_layers", "num_layers", "num_hidden_layers")


class HuggingFaceRecognizer(CheckpointRecognizer):
    @cached_property
    def checkpoint_location(self) -> tuple[str, str | None]:
        source = self.model.source
        try:
            directory = get_model_directory(source, self.model.revision)
        except InputError:
            self._reject_nemo_checkpoint({})
            raise
        return source, None if Path(source).is_dir() else directory.name

    def _reject_nemo_checkpoint(self, config: dict[str, Any]) -> None:
        if spec := find_nemo_spec(self.model.source, self.model.revision, config):
            raise InputError(
                f"{self.model.source} has a NeMo checkpoint, but none that transformers can load. "
                f"Use the spec {spec}, which needs the 'nemo' extra."
            ) from None

    def _read_config(self, filename: str) -> dict[str, Any]:
        source, commit = self.checkpoint_location
        return read_model_config(source, filename, commit)

    @cached_property
    def config(self) -> dict[str, Any]:
        return self._read_config("config.json")

    @cached_property
    def architecture(self) -> ArchitectureSpec:
        source, model_type = self.model.source, self.config.get("model_type")
        spec = SPECS_BY_MODEL_TYPE.get(str(model_type))
        is_ctc = any(name.endswith("ForCTC") for name in self.config.get("architectures") or ())
        if is_ctc and (spec is None or spec.is_autoregressive):
            return MMS_SPEC if self.config.get("adapter_attn_dim") else CTC_SPEC
        if spec is None:
            self._reject_nemo_checkpoint(self.config)
            raise InputError(
                f"Unsupported model_type '{model_type}' in {source}: expected a CTC model or one "
                f"of {', '.join(SPECS_BY_MODEL_TYPE)}. Use command: or endpoint: for other models."
            )
        for library, extra in spec.extras_by_library.items():
            require_extra(library, source, extra)
        if self.config.get("has_lora_adapter"):
            if not self._read_config("adapter_config.json"):
                raise InputError(
                    f"{source} requires a LoRA adapter, but has no adapter_config.json. If the "
                    "adapter was merged, set has_lora_adapter to false in config.json."
                )
            require_extra("peft", f"The LoRA adapter of {source}", "lora")
        return spec

    def describe(self) -> dict[str, Any]:
        description = super().describe()
        if self._is_whisper:
            self._whisper_languages  # noqa: B018 - this validates generation_config.json
            description["decoding"] |= {"task": "transcribe", "temperature_fallback": False}
        elif not self.architecture.is_autoregressive:
            description["decoding"] |= {"search": "greedy", "language_model": None}
        source, commit = self.checkpoint_location
        libraries = ["transformers", "torch", *self.architecture.extras_by_library]
        return description | {
            "revision": commit or f"files:{self.cache.digest_tree(Path(source))}",
            "trust_remote_code": self.model.trust_remote_code,
            "libraries": {name: version(name) for name in libraries},
        }

    @property
    def _is_whisper(self) -> bool:
        return self.architecture == SPECS_BY_MODEL_TYPE["whisper"]

    @cached_property
    def _whisper_languages(self) -> set[str]:
        config = self._read_config("generation_config.json")
        required_keys = {"is_multilingual", "no_timestamps_token_id"}
        if config.get("is_multilingual"):
            required_keys |= {"lang_to_id", "task_to_id"}
        if missing_keys := sorted(required_keys - config.keys()):
            raise InputError(
                f"{self.model.source} has no generation_config.json with "
                f"{' and '.join(missing_keys)}, so the language and task cannot be set. Copy that "
                "file from the base Whisper model into the model directory."
            )
        tokens = config["lang_to_id"] if config["is_multilingual"] else ["en"]
        return {token.strip("<|>") for token in tokens}

    def get_capabilities(self) -> frozenset[str]:
        capabilities = frozenset([ATTEND, LIKELIHOOD, STEER, PATCH])
        capabilities |= {TRIM_PADDING} if self._is_whisper else set()
        is_monolingual = self._is_whisper and len(self._whisper_languages) == 1
        can_translate = self.architecture.supports_translation and not is_monolingual
        return capabilities | {TRANSLATE} if can_translate else capabilities

    def count_encoder_layers(self) -> int | None:
        config = self.config.get("encoder_config") or self.config.get("audio_config") or self.config
        return next((int(config[key]) for key in _DEPTH_KEYS if key in config), None)

    def validate_language(self, language: str) -> None:
        if self._is_whisper and to_whisper_code(language) not in self._whisper_languages:
            raise InputError(f"{self.model.source} does not support the language '{language}'.")
        if self.config.get("adapter_attn_dim"):
            find_language_adapter(*self.checkpoint_location, language)
        path = self.architecture.languages_path
        if path and language not in (languages := pkgutil.resolve_name(path)):
            raise InputError(
                f"{self.model.source} does not support the language '{language}': expected one of "
                f"{', '.join(sorted(languages))}."
            )

    def validate_translation(self, language: str, target_language: str) -> None:
        self.validate_language(target_language)
        if self.architecture.pivot_language not in (None, language, target_language):
            raise InputError(
                f"{self.model.source} cannot translate '{language}' into '{target_language}': it "
                f"translates only from or into '{self.architecture.pivot_language}'."
            )

    def is_lightweight(self) -> bool:
        """Return True for a small model on a CPU, where replicas are faster than threads."""
        hidden_size = self.config.get("d_model") or self.config.get("hidden_size") or 0
        return 0 < hidden_size <= _MAX_LIGHTWEIGHT_HIDDEN_SIZE and self.device == "cpu"
