"""Tests for scoring standard ASR file formats and files saved by spreadsheets."""

import csv
import gzip
import json

import pytest
from support import read_csv, write_jsonl
from text_scoring import score_texts

import probegen
from probegen import InputError

TEXTS = {"u1": "we voted on the budget", "u2": "it is a good day"}
KALDI_TEXT = "".join(f"{key} {text}\n" for key, text in TEXTS.items())
STM = """\
;; LABEL "O" "Overall"
call A ann 0.0 2.0 <o,f0,female> we voted on the budget
call A gap 2.0 3.0 ignore_time_segment_in_scoring
call A bob 3.0 6.0 <o,f0,male> it is (%hesitation) a { good / fine } day
"""


def score_files(directory, files, references=None, **options):
    for name, content in files.items():
        path = directory / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else content.encode()
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    references = references and directory / "in" / references
    return probegen.score(
        directory / "in", directory / "out", references=references, report=False, **options
    )


def get_error_counts(scores, model="m"):
    estimate = scores.metric(model, "wer")
    return estimate.k, estimate.n


def format_ctm(*phrases, channel="A"):
    return "".join(
        f"call {channel} {start + 0.3 * index:.2f} 0.25 {word} 0.9\n"
        for start, text in phrases
        for index, word in enumerate(text.split())
    )


def format_cues(separator):
    return (
        f"1\n00:00:00{separator}000 --> 00:00:01{separator}000\n<i>we voted</i>\n\n"
        f"2\n00:00:01{separator}000 --> 00:00:02{separator}000\non the\nbudget\n"
    )


@pytest.mark.parametrize(
    "files",
    [
        {"m.trn.gz": "we voted on the budget (u1)\nit is a good day (u2)\n"},
        {"m.trn": ";; a comment\nwe voted on the budget (u1)\nit is a good day (u2 -1234)\n"},
        {"m.txt": "u1\twe voted on the budget\t0.93\nu2\tit is a good day\t1\n"},
        {"m.txt": "u1 we voted on the budget 0.93\nu2 it is a good day 0.5\n"},
        {"m.tsv": "u1\t0.93\twe voted on the budget\nu2\t0.5\tit is a good day\n"},
        {"m.csv": 'u1,"we voted, on the budget",0.93\nu2,it is a good day,0.5\n'},
        {
            "m.ctm": "".join(
                format_ctm((0, text)).replace("call", key) for key, text in TEXTS.items()
            )
        },
        {f"m/{key}.txt": text for key, text in TEXTS.items()},
        {
            "m/u1.srt": format_cues(","),
            "m/u2.json": json.dumps({"segments": [{"text": TEXTS["u2"]}]}),
        },
        {"m/u1.vtt": "WEBVTT\n\nNOTE by hand\n\n" + format_cues("."), "m/u2.txt": TEXTS["u2"]},
        {
            f"m/{key}.{suffix}": content
            for key, text in TEXTS.items()
            for suffix, content in {
                "json": json.dumps({"text": f" {text}", "segments": [{"id": 0, "text": text}]}),
                "tsv": f"start\tend\ttext\n0\t900\t{text}\n",
            }.items()
        },
    ],
    ids=" ".join,
)
def test_exact_hypotheses_have_zero_errors_in_every_format(tmp_path, files):
    assert get_error_counts(score_files(tmp_path, files | {"ref.txt": KALDI_TEXT}, "ref.txt")) == (
        0,
        10,
    )


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("it is okay to go to new york", (0, 8)),
        ("it is all right to go", (0, 6)),
        ("it is uh all right to to go to new york", (0, 10)),
        ("it is %hesitation okay to go", (0, 7)),
        ("it is wrong to go", (1, 5)),
    ],
)
def test_reference_alternatives_are_selected_per_model(tmp_path, output, expected):
    reference = "it is (%hesitation) { okay / all right } (to) to go { to new york / @ } (u1)\n"
    files = {"ref.trn": reference, "m.txt": f"u1 {output}", "other.txt": "u1 it is okay to go"}
    scores = score_files(tmp_path, files, "ref.trn")
    assert (get_error_counts(scores), get_error_counts(scores, "other")) == (expected, (0, 5))


def test_reference_alternatives_are_not_probe_targets(tmp_path):
    hypothesis = "u1 well mister baker said it was fine for the whole draft budget"
    files = {
        "ref.trn": "(well) { mr / mister } baker said it was { good / fine } for the whole "
        "budget (u1)",
        **{f"{name}.txt": hypothesis for name in "ab"},
    }
    scores = score_files(tmp_path, files, "ref.trn", panel=["a", "b"])
    assert [row["faithful"] for row in read_csv(tmp_path / "out/reference-errors.csv")] == ["draft"]
    assert get_error_counts(scores, "a") == (1, 11)
    assert scores.metric("a", "undisputed_error_rate").k == 0
    assert not [row for row in scores.metrics if "title" in row.metric]


