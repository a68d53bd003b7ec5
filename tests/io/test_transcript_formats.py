"""Tests for speech API responses, segment tables, captions, token pieces and icefall's files."""

import json
import shutil

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from transcript_fixtures import (
    CASES_DIRECTORY,
    RESPONSES,
    SENTENCE,
    build_multichannel_responses,
    format_subtitles,
)

import probegen
from probegen import InputError
from probegen.io.corpora.transcripts import read_transcript
from probegen.io.corpora.transcripts.token_pieces import decode_sentence_pieces
from probegen.io.predictions.discovery import find_prediction_paths, read_prediction_files
from probegen.io.predictions.files import PredictionColumns, read_references
from probegen.io.predictions.pairing import pair_predictions

MULTICHANNEL_VENDORS = list(build_multichannel_responses())
PHRASES = st.lists(st.sampled_from(["no", "thank", "you", "go"]), min_size=1, max_size=3)
SUBTITLE_SUFFIXES = st.sampled_from([".srt", ".vtt"])


def pair_files(directory, files, references=f"u1 {SENTENCE}"):
    for name, content in files.items():
        (path := directory / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    columns, reference_file = PredictionColumns(), None
    if references:
        (directory / "ref.txt").write_text(references, "utf-8")
        reference_file = read_references(directory / "ref.txt", columns)
    paths, _ = find_prediction_paths([directory / "in"])
    predictions = read_prediction_files(paths, columns, reference_file)
    return pair_predictions("", predictions, reference_file, "en")


def read_hypothesis(directory, name, content):
    outputs = pair_files(directory, {f"m/{name}": content}).outputs
    assert list(outputs) == ["m"]
    return outputs["m"]["u1"]


def read_cues(directory, texts, suffix=".vtt", durations=None):
    (path := directory / f"a{suffix}").write_text(format_subtitles(texts, suffix, durations))
    return read_transcript(path)


@pytest.mark.parametrize(
    ("pattern", "references", "options", "error_count"),
    [
        *(
            (f"{path.parent.name}/model", path, {}, 0)
            for path in sorted(CASES_DIRECTORY.glob("*/refs.csv"))
        ),
        ("whispercpp-tokens/model", "whispercpp-tokens/refs.csv", {"normalizer": "whisper"}, 0),
        ("ignore-segment/model.txt", "ignore-segment/ref.txt", {}, 0),
        ("icefall-recogs/recogs-*.txt", None, {}, 1),
    ],
)
def test_case_has_expected_error_count(tmp_path, pattern, references, options, error_count):
    [path] = CASES_DIRECTORY.glob(pattern)
    references = references and CASES_DIRECTORY / references
    scores = probegen.score(path, tmp_path, references=references, report=False, **options)
    [model] = {row.model for row in scores.metrics}
    estimate = scores.metric(model, "wer")
    assert (estimate.k, estimate.n, scores.metric(model, "coverage").n) == (error_count, 19, 3)


def test_rolling_sidecar_has_each_word_once(tmp_path):
    shutil.copy(CASES_DIRECTORY / "rolling-sidecar/video.vtt", tmp_path)
    soundfile.write(tmp_path / "video.flac", np.sin(np.arange(32_000) / 9) / 4, 16_000)
    [clip] = probegen.load_corpus(tmp_path)
    assert clip.text == "i got in about ten minutes ago"


@pytest.mark.parametrize("name", RESPONSES)
def test_response_yields_top_ranked_hypothesis(tmp_path, name):
    assert read_hypothesis(tmp_path, "u1.json", RESPONSES[name]) == SENTENCE


@pytest.mark.parametrize("vendor", MULTICHANNEL_VENDORS)
@pytest.mark.parametrize("texts", [[SENTENCE], ["", SENTENCE], [SENTENCE, SENTENCE]])
def test_silent_or_duplicate_channel_adds_no_words(tmp_path, vendor, texts):
    response = build_multichannel_responses(*texts)[vendor]
    assert read_hypothesis(tmp_path, "u1.json", response) == SENTENCE


@pytest.mark.parametrize("vendor", MULTICHANNEL_VENDORS)
def test_channels_with_different_text_raise_input_error(tmp_path, vendor):
    response = build_multichannel_responses(SENTENCE, "Good day.")[vendor]
    with pytest.raises(InputError, match="different transcripts for 2 channels"):
        read_hypothesis(tmp_path, "u1.json", response)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("u1.json", {"totalBilledTime": "3s", "requestId": "1"}),
        ("u1.json", {"RecognitionStatus": "InitialSilenceTimeout"}),
        ("u1.json", {"monologues": []}),
        ("u1.json", {"format": "2.9", "job": {}, "results": []}),
        ("u1.json", []),
        ("u1.tsv", "start\tend\ttext\n"),
        ("u1.csv", ""),
    ],
)
def test_response_without_speech_is_empty_hypothesis(tmp_path, name, content):
    assert read_hypothesis(tmp_path, name, content) == ""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("u1.csv", 'start,end,text\n0,1," We"\n1,1," vo"\n1,1,"ted,"\n2,3," then"\n3,4," left."\n'),
        ("u1.csv", 'Begin,Speaker,Text\n1:00:00,b,then left.\n0:59.5,a,"We voted,"\n'),
        ("u1.tsv", "start_ms\tword\n0\tWe\n9\tvoted,\n10\tthen\n11\tleft.\n"),
        ("u1.jsonl", '{"start": 0, "text": "We voted,"}\n{"start": 1, "text": "then left."}\n'),
        ("u1.srt", format_subtitles([" We", " vo", "ted", ",", " then", " left", "."], ".srt")),
        ("u1.srt", format_subtitles(["We voted,", " then", "left."], ".srt")),
        ("u1.vtt", format_subtitles(["\nWe voted,", "then left."])),
        ("u1.txt", " We\n vo\nted\n,\n then\n left\n.\n"),
        ("u1.txt", "▁We ▁vo ted , ▁then ▁le ft ."),
    ],
)
def test_segments_and_token_pieces_are_joined(tmp_path, name, content):
    assert read_hypothesis(tmp_path, name, content) == SENTENCE


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("u1.json", {"id": "7", "audio_url": "a", "status": "error"}, "job status is 'error'"),
        ("u1.json", {"results": {"channels": [{"alternatives": []}]}}, "expected a string at"),
        ("u1.json", {"monologues": "We voted"}, "expected a list at `monologues`"),
        ("u1.json", {"nbest": [{"text": "We"}]}, "neither clip ids nor timed segments"),
        ("u1.csv", "start,end,text\n0,1,we voted\n0,1,we boated\n", "duplicate segment time"),
        ("u1.csv", "start,channel,text\n0,A,we\n1,B,voted\n", "for 2 channels"),
        ("other.csv", "start,text\n0,we\n1,voted\n", r"No id of .*\(other\) has a reference"),
        ("u1.vtt", format_subtitles(["a b", "a b\nc d"]), "rolling captions or repeated speech"),
        ("x.csv", "id,start,text\nu1,0,we\nu1,0,wee\n", "duplicate id 'u1'"),
        ("x.txt", "u1:\tref=['WE']\nu2:\tref=['GO']\nu2:\thyp=[]", "'u1' needs both"),
        ("x.txt", "u1:\tref=['WE']\nu1:\thyp=['WE', 'VO", "line 2: expected a list"),
        ("x.txt", "u1:\tref=['W', 'E']\nu1:\thyp=['W']", "without word boundaries"),
    ],
)
def test_ambiguous_transcript_raises_input_error(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        pair_files(tmp_path, {f"m/{name}": content})


def test_segment_table_of_several_clips_is_grouped_by_id(tmp_path):
    table = "file,start,end,text\nu1.wav,5,6,left\nu2.wav,0,1,go\nu1.wav,0,5,we voted\n"
    corpus = pair_files(tmp_path, {"m.csv": table}, "u1 we voted\nu2 go")
    assert corpus.outputs == {"m": {"u1": "we voted left", "u2": "go"}}


@pytest.mark.parametrize(
    "table", ["id,start,text\n1,0,we\n2,4,go\n", "start,text\n0,we\n0,go\n", "text\nwe\ngo\n"]
)
def test_table_with_one_row_per_clip_is_not_a_segment_table(tmp_path, table):
    corpus = pair_files(tmp_path, {"m.csv": table}, "1 we voted\n2 go on")
    assert corpus.outputs == {"m": {"1": "we", "2": "go"}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("▁en orm ous", "enormous"),
        ("s ▁the ▁fer ry", "s the ferry"),
        ("▁the ferry leaves at nine today", "the ferry leaves at nine today"),
        ("the▁ferry▁leaves", "the ferry leaves"),
        ("the ferry ▁leaves", "the ferry leaves"),
        ("你 好 ▁HE LLO", "你好 HELLO"),
        ("▁caf <0xC3> <0xA9> ▁ 3 5", "café 35"),
    ],
)
def test_sentence_pieces_are_decoded(text, expected):
    assert decode_sentence_pieces(text) == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.jsonl", '{"id": "u1", "pred_text": "▁we ▁vo ted"}'),
        ("m.trn", "▁we ▁vo ted (u1)"),
        ("m.ctm", "u1 1 0 1 ▁we\nu1 1 1 1 ▁vo\nu1 1 2 1 ted"),
    ],
)
def test_sentence_pieces_are_decoded_in_prediction_files(tmp_path, name, content):
    assert pair_files(tmp_path, {name: content}).outputs == {"m": {"u1": "we voted"}}


