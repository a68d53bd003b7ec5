"""The stock voice engines, Piper and Kokoro."""

import json
import os
import re
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from probegen.core.digests import compute_digest
from probegen.core.errors import InputError, ProbegenError
from probegen.core.samples import Samples
from probegen.io.audio.files import decode_audio, encode_flac, resample_to_pcm
from probegen.io.cache import Cache
from probegen.io.hub import fetch_hub_file
from probegen.languages import ENGLISH, get_language, get_language_name
from probegen.languages.pronunciation import to_ipa
from probegen.synthesis.engine import (
    GENERIC_SPEAKER,
    SynthesisEngine,
    SynthesisRequest,
    normalize_sentence,
    split_text,
)
from probegen.synthesis.settings import VoiceSettings


class VoicePair(NamedTuple):
    """The names of a high-pitched and a low-pitched voice."""

    high: str
    low: str


class StockVoiceEngine(SynthesisEngine):
    speaker_modes = (GENERIC_SPEAKER,)
    repository: ClassVar[str]

    def __init__(self, files: Path | None, cache: Cache, language: str = ENGLISH) -> None:
        self._directory, self._cache, self.language = files, cache, language

    @cached_property
    def voice_pair(self) -> VoicePair:
        raise NotImplementedError

    @property
    def weights_file(self) -> str:
        """The file in `repository` whose presence shows that the engine has been downloaded."""
        raise NotImplementedError

    def validate_voice(self, language: str, speaker_mode: str, voice: str | None) -> None:
        self.get_voice_file(voice or self.voice_pair.high)

    def get_fingerprint(self) -> object:
        directory_digest = self._directory and self._cache.digest_tree(self._directory)
        return [self.name, 2, version("piper-tts"), directory_digest, self.language]

    def synthesize_text(self, request: SynthesisRequest, voice: str | None) -> Samples:
        text, voice = normalize_sentence(request.text), voice or self.voice_pair.high
        key = compute_digest(self.get_fingerprint(), text, voice, request.speed)
        synthesize = partial(self._run_inference, text, voice, request.speed)
        flac = self._cache.get_or_compute_blob("speech", key, lambda: encode_flac(synthesize()))
        return decode_audio(flac)

    def get_voice_file(self, voice: str) -> Path:
        raise NotImplementedError

    def _run_inference(self, text: str, voice: str, speed: float) -> Samples:
        raise NotImplementedError

    def _fetch_file(self, repository_path: str) -> Path:
        name = Path(repository_path).name
        if self._directory and (path := self._directory / name).is_file():
            return path
        try:
            return fetch_hub_file(self.repository, repository_path)
        except ProbegenError as error:
            hint = f"To use a local copy of {name}, set `voices: {{files: DIRECTORY}}`."
            raise InputError(f"{error} {hint}") from None


