"""Language detection, and the error that is raised if the language cannot be identified."""

from dataclasses import replace

import numpy as np
import pytest
from support import write_jsonl

import probegen
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.tools.spoken_language import detect_corpus_language

GERMAN = ["Wir haben drei Katzen", "Das kostet zwanzig Euro", "Es sind hundert Leute da"]
GERMAN_DIGITS = ["Wir haben 3 Katzen", "Das kostet 20 Euro", "Es sind 100 Leute da"]


def test_score_requires_language_for_short_german_text(tmp_path):
    pairs = enumerate(zip(GERMAN, GERMAN_DIGITS, strict=True))
    rows = [{"id": i, "text": text, "pred_text": output} for i, (text, output) in pairs]
    path = write_jsonl(tmp_path / "model.jsonl", rows)
    with pytest.raises(probegen.InputError, match="--language"):
        probegen.score(path, tmp_path / "out", report=False)
    scores = probegen.score(path, tmp_path / "out", language="de", report=False)
    assert scores.metric("model", "wer").k == 0


@pytest.mark.parametrize(
    "references",
    [GERMAN, ["de man is in het park"], ["il a mangé"], ["was ist das"], ["привет"], ["12 34"]],
)
def test_error_rate_requires_language_for_unidentified_text(references):
    with pytest.raises(probegen.InputError, match="`language`"):
        probegen.error_rate(references, references)


@pytest.mark.parametrize("text", ["hello world", "turn left", "this is for Mr Okonkwo-Adeyemi"])
def test_error_rate_detects_short_english_text(text):
    assert probegen.error_rate(text, f"um {text}").errors == 0  # "um" is an English filler


def test_language_detection_skips_empty_references():
    with pytest.raises(probegen.InputError, match="--language"):
        probegen.error_rate([""] * 300 + GERMAN, [""] * 300 + GERMAN_DIGITS)


@pytest.mark.parametrize(("corpus", "code"), [("languages/de", "de"), ("librispeech", "en")])
def test_spoken_language_is_detected_without_transcripts(data, corpus, code):
    entries = [replace(e, text=None) for e in Corpus(path=data / corpus).read_entries(Cache())]
    assert detect_corpus_language(entries, Cache()) == code


def test_judge_and_load_detect_text_language():
    text = "Im letzten Jahr haben wir über {} Anträge der Regierung abgestimmt."
    assert (
        probegen.judge(text.format("[[21]]"), text.format("einundzwanzig")).verdict == "benchmark"
    )
    clip = probegen.load(np.sin(np.arange(16000) / 9), text.format(21), rate=16000)
    assert clip.script.language == "de"