def test_icefall_quoting_timestamps_and_characters(tmp_path):
    files = {
        "m.txt": "a:1:\tref=[\"IT'S\", 'ON']\na:1:\thyp=[]\na:1:\ttimestamp_hyp=[0.100]\n"
        "b:\tref=GO ON\nb:\thyp=['GO']\n"
    }
    corpus = pair_files(tmp_path / "en", files, None)
    assert [clip.reference for clip in corpus.references.values()] == ["IT'S ON", "GO ON"]
    assert corpus.outputs == {"m": {"a:1": "", "b": "GO"}}
    files = {"m.txt": "a:\tref=['你', '好']\na:\thyp=['好', 'O', 'K']\n"}
    assert pair_files(tmp_path / "zh", files, None).outputs == {"m": {"a": "好OK"}}


@pytest.mark.parametrize("row", ["", "u2 thank you"])
@pytest.mark.parametrize(
    "marker", ["IGNORE_TIME_SEGMENT_IN_SCORING", "<unk> ignore time segment in scoring."]
)
def test_ignored_segment_is_excluded_with_one_note(tmp_path, row, marker):
    corpus = pair_files(tmp_path, {"m.txt": f"u1 we\n{row}"}, f"u1 we voted\nu2 {marker}")
    assert list(corpus.references) == ["u1"]
    assert [note.partition(" with")[0] for note in corpus.notes] == ["Excluded 1 clip"]


