"""Tokenization, equivalence of written forms, and target detection."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import find_target_texts

from probegen.languages import get_language
from probegen.languages.words import tokenize_text
from probegen.probes import MaskedName, MaskedNumber, MaskedWord
from probegen.probes.reference_error.probe import build_corrected_transcript
from probegen.probes.spelling.targets import SpellingFinder
from probegen.text.matching import to_reference_forms
from probegen.text.reference_errors import find_reference_edits
from probegen.text.tokens import Tokens, _get_tokenizer
from probegen.text.verbalization import verbalize_words

FRAGMENTS = (
    "a and half the of one two twelve twenty first second hundred thousand million point oh thirds "
    "May 12 1,600 600 2.5 $5 5% 9:05 5:00 1/2 ½ -3 1960s 3rd € mm um Mr. it's T. V. any one "
    ". , - ( ) "
    "中文 é ’ ０ ٣ 007 1.2.3 99999999999999999999999"
)
TEXTS = st.one_of(
    st.text(max_size=40),
    st.lists(st.sampled_from([*FRAGMENTS.split(), " ", " ", " "]), max_size=14).map("".join),
    st.lists(st.sampled_from(FRAGMENTS.split()), max_size=14).map(" ".join),
)


def is_equivalent(first, second, language="en"):
    keys = Tokens(first, language).keys
    return to_reference_forms(keys, Tokens(second, language).keys, language) == keys


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("in 1905", "in nineteen oh five"),
        ("£5.50 each", "five pounds and fifty pence each"),
        ("at 9:05", "at nine oh five"),
        ("at 5:00", "at five o'clock"),
        ("on May 12", "on May twelfth"),
        ("on 12 May", "on the twelfth of May"),
        ("the 1960s", "the nineteen sixties"),
        ("12-15 men", "twelve to fifteen men"),
        ("2/3 of it", "two thirds of it"),
        ("500,000", "half a million"),
        ("€3bn", "three billion euros"),
        ("Henry VIII", "Henry the eighth"),
        ("it's well-known", "it is well known"),
        ("EUR 5 million", "5 million euros"),
        ("2 500 000 t", "2.5 million t"),
        ("on 5 May we", "on May the fifth we"),
        ("[Music] one third <unk>", "a third"),
        ("$0.50", "fifty cents"),
        ("¾", "three quarters"),
        ("20 km", "twenty kilometres"),
        ("between 100 and 200", "between one hundred and two hundred"),
    ],
)
def test_equivalent_written_forms_match(first, second):
    assert is_equivalent(first, second)
    assert is_equivalent(second, first)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("two, three", "23"),
        ("1.5", "15"),
        ("2.25 mg", "225 mg"),
        ("10-15 days", "1015 days"),
        ("on 5 May we", "on May 6 we"),
        ("-5", "5"),
        ("we're", "were"),
        ("reports", "report is"),
        ("$5", "€5"),
        ("third", "three"),
        ("0.38", "38"),
    ],
)
def test_different_values_and_words_do_not_match(first, second):
    assert not is_equivalent(first, second)


def test_german_and_french_numbers_and_symbols_are_parsed():
    assert is_equivalent(
        "im Jahr 2011 um 2,5 %", "im Jahr zweitausendelf um zwei Komma fünf Prozent", "de"
    )
    assert find_target_texts(MaskedNumber(), "un vote et vingt-trois pays", "fr") == ["vingt-trois"]


@given(st.integers(0, 10**12))
def test_english_number_reading_parses_to_its_value(value):
    assert Tokens(get_language("en").readings(str(value))[0], "en").keys == [str(value)]


@settings(max_examples=400)
@given(TEXTS, st.sampled_from(["en", "de", "zh", "xx"]))
def test_arbitrary_text_has_sorted_spans_and_valid_targets(text, language):
    tokens = Tokens(text, language)
    assert (tokens.keys, tokens.spans) == _get_tokenizer(get_language(language)).parse(text)
    assert tokens.spans == sorted(tokens.spans)
    assert all(word.readings for word in verbalize_words(text, language))
    for probe in (MaskedNumber(), MaskedName()):
        for target_text in find_target_texts(probe, text, language):
            assert target_text and target_text in text


@settings(max_examples=60)
@given(TEXTS)
def test_spelling_target_span_matches_benchmark_text(text):
    for target in SpellingFinder([text], "en").find_targets(Tokens(text, "en")):
        assert text[slice(*target.span)] == target.benchmark


@settings(max_examples=300)
@given(TEXTS, TEXTS)
def test_corrected_transcript_restores_original_reference(reference, hypothesis):
    edits = find_reference_edits(Tokens(reference, "en"), Tokens(hypothesis, "en"))
    assert build_corrected_transcript(reference, "en", edits).get_reference() == reference


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("TWO HUNDRED AND FIVE MEN AND A THOUSAND HORSES", ["TWO HUNDRED AND FIVE", "A THOUSAND"]),
        ("no one was first, for a second", []),
        ("a few hundred feet", []),
        (
            "at nine thirty on May twelfth eighteen fifty six",
            ["nine thirty", "twelfth", "eighteen fifty six"],
        ),
        ("it cost $2.5 million, up 3% in 2011", ["$2.5 million", "3%", "2011"]),
        ("two, three or twenty-one", ["two", "three", "twenty-one"]),
    ],
)
def test_number_targets_span_complete_expressions(text, expected):
    assert find_target_texts(MaskedNumber(), text) == expected


def test_name_and_word_probes_find_expected_targets():
    cased_text = "Today I met Mr. Peter Baker in Paris. He left on Monday."
    assert find_target_texts(MaskedName(), cased_text) == ["Peter Baker", "Paris"]
    uppercase_text = "MISTER JAGO TOLD THE DOCTOR NOTHING OF ROME"
    assert find_target_texts(MaskedName(names=["Rome"]), uppercase_text) == ["JAGO", "ROME"]
    assert find_target_texts(MaskedWord(words=["he left"]), cased_text) == ["He left"]
    sampled_words = [
        find_target_texts(MaskedWord(), cased_text, seed=seed)[0] for seed in [0, *range(12)]
    ]
    assert sampled_words[0] == sampled_words[1]
    assert len(set(sampled_words)) > 2


def test_ljspeech_numerals_match_their_spoken_form(data):
    lines = (data / "ljspeech/numeral_text_pairs.csv").read_text().splitlines()
    assert sum(is_equivalent(*line.split("|")[1:]) for line in lines) >= 0.95 * len(lines)


NUMBER_FRAGMENTS = (
    "one One two twenty five hundred thousand a half and point oh second third sheep um 7".split()
)
SEPARATORS = [" ", " ", ", ", ". ", "-"]


@settings(max_examples=2000)
@given(st.lists(st.tuples(st.sampled_from(NUMBER_FRAGMENTS), st.sampled_from(SEPARATORS))))
def test_punctuation_fast_path_matches_full_parser(pairs):
    text = "".join(word + separator for word, separator in pairs)
    tokens = Tokens(text, "en")
    assert (tokens.keys, tokens.spans) == _get_tokenizer(get_language("en")).parse(text)


@settings(max_examples=300)
@given(st.text(alphabet="abAZ .,;:!?\"'-", max_size=20))
def test_ascii_fast_path_matches_general_tokenizer(text):
    assert tokenize_text(text) == tokenize_text(f"{text} é")[:-1]
    assert Tokens(text, "en").keys == Tokens(f"{text} ; 7", "en").keys[:-1]


@pytest.mark.parametrize("suffix", ["", " depuis 2011"])
def test_period_separates_article_from_next_number(suffix):
    assert Tokens(f"J'en veux un. Trois sont là{suffix}", "fr").keys[2:4] == ["un", "3"]
