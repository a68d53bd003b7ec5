"""Tokenization of numerals: numbers, times and monetary amounts in digits."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from probegen.languages import Language
from probegen.languages.numerals import (
    CURRENCY_PATTERN,
    NUMERAL_PATTERN,
    SpelledNumber,
    format_decimal,
    format_ordinal,
    is_number,
    to_optional_key,
)

_DIGIT_CODE = re.compile(r"\d{7,}(?<!000)")  # such as a phone number
_CURRENCY = re.compile(CURRENCY_PATTERN)


def parse_numeral(words: Sequence[str], language: Language) -> tuple[list[str], int]:
    """Return the keys, in spoken order, and the word count of the numeral that starts `words`."""
    numeral, length = words[0], 1
    while length < len(words) and _is_numeral_continuation(words[0], numeral, words[length]):
        numeral += ".5" if "/" in words[length] else words[length]
        length += 1
    match = NUMERAL_PATTERN.fullmatch(numeral)
    assert match
    sign, currency, digits, suffix, unit = match.groups("")
    keys = _parse_digits(digits, language)
    next_word = words[length] if length < len(words) else None
    if language.clock and re.fullmatch(r"\d\d?:(?!00)[0-5]\d", numeral):
        hour_word, minute_word = language.clock["hours"], language.clock.get("minutes")
        keys = [str(int(keys[0])), to_optional_key(hour_word), keys[1]]
        if minute_word:
            keys.append(to_optional_key(minute_word))
        return keys, length + 1 if next_word == (minute_word or hour_word) else length
    if len(keys) == 1 and re.fullmatch(r"[\d.]{1,30}", keys[0]):
        scales = {**language.scales, **(language.money_scales if currency else {})}
        if suffix and keys[0].isdecimal():
            keys = [keys[0] + "s" if suffix in ("s", "'s") else format_ordinal(int(keys[0]))]
        elif not unit and next_word in scales:
            scale = 0
            while length < len(words) and scales.get(words[length], 0) > scale:  # 2 mil millones
                scale = scales[words[length]]
                keys, length = [format_decimal(Decimal(keys[0]) * scale)], length + 1
        elif language.splits_codes and not (currency or unit) and _DIGIT_CODE.fullmatch(numeral):
            keys = list(keys[0])
        elif currency and (amount := re.fullmatch(r"(\d+)\.(\d\d)", keys[0])):
            keys, currency = _build_amount_keys(amount[1], int(amount[2]), currency), ""
    return [key for key in (sign and "minus", *keys, currency, unit) if key], length


def _build_amount_keys(integer: str, cents: int, currency: str) -> list[str]:
    """Return the keys of an amount. With `cents`, `currency` is optional: "four ninety-nine"."""
    if not cents:
        return [integer, currency]
    integer_keys = [integer, to_optional_key(currency), "(and)"] if int(integer) else []
    return [*integer_keys, str(cents), "¢"]


def propagate_range_units(
    keys: list[str], spans: list[tuple[int, int]], language: Language
) -> None:
    """Move the unit of each range to its end, modifying `keys` and `spans` in place.

    The first unit becomes optional, so that "$5-10" matches "five to ten dollars".
    """
    separators = ("–", language.same.get("&"), *language.spoken_as.get("–", ()))
    for index in range(len(keys) - 3, 0, -1):
        unit, separator, upper_bound = keys[index : index + 3]
        if separator not in separators or not is_number(upper_bound):
            continue
        next_key = keys[index + 3] if index + 3 < len(keys) else ""
        if _CURRENCY.fullmatch(unit):
            is_unit_missing = separator == "–" and not _CURRENCY.search(next_key)
        elif unit == language.same.get("%", "%"):  # 百分之三到五
            is_spelled = isinstance(keys[index - 1], SpelledNumber)
            is_unit_missing = is_spelled and spans[index] == spans[index - 1] and next_key != unit
        else:
            continue
        if is_unit_missing:
            keys.insert(index + 3, unit)
            spans.insert(index + 3, spans[index + 2])
        if is_unit_missing or next_key == unit:
            keys[index] = to_optional_key(unit)


def _is_numeral_continuation(first_word: str, numeral: str, word: str) -> bool:
    """Return whether `word` extends `numeral`, as a digit group ("1 600") or a half ("2 1/2")."""
    if not re.fullmatch(rf"-?{CURRENCY_PATTERN}?[1-9]\d*", numeral):
        return False
    can_have_groups = len(re.sub(r"\D", "", first_word)) <= 3  # a year has no further groups
    is_group = can_have_groups and re.fullmatch(r"\d{3}([.,]\d{1,2})?[%€]?", word) is not None
    return is_group or word == "1/2"


def _parse_digits(digits: str, language: Language) -> list[str]:
    """Return the keys for `digits`, interpreting its separators by `language.decimal_mark`."""
    digits = "".join(str(unicodedata.decimal(c, c)) for c in digits)
    group, point = (",", r"\.") if language.decimal_mark == "." else (r"\.", ",")
    if re.fullmatch(rf"[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}({point}\d+)?", digits):
        digits = re.sub(group, "", digits)
    if re.fullmatch(r"\d*[.,]\d+", digits):
        return [re.sub(r"^\.", "0.", digits.replace(",", "."))]
    if re.fullmatch(r"\d{1,2}:00", digits):
        return [str(int(digits.removesuffix(":00"))), ":00"]
    if re.fullmatch(r"\d{1,2}/[1-9]\d{0,2}", digits):
        return [digits]
    if re.fullmatch(r"\d+:\d", digits):  # a ratio or a score
        return list(digits.partition(":"))
    return re.findall(r"\d+", digits)