def test_ignore_marker_among_words_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="has both words and"):
        pair_files(tmp_path, {"m.txt": "u1 we"}, "u1 we ignore_time_segment_in_scoring voted")


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["a", "a\nb", "a\nb\nc", "b\nc\nd", "c\nd\nd"], "a b c d d"),
        (["we", "we voted", "we voted no", "then", "then left"], "we voted no then left"),
        (["we", "we voted no", "we voted no and left"], "we voted no and left"),
        (["<i>a</i> b", "a <i>b</i>"], "a b"),
        (['<span class="x">a</span> b', 'a <span class="x">b</span>'], "a b"),
        (["<b>a</b> b c", "<b>a b</b> c", "<b>a b c</b>"], "a b c"),
    ],
)
def test_roll_up_paint_on_and_karaoke_captions_have_each_word_once(tmp_path, texts, expected):
    assert read_cues(tmp_path, texts) == read_cues(tmp_path, texts, ".srt") == expected


@pytest.mark.parametrize("suffix", [".srt", ".vtt"])
@pytest.mark.parametrize(
    "texts",
    [
        ["so\nthank you", *["thank you\nthank you"] * 5, "thank you\nbye"],
        ["no", "no no", "no no no"],
        ["thank you", "thank you very much"],
        ["a\nb", "b\nc", "d", "e\nf"],
        ["<u>no</u>", "no", "<u>no</u>"],
    ],
)
def test_repetition_in_ordinary_subtitles_is_preserved(tmp_path, texts, suffix):
    expected = " ".join(texts).replace("<u>", "").replace("</u>", "").split()
    assert read_cues(tmp_path, texts, suffix).split() == expected


