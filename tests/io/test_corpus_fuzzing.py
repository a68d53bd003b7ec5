"""Seeded fuzzing: each input gives a result, a `Skip` or an `InputError` within a time limit.

`PROBEGEN_TEST_FUZZ_FACTOR` multiplies the number of examples.
"""

import io
import json
import os
import re
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import TESTS_DIRECTORY

from probegen import InputError
from probegen.core.errors import Skip
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.corpora.word_times import (
    TimedWord,
    encode_textgrid,
    format_ctm_lines,
    read_ctm_channels,
    read_textgrid,
)
from probegen.io.entries import Entry

FACTOR = int(os.environ.get("PROBEGEN_TEST_FUZZ_FACTOR", "1"))
TIMEOUT_SECONDS = 5
CASES = TESTS_DIRECTORY / "cases/corpora"
STEREO = np.random.default_rng(0).integers(-3000, 3000, (8000, 2), dtype=np.int16)
RECORDING = {
    "id": "r",
    "sources": [{"type": "file", "channels": [0, 1], "source": "a.wav"}],
    "sampling_rate": 16000,
}
SUPERVISION = {"id": "u", "recording_id": "r", "start": 0.1, "duration": 0.2, "channel": 1}
SUPERVISION |= {"text": "yes", "speaker": "s", "custom": {"age": 3}}
CUT = {"id": "c", "start": 0, "duration": 0.5, "channel": [0, 1], "recording": RECORDING}
SEGMENT = {"sid": "u", "begin_time": 0, "end_time": 0.2, "text_tn": "A <COMMA>", "subsets": ["X"]}
TEXTGRID = encode_textgrid([TimedWord(0.1, 0.2, "yes"), TimedWord(0.3, 0.4, "no")], 0.5).decode()
# Valid corpora. The first file of each is mutated.
CORPORA = {
    "segments": {"segments": "u r 0.1 0.3 1\nv r 0 -1\n", "wav.scp": "r a.wav\n"},
    "wav.scp": {"wav.scp": "r sph2pipe -f wav -c 1 a.wav |\ns a.wav:0\n"},
    "call-sides": {"reco2file_and_channel": "r call B\n", "wav.scp": "r a.wav\n"},
    "cuts": {"cuts.jsonl": json.dumps(CUT | {"supervisions": [SUPERVISION]})},
    "supervisions": {
        "supervisions.jsonl": json.dumps(SUPERVISION),
        "recordings.jsonl": json.dumps(RECORDING),
    },
    "recordings": {
        "recordings.jsonl": json.dumps(RECORDING),
        "supervisions.jsonl": json.dumps(SUPERVISION),
    },
    "stm": {"a.stm": "a 1 s 0 0.2 <o> { yes / no } (uh)\na 2 t 0.1 0.3 no\n"},
    "libritts": {"a.trans.tsv": "a\tYes\tyes\n"},
    "gigaspeech": {
        "GigaSpeech.json": json.dumps([{"aid": "a", "path": "a.wav", "segments": [SEGMENT]}])
    },
    "wenet": {"data.list": '{"key": "u", "wav": "a.wav", "txt": "yes", "start": 0, "end": 0.2}'},
    "units": {"metadata.csv": "audio,start_ms,end_sample,channel,sr\na.wav,100,4000,B,16000\n"},
    "clock": {"metadata.csv": "audio,start,duration,audio_channel\na.wav,00:00.1,0.2,1\n"},
    "array": {
        "manifest.jsonl": '{"audio": {"array": [0.1, -0.2, 0.3], "sampling_rate": 16000}, "n": 1}'
    },
    "timit": {"a.txt": "0 8000 Yes."},
    "word-tier": {"a.TextGrid": TEXTGRID},
    "speaker-tier": {"a.TextGrid": TEXTGRID.replace("words", "ann")},
}
TOKENS = [
    *("", "0", "1", "-1", "2", "0.0", "1e308", "1e-320", "1e999", "nan", "NaN", "inf", "9" * 5000),
    *("9" * 400, "null", "true", "[]", "{}", "[[1], 2]", "[null]", '"x"', '""', '".."', '"/"', "x"),
    *(
        '"\\u0000"',
        '"\\ud800"',
        "\0",
        "\n",
        "\t",
        " ",
        ",",
        "|",
        '"',
        "{",
        "}",
        "²",
        "٣",
        "x" * 300,
    ),
]
JSON_OR_TEXT_TOKEN = re.compile(r'("[^"\n]*"|\[[^][]*\]|[\w.-]+)')
MUTATIONS = st.lists(
    st.tuples(st.integers(0, 999), st.sampled_from(TOKENS)), min_size=1, max_size=2
)


@contextmanager
def create_timed_directory():
    """Yield a temporary directory, and fail if the body exceeds `TIMEOUT_SECONDS` of CPU time."""
    with tempfile.TemporaryDirectory() as directory:
        start = time.process_time()
        yield Path(directory)
        assert time.process_time() - start < TIMEOUT_SECONDS


def mutate_text(text, mutations):
    parts = JSON_OR_TEXT_TOKEN.split(text)
    for index, token in mutations:  # an odd index is a token, and an even index is a separator
        parts[(index | bool(index % 5)) % len(parts)] = token
    return "".join(parts)


@cache
def encode_stereo(container="WAV", subtype=None):
    soundfile.write(buffer := io.BytesIO(), STEREO, 16000, subtype, format=container)
    return buffer.getvalue()


