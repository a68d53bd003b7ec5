import shutil
import subprocess
from datetime import date

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from support import write_jsonl

from probegen import InputError
from probegen.core.errors import Skip
from probegen.io.atomic import to_safe_filename
from probegen.io.audio.files import read_audio
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.corpora.dates import parse_dates
from probegen.io.corpora.word_times import read_ctm_channels
from probegen.io.predictions.files import PredictionColumns, read_predictions
from probegen.io.predictions.review import read_corrections


def read_entries(path, **settings):
    return Corpus(path=path, **settings).read_entries(Cache())


def write_tone(path, rate=16000, channels=1, seconds=1, **options):
    wave = 0.3 * np.sin(2 * np.pi * 440 * np.arange(rate * seconds) / rate)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.tile(wave[:, None], channels), rate, **options)
    return path


def assert_matches_tone(samples):
    assert len(samples) == pytest.approx(16000, abs=1200)
    assert np.abs(np.fft.rfft(samples, 16000)).argmax() == 440
    assert samples.std() == pytest.approx(0.3 * 32768 / 2**0.5, rel=0.1)


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [
        ("a.wav", 8000, 1, "PCM_U8"),
        ("a.wav", 44100, 2, "FLOAT"),
        ("a.flac", 96000, 6, "PCM_24"),
        ("a.mp3", 22050, 2, None),
        ("a.ogg", 48000, 1, "OPUS"),
    ],
)
def test_read_audio_converts_to_mono_16_khz(tmp_path, name, rate, channels, subtype):
    assert_matches_tone(read_audio(write_tone(tmp_path / name, rate, channels, subtype=subtype)))


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize("name", ["a.m4a", "a.webm", "a.mp4"])
def test_read_audio_decodes_containers_and_skips_corrupt_files(tmp_path, name):
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", write_tone(tmp_path / "a.wav", 44100, 2), tmp_path / name],
        check=True,
    )
    assert_matches_tone(read_audio(tmp_path / name))
    (tmp_path / f"bad{name}").write_text("not audio")
    with pytest.raises(Skip, match="corrupt"):
        read_audio(tmp_path / f"bad{name}")


def test_offset_selects_segment_and_derived_ids_are_unique(tmp_path):
    write_tone(tmp_path / "x/a.wav", seconds=3)
    write_tone(tmp_path / "y/a.wav")
    rows = [
        {"audio_filepath": "x/a.wav", "offset": 1, "duration": 0.5},
        {"audio_filepath": "x/a.wav"},
        {"audio_filepath": "y\\a.wav"},
    ]
    entries = read_entries(write_jsonl(tmp_path / "m.json", rows))
    assert {entry.id: len(entry.read_samples()) for entry in entries} == {
        "a@1.000": 8000,
        "x/a": 48000,
        "y/a": 16000,
    }


def test_segments_support_omitted_offset_and_start_end_columns(tmp_path):
    write_tone(tmp_path / "a.wav", seconds=3)
    write_tone(tmp_path / "cut.wav")
    rows = [
        {"audio_filepath": "a.wav", "duration": 1},
        {"audio_filepath": "a.wav", "offset": 1, "duration": 1},
    ]
    (tmp_path / "m.csv").write_text("id,path,start_time,end_time\nx,a.wav,1,2\ny,cut.wav,7,8\n")
    entries = read_entries(write_jsonl(tmp_path / "m.jsonl", rows)) + read_entries(
        tmp_path / "m.csv"
    )
    assert [len(entry.read_samples()) for entry in entries] == [16000] * 4


def test_clip_over_duration_limit_is_skipped(tmp_path):
    with pytest.raises(Skip, match="limit of 600 s"):
        read_entries(write_tone(tmp_path / "long.wav", rate=1000, seconds=601))[0].read_samples()


def test_unquoted_delimiter_raises_input_error(tmp_path):
    (tmp_path / "m.csv").write_text("path,text\na.wav,yes, of course\n")
    with pytest.raises(InputError, match="line 2: expected 2 cells, got 3"):
        read_entries(tmp_path / "m.csv")


def test_voxpopuli_columns_are_detected_and_date_filter_applies(tmp_path):
    rows = [
        {
            "audio_id": f"{day}-0900-PLENARY-1-en_1:2",
            "audio": "a.wav",
            "raw_text": "Mr X",
            "normalized_text": "mr x",
            "speaker_id": speaker,
        }
        for day, speaker in (("20090218", "None"), ("20250101", 7))
    ]
    path = write_jsonl(tmp_path / "m.jsonl", rows)
    assert [(entry.text, entry.speaker) for entry in read_entries(path)] == [
        ("Mr X", None),
        ("Mr X", "7"),
    ]
    assert [
        entry.text for entry in read_entries(path, text="normalized_text", after="2024-06-01")
    ] == ["mr x"]


