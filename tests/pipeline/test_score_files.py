import csv
import gzip
import json
import subprocess
import sys

import jiwer
import pyarrow
import pytest
from pyarrow import parquet
from rich.cells import cell_len
from support import read_csv, read_jsonl, write_jsonl
from text_scoring import score_texts

import probegen
from probegen import InputError

ROWS = [
    {"id": "a", "text": "we voted, at last", "pred_text": "we boated at last"},
    {"id": "b", "text": "it is a good day", "pred_text": "it is a good day"},
]


def count_word_errors(paths, output_directory, model="m", **options):
    row = probegen.score(paths, output_directory, report=False, **options).metric(model, "wer")
    return row.k, row.n


def test_table_formats_produce_equal_wer(tmp_path):
    lines = "".join(json.dumps(row) + "\n" for row in ROWS)
    contents = {
        "m.jsonl.gz": gzip.compress(lines.encode()),
        "m.json": json.dumps({"results": ROWS}).encode(),
        "m.csv": "\r\n".join(
            [
                "\ufeffRun 7\r\n",
                "ID;Reference;Hypothesis",
                'a;"we voted, at last";we boated at last',
                ";;",
                "b;it is a good day;it is a good day",
                "Total;;2",
            ]
        ).encode(),
        "m.tsv": b'id\tref\thyp\na\t"we voted, at last\twe boated at last\n'
        b"b\tit is a good day\tit is a good day\n",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "m.parquet")
    assert {
        count_word_errors(tmp_path / name, tmp_path / "out") for name in [*contents, "m.parquet"]
    } == {(1, 9)}


def test_kaldi_text_is_scored_against_reference_file(tmp_path):
    (tmp_path / "m").mkdir()
    (tmp_path / "m/text").write_text("u2 it is a good day\nu1 we boated at last\n")
    (tmp_path / "ref.txt").write_text("u1 we voted at last\nu2 it is a good day\n")
    assert count_word_errors(
        tmp_path / "m/text", tmp_path / "out", references=tmp_path / "ref.txt"
    ) == (1, 9)


def test_missing_outputs_count_as_deletions(tmp_path):
    write_jsonl(tmp_path / "in/full.jsonl", ROWS)
    write_jsonl(tmp_path / "in/m.jsonl", ROWS[1:])
    scores = probegen.score(tmp_path / "in", tmp_path / "out", report=False)
    assert scores.metric("m", "coverage").value == 0.5
    assert scores.metric("m", "wer").k == 4
    assert "1 of 2 outputs are missing" in scores.metric("m", "wer").note


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS + ROWS[:1], "duplicate id 'a'"),
        ([ROWS[0] | {"text": "another corpus"}, ROWS[1]], "differ on 1 clip "),
        ([{"id": "a", "text": "we voted", "guess": "x"}], "--hypothesis-column"),
    ],
)
def test_unpairable_files_raise_input_error(tmp_path, rows, message):
    write_jsonl(tmp_path / "in/a.jsonl", ROWS)
    write_jsonl(tmp_path / "in/m.jsonl", rows)
    with pytest.raises(InputError, match=message):
        probegen.score(tmp_path / "in", tmp_path / "out")


def test_reordered_positional_ids_are_paired_by_content(tmp_path):
    for model, rows in {"a": ROWS, "b": ROWS, "m": ROWS[::-1]}.items():
        positional_rows = [
            {"audio_filepath": f"sample_{i}", "text": r["text"], "pred_text": r["pred_text"]}
            for i, r in enumerate(rows)
        ]
        write_jsonl(tmp_path / f"in/MODEL_{model}_DATASET_x_test.jsonl", positional_rows)
    scores = probegen.score(tmp_path / "in", tmp_path / "out", report=False)
    assert scores.metric("m", "wer").k == 1
    assert any("another order" in note for note in scores.notes)


def test_panel_excludes_own_vote_and_ignores_homophones(tmp_path):
    references = ["we voted on the budget today", "a note from Silvia came today"]
    hypotheses = ["we voted on the draft budget today", "a note from Sylvia came today"]
    outputs = {
        "whisper-a": hypotheses,
        "whisper-b": hypotheses,
        "copier": references,
        "outsider": references,
    }
    options = {"panel": ["whisper-a", "whisper-b", "copier"], "family": ["whisper-a,whisper-b"]}
    scores = score_texts(tmp_path, references, outputs, **options)
    assert read_csv(tmp_path / "out/reference-errors.csv") == []
    assert [
        (row["model"], row["verdict"])
        for row in read_jsonl(tmp_path / "out/verdicts.jsonl")
        if row["probe"] != "spelling"
    ] == [("copier", "benchmark")]
    assert "not comparable" in scores.metric("copier", "accept_ref").note
    assert any("one family" in note for note in scores.notes)


