"""Peer baselines: statistics of the other models in a run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from probegen.core.thresholds import THRESHOLDS
from probegen.stats.observations import Floats, Integers, Mask

ModelFamily = tuple[str, ...]  # related models, which count as one peer
CLIP_START, CLIP_INTERIOR, CLIP_END = range(3)  # indexes into `omission_rates`


class ErrorSpans(NamedTuple):
    """The spans in which each model's hypothesis differs from the reference after normalization.

    The references of all source clips lie on one axis. A clip of n tokens takes 2n + 1 positions:
    its tokens, and the boundaries around them.
    """

    offsets: Integers  # the first position of each source clip, followed by the total length
    starts: Mapping[str, Integers]  # by model
    ends: Mapping[str, Integers]  # inclusive
    is_missing: Mapping[str, Mask]  # by model and source clip; an empty output is not missing
    # By model: the deletion rates at the start, in the interior and at the end of a clip.
    omission_rates: Mapping[str, Floats]


@dataclass
class Peers:
    families: Sequence[ModelFamily] = ()
    excluded: Collection[str] = ()  # flagged models and ensembles
    duplicates: Mapping[str, str] = field(default_factory=dict)  # model -> identical model
    error_spans: ErrorSpans | None = None

    @cached_property
    def family_by_model(self) -> dict[str, ModelFamily]:
        return {model: family for family in self.families for model in family}

    @cached_property
    def trusted(self) -> list[ModelFamily]:
        """The families without their excluded and duplicate members."""
        exclusions = {*self.excluded, *self.duplicates}
        families = (tuple(m for m in family if m not in exclusions) for family in self.families)
        return list(filter(None, families))

    def select(self, models: Collection[str]) -> Peers:
        """Return a copy without the models that are not in `models`."""
        families = (tuple(m for m in family if m in models) for family in self.families)
        duplicates = {m: first for m, first in self.duplicates.items() if {m, first} <= {*models}}
        return Peers(list(filter(None, families)), self.excluded, duplicates, self.error_spans)

    def get_peer_families(self, model: str) -> list[ModelFamily]:
        """Return the families that `model` is compared with."""
        model_family = self.family_by_model.get(model)
        return [peer for peer in self.trusted if self.family_by_model[peer[0]] != model_family]


def get_baseline_index(values: Sequence[float]) -> int:
    """Return the index of the element of `values` at `THRESHOLDS.peer_quantile`."""
    rank = round(THRESHOLDS.peer_quantile * (len(values) - 1))
    return int(np.argsort(values, kind="stable")[rank])


def get_baseline_value(values: Sequence[float]) -> float | None:
    return values[get_baseline_index(values)] if values else None


class PeerMeans:
    """Per-case means over model families, leaving out one model's family."""

    def __init__(self, values: Mapping[str, Floats], peers: Peers) -> None:
        """Average `values`, which are NaN where missing, within each trusted family of `peers`."""
        family_means = []
        self._mean_by_model: dict[str, Floats] = {}
        for family in peers.trusted:
            if rows := [values[model] for model in family if model in values]:
                mean = _compute_mean(np.nansum(rows, axis=0), np.isfinite(rows).sum(axis=0))
                family_means.append(mean)
                self._mean_by_model |= dict.fromkeys(peers.family_by_model[family[0]], mean)
        self._sum = np.nansum(family_means, axis=0)
        self._count = np.isfinite(family_means).sum(axis=0)

    def compute_peer_mean(self, model: str) -> Floats:
        mean = self._mean_by_model.get(model, np.nan)
        return _compute_mean(self._sum - np.nan_to_num(mean), self._count - np.isfinite(mean))


def _compute_mean(total: Floats, count: Floats) -> Floats:
    return np.where(count > 0, total / np.maximum(count, 1), np.nan)
