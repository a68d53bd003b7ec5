"""Language identification from reference texts, for inputs that specify no language."""

from collections.abc import Iterable, Sequence
from itertools import islice

from probegen.core.errors import InputError
from probegen.languages import ENGLISH, get_language, parse_language_code
from probegen.languages.markup import blank_markup
from probegen.languages.numerals import SpelledNumber, is_number
from probegen.languages.words import is_chinese
from probegen.text.tokens import Tokens

_MAX_SAMPLE_TEXTS, _MAX_SAMPLE_CHARACTERS = 200, 20_000
_MIN_ENGLISH_FRACTION = 0.2  # of the words, that are English function words or number words
_MIN_WORDS, _LONG_TEXT_WORDS = 8, 50
_MIN_MARGIN_NATS = 15  # between the two likeliest languages
_MAX_ENGLISH_DEFICIT_NATS = 5  # behind the likeliest language, for a text under _LONG_TEXT_WORDS
_VARIETIES = {"wuu": "zh", "yue": "zh", "ary": "ar", "arz": "ar", "pcm": ENGLISH}


def detect_language(references: Iterable[str], min_word_count: int = _MIN_WORDS) -> str | None:
    """Return the language code of `references`, or None if the text is too short or is mixed.

    `min_word_count` applies to non-English text in the Latin script.
    """
    sample = _sample_text(references)
    if is_chinese(sample):
        return "zh"
    if not (words := _extract_words(sample)):
        return None
    is_latin = sum(map(str.isascii, words)) * 2 >= len(words)
    is_long = len(words) >= _LONG_TEXT_WORDS
    if is_latin and _has_english_words(words) and (is_long or _may_be_english(sample)):
        return ENGLISH
    if len(words) < (min_word_count if is_latin else _MIN_WORDS):
        return None
    import py3langid

    (code, score), (_, second_score) = py3langid.rank(sample := sample.lower())[:2]
    midpoint = len(sample) // 2
    half_codes = {py3langid.classify(half)[0] for half in (sample[:midpoint], sample[midpoint:])}
    if score - second_score < _MIN_MARGIN_NATS or (is_long and half_codes != {code}):
        return None
    return None if code == "zxx" else parse_language_code(_VARIETIES.get(code, code))


def detect_language_or_raise(references: Iterable[str]) -> str:
    """Return the language code of `references`. Raise `InputError` if it cannot be identified."""
    sample = _sample_text(filter(str.strip, references))
    if not sample.strip():
        return ENGLISH  # without reference words, the language cannot affect an error rate
    if code := detect_language([sample], _LONG_TEXT_WORDS):
        return code
    if _is_short_english(sample, words := _extract_words(sample)):
        return ENGLISH
    raise InputError(
        f"Cannot identify the language of the references (word count: {len(words)}): the text is "
        "too short or mixes languages. Specify it with --language CODE, or with `language` in "
        "Python or in a recipe's corpus."
    )


def _sample_text(references: Iterable[str]) -> str:
    return blank_markup(" ".join(islice(references, _MAX_SAMPLE_TEXTS))[:_MAX_SAMPLE_CHARACTERS])


def _extract_words(sample: str) -> list[str]:
    """Return the English tokens of `sample`, without numbers in digits."""
    keys = Tokens(sample, ENGLISH).keys
    return [key for key in keys if isinstance(key, SpelledNumber) or not is_number(key)]


def _has_english_words(words: Sequence[str]) -> bool:
    """Return whether enough of `words` are English function words or number words."""
    function_words = get_language(ENGLISH).function_words
    matches = [word for word in words if word in function_words or isinstance(word, SpelledNumber)]
    # "A", "no" and "in" occur in other languages too, so several distinct matches are required.
    is_varied = len(set(matches)) >= min(len(words) / 5, 15) or all(map(is_number, words))
    return is_varied and len(matches) >= _MIN_ENGLISH_FRACTION * len(words)


def _is_short_english(sample: str, words: Sequence[str]) -> bool:
    """Return whether all `words` are in the English lexicon, and not merely as loanwords."""
    english = get_language(ENGLISH)
    checked_words = (word for word in words if word.isalpha() and len(word) > 1)  # no initials
    if not words or not all(map(english.may_be_word, checked_words)):
        return False
    function_word_count = sum(word in english.function_words for word in words)
    return 2 * function_word_count > len(words) or _may_be_english(sample)


def _may_be_english(sample: str) -> bool:
    """Return whether the classifier's score for English on `sample` is near the maximum.

    On a short text, this test can exclude English but cannot confirm it.
    """
    import py3langid

    distinct_words = dict.fromkeys(sample.lower().split())  # duplicates add no evidence
    scores = dict(py3langid.rank(" ".join(distinct_words)))
    return bool(max(scores.values()) - scores[ENGLISH] <= _MAX_ENGLISH_DEFICIT_NATS)
