"""Pairwise model comparisons, the ranking and its exports."""

import pytest
from leaderboards import score_leaderboard
from rapidfuzz.distance import Levenshtein
from scripted_outputs import (
    add_private_errors,
    build_flawed_references,
    build_honest_outputs,
    build_sentences,
    get_model_rows,
    mix_references,
    read_prediction_rows,
)
from support import read_csv

import probegen
from probegen.text.tokens import Tokens


def test_paired_test_separates_overlapping_intervals_and_ties_duplicates(tmp_path):
    references = build_sentences(400, lambda i: "")
    # Some speakers are hard for every model.
    good = [" ".join(t.split()[: 3 if i % 40 < 10 else None]) for i, t in enumerate(references)]
    worse = add_private_errors(good, 1, 0.1)
    scores = score_leaderboard(tmp_path, references, {"good": good, "copy": good, "worse": worse})
    rows = get_model_rows(scores)
    pairs = {(row.a, row.b): row for row in scores.comparisons if row.metric == "wer"}
    assert rows["good"].high > rows["worse"].low
    ranks = [(row.model, row.rank) for row in scores.models]
    assert ranks == [("copy", 1), ("good", 1), ("worse", 3)]
    assert (pairs["copy", "good"].difference, pairs["copy", "good"].p) == (0, 1)
    assert pairs["good", "worse"].finding == "supported"
    assert pairs["good", "worse"].difference == pytest.approx(rows["good"].wer - rows["worse"].wer)
    csv_rows = read_csv(tmp_path / "scores/clip-errors.csv")
    error_count = sum(int(row["errors"]) for row in csv_rows if row["model"] == "worse")
    assert error_count == scores.metric("worse", "wer").k
    assert [list(row.values()) for row in csv_rows] == [list(map(str, r)) for r in scores.errors]


def test_difference_confined_to_few_speakers_is_inconclusive(tmp_path):
    references = build_sentences(400, lambda i: "")
    hypotheses = [text[4:] if i % 40 < 3 else text for i, text in enumerate(references)]
    scores = score_leaderboard(tmp_path, references, {"a": references, "b": hypotheses})
    assert {row.finding for row in scores.comparisons} == {"inconclusive"}
    assert [row.rank for row in scores.models] == [1, 1]


def get_undisputed_rates(scores):
    return {row.model: row.undisputed_wer for row in scores.models}


def test_undisputed_wer_excludes_reference_errors_for_any_panel(tmp_path):
    references, spoken = build_flawed_references("of course", "", 120)

    def add_shared_errors(texts):
        return [text.replace("The", "A") if i % 2 else text for i, text in enumerate(texts)]

    outputs = {name: add_private_errors(spoken, seed) for seed, name in enumerate("abcde")}
    outputs |= {name: add_shared_errors(outputs[name]) for name in "ab"}
    outputs["f"] = add_private_errors(references, 9)
    rates = get_undisputed_rates(score_leaderboard(tmp_path, references, outputs, panel=[]))
    for panel in (["a", "b"], ["c", "d", "e"]):
        scores = score_leaderboard(tmp_path, references, outputs, panel=panel)
        assert get_undisputed_rates(scores) == rates
    error_count = sum(not text.endswith("today") for text in outputs["c"])
    assert rates["c"] == pytest.approx(error_count / (120 * 8))
    assert rates["a"] > rates["c"] + 0.04


def test_undisputed_wer_counts_excess_insertions_in_disputed_span(tmp_path):
    references, spoken = build_flawed_references("", "thank you", 20)
    loops = [text.replace("thank you", "la " * 30) for text in spoken]
    outputs = {name: add_private_errors(spoken, seed, 0.7) for seed, name in enumerate("abcd")}
    scores = score_leaderboard(tmp_path, references, outputs | {"loops": loops})
    estimate = scores.metric("loops", "undisputed_wer")
    assert (estimate.k, estimate.n) == (20 * 28, 20 * 8)


