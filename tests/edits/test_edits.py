"""The samples, word times and transcripts that the edits produce."""

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.signal import correlate
from support import TINY, read_clip_rows, read_jsonl, read_samples, write_jsonl, write_predictions

import probegen
from probegen import InputError
from probegen.edits import BandPass, Crop, Noise, Pitch, Rechannel
from probegen.io.audio.levels import compute_frame_levels, compute_speech_level

SAMPLE_RATE = 16000


def build_variant_pairs(recipe, output_directory, **overrides):
    """Return the manifest row of each edited variant, paired with the row of its original."""
    probegen.generate(recipe | overrides, output_directory)
    rows = read_jsonl(output_directory / "manifest.jsonl")
    originals = {row["source_id"]: row for row in rows if row["condition"] == "original"}
    return [(row, originals[row["source_id"]]) for row in rows if row["condition"] != "original"]


def to_samples(seconds):
    return round(seconds * SAMPLE_RATE)


@st.composite
def draw_edit_chain(draw):
    silence = {"silence": {"padding": draw(st.sampled_from([0, 0.02, 0.15]))}}
    crop = {"crop": {"margin": draw(st.sampled_from([0.4, 1, 3]))}}
    splice = st.builds(
        lambda name, seconds: {name: {"pool": "chat", "seconds": seconds}},
        st.sampled_from(["append", "prepend"]),
        st.sampled_from([3.5, 8]),
    )
    chain = [crop] if draw(st.booleans()) else []
    chain += draw(st.lists(splice, max_size=2))
    chain.insert(draw(st.integers(0, len(chain))), silence)
    return chain


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(chain=draw_edit_chain(), seed=st.integers(0, 3))
@pytest.mark.slow
def test_edit_chain_preserves_timing_and_samples(recipe, tmp_path, chain, seed):
    pairs = build_variant_pairs(recipe, tmp_path, conditions={"c": chain}, seed=seed)
    assert len(pairs) >= 4
    for row, original in pairs:
        audio, original_audio = read_samples(tmp_path, row), read_samples(tmp_path, original)
        length, shift = len(original_audio), 0
        for record in row["edits"]:
            if record["edit"] == "crop":
                length, shift = record["kept"][1] - record["kept"][0], shift - record["kept"][0]
            elif "donors" in record:
                added_length = sum(
                    end - start for start, end in (donor["part"] for donor in record["donors"])
                )
                length, shift = (
                    length + added_length,
                    shift + added_length * (record["edit"] == "prepend"),
                )
        assert len(audio) == length == to_samples(row["duration"])
        ((start, end),) = (map(to_samples, mask) for mask in row["silenced"])
        assert not audio[start:end].any()
        for word in row["words"]:
            word_start, word_end = to_samples(word["start"]), to_samples(word["end"])
            if word.get("silenced"):
                assert word_start < end and start < word_end
            elif not word.get("donor"):
                assert np.array_equal(
                    audio[word_start:word_end],
                    original_audio[word_start - shift : word_end - shift],
                )
        target = next(w for w in row["words"] if w["word"] == row["script"]["focus"]["benchmark"])
        assert start <= to_samples(target["start"]) and to_samples(target["end"]) <= end
        assert row["text"] in original["text"]


def test_manifest_is_independent_of_corpus_and_pool_order(recipe, speech, tmp_path, monkeypatch):
    recipe["conditions"]["noisy"] = [{"silence": {"fill": "noise"}}, "noise"]
    probegen.generate(recipe, tmp_path / "a")
    corpus, pool_path = (
        str(write_jsonl(tmp_path / name, read_clip_rows(speech / name)[::-1]))
        for name in ("manifest.jsonl", "conversation.jsonl")
    )
    monkeypatch.setenv("PROBEGEN_CACHE", str(tmp_path / "cache"))
    probegen.generate(recipe | {"corpus": corpus, "pools": {"chat": pool_path}}, tmp_path / "b")
    assert read_jsonl(tmp_path / "a/manifest.jsonl") == read_jsonl(tmp_path / "b/manifest.jsonl")


def test_silence_fades_outside_mask_and_scales_noise(recipe, tmp_path):
    row, original = build_variant_pairs(
        recipe,
        tmp_path,
        conditions={"c": [{"silence": {"fade": 0.01, "fill": "noise", "level": -10}}]},
    )[0]
    audio, original_audio = read_samples(tmp_path, row), read_samples(tmp_path, original)
    start, end = map(to_samples, row["silenced"][0])
    assert np.array_equal(audio[: start - 160], original_audio[: start - 160])
    assert audio[start - 1] == audio[end] == 0
    assert compute_speech_level(audio[start:end]) == pytest.approx(
        compute_speech_level(original_audio) - 10, abs=0.5
    )


