"""Detection of spacing differences that change the words, such as "a rose" and "arose".

Only error rates count this difference. It may be inaudible, so `match_tokens` still aligns the two
forms, and the difference is never a reference error.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from probegen.languages import Language
from probegen.languages.numerals import is_number
from probegen.text.equivalence import TokenKeys, get_spoken_forms, get_token_forms


class _Segment(NamedTuple):
    letters: str
    is_word: bool  # False for a reading of several words, such as "he is" for "he's"
    is_number: bool = False


@lru_cache(maxsize=1 << 14)
def is_segmentation_error(first: TokenKeys, second: TokenKeys, language: Language) -> bool:
    """Return whether spacing alone makes the equivalent `first` and `second` different words."""
    if not language.non_compounding_words or len(first) + len(second) <= 2:
        return False
    is_error_by_form = []
    for form in get_spoken_forms(first, language) & get_spoken_forms(second, language):
        left, right = (_segment_form(form, keys, language) for keys in (first, second))
        if left is None or right is None:  # a reading of the whole sequence, such as "z. B."
            return False
        groups = _split_at_shared_boundaries(left, right)
        is_error_by_form.append(any(_are_different_words(*group, language) for group in groups))
    return bool(is_error_by_form) and all(is_error_by_form)


def _segment_form(form: str, keys: TokenKeys, language: Language) -> list[_Segment] | None:
    """Split `form` into the letters of each key. Return None if no readings of `keys` spell it."""
    if not keys:
        return None if form else []
    key = keys[0]
    for letters in filter(form.startswith, get_token_forms(key, language)):
        if (tail := _segment_form(form[len(letters) :], keys[1:], language)) is None:
            continue
        if "'" in key and letters == key.replace("'", ""):  # "d'un" has the boundary of "d un"
            return [*(_Segment(part, True) for part in key.split("'") if part), *tail]
        spellings = (*language.readings(key), *language.other_spellings(key))
        segment = _Segment(letters, letters in spellings, is_number(key))
        return [segment, *tail] if letters else tail
    return None


def _split_at_shared_boundaries(
    left: Sequence[_Segment], right: Sequence[_Segment]
) -> Iterator[tuple[Sequence[_Segment], Sequence[_Segment]]]:
    left_offsets, right_offsets = (
        list(accumulate((len(segment.letters) for segment in side), initial=0))
        for side in (left, right)
    )
    for start, end in pairwise(sorted({*left_offsets} & {*right_offsets})):
        yield (
            left[left_offsets.index(start) : left_offsets.index(end)],
            right[right_offsets.index(start) : right_offsets.index(end)],
        )


def _are_different_words(
    left: Sequence[_Segment], right: Sequence[_Segment], language: Language
) -> bool:
    joined, spaced = sorted((left, right), key=len)
    segments = (*joined, *spaced)
    if len(spaced) == 1 or all(len(segment.letters) == 1 for segment in spaced):
        return False  # the same word, or an initialism
    if all(segment.is_number for segment in joined):
        return False  # "zwei und zwanzig"
    if spaced[0].is_number and spaced[1].letters in language.decade_endings:
        return False  # "20 er"
    # With a fragment ("mo mentum") or a non-word ("ableto"), only one segmentation is valid.
    if not all(segment.is_word and language.may_be_word(segment.letters) for segment in segments):
        return False
    joined_words, spaced_words = ([s.letters for s in side] for side in (joined, spaced))
    return not language.is_one_expression(joined_words, spaced_words)
