"""Seeded fuzzing: each parser returns a result or raises `InputError`, within a time limit.

`PROBEGEN_TEST_FUZZ_FACTOR` multiplies the number of examples.
"""

import json
import os
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transcript_fixtures import (
    CASES_DIRECTORY,
    RESPONSES,
    build_multichannel_responses,
    format_subtitles,
)

import probegen
from probegen import InputError
from probegen.core.transcript import ORIGINAL, AnnotatedTranscript
from probegen.io.corpora.transcripts import read_transcript
from probegen.io.predictions.discovery import read_prediction_files
from probegen.io.predictions.external import reject_probe_set_rows
from probegen.io.predictions.files import PredictionColumns, read_references
from probegen.io.predictions.held_out import read_held_out_clips
from probegen.io.predictions.pairing import pair_predictions
from probegen.io.predictions.review import read_corrections
from probegen.io.variants import Variant

MAX_CPU_SECONDS = 3
FUZZ_SETTINGS = settings(max_examples=150 * int(os.environ.get("PROBEGEN_TEST_FUZZ_FACTOR", "1")))
REFERENCES = {("", "u1"): "we voted on 1/2 of it", ("", "u2"): "it is a good day"}
CLIPS = [
    Variant(i, i, AnnotatedTranscript.from_reference(text), ORIGINAL)
    for (_, i), text in REFERENCES.items()
]
STM = "u1 A ann 0 2 <o> we { voted / met }\nu1 A x 2 3 ignore_time_segment_in_scoring\n"
CTM = "u1 1 0.1 0.2 we 0.9\nu1 1 0.5 0.2 voted\nu2 B 0 1 it\n"
KALDI_TEXT = "u1 we voted\nu2 it is a good day\n"
REVIEW_HEADER = "id,decision,before,benchmark,faithful,start,end,as_found,clip\n"
TEXT_SEEDS = [
    ("m.txt", KALDI_TEXT),
    ("m.txt", "u1:\tref=['WE', \"IT'S\"]\nu1:\thyp=['WE']\nu1:\ttimestamp_hyp=[0.1]\n"),
    ("m.txt", "u1\n"),
    ("m.trn", "we { voted / @ } (uh) (u1)\nit is (u2 -12)\n"),
    ("m.stm", STM),
    ("m.ctm", CTM),
    ("m.tsv", "u1\t0.93\twe voted\nu2\t0.5\tit is\n"),
    ("m.csv", 'id,text,pred_text,duration\nu1,"we voted",we,1.5\nu2,it is,it,2\n'),
    ("m.csv", "file;start;end;text\nu1.wav;0,5;1;we\nu1.wav;1;2;voted\n"),
    ("m.csv", REVIEW_HEADER + "u1,yes,we voted on,02-Jan,1E+3,12,15,[1000],\nu2,,,,so,0,0,[so],\n"),
    ("m.csv", "id,corrected\nu1,we met\nu2,it is\n"),
    ("u1.txt", " We\n vo\nted ▁a <0xC3>\n"),
    ("u1.tsv", "start\tend\ttext\n0\t9\tWe voted\n9\t12\tthen left\n"),
    ("u1.srt", format_subtitles(["<u>a</u> b", "a <u>b</u>", "{\\an8}c &amp; d"], ".srt")),
    ("u1.vtt", format_subtitles(["<ruby>東<rt>とう</rt></ruby>", "<v Ann>a\nb"])),
    ("u1.vtt", (CASES_DIRECTORY / "rolling-captions/model/clip_a.vtt").read_text()),
]
CHUNK = {"id": "u1", "parent_id": "u1", "chunk_index": 0, "text": "we voted", "pred_text": "we"}
REVIEW_ROW = {"id": "u1", "benchmark": "we", "faithful": "he", "start": 0, "end": 2}
JSON_SEEDS = [
    *(("u1.json", response) for response in RESPONSES.values()),
    *(("u1.json", response) for response in build_multichannel_responses("a b", "").values()),
    *(
        (name, rows)
        for name in ("m.json", "m.jsonl")
        for rows in (
            [CHUNK, CHUNK | {"chunk_index": 1}],
            [{"audio": {"path": "u1.wav"}, "offset": 0, "duration": 1, "text": "a", "hyp": "a"}],
            [{"id": "u1", "start": start, "text": "we"} for start in (0, 1)],
            [REVIEW_ROW, REVIEW_ROW | {"id": "u2", "benchmark": "it"}],
        )
    ),
    ("m.json", {"id": ["u1", "u2"], "pred_text": ["we", "it"]}),
    ("m.json", {"id": {"0": "u1"}, "pred_text": {"0": "we"}}),
]
FRAGMENTS = st.sampled_from(
    [
        *"\n\r\t\0 ,;:|\"'\\(){}[]<>/@#-.▁²٣\x85\u2028\ufeff",
        *("", "\n\n", "-->", "nan", "sNaN", "inf", "-1", "1e999", "9" * 5000, "u1", "&#1114112;"),
        *("&#" + "9" * 5000 + ";", "\\N{", "\\ud800", "05-Mar", "ignore_time_segment_in_scoring"),
    ]
)
JSON_KEYS = st.sampled_from(
    "id text start end times words parent_id chunk_index channel recording marked_text offset "
    "duration speaker status results alternatives segments pred_text 0".split()
)
JSON_VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 1.5, 10**400, float("nan"), "\ud800"]) | FRAGMENTS,
    lambda values: st.lists(values, max_size=2) | st.dictionaries(JSON_KEYS, values, max_size=2),
    max_leaves=3,
)


