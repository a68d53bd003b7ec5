"""The XTTS engine, through coqui-tts. The user must accept the weights' non-commercial license."""

import os
import tempfile
from collections.abc import Sequence
from functools import cached_property, partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from probegen.core.digests import compute_digest, digest_bytes
from probegen.core.errors import (
    InputError,
    build_missing_extra_error,
    format_suggestion,
    require_extra,
)
from probegen.core.samples import Samples
from probegen.io.audio.files import encode_wav, resample_to_pcm
from probegen.io.cache import Cache
from probegen.synthesis.engine import (
    FRESH_SPEAKER,
    GENERIC_SPEAKER,
    SAME_SPEAKER,
    SynthesisEngine,
    SynthesisRequest,
    normalize_sentence,
    split_text,
)

_DEFAULT_MODEL = "tts_models/multilingual/multi-dataset/xtts_v2"
_SAMPLE_RATE = 24_000
_LANGUAGES = "en es fr de it pt pl tr ru nl cs ar zh hu ko ja hi".split()


class XttsEngine(SynthesisEngine):
    name = "xtts"
    speaker_modes = (SAME_SPEAKER, FRESH_SPEAKER, GENERIC_SPEAKER)

    def __init__(self, model: str | None, cache: Cache) -> None:
        self._source, self._cache = model or _DEFAULT_MODEL, cache
        self._directory = Path(self._source) if Path(self._source).is_dir() else None

    def validate_voice(self, language: str, speaker_mode: str, voice: str | None) -> None:
        require_extra("TTS", "The engine xtts", "xtts")
        if language not in _LANGUAGES:
            raise InputError(f"Invalid XTTS language '{language}': expected one of {_LANGUAGES}.")
        _require_transliterator(language)
        if self._directory:
            return
        if not (self._source.startswith("tts_models/") and "xtts" in self._source):
            raise InputError(
                f"Invalid `voices.model` '{self._source}': expected a directory or an XTTS model "
                f"name such as {_DEFAULT_MODEL}."
            )
        data_directory = import_module("trainer.io").get_user_data_dir("tts")
        agreement_path = Path(data_directory, self._source.replace("/", "--"), "tos_agreed.txt")
        if os.environ.get("COQUI_TOS_AGREED") != "1" and not agreement_path.is_file():
            raise InputError(
                "The XTTS weights are under the Coqui Public Model License, for non-commercial "
                "use. If you accept it, set COQUI_TOS_AGREED=1 and run again."
            )

    def get_fingerprint(self) -> object:
        weights = self._cache.digest_tree(self._directory) if self._directory else self._source
        return [self.name, 1, version("coqui-tts"), weights]

    @cached_property
    def _network(self) -> Any:
        from probegen.recognizers.architectures.base import select_device

        directory = self._directory or self._download_model()
        config = import_module("TTS.config").load_config(directory / "config.json")
        network = import_module("TTS.tts.models.xtts").Xtts(config)
        network._load_checkpoint = _read_weights
        network.load_checkpoint(config, checkpoint_dir=directory, eval=True)
        return network.to(select_device())

    def _download_model(self) -> Path:
        manager = import_module("TTS.utils.manage").ModelManager(progress_bar=True)
        _, config_path, _ = manager.download_model(self._source)
        return Path(config_path).parent

    def synthesize_text(self, request: SynthesisRequest, voice: str | None) -> Samples:
        manager = self._network.speaker_manager
        speakers = manager.speakers if manager else {}
        name = voice or min(speakers, default="")
        if name not in speakers:
            raise InputError(f"Unknown XTTS voice '{name}'. {format_suggestion(name, speakers)}")
        style, speaker = speakers[name]["gpt_cond_latent"], speakers[name]["speaker_embedding"]
        return self._run_inference(request, style, speaker)

    def clone_voice(self, request: SynthesisRequest, prompt: Sequence[Samples]) -> Samples:
        prompt_digests = [digest_bytes(samples.tobytes()) for samples in prompt]
        key = compute_digest(self.get_fingerprint(), prompt_digests)
        blob = self._cache.get_or_compute_blob("latents", key, partial(self._encode_prompt, prompt))
        latents = import_module("safetensors.torch").load(blob)
        return self._run_inference(request, latents["style"], latents["speaker"])

    def _encode_prompt(self, prompt: Sequence[Samples]) -> bytes:
        with tempfile.TemporaryDirectory() as directory:
            paths = [f"{directory}/{index}.wav" for index in range(len(prompt))]
            for path, samples in zip(paths, prompt, strict=True):
                Path(path).write_bytes(encode_wav(samples))
            style, speaker = self._network.get_conditioning_latents(paths, gpt_cond_len=30)
        latents = {"style": style.cpu().contiguous(), "speaker": speaker.cpu().contiguous()}
        return bytes(import_module("safetensors.torch").save(latents))

    def _run_inference(self, request: SynthesisRequest, style: Any, speaker: Any) -> Samples:
        network = self._network  # loading consumes random numbers, so it precedes the seeding
        import_module("torch").manual_seed(int(compute_digest(request)[:8], 16))
        # Above this limit, XTTS only logs a warning and truncates the speech.
        max_length = network.tokenizer.char_limits.get(request.language, 250)
        language = "zh-cn" if request.language == "zh" else request.language
        texts = split_text(normalize_sentence(request.text), max_length)
        waveforms = [network.inference(text, language, style, speaker)["wav"] for text in texts]
        signal = np.concatenate([np.asarray(w, np.float32).reshape(-1) for w in waveforms])
        return resample_to_pcm(signal, _SAMPLE_RATE)


def _require_transliterator(language: str) -> None:
    """Raise `InputError` if the pinyin or romaji library that `language` needs is missing."""
    try:
        if language == "zh":
            import_module("pypinyin")
        elif language == "ja":
            import_module("cutlet").Cutlet()
    except ImportError, RuntimeError:  # cutlet raises RuntimeError if its dictionary is missing
        raise build_missing_extra_error(f"XTTS in '{language}'", "xtts") from None


def _read_weights(path: Path) -> Any:
    """Read the checkpoint at `path` without rewriting it in a newer format, as coqui-tts does.

    Rewriting would change the checkpoint's digest and break concurrent readers.
    """
    with import_module("TTS.tts.models.xtts")._legacy_safe_globals():
        return import_module("torch").load(path, map_location="cpu", weights_only=True)["model"]
