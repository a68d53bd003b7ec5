"""Comparisons between conditions, corpora or models, as stored in `run.json`."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

# The design determines which conclusion a significant comparison supports.
CONTEXT_DESIGN = "context"  # two conditions in one corpus
CORPORA_DESIGN = "corpora"  # one condition in two corpora that differ in more than familiarity
CONTROLLED_DESIGN = "controlled"  # an effect against the same effect under a control
MODELS_DESIGN = "models"  # one rate or effect in two models
UNCLASSIFIED_DESIGN = "unclassified"  # supports no conclusion about benchmark fitting

ALL_CORPORA = "all"  # the corpus label of the rates that pool the benchmark and its controls


def qualify_condition(condition: str, corpus: str) -> str:
    """Return the table label of `condition` in `corpus`, which is empty for the benchmark."""
    return f"{condition}@{corpus}" if corpus else condition


class ComparisonGroup(NamedTuple):
    """The variants of one condition in one corpus, with the sign of their rate in a - b."""

    sign: int
    condition: str
    corpus: str = ""
    model: str = ""  # empty unless the hypothesis names models


class Comparison(NamedTuple):
    name: str
    metric: str  # if empty, scoring substitutes the main error rate
    a: str
    b: str  # empty if `a` is compared with `bound` alone
    groups: tuple[ComparisonGroup, ...]  # the signed rates sum to a - b
    direction: int  # the expected sign of a - b, or 0 for a two-sided test
    design: str = CONTEXT_DESIGN
    accusing: Sequence[int] = ()  # the signs of a - b that indicate fitting, given a control
    stated: bool = True
    held_out: bool = False  # whether the control is a random split of the same corpus
    bound: float | None = None  # replaces 0 as the limit of a - b, in the metric's display unit
    is_inclusive: bool = False  # whether a - b may equal `bound`

    @property
    def is_cross_corpus(self) -> bool:
        return len({group.corpus for group in self.groups}) > 1

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(group.model for group in self.groups if group.model))

    def get_conditions(self, corpus: str) -> tuple[str, ...]:
        """Return the sorted conditions that are compared within `corpus`, or () for only one."""
        conditions = {group.condition for group in self.groups if group.corpus == corpus}
        return tuple(sorted(conditions)) if len(conditions) > 1 else ()

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        groups = tuple(ComparisonGroup(*group) for group in fields["groups"])
        return cls(**fields)._replace(groups=groups)
