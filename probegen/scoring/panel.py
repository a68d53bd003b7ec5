"""Reference errors found by the consensus of a user-selected panel, or of all model families."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from probegen.core.errors import InputError, format_names
from probegen.scoring.disagreements import (
    ClipHypotheses,
    ModelBitmask,
    get_length_sort_key,
    select_disjoint_edits,
)
from probegen.scoring.hypothesis_matrix import HypothesisMatrix
from probegen.text.reference_errors import ReferenceEdit

_NO_QUORUM_NOTE = (
    "Reference errors were not searched for: that takes models of three families, a panel or a "
    "corrected transcript."
)


class ConsensusResult(NamedTuple):
    errors: dict[str, list[ReferenceEdit]]  # by clip id
    searched_clip_ids: list[str]  # the clips with enough outputs to detect an error
    notes: list[str]


def validate_panel(members: Collection[str]) -> None:
    if len(set(members)) != len(members) or len(members) == 1:
        raise InputError(
            f"Invalid --panel {list(members)}: expected at least two different models, each named "
            "once. To use a single transcript as the ground truth, pass it as --corrected."
        )


def find_consensus_errors(matrix: HypothesisMatrix, panel: Collection[str]) -> ConsensusResult:
    """Return the reference errors that `panel` agrees on. If it is empty, all families vote."""
    vote, clips = matrix.vote, matrix.clips.items()
    if not panel:
        if not vote.has_quorum:
            return ConsensusResult({}, [], [_NO_QUORUM_NOTE])
        errors = {id_: vote.find_reference_errors(c) for id_, c in clips if vote.can_decide(c)}
        return ConsensusResult(errors, list(errors), [])
    member_bits = {name: matrix.to_bitmask([name]) for name in panel}
    notes = [
        f"Panel members {format_names(related, 5)} are of one family: they may share mistakes, "
        "which then pass for reference errors."
        for family in matrix.families
        if len(related := member_bits.keys() & family) > 1
    ]
    errors = {clip_id: _find_panel_errors(clip, member_bits) for clip_id, clip in clips}
    members = matrix.to_bitmask(panel)
    searched_ids = [clip_id for clip_id, clip in clips if not members & ~clip.models_with_output]
    return ConsensusResult(errors, searched_ids, notes)


def _find_panel_errors(
    clip: ClipHypotheses, member_bits: Mapping[str, ModelBitmask]
) -> list[ReferenceEdit]:
    """Return the unanimous errors in `clip`, then for each member those that all others support."""
    members, min_support = sum(member_bits.values()), len(member_bits) - 1
    support = clip.find_candidate_edits(members, lambda models: models.bit_count() >= min_support)
    candidates = sorted(support, key=get_length_sort_key)
    unanimous = select_disjoint_edits(edit for edit in candidates if support[edit] == members)
    errors = list(unanimous)
    for name, bit in member_bits.items():
        if edits := [edit for edit in candidates if support[edit] == members ^ bit]:
            errors += [e._replace(only_for=name) for e in select_disjoint_edits(edits, unanimous)]
    return errors
