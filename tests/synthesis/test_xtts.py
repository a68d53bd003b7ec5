"""Tests of the XTTS engine with coqui-tts and a random checkpoint, whose output is noise."""

import shutil
import string
import sys

import numpy as np
import pytest
from support import TINY, write_jsonl

import probegen
from probegen import InputError
from probegen.io.cache import Cache
from probegen.synthesis.engine import SynthesisRequest
from probegen.synthesis.xtts import XttsEngine

pytest.importorskip("TTS", reason="requires coqui-tts, from the extra `xtts`")


@pytest.fixture(scope="module")
def source_checkpoint(tmp_path_factory):
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from TTS.tts.configs.xtts_config import XttsConfig
    from TTS.tts.models.xtts import Xtts, XttsArgs, XttsAudioConfig

    directory = tmp_path_factory.mktemp("xtts")
    special_tokens = ["[STOP]", "[UNK]", "[SPACE]", "[START]", "[en]", "[zh-cn]", "[ja]"]
    vocabulary = {
        symbol: index
        for index, symbol in enumerate([*special_tokens, *string.ascii_lowercase, *".,12345"])
    }
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(special_tokens)
    tokenizer.save(str(directory / "vocab.json"))
    arguments = XttsArgs(
        gpt_layers=1,
        gpt_n_model_channels=64,
        gpt_n_heads=2,
        decoder_input_dim=64,
        gpt_number_text_tokens=len(vocabulary),
        gpt_start_text_token=3,
        gpt_stop_text_token=0,
        gpt_num_audio_tokens=66,
        gpt_start_audio_token=64,
        gpt_stop_audio_token=65,
        gpt_max_audio_tokens=12,
        gpt_use_perceiver_resampler=True,
    )
    config = XttsConfig(model_args=arguments)
    config.save_json(str(directory / "config.json"))
    torch.manual_seed(0)
    # Like the published checkpoint, this one pickles its config under the legacy module path.
    with pytest.MonkeyPatch.context() as patch:
        for config_class in (XttsArgs, XttsAudioConfig):
            patch.setattr(config_class, "__module__", "TTS.tts.models.xtts")
        torch.save({"model": Xtts(config).state_dict(), "config": config}, directory / "model.pth")
    voice_latents = {
        "gpt_cond_latent": torch.randn(1, 32, 64),
        "speaker_embedding": torch.randn(1, 512, 1),
    }
    torch.save({"Ana": voice_latents}, directory / "speakers_xtts.pth")
    return directory


@pytest.fixture
def checkpoint(source_checkpoint, tmp_path):
    return shutil.copytree(source_checkpoint, tmp_path / "xtts")


def test_xtts_seeds_clones_caches_latents_and_splits_long_text(checkpoint, monkeypatch):
    engine = XttsEngine(str(checkpoint), Cache())
    engine.validate_voice("en", "same", None)
    prompt = [np.random.default_rng(0).integers(-3000, 3000, 48000).astype(np.int16)]
    first_clone = engine.clone_voice(SynthesisRequest("Good morning."), prompt)
    monkeypatch.setattr(engine._network, "get_conditioning_latents", None)
    assert np.array_equal(
        first_clone, engine.clone_voice(SynthesisRequest("Good morning."), prompt)
    )
    assert not np.array_equal(
        first_clone, engine.clone_voice(SynthesisRequest("Good morning.", attempt=1), prompt)
    )

    inference, chunks = engine._network.inference, []
    monkeypatch.setattr(
        engine._network,
        "inference",
        lambda text, *args: chunks.append(text) or inference(text, *args),
    )
    long_text = " ".join(["This sentence is one of very many."] * 20)
    assert engine.synthesize_text(SynthesisRequest(long_text), None).any()
    assert " ".join(chunks) == long_text
    assert max(map(len, chunks)) <= 250


def test_xtts_requires_license_acceptance(monkeypatch, tmp_path):
    monkeypatch.delenv("COQUI_TOS_AGREED", raising=False)
    monkeypatch.setenv("TTS_HOME", str(tmp_path))
    with pytest.raises(InputError, match="If you accept it"):
        XttsEngine(None, Cache()).validate_voice("en", "same", None)


@pytest.mark.parametrize("load_by_name", [False, True])
def test_xtts_loading_does_not_modify_checkpoint(checkpoint, load_by_name, monkeypatch, tmp_path):
    monkeypatch.setenv("TTS_HOME", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: checkpoint)
    monkeypatch.setattr("TTS.utils.manage.ModelManager.tos_agreed", lambda *_: True)
    engine = XttsEngine(None if load_by_name else str(checkpoint), Cache())
    initial_digests = engine.get_fingerprint(), Cache().digest_tree(checkpoint)
    assert engine.synthesize_text(SynthesisRequest("Good morning."), None).any()
    assert (engine.get_fingerprint(), Cache().digest_tree(checkpoint)) == initial_digests


@pytest.mark.parametrize(
    ("language", "text", "expected_text"),
    [
        ("zh", "我有3本书。", "[zh-cn]wo3you3san1ben3shu1"),
        ("ja", "猫が好きです。", "[ja]neko ga suki desu"),
    ],
)
def test_xtts_transliterates_chinese_and_japanese(
    checkpoint, monkeypatch, language, text, expected_text
):
    engine = XttsEngine(str(checkpoint), Cache())
    engine.validate_voice(language, "generic", None)
    tokenizer, encoded_ids = engine._network.tokenizer, []
    encode = tokenizer.encode
    monkeypatch.setattr(
        tokenizer,
        "encode",
        lambda *text, **kwargs: encoded_ids.append(encode(*text, **kwargs)) or encoded_ids[-1],
    )
    assert engine.synthesize_text(SynthesisRequest(text, language), None).any()
    assert [tokenizer.decode(ids).rstrip(".,") for ids in encoded_ids] == [expected_text]


@pytest.mark.parametrize(("language", "library"), [("zh", "pypinyin"), ("ja", "cutlet")])
def test_missing_transliterator_fails_before_generation(
    checkpoint, monkeypatch, tmp_path, language, library
):
    monkeypatch.setitem(sys.modules, library, None)
    recipe = {
        "corpus": {
            "path": str(write_jsonl(tmp_path / "in.jsonl", [{"path": "a.wav", "text": "三本"}])),
            "language": language,
        },
        "probes": [],
        "voices": {"engine": "xtts", "model": str(checkpoint), "gate": TINY},
        "conditions": {"generic": [{"revoice": {"speaker": "generic"}}]},
    }
    with pytest.raises(InputError, match=f"XTTS in '{language}' needs the 'xtts' extra"):
        probegen.generate(recipe, tmp_path / "out")
