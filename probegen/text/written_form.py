"""Heuristics for differences that may be purely orthographic.

The normalizer equates only forms that are certainly the same speech. These rules are more
permissive, because they only prevent a difference from being reported as a reference error.
"""

import regex
from rapidfuzz.distance import LCSseq, Levenshtein

from probegen.core.transcript import Span
from probegen.languages import Language, get_language
from probegen.languages.numerals import get_canonical_value, is_number
from probegen.languages.pronunciation import to_broad_ipa
from probegen.languages.words import is_unspaced, tokenize_text
from probegen.text.tokens import Tokens

_CONTEXT_CHARACTERS = 8  # on each side
_MAX_DIFFERENCE_CHARACTERS = 200
_MAX_ABBREVIATION_LETTERS = 5
_MIN_DISTINCT_LETTERS = 3  # without a pronunciation, a shorter difference may be a spelling variant
_LATIN, _HAN = regex.compile(r"\p{Latin}"), regex.compile(r"\p{Han}")
_INSIDE_SENTENCE = regex.compile(r"""[\w,][\s"“«(]*$""")
_VOWEL_LETTER = regex.compile("[aeiouyаеиоуыэюя]")
_IPA_VOWEL_OR_H = regex.compile("[aeiouyæøœəɜɚʌɒɨʏᵻh]")
# Numerals with idiomatic readings: 6:30 may be read as "six and a half".
_IDIOMATIC_NUMERAL = regex.compile(r"\d([:h/]\d|\.[0-5][05]\b)|[¼½¾]")
_PARTIAL_SYLLABLE = regex.compile(r"^[\p{M}.]|.\p{Logical_Order_Exception}$")
# Optional okurigana: 取り締法 equals 取締法, and 危ない equals 危い.
_OKURIGANA = regex.compile(r"\p{Han}([いえきけしちびみり]\p{Han}|な[いうく])")
# In the next two patterns, \0 marks a boundary of the differing span.
_ADJACENT_SYMBOL = regex.compile(r"\0 ?[/=*]|[/=*] ?\0|\d ?\0 ?[-–—~:] ?\d")
_LOANWORD = regex.compile(r"(?=\p{Katakana}|.*\p{Katakana}$).?\0[\p{Katakana}ー]*\0.?")


def is_written_form(text: str, span: Span, hypothesis: str, code: str) -> bool:
    """Return whether the characters `span` of `text` may be the same speech as `hypothesis`."""
    language, reference = get_language(code), text[span.start : span.end]
    before = text[max(0, span.start - _CONTEXT_CHARACTERS) : span.start]
    after = text[span.end : span.end + _CONTEXT_CHARACTERS]
    if max(len(reference), len(hypothesis)) > _MAX_DIFFERENCE_CHARACTERS:
        return False
    if not reference and _ADJACENT_SYMBOL.search(f"{before}\0{after}"):
        return True  # the insertion is a reading of the symbol
    if reference + hypothesis == "00":
        return True  # 22 h 00
    if is_substitution := bool(reference and hypothesis):
        dictations = {_expand_dictation(t + after, language) for t in (reference, hypothesis)}
        if len(dictations) == 1 or _may_be_notation(before, reference, hypothesis, after, language):
            return True
    if is_unspaced(before + reference + after) and not _LATIN.match(reference):
        return _is_character_variant(before, reference, hypothesis, after, language)
    return is_substitution and (
        language.sound_alike(reference, hypothesis)
        or _is_name_variant(before, reference, hypothesis, language)
    )


def _expand_dictation(text: str, language: Language) -> str:
    """Return the characters that `text` dictates: `aaa` for "triple a", `212.25` for "2 12.25"."""
    characters, repeat_count = [], 1
    for word in text.lower().replace("-", " ").split():
        if word in language.repeaters:
            repeat_count = language.repeaters[word]
        else:
            characters.append("".join(Tokens(word, language.code).keys) * repeat_count)
            repeat_count = 1
    return "".join(characters)


def is_name(before: str, word: str) -> bool:
    """Return whether `word` is in title case and the context `before` is mid-sentence."""
    return bool(_INSIDE_SENTENCE.search(before)) and word.istitle() and len(word) > 1


def is_abbreviation(short: str, long: str) -> bool:
    """Return whether `short` is a short subsequence of `long` with the same first letter."""
    is_subsequence = short[:1] == long[:1] and LCSseq.similarity(short, long) == len(short)
    return is_subsequence and len(short) <= _MAX_ABBREVIATION_LETTERS