def test_ctm_words_are_assigned_to_stm_segments_by_time(tmp_path):
    files = {
        "ref.stm": STM,
        "m.ctm": format_ctm(
            (0, TEXTS["u1"]), (2.2, "noise"), (3.1, "it is a fine day"), channel="1"
        ),
        "late.ctm": format_ctm((0, "we voted on the"), (3.1, "budget it is a good day")),
        "segments.stm": STM.replace("{ good / fine }", "good"),
    }
    scores = score_files(tmp_path, files, "ref.stm", by=["speaker"])
    assert [get_error_counts(scores, model) for model in ("m", "late", "segments")] == [
        (0, 10),
        (2, 10),
        (0, 10),
    ]
    assert {row["group"] for row in read_csv(tmp_path / "out/breakdown.csv")} == {"ann", "bob"}


def test_recording_level_hypothesis_is_paired_with_joined_segments(tmp_path):
    files = {
        "m.txt": "call_1 " + " ".join(TEXTS.values()),
        "ref.stm": STM.replace("call", "call_1"),
    }
    with pytest.raises(InputError, match="line 3 excludes a segment"):
        score_files(tmp_path, files, "ref.stm")
    files["ref.stm"] = "".join(
        line for line in files["ref.stm"].splitlines(True) if "gap" not in line
    )
    assert get_error_counts(score_files(tmp_path, files, "ref.stm")) == (0, 10)


def test_chunks_with_repeated_reference_are_joined(tmp_path):
    words = " ".join(TEXTS.values()).split()
    for model, size in {"m": 3, "other": 4}.items():
        rows = [
            {
                "audio_filepath": f"sample_{call}{start}",
                "text": " ".join(words),
                "pred_text": " ".join(words[start : start + size]),
                "parent_id": f"call{call}",
                "chunk_index": start // size,
            }
            for call in (1, 2)
            for start in range(0, 10, size)
        ]
        write_jsonl(tmp_path / f"in/MODEL_{model}_DATASET_earnings22.jsonl", rows[::-1])
    scores = score_files(tmp_path, {})
    assert get_error_counts(scores) == get_error_counts(scores, "other") == (0, 20)


def test_workbook_is_read_and_unsupported_file_is_reported(tmp_path):
    workbook = pytest.importorskip("openpyxl").Workbook()
    for row in (
        ["Run 7"],
        [],
        ["ID", "Reference", "Hypothesis"],
        [1, "it was 5", "it was"],
        [2, 7, 7],
    ):
        workbook.active.append(row)
    (tmp_path / "in").mkdir()
    workbook.save(tmp_path / "in/m.xlsx")
    scores = score_files(tmp_path, {"other.docx": "x"})
    assert get_error_counts(scores) == (1, 4)
    assert any("other.docx" in note for note in scores.notes)


def test_clips_with_summary_row_ids_are_scored(tmp_path):
    rows = "id,text,pred_text\naverage,12,12\nmean,7,8\nu1,go,go\nsum,3,3\n"
    assert get_error_counts(score_files(tmp_path, {"m.csv": rows})) == (1, 4)


