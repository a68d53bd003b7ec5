"""Mandarin pronunciation from pypinyin, which disambiguates characters by their word."""

from collections.abc import Iterator
from functools import lru_cache

import regex

from probegen.languages.pronunciation import expand_pronunciations, predict_phones

# The ARPAbet approximations of each initial and final, slash-separated, the likeliest first.
_INITIALS = {
    "": "", "b": "B", "p": "P", "m": "M", "f": "F", "d": "D/DH", "t": "T/HH", "n": "N", "l": "L/N",
    "g": "G/K", "k": "K", "h": "HH", "j": "JH/T S/Z", "q": "CH/T S", "x": "SH/S", "zh": "JH/T R",
    "ch": "CH/T R", "sh": "SH/ZH", "r": "R/Y", "z": "D Z/Z", "c": "T S/S", "s": "S/Z",
}  # fmt: skip
_FINALS = {
    "a": "AA/AE", "o": "W AH", "e": "AH/UH", "ê": "EH", "ai": "AY/AE", "ei": "EY", "ao": "AW/AA",
    "ou": "OW", "an": "AE N/AA N/AE", "en": "AH N/EH N", "ang": "AA NG/AA N/AA", "eng": "AH NG/AH",
    "ong": "OW NG/OW N", "er": "AA R/AE R/AY", "i": "IY", "ia": "Y AA/Y AE", "ie": "Y EH/Y EY",
    "iao": "Y AW/Y OW", "iou": "Y OW/IY OW", "ian": "Y EH N/Y AE N", "in": "IY N/IY",
    "iang": "Y AA NG/Y AH NG/IY AW N", "ing": "IY NG/IY N/IY", "iong": "Y UH NG", "io": "Y OW",
    "u": "UW/UH/OW", "ua": "W AA/AA", "uo": "W AO/W OW", "uai": "W AY", "uei": "W EY/EY",
    "uan": "W AA N/W AE N", "uen": "W AH N", "uang": "W AA NG/W AA", "ueng": "W AH NG",
    "v": "IY/UW", "ve": "Y EH/IY EH", "van": "Y EH N/IY EH N", "vn": "IY N/UW N",
}  # fmt: skip
_APICAL = dict.fromkeys(["z", "c", "s"], "IH/AH") | dict.fromkeys(["zh", "ch", "sh", "r"], "IH/ER")
_SEGMENT = regex.compile(r"(?P<han>\p{Han}+)|[\p{L}--\p{Han}]+|\d", regex.V1)


def _iter_syllables(characters: str) -> Iterator[tuple[str, str]]:
    """Return the pinyin `(initial, final)` pair of each of the Han `characters`."""
    from pypinyin import Style, lazy_pinyin

    parts = (lazy_pinyin(characters, style, "ignore") for style in (Style.INITIALS, Style.FINALS))
    return zip(*parts, strict=True)


@lru_cache(maxsize=1 << 14)
def get_mandarin_phones(text: str) -> tuple[str, ...]:
    """Return the toneless initials and finals of `text`. Non-Han words get English phones."""
    phones: list[str] = []
    for match in _SEGMENT.finditer(text):
        if match["han"]:
            phones += (part for syllable in _iter_syllables(match[0]) for part in syllable if part)
        else:
            phones += predict_phones(match[0])
    return tuple(phones)


def mandarin_to_arpabet(word: str) -> list[str]:
    """Return the ARPAbet pronunciation variants that approximate the Mandarin `word`."""
    phone_options: list[str] = []
    for match in _SEGMENT.finditer(word):
        if not match["han"]:
            phone_options += predict_phones(match[0])
            continue
        for initial, final in _iter_syllables(match[0]):
            vowel = _APICAL.get(initial) if final == "i" else None
            phone_options += [_INITIALS[initial], vowel or _FINALS.get(final, "AH N")]
    return expand_pronunciations(phone_options)
