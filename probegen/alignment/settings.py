"""The `aligner` section of a recipe, which creates the aligner and the leak detector."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from probegen.alignment.base import Aligner
from probegen.alignment.ctc import CtcAligner, CtcLeakDetector
from probegen.alignment.leak_detection import LeakDetector, SphinxLeakDetector
from probegen.alignment.mfa import MfaAligner
from probegen.alignment.precomputed import PrecomputedAligner
from probegen.alignment.sphinx import SphinxAligner
from probegen.core.errors import InputError
from probegen.core.settings import RecipePath, Settings, resolve_path_or_name
from probegen.io.cache import Cache
from probegen.languages import get_language
from probegen.recognizers.model import Model

_KEYS_BY_ENGINE = {"mfa": ["acoustic_model", "dictionary"], "ctc": ["model"], "files": ["path"]}
_MfaModel = Annotated[str | None, Field(pattern="^[^-]", description="For mfa: a name or a file")]


class AlignerSettings(Settings):
    engine: Literal["pocketsphinx", "mfa", "ctc", "files"] = "pocketsphinx"
    acoustic_model: _MfaModel = None
    dictionary: _MfaModel = None
    model: Model | None = Field(default=None, description="For ctc: a Hugging Face CTC model")
    path: RecipePath | None = Field(default=None, description="For files: a CTM file or directory")
    listener: Model | None = Field(default=None, description="A CTC model that audits masks")
    verifier: Model | None = Field(
        default=Model(model="openai/whisper-base", device="cpu"),
        description="For pocketsphinx: a recognizer that checks whether a target was spoken",
    )

    @model_validator(mode="before")
    @classmethod
    def _parse_engine_name(cls, value: Any) -> Any:
        return {"engine": value} if isinstance(value, str) else value

    @field_validator("acoustic_model", "dictionary")
    @classmethod
    def _resolve_model_path(cls, name: str | None, info: ValidationInfo) -> str | None:
        return name and resolve_path_or_name(name, info)

    @model_validator(mode="after")
    def _validate_engine_keys(self) -> Self:
        keys = [key for keys in _KEYS_BY_ENGINE.values() for key in keys if getattr(self, key)]
        if keys != (expected_keys := _KEYS_BY_ENGINE.get(self.engine, [])):
            raise ValueError(f"`engine: {self.engine}` takes the keys {expected_keys}, got {keys}")
        if self.path and not self.path.exists():
            raise ValueError(f"`path` {self.path} does not exist")
        return self

    def supports_language(self, language: str) -> bool:
        return self.engine != "pocketsphinx" or get_language(language).can_be_pronounced

    def verifies_numbers(self, language: str) -> bool:
        """Return whether `verifier` checks every number, and not only the unaligned ones."""
        is_foreign = not get_language(language).has_sphinx_model
        return self.engine == "pocketsphinx" and is_foreign and self.verifier is not None

    def check_language(self, language: str) -> None:
        if not self.supports_language(language):
            raise InputError(
                f"The default aligner has no pronunciations for '{language}'. Use a CTC model of "
                "that language, `aligner: {engine: ctc, model: NAME}`, or the engine mfa or files."
            )

    def create_aligner(self, language: str, cache: Cache) -> Aligner:
        if self.acoustic_model and self.dictionary:
            return MfaAligner(self.acoustic_model, self.dictionary, language, cache)
        if self.model:
            return CtcAligner(self.model, language, cache)
        if self.path:
            return PrecomputedAligner(self.path, language, cache)
        self.check_language(language)
        return SphinxAligner(language)

    def create_new_audio_aligner(self, language: str, cache: Cache) -> Aligner | None:
        """Return the aligner for donors and synthesized speech, or None if `language` has none.

        Precomputed word times do not cover such audio, and MFA is slow on single clips.
        """
        has_pronunciations = get_language(language).can_be_pronounced
        if model := self.model or (not has_pronunciations and self.listener):
            return CtcAligner(model, language, cache)
        return SphinxAligner(language) if has_pronunciations else None

    def get_leak_detector_model(self, language: str) -> Model | None:
        """Return the CTC model that audits masks in `language`, or None for PocketSphinx."""
        if self.listener or get_language(language).can_be_pronounced:
            return self.listener
        if self.model is None:
            raise InputError(
                "Masks must be audited, but the default leak detector has no pronunciations for "
                f"'{language}'. Set `aligner: {{listener: NAME}}` to a CTC model of that language."
            )
        return self.model

    def create_leak_detector(self, language: str, cache: Cache) -> LeakDetector:
        model = self.get_leak_detector_model(language)
        return CtcLeakDetector(model, language, cache) if model else SphinxLeakDetector(language)
