"""Tests for TextGrid files, ruby text in subtitles, and headerless audio."""

import numpy as np
import pytest
import soundfile
from praatio import textgrid

from probegen.core.errors import Skip
from probegen.io.audio.files import read_audio
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.corpora.transcripts import read_transcript
from probegen.io.corpora.word_times import TimedWord, encode_textgrid, read_textgrid

WORDS = [TimedWord(6.25e-05, 0.5, "1e-05"), TimedWord(0.5, 1.0, "déjà")]
SAMPLES = (8000 * np.sin(np.arange(48_000) / 9)).astype(np.int16)


def write_textgrid(path, tiers, grid_format="long_textgrid"):
    grid = textgrid.Textgrid()
    for name, intervals in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, intervals, 0, 3))
    grid.save(str(path), format=grid_format, includeBlankSpaces=True)
    return path


def read_entries(directory):
    return Corpus(path=directory).read_entries(Cache())


def test_encoded_textgrid_has_no_exponent_notation(tmp_path):
    (path := tmp_path / "a.TextGrid").write_bytes(encode_textgrid(WORDS, 1.0))
    grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False)
    assert list(map(tuple, grid.getTier("words").entries)) == WORDS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("grid_format", ["long_textgrid", "short_textgrid"])
def test_textgrid_with_exponent_is_read(tmp_path, grid_format, encoding):
    words = [TimedWord(1e-05, 6.25e-05, "a"), *WORDS]
    path = write_textgrid(tmp_path / "a.TextGrid", {"words": words}, grid_format)
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert read_textgrid(path) == words


def test_textgrid_sidecar_provides_text_speakers_and_segments(tmp_path):
    grids = {
        "aligned": {
            "words": [(0, 1, "sil"), (1, 2, "good"), (2, 3, "day")],
            "phones": [(1, 2, "G")],
        },
        "call": {"ann": [(0, 1, "Hello.")], "bob": [(1.5, 3, "Hi.")], "notes": [(0, 3, "noisy")]},
        "single": {"cy": [(0, 3, "One line.")]},
        "unlabelled": {"phones": [(1, 2, "G")]},
    }
    for name, tiers in grids.items():
        soundfile.write(tmp_path / f"{name}.wav", SAMPLES, 16_000)
        write_textgrid(tmp_path / f"{name}.TextGrid", tiers)
    *entries, unlabelled = read_entries(tmp_path)
    assert [(e.id, e.text, e.speaker, e.offset, e.duration) for e in entries] == [
        ("aligned", "good day", None, None, None),
        ("call-1", "Hello.", "ann", 0, 1),
        ("call-2", "Hi.", "bob", 1.5, 1.5),
        ("single", "One line.", "cy", 0, 3),
    ]
    assert "no words or utterances in its tiers: phones" in unlabelled.skip_reason


@pytest.mark.parametrize(
    "cue",
    [
        "<ruby>東京<rt>とうきょう</rt></ruby>へ",
        "<ruby>東<rt.small>とう</rt>京<rt>きょう</ruby>へ",
        "<ruby>東京<rp>(</rp><rt><i>とうきょう</i></rt><rp>)</rp></ruby>へ",
    ],
)
def test_ruby_annotations_are_removed_from_subtitles(tmp_path, cue):
    (path := tmp_path / "a.vtt").write_text(f"WEBVTT\n\n00:00.000 --> 00:02.000\n{cue}\n")
    assert read_transcript(path) == "東京へ"


@pytest.mark.parametrize("name", ["a.pcm", "a.RAW"])
@pytest.mark.parametrize("first_sample", [b"\0\0", b"\xff\xf1"])  # the second is AAC's sync word
def test_headerless_audio_is_skipped_with_reason(tmp_path, name, first_sample):
    (tmp_path / name).write_bytes(first_sample + SAMPLES.tobytes())
    with pytest.raises(Skip, match=r"no header.*ffmpeg"):
        read_audio(tmp_path / name)


def test_pcm_file_is_listed_unless_converted(tmp_path):
    for name in ("a.pcm", "b.pcm", "b.wav"):
        soundfile.write(tmp_path / name, SAMPLES, 16_000, format="WAV")
    assert [entry.path.name for entry in read_entries(tmp_path)] == ["a.pcm", "b.wav"]
    assert len(read_audio(tmp_path / "a.pcm")) == len(SAMPLES)
