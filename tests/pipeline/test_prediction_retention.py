"""Commands keep or archive existing predictions, and never delete them."""

import pytest
from mock_endpoint import write_tone_corpus
from support import get_scripted_model, read_clip_rows, read_jsonl, write_jsonl

import probegen

GAIN_CONDITIONS = {"quiet": [{"gain": {"db": -6}}]}


@pytest.fixture
def corpus(tmp_path):
    return write_tone_corpus(tmp_path, 2)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


def run_recipe(corpus, output_directory, *models, **settings):
    recipe = {"corpus": corpus, "models": list(models), **settings}
    scores = probegen.run(recipe, output_directory, allow_code=True, report=False)
    return {row.model for row in scores.models}


def read_archived_predictions(output_directory):
    return [path.read_bytes() for path in sorted(output_directory.glob("previous/*/predictions/*"))]


def test_second_model_retains_predictions_of_first(speech, output_directory, tmp_path):
    corpus = write_jsonl(tmp_path / "in.jsonl", read_clip_rows(speech / "manifest.jsonl")[:2])
    for name in ("hash_audio", "transcribe_faithfully"):
        scores = probegen.run(
            corpus, output_directory, models=get_scripted_model(name), language="en", report=False
        )
    assert {row.model for row in scores.models} == {"hash_audio", "transcribe_faithfully"}
    assert not read_archived_predictions(output_directory)


def test_model_removed_from_recipe_is_still_scored(corpus, output_directory):
    run_recipe(
        corpus,
        output_directory,
        get_scripted_model("hash_audio"),
        get_scripted_model("transcribe_faithfully"),
    )
    probegen.generate({"corpus": corpus}, output_directory)
    assert run_recipe(corpus, output_directory, get_scripted_model("transcribe_faithfully")) == {
        "hash_audio",
        "transcribe_faithfully",
    }


def test_rows_of_removed_variants_are_archived(corpus, output_directory, caplog):
    run_recipe(
        corpus, output_directory, get_scripted_model("hash_audio"), conditions=GAIN_CONDITIONS
    )
    original = (output_directory / "predictions/hash_audio.jsonl").read_bytes()
    probegen.generate({"corpus": corpus}, output_directory)
    assert len(read_jsonl(output_directory / "predictions/hash_audio.jsonl")) == 2
    assert read_archived_predictions(output_directory) == [original]
    assert "previous/1/predictions/hash_audio.jsonl" in caplog.text


def test_predictions_for_another_corpus_are_archived(corpus, output_directory, speech):
    run_recipe(corpus, output_directory, get_scripted_model("hash_audio"))
    original = (output_directory / "predictions/hash_audio.jsonl").read_bytes()
    other_corpus = {"path": str(speech / "manifest.jsonl"), "limit": 1}
    assert run_recipe(
        other_corpus, output_directory, get_scripted_model("transcribe_faithfully")
    ) == {"transcribe_faithfully"}
    assert read_archived_predictions(output_directory) == [original]


def test_generate_archives_predictions_of_redefined_model(corpus, output_directory):
    run_recipe(corpus, output_directory, get_scripted_model("hash_audio"))
    original = (output_directory / "predictions/hash_audio.jsonl").read_bytes()
    models = [get_scripted_model("transcribe_faithfully") | {"name": "hash_audio"}]
    probegen.generate({"corpus": corpus, "models": models}, output_directory)
    assert not list(output_directory.glob("predictions/*"))
    assert read_archived_predictions(output_directory) == [original]


def test_rerun_archives_only_changed_predictions(corpus, output_directory):
    probegen.generate({"corpus": corpus}, output_directory)
    for text in ("first", "first", "second", "third"):
        probegen.transcribe(output_directory, {"model": lambda *_, text=text: text, "name": "m"})
    archived = sorted(output_directory.glob("previous/*/predictions/m.jsonl"))
    assert [read_jsonl(path)[0]["pred_text"] for path in archived] == ["first", "second"]


def test_renamed_model_is_ranked_once(corpus, output_directory):
    model = get_scripted_model("hash_audio") | {"revision": "1"}
    run_recipe(corpus, output_directory, model)
    assert run_recipe(corpus, output_directory, model | {"name": "renamed"}) == {"renamed"}
    assert len(read_archived_predictions(output_directory)) == 1


def test_rebuild_retains_predictions_in_output_directory(corpus, output_directory, tmp_path):
    run_recipe(corpus, output_directory, get_scripted_model("hash_audio"))
    export, rebuilt = (
        probegen.export(output_directory, "no-audio", tmp_path / "export"),
        tmp_path / "rebuilt",
    )
    probegen.rebuild(export, corpus, rebuilt)
    probegen.transcribe(
        rebuilt,
        [
            get_scripted_model("switch_on_bandwidth"),
            get_scripted_model("transcribe_faithfully") | {"name": "hash_audio"},
        ],
    )
    replaced = (rebuilt / "predictions/hash_audio.jsonl").read_bytes()
    probegen.rebuild(export, corpus, rebuilt)
    assert {path.stem for path in rebuilt.glob("predictions/*")} == {
        "switch_on_bandwidth",
        "hash_audio",
    }
    assert replaced in read_archived_predictions(rebuilt)
