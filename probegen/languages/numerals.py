"""Number keys: the normalized tokens of numbers.

A number key is the value in digits: `1600`, `2.5`, `3rd`, `1960s` or `2/3`. A trailing period, as
in `12.` for a day of the month, allows both a cardinal and an ordinal reading.
"""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple, Self

MAX_NUMBER_DIGITS = 15  # a longer numeral is an identifier, and is read digit by digit
CURRENCY_SYMBOLS = "$€£¥₹"
DOLLAR_SYMBOLS = ("us$", "a$", "au$", "c$", "ca$", "hk$", "nz$", "r$")
# The symbol for each currency word that precedes an amount in text but follows it in speech.
CURRENCY_WORDS = {"eur": "€", "usd": "$", "gbp": "£"}
CURRENCY_WORDS |= {symbol: symbol for symbol in (*CURRENCY_SYMBOLS, *DOLLAR_SYMBOLS)}
CURRENCY_PATTERN = rf"(?:[a-z]{{1,2}}\$|[{CURRENCY_SYMBOLS}])"
NUMERAL_PATTERN = re.compile(rf"(-?)({CURRENCY_PATTERN}?)([\d.,:/]*\d)(st|nd|rd|th|'?s)?([%€]?)")
_NUMBER_KEY = re.compile(r"(\d+(?:\.\d+)?)(?:st|nd|rd|th|\.)?")
_ROMAN_DIGITS = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"]
_ROMAN_NUMERAL = re.compile("(m{0,2})(c[md]|d?c{0,3})(x[cl]|l?x{0,3})(i[xv]|v?i{0,3})")
# For each group of `_ROMAN_NUMERAL`, a translation table to the letters of `_ROMAN_DIGITS`.
_ROMAN_DIGIT_TABLES = [str.maketrans(letters, "ivx") for letters in ("m__", "cdm", "xlc", "ivx")]
# Larger numerals are excluded, because they are usually words: mix, di, mm.
ROMAN_VALUES = {"x" * (n // 10) + _ROMAN_DIGITS[n % 10]: n for n in range(2, 40)}


class Number(NamedTuple):
    """The result of `Language.read_number`."""

    key: str  # the value in digits
    length: int  # the number of words consumed, including `unit_length`
    unit: str = ""  # the key of a unit that precedes the value: "%" for 百分之五
    unit_length: int = 0  # the word count of `unit`


class SpelledNumber(str):
    """The key of a spelled-out number, with its source `words`. It equals the key of the digits."""

    words: Sequence[str]

    def __new__(cls, key: str, words: Sequence[str] = ()) -> Self:
        instance = super().__new__(cls, key)
        instance.words = words
        return instance


def get_number_words(key: str) -> Sequence[str]:
    """Return the source words of `key` if it is a `SpelledNumber`, and otherwise an empty tuple."""
    return key.words if isinstance(key, SpelledNumber) else ()


def has_spelled_number(keys: Iterable[str]) -> bool:
    return SpelledNumber in map(type, keys)


def parse_roman(word: str) -> int:
    """Return the value of the Roman numeral `word`, or 0 if it is invalid or ambiguously short."""
    match = _ROMAN_NUMERAL.fullmatch(word)
    if not match or (len(word) < 3 and word not in (*ROMAN_VALUES, "i", "xl", "lx", "xc")):
        return 0
    digits = map(str.translate, match.groups(), _ROMAN_DIGIT_TABLES, strict=False)
    return int("".join(str(_ROMAN_DIGITS.index(digit)) for digit in digits))


def format_decimal(value: Decimal | int) -> str:
    """Return `value` in fixed-point notation, without trailing fractional zeros."""
    text = f"{Decimal(value):f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def format_ordinal(value: int) -> str:
    suffix = "th" if value % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(value % 10)
    return f"{value}{suffix or 'th'}"


def to_optional_key(key: str) -> str:
    """Return the variant of `key` that also has an empty reading."""
    return f"({key})"


def is_numeral(word: str) -> bool:
    """Return whether the folded `word` is a number in digits, with any sign, currency or suffix."""
    return NUMERAL_PATTERN.fullmatch(word) is not None


def is_number(key: str) -> bool:
    return key[0].isdecimal()


def get_canonical_value(key: str) -> str | None:
    """Return the value of `key` (`12` for `12th`, `12.0` or `xii`), or None for a non-number."""
    if key in ROMAN_VALUES and len(key) > 1:
        return str(ROMAN_VALUES[key])
    if match := _NUMBER_KEY.fullmatch(key):
        return format_decimal(Decimal(match[1]))
    return key if is_number(key) else None
