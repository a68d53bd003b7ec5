"""Validation of an aligner model's language. A mismatched model would return wrong word times."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from probegen.core.errors import InputError, ProbegenError, format_names
from probegen.io.hub import fetch_hub_file
from probegen.languages import ENGLISH, get_language, get_language_name, parse_language_code

_MAX_MISSING_FRACTION = 0.01  # of the letters in the language's number words and month names
_MFA_LANGUAGE_CODES = {"mandarin": "zh", "cantonese": "yue"}


def validate_ctc_model(
    source: str, revision: str | None, alphabet: Collection[str], language_code: str
) -> None:
    """Validate the model `source` by the languages on its model card, or else by its `alphabet`."""
    if language_code == ENGLISH and all(symbol.isascii() for symbol in alphabet):
        return
    if card_codes := _read_card_languages(source, revision):
        if language_code not in card_codes and {language_code, *card_codes} - {"zh", "yue"}:
            raise _build_mismatch_error(source, card_codes, language_code)
        return
    language = get_language(language_code)
    words = [*language.months, *(language.readings(str(number))[0] for number in range(21))]
    letter_counts = Counter(letter for word in words for letter in word if letter.isalpha())
    missing_counts = {letter: n for letter, n in letter_counts.items() if letter not in alphabet}
    if sum(missing_counts.values()) > _MAX_MISSING_FRACTION * letter_counts.total():
        raise InputError(
            f"The CTC model {source} does not support {get_language_name(language_code)}: its "
            f"vocabulary lacks the letters {format_names(missing_counts)}."
        )


def _read_card_languages(source: str, revision: str | None) -> set[str]:
    from huggingface_hub import metadata_load

    try:
        card_path = Path(source, "README.md")
        if not Path(source).is_dir():
            card_path = fetch_hub_file(source, "README.md", revision)
        names = (metadata_load(card_path) or {}).get("language") or []
        return {parse_language_code(str(n)) for n in ([names] if isinstance(names, str) else names)}
    except ProbegenError, OSError, ValueError:  # the card is missing, or declares "multilingual"
        return set()


def validate_mfa_model(model: str, language_code: str) -> None:
    """Validate `model` by its name, which starts with its language, as in german_mfa."""
    from babel import Locale

    codes = {name.lower(): code for code, name in Locale(ENGLISH).languages.items()}
    model_code = (codes | _MFA_LANGUAGE_CODES).get(re.split(r"[_.]", Path(model).name.lower())[0])
    if model_code and parse_language_code(model_code) != language_code:
        raise _build_mismatch_error(model, [model_code], language_code)


def _build_mismatch_error(model: str, model_codes: Collection[str], corpus_code: str) -> InputError:
    model_languages = format_names([get_language_name(code) for code in model_codes])
    return InputError(
        f"Language mismatch: the model {model} supports {model_languages}, and the corpus is in "
        f"{get_language_name(corpus_code)}."
    )
