"""The observation table from which all metrics are computed, with weighting and pairing."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial, reduce
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from probegen.core.thresholds import THRESHOLDS
from probegen.io.speakers import get_speaker_key

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

# The conditions that are scored on their common words. If empty, all of a variant's words count.
ScoringBasis = tuple[str, ...]
type ArrayKey = tuple[str, str, str, ScoringBasis]  # a model or else a metric, and the condition


class CaseStatus:
    SCORED = 0
    MISSING = 1  # no output: counted as empty in a rate, and excluded from contrasts
    UNSCORED = 2  # no verdict is possible: excluded from all statistics


# Metric, k, n and status. An unscored case has k = 0, and the same n as if it were scored.
MetricCount = tuple[str, float, float, int]


class SourceClip(NamedTuple):
    """A corpus clip from which variants were built."""

    id: str
    speaker: str | None = None
    corpus: str = ""  # empty for the main corpus
    metadata: Mapping[str, str] = {}
    transcript: str = ""  # the text that the targets' spans index
    content: Hashable = None  # equal for duplicate clips; None if unknown


class ObservationRows(NamedTuple):
    """The observations of one model, condition and metric, as parallel arrays."""

    case: Integers  # a target, or a variant of a clip. This is the key for pairing conditions
    unit: Integers  # the weighting unit: a target or a clip
    source: Integers
    cluster: Integers
    subject: NDArray[Any]  # the case's `Target`, or its variant's id
    k: Floats
    n: Floats
    status: Floats

    def select(self, selection: Mask | Integers) -> ObservationRows:
        is_all = selection.dtype == bool and selection.all()
        return self if is_all else ObservationRows._make(column[selection] for column in self)

    def apply_weights(self) -> ObservationRows:
        """Drop unscored rows, and scale each clip's variants so that n sums to their mean n."""
        rows = self.select(self.status != CaseStatus.UNSCORED)
        if (np.diff(rows.unit) != 0).all():
            return rows  # each clip has one variant
        _, unit, row_counts = np.unique(rows.unit, return_inverse=True, return_counts=True)
        total = np.bincount(unit, rows.n, len(row_counts))
        weight = np.where(total, np.ceil(total / row_counts) / np.maximum(total, 1), 1 / row_counts)
        return rows._replace(k=rows.k * weight[unit], n=rows.n * weight[unit])

    def split(self, group_of_source: Integers) -> dict[int, ObservationRows]:
        groups = group_of_source[self.source]
        if len(groups) and not np.ptp(groups):
            return {int(groups[0]): self}
        order = np.argsort(groups, kind="stable")
        group_ids, starts = np.unique(groups[order], return_index=True)
        parts = map(self.select, np.split(order, starts[1:]))
        return dict(zip(group_ids.tolist(), parts, strict=False))


def find_paired_cases(
    sides: Sequence[ObservationRows], corpora: Sequence[str], usable: Sequence[Mask]
) -> list[Mask]:
    """Return a mask for each of `sides`: the cases that are `usable` on all sides of its corpus."""
    cases = defaultdict(list)
    for side, corpus, mask in zip(sides, corpora, usable, strict=True):
        cases[corpus].append(side.case[mask])
    shared = {corpus: reduce(np.intersect1d, arrays) for corpus, arrays in cases.items()}
    return [np.isin(side.case, shared[name]) for side, name in zip(sides, corpora, strict=True)]


