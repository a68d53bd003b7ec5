"""Parakeet's real model and processor classes in transformers, with tiny random weights."""

import json
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch
import transformers as tf
from support import read_clip_rows
from tiny_models import (
    build_canary,
    build_parakeet_ctc,
    build_parakeet_rnnt,
    build_parakeet_tdt,
    generate_noise,
    open_model,
    save_model,
)

import probegen
from probegen import InputError
from probegen.io.audio.levels import to_float
from probegen.io.cache import Cache
from probegen.recognizers.base import InferenceRequest, TruncatedTranscript
from probegen.recognizers.model import Model, parse_model
from probegen.recognizers.transcriber import Transcriber

MODEL_BUILDERS = [build_parakeet_ctc, build_parakeet_rnnt, build_parakeet_tdt]


@pytest.fixture
def speech_requests(speech):
    rows = read_clip_rows(speech / "manifest.jsonl")[:3]
    clips = [probegen.load(row["audio_filepath"]).samples for row in rows]
    # At 20480 samples, the extractor's padding frame would start another encoder frame.
    lengths = (20480, 47000, 9000)
    return [InferenceRequest(c[:n], "en") for c, n in zip(clips, lengths, strict=True)]


def process_request(directory, request, **options):
    processor = tf.AutoProcessor.from_pretrained(directory)
    return processor, processor(to_float(request.samples), sampling_rate=16000, **options)


def compute_losses(directory, request, *texts):
    [answer] = open_model(directory).answer([request._replace(options={"likelihood": texts})])
    return answer["audio"]


@pytest.mark.parametrize("build_model", [*MODEL_BUILDERS, build_canary])
def test_batching_preserves_transcripts(build_model, speech_requests, tmp_path):
    save_model(build_model, tmp_path)
    silent_requests = [InferenceRequest(np.zeros(n, np.int16), "en") for n in (16000, 100)]
    recognizer, requests = open_model(tmp_path, batch_size=5), speech_requests + silent_requests
    network, batch_sizes = recognizer.model_adapter.network, []
    getattr(network, "model", network).encoder.register_forward_hook(
        lambda module, inputs, output: batch_sizes.append(len(output.last_hidden_state))
    )
    batched = recognizer.answer(requests)
    assert batch_sizes == [5]
    assert batched == open_model(tmp_path).answer(requests)
    assert len(set(batched)) > 2


@pytest.mark.parametrize("build_model", MODEL_BUILDERS)
def test_transcripts_match_library_generation(build_model, speech_requests, tmp_path):
    network = save_model(build_model, tmp_path).eval()
    options = {}
    if build_model is not build_parakeet_ctc:
        options = {"decoder_start_token_id": network.config.blank_token_id, "max_new_tokens": 500}
    if build_model is build_parakeet_tdt:  # `generate` has no symbol limit for TDT
        network.config.max_symbols_per_step = 500
        network.save_pretrained(tmp_path)
        options["suppress_tokens"] = [network.config.vocab_size + n for n in range(5)]
    texts = open_model(tmp_path).answer(speech_requests)
    for request, text in zip(speech_requests, texts, strict=True):
        processor, inputs = process_request(tmp_path, request)
        output = network.generate(**inputs, **options)
        tokens = getattr(output, "sequences", output)[0]
        expected = processor.decode(tokens, skip_special_tokens=bool(options))
        assert text.strip() == expected.strip() != ""


@pytest.mark.parametrize("build_model", [build_parakeet_rnnt, build_parakeet_tdt])
@pytest.mark.parametrize(("max_symbols", "length"), [(3, 3 * 13), (10, 32 + 50)])
def test_transducer_loop_obeys_symbol_and_token_limits(build_model, max_symbols, length, tmp_path):
    network = save_model(build_model, tmp_path)
    network.config.max_symbols_per_step = max_symbols
    bias = network.joint.head.bias.data
    bias[3] = bias[network.config.vocab_size :][:1] = 1000  # the letter a, with duration 0
    network.save_pretrained(tmp_path)
    (text,) = open_model(tmp_path).answer(generate_noise(1))  # 13 encoder frames
    assert (text, isinstance(text, TruncatedTranscript)) == ("a" * length, max_symbols == 10)


@pytest.mark.parametrize("build_model", MODEL_BUILDERS)
def test_long_audio_is_split_into_windows(build_model, tmp_path):
    save_model(build_model, tmp_path)
    recognizer, frame_counts = open_model(tmp_path), []
    recognizer.model_adapter.network.encoder.subsampling.register_forward_pre_hook(
        lambda module, inputs: frame_counts.append(inputs[0].shape[1])
    )
    [request] = generate_noise(64)
    recognizer.answer([request])
    assert max(frame_counts) <= 6000 and sum(frame_counts) == 6400
    assert recognizer.answer([request._replace(options={"likelihood": [[" a"]]})]) == [None]


