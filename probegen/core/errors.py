"""Exception classes, and helpers that format error messages."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from probegen.core.redaction import escape_control_chars


class ProbegenError(Exception):
    """The base class of errors whose message is shown to the user.

    Attributes:
        exit_code: The exit code of the CLI.
        scores: The partial scores that were computed despite the error, if any.
    """

    exit_code = 1
    scores: Any = None

    def __str__(self) -> str:
        return escape_control_chars(super().__str__())  # the message may quote an untrusted file


class InputError(ProbegenError):
    """An argument, a recipe or an input file is invalid."""

    exit_code = 2


class WorkError(ProbegenError):
    """An operation failed although its input was valid."""


class CheckError(ProbegenError):
    """The work succeeded, and its result fails a check that the caller requested."""

    exit_code = 3


class Skip(ProbegenError):  # noqa: N818 - an expected outcome
    """One clip or variant cannot be built. The message is the skip reason."""


class UncachedSkip(Skip):
    """A `Skip` whose cause may be temporary, so that the next run tries again."""


def format_names(names: Collection[str], limit: int = 3) -> str:
    """Return the first `limit` of the sorted `names`, followed by the number of omitted names."""
    listing = ", ".join(sorted(names)[:limit])
    return listing if len(names) <= limit else f"{listing} and {len(names) - limit} more"


def format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_suggestion(invalid_name: str, choices: Iterable[str]) -> str:
    """Return a sentence with the closest match for `invalid_name`, or else with all `choices`."""
    options = sorted(choices)
    if matches := difflib.get_close_matches(invalid_name.lower(), options, n=1, cutoff=0.5):
        return f"Did you mean '{matches[0]}'?"
    return f"Choose from: {', '.join(options)}." if options else "None is defined."


def build_missing_extra_error(feature: str, extra: str) -> InputError:
    return InputError(
        f"{feature} needs the '{extra}' extra. In probegen's checkout, run: "
        f'pip install ".[{extra}]"'
    )


def require_extra(module: str, feature: str, extra: str) -> None:
    """Raise `InputError` if `module` is not installed. This avoids a slow import of `module`."""
    if find_spec(module) is None:
        raise build_missing_extra_error(feature, extra)


@contextmanager
def wrap_errors(name: str, error_class: type[ProbegenError] = WorkError) -> Iterator[None]:
    """Convert any exception from the third-party model or extension `name` to `error_class`."""
    try:
        yield
    except ProbegenError:
        raise
    except Exception as error:
        raise error_class(f"{name} failed: {type(error).__name__}: {error}") from error
