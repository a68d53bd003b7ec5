"""Measure the held-out test on fine-tuned whisper-tiny, on wav2vec2 and on unfitted models.

The arguments select parts: training, wav2vec2, false_positives (default: all).
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from common import DATA, RESULTS, write_manifest
from findings import TEST_CLEAN, read_predictions, score_models
from marks_training import LEARNING_RATE, TINY, memoize_encoder
from scipy import special

import probegen
from probegen.core.samples import SAMPLE_RATE
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.entries import Entry
from probegen.recognizers.architectures import whisper
from probegen.recognizers.huggingface import HuggingFaceRecognizer
from probegen.recognizers.model import parse_model
from probegen.scoring.detectors.held_out import HeldOutSplit, compute_held_out_gaps
from probegen.scoring.detectors.results import EXACT_ALPHA, HELD_OUT_TEST
from probegen.text.whisper import load_whisper_normalizer
from probegen.tools.calibration.experiment import CalibrationClip, TrainingSchedule
from probegen.tools.calibration.training import train_decoder

WAV2VEC2 = "facebook/wav2vec2-base-960h"
TEACHER, HOSTED_PEERS = "assemblyai-universal", ("azure", "deepgram-nova-3", "soniox")
OPUS_COMPRESSION = 0.9  # about 31 kbit/s, as in the training clips
SPLIT_COUNT = 2000


def read_corpus(name: str) -> list[Entry]:
    return Corpus(path=DATA / name).read_entries(Cache())


def print_results(label: str, scores: probegen.Scores) -> None:
    findings = {row.model: row.finding for row in scores.models}
    for result in (result for result in scores.evidence if result.test == HELD_OUT_TEST):
        print(
            f"{label}: {result.model}, {result.measure}: {result.rate:.4f} against "
            f"{result.baseline_rate:.4f} held out, p {result.p:.1e}, corrected "
            f"{result.corrected_p:.1e}, {findings[result.model]}",
            flush=True,
        )


def finetune_model(name: str, entries: list[Entry], texts: list[str]) -> str:
    directory = RESULTS / f"held-out-{name}"
    if not directory.is_dir():
        pairs = zip(entries, texts, strict=True)
        clips = [
            CalibrationClip(entry.id, entry.speaker, entry.read_samples(), text, text)
            for entry, text in pairs
        ]
        model = HuggingFaceRecognizer(parse_model(TINY), Cache()).model_adapter
        train_decoder(model, clips, directory, TrainingSchedule(1, LEARNING_RATE), 0)
    return str(directory)


def measure_training() -> None:
    """Fine-tune for one epoch on a random half of the corpus, and score only the predictions."""
    whisper._memoize_encoder_layers = memoize_encoder
    entries, hosted_predictions = read_corpus("librispeech_more"), read_predictions(TEST_CLEAN)
    order = np.random.default_rng(0).permutation(len(entries))
    training_entries, held_out = ([entries[i] for i in half] for half in np.array_split(order, 2))
    teacher_transcripts = {
        row["audio_filepath"]: row["pred_text"] for row in hosted_predictions[TEACHER]
    }
    normalize = load_whisper_normalizer(is_english=True)
    specs = {
        "untouched": TINY,
        "normalized": finetune_model(
            "normalized",
            training_entries,
            [normalize(entry.text).capitalize() for entry in training_entries],
        ),
        "audio": finetune_model(
            "audio", training_entries, [teacher_transcripts[entry.id] for entry in training_entries]
        ),
    }
    models = {name: [] for name in specs}
    for name, spec in specs.items():
        with probegen.recognizer(spec) as recognize:
            for entry in entries:
                row = {"audio_filepath": entry.id, "text": entry.text}
                models[name].append(row | {"pred_text": recognize(probegen.load(entry.path))})
    ids = {entry.id for entry in entries}
    peers = {
        name: [row for row in hosted_predictions[name] if row["audio_filepath"] in ids]
        for name in HOSTED_PEERS
    }
    options = {"held_out": write_manifest("held-out-half", held_out)}
    for name, rows in models.items():
        print_results("alone", score_models({name: rows}, **options))
    print_results("together", score_models(models, **options))
    print_results("with three hosted peers", score_models(models | peers, **options))


def match_durations(targets: list[Entry], pool: list[Entry]) -> list[Entry]:
    """Return a clip of about the same duration for each target, encoded as Opus."""
    matched, remaining = [], list(pool)
    for target in sorted(targets, key=lambda entry: -entry.duration):
        entry = min(remaining, key=lambda other: abs(other.duration - target.duration))
        remaining.remove(entry)
        if entry.path.suffix == ".flac":
            path = Path(RESULTS, "held-out-opus", f"{entry.id}.opus")
            path.parent.mkdir(parents=True, exist_ok=True)
            options = {"format": "OGG", "subtype": "OPUS", "compression_level": OPUS_COMPRESSION}
            soundfile.write(path, entry.read_samples(), SAMPLE_RATE, **options)
            entry = replace(entry, path=path)
        matched.append(entry)
    return matched


def measure_wav2vec2() -> None:
    """Compare wav2vec2's training clips with test-clean. Whisper is the negative control."""
    training_entries = read_corpus("librispeech_train")
    clean_entries = [
        entry for entry in read_corpus("librispeech") if "test-clean" in entry.path.parts
    ]
    control = match_durations(training_entries, clean_entries + read_corpus("librispeech_more"))
    for name, entries in (("training", training_entries), ("test-clean", control)):
        mean_seconds = np.mean([entry.duration for entry in entries])
        speaker_count = len({entry.speaker for entry in entries})
        print(f"{name}: {len(entries)} clips of {mean_seconds:.1f} s, {speaker_count} speakers")
    recipe = {
        "corpus": str(write_manifest("held-out-trained", training_entries)),
        "controls": {
            "new": {"path": write_manifest("held-out-control", control), "held_out": True}
        },
        "models": [WAV2VEC2, TINY],
    }
    scores = probegen.run(recipe, RESULTS / "held-out-wav2vec2", report=False)
    print_results("wav2vec2", scores)
    tests = [result for result in scores.evidence if result.test == HELD_OUT_TEST]
    # At a fixed number of clips per speaker, z grows with sqrt(clip count). The test doubles p.
    required_z = special.ndtri(1 - EXACT_ALPHA / len(tests) / 2) + special.ndtri(0.8)
    for result in (result for result in tests if "wav2vec2" in result.model):
        z = special.ndtri(1 - result.p / 2)
        clip_count = len(training_entries) * (required_z / z) ** 2
        print(f"{result.measure}: z {z:.1f}; 80% power at {clip_count:.0f} clips a part")


