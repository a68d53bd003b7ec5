"""Execution on a Ray cluster, with one actor per model and device."""

import logging
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from functools import cached_property, partial
from importlib import import_module
from itertools import islice
from typing import Any
from unittest import mock

from probegen.core.errors import ProbegenError, WorkError, require_extra
from probegen.core.records import InferenceOptions
from probegen.core.sequences import split_batches
from probegen.io.audio.files import decode_audio
from probegen.io.cache import Cache
from probegen.pipeline.executors import Executor, JobFunction, WorkerStateFactory
from probegen.recognizers.base import InferenceRequest
from probegen.recognizers.devices import ASSIGNED_GPU_VARIABLE, remove_gpu_index
from probegen.recognizers.model import HUGGING_FACE, Model
from probegen.recognizers.transcriber import InferenceResult, InferenceTask, Transcriber

log = logging.getLogger("probegen")

_MAX_RETRIES = 5
_TIMEOUT_SECONDS = 5
_CLIPS_PER_CALL = {"GPU": 32, "CPU": 4}
_CORES_PER_ACTOR = 4

type _EncodedRequest = tuple[bytes, str, InferenceOptions]  # the audio, language and options


def disable_api_server() -> AbstractContextManager[object]:
    """Return a context in which a new head node does not start Ray's API server.

    Even with the dashboard and usage statistics disabled, that process queries the cloud
    providers' metadata addresses, and Ray has no option to prevent this.
    """
    return mock.patch("ray._private.node.Node.start_api_server")


class _Worker:
    """A Ray actor that keeps one state object, including its models, for all of its jobs."""

    _state: Any = None

    def __init__(self) -> None:
        os.environ[ASSIGNED_GPU_VARIABLE] = "1"

    def run_job(self, factory_refs: list[Any], job_function: JobFunction, job: Any) -> Any:
        """Run `job`. `factory_refs` is a list so that Ray does not fetch the factory per call."""
        if self._state is None:
            self._state = import_module("ray").get(factory_refs[0])()
        return job_function(self._state, job)

    def close(self) -> None:
        if isinstance(self._state, Transcriber):
            self._state.recognizer.close()


def _get_model_identity(transcriber: Transcriber) -> object:
    """Return a value that must be equal on all nodes, unlike an opaque model's fingerprint."""
    is_identified = transcriber.recognizer.identifies_weights
    return transcriber.fingerprint if is_identified else transcriber.description


def _create_transcriber(model: Model, expected_identity: object) -> Transcriber:
    transcriber = Transcriber(model, Cache())
    if _get_model_identity(transcriber) != expected_identity:
        raise WorkError(f"A Ray node has a different revision or libraries for {model.label}.")
    return transcriber


def _encode_requests(tasks: list[InferenceTask]) -> list[_EncodedRequest]:
    """Return `tasks` with their audio embedded, so that the nodes need no shared file system."""
    return [(task.path.read_bytes(), task.language, task.options) for task in tasks]


def _run_requests(transcriber: Transcriber, batch: list[_EncodedRequest]) -> list[InferenceResult]:
    return transcriber.compute_records(
        [InferenceRequest(decode_audio(data), code, options) for data, code, options in batch]
    )


