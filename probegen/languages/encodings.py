"""Letters that have two Unicode encodings which NFKC does not unify."""

import re

# Before Unicode 5.1 (4.1 for Bengali), these were a consonant, a virama and a zero-width joiner.
_ATOMIC_LETTERS = {
    "ണ്\u200d": "ൺ",  # the Malayalam chillu letters
    "ന്\u200d": "ൻ",
    "ര്\u200d": "ർ",
    "ല്\u200d": "ൽ",
    "ള്\u200d": "ൾ",
    "ക്\u200d": "ൿ",
    "ত্\u200d": "ৎ",  # Bengali khanda ta
}
_LEGACY_SEQUENCE = re.compile("|".join(_ATOMIC_LETTERS))
_MALAYALAM_NTA = re.compile("ൻ്(?=റ)")


def unify_encodings(text: str) -> str:
    """Return `text` with legacy Malayalam and Bengali sequences replaced. Indices may shift."""
    text = _LEGACY_SEQUENCE.sub(lambda sequence: _ATOMIC_LETTERS[sequence[0]], text)
    return _MALAYALAM_NTA.sub("ന്", text)
