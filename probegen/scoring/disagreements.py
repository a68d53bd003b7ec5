"""The differences between a clip's reference and its hypotheses, grouped across models.

Sets of models are integer bitmasks. A union, an intersection or a cache lookup is then a single
integer operation, which is what makes scoring 200 models fast.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from probegen.core.transcript import REFERENCE_ERROR, AnnotatedTranscript, Span, Target
from probegen.core.verdicts import FAITHFUL
from probegen.languages import get_language
from probegen.probes import ReferenceErrors
from probegen.probes.judge import TargetJudge
from probegen.stats.observations import Mask
from probegen.text.equivalence import TokenKeys, is_same_speech
from probegen.text.layout import AlignedOutput, ReferenceLayout
from probegen.text.matching import TokenRun
from probegen.text.reference_errors import ReferenceEdit, build_reference_edit, expand_gaps_to_words
from probegen.text.written_form import is_written_form

_PROBE = ReferenceErrors()
_EDIT_MARGIN_CHARACTERS = 2  # a space and a comma

type ModelBitmask = int  # bit i is set if the model at index i is a member
type _SupportPredicate = Callable[[ModelBitmask], bool]
type _Readings = dict[TokenKeys, list[tuple[AlignedOutput, TokenRun]]]  # by hypothesis tokens


def iter_model_indices(models: ModelBitmask) -> Iterator[int]:
    while models:
        yield (lowest_bit := models & -models).bit_length() - 1
        models ^= lowest_bit


def unpack_bitmasks(bitmasks: Sequence[ModelBitmask], model_count: int) -> Mask:
    """Return a Boolean matrix with one row per bitmask and `model_count` columns."""
    width = (model_count + 7) // 8
    data = b"".join(bitmask.to_bytes(width, "little") for bitmask in bitmasks)
    packed = np.frombuffer(data, np.uint8).reshape(-1, width)
    return np.unpackbits(packed, axis=1, count=model_count, bitorder="little").astype(bool)


class EditOperation(NamedTuple):
    """The replacement of the reference tokens `start:end` by hypothesis `tokens`."""

    start: int
    end: int
    tokens: tuple[str, ...]


class StoredErrors(NamedTuple):
    """What the tests need to know of several models' hypotheses for one clip."""

    models_with_output: ModelBitmask = 0
    missing_models: ModelBitmask = 0  # an empty output is not missing
    edit_operations: tuple[tuple[EditOperation, ModelBitmask], ...] = ()