def _may_be_notation(
    before: str, reference: str, hypothesis: str, after: str, language: Language
) -> bool:
    """Return whether `reference` and `hypothesis` differ in a notation with no checkable reading.

    The notations are idiomatic numerals, symbols, transliterations and abbreviations.
    """
    expected, actual = (_list_number_values(text, language) for text in (reference, hypothesis))
    if expected and actual:
        has_same_integer = expected[0].partition(".")[0] == actual[0].partition(".")[0]
        has_same_minutes = not (expected[1:] and actual[1:]) or expected[1:] == actual[1:]
        is_idiomatic = _IDIOMATIC_NUMERAL.search(reference) and len(tokenize_text(hypothesis)) > 1
        return bool(is_idiomatic) and has_same_integer and has_same_minutes
    if expected or actual:
        return False
    if any(bool(s.search(reference)) != bool(s.search(hypothesis)) for s in (_LATIN, _HAN)):
        return True
    if not any(map(str.isalpha, reference)) or not any(map(str.isalpha, hypothesis)):
        return True
    short, long = sorted((reference.lower(), hypothesis.lower()), key=len)
    adjacent_characters = before.rstrip()[-1:] + after.lstrip(". ")[:1]
    is_unit = len(short) <= 3 and any(map(str.isdigit, adjacent_characters))
    is_candidate = (is_unit or "-" in short) and len(long) > len(short) + 2
    return is_candidate and is_abbreviation(short.replace("-", ""), long)


def _list_number_values(text: str, language: Language) -> list[str]:
    keys = Tokens(text, language.code).keys
    return [get_canonical_value(key) or "" for key in keys if is_number(key)]


def _is_character_variant(
    before: str, reference: str, hypothesis: str, after: str, language: Language
) -> bool:
    """Return whether `reference` and `hypothesis` are spelling variants in an unspaced script."""
    texts = reference, hypothesis
    is_short = max(len(language.audible_letters(text)) for text in texts) < _MIN_DISTINCT_LETTERS
    if is_short and _LOANWORD.fullmatch(f"{before[-1:]}\0{reference}{hypothesis}\0{after[:1]}"):
        return True
    splits_syllable = any(map(_PARTIAL_SYLLABLE.search, (*texts, after[:1])))
    if not language.can_be_pronounced and (is_short or splits_syllable):
        return True
    if not all(texts) and _OKURIGANA.fullmatch(f"{before[-1:]}{reference}{hypothesis}{after[:1]}"):
        return True
    if all(texts) and (name := language.name_at(before + reference + after, len(before))):
        distance = Levenshtein.distance(language.phones(reference), language.phones(hypothesis))
        return distance <= min(2, len(name) - 1)  # 北京 and 南京 are different names
    # The pronunciation of a character depends on its word, so the context is included.
    return language.sound_alike(before + reference + after, before + hypothesis + after)


def _is_name_variant(before: str, reference: str, hypothesis: str, language: Language) -> bool:
    """Return whether `reference` and `hypothesis` spell one name, as Layton and Leighton do."""
    common_word_lists = (language.months, language.weekdays, language.function_words)
    is_common_word = any(reference.lower() in words for words in common_word_lists)
    if not reference.split()[-1].istitle() or is_common_word:
        return False
    texts = reference, hypothesis
    is_proper_name = is_name(before, reference) and not language.capitalizes_nouns
    consonants = {_VOWEL_LETTER.sub("", language.audible_letters(text)) for text in texts}
    if len(consonants) == 1 and (is_proper_name or len(reference) > 6):
        return True
    to_ipa = language.ipa if language.can_be_pronounced else str
    expected, actual = (to_broad_ipa(to_ipa(text.lower())) for text in texts)
    # German nouns and sentence-initial words are capitalized too, and their suffixes inflect.
    is_long = len(reference) > 4
    if not is_proper_name and not (is_long and expected[-1:] == actual[-1:]):
        return False
    # Only a long proper name may change a consonant: not Wahlen and Zahlen, nor Iran and Iraq.
    has_same_consonants = _IPA_VOWEL_OR_H.sub("", expected) == _IPA_VOWEL_OR_H.sub("", actual)
    if not has_same_consonants and not (is_proper_name and is_long):
        return False
    return Levenshtein.distance(expected, actual) <= min(3, (len(expected) + 1) // 3)
