"""Error counts that exclude the disputed spans of a reference."""

from collections.abc import Iterator, Sequence

from rapidfuzz.distance import Levenshtein

from probegen.core.transcript import AnnotatedTranscript, Span
from probegen.scoring.error_rates import Diff, DiffChunk
from probegen.scoring.normalizers import Normalizer
from probegen.text.reference_errors import ReferenceEdit


def list_correction_edits(transcript: AnnotatedTranscript) -> list[ReferenceEdit]:
    """Return the corrections of `transcript`, with spans in the uncorrected reference."""
    edits, offset = [], 0
    for span, text in transcript.corrections:
        start = span.start - offset
        edits.append(ReferenceEdit(Span(start, start + len(text)), transcript.get_text(span)))
        offset += span.length - len(text)
    return edits


def remap_edits(
    reference: str, edits: Sequence[ReferenceEdit], alternative: str
) -> list[ReferenceEdit]:
    """Map the spans of `edits` from `reference` to its reading `alternative`."""
    blocks = Levenshtein.opcodes(reference, alternative, score_hint=64)

    def map_offset(offset: int) -> int:
        block = next(block for block in blocks if offset <= block.src_end)
        return min(block.dest_start + offset - block.src_start, block.dest_end)

    return [edit._replace(span=Span(*map(map_offset, edit.span))) for edit in edits]


class DisputedSpans:
    """The spans of `edits` in `reference`, as indices of the units that `normalizer` counts."""

    def __init__(
        self, reference: str, edits: Sequence[ReferenceEdit], normalizer: Normalizer
    ) -> None:
        self._indices: set[int] = set()
        self._allowed_insertions: dict[int, int] = {}  # by boundary: the units a correction adds
        offset = index = 0
        for edit in sorted(edits):
            start, end = edit.span
            index += normalizer.count_units(reference[offset:start])
            length = normalizer.count_units(reference[max(offset, start) : end])
            self._indices.update(range(index, index + length))
            added_count = max(0, normalizer.count_units(edit.correction) - length)
            self._allowed_insertions[index] = self._allowed_insertions.get(index, 0) + added_count
            offset, index = max(offset, end), index + length

    def count_undisputed_errors(self, diff: Diff) -> tuple[int, int]:
        """Return the error count and the reference length of `diff` outside the disputed spans.

        A disputed span accepts any units, up to the length of its longer reading.
        """
        error_count, length = 0, len(diff.reference)
        for chunks in _group_adjacent_chunks(diff.errors):
            start, end = chunks[0].reference.start, chunks[-1].reference.end
            error_count += end - start - len(self._indices.intersection(range(start, end)))
            while start - 1 in self._indices:  # an insertion may follow a correct disputed unit
                start -= 1
            allowed_count = sum(self._allowed_insertions.get(i, 0) for i in range(start, end + 1))
            inserted_count = sum(c.hypothesis.length for c in chunks if not c.reference.length)
            error_count += max(0, inserted_count - allowed_count)
        return error_count, length - len(self._indices.intersection(range(length)))


def _group_adjacent_chunks(chunks: Sequence[DiffChunk]) -> Iterator[Sequence[DiffChunk]]:
    start = 0
    for index in range(1, len(chunks) + 1):
        if index == len(chunks) or chunks[index].reference.start > chunks[index - 1].reference.end:
            yield chunks[start:index]
            start = index
