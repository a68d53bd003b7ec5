"""The finding for each model, computed from prediction files."""

import csv
import json
import random
import re

import pytest
from leaderboards import get_accused, score_leaderboard, simulate_leaderboard
from scripted_outputs import (
    WORDS,
    add_private_errors,
    build_flawed_references,
    build_honest_outputs,
    build_sentences,
    get_model_rows,
    mix_references,
    read_prediction_rows,
)
from support import read_csv, run_cli, write_jsonl

import probegen
from probegen.core.transcript import Span
from probegen.probes.reference_error.probe import build_corrected_transcript
from probegen.text.audibility import grade_reference_error
from probegen.text.reference_errors import ReferenceEdit


@pytest.mark.parametrize(
    ("markup", "language", "expected_grade"),
    [
        ("the [bolls|bowls] were full", "en", "near"),
        ("young [Dedalus|Daedalus] came", "en", "near"),
        ("[|Thank you] Mr President", "en", "plain"),
        ("we must [put pressure on|urge] them", "en", "plain"),
        ("about [forty|seventy] boats", "en", "plain"),
        ("[|Furthermore,] we must act", "en", "edge"),
        ("we must act [immediately|].", "en", "edge"),
        ("we must [immediately|] act", "en", "plain"),
        ("we thank [Featherstonehaugh|Fanshaw] today", "en", "style"),
        ("a wider guidance [guidance|] range", "en", "style"),
        ("it was [|you know, kind of] large", "en", "style"),
        ("no <[crosstalk|]> listen", "en", "style"),
        ("at least 25 [|percent] of it", "en", "style"),
        ("im Jahr [v. Chr|vor Christus] erbaut", "de", "style"),
        ("wir [|danken Ihnen] heute", "de", "plain"),
        ("es war [Meier|Mayr] selbst", "de", "near"),
        ("около [30|тридцати] лет", "ru", "near"),
        ("这是[|非常重要]的事", "zh", "plain"),
        ("这[并|並]不是", "zh", "near"),
        ("それは[素晴らしい所|すばらしいところ]です", "ja", "near"),
        ("それは[|ありがとうございます]です", "ja", "plain"),
        ("ni [habari|karibu sana] leo", "xx", "plain"),
    ],
)
def test_reference_error_grade_reflects_audibility(markup, language, expected_grade):
    prefix, error_text, correction, suffix = re.split(r"[\[|\]]", markup)
    edit = ReferenceEdit(Span(len(prefix), len(prefix + error_text)), correction)
    transcript = build_corrected_transcript(prefix + error_text + suffix, language, [edit])
    assert grade_reference_error(transcript, transcript.targets[0]).name == expected_grade


def test_copying_model_is_detected_without_panel_and_ranking_is_printed_first(tmp_path):
    references, spoken = build_flawed_references("of course", "")
    scores = score_leaderboard(
        tmp_path, references, build_honest_outputs(spoken) | {"copier": references}
    )
    copier, honest = (get_model_rows(scores)[name] for name in ("copier", "honest0"))
    assert get_accused(scores) == {"copier"}
    assert (copier.finding, copier.evidence, copier.rank) == ("suspect", "reference-error", 1)
    assert "80 of 80 plain candidate reference errors" in copier.sentence
    assert honest.finding == "no evidence"
    assert "0 of 80 plain candidate reference errors (0%; peers 0%; minimum" in honest.sentence
    assert "not ruled out" in honest.sentence
    row = next(r for r in read_csv(tmp_path / "scores/evidence.csv") if r["model"] == "copier")
    assert (row["test"], row["k"], row["n"], row["bound"]) == ("reference-error", "80", "80", "0.1")
    assert len(json.loads((tmp_path / "scores/run.json").read_text())["thresholds"]) <= 12
    estimate = scores.metric("copier", "accept_ref:plain")
    assert (estimate.k, estimate.n) == (80, 80)
    assert not any("not comparable" in row.note for row in scores.metrics)
    assert list(read_csv(tmp_path / "scores/models.csv")[0])[:10] == (
        "model rank wer low high undisputed_wer finding evidence p sentence".split()
    )
    arguments = ["score", tmp_path / "predictions", "--out", tmp_path / "o", "--no-report"]
    summary, details = run_cli(*arguments).stdout, run_cli(*arguments, "--details").stdout
    assert summary.startswith("Rank") and "suspect" in summary.splitlines()[2]
    assert "Error rates" not in summary and "Error rates" in details


