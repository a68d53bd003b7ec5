"""Control of the garbage collector and the C allocator."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def release_freed_memory() -> None:
    """Return freed heap memory, such as a network's activations, which glibc would retain."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


@contextmanager
def disable_gc() -> Iterator[None]:
    """Suspend garbage collection, which saves 12% of the CPU time of scoring 24 systems.

    Scoring allocates millions of objects but few reference cycles.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.freeze()  # with `unfreeze`, this promotes all objects without a collection
            gc.unfreeze()
            gc.enable()
