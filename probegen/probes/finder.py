"""Target search with all probes of a run."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter

from probegen.core.transcript import AnnotatedTranscript, Span, Target
from probegen.io.predictions.review import ClipKey
from probegen.probes.base import Probe, SearchContext
from probegen.text.tokens import Tokens


class TargetFinder:
    def __init__(
        self,
        probes: Iterable[Probe],
        references: Mapping[ClipKey, str],
        language: str,
        seed: int = 0,
    ) -> None:
        probes = sorted(probes, key=lambda probe: probe.search_order)
        finders_with_notes = [probe.build_finder(references, language) for probe in probes]
        self._finders = [finder for finder, _ in finders_with_notes]
        self._replaced_probes = {p.name: p.replaced_probes for p in probes if p.replaced_probes}
        self._seed = seed
        self.notes = [note for _, notes in finders_with_notes for note in notes]

    def add_targets(
        self,
        clip_id: str,
        script: AnnotatedTranscript,
        corpus: str = "",
        existing_targets: Iterable[Target] = (),
    ) -> AnnotatedTranscript:
        """Return `script` with the targets of all probes and `existing_targets`."""
        tokens = Tokens(script.transcript, script.language)
        targets = list(existing_targets)
        for find_targets in self._finders:
            masked_spans = {target.span for target in targets if target.maskable}
            context = SearchContext(script, tokens, clip_id, self._seed, masked_spans, corpus)
            new_targets = find_targets(context)
            targets += [t for t in new_targets if not (t.maskable and t.span in masked_spans)]
        for overriding in [target for target in targets if target.probe in self._replaced_probes]:
            names, span = self._replaced_probes[overriding.probe], overriding.span
            targets = [t for t in targets if t.probe not in names or not t.span.overlaps(span)]
        # A corrected span has two readings, so only its reference error can be a target.
        known_targets, corrected_spans = set(script.targets), [c.span for c in script.corrections]
        valid_targets = tuple(
            target
            for target in targets
            if target in known_targets or not _overlaps_any(target.span, corrected_spans)
        )
        return replace(script, targets=valid_targets)


def _overlaps_any(span: Span, disjoint_spans: Sequence[Span]) -> bool:
    """Return whether `span` overlaps one of the sorted `disjoint_spans`."""
    index = bisect_right(disjoint_spans, span.start, key=attrgetter("end"))
    return index < len(disjoint_spans) and span.overlaps(disjoint_spans[index])
