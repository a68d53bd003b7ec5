"""The adapters for generative transformers models other than Whisper."""

import base64
from functools import partial
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from probegen.core.samples import SAMPLE_RATE
from probegen.io.audio.files import encode_wav
from probegen.io.audio.levels import Signal, to_pcm
from probegen.languages import get_language_name
from probegen.recognizers.architectures.base import compute_token_limit, decode_rows
from probegen.recognizers.architectures.catalog import CANARY_WINDOW_SECONDS
from probegen.recognizers.architectures.fast_conformer import build_batch, trim_padding
from probegen.recognizers.architectures.likelihoods import (
    SegmentedTexts,
    SegmentLosses,
    compute_segment_losses,
    score_decoder_prefixes,
    tokenize_segments,
)
from probegen.recognizers.architectures.pretrained import TransformersAdapter
from probegen.recognizers.architectures.recognizer import CheckpointRecognizer


class GenerativeAdapter(TransformersAdapter):
    """A model with a `generate` method. A subclass needs to implement only `build_inputs`."""

    has_absolute_positions = False  # if so, `max_position_embeddings` limits the output length

    def __init__(self, recognizer: CheckpointRecognizer) -> None:
        super().__init__(recognizer)
        if self.has_absolute_positions:
            self.max_decoder_tokens = self.network.config.get_text_config().max_position_embeddings
        if self.settings.beams > 1:
            self.batch_size = 1  # the best beam depends on the token limit, which a batch shares

    def build_inputs(self, signals: list[Signal], language: str) -> Any:
        """Return the arguments of `generate` for `signals`, as a `BatchFeature`."""
        raise NotImplementedError

    def decode_tokens(self, tokens: list[int]) -> str:
        return str(self.processor.tokenizer.decode(tokens, skip_special_tokens=True))

    def prepare_inputs(self, signals: list[Signal], language: str) -> Any:
        return self.to_device(self.build_inputs(signals, language))

    def transcribe(self, signals: list[Signal], language: str) -> list[str]:
        return self.generate_texts(self.prepare_inputs(signals, language), signals)

    def generate_texts(self, inputs: Any, signals: list[Signal]) -> list[str]:
        prompt = inputs.get("input_ids", inputs.get("decoder_input_ids"))
        prompt_length = 1 if prompt is None else prompt.shape[1]  # 1: the decoder's start token
        limits = [compute_token_limit(signal) for signal in signals]
        if self.max_decoder_tokens:
            limits = [min(limit, self.max_decoder_tokens - prompt_length - 1) for limit in limits]
        options = {"num_beams": self.settings.beams, "do_sample": False}
        rows = self.network.generate(**inputs, **options, max_new_tokens=max(limits))
        return decode_rows(rows[:, prompt_length:], self._eos_tokens, limits, self.decode_tokens)

    @property
    def _eos_tokens(self) -> list[int]:
        tokens = self.network.generation_config.eos_token_id
        return tokens if isinstance(tokens, list) else [tokens]

    def compute_losses(self, signal: Signal, language: str, texts: SegmentedTexts) -> SegmentLosses:
        prompt_inputs, losses = self.prepare_inputs([signal], language), []
        encode = partial(self.processor.tokenizer.encode, add_special_tokens=False)
        for segments in texts:
            tokens, offsets = tokenize_segments(segments, encode)
            inputs, limit = self.append_tokens(prompt_inputs, tokens), self.max_decoder_tokens
            if limit and inputs["decoder_input_ids"].shape[1] > limit:
                return None
            logits = self.network(**inputs, use_cache=False).logits[0]
            scores = score_decoder_prefixes(logits, tokens, self._eos_tokens)
            losses.append(compute_segment_losses(segments, offsets, *scores))
        return losses

    def append_tokens(self, inputs: Any, tokens: list[int]) -> dict[str, Any]:
        """Return the `inputs` of one clip in the state after `generate` has produced `tokens`."""
        config = self.network.generation_config
        start_token = config.decoder_start_token_id
        start_token = config.bos_token_id if start_token is None else start_token
        prompt = inputs["decoder_input_ids"][0].tolist() if "decoder_input_ids" in inputs else []
        if prompt[:1] != [start_token]:
            prompt = [start_token, *prompt]
        return {**inputs, "decoder_input_ids": torch.tensor([prompt + tokens], device=self.device)}


