"""A model's settings, and the permissions that a recipe needs to run the model."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, cast
from urllib.parse import urlsplit

import yaml
from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from probegen.core.errors import InputError
from probegen.core.settings import Settings, resolve_path_or_name
from probegen.core.validation import validate_arguments
from probegen.io.atomic import to_safe_filename
from probegen.recognizers.callables import build_callable_spec, get_callable_name
from probegen.recognizers.command_line import (
    get_command_name,
    is_program,
    split_assignment,
    split_command,
)

HUGGING_FACE = "hf"
DEFAULT_KEY_VARIABLE = "PROBEGEN_API_KEY"
_KEY_VARIABLE = re.compile(rf"{DEFAULT_KEY_VARIABLE}(_[A-Z0-9_]+)?")
_PROVIDER_SPEC = re.compile(r"([a-z][\w-]+):(.+)", re.DOTALL)
_AZURE_QUERY = re.compile(r"api-version=(\d{4}-\d\d-\d\d(-preview)?|preview|latest|v\d)")
_LOCAL_SETTINGS = ("beams", "punctuation", "device", "dtype", "batch_size", "trust_remote_code")
_ENDPOINT_SETTINGS = ("concurrency", "api_key_variable", "window_seconds")
_UNSUPPORTED_SETTINGS = {
    HUGGING_FACE: (*_ENDPOINT_SETTINGS, "timeout"),
    "nemo": (*_ENDPOINT_SETTINGS, "beams", "timeout"),
    "endpoint": _LOCAL_SETTINGS,
    "command": (*_LOCAL_SETTINGS, *_ENDPOINT_SETTINGS, "prompt"),
    "python": (*_LOCAL_SETTINGS, *_ENDPOINT_SETTINGS, "prompt", "timeout"),
}


class Model(Settings):
    """The spec and settings of a recognizer. A string is shorthand for `{model: ...}`."""

    model: str = Field(min_length=1, description="A hub name, a directory, or PROVIDER:SOURCE")
    name: str | None = Field(default=None, description="The model's name in the results")
    family: str | None = Field(default=None, description="A label shared by related models")
    revision: str | None = Field(default=None, description="A hub revision, or your own label")
    beams: int = Field(default=1, ge=1, le=64, description="Beam width; 1 is greedy decoding")
    prompt: str | None = Field(default=None, description="The instruction, if supported")
    punctuation: bool | None = Field(default=None, description="Output punctuation, if optional")
    device: str | None = Field(default=None, description="Such as cpu or cuda:1. Default: any GPU")
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = Field(
        default="auto", description="auto: the checkpoint's dtype on a GPU, float32 on a CPU"
    )
    batch_size: int = Field(
        default=16, ge=1, le=1024, description="If unset, CUDA uses more where memory allows"
    )
    trust_remote_code: bool = Field(default=False, description="Requires --allow-code")
    concurrency: int = Field(default=4, ge=1, le=256, description="Concurrent endpoint requests")
    timeout: float = Field(default=300, gt=0, description="Seconds to wait for each clip's answer")
    api_key_variable: str | None = Field(
        default=None, description="The variable with an endpoint's key: PROBEGEN_API_KEY_NAME"
    )
    window_seconds: float | None = Field(
        default=None, ge=10, description="The maximum audio duration per endpoint request"
    )
    _function: Callable[..., Any] | None = PrivateAttr(default=None)
    _stored_label: str | None = PrivateAttr(default=None)

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        return {"model": str(value)} if isinstance(value, str | Path) else value

    @field_validator("model")
    @classmethod
    def _resolve_spec(cls, spec: str, info: ValidationInfo) -> str:
        """Validate `spec`, and resolve its paths relative to the recipe."""
        provider, source = _split_spec(spec)
        if provider == "command":
            return f"command:{_resolve_command(source, info)}"
        if provider == "python" and (file := source.rpartition(":")[0]).endswith(".py"):
            return spec.replace(file, resolve_path_or_name(file, info), 1)
        if provider == "endpoint":
            _validate_endpoint(source)
        if source != spec:
            return spec
        if os.path.isdir(directory := resolve_path_or_name(spec, info)):
            return directory
        if spec.endswith(".nemo"):
            raise ValueError(f"model '{spec}' is a NeMo checkpoint: use the spec nemo:{spec}")
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", spec):
            raise ValueError(f"model '{spec}' is neither a directory nor a Hugging Face hub name")
        return spec

    @field_validator("api_key_variable")
    @classmethod
    def _validate_key_variable(cls, variable: str | None) -> str | None:
        """Require a prefix, so that a recipe cannot send other environment variables to a host."""
        if variable is not None and not _KEY_VARIABLE.fullmatch(variable):
            raise ValueError(
                f"`api_key_variable` must name an environment variable {DEFAULT_KEY_VARIABLE} or "
                f"{DEFAULT_KEY_VARIABLE}_NAME, in upper case"
            )
        return variable

    @model_validator(mode="after")
    def _reject_unsupported_settings(self) -> Self:
        for name in _UNSUPPORTED_SETTINGS.get(self.provider, ()):
            # A stored run lists every setting, so a default value is accepted.
            if getattr(self, name) != type(self).model_fields[name].default:
                provider = "Hugging Face" if self.provider == HUGGING_FACE else f"{self.provider}:"
                raise ValueError(f"{provider} models do not support `{name}`")
        return self

    def copy_with_label(self, label: str) -> Self:
        """Return a copy whose default name is `label`, as in a stored result directory."""
        model = self.model_copy()
        model._stored_label = label
        return model

    @property
    def function(self) -> Callable[..., Any] | None:
        """The callable that the spec refers to, if any. Copies and pickles retain it."""
        return self._function

    @property
    def provider(self) -> str:
        return _split_spec(self.model)[0]

    @property
    def source(self) -> str:
        """The spec without the provider prefix."""
        return _split_spec(self.model)[1]

    @property
    def host(self) -> str | None:
        url = split_endpoint(self.source)[1]
        return urlsplit(url).hostname if self.provider == "endpoint" else None

    @property
    def key_variable(self) -> str:
        """The environment variable that holds an endpoint's API key."""
        return self.api_key_variable or DEFAULT_KEY_VARIABLE

    @property
    def display_spec(self) -> str:
        """The spec for messages and shared files, without a command's arguments."""
        if self.provider == "command":
            return f"command:{get_command_name(self.source)}"
        return self.model

    @property
    def label(self) -> str:
        """The model's name in the result tables and in `predictions/`."""
        if name := self.name or self._stored_label:
            return to_safe_filename(name)
        source = split_endpoint(self.source)[0] if self.provider == "endpoint" else self.source
        if self.provider == "command":
            source = get_command_name(source)
        elif self.provider == "python" or Path(source).is_absolute():
            source = Path(source).name
        return to_safe_filename(re.sub("[/:]", "-", source))