def test_shared_peer_confusions_do_not_flag_accurate_model(tmp_path):
    references, confused_texts = build_flawed_references("bolls", "bowls")
    for panel in ([], ["honest0", "honest1"]):
        scores = score_leaderboard(
            tmp_path,
            references,
            build_honest_outputs(confused_texts) | {"best": references},
            panel=panel,
        )
        assert scores.metric("best", "accept_ref").value == 1
        assert get_model_rows(scores)["best"].finding == "untested"


@pytest.mark.parametrize("names", ["whisper-a whisper-b whisper-c whisper-d", "a b c d"])
def test_errors_shared_within_family_do_not_flag_other_models(tmp_path, names):
    references, shortened = build_flawed_references("of course", "")
    family = {
        name: add_private_errors(shortened, 10 + i, 0.03) for i, name in enumerate(names.split())
    }
    for panel in ([], names.split()[:3]):
        scores = score_leaderboard(
            tmp_path, references, build_honest_outputs(references, 2) | family, panel=panel
        )
        assert not get_accused(scores)
        assert any(" + ".join(family) in note for note in scores.notes)


@pytest.mark.parametrize(("share", "seeds"), [(0.4, [0, 1, 2, 3]), (0.4, [0, 0])])
def test_multiple_copying_models_are_detected(tmp_path, share, seeds):
    references, spoken = build_flawed_references("of course", "", 160)
    copiers = {
        f"c{i}": add_private_errors(mix_references(references, spoken, share, seed), 10 + i)
        for i, seed in enumerate(seeds)
    }
    scores = score_leaderboard(tmp_path, references, build_honest_outputs(spoken, 3) | copiers)
    assert get_accused(scores) == set(copiers)


def test_copying_model_is_detected_despite_invalid_and_empty_outputs(tmp_path):
    references, spoken = build_flawed_references("of course", "")
    outputs = build_honest_outputs(spoken, 2) | {
        "copier": references,
        "broken": ["Internal error"] * 80,
        "empty": [""] * 80,
    }
    scores = score_leaderboard(tmp_path, references, outputs)
    assert get_accused(scores) == {"copier"}


def test_reference_error_count_below_minimum_is_untested(tmp_path):
    references, spoken = build_flawed_references("of course", "", 6)
    outputs = build_honest_outputs(spoken) | {"m": references}
    row = get_model_rows(score_leaderboard(tmp_path, references, outputs))["m"]
    assert row.finding == "untested" and "6 plain reference errors" in row.sentence


def test_systematic_prefix_deletion_is_not_flagged(tmp_path):
    spoken = [f"Madam president, {text}" for text in build_sentences(240, lambda i: "")]
    references = [text[17:] if i % 3 == 0 else text for i, text in enumerate(spoken)]
    trimmed = mix_references([text[17:] for text in spoken], spoken, 0.4, 0)
    copied = mix_references(references, spoken, 0.4, 1)
    scores = score_leaderboard(
        tmp_path, references, build_honest_outputs(spoken) | {"trims": trimmed, "copies": copied}
    )
    assert scores.metric("trims", "accept_ref").value > 0.3
    assert get_accused(scores) == {"copies"}


def list_accept_ref_counts(scores):
    return [(row.k, row.n) for row in scores.metrics if row.metric == "accept_ref"]


def test_review_file_confirms_candidates_and_preserves_not_for(tmp_path):
    references, spoken = build_flawed_references("of course", "")
    copied = add_private_errors(mix_references(references, spoken, 0.6, 0), 5)
    outputs = build_honest_outputs(spoken, 2) | {"copier": copied}
    initial = score_leaderboard(tmp_path, references, outputs)
    review_path = tmp_path / "scores/reference-errors.csv"
    rows = read_csv(review_path)
    expected = {("plain", ""), ("plain", "honest0 + honest1")}
    assert {(row["grade"], row["not_for"]) for row in rows} == expected
    unreviewed = score_leaderboard(tmp_path, references, outputs, corrected=review_path)
    assert list_accept_ref_counts(unreviewed) == list_accept_ref_counts(initial)
    assert "candidate" in get_model_rows(unreviewed)["copier"].sentence
    with review_path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"decision": "confirm"} for row in rows)
    reviewed = score_leaderboard(tmp_path, references, outputs, corrected=review_path)
    copier = get_model_rows(reviewed)["copier"]
    assert copier.finding == "suspect" and "candidate" not in copier.sentence


