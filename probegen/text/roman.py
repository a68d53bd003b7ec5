"""Disambiguation of Roman numerals from words, such as French "vie" or the placeholder "xxx"."""

from probegen.core.transcript import Span
from probegen.languages import get_language
from probegen.languages.numerals import ROMAN_VALUES
from probegen.languages.words import is_cased
from probegen.text.tokens import Tokens

_UNAMBIGUOUS_NUMERALS = ROMAN_VALUES.keys() - {"v", "vi", "x", "xi", "xx", "xxx"}


def is_roman_numeral(tokens: Tokens, index: int) -> bool:
    """Return whether case or context shows that the token at `index` is a Roman numeral."""
    keys, numbered_nouns = tokens.keys, get_language(tokens.language).numbered
    context = keys[max(0, index - 1) : index + 2]
    if keys[index] in _UNAMBIGUOUS_NUMERALS or any(key in numbered_nouns for key in context):
        return True
    start, end = tokens.spans[index]
    word = tokens.text[start:end]
    if not is_cased(tokens.text) or tokens.text[start - 1 : start] in ("[", "("):
        return False
    if len(word) > 1 and word[:2].isupper() and word != "XXX":
        return True
    return word[0].isupper() and index > 0 and tokens.get_text(Span(index - 1, index)).istitle()
