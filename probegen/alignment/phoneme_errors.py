"""Phoneme errors: the edit distance from a model's text to the phones recognized in the audio.

The measure uses no reference, so reproducing a reference does not lower it.
"""

from functools import cached_property, partial
from typing import Any

import pocketsphinx
from rapidfuzz.distance import Levenshtein

from probegen.alignment.sphinx import get_phones, get_sphinx_versions, run_search
from probegen.core.digests import compute_digest, digest_bytes
from probegen.core.errors import InputError
from probegen.core.samples import Samples
from probegen.io.cache import Cache
from probegen.languages import get_language
from probegen.languages.pronunciation import ipa_to_arpabet
from probegen.recognizers.model import Model
from probegen.recognizers.transcriber import Transcriber
from probegen.text.verbalization import verbalize_words

_REMOVE_STRESS_AND_LENGTH = str.maketrans("", "", "ˈˌː012")


class PhonemeErrorScorer:
    def __init__(self, model: Model | None, language: str, cache: Cache) -> None:
        self._language, self._cache = language, cache
        self._uses_arpabet = get_language(language).has_sphinx_model
        if model is None and not self._uses_arpabet:
            raise InputError(
                f"PocketSphinx's phone model supports only English, not '{language}'. Set a "
                "Hugging Face phoneme model: `panel: {auto: 3, phonemes: NAME}`."
            )
        self._transcriber = Transcriber(model, cache) if model else None
        if self._transcriber:
            self._transcriber.recognizer.validate_language(language)

    @cached_property
    def _decoder(self) -> Any:
        model_path = pocketsphinx.get_model_path("en-us/en-us-phone.lm.bin")
        settings = {"lw": 2.0, "pip": 0.3, "beam": 1e-20, "pbeam": 1e-20, "loglevel": "FATAL"}
        return pocketsphinx.Decoder(allphone=model_path, lm=None, dict=None, **settings)

    def recognize_phones(self, samples: Samples) -> list[str]:
        if self._transcriber is None:
            key = compute_digest(2, get_sphinx_versions(), digest_bytes(samples.tobytes()))
            decode_phones = partial(self._decode_phones, samples)
            return list(self._cache.get_or_compute("phones", key, decode_phones))
        text = self._transcriber.transcribe(samples, self._language)
        text = text.translate(_REMOVE_STRESS_AND_LENGTH)
        if not self._uses_arpabet:
            return [symbol for symbol in text if symbol.isalpha()]
        return text.upper().split() if text.isascii() else ipa_to_arpabet(text)

    def _decode_phones(self, samples: Samples) -> list[str]:
        segments = run_search(self._decoder, samples)
        return [phone for phone, _ in segments if phone.isalpha() and phone != "SIL"]

    def count_errors(self, text: str, recognized_phones: list[str]) -> int:
        """Return the edit distance to `recognized_phones` of the closest reading of `text`."""
        words = verbalize_words(text, self._language)
        word_phones = [self._to_phones(word.readings[0]) for word in words]

        def compute_distance(phone_lists: list[list[str]]) -> int:
            return Levenshtein.distance(
                [p for phones in phone_lists for p in phones], recognized_phones
            )

        for index, word in enumerate(words):
            if len(word.readings) > 1:
                before, after = word_phones[:index], word_phones[index + 1 :]
                candidates = [[*before, self._to_phones(r), *after] for r in word.readings]
                word_phones = min(candidates, key=compute_distance)
        return compute_distance(word_phones)

    def _to_phones(self, reading: str) -> list[str]:
        if self._uses_arpabet:
            return get_phones(reading, get_language(self._language))
        ipa = get_language(self._language).ipa(reading).translate(_REMOVE_STRESS_AND_LENGTH)
        return [symbol for symbol in ipa if symbol.isalpha()]