def test_edited_review_is_applied_as_corrections(tmp_path):
    references = ["=we voted on the budget", "Madam President, it is legal", "it rose by 5 points"]
    hypotheses = ["we voted on the draft budget", "it is illegal", "it rose by 50 points"]
    outputs = {
        "a": hypotheses,
        "b": hypotheses,
        "m": ["we voted on the budget", "it is legal", "it rose by 15 points"],
    }
    score_texts(tmp_path, references, outputs, panel=["a", "b"])
    review_path = tmp_path / "out/reference-errors.csv"
    rows = read_csv(review_path)
    assert [row["kind"] for row in rows] == [
        "insertion",
        "deletion",
        "substitution",
        "substitution",
    ]
    assert rows[0]["before"].startswith("'=")
    rows[1]["decision"], rows[2]["decision"], rows[3]["faithful"] = "Reject", "confirm", "15"
    with review_path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    edited_content = review_path.read_bytes()
    row = score_texts(tmp_path, references, outputs, corrected=review_path).metric(
        "m", "accept_ref"
    )
    assert (row.k, row.n) == (2, 3)
    assert (
        score_texts(tmp_path, references, outputs, corrected=review_path)
        .metric("a", "accept_ref")
        .value
        is None
    )
    score_texts(tmp_path, references, outputs, panel=["a", "b"])
    assert review_path.read_bytes() == edited_content


def test_switch_rate_distinguishes_fixed_spelling_from_reference_matching(tmp_path):
    references = ["Did any one come?", "Did anyone come?"] * 8 + ["We left to day."] * 9
    scores = score_texts(
        tmp_path,
        references,
        {"matching": references, "fixed": ["Did anyone come?"] * 16 + references[16:]},
    )
    assert scores.metric("matching", "switch_rate:spacing").value == 1
    assert "house style can decide it" in scores.metric("matching", "switch_rate:spacing").note
    assert scores.metric("fixed", "switch_rate:spacing").value == 0
    assert scores.metric("fixed", "spelling_agreement:spacing").k == 17


def test_switch_rate_is_zero_for_fixed_per_word_spelling(tmp_path):
    common, rare = (
        ["Did any one come?", "Did someone come?"],
        ["Did anyone come?", "Did some one come?"],
    )
    scores = score_texts(tmp_path, common * 20 + rare * 3, {"m": common * 23})
    assert scores.metric("m", "switch_rate:spacing").value == 0


def test_concatenated_recording_has_similar_reference_error_count(data, tmp_path):
    files = sorted((data / "predictions/voxpopuli-150").glob("whisper-*.jsonl"))
    rows = {path.stem: [row for row in read_jsonl(path) if row["text"]] for path in files}
    references = [row["text"] for row in rows[files[0].stem]]
    outputs = {name: [row["pred_text"] for row in model_rows] for name, model_rows in rows.items()}
    score_texts(tmp_path / "clips", references, outputs, panel=list(rows))
    joined = {name: [" . ".join(texts)] for name, texts in outputs.items()}
    score_texts(tmp_path / "whole", [" . ".join(references)], joined, panel=list(rows))
    counts = [
        len(read_csv(tmp_path / name / "out/reference-errors.csv")) for name in ("clips", "whole")
    ]
    assert counts[1] == pytest.approx(counts[0], rel=0.15)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"m.jsonl": '{"id": "u1", "text": "a b", "transcription": "c"}'},
            "ambiguous hypothesis column",
        ),
        ({"m.jsonl": '{"id": "u1", "text": "a b", "asr": "c"}'}, "identical to the reference"),
        ({"m.txt": "We voted\nIt rained"}, "may be a word"),
        ({"x/hyp.txt": "u1 a\nu2 c", "y/hyp.txt": "u1 b"}, "rename one"),
    ],
)
def test_ambiguous_files_raise_input_error(tmp_path, files, message):
    (tmp_path / "ref.txt").write_text("u1 a b\nu2 c")
    for name, content in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(content)
    with pytest.raises(InputError, match=message):
        probegen.score(tmp_path / "in", tmp_path / "out", references=tmp_path / "ref.txt")


def test_switch_rate_is_none_for_rare_form(tmp_path):
    references = ["Did any one come?"] * 4 + ["Did anyone come?"] * 8
    row = score_texts(tmp_path, references, {"m": references}).metric("m", "switch_rate:spacing")
    assert row.value is None
    assert "4 spaced" in row.note


def test_switch_rate_pools_corpora(tmp_path):
    for corpus, title in {"books": "MISTER", "parliament": "Mr"}.items():
        rows = [
            {"id": f"u{i}", "text": f"{title} Baker left", "pred_text": f"{title} Baker left"}
            for i in range(6)
        ]
        write_jsonl(tmp_path / corpus / "m.jsonl", rows)
    scores = probegen.score(
        [tmp_path / "books", tmp_path / "parliament"], tmp_path / "out", report=False
    )
    assert scores.metric("m", "switch_rate:title").value == 1


