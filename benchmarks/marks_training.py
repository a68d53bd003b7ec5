"""Measure the power and limits of marks with whisper-tiny fine-tuned on marked LibriSpeech.

python benchmarks/marks_training.py CASE...

A case is SEED:EPOCHS, or `normalized` or `audio` in place of the seed. The seed determines the key
and the training order. With 0 epochs the base model is used.
"""

import json
import sys
from functools import cache

import numpy as np
import torch
from common import DATA, RESULTS, read_jsonl, write_manifest, write_seeded_key

import probegen
from probegen.core.digests import compute_digest, digest_bytes
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.probes.watermark.bits import Watermarker
from probegen.recognizers.architectures import whisper
from probegen.recognizers.huggingface import HuggingFaceRecognizer
from probegen.recognizers.model import parse_model
from probegen.scoring.detectors.watermark import LIKELIHOOD_TEST, TEXT_TEST, compute_key_agreement
from probegen.stats.observations import CaseStatus
from probegen.text.whisper import load_whisper_normalizer
from probegen.tools.calibration.experiment import CalibrationClip, TrainingSchedule
from probegen.tools.calibration.training import train_decoder

TINY = "openai/whisper-tiny"
UNSEEN_CLIP_COUNT, LEARNING_RATE = 150, 1e-5
SUBSET_SIZES, SUBSET_COUNT = (30, 60, 120, 180), 400
_ENCODER_OUTPUTS = {}


def memoize_encoder(encoder) -> None:
    """Cache the outputs of `encoder` across models, which differ only in their decoders."""
    forward = encoder.forward

    def run_cached_forward(input_features, *args, **kwargs):
        key = digest_bytes(input_features.numpy().tobytes()), torch.is_autocast_enabled("cpu")
        if key not in _ENCODER_OUTPUTS:
            with torch.inference_mode(False), torch.no_grad():
                _ENCODER_OUTPUTS[key] = forward(input_features.clone(), *args, **kwargs)
        return type(_ENCODER_OUTPUTS[key])(
            last_hidden_state=_ENCODER_OUTPUTS[key].last_hidden_state
        )

    encoder.forward = run_cached_forward


@cache
def write_split_manifests():
    """Write the benchmark and unseen manifests. Unseen clips have no watermark site."""
    corpus_names = ("librispeech", "librispeech_more")
    entries = [
        entry for name in corpus_names for entry in Corpus(path=DATA / name).read_entries(Cache())
    ]
    entries = sorted(
        (entry for entry in entries if entry.duration <= 30),
        key=lambda entry: compute_digest(entry.id),
    )
    sites_by_clip = Watermarker({entry.id: entry.text for entry in entries}, "en").sites_by_clip
    unseen = [entry for entry in entries if entry.id not in sites_by_clip][:UNSEEN_CLIP_COUNT]
    benchmark = [entry for entry in entries if entry not in unseen]
    return write_manifest("marks-benchmark", benchmark), write_manifest("marks-unseen", unseen)


def finetune_model(marked_directory, name: str, epochs: int, seed: int) -> str:
    directory = RESULTS / f"marks-model-{name}-{epochs}"
    if not epochs or directory.is_dir():
        return str(directory) if epochs else TINY
    entries = Corpus(path=marked_directory).read_entries(Cache())
    texts = [entry.text.capitalize() for entry in entries]
    if name == "normalized":
        texts = [load_whisper_normalizer(is_english=True)(text).capitalize() for text in texts]
    if name == "audio":  # pseudo-labels from the base model
        model = probegen.recognizer(TINY)
        texts = [model(probegen.load(entry.path)) for entry in entries]
    clips = [
        CalibrationClip(entry.id, entry.speaker, entry.read_samples(), text, text)
        for entry, text in zip(entries, texts, strict=True)
    ]
    adapter = HuggingFaceRecognizer(parse_model(TINY), Cache()).model_adapter
    train_decoder(adapter, clips, directory, TrainingSchedule(epochs, LEARNING_RATE), seed)
    return str(directory)


def measure_power_by_size(scores: probegen.Scores, metric: str, test: str) -> dict[int, str]:
    """Return, per subset size, the median z of random mark subsets and the rate of p < 0.001."""
    rows = scores.observations.get_rows("model", "original", metric)
    rows = rows.select((rows.status == CaseStatus.SCORED) & (rows.n > 0))
    preferences = rows.k - 0.5 if test == TEXT_TEST else rows.k
    rng = np.random.default_rng(0)
    summaries = {}
    for size in SUBSET_SIZES:
        subsets = (rng.choice(len(preferences), size, replace=False) for _ in range(SUBSET_COUNT))
        results = [compute_key_agreement(rows.subject[s], preferences[s], test) for s in subsets]
        median_z = np.median([result.z for result in results])
        power = np.mean([result.p < 0.001 for result in results])
        summaries[size] = f"{median_z:.1f} ({power:.0%})"
    return summaries


def measure_marks(name: str, epochs: int) -> None:
    seed = int(name) if name.isdecimal() else 0
    benchmark, unseen = write_split_manifests()
    marked_directory, key = RESULTS / f"marks-set-{seed}", write_seeded_key(seed)
    mark_count = probegen.mark(benchmark, key, marked_directory).mark_count
    models = [{"model": finetune_model(marked_directory, name, epochs, seed), "name": "model"}]
    output_directory = RESULTS / f"marks-{name}-{epochs}"
    recipe = {
        "corpus": str(marked_directory),
        "probes": [{"marks": {"key": str(key)}}],
        "models": models,
    }
    scores = probegen.run(recipe | {"likelihood": True}, output_directory / "probed", report=False)
    unseen_scores = probegen.run(
        {"corpus": str(unseen), "models": models}, output_directory / "unseen", report=False
    )
    unseen_wer = unseen_scores.models[0].wer
    print(f"{name}, {epochs} epochs, {mark_count} marks: unseen WER {unseen_wer:.2%}")
    for row, metric in zip(scores.marks, ("mark_agreement", "mark_preference"), strict=True):
        assert row.test in (TEXT_TEST, LIKELIHOOD_TEST)
        print(f"  {row.test}: {row.agreed} of {row.marks}, z {row.z:.1f}, p {row.p:.1e}")
        print(f"    by the number of marks: {measure_power_by_size(scores, metric, row.test)}")
    # Score the predictions alone, against copies marked with the training key and with other keys.
    ids = {
        row["id"]: row["source_id"]
        for row in read_jsonl(output_directory / "probed/manifest.jsonl")
    }
    rows = read_jsonl(output_directory / "probed/predictions/model.jsonl")
    lines = (
        json.dumps({"id": ids[row["id"]], "pred_text": row["pred_text"]}) + "\n" for row in rows
    )
    (output_directory / "model.jsonl").write_text("".join(lines))
    for key_seed in (seed, *{0, 1, 2} - {seed}):
        key = write_seeded_key(key_seed)
        marked_set = probegen.mark(benchmark, key, RESULTS / f"marks-set-{key_seed}")
        options = {"key": key, "references": marked_set.directory / "manifest.jsonl"}
        [row] = probegen.score(
            output_directory / "model.jsonl", output_directory / f"key-{key_seed}", **options
        ).models
        print(f"  text alone, key {key_seed}: {row.finding} ({row.evidence}), p {row.p:.1e}")


if __name__ == "__main__":
    whisper._memoize_encoder_layers = memoize_encoder
    for case in sys.argv[1:]:
        name, _, epochs = case.partition(":")
        measure_marks(name, int(epochs))