@contextmanager
def expect_result_or_input_error():
    start = time.process_time()
    with suppress(InputError):
        yield
    assert time.process_time() - start < MAX_CPU_SECONDS


def pair_paths(prediction_path, reference_path):
    columns = PredictionColumns()
    references = reference_path and read_references(reference_path, columns)
    files = read_prediction_files([prediction_path], columns, references)
    reject_probe_set_rows(files[0])
    for corpus in [pair_predictions("", files, references, "en")]:
        for outputs in corpus.outputs.values():
            assert all(text is None or isinstance(text, str) for text in outputs.values())


def run_all_parsers(name, content):
    with tempfile.TemporaryDirectory() as directory:
        files = {name: content, "ref.txt": KALDI_TEXT, "ref.stm": STM, "other.ctm": CTM}
        for file_name, text in files.items():
            Path(directory, file_name).write_bytes(text.encode(errors="surrogatepass"))
        path, kaldi_path, stm_path, ctm_path = (Path(directory, name) for name in files)
        for parser, *arguments in (
            (read_transcript, path),
            (pair_paths, path, None),
            (pair_paths, path, kaldi_path),
            (pair_paths, path, stm_path),
            (pair_paths, ctm_path, path),
            (read_corrections, path, REFERENCES, "en"),
            (read_held_out_clips, path, CLIPS),
        ):
            with expect_result_or_input_error():
                parser(*arguments)


def mutate_json(data, value):
    """Return a copy of `value` with one node replaced or one key added."""
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 5)):
        is_dict, value = isinstance(value, dict), value.copy()
        key = data.draw(st.sampled_from(list(value) if is_dict else range(len(value))))
        value[key] = mutate_json(data, value[key])
        return value
    if isinstance(value, dict) and data.draw(st.booleans()):
        return value | {data.draw(JSON_KEYS): data.draw(JSON_VALUES)}
    return data.draw(JSON_VALUES)


@FUZZ_SETTINGS
@given(st.sampled_from(TEXT_SEEDS), st.integers(1, 4), st.data())
def test_mutated_text_file_gives_result_or_input_error(seed, mutation_count, data):
    name, content = seed
    for _ in range(mutation_count):
        start = data.draw(st.integers(0, len(content)))
        end = start + data.draw(st.sampled_from([0, 1, 2, 6, 1000]))
        content = content[:start] + data.draw(FRAGMENTS | st.text(max_size=2)) + content[end:]
    run_all_parsers(name, content)


@FUZZ_SETTINGS
@given(st.sampled_from(JSON_SEEDS), st.integers(1, 3), st.data())
def test_mutated_json_file_gives_result_or_input_error(seed, mutation_count, data):
    name, document = seed
    for _ in range(mutation_count):
        document = mutate_json(data, document)
    rows = document if name.endswith(".jsonl") and isinstance(document, list) else [document]
    run_all_parsers(name, "\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize(
    ("name", "template", "fragment"),
    [
        ("m.txt", "u1 {}", "("),
        ("m.tsv", "u1\t{}x\twe", "1"),
        ("m.trn", "{} (u1)", "{ "),
        ("m.txt", "u1:\tref=[{}", "'a',"),
        ("u1.json", "{}", "["),
        ("u1.srt", format_subtitles(["{}"], ".srt"), "{\\"),
        ("u1.vtt", format_subtitles(["{}"]), "<rt "),
        ("u1.vtt", format_subtitles(["{}"]), "&#1"),
        ("u1.srt", format_subtitles(["&#{};"], ".srt"), "1"),
        ("u1.vtt", "WEBVTT\n\n00:00.000 --> {}", "a"),
    ],
)
def test_long_repetition_is_parsed_within_time_limit(name, template, fragment):
    run_all_parsers(name, template.format(fragment * 60_000))


def test_wide_first_row_is_parsed_within_time_limit():
    run_all_parsers("m.tsv", "u1" + "\t1" * 30_000 + "\nu2" * 10_000)


def test_invalid_markup_column_raises_input_error(tmp_path):
    (path := tmp_path / "m.csv").write_text("id,text,pred_text,marked_text\nu1,we,we,{ we\n")
    with pytest.raises(InputError, match="line 2: invalid `marked_text`: unclosed brace"):
        probegen.score(path, tmp_path / "out", report=False)
