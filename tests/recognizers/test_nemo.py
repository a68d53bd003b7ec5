"""NeMo's real model classes, with tiny random weights."""

import json
import shutil

import pytest
import torch
import transformers as tf
from tiny_models import DECODER, build_tokenizer, generate_noise, open_model

import probegen
from probegen import InputError
from probegen.recognizers.architectures.nemo import import_nemo_models
from probegen.recognizers.base import TruncatedTranscript

pytest.importorskip("nemo", reason="needs the extra `nemo`")
asr = import_nemo_models("asr")

MODULES = "nemo.collections.asr.modules"
WIDTH = 32
FRONTEND_CONFIG = {
    "preprocessor": {"_target_": f"{MODULES}.AudioToMelSpectrogramPreprocessor", "features": 16},
    "encoder": {
        "_target_": f"{MODULES}.ConformerEncoder",
        "feat_in": 16,
        "n_layers": 1,
        "d_model": WIDTH,
        "n_heads": 2,
        "subsampling": "dw_striding",
        "subsampling_factor": 8,
        "subsampling_conv_channels": 8,
        "conv_kernel_size": 9,
    },
}


def train_tokenizer(directory):
    from nemo.collections.common.tokenizers.sentencepiece_tokenizer import create_spt_model

    directory.mkdir()
    (directory / "text.txt").write_text("the quick brown fox jumps over the lazy dog\n" * 20)
    create_spt_model(str(directory / "text.txt"), 32, -1, False, "bpe", str(directory))
    return {"dir": str(directory), "type": "bpe"}


def perturb_weights(network):
    """Add noise to the weights of `network`, so that its transcript depends on the audio."""
    for name, weight in network.named_parameters():
        if "bias" not in name:
            weight.data += 0.3 * torch.randn_like(weight)
    return network


def save_nemo_model(model_class, settings, directory):
    from omegaconf import OmegaConf

    torch.manual_seed(0)
    common = {"sample_rate": 16000, "validation_ds": {"manifest_filepath": None, "shuffle": False}}
    network = perturb_weights(model_class(OmegaConf.create(FRONTEND_CONFIG | common | settings)))
    network.save_to(str(directory / "model.nemo"))
    return f"nemo:{directory / 'model.nemo'}"