class DecoderOnlyAdapter(GenerativeAdapter):
    """A language model whose prompt has one token per encoder frame."""

    def prepare_inputs(self, signals: list[Signal], language: str) -> Any:
        inputs = super().prepare_inputs(signals, language)
        if self.attention_region:
            (indexes,) = torch.where(inputs["input_ids"][0] == self.network.config.audio_token_id)
            inputs["attention_mask"][0, indexes] = 0
            inputs["attention_mask"][0, indexes[self.get_attended_frames(len(indexes))]] = 1
        return inputs

    def append_tokens(self, inputs: Any, tokens: list[int]) -> dict[str, Any]:
        new_ids = inputs["input_ids"].new_tensor([tokens])
        input_ids = torch.cat([inputs["input_ids"], new_ids], dim=1)
        mask = torch.cat([inputs["attention_mask"], torch.ones_like(new_ids)], dim=1)
        positions = (mask.cumsum(-1) - 1).clamp(min=0)
        return {**inputs, "input_ids": input_ids, "attention_mask": mask, "position_ids": positions}

    def translate(self, signals: list[Signal], language: str, target_language: str) -> list[str]:
        """Translate with the instruction from Granite's model card, which Voxtral also follows."""
        name = "Mandarin" if target_language == "zh" else get_language_name(target_language)
        texts = []
        for signal in signals:
            inputs = self.build_chat_inputs(signal, f"translate the speech to {name}.")
            texts += self.generate_texts(self.to_device(inputs), [signal])
        return texts

    def build_chat_inputs(self, signal: Signal, instruction: str) -> Any:
        raise NotImplementedError


class Moonshine(GenerativeAdapter):
    def build_inputs(self, signals: list[Signal], language: str) -> Any:
        (signal,) = signals  # padding would change the transcript
        return self.processor(signal, sampling_rate=SAMPLE_RATE, return_tensors="pt")


class Cohere(GenerativeAdapter):
    has_absolute_positions = True

    def __init__(self, recognizer: CheckpointRecognizer) -> None:
        super().__init__(recognizer)
        # The processor would split longer audio at the energy minimum, which is always a mask.
        max_seconds = self.processor.feature_extractor.max_audio_clip_s
        self.max_window_samples = int(max_seconds * SAMPLE_RATE)

    def build_inputs(self, signals: list[Signal], language: str) -> Any:
        options = {"language": language, "punctuation": self.punctuation}
        inputs = self.processor(signals, sampling_rate=SAMPLE_RATE, return_tensors="pt", **options)
        del inputs["audio_chunk_index"]
        return trim_padding(inputs)


class Canary(GenerativeAdapter):
    max_window_samples = CANARY_WINDOW_SECONDS * SAMPLE_RATE
    has_absolute_positions = needs_trailing_frames = True

    def build_inputs(
        self, signals: list[Signal], language: str, target_language: str | None = None
    ) -> Any:
        prompt = {"source_language": language, "target_language": target_language}
        process = self.processor.apply_transcription_request
        return build_batch(signals, partial(process, **prompt, punctuation=self.punctuation))

    def translate(self, signals: list[Signal], language: str, target_language: str) -> list[str]:
        inputs = self.build_inputs(signals, language, target_language)
        return self.generate_texts(self.to_device(inputs), signals)


class Qwen(DecoderOnlyAdapter):
    model_class_name = "Qwen3ASRForConditionalGeneration"

    def build_inputs(self, signals: list[Signal], language: str) -> Any:
        # In a batch, the processor's padding would leak into the last frames of a clip.
        process = partial(self.processor.apply_transcription_request, language=language)
        clip_inputs = [process(audio=signal, prompt=self.prompt) for signal in signals]
        batch = transformers.BatchFeature()
        for name in clip_inputs[0]:
            side = "right" if name.startswith("input_features") else "left"
            tensors = [inputs[name][0].transpose(0, -1) for inputs in clip_inputs]
            padded = pad_sequence(tensors, batch_first=True, padding_side=side)
            batch[name] = padded.transpose(1, -1)
        return batch

    def decode_tokens(self, tokens: list[int]) -> str:
        return str(self.processor.decode(tokens, return_format="transcription_only"))


class Voxtral(DecoderOnlyAdapter):
    model_class_name = "VoxtralForConditionalGeneration"
    needs_trailing_frames = True

    def build_inputs(self, signals: list[Signal], language: str) -> Any:
        audio = {"audio": signals, "format": ["wav"] * len(signals), "sampling_rate": SAMPLE_RATE}
        process = self.processor.apply_transcription_request
        return process(**audio, language=language, model_id=self.source)

    def build_chat_inputs(self, signal: Signal, instruction: str) -> Any:
        audio = {"type": "audio", "base64": base64.b64encode(encode_wav(to_pcm(signal))).decode()}
        chat = [{"role": "user", "content": [audio, {"type": "text", "text": instruction}]}]
        return self.processor.apply_chat_template(chat, tokenize=True, return_dict=True)

    def get_padded_length(self, sample_count: int) -> int:
        chunk_length: int = self.processor.feature_extractor.n_samples
        return -(-sample_count // chunk_length) * chunk_length


class Granite(DecoderOnlyAdapter):
    def build_inputs(self, signals: list[Signal], language: str) -> Any:
        (signal,) = signals  # padding would change the transcript
        return self.build_chat_inputs(signal, self.prompt or "")

    def build_chat_inputs(self, signal: Signal, instruction: str) -> Any:
        chat = [{"role": "user", "content": f"{self.processor.audio_token}{instruction}"}]
        tokenizer = self.processor.tokenizer
        text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        return self.processor(text, signal, return_tensors="pt")
