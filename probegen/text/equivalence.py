"""Equivalence of token sequences: whether two written forms represent the same speech.

A *form* is a reading without spaces. The form of a digit code is `#` followed by its digits.
"""

from functools import lru_cache
from itertools import islice, product

from probegen.languages import Language
from probegen.languages.numerals import (
    SpelledNumber,
    get_canonical_value,
    get_number_words,
    has_spelled_number,
    is_number,
)
from probegen.languages.words import fold_word

TokenKeys = tuple[str, ...]

_MAX_FORMS = 512
_MIN_CODE_DIGITS, _MIN_PHONE_NUMBER_DIGITS = 4, 7


@lru_cache(maxsize=1 << 16)
def get_token_forms(key: str, language: Language) -> tuple[str, ...]:
    """Return the letters of each reading of `key`, without spaces."""
    readings = [*language.readings(key), *language.other_spellings(key)]
    if "'" in key and key not in language.spoken_as:
        for suffix, expansions in language.contractions.items():
            if key.endswith(suffix):
                readings += [key.removesuffix(suffix) + word for word in expansions]
    if key not in language.apostrophe_matters:
        readings = [reading.replace("'", "") for reading in readings]
    return tuple(dict.fromkeys(_to_form(reading, language) for reading in readings))


def _to_form(reading: str, language: Language) -> str:
    letters = reading.replace(" ", "").replace("-", "")
    return letters if letters.isascii() else fold_word(language.prepared(letters))


@lru_cache(maxsize=1 << 16)
def get_spoken_forms(keys: TokenKeys, language: Language) -> frozenset[str]:
    """Return the forms of the sequence `keys`. For example, `any one` and `anyone` share a form."""
    return _combine_forms(keys, [get_token_forms(key, language) for key in keys], language)


def _combine_forms(
    keys: TokenKeys, token_forms: list[tuple[str, ...]], language: Language
) -> frozenset[str]:
    """Return the concatenations of `token_forms`, and the forms of `keys` as a unit."""
    forms = list(map("".join, islice(product(*token_forms), _MAX_FORMS)))
    if len(keys) > 1:
        forms += [_to_form(reading, language) for reading in language.say_together(keys)]
        if digits := _extract_code_digits(keys, language):
            forms.append(f"#{digits}")
    elif keys and keys[0].isdecimal():
        forms.append(f"#{keys[0]}")
    return frozenset(forms)


def _extract_code_digits(keys: TokenKeys, language: Language) -> str:
    """Return the ungrouped digits of `keys` if they form a code or phone number, or else ""."""
    groups = ["0" if key in language.zero_words else key.removesuffix(".") for key in keys]
    digits = "".join(groups).replace("–", "")
    # Four digits with a dash are usually a range: "10-15" is not 1015.
    is_long = len(digits) > _MIN_CODE_DIGITS if "–" in keys else len(digits) >= _MIN_CODE_DIGITS
    return digits if is_long and digits.isdecimal() and "–" not in (keys[0], keys[-1]) else ""


def is_same_speech(first: TokenKeys, second: TokenKeys, language: Language) -> bool:
    """Return whether the key sequences `first` and `second` can represent the same speech."""
    if first == second:
        return True
    forms = get_spoken_forms(first, language) & get_spoken_forms(second, language)
    if forms and has_spelled_number(first + second):
        forms = _restrict_to_number_words(forms, first, second, language)
    if any(form[:1] == "#" for form in forms):
        return True
    # Two different optional symbols share the empty form, but are not equivalent.
    has_match = any(forms) if first and second else bool(forms)
    return has_match and not (_is_false_match(first, second) or _is_false_match(second, first))


def _restrict_to_number_words(
    forms: frozenset[str], first: TokenKeys, second: TokenKeys, language: Language
) -> frozenset[str]:
    """Return the `forms` that agree with the source words of the numbers in `first` and `second`.

    Digits have many readings, but a spelled-out number has one: "ten point two five" is not 1025.
    """
    left, right = ([key for key in keys if is_number(key)] for keys in (first, second))
    if list(map(get_canonical_value, left)) == list(map(get_canonical_value, right)):
        unequal_pairs = [pair for pair in zip(left, right, strict=True) if pair[0] != pair[1]]
        if not any(all(isinstance(key, SpelledNumber) for key in pair) for pair in unequal_pairs):
            return forms
    for keys in filter(has_spelled_number, (first, second)):
        token_forms = [
            (_to_form("".join(key.words), language),)
            if isinstance(key, SpelledNumber) and "/" not in key  # "one third" equals "a third"
            else get_token_forms(key, language)
            for key in keys
        ]
        forms &= _combine_forms(keys, token_forms, language)
        # "Two three thousand" is an estimate, not a code.
        if len(keys) == 2 and any(w in language.scales for k in keys for w in get_number_words(k)):
            forms = frozenset(form for form in forms if form[:1] != "#")
    return forms


def _is_false_match(integer: TokenKeys, other: TokenKeys) -> bool:
    """Return whether `other` is a range or a decimal that differs in value from `integer`.

    Such a pair can share a reading: 225 and 2.25, or 1015 and 10-15.
    """
    if len(integer) > 1 or not "".join(integer).isdecimal():
        return False
    if len(other) == 1 and "." in other[0][:-1]:
        return len(integer[0]) == 3 and get_canonical_value(other[0]) != integer[0]
    return "–" in other


def has_different_value(first: TokenKeys, second: TokenKeys) -> bool:
    """Return whether the homophonous numerals `first` and `second` differ in value.

    Examples are 1250 and 12.50, 499 and $4.99, 25 and "20, 5", or 100200 and "100-200".
    """
    shorter, longer = sorted((first, second), key=len)
    if _is_round_range(longer) and shorter == (longer[0] + longer[2],):
        return True
    if has_spelled_number(all_keys := first + second) or len(shorter) != 1:
        return False
    key = shorter[0]
    if not all(map(is_number, all_keys)):
        return key.isdecimal() and "(and)" in longer
    if len(longer) == 1:
        has_same_digits = key.replace(".", "") == longer[0].replace(".", "")
        return has_same_digits and get_canonical_value(key) != get_canonical_value(longer[0])
    return len(longer) == 2 and len(key) < len("".join(longer)) < 4


def _is_round_range(keys: TokenKeys) -> bool:
    """Return whether `keys` ascend from a multiple of ten: "100-200", but not "482-615"."""
    if len(keys) != 3 or keys[1] != "–" or not (digits := keys[0] + keys[2]).isdecimal():
        return False
    is_short = len(digits) < _MIN_PHONE_NUMBER_DIGITS
    return is_short and keys[0].endswith("0") and int(keys[0]) < int(keys[2])
