"""Saving variants and predictions into a result directory that the caller has locked."""

import json
import logging
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from probegen.core.errors import format_count
from probegen.io.blind import add_blind_keys, read_blind_keys
from probegen.io.predictions.probe_set import Predictions
from probegen.io.results import ResultDirectory, format_predictions_path
from probegen.io.tables import encode_jsonl, read_rows, write_jsonl
from probegen.io.variant_store import MANIFEST_FILE, REVIEW_FILE, SKIPPED_FILE, VariantStore
from probegen.pipeline.stored_models import has_default_name, has_settings
from probegen.recognizers.model import Model
from probegen.recognizers.transcriber import Transcriber

log = logging.getLogger("probegen")


def save_variants(
    store: VariantStore, directory: ResultDirectory, recipe_models: Sequence[Model] = ()
) -> None:
    """Replace the variants in `directory`. Its predictions for the remaining variants are kept.

    Args:
        store: The variants to save.
        directory: The destination.
        recipe_models: The models that the recipe will run next.
    """
    previous_digest, previous_audio = directory.metadata.manifest, directory.list_manifest_audio()
    directory.start_run(store.metadata.variant_metadata)
    for name in (MANIFEST_FILE, SKIPPED_FILE):
        shutil.copyfile(store.get_path(name), directory.stage_file(name))
    audio_names = directory.list_manifest_audio()
    for name in audio_names:
        if store.has_file(name) and not directory.is_managed(name):
            shutil.copyfile(store.get_audio_path(name), directory.stage_file(name))
    directory.remove_audio(previous_audio - audio_names)
    add_blind_keys(directory, read_blind_keys(store))
    if not store.has_file(REVIEW_FILE):
        directory.remove([REVIEW_FILE])
    elif path := stage_review_file(directory, store.metadata.recipe.corrected):
        shutil.copyfile(store.get_path(REVIEW_FILE), path)
    for model in recipe_models:  # the recipe may now use a name for other settings
        record = directory.metadata.models.get(model.label)
        if record and not has_settings(record, model):
            directory.archive_predictions(model.label)
    if store.metadata.manifest != previous_digest:
        _filter_predictions(directory, {model.label for model in recipe_models})


def stage_review_file(directory: ResultDirectory, corrected: Path | str | None) -> Path | None:
    """Return the path to write the review file to, or None if a review in progress is there."""
    if corrected and Path(corrected).resolve() == (directory.path / REVIEW_FILE).resolve():
        return None
    if not directory.can_write(REVIEW_FILE):
        log.warning(f"{REVIEW_FILE} has been edited, so it is left as it is.")
        return None
    return directory.stage_file(REVIEW_FILE)


def _filter_predictions(directory: ResultDirectory, recipe_labels: Collection[str]) -> None:
    """Keep only the rows of current variants. The commit archives each file that loses a row."""
    variant_ids = {row["id"] for row in directory.iter_manifest_rows()}
    for label in list(directory.metadata.models):
        if not directory.is_managed(name := format_predictions_path(label)):
            continue
        all_rows = (row.cells for row in read_rows(directory.get_path(name)))
        if not (rows := [row for row in all_rows if row["id"] in variant_ids]):
            directory.archive_predictions(label)
            continue
        directory.write_files({name: encode_jsonl(rows)})
        if label not in recipe_labels and (missing_count := len(variant_ids) - len(rows)) > 0:
            log.warning(
                f"{label} has no predictions for {format_count(missing_count, 'variant')}, which "
                "count as missing outputs. Run `probegen transcribe` with it."
            )


def save_predictions(predictions: Predictions, directory: ResultDirectory) -> None:
    """Write `predictions/MODEL.jsonl`, and remove the scores, which it makes obsolete."""
    path = directory.stage_file(format_predictions_path(predictions.model))
    write_jsonl(path, _iter_prediction_rows(predictions, directory))
    models = directory.metadata.models
    if predictions.record:
        directory.metadata.models = models | {predictions.model: predictions.record}
    else:
        models.pop(predictions.model, None)
    directory.clear_scores()


def _iter_prediction_rows(
    predictions: Predictions, store: VariantStore
) -> Iterator[dict[str, Any]]:
    for variant in store.iter_variants():
        if variant.id not in predictions:
            continue
        row = {
            "id": variant.id,
            "audio_filepath": variant.audio_filepath,
            "duration": variant.duration,
            "time": predictions.times.get(variant.id),
            "text": variant.script.get_reference(),
            "pred_text": predictions[variant.id],
        }
        optional_fields = {
            "failed": predictions[variant.id] is None,
            "truncated": variant.id in predictions.truncated,
            "likelihoods": predictions.likelihoods.get(variant.id),
        }
        yield row | {name: value for name, value in optional_fields.items() if value}


def archive_former_names(
    directory: ResultDirectory, model: Model, transcriber: Transcriber, labels: Collection[str]
) -> None:
    """Archive the predictions of `model` under names outside `labels`, so it is ranked once."""
    recipe_names = {settings.get("name") for settings in directory.metadata.recipe.models}
    description = json.loads(json.dumps(transcriber.description))
    for label, record in list(directory.metadata.models.items()):
        if label in labels or label in recipe_names or not has_settings(record, model):
            continue
        # Two names of an opaque model may refer to two checkpoints with the same spec.
        is_same_model = not transcriber.is_opaque and description.items() <= record.items()
        if is_same_model or (has_default_name(record) and not model.name):
            log.warning(f"{label} is now named {model.label}.")
            directory.archive_predictions(label)
