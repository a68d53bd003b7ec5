"""Selection of the speaker to clone, and of the prompt audio that the voice is cloned from."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from probegen.core.digests import compute_digest
from probegen.core.errors import InputError, Skip
from probegen.core.samples import Samples, to_samples
from probegen.io.entries import Entry, is_same_speaker, split_into_windows

_MAX_COMPARISON_SPEAKERS = 20


class VoicePrompt(NamedTuple):
    speaker: str
    clip_ids: list[str]
    audio: list[Samples]


class SpeakerIndex:
    """Entries by speaker, in a seeded order. A clip without a speaker id is indexed by clip id."""

    def __init__(self, entries: Sequence[Entry], seed: int) -> None:
        self.entries_by_speaker: dict[str, list[Entry]] = {}
        for entry in sorted(entries, key=lambda entry: compute_digest(seed, entry.id)):
            if not is_multi_speaker(entry.speaker):
                self.entries_by_speaker.setdefault(entry.speaker or entry.id, []).append(entry)
        self.names = sorted(self.entries_by_speaker, key=lambda name: compute_digest(seed, name))

    def build_prompt(self, speaker: str, seconds: float, excluded_clip_id: str = "") -> VoicePrompt:
        prompt, remaining_samples = VoicePrompt(speaker, [], []), to_samples(seconds)
        entries = (e for e in self.entries_by_speaker.get(speaker, []) if e.id != excluded_clip_id)
        for entry in chain.from_iterable(map(split_into_windows, entries)):
            with suppress(Skip):
                prompt.audio.append(entry.read_samples()[:remaining_samples])
                prompt.clip_ids.append(entry.id)
                remaining_samples -= len(prompt.audio[-1])
            if remaining_samples < to_samples(1):
                break
        return prompt

    @cached_property
    def _speakers_by_recording(self) -> dict[str, set[str]]:
        speakers = defaultdict(set)
        for name, entries in self.entries_by_speaker.items():
            for entry in entries:
                speakers[_digest_recording(entry)].add(name)
        return speakers

    def list_other_speakers(self, speaker: str | None, recording_digest: str) -> list[str]:
        """Return the speakers that differ from `speaker` and are absent from the recording."""
        excluded = self._speakers_by_recording.get(recording_digest, set())
        if excluded and not speaker:  # the clip is in this pool, which has no speaker ids
            return []
        return [n for n in self.names if n not in excluded and not is_same_speaker(n, speaker)]

    def list_comparison_speakers(self, speaker: str) -> list[str]:
        """Return speakers other than `speaker`. Clips without a speaker id may be the same one."""
        names = [n for n in self.names if self.entries_by_speaker[n][0].speaker and n != speaker]
        return names[:_MAX_COMPARISON_SPEAKERS]


def is_multi_speaker(speaker: str | None) -> bool:
    return "+" in (speaker or "")


def require_speaker_ids(speakers: Iterable[str | None], pool: Sequence[Entry], name: str) -> None:
    """Raise `InputError` unless all `speakers` and all entries of `pool` have a speaker id."""
    if not all(chain(speakers, (entry.speaker for entry in pool))):
        raise InputError(
            "A fresh voice must not be a speaker of the corpus, but some clips of the corpus or "
            f"of the pool '{name}' have no speaker id. Add a `speaker` column to both, or set "
            "`other_speakers: true` for the pool if they share no speaker."
        )


def exclude_corpus_speakers(
    corpus: Sequence[Entry], pool: Sequence[Entry], name: str
) -> list[Entry]:
    """Return `pool` without the speakers that occur in `corpus` or share a recording with it."""
    recordings = set(map(_digest_recording, corpus)) - {""}
    speakers = {entry.speaker for entry in corpus}
    speakers |= {entry.speaker for entry in pool if _digest_recording(entry) in recordings}
    recordings.add("")  # also excludes unreadable entries
    entries = [
        entry
        for entry in pool
        if _digest_recording(entry) not in recordings
        and not is_multi_speaker(entry.speaker)
        and not any(is_same_speaker(entry.speaker, speaker) for speaker in speakers)
    ]
    if not entries:
        raise InputError(f"The pool '{name}' has no speaker outside the corpus.")
    return entries


def _digest_recording(entry: Entry) -> str:
    """Return the digest of the recording of `entry`, or "" if it is unreadable."""
    with suppress(Skip):
        return entry.digest_recording()
    return ""
