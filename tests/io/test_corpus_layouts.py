"""Published corpus layouts are read with the right text, speaker, segment and channel."""

import io
import json
import shutil

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
from praatio import textgrid
from support import TESTS_DIRECTORY, read_jsonl, write_jsonl

import probegen
from probegen import InputError
from probegen.alignment.base import AlignmentRequest
from probegen.alignment.precomputed import PrecomputedAligner
from probegen.core.errors import Skip
from probegen.io.audio.files import read_audio
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.predictions.line_files import read_line_rows
from probegen.text.verbalization import verbalize_words

CASES = TESTS_DIRECTORY / "cases/corpora"
TEXTS = ["i got in about ten minutes ago", "these he gave to three of my brothers"]
RATE = 16000
STEREO = np.random.default_rng(0).integers(-3000, 3000, (4 * RATE, 2), dtype=np.int16)
LEFT, RIGHT = STEREO.T


def read_entries(path, **settings):
    return Corpus(path=path, **settings).read_entries(Cache())


def write_files(directory, files):
    """Write each string in `files` as text and each array as audio, and return `directory`."""
    for name, content in files.items():
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
        else:
            is_sphere = path.suffix == ".sph"
            soundfile.write(path, content, RATE, format="NIST" if is_sphere else None)
    return directory


def assert_samples_equal(entries, expected):
    assert len(entries) == len(expected)
    for entry, samples in zip(entries, expected, strict=True):
        assert np.array_equal(entry.read_samples(), samples), entry.id


@pytest.mark.parametrize(
    ("path", "speakers"),
    [
        ("mls/test", ["11", "12"]),
        ("mls/test/transcripts.txt", ["11", "12"]),
        ("tedlium", ["Talk_2020"] * 2),
        ("tedlium/test/stm/Talk_2020.stm", ["Talk_2020"] * 2),
        ("libritts/test-clean", ["1", "2"]),
        ("gigaspeech/GigaSpeech.json", [None] * 2),
        ("ljspeech", ["LJ"] * 2),
        ("wenet/data.list", [None] * 2),
        ("lhotse-prepare/supervisions.jsonl.gz", ["A", "B"]),
        ("lhotse-prepare/recordings.jsonl.gz", ["A", "B"]),
        ("lhotse-prepare", ["A", "B"]),
        ("espnet-ark", [None] * 2),
        ("timit-upper", ["FAAA0", "MBBB0"]),
        ("unlisted-suffix", [None] * 2),
    ],
)
def test_layout_provides_text_speaker_and_audio(monkeypatch, path, speakers):
    monkeypatch.chdir(CASES)
    entries = read_entries(path)
    assert [entry.text.lower().rstrip(".") for entry in entries] == TEXTS
    assert [entry.speaker for entry in entries] == speakers
    durations = [len(entry.read_samples()) / RATE for entry in entries]
    assert durations == pytest.approx([2.09, 2.215], abs=0.02)


@pytest.mark.parametrize(
    "path", ["kaldi-channel", "lhotse-multicut", "lhotse-multicut-files", "lhotse-prepare"]
)
def test_clip_has_only_its_channel(path):
    clips = list(probegen.load_corpus(CASES / path))
    assert len(clips) == 2
    for channel, (clip, offset, duration) in enumerate(
        zip(clips, (0, 0.5), (2.09, 2.215), strict=True)
    ):
        expected = read_audio(CASES / "kaldi-channel/call.wav", offset, duration, channel)
        assert np.array_equal(clip.samples, expected)


@pytest.mark.parametrize("name", sorted(path.parent.name for path in CASES.glob("*/expected.json")))
def test_audio_case_has_expected_duration_or_envelope(name):
    expected = json.loads((CASES / name / "expected.json").read_text())
    clips = list(probegen.load_corpus(CASES / name / expected["corpus"]))
    if "seconds" in expected:
        assert [len(c.samples) / RATE for c in clips] == pytest.approx([expected["seconds"]], 0.04)
        return
    for clip, envelope in zip(clips, expected["envelopes"], strict=True):
        assert len(clip.audio) // 320 == pytest.approx(len(envelope), abs=1)
        frames = clip.audio[: 110 * 320].reshape(-1, 320)
        assert np.corrcoef(frames.std(axis=1), envelope[:110])[0, 1] > 0.9


