"""The `voices` section of a recipe."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from probegen.core.settings import RecipePath, Settings, resolve_path_or_name
from probegen.recognizers.model import Model

_DEFAULT_GATES = ("openai/whisper-small", "openai/whisper-base", "openai/whisper-tiny")


class VoiceSettings(Settings):
    engine: Literal["builtin", "xtts", "piper", "kokoro"] = Field(
        default="builtin", description="piper and kokoro support only generic voices"
    )
    source: Literal["kokoro", "piper"] | None = Field(
        default=None, description="The cloner's voice: by default kokoro in English, else piper"
    )
    files: RecipePath | None = Field(default=None, description="A directory of stock voice files")
    model: str | None = Field(default=None, description="For xtts: a model name or a directory")
    gate: Model | None = Field(default=None, description="By default, a Whisper not under test")
    attempts: int = Field(default=3, ge=1, le=7, description="Synthesis attempts per clip")
    prompt_seconds: float = Field(default=30, ge=1, le=120, description="The cloning prompt length")

    def select_gate(self, tested_models: Iterable[Model]) -> Model:
        tested_names = {Path(model.source).name for model in tested_models}
        untested_gates = (gate for gate in _DEFAULT_GATES if Path(gate).name not in tested_names)
        return self.gate or Model(model=next(untested_gates, _DEFAULT_GATES[0]))

    @field_validator("model")
    @classmethod
    def _resolve_model_path(cls, name: str | None, info: ValidationInfo) -> str | None:
        return name and resolve_path_or_name(name, info)

    @model_validator(mode="after")
    def _validate_engine_keys(self) -> Self:
        if self.files and not self.files.is_dir():
            raise ValueError(f"`files` must be a directory, got {self.files}")
        if self.model and self.engine != "xtts":
            raise ValueError(f"`model` requires `engine: xtts`, got '{self.engine}'")
        if self.source and self.engine != "builtin":
            raise ValueError(f"`source` requires `engine: builtin`, got '{self.engine}'")
        return self
