"""Grapheme-to-phoneme conversion with espeak-ng, and conversion from IPA to ARPAbet."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations, groupby, islice, product
from typing import Any
from unicodedata import normalize

_ARPABET = {
    "aɪ": "AY", "aʊ": "AW", "eɪ": "EY", "oʊ": "OW", "ɔɪ": "OY", "tʃ": "CH", "dʒ": "JH",
    "ɑ": "AA", "ɒ": "AA", "a": "AE", "æ": "AE", "ʌ": "AH", "ə": "AH", "ɐ": "AH", "ɔ": "AO",
    "o": "AO", "ɛ": "EH", "e": "EH", "ɜ": "ER", "ɚ": "ER", "ɝ": "ER", "ɪ": "IH", "ᵻ": "IH",
    "i": "IY", "ʊ": "UH", "u": "UW", "b": "B", "d": "D", "ð": "DH", "f": "F", "ɡ": "G", "g": "G",
    "h": "HH", "k": "K", "x": "K", "l": "L", "ɬ": "L", "m": "M", "n": "N", "ŋ": "NG", "p": "P",
    "ɹ": "R", "r": "R", "s": "S", "ʃ": "SH", "t": "T", "ɾ": "T", "ʔ": "T", "θ": "TH", "v": "V",
    "w": "W", "j": "Y", "z": "Z", "ʒ": "ZH",
}  # fmt: skip
_ENGLISH_PHONE = re.compile("|".join(_ARPABET))
# The nearest ARPAbet phones for each IPA phone of any language, with alternatives after a slash.
# The entries for a, e and o are overridden, because the English vowels are diphthongs.
_NEAREST_ARPABET = _ARPABET | {
    "a": "AA/AH", "ä": "AA/AH", "e": "EY/EH", "o": "OW/AO", "ɐ": "AH", "ɜ": "AH/ER", "ɔ": "AO/AA",
    "ai": "AY", "au": "AW", "ei": "EY", "ou": "OW", "oi": "OY", "ɔø": "OY", "ɔʏ": "OY", "œy": "AW",
    "y": "IY/UW", "ʏ": "IH/UH", "ø": "UH/ER", "œ": "AH/UH", "ɶ": "AH", "ɨ": "IH", "ʉ": "UW",
    "ɯ": "UW/IH", "ɤ": "AH", "ɵ": "UH", "ɘ": "AH", "ɞ": "AH", "ɥ": "W/Y", "ɰ": "W",
    "ɑ̃": "AO/AA N", "ɔ̃": "OW/OW N", "ɛ̃": "AE/AH N", "œ̃": "AH/AE N", "ɐ̃": "AH/AH N",
    "r": "R/D", "ɾ": "D/R", "ɽ": "D", "ʁ": "HH/", "ʀ": "HH/", "ɻ": "R", "ɺ": "L",
    "ʔ": "", "ʕ": "AA/", "x": "HH/K", "χ": "HH/K", "ç": "SH/HH", "ħ": "HH", "ɦ": "HH",
    "ɣ": "G/HH", "q": "K", "ɢ": "G", "ɓ": "B", "ɗ": "D",
    "β": "B/V", "ɸ": "F", "ʋ": "V/W", "ʝ": "Y", "c": "K/CH", "ɟ": "G/JH", "ʈ": "T", "ɖ": "D",
    "ɕ": "SH", "ʂ": "SH", "ʑ": "ZH", "ʐ": "ZH", "tɕ": "CH", "tʂ": "CH", "dʑ": "JH", "dʐ": "JH",
    "ɲ": "N Y/N", "ɳ": "N", "ɴ": "N", "ɱ": "M", "ʎ": "Y/L Y", "ɭ": "L", "ɫ": "L",
    "ɛɪ": "EY", "oɪ": "OY", "p": "P/B", "t": "T/D", "k": "K/G", "θ": "TH/S",
}  # fmt: skip
_ACCENT_VARIANTS = {"TH": "TH/T/S/F", "T": "T/D", "UW": "UW/UH/OW", "IH": "IH/IY", "V": "V/F"}
_MAX_VARIANTS = 16

_BROAD_IPA_TABLE = str.maketrans("ɛɔɪʊɑɐäjʝwβðɣ", "eoiuaaaiiubdɡ")
# A vowel sequence or an affricate is one phone. Stress and length marks are not phones.
_IPA_PHONE = re.compile(r"[aeiouyæøœɐ-ɒɔɘ-ɞɤɨɪɯɵɶʉʊʌʏᵻ]+|[td][sʃʂɕzʒʐʑ]|pf|[^\W\d_ʰ-˿]")


@cache
def _load_phonemizer() -> Any:
    from piper_tts.phonemize_espeak import EspeakPhonemizer

    return EspeakPhonemizer()


def to_ipa(text: str, voice: str = "en-us") -> list[str]:
    """Return the IPA transcription of each sentence of `text`, using the espeak-ng `voice`."""
    return ["".join(sentence) for sentence in _load_phonemizer().phonemize(voice, text)]


def has_voice(voice: str) -> bool:
    try:
        return any(to_ipa("a", voice))  # some voices are packaged without their dictionary
    except RuntimeError:
        return False


def split_ipa_phones(ipa: str) -> list[str]:
    return _IPA_PHONE.findall(ipa)


def to_broad_ipa(ipa: str) -> str:
    """Return `ipa` without stress, length or tone marks, and with similar phones merged."""
    phones = re.sub(r"[\s\dˈˌːʔ.,;:!?-]", "", ipa).translate(_BROAD_IPA_TABLE)
    return "".join(phone for phone, _ in groupby(phones))


def ipa_to_arpabet(ipa: str) -> list[str]:
    return [_ARPABET[phone] for phone in _ENGLISH_PHONE.findall(ipa)]


def to_nearest_arpabet(ipa: str, overrides: Mapping[str, str]) -> list[str]:
    """Return ARPAbet approximations of `ipa`. `overrides` replaces entries of the default table."""
    entries = {**_NEAREST_ARPABET, **overrides}
    table = {normalize("NFD", phone): options for phone, options in entries.items()}
    phones = re.findall("|".join(sorted(table, key=len, reverse=True)), normalize("NFD", ipa))
    return expand_pronunciations([table[phone] for phone in phones])


def list_accent_variants(phones: str) -> list[str]:
    """Return the English pronunciation `phones`, followed by its non-native variants."""
    return expand_pronunciations([_ACCENT_VARIANTS.get(phone, phone) for phone in phones.split()])


def expand_pronunciations(phone_options: Sequence[str]) -> list[str]:
    """Return pronunciations from `phone_options`, which are slash-separated, as in "AA/AH".

    The order is: all first options, all last options, then by ascending substitution count.
    """
    options = [text.split("/") for text in phone_options]
    variable_indices = [index for index, choices in enumerate(options) if len(choices) > 1]
    substitutions = (
        dict(zip(indices, replacements, strict=True))
        for count in range(1, len(variable_indices) + 1)
        for indices in combinations(variable_indices, count)
        for replacements in product(*(options[index][1:] for index in indices))
    )
    last_options = {index: options[index][-1] for index in variable_indices}
    variants = []
    for substitution in [{}, last_options, *islice(substitutions, _MAX_VARIANTS)]:
        text = " ".join(substitution.get(i, choices[0]) for i, choices in enumerate(options))
        variants.append(" ".join(phone for phone, _ in groupby(text.split())) or "AH")
    return list(dict.fromkeys(variants))


def predict_phones(word: str) -> list[str]:
    """Return the ARPAbet phones of `word` in American English. The result is never empty."""
    return ipa_to_arpabet("".join(to_ipa(word))) or ["AH"]
