"""Watermark sites: spans that have two equally correct forms, which normalize to the same tokens.

Scoring finds the sites again in the marked text, so these rules are a stored format. A change
must preserve the sites of every published set, or introduce a new key version.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from probegen.core.transcript import Span, replace_spans
from probegen.languages import get_language
from probegen.languages.numerals import format_ordinal, is_number
from probegen.languages.spellout import CARDINAL, ORDINAL
from probegen.languages.words import is_cased, is_unspaced, split_folded_words
from probegen.probes.masked.targets import find_number_spans
from probegen.probes.spelling.targets import classify_magnitude, has_digit
from probegen.probes.spelling_variants import DIALECT, NUMBER, TITLE, load_variant_sets
from probegen.text.tokens import Tokens, is_phrase_continuation
from probegen.text.whisper import load_whisper_normalizer

# Other values, such as years, have several readings, so their digits do not determine the speech.
_MARKABLE_VALUES = frozenset([*range(2, 100), *range(200, 1000, 100), *range(2000, 100_000, 1000)])
_CONTEXT_TOKENS = 12  # on each side; neither these rules nor the normalizers read further
_LEFT_BOUNDARY_PATTERN = re.compile(r"""(?:^|\s)["“„«(]?\Z""")
_RIGHT_BOUNDARY_PATTERN = re.compile(r"""[.,;:!?…"”»)]*(?:\s|\Z)""")
_SENTENCE_END_PATTERN = re.compile(r"""[.!?…:"“„«¿¡]""")


class WatermarkSite(NamedTuple):
    span: Span
    group: str
    variant_set: str  # a model is likely to prefer the same form at all sites of one variant set
    forms: tuple[str, str]  # their order does not depend on the form in the text
    form_index: int  # the index in `forms` of the form in the text
    is_fixed: bool = False  # true for digits that cannot be rewritten, because the words inflect


