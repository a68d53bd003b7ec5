"""Audio is decoded completely and at its original level, or skipped with a reason."""

import shutil
import subprocess

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
from support import read_clip_rows, read_jsonl, read_samples, write_jsonl

import probegen
from probegen.core.errors import Skip
from probegen.io.audio import ffmpeg
from probegen.io.audio.files import read_audio, read_audio_duration
from probegen.io.audio.levels import compute_speech_level, find_pauses
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.entries import Entry, split_into_windows

RATE = 16000
MP3_DELAY_SAMPLES = 1105  # a decoder removes the delay only if a header declares it
VBR_OPTIONS = ("-q:a", "4", "-f", "mp3")
requires_ffmpeg = pytest.mark.skipif(
    not shutil.which("ffmpeg"), reason="the ffmpeg program, which encodes the input, is missing"
)


def generate_bursts(seconds=6, pause_first=False):
    """Return a noisy chirp with periodic pauses, in which every segment is unique."""
    time = np.arange(seconds * RATE) / RATE
    chirp = np.sin(2 * np.pi * (200 + 1500 * time / seconds) * time)
    chirp += np.random.default_rng(0).normal(0, 0.1, len(time))
    return np.rint(3000 * chirp * np.where((time % 1 < 0.4) != pause_first, 1, 0.002)).astype("i2")


def write_audio(path, signal, rate=RATE, **options):
    soundfile.write(path, signal, rate, **options)
    return path


def run_ffmpeg(signal, *options, output="-"):
    """Encode `signal` to `output`, and return the bytes written to standard output."""
    command = ["ffmpeg", "-v", "error", "-f", "s16le", "-ar", "16k", "-i", "-", *options, output]
    return subprocess.run(command, input=signal.tobytes(), capture_output=True, check=True).stdout


def create_parquet_entry(directory, data, **cells):
    """Return the entry for `data` embedded in Parquet, whose cached file has no suffix."""
    table = pyarrow.Table.from_pylist([{"audio": {"bytes": data, "path": "a"}, **cells}])
    pyarrow.parquet.write_table(table, directory / "a.parquet")
    return Corpus(path=directory / "a.parquet").read_entries(Cache())[0]


def compute_correlation(first, second):
    return np.corrcoef(first, second)[0, 1]


@requires_ffmpeg
@pytest.mark.parametrize(
    ("options", "pause_first", "delay"),
    [
        (VBR_OPTIONS, False, MP3_DELAY_SAMPLES),  # the first frame's bit rate is high
        (VBR_OPTIONS, True, MP3_DELAY_SAMPLES),  # the first frame's bit rate is low
        (("-f", "flac"), False, 0),
        (("-f", "wav", "-rf64", "always"), False, 0),
        (("-f", "adts"), False, 1024),
    ],
)
def test_file_without_declared_length_is_decoded_completely(tmp_path, options, pause_first, delay):
    signal = generate_bursts(pause_first=pause_first)
    data = run_ffmpeg(signal, *options)
    entry = create_parquet_entry(tmp_path, data)
    samples = entry.read_samples()
    assert entry.read_duration() == len(samples) / RATE == pytest.approx(6, abs=0.15)
    assert compute_correlation(samples[delay : delay + len(signal)], signal) > 0.98
    segment = create_parquet_entry(tmp_path, data, offset=5, duration=1).read_samples()
    assert np.abs(segment - samples[5 * RATE : 6 * RATE]).max() <= 1


@pytest.mark.parametrize("size", [0, 2 * RATE, 0xFFFFFFFF, 0x7FFFF000])
def test_wav_with_placeholder_or_stale_size_is_decoded_completely(tmp_path, size):
    signal = generate_bursts()
    data = bytearray(write_audio(tmp_path / "a.wav", signal).read_bytes())
    data[4:8] = data[40:44] = size.to_bytes(4, "little")
    assert np.array_equal(create_parquet_entry(tmp_path, bytes(data)).read_samples(), signal)


@pytest.mark.parametrize("prefix", [b"LIST", b"ID3\3", b"\0cue \xe8\3\0\0", b""])
def test_wav_trailing_tag_or_padding_is_not_decoded(tmp_path, prefix):
    path = write_audio(tmp_path / "a.wav", generate_bursts())
    path.write_bytes(path.read_bytes() + prefix + bytes(1000))
    assert np.array_equal(read_audio(path), generate_bursts())


