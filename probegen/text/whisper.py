"""Whisper's text normalizer, which public leaderboards use.

The rules are loaded from transformers, which preserves OpenAI's originals. The whisper-normalizer
package changes its rules between releases, which would change WERs and move marks.
"""

import runpy
import sys
from collections.abc import Callable
from functools import cache

from probegen.core.imports import get_package_directory
from probegen.languages.english import read_whisper_spellings


@cache
def load_whisper_normalizer(*, is_english: bool) -> Callable[[str], str]:
    # The module is self-contained, and importing it through its package takes seconds.
    path = get_package_directory("transformers") / "models/whisper/english_normalizer.py"
    namespace = runpy.run_path(str(path))
    if is_english:
        normalizer = namespace["EnglishTextNormalizer"](read_whisper_spellings())
    else:
        normalizer = namespace["BasicTextNormalizer"]()

    def normalize_text(text: str) -> str:
        limit = sys.get_int_max_str_digits()
        sys.set_int_max_str_digits(0)  # a repetition loop can yield a number of 4,300+ digits
        try:
            return str(normalizer(text))
        finally:
            sys.set_int_max_str_digits(limit)

    return normalize_text
