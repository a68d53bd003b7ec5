"""The input of `compute_scores`."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from probegen.core.comparisons import Comparison
from probegen.core.transcript import CONFIRMED_BY_PERSON, ORIGINAL
from probegen.io.variants import Variant
from probegen.probes import Probe
from probegen.probes.reference_alternatives import ReferenceAlternatives
from probegen.scoring.baseline import Baseline
from probegen.scoring.caveats import Caveats
from probegen.scoring.hypothesis_matrix import HypothesisMatrix
from probegen.scoring.scorer import ModelOutputs


@dataclass
class ScoringInput:
    """The clips and predictions to score. A clip from a prediction file has a single variant."""

    iter_clips: Callable[[], Iterable[Sequence[Variant]]]  # yields the variants of each clip
    total: int  # the number of clips
    predictions: Mapping[str, ModelOutputs]
    language: str
    probes: Mapping[str, Probe] = field(default_factory=dict)
    conditions: Sequence[str] = (ORIGINAL,)
    comparisons: Sequence[Comparison] = ()
    caveats: Caveats = field(default_factory=Caveats)
    has_pooled_corpora: bool = False  # all corpora share one row per metric
    notes: list[str] = field(default_factory=list)
    controlled_comparisons: Sequence[Comparison] = ()  # tested by the detectors, even if unstated
    masked_condition: str = ""  # the least edited condition with silenced targets
    is_corrected: bool = False  # the reference errors were supplied, not selected by a panel
    hypothesis_matrix: HypothesisMatrix | None = None  # if already built
    reference_choices: Mapping[str, ReferenceAlternatives] = field(default_factory=dict)  # by id
    declared_families: Sequence[Sequence[str]] = ()
    held_out_keys: Collection[tuple[str, str]] = ()  # the corpus and id of each held-out clip
    missing_held_out_count: int = 0  # held-out clips that `iter_clips` does not yield
    published_mark_count: int = 0  # set if the clips may be a subset of the marked set
    baseline: Baseline | None = None
    name: str = "benchmark"  # of the dataset, if there is only one
    # The remaining fields apply to prediction files, in which each corpus is a dataset.
    dataset_languages: Mapping[str, str] = field(default_factory=dict)  # if there are several
    shared_keys: Collection[tuple[str, str]] = ()  # clips that a larger dataset contains too

    @property
    def models(self) -> list[str]:
        """The models with `predictions`, and those of the `baseline`."""
        stored_models = self.baseline.state.hypotheses.digests if self.baseline else ()
        return sorted([*stored_models, *self.predictions])

    @property
    def has_final_corrections(self) -> bool:
        """Whether the errors were supplied and confirmed. An unfinished review has candidates."""
        errors = (e for first, *_ in self.iter_clips() for e in first.script.reference_errors)
        return self.is_corrected and all(error.checked == CONFIRMED_BY_PERSON for error in errors)

    def iter_references(self, dataset: str = "") -> Iterator[str]:
        """Yield the references of `dataset`, or by default of all clips."""
        clips = (first for first, *_ in self.iter_clips() if dataset in ("", first.corpus))
        return (clip.script.get_reference() for clip in clips)
