"""Names of units, currencies and months from Unicode's locale data (CLDR)."""

from collections.abc import Iterator
from typing import Any

import regex
from babel import Locale, UnknownLocaleError, numbers, units

from probegen.languages.words import split_folded_words

_UNITS = {
    "%": "concentr-percent", "‰": "concentr-permille",
    "°": "angle-degree", "°c": "temperature-celsius",
    "°f": "temperature-fahrenheit", "km": "length-kilometer", "m": "length-meter",
    "cm": "length-centimeter", "mm": "length-millimeter", "mi": "length-mile", "ft": "length-foot",
    "kg": "mass-kilogram", "g": "mass-gram", "mg": "mass-milligram", "t": "mass-tonne",
    "lb": "mass-pound", "l": "volume-liter", "ml": "volume-milliliter", "ha": "area-hectare",
    "km2": "area-square-kilometer", "m2": "area-square-meter", "m3": "volume-cubic-meter",
    "kmh": "speed-kilometer-per-hour", "mph": "speed-mile-per-hour", "ms": "speed-meter-per-second",
    "h": "duration-hour", "min": "duration-minute", "s": "duration-second",
    "kw": "power-kilowatt", "mw": "power-megawatt", "kwh": "energy-kilowatt-hour",
    "hz": "frequency-hertz", "mhz": "frequency-megahertz", "ghz": "frequency-gigahertz",
    "mb": "digital-megabyte", "gb": "digital-gigabyte", "mbit": "digital-megabit",
}  # fmt: skip
# A second code has the same noun: the word common to both names is the short name, "dollars".
_CURRENCIES = {
    "$": "USD AUD", "us$": "USD AUD", "usd": "USD AUD", "€": "EUR", "eur": "EUR", "£": "GBP EGP",
    "gbp": "GBP EGP", "¥": "JPY", "₹": "INR PKR", "r$": "BRL", "a$": "AUD USD", "au$": "AUD USD",
}  # fmt: skip
_PLURAL_COUNTS = (5, 2, 1, 1.5)  # these counts cover every plural category


def load_locale_data(code: str) -> dict[str, Any]:
    """Return CLDR's values for `Language` attributes, or an empty dict if `code` has no locale."""
    try:
        locale = Locale.parse(code)
    except UnknownLocaleError, ValueError:
        return {}
    spoken_as: dict[str, list[str]] = {}
    for symbol, unit in _UNITS.items():
        names, short_names = (_list_unit_names(unit, width, locale) for width in ("long", "short"))
        abbreviations = ("".join(split_folded_words(name)) for name in short_names)
        for key in dict.fromkeys((symbol, *abbreviations)):
            spoken_as.setdefault(key, []).extend(name for name in names if name != key)
    for symbol, codes in _CURRENCIES.items():
        spoken_as[symbol] = list(_iter_currency_names(codes.split(), locale))
    spoken_as = {key: names for key, names in spoken_as.items() if key and names}
    months = [name for context in locale.months.values() for name in context["wide"].values()]
    return {
        "spoken_as": spoken_as,
        "units": {*spoken_as, *(name for names in spoken_as.values() for name in names)},
        "months": {words[0] for words in map(split_folded_words, months) if len(words) == 1},
        "scales": dict(_iter_scale_abbreviations(locale)),
        "decimal_mark": numbers.get_decimal_symbol(locale),
    }


def _list_unit_names(unit: str, width: Any, locale: Locale) -> list[str]:
    quantities = (units.format_unit(count, unit, width, locale=locale) for count in _PLURAL_COUNTS)
    unit_texts = (regex.sub(r"(?<!\p{L})\d[\d.,]*", " ", quantity) for quantity in quantities)
    names = (" ".join(text.lower().split()) for text in unit_texts)
    return [name for name in dict.fromkeys(names) if unit not in name]


def _iter_currency_names(codes: list[str], locale: Locale) -> Iterator[str]:
    """Yield each inflected name of `codes[0]`, preceded by the words shared with `codes[1]`."""
    for count in _PLURAL_COUNTS[:3]:
        names = [numbers.get_currency_name(code, count, locale).lower() for code in codes]
        if len(names) > 1:
            words, other_words = (regex.split(r"[-\s]", name) for name in names)
            yield from (word for word in words if word in other_words)
        yield names[0].replace("-", " ")


def _iter_scale_abbreviations(locale: Locale) -> Iterator[tuple[str, int]]:
    """Yield `(abbreviation, multiplier)` pairs of `locale`, such as `("mio", 10**6)`.

    Abbreviations of one or two letters are skipped, because they usually denote a unit.
    """
    for scale in (10**3, 10**6, 10**9):
        words = split_folded_words(numbers.format_compact_decimal(2 * scale, locale=locale))
        if len(words) == 2 and words[0] == "2" and len(words[1]) > 2:
            yield words[1], scale
