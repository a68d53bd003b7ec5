"""The `Recognizer` interface, and its request, transcript and error types."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from probegen.core.errors import WorkError
from probegen.core.records import InferenceOptions
from probegen.core.samples import Samples
from probegen.io.cache import Cache
from probegen.recognizers.model import Model

TRANSLATE, ATTEND, LIKELIHOOD = "translate", "attend", "likelihood"
STEER, PATCH, ACTIVATIONS = "steer", "patch", "activations"
TRIM_PADDING = "trim_padding"


class InferenceRequest(NamedTuple):
    samples: Samples  # mono, 16 kHz
    language: str
    options: InferenceOptions = {}  # empty for a plain transcript


class TruncatedTranscript(str):
    """A transcript that ends because the model reached its token limit."""


class ResponseMismatchError(WorkError):
    """The replies do not match the requests, so earlier answers may belong to other clips."""


class RejectedClipError(WorkError):
    """The model rejected one clip. That clip is recorded as failed, and the run continues."""


def to_transcript(text: str, *, is_truncated: bool) -> str:
    return TruncatedTranscript(text) if is_truncated else str(text)


class Recognizer:
    """The base class of providers. Register a subclass in the entry point `probegen.recognizers`.

    Args:
        model: The model's spec and settings.
        cache: The cache of the current run.
    """

    # Whether `describe` changes with the weights. If not, reusing answers requires a `revision`.
    identifies_weights = False
    keeps_weights_mapped = False  # if so, they are not copied, and all processes share their memory

    def __init__(self, model: Model, cache: Cache) -> None:
        self.model = model
        self.cache = cache

    def describe(self) -> dict[str, Any]:
        """Describe the model for the cache key. This method must not load weights.

        Returns:
            Every value that affects the model's answers, as JSON-serializable data.
        """
        return {"model": self.model.model, "revision": self.model.revision}

    def get_capabilities(self) -> frozenset[str]:
        """Return the supported subset of `translate`, `attend`, `likelihood`, `steer`, `patch`."""
        return frozenset()

    def count_encoder_layers(self) -> int | None:
        """Return the number of encoder layers, or None if it is unknown without the weights."""
        return None

    def validate_language(self, language: str) -> None:
        """Raise `InputError` if the model is known not to support `language`."""

    def validate_translation(self, language: str, target_language: str) -> None:
        """Raise `InputError` if the model is known not to translate between these languages."""

    def get_batch_size(self) -> int:
        return 1

    def is_lightweight(self) -> bool:
        """Return whether to run one replica of the model per CPU core."""
        return False

    def list_devices(self) -> list[str]:
        """Return the GPUs that can each run a replica, such as `cuda:0` and `cuda:1`."""
        return []

    def get_runtime_info(self) -> dict[str, str]:
        """Return the device and the dtype in use, which are stored with each answer."""
        return {}

    def answer(self, requests: Sequence[InferenceRequest]) -> list[Any]:
        """Run the model on one batch.

        Args:
            requests: The audio, language and options of each clip.

        Returns:
            One raw transcript per request. A failed request may have a `WorkError` instead, which
            preserves the other answers and then stops the model, unless it is a
            `RejectedClipError`.

        Raises:
            WorkError: The model failed. A failure must never be returned as empty text.
        """
        raise NotImplementedError

    def infer_batch(
        self, requests: Sequence[InferenceRequest], *, is_last: bool
    ) -> tuple[list[Any], bool]:
        """Return the answers to `requests`, and whether all answers so far are verified.

        An answer is stored only once it is verified to match its request. All answers must be
        verified after the batch with `is_last`, and after a batch that contains a failure.
        """
        return self.answer(requests), True

    def close(self) -> None:
        """Release the recognizer's processes and connections."""
