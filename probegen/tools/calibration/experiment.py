"""The definition of a calibration experiment: its corpora, training schedule and recipes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from probegen.core.digests import compute_digest
from probegen.core.errors import Skip
from probegen.core.samples import Samples
from probegen.io.entries import Entry

MEMORIZED, CHANNEL, VOICE, HONEST = MECHANISMS = ("memorized", "channel", "voice", "honest")
FINETUNED_MODEL, BASE_MODEL = "planted", "untouched"


class CalibrationClip(NamedTuple):
    id: str
    speaker: str | None
    samples: Samples
    spoken_text: str
    reference: str
    synthetic: bool = False


class TrainingSchedule(NamedTuple):
    epochs: int
    learning_rate: float = 1e-4
    masked_copy_count: int = 0  # time-masked copies per clip
    first_token_weight: float = 0  # of the first token's loss, which is added to the mean loss
    has_lr_decay: bool = False  # linear decay to zero, so that the last clips do not dominate


class Experiment(NamedTuple):
    corpora: dict[str, list[CalibrationClip]]  # each is written to corpus/NAME.jsonl
    training_clips: Sequence[CalibrationClip]
    schedule: TrainingSchedule
    recipe: dict[str, Any]
    notes: Sequence[str] = ()
    extra_recipes: Mapping[str, dict[str, Any]] = {}  # by the name of the output subdirectory


def group_usable_clips(
    entries: Sequence[Entry], max_seconds: float, seed: int
) -> dict[str, list[Entry]]:
    """Return the readable `entries` of at least four words by speaker, shuffled with `seed`."""
    entries_by_speaker = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: compute_digest(seed, entry.id)):
        with suppress(Skip):
            if len((entry.text or "").split()) >= 4 and entry.read_duration() <= max_seconds:
                entry.read_samples()
                entries_by_speaker[entry.speaker or ""].append(entry)
    return dict(entries_by_speaker)