@pytest.mark.parametrize("name", ["two-channel-ctm", "kaldi-ctm-recording-id"])
def test_ctm_case_masks_both_clips(tmp_path, name):
    probegen.generate(CASES / name / "recipe.yaml", tmp_path)
    rows = read_jsonl(tmp_path / "manifest.jsonl")
    assert [row["source_id"] for row in rows if row["condition"] == "masked"] == ["u1", "u2"]


@pytest.mark.parametrize("labels", ["AB", "12", "01"])
@pytest.mark.parametrize("audio", [{"a.wav": STEREO}, {"a.wav": LEFT, "b.wav": RIGHT}])
def test_ctm_is_selected_by_kaldi_recording_name_and_side(tmp_path, labels, audio):
    files = {
        "wav.scp": f"x a.wav\ny {max(audio)}\n",
        "reco2file_and_channel": "x call A\ny call B\n",
        "segments": "u1 x 1 3\nu2 y 1 3\n",
        "words.ctm": f"call {labels[0]} 1.5 0.5 yes\ncall {labels[1]} 2 0.5 yes\n",
    }
    entries = read_entries(write_files(tmp_path, files | audio))
    assert_samples_equal(entries, STEREO[RATE : 3 * RATE].T)
    aligner, words = PrecomputedAligner(tmp_path, "en", Cache()), verbalize_words("yes", "en")
    for entry, start in zip(entries, (RATE // 2, RATE), strict=True):
        request = AlignmentRequest(entry.id, LEFT, words, None, *entry.file_position)
        result = aligner.align_clip(request)
        assert (result.words[0][1].start, result.unmatched_spans) == (start, [])
    assert "no channel with index 2" in str(aligner.align_clip(request._replace(channel=2)))


def test_kaldi_decode_commands_are_read_without_execution(tmp_path):
    files = {
        "a.sph": STEREO,
        "b.flac": LEFT,
        "data/wav.scp": "a /bin/sph2pipe -f wav -p -c 2 a.sph |\nb flac -c -d -s b.flac |\n"
        "c sph2pipe -f wav -t 1:2 a.sph |\nd flac -cd b.flac | sox - -t wav - speed 0.9 |\n",
        "data/segments": "u1 a 1 -1\nu2 b 0 1\nu3 c 0 1\nu4 d 0 1\nu5 b 2 2\n",
    }
    entries = read_entries(write_files(tmp_path, files) / "data")
    assert_samples_equal(entries[:2], [RIGHT[RATE:], LEFT[:RATE]])
    for entry, reason in zip(entries[2:], ("never run", "never run", "does not end"), strict=True):
        assert reason in entry.skip_reason


def test_kaldi_archive_with_flac_is_read_and_other_items_are_skipped(tmp_path):
    soundfile.write(buffer := io.BytesIO(), LEFT, RATE, format="FLAC")
    item = b"a AUDIO\3" + len(buffer.getvalue()).to_bytes(3, "little") + buffer.getvalue()
    (tmp_path / "x.ark").write_bytes(item + item[:-9])
    write_files(tmp_path, {"wav.scp": f"a x.ark:2\nb x.ark:{len(item) + 2}\nc x.ark:0\n"})
    complete, truncated, misplaced = read_entries(tmp_path)
    assert_samples_equal([complete], [LEFT])
    assert "truncated" in truncated.skip_reason
    assert "no audio file at byte 0" in misplaced.skip_reason


def test_lhotse_manifests_are_paired_by_split(tmp_path):
    write_files(tmp_path, {"a.wav": STEREO})
    source = {"type": "file", "channels": [4, 5], "source": "a.wav"}
    recording = {"id": "r", "sources": [source], "sampling_rate": RATE}
    for split, channel in (("dev", [5]), ("test", [4, 5])):
        row = {"id": split, "recording_id": "r", "start": 1, "duration": 2, "channel": channel}
        orphan = row | {"id": f"{split}-orphan", "recording_id": "absent"}
        write_jsonl(tmp_path / f"data/ami_supervisions_{split}.jsonl", [row, orphan])
        write_jsonl(tmp_path / f"data/ami_recordings_{split}.jsonl", [recording])
    entry, orphan = read_entries(tmp_path / "data", where={"split": "dev"})
    assert_samples_equal([entry], [RIGHT[RATE : 3 * RATE]])
    assert "has no 'absent'" in orphan.skip_reason
    assert read_entries(tmp_path / "data", where={"id": "test"})[0].channel is None
    (tmp_path / "data/ami_recordings_dev.jsonl").unlink()
    with pytest.raises(InputError, match="Lhotse's separate manifests"):
        read_entries(tmp_path / "data/ami_supervisions_dev.jsonl")


def test_stm_provides_channels_and_the_ids_of_scoring(tmp_path):
    stm = (
        ";; comment\n"
        "call 1 inter_segment_gap 0 1 <o,,unknown> ignore_time_segment_in_scoring\n"
        "call 1 ann 1 2 <o,f0,female> {NOISE} it 's the(2) <sil> { end / and } (c-1.00-2.00-F0)\n"
        "call 2 bob 1 3 yes\n"
    )
    entries = read_entries(
        write_files(tmp_path, {"dev/stm/a.stm": stm, "dev/sph/call.sph": STEREO})
    )
    assert [(e.text, e.speaker) for e in entries] == [("it's the end", "ann"), ("yes", "bob")]
    assert_samples_equal(entries, [LEFT[RATE : 2 * RATE], RIGHT[RATE : 3 * RATE]])
    scored_ids = {row.cells["id"] for row in read_line_rows(tmp_path / "dev/stm/a.stm")}
    assert {entry.id for entry in entries} <= scored_ids


def test_mls_root_has_splits_and_reports_audio_without_text(tmp_path, caplog):
    files = {
        "dev/transcripts.txt": "1_2_000000\teins\n",
        "dev/audio/1/2/1_2_000000.flac": LEFT,
        "test/transcripts.txt": "3_4_000000\tzwei\n",
        "test/audio/3/4/3_4_000000.wav": RIGHT,
        "test/audio/3/4/3_4_000001.wav": LEFT,
    }
    assert_samples_equal(
        read_entries(write_files(tmp_path, files), where={"split": "test"}), [RIGHT]
    )
    assert "no line for 1 audio file: 3_4_000001" in caplog.text


@pytest.mark.parametrize(
    ("name", "delimiter", "audio_directory"),
    [("metadata.csv", "|", "wavs"), ("a.trans.tsv", "\t", ".")],
)
def test_unquoted_list_has_two_text_columns(tmp_path, name, delimiter, audio_directory):
    line = delimiter.join(["a", '"In 1455, he', '"In fourteen fifty-five, he'])
    write_files(tmp_path, {name: line, f"{audio_directory}/a.wav": LEFT})
    assert read_entries(tmp_path)[0].text == '"In 1455, he'
    assert read_entries(tmp_path, text="normalized_text")[0].text == '"In fourteen fifty-five, he'


@pytest.mark.parametrize("lines", ["a|ann|One.\nb|ann|Two.", "a|ann|Go on.\nb|bob|Stop it."])
def test_list_with_speaker_column_is_rejected(tmp_path, lines):
    write_files(tmp_path, {"metadata.csv": lines, "wavs/a.wav": LEFT})
    with pytest.raises(InputError, match="second column is not text"):
        read_entries(tmp_path)


def test_timit_sample_range_is_removed_only_from_timit_text(tmp_path):
    files = {
        "test/dr1/faks0/sa1.wav": LEFT,
        "test/dr1/faks0/sa1.txt": "0 63000 She had your suit.\n",
        "test/dr1/mdab0/renamed.wav": LEFT,
        "test/dr1/mdab0/renamed.txt": "0 64000 Don't ask me.\n",
        "user/phone.wav": LEFT,
        "user/phone.txt": "0 8001 is the number",
    }
    assert [
        (entry.text, entry.speaker) for entry in read_entries(write_files(tmp_path, files))
    ] == [
        ("She had your suit.", "faks0"),
        ("Don't ask me.", "mdab0"),
        ("0 8001 is the number", "user"),
    ]


def test_mfa_corpus_assigns_stereo_channels_to_speaker_tiers(tmp_path):
    write_files(tmp_path, {"calls/a.wav": STEREO, "cy/b.wav": LEFT, "cy/b.lab": "hello"})
    grid = textgrid.Textgrid()
    for name in ("ann", "bob", "notes"):
        grid.addTier(textgrid.IntervalTier(name, [(1, 2, "yes")], 0, 4))
    grid.save(str(tmp_path / "calls/a.TextGrid"), "long_textgrid", includeBlankSpaces=True)
    entries = read_entries(tmp_path)
    assert [entry.speaker for entry in entries] == ["ann", "bob", "cy"]
    assert_samples_equal(entries, [*STEREO[RATE : 2 * RATE].T, LEFT])


def test_wenet_list_has_segments_and_paths_relative_to_recipe(tmp_path):
    row = {"key": "u", "wav": "audio/a.wav", "txt": "你好", "start": 1, "end": 2, "speaker": "s"}
    write_jsonl(write_files(tmp_path, {"audio/a.wav": LEFT}) / "data/test/data.list", [row])
    [entry] = read_entries(tmp_path / "data/test")
    assert (entry.id, entry.text, entry.speaker) == ("u", "你好", "s")
    assert_samples_equal([entry], [LEFT[RATE : 2 * RATE]])


def test_gigaspeech_tags_and_subsets_are_converted(tmp_path):
    segment = {"sid": "s", "begin_time": 1, "end_time": 2, "text_tn": "SO <COMMA> NO <NOISE>"}
    segments = [segment | {"subsets": ["{DEV}"]}, segment | {"sid": "t", "subsets": ["{XL}"]}]
    document = json.dumps({"audios": [{"aid": "a", "path": "a.wav", "segments": segments}]})
    write_files(tmp_path, {"GigaSpeech.json": document, "a.wav": LEFT})
    [entry] = read_entries(tmp_path, where={"split": "dev"})
    assert entry.text == "SO, NO"
    assert_samples_equal([entry], [LEFT[RATE : 2 * RATE]])


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("start,duration", "1,2"),
        ("offset,end", "1,3"),
        ("tbeg,tdur", "1,2"),
        ("stime,etime", "1,3"),
        ("start,duration", "0 days 00:00:01,2"),
        ("onset,offset", "1,3"),
        ("from,to", "1,3"),
        ("offset_ms,duration_ms", "1000,2000"),
        ("startTimeMs,endTimeMs,duration", "1000,3000,2"),
        ("Start (s),End (s)", "1,3"),
        ("segment_start_sample,segment_end_sample", "16000,48000"),
        ("begin_us,end_us", "1000000,3000000"),
        ("start,end", '00:00:01.000,"00:00:03,000"'),
    ],
)
def test_time_columns_select_segment_and_round_trip(tmp_path, header, cells):
    write_files(tmp_path, {"a.wav": LEFT, "a.csv": f"audio,text,{header}\na.wav,yes,{cells}\n"})
    [entry] = read_entries(tmp_path / "a.csv")
    copy = read_entries(write_jsonl(tmp_path / "b.jsonl", [entry.to_manifest_row("a.wav")]))
    assert_samples_equal([entry, *copy], [LEFT[RATE : 3 * RATE]] * 2)


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("start_frame,end_frame", ["100,300"], "'start_frame' looks like a time"),
        ("start", ["1"], "'start' looks like a time"),
        ("end_ms", ["1000"], "'end_ms' looks like a time"),
        ("start_ms,end_ms", ["soon,3000"], "'start_ms' must be a non-negative number"),
        ("start_ms,end", ["1000,3000"], "names its unit"),
        ("start,start_ms,end", ["1,2000,3"], "different times"),
        ("start,stop,duration", ["16000,48000,2"], "'stop' is not in seconds"),
        ("timestamp", ["0-1", "1-2"], "differ in 'timestamp'"),
        ("in,out", ["0,1", "1,2"], "differ in 'in'"),
        ("speechStart,speechEnd", ["1,2"], "'speechstart' looks like a time"),
        ("start,duration", ["PT1S,2"], "'start' must be seconds"),
        ("channel", ["1", "1"], "Use `audio_channel`"),
        ("audio_channel", ["0.5"], "must be an index"),
    ],
)
def test_ambiguous_time_or_channel_column_is_rejected(tmp_path, header, rows, message):
    lines = [f"u{index},a.wav,word{index},{row}\n" for index, row in enumerate(rows)]
    write_files(tmp_path, {"a.wav": STEREO, "a.csv": f"id,audio,text,{header}\n{''.join(lines)}"})
    with pytest.raises(InputError, match=message):
        read_entries(tmp_path / "a.csv")


