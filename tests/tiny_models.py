"""Real model architectures with tiny random weights."""

import base64
import json
import string

import numpy as np
import pytest
import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from probegen.io.cache import Cache
from probegen.recognizers.base import InferenceRequest
from probegen.recognizers.model import Model
from probegen.recognizers.providers import open_recognizer

LAYER_CONFIG = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}

DECODER = LAYER_CONFIG | {"num_key_value_heads": 2, "head_dim": 16, "vocab_size": 200}

FAST_CONFORMER = LAYER_CONFIG | {"subsampling_conv_channels": 8}

CANARY_CHAT_TEMPLATE = (
    "{% set c = messages[0].content[1] %}<s> <|{{ c.source_language }}|> "
    "<|{{ c.target_language }}|> {{ '<|pnc|>' if c.punctuation else '<|nopnc|>' }}"
)

TEXT_CHAT_TEMPLATE = "{% for m in messages %}{{ m.content }}{% endfor %}"

AUDIO_CHAT_TEMPLATE = (
    "{% for m in messages %}{% for c in m.content %}{{ '<a> <audio> </a> ' if c.type == 'audio' "
    "else c.text }}{% endfor %}{% endfor %}"
)


def build_tokenizer(**special_tokens):
    words = ["<pad>", "<s>", "</s>", "<unk>", *special_tokens.values()]
    words += [f"w{number}" for number in range(200 - len(words))]
    backend = Tokenizer(
        models.WordLevel({word: index for index, word in enumerate(words)}, "<unk>")
    )
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="<pad>",
        bos_token="<s>",
        unk_token="<unk>",
        extra_special_tokens=special_tokens,
    )


def build_moonshine(directory):
    tf.MoonshineStreamingProcessor(
        tf.Wav2Vec2FeatureExtractor(return_attention_mask=True), build_tokenizer()
    ).save_pretrained(directory)
    encoder = LAYER_CONFIG | {"num_key_value_heads": 2, "sliding_windows": [[16, 4]]}
    return tf.MoonshineStreamingForConditionalGeneration(
        tf.MoonshineStreamingConfig(encoder_config=encoder, **DECODER)
    )


def build_cohere(directory):
    tokenizer = build_tokenizer(with_token="<|pnc|>", without_token="<|nopnc|>")
    tf.CohereAsrProcessor(tf.CohereAsrFeatureExtractor(), tokenizer).save_pretrained(directory)
    encoder = FAST_CONFORMER | {"num_key_value_heads": 2}
    return tf.CohereAsrForConditionalGeneration(
        tf.CohereAsrConfig(
            encoder_config=encoder, vocab_size=200, bos_token_id=1, eos_token_id=2, **LAYER_CONFIG
        )
    )


def build_canary(directory):
    names = ("pnc", "nopnc", "en", "de", "fr")
    tokenizer = build_tokenizer(**{f"{name}_token": f"<|{name}|>" for name in names})
    processor = tf.CanaryProcessor(tf.ParakeetFeatureExtractor(), tokenizer, CANARY_CHAT_TEMPLATE)
    processor.save_pretrained(directory)
    token_ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = tf.CanaryConfig(
        encoder_config=FAST_CONFORMER | {"model_type": "parakeet_encoder"},
        decoder_config=DECODER | token_ids,
        vocab_size=200,
        decoder_start_token_id=1,
        tie_word_embeddings=False,
        **token_ids,
    )
    return tf.CanaryForConditionalGeneration(config)


def save_parakeet_processor(directory, decoder_type):
    """Save a processor with lowercase pieces and a final blank, and return the blank's id."""
    blank = "<pad>" if decoder_type == "ctc" else "<blank>"
    pieces = ["<unk>", "▁", "'", *string.ascii_lowercase, "▁t", "he", "▁the"]
    pieces = list(dict.fromkeys([*pieces, "<pad>", blank]))
    merges = [("▁", "t"), ("h", "e"), ("▁t", "he")]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    backend = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>"))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    backend.add_special_tokens([blank])
    tokenizer = tf.ParakeetTokenizer(tokenizer_object=backend, unk_token="<unk>", pad_token="<pad>")
    processor = tf.ParakeetProcessor(
        tf.ParakeetFeatureExtractor(), tokenizer, decoder_type=decoder_type
    )
    processor.save_pretrained(directory)
    return vocabulary[blank]


def build_parakeet_ctc(directory):
    blank = save_parakeet_processor(directory, "ctc")
    return tf.ParakeetForCTC(
        tf.ParakeetCTCConfig(
            encoder_config=dict(FAST_CONFORMER), vocab_size=blank + 1, pad_token_id=blank
        )
    )


