"""Chinese: conversion to simplified characters, word segmentation and Mandarin pronunciation."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any

import regex

from probegen.languages import han_numbers
from probegen.languages.base import Language
from probegen.languages.numerals import Number
from probegen.languages.pinyin import get_mandarin_phones, mandarin_to_arpabet

_HAN = regex.compile(r"\p{Han}")
_MEASURE_WORDS = "个位名只本张条件家次种项年月日天岁块元米斤吨倍台辆架所座份篇场套层批届句首间"
_NUMERALS = "".join(sorted(han_numbers.NUMBER_WORDS))
_NUMERAL, _NON_NUMERAL = f"[{_NUMERALS}]", rf"[^{_NUMERALS}{_MEASURE_WORDS}点分之\d]"
# Four-character idioms with alternating numerals, such as 五花八门 and 独一无二.
_IDIOM = regex.compile(f"({_NUMERAL}{_NON_NUMERAL}){{2}}|({_NON_NUMERAL}{_NUMERAL}){{2}}")
_AMOUNT = regex.compile(f"{_NUMERAL}{{2}}|^{_NUMERAL}([{_MEASURE_WORDS}]|$)|{_NUMERAL}分之")
_NUMERIC_TAGS = ("m", "mq", "t", "x")  # jieba's tags for numerals, amounts, times and unknown words


class _SimplificationTable(dict[int, str]):
    """A lazy `str.translate` table. It converts single characters, which preserves indices."""

    def __missing__(self, code_point: int) -> str:
        character = chr(code_point)
        simplified = _load_converter().convert(character) if _HAN.match(character) else ""
        self[code_point] = simplified if len(simplified) == 1 else character
        return self[code_point]


@cache
def _load_converter() -> Any:
    import opencc

    return opencc.OpenCC("tw2s")  # t2s does not convert 著 to 着


_SIMPLIFICATION_TABLE = _SimplificationTable({ord("妳"): "你", ord("幺"): "幺"})


@lru_cache(maxsize=256)
def _tag_words(text: str, use_hmm: bool = False) -> list[tuple[str, str, int]]:
    """Return `(word, part-of-speech tag, end index)` for each word of `text`."""
    import rjieba

    words = rjieba.tag(text.encode(errors="replace").decode(), use_hmm)
    ends = accumulate(len(word) for word, _ in words)
    return [(word, tag, end) for (word, tag), end in zip(words, ends, strict=True)]


def _is_numeric_word(word: str, tag: str) -> bool:
    """Return whether `word` is a quantity. jieba's `tag` is wrong for idioms and for 两块钱."""
    if _IDIOM.fullmatch(word):
        return False
    return tag in _NUMERIC_TAGS or (tag != "i" and bool(_AMOUNT.search(word)))


class Cantonese(Language):
    """The rules for written Chinese, which `Mandarin` inherits."""

    code = "yue"
    facts_of = "zh"
    scales = han_numbers.SCALES
    number_words = han_numbers.NUMBER_WORDS
    also_words = frozenset("一幺")
    counters = frozenset(_MEASURE_WORDS + "人")

    def prepared(self, text: str) -> str:
        return text.translate(_SIMPLIFICATION_TABLE)

    def word_places(self, text: str) -> list[tuple[int, int]]:
        return [(end - len(word), end) for word, _, end in _tag_words(self.prepared(text))]

    def no_numbers_at(self, text: str) -> set[int]:
        return {
            index
            for word, tag, end in _tag_words(text)
            if word in self.not_numbers or not _is_numeric_word(word, tag)
            for index in range(end - len(word), end)
        }

    def name_at(self, text: str, index: int) -> str:
        context = text[max(0, index - 4) : index + 5]
        if "·" in context:  # the separator within a transliterated name
            return context
        tagged_words = _tag_words(self.prepared(text), use_hmm=True)
        word, tag = next((word, tag) for word, tag, end in tagged_words if end > index)
        return word if tag.startswith(("nr", "ns")) else ""

    def read_number(self, words: Sequence[str]) -> Number | None:
        return han_numbers.parse_number(words, is_chinese=True)

    def say_number(self, key: str) -> list[str]:
        simplified_readings = map(self.prepared, super().say_number(key))
        readings = [text.replace(" ", "").replace("〇", "零") for text in simplified_readings]
        if key.isdecimal() and len(key) == 4 and 1800 < int(key) < 2100 and key != "2000":
            # A year is usually read digit by digit, so readings with a scale sort last.
            readings.sort(key=lambda reading: not set(reading).isdisjoint(self.scales))
        for reading in list(readings):
            readings.append(regex.sub(r"(?<!十)二(?=[百千万亿])|^二$", "两", reading))
            if set(reading).isdisjoint([*self.scales, "点"]):
                readings.append(reading.replace("一", "幺"))
            if regex.search(r"万.千$|千.百$|百.十$", reading):
                readings.append(reading[:-1])  # 一万五
        return list(dict.fromkeys(readings))

    def in_spoken_order(self, keys: list[str]) -> list[str]:
        return ["%", *keys[:-1]] if keys[-1] == "%" else keys


class Mandarin(Cantonese):
    """Mandarin, pronounced through pinyin because no espeak-ng voice supports Han characters."""

    code = "zh"
    can_be_pronounced = True

    def ipa(self, text: str) -> str:
        return "".join(self.phones(text)).lower()

    def phones(self, text: str) -> Sequence[str]:
        return get_mandarin_phones(self.prepared(text.lower()))

    def pronunciations(self, word: str) -> list[str]:
        return mandarin_to_arpabet(self.prepared(word))

    def _get_phonetic_key(self, text: str) -> str:
        return " ".join(self.phones(text))
