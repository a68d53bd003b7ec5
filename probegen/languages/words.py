"""Splitting of raw text into case-folded words with their character spans."""

import re
import unicodedata
from functools import lru_cache
from operator import add, itemgetter

import regex

from probegen.languages.encodings import unify_encodings
from probegen.languages.markup import to_speech_text
from probegen.languages.numerals import CURRENCY_SYMBOLS, DOLLAR_SYMBOLS

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_LETTER = rf"[[\p{{L}}\p{{M}}\u00ad\u200c\u200d]--{_UNSPACED}]"
_CURRENCY = rf"(?:{'|'.join(map(regex.escape, DOLLAR_SYMBOLS))}|[{CURRENCY_SYMBOLS}￥])"
# This pattern excludes the dash of a range, as in 3月-5月.
MINUS_PATTERN = rf"(?<=^|[\s(\[（:：，=]|(?<!\d.?){_UNSPACED})[-−－](?={_CURRENCY}?\.?\d)"
_WORD = regex.compile(
    rf"""
      [⅐-⅞]
    | (?:{MINUS_PATTERN})? {_CURRENCY}?                         # a numeral: sign and currency,
      (?: \d+ (?:[.,:/．]\d+)* [¼½¾]? | (?<![\w.])\.\d+ | [¼½¾] )
      (?: (?:st|nd|rd|th|['’]?s) (?!{_LETTER}) )? [%％٪€]?  # suffix and unit
    | {_CURRENCY}
    | {_LETTER}+ (?: ['’‘`´] {_LETTER}+ )* (?: (?<=m) [²³] )?
    | [{_UNSPACED}--\p{{P}}]
    | (?<=[\d%]) [-–~～〜] (?={_CURRENCY}?\d)            # the dash of a range
    | [%％٪‰&+@°℃§×]
    """,
    regex.VERBOSE | regex.IGNORECASE | regex.V1,
)
# A fast path for most English text: the same words as `_WORD`, several times faster.
_SIMPLE_TEXT = re.compile(r"""[A-Za-z .,;:!?"'-]*""")
_SIMPLE_WORD = re.compile("[a-z]+(?:'[a-z]+)*")
_UNSPACED_CHARACTER = regex.compile(_UNSPACED)
PUNCTUATION_TABLE = str.maketrans("’‘`´ʼ−~～〜×٪", "'''''----x%", "\u00ad\u200c\u200d")
# Interchangeable letters and optional diacritics: Arabic and Hebrew vowel points, Russian stress
# marks, the combining dot of a case-folded İ, and the Hindi nukta.
_LETTER_VARIANTS = str.maketrans("ёşţأإآٱىیکँ", "еșțااااييكं") | {ord("œ"): "oe"}
_OPTIONAL_MARKS = regex.compile(
    r"[\u064b-\u0652\u0670\u0640\u0591-\u05bd\u05bf-\u05c7\u093c]"
    r"|(?<=i)\u0307|(?<=\p{Cyrillic})\u0301"
)
_SYLLABLES = regex.compile(r"([\p{Han}\p{Hangul}])|[\p{Hiragana}\p{Katakana}\p{Ethiopic}]")
_FRACTIONS = {"¼": ".25", "½": ".5", "¾": ".75"}

# `(folded word, start, end)`. A plain tuple is several times faster to create than a named tuple.
type WordToken = tuple[str, int, int]


@lru_cache(maxsize=1 << 16)  # an unspaced script has few chunks in common, but most characters
def fold_word(word: str) -> str:
    """Return `word` case-folded, with uniform punctuation and without optional diacritics."""
    if word.isascii() and word.isalpha():
        return word.lower()
    if word[-1:] in _FRACTIONS and len(word) > 1:
        word = word[:-1] + _FRACTIONS[word[-1]]
    letters = unify_encodings(word).translate(PUNCTUATION_TABLE)
    folded = unicodedata.normalize("NFKC", letters).replace("⁄", "/").casefold()
    if not folded.isascii():
        folded = _OPTIONAL_MARKS.sub("", folded).translate(_LETTER_VARIANTS)
    return "–" if folded == "-" else folded


@lru_cache(maxsize=1 << 17)
def _tokenize_chunk(chunk: str) -> tuple[WordToken, ...]:
    """Return the words of `chunk`, which contains no whitespace."""
    words = [(fold_word(match[0]), *match.span()) for match in _WORD.finditer(chunk)]
    return tuple(word for word in words if word[0])


def tokenize_text(text: str) -> list[WordToken]:
    """Return the folded words of `text` with their spans, ignoring markup."""
    return tokenize_speech(to_speech_text(text))


def tokenize_speech(text: str) -> list[WordToken]:
    """Return the folded words of `text` with their spans. `text` must not contain markup."""
    if _SIMPLE_TEXT.fullmatch(text):
        return list(map(add, zip(split_folded_words(text)), find_word_spans(text), strict=False))
    words = []
    offset = 0
    for chunk in text.split():
        offset = text.index(chunk, offset)
        for folded, start, end in _tokenize_chunk(chunk):
            words.append((folded, offset + start, offset + end))
        offset += len(chunk)
    return words


def split_folded_words(text: str) -> list[str]:
    """Return the folded words of `text`, which must not contain markup."""
    if text.isascii() and text.replace(" ", "").isalpha():
        return text.lower().split()
    if _SIMPLE_TEXT.fullmatch(text):
        return _SIMPLE_WORD.findall(text.lower())
    return [folded for folded, _, _ in tokenize_speech(text)]


def find_word_spans(text: str) -> list[tuple[int, int]]:
    """Return the character span of each word of `text`, which must not contain markup."""
    if _SIMPLE_TEXT.fullmatch(text):
        return list(map(re.Match.span, _SIMPLE_WORD.finditer(text.lower())))
    return list(map(itemgetter(1, 2), tokenize_speech(text)))


def estimate_letter_count(text: str) -> int:
    """Return the spoken length of `text` in Latin letters. A syllabic character counts 2 or 3."""
    extra_count = 0 if text.isascii() else sum(2 if han else 1 for han in _SYLLABLES.findall(text))
    return len(text.replace(" ", "")) + extra_count


def is_unspaced(text: str) -> bool:
    """Return whether `text` is mainly in a script that has no spaces between words."""
    if text.isascii():
        return False
    return len(_UNSPACED_CHARACTER.findall(text)) * 2 > len(tokenize_text(text))


def is_chinese(text: str) -> bool:
    return is_unspaced(text) and not regex.search(r"[\p{L}--\p{Han}--\p{Latin}]", text, regex.V1)


@lru_cache(maxsize=4)  # callers pass the same long text once per word
def is_cased(text: str) -> bool:
    """Return whether case is informative in `text`: it is neither all upper nor all lower case."""
    return not (text.isupper() or text.islower())
