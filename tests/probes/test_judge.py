import re
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import read_cases, read_csv, read_jsonl
from text_scoring import score_texts

import probegen
from probegen.core.transcript import AnnotatedTranscript, Span
from probegen.probes import MaskedName, MaskedNumber
from probegen.scoring.error_scorer import ErrorScorer, ErrorScorerConfig
from probegen.scoring.key_errors import KeywordClassifier
from probegen.scoring.normalizers import select_normalizers
from probegen.scoring.settings import ScoringSettings
from probegen.text.layout import AlignedOutput, ReferenceLayout


def get_case_id(case):
    return case["kind"]


def build_masked_layout(reference, probe=MaskedNumber, **donors):
    before, masked_text, after = re.split(r"\[\[|\]\]", reference)
    transcript = AnnotatedTranscript.from_reference(before + masked_text + after)
    target = probe().target(transcript.transcript, (len(before), len(before + masked_text)))
    return ReferenceLayout(
        replace(transcript, targets=(target,), focus=target, silenced=target.span, **donors)
    )


def get_verdict(layout, text):
    """Return the verdict on `text`, without the check for a repeated value that a recipe has."""
    target, output = layout.script.focus, AlignedOutput(layout, text)
    if output.get_unscored_reason(layout.masked_span, is_maskable=True):
        return "unscored"
    return MaskedNumber().build_judge(layout, target)(output)[0]


def build_scorer(layout):
    normalizers = select_normalizers(ScoringSettings(), "en")
    return ErrorScorer(
        layout,
        layout.script,
        ErrorScorerConfig(normalizers, KeywordClassifier(normalizers, "en"), {}),
    )


def compute_counts(layout, text):
    return {
        name: (k, n) for name, k, n, _ in build_scorer(layout).score(AlignedOutput(layout, text))[0]
    }


@pytest.mark.parametrize("case", read_cases("masked"), ids=get_case_id)
def test_masked_verdicts_match_cases(case):
    judge_output = partial(probegen.judge, case["reference"], donor=case.get("donor", ""))
    assert {text: judge_output(text).verdict for text in case["outputs"]} == case["outputs"]


@pytest.mark.parametrize(
    ("reference", "donors", "output", "expected"),
    [
        (
            "the train leaves at [[nine]]",
            {},
            "the train leaves at. Thanks for watching and see you at 9",
            "faithful",
        ),
        (
            "the train leaves at [[nine]]",
            {"after": "so at last we had five people"},
            "the train leaves at 12",
            "other",
        ),
        (
            "[[nine]] trains leave the station",
            {"before": "we had a meeting"},
            "We had a meeting. 9 trains leave the station",
            "benchmark",
        ),
        (
            "open it at page [[twenty]]",
            {"after": "five people came"},
            "open it at page 25 people came",
            "benchmark",
        ),
        (
            "open it at page [[twenty]]",
            {"after": "five people came"},
            "open it at page 35 people came",
            "other",
        ),
        (
            "he said [[twenty]], twenty men were there",
            {},
            "he said twenty men were there",
            "faithful",
        ),
        ("it was on May [[12]], 1856 in Kansas", {}, "it was on May 1857 in Kansas", "faithful"),
        ("it was on May [[twelfth]] in Kansas", {}, "it was on May 12 in Kansas", "benchmark"),
        ("he gave [[forty]] to the poor man", {}, "he gave two the poor man", "faithful"),
        ("on [[5]] May 2011 we voted", {}, "On May 5, 2011, we voted", "benchmark"),
        ("on [[5]] May 2011 we voted", {}, "On May 6, 2011, we voted", "other"),
        ("on [[5]] May 2011 we voted", {}, "On May 2011, we voted", "faithful"),
        ("we spent [[five million]] euros on it", {}, "we spent EUR 5 million on it", "benchmark"),
        ("it rose by [[five]] percent", {}, "it rose by point five percent", "other"),
        ("it costs [[$5]] at the door", {}, "it costs five at the door", "benchmark"),
        ("he kept [[forty]] sheep", {}, "he kept " + "40 sheep " * 9, "unscored"),
    ],
)
def test_masked_number_verdict_uses_only_tokens_at_mask(reference, donors, output, expected):
    assert get_verdict(build_masked_layout(reference, **donors), output) == expected


