"""The adapter for Whisper models."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, partial, wraps
from typing import Any

import numpy as np
import torch

from probegen.core.errors import InputError
from probegen.core.records import InferenceOptions
from probegen.core.samples import SAMPLE_RATE
from probegen.core.transcript import Span
from probegen.io.audio.levels import Signal
from probegen.languages.words import is_unspaced
from probegen.recognizers.architectures.likelihoods import (
    SegmentedTexts,
    SegmentLosses,
    compute_segment_losses,
    score_decoder_prefixes,
    tokenize_segments,
)
from probegen.recognizers.architectures.pretrained import TransformersAdapter
from probegen.recognizers.architectures.recognizer import CheckpointRecognizer
from probegen.recognizers.base import to_transcript
from probegen.recognizers.language_codes import to_whisper_code

_TRIMMED_PADDING_SAMPLES = 2 * SAMPLE_RATE
_TRIMMED_TOKENS_PER_SECOND = 10


class Whisper(TransformersAdapter):
    max_window_samples: int
    max_decoder_tokens: int
    needs_trailing_frames = True

    def __init__(self, recognizer: CheckpointRecognizer) -> None:
        super().__init__(recognizer)
        self.max_window_samples = self.processor.feature_extractor.n_samples
        self.max_decoder_tokens = self.network.config.max_target_positions
        if self.device.type == "cpu" and not recognizer.keeps_weights_mapped:
            # Column-major weights make single-token products faster on a CPU. The copy costs time
            # and memory, whereas the memory-mapped file is shared by all workers.
            for module in (self.network.proj_out, *self.network.model.decoder.modules()):
                if isinstance(module, torch.nn.Linear):
                    module.weight.data = module.weight.data.t().contiguous().t()
        if self.device.type == "cuda" and self.dtype == "float32":
            # The fused float32 kernel pads the single query of a decoding step to a whole block.
            eager_config = copy(self.network.config)
            eager_config._attn_implementation = "eager"
            for layer in self.network.model.decoder.layers:
                layer.encoder_attn.config = eager_config
        _memoize_encoder_layers(self.network.model.encoder)

    def infer_with_options(self, signal: Signal, language: str, options: InferenceOptions) -> Any:
        if not options.get("trim_padding"):
            return super().infer_with_options(signal, language, options)
        if len(signal) <= self.max_window_samples:
            return self._transcribe_trimmed(signal, language)
        return self.transcribe_windows([signal], partial(self.transcribe, language=language))[0]

    def _transcribe_trimmed(self, signal: Signal, language: str) -> str:
        """Encode only `signal` and a short padding, in place of a window of 30 s.

        For a typical sentence, that takes a third of the time. Whisper was not trained on such
        input, and can loop, so the token limit is low.
        """
        span = Span(0, len(signal) + _TRIMMED_PADDING_SAMPLES)

        def trim_frames(layer: Any, args: Any) -> Any:
            hidden, *other_args = args
            return hidden[:, self.get_frame_slice(span, len(signal), hidden.shape[1])], *other_args

        token_limit = _TRIMMED_TOKENS_PER_SECOND * span.length // SAMPLE_RATE
        with self.network.model.encoder.layers[0].register_forward_pre_hook(trim_frames):
            return self.transcribe([signal], language, token_limit=token_limit)[0]

    def extract_features(self, signals: list[Signal]) -> Any:
        """Return the input features of `signals`, each padded to 30 s regardless of the batch."""
        device = str(self.device) if self.device.type == "cuda" else "cpu"
        extract = partial(
            self.processor.feature_extractor, sampling_rate=SAMPLE_RATE, device=device
        )
        return self.to_device(extract(signals, return_tensors="pt", return_attention_mask=True))

    def transcribe(
        self,
        signals: list[Signal],
        language: str,
        task: str = "transcribe",
        token_limit: int | None = None,
    ) -> list[str]:
        config = self.network.generation_config
        limit = self.max_decoder_tokens - len(self.build_prompt_tokens(language))
        limit = min(limit, token_limit or limit)
        prompt = {"language": to_whisper_code(language), "task": task}
        rows = self.network.generate(
            **self.extract_features(signals),
            **(prompt if config.is_multilingual else {}),
            num_beams=self.settings.beams,
            do_sample=False,
            temperature=0.0,
            condition_on_prev_tokens=False,
            return_timestamps=False,
            max_new_tokens=limit,
        )
        texts = self.processor.batch_decode(rows, skip_special_tokens=True)
        lengths = (rows != config.pad_token_id).sum(dim=1).tolist()  # the rows have no EOS token
        return [
            to_transcript(text.strip(), is_truncated=length >= limit)
            for text, length in zip(texts, lengths, strict=True)
        ]

    def translate(self, signals: list[Signal], language: str, target_language: str) -> list[str]:
        """Use the `translate` task for English, and else force the token of `target_language`."""
        if target_language == "en":
            return self.transcribe(signals, language, "translate")
        return self.transcribe(signals, target_language)

    def get_padded_length(self, sample_count: int) -> int:
        return self.max_window_samples

    def build_prompt_tokens(self, language: str) -> list[int]:
        config = self.network.generation_config
        tokens = [config.decoder_start_token_id]
        if config.is_multilingual:
            if (token := f"<|{to_whisper_code(language)}|>") not in config.lang_to_id:
                raise InputError(f"{self.source} does not support the language '{language}'.")
            tokens += [config.lang_to_id[token], config.task_to_id["transcribe"]]
        return [*tokens, config.no_timestamps_token_id]

    def tokenize_text(self, text: str | None) -> list[int]:
        """Return the tokens of `text`, or the EOS token if `text` is None."""
        tokenizer = self.processor.tokenizer
        if text is None:
            return [tokenizer.eos_token_id]
        return list(tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True))

    def encode_audio(self, signal: Signal) -> Any:
        return self.network.model.encoder(self.extract_features([signal]).input_features)

    @cached_property
    def _silence_encoding(self) -> Any:
        return self.encode_audio(np.zeros(SAMPLE_RATE, np.float32))  # any length pads to 30 s

    def compute_losses(self, signal: Signal, language: str, texts: SegmentedTexts) -> SegmentLosses:
        return self._score_texts(self.encode_audio(signal), language, texts)

    def compute_silence_losses(
        self, sample_count: int, language: str, texts: SegmentedTexts
    ) -> SegmentLosses:
        return self._score_texts(self._silence_encoding, language, texts)

    def _score_texts(self, encoding: Any, language: str, texts: SegmentedTexts) -> SegmentLosses:
        prompt, losses = self.build_prompt_tokens(language), []
        for segments in texts:
            tokens, offsets = tokenize_segments(segments, self._tokenize_transcript)
            if len(prompt + tokens) >= self.max_decoder_tokens:
                return None
            input_ids = torch.tensor([prompt + tokens], device=self.device)
            logits = self.network(encoder_outputs=encoding, decoder_input_ids=input_ids).logits[0]
            scores = score_decoder_prefixes(logits, tokens, self.tokenize_text(None))
            losses.append(compute_segment_losses(segments, offsets, *scores))
        return losses

    def _tokenize_transcript(self, text: str) -> list[int]:
        """Tokenize `text` with Whisper's leading space, unless its script has no spaces."""
        return self.tokenize_text(f" {text}" if text and not is_unspaced(text) else text)


def _memoize_encoder_layers(encoder: Any) -> None:
    """Cache the last output of each layer of `encoder`, so requests on one clip share one pass.

    The cache is per layer, so hooks still run, and a hook that modifies an output invalidates the
    caches of the later layers.
    """
    for layer in encoder.layers:
        layer.forward = _memoize_last_call(layer.forward)


def _memoize_last_call(forward: Callable[..., Any]) -> Callable[..., Any]:
    last_input: torch.Tensor | None = None
    last_output = None

    @wraps(forward)
    def run_cached(hidden: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        nonlocal last_input, last_output
        if len(hidden) > 1:  # a batch is large, and is never repeated
            return forward(hidden, *args, **kwargs)
        if last_input is None or not torch.equal(last_input, hidden):
            last_input, last_output = hidden, forward(hidden, *args, **kwargs)
        return last_output

    return run_cached