def test_reference_alternatives_are_not_disputed(tmp_path):
    (tmp_path / "ref.trn").write_text("the { cat / dog } sat on the red mat (s_1)\n")
    for model, word in zip("abcd", ("dog", "dog", "dog", "elephant"), strict=True):
        (tmp_path / f"{model}.trn").write_text(f"the {word} sat on the red mat (s_1)\n")
    files = sorted(tmp_path.glob("?.trn"))
    scores = probegen.score(files, tmp_path / "o", references=tmp_path / "ref.trn", report=False)
    estimate = scores.metric("d", "undisputed_wer")
    assert (estimate.k, estimate.n) == (1, 7)


def test_ranking_export_escapes_model_names(tmp_path):
    references, name = build_sentences(20, lambda i: ""), "a_b & $5% #1 {x} _[y]_ | <b>"
    outputs = {name: references, "plain": add_private_errors(references, 6)}
    score_leaderboard(tmp_path, references, outputs, report=True)
    markdown = probegen.export(tmp_path / "scores", "markdown", tmp_path / "out").read_text()
    latex = probegen.export(tmp_path / "scores", "latex", tmp_path / "t.tex").read_text()
    assert r"| a_b &amp; \$5% #1 {x} \_\[y\]\_ \| &lt;b&gt; | 0.00" in markdown
    assert r"a\_b \& \$5\% \#1 \{x\} \_{[}y{]}\_ \textbar{} \textless{}b\textgreater{} &" in latex
    assert "clear no model" in markdown and "clear no model" in latex
    assert "| &lt;b&gt;</a></th>" in (tmp_path / "scores/report.html").read_text()
    (tmp_path / "t.tex").write_text("existing content")
    with pytest.raises(probegen.InputError, match="already exists"):
        probegen.export(tmp_path / "scores", "latex", tmp_path / "t.tex")


def test_sentences_state_speaker_count_for_few_speakers(tmp_path):
    references, spoken = build_flawed_references("of course", "", 200)
    outputs = build_honest_outputs(spoken, 3) | {
        "copier": add_private_errors(mix_references(references, spoken, 0.6, 0), 5)
    }
    scores = score_leaderboard(tmp_path, references, outputs, speakers=5)
    assert [row.rank for row in scores.models][:2] == [1, 2]
    assert scores.comparisons[0].sentence.endswith("for these 5 speakers.")
    assert get_model_rows(scores)["copier"].finding == "suspect"
    assert "for these 5 speakers" in get_model_rows(scores)["copier"].sentence


def combine_by_vote(*texts):
    """Return the first of three `texts`, with each edit that both other texts make."""
    tokens, *others = (Tokens(text, "en").keys for text in texts)
    first_edits, second_edits = (
        {
            (op.src_start, op.src_end, tuple(other[op.dest_start : op.dest_end]))
            for op in Levenshtein.opcodes(tokens, other)
            if op.tag != "equal"
        }
        for other in others
    )
    for start, end, words in sorted(first_edits & second_edits, reverse=True):
        tokens = [*tokens[:start], *words, *tokens[end:]]
    return " ".join(tokens)


def test_undisputed_wer_is_invariant_to_duplicates_and_ensembles(data, tmp_path):
    source, names = data / "predictions/librispeech-test-clean", ("azure", "soniox", "whisper-base")
    rows = {name: read_prediction_rows(source / f"{name}.jsonl.gz")[:800] for name in names}
    references = [row["text"] for row in rows["azure"]]
    outputs = {name: [row["pred_text"] for row in rows[name]] for name in names}

    def compute_rates(label, extra_outputs):
        scores = score_leaderboard(tmp_path / label, references, outputs | extra_outputs)
        return get_undisputed_rates(scores)

    expected = compute_rates("baseline", {})
    assert compute_rates("copy", {"copy": outputs["azure"]}) == expected | {
        "copy": expected["azure"]
    }
    ensemble = list(map(combine_by_vote, *outputs.values(), strict=True))
    assert compute_rates("vote", {"vote": ensemble}) == expected | {"vote": None}
