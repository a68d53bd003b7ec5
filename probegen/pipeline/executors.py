"""Local parallel execution. An executor only fills the cache, from which callers read results."""

import logging
import math
import os
import re
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, Self

from probegen.core.digests import compute_digest
from probegen.core.errors import InputError, WorkError, format_count, wrap_errors
from probegen.core.progress import track_progress
from probegen.core.sequences import split_batches
from probegen.core.threads import use_passive_wait_if_busy
from probegen.recognizers.model import Model
from probegen.recognizers.transcriber import InferenceTask, Transcriber

log = logging.getLogger("probegen")

_MAX_CONSECUTIVE_REJECTIONS = 8  # before a control request checks that the model works at all
_MIN_PARALLEL_TASKS = 40  # below this, loading more replicas costs more time than it saves
_TASKS_PER_JOB = 6
_MAX_REPLICAS = 8
_BATCHES_PER_JOB = 4  # on a GPU, where all batches after the first are prefetched

type JobFunction = Callable[..., Any]  # called in a worker as `job_function(state, job)`
type WorkerStateFactory = Callable[[], Any]  # creates an object that is slow to load

_worker_states: dict[str, Any] = {}


@dataclass(frozen=True)
class Shard:
    index: int
    count: int

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        """Parse `text` as I/N. Job arrays are numbered from 0 or from 1, so N/N equals 0/N."""
        if not text:
            return None
        match = re.fullmatch(r"(\d{1,9})/([1-9]\d{0,8})", text.strip())
        if match is None or int(match[1]) > int(match[2]):
            expected = "I/N, such as 3/8, with I from 0 to N-1 or 1 to N"
            raise InputError(f"Invalid --shard {text!r}: expected {expected}.")
        return cls(int(match[1]) % int(match[2]), int(match[2]))

    def contains(self, key: str) -> bool:
        return int(compute_digest(key), 16) % self.count == self.index


