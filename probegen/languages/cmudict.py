"""Lookups in the CMU Pronouncing Dictionary, which PocketSphinx ships."""

from bisect import bisect_left
from functools import cache, lru_cache

from probegen.core.imports import get_package_directory


@cache
def _read_lines() -> list[str]:
    """Return the sorted dictionary lines. Parsing all 135,000 entries is ten times slower."""
    path = get_package_directory("pocketsphinx") / "model/en-us/cmudict-en-us.dict"
    return sorted(path.read_text(encoding="utf-8").splitlines())


@lru_cache(maxsize=1 << 14)
def find_pronunciations(word: str) -> tuple[str, ...]:
    """Return the ARPAbet pronunciations of a lowercase `word`, or () if it has no entry."""
    lines = _read_lines()
    return tuple(
        line.partition(" ")[2]
        # An entry is "word PHONES" or "word(2) PHONES". Each pair bounds one of these prefixes.
        for low, high in (" !", "()")
        for line in lines[bisect_left(lines, word + low) : bisect_left(lines, word + high)]
    )
