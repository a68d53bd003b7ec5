"""Language identification for recordings whose language is not specified."""

from collections.abc import Sequence
from contextlib import suppress

from probegen.core.errors import InputError, Skip, format_names
from probegen.io.audio.files import read_audio
from probegen.io.audio.levels import to_float
from probegen.io.cache import Cache
from probegen.io.entries import Entry
from probegen.languages import parse_language_code
from probegen.recognizers.huggingface import HuggingFaceRecognizer
from probegen.recognizers.model import Model
from probegen.text.language_detection import detect_language_or_raise

_DETECTOR_MODEL = "openai/whisper-tiny"
_MAX_RECORDINGS = 5
_EXCERPT_SECONDS = 30


def detect_corpus_language(entries: Sequence[Entry], cache: Cache) -> str:
    """Return the language of the transcripts or, if there are none, of some of the audio.

    Raises:
        InputError: The language cannot be identified, or differs between recordings.
    """
    if texts := [entry.text for entry in entries if entry.text]:
        return detect_language_or_raise(texts)
    whisper = HuggingFaceRecognizer(Model(model=_DETECTOR_MODEL), cache).model_adapter
    codes = set()
    for entry in entries[:_MAX_RECORDINGS]:
        with suppress(Skip):  # cutting reports an unreadable recording
            # A recording often opens with music or silence, so take its middle.
            start = (entry.offset or 0) + max(0, entry.read_duration() - _EXCERPT_SECONDS) / 2
            samples = read_audio(entry.path, start, _EXCERPT_SECONDS, entry.channel)
            features = whisper.extract_features([to_float(samples)]).input_features
            token = whisper.processor.tokenizer.decode(whisper.network.detect_language(features))
            codes.add(parse_language_code(token.strip("<|>")))
    if len(codes) != 1:
        detail = f" (detected: {format_names(codes)})" if codes else ""
        raise InputError(f"Cannot identify the spoken language{detail}. Specify --language CODE.")
    return codes.pop()
