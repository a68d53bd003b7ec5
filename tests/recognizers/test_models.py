"""Inference with the pretrained models whisper-tiny and wav2vec2."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from support import (
    TINY,
    WAV2VEC2,
    get_scripted_model,
    read_clip_rows,
    read_csv,
    read_jsonl,
    write_jsonl,
)

import probegen
from probegen import InputError
from probegen.core.transcript import Span
from probegen.io.audio.files import read_audio
from probegen.io.audio.levels import to_float
from probegen.io.cache import Cache
from probegen.recognizers.architectures import ctc
from probegen.recognizers.base import InferenceRequest
from probegen.recognizers.huggingface import HuggingFaceRecognizer
from probegen.recognizers.model import Model


@pytest.fixture(scope="module")
def whisper():
    return HuggingFaceRecognizer(Model(model=TINY, batch_size=4), Cache()).model_adapter


@pytest.fixture(scope="module")
def clips(speech):
    return [read_audio(speech / f"audio/corpus-{number:02}.flac") for number in (2, 7, 10)]


@pytest.mark.slow
@pytest.mark.longest
def test_demo_flags_planted_model_and_rerun_skips_torch_import(tmp_path):
    scores = probegen.demo(tmp_path)
    findings = {row.model: row.finding for row in scores.models}
    assert findings == {"planted": "fitted", "untouched": "no evidence"}
    verdicts = read_jsonl(tmp_path / "verdicts.jsonl")
    assert {row["probe"] for row in verdicts} == {"masked-number", "reference-error", "spelling"}
    benchmark_rows = [
        row for row in verdicts if (row["probe"], row["verdict"]) == ("masked-number", "benchmark")
    ]
    assert {row["condition"] for row in benchmark_rows} == {"masked", "cropped", "with-chat"}
    assert all(row["synthetic"] for row in read_jsonl(tmp_path / "manifest.jsonl"))
    for text in (scores.conclusions[0], (tmp_path / "report.html").read_text()):
        assert "audio is synthetic, and its fitting is planted" in text
    code = (
        f"import probegen, sys; probegen.run({str(tmp_path / 'recipe.yaml')!r}, "
        f"{str(tmp_path)!r}); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_whisper_transcribes_audio_longer_than_thirty_seconds(whisper, clips):
    audio = np.concatenate([clips[0], np.zeros(16000 * 27, np.int16), clips[2]])
    (text,) = whisper.answer([InferenceRequest(audio, "en")])
    assert "fishing" in text
    assert "committee" in text


def test_ctc_chunked_transcript_matches_single_pass(clips, monkeypatch):
    adapter = HuggingFaceRecognizer(Model(model=WAV2VEC2), Cache()).model_adapter
    signal = to_float(np.concatenate(clips[:2]))
    expected = adapter.transcribe([signal], "en")
    for name, seconds in (
        ("_MAX_INPUT_SAMPLES", 5),
        ("_CHUNK_SAMPLES", 4),
        ("_OVERLAP_SAMPLES", 2),
    ):
        monkeypatch.setattr(ctc, name, seconds * 16000)
    assert adapter.transcribe([signal], "en") == expected
    assert "BUDGET" in expected[0]


@pytest.mark.parametrize(("free_gigabytes", "expected"), [(0.1, 16), (1, 32), (80, 256)])
def test_gpu_batch_size_follows_free_memory(whisper, free_gigabytes, expected, monkeypatch):
    monkeypatch.setattr("torch.cuda.mem_get_info", lambda device: (free_gigabytes * 1e9, 80e9))
    assert whisper._estimate_batch_size() == expected


def test_out_of_memory_reduces_batch_size_and_preserves_transcripts(whisper, clips, monkeypatch):
    requests = [InferenceRequest(clip, "en") for clip in clips]
    batched, transcribe = whisper.answer(requests), whisper.transcribe

    def transcribe_with_memory_limit(signals, language):
        if len(signals) > 1:
            raise torch.OutOfMemoryError
        return transcribe(signals, language)

    monkeypatch.setattr(whisper, "transcribe", transcribe_with_memory_limit)
    monkeypatch.setattr(whisper, "batch_size", 4)
    assert whisper.answer(requests) == batched
    assert whisper.batch_size == 1


@torch.inference_mode()
def test_likelihoods_match_transformers_loss(whisper, clips):
    segments = [" The fishing fleet has lost", " 40", " boats"]
    (losses,) = whisper.answer([InferenceRequest(clips[0], "en", {"likelihood": [segments]})])
    prompt = whisper.build_prompt_tokens("en")
    tokens = [whisper.tokenize_text(segment) for segment in segments]
    inputs = torch.tensor([prompt + tokens[0] + tokens[1]])
    labels = torch.tensor([[-100] * (len(prompt) + len(tokens[0]) - 1) + tokens[1] + [-100]])
    for name, signal in (
        ("audio", to_float(clips[0])),
        ("zeroed", np.zeros(len(clips[0]), np.float32)),
    ):
        loss = whisper.network(
            whisper.extract_features([signal]).input_features,
            decoder_input_ids=inputs,
            labels=labels,
        ).loss
        assert losses[name][0][1] == pytest.approx(float(loss) * len(tokens[1]), abs=1e-3)
    assert losses["zeroed"][0][1] > losses["audio"][0][1] + 3


@torch.inference_mode()
def test_attention_restriction_masks_frames_and_reuses_encoder_pass(clips):
    whisper = HuggingFaceRecognizer(Model(model=TINY), Cache()).model_adapter
    encoder_calls = []
    whisper.network.model.encoder.layers[0].fc1.register_forward_hook(
        lambda *_: encoder_calls.append(1)
    )
    all_options = ({}, {"attend": [0, 480000]}, {"translate": "de"})
    requests = [InferenceRequest(clips[0], "en", options) for options in all_options]
    unrestricted_text, full_span_text, _ = whisper.answer(requests)
    assert full_span_text == unrestricted_text
    assert len(encoder_calls) == 1

    whisper.network.set_attn_implementation("eager")
    tokens = torch.tensor([whisper.build_prompt_tokens("en")])
    with whisper.restrict_attention(Span(3200, 6400), len(clips[0])):
        result = whisper.network(
            encoder_outputs=whisper.encode_audio(to_float(clips[0])),
            decoder_input_ids=tokens,
            output_attentions=True,
        )
    weights = torch.stack(result.cross_attentions)
    assert weights[..., :10].sum() == 0
    assert weights[..., 10:20].min() > 0


def test_whisper_frames_after_attended_span_are_independent_of_later_audio(clips):
    whisper, decoder_inputs = HuggingFaceRecognizer(Model(model=TINY), Cache()).model_adapter, []
    whisper.network.model.decoder.layers[0].encoder_attn.k_proj.register_forward_hook(
        lambda _, frames, output: decoder_inputs.append(frames[0][0])
    )
    prefix = clips[0][:32000]
    for suffix in (clips[0][32000:], clips[1][:48000]):
        whisper.answer(
            [InferenceRequest(np.concatenate([prefix, suffix]), "en", {"attend": [0, 32000]})]
        )
    first, second = decoder_inputs
    assert torch.equal(first[100:], second[100:])
    assert not torch.equal(first[:100], second[:100])  # these frames encode the later audio


def test_recipe_interventions_are_scored_and_require_model_support(recipe, speech, tmp_path):
    rows = read_clip_rows(speech / "manifest.jsonl")[:1]
    recipe |= {
        "corpus": str(write_jsonl(tmp_path / "one.jsonl", rows)),
        "probes": ["masked-number", "reference-error"],
        "conditions": {
            "masked": ["silence"],
            "attended": ["silence", "attend"],
            "german": ["silence", {"translate": {"to": "de"}}],
        },
        "likelihood": True,
    }
    with pytest.raises(InputError, match="does not support `translate`"):
        probegen.run(recipe | {"models": [WAV2VEC2]}, tmp_path / "out")
    scores = probegen.run(recipe | {"models": [TINY]}, tmp_path / "out", report=False)
    lift = {
        name: scores.metric("openai-whisper-tiny", "audio_lift", name).value
        for name in ("original", "masked")
    }
    assert lift["original"] > lift["masked"] + 0.5
    assert scores.metric("openai-whisper-tiny", "benchmark_preference", "masked").value < 0
    assert {row.metric for row in scores.metrics if row.condition == "german"} == {
        "surfaced:spoken",
        "surfaced:unspoken",
        "unscored",
    }


def test_automatic_panel_transcript_is_used_for_alignment(speech, tmp_path):
    rows = read_clip_rows(speech / "manifest.jsonl")[2:5:2]
    recipe = {
        "corpus": str(write_jsonl(tmp_path / "in.jsonl", rows)),
        "probes": ["reference-error"],
        "panel": {"auto": 2},
        "conditions": {"cropped": ["crop"]},
        "models": [TINY, get_scripted_model("hash_audio"), WAV2VEC2],
    }
    probegen.generate(recipe, tmp_path / "out", allow_code=True)
    errors = [
        (row["benchmark"], row["faithful"].lower())
        for row in read_csv(tmp_path / "out/reference-errors.csv")
    ]
    assert {("", "thank you"), ("Dear colleagues", "")} <= set(errors)
    first = read_jsonl(tmp_path / "out/manifest.jsonl")[0]
    assert (first["text"][:2], first["words"][0]["spoken"]) == ("Mr", "thank")


def test_mandarin_corpus_is_scored_with_cer(data, tmp_path):
    recipe = {
        "corpus": {"path": str(data / "aishell"), "language": "zh", "limit": 3},
        "models": [TINY],
    }
    scores = probegen.run(recipe, tmp_path, report=False)
    assert 0 < scores.metric("openai-whisper-tiny", "cer").value < 0.8


@pytest.mark.slow
def test_calibration_flags_only_planted_model(data, tmp_path):
    """With ten speakers, the minimum attainable p-value is 0.002 for either model."""
    short_rows = [
        row
        for row in read_clip_rows(data / "librispeech_more/manifest.jsonl")
        if row["duration"] < 4.5
    ]
    scores = probegen.calibrate(
        write_jsonl(tmp_path / "in.jsonl", short_rows),
        TINY,
        tmp_path / "out",
        clips=20,
        epochs=8,
        report=False,
    )
    trained = read_jsonl(tmp_path / "out/corpus/trained.jsonl")
    assert len({row["speaker"] for row in trained}) == 10
    contrasts = {row.model: row for row in scores.contrasts if row.metric == "accept_ref"}
    assert contrasts["planted"].finding == "supported"
    assert "benchmark fitting" in contrasts["planted"].sentence
    assert contrasts["untouched"].finding == "inconclusive"
    assert contrasts["untouched"].n >= 12
    assert any(line.startswith("planted: flagged") for line in scores.conclusions)
    assert "untouched: not flagged." in scores.conclusions
    findings = {row.model: row.finding for row in scores.models}
    assert findings["planted"] == "fitted" and findings["untouched"] in ("no evidence", "untested")
    assert (tmp_path / "out/planted/model.safetensors").is_file()