def test_unbalanced_quotes_do_not_merge_rows(tmp_path):
    rows = 'id\tref\thyp\na\t"one day\tone day\nb\tit rained\tit rained\nc\tall night"\tall night\n'
    scores = score_files(tmp_path, {"m.tsv": rows + 'd\t"a cell of\ntwo lines"\n'})
    assert (scores.metric("m", "coverage").n, get_error_counts(scores)) == (4, (5, 11))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"m.csv": 'id,ref,hyp\nu1,"we,we\nu2,it",it\n'}, "line 2: a quotation mark opens"),
        ({"m.tsv": "u1\twe voted\twe boated\nu2\tit is\tit was\n"}, "2 of its columns"),
        ({"m.json": '{"u1": "we", "u2": "it", "u1": "voted"}'}, "duplicate id or key 'u1'"),
        ({"m.txt": KALDI_TEXT.encode("utf-16-le")}, "not UTF-8"),
        ({"m.trn": "we { voted (u1)\n"}, "line 1: unclosed brace"),
        ({"m/u1.srt": format_cues(",").replace("00:00:02,000", "2 s")}, "only 1 of its 2 cues"),
    ],
)
def test_ambiguous_file_raises_input_error(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        score_files(tmp_path, files | {"ref.txt": KALDI_TEXT}, "ref.txt")


def test_data_row_is_not_detected_as_header(tmp_path):
    files = {"m.csv": "u1,we voted\nu2,text\nu3,it is\n", "r.txt": "u1 we voted\nu2 text\nu3 it is"}
    assert get_error_counts(score_files(tmp_path, files, "r.txt")) == (0, 5)


def build_leaderboard_rows(count, name="clip-{}.wav", transform=lambda text: text):
    texts = [f"the house voted on motion {n} of the {n + 3} before it" for n in range(count)]
    return [
        {"audio_filepath": name.format(index), "duration": 2 + index / 7}
        | {"text": transform(text), "pred_text": text}
        for index, text in enumerate(texts)
    ]


def test_positional_ids_are_paired_with_named_ids(tmp_path):
    write_jsonl(tmp_path / "in/m.jsonl", build_leaderboard_rows(6, "sample_{}")[::-1])
    write_jsonl(tmp_path / "in/named.jsonl", build_leaderboard_rows(6, "talk-{}.wav"))
    scores = score_files(tmp_path, {})
    assert get_error_counts(scores) == get_error_counts(scores, "named") == (0, 66)


@pytest.mark.parametrize("name", ["sample_{}", "talk-{}"])
def test_cleaned_subset_is_deduplicated(tmp_path, name):
    subset = build_leaderboard_rows(4, name, lambda text: f"thank you {text}")
    write_jsonl(tmp_path / "in/MODEL_m_DATASET_vox.jsonl", build_leaderboard_rows(6, "talk-{}.wav"))
    write_jsonl(tmp_path / "in/MODEL_m_DATASET_vox_cleaned.jsonl", subset)
    scores = score_files(tmp_path, {})
    assert get_error_counts(scores) == (0, 66)
    assert any("4 of the 4 clips of vox_cleaned" in note for note in scores.notes)


def test_speaker_name_variants_form_one_cluster(tmp_path):
    def compute_interval(names):
        rows = [
            {"id": f"u{n}", "speaker": name, "text": "a b c", "pred_text": "a b c"[: 1 + n % 5]}
            for n, name in enumerate(names * 3)
        ]
        write_jsonl(tmp_path / "in/m.jsonl", rows)
        estimate = score_files(tmp_path, {}).metric("m", "wer")
        return estimate.value, estimate.low, estimate.high

    assert compute_interval(["Anna", "anna", "Anna.", "Bob"]) == compute_interval(
        ["Anna"] * 3 + ["Bob"]
    )


def score_review(tmp_path, conversions, columns=slice(None)):
    """Return k and n of `accept_ref` after applying `conversions` to the review file's cells."""
    pairs = {
        "098": ("we meet on tuesday in the hall", "we meet on 5 March in the hall"),
        "u2": ("add the cup of milk to it", "add 1/2 cup of milk to it"),
        "u3": ("they left 1/2 of it there", "they left most of it there"),
        "u4": ("room ten is free again today", "room 007 is free again today"),
    }
    for model in "abm":
        rows = [
            {
                "id": key,
                "text": text,
                "pred_text": text if model == "m" and key > "u2" else hypothesis,
            }
            for key, (text, hypothesis) in pairs.items()
        ]
        write_jsonl(tmp_path / f"in/{model}.jsonl", rows)
    score_files(tmp_path, {}, panel=["a", "b"])
    with (tmp_path / "out/reference-errors.csv").open(encoding="utf-8-sig") as file:
        rows = [[conversions.get(cell, cell) for cell in row[columns]] for row in csv.reader(file)]
    with (tmp_path / "review.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    scores = score_files(tmp_path, {}, corrected=tmp_path / "review.csv")
    estimate = scores.metric("m", "accept_ref")
    return estimate.k, estimate.n


def test_review_values_are_restored_after_spreadsheet_conversion(tmp_path):
    conversions = {"5 March": "05-Mar", "1/2": "02-Jan", "098": "98", "007": "7"}
    assert score_review(tmp_path, conversions) == score_review(tmp_path, {}) == (2, 4)


@pytest.mark.parametrize(("cell", "columns"), [("06-Mar", slice(None)), ("05-Mar", slice(11))])
def test_unrecoverable_date_conversion_raises_input_error(tmp_path, cell, columns):
    with pytest.raises(InputError, match=f"line 2: a spreadsheet .* '{cell}'"):
        score_review(tmp_path, {"5 March": cell}, columns)


def test_truncated_output_is_unscored_and_counted(tmp_path):
    rows = [
        {"id": key, "text": "we thank Mr Baker today", "pred_text": "we thank Mr Baker"}
        | {"truncated": key == "u1"}
        for key in TEXTS
    ]
    write_jsonl(tmp_path / "in/m.jsonl", rows)
    scores = score_files(tmp_path, {})
    assert scores.metric("m", "unscored").value == scores.metric("m", "truncated").value == 0.5
    assert "token limit" in scores.metric("m", "wer").note


def test_score_results_in_input_directory_are_not_read_as_predictions(tmp_path):
    expected = score_texts(tmp_path, ["we voted"], {"m": ["we boated"]}).metrics
    (input_directory,) = (path for path in tmp_path.iterdir() if path.name != "out")
    for output_directory in (input_directory / "earlier", input_directory, input_directory):
        assert probegen.score(input_directory, output_directory, report=False).metrics == expected
