"""The files and configuration of NVIDIA NeMo models. `architectures.nemo` loads the weights."""

import tarfile
from contextlib import suppress
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import yaml

from probegen.core.errors import InputError, ProbegenError, build_missing_extra_error
from probegen.io.hub import fetch_hub_file, get_model_directory, is_downloaded, read_model_config
from probegen.recognizers.architectures.catalog import (
    CANARY_SPEC,
    PARAKEET_SPEC,
    SALM_SPEC,
    ArchitectureSpec,
)
from probegen.recognizers.architectures.recognizer import CheckpointRecognizer

_LLM_KEY = "pretrained_llm"  # only a SALM's config.json has this key


def _get_archive_name(repository: str) -> str:
    return f"{repository.rpartition('/')[2]}.nemo"


def find_nemo_spec(source: str, revision: str | None, config: dict[str, Any]) -> str | None:
    """Return the `nemo:` spec of the directory or hub repository `source`, if it has one."""
    if _LLM_KEY in config:
        return f"nemo:{source}"
    if Path(source).is_dir():
        return next((f"nemo:{path}" for path in sorted(Path(source).glob("*.nemo"))), None)
    with suppress(Exception):  # a failed request must not mask the caller's error
        if hub.file_exists(source, _get_archive_name(source), revision=revision):
            return f"nemo:{source}"
    return None


class NemoRecognizer(CheckpointRecognizer):
    @cached_property
    def _checkpoint_path(self) -> Path:
        """The .nemo file, or the directory of a SALM (speech-augmented language model)."""
        source, revision = self.model.source, self.model.revision
        if Path(source).exists():
            return Path(source)
        if is_downloaded(source, revision=revision) and (directory := self._find_salm_directory()):
            return directory
        try:
            return fetch_hub_file(source, _get_archive_name(source), revision)
        except ProbegenError:
            with suppress(ProbegenError):
                if directory := self._find_salm_directory():
                    return directory
            raise

    def _find_salm_directory(self) -> Path | None:
        directory = get_model_directory(self.model.source, self.model.revision)
        return directory if _LLM_KEY in read_model_config(str(directory), "config.json") else None

    @cached_property
    def _commit(self) -> str | None:
        path = self._checkpoint_path
        if Path(self.model.source).exists():
            return None
        return path.name if path.is_dir() else path.parent.name

    @cached_property
    def checkpoint_location(self) -> tuple[str, str | None]:
        path = self._checkpoint_path
        return (self.model.source, self._commit) if path.is_dir() else (str(path), None)

    @cached_property
    def config(self) -> dict[str, Any]:
        if (path := self._checkpoint_path).is_dir():
            if _LLM_KEY in (config := read_model_config(str(path), "config.json")):
                return config
        else:
            with suppress(tarfile.TarError, yaml.YAMLError), tarfile.open(path) as archive:
                for member in archive:
                    is_config = Path(member.name).name == "model_config.yaml"
                    if is_config and (file := archive.extractfile(member)):
                        return dict(yaml.load(file, yaml.BaseLoader))
        raise InputError(f"{self.model.source} is neither a .nemo file nor a SALM directory.")

    @cached_property
    def architecture(self) -> ArchitectureSpec:
        if self.model.trust_remote_code:
            raise InputError("nemo: models do not support `trust_remote_code`. Remove the setting.")
        if _LLM_KEY in self.config:
            return SALM_SPEC
        return CANARY_SPEC if "prompt_format" in self.config else PARAKEET_SPEC

    def describe(self) -> dict[str, Any]:
        try:
            libraries = {name: version(name) for name in ("nemo_toolkit", "torch", "transformers")}
        except PackageNotFoundError:
            raise build_missing_extra_error("A NeMo model", "nemo") from None
        description, is_salm = super().describe(), self.architecture == SALM_SPEC
        description["decoding"]["search"] = "greedy" if is_salm else "the checkpoint's"
        if is_salm:
            description["language_model"] = self._get_llm_version()
        revision = self._commit or f"files:{self.cache.digest_tree(self._checkpoint_path)}"
        return description | {"revision": revision, "libraries": libraries}

    def _get_llm_version(self) -> str:
        """Return the version of the LLM whose tokenizer and configuration the SALM loads."""
        name = self.config[_LLM_KEY]
        if (self._checkpoint_path / "llm_backbone").is_dir():
            return "the checkpoint's"
        if Path(name).is_dir():
            return f"files:{self.cache.digest_tree(Path(name))}"
        return f"{name}@{get_model_directory(name).name}"
