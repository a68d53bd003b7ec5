"""`generate`: build a probe set into a result directory."""

from collections.abc import Sequence
from pathlib import Path

from probegen.core.errors import InputError
from probegen.io.cache import Cache
from probegen.io.corpora.layouts import validate_output_directory
from probegen.io.results import ResultDirectory
from probegen.io.variant_store import MANIFEST_FILE, SKIPPED_FILE, VariantStore
from probegen.pipeline.build import EmptyProbeSetError, build_variants, validate_helper_models
from probegen.pipeline.executors import Executor, Shard
from probegen.pipeline.probe_set import ProbeSet
from probegen.pipeline.recipe.loading import RecipeSource, load_recipe
from probegen.pipeline.recipe.recipe import Recipe
from probegen.pipeline.resume import lock_probe_set, open_executor
from probegen.pipeline.storage import save_variants
from probegen.recognizers.model import Permissions


def generate(
    recipe: RecipeSource,
    out: Path | str,
    *,
    allow_code: bool = False,
    allow_hosts: Sequence[str] = (),
    executor: str = "local",
    address: str | None = None,
    shard: str | None = None,
    resume: bool = False,
) -> ProbeSet:
    """Build the probe set of a recipe, and save it.

    Args:
        recipe: A dict, or the path of a YAML file.
        out: The result directory.
        allow_code, allow_hosts, executor, address, shard, resume: As in `run`. `resume` applies
            to the panel and the other helper models.

    Returns:
        The probe set. With `shard`, it has only that shard's variants, and is not saved.

    Raises:
        InputError: The recipe, a corpus or `out` is invalid, or no variant could be built.
    """
    loaded_recipe, parsed_shard = load_recipe(recipe, allow_code=allow_code), Shard.parse(shard)
    validate_helper_models(loaded_recipe, Permissions(allow_code, allow_hosts))
    directory = ResultDirectory(out)
    with (
        open_executor(executor, address) as runner,
        lock_probe_set(directory, parsed_shard, resume=resume, scope="generate") as cache,
    ):
        store = generate_variants(loaded_recipe, directory, cache, runner, parsed_shard)
    return ProbeSet(store, allow_code)


def generate_variants(
    recipe: Recipe,
    directory: ResultDirectory,
    cache: Cache,
    executor: Executor,
    shard: Shard | None,
) -> VariantStore:
    """Build the variants and, unless `shard` is given, save them into the locked `directory`."""
    directory.require_writable([MANIFEST_FILE, SKIPPED_FILE])
    corpora = [*recipe.corpora.values(), *recipe.settings.pools.values()]
    validate_output_directory(directory.path, [corpus.path for corpus in corpora if corpus.path])
    try:
        store = build_variants(recipe, cache, executor, shard)
    except EmptyProbeSetError as error:
        if directory.metadata.complete:
            reason = str(error).splitlines()[0]
            raise InputError(
                f"{reason}\nThe earlier results in {directory.path} are unchanged."
            ) from None
        save_variants(error.store, directory, recipe.models)
        directory.commit()  # so that the user can read skipped.jsonl
        raise
    if shard:
        return store
    save_variants(store, directory, recipe.models)
    return directory