@pytest.fixture(scope="module")
def ctc(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ctc")
    decoder = {"_target_": f"{MODULES}.ConvASRDecoder", "feat_in": WIDTH, "num_classes": -1}
    settings = {
        "tokenizer": train_tokenizer(directory / "en"),
        "decoder": decoder | {"vocabulary": []},
    }
    return save_nemo_model(asr.EncDecCTCModelBPE, settings, directory)


@pytest.fixture(scope="module")
def transducer(tmp_path_factory):
    directory, durations = tmp_path_factory.mktemp("tdt"), [0, 1, 2]
    settings = {
        "tokenizer": train_tokenizer(directory / "en"),
        "model_defaults": {"enc_hidden": WIDTH, "pred_hidden": WIDTH},
        "decoder": {
            "_target_": f"{MODULES}.RNNTDecoder",
            "prednet": {"pred_hidden": WIDTH, "pred_rnn_layers": 1},
        },
        "joint": {
            "_target_": f"{MODULES}.RNNTJoint",
            "jointnet": {"joint_hidden": WIDTH, "activation": "relu"},
            "num_extra_outputs": len(durations),
        },
        "decoding": {
            "strategy": "greedy_batch",
            "model_type": "tdt",
            "durations": durations,
            "greedy": {"max_symbols": 3},
        },
        "loss": {"loss_name": "tdt_pytorch", "tdt_pytorch_kwargs": {"durations": durations}},
    }
    return save_nemo_model(asr.EncDecRNNTBPEModel, settings, directory)


@pytest.fixture(scope="module")
def canary(tmp_path_factory):
    from nemo.collections.common.tokenizers.canary_tokenizer import CanaryTokenizer

    directory = tmp_path_factory.mktemp("canary")
    CanaryTokenizer.build_special_tokenizer(
        ["transcribe", "translate", "en", "de"], directory / "spl"
    )
    special = {"dir": str(directory / "spl"), "type": "bpe"}
    transformer = "nemo.collections.asr.modules.transformer.get_nemo_transformer"
    settings = {
        "prompt_format": "canary",
        "prompt_defaults": None,
        "validation_ds": None,
        "restore_timestamps_model": False,
        "tokenizer": {
            "dir": None,
            "type": "agg",
            "langs": {"spl_tokens": special}
            | {c: train_tokenizer(directory / c) for c in ("en", "de")},
            "custom_tokenizer": {
                "_target_": f"{CanaryTokenizer.__module__}.CanaryTokenizer",
                "tokenizers": None,
            },
        },
        "model_defaults": dict.fromkeys(
            ("asr_enc_hidden", "lm_enc_hidden", "lm_dec_hidden"), WIDTH
        ),
        "transf_decoder": {
            "_target_": transformer,
            "model_name": None,
            "pretrained": False,
            "encoder": False,
            "pre_ln_final_layer_norm": True,
            "config_dict": {
                "max_sequence_length": 64,
                "hidden_size": WIDTH,
                "inner_size": WIDTH,
                "num_layers": 1,
                "num_attention_heads": 2,
                "pre_ln": True,
                "vocab_size": None,
            },
        },
        "head": {
            "_target_": "nemo.collections.asr.parts.submodules.token_classifier.TokenClassifier",
            "hidden_size": WIDTH,
            "num_classes": None,
        },
        "decoding": {"strategy": "beam", "beam": {"beam_size": 1, "max_generation_delta": 5}},
        "loss": {"_target_": "nemo.collections.common.losses.SmoothedCrossEntropyLoss"},
    }
    return save_nemo_model(asr.EncDecMultiTaskModel, settings, directory)


@pytest.fixture(scope="module")
def salm(tmp_path_factory):
    from nemo.collections.speechlm2.models import SALM

    llm, directory = tmp_path_factory.mktemp("llm"), tmp_path_factory.mktemp("qwen")
    tokenizer = build_tokenizer()
    tokenizer.eos_token = "</s>"
    tokenizer.save_pretrained(llm)
    tf.Qwen3Config(**DECODER | {"vocab_size": 208}, tie_word_embeddings=True).save_pretrained(llm)
    perception = "nemo.collections.speechlm2.modules.perception"
    adapter = {"_target_": f"{perception}.IdentityConnector", "d_model": WIDTH}
    settings = {
        "pretrained_llm": str(llm),
        "pretrained_weights": False,
        "prompt_format": "qwen",
        "audio_locator_tag": "<|audioplaceholder|>",
        "perception": FRONTEND_CONFIG | {"modality_adapter": adapter, "output_dim": WIDTH},
        "prevent_freeze_params": [],
        "lora": {"task_type": "CAUSAL_LM", "r": 2, "target_modules": ["q_proj", "v_proj"]},
    }
    torch.manual_seed(0)
    perturb_weights(SALM(settings)).save_pretrained(directory, config=settings)
    return f"nemo:{directory}"


def record_batch_sizes(recognizer, method):
    network, calls = recognizer.model_adapter.network, []
    original = getattr(network, method)

    def record_call(*arguments, **options):
        calls.append(len(arguments[0] if arguments else options["prompts"]))
        return original(*arguments, **options)

    setattr(network, method, record_call)
    return calls


@pytest.mark.parametrize("architecture", ["ctc", "transducer", "canary", "salm"])
def test_batching_preserves_transcripts(architecture, request):
    model, requests = request.getfixturevalue(architecture), generate_noise(1.51, 0.56, 2.3, 1.0)
    recognizer = open_model(model, batch_size=4)
    assert recognizer.get_batch_size() == 4
    sizes = record_batch_sizes(recognizer, "generate" if architecture == "salm" else "transcribe")
    batched, unbatched = recognizer.answer(requests), open_model(model).answer(requests)
    assert sizes[0] == 4
    assert batched == unbatched
    assert list(map(type, batched)) == list(map(type, unbatched))
    assert len(set(unbatched)) > 1


@pytest.mark.parametrize("architecture", ["ctc", "transducer", "canary", "salm"])
def test_dtype_is_applied_and_recorded(architecture, request):
    recognizer = open_model(request.getfixturevalue(architecture), dtype="bfloat16")
    assert recognizer.describe().get("dtype") == "bfloat16"
    assert next(recognizer.model_adapter.network.parameters()).dtype == torch.bfloat16
    assert isinstance(recognizer.answer(generate_noise(1))[0], str)


@pytest.mark.parametrize(
    ("architecture", "setting"),
    [
        ("ctc", {"prompt": "Be brief."}),
        ("canary", {"prompt": "Be brief."}),
        ("transducer", {"punctuation": False}),
        ("salm", {"punctuation": False}),
    ],
)
def test_unsupported_setting_is_rejected(architecture, setting, request):
    with pytest.raises(InputError, match=f"does not support `{next(iter(setting))}`"):
        open_model(request.getfixturevalue(architecture), **setting).describe()


def test_canary_prompt_contains_language_and_punctuation(canary):
    for setting, expected, token in ((None, True, "<|pnc|>"), (False, False, "<|nopnc|>")):
        recognizer = open_model(canary, punctuation=setting)
        assert recognizer.describe()["decoding"].get("punctuation") is expected
        network, prompts = recognizer.model_adapter.network, []
        decode = network.decoding.decode_predictions_tensor

        def record_prompt(decode=decode, prompts=prompts, **inputs):
            prompts.extend(inputs["decoder_input_ids"][0].tolist())
            return decode(**inputs)

        network.decoding.decode_predictions_tensor = record_prompt
        recognizer.answer([generate_noise(1)[0]._replace(language="de")])
        assert {network.tokenizer.special_tokens[name] for name in (token, "<|de|>")} <= {*prompts}


@pytest.mark.parametrize("architecture", ["canary", "salm"])
def test_output_without_eos_is_marked_truncated(architecture, request):
    (text,) = open_model(request.getfixturevalue(architecture)).answer(generate_noise(1))
    assert isinstance(text, TruncatedTranscript)


def test_salm_applies_prompt_and_rejects_missing_weights(salm, tmp_path):
    from safetensors.torch import load_file, save_file

    prompted = open_model(salm, prompt="w7 w8 w9")
    assert prompted.answer(generate_noise(1)) != open_model(salm).answer(generate_noise(1))
    assert prompted.describe() != open_model(salm).describe()
    path = shutil.copytree(salm.removeprefix("nemo:"), tmp_path / "qwen") / "model.safetensors"
    save_file({name: w for name, w in load_file(path).items() if "lora" not in name}, path)
    with pytest.raises(InputError, match="would be random"):
        open_model(f"nemo:{path.parent}").answer(generate_noise(1))


def test_salm_description_depends_on_language_model(salm, tmp_path):
    path = shutil.copytree(salm.removeprefix("nemo:"), tmp_path / "qwen") / "config.json"
    config = json.loads(path.read_text())
    llm = shutil.copytree(config["pretrained_llm"], tmp_path / "llm")
    path.write_text(json.dumps(config | {"pretrained_llm": str(llm)}))
    original_description = open_model(f"nemo:{path.parent}").describe()
    tf.Qwen3Config(**DECODER, rms_norm_eps=0.1).save_pretrained(llm)
    assert open_model(f"nemo:{path.parent}").describe() != original_description


@pytest.mark.parametrize("architecture", ["transducer", "canary"])
def test_probe_set_is_transcribed_and_scored(architecture, request, speech, tmp_path):
    recipe = {
        "corpus": {"path": str(speech / "manifest.jsonl"), "limit": 2},
        "models": [{"model": request.getfixturevalue(architecture), "name": "m"}],
    }
    scores = probegen.run(recipe, tmp_path, allow_code=True, report=False)
    assert scores.metric("m", "wer").value > 0.9
    assert json.loads((tmp_path / "run.json").read_text())["models"]["m"]["dtype"] == "float32"
