"""A parser for spelled-out integers in any language that `Spellout` supports.

The lexicon is derived from the spelled-out forms of a few hundred numbers. Matching runs on the
concatenated letters, so a number may be one compound word or several words.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from typing import NamedTuple

from probegen.languages.spellout import CARDINAL, ORDINAL, SOFT_HYPHEN, YEAR, Spellout
from probegen.languages.words import split_folded_words

_SCALES = [10**power for power in (2, 3, 4, 5, 6, 7, 8, 9, 12)]
_MULTIPLIERS = (1, 2, 3, 5, 11, 21)
_REMAINDERS = (0, 1, 8, 20)
_MAX_NUMBER_WORDS = 24
_MAX_ENTRY_LETTERS = 48


class _Entry(NamedTuple):
    """A lexicon entry: a number below 100, a scale, or a multiple of a scale ("doscientos")."""

    value: int
    is_ordinal: bool = False
    is_scale: bool = False
    can_start: bool = True  # False if a number must precede the entry: "miliony"
    can_end: bool = True  # False if a number must follow the entry: "ciento"
    boundaries: frozenset[int] = frozenset()  # the letter offsets at which a space is allowed


class ParsedInteger(NamedTuple):
    value: int
    word_count: int
    is_ordinal: bool


class NumberWordParser:
    """An integer parser. `word in parser` tests whether `word` can start a number.

    Within one word, `connectors` may join the components of a number (tausend·und·eins), and one
    of `suffixes` may follow the number (zwei·einhalb).
    """

    def __init__(
        self, spellout: Spellout, connectors: Sequence[str], suffixes: Sequence[str]
    ) -> None:
        self._spellout, self._connectors, self._suffixes = spellout, ("", *connectors), suffixes
        self._entries: dict[str, _Entry] = {}
        self._prefixes: set[str] = set()
        self._has_paired_years = False  # whether 1975 is read as 19 followed by 75
        for kind, value in product((CARDINAL, ORDINAL), range(100)):
            for form in spellout.get_forms(value, kind) if value or kind == CARDINAL else ():
                self._add_entry(_split_morphemes(form), _Entry(value, kind == ORDINAL))
        samples = [
            (multiple, remainder, scale)
            for scale in reversed(_SCALES)
            for multiple in (scale * n for n in (range(1, 10) if scale == 100 else _MULTIPLIERS))
            for remainder in _REMAINDERS
        ]
        samples.sort(key=lambda sample: sample[:2])  # stable, so larger scales stay first
        for kind, (multiple, remainder, scale) in product((CARDINAL, ORDINAL), samples):
            self._add_scale_entries(multiple // scale, scale, remainder, kind)
        for multiplier in range(2, 100):
            self._add_multiplier_entry(multiplier)
        for kind, remainder in product((CARDINAL, ORDINAL), range(1, 10)):
            self._add_remainder_entries(remainder, kind)
        self._has_paired_years = None in map(self.parse_value, spellout.get_forms(1975, YEAR))

    @property
    def scales(self) -> dict[str, int]:
        entries = self._entries.items()
        return {
            word: e.value for word, e in entries if e.is_scale and e.can_end and not e.is_ordinal
        }

    def __contains__(self, word: object) -> bool:
        if not isinstance(word, str):
            return False
        return word in self._prefixes or bool(self.parse([word]) or self.parse_before_suffix(word))

    def parse_before_suffix(self, word: str) -> ParsedInteger | None:
        """Return the integer that precedes one of the parser's suffixes in `word`, or None."""
        suffix = next(filter(word.endswith, self._suffixes), "")
        return self.parse([word.removesuffix(suffix)]) if suffix else None

    def parse_value(self, form: str) -> int | None:
        """Return the value of `form`, or None unless the entire string is one integer."""
        integer = self.parse(morphemes := _split_morphemes(form))
        return integer.value if integer and integer.word_count == len(morphemes) else None

    def parse(self, words: Sequence[str]) -> ParsedInteger | None:
        """Return the longest integer at the start of `words`, or None if there is no integer."""
        words = words[:_MAX_NUMBER_WORDS]
        word_ends = {end: count for count, end in enumerate(accumulate(map(len, words)), 1)}
        candidates = self._iter_parses("".join(words), word_ends, 0, ())
        return max(candidates, key=lambda integer: integer.word_count, default=None)

    def _iter_parses(
        self, letters: str, word_ends: dict[int, int], start: int, terms: tuple[int, ...]
    ) -> Iterator[ParsedInteger]:
        """Yield each integer that extends the descending addends `terms` with `letters[start:]`."""
        for end, entry in self._iter_entries(letters, word_ends, start):
            if (new_terms := self._extend_terms(terms, entry)) is None:
                continue
            # In "between one thousand and two thousand", "two" starts the next number.
            starts_next_number = any(
                next_entry.is_scale and _ends_with_scale(terms, next_entry.value)
                for _, next_entry in self._iter_entries(letters, word_ends, end)
            )
            if end in word_ends and entry.can_end and not starts_next_number:
                yield ParsedInteger(sum(new_terms), word_ends[end], entry.is_ordinal)
            for connector in self._connectors if not entry.is_ordinal or entry.value >= 100 else ():
                next_start = end + len(connector)
                is_within_word = end not in word_ends and next_start not in word_ends
                if not connector or (is_within_word and letters.startswith(connector, end)):
                    yield from self._iter_parses(letters, word_ends, next_start, new_terms)

    def _iter_entries(
        self, letters: str, word_ends: dict[int, int], start: int
    ) -> Iterator[tuple[int, _Entry]]:
        """Yield the entries at `letters[start:]`, longest first to prefer the shortest parse."""
        for end in range(min(len(letters), start + _MAX_ENTRY_LETTERS), start, -1):
            entry = self._entries.get(letters[start:end])
            if entry and all(i - start in entry.boundaries for i in word_ends if start < i < end):
                yield end, entry

    def _extend_terms(self, terms: tuple[int, ...], entry: _Entry) -> tuple[int, ...] | None:
        """Return `terms` with `entry` added or multiplied in, or None if that is ungrammatical."""
        if terms == (0,) or (terms and not entry.value):
            return None
        if entry.is_scale and (multiplier := sum(term for term in terms if term < entry.value)):
            higher_terms = tuple(term for term in terms if term >= entry.value)
            new_term = multiplier * entry.value
            is_valid = not higher_terms or new_term < _get_addend_limit(higher_terms[-1])
            return (*higher_terms, new_term) if is_valid else None
        if not terms:
            return (entry.value,) if entry.can_start else None
        is_addend = entry.can_start or not entry.is_scale
        if is_addend and terms[-1] >= 100 and entry.value < _get_addend_limit(terms[-1]):
            return (*terms, entry.value)
        is_year = self._has_paired_years and len(terms) == 1 and 11 <= terms[0] <= 20
        return (terms[0] * 100, entry.value) if is_year and 10 <= entry.value < 100 else None

    def _add_scale_entries(self, multiplier: int, scale: int, remainder: int, kind: str) -> None:
        """Add the entries that are missing to parse `multiplier * scale + remainder`."""
        is_ordinal = kind == ORDINAL and not remainder
        entry = _Entry(multiplier * scale, is_ordinal, can_end=not remainder)
        for form in self._spellout.get_forms(entry.value + remainder, kind):
            if self.parse_value(form) is not None:
                continue
            morphemes = _split_morphemes(form)
            if remainder:
                morphemes = self._strip_number(morphemes, remainder, kind, is_suffix=True)
                if not morphemes:
                    continue
            if scale_word := self._strip_number(morphemes, multiplier, CARDINAL, is_suffix=False):
                scale_entry = entry._replace(value=scale, is_scale=True, can_start=False)
                self._add_entry(scale_word, scale_entry)
            if multiplier == 1 and not scale_word:
                self._add_entry(morphemes, entry._replace(is_scale=True))
            elif self.parse_value(form) is None:
                self._add_entry(morphemes, entry)

    def _add_multiplier_entry(self, value: int) -> None:
        """Add the form of `value` before a scale, if it differs: trentatré, but trentatremila."""
        for form in self._spellout.get_forms(value * 1000)[:1]:
            *morphemes, scale_word = _split_morphemes(form)
            if morphemes and self.scales.get(scale_word) == 1000 and self.parse_value(form) is None:
                self._add_entry(morphemes, _Entry(value, can_end=False))

    def _add_remainder_entries(self, value: int, kind: str) -> None:
        """Add the forms of `value` after a hundred, if they differ: tre, but duecentotré."""
        for form in self._spellout.get_forms(200 + value, kind):
            if len(morphemes := _split_morphemes(form)) > 1 and self.parse_value(form) is None:
                self._add_entry(morphemes[-1:], _Entry(value, kind == ORDINAL, can_start=False))

    def _strip_number(
        self, morphemes: list[str], value: int, kind: str, *, is_suffix: bool
    ) -> list[str]:
        """Remove a form of `value` from one end of `morphemes`. Return [] if no form matches."""
        text = " ".join(morphemes)
        forms = (" ".join(_split_morphemes(form)) for form in self._spellout.get_forms(value, kind))
        for form in sorted(forms, key=len, reverse=True):
            stripped_text = text.removesuffix(form) if is_suffix else text.removeprefix(form)
            if stripped_text != text:
                return stripped_text.split()
        return []

    def _add_entry(self, morphemes: list[str], entry: _Entry) -> None:
        """Store `entry` under `morphemes`, merging it with an existing entry of the same value."""
        letters, boundaries = "".join(morphemes), frozenset(accumulate(map(len, morphemes)))
        if (existing := self._entries.setdefault(letters, entry)).value == entry.value:
            self._entries[letters] = existing._replace(
                boundaries=existing.boundaries | boundaries,
                can_start=existing.can_start or entry.can_start,
                can_end=existing.can_end or entry.can_end,
            )
        self._prefixes.update(letters[:offset] for offset in boundaries)


def _split_morphemes(form: str) -> list[str]:
    return split_folded_words(form.replace(SOFT_HYPHEN, " "))


def _get_addend_limit(term: int) -> int:
    """Return the exclusive upper bound for an addend after `term`: 1000 for 21000."""
    zero_count = len(str(term)) - len(str(term).rstrip("0"))
    return int(10**zero_count)


def _ends_with_scale(terms: tuple[int, ...], scale: int) -> bool:
    return bool(terms) and scale <= terms[-1] and _get_addend_limit(terms[-1]) == scale
