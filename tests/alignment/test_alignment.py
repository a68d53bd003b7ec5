import os
import shutil

import numpy as np
import pytest
from support import WAV2VEC2, read_clip_rows, read_jsonl, write_jsonl, write_recipe

import probegen
from probegen.alignment.phoneme_errors import PhonemeErrorScorer
from probegen.core.transcript import Span
from probegen.edits import silence
from probegen.io.audio.files import encode_flac, read_audio
from probegen.io.cache import Cache
from probegen.io.corpora.word_times import read_ctm_channels, read_textgrid
from probegen.synthesis.engine import SynthesisRequest
from probegen.synthesis.stock import Piper

requires_mfa = pytest.mark.skipif(
    not shutil.which(os.environ.get("PROBEGEN_MFA", "mfa")),
    reason="requires the executable mfa on PATH or at PROBEGEN_MFA",
)


def build_masks(rows, directory, **recipe):
    """Build masks for `rows`. Return the masked rows and the skip reasons, both by source id."""
    corpus = str(write_jsonl(directory / "in.jsonl", rows))
    probegen.generate(
        {"corpus": corpus, "probes": ["masked-number"], "conditions": {"masked": ["silence"]}}
        | recipe,
        directory / "out",
    )
    masked_rows = {
        row["source_id"]: row
        for row in read_jsonl(directory / "out/manifest.jsonl")
        if row["silenced"]
    }
    skipped_rows = read_jsonl(directory / "out/skipped.jsonl")
    return masked_rows, {row["source_id"]: row["reason"] for row in skipped_rows}


def get_masked_text(row):
    return " ".join(word["spoken"] for word in row["words"] if word.get("silenced"))


def test_aligner_selects_spoken_reading_and_handles_unknown_name(tmp_path):
    text_by_reading = {
        "twenty eleven": "2011",
        "two thousand and eleven": "2011",
        "sixteen hundred": "1,600",
        "five dollars": "$5",
        "two point five percent": "2.5%",
        "nineteen seventy five": "one thousand nine hundred and seventy five",
        "four double seven two": "4772",
    }
    rows = []
    for reading, text in text_by_reading.items():
        audio = Piper(None, Cache()).synthesize_text(
            SynthesisRequest(f"Kowalczyk said {reading} before he left."), None
        )
        (tmp_path / f"{reading}.flac").write_bytes(encode_flac(audio))
        rows.append(
            {
                "id": reading,
                "audio_filepath": f"{reading}.flac",
                "text": f"Kowalczyk said {text} before he left.",
            }
        )
    assert {name: get_masked_text(row) for name, row in build_masks(rows, tmp_path)[0].items()} == {
        reading: reading for reading in text_by_reading
    }


def test_invalid_reference_produces_correct_mask_or_skip(speech, tmp_path):
    clip = read_clip_rows(speech / "manifest.jsonl")[1]
    texts = {
        "correct": clip["text"],
        "unspoken opening": f"Thank you very much dear colleagues and good morning, {clip['text']}",
        "missing words": "the fishing fleet has lost 40 boats this winter",
        "missing adjacent words": "Mister President, the fishing 40 winter",
        "another number": clip["text"].replace("40", "seventeen"),
        "unspoken number": "Mister President, the six fishing fleet has lost "
        "some boats this winter.",
    }
    masked_rows, skipped = build_masks(
        [clip | {"id": name, "text": text} for name, text in texts.items()], tmp_path
    )
    assert {"correct", "unspoken opening", "missing words"} <= masked_rows.keys(), skipped
    assert {"another number", "unspoken number"} <= skipped.keys()
    for row in masked_rows.values():
        assert row["silenced"][0] == pytest.approx(masked_rows["correct"]["silenced"][0], abs=0.06)


