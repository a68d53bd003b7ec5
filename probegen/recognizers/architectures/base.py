"""Loading a network, and running it on audio of any length within the available memory."""

import logging
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import Any

import numpy as np
import torch
import transformers

from probegen.core.errors import InputError
from probegen.core.records import InferenceOptions
from probegen.core.samples import SAMPLE_RATE
from probegen.io.audio.levels import Signal, to_float
from probegen.recognizers.architectures.catalog import MAX_TOKENS_PER_SECOND
from probegen.recognizers.architectures.recognizer import CheckpointRecognizer
from probegen.recognizers.architectures.windows import (
    bisect_signal,
    compute_windows,
    join_transcripts,
)
from probegen.recognizers.base import InferenceRequest, TruncatedTranscript, to_transcript

type BatchFunction = Callable[[list[Signal]], list[str]]

_MIN_INPUT_SAMPLES = SAMPLE_RATE // 10
_TOKEN_LIMIT_MARGIN = 32
_GPU_BATCH_SIZES = (16, 32, 64, 128, 256)
_CLIP_MEMORY_PER_WEIGHT_BYTE = 1 / 7  # for Whisper large, whose attention cache is unusually large
_LOOP_SUFFIX_LENGTH, _MIN_LOOP_REPEATS = 40, 3
# These warnings do not affect the transcript. All other warnings are shown.
_IGNORED_WARNINGS = (
    "Both `max_new_tokens`",  # our limit takes precedence over the checkpoint's `max_length`
    "generation flags are not valid",  # the checkpoint's sampling settings are unused
    "Ignoring clean_up_tokenization_spaces",  # the model's text is left unchanged
    "A custom logits processor of type",  # Whisper's `generate` passes its processors twice
    "Passing `generation_config` together with",  # and also its settings
)


