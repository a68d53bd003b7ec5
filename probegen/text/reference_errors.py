"""Edits that turn a reference into a hypothesis, ignoring differences of written form."""

from typing import NamedTuple

from probegen.core.transcript import Span
from probegen.text.matching import TokenRun, find_mismatches, match_tokens
from probegen.text.tokens import Tokens, is_phrase_continuation


class ReferenceEdit(NamedTuple):
    """A reference error with its correction. `only_for` to `checked` are as in `Target`."""

    span: Span  # the characters of the reference; empty for an insertion
    correction: str
    only_for: str = ""
    not_for: tuple[str, ...] = ()
    checked: str = ""
    has_majority: bool = True  # false if its support is a majority only without some family's vote


def find_reference_edits(reference: Tokens, hypothesis: Tokens) -> list[ReferenceEdit]:
    """Return one edit for each mismatch between `reference` and `hypothesis`."""
    runs = match_tokens(reference.keys, hypothesis.keys, reference.language)
    gaps = find_mismatches(runs, len(reference.keys), len(hypothesis.keys))
    word_gaps = expand_gaps_to_words(gaps, reference, hypothesis)
    return [build_reference_edit(gap, reference, hypothesis) for gap in word_gaps]


def build_reference_edit(gap: TokenRun, reference: Tokens, hypothesis: Tokens) -> ReferenceEdit:
    """Return the edit that replaces the `reference` side of `gap` with its `hypothesis` side."""
    correction = hypothesis.get_text(Span(gap.hypothesis_start, gap.hypothesis_end))
    if gap.end > gap.start:
        return ReferenceEdit(reference.get_text_span(Span(gap.start, gap.end)), correction)
    offset = reference.spans[gap.start - 1][1] if gap.start else 0
    # An insertion that starts a phrase goes after the preceding punctuation.
    if (
        0 < gap.start < len(reference.keys)
        and gap.hypothesis_start > 0
        and not is_phrase_continuation(hypothesis.get_separator(gap.hypothesis_start))
        and reference.get_separator(gap.start)[-1:].isspace()
    ):
        offset = reference.spans[gap.start][0]
    return ReferenceEdit(Span(offset, offset), correction)


def expand_gaps_to_words(
    gaps: list[TokenRun], reference: Tokens, hypothesis: Tokens
) -> list[TokenRun]:
    """Expand `gaps` to word boundaries, so that no edit splits a multi-token word such as `$5`."""
    if reference.has_one_token_per_word and hypothesis.has_one_token_per_word:
        return gaps

    def is_inside_word(i: int, j: int) -> bool:
        return any(
            0 < index < len(tokens.keys) and tokens.spans[index - 1] == tokens.spans[index]
            for tokens, index in ((reference, i), (hypothesis, j))
        )

    max_end, max_right = len(reference.keys), len(hypothesis.keys)
    merged_gaps: list[TokenRun] = []
    for gap in gaps:
        start, end, left, right, _ = gap  # `left` and `right` are hypothesis indices
        while start and left and is_inside_word(start, left):
            start, left = start - 1, left - 1
        while end < max_end and right < max_right and is_inside_word(end, right):
            end, right = end + 1, right + 1
        if merged_gaps and start <= merged_gaps[-1].end:
            merged_gaps[-1] = merged_gaps[-1]._replace(end=end, hypothesis_end=right)
        else:
            merged_gaps.append(TokenRun(start, end, left, right))
    return merged_gaps
