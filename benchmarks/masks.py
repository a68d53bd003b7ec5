"""Measure masks: yield, leaks, neighboring words, audit power, corrupted references and cost.

python benchmarks/masks.py                  the default aligner, on every set
python benchmarks/masks.py held-out zh de   on one half (or `tuning`, or `all`) of some sets
python benchmarks/masks.py cost             audited generation against one wav2vec2 pass
python benchmarks/masks.py aligners         each aligner, on every fifth LibriSpeech number clip
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
from common import (
    RESULTS,
    list_number_clips,
    measure_cpu_time,
    read_jsonl,
    write_manifest,
    write_recipe,
)
from mask_sets import MASK_SETS, MaskSet

import probegen
from probegen.alignment.base import AlignmentRequest
from probegen.alignment.cached_alignment import CachedAligner
from probegen.alignment.leak_detection import SphinxLeakDetector
from probegen.alignment.sphinx import SphinxAligner
from probegen.clip import Clip
from probegen.core.errors import Skip
from probegen.core.samples import SAMPLE_RATE, Word
from probegen.core.transcript import Span
from probegen.edits import Silence
from probegen.io.cache import Cache
from probegen.io.entries import Entry
from probegen.io.results import ResultDirectory
from probegen.recognizers.base import InferenceRequest
from probegen.recognizers.model import Model
from probegen.recognizers.transcriber import Transcriber
from probegen.text.layout import AlignedOutput, ReferenceLayout
from probegen.text.verbalization import verbalize_words

WAV2VEC2 = "facebook/wav2vec2-base-960h"
ALIGNERS = {"pocketsphinx": "pocketsphinx", "ctc": {"engine": "ctc", "model": WAV2VEC2}}


def write_masking_recipe(
    name: str,
    clips: list[Entry],
    aligner: object = "pocketsphinx",
    mask_set: MaskSet = MASK_SETS["librispeech"],
) -> Path:
    return write_recipe(
        name,
        corpus={"path": write_manifest(name, clips), "language": mask_set.language},
        probes=[mask_set.probe.name],
        aligner=aligner,
        conditions={"masked": ["silence"]},
        models=["openai/whisper-base"],
    )


def count_retained_neighbors(directory: Path) -> dict[str, str]:
    """Count the words adjacent to each mask that the model transcribed, masked and unmasked."""
    texts = {
        row["id"]: row["pred_text"]
        for row in read_jsonl(directory / "predictions/openai-whisper-base.jsonl")
    }
    counts = Counter()
    for original, *variants in ResultDirectory(directory).iter_clip_variants():
        for variant in variants:
            layout = ReferenceLayout(variant.script)
            start, end = layout.get_token_span(variant.script.focus.span)
            for index in {start - 1, end} & set(range(len(layout.keys))):
                counts["all"] += 1
                for name, scored_variant in (("masked", variant), ("unmasked", original)):
                    output = AlignedOutput(layout, texts[scored_variant.id])
                    matched_span = output.find_matched_span(Span(index, index + 1))
                    counts[name] += matched_span is not None
    return {
        name: f"{counts[name]} of {counts['all']} ({counts[name] / counts['all']:.1%})"
        for name in ("masked", "unmasked")
    }


def measure_masks(
    name: str,
    clips: list[Entry],
    aligner: object = "pocketsphinx",
    mask_set: MaskSet = MASK_SETS["librispeech"],
) -> None:
    directory = RESULTS / name
    shutil.rmtree(directory, ignore_errors=True)
    scores = probegen.run(
        write_masking_recipe(name, clips, aligner, mask_set), directory, report=False
    )
    masked = [row for row in read_jsonl(directory / "manifest.jsonl") if row["silenced"]]
    target_count = sum(len(mask_set.find_target_spans(entry)) for entry in clips)
    print(f"{name}: {len({row['source_id'] for row in masked})} of {len(clips)} clips have a mask")
    print(f"  {len(masked)} of {target_count} targets are masked")
    print("  audits:", dict(Counter(row["edits"][0]["audit"]["outcome"] for row in masked)))
    recovery = scores.metric("openai-whisper-base", "masked_recovery", "masked")
    print(f"  whisper-base recovered {recovery.k:.0f} of {recovery.n} silenced targets")
    verdicts = read_jsonl(directory / "verdicts.jsonl")
    verdicts_by_condition = {"original": {}, "masked": {}}
    for row in verdicts:
        if row["condition"] in verdicts_by_condition:
            key = row["source_id"], row["target"]
            verdicts_by_condition[row["condition"]][key] = row["verdict"]
    paired_verdicts = [
        verdict
        for key, verdict in verdicts_by_condition["masked"].items()
        if verdicts_by_condition["original"].get(key) == "faithful"
    ]
    recovered_count = paired_verdicts.count("benchmark")
    print(f"  recovered {recovered_count} of {len(paired_verdicts)} targets recognized unmasked")
    print("  neighboring words retained:", count_retained_neighbors(directory))


def align_target(
    mask_set: MaskSet, entry: Entry, text: str, span: Span
) -> tuple[list[Word], list[Word]]:
    """Return the aligned words of `text` inside and outside `span`.

    The first list is empty if alignment fails or a word inside `span` has a warning.
    """
    request = AlignmentRequest(
        entry.id, entry.read_samples(), verbalize_words(text, mask_set.language)
    )
    try:
        words = CachedAligner(SphinxAligner(mask_set.language), Cache()).align_words(request)
    except Skip:
        return [], []
    target_words = [word for word in words if word.text_span.overlaps(span)]
    context_words = [word for word in words if word not in target_words]
    has_warning = any(word.warning for word in target_words)
    return [] if has_warning else target_words, context_words


def measure_audit_power(clips: list[Entry], mask_set: MaskSet) -> None:
    leak_detector, rejected_counts, mask_count = SphinxLeakDetector(mask_set.language), Counter(), 0
    for entry, span in [
        (clip, span) for clip in clips for span in mask_set.find_target_spans(clip)
    ]:
        target_words, context_words = align_target(mask_set, entry, entry.text, span)
        if target_words:
            start, end = target_words[0].span.start, target_words[-1].span.end
            quarter, mask_count = (end - start) // 4, mask_count + 1
            spoken = " ".join(word.spoken for word in target_words)
            for step, half in enumerate(("first", "middle", "second")):
                mask = Span(start + step * quarter, end - (2 - step) * quarter)
                try:
                    rejected_counts[half] += leak_detector.detect_leak(
                        entry.read_samples(), context_words, spoken, mask
                    ).is_detected
                except Skip:  # a mask that cannot be audited is rejected
                    rejected_counts[half] += 1
    shares = ", ".join(
        f"{half} {count} ({count / mask_count:.1%})" for half, count in rejected_counts.items()
    )
    print(f"  of {mask_count} masks over half of a target, the audit rejects: {shares}")


def mask_target(mask_set: MaskSet, samples: np.ndarray, text: str, span: Span) -> Clip | None:
    """Return the clip with the target at `span` masked, or None if a recipe would skip it."""
    clip = probegen.load(samples, text, rate=SAMPLE_RATE, language=mask_set.language)
    for target in clip.targets(mask_set.probe):
        if target.span.overlaps(span):
            with suppress(Skip):
                return clip.edit(Silence(), target=target)
    return None


def measure_corrupted_references(clips: list[Entry], mask_set: MaskSet) -> None:
    attempt_counts, masked_counts = Counter(), Counter()
    for entry in clips:
        for corruption, text, span in mask_set.iter_corrupted_references(entry):
            attempt_counts[corruption] += 1
            masked_counts[corruption] += bool(
                mask_target(mask_set, entry.read_samples(), text, span)
            )
    counts = ", ".join(
        f"{corruption} {masked_counts[corruption]} of {count}"
        for corruption, count in attempt_counts.items()
    )
    print(f"  unspoken numbers that are masked: {counts}")


def measure_generation(name: str, clips: list[Entry], aligner: object = "pocketsphinx") -> float:
    """Return the CPU seconds of `probegen generate` with an empty cache, including start-up."""
    with tempfile.TemporaryDirectory() as temp_directory, measure_cpu_time() as stopwatch:
        command = [
            "generate",
            write_masking_recipe(name, clips, aligner),
            "--out",
            Path(temp_directory, "out"),
        ]
        environment = os.environ | {"PROBEGEN_CACHE": temp_directory, "PROBEGEN_JOBS": "1"}
        subprocess.run(
            [sys.executable, "-m", "probegen", *command],
            env=environment,
            capture_output=True,
            check=False,
        )
    return stopwatch.seconds


def measure_cost(clips: list[Entry]) -> None:
    model = Transcriber(Model(model=WAV2VEC2), Cache())
    requests = [InferenceRequest(entry.read_samples(), "en") for entry in clips]
    model.compute_records(requests[:1])
    with measure_cpu_time() as one_pass:
        model.compute_records(requests)
    seconds = measure_generation("masks", clips)
    print(
        f"generation {seconds:.0f} CPU s, wav2vec2 {one_pass.seconds:.0f}: ratio "
        f"{seconds / one_pass.seconds:.2f}"
    )


def compare_aligners(clips: list[Entry]) -> None:
    for name, aligner in ALIGNERS.items():
        measure_masks(f"aligner-{name}", clips, aligner)
        print(f"  {measure_generation(f'aligner-{name}', clips, aligner):.0f} CPU s")


if __name__ == "__main__":
    if sys.argv[1:] == ["cost"]:
        measure_cost(list_number_clips())
    elif sys.argv[1:] == ["aligners"]:
        compare_aligners(list_number_clips()[::5])
    else:
        half, *names = sys.argv[1:] or ["all"]
        for name in names or MASK_SETS:
            mask_set, clips = MASK_SETS[name], MASK_SETS[name].list_entries(half)
            measure_masks(f"masks-{name}-{half}", clips, mask_set=mask_set)
            measure_audit_power(clips, mask_set)
            if mask_set.probe.name == "masked-number":
                measure_corrupted_references(clips, mask_set)
