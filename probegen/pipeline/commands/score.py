"""`score`: score a saved probe set, or prediction files."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from probegen.core.errors import InputError, format_names
from probegen.core.memory import disable_gc
from probegen.io.explanations import drop_stale_explanations
from probegen.io.predictions.external import ScorableSet, find_probe_set
from probegen.io.predictions.probe_set import list_ignored_names, read_probe_set_predictions
from probegen.io.results import PROBE_SET_KIND, SCORES_KIND, ResultDirectory
from probegen.pipeline.evaluation import score_files, score_variants
from probegen.pipeline.gate import enforce_gate
from probegen.pipeline.score_options import ScoreOptions
from probegen.pipeline.scores import Scores, write_scores
from probegen.pipeline.submissions import copy_with_submissions


def score(
    paths: Path | str | Sequence[Path | str],
    out: Path | str | None = None,
    *,
    report: bool = True,
    allow_code: bool = False,
    **options: Any,
) -> Scores:
    """Score a probe set in place, or prediction files into `out`.

    Files are scored against a probe set or its export if that is one of `paths`, if they are in
    its `predictions/`, or if `references` is its manifest. `out` then receives a copy of the probe
    set with those predictions. The files may use the ids of a blind export.

    Args:
        paths: A result directory of `generate` or an export of it, prediction files and
            directories of them, or both.
        out: The result directory, for prediction files or an export.
        report: Whether to write `report.html` and the plots.
        allow_code: Whether the probe set's recipe may load extensions from files.
        **options: The command's options, such as `panel=[...]`, `language="de"` or `by=[...]`.

    Returns:
        The scores.

    Raises:
        InputError: A file, an option or `out` is invalid.
        CheckError: With `fail_on`, a model has such a finding. The error has the saved `scores`.
        ProbegenError: With `check` or `expect`, a hypothesis is not supported. It has `scores` too.
    """
    inputs = [Path(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not inputs:
        raise InputError(
            "`paths` is empty: expected a probe set, or prediction files or directories."
        )
    score_options = ScoreOptions.from_arguments(options)
    scores = _score_inputs(inputs, out, score_options, report=report, allow_code=allow_code)
    return enforce_gate(scores, score_options)  # after the results are committed


def _score_inputs(
    inputs: list[Path],
    out: Path | str | None,
    score_options: ScoreOptions,
    *,
    report: bool,
    allow_code: bool,
) -> Scores:
    source, inputs = find_probe_set(inputs, score_options.references)
    if score_options.baseline:
        baseline = ResultDirectory(score_options.baseline)
        source = source or (baseline if baseline.is_probe_set else None)
        if baseline.path.resolve() == Path(out or (source.path if source else ".")).resolve():
            raise InputError("--baseline requires another directory as --out, so that it is kept.")
    if source:
        return _score_probe_set(source, inputs, out, score_options, report, allow_code)
    if out is None:
        raise InputError(f"{inputs[0]} is not a probe set. For prediction files, add --out DIR.")
    directory = ResultDirectory(out)
    with directory.open_for_writing(SCORES_KIND), disable_gc():
        directory.require_writable_scores(report=report)
        scores = score_files(inputs, score_options, allow_code=allow_code, keep_diffs=report)
        return write_scores(scores, directory, report=report)


def _score_probe_set(
    source: ScorableSet,
    paths: Sequence[Path],
    out: Path | str | None,
    options: ScoreOptions,
    report: bool,
    allow_code: bool,
) -> Scores:
    """Score the files in `paths`, or else the predictions of `source`, into `out` or in place."""
    if out is None and (paths or not isinstance(source, ResultDirectory)):
        raise InputError(
            f"Missing --out DIR: expected a directory for the scores on {source.path}."
        )
    directory = ResultDirectory(out or source.path)
    is_in_place = not paths and directory.path.resolve() == source.path.resolve()
    file_options = ["references", "alias", "id_column", "hypothesis_column"]
    options.validate_for_probe_set(() if is_in_place else file_options)
    with directory.open_for_writing(PROBE_SET_KIND):
        notes = [] if is_in_place else copy_with_submissions(source, directory, paths, options)
        return score_directory(
            directory, options, report=report, allow_code=allow_code, notes=notes
        )


@disable_gc()
def score_directory(
    directory: ResultDirectory,
    options: ScoreOptions,
    *,
    report: bool,
    allow_code: bool,
    notes: Sequence[str] = (),
) -> Scores:
    """Score the predictions in a probe set's directory, which the caller has locked."""
    directory.require_probe_set()
    directory.require_writable_scores(report=report)
    drop_stale_explanations(directory)
    predictions, notes = [], list(notes)
    for model_predictions in read_probe_set_predictions(directory):
        if model_predictions:
            predictions.append(model_predictions)
        elif unknown_ids := model_predictions.unknown_ids:
            notes.append(
                f"{model_predictions.model}: left out all predictions, which are for no variant of "
                f"this probe set, perhaps made for an earlier one ({format_names(unknown_ids, 2)})."
            )
    if ignored_names := list_ignored_names(directory):
        notes.append(
            f"Not read, being in no format for predictions: {format_names(ignored_names)}."
        )
    if not predictions:
        message = f"{directory.path / 'predictions'} holds nothing to score."
        remedy = "Run `probegen transcribe`, or add NAME.jsonl with `id` and `pred_text`."
        raise InputError(" ".join([message, *notes, remedy]))
    scores = score_variants(
        directory, predictions, options, allow_code=allow_code, keep_diffs=report, notes=notes
    )
    return write_scores(scores, directory, report=report)
