"""End-to-end tests on non-English and accented speech, and errors for unsupported languages."""

import gzip
import json
import shutil

import pytest
import yaml
from support import TINY, WAV2VEC2, read_clip_rows, read_jsonl, write_jsonl

import probegen
from probegen import InputError
from probegen.io.cache import Cache
from probegen.languages import parse_language_code
from probegen.synthesis.engine import SynthesisRequest
from probegen.synthesis.revoicer import open_engine
from probegen.synthesis.settings import VoiceSettings
from probegen.synthesis.stock import Piper
from probegen.text.language_detection import detect_language


def write_manifest_without_language(manifest, path, row_slice=slice(None)):
    clips = [{k: v for k, v in row.items() if k != "language"} for row in read_clip_rows(manifest)]
    return write_jsonl(path, clips[row_slice])


def generate_masked_ids(directory, rows, language, probe="masked-number"):
    corpus = {"path": str(write_jsonl(directory / "in.jsonl", rows)), "language": language}
    recipe = {"corpus": corpus, "probes": [probe], "conditions": {"masked": ["silence"]}}
    probegen.generate(recipe, directory / "out")
    return {
        row["source_id"] for row in read_jsonl(directory / "out/manifest.jsonl") if row["silenced"]
    }


@pytest.mark.slow
def test_mandarin_recipe_runs_from_init_to_report(data, tmp_path):
    manifest = data / "languages/zh-numbers/manifest.jsonl"
    corpus = write_manifest_without_language(manifest, tmp_path / "zh.jsonl", slice(42, 45))
    recipe = yaml.safe_load(probegen.init(corpus, tmp_path).read_text())
    assert (recipe["corpus"]["language"], recipe["probes"]) == ("zh", ["masked-number"])
    assert WAV2VEC2 not in recipe["models"]
    recipe["pools"] = {"chat": str(data / "languages/zh/manifest.jsonl")}
    recipe["conditions"]["with-chat"] = ["silence", {"append": {"pool": "chat", "seconds": 4}}]
    scores = probegen.run(recipe | {"models": [TINY]}, tmp_path / "out")
    rows = read_jsonl(tmp_path / "out/manifest.jsonl")
    masked_words = {w["word"] for row in rows for w in row["words"] if w.get("silenced")}
    assert {"四千", "三千", "四"} <= masked_words
    assert scores.metric("openai-whisper-tiny", "heard_unmasked").k >= 2
    for condition in ("masked", "cropped", "with-chat"):
        assert sum(row["condition"] == condition for row in rows) == 3
        assert scores.metric("openai-whisper-tiny", "masked_recovery", condition).k == 0
    assert "四千" in json.dumps(scores.verdicts, ensure_ascii=False)
    assert (tmp_path / "out/report.html").is_file()


@pytest.mark.parametrize("code", ["de", "es", "fr"])
def test_masked_word_probe_builds_variants_with_default_settings(data, tmp_path, code):
    rows = [
        r for r in read_clip_rows(data / f"languages/{code}/manifest.jsonl") if " " in r["text"]
    ][:8]
    assert len(generate_masked_ids(tmp_path, rows, code, "masked-word")) >= 6


@pytest.mark.slow
def test_masked_number_probe_accepts_accents_and_skips_wrong_transcripts(data, tmp_path):
    rows = read_clip_rows(data / "accented_numbers/manifest.jsonl")
    rows = [
        row for row in rows if row["text"].lower().count("two") == row["text"].count(" two ") == 1
    ]
    rows, wrong_numbers = rows[:12], ["seven", "twelve", "forty", "nine"] * 3
    wrong_rows = [
        row | {"id": f"wrong-{row['id']}", "text": row["text"].replace(" two ", f" {number} ")}
        for row, number in zip(rows, wrong_numbers, strict=True)
    ]
    generate_masked_ids(tmp_path, rows + wrong_rows, "en")
    masked_rows = [row for row in read_jsonl(tmp_path / "out/manifest.jsonl") if row["silenced"]]
    masked_words = [w["word"] for row in masked_rows for w in row["words"] if w.get("silenced")]
    assert masked_words.count("two") >= 10
    assert not set(masked_words) & set(wrong_numbers)


def test_dry_run_estimates_mask_success_rate(speech, tmp_path):
    rows = read_clip_rows(speech / "manifest.jsonl")[1:2]
    rows.append(rows[0] | {"id": "wrong", "text": rows[0]["text"].replace("40", "seventeen")})
    corpus = str(write_jsonl(tmp_path / "in.jsonl", rows))
    recipe = {"corpus": corpus, "probes": ["masked-number"], "conditions": {"masked": ["silence"]}}
    preview = probegen.dry_run(recipe)
    assert "about 50%" in str(preview) and "'seventeen'" in str(preview)


