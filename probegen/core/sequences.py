"""Batching and interleaving sequences."""

from collections.abc import Iterable, Sequence
from itertools import batched, zip_longest


def split_batches[T](items: Sequence[T], size: int) -> list[list[T]]:
    return [list(batch) for batch in batched(items, size, strict=False)]


def interleave_groups[T](groups: Iterable[Iterable[T]]) -> list[T]:
    """Return the items of `groups` in round-robin order, so that a prefix covers many groups."""
    return [item for items in zip_longest(*groups) for item in items if item is not None]
