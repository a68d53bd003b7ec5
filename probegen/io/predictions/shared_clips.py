"""Rejection of a control or a held-out part that shares clips with its benchmark."""

from collections.abc import Collection

from probegen.core.errors import InputError, format_count, format_names
from probegen.io.predictions.duplicates import MIN_DISTINCTIVE_WORDS
from probegen.languages.words import split_folded_words


def get_distinctive_text(text: str) -> str:
    """Return the folded words of `text`, or "" if there are too few to identify a clip."""
    words = split_folded_words(text)
    return " ".join(words) if len(words) >= MIN_DISTINCTIVE_WORDS else ""


def reject_shared_ids(shared_ids: Collection[str], name: str) -> None:
    if shared_ids:
        raise InputError(
            f"{name} shares {format_count(len(shared_ids), 'clip')} with the benchmark "
            f"({format_names(shared_ids)}). Remove those clips from either set."
        )
