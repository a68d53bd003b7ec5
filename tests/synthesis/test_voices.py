from collections import Counter

import numpy as np
import pytest
from support import TINY, read_clip_rows, read_jsonl, read_samples, write_jsonl

import probegen
from probegen import InputError
from probegen.clip import Clip
from probegen.core.errors import Skip
from probegen.core.transcript import AnnotatedTranscript, Span
from probegen.io.audio.levels import compute_speech_level
from probegen.io.audio.spectra import apply_band_pass
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.recognizers.model import Model
from probegen.recognizers.transcriber import Transcriber
from probegen.synthesis.engine import SynthesisRequest, split_text
from probegen.synthesis.quality_filter import IntelligibilityResult
from probegen.synthesis.revoicer import Revoicer, VoiceSpec, open_engine
from probegen.synthesis.settings import VoiceSettings
from probegen.text.tokens import Tokens

SENTENCE = (
    "so the fishing fleet has lost forty boats this winter and we must now act to save the rest"
)


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_reason"),
    [
        ("forty", "40", ""),
        ("fishing", "wishing", ""),
        ("forty", "fourteen", "at a target"),
        ("boats", "votes", "at a target"),
        ("forty", "forty two", "at a target"),
        ("the rest", "the rest bye", "inserted"),
        ("so the", "the", "deleted"),
        ("we must now act", "he rust cow fact", "WER"),
    ],
)
def test_intelligibility_gate_reports_rejection_reason(old_text, new_text, expected_reason):
    target_span = Span(SENTENCE.index("forty"), SENTENCE.index(" boats"))
    result = IntelligibilityResult(Tokens(SENTENCE, "en"), SENTENCE.replace(old_text, new_text))
    reason = result.get_rejection_reason([target_span])
    assert expected_reason in reason
    assert bool(reason) == bool(expected_reason)


def test_split_text_breaks_at_punctuation_without_loss():
    text = "One more sentence goes here. " * 5 + "word, " * 30 + "end"
    chunks = split_text(text, 70)
    assert " ".join(chunks) == text
    assert all(len(chunk) <= 70 and chunk[-1] in ".,d" for chunk in chunks)


@pytest.mark.slow
def test_revoice_modes_preserve_text_level_and_speaker(speech, tmp_path):
    rows = read_clip_rows(speech / "manifest.jsonl")
    low_pitch_rows, high_pitch_rows = [rows[7], rows[11], rows[9]], [rows[6], rows[4], rows[10]]
    corpus = [
        rows[1] | {"text": rows[1]["text"].replace("winter", "summer")},
        *(row | {"speaker": "birch"} for row in low_pitch_rows),
    ]
    corrected = write_jsonl(tmp_path / "corrected.jsonl", rows[1:2])
    fresh_rows = [corpus[1], *(row | {"speaker": "amber"} for row in high_pitch_rows)]
    recipe = {
        "corpus": str(write_jsonl(tmp_path / "in.jsonl", corpus)),
        "corrected": str(corrected),
        "probes": ["masked-number"],
        "pools": {"fresh": str(write_jsonl(tmp_path / "fresh.jsonl", fresh_rows))},
        "voices": {"source": "piper", "gate": TINY},
        "conditions": {
            name: [
                {"revoice": {"speaker": name} | ({"pool": name} if name == "fresh" else {})},
                "silence",
            ]
            for name in ("same", "fresh", "generic", "resynthesized")
        },
        "models": [TINY],
    }
    scores = probegen.run(recipe, tmp_path / "out", report=False)
    rows_by_condition = {
        row["condition"]: row for row in read_jsonl(tmp_path / "out/manifest.jsonl")
    }
    original = rows_by_condition.pop("original")
    assert len(rows_by_condition) == 4, read_jsonl(tmp_path / "out/skipped.jsonl")
    for row in rows_by_condition.values():
        revoice_edit, mask_edit = row["edits"]
        assert [word["spoken"] for word in row["words"]] == [
            word["spoken"] for word in original["words"]
        ]
        assert (
            "summer" in row["text"],
            "winter" in row["spoken_text"],
            row["synthetic"],
        ) == (True, True, True)
        assert revoice_edit["gate_wer"] <= 0.15
        assert mask_edit["audit"]["outcome"] in ("clean", "widened")
        levels = [compute_speech_level(read_samples(tmp_path / "out", r)) for r in (row, original)]
        assert levels[0] == pytest.approx(levels[1], abs=1.5)
    assert sorted(rows_by_condition["same"]["edits"][0]["prompt"]) == sorted(
        row["id"] for row in low_pitch_rows
    )
    fresh_edit = rows_by_condition["fresh"]["edits"][0]
    assert fresh_edit["voice"] == "amber"
    assert fresh_edit["similarity"] > fresh_edit["nearest_other"] + 0.1
    assert (
        "also checked the cloned audio"
        in scores.metric("openai-whisper-tiny", "masked_recovery", "same").note
    )


def test_fresh_voice_excludes_corpus_speakers_and_rejects_wrong_voice(speech):
    entries = Corpus(path=speech / "manifest.jsonl").read_entries(Cache())
    corpus = [entry for entry in entries if entry.speaker in ("amber", "coral", "ember")]
    revoicer = Revoicer(
        VoiceSettings(source="piper"),
        Transcriber(Model(model=TINY), Cache()),
        Cache(),
        0,
        {"": corpus},
        [entry.id for entry in corpus],
    )
    clips = [
        Clip(
            entry.id,
            entry.read_samples(),
            AnnotatedTranscript.from_reference(""),
            (),
            entry.speaker,
        )
        for entry in corpus
    ]
    voice_spec = VoiceSpec("fresh", "p")
    revoicer.prepare_voice(voice_spec, "en", entries)
    assert Counter(revoicer.select_prompt(clip, voice_spec).speaker for clip in clips) == {
        "birch": 2,
        "dune": 2,
        "flint": 2,
    }
    assert (
        len({revoicer.select_prompt(clips[0], voice_spec, attempt=n).speaker for n in range(3)})
        == 3
    )
    with pytest.raises(Skip, match="more similar to another speaker"):
        revoicer.verify_speaker(
            clips[0].samples, clips[0], voice_spec, revoicer.select_prompt(clips[0], voice_spec)
        )


