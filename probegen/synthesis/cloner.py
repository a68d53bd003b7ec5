"""The built-in cloner, which synthesizes a stock voice and converts it to the target speaker.

Timbre, pitch and channel are transferred. Accent and rhythm remain those of the stock voice.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from babel import Locale

from probegen.core.memory import release_freed_memory
from probegen.core.samples import Samples
from probegen.io.audio.spectra import apply_channel, estimate_channel
from probegen.io.cache import Cache
from probegen.languages import ENGLISH
from probegen.synthesis import vocoder
from probegen.synthesis.conversion import (
    UtteranceAnalysis,
    VoiceConverter,
    VoiceProfile,
    analyze_utterance,
)
from probegen.synthesis.engine import SynthesisRequest
from probegen.synthesis.stock import StockVoiceEngine

HIGH_PITCH_THRESHOLD_HZ = 153
_SPECTRUM_TOLERANCE_DB = 6  # the normal deviation of a sentence from its speaker's mean spectrum
_TERRITORY_STRIDE = 6  # gives about as much speech as the English sentences

# Together these sentences contain every English phoneme several times.
_ENGLISH_SENTENCES = (
    "The judge measured each beige thread with a sharp, thin ruler before the jury could vote.",
    "Would you please bring four or five good oranges and a huge jug of cold milk to the garage?",
    "Nobody thought that the young choir boys would enjoy singing outside in such awful weather.",
    "She usually catches the early train south, although the bus is cheaper and just as quick.",
    "Twenty-three thousand people watched the royal ship move through the narrow channel at dawn.",
    "I have always believed that a proud man should look back now and then, and laugh at himself.",
    "Zebras graze near the pool by my father's farm, where the air is soft and very warm.",
)


def clone_voice(
    stock: StockVoiceEngine, request: SynthesisRequest, prompt: Sequence[Samples], cache: Cache
) -> Samples:
    voice, converter = _enroll_speaker(stock, tuple(audio.tobytes() for audio in prompt), cache)
    # The vocoder applies the speed, so that all attempts and speakers share one stock sentence.
    utterance = _analyze_sentence(stock, request.text, voice)
    pitch = converter.convert_pitch(utterance.frames.pitch)
    cepstra = converter.convert_cepstra(utterance)
    samples = vocoder.synthesize_speech(utterance.frames, pitch, cepstra, request.speed)
    # The conversion reproduces neither the band limits of the recording nor its noise.
    channel = estimate_channel(prompt)
    return apply_channel(samples, channel, np.random.default_rng(0), _SPECTRUM_TOLERANCE_DB)


@lru_cache(maxsize=2)  # the current sentence, in both stock voices
def _analyze_sentence(stock: StockVoiceEngine, text: str, voice: str) -> UtteranceAnalysis:
    samples = stock.synthesize_text(SynthesisRequest(text), voice)
    release_freed_memory()
    return analyze_utterance(samples)


@lru_cache(maxsize=8)  # 20 MB each: the current speaker, and a small pool of fresh speakers
def _enroll_speaker(
    stock: StockVoiceEngine, prompt: tuple[bytes, ...], cache: Cache
) -> tuple[str, VoiceConverter]:
    target = VoiceProfile([analyze_utterance(np.frombuffer(x, np.int16), cache) for x in prompt])
    is_high_pitched = np.exp(target.log_pitch) > HIGH_PITCH_THRESHOLD_HZ
    voice = stock.voice_pair.high if is_high_pitched else stock.voice_pair.low
    return voice, VoiceConverter(_build_stock_profile(stock, voice, cache), target)


@lru_cache(maxsize=2)
def _build_stock_profile(stock: StockVoiceEngine, voice: str, cache: Cache) -> VoiceProfile:
    requests = map(SynthesisRequest, _list_sample_texts(stock.language))
    sentences = (stock.synthesize_text(request, voice) for request in requests)
    return VoiceProfile([analyze_utterance(samples, cache) for samples in sentences])


def _list_sample_texts(language: str) -> Sequence[str]:
    """Return texts that cover the phonemes of `language`: outside English, CLDR territory names."""
    if language == ENGLISH:
        return _ENGLISH_SENTENCES
    territories = sorted(Locale.parse(language).territories.items())
    names = [name for code, name in territories if code.isalpha()][::_TERRITORY_STRIDE]
    text_count = len(_ENGLISH_SENTENCES)
    return [", ".join(names[offset::text_count]) for offset in range(text_count)]
