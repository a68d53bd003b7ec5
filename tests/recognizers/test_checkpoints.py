"""The effects of checkpoint files, audio length and device on Hugging Face models."""

import json
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as tf
from safetensors.torch import save_file
from support import TINY, WAV2VEC2, read_clip_rows
from tiny_models import open_model

from probegen import InputError, error_rate
from probegen.alignment.settings import AlignerSettings
from probegen.io.audio.files import read_audio
from probegen.io.cache import Cache
from probegen.recognizers.architectures.windows import compute_windows
from probegen.recognizers.base import InferenceRequest, TruncatedTranscript

SAMPLE_RATE = 16000


def transcribe_audio(recognizer, *parts, language="en"):
    return recognizer.answer([InferenceRequest(np.concatenate(parts), language)])[0]


def create_silence(seconds):
    return np.zeros(int(seconds * SAMPLE_RATE), np.int16)


@pytest.fixture(scope="module")
def long_audio(speech):
    return np.concatenate([read_audio(path) for path in sorted(speech.glob("audio/corpus-*"))])


def test_zero_padding_beyond_thirty_seconds_preserves_transcript(long_audio):
    whisper, clip = open_model(TINY), long_audio[: 29 * SAMPLE_RATE]
    assert transcribe_audio(whisper, clip, create_silence(2)) == transcribe_audio(whisper, clip)