def select_device() -> str:
    """Return the device for speech synthesis networks, which do not use Apple's MPS."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def filter_transformers_logs() -> None:
    transformers.utils.logging.disable_progress_bar()
    for handler in logging.getLogger("transformers").handlers:
        handler.addFilter(_is_relevant_record)


def _is_relevant_record(record: logging.LogRecord) -> bool:
    message = str(record.msg)
    if "LOAD REPORT" in message:  # probegen reports missing and unused weights itself
        return "MISMATCH" in message or "CONVERSION" in message
    return not any(fragment in message for fragment in _IGNORED_WARNINGS)


def pad_short_signal(signal: Signal) -> Signal:
    """Append zeros to `signal` if it is too short for a convolution or feature normalization."""
    return np.pad(signal, (0, max(0, _MIN_INPUT_SAMPLES - len(signal))))


def compute_token_limit(signal: Signal) -> int:
    """Return a token limit for `signal` that only a repetition loop reaches, in any script."""
    return _TOKEN_LIMIT_MARGIN + MAX_TOKENS_PER_SECOND * len(signal) // SAMPLE_RATE


def decode_rows(
    rows: Any, eos_tokens: list[int], limits: list[int], decode: Callable[[list[int]], str]
) -> list[str]:
    """Decode each of `rows` up to its first EOS token or its entry in `limits`, as if unbatched."""
    texts = []
    for row, limit in zip(rows.tolist(), limits, strict=True):
        end = next((index for index, token in enumerate(row[:limit]) if token in eos_tokens), None)
        texts.append(to_transcript(decode(row[:limit][:end]).strip(), is_truncated=end is None))
    return texts


def reject_missing_weights(source: str, missing_keys: Collection[str]) -> None:
    if missing_keys:
        raise InputError(
            f"Checkpoint {source} is missing {len(missing_keys)} of its weights, such as "
            f"{min(missing_keys)}. Those weights would be randomly initialized."
        )


class ModelAdapter:
    """A loaded network. Each subclass implements the inputs and decoding of one architecture."""

    max_window_samples: int | None = None  # the maximum input length
    max_decoder_tokens: int | None = None  # the maximum output length
    has_intervention = False  # whether the current request hooks or masks the network

    def __init__(self, recognizer: CheckpointRecognizer) -> None:
        filter_transformers_logs()
        self.settings, self.dtype = recognizer.model, recognizer.dtype
        self.source, self.commit = recognizer.checkpoint_location
        self.prompt, self.punctuation = recognizer.prompt, recognizer.punctuation
        self.device = torch.device(recognizer.device)
        self.network: Any = self.load_network().to(self.device).eval()
        self.batch_size = recognizer.fixed_batch_size or self._estimate_batch_size()

    def _estimate_batch_size(self) -> int:
        """Return the batch size that the free memory of the GPU allows.

        It is a power of two, so that it rarely differs between runs on one machine.
        """
        weight_bytes = sum(weight.nbytes for weight in self.network.parameters())
        clip_bytes = _CLIP_MEMORY_PER_WEIGHT_BYTE * weight_bytes * self.settings.beams
        capacity = torch.cuda.mem_get_info(self.device)[0] / clip_bytes
        return max(
            (size for size in _GPU_BATCH_SIZES if size <= capacity), default=_GPU_BATCH_SIZES[0]
        )

    def load_network(self) -> Any:
        raise NotImplementedError

    @torch.inference_mode()
    def answer(self, requests: Sequence[InferenceRequest]) -> list[Any]:
        answers: list[Any] = []
        for (language, options), group in groupby(requests, attrgetter("language", "options")):
            signals = [to_float(request.samples) for request in group]
            self.has_intervention = bool(options.keys() - {"likelihood", "audio_only"})
            if options:
                for signal in signals:
                    answers.append(self.infer_with_options(signal, language, options))
            else:
                transcribe = partial(self.transcribe, language=language)
                answers += self.transcribe_windows(signals, transcribe)
        return answers

    def transcribe_windows(self, signals: list[Signal], transcribe: BatchFunction) -> list[str]:
        windows_by_clip = [
            [signal[start:end] for start, end in compute_windows(signal, self.max_window_samples)]
            for signal in signals
        ]
        texts = iter(self._transcribe_fully(list(chain(*windows_by_clip)), transcribe))
        return [join_transcripts(list(islice(texts, len(windows)))) for windows in windows_by_clip]

    def _transcribe_fully(self, signals: list[Signal], transcribe: BatchFunction) -> list[str]:
        """Transcribe `signals`, and recursively bisect any signal that overflows the decoder."""
        texts = self._transcribe_batches(signals, transcribe)
        for index, (signal, text) in enumerate(zip(signals, texts, strict=True)):
            if self._has_decoder_overflow(signal, text):
                halves = [half for half in bisect_signal(signal) if half.any()]
                texts[index] = join_transcripts(self._transcribe_fully(halves, transcribe))
        return texts

    def _has_decoder_overflow(self, signal: Signal, text: str) -> bool:
        if not isinstance(text, TruncatedTranscript) or self.max_decoder_tokens is None:
            return False
        suffix = text[-_LOOP_SUFFIX_LENGTH - 1 : -1]  # the last character may be incomplete
        is_loop = text.count(suffix) >= _MIN_LOOP_REPEATS
        seconds = len(np.trim_zeros(signal)) / SAMPLE_RATE
        return not is_loop and seconds * MAX_TOKENS_PER_SECOND > self.max_decoder_tokens

    def _transcribe_batches(self, signals: list[Signal], transcribe: BatchFunction) -> list[str]:
        """Transcribe `signals` in batches, and halve `batch_size` on an out-of-memory error."""
        texts: list[str] = []
        while batch := signals[len(texts) : len(texts) + self.batch_size]:
            try:
                texts += transcribe(batch)
            except RuntimeError as error:  # on MPS, only the message identifies the error
                is_oom = isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
                if len(batch) == 1 or not is_oom:
                    raise
                self.batch_size = len(batch) // 2
        return texts

    def transcribe(self, signals: list[Signal], language: str) -> list[str]:
        """Transcribe one batch of windows. A token limit results in a `TruncatedTranscript`."""
        raise NotImplementedError

    def infer_with_options(self, signal: Signal, language: str, options: InferenceOptions) -> Any:
        """Return the transcript, likelihoods or activations of `signal` that `options` request."""
        raise NotImplementedError
