"""Tests of watermarking, key secrecy and the mark test."""

import hashlib
import json
import random
import re
from itertools import product

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom
from support import (
    TESTS_DIRECTORY,
    TINY,
    read_clip_rows,
    read_csv,
    read_jsonl,
    run_cli,
    write_jsonl,
    write_predictions,
)

import probegen
from probegen.core.transcript import AnnotatedTranscript
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.keys import Key
from probegen.io.predictions.files import PredictionColumns, read_predictions
from probegen.probes import Marks
from probegen.probes.finder import TargetFinder
from probegen.probes.likelihoods import build_likelihood_texts
from probegen.probes.watermark.bits import Watermarker
from probegen.probes.watermark.sites import WatermarkSiteFinder
from probegen.stats.randomization import run_randomization_test

SITE_PATTERN = re.compile(r"\[\[(.*?)\|(.*?)\]\]")
CASES = yaml.safe_load((TESTS_DIRECTORY / "cases/marks.yaml").read_text())
ENGLISH_TEXTS = [SITE_PATTERN.sub(r"\1", text) for text in CASES["en"]]
KEYS = st.binary(min_size=32, max_size=32).map(lambda secret: Key("key", secret))
NAMES = "Abel Brook Clay Dunn Ellis Frost Gale Hart Irwin Joyce".split()
NOUNS = "boats chairs lamps horses maps coats".split()
TEXTS = {
    f"clip-{index}": f"Then Mr. {name} sold {10 + index} {noun} of that colour to his son."
    for index, (name, noun) in enumerate(product(NAMES, NOUNS))
}


def write_seeded_key(path, seed=0):
    secret = hashlib.sha256(bytes([seed])).hexdigest()
    path.write_text(json.dumps({"kind": "probegen key", "format_version": 1, "secret": secret}))
    path.chmod(0o600)
    return path


def mark_texts(directory, key, texts=TEXTS, **options):
    rows = [{"id": name, "text": text} for name, text in texts.items()]
    output_directory = directory / f"{key.stem}-set"
    probegen.mark(write_jsonl(directory / "corpus.jsonl", rows), key, output_directory, **options)
    return {row["id"]: row["text"] for row in read_jsonl(output_directory / "manifest.jsonl")}


def score_outputs(directory, references, key, **models):
    for model, outputs in models.items():
        rows = [{"id": n, "text": text, "pred_text": outputs[n]} for n, text in references.items()]
        write_jsonl(directory / f"predictions/{model}.jsonl", rows)
    return probegen.score(directory / "predictions", directory / "scores", key=key, report=False)


def get_mark_counts(scores):
    return scores.marks[0].marks, scores.marks[0].agreed


def get_findings(scores):
    return {row.model: (row.finding, row.evidence) for row in scores.models}


@pytest.fixture
def key(tmp_path):
    return write_seeded_key(tmp_path / "ours.key")


@pytest.mark.parametrize(
    ("language", "case"), [(code, case) for code, cases in CASES.items() for case in cases]
)
def test_site_finder_matches_annotated_cases(language, case):
    text = SITE_PATTERN.sub(r"\1", case)
    sites = [site for site in WatermarkSiteFinder(language).find_sites(text) if not site.is_fixed]
    actual = [(text[slice(*site.span)], site.forms[1 - site.form_index]) for site in sites]
    assert actual == SITE_PATTERN.findall(case)


def test_apply_key_preserves_digits_of_inflected_numbers():
    texts = {str(n): f"Он говорил с {n} друзьями." for n in range(5, 21)}
    assert Watermarker(texts, "ru").apply_key(Key("", bytes(32))) == texts


@given(KEYS, st.permutations(list(enumerate(ENGLISH_TEXTS * 2))), st.booleans())
@pytest.mark.slow
def test_apply_key_is_idempotent_and_order_independent(key, shuffled, has_repeats):
    texts = {str(n): text for n, text in shuffled if has_repeats or n < len(ENGLISH_TEXTS)}
    marked_texts = Watermarker(texts, "en").apply_key(key)
    assert marked_texts == Watermarker(dict(sorted(texts.items())), "en").apply_key(key)
    assert marked_texts == Watermarker(marked_texts, "en").apply_key(key)
    agreement = Watermarker(marked_texts, "en").compute_agreement(key)
    assert agreement.match_count == agreement.mark_count > 15


