"""The normalizers that convert text into the units of an error rate."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import regex

from probegen.core.errors import build_missing_extra_error
from probegen.languages import Language, get_language
from probegen.languages.encodings import unify_encodings
from probegen.languages.markup import blank_markup
from probegen.languages.words import MINUS_PATTERN, is_unspaced
from probegen.scoring.settings import ScoringSettings
from probegen.text.tokens import Tokens
from probegen.text.whisper import load_whisper_normalizer

FOLDED_CER, MIXED_ERROR_RATE = "folded_cer", "mixed_error_rate"
METRIC_HEADINGS = {
    "wer": "WER",
    "cer": "CER",
    FOLDED_CER: "Folded CER",
    MIXED_ERROR_RATE: "Mixed rate",
}
_STRICT_CER_DESCRIPTION = (
    "NFKC, lower case, no tags, spaces or punctuation but a decimal point or a minus sign, "
    "then jiwer"
)
_PUNCTUATION_PATTERN = regex.compile(
    rf"(?P<minus>{MINUS_PATTERN})|(?<=\d)(?P<point>[.,])(?=(?P<group>\d{{3}}(?!\d))|\d)"
    r"|[\p{P}\p{Z}\p{C}]",
    regex.V1,
)
_LATIN_WORD_PATTERN = regex.compile(r"\p{Latin}+")
_MAX_COMBINING_MARK_SHARE = 0.03
_MAX_SAMPLE_CLIPS = 200


@dataclass(frozen=True)
class Normalizer:
    metric: str
    description: str
    tokenize: Callable[[str], list[str]]
    is_form_insensitive: bool = False  # `tokenize` returns the keys of `Tokens`
    expand_token: Callable[[str], list[str]] | None = None  # splits a token into counted units

    def count_units(self, text: str) -> int:
        """Return the length of `text` in the units that the error rate counts."""
        tokens = self.tokenize(text)
        return sum(map(len, map(self.expand_token, tokens))) if self.expand_token else len(tokens)


def join_script_sample(references: Iterable[str]) -> str:
    """Return the text from which the writing system of `references` is detected."""
    return " ".join(islice(references, _MAX_SAMPLE_CLIPS))


def select_normalizers(
    settings: ScoringSettings, language: str, sample: str = ""
) -> list[Normalizer]:
    """Return the normalizers for references in the script of `sample`, with the main one first.

    The main rate is WER, or the folded CER for an unspaced script. Whisper's normalizer does not
    fold written forms, so its main rate for an unspaced script is CER.
    """
    language_data, is_spaced = get_language(language), not is_unspaced(sample)
    if settings.normalizer == "whisper":
        is_english = language_data.has_own_whisper_normalizer and is_spaced
        normalize = load_whisper_normalizer(is_english=is_english)
        description, separator = "Whisper's normalizer, then jiwer", " " if is_spaced else ""
        wer = Normalizer("wer", description, lambda text: normalize(text).split())
        description += "" if is_spaced else ", without spaces"
        cer = Normalizer("cer", description, lambda text: list(separator.join(wer.tokenize(text))))
    else:
        description = "probegen's normalizer (written form is no error), then jiwer"
        wer = Normalizer(
            "wer", description, lambda text: Tokens(text, language).keys, is_form_insensitive=True
        )
        cer = Normalizer("cer", _STRICT_CER_DESCRIPTION, partial(_split_characters, language_data))
    if is_spaced:
        return [wer, cer] if settings.cer else [wer]
    normalizers = [cer, _build_jieba_normalizer(cer)] if settings.tokenizer else [cer]
    if settings.normalizer == "whisper":
        return normalizers
    description = "as CER, but the script and the form of a number are no error"
    expand_token = partial(_expand_to_characters, language_data)
    folded_cer = replace(wer, metric=FOLDED_CER, description=description, expand_token=expand_token)
    if _LATIN_WORD_PATTERN.search(blank_markup(sample)):
        description = "as CER, but a word in Latin letters is one unit"
        tokenize = partial(_split_mixed_units, language_data)
        normalizers.append(Normalizer(MIXED_ERROR_RATE, description, tokenize))
    return [folded_cer, *normalizers]


def iter_normalizer_notes(
    normalizers: Sequence[Normalizer], settings: ScoringSettings, sample: str
) -> Iterator[str]:
    yield from (f"{METRIC_HEADINGS[n.metric]}: {n.description}." for n in normalizers)
    mark_count = len(regex.findall(r"\p{M}", unicodedata.normalize("NFKC", sample)))
    if settings.normalizer == "whisper" and mark_count > _MAX_COMBINING_MARK_SHARE * len(sample):
        yield (
            "Whisper's normalizer turns every combining mark into a space, and this script writes "
            "vowels with them. The error rates miss wrong vowels and count pieces of words. "
            "The default normalizer keeps them."
        )


def _split_characters(language: Language, text: str) -> list[str]:
    return list(_normalize_text(language, text).replace(" ", ""))


def _split_mixed_units(language: Language, text: str) -> list[str]:
    return regex.findall(rf"{_LATIN_WORD_PATTERN.pattern}|\S", _normalize_text(language, text))


def _normalize_text(language: Language, text: str) -> str:
    """Return `text` in NFKC and lower case, with no punctuation except decimal and minus signs."""

    def replace_punctuation(match: regex.Match[str]) -> str:
        if match["minus"]:
            return "-"
        if point := match["point"]:
            return point if point == language.decimal_mark or not match["group"] else ""
        return "" if match[0] in "'’\u00ad" else " "  # these three occur inside words

    text = unify_encodings(language.unify_letters(blank_markup(text)))
    text = unicodedata.normalize("NFKC", text).lower()
    return _PUNCTUATION_PATTERN.sub(replace_punctuation, text)


def _expand_to_characters(language: Language, token: str) -> list[str]:
    """Return the characters of `token`, or those of its main reading if it is not alphabetic."""
    return list((token if token.isalpha() else language.readings(token)[0]).replace(" ", ""))


def _build_jieba_normalizer(cer: Normalizer) -> Normalizer:
    """Return a WER normalizer that segments the output of `cer` into words."""
    try:
        import jieba
    except ImportError:
        raise build_missing_extra_error("The tokenizer jieba", "chinese") from None
    jieba.setLogLevel("ERROR")
    description = f"{cer.description}, on words from jieba"
    return Normalizer("wer", description, lambda text: jieba.lcut("".join(cer.tokenize(text))))
