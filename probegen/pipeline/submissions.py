"""Collecting submissions into a copy of the probe set or export that they answer."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from probegen.core.errors import InputError, format_names
from probegen.io.export_store import ExportStore
from probegen.io.metadata import ModelRecord
from probegen.io.predictions.external import ScorableSet
from probegen.io.predictions.files import PredictionColumns
from probegen.io.predictions.probe_set import Predictions
from probegen.io.predictions.rows import to_prediction_rows
from probegen.io.predictions.submissions import find_submissions, read_submission
from probegen.io.predictions.variant_index import IdAudit, VariantIndex
from probegen.io.results import PREDICTIONS_KIND, ResultDirectory, format_predictions_path
from probegen.io.tables import encode_jsonl, write_csv
from probegen.pipeline.score_options import ScoreOptions
from probegen.pipeline.score_sources import save_probe_set

log = logging.getLogger("probegen")

_ID_PROBLEMS_FILE = "id-problems.csv"


def copy_with_submissions(
    source: ScorableSet, target: ResultDirectory, paths: Sequence[Path], options: ScoreOptions
) -> list[str]:
    """Save `source` and the predictions in `paths` into the locked `target`, and return notes.

    If `paths` is empty, the predictions are those of `source`.
    """
    if isinstance(source, ResultDirectory):
        source.require_probe_set()
    if target.metadata.manifest not in ("", source.metadata.manifest):
        raise InputError(f"{target.path} contains another probe set. Choose another --out.")
    if not (paths or any(source.path.glob("predictions/*"))):
        raise InputError(
            f"{source.path} has no predictions. Name the files: probegen score {source.path} "
            f"FILE... --out {target.path}"
        )
    paths_by_model, notes = find_submissions(paths or [source.path / "predictions"])
    aliases = options.resolve_aliases(list(paths_by_model))
    if len({aliases.get(model, model) for model in paths_by_model}) < len(paths_by_model):
        raise InputError("--alias gives two files on one probe set the same model name.")
    paths_by_model = {aliases.get(model, model): path for model, path in paths_by_model.items()}
    # The files are read first, so that an invalid one is reported before any audio is copied.
    index, language = VariantIndex(source, [target]), source.metadata.recipe.corpus.language
    columns = PredictionColumns(options.id_column, None, options.hypothesis_column)
    stored_directory = (target.path / "predictions").resolve()
    submissions, errors = [], []
    for model, path in paths_by_model.items():
        try:
            if path.resolve().parent != stored_directory:
                submissions.append(read_submission(path, model, index, columns, language))
        except InputError as error:
            errors.append(str(error))
    if errors:
        raise InputError("\n".join(errors))
    save_probe_set(source, target)
    for predictions, _, submission_notes in submissions:
        model, notes = predictions.model, notes + submission_notes
        _store_predictions(predictions, target)
        target.metadata.models.pop(model, None)
        if record := _find_model_record(model, paths_by_model[model], source):
            target.metadata.models |= {model: record}
    _write_id_problems(target, {s.predictions.model: s.audit for s in submissions})
    if isinstance(source, ExportStore):
        _warn_about_scoring_overrides(source, options)
    if omitted_models := source.metadata.models.keys() - {*paths_by_model, *target.metadata.models}:
        log.info(f"Not scored, because no file was named for it: {format_names(omitted_models)}.")
    return notes


def _store_predictions(predictions: Predictions, target: ResultDirectory) -> None:
    name = format_predictions_path(predictions.model)
    content = encode_jsonl(to_prediction_rows(predictions))
    if target.has_file(name) and target.get_path(name).read_bytes() != content:
        log.warning(
            f"{predictions.path} replaces the predictions of '{predictions.model}' in "
            f"{target.path}. If it is from another model, rename the file."
        )
    target.write_files({name: content})


def _find_model_record(model: str, path: Path, source: ScorableSet) -> ModelRecord | None:
    """Return the record of `model`, with its family, from `transcribe` or else from `source`."""
    directory = ResultDirectory(path.parent)
    if directory.metadata.kind == PREDICTIONS_KIND and directory.is_managed(path.name):
        return directory.metadata.models.get(path.stem)
    return source.metadata.models.get(model)


def _write_id_problems(target: ResultDirectory, audits: Mapping[str, IdAudit]) -> None:
    """List all missing and unknown ids, of which a note names only the first few."""
    rows = [
        (model, row_id, problem)
        for model, audit in audits.items()
        for problem, row_ids in (("missing", audit.missing), ("unknown", audit.unknown))
        for row_id in row_ids
    ]
    if rows:
        write_csv(target.stage_file(_ID_PROBLEMS_FILE), ("model", "id", "problem"), rows)
        log.warning(f"{target.path / _ID_PROBLEMS_FILE} lists all missing and unknown ids.")
    else:
        target.remove([_ID_PROBLEMS_FILE])


def _warn_about_scoring_overrides(export: ExportStore, options: ScoreOptions) -> None:
    """Warn if the author's last scores had options that neither the recipe nor `options` has."""
    settings = export.metadata.recipe.scoring | options.get_settings_overrides()
    author_settings = export.metadata.scoring or {}
    if differences := [f"{k}={v}" for k, v in author_settings.items() if settings.get(k, v) != v]:
        log.warning(
            f"The author's last scores overrode the recipe with {', '.join(differences)}. Pass the "
            "same options to get the same figures."
        )
