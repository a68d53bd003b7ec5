"""`overlap`: test clips and sentences in a training set."""

import gzip
import re

import numpy as np
import pytest
import soundfile
import soxr
from support import read_clip_rows, read_jsonl, run_cli, write_jsonl

import probegen
from probegen import InputError, WorkError
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.pipeline.overlap.controls import reject_shared_clips
from probegen.pipeline.overlap.matcher import Matcher
from probegen.tools import overlap as overlap_module

RATE = 16000
SENTENCE = "The committee approved 25 amendments to the fisheries budget on Tuesday."


@pytest.fixture
def rows(data):
    """Return clips of one speaker, without text."""
    rows = read_clip_rows(data / "librispeech/manifest.jsonl")[:8]
    return [{"id": row["id"], "audio_filepath": row["audio_filepath"]} for row in rows]


def read_signal(row):
    return soundfile.read(row["audio_filepath"])[0]


def write_clip(path, *parts):
    soundfile.write(path, np.concatenate(parts), RATE)
    return {"id": path.stem, "audio_filepath": path.name}


def search(directory, test_rows, train_rows, **options):
    test = write_jsonl(directory / "test.jsonl", test_rows)
    train = write_jsonl(directory / "train.jsonl", train_rows)
    return probegen.overlap(test, train, directory / "out", **options)


def list_pairs(result):
    return [(match["test_id"], match["train_id"]) for match in result.matches]


def test_distorted_copies_are_found_and_other_clips_are_clean(rows, tmp_path):
    signal, filler = read_signal(rows[0]), read_signal(rows[4])[:23456]
    noise = np.random.default_rng(0).normal(0, signal.std() / 10**0.5, len(signal))
    copies = {
        "trimmed.flac": signal[3 * RATE : 5 * RATE],
        "noisy.flac": signal + noise,
        "encoded.mp3": signal,
        "slow.flac": soxr.resample(signal, RATE * 0.9, RATE),
        "fast.flac": soxr.resample(signal, RATE * 1.063, RATE),
    }
    leaks = [write_clip(tmp_path / name, filler, copy, filler) for name, copy in copies.items()]
    result = search(tmp_path, rows[:4], [*leaks, *rows[4:]])
    assert list_pairs(result) == [(rows[0]["id"], leak["id"]) for leak in leaks]
    assert result.matches[0]["test_span"] == pytest.approx([3, 5], abs=0.4)
    assert result.matches[0]["train_span"] == pytest.approx([1.47, 3.47], abs=0.4)
    assert read_jsonl(tmp_path / "out/clean.jsonl") == rows[4:]


def test_copy_across_chunks_is_one_match_in_its_segment_only(rows, tmp_path):
    recording = write_clip(tmp_path / "long.wav", np.zeros(57 * RATE), read_signal(rows[0]))
    segment = recording | {"id": "segment", "offset": 0, "duration": 50}
    [match] = search(tmp_path, rows[:1], [recording, segment]).matches
    assert match["train_span"] == pytest.approx([57, 67.4], abs=0.8)


def test_shared_silence_tone_and_melody_are_no_overlap(rows, tmp_path):
    time = np.arange(RATE // 3) / RATE
    phases = [2 * np.pi * hertz * time for hertz in np.random.default_rng(0).uniform(200, 700, 12)]
    notes = [sum(np.sin(k * x) / k for k in (1, 2, 3)) * np.exp(-6 * time) / 9 for x in phases]
    prefix = np.concatenate([np.zeros(RATE), np.sin(np.arange(RATE) / 3) / 9, *notes])
    test_row = write_clip(tmp_path / "a.flac", prefix, read_signal(rows[0]))
    train_row = write_clip(tmp_path / "b.flac", prefix, read_signal(rows[1]))
    music_row = write_clip(tmp_path / "music.flac", prefix)
    assert not search(tmp_path, [test_row, music_row], [train_row, music_row]).has_overlap


@pytest.mark.parametrize(
    ("test_text", "train_text", "expected_span_text"),
    [
        (SENTENCE, f"It rained. {SENTENCE} We left.", SENTENCE[:-1]),
        (SENTENCE, SENTENCE.upper().replace("25", "TWENTY FIVE")[:-1], "THE .* TUESDAY"),
        (SENTENCE, SENTENCE.replace("fisheries", "farming"), "The .* Tuesday"),
        (SENTENCE, "The committee approved 25 new members, and then went home.", None),
        ("Thank you very much, Mr President.", "Thank you very much, Mr President.", None),
        ("在局部地区小范围试点实施新的政策", "他说，在局部城市小范围试点实施新的政策。", "在.*策"),
    ],
)
def test_text_matches(tmp_path, test_text, train_text, expected_span_text):
    result = search(tmp_path, [{"text": test_text}], [{"text": train_text}])
    span_texts = [train_text[slice(*match["train_span"])] for match in result.matches]
    assert len(span_texts) == bool(expected_span_text)
    assert all(re.fullmatch(expected_span_text, text) for text in span_texts)


def test_cli_reads_predictions_and_text_files_and_exits_with_3(tmp_path):
    test = write_jsonl(
        tmp_path / "model.jsonl", [{"audio_filepath": "sample_7", "text": SENTENCE, "hyp": "no"}]
    )
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(f"Hello.\n\n{SENTENCE}\n".encode()))
    (tmp_path / "text").write_text(f"utt1 {SENTENCE}\nutt2 good day\n")
    result = run_cli("overlap", test, "a.txt.gz", "text", "--out", "out", cwd=tmp_path)
    assert result.returncode == 3, result.stderr
    matches = read_jsonl(tmp_path / "out/overlap.jsonl")
    assert [match["train_id"] for match in matches] == ["a.txt.gz:3", "utt1"]
    assert [row["text"] for row in read_jsonl(tmp_path / "out/clean.jsonl")] == [
        "Hello.",
        "good day",
    ]


