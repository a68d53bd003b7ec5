"""Selection of the ablation cases, one target per clip, and their search/held-out split."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from probegen.clip import Clip
from probegen.core.digests import compute_digest
from probegen.core.errors import InputError, Skip, format_count
from probegen.core.sequences import interleave_groups
from probegen.core.transcript import ORIGINAL, REFERENCE_ERROR, Target
from probegen.core.verdicts import BENCHMARK
from probegen.edits.resources import Resources
from probegen.io.audio.files import decode_audio
from probegen.io.entries import Entry
from probegen.io.results import VERDICTS_FILE, ResultDirectory
from probegen.io.tables import read_rows
from probegen.io.variants import Variant, group_by_speaker, has_multiple_speakers
from probegen.probes import Probe
from probegen.text.audibility import PLAIN, grade_reference_error
from probegen.tools.ablation.trials import AblationCase

_MIN_SPEAKERS = 4
_MIN_PLAIN_ERROR_CLIPS = 20

type _TargetKeys = set[tuple[str, str]]  # pairs of clip id and target id


class CaseSplit(NamedTuple):
    search_cases: list[AblationCase]
    held_out_cases: list[AblationCase]
    probe: str
    is_by_speaker: bool  # otherwise the split is by clip

    @property
    def sentence_template(self) -> str:
        if self.search_cases[0].target.maskable:
            return "writes {} of the silenced targets"
        if self.probe == REFERENCE_ERROR:
            return "copies {} of the reference errors"
        return "follows the reference at {} of the targets"


def split_cases(
    directory: ResultDirectory,
    model: str,
    probes: Mapping[str, Probe],
    resources: Resources,
    entries_by_id: Mapping[str, Entry],
) -> CaseSplit:
    """Split the cases in `directory` into a search half and a held-out half.

    The search half starts with the cases in which `model` has a `benchmark` verdict. The held-out
    half ignores the verdicts, since regression to the mean would make any edit appear effective.
    `entries_by_id` identifies each clip's recording, by which alignment files are looked up.
    """
    seed = resources.seed
    originals = [v for v in directory.iter_variants() if v.condition == ORIGINAL and not v.corpus]
    variants = [variant for variant in originals if variant.script.targets]
    variants.sort(key=lambda variant: compute_digest(seed, variant.id))
    speakers = list(enumerate(group_by_speaker(variants, seed)))
    is_by_speaker = has_multiple_speakers(variants)
    if len(speakers) < _MIN_SPEAKERS:
        count = format_count(len(speakers), "speaker" if is_by_speaker else "clip")
        raise InputError(
            f"{directory.path} has targets from only {count}: expected at least {_MIN_SPEAKERS}, "
            "and preferably 20, to split into a search half and a held-out half."
        )
    search_speakers, held_out_speakers = speakers[1::2], speakers[::2]
    search_clip_ids = {variant.source_id for _, group in search_speakers for variant in group}
    reproduced = _read_reproduced_targets(directory, model, search_clip_ids)
    probe = _select_probe(variants, reproduced, model)
    targets_by_variant = _select_targets(variants, probe, model)

    def load_clip(variant: Variant) -> Clip:
        samples = decode_audio(directory.get_audio_path(variant.audio_filepath).read_bytes())
        clip = Clip(variant.source_id, samples, variant.script, None, variant.speaker)
        clip = replace(clip, original_samples=samples, resources=resources, probes=dict(probes))
        if entry := entries_by_id.get(variant.source_id):
            clip = replace(clip, file_position=entry.file_position)
            with suppress(Skip):
                clip = replace(clip, recording_digest=entry.digest_recording())
        return clip

    def iter_cases(half: list[tuple[int, list[Variant]]]) -> Iterator[AblationCase]:
        groups = ([(index, v) for v in group if targets_by_variant[v.id]] for index, group in half)
        for speaker_index, variant in interleave_groups(groups):
            clip_id, targets = variant.source_id, targets_by_variant[variant.id]
            candidates = [t for t in targets if (clip_id, t.id) in reproduced] or targets
            target = min(candidates, key=lambda candidate: compute_digest(seed, candidate.id))
            yield AblationCase(clip_id, target, speaker_index, cache(partial(load_clip, variant)))

    search_cases = list(iter_cases(search_speakers))
    search_cases.sort(key=lambda case: (case.clip_id, case.target.id) not in reproduced)
    held_out_cases = list(iter_cases(held_out_speakers))
    if not (search_cases and held_out_cases):
        raise InputError(f"{directory.path}: expected {probe} targets in both speaker halves.")
    return CaseSplit(search_cases, held_out_cases, probe, is_by_speaker)


def _read_reproduced_targets(
    directory: ResultDirectory, model: str, clip_ids: set[str]
) -> _TargetKeys:
    """Return the targets in `clip_ids` for which `model` has a stored `benchmark` verdict."""
    if not directory.is_managed(VERDICTS_FILE):
        return set()
    return {
        (row["source_id"], row["target"])
        for row in (row.cells for row in read_rows(directory.get_path(VERDICTS_FILE)))
        if (row["model"], row["verdict"]) == (model, BENCHMARK) and row["source_id"] in clip_ids
        if not row.get("corpus") and (row["condition"] == ORIGINAL or not row["faithful"])
    }


def _select_probe(variants: list[Variant], reproduced: _TargetKeys, model: str) -> str:
    """Return the probe with the most `reproduced` targets.

    Spelling targets are used only if there are no others, since half of them match by chance.
    """
    targets = [(v.source_id, t) for v in variants for t in v.script.targets if t.applies_to(model)]
    audible_targets = [(clip_id, t) for clip_id, t in targets if t.can_differ_audibly]
    counts = Counter[str]()
    for clip_id, target in audible_targets or targets:
        counts[target.probe] += (clip_id, target.id) in reproduced
    if not counts:
        raise InputError(f"The probe set has no target that applies to model {model}.")
    return max(sorted(counts, reverse=True), key=counts.__getitem__)


def _select_targets(variants: list[Variant], probe: str, model: str) -> dict[str, list[Target]]:
    """Return the targets of `probe` by variant id.

    Plain reference errors are preferred, since an edit can make any model misrecognize the others.
    """
    all_targets, plain_targets = {}, {}
    for variant in variants:
        targets = [t for t in variant.script.targets if t.probe == probe and not t.only_for]
        all_targets[variant.id] = targets = [t for t in targets if t.applies_to(model)]
        if probe == REFERENCE_ERROR:
            plain_targets[variant.id] = [
                t for t in targets if grade_reference_error(variant.script, t).name == PLAIN
            ]
    plain_clip_count = sum(map(bool, plain_targets.values()))
    return plain_targets if plain_clip_count >= _MIN_PLAIN_ERROR_CLIPS else all_targets
