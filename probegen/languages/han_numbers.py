"""A parser for numbers in Han characters, shared by Chinese and Japanese."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import takewhile

from probegen.languages.numerals import Number, format_decimal, is_numeral

_DIGITS = {c: n for n, c in enumerate("零一二三四五六七八九")} | {"〇": 0, "幺": 1, "两": 2}
SCALES = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8, "億": 10**8}
NUMBER_WORDS = frozenset(_DIGITS | SCALES)
_MYRIAD = 10**4
_PERCENT_PREFIX, _FRACTION_INFIXES = ["百", "分", "之"], (["分", "之"], ["分", "の"])


def parse_number(words: Sequence[str], *, is_chinese: bool) -> Number | None:
    """Return the longest number at the start of `words`, or None if there is no number."""
    words = [*words, *[""] * 5]  # padding for the lookahead
    if words[:3] == _PERCENT_PREFIX:
        if is_numeral(words[3]) and words[3].replace(".", "", 1).isdecimal():
            return Number(words[3], 4, "%", len(_PERCENT_PREFIX))
        if words[3] == "百":
            return Number("100", 4, "%", len(_PERCENT_PREFIX))
        number = parse_number(words[3:], is_chinese=is_chinese)
        return number and Number(number.key, number.length + 3, "%", len(_PERCENT_PREFIX))
    if year := _parse_year(words):
        return Number(year, len(year))
    value, length = _parse_integer(words, is_chinese)
    if not length:
        return None
    if words[length : length + 2] in _FRACTION_INFIXES:
        numerator, numerator_length = _parse_integer(words[length + 2 :], is_chinese)
        if numerator_length:
            return Number(f"{numerator}/{value}", length + 2 + numerator_length)
    decimals = _parse_digits(words[length + 1 :]) if words[length] == "点" else ""
    end = length + 1 + len(decimals)
    # 三点五十 is a time of day, and 一点一点 means "gradually".
    if not decimals or words[end] in ("十", "点"):
        return Number(str(value), length)
    key = f"{value}.{decimals}"
    while words[end] in SCALES:
        key, end = format_decimal(Decimal(key) * SCALES[words[end]]), end + 1
    return Number(key, end)


def _parse_digits(words: Sequence[str]) -> str:
    """Return the leading Han digits of `words` as ASCII digits."""
    return "".join(str(_DIGITS[word]) for word in takewhile(_DIGITS.__contains__, words))


def _parse_year(words: Sequence[str]) -> str:
    """Return the digits of a year at the start of `words` (二零一五年, 九八年, 九零后), or ""."""
    digits = _parse_digits(words)
    # Consecutive digits are an estimate: 三四年 means "three or four years".
    is_short = len(digits) == 2 and int(digits[1]) != int(digits[0]) + 1 and "两" not in words[:2]
    suffixes = ("年", "后") if is_short and digits[1] == "0" else ("年",)
    return digits if (is_short or len(digits) == 4) and words[len(digits)] in suffixes else ""


def _parse_integer(words: Sequence[str], is_chinese: bool) -> tuple[int, int]:
    """Return the value and word count of the longest integer at the start of `words`.

    Adjacent digits belong to separate numbers: 三四十 is 3 followed by 40.
    """
    terms: list[int] = []
    digit, scale, result = None, 0, (0, 0)
    for index, word in enumerate(words):
        if word in _DIGITS and digit is None and (_DIGITS[word] or not index):
            digit = _DIGITS[word]
            # In Chinese, a final digit has the next lower power of ten: 一万五 is 15000.
            implied_scale = scale // 10 if is_chinese and scale > 10 else 1
            result = sum(terms) + digit * implied_scale, index + 1
        elif word in _DIGITS and not _DIGITS[word] and digit is None and scale >= 100:
            scale = 0  # the 零 of 一百零五
        elif word in SCALES and digit != 0:
            scale = SCALES[word]
            lower_terms = [term for term in terms if term < scale] if scale >= _MYRIAD else []
            multiplier = sum(lower_terms) + (digit or 0)
            if not multiplier and (scale > 10 if is_chinese else scale >= _MYRIAD):
                break
            terms, digit = terms[: len(terms) - len(lower_terms)], None
            if terms and (terms[-1] % (10 * scale) or (multiplier or 1) * scale >= terms[-1]):
                # In 三十四十, the 四 starts the next number.
                return (sum(terms), index - 1) if multiplier and not lower_terms else result
            terms.append((multiplier or 1) * scale)
            result = sum(terms), index + 1
        else:
            break
    return result
