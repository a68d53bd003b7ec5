"""A parser for English number words."""

from collections.abc import Sequence
from decimal import Decimal

from num2words import num2words

from probegen.languages.numerals import Number, format_decimal, format_ordinal

_SMALL_VALUES = [*range(20), *range(20, 100, 10)]
_SCALE_VALUES = [100, 10**3, 10**6, 10**9, 10**12]
CARDINALS = {num2words(n).split()[-1]: n for n in _SMALL_VALUES + _SCALE_VALUES}
_ORDINALS = {num2words(n, to="ordinal").split()[-1]: n for n in CARDINALS.values() if n}
_DECADES = {num2words(n)[:-1] + "ies": n for n in range(20, 100, 10)}
_WORD_VALUES = CARDINALS | _ORDINALS
_DIGITS = {word: n for word, n in CARDINALS.items() if n < 10} | {"oh": 0, "o": 0, "nought": 0}
_DENOMINATORS = {f"{word}s": n for word, n in _ORDINALS.items() if n > 2} | {"quarters": 4}
_SINGULAR_DENOMINATORS = {word[:-1]: n for word, n in _DENOMINATORS.items()} | {"half": 2}
SCALES = {word: n for word, n in CARDINALS.items() if n >= 100}
REPEAT_COUNTS = {"double": 2, "triple": 3, "treble": 3}
NUMBER_WORDS = frozenset(_WORD_VALUES | _DECADES | REPEAT_COUNTS)


def parse_number(words: Sequence[str]) -> Number | None:
    """Return the longest number at the start of `words`, or None if there is no number."""
    first, second, third, *_ = *words[:3], "", ""
    if first in _DECADES:
        return Number(f"{_DECADES[first]}s", 1)
    if first in REPEAT_COUNTS:
        is_digit = second in _DIGITS and third not in SCALES
        return Number(str(_DIGITS[second]) * REPEAT_COUNTS[first], 2) if is_digit else None
    if first == "half" and second == "a" and SCALES.get(third, 0) > 1000:
        return Number(str(SCALES[third] // 2), 3)
    value, length = _parse_integer(words)
    if not length:
        return None
    if words[length - 1] in _ORDINALS:
        return Number(format_ordinal(value), length)
    next_words = [*words[length:], "", "", ""]
    if next_words[0] in _DENOMINATORS:
        return Number(f"{value}/{_DENOMINATORS[next_words[0]]}", length + 1)
    if words[:length] == ["one"] and second in _SINGULAR_DENOMINATORS:
        return Number(f"1/{_SINGULAR_DENOMINATORS[second]}", 2)
    if length == 1 and 11 <= value <= 20 and (year := _parse_year(value, next_words)):
        return year
    return _parse_fraction(value, length, next_words)


def _parse_integer(words: Sequence[str]) -> tuple[int, int]:
    """Return the value and word count of the longest integer at the start of `words`."""
    total = group = 0
    addend_limit, scale_limit = 100, 10**15  # exclusive upper bounds for the next word's value
    result = result_at_last_scale = (0, 0)
    for index, word in enumerate(words):
        value = _WORD_VALUES.get(word)
        if word == "a" and index == 0 and len(words) > 1 and words[1] in SCALES:
            continue
        if word == "and" and index and words[index - 1] in SCALES:
            continue
        if value is None or (value == 0 and index):
            break
        if value < 100:
            if value >= addend_limit:
                break
            group += value
            addend_limit = 10 if value >= 20 else 0
        elif index and words[index - 1] == "and":
            break
        elif value == 100 and group < 100 and (group or not total) and group * 100 < scale_limit:
            group, addend_limit = (group or 1) * 100, 100
        elif 100 < value < scale_limit and (group or not total):
            total += (group or 1) * value
            group, addend_limit, scale_limit = 0, 100, value
        elif value > scale_limit and not group:
            total, scale_limit = total * value, value  # "two thousand million"
        else:
            return result_at_last_scale  # "one hundred and two hundred" is two numbers
        result = (total + group, index + 1)
        if value >= 100:
            result_at_last_scale = result
        if word in _ORDINALS:
            break
    return result


def _parse_year(century: int, next_words: Sequence[str]) -> Number | None:
    """Return the year or decade that `century` and `next_words` form, as in "nineteen oh five"."""
    if next_words[0] in _DECADES:
        return Number(f"{century}{_DECADES[next_words[0]]}s", 2)
    if next_words[0] in ("oh", "o") and 0 < CARDINALS.get(next_words[1], 0) < 10:
        return Number(f"{century}0{CARDINALS[next_words[1]]}", 3)
    value, length = _parse_integer(next_words)
    if length and 10 <= value < 100 and next_words[length - 1] in CARDINALS:
        return Number(f"{century}{value}", length + 1)
    return None


def _parse_fraction(value: int, length: int, next_words: list[str]) -> Number:
    """Extend the integer `value` of `length` words by any fractional part in `next_words`."""
    decimals, index = "", 0
    if next_words[:3] == ["and", "a", "half"] and value < 1000:
        decimals, index = "5", 3
    elif next_words[0] == "point":
        index = 1
        while next_words[index] in _DIGITS:
            decimals, index = f"{decimals}{_DIGITS[next_words[index]]}", index + 1
        hundredths, word_count = _parse_integer(next_words[1:3])
        if not decimals and 10 <= hundredths < 100 and next_words[word_count] in CARDINALS:
            decimals, index = str(hundredths), word_count + 1
    if not decimals:
        return Number(str(value), length)
    if next_words[index] in SCALES:
        scaled_value = Decimal(f"{value}.{decimals}") * SCALES[next_words[index]]
        return Number(format_decimal(scaled_value), length + index + 1)
    return Number(f"{value}.{decimals}", length + index)