def test_milliseconds_with_thousands_separator_are_rejected(tmp_path):
    write_files(tmp_path, {"a.csv": "audio;start_ms;end_ms\na.wav;0;2.290\n"})
    with pytest.raises(InputError, match="decimals or thousands"):
        read_entries(tmp_path / "a.csv")


def test_unrelated_columns_do_not_select_a_segment(tmp_path):
    cells = {"recording_start": 9, "start_char": 3, "from": "en", "to": "de", "channel": "radio"}
    cells |= {"start_time": "2024-01-01 10:00", "duration_ms": 4000, "end_of_turn": 1}
    path = write_jsonl(
        write_files(tmp_path, {"a.wav": LEFT}) / "a.jsonl", [cells | {"audio": "a.wav"}]
    )
    assert_samples_equal(read_entries(path), [LEFT])


@pytest.mark.parametrize("labels", ["AB", "12", "01", ["0.0", "1.0"], ["left", "right"]])
def test_channel_column_selects_channel(tmp_path, labels):
    rows = [{"id": label, "audio": "a.wav", "channel": label} for label in labels]
    path = write_jsonl(write_files(tmp_path, {"a.wav": STEREO}) / "a.jsonl", rows)
    assert_samples_equal(read_entries(path), STEREO.T)


@pytest.mark.parametrize(
    ("audio", "cells", "expected"),
    [
        (LEFT.tolist(), {"sampling_rate": RATE}, LEFT),
        ({"array": (STEREO.T / 32768).tolist()}, {"sr": RATE, "audio_channel": 1}, RIGHT),
        ({"array": LEFT, "sampling_rate": RATE}, {"start": 1, "end": 2}, LEFT[RATE : 2 * RATE]),
        ({"array": LEFT, "sampling_rate": RATE}, {"start": 0.2, "end": 4.1}, LEFT),
        ({"array": LEFT, "sampling_rate": RATE}, {"start": 50, "end": 53}, LEFT),
    ],
)
def test_parquet_arrays_are_read_from_all_shards(tmp_path, audio, cells, expected):
    for name in ("a.parquet", "b.parquet"):
        table = pyarrow.Table.from_pylist([{"audio": audio, **cells}])
        pyarrow.parquet.write_table(table, tmp_path / name)
    assert_samples_equal(read_entries(tmp_path), [expected] * 2)


