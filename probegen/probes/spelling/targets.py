"""Search for spelling targets: spans where the reference uses one of several homophonous forms."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from probegen.core.transcript import Span, Target
from probegen.languages import get_language
from probegen.languages.numerals import get_canonical_value, is_number
from probegen.languages.words import WordToken, is_cased, tokenize_text
from probegen.probes.masked.targets import find_number_spans
from probegen.probes.spelling_variants import (
    FULL_STOP,
    HYPHEN,
    INITIALISM,
    NUMBER,
    SYMBOL,
    TITLE,
    SpellingVariantSet,
    load_variant_sets,
    normalize_spelling,
)
from probegen.text.tokens import Tokens, is_phrase_continuation

SPELLING = "spelling"

# This pattern matches "E-book", but not the stutter "b-but".
_COMPOUND_PATTERN = re.compile(r"(?i)(?<![\w'’-])(?!(\w)-\1)[^\W\d_]+-[^\W\d_]{2,}(?![\w'’-])")
_INITIALISM_PATTERN = re.compile(r"(?<![\w'’.-])[^\W\d_](?:(?:\. ?| )[^\W\d_](?![\w'’-]))+")
_MIN_NORMALIZED_WORDS = 1000


class SpellingFinder:
    """Finds spelling targets. Compounds and initialisms are collected from `references`."""

    def __init__(
        self,
        references: Iterable[str],
        language: str,
        requested: Collection[str] = (),
        extra: Path | None = None,
        only: Collection[str] = (),
    ) -> None:
        variant_sets, groups = load_variant_sets(language, [*requested, *only], extra)
        self._groups = set(only) or groups
        self._language = get_language(language)
        self._symbol_sets = [s for s in variant_sets if s.group == SYMBOL]
        word_sets = [s for s in variant_sets if s.group != SYMBOL]
        # By first word: the words of each form, the form's name and its variant set.
        self._form_table: dict[str, list[tuple[list[str], str, SpellingVariantSet]]] = {}
        for variant_set in (*word_sets, *self._collect_variant_sets(references)):
            for name, form in variant_set.forms.items():
                words = re.split("[ -]", form)
                self._form_table.setdefault(words[0], []).append((words, name, variant_set))

    def _collect_variant_sets(self, references: Iterable[str]) -> Iterator[SpellingVariantSet]:
        compounds: set[str] = set()
        initialisms: set[str] = set()
        one_letter_words = self._language.one_letter_words
        for text in references:
            if "-" in text:
                compounds.update(normalize_spelling(m[0]) for m in _COMPOUND_PATTERN.finditer(text))
            if one_letter_words is None:
                continue
            for letters in _INITIALISM_PATTERN.findall(text):
                if "." in letters or len(set(letters.lower()) - set(f" {one_letter_words}")) >= 2:
                    initialisms.add(normalize_spelling(letters))
        for compound in sorted(compounds):
            # "follow-up" and "follow up" differ in meaning.
            if compound.partition("-")[2] not in self._language.function_words:
                forms = {"hyphenated": compound, "open": compound.replace("-", " ")}
                yield SpellingVariantSet(HYPHEN, forms)
        for letters in sorted(initialisms, key=lambda letters: (-len(letters), letters)):
            forms = {"separate": letters, "joined": letters.replace(" ", "")}
            yield SpellingVariantSet(INITIALISM, forms)

    def find_targets(self, tokens: Tokens) -> list[Target]:
        targets = [*self._find_words(tokens.text), *self._find_numbers(tokens)]
        targets += self._find_units(tokens)
        return sorted({target for target in targets if target.kind in self._groups})

    def _find_words(self, text: str) -> Iterator[Target]:
        words = tokenize_text(text)
        next_index = 0
        for index, (folded_word, start, _) in enumerate(words):
            if index < next_index:
                continue
            for form_words, name, variant_set in self._form_table.get(folded_word, ()):
                end_index = index + len(form_words)
                if [word for word, _, _ in words[index:end_index]] != form_words:
                    continue
                span = Span(start, words[end_index - 1][2])
                spelling, group = text[span.start : span.end], variant_set.group
                is_form = self._matches_form(spelling, variant_set.forms[name], group)
                if is_form and self._is_interchangeable(text, words, index, end_index, variant_set):
                    alternative = next(form for n, form in variant_set.forms.items() if n != name)
                    yield _build_target(span, spelling, alternative, group, variant_set.name, name)
                    if group == TITLE and name == "short":
                        yield _build_full_stop_target(text, span)
                    next_index = end_index
                    break

    def _matches_form(self, spelling: str, form: str, group: str) -> bool:
        punctuation_pattern = r"[,;:!?]" if group == INITIALISM else r"[,;:!?.]"
        if re.search(punctuation_pattern, spelling) or normalize_spelling(spelling) != form:
            return False
        may_be_number = group == HYPHEN and self._language.hyphenates_numbers
        return not may_be_number or len(Tokens(spelling, self._language.code).keys) != 1

    def _is_interchangeable(
        self, text: str, words: list[WordToken], start: int, end: int, variants: SpellingVariantSet
    ) -> bool:
        """Return whether the grammar allows every form of `variants` at `words[start:end]`."""
        language = self._language
        previous_word = words[start - 1][0] if start else ""
        folded_word, word_start, word_end = words[start]
        _, _, form_end = words[end - 1]
        next_word, next_start, _ = words[end] if end < len(words) else ("", form_end, form_end)
        separator, first_word = text[form_end:next_start], text[word_start:word_end]
        next_word = next_word if is_phrase_continuation(separator.removeprefix(".")) else ""
        is_continued = is_phrase_continuation(separator)
        is_before_excluded = is_continued and next_word in variants.not_before
        if is_before_excluded or previous_word in variants.not_after:
            return False
        if variants.group == INITIALISM and end - start == 1:  # "US", not "us"
            is_word = len(first_word) < 2 or folded_word in language.function_words
            return first_word.isupper() if is_cased(text) else not is_word
        if not variants.before_name:
            return True
        is_short_form = folded_word == next(iter(variants.forms.values()))
        if not next_word or not (is_short_form or is_continued):
            return False
        if is_cased(text):
            is_name = text[next_start].isupper() and next_word not in language.always_capitalized
            return is_name or (next_word in ("le", "la") and first_word[0].isupper())
        return not (next_word in language.function_words or previous_word in language.determiners)

    def _find_numbers(self, tokens: Tokens) -> Iterator[Target]:
        for token_span in find_number_spans(tokens):
            numbers = [key for key in tokens.keys[slice(*token_span)] if is_number(key)]
            span, spelling = tokens.get_text_span(token_span), tokens.get_text(token_span)
            if has_digit(spelling):
                form, words = "digits", [self._language.readings(n)[0] for n in numbers]
            else:
                form, words = "words", numbers
            set_name = classify_magnitude(numbers)
            yield _build_target(span, spelling, " ".join(words), NUMBER, set_name, form)

    def _find_units(self, tokens: Tokens) -> Iterator[Target]:
        """Yield a target for each unit in `tokens` that follows a number, as symbol or word."""
        for index in [index for index, key in enumerate(tokens.keys[:-1], 1) if is_number(key)]:
            token_text = tokens.get_text(Span(index, index + 1))
            for variant_set in self._symbol_sets:
                symbol, word = variant_set.forms.values()
                word_span = Span(index, min(len(tokens.keys), index + 1 + word.count(" ")))
                if symbol in token_text:
                    span = Span(*tokens.spans[index])
                    yield _build_target(span, token_text, word, SYMBOL, variant_set.name, "symbol")
                elif normalize_spelling(spelling := tokens.get_text(word_span)) == word:
                    span = tokens.get_text_span(word_span)
                    yield _build_target(span, spelling, symbol, SYMBOL, variant_set.name, "word")


def _build_target(
    span: Span, spelling: str, alternative: str, group: str, set_name: str, form_name: str
) -> Target:
    """Return a target whose reference `spelling` is the form `form_name` of the set `set_name`."""
    details = (("family", set_name), ("form", form_name))
    return Target(SPELLING, span, spelling, alternative, group, details)


def _build_full_stop_target(text: str, span: Span) -> Target:
    title = text[span.start : span.end]
    if text.startswith(".", span.end):
        return _build_target(span, f"{title}.", title, FULL_STOP, title.lower(), "dotted")
    return _build_target(span, title, f"{title}.", FULL_STOP, title.lower(), "plain")


def has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def classify_magnitude(numbers: list[str]) -> str:
    """Return the variant set name of `numbers`. Style guides select digits by magnitude."""
    value = get_canonical_value(numbers[0]) or ""
    if len(numbers) > 1 or not value.isdecimal() or len(value) > 20:
        return "compound numbers"
    if not numbers[0].isdecimal():
        return "ordinals"
    ranges = [(9, "0 to 9"), (10, "10"), (20, "11 to 20"), (99, "21 to 99"), (1099, "100 to 1099")]
    ranges += [(2100, "years"), (999_999, "thousands")]
    return next((name for maximum, name in ranges if int(value) <= maximum), "millions")


def is_normalized_text(texts: Iterable[str]) -> bool:
    """Return whether `texts` are long and contain nothing that Whisper's normalizer rewrites."""
    word_count = 0
    for text in texts:
        if re.search(r"[A-Z,?!'’]|\b(mr|two|three|four|five|ten|twenty|hundred)\b", text):
            return False
        word_count += text.count(" ") if text.isascii() else 0
    return word_count >= _MIN_NORMALIZED_WORDS
