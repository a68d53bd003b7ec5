"""The pydantic schema of a recipe file."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from probegen.core.settings import RecipePath, Settings, to_list
from probegen.edits.resources import BuildSettings
from probegen.io.corpora.corpus import Corpus
from probegen.pipeline.recipe.expectations import Hypothesis
from probegen.recognizers.model import Model
from probegen.scoring.settings import ScoringSettings


class Panel(Settings):
    """The panel's settings. A list is short for `{models: [...]}`, and `auto` for `{auto: 3}`."""

    models: list[Model] = Field(default=[], description="The members; with `auto`, the candidates")
    auto: int | None = Field(
        default=None, ge=2, description="The number of members to select by phoneme error rate"
    )
    phonemes: Model | None = Field(default=None, description="Replaces PocketSphinx's phone model")

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, value: Any) -> Any:
        if isinstance(value, list):
            return {"models": value}
        return {"auto": 3} if value == "auto" else value

    @model_validator(mode="after")
    def _validate_members(self) -> Self:
        if len(self.models) == 1 or len(set(self.models)) < len(self.models):
            raise ValueError("`panel` requires at least two models, without duplicates")
        return self


class RecipeSettings(BuildSettings):
    description: str = Field(default="", description="Shown at the top of the report")
    corpus: Corpus
    controls: dict[str, Corpus] = Field(default={}, description="Corpora to compare with, by name")
    probes: list[Any] = []
    all_clips: bool = Field(default=False, description="Also keep the clips without a target")
    panel: Panel = Field(
        default=Panel(), description="Models that find reference errors; by default, all vote"
    )
    corrected: RecipePath | None = Field(default=None, description="A file of corrected text")
    conditions: dict[str, Any] = {}
    models: list[Model] = []
    likelihood: bool = Field(default=False, description="Compute teacher-forced likelihoods")
    scoring: ScoringSettings = ScoringSettings()
    hypotheses: list[Hypothesis] = []

    @model_validator(mode="before")
    @classmethod
    def _drop_null_keys(cls, value: Any) -> Any:
        """Remove null keys from `value`, so a key with only commented-out items has its default."""
        if not isinstance(value, dict):
            return value
        return {k: v for k, v in value.items() if v is not None or k not in cls.model_fields}

    _wrap_scalars = field_validator("probes", "models", "hypotheses", mode="before")(to_list)