class RayExecutor(Executor):
    def __init__(self, address: str | None) -> None:
        super().__init__()
        require_extra("ray", "--executor ray", "ray")
        self._address = address or os.environ.get("RAY_ADDRESS")

    @cached_property
    def _ray(self) -> Any:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        # Under `uv run`, Ray would upload the working directory. Ray reads this variable on import.
        os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
        if not self._address:
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # loopback only, on every OS
        ray = import_module("ray")
        if not ray.is_initialized():
            options = {} if self._address else {"include_dashboard": False}
            try:
                with disable_api_server():
                    ray.init(self._address or "local", logging_level="ERROR", **options)
            except (ConnectionError, ValueError) as error:
                message = f"Cannot connect to the Ray cluster at {self._address}: {error}"
                raise WorkError(message) from None
            self.callback(ray.shutdown)
        return ray

    def assign_device(self, model: Model) -> Model:
        if model.device and (device := remove_gpu_index(model.device)) != model.device:
            log.warning(
                f"{model.label}: Ray assigns the GPUs, so `device: {model.device}` runs as "
                f"`{device}`, on every GPU of the cluster."
            )
            return model.model_copy(update={"device": device})
        if model.device or model.provider not in (HUGGING_FACE, "nemo"):
            return model
        return model.model_copy(update={"device": "cuda" if self._count_total("GPU") else "cpu"})

    def get_worker_count(self) -> int:
        return max(2, self._count_total("CPU"))  # with 1, callers would run jobs in this process

    def map_jobs(
        self,
        job_function: JobFunction,
        state_factory: WorkerStateFactory,
        jobs: Iterable[Any],
        worker_count: int,
        *,
        use_gpu: bool = False,
    ) -> Iterator[Any]:
        allocations = self._list_allocations(use_gpu=use_gpu, core_count=1)[:worker_count]
        results = self._run_on_actors(allocations, state_factory, job_function, jobs)
        return (result for _, result in results)

    def _run_tasks(
        self, transcriber: Transcriber, tasks: list[InferenceTask]
    ) -> Generator[InferenceTask]:
        model = transcriber.model
        if not tasks or model.host:  # an endpoint is already remote, and its API key stays local
            yield from transcriber.run_tasks(tasks)
            return
        use_gpu = model.device != "cpu"
        allocations = self._list_allocations(use_gpu=use_gpu, core_count=_CORES_PER_ACTOR)
        batch_size = _CLIPS_PER_CALL["GPU" if "num_gpus" in allocations[0] else "CPU"]
        jobs = split_batches(tasks, batch_size)
        factory = partial(_create_transcriber, model, _get_model_identity(transcriber))
        results = self._run_on_actors(allocations, factory, _run_requests, jobs, _encode_requests)
        with closing(results):
            for batch, records in results:
                yield from transcriber.store_batch(batch, records)

    def _run_on_actors(
        self,
        allocations: list[dict[str, int]],
        state_factory: WorkerStateFactory,
        job_function: JobFunction,
        jobs: Iterable[Any],
        encode_job: Callable[[Any], Any] = lambda job: job,
    ) -> Generator[tuple[Any, Any]]:
        """Yield each of `jobs` with its result, using one actor per item of `allocations`."""
        remote = self._ray.remote(max_restarts=_MAX_RETRIES, max_task_retries=_MAX_RETRIES)
        actor_class, factory_refs = remote(_Worker), [self._ray.put(state_factory)]
        remaining_jobs = iter(jobs)
        queue = deque(islice(remaining_jobs, len(allocations)))
        actors = [actor_class.options(**options).remote() for options in allocations[: len(queue)]]
        idle_actors = list(actors)
        running: dict[Any, tuple[Any, Any]] = {}
        try:
            while queue or running:
                while idle_actors and queue:
                    actor, job = idle_actors.pop(), queue.popleft()
                    future = actor.run_job.remote(factory_refs, job_function, encode_job(job))
                    running[future] = actor, job
                    queue.extend(islice(remaining_jobs, 1))
                completed, _ = self._ray.wait(list(running), timeout=_TIMEOUT_SECONDS)
                if not completed and idle_actors:
                    # An actor whose node failed needs resources to restart, so release some.
                    actors.remove(actor := idle_actors.pop())
                    self._stop_actors([actor])
                for future in completed:
                    actor, job = running.pop(future)
                    idle_actors.append(actor)
                    yield job, self._get_result(future)
            self._stop_actors(actors)
        finally:
            for actor in actors:
                self._ray.kill(actor)

    def _stop_actors(self, actors: list[Any]) -> None:
        futures = [actor.close.remote() for actor in actors]
        self._ray.wait(futures, num_returns=len(futures), timeout=_TIMEOUT_SECONDS)
        for actor in actors:
            self._ray.kill(actor)

    def _count_per_node(self, resource: str) -> list[int]:
        nodes = self._ray.nodes()
        return [int(node["Resources"].get(resource, 0)) for node in nodes if node["Alive"]]

    def _count_total(self, resource: str) -> int:
        return sum(self._count_per_node(resource))

    def _list_allocations(self, *, use_gpu: bool, core_count: int) -> list[dict[str, int]]:
        """Return the resources of each actor: one GPU, or up to `core_count` cores of one node."""
        if use_gpu and (gpu_count := self._count_total("GPU")):
            return [{"num_gpus": 1}] * gpu_count
        allocations = []
        for node_cores in filter(None, self._count_per_node("CPU")):
            actor_count = max(1, node_cores // core_count)
            allocations += [{"num_cpus": min(node_cores, core_count)}] * actor_count
        if not allocations:
            raise WorkError("The Ray cluster has no CPU or GPU resources.")
        return allocations

    def _get_result(self, future: Any) -> Any:
        try:
            return self._ray.get(future)
        except self._ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            if isinstance(cause, ProbegenError | OSError):
                raise cause from None
            raise WorkError(f"A Ray task failed: {error}") from None