@pytest.mark.parametrize(("suffix", "second_rate"), [("mp3", RATE), ("mp3", 44100), ("ogg", RATE)])
def test_concatenated_files_are_decoded_completely(tmp_path, suffix, second_rate):
    first = write_audio(tmp_path / f"a.{suffix}", generate_bursts())
    second_signal = np.resize(generate_bursts(), 6 * second_rate)
    second = write_audio(tmp_path / f"b.{suffix}", second_signal, second_rate)
    entry = create_parquet_entry(tmp_path, first.read_bytes() + second.read_bytes())
    assert len(entry.read_samples()) / RATE == pytest.approx(12, abs=0.3)


def test_chained_ogg_with_sample_rate_change_is_skipped(tmp_path):
    paths = [write_audio(tmp_path / f"{r}.ogg", generate_bursts(), r) for r in (RATE, 44100)]
    entry = create_parquet_entry(tmp_path, b"".join(path.read_bytes() for path in paths))
    with pytest.raises(Skip, match="unsupported format"):
        entry.read_samples()


@requires_ffmpeg
@pytest.mark.parametrize(
    "options",
    [
        ("-af", "asetpts='PTS+gte(T,2)/TB'"),
        ("-f", "lavfi", "-i", "color=s=32x32:d=8:r=2", "-af", "asetpts=PTS+1/TB"),
    ],
    ids=["timestamp-gap", "late-audio-stream"],
)
def test_segment_offset_follows_container_timestamps(tmp_path, options):
    signal, path = generate_bursts(), tmp_path / "a.mkv"
    run_ffmpeg(signal, *options, "-c:a", "pcm_s16le", output=path)
    assert read_audio_duration(path) == pytest.approx(7, abs=0.01)
    assert np.array_equal(read_audio(path, 4, 2), signal[3 * RATE : 5 * RATE])


@requires_ffmpeg
@pytest.mark.parametrize(
    "options",
    [("-q:a", "8", "-f", "mp3"), ("-f", "flac"), ("-c:a", "libvorbis", "-f", "webm")],
    ids=" ".join,
)
def test_window_is_decoded_without_the_whole_recording(tmp_path, monkeypatch, options):
    entry = create_parquet_entry(tmp_path, run_ffmpeg(generate_bursts(181), *options))
    samples, windows = entry.read_samples(), split_into_windows(entry)
    iter_frames, sample_counts = ffmpeg._iter_frames, []

    def record_frames(*arguments):
        for byte_offset, frame in iter_frames(*arguments):
            sample_counts.append(frame.samples)
            yield byte_offset, frame

    monkeypatch.setattr(ffmpeg, "_iter_frames", record_frames)
    assert np.abs(windows[2].read_samples() - samples[120 * RATE : 180 * RATE]).max() <= 1
    assert 60 * RATE <= sum(sample_counts) < 75 * RATE


def test_low_bit_rate_mp3_segment_equals_slice_of_whole_file(tmp_path):
    path = write_audio(tmp_path / "a.mp3", generate_bursts(), compression_level=0.9)
    samples = read_audio(path)
    for start in range(0, 5 * RATE, 1000):
        assert np.abs(read_audio(path, start / RATE, 1) - samples[start : start + RATE]).max() <= 1


@pytest.mark.parametrize("percent", [45, 98])
@pytest.mark.parametrize(
    "options",
    [
        *({"format": name} for name in ("WAV", "WAVEX", "RF64", "AIFF", "NIST", "FLAC", "MP3")),
        {"format": "WAV", "endian": "BIG"},
        {"format": "OGG"},
        {"format": "OGG", "subtype": "OPUS"},
    ],
    ids=lambda options: "-".join(options.values()),
)
def test_truncated_file_is_skipped(tmp_path, options, percent):
    path = write_audio(tmp_path / "a.audio", generate_bursts(), **options)
    assert len(read_audio(path)) == 6 * RATE
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * percent // 100])
    with pytest.raises(Skip, match=r"truncated: a\.audio"):
        Entry("a", path).read_samples()