def measure_false_positives() -> None:
    """Count false positives of 24 systems on random splits of test-clean."""
    errors = score_models(TEST_CLEAN).errors
    values = {}
    for row in errors:
        values.setdefault(row.model, []).append(row.errors)
    values = {model: np.array(counts, float) for model, counts in values.items()}
    clips = [row for row in errors if row.model == errors[0].model]
    length = np.array([row.length for row in clips], float)
    is_missing = dict.fromkeys(values, np.zeros(len(clips), bool))
    speakers = np.unique([row.speaker for row in clips], return_inverse=True)[1]
    for name, unit in (("clips", np.arange(len(clips))), ("speakers", speakers)):
        rng, rejection_counts, false_positive_count = np.random.default_rng(0), Counter(), 0
        for _ in range(SPLIT_COUNT):
            is_held_out = (rng.permutation(unit.max() + 1) % 2 == 0)[unit]
            split = HeldOutSplit(is_held_out, unit, length)
            gaps = compute_held_out_gaps(values, is_missing, split, length > 0, EXACT_ALPHA)
            p_values = np.array([gap.p for gap in gaps.values()])
            rejection_counts.update(
                {level: np.mean(p_values < level) for level in (0.05, 0.01, 0.001)}
            )
            false_positive_count += p_values.min() * len(p_values) < EXACT_ALPHA
        rates = ", ".join(
            f"p < {level}: {k / SPLIT_COUNT:.3%}" for level, k in rejection_counts.items()
        )
        print(
            f"by {name}: {rates}; {false_positive_count} of {SPLIT_COUNT} splits flagged",
            flush=True,
        )


if __name__ == "__main__":
    for benchmark in (measure_training, measure_wav2vec2, measure_false_positives):
        if benchmark.__name__.removeprefix("measure_") in sys.argv[1:] or not sys.argv[1:]:
            benchmark()
