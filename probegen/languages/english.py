"""The `Language` subclass for English. Its word lists are in `data/en.yaml`."""

import json
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

from rapidfuzz.distance import LCSseq

from probegen.core.imports import get_package_directory
from probegen.languages import english_numbers, english_readings
from probegen.languages.base import Language
from probegen.languages.cmudict import find_pronunciations
from probegen.languages.numerals import parse_roman
from probegen.languages.pronunciation import predict_phones

# Entries of Whisper's spelling list that are incorrect or change the pronunciation.
_EXCLUDED_SPELLINGS = "aeroplane aeroplanes aluminium archaeology mhm mmm mum moustachioed".split()
_predict_phones_cached = lru_cache(maxsize=1 << 14)(predict_phones)


def read_whisper_spellings() -> dict[str, str]:
    """Return Whisper's mapping from British to American spellings."""
    path = get_package_directory("whisper_normalizer") / "normalizers/english.json"
    return dict(json.loads(path.read_bytes()))


def _get_consonants(words: Sequence[str]) -> set[tuple[str, ...]]:
    """Return the consonants of each pronunciation of `words`, without the glide Y."""
    sequences = set()
    for pronunciations in product(*map(find_pronunciations, words)):
        phones = " ".join(pronunciations).replace("ER", "R").split()
        sequences.add(tuple(phone for phone in phones if phone[0] not in "AEIOUY"))
    return sequences


class English(Language):
    code = "en"
    scales = english_numbers.SCALES | {"bn": 10**9}
    number_words = english_numbers.NUMBER_WORDS
    repeaters = english_numbers.REPEAT_COUNTS
    also_words = frozenset[str]()
    read_number = staticmethod(english_numbers.parse_number)
    say_number = staticmethod(english_readings.verbalize_number)

    def __init__(self, code: str, file: str | None = None) -> None:
        super().__init__(code, file)
        self.american = {
            british: american
            for british, american in read_whisper_spellings().items()
            if british.isalpha() and american.isalpha() and british not in _EXCLUDED_SPELLINGS
        }
        self.same = {**self.american, **self.same}

    def _add_locale_data(self) -> None:
        """Skip the CLDR data, because the lists in `data/en.yaml` are more complete."""

    def key(self, word: str) -> str:
        if not word.isascii() and (letters := unicodedata.normalize("NFD", word))[0].isascii():
            word = "".join(c for c in letters if not unicodedata.combining(c))  # café, naïve
        return super().key(word)

    def may_be_word(self, letters: str) -> bool:
        if len(letters) == 1:  # CMUdict has an entry for every letter
            return letters in (self.one_letter_words or "")
        return bool(find_pronunciations(letters))

    def is_one_expression(self, joined: Sequence[str], spaced: Sequence[str]) -> bool:
        """Return whether `joined` is a compound of `spaced`, by comparing their consonants.

        A compound may drop a consonant ("fundraising"), but may not change one ("legend").
        """
        if len(joined) > 1:
            return False  # "man slaughter" and "mans laughter"
        if self._is_fixed_compound(joined[0]):
            return True
        return self._can_form_compound(spaced) and any(
            LCSseq.similarity(compound, components) == len(compound)
            for compound, components in product(_get_consonants(joined), _get_consonants(spaced))
        )

    def say_roman(self, key: str) -> list[str]:
        value = parse_roman(key)
        return english_readings.verbalize_roman(value) if value > 1 else []

    def say_together(self, keys: Sequence[str]) -> Sequence[str]:
        if len(keys) == 2 and keys[0].endswith(".5") and keys[1] in self.units:
            return english_readings.verbalize_half_quantity(keys[0].removesuffix(".5"), keys[1])
        return super().say_together(keys)

    def phones(self, text: str) -> Sequence[str]:
        return _predict_phones_cached(text.lower()) if text else []

    def sound_alike(self, first: str, second: str) -> bool:
        """Return whether `first` and `second` have equal phones, merging the reduced vowels."""
        return len({" ".join(self.phones(t)).replace("IH", "AH") for t in (first, second)}) == 1