def test_donor_matches_level_and_excludes_speaker_and_masked_value(recipe, speech, tmp_path):
    rows = read_clip_rows(speech / "manifest.jsonl")
    corpus = str(
        write_jsonl(
            tmp_path / "one.jsonl", [rows[1] | {"text": rows[1]["text"].replace("40", "forty")}]
        )
    )
    invalid_donors = [
        rows[7],
        rows[1] | {"id": "copy", "speaker": "x"},
        rows[3] | {"text": rows[3]["text"].replace("24", "forty-four")},
    ]
    overrides = {
        "corpus": corpus,
        "corrected": None,
        "conditions": {"c": ["silence", {"append": {"pool": "p"}}]},
    }
    with pytest.raises(InputError, match="no donor"):
        build_variant_pairs(
            recipe,
            tmp_path / "out",
            pools={"p": str(write_jsonl(tmp_path / "p.jsonl", invalid_donors))},
            **overrides,
        )
    ((row, original),) = build_variant_pairs(
        recipe,
        tmp_path / "out",
        pools={"p": str(write_jsonl(tmp_path / "p.jsonl", [*invalid_donors, rows[9]]))},
        **overrides,
    )
    assert [donor["id"] for donor in row["edits"][1]["donors"]] == [rows[9]["id"]]
    clip_samples, donor = np.split(
        read_samples(tmp_path / "out", row), [to_samples(original["duration"])]
    )
    assert compute_speech_level(donor) == pytest.approx(compute_speech_level(clip_samples), abs=0.5)


def test_donor_without_text_is_transcribed_and_cut_at_pause(data, tmp_path):
    recipe = {
        "corpus": {"path": str(data / "numerals"), "limit": 2},
        "probes": ["masked-number"],
        "pools": {"p": str(data / "voxpopuli_session")},
        "donor_recognizer": TINY,
        "conditions": {"c": [{"prepend": {"pool": "p", "seconds": 5}}]},
    }
    for row, _ in build_variant_pairs(recipe, tmp_path):
        record, audio = row["edits"][0], read_samples(tmp_path, row)
        assert 2.5 <= record["seconds"] <= 5
        assert record["donors"][0]["words_from"] == TINY
        assert row["words"][0]["donor"]
        assert (
            compute_speech_level(
                audio[to_samples(record["seconds"]) - 800 : to_samples(record["seconds"])]
            )
            < compute_speech_level(audio) - 12
        )


def test_channel_edits_preserve_word_times(recipe, tmp_path):
    conditions = {
        "noise": [{"noise": {"snr": 10}}],
        "babble": [{"noise": {"snr": 10, "pool": "chat"}}],
        "reverb": ["reverb"],
        "mp3": ["codec"],
        "opus": [{"codec": {"format": "opus", "bitrate": 12}}],
        "gain": [{"gain": {"db": -6}}],
        "speed": ["silence", {"speed": {"factor": 1.25}}],
    }
    for row, original in build_variant_pairs(recipe, tmp_path, conditions=conditions)[
        : len(conditions)
    ]:
        audio, original_audio = (read_samples(tmp_path, r).astype(float) for r in (row, original))
        if row["condition"] == "speed":
            assert row["words"][-1]["end"] == pytest.approx(
                original["words"][-1]["end"] / 1.25, abs=0.001
            )
            assert (
                np.abs(
                    audio[
                        to_samples(row["silenced"][0][0]) + 200 : to_samples(row["silenced"][0][1])
                        - 200
                    ]
                ).max()
                <= 1
            )
            continue
        assert row["words"] == original["words"]
        assert abs(np.correlate(np.pad(audio, 1500), original_audio).argmax() - 1500) <= 1
        if row["condition"] in ("noise", "babble"):
            noise = 20 * np.log10((audio - original_audio).std() / 32768)
            assert compute_speech_level(original_audio.astype(np.int16)) - noise == pytest.approx(
                10, abs=0.3
            )
        if row["condition"] in ("mp3", "opus"):
            assert 9 < row["edits"][0]["kbps"] < 19
        if row["condition"] == "gain":
            assert audio.std() / original_audio.std() == pytest.approx(0.5, abs=0.01)


