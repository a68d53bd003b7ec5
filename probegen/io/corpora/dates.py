"""A parser for recording dates in any unambiguous format."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from functools import partial

from dateutil import parser

from probegen.core.errors import InputError

_NUMERIC_DATE = re.compile(r"(\d{1,2})[./-](\d{1,2})[./-]\d{2,4}\b")


def parse_dates(texts: Iterable[str]) -> dict[str, date]:
    """Return the date of each of `texts`, which must determine the order of day and month."""
    unique_texts = sorted(set(texts))
    matches = {text: match for text in unique_texts if (match := _NUMERIC_DATE.match(text))}
    is_day_first = any(int(match[1]) > 12 for match in matches.values())
    is_month_first = any(int(match[2]) > 12 for match in matches.values())
    ambiguous = [text for text, match in matches.items() if int(match[1]) != int(match[2])]
    if ambiguous and is_day_first == is_month_first:
        raise InputError(f"Ambiguous day and month in date '{ambiguous[0]}': expected YYYY-MM-DD.")
    return {text: _parse_date(text, is_day_first and text in matches) for text in unique_texts}


def _parse_date(text: str, is_day_first: bool) -> date:
    with suppress(ValueError, OverflowError):
        # dateutil takes a missing field from the default, so two defaults detect one.
        parse = partial(parser.parse, text, dayfirst=is_day_first, ignoretz=True)
        first, second = parse(default=datetime(2000, 1, 1)), parse(default=datetime(2001, 3, 3))
        if first.date() == second.date():
            return first.date()
    raise InputError(f"Invalid or incomplete date '{text}': expected YYYY-MM-DD.")
