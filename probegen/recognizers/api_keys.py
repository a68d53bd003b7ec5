"""API keys of endpoints. Each key goes to one host, and never unencrypted over a network."""

import os
from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

from probegen.core.errors import InputError
from probegen.recognizers.model import DEFAULT_KEY_VARIABLE, Model, split_endpoint


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def read_api_key(model: Model) -> str:
    """Return the API key of the endpoint `model`, or an empty string if no key is set."""
    variable = model.key_variable
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"Invalid API key in {variable}: expected printable ASCII characters.")
    if model.api_key_variable and not key:
        raise InputError(f"{variable}, the `api_key_variable` of {model.label}, is not set.")
    url = urlsplit(split_endpoint(model.source)[1])
    if key and url.scheme != "https" and not is_loopback(url.hostname or ""):
        raise InputError(
            f"The API key in {variable} would be sent to {url.hostname} unencrypted. Use an "
            f"https:// URL or a tunnel to localhost, or unset {variable} if {model.label} "
            "requires no key."
        )
    return key


def validate_api_keys(models: Iterable[Model]) -> None:
    """Raise `InputError` if a key of `models` is invalid or would be sent to two hosts."""
    host_by_variable: dict[str, str] = {}
    for model in models:
        if not (model.host and read_api_key(model)):
            continue
        first_host = host_by_variable.setdefault(model.key_variable, model.host)
        if first_host != model.host:
            raise InputError(
                f"The API key in {model.key_variable} would be sent to both {first_host} and "
                f"{model.host}. Use one variable per host, in a recipe or after --model: {{model: "
                f'"{model.model}", api_key_variable: {DEFAULT_KEY_VARIABLE}_2}}. For a host that '
                f"requires no key, leave {DEFAULT_KEY_VARIABLE} unset."
            )
