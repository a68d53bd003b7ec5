"""Japanese: word segmentation and kana readings from Janome, since espeak-ng supports only kana."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from probegen.languages import han_numbers
from probegen.languages.base import Language
from probegen.languages.numerals import Number

# Inflectional suffixes. They are merged with their stem, because they determine its reading.
_SUFFIX_TAGS = ("助動詞", "動詞,接尾", "助詞,接続助詞")
_NUMERAL_TAG = "名詞,数"


class _Morpheme(NamedTuple):
    start: int
    end: int
    tag: str
    kana: str


@cache
def _load_tokenizer() -> Any:
    from janome.tokenizer import Tokenizer

    return Tokenizer()


@lru_cache(maxsize=1024)
def _split_morphemes(text: str) -> list[_Morpheme]:
    morphemes = []
    end = len(text) - len(text.lstrip())  # Janome strips leading whitespace
    for token in _load_tokenizer().tokenize(text.encode(errors="replace").decode()):
        start, end = end, end + len(token.surface)
        kana = token.phonetic.strip("*") or token.surface
        morphemes.append(_Morpheme(start, end, token.part_of_speech, kana))
    return morphemes


class Japanese(Language):
    code = "ja"
    scales = han_numbers.SCALES
    number_words = han_numbers.NUMBER_WORDS
    also_words = frozenset("一")

    def word_places(self, text: str) -> list[tuple[int, int]]:
        spans: list[tuple[int, int]] = []
        for start, end, tag, _ in _split_morphemes(text):
            spans.append((spans.pop()[0] if spans and tag.startswith(_SUFFIX_TAGS) else start, end))
        return spans

    def no_numbers_at(self, text: str) -> set[int]:
        return {
            index
            for start, end, tag, _ in _split_morphemes(text)
            if end - start > 1 and not tag.startswith(_NUMERAL_TAG)
            for index in range(start, end)
        }

    def read_number(self, words: Sequence[str]) -> Number | None:
        return han_numbers.parse_number(words, is_chinese=False)

    def ipa(self, text: str) -> str:
        return super().ipa("".join(morpheme.kana for morpheme in _split_morphemes(text)))
