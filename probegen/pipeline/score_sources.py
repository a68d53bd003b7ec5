"""The inputs of a scoring run. They are saved with the scores, because the report shows them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from probegen.core.errors import InputError, format_names
from probegen.io.input_digests import digest_predictions
from probegen.io.metadata import JsonObject, RunMetadata
from probegen.io.predictions.probe_set import Predictions, list_prediction_files
from probegen.io.results import EXAMPLES_FILE, PROBE_SET_KIND, SCORES_KIND, ResultDirectory
from probegen.io.tables import write_jsonl
from probegen.io.variant_store import REVIEW_FILE, VariantStore
from probegen.io.variants import Variant
from probegen.pipeline.review import Review
from probegen.pipeline.storage import save_predictions, save_variants, stage_review_file
from probegen.scoring.scorer import ModelOutputs

log = logging.getLogger("probegen")

type ScoreSource = ProbeSetSource | PredictionFileSource


@dataclass
class ProbeSetSource:
    store: VariantStore
    predictions: Sequence[Predictions]
    baseline_inputs: JsonObject = field(default_factory=dict)  # see `SavedBaseline.inputs`
    kind = PROBE_SET_KIND

    @property
    def metadata(self) -> RunMetadata:
        return self.store.metadata.variant_metadata

    def save(self, directory: ResultDirectory) -> None:
        if self.store is not directory:
            self._save_copy(directory)
        directory.metadata.input_digests = digest_predictions(directory)

    def _save_copy(self, directory: ResultDirectory) -> None:
        save_probe_set(self.store, directory)
        scored_digests = self.store.metadata.input_digests or {}
        is_read_from_files = any(predictions.path for predictions in self.predictions)
        if not (is_read_from_files and _is_same_directory(self.store, directory)):
            for predictions in self.predictions:
                save_predictions(predictions, directory)
        elif not scored_digests.items() <= digest_predictions(directory).items():
            raise InputError(f"The predictions in {directory.path} changed after they were scored.")
        stored_models = {path.stem for path in list_prediction_files(directory)}
        if unscored := stored_models - {predictions.model for predictions in self.predictions}:
            log.warning(
                f"These scores do not include {format_names(unscored)}, whose predictions are in "
                f"{directory.path}. `probegen score` on that directory scores all models."
            )


def save_probe_set(store: VariantStore, directory: ResultDirectory) -> None:
    """Save the variants of `store`, unless it is another handle on `directory`."""
    require_unchanged(store)
    if not _is_same_directory(store, directory):
        save_variants(store, directory)


def require_unchanged(store: VariantStore) -> None:
    """Raise `InputError` if the directory of `store` no longer matches `store.metadata`."""
    if not isinstance(store, ResultDirectory):
        return
    if ResultDirectory(store.path).metadata.manifest != store.metadata.manifest:
        raise InputError(f"The probe set in {store.path} was replaced after it was opened.")


def _is_same_directory(store: VariantStore, directory: ResultDirectory) -> bool:
    return isinstance(store, ResultDirectory) and store.path.samefile(directory.path)


@dataclass
class PredictionFileSource:
    metadata: RunMetadata
    variants: Sequence[Variant]
    outputs: Mapping[str, ModelOutputs]
    review: Review | None
    corrected: Path | None
    baseline_inputs: JsonObject
    kind = SCORES_KIND

    def save(self, directory: ResultDirectory) -> None:
        directory.start_run(self.metadata)
        if not self.review:
            directory.remove([REVIEW_FILE])
        elif path := stage_review_file(directory, self.corrected):
            self.review.write(path, self.metadata.panel.model_names)
        write_jsonl(directory.stage_file(EXAMPLES_FILE), self._iter_example_rows())

    def _iter_example_rows(self) -> Iterator[dict[str, object]]:
        for variant in self.variants:
            row = dict[str, object](id=variant.id, corpus=variant.corpus)
            row |= {"source_id": variant.source_id, "text": variant.script.get_reference()}
            if variant.script.targets:
                row["script"] = variant.script.to_json()
            row["outputs"] = {
                model: outputs.texts.get(variant.id)
                for model, outputs in self.outputs.items()
                if variant.corpus not in outputs.missing_corpora
            }
            yield row
