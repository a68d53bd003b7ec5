"""Errors in keywords: numbers, dates, units, negations and the user's terms."""

from collections import Counter
from collections.abc import Iterable, Sequence

from probegen.languages import get_language
from probegen.scoring.error_rates import Diff
from probegen.scoring.normalizers import Normalizer

KEYWORD_CATEGORIES = ("numbers", "dates", "units", "negations", "terms")
NUMBERS, DATES, UNITS, NEGATIONS, TERMS = KEYWORD_CATEGORIES

type KeywordIndices = dict[str, set[int]]  # by category


class KeywordClassifier:
    def __init__(
        self, normalizers: Sequence[Normalizer], language: str, terms: Iterable[str] = ()
    ) -> None:
        # A form-insensitive normalizer is preferred, because it makes each number a single unit.
        self.normalizer = next((n for n in normalizers if n.is_form_insensitive), normalizers[0])
        self._language = get_language(language)
        self._terms_by_first_unit: dict[str, list[list[str]]] = {}
        self._term_units: set[str] = set()
        for units in filter(None, map(self.normalizer.tokenize, terms)):
            self._terms_by_first_unit.setdefault(units[0], []).append(units)
            self._term_units.update(units)
        self._non_keyword_cache: set[str] = set()

    def _is_number(self, unit: str) -> bool:
        return unit in self._language.numerals or unit.lstrip("$€£-")[:1].isdecimal()

    def classify_units(self, units: Sequence[str]) -> KeywordIndices:
        language = self._language
        keywords: KeywordIndices = {}
        for index, unit in enumerate(units):
            if unit in self._non_keyword_cache:
                continue
            neighbors = (i for i in (index - 1, index + 1) if 0 <= i < len(units))
            number_indices = [i for i in neighbors if self._is_number(units[i])]
            if self._is_number(unit):
                keywords.setdefault(NUMBERS, set()).add(index)
            elif language.is_negation(unit):
                keywords.setdefault(NEGATIONS, set()).add(index)
            elif unit in language.months or unit in language.weekdays:
                if number_indices or (len(unit) > 1 and unit not in language.ambiguous_months):
                    keywords.setdefault(DATES, set()).update([index, *number_indices])
            elif unit in language.units:
                if index - 1 in number_indices:
                    keywords.setdefault(UNITS, set()).add(index)
            elif unit not in self._term_units:
                self._non_keyword_cache.add(unit)
            for term in self._terms_by_first_unit.get(unit, ()):
                if list(units[index : index + len(term)]) == term:
                    keywords.setdefault(TERMS, set()).update(range(index, index + len(term)))
        return keywords

    def count_errors(self, diff: Diff, reference_keywords: KeywordIndices) -> Counter[str]:
        """Count the deleted, substituted and inserted keywords in `diff`, by category."""
        counts: Counter[str] = Counter()
        if not diff.errors:
            return counts
        error_units = [unit for *_, span in diff.errors for unit in diff.hypothesis[slice(*span)]]
        has_no_keyword = self._non_keyword_cache.issuperset(error_units)
        hypothesis_keywords = {} if has_no_keyword else self.classify_units(diff.hypothesis)
        for category in reference_keywords.keys() | hypothesis_keywords.keys():
            reference_indices = reference_keywords.get(category, ())
            hypothesis_indices = hypothesis_keywords.get(category, ())
            for _, reference, hypothesis in diff.errors:
                counts[category] += sum(
                    (i < reference.length and reference.start + i in reference_indices)
                    or (i < hypothesis.length and hypothesis.start + i in hypothesis_indices)
                    for i in range(max(reference.length, hypothesis.length))
                )
        return counts
