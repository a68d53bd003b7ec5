"""Likelihoods, restricted attention, steering and patching, in each Hugging Face architecture."""

import json
from dataclasses import replace
from itertools import groupby, product

import numpy as np
import pytest
import torch
from support import TINY, WAV2VEC2, get_scripted_model, read_clip_rows, read_jsonl, write_jsonl
from tiny_models import (
    build_canary,
    build_cohere,
    build_granite,
    build_moonshine,
    build_parakeet_ctc,
    build_parakeet_rnnt,
    build_parakeet_tdt,
    build_qwen,
    build_voxtral,
    generate_noise,
    open_model,
    save_model,
)

import probegen
from probegen.core.transcript import AnnotatedTranscript
from probegen.edits import Patch, Silence, Steer
from probegen.io.audio.levels import to_float
from probegen.io.results import ResultDirectory
from probegen.pipeline.stored_recipe import get_masked_condition
from probegen.probes import MaskedNumber
from probegen.probes.finder import TargetFinder
from probegen.probes.likelihoods import build_likelihood_texts
from probegen.recognizers.architectures.likelihoods import score_ctc_prefixes
from probegen.recognizers.base import InferenceRequest

MODEL_BUILDERS = [
    build_moonshine,
    build_cohere,
    build_canary,
    build_qwen,
    build_voxtral,
    build_granite,
]
TEXTS = [[" w1 w2", " w3", " w4"], [" w1 w2", "", None]]


def build_steering(width, strength, origin=None):
    direction = np.random.default_rng(0).normal(size=width)
    unit = (direction / np.linalg.norm(direction)).tolist()
    settings = {"direction": unit, "along": unit, "distance": 3.0, "origin": origin}
    return {"steering": settings | {"layer": -1, "strength": strength}}


def build_patch(donor_span, patched_span):
    return {"patch": {"layer": 1, "heard": donor_span, "taken": patched_span}}


