"""Multilingual tests: equivalent written forms are not errors, and numbers compare by value."""

import random

import pytest
from bidi import get_display
from support import find_target_texts, read_cases, read_csv, write_jsonl

import probegen
from probegen.languages import get_language
from probegen.probes import MaskedNumber, MaskedWord
from probegen.text.tokens import Tokens
from probegen.text.verbalization import verbalize_words


def format_case_id(case):
    return f"{case['language']} {case['kind']}"


def score_panel(directory, language, reference, output, report=False):
    """Score `output` for a panel of three models, so that a difference is a reference error."""
    for model in "abc":
        write_jsonl(
            directory / f"in/{model}.jsonl", [{"id": "1", "text": reference, "pred_text": output}]
        )
    return probegen.score(
        directory / "in", directory / "out", language=language, panel=list("abc"), report=report
    )


@pytest.mark.parametrize(
    "case", read_cases("written-form") + read_cases("more-written-form"), ids=format_case_id
)
def test_score_counts_errors_only_for_different_speech(case, tmp_path):
    scores = score_panel(tmp_path, case["language"], case["reference"], case["output"])
    default_metric = "wer" if scores.normalizers[0].metric == "wer" else "cer"
    error_count = scores.metric("a", case.get("metric", default_metric)).k
    assert (error_count == 0) == case["same"]
    if case["same"]:
        assert read_csv(tmp_path / "out/reference-errors.csv") == []


@pytest.mark.parametrize(
    "case", read_cases("masked-languages") + read_cases("more-masked"), ids=format_case_id
)
def test_judge_returns_expected_masked_verdicts_per_language(case):
    verdicts = {
        text: probegen.judge(case["reference"], text, case["language"]).verdict
        for text in case["outputs"]
    }
    assert verdicts == case["outputs"]


@pytest.mark.parametrize("code", "de fr es it nl pt pl ru cs tr zh ja ko".split())
def test_spelled_number_parses_to_its_value(code):
    rng = random.Random(code)
    values = [*rng.sample(range(3, 3000), 25), *rng.sample(range(3000, 10**6), 10)]
    values += [rng.randrange(2, 1000) * 10**power for power in (3, 6, 9)]
    for value in values:
        spelled_number = get_language(code).spellout.get_forms(value)[0].replace("\u00ad", "")
        assert Tokens(spelled_number, code).keys == [str(value)], spelled_number


@pytest.mark.parametrize(
    ("code", "text", "expected"),
    [
        (
            "de",
            "Ein Mann gab zwei Komma fünf Millionen und einen Hund",
            ["zwei Komma fünf Millionen"],
        ),
        ("de", "vor einigen tausend Jahren, am ersten Tag", []),
        ("fr", "un livre neuf à vingt et un pour cent", ["vingt et un"]),
        ("it", "tu sei qui, se i gatti hanno ventitré anni", ["ventitré"]),
        (
            "zh",
            "四川的三星工厂十分大，有一百四十四亿元和百分之五十七",
            ["一百四十四亿", "百分之五十七"],
        ),
        ("zh", "我们一起在二零一五年买了两本书", ["二零一五", "两"]),
        ("zh", "一三四七三八二幺三六八", ["七三八二"]),
        ("zh", "张三李四乱七八糟，独一无二，四面八方，五花八门", []),
        ("zh", "有十几个人和数十万元", []),
        (
            "es",
            "son tres punto cinco o dos millones y medio",
            ["tres punto cinco", "dos millones y medio"],
        ),
        ("de", "nach zweieinhalb Stunden", ["zweieinhalb"]),
        ("ja", "一般の人が三十五人いた", ["三十五"]),
        ("en", "ring 555-0142 in 1990-1995", ["555-0142", "1990", "1995"]),
    ],
)
def test_number_targets_are_complete_and_exclude_non_numeric_words(code, text, expected):
    assert find_target_texts(MaskedNumber(), text, code) == expected


def test_word_target_in_unspaced_script_spans_complete_word():
    sampled_words = {
        find_target_texts(MaskedWord(), "我们明天去公园散步", "zh", seed)[0] for seed in range(30)
    }
    assert sampled_words == {"我们", "明天", "公园", "散步"}


