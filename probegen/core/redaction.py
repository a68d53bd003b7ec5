"""Sanitizing user-supplied text for terminals, Markdown and shared files."""

import html
import re
from typing import Any

# Matches an absolute path up to its last separator. Directory names may contain spaces.
_DIRECTORY_PATTERN = re.compile(
    r"""(?:^|(?<=[\s:='"(,]))(?:file://|(?!//))(?:[A-Za-z]:|~|\\)?[/\\]"""
    r"""(?:[^/\\:\s](?:[^/\\:\n]*[^/\\:\s])?[/\\]+)+"""
)
_CONTROL_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def redact_paths(value: Any) -> Any:
    """Return the JSON data `value` with each absolute path reduced to its last component."""
    if isinstance(value, dict):
        return {redact_paths(key): redact_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(redact_paths, value))
    return _DIRECTORY_PATTERN.sub("", value) if isinstance(value, str) else value


def escape_control_chars(text: str) -> str:
    """Replace the terminal and bidirectional control characters of `text` with Python escapes."""
    return _CONTROL_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_markdown(text: str) -> str:
    """Return `text` as one line that Markdown renders literally."""
    line = html.escape(escape_control_chars(" ".join(text.split())), quote=False)
    return re.sub(r"[\\`*\[\]|~$]", r"\\\g<0>", line)