class WatermarkSiteFinder:
    def __init__(self, language: str) -> None:
        self._language_code, self._language = language, get_language(language)
        # By spelling: its group, both forms, and its index in those forms.
        self._word_forms: dict[str, tuple[str, tuple[str, str], int]] = {}
        dialect_rules = self._language.dialect_rules.items()
        for variant_set in load_variant_sets(language)[0]:
            first, second, *_ = variant_set.forms.values()
            is_regular = any(re.sub(*rule, first) == second for rule in dialect_rules)
            if variant_set.group == TITLE or (variant_set.group == DIALECT and is_regular):
                for form_index, form in enumerate((first, second)):
                    self._word_forms[form] = variant_set.group, (first, second), form_index
        self._excluded_phrases = [Tokens(p, language).keys for p in self._language.never_marked]
        self._format_number = cache(self._language.spellout.format_number)

    def find_sites(self, text: str) -> list[WatermarkSite]:
        tokens, has_case = Tokens(text, self._language_code), is_cased(text)
        candidates = self._find_candidates(tokens, has_case)
        return [site for site in candidates if self._is_interchangeable(tokens, site, has_case)]

    def is_equivalent(self, first: str, second: str) -> bool:
        """Return whether the texts `first` and `second` are equal after normalization.

        Whisper's normalizer is checked only in English, since it equates no other forms.
        """
        if Tokens(first, self._language_code).keys != Tokens(second, self._language_code).keys:
            return False
        if not self._language.has_own_whisper_normalizer:
            return True
        normalize_text = load_whisper_normalizer(is_english=True)
        return normalize_text(first) == normalize_text(second)

    def _is_interchangeable(self, tokens: Tokens, site: WatermarkSite, has_case: bool) -> bool:
        """Return whether both forms give an equivalent text in which `site` is found again."""
        token_span = tokens.get_token_span(site.span)
        start_index = token_span.start - _CONTEXT_TOKENS
        end_index = token_span.end + _CONTEXT_TOKENS
        start = tokens.spans[start_index][0] if start_index > 0 else 0
        end = tokens.spans[end_index][0] if end_index < len(tokens.keys) else len(tokens.text)
        text, span = tokens.text[start:end], site.span.shift(-start)
        for form in site.forms:
            new_text = replace_spans(text, [(span, form)])
            new_sites = self._find_candidates(Tokens(new_text, self._language_code), has_case)
            is_found = any((s.span.start, s.forms) == (span.start, site.forms) for s in new_sites)
            if not (is_found and self.is_equivalent(text, new_text)):
                return False
        return True

    def _find_candidates(self, tokens: Tokens, has_case: bool) -> list[WatermarkSite]:
        number_indices = {span.start for span in find_number_spans(tokens) if span.length == 1}
        sites: list[WatermarkSite] = []
        next_index = 0
        for index, (start, end) in enumerate(tokens.spans):
            is_word = tokens.text[start:end].lower() in self._word_forms
            if not (is_word or index in number_indices) or index < next_index:
                continue
            token = _TokenContext(tokens, index, has_case)
            if not token.is_standalone or self._is_excluded(token):
                continue
            if site := self._build_word_site(token) if is_word else self._build_number_site(token):
                sites.append(site)
                next_index = index + 2  # at least one token separates two sites
        return sites

    def _is_excluded(self, token: _TokenContext) -> bool:
        """Return whether `token` is part of a name or an idiom that has a single spelling."""
        return any(
            token.tokens.keys[start : start + len(phrase)] == phrase
            for phrase in self._excluded_phrases
            for start in range(max(0, token.index - len(phrase) + 1), token.index + 1)
        )

    def _build_word_site(self, token: _TokenContext) -> WatermarkSite | None:
        language, span = self._language, token.span
        group, forms, form_index = self._word_forms[token.spelling.lower()]
        set_name = " | ".join(forms)
        if group == DIALECT:
            has_capital = token.has_case and not token.spelling.islower()
            if has_capital or token.get_key(-1) in language.titles:  # a name
                return None
            return WatermarkSite(span, group, set_name, token.apply_case(forms), form_index)
        if form_index == 0 and token.text.startswith(".", span.end):
            span = Span(span.start, span.end + 1)
        if not self._is_title(token, span):
            return None
        short_form, long_form = token.apply_case(forms)
        if token.has_case:
            has_capital = language.capitalizes_titles or token.is_sentence_start(0)
            short_form = short_form.capitalize() + ("." if language.dots_titles else "")
            long_form = long_form.capitalize() if has_capital else long_form.lower()
        return WatermarkSite(span, group, set_name, (short_form, long_form), form_index)

    def _is_title(self, token: _TokenContext, span: Span) -> bool:
        """Return whether `token`, which covers `span` with its full stop, precedes a name."""
        language, next_word = self._language, token.get_word(1)
        if not next_word or token.text[span.end : token.tokens.spans[token.index + 1][0]] != " ":
            return False
        previous_key, next_key = token.get_key(-1), token.get_key(1)
        if token.has_case:
            # If the language capitalizes nouns, "die Frau Kinder" contains no name.
            is_noun = language.capitalizes_nouns and previous_key in language.determiners
            is_name = next_word[0].isupper() and next_key not in language.always_capitalized
            return is_name and not is_noun
        is_noun = previous_key in language.definite_words or next_key in language.function_words
        return token.get_key(0) in language.titles and not is_noun

    def _build_number_site(self, token: _TokenContext) -> WatermarkSite | None:
        language, key = self._language, token.get_key(0)
        if not (match := re.fullmatch(r"([1-9]\d?\d?\d?\d?)(st|nd|rd|th)?", key)):
            return None
        value, kind = int(match[1]), ORDINAL if match[2] else CARDINAL
        inflections = language.spellout.get_forms(value, kind) if value in _MARKABLE_VALUES else ()
        if not inflections or not self._is_plain_number(token):
            return None
        if kind == ORDINAL:
            is_markable = token.get_key(-1) in language.definite_words  # excludes "a third"
            digits = format_ordinal(value)
        else:
            is_markable = self._is_count(token, value)
            digits = f"{value:,}" if value > 9999 and language.decimal_mark == "." else str(value)
        if not is_markable:
            return None
        forms = token.apply_case((digits, self._format_number(value, kind)))
        form_index = 0 if has_digit(token.spelling) else 1
        if language.has_fixed_numbers or form_index == 0:
            expected_words = split_folded_words(language.prepared(forms[form_index]))
            if split_folded_words(language.prepared(token.spelling)) != expected_words:
                return None
        if language.has_fixed_numbers and len(inflections) > 1 and kind == CARDINAL:
            return None
        is_fixed = form_index == 0 and not language.has_fixed_numbers
        set_name = classify_magnitude([key])
        return WatermarkSite(token.span, NUMBER, set_name, forms, form_index, is_fixed)

    def _is_count(self, token: _TokenContext, value: int) -> bool:
        language, next_key = self._language, token.get_key(1)
        if token.is_unspaced:  # 五个, but not 星期五
            word_starts = {start for start, _ in language.word_places(token.text)}
            return next_key in language.counters and token.span.start in word_starts
        if next_key in language.units and next_key in language.spoken_as:  # 5 km
            return False
        # A small number that precedes no content word is a pronoun: "the two of us".
        return value >= 10 or (
            bool(next_key)
            and is_phrase_continuation(token.tokens.get_separator(token.index + 1))
            and next_key not in language.function_words
        )

    def _is_plain_number(self, token: _TokenContext) -> bool:
        """Return whether `token` is outside names, ranges and lists, and starts no sentence."""
        language, previous_key = self._language, token.get_key(-1)
        if any(is_number(token.get_key(offset) or " ") for offset in (-2, -1, 1, 2)):
            return False
        letters, adjacent_keys = language.one_letter_words, (previous_key, token.get_key(1))
        if letters and any(len(k) == 1 and k.isalpha() and k not in letters for k in adjacent_keys):
            return False  # Q 4
        if token.is_unspaced or not token.has_case:
            return True
        previous_word = token.get_word(-1)
        is_common_word = previous_key in language.function_words or len(previous_key) <= 3
        follows_name = previous_word[:1].isupper()  # Apollo 11
        follows_name = follows_name and not (is_common_word and token.is_sentence_start(-1))
        precedes_name = token.get_word(1)[:1].isupper()  # 12 Angry Men
        is_label = (follows_name or precedes_name) and not language.capitalizes_nouns
        is_label |= any(map(str.isupper, previous_word[1:]))  # iPhone 12
        is_lowercase = token.spelling == token.spelling.lower()
        return is_lowercase and not (is_label or token.is_sentence_start(0))