@settings(max_examples=40)
@given(PHRASES, st.integers(1, 3), st.lists(st.sampled_from([0, 10, 20, 900]), min_size=1))
def test_repetition_loop_is_preserved(tmp_path_factory, words, line_count, durations):
    texts = ["\n".join([" ".join(words)] * line_count)] * len(durations)
    text = read_cues(tmp_path_factory.getbasetemp(), texts, durations=durations)
    assert text.split() == words * line_count * len(durations)


@settings(max_examples=60)
@given(st.lists(PHRASES, min_size=2, max_size=6), SUBTITLE_SUFFIXES)
def test_youtube_captions_round_trip(tmp_path_factory, phrases, suffix):
    lines, texts = list(map(" ".join, phrases)), []
    for previous, line in zip([" ", *lines], lines, strict=False):
        texts += [f"{previous}\n{line}", f"{line}\n "]
    text = read_cues(tmp_path_factory.getbasetemp(), texts, suffix, [1990, 10] * len(lines))
    assert text == " ".join(lines)


@settings(max_examples=60)
@given(
    st.lists(PHRASES, max_size=5),
    st.sampled_from(["<u>{}</u>", '<font color="#00ff00">{}</font>']),
    st.booleans(),
    SUBTITLE_SUFFIXES,
)
def test_highlighted_captions_round_trip(tmp_path_factory, phrases, tag, has_pauses, suffix):
    phrases, texts = [["no", "no"], *phrases], []
    for words in phrases:
        for index, word in enumerate(words):
            texts.append(" ".join([*words[:index], tag.format(word), *words[index + 1 :]]))
            texts += [" ".join(words)] if has_pauses else []
    text = read_cues(tmp_path_factory.getbasetemp(), texts, suffix)
    assert text == " ".join(map(" ".join, phrases))


def test_captions_that_roll_within_one_line_are_rejected(tmp_path):
    with pytest.raises(InputError, match="rolling captions or repeated speech"):
        read_cues(tmp_path, ["a b", "a b c d", "c d e f", "e f g h"])


def test_segment_table_may_name_its_own_audio_file(tmp_path):
    table = "file,start,text\nu1.wav,0,we\nu1.wav,1,voted"
    assert read_hypothesis(tmp_path, "u1.csv", table) == "we voted"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.csv", "id,start,end,text\nu1,0,2,a b\nu1,2,3,c\nu1,0.1,3,a b c", "duplicate id"),
        ("m/u1.csv", 'start_ms,text\n900,a\n"1,800",b', "decimals or thousands"),
        ("m/u1.json", {"RecognitionStatus": "TooManyRequests"}, "TooManyRequests"),
        (
            "m/u1.json",
            {"results": [{"alternatives": [{"transcript": "a"}], "isFinal": False}]},
            "interim",
        ),
    ],
)
def test_duplicate_or_failed_output_raises_input_error(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        pair_files(tmp_path, {name: content})