@pytest.mark.parametrize("build_model", [build_parakeet_ctc, build_parakeet_rnnt])
def test_likelihood_matches_library_loss(build_model, speech_requests, tmp_path):
    if build_model is build_parakeet_rnnt:
        pytest.importorskip("torchaudio", reason="the library's RNN-T loss needs torchaudio")
    network, request = save_model(build_model, tmp_path).eval(), speech_requests[0]
    inputs = process_request(tmp_path, request, text="the two seed")[1]
    if build_model is build_parakeet_ctc:
        del inputs["decoder_input_ids"]
    expected = network(**inputs).loss.item() * inputs["labels"].shape[1]
    # The model's alphabet has no capitals, digits or commas.
    [losses] = compute_losses(tmp_path, request, [" The", " 2,", " seed", None])
    assert sum(losses) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("build_model", [build_parakeet_rnnt, build_parakeet_tdt])
def test_transducer_likelihoods_match_backward_recursion(build_model, speech_requests, tmp_path):
    network, request = save_model(build_model, tmp_path).eval(), speech_requests[2]
    inputs, config = process_request(tmp_path, request, text="the a")[1], network.config
    tokens, durations = inputs.pop("labels")[0].tolist(), getattr(config, "durations", [0])
    with torch.no_grad():
        logits = network(**inputs).logits[0, :7].double()  # the 8th frame is padding
    token_probs = logits[..., : config.vocab_size].softmax(-1)
    duration_probs = logits[..., -len(durations) :].softmax(-1)

    @cache
    def compute_probability(frame, count, stop_count):
        """Return the probability to reach `stop_count` tokens, or to end if that is None."""
        if count == stop_count or frame >= len(logits):
            return float(count == (len(tokens) if stop_count is None else stop_count))
        total = 0.0
        for duration, weight in zip(durations, duration_probs[frame, count], strict=True):
            steps = [(config.blank_token_id, frame + max(1, duration), count)]
            steps += [(token, frame + duration, count + 1) for token in tokens[count : count + 1]]
            for token, *state in steps:
                probability = weight * token_probs[frame, count, token]
                total += float(probability) * compute_probability(*state, stop_count)
        return total

    expected = [-np.log(compute_probability(0, 0, stop_count)) for stop_count in (1, 3, None)]
    [losses] = compute_losses(tmp_path, request, [" the", " a", None])
    assert np.cumsum(losses) == pytest.approx(expected, abs=1e-3)


def test_canary_likelihood_matches_library_loss(speech_requests, tmp_path):
    network, request = save_model(build_canary, tmp_path).eval(), speech_requests[0]
    text = "<s> <|en|> <|en|> <|pnc|> w1 w2 </s>"
    inputs = process_request(tmp_path, request, text=text, output_labels=True)[1]
    inputs["labels"][:, :3] = -100  # the prompt
    [losses] = compute_losses(tmp_path, request, [" w1", " w2", None])
    assert sum(losses) == pytest.approx(3 * network(**inputs).loss.item(), abs=1e-3)


@pytest.mark.parametrize("build_model", [*MODEL_BUILDERS, build_canary])
def test_half_precision_is_applied(build_model, tmp_path):
    save_model(build_model, tmp_path)
    recognizer, requests = (
        open_model(tmp_path, dtype="bfloat16", batch_size=2),
        generate_noise(1, 0.5),
    )
    scored = requests[0]._replace(options={"likelihood": [[" a", None]]})
    *texts, losses = recognizer.answer([*requests, scored])
    assert recognizer.model_adapter.network.dtype == torch.bfloat16
    assert any(texts) and np.isfinite(losses["audio"]).all()


def test_unsupported_features_are_rejected_with_reason(tmp_path):
    build_parakeet_tdt(tmp_path).config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="`beams`: its decoding is always greedy"):
        open_model(tmp_path, beams=2).describe()
    with pytest.raises(InputError, match=r"`translate`: only .* takes a target language"):
        Transcriber(Model(model=str(tmp_path)), Cache()).validate_support("en", ["translate"])


@pytest.mark.parametrize("config", [None, {"model_type": "fastconformer"}])
def test_local_nemo_checkpoint_error_names_nemo_spec(config, tmp_path):
    (path := tmp_path / "asr.nemo").touch()
    if config:
        (tmp_path / "config.json").write_text(json.dumps(config))
    for source in (tmp_path, path):
        with pytest.raises(InputError, match=f"the spec nemo:{path}"):
            Transcriber(parse_model(source), Cache()).recognizer.describe()


def test_hub_nemo_checkpoint_error_names_nemo_spec(tmp_path, monkeypatch):
    class HubHandler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            exists = self.path.endswith("/asr.nemo")
            self.send_response(200 if exists else 404)
            headers = {"ETag": "1"} if exists else {"X-Error-Code": "EntryNotFound"}
            for header in (headers | {"X-Repo-Commit": "a" * 40, "Content-Length": 0}).items():
                self.send_header(*header)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        with pytest.raises(InputError, match="Use the spec nemo:some/asr,"):
            open_model("some/asr").describe()
        with pytest.raises(InputError, match=r"Cannot find config\.json"):
            open_model("some/other").describe()
        server.shutdown()