class Piper(StockVoiceEngine):
    name = "piper"
    repository = "rhasspy/piper-voices"

    @cached_property
    def voice_pair(self) -> VoicePair:
        """The language's default voices, or else one from the local directory or the catalog."""
        defaults = get_language(self.language).piper_voices
        paths = sorted(self._directory.glob(f"{self.language}_*.onnx")) if self._directory else []
        if defaults and (not paths or defaults["high"] in [path.stem for path in paths]):
            return VoicePair(defaults["high"], defaults["low"])
        name = paths[0].stem if paths else self._select_catalog_voice()
        return VoicePair(name, name)

    def _select_catalog_voice(self) -> str:
        catalog = json.loads(fetch_hub_file(self.repository, "voices.json").read_bytes())
        voices = [v for v in catalog.values() if v["language"]["family"] == self.language]
        if not voices:
            name = get_language_name(self.language)
            raise InputError(f"Piper has no voice for {name}. Try `voices: {{engine: xtts}}`.")
        voice = min(voices, key=lambda v: (v["num_speakers"], v["quality"] != "medium", v["key"]))
        return str(voice["key"])

    @property
    def weights_file(self) -> str:
        defaults = get_language(self.language).piper_voices
        return _get_piper_path(defaults["high"]) if defaults else "voices.json"

    def validate_voice(self, language: str, speaker_mode: str, voice: str | None) -> None:
        voice = voice or self.voice_pair.high
        if not _get_piper_path(voice).startswith(f"{language}/"):
            raise InputError(f"The voice '{voice}' does not support {get_language_name(language)}.")
        config = json.loads(Path(f"{self.get_voice_file(voice)}.json").read_bytes())
        if (phoneme_type := config.get("phoneme_type", "espeak")) not in ("espeak", "text"):
            raise InputError(
                f"The Piper voice '{voice}' requires the phonemizer '{phoneme_type}', which "
                "probegen does not install. Try `voices: {engine: xtts}`."
            )

    def get_voice_file(self, voice: str) -> Path:
        self._fetch_file(f"{_get_piper_path(voice)}.json")
        return self._fetch_file(_get_piper_path(voice))

    def _run_inference(self, text: str, voice: str, speed: float) -> Samples:
        from piper_tts import SynthesisConfig

        model = _load_piper_voice(self.get_voice_file(voice))
        # Piper's sampling noise cannot be seeded per call, so it is disabled.
        config = SynthesisConfig(length_scale=1 / speed, noise_scale=0, noise_w_scale=0, volume=0.7)
        pause = np.zeros(model.config.sample_rate // 8, np.float32)
        sentences = [chunk.audio_float_array for chunk in model.synthesize(text, config)]
        signal = np.concatenate([pause, *(part for s in sentences for part in (s, pause))])
        return resample_to_pcm(signal, model.config.sample_rate)


class Kokoro(StockVoiceEngine):
    name = "kokoro"
    voice_pair = VoicePair("af_heart", "am_michael")
    repository = "onnx-community/Kokoro-82M-v1.0-ONNX"
    weights_file = "onnx/model.onnx"
    _SAMPLE_RATE = 24_000
    _MAX_PHONEMES = 300  # the model accepts 510, but each needs 1.5 MB of memory

    def validate_voice(self, language: str, speaker_mode: str, voice: str | None) -> None:
        if language != ENGLISH:
            raise InputError(f"Kokoro supports only English, not '{language}'. Use piper instead.")
        super().validate_voice(language, speaker_mode, voice)

    def get_voice_file(self, voice: str) -> Path:
        if not re.fullmatch(r"\w+", voice):
            raise InputError(f"Invalid Kokoro voice '{voice}': expected a name such as af_heart.")
        return self._fetch_file(f"voices/{voice}.bin")

    @cached_property
    def _vocabulary(self) -> dict[str, int]:
        return dict(json.loads(self._fetch_file("tokenizer.json").read_bytes())["model"]["vocab"])

    def _run_inference(self, text: str, voice: str, speed: float) -> Samples:
        session = _open_onnx_session(self._fetch_file(self.weights_file))
        styles = np.fromfile(self.get_voice_file(voice), np.float32).reshape(-1, 1, 256)
        waveforms = []
        for phonemes in split_text(" ".join(to_ipa(text)), self._MAX_PHONEMES):
            ids = [self._vocabulary[symbol] for symbol in phonemes if symbol in self._vocabulary]
            inputs = {
                "input_ids": np.array([[0, *ids, 0]], np.int64),
                "style": styles[len(ids)],
                "speed": np.array([speed], np.float32),
            }
            waveforms.append(session.run(None, inputs, _build_run_options())[0].reshape(-1))
        return resample_to_pcm(np.concatenate(waveforms), self._SAMPLE_RATE)


def open_stock_engine(settings: VoiceSettings, language: str, cache: Cache) -> StockVoiceEngine:
    """Return the engine in `settings`. English defaults to Kokoro, which is more intelligible."""
    name = settings.source if settings.engine == "builtin" else settings.engine
    is_kokoro = name == Kokoro.name if name else language == ENGLISH
    return (Kokoro if is_kokoro else Piper)(settings.files, cache, language)


def _get_piper_path(voice: str) -> str:
    if not (match := re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", voice)):
        raise InputError(f"Invalid Piper voice '{voice}': expected a name like en_US-john-medium.")
    locale, language, speaker, quality = match.groups()
    return f"{language}/{locale}/{speaker}/{quality}/{voice}.onnx"


@cache
def _open_onnx_session(path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0"))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # spinning wastes CPU
    options.enable_mem_pattern = False  # a pattern retains memory for each input length
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _build_run_options() -> Any:
    """Return options that free the memory arena after a run. The arena saves 15% of the time."""
    import onnxruntime

    options = onnxruntime.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    return options


@cache
def _load_piper_voice(path: Path) -> Any:
    from piper_tts import PiperConfig, PiperVoice

    config = PiperConfig.from_dict(json.loads(Path(f"{path}.json").read_bytes()))
    return PiperVoice(session=_open_onnx_session(path), config=config)