class Executor(ExitStack):
    """The local executor, which uses all cores and GPUs of this machine."""

    keeps_models_loaded = False  # by default, each model is unloaded to free memory for the next

    def __enter__(self) -> Self:
        self.enter_context(use_passive_wait_if_busy())
        return self

    def assign_device(self, model: Model) -> Model:
        """Return `model` with the device that this executor will use. Locally, it is unchanged."""
        return model

    def transcribe(self, transcriber: Transcriber, tasks: Sequence[InferenceTask]) -> int:
        """Run and count the uncached `tasks`. Raise `WorkError` if most `tasks` are rejected."""
        label = transcriber.model.label
        try:
            pending = transcriber.find_uncached_tasks(tasks)
            completed = self._run_with_rejection_limit(transcriber, pending, tasks)
            for _ in track_progress(completed, label, len(pending)):
                pass
        finally:
            if not self.keeps_models_loaded:
                transcriber.recognizer.close()
        rejections = list(filter(None, map(transcriber.get_rejection, tasks)))
        summary = f"{label} rejected {len(rejections)} of {format_count(len(tasks), 'clip')}."
        if 2 * len(rejections) > len(tasks):
            raise WorkError(f"{rejections[0]}\n{summary}")
        if rejections:
            log.warning(f"{summary} The first reason: {rejections[0]}")
        return len(pending)

    def _run_with_rejection_limit(
        self, transcriber: Transcriber, pending: list[InferenceTask], tasks: Sequence[InferenceTask]
    ) -> Iterator[InferenceTask]:
        """Run the `pending` subset of `tasks`, and abort if the model rejects every request."""
        max_rejections = _MAX_CONSECUTIVE_REJECTIONS
        while pending:
            rejection_count = 0
            with closing(self._run_tasks(transcriber, pending)) as completed:
                for task in completed:
                    yield task
                    rejection_count = rejection_count + 1 if transcriber.get_rejection(task) else 0
                    if rejection_count == max_rejections:
                        break
                else:
                    return
            self._send_control_request(transcriber, tasks)
            pending, max_rejections = transcriber.find_uncached_tasks(pending), 2 * max_rejections

    def _send_control_request(
        self, transcriber: Transcriber, tasks: Sequence[InferenceTask]
    ) -> None:
        """Raise `WorkError` if the model rejects a previously accepted or median-length task.

        Tasks are sent longest first, so consecutive rejections may only reflect a length limit.
        """
        completed = filter(transcriber.get_record, tasks)
        accepted = [task for task in completed if not transcriber.get_rejection(task)]
        candidates = sorted(accepted or tasks, key=lambda task: task.duration_seconds)
        # A unique digest bypasses the cache, and preserves the cached result.
        control = candidates[len(candidates) // 2]._replace(audio_digest=uuid.uuid4().hex)
        list(self._run_tasks(transcriber, [control]))
        if reason := transcriber.get_rejection(control):
            raise WorkError(
                f"{reason}\n{transcriber.model.label} rejected {_MAX_CONSECUTIVE_REJECTIONS} or "
                "more consecutive clips and a control clip, so transcription was aborted."
            )

    def _run_tasks(
        self, transcriber: Transcriber, tasks: list[InferenceTask]
    ) -> Generator[InferenceTask]:
        """Yield each of `tasks` when the model has completed it."""
        if len(tasks) < _MIN_PARALLEL_TASKS:
            return transcriber.run_tasks(tasks)
        can_use_any_gpu = transcriber.model.device in (None, "cuda")
        if can_use_any_gpu and len(devices := transcriber.recognizer.list_devices()) > 1:
            return _run_on_gpus(transcriber, tasks, devices)
        replica_count = min(self.get_worker_count(), _MAX_REPLICAS)
        if replica_count < 2 or not transcriber.recognizer.is_lightweight():
            return transcriber.run_tasks(tasks)
        jobs = split_batches(tasks, _TASKS_PER_JOB)
        results = self.map_jobs(_run_batch, transcriber.build_factory(), jobs, replica_count)
        return (task for batch in results for task in batch)

    def get_worker_count(self) -> int:
        from joblib import cpu_count  # respects the CPU limits of containers and Slurm

        return int(os.environ.get("PROBEGEN_JOBS") or cpu_count())

    def map_jobs(
        self,
        job_function: JobFunction,
        state_factory: WorkerStateFactory,
        jobs: Iterable[Any],
        worker_count: int,
        *,
        use_gpu: bool = False,
    ) -> Iterable[Any]:
        """Yield `job_function(state, job)` for each of `jobs`, in completion order.

        `jobs` is consumed lazily. Each worker calls `state_factory` once. `use_gpu` requests a GPU
        for each worker; it has no effect locally, where every process can access all GPUs.
        """
        from joblib import Parallel, delayed

        options = {"initializer": _initialize_worker, "initargs": (os.getpid(),)}
        pool = Parallel(worker_count, return_as="generator_unordered", batch_size=1, **options)
        arguments = (uuid.uuid4().hex, state_factory, job_function)
        results: Iterable[Any] = pool(delayed(_run_job)(*arguments, job) for job in jobs)
        return results


def _run_on_gpus(
    transcriber: Transcriber, tasks: list[InferenceTask], devices: list[str]
) -> Generator[InferenceTask]:
    """Run `tasks` in one process per device. An idle process receives the next few batches."""
    loky = import_module("joblib.externals.loky")  # its workers do not import `__main__` again
    with ExitStack() as stack:
        idle_workers: list[Callable[..., Future[Any]]] = []
        for device in devices:
            pool = loky.ProcessPoolExecutor(
                1, initializer=_initialize_worker, initargs=(os.getpid(),)
            )
            stack.callback(pool.shutdown, kill_workers=True)
            state_factory = transcriber.build_factory(device)
            idle_workers.append(partial(pool.submit, _run_job, device, state_factory))
        running: dict[Future[Any], Callable[..., Future[Any]]] = {}
        try:
            # The batch size depends on the loaded weights, so it is queried from the workers.
            size_futures = [submit(_get_batch_size, None) for submit in idle_workers]
            batch_size = min(future.result() for future in size_futures)
            batch_count = max(1, min(_BATCHES_PER_JOB, len(tasks) // (batch_size * len(devices))))
            queue = deque(split_batches(tasks, batch_size * batch_count))
            while queue or running:
                while idle_workers and queue:
                    submit = idle_workers.pop()
                    running[submit(_run_batch, queue.popleft())] = submit
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    idle_workers.append(running.pop(future))
                    yield from future.result()
        except BrokenExecutor:
            raise WorkError(
                f"A GPU worker process of {transcriber.model.label} terminated unexpectedly, "
                "possibly because it ran out of memory."
            ) from None


def _get_batch_size(transcriber: Transcriber, _: None) -> int:
    with wrap_errors(transcriber.model.label):
        return transcriber.recognizer.get_batch_size()


def _run_batch(transcriber: Transcriber, tasks: list[InferenceTask]) -> list[InferenceTask]:
    return list(transcriber.run_tasks(tasks))


def _initialize_worker(parent_pid: int) -> None:
    """Keep this worker alive until the process `parent_pid` exits, and then terminate it."""
    # loky restarts a worker that grows by 300 MB after its first job, as when it loads a model.
    loky: Any = import_module("joblib.externals.loky.process_executor")
    loky._MAX_MEMORY_LEAK_SIZE = math.inf

    def watch_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.5)
        os._exit(1)

    if os.getppid() == parent_pid:  # on Windows, the worker's parent is a launcher instead
        threading.Thread(target=watch_parent, daemon=True).start()


def _run_job(
    state_key: str, state_factory: WorkerStateFactory, job_function: JobFunction, job: Any
) -> Any:
    """Run `job` in a worker. Jobs with the same `state_key` share one result of `state_factory`."""
    if state_key not in _worker_states:
        _worker_states.clear()
        _worker_states[state_key] = state_factory()
    return job_function(_worker_states[state_key], job)