def test_sample_indices_use_the_rate_of_the_array(tmp_path):
    row = {"audio": {"array": LEFT, "sampling_rate": 8000}, "start_sample": 8000}
    table = pyarrow.Table.from_pylist([row | {"end_sample": 24000}])
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    assert [(entry.offset, entry.duration) for entry in read_entries(tmp_path)] == [(1, 2)]


def test_array_without_sample_rate_is_skipped(tmp_path):
    [entry] = read_entries(write_jsonl(tmp_path / "a.jsonl", [{"audio": {"array": [0.1, 0.2]}}]))
    assert "expected a sample rate" in entry.skip_reason


def test_unsupported_audio_suffix_is_reported(tmp_path, caplog):
    files = {"a.caf": LEFT, "b.wav": RIGHT, "b.w64": LEFT, "b.json": "{}", "notes.md": ""}
    write_files(tmp_path, files | {"c.dss": "", "c.txt": "yes", "d.avi": ""})
    assert_samples_equal(read_entries(tmp_path), [LEFT, RIGHT])
    assert "Ignored 2 files" in caplog.text
    assert "c.dss, d.avi" in caplog.text


@pytest.mark.parametrize("suffix", ["au", "caf", "w64"])
def test_truncated_secondary_format_is_skipped(tmp_path, suffix):
    path = write_files(tmp_path, {f"a.{suffix}": LEFT}) / f"a.{suffix}"
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(Skip, match="truncated"):
        read_audio(path)


@pytest.mark.parametrize("subtype", ["GSM610", "G721_32"])
def test_segment_of_unseekable_codec_equals_slice(tmp_path, subtype):
    soundfile.write(tmp_path / "a.wav", LEFT, RATE, subtype)
    expected = read_audio(tmp_path / "a.wav")[RATE : 2 * RATE]
    assert np.array_equal(read_audio(tmp_path / "a.wav", 1, 1), expected)
    assert len(next(probegen.load_corpus(CASES / "gsm-wav")).samples) == 2 * 17920


def test_shorten_sphere_is_decoded_exactly_or_skipped(tmp_path):
    path = shutil.copy(CASES / "sphere-shorten/utt.sph", tmp_path / "a.sph")
    expected, data = read_audio(CASES / "wenet/0.flac"), path.read_bytes()
    assert np.array_equal(read_audio(path)[: len(expected)], expected)
    assert np.array_equal(read_audio(path, 1, 1), expected[RATE : 2 * RATE])
    for content, reason in (
        (data[:30_000], "truncated"),
        (data.replace(b" pcm,", b"ulaw,"), "shorten"),
    ):
        path.write_bytes(content)
        with pytest.raises(Skip, match=reason):
            read_audio(path)
