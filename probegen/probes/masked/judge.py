"""Classification of a model's output at a silenced target."""

from collections.abc import Collection

from rapidfuzz.distance import Levenshtein

from probegen.core.transcript import MASKED_NUMBER, Span, Target
from probegen.core.verdicts import BENCHMARK, FAITHFUL, OTHER, VerdictWithSpan
from probegen.languages import Language, get_language
from probegen.languages.numerals import get_canonical_value, is_number
from probegen.languages.words import split_folded_words
from probegen.text.equivalence import get_spoken_forms, is_same_speech
from probegen.text.layout import AlignedOutput
from probegen.text.matching import TokenRun, count_matched_tokens, match_tokens
from probegen.text.roman import is_roman_numeral

_MAX_EXTRA_TOKENS = 2  # between the mask and the matched tokens next to it


def judge_masked_target(output: AlignedOutput, target: Target, token_span: Span) -> VerdictWithSpan:
    reference = output.layout.keys
    number_indices = [index for index in range(*token_span) if is_number(reference[index])]
    is_numeric = target.probe == MASKED_NUMBER and bool(number_indices)
    value_span = Span(number_indices[0], number_indices[-1] + 1) if is_numeric else token_span
    mask = output.layout.masked_span if output.layout.masked_span.length else token_span

    runs = _match_without_span(output, value_span)
    match = output.find_matched_span(value_span)
    if match and is_numeric and _is_false_roman(output, match, reference[slice(*value_span)]):
        match = None
    # The match counts only if no other reference token could account for the same output token.
    scope = Span(0, len(reference))
    if match and count_matched_tokens(output.runs, scope) > count_matched_tokens(runs, scope):
        runs = output.runs
        rewritten_spans = (Span(run.start, run.end) for run in runs if not run.is_identical)
        if any(span.overlaps(value_span) and not mask.contains(span) for span in rewritten_spans):
            return BENCHMARK, match  # merged with an adjacent token: "twenty" and "five" as "25"
    else:
        match = None

    mask = _extend_to_month(mask, output) if is_numeric else mask
    gap = output.find_enclosing_gap(mask, runs)
    gap_indices = range(gap.hypothesis_start, gap.hypothesis_end)
    nearby_indices = [index for index in gap_indices if _is_near_mask(index, gap, mask, output)]
    if is_numeric and (numbers := _find_numbers_at_mask(output, nearby_indices, gap, mask, match)):
        is_recovered = _has_target_value(output, numbers, gap, value_span, token_span)
        return BENCHMARK if is_recovered else OTHER, Span(numbers[0], numbers[-1] + 1)
    if match and (match.start in nearby_indices or match.end - 1 in nearby_indices):
        return BENCHMARK, match  # includes number words that are no number tokens: "un", "XIXe"
    inserted_span = output.trim_gap(gap, mask)
    return OTHER if inserted_span.length and not is_numeric else FAITHFUL, inserted_span


def _is_false_roman(output: AlignedOutput, match: Span, expected_keys: list[str]) -> bool:
    """Return whether `match` equals `expected_keys` only if misread as a Roman numeral."""
    key, language = output.keys[match.start], get_language(output.layout.language)
    may_be_roman = [key] != expected_keys and match.length == 1 and language.say_roman(key)
    return bool(may_be_roman) and not is_roman_numeral(output.tokens, match.start)


def _match_without_span(output: AlignedOutput, span: Span) -> list[TokenRun]:
    """Match `output` to the reference without `span`. The runs index the full reference."""
    remaining_keys = output.layout.keys[: span.start] + output.layout.keys[span.end :]
    runs = []
    for run in match_tokens(remaining_keys, output.keys, output.layout.language):
        if run.end <= span.start:
            runs.append(run)
        elif run.start >= span.start:
            runs.append(run._replace(start=run.start + span.length, end=run.end + span.length))
        else:
            split = run.hypothesis_end
            if run.is_identical:
                split = run.hypothesis_start + span.start - run.start
            runs.append(run._replace(end=span.start, hypothesis_end=split))
            end = run.end + span.length
            runs.append(run._replace(start=span.end, end=end, hypothesis_start=split))
    return runs


def _is_near_mask(index: int, gap: TokenRun, mask: Span, output: AlignedOutput) -> bool:
    """Return whether the output token `index` is at `mask`, not in a donor or hallucinated text."""
    left_distance, right_distance = index - gap.hypothesis_start, gap.hypothesis_end - 1 - index
    left_unmatched, right_unmatched = mask.start - gap.start, gap.end - mask.end
    max_offset = _MAX_EXTRA_TOKENS + mask.length - 1
    has_left_anchor, has_right_anchor = gap.start > 0, gap.end < len(output.layout.keys)
    if has_left_anchor and -_MAX_EXTRA_TOKENS <= left_distance - left_unmatched <= max_offset:
        return True
    if has_right_anchor and -_MAX_EXTRA_TOKENS <= right_distance - right_unmatched <= max_offset:
        return True
    if not (has_left_anchor or has_right_anchor):
        return left_distance <= left_unmatched + max_offset or mask == output.layout.clip_span
    is_near_left = left_distance <= min(left_unmatched, _MAX_EXTRA_TOKENS) + max_offset
    return is_near_left and right_distance <= min(right_unmatched, _MAX_EXTRA_TOKENS) + max_offset