def test_clean_manifest_keeps_columns_and_omits_unreadable_rows(rows, tmp_path):
    write_clip(tmp_path / "a.flac", read_signal(rows[1]))
    (tmp_path / "b.flac").write_bytes(b"not audio")
    (tmp_path / "train.csv").write_text("Path;Room Name\na.flac;007\nb.flac;x\n")
    test = write_jsonl(tmp_path / "test.jsonl", rows[:1])
    result = probegen.overlap(test, [tmp_path / "train.csv"], tmp_path / "out")
    clean_rows = read_jsonl(tmp_path / "out/clean.jsonl")
    assert clean_rows == [{"Path": str(tmp_path / "a.flac"), "Room Name": "007"}]
    [unchecked_row] = read_jsonl(tmp_path / "out/unchecked.jsonl")
    assert (unchecked_row["train_id"], result.row_counts["unchecked"]) == ("b", 1)


def test_search_that_compares_nothing_fails(rows, tmp_path):
    with pytest.raises(InputError, match="Nothing can be compared"):
        search(tmp_path, rows[:1], [{"text": SENTENCE}])
    with pytest.raises(WorkError, match="100% of the training rows"):
        search(tmp_path, rows[:1], [{"audio_filepath": "missing.wav"}])


def test_interrupted_search_resumes_and_rereads_changed_files(rows, tmp_path, monkeypatch):
    train_rows = [write_clip(tmp_path / f"{i}.flac", read_signal(rows[i])) for i in (1, 2, 3)]
    searched_ids, match_entry = [], Matcher.match_entry

    def interrupt_third_call(matcher, entry):
        searched_ids.append(entry.id)
        if len(searched_ids) == 3:
            raise KeyboardInterrupt
        return match_entry(matcher, entry)

    monkeypatch.setattr(overlap_module, "_BATCH_ROWS", 1)
    monkeypatch.setattr(Matcher, "match_entry", interrupt_third_call)
    with pytest.raises(KeyboardInterrupt):
        search(tmp_path, rows[:1], train_rows)
    write_clip(tmp_path / "1.flac", read_signal(rows[0]))
    assert list_pairs(search(tmp_path, rows[:1], train_rows)) == [(rows[0]["id"], "1")]
    assert searched_ids == ["1", "2", "3", "1", "3"]


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["local", "ray"])
def test_parallel_search_keeps_row_order(rows, tmp_path, empty_cache, monkeypatch, executor):
    if executor == "ray":
        pytest.importorskip("ray")
    monkeypatch.setenv("PROBEGEN_JOBS", "2")
    monkeypatch.setattr(overlap_module, "_BATCH_ROWS", 1)
    result = search(tmp_path, rows[::2], rows, executor=executor)
    assert list_pairs(result) == [(row["id"], row["id"]) for row in rows[::2]]
    assert read_jsonl(tmp_path / "out/clean.jsonl") == rows[1::2]


def test_control_may_share_a_sentence_but_no_recording(rows, tmp_path):
    def read_entries(name, row):
        path = write_jsonl(tmp_path / name, [row | {"text": SENTENCE}])
        return Corpus(path=path).read_entries(Cache())

    benchmark, signal = read_entries("benchmark.jsonl", rows[0]), read_signal(rows[0])
    other_row = write_clip(tmp_path / "other.flac", np.resize(read_signal(rows[2]), len(signal)))
    reject_shared_clips(benchmark, read_entries("a.jsonl", other_row), "The control", "en")
    copy_row = write_clip(tmp_path / "copy.mp3", np.zeros(RATE), signal)
    with pytest.raises(InputError, match="shares 1 clip"):
        reject_shared_clips(benchmark, read_entries("b.jsonl", copy_row), "The control", "en")