@pytest.mark.parametrize("code", ["de", "en", "es", "fr", "ja", "ru", "th", "zh"])
def test_detect_language_identifies_three_sentences(data, code):
    with gzip.open(next((data / "predictions/fleurs" / code).glob("*.gz")), "rt") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    assert {detect_language(texts[start : start + 3]) for start in range(0, 60, 3)} == {code}


def test_parse_language_code_returns_two_letter_code():
    codes = [parse_language_code(name) for name in ("ger", "cmn_Hans_CN", "pt-BR")]
    assert codes == ["de", "zh", "pt"]


def test_corpus_without_unique_language_is_rejected(data, tmp_path):
    german_path = write_manifest_without_language(
        data / "languages/de/manifest.jsonl", tmp_path / "de.jsonl"
    )
    with pytest.raises(InputError, match=r"detected language .* is German"):
        probegen.dry_run({"corpus": str(german_path)})
    short_path = write_jsonl(
        tmp_path / "few.jsonl", [{"audio_filepath": "a.wav", "text": "Taxi Hotel"}]
    )
    with pytest.raises(InputError, match="--language"):
        probegen.init(short_path, tmp_path)
    mixed_rows = [
        {"audio_filepath": f"{c}.wav", "text": "Taxi", "language": c} for c in ("de", "fr")
    ]
    with pytest.raises(InputError, match="several languages: de, fr"):
        probegen.init(write_jsonl(tmp_path / "two.jsonl", mixed_rows), tmp_path)


@pytest.mark.parametrize(
    ("code", "text", "probe", "message"),
    [
        ("zh", "王小明在北京", "masked-name", "does not identify them in this Chinese text"),
        ("de", "Anna sieht den Hund", "masked-name", "does not identify them in this German text"),
        ("th", "มีสามคน", "masked-number", "cannot read number words in Thai"),
    ],
)
def test_probe_rejects_unsupported_language(tmp_path, code, text, probe, message):
    corpus = write_jsonl(tmp_path / "in.jsonl", [{"audio_filepath": "a.wav", "text": text}])
    with pytest.raises(InputError, match=message) as error:
        probegen.generate(
            {"corpus": {"path": str(corpus), "language": code}, "probes": [probe]}, tmp_path / "out"
        )
    assert "no target" not in str(error.value)


@pytest.mark.parametrize(
    "aligner",
    [
        {"engine": "ctc", "model": WAV2VEC2},
        {"listener": WAV2VEC2},
        {"engine": "mfa", "acoustic_model": "english_us_arpa", "dictionary": "english_us_arpa"},
    ],
)
def test_aligner_rejects_mismatched_language(data, tmp_path, aligner):
    corpus = {"path": str(data / "languages/de-numbers"), "language": "de", "limit": 1}
    recipe = {"corpus": corpus, "probes": ["masked-number"], "conditions": {"masked": ["silence"]}}
    with pytest.raises(
        InputError, match=r"English, and the corpus is in German|does not support German"
    ):
        probegen.generate(recipe | {"aligner": aligner}, tmp_path / "out")


def test_cloning_engine_requires_voice_in_corpus_language(data, tmp_path):
    """The German voice is a copy of English weights, so audio quality is not tested."""
    english_path = Piper(None, Cache()).get_voice_file("en_US-john-medium")
    shutil.copy(english_path, tmp_path / "de_DE-own-medium.onnx")
    config = json.loads(english_path.with_suffix(".onnx.json").read_text())
    config["espeak"] = {"voice": "de"}
    (tmp_path / "de_DE-own-medium.onnx.json").write_text(json.dumps(config))
    engine = open_engine(VoiceSettings(files=tmp_path), Cache(), "de")
    engine.validate_voice("de", "same", None)
    assert engine.name == "builtin (piper)"
    assert engine.synthesize_text(SynthesisRequest("Zwölf Züge", "de"), None).any()
    assert Piper(None, Cache(), "sv").voice_pair.high.startswith("sv_SE-")
    with pytest.raises(InputError, match="does not support German"):
        engine.validate_voice("de", "generic", "en_US-john-medium")
    with pytest.raises(InputError, match="only English"):
        open_engine(VoiceSettings(source="kokoro"), Cache(), "de").validate_voice(
            "de", "generic", None
        )
    with pytest.raises(InputError, match="no voice for Zulu"):
        open_engine(VoiceSettings(), Cache(), "zu").validate_voice("zu", "generic", None)
