"""`corpus cut` and `corpus split`."""

import numpy as np
import pytest
import soundfile
from support import TINY, read_clip_rows, read_jsonl, read_samples, write_jsonl

import probegen
from probegen import InputError
from probegen.text.tokens import Tokens


def format_subtitles(lines, header="", separator=","):
    times = [f"00:00:{second:02}{separator}000" for second in range(len(lines) + 1)]
    cues = (f"{n + 1}\n{times[n]} --> {times[n + 1]}\n{line}\n\n" for n, line in enumerate(lines))
    return header + "".join(cues)


FORMATTERS = {
    "minutes.txt": "\n".join,
    "minutes.srt": format_subtitles,
    "minutes.vtt": lambda lines: format_subtitles(
        [f"<v Chair>{x}</v>" for x in lines], "WEBVTT\n\n", "."
    ),
}


@pytest.mark.parametrize("name", FORMATTERS)
def test_cut_segments_recording_and_corrects_transcript(speech, tmp_path, name):
    rows = [read_clip_rows(speech / "manifest.jsonl")[index] for index in (1, 6, 9, 10, 11)]
    pause = np.zeros(12000, np.int16)
    segments = [np.append(read_samples(tmp_path, row), pause) for row in rows]
    soundfile.write(tmp_path / "sitting-2025-03-04.wav", np.concatenate(segments), 16000)
    lines = [
        "Minutes of the sitting",
        rows[0]["text"],
        "(Applause from the left.)",
        *(row["text"] for row in rows[1:4]),
    ]
    (tmp_path / name).write_text(
        FORMATTERS[name](lines).replace("for his work", "most warmly for his work")
    )
    manifest = probegen.corpus.cut(
        tmp_path / "sitting-2025-03-04.wav",
        tmp_path / "out",
        transcript=tmp_path / name,
        model=TINY,
        speaker="chair",
        longest=6,
    )
    clips = read_jsonl(manifest)
    assert [Tokens(clip["text"], "en").keys for clip in clips] == [
        Tokens(row["text"], "en").keys for row in rows[:4]
    ]
    assert {(clip["date"], clip["speaker"]) for clip in clips} == {("2025-03-04", "chair")}
    assert len(read_jsonl(tmp_path / "out/skipped.jsonl")) == 1


@pytest.fixture
def dated_manifest(speech, tmp_path):
    rows = [
        row | {"date": f"{13 + index}/01/2025", "room": index % 3}
        for index, row in enumerate(read_clip_rows(speech / "manifest.jsonl"))
    ]
    return write_jsonl(tmp_path / "in.jsonl", rows)


@pytest.mark.parametrize(("by", "expected_size"), [("speaker", 4), ("Room", 4), ("date", 4)])
def test_split_keeps_groups_disjoint(dated_manifest, tmp_path, by, expected_size):
    probegen.corpus.split(dated_manifest, tmp_path / "out", by=by, held_out=1 / 3)
    train, held_out = (
        {row[by.lower()] for row in read_jsonl(tmp_path / "out" / name)}
        for name in ("train.jsonl", "held-out.jsonl")
    )
    assert train.isdisjoint(held_out)
    assert len(read_jsonl(tmp_path / "out/held-out.jsonl")) == expected_size
    assert by != "date" or max(train) < min(held_out)


def test_split_rejects_unknown_column(dated_manifest, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'room'"):
        probegen.corpus.split(dated_manifest, tmp_path / "out", by="rooms")


def test_audit_detects_shared_speakers_text_and_transcoded_audio(speech, tmp_path):
    rows = read_clip_rows(speech / "manifest.jsonl")
    soundfile.write(tmp_path / "copy.mp3", soundfile.read(rows[0]["audio_filepath"])[0] / 2, 16000)
    held_out_rows = [
        rows[6],
        rows[4] | {"text": rows[1]["text"].upper().replace("40", "FORTY")},
        rows[5] | {"audio_filepath": "copy.mp3"},
    ]
    overlap = probegen.corpus.split(
        write_jsonl(tmp_path / "a.jsonl", rows[:4]),
        against=write_jsonl(tmp_path / "b.jsonl", held_out_rows),
    )
    assert [overlap.get_shared_ids(kind) for kind in ("speaker", "text", "audio")] == [
        {"amber"},
        {"corpus-05"},
        {"corpus-06"},
    ]