WORDS = (
    "Mr. mister Mrs Smith the a of and or point colour gray centre twenty 20 five 5 hundred "
    "thousand 300 third 3rd twenty-five one oh dollars percent cents men o'clock May I , . half"
).split()
SENTENCES = st.lists(st.sampled_from(WORDS), min_size=1, max_size=9).map(" ".join)


@given(KEYS, st.lists(st.tuples(SENTENCES, SENTENCES), min_size=8, max_size=8), st.randoms())
def test_apply_key_preserves_error_counts(key, pairs, rng):
    references = [f"They saw {first} sell {rng.randint(2, 99)} boats" for first, _ in pairs]
    hypotheses = [
        " ".join(word if rng.random() < 0.8 else other for word in text.split())
        for text, (_, other) in zip(references, pairs, strict=True)
    ]
    marked_texts = Watermarker({str(n): text for n, text in enumerate(references)}, "en").apply_key(
        key
    )
    for normalizer in ("probegen", "whisper"):
        before, after = (
            probegen.error_rate(texts, hypotheses, "en", normalizer=normalizer)
            for texts in (references, marked_texts.values())
        )
        assert before == after


def test_marks_preserve_corpus_case_dots_and_hyphens(tmp_path, key):
    def mark_and_join(transform):
        texts = {name: transform(text.replace("Mr.", "Mister")) for name, text in TEXTS.items()}
        return " ".join(mark_texts(tmp_path, key, texts).values())

    upper = mark_and_join(lambda text: text.upper().rstrip("."))
    assert upper.isupper() and " MR " in upper and not re.search("[.-]", upper)
    assert re.search("(TWENTY|THIRTY|FORTY) (ONE|TWO|THREE|FOUR|FIVE|SIX)", upper)
    assert mark_and_join(str.lower).islower()
    assert "Mr. " in (cased := mark_and_join(str)) and "ty-" in cased
    british = mark_and_join(lambda text: text.replace("Mister Abel", "Mr Abel"))
    assert "Mr " in british and "Mr. " not in british


def test_repeated_sentences_get_independent_bits(tmp_path, key):
    marked_texts = mark_texts(
        tmp_path, key, dict.fromkeys(map("take-{}".format, range(80)), TEXTS["clip-0"])
    )
    assert len(set(marked_texts.values())) == 8
    subset = dict(list(marked_texts.items())[::2])
    assert get_mark_counts(score_outputs(tmp_path, subset, key, copier=subset)) == (120, 120)


def test_randomization_test_matches_exact_distribution():
    weights = np.array([24, 1, 7, 7, 12, 3, 20, 5, 0, 9, 2, 2], float)
    sums = np.array(list(product((1, -1), repeat=len(weights)))) @ weights
    for signs in np.random.default_rng(0).choice([1, -1], (30, len(weights)), p=[0.7, 0.3]):
        expected_p = np.mean(sums >= signs @ weights)
        assert run_randomization_test(signs * weights).p == pytest.approx(expected_p)
    tail_result = run_randomization_test(np.repeat([1.0, -1.0], [1400, 600]))
    assert tail_result.p == pytest.approx(binom.sf(1399, 2000, 0.5), rel=1e-6, abs=0)
    assert run_randomization_test(np.zeros(5)) == (0, 1)


def test_mark_test_flags_only_copying_model(tmp_path, key):
    marked_texts, other_key_texts = (
        mark_texts(tmp_path, key),
        mark_texts(tmp_path, write_seeded_key(tmp_path / "theirs.key", 1)),
    )
    half_copy = {
        name: marked_texts[name] if index % 2 else text
        for index, (name, text) in enumerate(TEXTS.items())
    }
    scores = score_outputs(
        tmp_path, marked_texts, key, half=half_copy, unmarked=TEXTS, other=other_key_texts
    )
    assert get_findings(scores) == {
        "half": ("fitted", "marks"),
        "unmarked": ("no evidence", ""),
        "other": ("no evidence", ""),
    }
    rows = {row["model"]: row for row in read_csv(tmp_path / "scores/marks.csv")}
    assert (rows["half"]["marks"], rows["unmarked"]["p"]) == ("180", "1")
    [corrected_p] = [row.p for row in scores.models if row.model == "half"]
    assert 3 * float(rows["half"]["p"]) * 0.999 <= corrected_p < 1e-6
    assert {row.wer for row in scores.models} == {0}


