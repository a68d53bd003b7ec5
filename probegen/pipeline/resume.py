"""The resources of a command that runs models: the directory lock, the cache and the executor."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from probegen.core.errors import InputError
from probegen.io.cache import Attempt, Cache
from probegen.io.results import PROBE_SET_KIND, ResultDirectory
from probegen.pipeline.executors import Executor, Shard
from probegen.recognizers.resume import release_tokens


@contextmanager
def lock_probe_set(
    directory: ResultDirectory, shard: Shard | None, *, resume: bool, scope: str = ""
) -> Iterator[Cache]:
    """Lock `directory` and yield the run's cache. A `shard` writes only to the cache, unlocked."""
    if shard:
        directory.validate_destination(PROBE_SET_KIND)
    lock = nullcontext() if shard else directory.open_for_writing(PROBE_SET_KIND)
    with lock, open_attempt_cache(directory.path, shard, resume=resume, scope=scope) as cache:
        yield cache
        if not shard:
            directory.commit()


@contextmanager
def open_attempt_cache(
    output_directory: Path, shard: Shard | None = None, *, resume: bool, scope: str = ""
) -> Iterator[Cache]:
    """Yield the cache for a command that writes to `output_directory`. See `Attempt`."""
    shard_name = f"{shard.index}/{shard.count}" if shard else None
    cache = Cache(attempt=Attempt(output_directory.resolve(), scope, shard_name, resume))
    yield cache
    if not shard:
        release_tokens(cache)


def open_executor(name: str, address: str | None) -> Executor:
    if name == "ray":
        from probegen.pipeline.ray_executor import RayExecutor

        return RayExecutor(address)
    if name != "local":
        raise InputError(f"Invalid --executor {name!r}: expected 'local' or 'ray'.")
    if address:
        raise InputError("--address requires --executor ray.")
    return Executor()
