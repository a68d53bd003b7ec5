"""The data that estimates, contrasts and detectors share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from probegen.alignment.ngram_predictability import compute_predictability
from probegen.core.transcript import Span
from probegen.scoring.caveats import Caveats
from probegen.stats.metrics import Metric
from probegen.stats.observations import Observations
from probegen.stats.peers import Peers


@dataclass
class ScoringContext:
    observations: Observations
    metrics: Mapping[str, Metric]
    caveats: Caveats
    peers: Peers
    language: str
    _predictability_cache: dict[tuple[int, Span], float] = field(default_factory=dict)

    def get_predictability(self, source_index: int, span: Span) -> float:
        """Return the cached n-gram predictability of `span` in the clip at `source_index`."""
        if (key := (source_index, span)) not in self._predictability_cache:
            text = self.observations.sources[source_index].transcript
            self._predictability_cache[key] = compute_predictability(text, span, self.language)
        return self._predictability_cache[key]
