"""The base adapter for transformers checkpoints: weight loading and interventions."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
import transformers

from probegen.core.errors import format_count, require_extra
from probegen.core.records import InferenceOptions
from probegen.core.transcript import Span
from probegen.io.audio.levels import Signal
from probegen.io.hub import wrap_gated_errors
from probegen.recognizers.architectures.base import ModelAdapter, reject_missing_weights
from probegen.recognizers.architectures.encoder_hooks import (
    FrameSelector,
    capture_layer_output,
    get_encoder_layer,
    hook_layer_output,
    patch_frames,
    steer_frames,
)
from probegen.recognizers.architectures.likelihoods import SegmentedTexts, SegmentLosses
from probegen.recognizers.architectures.recognizer import CheckpointRecognizer
from probegen.recognizers.architectures.windows import compute_windows

log = logging.getLogger("probegen")

_TRAINING_ONLY_WEIGHT = "masked_spec_embed"  # unused in inference; some checkpoints omit it


class TransformersAdapter(ModelAdapter):
    """A transformers checkpoint. Loading fails if any weight is missing."""

    model_class_name: ClassVar[str] = "AutoModelForSpeechSeq2Seq"
    needs_trailing_frames = False  # whether the decoder loops without frames after the speech
    attention_region: tuple[Span, int] | None = None  # the span, and the signal's sample count

    def __init__(self, recognizer: CheckpointRecognizer) -> None:
        with wrap_gated_errors(recognizer.model.source):
            super().__init__(recognizer)
            self.processor: Any = self.load_processor()

    def load_component(self, class_name: str, **options: Any) -> Any:
        options |= {"revision": self.commit, "trust_remote_code": self.settings.trust_remote_code}
        return getattr(transformers, class_name).from_pretrained(self.source, **options)

    def load_network(self) -> Any:
        source, revision = self.source, self.commit
        options: dict[str, Any] = {"dtype": self.dtype, "output_loading_info": True}
        # By default, transformers downloads GPU kernels, whose version and rounding can change.
        options["use_kernels"] = False
        self.has_lora = bool(transformers.utils.find_adapter_config_file(source, revision=revision))
        if self.has_lora:
            require_extra("peft", f"The LoRA adapter of {source}", "lora")
            # If transformers finds the adapter, it loads the base weights from the repository that
            # the adapter names, and does not report missing keys. An absent subfolder avoids that.
            options["adapter_kwargs"] = {"subfolder": "no-adapter"}
        network, loading_info = self.load_component(self.model_class_name, **options)
        self._validate_weights(loading_info)
        if self.has_lora:
            adapter_info = network.load_adapter(source, adapter_kwargs={"revision": revision})
            self._validate_weights(vars(adapter_info))
        return network

    def _validate_weights(self, loading_info: dict[str, Any]) -> None:
        missing_keys, unused_keys = (
            [key for key in loading_info[field] if _TRAINING_ONLY_WEIGHT not in key]
            for field in ("missing_keys", "unexpected_keys")
        )
        reject_missing_weights(self.source, missing_keys)
        if unused_keys:
            log.warning(
                f"Checkpoint {self.source} has {format_count(len(unused_keys), 'unused weight')}, "
                f"such as {min(unused_keys)}. Compare the model's WER with the published WER."
            )

    def load_processor(self) -> Any:
        return self.load_component("AutoProcessor")

    def to_device(self, inputs: Any) -> Any:
        """Move `inputs` to the network's device, and cast floats to the network's dtype."""
        return inputs.to(self.device, dtype=self.network.dtype)

    def infer_with_options(self, signal: Signal, language: str, options: InferenceOptions) -> Any:
        if target_language := options.get("translate"):
            translate = partial(self.translate, language=language, target_language=target_language)
            return self.transcribe_windows([signal], translate)[0]
        (start, end), *later_windows = compute_windows(signal, self.max_window_samples)
        window, length = signal[start:end], end - start
        if "activations" in options:
            frames = self._compute_activations(window, language, options["activations"])
            frames = frames[self.get_frame_slice(Span(0, length), length, len(frames))]
            return frames.float().mean(dim=0).cpu().numpy().astype(float).round(5).tolist()
        span = options.get("attend")
        with self.restrict_attention(Span(*span), len(signal)) if span else nullcontext():
            if "likelihood" not in options:  # no windows, since the spans refer to the whole clip
                with self._hook_encoder(signal, language, options):
                    return self.transcribe([signal], language)[0]
            if later_windows:
                return None
            texts = options["likelihood"]
            with self._hook_encoder(window, language, options):
                audio_losses = self.compute_losses(window, language, texts)
            if options.get("audio_only"):
                return audio_losses and {"audio": audio_losses}
            silence_losses = audio_losses and self.compute_silence_losses(length, language, texts)
        return {"audio": audio_losses, "zeroed": silence_losses} if silence_losses else None

    def _hook_encoder(
        self, signal: Signal, language: str, options: InferenceOptions
    ) -> AbstractContextManager[object]:
        """Register the encoder hook that `options` require. Exiting the context removes it."""
        if steering := options.get("steering"):
            select_audio = partial(self.get_frame_slice, Span(0, len(signal)), len(signal))
            layer = get_encoder_layer(self.network, steering["layer"])
            return hook_layer_output(layer, partial(steer_frames, steering, select_audio))
        if patch := options.get("patch"):
            donor_span, patched_span = Span(*patch["heard"]), Span(*patch["taken"])
            select_frames = partial(self.get_frame_slice, patched_span, len(signal))
            return self._patch_layer(signal, language, patch["layer"], donor_span, select_frames)
        if self.needs_trailing_frames and "attend" in options:
            # The frames after the attended span encode the whole clip, so they are replaced by
            # those of the attended span alone.
            span = Span(*options["attend"])

            def select_trailing(frame_count: int) -> slice:
                return slice(self.get_frame_slice(span, len(signal), frame_count).stop, None)

            return self._patch_layer(signal, language, -1, span, select_trailing)
        return nullcontext()

    def _patch_layer(
        self, signal: Signal, language: str, layer: int, span: Span, select_frames: FrameSelector
    ) -> AbstractContextManager[object]:
        """Replace the frames of `select_frames` in `layer` by those computed from `span` alone."""
        donor_signal = np.zeros_like(signal)  # zeroing, unlike cropping, preserves frame positions
        donor_signal[span.start : span.end] = signal[span.start : span.end]
        donor = self._compute_activations(donor_signal, language, layer)
        transform = partial(patch_frames, donor, select_frames(len(donor)))
        return hook_layer_output(get_encoder_layer(self.network, layer), transform)

    def _compute_activations(self, signal: Signal, language: str, layer: int) -> torch.Tensor:
        """Return the output of the encoder `layer` for `signal`, with one row per frame."""
        forward = partial(self.compute_losses, signal, language, [[None]])
        hidden = capture_layer_output(get_encoder_layer(self.network, layer), forward)
        return hidden.reshape(-1, hidden.shape[-1])

    def get_padded_length(self, sample_count: int) -> int:
        """Return the encoder's input length, including padding, for `sample_count` samples."""
        return sample_count

    def get_frame_slice(self, span: Span, sample_count: int, frame_count: int) -> slice:
        """Return the nonempty slice of the `frame_count` frames that overlaps the sample `span`."""
        length = self.get_padded_length(sample_count)
        start = min(frame_count - 1, span.start * frame_count // length)
        return slice(start, max(start + 1, -(-span.end * frame_count // length)))

    def get_attended_frames(self, frame_count: int) -> slice:
        """Return the slice of the `frame_count` frames that the decoder may attend to."""
        if not self.attention_region:
            return slice(None)
        frames = self.get_frame_slice(*self.attention_region, frame_count)
        return slice(frames.start, None) if self.needs_trailing_frames else frames

    @contextmanager
    def restrict_attention(self, span: Span, sample_count: int) -> Iterator[None]:
        """Mask cross-attention outside `span`. Other architectures call `get_attended_frames`."""

        def set_mask(module: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
            hidden: Any = kwargs.get("key_value_states", kwargs.get("encoder_hidden_states"))
            mask = hidden.new_full((1, 1, 1, hidden.shape[1]), -torch.inf)
            mask[..., self.get_attended_frames(hidden.shape[1])] = 0
            return args, kwargs | {"attention_mask": mask}

        with ExitStack() as stack:
            self.attention_region = span, sample_count
            stack.callback(setattr, self, "attention_region", None)
            for name, module in self.network.named_modules():
                if name.endswith(".encoder_attn"):
                    hook = module.register_forward_pre_hook(set_mask, with_kwargs=True)
                    stack.enter_context(hook)
            yield

    def translate(self, signals: list[Signal], language: str, target_language: str) -> list[str]:
        raise NotImplementedError

    def compute_losses(self, signal: Signal, language: str, texts: SegmentedTexts) -> SegmentLosses:
        """Return the negative log-likelihood of each segment of `texts`, given its prefix."""
        raise NotImplementedError

    def compute_silence_losses(
        self, sample_count: int, language: str, texts: SegmentedTexts
    ) -> SegmentLosses:
        return self.compute_losses(np.zeros(sample_count, np.float32), language, texts)
