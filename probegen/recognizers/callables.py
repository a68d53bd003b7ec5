"""Model specs for Python callables. Two callables in one process never get the same spec."""

import inspect
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from probegen.core.digests import compute_digest

IN_MEMORY_MODULE = "<memory>"

# Weak references, so that a callable's weights can be freed. Indexes are never reused.
_references_by_digest: dict[str, list[Callable[[], object]]] = defaultdict(list)


def get_callable_name(function: Callable[..., Any]) -> str:
    if isinstance(function, partial):
        return get_callable_name(function.func)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def build_callable_spec(function: Callable[..., Any], model_name: str) -> str:
    """Return `python:module:name` if `function` is importable, or else an in-memory spec.

    An in-memory spec is the same when a script is run again, so that a `revision` or `resume=True`
    finds the cached answers.
    """
    module: Any = sys.modules.get(getattr(function, "__module__", None) or "")
    name = get_callable_name(function)
    has_file = getattr(module, "__file__", None) and getattr(module, "__spec__", None)
    if has_file and module.__name__ != "__main__" and getattr(module, name, None) is function:
        return f"python:{module.__name__}:{name}"
    digest = compute_digest(model_name, _get_source_text(function))[:16]
    return f"python:{IN_MEMORY_MODULE}:{name}-{digest}-{_register_callable(function, digest)}"


def _get_source_text(function: Any) -> str:
    if isinstance(function, partial):
        return _get_source_text(function.func)
    try:
        return inspect.getsource(function if inspect.isroutine(function) else function.__call__)
    except OSError, TypeError:  # compiled code, or code from `exec`
        return ""


def _register_callable(function: Callable[..., Any], digest: str) -> int:
    """Return the 1-based index of `function` among the callables with the same `digest`."""
    references, is_method = _references_by_digest[digest], inspect.ismethod(function)
    for index, reference in enumerate(references, 1):
        # Each attribute access creates a new bound method, so methods are compared by equality.
        if reference() is function or (is_method and function == reference()):
            return index
    try:
        references.append(weakref.WeakMethod(function) if is_method else weakref.ref(function))
    except TypeError:  # without a weak reference, each call assigns a new index
        references.append(lambda: None)
    return len(references)
