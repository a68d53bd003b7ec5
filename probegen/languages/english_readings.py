"""Verbalization of number keys in English."""

import re
from decimal import Decimal
from itertools import product

from num2words import num2words

from probegen.languages.english_numbers import SCALES
from probegen.languages.numerals import MAX_NUMBER_DIGITS, format_decimal


def verbalize_number(key: str) -> list[str]:
    """Return the readings of the number `key`, the most common first."""
    digits, suffix = re.split(r"(?<=\d)(?!\d)", key, maxsplit=1)
    if len(digits) > MAX_NUMBER_DIGITS:
        return _verbalize_digits(re.sub(r"\D", "", key))
    value = int(digits)
    if not suffix:
        if len(digits) > 1 and digits[0] == "0":
            readings = _verbalize_digits(digits)
            return [readings[0].replace("zero", "oh"), *readings, _spell_number(value)]
        return _verbalize_integer(value)
    ordinal = _spell_number(value, "ordinal")
    if suffix == ".":
        cardinal = _spell_number(value)
        return [ordinal, cardinal, f"the {ordinal}", f"{ordinal} of", f"the {ordinal} of"]
    if suffix == "s":
        return [re.sub(r"ys$", "ies", reading + "s") for reading in _verbalize_integer(value)]
    if suffix[0] == "/":
        return _verbalize_fraction(value, int(suffix[1:]))
    if suffix[0] == ".":
        return _verbalize_decimal(value, suffix[1:])
    return [ordinal, ordinal.replace(" and ", " "), ordinal.removeprefix("one ")]


def verbalize_roman(value: int) -> list[str]:
    ordinal = _spell_number(value, "ordinal")
    return [_spell_number(value), f"the {ordinal}", ordinal]


def verbalize_half_quantity(integer_key: str, unit: str) -> list[str]:
    """Return the readings of `integer_key` plus one half of `unit`: "an hour and a half"."""
    if integer_key == "1":
        return [f"{article} {unit.removesuffix('s')} and a half" for article in ("a", "an", "one")]
    return [f"{reading} {unit} and a half" for reading in verbalize_number(integer_key)]


def _spell_number(value: int, kind: str = "cardinal") -> str:
    return re.sub(r"[-,\s]+", " ", num2words(value, to=kind))


def _spell_pair(high: int, low: int) -> str:
    """Return the reading of a year or time with the parts `high` and `low`: "nine oh five"."""
    return f"{_spell_number(high)} {'oh ' if low < 10 else ''}{_spell_number(low)}"


def _verbalize_digits(digits: str) -> list[str]:
    spelled = " ".join(_spell_number(int(digit)) for digit in digits)
    tripled = re.sub(r"\b(\w+) \1 \1\b", r"triple \1", spelled)
    doubled = (re.sub(r"\b(\w+) \1\b", r"double \1", text) for text in (spelled, tripled))
    return [form for text in (spelled, *doubled) for form in (text, text.replace("zero", "oh"))]


def _verbalize_integer(value: int) -> list[str]:
    readings = [_spell_number(value)]
    if 100 < value < 10_000:
        high, low = divmod(value, 100)
        if high > 10 and high % 10:
            remainder = f" and {_spell_number(low)}" if low else ""
            readings.append(f"{_spell_number(high)} hundred{remainder}")
        if low:
            is_year = 1100 < value < 2000 or 2009 < value < 2100
            readings.insert(0 if is_year else len(readings), _spell_pair(high, low))
    for word, scale in SCALES.items():
        if scale >= 10**6 and value % (scale // 100) == 0 and scale // 2 <= value < scale * 1000:
            integer, _, decimals = format_decimal(Decimal(value) / scale).partition(".")
            if decimals:
                readings += [f"{r} {word}" for r in _verbalize_decimal(int(integer), decimals)]
            if value * 2 == scale:
                readings.append(f"half a {word}")
    readings += [reading.replace(" and ", " ") for reading in readings if "half" not in reading]
    readings += [re.sub(rf"^one (?={'|'.join(SCALES)})", "a ", reading) for reading in readings]
    if value == 0:
        readings += ["oh", "nought"]
    elif value >= 100:
        readings += _verbalize_digits(str(value))
    elif value % 11 == 0:
        readings.append(f"double {_spell_number(value // 11)}")
    return readings


def _verbalize_decimal(integer: int, decimals: str) -> list[str]:
    cardinal = _spell_number(integer)
    prefixes = [cardinal, cardinal.replace(" and ", " ")] if integer else ["zero", "nought", ""]
    suffixes = _verbalize_digits(decimals) + _verbalize_digits(decimals.rstrip("0") or "0")
    if len(decimals) == 2 and decimals[0] != "0":
        suffixes.append(_spell_number(int(decimals)))
    readings = [" point ".join(parts).strip() for parts in product(prefixes, suffixes)]
    if not decimals.strip("0"):
        readings.append(cardinal)
    if decimals == "5" and integer:
        readings.append(f"{cardinal} and a half")
    if len(decimals) == 2 and 0 < integer <= 24 and 0 < int(decimals) < 60:  # a time of day
        readings.append(_spell_pair(integer, int(decimals)))
    return readings


def _verbalize_fraction(numerator: int, denominator: int) -> list[str]:
    cardinals = _spell_number(numerator), _spell_number(denominator)
    names = [_spell_number(denominator, "ordinal")]
    names += {2: ["half"], 4: ["quarter"]}.get(denominator, [])
    if numerator == 1:
        readings = [f"{article} {name}" for name in names for article in ("one", "a")]
    else:
        readings = [f"{cardinals[0]} {name}s" for name in names]
    return readings + [separator.join(cardinals) for separator in (" ", " over ", " slash ")]
