"""Resume state of opaque models: those whose weights probegen cannot identify.

Their answers are cached under a random token. The token is stored per model and output directory
until a command that uses the model succeeds, so that shards and resumed commands can share it.
"""

import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

from filelock import FileLock

from probegen.core.digests import compute_digest
from probegen.io.atomic import create_parent_directory
from probegen.io.cache import Attempt, Cache

log = logging.getLogger("probegen")

_STAGE = "resume"


class _ModelState(TypedDict):
    token: str
    attempt_ids: list[str]  # of the attempts that use the token
    answered_shards: dict[str, str | None]  # `Attempt.shard` by id, once it has stored an answer


def acquire_token(cache: Cache, model_key: str, label: str) -> str:
    """Return the cache token of `model_key`. All processes of one attempt get the same token."""
    attempt = cache.attempt
    if attempt.output_directory is None:
        return attempt.id
    with _lock_states(cache) as states:
        state = states.setdefault(model_key, _create_state())
        if attempt.id in state["attempt_ids"]:
            return state["token"]
        if any(_has_overlap(attempt.shard, shard) for shard in state["answered_shards"].values()):
            if not attempt.resume:
                log.warning(
                    f"{label}: an unfinished run or a shard has cached answers, but the model may "
                    "have changed, so every clip is requested again. --resume would reuse them."
                )
                state = states[model_key] = _create_state()
        elif attempt.resume and not state["answered_shards"]:
            log.info(f"{label}: no unfinished run to resume, so every clip is requested.")
        state["attempt_ids"].append(attempt.id)
        return state["token"]


def mark_attempt_resumable(cache: Cache, model_key: str) -> None:
    """Record that this attempt stores answers, which later attempts may resume."""
    attempt = cache.attempt
    if attempt.output_directory is not None:
        with _lock_states(cache) as states:
            if model_key in states and attempt.id in states[model_key]["attempt_ids"]:
                states[model_key]["answered_shards"][attempt.id] = attempt.shard


def release_tokens(cache: Cache) -> None:
    """Discard the tokens that this attempt acquired. Other models can still be resumed."""
    if _get_state_path(cache).exists():
        with _lock_states(cache) as states:
            for model_key, state in list(states.items()):
                if cache.attempt.id in state["attempt_ids"]:
                    del states[model_key]


def _create_state() -> _ModelState:
    return _ModelState(token=uuid.uuid4().hex, attempt_ids=[], answered_shards={})


def _has_overlap(shard: str | None, other_shard: str | None) -> bool:
    """Return False only for two different shards `I/N` with equal N. None means all clips."""
    if shard is None or other_shard is None:
        return True
    return shard == other_shard or shard.partition("/")[2] != other_shard.partition("/")[2]


def _get_state_key(attempt: Attempt) -> str:
    return compute_digest(str(attempt.output_directory), attempt.scope)


def _get_state_path(cache: Cache) -> Path:
    return cache.get_path(_STAGE, _get_state_key(cache.attempt))


@contextmanager
def _lock_states(cache: Cache) -> Iterator[dict[str, _ModelState]]:
    """Yield the states by model key, and store them if the block succeeds."""
    key, path = _get_state_key(cache.attempt), _get_state_path(cache)
    create_parent_directory(path)
    with FileLock(path.with_suffix(".lock")):  # shards run concurrently
        states = cache.get(_STAGE, key) or {}
        yield states
        cache.put(_STAGE, key, states)
