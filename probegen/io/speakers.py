"""Normalizing speaker names, so that different spellings identify the same speaker."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from probegen.core.errors import format_names


@lru_cache(maxsize=1 << 14)
def get_speaker_key(name: str) -> str:
    """Normalize `name`, so that `Anna.` equals `anna`, and a spreadsheet's `19.0` equals `19`."""
    folded = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"^(\d+)\.0$", r"\1", folded.strip(" .,;:!?'\"‘’“”")) or name


def get_speaker_keys(names: str | None) -> set[str]:
    """Return the key of each speaker in `names`, which has the form `A+B` for several speakers."""
    return {get_speaker_key(name) for name in (names or "").split("+") if name}


def unify_speaker_names(
    names: Iterable[str | None],
) -> tuple[dict[str | None, str | None], list[str]]:
    """Map each of `names` to its most frequent spelling. Also return a note if any are merged."""
    counts = Counter(filter(None, names))
    names_by_key: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        names_by_key.setdefault(get_speaker_key(name), name)
    canonical: dict[str | None, str | None] = {n: names_by_key[get_speaker_key(n)] for n in counts}
    merges = format_names([f"'{old}' as '{new}'" for old, new in canonical.items() if old != new])
    note = f"Speakers whose names differ only in case or punctuation count as one: {merges}."
    return {None: None, "": None, **canonical}, [note] if merges else []