class ClipHypotheses:
    """The hypotheses of several models for one clip, aligned with its reference.

    The first `stored_count` models have no `texts`. Their errors are in `stored`.
    """

    def __init__(
        self,
        reference: str,
        language: str,
        texts: Iterable[str | None],
        stored: StoredErrors,
        stored_count: int,
    ) -> None:
        self.layout = ReferenceLayout(AnnotatedTranscript.from_reference(reference, language))
        self.output_by_text: dict[str, AlignedOutput] = {}
        self.models_with_output, self._stored = stored.models_with_output, stored
        # By token sequence that differs from the reference: one such output, and its models.
        self._error_groups: dict[str, tuple[AlignedOutput, ModelBitmask]] = {}
        models_by_text: defaultdict[str | None, ModelBitmask] = defaultdict(int)
        for index, text in enumerate(texts, stored_count):
            models_by_text[text] |= 1 << index
        self.missing_models = stored.missing_models | models_by_text[None]
        # Sorting makes the reported spelling independent of the order of the models.
        for text in sorted(filter(None, models_by_text)):
            self.output_by_text[text] = output = AlignedOutput(self.layout, text)
            if output.keys:
                self.models_with_output |= models_by_text[text]
            if output.keys and output.keys != self.layout.keys:
                first_output, models = self._error_groups.get(output.cache_key, (output, 0))
                self._error_groups[output.cache_key] = first_output, models | models_by_text[text]

    @cached_property
    def edit_operations(self) -> dict[EditOperation, ModelBitmask]:
        operations = dict(self._stored.edit_operations)
        for output, models in self._error_groups.values():
            for start, end, hypothesis_start, hypothesis_end, _ in output.gaps:
                tokens = tuple(output.keys[hypothesis_start:hypothesis_end])
                operation = EditOperation(start, end, tokens)
                operations[operation] = operations.get(operation, 0) | models
        return operations

    @property
    def errors(self) -> StoredErrors:
        operations = tuple(self.edit_operations.items())
        return StoredErrors(self.models_with_output, self.missing_models, operations)

    @cached_property
    def transcribing_models(self) -> ModelBitmask:
        """The models whose hypothesis shares at least one token with the reference."""
        transcribing, token_count = self.models_with_output, len(self.layout.keys)
        for (start, end, _), models in self.edit_operations.items():
            if start == 0 and end == token_count:
                transcribing &= ~models
        return transcribing

    @cached_property
    def _differing_models_by_boundary(self) -> dict[int, ModelBitmask]:
        by_boundary: dict[int, ModelBitmask] = {}
        for (start, end, _), models in self.edit_operations.items():
            for boundary in range(start, end + 1):
                by_boundary[boundary] = by_boundary.get(boundary, 0) | models
        return by_boundary

    def get_differing_models(self, start: int, end: int) -> ModelBitmask:
        """Return the models with an edit in or adjacent to the reference tokens `start:end`."""
        models, by_boundary = 0, self._differing_models_by_boundary
        for boundary in range(start, end + 1):
            models |= by_boundary.get(boundary, 0)
        return models

    def find_candidate_edits(
        self, voters: ModelBitmask, is_sufficient: _SupportPredicate
    ) -> dict[ReferenceEdit, ModelBitmask]:
        """Map each edit to its supporters among `voters`, if these satisfy `is_sufficient`."""
        reference, candidates = self.layout.tokens, dict[ReferenceEdit, ModelBitmask]()
        for span, readings in self._group_readings(voters, is_sufficient).items():
            for tokens, occurrences in readings.items():
                eligible = self.get_differing_models(*span) & voters
                eligible &= ~self._find_conflicting_models(tokens, readings)
                if not is_sufficient(eligible):
                    continue
                edits = (build_reference_edit(gap, reference, o.tokens) for o, gap in occurrences)
                edit = min(edits, key=get_length_sort_key)
                outputs = [output for output, _ in occurrences]
                support = self._find_supporters(span, edit, outputs, eligible, is_sufficient)
                if support and not self._is_inaudible(edit):
                    candidates[edit] = candidates.get(edit, 0) | support
        return candidates

    def _group_readings(
        self, voters: ModelBitmask, is_sufficient: _SupportPredicate
    ) -> dict[Span, _Readings]:
        """Return the readings of each token span at which sufficiently many `voters` differ."""
        if not any(
            is_sufficient(self.get_differing_models(start, end) & voters)
            for start, end, _ in self.edit_operations
        ):
            return {}
        reference, readings_by_span = self.layout.tokens, dict[Span, _Readings]()
        for output, models in self._error_groups.values():
            if not models & voters:
                continue
            for gap in expand_gaps_to_words(output.gaps, reference, output.tokens):
                if 0 == gap.start < gap.end == len(reference.keys):
                    continue  # a hypothesis with no token in common is not a transcription
                if is_sufficient(self.get_differing_models(gap.start, gap.end) & voters):
                    tokens = tuple(output.keys[gap.hypothesis_start : gap.hypothesis_end])
                    readings = readings_by_span.setdefault(Span(gap.start, gap.end), {})
                    readings.setdefault(tokens, []).append((output, gap))
        return readings_by_span

    def _find_conflicting_models(self, tokens: TokenKeys, readings: _Readings) -> ModelBitmask:
        """Return the models whose entry in `readings` is not equivalent to `tokens`."""
        language = get_language(self.layout.language)
        return sum(
            self._error_groups[output.cache_key][1]
            for other_tokens, occurrences in readings.items()
            if not is_same_speech(tokens, other_tokens, language)
            for output, _ in occurrences
        )

    def _find_supporters(
        self,
        span: Span,
        edit: ReferenceEdit,
        matching_outputs: Sequence[AlignedOutput],
        eligible: ModelBitmask,
        is_sufficient: _SupportPredicate,
    ) -> ModelBitmask:
        """Return the `eligible` models that the target judge finds faithful to `edit`.

        The result is 0 as soon as the remaining models fail `is_sufficient`.
        """
        judge = None
        for output, models in self._error_groups.values():
            if not models & eligible:
                continue
            if output in matching_outputs:
                is_supporter = not output.get_unscored_reason(span)
            else:
                judge = judge or self._build_judge(edit)
                is_supporter = judge(output).verdict == FAITHFUL
            if not is_supporter:
                eligible &= ~models
                if not is_sufficient(eligible):
                    return 0
        return eligible

    def _build_judge(self, edit: ReferenceEdit) -> TargetJudge:
        reference_text = self.layout.script.get_text(edit.span)
        target = Target(REFERENCE_ERROR, edit.span, reference_text, edit.correction)
        return TargetJudge(_PROBE, self.layout, target)

    def _is_inaudible(self, edit: ReferenceEdit) -> bool:
        """Return whether `edit` changes only the spelling, as from "Silvia" to "Sylvia"."""
        script = self.layout.script
        return is_written_form(script.transcript, edit.span, edit.correction, script.language)


def get_length_sort_key(edit: ReferenceEdit) -> tuple[int, ReferenceEdit]:
    return edit.span.length + len(edit.correction), edit


def select_disjoint_edits(
    candidates: Iterable[ReferenceEdit], accepted: Iterable[ReferenceEdit] = ()
) -> list[ReferenceEdit]:
    """Greedily select the `candidates` that adjoin no earlier selection and no `accepted` edit."""
    selected, used_offsets = [], {i for edit in accepted for i in _get_padded_range(edit.span)}
    for edit in candidates:
        if used_offsets.isdisjoint(range(edit.span.start, edit.span.end + 1)):
            selected.append(edit)
            used_offsets.update(_get_padded_range(edit.span))
    return selected


def _get_padded_range(span: Span) -> range:
    return range(span.start - _EDIT_MARGIN_CHARACTERS, span.end + _EDIT_MARGIN_CHARACTERS + 1)
