"""Each architecture's real processor and model classes, with tiny random weights."""

import io
import logging
import sys

import numpy as np
import pytest
import torch
import transformers as tf
from tiny_models import (
    build_canary,
    build_cohere,
    build_granite,
    build_moonshine,
    build_qwen,
    build_voxtral,
    generate_noise,
    open_model,
    save_model,
)

from probegen import InputError
from probegen.io.cache import Cache
from probegen.recognizers.base import InferenceRequest
from probegen.recognizers.model import Model
from probegen.recognizers.transcriber import Transcriber


@pytest.mark.parametrize(
    "build_model",
    [build_moonshine, build_cohere, build_canary, build_qwen, build_voxtral, build_granite],
)
def test_long_audio_is_fully_encoded_and_decoded_deterministically(build_model, tmp_path):
    torch.manual_seed(0)
    build_model(tmp_path).save_pretrained(tmp_path)
    transcriber = Transcriber(Model(model=str(tmp_path)), Cache())
    network = transcriber.recognizer.model_adapter.network
    generate, calls = network.generate, []

    def record_generate(**inputs):
        calls.append(inputs)
        return generate(**inputs | {"max_new_tokens": 6, "forced_eos_token_id": 2})

    network.generate = record_generate
    noise = np.random.default_rng(0).integers(-3000, 3000, 16000 * 40).astype(np.int16)
    quiet_ending = np.concatenate([noise[:-16000], noise[-16000:] // 10])
    features, texts = [], []
    for audio in (noise, noise, quiet_ending):
        calls.clear()
        texts.append(transcriber.compute_records([InferenceRequest(audio, "en")])[0]["answer"])
        features.append(calls[-1].get("input_features", calls[-1].get("input_values")))
        assert len(texts[-1].split()) <= 6 * len(calls)  # the text excludes the prompt
    assert texts[0] == texts[1]
    assert (calls[0]["num_beams"], calls[0]["do_sample"]) == (1, False)
    assert not torch.equal(features[0], features[2])


def record_generate_calls(recognizer):
    """Return a list that collects the inputs of each `generate` call of `recognizer`."""
    network, calls = recognizer.model_adapter.network, []
    generate = network.generate
    network.generate = lambda **inputs: calls.append(inputs) or generate(**inputs)
    return calls


@pytest.mark.parametrize(
    ("build_model", "batch_size"),
    [
        (build_moonshine, 1),
        (build_cohere, 3),
        (build_canary, 3),
        (build_qwen, 3),
        (build_voxtral, 3),
        (build_granite, 1),
    ],
)
def test_batching_preserves_transcripts_and_token_limits(build_model, batch_size, tmp_path):
    save_model(build_model, tmp_path, suppress_tokens=list(range(40)))  # suppresses the EOS token
    requests = generate_noise(1.51, 0.56, 1.0)
    recognizer = open_model(tmp_path, batch_size=3)
    calls = record_generate_calls(recognizer)
    batched, unbatched = recognizer.answer(requests), open_model(tmp_path).answer(requests)
    assert len(calls) == 3 // batch_size
    assert batched == unbatched
    assert len(unbatched[0]) > len(unbatched[2]) > len(unbatched[1])
    assert {type(text).__name__ for text in batched + unbatched} == {"TruncatedTranscript"}


@pytest.mark.parametrize("build_model", [build_moonshine, build_cohere, build_qwen, build_granite])
def test_token_limit_allows_forty_tokens_per_second(build_model, tmp_path):
    forced_eos = {"sequence_bias": [[[2], 1000.0]], "suppress_tokens": [0, 1, 3, 4, 5, 6]}
    save_model(build_model, tmp_path, min_new_tokens=120, **forced_eos)
    (text,) = open_model(tmp_path).answer(generate_noise(3))
    assert (len(text.split()), type(text)) == (120, str)


@pytest.mark.parametrize("build_model", [build_cohere, build_canary])
def test_punctuation_setting_is_applied_and_recorded(build_model, tmp_path):
    save_model(build_model, tmp_path)
    for setting, expected, token in ((None, True, "<|pnc|>"), (False, False, "<|nopnc|>")):
        recognizer = open_model(tmp_path, punctuation=setting)
        calls = record_generate_calls(recognizer)
        recognizer.answer(generate_noise(0.5))
        assert token in recognizer.model_adapter.processor.decode(calls[0]["decoder_input_ids"][0])
        assert recognizer.describe()["decoding"]["punctuation"] is expected


def test_canary_prompt_has_source_and_target_language(tmp_path):
    save_model(build_canary, tmp_path, sequence_bias=[[[2], 1000.0]])
    recognizer, [request] = open_model(tmp_path), generate_noise(0.5)
    calls, german = record_generate_calls(recognizer), request._replace(language="de")
    recognizer.answer([german, german._replace(options={"translate": "en"})])
    prompts = [recognizer.model_adapter.processor.decode(c["decoder_input_ids"][0]) for c in calls]
    assert prompts == ["<s> <|de|> <|de|> <|pnc|>", "<s> <|de|> <|en|> <|pnc|>"]


@pytest.mark.parametrize(
    ("build_model", "language", "target_languages", "message"),
    [
        (build_canary, "zh", [], "does not support the language 'zh': expected one of bg, cs"),
        (build_canary, "en", ["zh"], "does not support the language 'zh'"),
        (build_canary, "de", ["fr"], "translates only from or into 'en'"),
        (build_cohere, "sv", [], "does not support the language 'sv'"),
    ],
)
def test_unsupported_language_is_rejected_without_weights(
    build_model, language, target_languages, message, tmp_path
):
    build_model(tmp_path).config.save_pretrained(tmp_path)
    transcriber = Transcriber(Model(model=str(tmp_path)), Cache())
    transcriber.validate_support("de")
    with pytest.raises(InputError, match=message):
        transcriber.validate_support(language, target_languages=target_languages)


def test_canary_respects_window_and_decoder_length(tmp_path):
    network = save_model(build_canary, tmp_path, sequence_bias=[[[50], 1000.0]])
    network.config.decoder_config.max_position_embeddings = 64
    network.save_pretrained(tmp_path)
    recognizer = open_model(tmp_path, batch_size=2)
    calls = record_generate_calls(recognizer)
    (text,) = recognizer.answer(generate_noise(50))
    [frame_counts] = [call["attention_mask"].sum(1).tolist() for call in calls]
    assert 3500 <= frame_counts[0] <= 4000 and sum(frame_counts) == 5000
    assert (len(text.split()), type(text).__name__) == (2 * 59, "TruncatedTranscript")


def test_cohere_windows_are_independent_of_mask(tmp_path):
    save_model(build_cohere, tmp_path, sequence_bias=[[[2], 1000.0]])
    (original,) = generate_noise(42)
    original.samples[16000 * 31 : 16000 * 31 + 3200] //= 20
    masked = InferenceRequest(original.samples.copy(), "en")
    masked.samples[16000 * 33 : 16000 * 34] = 0
    recognizer = open_model(tmp_path, batch_size=2)
    calls = record_generate_calls(recognizer)
    for request in (original, masked):
        recognizer.answer([request])
    frames = [call["attention_mask"].sum(1).tolist() for call in calls]
    assert frames[0] == frames[1]
    assert 3100 <= frames[0][0] <= 3120


@pytest.mark.parametrize("setting", [{"punctuation": False}, {"prompt": "Be brief."}])
def test_unsupported_architecture_setting_is_rejected(setting, tmp_path):
    save_model(build_moonshine, tmp_path)
    with pytest.raises(InputError, match=f"does not support `{next(iter(setting))}`"):
        open_model(tmp_path, **setting).describe()


def add_lora(network, directory):
    peft = pytest.importorskip("peft", reason="needs the extra `lora`")
    settings = peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    network.add_adapter(settings)
    tf.PreTrainedModel.save_pretrained(network, directory)


@pytest.mark.parametrize("build_model", [build_moonshine, build_granite])
def test_lora_adapter_is_applied_and_requires_peft(build_model, tmp_path, monkeypatch):
    network = save_model(build_model, tmp_path)
    base_texts = open_model(tmp_path).answer(generate_noise(1))
    add_lora(network, tmp_path)
    assert open_model(tmp_path).answer(generate_noise(1)) != base_texts

    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(InputError, match="needs the 'lora' extra"):
        open_model(tmp_path).answer(generate_noise(1))


def test_missing_base_weights_are_rejected_with_lora_adapter(tmp_path):
    network = save_model(build_moonshine, tmp_path)
    weights = {name: w for name, w in network.state_dict().items() if "proj_out" not in name}
    network.save_pretrained(tmp_path, state_dict=weights)
    add_lora(network, tmp_path)
    with pytest.raises(InputError, match="would be random"):
        open_model(tmp_path).answer(generate_noise(1))


def test_granite_without_declared_lora_adapter_is_rejected(tmp_path):
    network = build_granite(tmp_path)
    network.config.has_lora_adapter = True
    network.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="requires a LoRA adapter"):
        open_model(tmp_path).describe()


def test_transformers_warnings_are_not_suppressed(tmp_path):
    save_model(build_moonshine, tmp_path)
    open_model(tmp_path).answer(generate_noise(0.5))
    stream = io.StringIO()
    handler = logging.getLogger("transformers").handlers[0]
    previous_stream = handler.setStream(stream)
    tf.logging.get_logger("transformers.models").warning("The output will be wrong.")
    handler.setStream(previous_stream)
    assert "will be wrong" in stream.getvalue()


def test_checkpoint_with_missing_weights_is_rejected(tmp_path):
    network = build_moonshine(tmp_path)
    weights = {
        name: value for name, value in network.state_dict().items() if "proj_out" not in name
    }
    network.save_pretrained(tmp_path, state_dict=weights)
    with pytest.raises(InputError, match="would be random"):
        Transcriber(Model(model=str(tmp_path)), Cache()).transcribe(np.ones(1600, np.int16), "en")
