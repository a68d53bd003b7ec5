"""A spacing difference is an error unless both segmentations spell the same expression."""

import pytest
from support import read_csv, write_jsonl

import probegen

DIFFERENT_WORDS = [
    ("en", "he picked a rose", "he picked arose", 2),
    ("en", "a political", "apolitical", 2),
    ("en", "to get her", "together", 3),
    ("en", "it is not able", "it is notable", 2),
    ("en", "we saw the rapist", "we saw therapist", 2),
    ("en", "he is now here", "he is nowhere", 2),
    ("en", "the leg end", "the legend", 2),
    ("en", "we saw them all", "we saw the mall", 2),
    ("en", "a group of ten", "a group often", 2),
    ("en", "a group of 10", "a group often", 2),
    ("en", "a rose for Dr Smith's note book", "arose for doctor Smith's notebook", 2),
    ("de", "er zählt es", "erzählt es", 2),
    ("de", "nichts zu sehen", "nichts zusehen", 2),
    ("fr", "je veux la voir", "je veux l'avoir", 2),
    ("es", "si no viene", "sino viene", 2),
    ("ru", "он так же поёт", "он также поёт", 2),
]
SAME_EXPRESSION = [
    ("en", "any one", "anyone"),
    ("en", "note book", "notebook"),
    ("en", "to-morrow and for ever", "tomorrow and forever"),
    ("en", "a follow up on cash flow", "a followup on cashflow"),
    ("en", "with in it self", "within itself"),
    ("en", "the A I team in the U S", "the AI team in the US"),
    ("en", "we gain mo mentum", "we gain momentum"),
    ("en", "he is able to go", "he is ableto go"),
    ("en", "he is here and you re not", "he's here and you're not"),
    ("de", "im National Park", "im Nationalpark"),
    ("de", "so dass es in Frage kommt", "sodass es infrage kommt"),
    ("de", "zwei und zwanzig Tage", "zweiundzwanzig Tage"),
    ("de", "in den 20er Jahren", "in den Zwanzigerjahren"),
    ("fr", "le prix d un livre", "le prix d'un livre"),
    ("ko", "할 수 있다", "할수있다"),
]


@pytest.mark.parametrize(("language", "first", "second", "error_count"), DIFFERENT_WORDS)
def test_error_rate_counts_spacing_that_changes_words(language, first, second, error_count):
    assert probegen.error_rate(first, second, language).errors == error_count
    assert probegen.error_rate(second, first, language).errors == error_count


@pytest.mark.parametrize(("language", "first", "second"), SAME_EXPRESSION)
def test_error_rate_ignores_spacing_within_expression(language, first, second):
    assert probegen.error_rate([first, second], [second, first], language).errors == 0


def test_reference_errors_exclude_spacing_differences(tmp_path):
    pairs = [(first, second) for language, first, second, _ in DIFFERENT_WORDS if language == "en"]
    pairs.append(("we sold the large boat", "we sold the remarkable boat"))
    rows = [{"id": i, "text": text, "pred_text": output} for i, (text, output) in enumerate(pairs)]
    for model in "abc":
        write_jsonl(tmp_path / f"in/{model}.jsonl", rows)
    probegen.score(tmp_path / "in", tmp_path / "out", panel=list("abc"), report=False)
    assert [row["benchmark"] for row in read_csv(tmp_path / "out/reference-errors.csv")] == [
        "large"
    ]


def test_masked_verdict_ignores_spacing():
    assert probegen.judge("we went [[together]] by car", "We went to get her by car.").verdict == (
        "benchmark"
    )
    assert probegen.judge("he picked a rose [[quickly]]", "He picked arose.").verdict == "faithful"
