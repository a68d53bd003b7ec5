"""The adapter for CTC models, which are decoded greedily and without a language model."""

from typing import Any

import numpy as np
import torch
import transformers

from probegen.core.samples import SAMPLE_RATE
from probegen.io.audio.levels import Signal
from probegen.io.hub import wrap_gated_errors
from probegen.recognizers.architectures.base import pad_short_signal
from probegen.recognizers.architectures.catalog import find_language_adapter
from probegen.recognizers.architectures.likelihoods import (
    SegmentedTexts,
    SegmentLosses,
    Segments,
    compute_segment_losses,
    score_ctc_prefixes,
    tokenize_segments,
)
from probegen.recognizers.architectures.pretrained import TransformersAdapter
from probegen.text.verbalization import verbalize_words

_MAX_INPUT_SAMPLES = 60 * SAMPLE_RATE  # attention is quadratic in the input length
_CHUNK_SAMPLES = 30 * SAMPLE_RATE
_OVERLAP_SAMPLES = 5 * SAMPLE_RATE


class FrameSynchronousAdapter(TransformersAdapter):
    """A CTC model or a transducer. It takes no prompt, and may have a restricted alphabet."""

    max_window_samples = _MAX_INPUT_SAMPLES

    def load_processor(self) -> Any:
        # AutoProcessor would also load the checkpoint's language model.
        self.tokenizer = self.load_component("AutoTokenizer")
        return self.load_component("AutoFeatureExtractor")

    def tokenize_text(self, segments: Segments, language: str) -> tuple[list[int], list[int]]:
        """Return the tokens and offsets of `segments`, converted to the model's alphabet."""
        normalized = [segment and self._normalize_text(segment, language) for segment in segments]
        return tokenize_segments(normalized, self._encode_text)

    def _normalize_text(self, text: str, language: str) -> str:
        """Convert `text` to the model's alphabet, which usually has one case and no digits."""
        tokenizer = self.tokenizer
        alphabet = set("".join(tokenizer.get_vocab().keys() - tokenizer.all_special_tokens))
        if any(char.isdigit() and char not in alphabet for char in text):
            text = "".join(f" {word.readings[0]}" for word in verbalize_words(text, language))
        if not any(map(str.islower, alphabet)):
            text = text.upper()
        elif not any(map(str.isupper, alphabet)):
            text = text.lower()
        supported_chars = (char for char in text if char in alphabet or not char.isalnum())
        return "".join(char if char in alphabet else " " for char in supported_chars)

    def _encode_text(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(" ".join(text.split()), add_special_tokens=False))


class Ctc(FrameSynchronousAdapter):
    model_class_name = "AutoModelForCTC"
    _language: str | None = None
    _last_pass: tuple[Signal, list[torch.Tensor]] | None = None  # its signal and logits

    def use_language(self, language: str) -> None:
        """Load the adapter and the vocabulary for `language`, if the checkpoint is an MMS model."""
        if language == self._language or not getattr(self.network.config, "adapter_attn_dim", None):
            return
        if adapter := find_language_adapter(self.source, self.commit, language):
            # A checkpoint fine-tuned on one language may store its adapter in the main file.
            if len(self.tokenizer.vocab) > 1 or self._has_adapter_file(adapter):
                with wrap_gated_errors(self.source):
                    self.network.load_adapter(adapter, revision=self.commit)
            self.tokenizer.set_target_lang(adapter)
        self._language, self._last_pass = language, None

    def _has_adapter_file(self, adapter: str) -> bool:
        filename = f"adapter.{adapter}.safetensors"
        options = {"revision": self.commit, "_raise_exceptions_for_missing_entries": False}
        return transformers.utils.cached_file(self.source, filename, **options) is not None

    def transcribe(self, signals: list[Signal], language: str) -> list[str]:
        self.use_language(language)
        tokenizer, batch_logits = self.tokenizer, self._get_batch_logits(signals)
        texts = [tokenizer.decode(logits.argmax(-1).tolist()) for logits in batch_logits]
        for token in set(tokenizer.all_special_tokens) - {tokenizer.unk_token}:
            if token.startswith(("<", "[")):
                texts = [text.replace(token, "") for text in texts]
        return texts

    def _get_batch_logits(self, signals: list[Signal]) -> list[torch.Tensor]:
        """Return the logits of `signals`. A clip's transcript and likelihoods share one pass."""
        if len(signals) > 1 or self.has_intervention:
            return self.compute_batch_logits(signals)
        if not (self._last_pass and np.array_equal(self._last_pass[0], signals[0])):
            self._last_pass = signals[0], self.compute_batch_logits(signals)
        return self._last_pass[1]

    def compute_batch_logits(self, signals: list[Signal]) -> list[torch.Tensor]:
        """Run each of `signals` alone, since padding changes the output of wav2vec2-base."""
        return [self.compute_logits(signal) for signal in signals]

    @torch.inference_mode()
    def compute_logits(self, signal: Signal) -> torch.Tensor:
        """Return one row of logits per frame. A long `signal` is run in overlapping chunks."""
        if len(signal) <= _MAX_INPUT_SAMPLES:
            return self._run_network(signal)
        chunks = []
        for start in range(0, len(signal), _CHUNK_SAMPLES):
            end, input_start = start + _CHUNK_SAMPLES, max(0, start - _OVERLAP_SAMPLES)
            samples = signal[input_start : end + _OVERLAP_SAMPLES]
            frames = self._run_network(samples)
            bounds = (round((n - input_start) * len(frames) / len(samples)) for n in (start, end))
            chunks.append(frames[slice(*bounds)])
        return torch.cat(chunks)

    def _run_network(self, signal: Signal) -> torch.Tensor:
        padded_signal = pad_short_signal(signal)
        inputs = self.processor(padded_signal, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        logits: torch.Tensor = self.network(**self.to_device(inputs)).logits[0]
        # A CTC model has no cross-attention to mask, so only the attended frames are decoded.
        return logits[self.get_attended_frames(len(logits))].float().cpu()

    def compute_losses(self, signal: Signal, language: str, texts: SegmentedTexts) -> SegmentLosses:
        """Return the segment losses of `texts`, marginalized over all CTC alignments."""
        self.use_language(language)
        log_probs = self._get_batch_logits([signal])[0].double().log_softmax(-1).numpy()
        delimiter = getattr(self.tokenizer, "word_delimiter_token_id", None)
        blank, losses = self.network.config.pad_token_id, []
        for segments in texts:
            tokens, offsets = self.tokenize_text(segments, language)
            # Most models also emit a delimiter after the last word.
            all_tokens = tokens if delimiter is None else [*tokens, delimiter]
            prefix_scores, exact_scores = score_ctc_prefixes(log_probs, all_tokens, blank)
            if not np.isfinite(prefix_scores[len(tokens)]):
                return None
            total_score = np.logaddexp.reduce(exact_scores[len(tokens) :])
            losses.append(compute_segment_losses(segments, offsets, prefix_scores, total_score))
        return losses
