"""Reading and building the rows of `manifest.jsonl`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from probegen.core.digests import compute_digest
from probegen.core.records import EditRecord, InferenceOptions
from probegen.core.transcript import ORIGINAL, AnnotatedTranscript
from probegen.io.atomic import to_safe_filename
from probegen.io.entries import Entry
from probegen.io.speakers import get_speaker_key


@dataclass(frozen=True, slots=True)
class Variant:
    """The fields of a manifest row that transcription and scoring use."""

    id: str
    source_id: str
    script: AnnotatedTranscript
    condition: str = ORIGINAL
    corpus: str = ""
    speaker: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    audio_filepath: str = ""
    duration: float = 0
    ask: InferenceOptions = field(default_factory=InferenceOptions)
    edits: Sequence[EditRecord] = ()

    @property
    def translations(self) -> dict[str, list[str]] | None:
        """The words that indicate each target in a translation, or None if none is requested."""
        return self.edits[-1]["words"] if "translate" in self.ask else None

    @property
    def is_revoiced(self) -> bool:
        return any("gate_wer" in record for record in self.edits)

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Self:
        fields = {name: row[name] for name in cls.__dataclass_fields__}
        fields["script"] = AnnotatedTranscript.from_json(row["script"])
        return cls(**fields)


def has_multiple_speakers(variants: Iterable[Variant]) -> bool:
    return len({get_speaker_key(variant.speaker) for variant in variants if variant.speaker}) > 1


def group_by_speaker(variants: Sequence[Variant], seed: int) -> list[list[Variant]]:
    """Group `variants` by speaker, or by clip if there are not several. `seed` sets the order."""
    has_speakers, groups = has_multiple_speakers(variants), defaultdict(list)
    for variant in variants:
        speaker = variant.speaker if has_speakers else None
        groups[get_speaker_key(speaker) if speaker else variant.source_id].append(variant)
    return [groups[name] for name in sorted(groups, key=lambda name: compute_digest(seed, name))]


def format_audio_path(source_id: str, audio_digest: str) -> str:
    return f"audio/{to_safe_filename(source_id)}.{audio_digest[:16]}.flac"


def build_manifest_row(
    entry: Entry, corpus: str, condition: str, audio_digest: str, fields: dict[str, Any]
) -> dict[str, Any]:
    """Return a variant's row. Its id depends on `audio_digest`, to reject stale predictions."""
    target_label = ""
    if focus := fields["script"]["focus"]:
        start, end = focus["place"]
        probe_label = f"{focus['probe']}{focus.get('kind', '')}".replace("masked-", "")
        target_label = f"{probe_label}-{start}-{end}"
    request_digest = compute_digest(audio_digest, fields["ask"])[:8]
    id_parts = filter(None, [corpus, entry.id, condition, target_label, request_digest])
    return {
        "id": "_".join("~".join(id_parts).split()),
        "audio_filepath": format_audio_path(entry.id, audio_digest),
        "source_id": entry.id,
        "speaker": entry.speaker,
        "condition": condition,
        "corpus": corpus,
        **fields,
        "synthetic": fields["synthetic"] or entry.is_synthetic,
        "metadata": entry.metadata,
    }


def normalize_skip_reason(reason: str) -> str:
    """Replace the quoted words, paths and numbers in `reason`, so that reasons can be grouped."""
    return re.sub(r"'[^']*'|\S*[./\\]\S+|\d+", "…", reason)