def read_corpus(directory, files):
    """Write `files` and `a.wav`, and return the number of readable clips."""
    (directory / "a.wav").write_bytes(encode_stereo())
    for name, text in files.items():
        (directory / name).write_text(text)
    clip_count = 0
    for entry in Corpus(path=directory).read_entries(Cache()):
        assert isinstance(entry.text, str | None)
        with suppress(Skip):
            clip_count += bool(len(entry.read_samples()))
    return clip_count


@pytest.mark.parametrize("layout", CORPORA)
def test_unmodified_corpus_is_readable(tmp_path, layout):
    assert read_corpus(tmp_path, CORPORA[layout])


@settings(max_examples=400 * FACTOR)
@given(st.sampled_from(list(CORPORA.values())), MUTATIONS)
def test_mutated_corpus_is_read_skipped_or_rejected(files, mutations):
    name = next(iter(files))
    with create_timed_directory() as directory, suppress(InputError):
        read_corpus(directory, files | {name: mutate_text(files[name], mutations)})


@pytest.mark.parametrize("layout", ["wav.scp", "stm", "units", "timit", "word-tier"])
@pytest.mark.parametrize("token", ["1", " -c", "(1.00-", "{", " "])
def test_repeated_token_is_parsed_quickly(layout, token):
    [(name, text)] = CORPORA[layout].items()
    with create_timed_directory() as directory, suppress(InputError):
        read_corpus(directory, {name: text.rstrip() + token * 100_000 + "|"})


@settings(max_examples=100 * FACTOR)
@given(MUTATIONS)
@example([(884, "9" * 400)])
@example([(116, "1e308")])
def test_mutated_word_times_are_finite_or_rejected(mutations):
    readers = {
        TEXTGRID: read_textgrid,
        "a 1 0.1 0.2 yes 0.9\n": lambda path: [
            w for ws in read_ctm_channels(path).values() for w in ws
        ],
    }
    for text, read_words in readers.items():
        with create_timed_directory() as directory, suppress(InputError):
            (path := directory / "words").write_text(mutate_text(text, mutations))
            assert all(-1e9 < word.start <= word.end < 2e9 for word in read_words(path))


@settings(max_examples=25 * FACTOR)
@given(
    st.lists(st.integers(0, 10**7), min_size=2, max_size=9, unique=True).map(sorted),
    st.text("abé中\"'=<1", min_size=1, max_size=5),
)
def test_word_times_round_trip(milliseconds, label):
    times = [value / 1000 for value in milliseconds]
    words = [TimedWord(start, end, label) for start, end in pairwise(times)]
    with create_timed_directory() as directory:
        (directory / "a.TextGrid").write_bytes(encode_textgrid(words, times[-1]))
        (directory / "a.ctm").write_text("".join(format_ctm_lines("a", words)))
        assert read_textgrid(directory / "a.TextGrid") == words
        ctm_words = read_ctm_channels(directory / "a.ctm")["a", "1"]
        assert [word._replace(end=round(word.end, 3)) for word in ctm_words] == words


@settings(max_examples=30 * FACTOR)
@given(st.integers(0, 7000), st.integers(100, 1000), st.integers(0, 1))
def test_layouts_select_the_same_segment_and_channel(start, length, channel):
    end = start + length
    times = f"{start / 16000} {end / 16000}"
    header = "audio,start_sample,end_sample,audio_channel"
    corpora = (
        {"wav.scp": "r a.wav", "segments": f"u r {times} {channel}"},
        {"a.stm": f"a {'AB'[channel]} s {times} yes"},
        {"metadata.csv": f"{header}\na.wav,{start},{end},{channel}"},
    )
    for files in corpora:
        with create_timed_directory() as directory:
            read_corpus(directory, files)
            [entry] = Corpus(path=directory).read_entries(Cache())
            difference = entry.read_samples() - STEREO[start:end, channel]
            assert np.ptp(difference) <= 1  # the DC offset of a short segment may be removed


@cache
def list_audio_seeds():
    containers = ("WAV", "RF64", "AIFF", "NIST", "FLAC", "OGG", "MP3", "AU", "CAF", "W64")
    names = ("sphere-shorten/utt.sph", "gsm-wav/call.wav", "timestamp-gap/call.webm")
    names += ("late-audio-track/talk.mp4", "chained-ogg/clip.ogg")
    return [*map(encode_stereo, containers), *((CASES / name).read_bytes() for name in names)]


@settings(max_examples=200 * FACTOR)
@given(
    st.integers(0, 14),
    st.lists(
        st.tuples(
            st.integers(0, 200) | st.integers(0, 50_000),
            st.sampled_from([b"\0" * 4, b"\xff" * 4, b"\x7f"]) | st.binary(min_size=1, max_size=4),
        ),
        max_size=3,
    ),
    st.none() | st.integers(0, 50_000),
)
def test_mutated_audio_is_decoded_or_skipped(seed_index, mutations, size):
    data = bytearray(list_audio_seeds()[seed_index])
    for offset, replacement in mutations:
        start = offset % len(data)
        data[start : start + len(replacement)] = replacement
    with create_timed_directory() as directory, suppress(Skip):
        (path := directory / "a.audio").write_bytes(data[:size])
        assert Entry("a", path).read_samples().dtype == np.int16