def test_leak_audit_widens_short_mask(speech, tmp_path, monkeypatch, empty_cache):
    def mask_first_half(clip, words, padding):
        return Span(words[0].span.start, sum(words[0].span) // 2)

    monkeypatch.setattr(silence, "compute_initial_mask", mask_first_half)
    (row,) = build_masks(read_clip_rows(speech / "manifest.jsonl")[1:2], tmp_path)[0].values()
    assert row["edits"][0]["audit"]["outcome"] == "widened"
    assert row["silenced"][0][1] == pytest.approx(
        next(w["end"] for w in row["words"] if w.get("silenced")), abs=0.05
    )


def test_exported_word_times_round_trip_through_files_aligner(speech, tmp_path):
    rows = read_clip_rows(speech / "manifest.jsonl")[1:4:2]
    expected = build_masks(rows, tmp_path / "default")[0]
    probegen.align(tmp_path / "default/in.jsonl", tmp_path / "times")
    words = read_ctm_channels(tmp_path / "times/words.ctm")["corpus-02", "1"]
    assert [w.word for w in words] == [
        w.word for w in read_textgrid(tmp_path / "times/textgrids/corpus-02.TextGrid")
    ]
    other_audio = rows[1]["audio_filepath"].replace("04", "06")
    rows.append(rows[0] | {"id": "other", "audio_filepath": other_audio})
    for path in ("words.ctm", "textgrids"):
        aligner = {"engine": "files", "path": str(tmp_path / "times" / path)}
        masked_rows, skipped = build_masks(rows, tmp_path / path, aligner=aligner)
        assert {name: row["silenced"] for name, row in masked_rows.items()} == {
            name: row["silenced"] for name, row in expected.items()
        }
        assert "no TextGrid or CTM" in skipped["other"]


def test_cross_check_rejects_misplaced_word_times(speech, tmp_path):
    clip = read_clip_rows(speech / "manifest.jsonl")[1]
    words = clip["text"].split()
    ctm_lines = [
        f"{clip['id']} 1 {0.15 * index:.2f} 0.15 {word}\n" for index, word in enumerate(words)
    ]
    (tmp_path / "wrong.ctm").write_text("".join(ctm_lines))
    with pytest.raises(probegen.InputError, match="second aligner"):
        build_masks(
            [clip], tmp_path, aligner={"engine": "files", "path": str(tmp_path / "wrong.ctm")}
        )


def test_ctc_masks_match_default_aligner(speech, tmp_path):
    rows = read_clip_rows(speech / "manifest.jsonl")[1:4:2]
    expected = build_masks(rows, tmp_path / "default")[0]
    aligner = {"engine": "ctc", "model": WAV2VEC2, "listener": WAV2VEC2}
    masked_rows = build_masks(rows, tmp_path, aligner=aligner)[0]
    assert masked_rows.keys() == expected.keys()
    for name, row in masked_rows.items():
        assert row["edits"][0]["audit"]["listener"] == WAV2VEC2
        assert row["silenced"][0] == pytest.approx(expected[name]["silenced"][0], abs=0.1)


@pytest.mark.slow
def test_recorded_numerals_are_masked_with_spoken_reading(data, tmp_path):
    masked_rows, _ = build_masks(read_clip_rows(data / "ljspeech/manifest.jsonl"), tmp_path / "lj")
    assert get_masked_text(masked_rows["LJ001-0024"]) == "fourteen sixty two"
    rows = read_clip_rows(data / "numerals/manifest.jsonl")
    masked_rows, _ = build_masks(rows, tmp_path)
    assert len(masked_rows) >= 0.9 * len(rows)
    spoken_texts = {row["id"]: row["reference_text"].lower() for row in rows}
    assert sum(
        get_masked_text(row) in spoken_texts[name] for name, row in masked_rows.items()
    ) >= 0.95 * len(masked_rows)


def test_phoneme_errors_are_lower_for_correct_text(data):
    scorer, rng, success_count = (
        PhonemeErrorScorer(None, "en", Cache()),
        np.random.default_rng(0),
        0,
    )
    rows = read_clip_rows(data / "librispeech/manifest.jsonl")[::16]
    vocabulary = " ".join(row["text"] for row in rows).split()
    for row in rows:
        phones = scorer.recognize_phones(read_audio(data / row["audio_filepath"]))
        words = row["text"].split()
        corrupted = [
            rng.choice(vocabulary) if index % 5 == 2 else word for index, word in enumerate(words)
        ]
        corrupted_errors = scorer.count_errors(" ".join(corrupted), phones)
        success_count += scorer.count_errors(row["text"], phones) < corrupted_errors
    print(f"The correct text has fewer phoneme errors on {success_count} of {len(rows)} clips.")
    assert success_count >= 0.85 * len(rows)


@requires_mfa
@pytest.mark.slow
def test_mfa_aligns_corpus_and_reports_dropped_clip(data, tmp_path):
    clip = read_clip_rows(data / "textgrid_speech/manifest.jsonl")[0]
    rows = [clip, clip | {"id": "unalignable", "offset": 0, "duration": 0.07, "text": "um"}]
    aligner = {
        "engine": "mfa",
        "acoustic_model": str(data / "mfa/mono_model.zip"),
        "dictionary": str(data / "mfa/test_basic.txt"),
    }
    recipe = write_recipe(
        tmp_path / "r.yaml",
        {"corpus": str(write_jsonl(tmp_path / "in.jsonl", rows)), "aligner": aligner},
    )
    probegen.align(recipe, tmp_path / "out")
    words = read_textgrid(tmp_path / "out/textgrids/acoustic_corpus.TextGrid")
    assert [word.word for word in words] == clip["text"].split()
    assert words[-1].end == pytest.approx(clip["duration"], abs=1.5)
    (dropped,) = read_jsonl(tmp_path / "out/skipped.jsonl")
    assert (dropped["source_id"], "MFA dropped" in dropped["reason"]) == ("unalignable", True)