class Observations:
    """The observation table. Models with equal counts on a case share one entry to save memory."""

    def __init__(self) -> None:
        self.sources: list[SourceClip] = []
        self._cases: list[tuple[int, int, object]] = []  # unit, source and subject
        # By model, condition and basis: a flat list of (entry id, case) pairs.
        self._entries = defaultdict[tuple[str, str, ScoringBasis], list[int]](list)
        # By condition and basis, then by metric: a flat list of (entry id, k, n, status).
        self._counts = defaultdict[tuple[str, ScoringBasis], Any](partial(defaultdict, list))
        self._entry_count = 0
        self.unfiltered = self  # the table that `select_sources` was called on
        self._source_indices: Integers | None = None  # by unfiltered source; -1 if not selected

    def add_case(self, subject: object, *, is_target: bool) -> int:
        """Add a case for `subject` to the last item of `sources`, and return its index."""
        source, case = len(self.sources) - 1, len(self._cases)
        self._cases.append((case if is_target else -1 - source, source, subject))
        return case

    def add(
        self,
        models: Iterable[str],
        condition: str,
        basis: ScoringBasis,
        case: int,
        metric_counts: Iterable[MetricCount],
    ) -> None:
        self._entry_count += 1
        counts, entry = self._counts[condition, basis], (self._entry_count, case)
        for model in models:
            self._entries[model, condition, basis] += entry
        for metric, k, n, status in metric_counts:
            counts[metric] += (self._entry_count, k, n, status)

    def select_sources(self, is_selected: Mask) -> Observations:
        """Return a read-only view with only the selected `sources`. Cases keep their indices."""
        if is_selected.all():
            return self
        view = Observations()
        view._cases, view._entries, view._counts = self._cases, self._entries, self._counts
        view.sources, view.unfiltered = list(compress(self.sources, is_selected)), self
        view._source_indices = np.where(is_selected, np.cumsum(is_selected) - 1, -1)
        return view

    def iter_arrays(self) -> Iterator[tuple[ArrayKey, Floats]]:
        """Yield the counts of all models, in the form that `add_arrays` accepts."""
        for key in sorted(self._entries):
            yield (key[0], "", *key[1:]), self._get_columns(self._entries, key, 2)
        for (condition, basis), counts in sorted(self._counts.items()):
            for metric in sorted(counts):
                yield ("", metric, condition, basis), self._get_columns(counts, metric, 4)

    def add_arrays(self, arrays: Iterable[tuple[ArrayKey, Floats]]) -> None:
        """Add the counts of other models on the same cases. This freezes the table."""
        offset = self._entry_count
        for (model, metric, condition, basis), stored_columns in arrays:
            lists: dict[Any, Any] = self._counts[condition, basis] if metric else self._entries
            key, columns = metric or (model, condition, basis), stored_columns.copy()
            columns[0] += offset
            lists[key] = np.hstack([self._get_columns(lists, key, len(columns)), columns])
            self._entry_count = max(self._entry_count, int(columns[0].max(initial=0)))

    @property
    def case_count(self) -> int:
        return len(self._cases)

    def list_subjects(self) -> list[object]:
        return [subject for *_, subject in self._cases]

    def list_runs(self) -> list[tuple[str, str]]:
        """Return the sorted (model, condition) pairs that have observations."""
        return sorted({(model, condition) for model, condition, _ in self._entries})

    def list_metrics(self, condition: str) -> list[str]:
        return sorted(self._counts.get((condition, ()), ()))

    def get_rows(
        self, model: str, condition: str, metric: str, basis: ScoringBasis = ()
    ) -> ObservationRows:
        """Return the observations of `model`, `condition` and `metric`. This freezes the table."""
        entry_ids, k, n, status = self._get_columns(self._counts[condition, basis], metric, 4)
        model_entry_ids, case = self._get_columns(self._entries, (model, condition, basis), 2)
        if self._source_indices is not None:
            start, end = np.searchsorted(case, self._case_range)  # rows are ordered by source
            model_entry_ids, case = model_entry_ids[start:end], case[start:end]
        index = np.searchsorted(entry_ids, model_entry_ids)
        units, sources, subjects = self._case_columns
        case, is_included = case.astype(np.int64), index < len(entry_ids)
        is_included[is_included] = entry_ids[index[is_included]] == model_entry_ids[is_included]
        is_included &= sources[case] >= 0
        index, case = index[is_included], case[is_included]
        unit, source, subject = units[case], sources[case], subjects[case]
        return ObservationRows(
            case, unit, source, self.clusters[source], subject, k[index], n[index], status[index]
        )

    @staticmethod
    def _get_columns(lists: dict[Any, Any], key: object, width: int) -> Any:
        """Return `lists[key]` as `width` columns. The first call converts the list in place."""
        if isinstance(lists.get(key), list):
            flat = np.frombuffer(array("d", lists[key]))  # several times faster than np.array
            lists[key] = flat.reshape(-1, width).T.copy()
        return lists.get(key, np.empty((width, 0)))

    @cached_property
    def _case_range(self) -> tuple[int, int]:
        """The start and end of the cases of `sources`."""
        cases = np.flatnonzero(self._case_columns[1] >= 0)
        return (int(cases[0]), int(cases[-1]) + 1) if len(cases) else (0, 0)

    @cached_property
    def _case_columns(self) -> list[NDArray[Any]]:
        if self._source_indices is not None:
            units, sources, subjects = self.unfiltered._case_columns
            return [units, self._source_indices[sources], subjects]
        dtypes = enumerate((np.int64, np.int64, object))
        return [np.fromiter((case[i] for case in self._cases), dtype) for i, dtype in dtypes]

    @cached_property
    def canonical_sources(self) -> Integers:
        """For each source clip, the index of the representative of its duplicates."""
        groups, canonical = defaultdict(list), np.arange(len(self.sources))
        for index, source in enumerate(self.sources):
            groups[source.content or index].append((not source.speaker, source.id, index))
        for group in (group for group in groups.values() if len(group) > 1):
            # Equal text from different speakers is distinct. Unlabelled clips join the first clip.
            by_speaker: dict[str | None, int] = {None: min(group)[-1]}
            for *_, index in sorted(group):
                canonical[index] = by_speaker.setdefault(self.sources[index].speaker, index)
        return canonical

    @cached_property
    def speaker_count(self) -> int:
        """The number of named speakers."""
        return len({get_speaker_key(source.speaker) for source in self.sources if source.speaker})

    @property
    def has_few_speakers(self) -> bool:
        """Whether there are several speakers, but too few to generalize to other speakers."""
        return self.speaker_count > 1 and len(np.unique(self.clusters)) < THRESHOLDS.min_cases

    @cached_property
    def clusters(self) -> Integers:
        """The cluster id of each source clip: by speaker, or by clip if speakers do not vary."""
        speakers = defaultdict(set)
        for source in self.sources:
            speakers[source.corpus].add(get_speaker_key(source.speaker or ""))
        names = [
            f"speaker {get_speaker_key(s.speaker)}"
            if s.speaker and len(speakers[s.corpus]) > 1
            else f"{s.corpus} {s.id}"
            for s in self.sources
        ]
        return np.unique(names, return_inverse=True)[1].astype(np.int64)[self.canonical_sources]

    @cached_property
    def model_clusters(self) -> Integers:
        """The cluster ids for paired comparisons of models.

        With few speakers each clip is a cluster, so results apply only to those speakers.
        """
        return self.canonical_sources if self.has_few_speakers else self.clusters