def test_parse_dates_rejects_ambiguous_and_incomplete_dates():
    assert set(parse_dates(["13/02/2024", "2024-02-13", "13 Feb 2024", "20240213"]).values()) == {
        date(2024, 2, 13)
    }
    assert parse_dates(["01/02/2024", "13/02/2024"])["01/02/2024"] == date(2024, 2, 1)
    for invalid_date in ("01/02/2024", "March 2024"):
        with pytest.raises(InputError, match="YYYY-MM-DD"):
            parse_dates([invalid_date])


def test_kaldi_pipe_command_is_not_executed(tmp_path):
    write_tone(tmp_path / "a.wav", seconds=2)
    (tmp_path / "wav.scp").write_text(f"r1 a.wav\nr2 touch {tmp_path / 'ran'} |\n")
    (tmp_path / "segments").write_text("u1 r1 0.5 1.5\nu2 r2 0 1\n")
    (tmp_path / "text").write_text("u1 hello there\nu2 bye\n")
    first, second = read_entries(tmp_path)
    assert (first.text, len(first.read_samples())) == ("hello there", 16000)
    with pytest.raises(Skip, match="never run"):
        second.read_samples()
    assert not (tmp_path / "ran").exists()


def test_nested_metadata_file_provides_references(tmp_path):
    write_tone(tmp_path / "set/test/a.wav")
    (tmp_path / "set/test/metadata.csv").write_text("file_name,sentence\na.wav,hello there\n")
    assert [entry.text for entry in read_entries(tmp_path / "set")] == ["hello there"]


def test_real_corpus_layouts_are_read(data):
    native_layout = {
        entry.id: (entry.text, entry.speaker)
        for entry in read_entries(data / "librispeech/LibriSpeech")
    }
    assert native_layout == {
        entry.id: (entry.text, entry.speaker) for entry in read_entries(data / "librispeech")
    }
    for path, expected_count in (
        ("common_voice/validated.tsv", 10),
        ("formats/hf_parquet", 6),
        ("ami/single_speaker_segments.jsonl", 8),
    ):
        complete_entries = [
            entry
            for entry in read_entries(data / path)
            if entry.text and entry.speaker and len(entry.read_samples())
        ]
        assert len(complete_entries) == expected_count
    for path in (
        "formats/kaldi/mini_librispeech",
        "formats/lhotse/libri_cuts.json",
        "formats/lhotse/ami_cuts.json",
    ):
        assert any(entry.duration for entry in read_entries(data / path))


@pytest.mark.parametrize("name", ["../x", "a:b", "CON", "", "-rf", "é" * 300, "a/b"])
def test_to_safe_filename_sanitizes_unsafe_ids(name):
    safe = to_safe_filename(name)
    assert safe not in (name, to_safe_filename(name + "_"))
    assert len(safe) < 120
    assert set(safe).isdisjoint('./\\:*?"<>|')
    assert not safe.startswith("-")


FUZZ_TOKENS = [
    "id",
    "text",
    "path",
    "pred_text",
    "offset",
    "benchmark",
    "faithful",
    "start",
    "end",
    "supervisions",
    "a",
    "1",
    "-1",
    "nan",
    ",",
    ";",
    "\t",
    '"',
    "\n",
    "\r",
    " ",
    "{",
    "}",
    "[",
    "]",
    ":",
    "null",
    "\0",
    "é",
    '{"id": "a", ',
    '"text": ',
    '"audio": ',
    '"supervisions": ',
    "id,text,path\n",
    "id,benchmark,faithful,start,end\n",
]


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from(FUZZ_TOKENS), max_size=14).map("".join),
    st.sampled_from(["csv", "tsv", "json", "jsonl", "txt", "parquet", "jsonl.gz"]),
)
def test_readers_parse_fuzzed_file_or_raise_input_error(tmp_path_factory, content, suffix):
    path = tmp_path_factory.getbasetemp() / f"fuzz.{suffix}"
    path.write_text(content)
    readers = (
        read_entries,
        read_ctm_channels,
        lambda path: read_predictions(path, PredictionColumns(), has_references=True),
        lambda path: read_corrections(path, {("", "a"): "one text"}, "en"),
    )
    for reader in readers:
        try:
            assert reader(path) is not None
        except InputError as error:
            assert "fuzz" in str(error)


def test_filters_preserve_segment_offsets_and_dates(tmp_path):
    write_tone(tmp_path / "long.wav", seconds=9)
    rows = [{"id": "a", "duration": 3}, {"id": "b", "offset": 3, "duration": 3}]
    path = write_jsonl(tmp_path / "a.jsonl", [row | {"audio": "long.wav"} for row in rows])
    for filters in ({"limit": 1}, {"where": {"id": "a"}}):
        assert [len(entry.read_samples()) for entry in read_entries(path, **filters)] == [3 * 16000]

    rows = [{"audio": f"{year}/1.wav", "date": f"{year}-02-03"} for year in (2019, 2026)]
    [entry] = read_entries(write_jsonl(tmp_path / "b.jsonl", rows), after="2025-01-01")
    assert entry.date == "2026-02-03"
