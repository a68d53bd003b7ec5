"""The `Predictions` type, and the reader for a probe set's `predictions/` directory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from probegen.core.errors import InputError, format_count
from probegen.io.metadata import ModelRecord
from probegen.io.predictions.discovery import is_ignored_path, is_prediction_path
from probegen.io.predictions.files import (
    PredictionColumns,
    PredictionFile,
    parse_model_and_dataset,
    read_predictions,
)
from probegen.io.predictions.variant_index import VariantIndex
from probegen.io.results import ResultDirectory
from probegen.io.transaction import RUN_FILE


@dataclass(repr=False)
class Predictions(Mapping[str, str | None]):
    """One model's outputs on a probe set: a mapping from variant id to text, or None if missing."""

    model: str
    texts: dict[str, str | None] = field(default_factory=dict)
    likelihoods: dict[str, Any] = field(default_factory=dict)
    times: dict[str, Any] = field(default_factory=dict)  # inference time in seconds
    truncated: set[str] = field(default_factory=set)  # ids that reached the token limit
    unknown_ids: list[str] = field(default_factory=list)  # ids that match no variant
    record: ModelRecord = field(default_factory=dict)  # empty if probegen did not run the model
    path: Path | None = None  # the source file

    def __getitem__(self, variant_id: str) -> str | None:
        return self.texts[variant_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self.texts)

    def __len__(self) -> int:
        return len(self.texts)

    def __repr__(self) -> str:
        return f"<Predictions of {self.model!r} for {format_count(len(self), 'variant')}>"


def list_prediction_files(directory: ResultDirectory) -> list[Path]:
    return list(filter(is_prediction_path, _list_visible_files(directory)))


def list_ignored_names(directory: ResultDirectory) -> list[str]:
    """Return the subdirectories and unsupported files in the `predictions/` of `directory`."""
    names = [path.name for path in directory.path.glob("predictions/[!.]*") if path.is_dir()]
    return names + [p.name for p in _list_visible_files(directory) if not is_prediction_path(p)]


def _list_visible_files(directory: ResultDirectory) -> list[Path]:
    paths = (path for path in directory.list_files("predictions") if path.name != RUN_FILE)
    return [path for path in paths if not is_ignored_path(Path(path.name))]


def read_probe_set_predictions(
    directory: ResultDirectory, paths: Sequence[Path] | None = None
) -> Iterator[Predictions]:
    """Yield the predictions in `paths`, which are by default all those of `directory`."""
    index = VariantIndex(directory)
    paths = list_prediction_files(directory) if paths is None else paths
    models = [parse_model_and_dataset(path)[0] for path in paths]
    for model, path in zip(models, paths, strict=True):
        if models.count(model) > 1:
            parent = directory.path / "predictions"
            raise InputError(f"Two files in {parent} define model '{model}'. Rename or remove one.")
        file = read_predictions(path, PredictionColumns(), has_references=False)
        predictions = match_predictions(file, index)
        predictions.record = directory.metadata.models.get(model, {})
        yield predictions


def match_predictions(file: PredictionFile, index: VariantIndex) -> Predictions:
    """Return the rows of `file` by variant id."""
    predictions = Predictions(file.model, path=file.path)
    for row_id, clip in file.clips.items():
        if not (variant_ids := index.find_variant_ids(row_id)):
            predictions.unknown_ids.append(row_id)
        for variant_id in variant_ids:
            predictions.texts[variant_id] = clip.hypothesis
            predictions.times[variant_id] = clip.row.cells.get("time")
            if clip.is_truncated:
                predictions.truncated.add(variant_id)
            if isinstance(likelihoods := clip.row.cells.get("likelihoods"), dict) and likelihoods:
                predictions.likelihoods[variant_id] = likelihoods
    return predictions