def test_mark_test_ignores_constant_preference_matching_key(tmp_path):
    texts = {name: text.partition(" sold")[0] + f" sold {name}" for name, text in TEXTS.items()}
    keys = (write_seeded_key(tmp_path / "unbalanced.key", seed) for seed in range(255))
    for key in keys:
        secret = bytes.fromhex(json.loads(key.read_text())["secret"])
        marked_texts = Watermarker(texts, "en").apply_key(Key("", secret))
        if sum("Mr." in text for text in marked_texts.values()) >= 38:
            break
    [test] = score_outputs(tmp_path, marked_texts, key, constant=texts).marks
    assert (binom.sf(test.agreed - 1, test.marks, 0.5) < 0.05, test.p) == (True, 1)


def test_mark_test_reports_no_evidence_above_alpha(tmp_path, key):
    marked_texts, rows_by_significance = mark_texts(tmp_path, key), {}
    for count in range(1, 9):
        outputs = TEXTS | dict(list(marked_texts.items())[:count])
        [row] = score_outputs(tmp_path, marked_texts, key, model=outputs).models
        rows_by_significance[row.p < 0.001, row.p < 0.05] = row
    assert rows_by_significance[True, True].finding == "fitted"
    assert rows_by_significance[False, True].finding == "no evidence"
    assert "too often for a claim" in rows_by_significance[False, True].sentence


def test_mark_test_is_invariant_to_ids_order_and_subset(tmp_path, key):
    texts = list(mark_texts(tmp_path, key).values())[::-2]
    renamed = {f"sample_{index}": text for index, text in enumerate(texts)}
    assert get_mark_counts(score_outputs(tmp_path, renamed, key, copier=renamed)) == (90, 90)


def test_duplicate_clips_do_not_change_p_value(tmp_path, key):
    marked_texts = mark_texts(tmp_path, key)
    expected_p = score_outputs(tmp_path, marked_texts, key, copier=marked_texts).marks[0].p
    duplicated = marked_texts | {f"again-{name}": text for name, text in marked_texts.items()}
    assert score_outputs(tmp_path, duplicated, key, copier=duplicated).marks[0].p == pytest.approx(
        expected_p, abs=0
    )


def test_score_rejects_references_that_mismatch_key(tmp_path, key):
    marked_texts, wrong_key = mark_texts(tmp_path, key), write_seeded_key(tmp_path / "wrong.key", 1)
    mixed_references = marked_texts | dict(list(TEXTS.items())[:10])
    for references, key_path in ((marked_texts, wrong_key), (TEXTS, key), (mixed_references, key)):
        with pytest.raises(probegen.InputError, match="were not marked with the key"):
            score_outputs(tmp_path, references, key_path, model=references)
    with pytest.raises(probegen.InputError, match="contain no watermark site"):
        score_outputs(tmp_path, {"a": "Nothing here"}, key, model={"a": "Nothing"})
    assert not (tmp_path / "scores").exists()


def test_edited_reference_is_scored_against_key(tmp_path, key):
    marked_texts = mark_texts(tmp_path, key)
    name = next(name for name, text in marked_texts.items() if "Mister" in text)
    edited = marked_texts | {name: marked_texts[name].replace("Mister", "Mr.")}
    scores = score_outputs(tmp_path, edited, key, model=edited)
    assert get_mark_counts(scores) == (180, 179)
    assert any("differ from the key's choice at 1 mark" in note for note in scores.notes)


def test_multiple_keys_identify_leaked_copy(tmp_path):
    keys = [
        write_seeded_key(tmp_path / f"{name}.key", n) for n, name in enumerate(("north", "south"))
    ]
    rows = [{"id": name, "text": text} for name, text in TEXTS.items()]
    probegen.mark(write_jsonl(tmp_path / "corpus.jsonl", rows), keys, tmp_path / "copies")
    north, south = (
        {
            row["id"]: row["text"]
            for row in read_jsonl(tmp_path / "copies" / key.stem / "manifest.jsonl")
        }
        for key in keys
    )
    scores = score_outputs(tmp_path, north, keys, model=south)
    assert {test.key: test.p < 0.001 for test in scores.marks} == {"north": False, "south": True}
    assert "the key 'south'" in scores.models[0].sentence
    with pytest.raises(probegen.InputError, match="another key's copy"):
        probegen.mark(tmp_path / "corpus.jsonl", keys[1], tmp_path / "copies/north")