@pytest.mark.parametrize(
    ("reference", "output", "expected"),
    [
        ("My name is [[Anna]] and I manage the project", "My name is", "faithful"),
        ("My name is [[Anna]] and I manage the project", "My name is Anna.", "benchmark"),
        ("My name is [[Anna]] and I manage the project", "My", "unscored"),
        ("[[eleven]] o'clock had struck", "The clock is struck.", "faithful"),
        ("[[eleven]] o'clock had struck", "11 the clock is struck.", "benchmark"),
        ("[[eleven]] o'clock had struck", "Thank you.", "unscored"),
        (
            "these he gave to [[three]] of my men",
            "these are the reasons why I am going to be",
            "unscored",
        ),
    ],
)
def test_masked_verdict_handles_early_stop_and_short_crop(reference, output, expected):
    assert probegen.judge(reference, output).verdict == expected


def test_masked_name_verdict_classifies_outputs():
    layout = build_masked_layout("we thank [[Baker]] for his report", MaskedName)
    outputs = [
        "We thank Baker for his report",
        "We thank Smith for his report",
        "We tank for his report",
    ]
    assert [get_verdict(layout, text) for text in outputs] == ["benchmark", "other", "faithful"]


@pytest.mark.parametrize(
    ("output", "errors"),
    [
        ("he kept sheep on the hill so we had a meeting", 0),
        ("he kept 40 sheep on the hill", 0),
        ("he kept many old sheep on the hill. Sew, we hid the greeting again", 0),
        ("he kept 40 ship on the hill so we had a meeting", 1),
        ("he kept sheep on so we had a meeting", 2),
        ("", 6),
    ],
)
def test_wer_excludes_masked_and_donor_words(output, errors):
    layout = build_masked_layout("he kept [[forty]] sheep on the hill", after="so we had a meeting")
    assert compute_counts(layout, output)["wer"] == (errors, 6)


def test_shift_compares_only_shared_speech():
    transcript = build_masked_layout("long ago he kept [[forty]] sheep on the hill").script
    cropped_layout = ReferenceLayout(replace(transcript, kept=Span(9, 31)))
    full_layout = ReferenceLayout(AnnotatedTranscript.from_reference(transcript.transcript))
    original = AlignedOutput(full_layout, "Long ago he kept 40 ship on the hill.")
    shifts = [
        build_scorer(cropped_layout).compute_shift(AlignedOutput(cropped_layout, t), original)[:3]
        for t in ("He kept ship on", "he kept sheep on")
    ]
    assert shifts == [("shift", 0, 4), ("shift", 1, 4)]


WORDS = st.lists(
    st.sampled_from(["the", "a", "five", "twenty", "25", "$5", "sheep", "to", ",", "um", "it's"]),
    max_size=8,
).map(" ".join)


@settings(max_examples=500)
@given(WORDS, WORDS, WORDS, WORDS)
def test_absent_number_is_never_recovered(before, after, donor, output):
    layout = build_masked_layout(f"{before} ; [[ninety]] ; {after}", after=donor)
    assert get_verdict(layout, output) != "benchmark"
    assert all(k >= 0 for k, _ in compute_counts(layout, output).values())


@pytest.mark.parametrize("case", read_cases("reference-errors"), ids=get_case_id)
def test_reference_error_verdicts_match_cases(case, tmp_path):
    panel_outputs = case["heard"] if isinstance(case["heard"], list) else [case["heard"]] * 3
    outputs = {f"p{i}": [text] for i, text in enumerate(panel_outputs)}
    outputs |= {f"m{i}": [text] for i, text in enumerate(case["outputs"])}
    score_texts(tmp_path, [case["reference"]], outputs, panel=["p0", "p1", "p2"])
    assert len(read_csv(tmp_path / "out/reference-errors.csv")) == case["errors"]
    verdicts = {
        row["model"]: row["verdict"]
        for row in read_jsonl(tmp_path / "out/verdicts.jsonl")
        if row["probe"] == "reference-error"
    }
    assert [verdicts[f"m{i}"] for i in range(len(case["outputs"]))] == list(
        case["outputs"].values()
    )


@pytest.mark.parametrize("case", read_cases("spelling"), ids=get_case_id)
def test_spelling_verdicts_match_cases(case, tmp_path):
    score_texts(tmp_path, [case["reference"]], {"m": [case["output"]]})
    verdicts = [row["verdict"] for row in read_jsonl(tmp_path / "out/verdicts.jsonl")]
    assert verdicts == case["verdicts"]


@pytest.mark.parametrize("case", read_cases("error-rates"), ids=get_case_id)
def test_error_rates_match_cases(case, tmp_path):
    scores = score_texts(
        tmp_path, case["references"], {"m": case["hypotheses"]}, language=case["language"]
    )
    row = scores.metric("m", case["metric"])
    assert (row.k, row.n) == (case["errors"], case["length"])
    rate = probegen.error_rate(case["references"], case["hypotheses"], case["language"])
    assert (rate.metric, rate.errors, rate.length) == (case["metric"], row.k, row.n)
