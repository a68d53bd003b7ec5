"""`transcribe`: run models on a saved probe set, or on an export with audio."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from probegen.core.errors import InputError, ProbegenError
from probegen.io.blind import write_submission
from probegen.io.export_store import BlindExportStore, open_export
from probegen.io.predictions.rows import to_prediction_rows
from probegen.io.results import (
    PREDICTIONS_KIND,
    PROBE_SET_KIND,
    ResultDirectory,
    format_predictions_path,
)
from probegen.io.tables import write_jsonl
from probegen.io.variant_store import VariantStore
from probegen.pipeline.executors import Executor, Shard
from probegen.pipeline.inference import (
    compute_predictions,
    list_variant_tasks,
    open_models,
    raise_failures,
    run_each_model,
    transcribe_shard,
)
from probegen.pipeline.resume import open_attempt_cache, open_executor
from probegen.pipeline.storage import archive_former_names, save_predictions
from probegen.pipeline.stored_models import load_recipe_models
from probegen.recognizers.api_keys import validate_api_keys
from probegen.recognizers.model import Model, ModelSource, Permissions, parse_models
from probegen.recognizers.transcriber import Transcriber
from probegen.reporting.allowlist import filter_run


def transcribe(
    folder: Path | str,
    models: ModelSource | Sequence[ModelSource] = (),
    *,
    out: Path | str | None = None,
    allow_code: bool = False,
    allow_hosts: Sequence[str] = (),
    executor: str = "local",
    address: str | None = None,
    shard: str | None = None,
    resume: bool = False,
) -> dict[str, Path]:
    """Run models on a saved probe set or an export, and write a prediction file for each.

    Args:
        folder: The result directory of `generate`, or an export with audio.
        models: Specs or functions. For a probe set, the default is the recipe's models.
        out: The directory for the files. The default is `predictions/` in `folder`. For a blind
            export, each file is a filled submission, `MODEL.csv`.
        allow_code, allow_hosts, executor, address, shard, resume: As in `run`.

    Returns:
        The prediction file of each model, by name. With `shard`, the dict is empty.

    Raises:
        InputError: `folder` holds no probe set, or a model is invalid.
        WorkError: A model failed. The predictions of the other models are saved.
    """
    directory = ResultDirectory(folder)
    if not (export := _open_export_with_audio(directory.path)):
        directory.require_probe_set()
    elif not models:  # an export withholds its models' directories, commands and URLs
        raise InputError(f"{folder} is an export. Specify a model with --model.")
    store: VariantStore = export or directory
    selected = parse_models(models) if models else load_recipe_models(directory.metadata)
    if not selected:
        raise InputError("The recipe has no `models`. Specify a model with --model.")
    if not models:  # the directory may come from an untrusted source
        Permissions(allow_code, allow_hosts).validate_models(selected)
    validate_api_keys(selected)
    parsed_shard = Shard.parse(shard)
    destination = directory
    if export or (out and Path(out).resolve() != (directory.path / "predictions").resolve()):
        destination = ResultDirectory(out or directory.get_path("predictions"))
    kind = PROBE_SET_KIND if destination is directory else PREDICTIONS_KIND
    destination.validate_destination(kind)
    with (
        open_executor(executor, address) as runner,
        nullcontext() if parsed_shard else destination.open_for_writing(kind),
        open_attempt_cache(destination.path, parsed_shard, resume=resume) as cache,
    ):
        assigned = list(map(runner.assign_device, selected))
        transcribers = open_models(assigned, cache, store.metadata.recipe)
        if parsed_shard:
            transcribe_shard(store, transcribers, runner, parsed_shard)
            return {}
        if destination is directory:
            failures = write_predictions(directory, selected, transcribers, runner)
            names = {model.label: format_predictions_path(model.label) for model in selected}
        else:
            failures = _write_submissions(store, destination, selected, transcribers, runner)
            names = {model.label: _format_submission_name(store, model.label) for model in selected}
        destination.commit()
        raise_failures(failures)
    return {label: destination.path / name for label, name in names.items()}


def _open_export_with_audio(path: Path) -> VariantStore | None:
    if (export := open_export(path)) and not export.has_audio:
        raise InputError(f"The export in {path} has no audio. Restore it with `probegen rebuild`.")
    return export


def _format_submission_name(store: VariantStore, label: str) -> str:
    return f"{label}.csv" if isinstance(store, BlindExportStore) else f"{label}.jsonl"


def _write_submissions(
    store: VariantStore,
    destination: ResultDirectory,
    models: Sequence[Model],
    transcribers: Sequence[Transcriber],
    executor: Executor,
) -> dict[str, ProbegenError]:
    """Like `write_predictions`, but into a `destination` that holds only predictions."""
    tasks, models_by_label = list_variant_tasks(store), {m.label: m for m in models}
    destination.require_writable(_format_submission_name(store, name) for name in models_by_label)

    def write_model_submission(transcriber: Transcriber) -> None:
        model, seed = models_by_label[transcriber.model.label], store.metadata.recipe.seed
        predictions = compute_predictions(tasks, model, transcriber, executor, seed)
        path = destination.stage_file(_format_submission_name(store, model.label))
        if isinstance(store, BlindExportStore):
            write_submission(path, predictions.texts, predictions.truncated)
        else:
            write_jsonl(path, to_prediction_rows(predictions))
        # The directory may be sent to the author, so it records only the fields of an export.
        records = filter_run({"models": {model.label: predictions.record}})["models"]
        destination.metadata.models |= records

    return run_each_model(transcribers, write_model_submission)


def write_predictions(
    directory: ResultDirectory,
    models: Sequence[Model],
    transcribers: Sequence[Transcriber],
    executor: Executor,
) -> dict[str, ProbegenError]:
    """Transcribe and save each model, and return the errors by label.

    `models` have the user's settings, and `transcribers` also the devices that were assigned.
    """
    tasks, models_by_label = list_variant_tasks(directory), {m.label: m for m in models}
    directory.require_writable(map(format_predictions_path, models_by_label))

    def write_model_predictions(transcriber: Transcriber) -> None:
        model, seed = models_by_label[transcriber.model.label], directory.metadata.recipe.seed
        predictions = compute_predictions(tasks, model, transcriber, executor, seed)
        archive_former_names(directory, model, transcriber, models_by_label)
        save_predictions(predictions, directory)

    return run_each_model(transcribers, write_model_predictions)
