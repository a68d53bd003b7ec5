"""`run`: generate, transcribe and score in one command."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from probegen.core.errors import InputError, ProbegenError, format_suggestion
from probegen.core.validation import validate_arguments
from probegen.io.cache import Cache
from probegen.io.keys import KeyPaths
from probegen.io.predictions.files import parse_model_and_dataset
from probegen.io.predictions.probe_set import list_prediction_files
from probegen.io.results import RECIPE_FILE, ResultDirectory, format_predictions_path
from probegen.pipeline.commands.generate import generate_variants
from probegen.pipeline.commands.score import score_directory
from probegen.pipeline.commands.transcribe import write_predictions
from probegen.pipeline.default_recipe import DefaultRecipe, build_default_recipe
from probegen.pipeline.executors import Executor, Shard
from probegen.pipeline.gate import GateOptions, enforce_gate
from probegen.pipeline.inference import open_models, raise_failures, transcribe_shard
from probegen.pipeline.recipe.loading import RecipeSource, load_recipe
from probegen.pipeline.recipe.recipe import Recipe
from probegen.pipeline.resume import lock_probe_set, open_executor
from probegen.pipeline.score_options import ScoreOptions
from probegen.pipeline.scores import Scores
from probegen.recognizers.api_keys import validate_api_keys
from probegen.recognizers.model import ModelSource, Permissions

log = logging.getLogger("probegen")


class RunOptions(NamedTuple):
    """The arguments of `run` that do not affect the results."""

    report: bool
    allow_code: bool
    executor: str
    address: str | None
    shard: Shard | None
    resume: bool


def run(
    recipe: RecipeSource,
    out: Path | str,
    *,
    models: ModelSource | Sequence[ModelSource] | None = None,
    language: str | None = None,
    control: Path | str | None = None,
    held_out: Path | str | None = None,
    key: KeyPaths | None = None,
    report: bool = True,
    check: bool = False,
    fail_on: str | None = None,
    allow_code: bool = False,
    allow_hosts: Sequence[str] = (),
    executor: str = "local",
    address: str | None = None,
    shard: str | None = None,
    resume: bool = False,
) -> Scores:
    """Build a probe set, transcribe it with each model, and score the predictions.

    Args:
        recipe: A dict, or the path of a YAML file. With `models`, the path of a corpus.
        out: The result directory.
        models: Specs or functions to test on a corpus with the default recipe.
        language: With `models`, the language of the corpus. The default is detected.
        control: With `models`, a fresh corpus to compare with.
        held_out: With `models`, a random split of the corpus on which no model was trained.
        key: With `models`, the key files of a marked corpus, to test its marks.
        report: Whether to write `report.html` and the plots.
        check: Whether to raise an error unless every hypothesis is supported.
        fail_on: "suspect" or "fitted", to raise an error if a model has that finding or a
            stronger one.
        allow_code: Whether the recipe may run code, as a model or an extension.
        allow_hosts: The hosts to which the recipe's models may send audio.
        executor: "local" or "ray".
        address: The address of the Ray cluster.
        shard: "I/N", to process one of N parts. A shard only fills the cache.
        resume: Whether to reuse the outputs that an unfinished run or its shards received from an
            endpoint, a command or a function without a `revision`.

    Returns:
        The scores. With `shard`, they are empty.

    Raises:
        InputError: The recipe, a corpus, a model or an option is invalid.
        WorkError: A model failed. The error's `scores` has the results of the other models.
        CheckError: With `fail_on`, a model has such a finding. The error has the saved `scores`.
        ProbegenError: With `check`, a hypothesis is not supported. The error has `scores` too.
    """
    gate = validate_arguments(GateOptions, {"check": check, "fail_on": fail_on})
    default_recipe = build_default_recipe(recipe, models, language, control, held_out, key)
    parsed_shard = Shard.parse(shard)
    source = default_recipe.recipe if default_recipe else recipe
    loaded_recipe = load_recipe(source, allow_code=allow_code)
    permissions = None if default_recipe else Permissions(allow_code, allow_hosts)
    _validate_recipe(loaded_recipe, parsed_shard, permissions, gate)
    options = RunOptions(report, allow_code, executor, address, parsed_shard, resume)
    scores = run_recipe(loaded_recipe, default_recipe, Path(out), options)
    return enforce_gate(scores, gate)


def run_recipe(
    recipe: Recipe, default_recipe: DefaultRecipe | None, out: Path, options: RunOptions
) -> Scores:
    """Run the validated `recipe` into `out`, and save `default_recipe` there if it is given."""
    directory, shard, scores = ResultDirectory(out), options.shard, None
    if not shard:
        _require_compared_models(recipe, directory)
    try:
        with (
            open_executor(options.executor, options.address) as runner,
            lock_probe_set(directory, shard, resume=options.resume) as cache,
        ):
            assigned_models = list(map(runner.assign_device, recipe.models))
            transcribers = open_models(assigned_models, cache, recipe.to_record())
            if shard:
                store = generate_variants(recipe, directory, cache, runner, shard)
                transcribe_shard(store, transcribers, runner, None)
                return Scores(directory=out)
            directory.require_writable_scores(report=options.report)
            directory.require_writable(format_predictions_path(m.label) for m in assigned_models)
            if default_recipe:
                _write_default_recipe(default_recipe, directory)
            _update_probe_set(recipe, directory, cache, runner)
            failures = write_predictions(directory, recipe.models, transcribers, runner)
            if len(failures) < len(transcribers):
                _reconcile_predictions(directory, recipe, failures)
                scores = score_directory(
                    directory, ScoreOptions(), report=options.report, allow_code=options.allow_code
                )
                directory.commit()
            raise_failures(failures)
    except ProbegenError as error:
        error.scores = scores
        raise
    assert scores
    return scores


def _validate_recipe(
    recipe: Recipe, shard: Shard | None, permissions: Permissions | None, gate: GateOptions
) -> None:
    """Raise `InputError` if `recipe` cannot run. `permissions` is None for a trusted recipe."""
    if not recipe.models:
        raise InputError("The recipe has no `models`. Add a model, or use `probegen generate`.")
    if gate.check and (shard or not recipe.settings.hypotheses):
        raise InputError("--check requires `hypotheses` in the recipe, and does not allow --shard.")
    if gate.fail_on and shard:
        raise InputError("--fail-on does not allow --shard, because a shard is not scored.")
    if permissions is not None:
        permissions.validate_models(recipe.helper_models + recipe.models)
    validate_api_keys(recipe.helper_models + recipe.models)


def _require_compared_models(recipe: Recipe, directory: ResultDirectory) -> None:
    """Raise `InputError` if a hypothesis names a model that neither runs nor has predictions."""
    labels = {model.label for model in recipe.models}
    labels.update(parse_model_and_dataset(path)[0] for path in list_prediction_files(directory))
    for comparison in recipe.comparisons:
        if unknown_names := [name for name in comparison.models if name not in labels]:
            hint = format_suggestion(unknown_names[0], {*labels, *recipe.conditions})
            raise InputError(
                f"In the hypothesis {comparison.name!r}: unknown model '{unknown_names[0]}'. It is "
                "not a condition, is not in `models`, and has no predictions in "
                f"{directory.path / 'predictions'}. {hint}"
            )


def _write_default_recipe(default_recipe: DefaultRecipe, directory: ResultDirectory) -> None:
    directory.write_files({RECIPE_FILE: default_recipe.yaml_text.encode()})
    log.info(" ".join([*default_recipe.notes, f"The recipe is {directory.path / RECIPE_FILE}"]))


def _update_probe_set(
    recipe: Recipe, directory: ResultDirectory, cache: Cache, executor: Executor
) -> None:
    """Stage the variants of `recipe`. Commit now only if `directory` has no results to preserve."""
    has_results = directory.metadata.complete
    generate_variants(recipe, directory, cache, executor, None)
    if not has_results:
        directory.commit()


def _reconcile_predictions(
    directory: ResultDirectory, recipe: Recipe, failed_labels: Iterable[str]
) -> None:
    """Archive the stale predictions of `failed_labels`, and log stored models outside `recipe`."""
    for label in failed_labels:
        directory.archive_predictions(label)
    for label in sorted(directory.metadata.models.keys() - {m.label for m in recipe.models}):
        if (path := directory.path / format_predictions_path(label)).exists():
            log.info(f"{label}, from an earlier run, is scored too. To exclude it, move {path}.")