class _TokenContext:
    """One token of a text. Its methods address adjacent tokens by a relative `offset`."""

    def __init__(self, tokens: Tokens, index: int, has_case: bool) -> None:
        self.tokens, self.index, self.has_case, self.text = tokens, index, has_case, tokens.text
        self.span, self.spelling = Span(*tokens.spans[index]), self.get_word(0)
        self.is_unspaced = is_unspaced(self.get_word(1))

    def get_key(self, offset: int) -> str:
        index = self.index + offset
        return self.tokens.keys[index] if 0 <= index < len(self.tokens.keys) else ""

    def get_word(self, offset: int) -> str:
        index = self.index + offset
        return self.text[slice(*self.tokens.spans[index])] if self.get_key(offset) else ""

    def is_sentence_start(self, offset: int) -> bool:
        index = self.index + offset
        return not index or bool(_SENTENCE_END_PATTERN.search(self.tokens.get_separator(index)))

    @property
    def is_standalone(self) -> bool:
        """Whether the token is attached to no symbol or word, unlike in "B-52" or "twenty's"."""
        prefix = self.text[max(0, self.span.start - 3) : self.span.start]
        has_left_boundary = _LEFT_BOUNDARY_PATTERN.search(prefix)
        has_right_boundary = _RIGHT_BOUNDARY_PATTERN.match(self.text, self.span.end)
        return self.is_unspaced or bool(has_left_boundary and has_right_boundary)

    def apply_case(self, forms: Sequence[str]) -> tuple[str, str]:
        first, second = map(str.upper if self.text.isupper() else str.lower, forms)
        return first, second
