"""Integer spell-out in every inflection, using CLDR's RBNF rules for about 80 languages."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import regex
from num2words import CONVERTER_CLASSES, num2words

CARDINAL, YEAR, ORDINAL = "cardinal", "year", "ordinal"
SOFT_HYPHEN = "\u00ad"  # separates the morphemes of a compound: zwei·tausend
_EXCLUDED_RULESETS = ("financial", "latn", "days")
_RBNF_CODES = {"nb": "no", "tl": "fil"}


class Spellout:
    """Spells out integers for the language `code`. `get_forms(value, kind)` returns all forms."""

    def __init__(
        self, code: str, ordinal_endings: Mapping[str, Sequence[str]], variants: Mapping[str, str]
    ) -> None:
        self._code, self._ordinal_endings, self._variants = code, ordinal_endings, variants
        self.get_forms = lru_cache(maxsize=1 << 12)(self._compute_forms)

    @cached_property
    def _rulesets(self) -> list[tuple[Any, dict[str, list[str]]]]:
        """The RBNF engine of each regional locale, with its ruleset names by kind."""
        from unicode_rbnf import RbnfEngine

        rulesets = []
        for locale in sorted(RbnfEngine.get_supported_languages()):
            if locale.partition("_")[0] == _RBNF_CODES.get(self._code, self._code):
                engine, names_by_kind = RbnfEngine.for_language(locale), dict[str, list[str]]()
                for name, ruleset in engine.rulesets.items():
                    is_public = name.startswith("spellout") and not ruleset.is_private
                    if is_public and not any(word in name for word in _EXCLUDED_RULESETS):
                        kind = next((kind for kind in (YEAR, ORDINAL) if kind in name), CARDINAL)
                        names_by_kind.setdefault(kind, []).append(name)
                rulesets.append((engine, names_by_kind))
        return rulesets

    def _compute_forms(self, value: int, kind: str = CARDINAL) -> tuple[str, ...]:
        forms = self._list_rbnf_forms(value, kind) or self._list_num2words_forms(value, kind)
        if value >= 100 and str(value)[0] == "1":  # "einhundert" has the short form "hundert"
            splits = [regex.split(f"[ {SOFT_HYPHEN}]", form, maxsplit=1) for form in forms]
            forms += [tail[0] for head, *tail in splits if tail and head in self.get_forms(1)]
        for pattern, replacement in self._variants.items():
            forms += [regex.sub(pattern, replacement, form) for form in forms]
        return tuple(dict.fromkeys(forms))

    def format_number(self, value: int, kind: str = CARDINAL) -> str:
        """Return the first form of `value` of the given `kind`, with its standard hyphenation."""
        form = next(self._iter_rbnf_texts(value, kind), "") or self.get_forms(value, kind)[0]
        return regex.sub(f"[{SOFT_HYPHEN}\u200b]", "", form).lower()

    def _list_rbnf_forms(self, value: int | str, kind: str) -> list[str]:
        return list(filter(None, map(_normalize_form, self._iter_rbnf_texts(value, kind))))

    def _iter_rbnf_texts(self, value: int | str, kind: str) -> Iterator[str]:
        from unicode_rbnf.engine import FormatOptions, RbnfError

        options = FormatOptions.PRESERVE_SOFT_HYPENS
        for engine, names_by_kind in self._rulesets:
            if names := names_by_kind.get(kind):
                with suppress(RbnfError, RecursionError):
                    result = engine.format_number(value, ruleset_names=names, options=options)
                    texts = result.text_by_ruleset.values()
                    yield from (text for text in texts if not regex.search(r"\d", text))

    def _list_num2words_forms(self, value: int, kind: str) -> list[str]:
        """Return the forms of `value` from num2words, the fallback for gaps in the RBNF rules.

        num2words returns a single inflection, so `ordinal_endings` generates the others.
        """
        if self._code not in CONVERTER_CLASSES or kind == YEAR:
            return []
        try:
            words = _normalize_form(num2words(value, lang=self._code, to=kind)).split()
        except Exception:  # the exception type for an unsupported value depends on the language
            return []
        uninflected = " ".join(self.get_forms(value)).split() if kind == ORDINAL else words
        columns = [[word] if word in uninflected else self._inflect_word(word) for word in words]
        cases = range(max(map(len, columns), default=0))
        forms = [" ".join(column[case % len(column)] for column in columns) for case in cases]
        return [form for form in forms if not regex.search(r"\d", form)]

    def _inflect_word(self, word: str) -> list[str]:
        suffix = next(filter(word.endswith, self._ordinal_endings), "")
        stem = word.removesuffix(suffix)
        return [word, *(stem + new_suffix for new_suffix in self._ordinal_endings.get(suffix, ()))]

    @cached_property
    def decimal_words(self) -> list[str]:
        """The readings of the decimal separator."""
        return self._extract_symbol_words("7.3", 7, 3)

    @cached_property
    def minus_words(self) -> list[str]:
        """The readings of the minus sign."""
        return self._extract_symbol_words("-7", None, 7)

    def _extract_symbol_words(self, numeral: str, left: int | None, right: int) -> list[str]:
        """Return the words between the numbers `left` and `right` in the forms of `numeral`."""
        prefix, suffix = ("|".join(self.get_forms(n)) if n else "" for n in (left, right))
        pattern = regex.compile(f"(?:{prefix}) ?([\\p{{L}}\\p{{M}}]+) ?(?:{suffix})")
        matches = map(pattern.fullmatch, self._list_rbnf_forms(numeral, CARDINAL))
        return list(dict.fromkeys(match[1] for match in matches if match))


def _normalize_form(text: str) -> str:
    spaced_text = " ".join(regex.sub(r"[-,]", " ", text.lower()).split())
    return spaced_text.replace("\u200b", SOFT_HYPHEN).strip(SOFT_HYPHEN)