def test_windows_ignore_masks_and_cover_all_nonzero_samples(long_audio):
    signal = long_audio[: 40 * SAMPLE_RATE].astype(np.float32) / 32768
    first, second = compute_windows(signal, 30 * SAMPLE_RATE)
    assert (first.start, first.end, second.end) == (0, second.start, len(signal))
    assert np.abs(signal[first.end - 800 : first.end + 800]).max() < 0.1 * signal.max()
    for start in range(20 * SAMPLE_RATE, 33 * SAMPLE_RATE, SAMPLE_RATE // 2):
        if abs(start + SAMPLE_RATE // 2 - first.end) > SAMPLE_RATE:
            masked = signal.copy()
            masked[start : start + SAMPLE_RATE] = 0
            assert compute_windows(masked, 30 * SAMPLE_RATE) == [first, second]

    random = np.random.default_rng(0)
    for _ in range(100):
        lengths = random.integers(1, 45 * SAMPLE_RATE, random.integers(1, 5))
        signal = np.repeat(random.integers(2, size=len(lengths)), lengths).astype(np.float32)
        parts = [signal[start:end] for start, end in compute_windows(signal, 30 * SAMPLE_RATE)]
        assert sum(map(np.count_nonzero, parts)) == np.count_nonzero(signal)
        assert max(map(len, parts)) <= 30 * SAMPLE_RATE
        assert len(parts) == 1 or all(part.any() for part in parts)


@pytest.fixture(scope="module")
def short_whisper(tmp_path_factory):
    """Save whisper-tiny with 32 decoder positions, which English exceeds as Burmese exceeds 448."""
    directory = tmp_path_factory.mktemp("whisper")
    network = tf.WhisperForConditionalGeneration.from_pretrained(TINY)
    positions = network.model.decoder.embed_positions
    positions.weight.data = positions.weight.data[:32].clone()
    network.config.max_target_positions = 32
    network.save_pretrained(directory)
    tf.AutoProcessor.from_pretrained(TINY).save_pretrained(directory)
    return directory


def copy_with_generation_config(source, directory, update_config):
    shutil.copytree(source, directory)
    path = directory / "generation_config.json"
    path.write_text(json.dumps(update_config(json.loads(path.read_text()))))
    return directory


def test_whisper_decoder_overflow_yields_complete_transcript(short_whisper, data):
    rows = read_clip_rows(data / "librispeech/manifest.jsonl")
    clip = read_audio(Path(next(r["audio_filepath"] for r in rows if 15 < r["duration"] < 20)))
    expected_words = transcribe_audio(open_model(TINY), clip).split()
    transcript = transcribe_audio(open_model(short_whisper), clip)
    assert len(expected_words) > 32
    assert len(transcript.split()) == pytest.approx(len(expected_words), abs=3)
    assert not isinstance(transcript, TruncatedTranscript)


def test_whisper_output_without_eos_is_marked_truncated(short_whisper, long_audio, tmp_path):
    def suppress_eos(settings):
        return settings | {"suppress_tokens": list(range(50257, 51865))}

    directory = copy_with_generation_config(short_whisper, tmp_path / "model", suppress_eos)
    transcript = transcribe_audio(open_model(directory), long_audio[: SAMPLE_RATE // 2])
    assert isinstance(transcript, TruncatedTranscript)


def test_whisper_ignores_max_length_and_requires_generation_config(
    short_whisper, long_audio, tmp_path
):
    directory = copy_with_generation_config(
        short_whisper, tmp_path / "model", lambda settings: settings | {"max_length": 5}
    )
    clip = long_audio[: 4 * SAMPLE_RATE]
    expected = transcribe_audio(open_model(short_whisper), clip)
    assert transcribe_audio(open_model(directory), clip) == expected
    for corrupt_file in (
        lambda path: path.write_text('{"max_length": 448}'),
        lambda path: path.unlink(),
    ):
        corrupt_file(directory / "generation_config.json")
        with pytest.raises(InputError, match=r"no generation_config\.json"):
            open_model(directory).describe()


LETTERS = {
    "eng": "e",
    "deu": "ß",
    "cmn-script_simplified": "中",
    "srp-script_latin": "č",
    "srp-script_cyrillic": "ж",
}


@pytest.fixture(scope="module")
def mms_model(tmp_path_factory):
    """Save an MMS checkpoint whose adapters each emit the last token of their vocabulary."""
    directory = tmp_path_factory.mktemp("checkpoint")
    vocabularies = {}
    for count, (name, letter) in enumerate(LETTERS.items(), 1):
        tokens = ["<pad>", "<s>", "</s>", "<unk>", *"|abcd"[:count], letter]
        vocabularies[name] = {token: index for index, token in enumerate(tokens)}
    (directory / "vocab.json").write_text(json.dumps(vocabularies))
    tf.Wav2Vec2CTCTokenizer(directory / "vocab.json", target_lang="eng").save_pretrained(directory)
    tf.Wav2Vec2FeatureExtractor().save_pretrained(directory)
    for name, vocabulary in reversed(vocabularies.items()):
        config = tf.Wav2Vec2Config(
            vocab_size=len(vocabulary),
            hidden_size=16,
            intermediate_size=16,
            num_hidden_layers=1,
            num_attention_heads=2,
            conv_dim=[8] * 7,
            adapter_attn_dim=4,
            do_stable_layer_norm=True,
        )
        network = tf.Wav2Vec2ForCTC(config)
        network.lm_head.bias.data[-1] = 100
        save_file(network._get_adapters(), directory / f"adapter.{name}.safetensors")
    network.save_pretrained(directory)
    return directory


def test_mms_transcription_uses_language_adapter(mms_model, long_audio, tmp_path):
    recognizer, clip = open_model(mms_model), long_audio[:SAMPLE_RATE]
    texts = [transcribe_audio(recognizer, clip, language=code) for code in ("de", "zh", "en")]
    assert texts == list("ß中e")
    with pytest.raises(InputError, match="no adapter for the language 'fr'"):
        recognizer.validate_language("fr")
    with pytest.raises(InputError, match="several adapters for 'sr'"):
        recognizer.validate_language("sr")
    path = shutil.copytree(mms_model, tmp_path / "latin") / "tokenizer_config.json"
    path.write_text(path.read_text().replace('"eng"', '"srp-script_latin"'))
    assert transcribe_audio(open_model(path.parent), clip, language="sr") == "č"


def test_mms_aligner_and_leak_detector_use_language_adapter(mms_model, long_audio):
    from probegen.alignment.base import AlignmentRequest
    from probegen.text.verbalization import verbalize_words

    settings = AlignerSettings(engine="ctc", model=str(mms_model), listener=str(mms_model))
    cache = Cache()
    request = AlignmentRequest("clip", long_audio[:SAMPLE_RATE], verbalize_words("中", "zh"))
    (alignment,) = settings.create_aligner("zh", cache).align([request])
    assert list(getattr(alignment, "words", [])) == [0]
    for create_component in (settings.create_aligner, settings.create_leak_detector):
        assert (
            create_component("de", cache).get_fingerprint()
            != create_component("zh", cache).get_fingerprint()
        )
        with pytest.raises(InputError, match="no adapter"):
            create_component("fr", cache)


@pytest.fixture
def float16_model(tmp_path):
    """Write the configuration of a float16 checkpoint, without weights."""
    generation = {"is_multilingual": False, "no_timestamps_token_id": 1}
    (tmp_path / "generation_config.json").write_text(json.dumps(generation))
    (tmp_path / "config.json").write_text('{"model_type": "whisper", "torch_dtype": "float16"}')
    return tmp_path


def test_description_depends_only_on_settings_that_affect_outputs(float16_model):
    def describe_model(**settings):
        return open_model(float16_model, **settings).describe()

    cpu, cuda = describe_model(device="cpu"), describe_model(device="cuda")
    assert (cpu["dtype"], cuda["dtype"]) == ("float32", "float16")
    assert (
        cuda == describe_model(device="cuda:0") == describe_model(device="cuda:1", dtype="float16")
    )
    assert cuda != describe_model(device="cuda", batch_size=1)
    assert (
        cpu
        == describe_model(device="mps")
        == describe_model(device="cpu", dtype="float32", batch_size=4)
    )
    assert cpu != describe_model(device="cpu", trust_remote_code=True)


def test_list_devices_returns_all_gpus_unless_device_is_set(float16_model, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    for device in (None, "cuda"):
        assert open_model(float16_model, device=device).list_devices() == ["cuda:0", "cuda:1"]
    for device in ("cuda:1", "cpu"):
        assert open_model(float16_model, device=device).list_devices() == []
    assert (
        open_model(float16_model).describe()
        == open_model(float16_model, device="cuda:1").describe()
    )


def test_apple_silicon_defaults_to_mps(monkeypatch):
    assert open_model(WAV2VEC2, device="cpu").is_lightweight()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    assert not open_model(WAV2VEC2).is_lightweight()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_dtype_is_resolved_without_importing_torch(float16_model):
    code = (
        "import sys; from probegen.io.cache import Cache; from probegen.recognizers import model, "
        f"providers; settings = model.Model(model={str(float16_model)!r}); "
        "recognizer = providers.open_recognizer(settings, Cache()); "
        "print(recognizer.describe()['dtype'], 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "float32 False\n"


@pytest.mark.parametrize("public_files", [(), ("config.json",)])
def test_gated_model_error_includes_access_instructions(
    public_files, mms_model, tmp_path, monkeypatch
):
    config = json.dumps(
        json.loads((mms_model / "config.json").read_text()) | {"adapter_attn_dim": None}
    )

    class HubHandler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            is_public = self.path.endswith(public_files) and "adapter" not in self.path
            self.send_response(200 if is_public else 401)
            headers = {"X-Repo-Commit": "a" * 40, "ETag": "1", "Content-Length": len(config)}
            for header in (headers if is_public else {"X-Error-Code": "GatedRepo"}).items():
                self.send_header(*header)
            self.end_headers()
            if is_public and self.command == "GET":
                self.wfile.write(config.encode())

        do_GET = do_HEAD  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        with pytest.raises(InputError, match=f"terms at {address}/some/model.*hf auth login"):
            transcribe_audio(open_model("some/model"), create_silence(1))
        server.shutdown()


def test_trimmed_whisper_encodes_only_the_clip_and_keeps_its_words(long_audio):
    model, clip, frame_counts = open_model(TINY), long_audio[: 5 * SAMPLE_RATE], []
    encoder = model.model_adapter.network.model.encoder
    with encoder.layer_norm.register_forward_hook(lambda _, x, y: frame_counts.append(y.shape[1])):
        trimmed, full = model.answer(
            [InferenceRequest(clip, "en", options) for options in ({"trim_padding": True}, {})]
        )
    assert frame_counts == [350, 1500]
    assert error_rate(full, trimmed, "en").value < 0.2