def build_transducer(directory, decoder_type):
    blank, name = save_parakeet_processor(directory, decoder_type), decoder_type.upper()
    config = getattr(tf, f"Parakeet{name}Config")(
        encoder_config=dict(FAST_CONFORMER),
        vocab_size=blank + 1,
        decoder_hidden_size=32,
        max_symbols_per_step=3,
        pad_token_id=blank - 1,
        blank_token_id=blank,
    )
    network = getattr(tf, f"ParakeetFor{name}")(config)
    network.joint.head.bias.data[blank] = 3  # else a blank would almost never be emitted
    return network


def build_parakeet_rnnt(directory):
    return build_transducer(directory, "rnnt")


def build_parakeet_tdt(directory):
    return build_transducer(directory, "tdt")


def build_qwen(directory):
    tokenizer = build_tokenizer(
        audio_token="<audio>", audio_bos_token="<a>", audio_eos_token="</a>"
    )
    tf.Qwen3ASRProcessor(
        tf.Qwen3ASRFeatureExtractor(), tokenizer, AUDIO_CHAT_TEMPLATE
    ).save_pretrained(directory)
    audio = {
        "encoder_layers": 1,
        "encoder_attention_heads": 2,
        "encoder_ffn_dim": 32,
        "d_model": 32,
        "output_dim": 32,
        "downsample_hidden_size": 8,
    }
    config = tf.Qwen3ASRConfig(
        audio_config=audio,
        text_config=DECODER,
        audio_token_id=4,
        pad_token_id=0,
        eos_token_id=2,
        tie_word_embeddings=False,
    )
    return tf.Qwen3ASRForConditionalGeneration(config)


def build_voxtral(directory):
    tekken = pytest.importorskip("mistral_common.tokens.tokenizers.tekken")
    special_tokens = [dict(token) for token in tekken.Tekkenizer.DEPRECATED_SPECIAL_TOKENS]
    names = {24: "[AUDIO]", 25: "[BEGIN_AUDIO]", 34: "[TRANSCRIBE]"}
    special_tokens += [
        {"rank": n, "token_str": names.get(n, f"<{n}>"), "is_control": True}
        for n in range(len(special_tokens), 40)
    ]
    byte_tokens = [
        {"rank": n, "token_bytes": base64.b64encode(bytes([n])).decode(), "token_str": None}
        for n in range(256)
    ]
    spectrogram = {"num_mel_bins": 128, "hop_length": 160, "window_size": 400}
    content = {
        "config": {
            "pattern": r"\S+|\s+",
            "default_vocab_size": 296,
            "default_num_special_tokens": 40,
            "version": "v7",
        },
        "vocab": byte_tokens,
        "special_tokens": special_tokens,
        "audio": {
            "sampling_rate": 16000,
            "frame_rate": 12.5,
            "audio_encoding_config": spectrogram,
            "chunk_length_s": 30.0,
        },
    }
    (directory / "tekken.json").write_text(json.dumps(content))
    tf.WhisperFeatureExtractor(feature_size=128).save_pretrained(directory)
    config = tf.VoxtralConfig(
        audio_config=LAYER_CONFIG | {"intermediate_size": 128},
        text_config=DECODER | {"vocab_size": 296},
        audio_token_id=24,
    )
    return tf.VoxtralForConditionalGeneration(config)


def build_granite(directory):
    pytest.importorskip("torchaudio", reason="torchaudio is missing: install the `granite` extra")
    tokenizer = build_tokenizer(audio_token="<|audio|>")
    tokenizer.chat_template = TEXT_CHAT_TEMPLATE
    tf.GraniteSpeechProcessor(tf.GraniteSpeechFeatureExtractor(), tokenizer).save_pretrained(
        directory
    )
    config = tf.GraniteSpeechConfig(
        text_config=DECODER | {"model_type": "granite"},
        encoder_config={"num_layers": 2, "hidden_dim": 32, "num_heads": 2, "dim_head": 16},
        projector_config=LAYER_CONFIG | {"encoder_hidden_size": 32, "model_type": "blip_2_qformer"},
        audio_token_index=4,
        has_lora_adapter=False,
    )
    return tf.GraniteSpeechForConditionalGeneration(config)


def save_model(build_network, directory, **generation_options):
    """Save a network whose random weights are large enough for its output to depend on audio."""
    torch.manual_seed(0)
    network = build_network(directory)
    for weight in network.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    network.generation_config.update(**generation_options)
    network.save_pretrained(directory)
    return network


def open_model(directory, **settings):
    return open_recognizer(Model(model=str(directory), **settings), Cache())


def generate_noise(*durations_seconds):
    rng = np.random.default_rng(0)
    return [
        InferenceRequest(rng.integers(-3000, 3000, int(16000 * duration)).astype(np.int16), "en")
        for duration in durations_seconds
    ]