def test_optional_spelling_groups_and_custom_families_are_scored(tmp_path):
    (tmp_path / "custom.yaml").write_text("brand:\n  - {old: nite, new: night}\n")
    reference, output = (
        "Mr. Stephen has a well-known nite bus for 5% less",
        "Mr Steven has a well known night bus for 5 percent less",
    )
    score_texts(
        tmp_path,
        [reference],
        {"m": [output]},
        spelling_groups=["name", "full-stop"],
        spelling_families=tmp_path / "custom.yaml",
    )
    verdicts = {row["kind"]: row["verdict"] for row in read_jsonl(tmp_path / "out/verdicts.jsonl")}
    assert verdicts == dict.fromkeys(
        ["full-stop", "name", "hyphen", "brand", "symbol"], "faithful"
    ) | dict.fromkeys(["title", "number"], "benchmark")


def test_critical_errors_are_counted_by_category_and_breakdown_column(tmp_path):
    rows = [
        {
            "id": "a",
            "text": "do not give 20 mg of warfarin on Monday",
            "pred_text": "do give 30 ml of wharf on Sunday",
            "Accent": "x",
        },
        {"id": "b", "text": "give 20 mg", "pred_text": "give twenty milligrams", "Accent": "y"},
    ]
    scores = probegen.score(
        write_jsonl(tmp_path / "m.jsonl", rows),
        tmp_path / "out",
        terms=["Warfarin"],
        by=["accent"],
        report=False,
    )
    counts = {
        row.metric.removeprefix("errors:"): (row.k, row.n)
        for row in scores.metrics
        if row.metric.startswith("errors:")
    }
    assert counts == {
        "negations": (1, 1),
        "numbers": (1, 2),
        "units": (1, 2),
        "terms": (1, 1),
        "dates": (1, 1),
    }
    assert {
        row["group"]: row["k"]
        for row in read_csv(tmp_path / "out/breakdown.csv")
        if row["metric"] == "wer"
    } == {"x": "5", "y": "0"}


def test_chinese_alignment_uses_cell_width_and_wer_requires_tokenizer(tmp_path):
    path = write_jsonl(
        tmp_path / "m.jsonl",
        [{"id": "a", "text": "请确认wifi方案。", "pred_text": "请确认wifi新的方案"}],
    )
    assert "wer" not in {row.metric for row in probegen.score(path, tmp_path / "out").metrics}
    alignment = (tmp_path / "out/alignments/m.txt").read_text()
    _, reference, hypothesis, operations = alignment.strip().splitlines()
    assert cell_len(reference) == cell_len(hypothesis)
    assert operations.index("I") == cell_len(hypothesis[: hypothesis.index("新")])
    assert count_word_errors(path, tmp_path / "out", tokenizer="jieba") == (2, 4)


def test_scoring_files_does_not_import_torch(tmp_path):
    path = write_jsonl(tmp_path / "m.jsonl", ROWS)
    code = (
        f"import probegen, sys; probegen.score({str(path)!r}, {str(tmp_path / 'out')!r}); "
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_whisper_normalizer_matches_transformers(data, tmp_path):
    from transformers import WhisperTokenizer

    normalize = WhisperTokenizer.from_pretrained("openai/whisper-tiny").normalize
    rows = read_jsonl(data / "predictions/voxpopuli-150/whisper-tiny.en.jsonl")
    rows = [row for row in rows if normalize(row["text"])]  # empty references are reported apart
    rows.append(
        {
            "audio_filepath": "x",
            "text": "the cause is kinda good",
            "pred_text": "the because is kind of good",
        }
    )
    expected = jiwer.wer(
        *([normalize(row[name]) for row in rows] for name in ("text", "pred_text"))
    )
    k, n = count_word_errors(
        write_jsonl(tmp_path / "m.jsonl", rows), tmp_path / "out", normalizer="whisper"
    )
    assert k / n == pytest.approx(expected)


def test_canary_models_have_highest_accept_ref_on_voxpopuli(data, tmp_path):
    scores = probegen.score(
        data / "predictions/voxpopuli-leaderboard",
        tmp_path,
        panel=["voxtral", "whisper-large-v3", "avalon"],
        report=False,
    )
    rates = [row for row in scores.metrics if row.metric == "accept_ref"]
    assert min(r.low for r in rates if "canary" in r.model) > 3 * max(
        r.high for r in rates if "canary" not in r.model
    )
    assert {row.value for row in scores.metrics if row.metric.startswith("switch_rate")} == {None}


def test_high_error_rate_explains_accept_ref(data, tmp_path):
    scores = probegen.score(
        data / "predictions/voxpopuli-150",
        tmp_path,
        panel=["base.en", "whisper-small", "distil"],
        report=False,
    )
    assert "errors elsewhere explain" in scores.metric("wav2vec2-base-960h", "accept_ref").note