ModelSource = str | Path | dict[str, Any] | Model | Callable[..., str]


def parse_model(source: ModelSource) -> Model:
    if isinstance(source, str) and source.startswith("{"):
        source = _parse_settings(source)
    settings = source if isinstance(source, dict) else {"model": source}
    if not callable(function := settings.get("model")):
        return validate_arguments(Model, source)
    name = settings.get("name") or get_callable_name(function)
    spec = build_callable_spec(function, str(name))
    model = validate_arguments(Model, settings | {"model": spec, "name": name})
    model._function = function
    return model


def _parse_settings(text: str) -> dict[str, Any]:
    """Parse `text` as a YAML flow mapping of model settings, as `--model` accepts it."""
    with suppress(yaml.YAMLError):  # the original message would quote a command's arguments
        if isinstance(settings := yaml.safe_load(text), dict):
            return settings
    raise InputError(
        'Invalid YAML in the model settings: expected {model: "SPEC", name: NAME, ...}, with '
        "quotes around SPEC."
    )


def parse_models(sources: ModelSource | Sequence[ModelSource]) -> list[Model]:
    is_list = isinstance(sources, Sequence) and not isinstance(sources, str)
    return list(map(parse_model, cast(Sequence[ModelSource], sources if is_list else [sources])))


def _split_spec(spec: str) -> tuple[str, str]:
    """Return the provider and the source of `spec`."""
    match = _PROVIDER_SPEC.fullmatch(spec)
    return (match[1], match[2]) if match else (HUGGING_FACE, spec)


def _resolve_command(command: str, info: ValidationInfo) -> str:
    if not (arguments := split_command(command)) or not is_program(arguments[0]):
        raise ValueError(
            "invalid command: expected command:PROGRAM ARGS, with no quotes around the whole "
            "command and no variable assignment before PROGRAM"
        )
    return shlex.join(_resolve_argument(argument, info) for argument in arguments)


def _resolve_argument(argument: str, info: ValidationInfo) -> str:
    """Resolve a path in `argument`. A value without a dot or slash, such as `en`, is unchanged."""
    for prefix, value in (("", argument), split_assignment(argument)):
        if re.search(r"[./\\]", value) and (path := resolve_path_or_name(value, info)) != value:
            return prefix + path
    return argument


def split_endpoint(source: str) -> tuple[str, str]:
    name, _, url = source.partition("@")
    return name, url


def _validate_endpoint(source: str) -> None:
    name, url = split_endpoint(source)
    parts = urlsplit(url)
    if not name or parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("expected endpoint:MODEL@https://HOST/v1; there is no default URL")
    has_other_query = parts.query and not _AZURE_QUERY.fullmatch(parts.query)
    if parts.username or parts.password or parts.fragment or has_other_query:
        raise ValueError(
            "an endpoint URL is stored, so it cannot contain credentials, a fragment or any query "
            "except Azure's, such as ?api-version=2024-10-21. Put the key in PROBEGEN_API_KEY"
        )


@dataclass(frozen=True)
class Permissions:
    """The permissions that the user grants to a recipe, which may be untrusted."""

    allow_code: bool = False
    hosts: Sequence[str] | None = None

    def validate_models(self, models: Iterable[Model]) -> None:
        hostnames = {urlsplit(f"//{host.split('//')[-1]}").hostname for host in self.hosts or ()}
        for model in models:
            if model.host and model.host not in hostnames:
                raise InputError(
                    f"The recipe would send audio, and {model.key_variable} if it is set, to "
                    f"{model.host}. To allow that, add --allow-host {model.host}"
                )
            # NeMo checkpoints and installed providers can run arbitrary code.
            runs_code = model.trust_remote_code or model.provider not in (HUGGING_FACE, "endpoint")
            if runs_code and not self.allow_code:
                raise InputError(
                    f"The recipe's model '{model.display_spec}' runs code. If you trust the "
                    "recipe, add --allow-code"
                )


def group_by_family(labels: Iterable[tuple[str, str | None]]) -> list[list[str]]:
    """Return the model names grouped by declared family. `labels` has (name, family) pairs."""
    groups = defaultdict(list)
    for name, family in labels:
        groups[family].append(name)
    return [names for family, names in groups.items() if family]


def validate_labels(models: Iterable[Model]) -> None:
    models_by_label: dict[str, Model] = {}
    for model in models:
        if models_by_label.setdefault(model.label.lower(), model) != model:
            raise InputError(
                f"Two models would both be named '{model.label}'. Rename one, in a recipe or "
                'after --model: {model: "SPEC", name: NAME}'
            )
