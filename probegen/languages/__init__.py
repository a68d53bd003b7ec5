"""The language registry. To add a language, write `data/CODE.yaml` or subclass `Language`."""

import re
from functools import cache

from probegen.core.errors import InputError
from probegen.core.extensions import PYTHON_FILE_PREFIX, Registry
from probegen.languages.abjads import Arabic, Hebrew
from probegen.languages.base import Language as Language
from probegen.languages.base import read_language_data
from probegen.languages.chinese import Cantonese, Mandarin
from probegen.languages.english import English
from probegen.languages.japanese import Japanese

ENGLISH = English.code
_BUILTIN_CLASSES = {c.code: c for c in (English, Mandarin, Cantonese, Japanese, Arabic, Hebrew)}
_REGISTRY = Registry[type[Language]]("language", Language, _BUILTIN_CLASSES)
_file_languages: dict[str, Language] = {}


@cache
def get_language(code: str) -> Language:
    """Return the cached `Language` for `code`. An unregistered code uses the base class."""
    language_class = _REGISTRY.find(code) if code in _REGISTRY else Language
    return _file_languages.get(code) or language_class(code)


def parse_language_code(name: str, *, allow_code: bool = True) -> str:
    """Return the canonical code for `name`, such as `en` for `EN`, `eng`, `en-GB` or `en_us`.

    If `name` refers to a class in a Python file, the class is loaded, which requires `allow_code`.
    """
    if name.startswith(PYTHON_FILE_PREFIX):
        return _load_language_file(name, allow_code)
    match = re.fullmatch(r"([a-z]{2,3})([-_]\w+)*", name.strip().lower())
    if match is None:
        raise InputError(f"Invalid language code {name!r}: expected a code such as en, de or zh.")
    if len(code := match[1]) == 2 or code in _REGISTRY:
        return code
    from langcodes import standardize_tag

    return standardize_tag(code, macro=True).partition("-")[0]


def get_language_name(code: str) -> str:
    """Return the English name of the language `code`, or the quoted code if CLDR has no name."""
    from babel import Locale

    return str(Locale(ENGLISH).languages.get(code, f"'{code}'"))


def _load_language_file(spec: str, allow_code: bool) -> str:
    """Register the `Language` subclass that `spec` refers to, and return its code."""
    language_class = _REGISTRY.find(spec, allow_code=allow_code)
    code = language_class.code
    if type(_file_languages.get(code)) is not language_class:
        if code in _REGISTRY or read_language_data(code):
            raise InputError(
                f"Cannot load {spec!r}: language {code!r} is already defined, and a file cannot "
                "override it. Register the class under the entry point probegen.languages."
            )
        _file_languages[code] = language_class(code, file=spec)
        get_language.cache_clear()
    return code