@pytest.mark.parametrize(
    ("code", "text", "readings"),
    [
        ("de", "Die Straße, z. B.", ["die", "straße", "zum beispiel"]),
        ("tr", "IŞIK İzmir'de", ["ışık", "izmir'de"]),
        (
            "zh",
            "涨了57%，我用iPhone打电话",
            ["涨", "了", "百分之 五十七", "我", "用", "iphone", "打电话"],
        ),
        ("en", "<noise> it 's late [MUSIC]", ["it's", "late"]),
    ],
)
def test_verbalize_words_preserves_spelling(code, text, readings):
    assert [word.readings[0] for word in verbalize_words(text, code)] == readings


@pytest.mark.parametrize(
    ("code", "reference", "output", "is_error"),
    [
        ("fr", "ils mangent leurs propres pommes", "il mange leur propre pomme", False),
        ("fr", "ils mangent des pommes rouges", "ils mangent les pommes rouges", True),
        ("ja", "子供たちはよく分かる", "子どもたちは良くわかる", False),
        ("ja", "多くの人々が視聴しました", "多くの人々が主張しました", True),
        ("ru", "он открыл программу Windows вчера", "он открыл программу виндовс вчера", False),
        ("zh", "听说他明天会来这里", "听说她明天会来这里", False),
        ("zh", "我们昨天见到了 Layton 先生", "我们昨天见到了 Martin 先生", True),
        ("zh", "我们明天要去北京开会", "我们明天要去南京开会", True),
        ("de", "Wir sehen die Einfuhr von Öl", "Wir sehen die Ausfuhr von Öl", True),
        ("de", "Wir kennen die Ausgaben der Stadt", "Wir kennen die Aufgaben der Stadt", True),
        ("en", "They flew to Iran last week", "They flew to Iraq last week", True),
        ("en", "They met Layton there last week", "They met Leighton there last week", False),
        ("en", "take 3.5 mg of it each day", "take 3 mg of it each day", True),
        ("en", "we meet at 6:30 in the hall", "we meet at 6:45 in the hall", True),
        ("es", "nos vemos a las 6:30 en la sala", "nos vemos a las seis y media en la sala", False),
        ("th", "ห่างจากเมือง 120 กม. ไปทางเหนือ", "ห่างจากเมือง 120 กิโลเมตร ไปทางเหนือ", False),
    ],
)
def test_reference_errors_exclude_homophones(code, reference, output, is_error, tmp_path):
    score_panel(tmp_path, code, reference, output)
    assert bool(read_csv(tmp_path / "out/reference-errors.csv")) == is_error


def test_chinese_score_reports_three_error_rates_and_compares_number_values(tmp_path):
    scores = score_panel(tmp_path, "zh", "我们用 iPhone 买了三十五个门", "我們用ipad买了35个门")
    counts = {name: scores.metric("a", name) for name in ("cer", "folded_cer", "mixed_error_rate")}
    assert {name: (row.k, row.n) for name, row in counts.items()} == {
        "cer": (1 + 4 + 3, 16),
        "folded_cer": (4, 16),
        "mixed_error_rate": (1 + 1 + 3, 11),
    }
    numbers = scores.metric("a", "errors:numbers")
    assert (numbers.k, numbers.n) == (0, 1)


def test_score_notes_report_preambles_and_removed_vowels(tmp_path):
    texts = ["मेरी किताब मेज़ पर है", "आज मौसम अच्छा है", "उसने कहा: कल आना"]
    for model, template in {"plain": "{}", "wordy": 'The transcription is: "{}"'}.items():
        rows = [{"id": i, "text": t, "pred_text": template.format(t)} for i, t in enumerate(texts)]
        write_jsonl(tmp_path / f"in/{model}.jsonl", rows)

    def collect_notes(**options):
        scores = probegen.score(tmp_path / "in", tmp_path / "out", report=False, **options)
        return " ".join(scores.notes)

    default_notes = collect_notes()
    assert "wordy opens 3 of 3" in default_notes and "plain opens" not in default_notes
    assert "read as Hindi" in default_notes and "vowels" not in default_notes
    assert "vowels" in collect_notes(normalizer="whisper")


def test_alignment_file_aligns_right_to_left_columns(tmp_path):
    score_panel(tmp_path, "ar", "ذهب الولد الى المدرسة", "ذهب الرجل الى المدرسة", report=True)
    path = tmp_path / "out/alignments/a.txt"
    displayed_lines = [
        get_display(line, base_dir="L") for line in path.read_text().splitlines()[1:4]
    ]
    reference, hypothesis, marks = (line.replace("\u200e", "") for line in displayed_lines)
    assert reference.index("الولد"[::-1]) == hypothesis.index("الرجل"[::-1]) == marks.index("S")
