"""Fetching model files from the Hugging Face hub. A cached file needs no network access."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub  # a fast import, because its submodules are lazy

from probegen.core.errors import InputError, WorkError

_LOGIN_HINT = "log in with `hf auth login` or set HF_TOKEN"


def fetch_hub_file(repository: str, name: str, revision: str | None = None) -> Path:
    if cached_path := _find_cached_file(repository, name, revision):
        return cached_path
    try:
        return Path(hub.hf_hub_download(repository, name, revision=revision))
    except hub.errors.GatedRepoError:
        raise _build_gated_error(repository) from None
    except (OSError, ValueError, hub.errors.EntryNotFoundError) as error:
        raise _convert_hub_error(f"{name} of {repository}", error) from None


def is_downloaded(repository: str, name: str = "config.json", revision: str | None = None) -> bool:
    return Path(repository).exists() or bool(name and _find_cached_file(repository, name, revision))


def find_weights_size(source: str, revision: str | None = None) -> int | None:
    """Return the size in bytes of the safetensors weights of `source`, or None if it is unknown."""
    if not Path(source).is_dir() and not is_downloaded(source, "model.safetensors", revision):
        with suppress(Exception):  # sharded weights, or a hub error that loading will report
            url = hub.hf_hub_url(source, "model.safetensors", revision=revision)
            return hub.get_hf_file_metadata(url).size
    paths = get_model_directory(source, revision).glob("model*.safetensors")
    return sum(path.stat().st_size for path in paths) or None


def _find_cached_file(repository: str, name: str, revision: str | None) -> Path | None:
    try:
        path = hub.try_to_load_from_cache(repository, name, revision=revision)
    except ValueError as error:
        raise _convert_hub_error(repository, error) from None
    return Path(path) if isinstance(path, str) else None


def get_model_directory(source: str, revision: str | None = None) -> Path:
    """Return the directory of the `config.json` of `source`. A hub model's is named by commit."""
    if not Path(source).is_dir():
        return fetch_hub_file(source, "config.json", revision).parent
    if not Path(source, "config.json").is_file():
        raise InputError(f"{source} contains no config.json, so it is not a Hugging Face model.")
    return Path(source)


def read_model_config(source: str, name: str, revision: str | None = None) -> dict[str, Any]:
    """Return the JSON file `name` of the model `source`, or {} if a local model lacks the file."""
    path = Path(source, name) if Path(source).is_dir() else fetch_hub_file(source, name, revision)
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a valid JSON object: {error}") from None


@contextmanager
def wrap_gated_errors(source: str) -> Iterator[None]:
    """Convert a library's `OSError` about missing files to `InputError` if `source` is gated."""
    try:
        yield
    except OSError:
        if not Path(source).exists() and _is_gated(source):
            raise _build_gated_error(source) from None
        raise


def _is_gated(repository: str) -> bool:
    try:
        hub.auth_check(repository)
    except Exception as error:  # another failure must not mask the caller's original error
        return isinstance(error, hub.errors.GatedRepoError)
    return False


def _build_gated_error(repository: str) -> InputError:
    url = f"{hub.constants.ENDPOINT}/{repository}"
    return InputError(f"{repository} is gated. Accept its terms at {url}, then {_LOGIN_HINT}.")


def _convert_hub_error(resource: str, error: Exception) -> InputError | WorkError:
    reason = (str(error).strip().splitlines() or [""])[0]
    if isinstance(error, hub.errors.LocalEntryNotFoundError) and "403" not in str(error):
        remedy = "Check the name and the connection."
        return WorkError(f"Cannot download {resource}. {remedy} ({reason})")
    prefix = f"Cannot find {resource}: it is not a local directory, and the hub"
    if isinstance(error, hub.errors.RepositoryNotFoundError):  # missing or private
        remedy = f"Check the name. If the model is private, {_LOGIN_HINT}."
        return InputError(f"{prefix} lists no such model. {remedy}")
    return InputError(f"{prefix} rejected the request. ({reason})")