def test_single_model_is_tested_only_with_corrected_transcript(tmp_path):
    references, spoken = build_flawed_references("of course", "")
    rows = [{"id": f"c{i}", "text": text} for i, text in enumerate(spoken)]
    corrected = write_jsonl(tmp_path / "corrected.jsonl", rows)
    [row] = score_leaderboard(tmp_path, references, {"m": references}).models
    assert (row.finding, row.p) == ("untested", None) and "three families" in row.sentence
    scores = score_leaderboard(tmp_path, references, {"m": references}, corrected=corrected)
    assert get_accused(scores) == {"m"}


def test_spelling_detector_flags_memorized_forms_but_not_house_style(tmp_path):
    def get_style_form(index):
        return "two" if index % 2 else "2"

    def get_reference_form(index):
        return get_style_form(index + 1 if index % 7 == 0 else index)

    references = build_sentences(420, get_reference_form)
    scores = score_leaderboard(tmp_path / "single", references, {"m": references})
    assert not get_accused(scores)
    assert "house style" in scores.metric("m", "switch_rate:number").note
    outputs = build_honest_outputs(build_sentences(420, get_style_form), 8)
    scores = score_leaderboard(tmp_path, references, outputs | {"memorizer": references})
    assert scores.metric("honest0", "switch_rate:number").value > 0.8
    assert scores.metric("honest0", "switch_rate:number").note.startswith("no more than")
    assert scores.metric("memorizer", "switch_rate:number").note.startswith("above")
    assert get_accused(scores) == {"memorizer"}
    assert get_model_rows(scores)["memorizer"].evidence == "spelling"


def test_title_spellings_are_tested_without_peers(tmp_path):
    references = build_sentences(80, lambda i: "Mr Baker" if i % 3 else "Mister Baker")
    outputs = {"memorizer": references, "constant": build_sentences(80, lambda i: "Mr Baker")}
    assert get_accused(score_leaderboard(tmp_path, references, outputs)) == {"memorizer"}


@pytest.mark.slow
def test_simulated_leaderboards_flag_only_copying_model(tmp_path):
    for seed in range(5):
        assert not get_accused(score_leaderboard(tmp_path / str(seed), *simulate_leaderboard(seed)))
    scores = score_leaderboard(tmp_path, *simulate_leaderboard(0, copying=[0.4]))
    assert get_accused(scores) == {"m00"}


def add_copier_file(source, model, share, directory):
    """Return the files in `source`, and a copy of `model` with `share` of the references."""
    generator, rows = random.Random(0), read_prediction_rows(source / f"{model}.jsonl.gz")
    rows = [row | {"pred_text": row["text"]} if generator.random() < share else row for row in rows]
    return [*source.glob("*.gz"), write_jsonl(directory / "copy.jsonl", rows)]


def test_voxpopuli_flags_only_canary_models(data, tmp_path):
    scores = probegen.score(data / "predictions/voxpopuli-leaderboard", tmp_path, report=False)
    assert get_accused(scores) == {"nvidia-canary-1b", "nvidia-canary-1b-flash"}
    assert min(scores.models, key=lambda row: row.undisputed_wer).model not in get_accused(scores)


@pytest.mark.slow
def test_earnings22_flags_only_phi_and_granite(data, tmp_path):
    scores = probegen.score(
        data / "predictions/earnings22-corrected/models", tmp_path, report=False
    )
    assert get_accused(scores) == {"phi4", "granite"}


def test_librispeech_flags_only_injected_copying_model(data, tmp_path):
    files = add_copier_file(
        data / "predictions/librispeech-test-clean", "whisper-medium", 0.5, tmp_path
    )
    scores = probegen.score(files, tmp_path / "out", report=False)
    assert get_accused(scores) == {"copy"}
    a, b = (
        get_model_rows(scores)[name] for name in ("assemblyai-universal", "parakeet-tdt-0.6b-v2")
    )
    key = (a.model, b.model, "original", "wer")
    [pair] = [row for row in scores.comparisons if (row.a, row.b, row.condition, row.metric) == key]
    assert a.high > b.low and pair.finding == "supported" and a.rank < b.rank