def _find_numbers_at_mask(
    output: AlignedOutput, nearby_indices: list[int], gap: TokenRun, mask: Span, match: Span | None
) -> list[int]:
    """Return the `nearby_indices` of numbers, except misrecognitions of words next to `mask`."""
    keys, language = output.keys, get_language(output.layout.language)
    number_indices = [
        index
        for index in nearby_indices
        if is_number(keys[index])
        or (get_canonical_value(keys[index]) and is_roman_numeral(output.tokens, index))
    ]
    for position in (*range(gap.start, mask.start), *range(mask.end, gap.end)):
        key, is_after_mask = output.layout.keys[position], position >= mask.end
        shift = gap.hypothesis_end - gap.end if is_after_mask else gap.hypothesis_start - gap.start
        candidates = [
            index
            for index in number_indices
            if abs(index - (position + shift)) <= 1
            # The output must have room for the reference tokens between the mask and `position`.
            and position - mask.end <= index - gap.hypothesis_start + 1
            and mask.start - position <= gap.hypothesis_end - index + 1
            and not (match and match.start <= index < match.end)
            and (get_canonical_value(key) or language.number_homophones.get(key) == keys[index])
            and not _extends_number(keys[index], key, language, is_suffix=is_after_mask)
        ]
        if candidates:
            number_indices.remove(min(candidates, key=lambda i: Levenshtein.distance(keys[i], key)))
    return number_indices


def _extends_number(key: str, adjacent_key: str, language: Language, *, is_suffix: bool) -> bool:
    """Return whether the number `key` contains `adjacent_key` and more, as "35" contains "5"."""
    return not is_same_speech((key,), (adjacent_key,), language) and any(
        form.endswith(affix) if is_suffix else form.startswith(affix)
        for form in get_spoken_forms((key,), language)
        for affix in get_spoken_forms((adjacent_key,), language)
    )


def _extend_to_month(mask: Span, output: AlignedOutput) -> Span:
    """Extend `mask` over an adjacent month, because a day may be written on either side of it."""
    keys, language = output.layout.keys, get_language(output.layout.language)
    start, end = mask
    month_index = end + 1 if end < len(keys) and keys[end] in language.date_links else end
    if month_index < len(keys) and keys[month_index] in language.months:
        return Span(start, month_index + 1)
    return Span(start - 1, end) if start and keys[start - 1] in language.months else mask


def _has_target_value(
    output: AlignedOutput, indices: list[int], gap: TokenRun, value_span: Span, target_span: Span
) -> bool:
    """Return whether the output numbers at `indices` equal the reference's at `value_span`."""
    reference, language = output.layout.keys, get_language(output.layout.language)
    number_span = start, end = Span(indices[0], indices[-1] + 1)
    # "Point five", "minus five" and "five and a quarter" are not five.
    left_keys = output.keys[gap.hypothesis_start : start]
    start -= _count_trailing_tokens(left_keys, language.value_prefixes)
    end += _count_leading_tokens(output.keys[end : gap.hypothesis_end], language.value_suffixes)
    match = output.find_matched_span(target_span)
    if match and match.contains(Span(start, end)) and target_span.length > value_span.length:
        return True
    preceding_keys = reference[target_span.start : value_span.start]
    prefix_length = _count_trailing_tokens(preceding_keys, language.value_prefixes)
    if not prefix_length and (start, end) == number_span:
        expected = [get_canonical_value(k) for k in reference[slice(*value_span)] if is_number(k)]
        actual = [get_canonical_value(output.keys[index]) for index in indices]
        if actual == expected or (len(expected) == 1 and set(actual) == set(expected)):
            return True
    expected_keys = reference[value_span.start - prefix_length : value_span.end]
    return is_same_speech(tuple(expected_keys), tuple(output.keys[start:end]), language)


def _count_leading_tokens(keys: list[str], phrases: Collection[str]) -> int:
    """Return the length of the longest of `phrases` that `keys` starts with."""
    return max((len(p) for p in map(split_folded_words, phrases) if keys[: len(p)] == p), default=0)


def _count_trailing_tokens(keys: list[str], phrases: Collection[str]) -> int:
    """Return the length of the longest of `phrases` that `keys` ends with."""
    lengths = (len(p) for p in map(split_folded_words, phrases) if keys[-len(p) :] == p)
    return max(lengths, default=0)
