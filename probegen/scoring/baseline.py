"""A baseline: finished results, against which further models are scored."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from probegen.core.digests import compute_digest
from probegen.core.errors import InputError
from probegen.scoring.detectors.results import TestResult
from probegen.scoring.detectors.watermark import MarkTestResult
from probegen.scoring.estimates import Estimate
from probegen.scoring.hypothesis_matrix import StoredHypotheses
from probegen.scoring.model_pairs import ModelComparison
from probegen.stats.observations import ArrayKey, Floats, Observations


class PeerState(NamedTuple):
    """What the tests need to know of the models of a run, besides the observations."""

    hypotheses: StoredHypotheses = StoredHypotheses()
    normalized_models: Mapping[str, Mapping[str, str]] = {}  # by dataset: model -> reason
    missing_corpora: Mapping[str, Sequence[str]] = {}  # by model


class Baseline(NamedTuple):
    state: PeerState = PeerState()
    arrays: Iterable[tuple[ArrayKey, Floats]] = ()  # of the observations
    case_digest: str = ""
    content_ids: Sequence[int] = ()  # by source clip; equal for repeats, and 0 if unknown
    metrics: Sequence[Estimate] = ()
    breakdown: Sequence[tuple[str, str, Estimate]] = ()
    comparisons: Sequence[ModelComparison] = ()
    evidence: Sequence[TestResult] = ()
    marks: Sequence[MarkTestResult] = ()

    def add_observations(self, observations: Observations) -> None:
        """Add the stored counts to `observations`, which has the new models' on the same cases."""
        if digest_cases(observations) != self.case_digest:
            raise InputError(
                "The targets differ from those that the baseline was scored on. A key, a file of "
                "spelling families or probegen itself has changed. Score the baseline again."
            )
        observations.add_arrays(self.arrays)
        pairs = zip(observations.sources, self.content_ids, strict=True)
        observations.sources = [source._replace(content=content) for source, content in pairs]


def digest_cases(observations: Observations) -> str:
    return compute_digest([getattr(case, "id", case) for case in observations.list_subjects()])


def list_content_ids(observations: Observations) -> list[int]:
    ids: dict[object, int] = {None: 0, 0: 0}
    return [ids.setdefault(source.content, len(ids)) for source in observations.sources]
