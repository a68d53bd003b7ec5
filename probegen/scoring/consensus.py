"""Reference errors without a panel: each model is judged by a vote of the other families."""

from collections.abc import Sequence
from functools import lru_cache, partial

from probegen.core.transcript import Span
from probegen.scoring.disagreements import (
    ClipHypotheses,
    ModelBitmask,
    get_length_sort_key,
    iter_model_indices,
    select_disjoint_edits,
)
from probegen.scoring.model_clustering import MIN_FAMILIES
from probegen.text.reference_errors import ReferenceEdit


class FamilyVote:
    """A vote among model families. The voters of a family share its one vote."""

    def __init__(
        self, model_names: Sequence[str], families: Sequence[ModelBitmask], voters: ModelBitmask
    ) -> None:
        self._model_names, self._all_models, self._voters = model_names, sum(families), voters
        self._family_by_voters = {family & voters: family for family in families if family & voters}
        self._outsider = 1 << len(model_names)  # the bit of a model that is in no family
        self._get_outvoted_models = lru_cache(maxsize=1 << 14)(self._find_outvoted_models)
        self.family_count = len(self._family_by_voters)
        self.has_quorum = self.family_count >= MIN_FAMILIES

    def _find_outvoted_models(
        self, participants: ModelBitmask, supporters: ModelBitmask
    ) -> ModelBitmask:
        """Return the models for which `supporters` hold a majority of the other families' votes.

        A majority needs at least two families. A model without a vote still belongs to its family,
        because it shares that family's errors.
        """
        votes = {
            family: (supporters & members).bit_count() / members.bit_count()
            for voters, family in self._family_by_voters.items()
            if (members := participants & voters)
        }
        total, support_count = sum(votes.values()), sum(map(bool, votes.values()))
        has_majority = support_count >= 2 and 2 * total > len(votes)
        outvoted = (self._all_models | self._outsider) & ~sum(votes) if has_majority else 0
        for family, vote in votes.items():
            if support_count - bool(vote) >= 2 and 2 * (total - vote) > len(votes) - 1 + 1e-9:
                outvoted |= family
        return outvoted

    def can_decide(self, clip: ClipHypotheses) -> bool:
        return self._outvotes_any(clip.transcribing_models, clip.transcribing_models)

    def _outvotes_any(self, participants: ModelBitmask, supporters: ModelBitmask) -> bool:
        return bool(self._get_outvoted_models(participants, supporters) & self._all_models)

    def find_reference_errors(self, clip: ClipHypotheses) -> list[ReferenceEdit]:
        """Return the edits of `clip` with a majority. `not_for` lists the models that it needs."""
        participants = clip.transcribing_models
        support = clip.find_candidate_edits(self._voters, partial(self._outvotes_any, participants))
        candidates = sorted(
            support, key=lambda e: (-support[e].bit_count(), get_length_sort_key(e))
        )
        errors = []
        for edit in select_disjoint_edits(candidates):
            outvoted = self._get_outvoted_models(participants, support[edit])
            indices = iter_model_indices(self._all_models & ~outvoted)
            not_for = tuple(self._model_names[index] for index in indices)
            has_majority = bool(outvoted & self._outsider)
            errors.append(edit._replace(not_for=not_for, has_majority=has_majority))
        return errors

    def find_disputed_edits(self, clip: ClipHypotheses) -> list[ReferenceEdit]:
        """Return the spans of `clip` where about half of the families or more reject the reference.

        At least half of the differing voters must write the same tokens. No model has priority.
        """
        readings: dict[Span, tuple[str, ...]] = {}
        for (start, end, tokens), models in clip.edit_operations.items():
            if models.bit_count() < 2 or sum(bool(models & v) for v in self._family_by_voters) < 2:
                continue
            differing = clip.get_differing_models(start, end) & self._voters
            if self.has_quorum and not self._outvotes_any(clip.models_with_output, differing):
                continue
            if 2 * (models & self._voters).bit_count() >= differing.bit_count():
                span = Span(start, end)
                readings[span] = max(tokens, readings.get(span, ()), key=len)
        edits, reference = [], clip.layout.tokens
        for span, tokens in readings.items():
            if span.length:
                text_span = reference.get_text_span(span)
            else:  # an insertion, located at the end of the preceding token
                offset = reference.spans[span.start - 1][1] if span.start else 0
                text_span = Span(offset, offset)
            edits.append(ReferenceEdit(text_span, " ".join(tokens)))
        return edits
