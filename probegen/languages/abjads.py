"""Arabic and Hebrew. Their scripts omit most vowels, so Piper restores the vowels for IPA."""

from functools import cached_property
from typing import Any

from probegen.languages.base import Language


class Arabic(Language):
    code = "ar"

    @cached_property
    def _diacritizer(self) -> Any:
        from piper_tts.tashkeel import TashkeelDiacritizer

        return TashkeelDiacritizer()

    def ipa(self, text: str) -> str:
        return super().ipa(self._diacritizer(text) if text.strip() else text)


class Hebrew(Language):
    code = "he"

    @cached_property
    def _phonemizer(self) -> Any:
        from piper_tts.phonemize_hebrew import HebrewPhonemizer

        return HebrewPhonemizer()

    def ipa(self, text: str) -> str:
        if text.isascii():
            return super().ipa(text)
        return " ".join(map("".join, self._phonemizer.phonemize(text)))
