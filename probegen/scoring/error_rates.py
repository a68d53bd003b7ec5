"""Word and character errors. One jiwer alignment gives both the counts and the printed diff."""

from dataclasses import replace
from functools import lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple

import jiwer
import regex
from rapidfuzz.distance import Postfix, Prefix
from rich.cells import cell_len

from probegen.core.transcript import Span
from probegen.languages import get_language
from probegen.scoring.normalizers import Normalizer
from probegen.text.matching import TokenRun, match_tokens, split_into_chunks, to_reference_forms
from probegen.text.word_boundaries import is_segmentation_error

_LINE_WIDTH = 100
_ROW_LABELS = ("REF:", "HYP:", "    ")
_RIGHT_TO_LEFT_PATTERN = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
# Without this mark, bidirectional reordering moves right-to-left words out of their columns.
_LEFT_TO_RIGHT_MARK = "\u200e"
_IDENTITY_TRANSFORM: Any = list  # jiwer receives sentences that are already tokenized


class DiffChunk(NamedTuple):
    kind: str  # substitute, delete or insert
    reference: Span
    hypothesis: Span


class Diff(NamedTuple):
    reference: list[str]
    hypothesis: list[str]
    errors: list[DiffChunk]
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0

    @property
    def error_count(self) -> int:
        return self.substitutions + self.deletions + self.insertions


def compute_diff(
    reference: list[str],
    hypothesis: list[str],
    normalizer: Normalizer,
    language: str,
    runs: list[TokenRun] | None = None,
) -> Diff:
    """Align `hypothesis` with `reference`. `runs` is their cached `match_tokens` result, if any."""
    if reference != hypothesis and normalizer.is_form_insensitive:
        language_data = get_language(language)
        equivalent_runs = [
            run
            for run in (match_tokens(reference, hypothesis, language) if runs is None else runs)
            if not run.is_identical
            and not is_segmentation_error(
                tuple(reference[run.start : run.end]),
                tuple(hypothesis[run.hypothesis_start : run.hypothesis_end]),
                language_data,
            )
        ]
        hypothesis = to_reference_forms(reference, hypothesis, language, equivalent_runs)
    if reference == hypothesis:
        return Diff(reference, hypothesis, [])
    # Stripping the common affixes does not change jiwer's result, and raises the cache hit rate.
    prefix = Prefix.similarity(reference, hypothesis)
    suffix = Postfix.similarity(reference[prefix:], hypothesis[prefix:])
    stripped = [tuple(units[prefix : len(units) - suffix]) for units in (reference, hypothesis)]
    chunks, counts = _align_units(*stripped)
    errors = [DiffChunk(kind, ref.shift(prefix), hyp.shift(prefix)) for kind, ref, hyp in chunks]
    return Diff(reference, hypothesis, errors, *counts)


def expand_diff(diff: Diff, normalizer: Normalizer) -> Diff:
    """Recompute `diff` in the units that `normalizer` counts, if these are smaller than tokens."""
    if normalizer.expand_token is None:
        return diff
    reference = [unit for token in diff.reference for unit in normalizer.expand_token(token)]
    hypothesis = [unit for token in diff.hypothesis for unit in normalizer.expand_token(token)]
    return compute_diff(reference, hypothesis, replace(normalizer, is_form_insensitive=False), "")


@lru_cache(maxsize=256)
def _align_units(
    reference: tuple[str, ...], hypothesis: tuple[str, ...]
) -> tuple[list[DiffChunk], tuple[int, int, int]]:
    """Return the error chunks, and the counts of substitutions, deletions and insertions."""
    # Most inputs have only one possible alignment, and do not need jiwer.
    spans = Span(0, len(reference)), Span(0, len(hypothesis))
    if len(reference) == len(hypothesis) == 1:
        return [DiffChunk("substitute", *spans)], (1, 0, 0)
    if not (reference and hypothesis):
        kind = "delete" if reference else "insert"
        return [DiffChunk(kind, *spans)], (0, len(reference), len(hypothesis))
    parts = split_into_chunks(reference, hypothesis)
    references: Any = [list(reference[part.start : part.end]) for part in parts]
    hypotheses: Any = [list(hypothesis[p.hypothesis_start : p.hypothesis_end]) for p in parts]
    result = jiwer.process_words(references, hypotheses, _IDENTITY_TRANSFORM, _IDENTITY_TRANSFORM)
    errors = [
        DiffChunk(
            chunk.type,
            Span(chunk.ref_start_idx, chunk.ref_end_idx).shift(part.start),
            Span(chunk.hyp_start_idx, chunk.hyp_end_idx).shift(part.hypothesis_start),
        )
        for part, chunks in zip(parts, result.alignments, strict=True)
        for chunk in chunks
        if chunk.type != "equal"
    ]
    return errors, (result.substitutions, result.deletions, result.insertions)


def format_diff(diff: Diff) -> str:
    """Format `diff` as reference, hypothesis and operation rows, aligned by display width."""
    columns: list[tuple[str, str, str]] = []
    position = 0
    for kind, span, hypothesis_span in diff.errors:
        columns += [(unit, unit, "") for unit in diff.reference[position : span.start]]
        pairs = zip_longest(diff.reference[slice(*span)], diff.hypothesis[slice(*hypothesis_span)])
        for ref, hyp in pairs:
            columns.append(
                (ref or "*" * cell_len(hyp), hyp or "*" * cell_len(ref), kind[0].upper())
            )
        position = span.end
    columns += [(unit, unit, "") for unit in diff.reference[position:]]
    blocks = [list(_ROW_LABELS)]
    for column in columns:
        width = max(map(cell_len, column))
        if cell_len(blocks[-1][0]) + width >= _LINE_WIDTH:
            blocks.append(list(_ROW_LABELS))
        for row, cell in enumerate(column):
            mark = _LEFT_TO_RIGHT_MARK if _RIGHT_TO_LEFT_PATTERN.search(cell) else ""
            blocks[-1][row] += " " + cell + mark + " " * (width - cell_len(cell))
    return "\n".join(line.rstrip() for block in blocks for line in block)
