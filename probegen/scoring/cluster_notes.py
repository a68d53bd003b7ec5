"""The notes on repeated clips, and on the clusters from which intervals are computed."""

from collections.abc import Iterator

from probegen.core.errors import format_count
from probegen.stats.observations import Observations


def iter_cluster_notes(observations: Observations) -> Iterator[str]:
    sources, speaker_count = observations.sources, observations.speaker_count
    if repeat_count := len(sources) - len(set(observations.canonical_sources.tolist())):
        yield (
            f"{format_count(repeat_count, 'clip')} repeated another: the same audio, or the same "
            "reference, duration and outputs. Such clips count once in the findings."
        )
    if observations.has_few_speakers:
        yield (
            f"There are only {speaker_count} speakers, so the ranking and any `suspect` finding "
            "hold for these speakers, and may not for others."
        )
    if speaker_count == 0:
        yield (
            "Intervals are 95%, clustered by clip. With no speakers named, they may be too narrow."
        )
    elif speaker_count == 1:
        yield "Intervals are 95%. There is one speaker, so they hold for that speaker alone."
    else:
        clusters = str(speaker_count)
        if unnamed_count := sum(source.speaker is None for source in sources):
            clusters += f", and each of {format_count(unnamed_count, 'clip')} that name none"
        yield f"Intervals are 95%, clustered by speaker ({clusters})."
