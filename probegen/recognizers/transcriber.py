"""A recognizer with a cache, so that a model runs only once on the same audio and options."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, Self, TypedDict

from probegen.core.digests import compute_digest, digest_bytes
from probegen.core.errors import InputError, ProbegenError, WorkError, format_count, wrap_errors
from probegen.core.records import InferenceOptions
from probegen.core.samples import Samples, to_seconds
from probegen.core.sequences import split_batches
from probegen.core.threads import limit_torch_threads
from probegen.io.audio.files import decode_audio, encode_flac
from probegen.io.cache import Cache
from probegen.recognizers.base import (
    ACTIVATIONS,
    LIKELIHOOD,
    TRANSLATE,
    InferenceRequest,
    RejectedClipError,
    ResponseMismatchError,
    TruncatedTranscript,
    to_transcript,
)
from probegen.recognizers.model import Model
from probegen.recognizers.providers import open_recognizer
from probegen.recognizers.resume import acquire_token, mark_attempt_resumable

_VERSION = 1
_OPTIONS_VERSION = 4  # the cache version of requests that have options
_STAGE = "answers"


class InferenceRecord(TypedDict):
    answer: Any  # text, likelihoods or activations
    truncated: bool
    time: float  # in seconds
    runtime: dict[str, str]
    rejection: NotRequired[str]  # why the model rejected the clip; `answer` is then empty
    attempt_id: NotRequired[str]  # a rejection is valid only within that attempt


InferenceResult = InferenceRecord | ProbegenError


class InferenceTask(NamedTuple):
    """An inference request whose audio is in a file."""

    audio_digest: str
    path: Path
    duration_seconds: float
    language: str
    options: InferenceOptions = {}

    @classmethod
    def from_samples(cls, samples: Samples, language: str, cache: Cache) -> Self:
        digest = cache.put_blob(encode_flac(samples))
        return cls(digest, cache.get_path("blobs", digest), to_seconds(len(samples)), language)

    def load_request(self) -> InferenceRequest:
        return InferenceRequest(decode_audio(self.path.read_bytes()), self.language, self.options)


class Transcriber:
    def __init__(self, model: Model, cache: Cache) -> None:
        self.model, self.cache = model, cache
        self.recognizer = open_recognizer(model, cache)
        self._has_stored_answer = False

    def build_factory(self, device: str | None = None) -> Callable[[], Transcriber]:
        """Return a picklable factory of transcribers on `device` that use the same cache keys."""
        model = self.model.model_copy(update={"device": device}) if device else self.model
        return partial(Transcriber, model, self.cache)

    @cached_property
    def description(self) -> dict[str, Any]:
        return self.recognizer.describe()

    @cached_property
    def fingerprint(self) -> str:
        if not self.is_opaque:
            return compute_digest(_VERSION, self.description)
        token = acquire_token(self.cache, compute_digest(self.description), self.model.label)
        return compute_digest(_VERSION, self.description, token)

    @property
    def is_opaque(self) -> bool:
        """Whether the weights could change while the description stays the same."""
        return not (self.recognizer.identifies_weights or self.model.revision)

    def _compute_key(self, task: InferenceTask) -> str:
        options = {**task.options, "version": _OPTIONS_VERSION} if task.options else {}
        return compute_digest(self.fingerprint, task.audio_digest, task.language, options)

    def get_record(self, task: InferenceTask) -> InferenceRecord | None:
        record: InferenceRecord | None = self.cache.get(_STAGE, self._compute_key(task))
        is_expired = record and record.get("attempt_id") not in (None, self.cache.attempt.id)
        return None if is_expired else record

    def get_rejection(self, task: InferenceTask) -> str | None:
        """Return the reason why the model rejected `task`, or None."""
        record = self.get_record(task)
        return record.get("rejection") if record else None

    def require_record(self, task: InferenceTask) -> InferenceRecord:
        if (record := self.get_record(task)) is None:
            key = self._compute_key(task)
            raise WorkError(f"Cache entry {key} for model {self.model.label} is missing.")
        return record

    def _store_record(self, task: InferenceTask, record: InferenceRecord) -> None:
        key = self._compute_key(task)  # acquires the resume token, so it must come first
        if "rejection" in record:
            record = record | {"attempt_id": self.cache.attempt.id}
        elif self.is_opaque and not self._has_stored_answer:
            mark_attempt_resumable(self.cache, compute_digest(self.description))
            self._has_stored_answer = True
        self.cache.put(_STAGE, key, record)

    def find_uncached_tasks(self, tasks: Sequence[InferenceTask]) -> list[InferenceTask]:
        """Return the distinct `tasks` that have no record, longest first.

        That order minimizes padding, and causes any out-of-memory error in the first batch.
        """
        distinct_tasks = {self._compute_key(task): task for task in tasks}.values()
        uncached_tasks = (task for task in distinct_tasks if self.get_record(task) is None)
        return sorted(uncached_tasks, key=lambda task: (-task.duration_seconds, task.audio_digest))

    def run_tasks(self, tasks: Sequence[InferenceTask]) -> Generator[InferenceTask]:
        """Run, cache and yield each of `tasks`. The next batch is prefetched during inference."""
        if not tasks:
            return
        with wrap_errors(self.model.label):
            batch_size = self.recognizer.get_batch_size()
        batches, stored_count = split_batches(tasks, batch_size), 0
        unverified_results: list[InferenceResult] = []
        with ThreadPoolExecutor(1) as reader:
            prefetched = reader.map(InferenceTask.load_request, batches[0])
            for batch, next_batch in zip(batches, [*batches[1:], []], strict=True):
                requests = list(prefetched)
                prefetched = reader.map(InferenceTask.load_request, next_batch)
                infer = partial(self.recognizer.infer_batch, requests, is_last=not next_batch)
                try:
                    results, is_verified = self._run_inference(requests, infer)
                except ResponseMismatchError:
                    for task in tasks[:stored_count]:
                        self.cache.get_path(_STAGE, self._compute_key(task)).unlink(missing_ok=True)
                    raise
                unverified_results += results
                if is_verified:
                    verified_count = stored_count + len(unverified_results)
                    list(self.store_batch(tasks[stored_count:verified_count], unverified_results))
                    stored_count, unverified_results = verified_count, []
                yield from batch

    def store_batch(
        self, tasks: Sequence[InferenceTask], results: Sequence[InferenceResult]
    ) -> Iterator[InferenceTask]:
        """Cache the successful `results` and yield their `tasks`, then raise the first error."""
        for task, result in zip(tasks, results, strict=True):
            if not isinstance(result, ProbegenError):
                self._store_record(task, result)
                yield task
        for result in results:
            if isinstance(result, ProbegenError):
                raise result

    def compute_records(self, requests: Sequence[InferenceRequest]) -> list[InferenceResult]:
        return self._run_inference(requests, lambda: (self.recognizer.answer(requests), True))[0]

    def _run_inference(
        self, requests: Sequence[InferenceRequest], infer: Callable[[], tuple[list[Any], bool]]
    ) -> tuple[list[InferenceResult], bool]:
        """Time `infer`, and return the results of `requests` and whether they are verified."""
        label = self.model.label
        with wrap_errors(label):
            runtime = self.recognizer.get_runtime_info()  # this loads the model, which is not timed
            with limit_torch_threads():
                start_time = time.perf_counter()
                answers, is_verified = infer()
        if len(answers) != len(requests):
            answer_count = format_count(len(answers), "answer")
            raise WorkError(f"{label} returned {answer_count}: expected {len(requests)}.")
        seconds = round((time.perf_counter() - start_time) / len(requests), 4)
        results: list[InferenceResult] = []
        for request, answer in zip(requests, answers, strict=True):
            expects_text = {LIKELIHOOD, ACTIVATIONS}.isdisjoint(request.options)
            if expects_text and not isinstance(answer, str | ProbegenError):
                raise WorkError(f"{label} returned {answer!r:.80} instead of text.")
            is_truncated = isinstance(answer, TruncatedTranscript)
            record = InferenceRecord(
                answer=answer, truncated=is_truncated, time=seconds, runtime=runtime
            )
            if isinstance(answer, RejectedClipError):
                results.append(record | {"answer": "", "rejection": str(answer)})
            else:
                results.append(answer if isinstance(answer, ProbegenError) else record)
        return results, is_verified

    def validate_support(
        self,
        language: str,
        capabilities: Iterable[str] = (),
        layers: Iterable[int] = (),
        target_languages: Iterable[str] = (),
    ) -> None:
        """Raise `InputError` if the model does not support an argument. No weights are loaded."""
        label = self.model.label
        self.recognizer.validate_language(language)
        if unsupported := sorted(set(capabilities) - self.recognizer.get_capabilities()):
            reason = "only a model that runs in transformers exposes its layers and logits"
            if unsupported == [TRANSLATE]:
                reason = (
                    "only a multilingual Whisper, Canary, Granite or Voxtral model that runs in "
                    "transformers takes a target language"
                )
            names = "`, `".join(unsupported)
            raise InputError(
                f"{label} does not support `{names}`: {reason}. Use a Hugging Face model that does."
            )
        for target_language in target_languages:
            self.recognizer.validate_translation(language, target_language)
        for layer in layers:
            if (layer_count := self.recognizer.count_encoder_layers()) and abs(layer) > layer_count:
                depth = format_count(layer_count, "layer")
                raise InputError(f"Invalid `layer` {layer}: the encoder of {label} has {depth}.")

    def transcribe(
        self,
        samples: Samples,
        language: str,
        options: InferenceOptions | None = None,
        *,
        refresh_cache: bool = False,
    ) -> str:
        task = InferenceTask(digest_bytes(encode_flac(samples)), Path(), 0, language, options or {})
        if refresh_cache or self.get_record(task) is None or self.get_rejection(task):
            results = self.compute_records([InferenceRequest(samples, language, task.options)])
            list(self.store_batch([task], results))
        return self.get_transcript(task)

    def get_transcript(self, task: InferenceTask) -> str:
        record = self.require_record(task)
        if "rejection" in record:
            raise RejectedClipError(record["rejection"])
        return to_transcript(record["answer"], is_truncated=record["truncated"])