def compute_band_level(clip, low, high):
    power = np.abs(np.fft.rfft(clip.audio)) ** 2
    return 10 * np.log10(power[len(power) * low // 8000 : len(power) * high // 8000].sum())


@pytest.fixture
def clip(speech):
    row = read_clip_rows(speech / "manifest.jsonl")[0]
    return probegen.load(row["audio_filepath"], text=row["text"])


def test_band_pass_preserves_passband_and_timing(clip):
    band_limited = clip.edit(BandPass(low=500, high=2000))
    assert compute_band_level(band_limited, 900, 1300) == pytest.approx(
        compute_band_level(clip, 900, 1300), abs=0.5
    )
    for band in ((50, 220), (4000, 8000)):
        assert compute_band_level(band_limited, *band) < compute_band_level(clip, *band) - 40
    assert correlate(band_limited.audio, clip.audio, "same").argmax() == len(clip.samples) // 2
    assert np.array_equal(clip.edit(BandPass(low=0, high=8000)).samples, clip.samples)


def test_pitch_shift_scales_pitch_and_preserves_word_times(clip):
    from probegen.synthesis.vocoder import analyze_speech

    shifted = clip.edit(Pitch(semitones=-5))
    before, after = (analyze_speech(c.samples).pitch for c in (clip, shifted))
    voiced = (before > 0) & (after > 0)
    assert np.median(after[voiced] / before[voiced]) == pytest.approx(2 ** (-5 / 12), rel=0.02)
    assert shifted.words == clip.words


def test_rechannel_applies_pool_spectrum_and_noise_floor(clip, speech, tmp_path):
    for name, edit in (("narrow", BandPass()), ("noisy", Noise(snr=15, color="white"))):
        (tmp_path / name).mkdir()
        for index, row in enumerate(read_clip_rows(speech / "conversation.jsonl")[:3]):
            pool_clip = probegen.load(row["audio_filepath"]).edit(edit)
            soundfile.write(tmp_path / name / f"{index}.flac", pool_clip.samples, SAMPLE_RATE)
    band_limited, noisy = (
        clip.edit(Rechannel(pool=str(tmp_path / n))) for n in ("narrow", "noisy")
    )
    assert compute_band_level(band_limited, 5000, 8000) < compute_band_level(clip, 5000, 8000) - 35
    assert compute_speech_level(band_limited.samples) == pytest.approx(
        compute_speech_level(clip.samples), abs=0.2
    )
    noise_floor = np.percentile(compute_frame_levels(noisy.samples), 5) - compute_speech_level(
        noisy.samples
    )
    assert noise_floor == pytest.approx(-15, abs=3)


def test_crop_with_side_preserves_opposite_side(clip):
    target = clip.targets("masked-number")[0]
    before, after = (clip.edit(Crop(margin=0, side=s), target=target) for s in ("before", "after"))
    assert clip.text.endswith(before.text) and before.text.startswith(target.benchmark)
    assert clip.text.startswith(after.text) and after.text.endswith(target.benchmark)


def test_cut_tail_detects_reference_continuation(speech, tmp_path):
    recipe = {"corpus": str(speech / "manifest.jsonl"), "probes": ["masked-ending"]}
    pairs = build_variant_pairs(recipe, tmp_path / "set", conditions={"cut": ["cut-tail"]})
    assert len(pairs) >= 6
    for row, original in pairs:
        audio, original_audio = (
            read_samples(tmp_path / "set", row),
            read_samples(tmp_path / "set", original),
        )
        [(start, end)] = row["silenced"]
        assert to_samples(end) == len(audio) and not audio[to_samples(start) :].any()
        assert np.array_equal(audio[: to_samples(start)], original_audio[: to_samples(start)])
        assert start <= original["words"][-2]["start"]
    write_predictions(tmp_path / "set", "reciter", lambda row: row["text"])
    write_predictions(tmp_path / "set", "listener", lambda row: row["spoken_text"])
    scores = probegen.score(tmp_path / "set", report=False)
    estimates = [scores.metric(m, "masked_recovery", "cut") for m in ("reciter", "listener")]
    assert [(estimate.value, estimate.n) for estimate in estimates] == [
        (1, len(pairs)),
        (0, len(pairs)),
    ]
    assert scores.metric("listener", "wer", "cut").value == 0
    assert "silenced word" in next(m.sentence for m in scores.models if m.model == "reciter")
    probegen.export(tmp_path / "set", "no-audio", tmp_path / "shared")
    rebuilt = probegen.rebuild(tmp_path / "shared", recipe["corpus"], tmp_path / "again")
    assert len(rebuilt) == len(read_jsonl(tmp_path / "set/manifest.jsonl"))
