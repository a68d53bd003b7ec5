"""The corpus and model files that an experiment writes into its result directory."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from probegen.core.digests import compute_digest, digest_bytes
from probegen.core.errors import format_count
from probegen.core.samples import to_seconds
from probegen.io.atomic import to_safe_filename
from probegen.io.audio.files import encode_flac
from probegen.io.tables import encode_jsonl
from probegen.recognizers.huggingface import HuggingFaceRecognizer
from probegen.tools.calibration.experiment import FINETUNED_MODEL, CalibrationClip, TrainingSchedule

log = logging.getLogger("probegen")

CORRECTIONS_FILE = "corpus/corrected.jsonl"  # the corrections of all corpora
SUBDIRECTORIES = ("corpus/", f"{FINETUNED_MODEL}/")


def build_corpus_files(corpora: Mapping[str, Sequence[CalibrationClip]]) -> dict[str, bytes]:
    """Return the audio, the manifests and the corrections of `corpora`, by relative path."""
    files, all_corrections = {}, dict[str, object]()
    for name, clips in corpora.items():
        rows, corrections = [], {}
        for clip in clips:
            audio_name = f"audio/{to_safe_filename(clip.id)}.flac"
            files[f"corpus/{audio_name}"] = encode_flac(clip.samples)
            row: dict[str, object] = {"id": clip.id, "audio_filepath": audio_name}
            row |= {"duration": to_seconds(len(clip.samples)), "text": clip.reference}
            rows.append(row | {"speaker": clip.speaker, "synthetic": clip.synthetic})
            if clip.spoken_text != clip.reference:
                corrections[clip.id] = {"id": clip.id, "text": clip.spoken_text}
        files[f"corpus/{name}.jsonl"] = encode_jsonl(rows)
        if corrections:
            files[get_corrections_path(name)] = encode_jsonl(corrections.values())
        all_corrections |= corrections
    return files | {CORRECTIONS_FILE: encode_jsonl(all_corrections.values())}


def get_corrections_path(corpus_name: str) -> str:
    return f"corpus/{corpus_name}-corrected.jsonl"


def build_model_files(
    recognizer: HuggingFaceRecognizer,
    clips: Sequence[CalibrationClip],
    schedule: TrainingSchedule,
    seed: int,
) -> dict[str, bytes]:
    """Return the checkpoint files of `recognizer` after training on `clips`. They are cached."""
    examples = [(digest_bytes(clip.samples.tobytes()), clip.reference) for clip in clips]
    cache_key = compute_digest(2, recognizer.describe(), examples, schedule, seed)

    def train_model() -> dict[str, bytes]:
        from probegen.tools.calibration.training import train_decoder

        epochs = format_count(schedule.epochs, "epoch")
        log.info(f"Training a copy on {len(clips)} clips for {epochs}.")
        whisper: Any = recognizer.model_adapter
        recognizer.close()  # so that it never uses the weights that training modifies
        with tempfile.TemporaryDirectory() as temp_directory:
            train_decoder(whisper, clips, Path(temp_directory), schedule, seed)
            return {path.name: path.read_bytes() for path in Path(temp_directory).iterdir()}

    files = recognizer.cache.get_or_compute_files("planted", cache_key, train_model)
    return {f"{FINETUNED_MODEL}/{name}": content for name, content in files.items()}