def test_noisy_copies_form_one_family_and_cause_no_false_positive(data, tmp_path):
    source = data / "predictions/librispeech-test-clean"
    files = [source / "assemblyai-universal.jsonl.gz"]
    for seed in range(3):
        generator = random.Random(seed)
        rows = read_prediction_rows(source / "whisper-tiny.jsonl.gz")
        for row in rows:
            words = row["pred_text"].split()
            words = [generator.choice(WORDS) if generator.random() < 0.03 else w for w in words]
            row["pred_text"] = " ".join(words)
        files.append(write_jsonl(tmp_path / f"m{seed}.jsonl", rows))
    scores = probegen.score(files, tmp_path / "out", report=False)
    assert any("one family: m0 + m1 + m2." in note for note in scores.notes)
    assert not get_accused(scores)


@pytest.mark.parametrize("language", ["fr", "ja", "th"])
def test_fleurs_flags_only_injected_copying_model(data, tmp_path, language):
    files = add_copier_file(data / "predictions/fleurs" / language, "deepgram", 1, tmp_path)
    scores = probegen.score(files, tmp_path / "out", language=language, report=False)
    assert get_accused(scores) == {"copy"}


@pytest.mark.parametrize(
    ("reference", "hypothesis"), [("triple a", "aaa"), ("212.25", "2 12.25"), ("double l", "L L")]
)
def test_dictated_characters_are_not_reference_errors(tmp_path, reference, hypothesis):
    references, outputs = build_flawed_references(reference, hypothesis, 20)
    score_leaderboard(tmp_path, references, build_honest_outputs(outputs))
    assert read_csv(tmp_path / "scores/reference-errors.csv") == []


def test_clip_boundary_errors_cause_no_false_positive_on_earnings22(data, tmp_path):
    scores = probegen.score(data / "predictions/earnings22-leaderboard", tmp_path, report=False)
    assert {row.finding for row in scores.models} == {"no evidence"}
    assert sum(row["grade"] == "edge" for row in read_csv(tmp_path / "reference-errors.csv")) > 100


def test_deleting_one_word_first_sentence_is_not_flagged(data, tmp_path):
    source = data / "predictions/earnings22-vendors"
    rows = [
        row | {"pred_text": re.sub(r"^\w+[.?!]\s+", "", row["pred_text"])}
        for row in read_prediction_rows(source / "azure.jsonl.gz")
    ]
    names = ("google-chirp", "parakeet-v2", "soniox", "speechmatics-enhanced")
    files = [source / f"{name}.jsonl.gz" for name in names]
    files.append(write_jsonl(tmp_path / "azure.jsonl", rows))
    scores = probegen.score(files, tmp_path / "out", report=False)
    assert {row.finding for row in scores.models} == {"no evidence"}
    assert any("5 of 5 models: the references were already" in note for note in scores.notes)


def test_verbatim_transcription_is_not_flagged(tmp_path):
    """Only the verbatim model retains "of course", but it corrects the omissions like its peers."""
    references = build_sentences(120, lambda i: "of course" if i % 2 else "")
    clean = build_sentences(120, lambda i: "" if i % 2 else "last summer")
    verbatim = build_sentences(120, lambda i: "of course" if i % 2 else "last summer")
    copier = mix_references(references, clean, 0.5, 0)
    outputs = build_honest_outputs(clean, 5) | {
        "verbatim": add_private_errors(verbatim, 7),
        "copier": add_private_errors(copier, 8),
    }
    scores = score_leaderboard(tmp_path, references, outputs)
    assert scores.metric("verbatim", "accept_ref:plain").value == 0.5
    assert get_accused(scores) == {"copier"}


def test_declared_family_has_one_vote(tmp_path):
    references, spoken = build_flawed_references("of course", "")
    outputs = build_honest_outputs(spoken, 2) | {"third": add_private_errors(references, 5)}
    assert get_accused(score_leaderboard(tmp_path, references, outputs)) == {"third"}
    result = run_cli(
        "score", tmp_path / "predictions", "--out", tmp_path / "o", "--family", "honest0,honest1"
    )
    assert "one family: honest0 + honest1" in result.stdout
    assert "suspect" not in {row["finding"] for row in read_csv(tmp_path / "o/models.csv")}
    with pytest.raises(probegen.InputError, match="family member 'nobody'"):
        score_leaderboard(tmp_path, references, outputs, family=["honest0,nobody"])
