"""The settings that control how error rates are computed and broken down."""

from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from probegen.core.errors import InputError
from probegen.core.extensions import Registry
from probegen.core.settings import Settings, load_extension
from probegen.stats.metrics import Metric

METRICS = Registry[Metric]("metric", Metric, {})


class ScoringSettings(Settings):
    normalizer: Literal["probegen", "whisper"] = "probegen"
    tokenizer: Literal["jieba"] | None = Field(
        default=None, description="Word tokenizer for WER in an unspaced script"
    )
    cer: bool = Field(default=False, description="Also compute CER for a spaced script")
    terms: list[str] = Field(default=[], description="Phrases whose errors are counted separately")
    by: list[str] = Field(default=[], description="Columns to split every metric by")
    metrics: list[str] = Field(default=[], description="Metrics from a package or a Python file")

    @field_validator("metrics")
    @classmethod
    def _resolve_metrics(cls, names: list[str], info: ValidationInfo) -> list[str]:
        return [load_extension(name, info, _validate_metric) for name in names]

    def load_extra_metrics(self) -> list[Metric]:
        # `_resolve_metrics` has already enforced the caller's `allow_code`.
        return [METRICS.find(name, allow_code=True) for name in self.metrics]


def _validate_metric(name: str, allow_code: bool) -> str:
    if not METRICS.find(name, allow_code=allow_code).measure:
        raise InputError(f"metric {name!r} has no `measure` function; only a probe can compute it")
    return name
