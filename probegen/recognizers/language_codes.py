"""Language codes of recognizers, where they differ from the BCP 47 codes that probegen uses."""

_ISO_639_1_CODES = {"fil": "tl"}
_WHISPER_CODES = _ISO_639_1_CODES | {"nb": "no", "jv": "jw"}


def to_iso_639_1(language: str) -> str:
    """Return the two-letter code of `language`, or `language` itself if there is none."""
    return _ISO_639_1_CODES.get(language, language)


def to_whisper_code(language: str) -> str:
    return _WHISPER_CODES.get(language, language)