@requires_ffmpeg
@pytest.mark.parametrize(
    "options",
    [VBR_OPTIONS, ("-f", "flac"), ("-f", "adts"), ("-f", "mp4", "-movflags", "empty_moov")],
    ids=" ".join,
)
def test_stream_truncated_inside_frame_is_skipped(tmp_path, options):
    data = run_ffmpeg(generate_bursts(), *options)
    with pytest.raises(Skip, match="is truncated"):
        create_parquet_entry(tmp_path, data[: len(data) * 45 // 100]).read_samples()


@requires_ffmpeg
@pytest.mark.parametrize("name", ["a.webm", "a.m4a"])
def test_truncated_container_is_skipped(tmp_path, name):
    path = tmp_path / name
    run_ffmpeg(generate_bursts(), output=path)
    assert read_audio_duration(path) == pytest.approx(6, abs=0.05)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 90 // 100])
    with pytest.raises(Skip, match="truncated"):
        read_audio(path)


def test_playlist_is_not_followed(tmp_path):
    write_audio(tmp_path / "a.flac", generate_bursts())
    (tmp_path / "b.m4a").write_text("ffconcat version 1.0\nfile a.flac\n")
    with pytest.raises(Skip, match="unsupported format"):
        read_audio(tmp_path / "b.m4a")


def test_opposite_phase_channels_do_not_cancel(tmp_path):
    signal, path = generate_bursts(), tmp_path / "a.wav"
    for right_channel in (-signal, -signal // 2):
        assert np.array_equal(read_audio(write_audio(path, np.c_[signal, right_channel])), signal)
    mixed_samples = read_audio(write_audio(path, np.c_[signal, 0 * signal]))
    assert np.abs(mixed_samples - signal / 2).max() <= 0.5


def test_skip_reason_names_unusable_audio_file(tmp_path):
    data = write_audio(tmp_path / "valid.wav", generate_bursts()).read_bytes()
    (tmp_path / "truncated.wav").write_bytes(data[: len(data) * 45 // 100])
    write_audio(tmp_path / "zeros.wav", np.zeros(RATE))
    write_audio(tmp_path / "constant.wav", np.full(44100, 0.1), 44100)
    names = ("valid", "truncated", "zeros", "constant", "missing")
    rows = [{"audio_filepath": f"{name}.wav", "text": "good morning"} for name in names]
    recipe = {"corpus": str(write_jsonl(tmp_path / "in.jsonl", rows)), "probes": []}
    probegen.generate(recipe, tmp_path / "out")
    assert [row["source_id"] for row in read_jsonl(tmp_path / "out/manifest.jsonl")] == ["valid"]
    assert sorted(row["reason"] for row in read_jsonl(tmp_path / "out/skipped.jsonl")) == [
        "the audio file is missing: missing.wav",
        "the audio file is truncated: truncated.wav",
        "the audio is silent: constant.wav",
        "the audio is silent: zeros.wav",
    ]


@pytest.mark.parametrize("offset", [200, 3277, -8000])
def test_dc_offset_does_not_affect_level_or_pauses(offset):
    padding = np.zeros(RATE, np.int16)
    original, shifted = (np.concatenate([generate_bursts() + dc, padding]) for dc in (0, offset))
    assert compute_speech_level(shifted) == pytest.approx(compute_speech_level(original), abs=0.05)
    assert find_pauses(shifted) == find_pauses(original)


def test_small_dc_offset_is_preserved(tmp_path):
    signal = generate_bursts() + 60
    entry = Entry("a", write_audio(tmp_path / "a.wav", signal))
    assert np.array_equal(entry.read_samples(), signal)


def test_dc_offset_does_not_affect_edits(speech, tmp_path):
    row = read_clip_rows(speech / "manifest.jsonl")[1]
    original = soundfile.read(row["audio_filepath"])[0]
    noise = np.random.default_rng(0).normal(0, 0.01, 3 * RATE)
    shifted_row = row | {"audio_filepath": str(write_audio(tmp_path / "a.wav", original + 0.1))}
    recipe = {
        "corpus": str(write_jsonl(tmp_path / "in.jsonl", [shifted_row])),
        "probes": ["masked-number"],
        "pools": {"room": str(write_audio(tmp_path / "room.wav", noise + 0.1))},
        "conditions": {
            "generated": [{"noise": {"snr": 10}}],
            "recorded": [{"noise": {"snr": 10, "pool": "room"}}],
            "masked": ["silence"],
        },
    }
    probegen.generate(recipe, tmp_path / "out")
    variants = {row["condition"]: row for row in read_jsonl(tmp_path / "out/manifest.jsonl")}
    audio = {name: read_samples(tmp_path / "out", row) / 32768 for name, row in variants.items()}
    level = compute_speech_level(read_audio(speech / row["audio_filepath"]))
    for name in ("generated", "recorded"):
        assert level - 20 * np.log10(np.std(audio[name] - original)) == pytest.approx(10, abs=0.1)
    start, end = variants["masked"]["edits"][0]["mask"]
    assert not audio["masked"][start:end].any()
    assert abs(np.r_[audio["masked"][:start], audio["masked"][end:]].mean()) < 0.002  # no DC step
