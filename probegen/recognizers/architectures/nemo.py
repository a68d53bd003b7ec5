"""The adapters for NVIDIA NeMo models."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from probegen.core.errors import build_missing_extra_error
from probegen.core.samples import SAMPLE_RATE
from probegen.io.audio.files import encode_wav
from probegen.io.audio.levels import Signal, to_pcm
from probegen.io.hub import fetch_hub_file, wrap_gated_errors
from probegen.recognizers.architectures.base import (
    ModelAdapter,
    compute_token_limit,
    decode_rows,
    reject_missing_weights,
)
from probegen.recognizers.architectures.catalog import CANARY_WINDOW_SECONDS
from probegen.recognizers.architectures.recognizer import CheckpointRecognizer
from probegen.recognizers.base import to_transcript

_CANARY_WINDOW_SAMPLES = CANARY_WINDOW_SECONDS * SAMPLE_RATE
_MAX_CANARY_PROMPT_TOKENS = 16


def import_nemo_models(collection: str) -> Any:
    """Import `nemo.collections.<collection>.models`."""
    # NeMo compiles some functions with `torch.jit.script`, which torch has removed. The uncompiled
    # functions give the same results.
    vars(torch.jit).setdefault("script", lambda function, *args, **kwargs: function)
    try:
        return import_module(f"nemo.collections.{collection}.models")
    except ModuleNotFoundError as error:
        raise build_missing_extra_error(f"NeMo's {collection} ({error})", "nemo") from None


@contextmanager
def _write_temporary_wavs(signals: list[Signal]) -> Iterator[list[str]]:
    """Yield a WAV path for each of `signals`. NeMo resamples files, but not arrays."""
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{index}.wav") for index in range(len(signals))]
        for path, signal in zip(paths, signals, strict=True):
            path.write_bytes(encode_wav(to_pcm(signal)))
        yield list(map(str, paths))


class Parakeet(ModelAdapter):
    """The adapter for CTC and transducer models."""

    def load_network(self) -> Any:
        model_class = import_nemo_models("asr").ASRModel
        network = model_class.restore_from(self.source, map_location=self.device)
        return network.to(getattr(torch, self.dtype))

    def transcribe(self, signals: list[Signal], language: str) -> list[str]:
        with _write_temporary_wavs(signals) as paths:
            hypotheses = self.network.transcribe(paths, batch_size=len(paths), verbose=False)
        return [hypothesis.text.strip() for hypothesis in hypotheses]


class Canary(Parakeet):
    max_window_samples = _CANARY_WINDOW_SAMPLES
    max_decoder_tokens: int

    def __init__(self, recognizer: CheckpointRecognizer) -> None:
        super().__init__(recognizer)
        self.max_decoder_tokens = self.network.transf_decoder.max_sequence_length
        decoding = self.network.cfg.decoding
        with import_module("omegaconf").open_dict(decoding):
            for strategy in {"beam", "greedy"} & set(decoding):
                # The checkpoint's limit would depend on the longest clip of the batch.
                decoding[strategy].max_generation_delta = -1
        self.network.change_decoding_strategy(decoding)

    def transcribe(self, signals: list[Signal], language: str) -> list[str]:
        punctuation = "yes" if self.punctuation else "no"
        config = import_nemo_models("asr").aed_multitask_models.MultiTaskTranscriptionConfig(
            batch_size=len(signals),
            num_workers=0,
            verbose=False,
            enable_chunking=False,  # NeMo would split long audio only in a batch of one
            prompt={"source_lang": language, "target_lang": language, "pnc": punctuation},
        )
        with _write_temporary_wavs(signals) as paths:
            hypotheses = self.network.transcribe(paths, override_config=config)
        limit = self.max_decoder_tokens - _MAX_CANARY_PROMPT_TOKENS
        return [
            to_transcript(hypothesis.text.strip(), is_truncated=len(hypothesis.y_sequence) >= limit)
            for hypothesis in hypotheses
        ]


class Salm(ModelAdapter):
    """The adapter for a speech encoder followed by a language model, such as Canary-Qwen."""

    max_window_samples = _CANARY_WINDOW_SAMPLES

    def load_network(self) -> Any:
        source, commit, filename = self.source, self.commit, "model.safetensors"
        with wrap_gated_errors(source):
            network = import_nemo_models("speechlm2").SALM.from_pretrained(source, revision=commit)
        path = fetch_hub_file(source, filename, commit) if commit else Path(source, filename)
        with safe_open(path, "pt") as file:
            stored_keys = set(file.keys())
        # NeMo does not report missing weights. A tied weight is stored under only one of its keys.
        weights = dict(network.named_parameters(remove_duplicate=False))
        loaded_ids = {id(weights[key]) for key in stored_keys & weights.keys()}
        missing_keys = [key for key, weight in weights.items() if id(weight) not in loaded_ids]
        reject_missing_weights(source, missing_keys)
        return network.to(getattr(torch, self.dtype))

    def transcribe(self, signals: list[Signal], language: str) -> list[str]:
        network, limits = self.network, [compute_token_limit(signal) for signal in signals]
        message = {"role": "user", "content": f"{self.prompt} {network.audio_locator_tag}"}
        with _write_temporary_wavs(signals) as paths:
            prompts = [[message | {"audio": [path]}] for path in paths]
            rows = network.generate(prompts=prompts, do_sample=False, max_new_tokens=max(limits))
        return decode_rows(rows, [network.text_eos_id], limits, network.tokenizer.ids_to_text)