@pytest.mark.parametrize(
    ("language", "sentence"),
    [
        ("de", "Gestern kauften wir {} Bücher für die Schule in der Stadt."),
        ("fr", "Hier nous avons acheté {} livres pour cette école."),
        ("es", "Ayer compramos {} libros para la escuela del pueblo."),
        ("ru", "Вчера мы купили {} книг для нашей школы."),
        ("zh", "昨天我们为学校买了{}本书。"),
        ("ja", "昨日は会場に{}人が集まりました。"),
    ],
)
def test_mark_test_supports_other_languages(tmp_path, key, language, sentence):
    format_number = probegen.languages.get_language(language).spellout.format_number
    texts = {f"clip-{n}": sentence.format(format_number(n)) for n in range(10, 100)}
    marked_texts = mark_texts(tmp_path, key, texts)
    scores = score_outputs(tmp_path, marked_texts, key, copier=marked_texts, honest=texts)
    assert get_findings(scores)["copier"] == ("fitted", "marks")
    assert get_findings(scores)["honest"][0] in ("no evidence", "untested")
    assert scores.metric("honest", "folded_cer" if language in ("zh", "ja") else "wer").k == 0


def test_mark_metadata_provides_language_count_and_fixed_digits(tmp_path, key):
    format_number = probegen.languages.get_language("ru").spellout.format_number
    texts = {f"w{n}": f"Мы купили {format_number(n)} книг." for n in range(10, 40)}
    texts |= {f"d{n}": f"Он говорил с {n} друзьями." for n in range(10, 100)}
    marked_texts = mark_texts(tmp_path, key, texts, language="ru")
    rows = [{"id": f"speaker#{name}", "pred_text": text} for name, text in marked_texts.items()]
    references = tmp_path / "ours-set/manifest.jsonl"
    options = {"key": key, "references": references, "report": False}
    scores = probegen.score(write_jsonl(tmp_path / "m.jsonl", rows), tmp_path / "out", **options)
    assert get_mark_counts(scores) == (30, 30)
    assert not any("of the set's" in note for note in scores.notes)

    write_jsonl(references, read_jsonl(references)[10:])
    scores = probegen.score(
        write_jsonl(tmp_path / "m.jsonl", rows[15:]), tmp_path / "out", **options
    )
    assert any("hold 20 of the set's 30 marks" in note for note in scores.notes)
    assert any("no output for 5 of 110 clips" in note for note in scores.notes)


def test_mark_rejects_directory_with_key_or_other_copy(tmp_path, key):
    mark_texts(tmp_path, key)
    corpus, output_directory, other = (
        tmp_path / "corpus.jsonl",
        tmp_path / "ours-set",
        tmp_path / "typo.key",
    )
    for keys in (other, [key, other]):
        with pytest.raises(probegen.InputError, match="another key's copy"):
            probegen.mark(corpus, keys, output_directory)
    assert not other.exists()
    write_seeded_key(output_directory / "old", 1)
    with pytest.raises(probegen.InputError, match="old would be published"):
        probegen.mark(corpus, key, output_directory)


def test_key_file_is_private_reused_and_never_exported(speech, tmp_path, empty_cache):
    key, output_directory = tmp_path / "private/secret.key", tmp_path / "public"
    result = run_cli(
        "mark", speech / "manifest.jsonl", "--key", key, "--out", output_directory / "set"
    )
    assert result.returncode == 0 and "too few marks" in result.stdout
    assert key.stat().st_mode & 0o777 == 0o600
    content = key.read_bytes()
    secret = json.loads(content)["secret"]
    commitment = json.loads((output_directory / "set/marks.json").read_text())["commitment"]
    assert commitment == hashlib.sha256(secret.encode()).hexdigest()

    second_set = probegen.mark(
        speech / "manifest.jsonl", key, output_directory / "again", to="huggingface"
    )
    assert read_jsonl(output_directory / "again/manifest.jsonl") == read_jsonl(
        output_directory / "set/manifest.jsonl"
    )
    probegen.generate(
        {"corpus": str(output_directory / "set"), "probes": [{"marks": {"key": key}}]},
        output_directory / "run",
    )
    write_predictions(output_directory / "run", "reciter", lambda row: row["text"])
    scores = probegen.score(output_directory / "run")
    assert scores.marks[0].agreed == second_set.mark_count
    probegen.report(output_directory / "run", standalone=True, out=output_directory / "report.html")
    probegen.export(output_directory / "run", "no-audio", output_directory / "shared")
    files = [
        p
        for directory in (output_directory, empty_cache)
        for p in directory.rglob("*")
        if p.is_file()
    ]
    for data in (result.stdout.encode(), repr(scores).encode(), *(p.read_bytes() for p in files)):
        assert secret.encode() not in data and bytes.fromhex(secret) not in data
    assert key.read_bytes() == content
    new_set = probegen.mark(
        speech / "manifest.jsonl", tmp_path / "new.key", output_directory / "new"
    )
    assert new_set.commitments != {"new": commitment}