def assert_intervention_effects(recognizer, samples, texts):
    """Assert that only non-identity interventions change the answers for `samples`."""

    def compute_answers(options):
        all_options = (options, options | {"likelihood": texts})
        return recognizer.answer([InferenceRequest(samples, "en", entry) for entry in all_options])

    [mean] = recognizer.answer([InferenceRequest(samples, "en", {"activations": -1})])
    whole, middle, width = [0, len(samples)], [len(samples) // 4, len(samples) // 2], len(mean)
    baseline = compute_answers({})
    assert np.isfinite(baseline[1]["audio"]).all() and baseline[1]["audio"] != baseline[1]["zeroed"]
    for options in (
        build_steering(width, 0),
        build_steering(width, 0, 1.0),
        build_patch(whole, middle),
    ):
        assert compute_answers(options) == baseline
    for options in (
        build_steering(width, 3),
        build_steering(width, 1, 9.0),
        build_patch(middle, middle),
    ):
        changed = compute_answers(options)[1]
        assert changed["audio"] != baseline[1]["audio"]
        assert changed["zeroed"] == baseline[1]["zeroed"]
    assert compute_answers({"attend": [0, 30 * 16000]})[0] == baseline[0]
    restricted = compute_answers({"attend": [len(samples) // 2, len(samples)]})[1]
    assert restricted["audio"] != baseline[1]["audio"]
    assert compute_answers({}) == baseline  # all hooks have been removed


@pytest.mark.parametrize("build_model", MODEL_BUILDERS)
@pytest.mark.parametrize("beams", [1, 2])
def test_interventions_apply_to_each_architecture(build_model, beams, tmp_path):
    save_model(build_model, tmp_path, sequence_bias=[[[2], -5.0]])
    recognizer = open_model(tmp_path, beams=beams)
    assert recognizer.count_encoder_layers() == (2 if build_model is build_granite else 1)
    assert_intervention_effects(recognizer, generate_noise(0.6)[0].samples, TEXTS)


@pytest.mark.parametrize(
    "build_model", [build_parakeet_ctc, build_parakeet_rnnt, build_parakeet_tdt]
)
def test_interventions_apply_to_parakeet(build_model, tmp_path):
    save_model(build_model, tmp_path)
    recognizer, texts = open_model(tmp_path), [[" The", " a", " b"], [" The", "", None]]
    assert recognizer.count_encoder_layers() == 1
    assert_intervention_effects(recognizer, generate_noise(1.3)[0].samples, texts)


@pytest.mark.parametrize("build_model", [build_cohere, build_canary])
def test_attending_to_whole_clip_excludes_padding_frame(build_model, tmp_path):
    save_model(build_model, tmp_path)
    [request] = generate_noise(0.64)  # the 65th feature frame would start a 9th encoder frame
    all_options = [{"likelihood": TEXTS}, {"likelihood": TEXTS, "attend": [0, 10240]}]
    plain, attended = open_model(tmp_path).answer(
        [request._replace(options=o) for o in all_options]
    )
    assert np.array(attended["audio"]) == pytest.approx(np.array(plain["audio"]), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("model", [TINY, WAV2VEC2])
def test_interventions_apply_to_pretrained_models(model, speech):
    clip = probegen.load(read_clip_rows(speech / "manifest.jsonl")[0]["audio_filepath"])
    recognizer = open_model(model)
    [text] = recognizer.answer([InferenceRequest(clip.samples, "en")])
    first, second, third = (f" {word}" for word in text.split()[:3])
    assert_intervention_effects(recognizer, clip.samples, [[first, second, third]])

    texts = [[first, second, third], [first, " zebra", third], [f" {text}", "", None]]
    [losses] = recognizer.answer([InferenceRequest(clip.samples, "en", {"likelihood": texts})])
    spoken, unspoken, whole = losses["audio"]
    assert spoken[1] < 1 and unspoken[1] > 8 and whole[2] < 1
    assert losses["zeroed"][0][1] > spoken[1] + 3
    [prefix_text] = recognizer.answer(
        [InferenceRequest(clip.samples, "en", {"attend": [0, 24000]})]
    )
    assert prefix_text.split()[0] == text.split()[0] and prefix_text != text


@pytest.mark.parametrize("build_model", MODEL_BUILDERS)
@pytest.mark.parametrize("options", [{}, {"attend": [1600, 4800]}])
def test_likelihoods_match_generation_logits(build_model, options, tmp_path, monkeypatch):
    save_model(build_model, tmp_path, suppress_tokens=list(range(40)))
    recognizer, [request] = open_model(tmp_path), generate_noise(0.6)
    network, outputs = recognizer.model_adapter.network, []
    generate = network.generate

    def record_generate(**inputs):
        overrides = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
        outputs.append(generate(**inputs | overrides))
        return outputs[-1].sequences

    network.generate = record_generate
    recognizer.answer([request._replace(options=options)])
    tokens = outputs[0].sequences[0, -3:].tolist()
    expected = [
        -float(step[0].log_softmax(-1)[t])
        for step, t in zip(outputs[0].logits, tokens, strict=True)
    ]
    tokenization = (tokens, [0, 1, 2, 3])
    monkeypatch.setattr(
        "probegen.recognizers.architectures.prompted.tokenize_segments", lambda *_: tokenization
    )
    [losses] = recognizer.answer(
        [request._replace(options=options | {"likelihood": [["a", "b", "c"]]})]
    )
    assert losses["audio"][0] == pytest.approx(expected, abs=2e-3)


def test_ctc_prefix_scores_sum_over_all_alignments():
    frames = torch.randn(5, 3, generator=torch.manual_seed(0)).double().log_softmax(-1).numpy()
    tokens, prefix_probs, exact_probs = (1, 1, 2), np.zeros(4), np.zeros(4)
    for path in product(range(3), repeat=5):
        decoded = tuple(token for token, _ in groupby(path) if token)
        probability = np.exp(frames[range(5), path].sum())
        prefix_probs += [probability * (decoded[:n] == tokens[:n]) for n in range(4)]
        exact_probs += [probability * (decoded == tokens[:n]) for n in range(4)]
    assert np.exp(score_ctc_prefixes(frames, tokens, 0)) == pytest.approx(
        np.array([prefix_probs, exact_probs])
    )


def test_ctc_likelihood_verbalizes_digits():
    adapter = open_model(WAV2VEC2).model_adapter
    signal = to_float(generate_noise(2)[0].samples)
    digits, words = adapter.compute_losses(
        signal, "en", [[" In", " 16,", None], [" in", " sixteen", None]]
    )
    assert digits == words


@pytest.mark.parametrize("build_model", [build_voxtral, build_granite])
def test_decoder_only_model_receives_translation_instruction(build_model, tmp_path):
    save_model(build_model, tmp_path, sequence_bias=[[[2], 1000.0]])
    recognizer, instructions = open_model(tmp_path), []
    build_chat_inputs = recognizer.model_adapter.build_chat_inputs

    def record_instruction(signal, instruction):
        instructions.append(instruction)
        return build_chat_inputs(signal, instruction)

    recognizer.model_adapter.build_chat_inputs = record_instruction
    assert "translate" in recognizer.get_capabilities()
    requests = [
        generate_noise(0.5)[0]._replace(options={"translate": code}) for code in ("de", "zh")
    ]
    assert recognizer.answer(requests) == ["", ""]
    assert instructions == ["translate the speech to German.", "translate the speech to Mandarin."]


def test_patch_margin_sets_donor_span(speech):
    row = read_clip_rows(speech / "manifest.jsonl")[0]
    clip = probegen.load(row["audio_filepath"], text=row["text"])
    target = clip.targets("masked-number")[0]
    whole, narrow = (clip.edit(Silence(), Patch(margin=m), target=target) for m in (30, 0.5))
    assert whole.ask["patch"]["heard"] == (0, len(clip.samples))
    assert narrow.ask["patch"]["heard"].contains(narrow.ask["patch"]["taken"])
    assert narrow.ask["patch"]["taken"].contains(narrow.masks[0])
    with probegen.recognizer(TINY) as model:
        assert model(whole) == model(clip.edit(Silence(), target=target))
        with pytest.raises(probegen.InputError, match="only in a recipe"):
            model(clip.edit(Steer(direction="original - noisy")))


@pytest.fixture
def steering_recipe(speech, tmp_path):
    rows = read_clip_rows(speech / "manifest.jsonl")
    speaker_rows = list({row["speaker"]: row for row in rows}.values())[:2]
    steer = {"direction": "noisy - original", "action": "add", "strength": [0, 10], "layer": 3}
    conditions = {"noisy": [{"noise": {"snr": -10}}], "steered": [{"steer": steer}]}
    corpus = write_jsonl(tmp_path / "two.jsonl", speaker_rows)
    return {"corpus": str(corpus), "conditions": conditions, "models": [TINY]}


@pytest.mark.slow
def test_steering_recipe_adds_random_control_and_wer(steering_recipe, tmp_path):
    scores = probegen.run(steering_recipe, tmp_path / "out")
    shift = {row.condition: row.value for row in scores.metrics if row.metric == "shift"}
    assert shift["steered[strength=0]"] == shift["steered+random[strength=0]"] == 0
    assert shift["steered[strength=10]"] > 0.3
    assert scores.metric("openai-whisper-tiny", "wer", "steered+random[strength=10]").n > 0
    compared_pairs = {(row.a, row.b) for row in scores.contrasts}
    assert ("steered[strength=10]", "steered+random[strength=10]") in compared_pairs
    assert "a step in a random direction, as large as" in (tmp_path / "out/report.html").read_text()
    moved_directory = (tmp_path / "out").rename(tmp_path / "renamed")
    original_rows = read_jsonl(moved_directory / "predictions/openai-whisper-tiny.jsonl")
    path = probegen.transcribe(moved_directory, TINY)["openai-whisper-tiny"]
    assert read_jsonl(path) == original_rows


@pytest.mark.parametrize(
    ("overrides", "model", "message"),
    [
        ({"layer": 5}, TINY, "Invalid `layer` 5: .* has 4 layers"),
        ({"layer": 0}, TINY, "the first layer is 1"),
        ({"direction": "noisy - clean"}, TINY, "unknown condition 'clean'"),
        ({"direction": "noisy"}, TINY, "two condition names"),
        ({}, get_scripted_model("hash_audio"), "does not support `steer`"),
    ],
)
def test_invalid_steering_is_rejected_before_output_is_written(
    steering_recipe, tmp_path, overrides, model, message
):
    steering_recipe["conditions"]["steered"][0]["steer"] |= overrides
    with pytest.raises(probegen.InputError, match=message):
        probegen.run(steering_recipe | {"models": [model]}, tmp_path / "out", allow_code=True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "language", "segments"),
    [
        ("We made a 5-year plan", "en", [" We made a", " 5", "-year"]),
        ('He said "forty boats" twice', "en", [' He said "', "forty", " boats"]),
        ("We lost forty, they say", "en", [" We lost", " forty", ", they"]),
        ("我们今年损失了四十条船", "zh", [" 我们今年损失了", "四十", "条"]),
    ],
)
def test_likelihood_segments_preserve_reference_formatting(text, language, segments):
    finder = TargetFinder([MaskedNumber()], {("", "a"): text}, language)
    transcript = finder.add_targets("a", AnnotatedTranscript.from_reference(text, language))
    [target] = transcript.targets
    with_number, without_number = build_likelihood_texts(
        replace(transcript, focus=target, silenced=target.span)
    )
    assert with_number == segments
    assert without_number[:2] == [segments[0], ""]
    assert without_number[2].strip() == segments[2].strip()


def test_steering_direction_excludes_steered_clip(steering_recipe, speech, tmp_path):
    rows = [row | {"speaker": "only"} for row in read_clip_rows(speech / "manifest.jsonl")[:1]]
    steering_recipe["corpus"] = str(write_jsonl(tmp_path / "one.jsonl", rows))
    with pytest.raises(probegen.InputError, match="To learn a direction"):
        probegen.run(steering_recipe, tmp_path / "out")


def test_steered_condition_is_excluded_from_findings(speech, tmp_path):
    steer = {"steer": {"direction": "original - cropped"}}
    recipe = {
        "corpus": str(speech / "manifest.jsonl"),
        "controls": {"unseen": {"path": str(speech / "conversation.jsonl"), "held_out": True}},
        "probes": ["masked-number"],
        "conditions": {"steered": ["silence", steer], "cropped": ["silence", "crop"]},
    }
    probegen.generate(recipe, tmp_path)
    metadata = json.loads((tmp_path / "run.json").read_text())
    assert [comparison["name"] for comparison in metadata["controlled"]] == [
        "cropped > cropped@unseen"
    ]
    assert get_masked_condition(ResultDirectory(tmp_path).metadata.recipe) == "cropped"