@pytest.mark.slow
def test_corpus_can_be_both_control_and_fresh_pool(speech, tmp_path):
    clips = read_clip_rows(speech / "manifest.jsonl")
    benchmark = [row for row in clips if row["speaker"] == "amber"][:1]
    fresh_rows = [next(r for r in clips if r["speaker"] == name) for name in ("birch", "coral")]
    path = str(write_jsonl(tmp_path / "fresh.jsonl", fresh_rows))
    recipe = {
        "corpus": str(write_jsonl(tmp_path / "benchmark.jsonl", benchmark)),
        "controls": {"new": path},
        "pools": {"new": path},
        "voices": {"source": "piper", "gate": TINY},
        "conditions": {"fresh": [{"revoice": {"speaker": "fresh", "pool": "new"}}]},
    }
    probegen.generate(recipe, tmp_path / "out")
    rows = [
        row for row in read_jsonl(tmp_path / "out/manifest.jsonl") if row["condition"] == "fresh"
    ]
    assert "new" in {row["corpus"] for row in rows}
    assert all(row["edits"][0]["voice"] not in ("amber", row["speaker"]) for row in rows)

    recipe["pools"]["new"] = recipe["corpus"]
    with pytest.raises(InputError, match="no speaker outside the corpus"):
        probegen.dry_run(recipe)


def test_unsupported_mode_raises_and_gate_excludes_tested_model(recipe, tmp_path):
    from probegen.pipeline.recipe.loading import load_recipe

    recipe |= {
        "conditions": {"same": [{"revoice": {"speaker": "same"}}]},
        "voices": {"engine": "piper", "gate": TINY},
    }
    with pytest.raises(InputError, match="does not support `speaker: same`"):
        probegen.generate(recipe, tmp_path)
    record = load_recipe(recipe | {"voices": {}, "models": ["openai/whisper-small"]}).to_record()
    assert record.model_dump()["voices"]["gate"]["model"] == "openai/whisper-base"


def test_kokoro_output_is_intelligible(data):
    engine = open_engine(VoiceSettings(engine="kokoro", files=data / "kokoro-voices"), Cache())
    hypothesis = Transcriber(Model(model=TINY), Cache()).transcribe(
        engine.synthesize_text(SynthesisRequest("WE LOST FORTY BOATS"), "am_michael"), "en"
    )
    assert Tokens(hypothesis, "en").keys == ["we", "lost", "40", "boats"]


@pytest.mark.slow
def test_clone_matches_prompt_bandwidth_and_noise_floor(speech):
    from probegen.edits import BandPass, Noise
    from probegen.io.audio.spectra import estimate_channel
    from probegen.synthesis.cloner import clone_voice
    from probegen.synthesis.stock import Piper

    recorded = probegen.load(read_clip_rows(speech / "manifest.jsonl")[0]["audio_filepath"])
    prompt = recorded.edit(Noise(snr=25, color="white"), BandPass()).samples
    request = SynthesisRequest("She sells sea shells on the shore.")
    cloned = clone_voice(Piper(None, Cache()), request, [prompt], Cache())
    clean, expected, actual = (estimate_channel([s]) for s in (recorded.samples, prompt, cloned))
    stopband, passband = slice(170, None), slice(20, 90)
    assert (clean.speech_spectrum - expected.speech_spectrum)[stopband].mean() > 40
    assert abs((actual.speech_spectrum - expected.speech_spectrum)[stopband].mean()) < 12
    assert abs((actual.noise_floor - expected.noise_floor)[passband].mean()) < 4


def test_pitch_estimate_is_stable_under_telephone_band(data):
    from probegen.synthesis.vocoder import analyze_speech

    entries = Corpus(path=data / "librispeech/manifest.jsonl").read_entries(Cache())
    for speaker in ("1089", "61", "7127"):
        audio = next(entry for entry in entries if entry.speaker == speaker).read_samples()
        pitches = (
            analyze_speech(samples).pitch for samples in (audio, apply_band_pass(audio, 300, 3400))
        )
        fullband_pitch, narrowband_pitch = (np.median(pitch[pitch > 0]) for pitch in pitches)
        assert fullband_pitch < 150 and narrowband_pitch == pytest.approx(fullband_pitch, rel=0.2)


def test_retried_clone_changes_speed_without_new_stock_speech(speech, monkeypatch):
    from probegen.synthesis.cloner import clone_voice
    from probegen.synthesis.stock import Piper

    prompt = [read_samples(speech, read_jsonl(speech / "manifest.jsonl")[0])]
    stock, cache, text = Piper(None, Cache()), Cache(), "She sells sea shells on the shore."
    first = clone_voice(stock, SynthesisRequest(text), prompt, cache)
    monkeypatch.setattr(stock, "synthesize_text", None)
    retry = clone_voice(stock, SynthesisRequest(text, attempt=1), prompt, cache)
    assert len(first) / len(retry) == pytest.approx(0.92, abs=0.01)