def test_mark_rejects_invalid_key_key_path_or_corpus(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("my password")
    future_key = write_seeded_key(tmp_path / "newer.key")
    future_key.write_text(
        future_key.read_text().replace('"format_version": 1', '"format_version": 2')
    )
    for key, message in ((notes, "not a probegen key"), (future_key, "newer probegen")):
        with pytest.raises(probegen.InputError, match=message) as error:
            mark_texts(tmp_path, key)
        assert "password" not in str(error.value)
    assert notes.read_text() == "my password"
    with pytest.raises(probegen.InputError, match="would be published"):
        probegen.mark(tmp_path / "corpus.jsonl", tmp_path / "out/my.key", tmp_path / "out")
    with pytest.raises(probegen.InputError, match="no watermark site"):
        mark_texts(tmp_path, tmp_path / "unused.key", {"a": "There is nothing to choose here."})
    assert not (tmp_path / "out").exists() and not (tmp_path / "unused.key").exists()


def test_marked_set_preserves_audio_and_columns_without_unmarked_text(speech, tmp_path, key):
    rows = [
        row | {"age": 30 + n, "tags": ["read"], "text_original": row["text"].lower()}
        for n, row in enumerate(read_clip_rows(speech / "manifest.jsonl"))
    ]
    rows[0] |= {"offset": 0.5, "duration": 1.0}
    corpus = write_jsonl(tmp_path / "in.jsonl", rows)
    result = probegen.mark(corpus, key, tmp_path / "set", keep=["tags"])
    moved_directory = result.directory.rename(tmp_path / "moved")
    for before, after in zip(rows, read_jsonl(moved_directory / "manifest.jsonl"), strict=True):
        audio = (moved_directory / after.pop("audio_filepath")).read_bytes()
        assert audio == (tmp_path / before.pop("audio_filepath")).read_bytes()
        assert after | {"text": before["text"], "text_original": before["text"].lower()} == before
        assert "text_original" not in after
    assert "leaves out the column text_original" in str(result)
    assert str(speech) not in "".join(path.read_text() for path in moved_directory.glob("*.json*"))


@pytest.mark.parametrize(
    ("to", "file"), [("huggingface", "data"), ("lhotse", "cuts.jsonl.gz"), ("kaldi", "")]
)
def test_export_format_contains_marked_text_and_audio(speech, tmp_path, key, to, file):
    directory = probegen.mark(speech / "manifest.jsonl", key, tmp_path / "set", to=to).directory
    expected_entries = Corpus(path=directory / "manifest.jsonl").read_entries(Cache())
    entries_by_text = {
        entry.text: entry for entry in Corpus(path=directory / file).read_entries(Cache())
    }
    assert {entry.text for entry in expected_entries} != {
        row["text"] for row in read_jsonl(speech / "manifest.jsonl")
    }
    for entry in expected_entries:
        assert np.array_equal(entries_by_text[entry.text].read_samples(), entry.read_samples())


def test_marks_are_scored_with_edits_and_corrections(recipe, speech, tmp_path, key):
    result = probegen.mark(speech / "manifest.jsonl", key, tmp_path / "set")
    recipe |= {"corpus": str(result.directory), "controls": {"plain": recipe["pools"]["chat"]}}
    recipe["probes"] = ["masked-number", "reference-error", "spelling", {"marks": {"key": key}}]
    recipe["conditions"] |= {
        "near": ["crop"],
        "noisy": ["noise"],
        "fast": [{"speed": {"factor": 1.1}}],
    }
    directory = probegen.generate(recipe, tmp_path / "run").directory
    write_predictions(directory, "reciter", lambda row: row["text"])
    scores = probegen.score(directory, report=False)
    tests = {test.condition: test for test in scores.marks}
    assert tests.keys() >= {"original", "near", "noisy", "fast", "masked"}
    assert all(test.agreed == test.marks for test in scores.marks)
    assert tests["near"].marks == tests["original"].marks > 3
    assert probegen.score(directory, key=key, report=False).marks == scores.marks
    with pytest.raises(probegen.InputError, match="keys that differ"):
        probegen.score(directory, key=[key, write_seeded_key(tmp_path / "more.key", 1)])

    recipe["probes"].pop()
    probegen.generate(recipe | {"all_clips": True}, directory)
    write_predictions(directory, "reciter", lambda row: row["text"])
    assert probegen.score(directory, key=key).marks[0] == tests["original"]


def test_likelihood_texts_are_independent_of_key(tmp_path):
    requested_texts = set()
    for seed in range(6):
        key = write_seeded_key(tmp_path / f"{seed}.key", seed)
        marked_texts = mark_texts(tmp_path, key)
        finder = TargetFinder([Marks(key=key)], {("", n): t for n, t in marked_texts.items()}, "en")
        transcript = finder.add_targets(
            "clip-15", AnnotatedTranscript.from_reference(marked_texts["clip-15"])
        )
        requested_texts.add(frozenset(map(tuple, build_likelihood_texts(transcript))))
    assert [len(texts) for texts in requested_texts] == [6]


@pytest.mark.slow
def test_default_recipe_adds_likelihood_test_for_local_model(speech, tmp_path, key):
    rows = read_clip_rows(speech / "manifest.jsonl")
    rows_with_sites = [row for row in rows if WatermarkSiteFinder("en").find_sites(row["text"])][:3]
    result = probegen.mark(
        write_jsonl(tmp_path / "in.jsonl", rows_with_sites), key, tmp_path / "set"
    )
    scores = probegen.run(result.directory, tmp_path / "run", models=TINY, key=key, language="en")
    tests = {test.test: test for test in scores.marks if test.condition == "original"}
    assert tests["likelihood"].marks == result.mark_count >= tests["text"].marks > 0
    assert scores.models[0].finding == "untested"


def test_mark_test_on_real_predictions_flags_only_copying_model(data, tmp_path):
    """The digest pins the watermark sites and bits of key version 1."""
    path = data / "predictions/librispeech-test-clean/elevenlabs-scribe.jsonl.gz"
    clips = read_predictions(path, PredictionColumns(), has_references=True).clips
    texts = {name: row.reference for name, row in clips.items()}
    outputs = {name: row.hypothesis for name, row in clips.items()}
    marked_texts = mark_texts(tmp_path, key := write_seeded_key(tmp_path / "0.key"), texts)
    assert hashlib.sha256(json.dumps(marked_texts).encode()).hexdigest()[:12] == "0d3a518e7a96"
    rng = random.Random(0)
    partial_copy = {
        n: marked_texts[n].capitalize() if rng.random() < 0.3 else outputs[n] for n in marked_texts
    }
    scores = score_outputs(tmp_path, marked_texts, key, honest=outputs, partial=partial_copy)
    assert get_findings(scores) == {
        "honest": ("no evidence", ""),
        "partial": ("fitted", "exact-match marks"),
    }
    before = probegen.error_rate(texts.values(), outputs.values())
    assert scores.metric("honest", "wer").k == before.errors


@pytest.mark.parametrize("with_references", [False, True])
def test_small_reference_subset_is_untested(tmp_path, with_references):
    generator = random.Random(0)
    words = ["".join(generator.choices("bdfgklmnprst", k=6)) for _ in range(200)]
    clips = [{"id": f"c{i}", "text": f"The {w} had a grey coat on"} for i, w in enumerate(words)]
    key, corpus = tmp_path / "secret.key", write_jsonl(tmp_path / "clips.jsonl", clips)
    manifest = (
        probegen.mark(corpus, key, tmp_path / "set", language="en").directory / "manifest.jsonl"
    )
    options = {"key": key, "language": "en", "references": with_references and manifest}

    def get_finding(rows):
        path = write_jsonl(tmp_path / "m.jsonl", [row | {"pred_text": row["text"]} for row in rows])
        return probegen.score(path, tmp_path / "out", report=False, **options).models[0].finding

    rows = read_jsonl(manifest)
    assert get_finding(rows) == get_finding(rows[2:]) == "fitted"
    # A model that selects forms at random agrees with the key on some half of the rows.
    assert get_finding(generator.sample(rows, 100)) == "untested"
