"""The input and result types of the detectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from probegen.core.comparisons import Comparison
from probegen.core.thresholds import MAJORITY_SHARE
from probegen.core.transcript import ORIGINAL
from probegen.core.verdicts import UNSCORED
from probegen.scoring.context import ScoringContext
from probegen.scoring.control_checks import Confound, PeerGap
from probegen.stats.intervals import ALPHA
from probegen.stats.observations import CaseStatus, Integers, Mask, ObservationRows, Observations

# The values of the `evidence` column, in addition to the probe names `reference-error` and `marks`.
SPELLING_TEST, MASKED_TEST = "spelling", "masked"
EXACT_MATCH_TEST, HELD_OUT_TEST = "exact-match", "held-out"
# An exact test has no margin, so at 5% it would report one honest model in twenty as fitted.
EXACT_ALPHA = 0.001
_TESTS_PER_MODEL = 3  # assumed for the minimum detectable rate, before the test count is known


class Measure(StrEnum):
    """The quantity that a test measures."""

    CANDIDATE_ERRORS = auto()
    CONFIRMED_ERRORS = auto()
    HARD_CLIPS = auto()
    SILENCED_NUMBERS = auto()
    SILENCED_WORDS = auto()
    SPELLINGS = auto()
    MARKS_IN_TEXT = auto()
    MARKS_BY_LIKELIHOOD = auto()
    ERROR_RATE = auto()
    REFERENCE_LOSS = auto()
    CONTROL_GAP = auto()


_EXACT_MEASURES = (
    Measure.MARKS_IN_TEXT,
    Measure.MARKS_BY_LIKELIHOOD,
    Measure.ERROR_RATE,
    Measure.REFERENCE_LOSS,
)


class Limitation(StrEnum):
    """The reason why a test could not run, or why its result supports no finding."""

    FEW_PEERS = auto()
    VOTED = auto()
    NORMALIZED = auto()
    NO_CASES = auto()
    FIXED_SPELLING = auto()
    SHARED_GAP = auto()
    HARDER_CONTROL = auto()


class TestResult(NamedTuple):
    """A row of `evidence.csv`."""

    model: str
    test: str
    measure: Measure
    k: float = 0
    n: float = 0
    rate: float | None = None
    baseline_rate: float | None = None  # of the peers, the control or the held-out part
    bound: float | None = None  # the highest rate under the null hypothesis
    min_detectable_rate: float | None = None
    missing: int = 0  # cases without an output, which count against a positive finding
    p: float | None = None  # one-sided and uncorrected; None if the test did not run
    corrected_p: float | None = None
    limitation: Limitation | None = None
    metric: str = ""  # on which the control is compared
    subject: str = ""  # the key, or the group that must be higher for a positive finding
    control: str = ""  # the other group
    detail: str | Confound | PeerGap = ""  # `reporting.sentences.add_sentences` makes it a str
    dataset: str = ""  # empty for a test on all clips of the run

    @property
    def alpha(self) -> float:
        """The significance level for `corrected_p`."""
        return EXACT_ALPHA if self.measure in _EXACT_MEASURES else ALPHA

    @property
    def is_controlled(self) -> bool:
        """Whether the test uses a control or a key instead of the model's peers."""
        return self.measure in _EXACT_MEASURES or self.measure == Measure.CONTROL_GAP

    @property
    def is_informative(self) -> bool:
        """Whether the minimum detectable rate is at most `MAJORITY_SHARE`."""
        return self.min_detectable_rate is not None and self.min_detectable_rate <= MAJORITY_SHARE

    @property
    def is_significant(self) -> bool:
        return self.corrected_p is not None and self.corrected_p < self.alpha


@dataclass
class DetectorInput:
    context: ScoringContext
    models: Sequence[str]
    error_metric: str
    comparisons: Sequence[Comparison]
    masked_condition: str  # the least edited condition with silenced targets
    has_pooled_corpora: bool  # every corpus is a benchmark, and none is a control
    is_held_out: Sequence[bool]  # by source clip
    missing_held_out_count: int  # held-out clips that are not among the sources
    published_mark_count: int  # nonzero if the references may be a subset of the marked set
    tested_models: Sequence[str]  # the other `models` have stored results, and are only peers
    dataset: str = ""  # empty for all clips of the run
    dataset_count: int = 1

    def get_per_test_alpha(self, alpha: float = ALPHA) -> float:
        """Return the approximate uncorrected level that corresponds to the family-wise `alpha`."""
        distinct_count = len(set(self.models).difference(self.context.peers.duplicates))
        return alpha / (_TESTS_PER_MODEL * distinct_count * self.dataset_count)

    @cached_property
    def is_distinct(self) -> Mask:
        """A mask of the source clips that are not repeats of another clip."""
        canonical_sources = self.context.observations.canonical_sources
        return np.asarray(canonical_sources == np.arange(len(canonical_sources)))

    @cached_property
    def is_control(self) -> Mask:
        sources = self.context.observations.sources
        return np.array([bool(s.corpus) and not self.has_pooled_corpora for s in sources], bool)

    @cached_property
    def is_benchmark(self) -> Mask:
        """A mask of the distinct source clips that belong to no control corpus."""
        return self.is_distinct & ~self.is_control

    def get_cases(
        self, model: str, metric: str, condition: str = ORIGINAL, *, with_repeats: bool = False
    ) -> ObservationRows:
        """Return the benchmark cases of the target metric `metric` for `model`.

        A case without an output is included with k = 0 and the status `MISSING`, so that omitting
        predictions cannot raise a rate.
        """
        observations = self.context.observations
        rows = observations.get_rows(model, condition, metric)
        is_missing = np.isin(rows.case, find_missing_cases(observations, model, condition))
        rows = rows._replace(
            status=np.where(is_missing, CaseStatus.MISSING, rows.status),
            cluster=observations.model_clusters[rows.source],
        )
        is_counted = (rows.status != CaseStatus.UNSCORED) & (rows.n > 0)
        is_included = ~self.is_control if with_repeats else self.is_benchmark
        return rows.select(is_counted & is_included[rows.source])


def find_missing_cases(observations: Observations, model: str, condition: str) -> Integers:
    """Return the indices of the target cases for which `model` has no output in `condition`."""
    verdicts = observations.get_rows(model, condition, UNSCORED)
    return verdicts.select(verdicts.status == CaseStatus.MISSING).case
