"""`build`, `transcribe`, `score` and `save`, with no result directory until the last step."""

import io
import json

import numpy as np
import pandas
import pytest
import soundfile
from support import get_scripted_model, read_clip_rows, read_jsonl, write_predictions

import probegen

MASKING = {"probes": ["masked-number"], "conditions": {"masked": ["silence"]}}


@pytest.fixture
def rows(speech):
    return [read_clip_rows(speech / "manifest.jsonl")[index] for index in (0, 1, 3, 5)]


@pytest.fixture
def probe_set(rows):
    return probegen.build({"corpus": rows, **MASKING})


def get_references(probe_set):
    return {variant.id: variant.text for variant in probe_set}


def get_variant_contents(probe_set):
    return [(v.condition, v.text, v.audio.tobytes()) for v in probe_set]


@pytest.mark.slow
def test_in_memory_experiment_returns_finding_without_writing_files(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corpus = pandas.DataFrame(read_clip_rows(data / "numerals/manifest.jsonl")[:20])
    probe_set = probegen.build({"corpus": corpus, **MASKING})
    texts_by_audio = {variant.audio.tobytes(): variant.text for variant in probe_set}
    predictions = probe_set.transcribe(lambda audio, language: texts_by_audio[audio.tobytes()])
    spoken = {
        variant.id: "".join(map(variant.script.get_text, variant.script.audible_spans))
        for variant in probe_set
    }
    scores = probe_set.score({"reciter": predictions, "listener": spoken})

    assert {row.model: row.finding for row in scores.models}["reciter"] == "suspect"
    assert scores.metric("reciter", "masked_recovery", "masked").value == 1
    assert scores.metric("listener", "masked_recovery", "masked").value == 0
    assert scores.directory is None and not list(tmp_path.iterdir())


def test_saved_scores_match_run_output(recipe, tmp_path):
    model = get_scripted_model("hash_audio")
    recipe |= {"probes": ["masked-number", "reference-error"], "models": [model]}
    expected = probegen.run(recipe, tmp_path / "run", allow_code=True).directory
    probe_set = probegen.build(recipe)
    actual = probe_set.score(probe_set.transcribe(model)).save(tmp_path / "saved").directory

    def read_file_digests(directory):
        digests = json.loads((directory / "run.json").read_text())["written"]
        del digests["predictions/hash_audio.jsonl"]  # it has inference times
        return digests

    assert read_file_digests(actual) == read_file_digests(expected)
    assert len(list(actual.glob("audio/*"))) == len(list(expected.glob("audio/*"))) > 0


def test_table_types_produce_identical_variants(rows, probe_set, tmp_path, monkeypatch):
    import datasets

    def embed_audio(convert):
        return [
            {"id": row["id"], "text": row["text"], "audio": convert(row["audio_filepath"])}
            for row in rows
        ]

    def read_bytes(path):
        with open(path, "rb") as file:
            return {"bytes": file.read(), "path": None}

    arrays = embed_audio(lambda path: soundfile.read(path, dtype="int16")[0])
    dataset = datasets.Dataset.from_list(embed_audio(read_bytes))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to(rows[0]["audio_filepath"].rpartition("/")[0])
    tables = {
        "indexed": pandas.DataFrame(rows).set_index("id"),
        "relative": embed_audio(lambda path: f"link/{path.rpartition('/')[2]}"),
        "arrays": pandas.DataFrame(arrays).assign(sampling_rate=16000),
        "dataset": dataset.cast_column("audio", datasets.Audio()),
        "settings": {"path": rows, "language": "en"},
    }
    expected = get_variant_contents(probe_set)
    for name, table in tables.items():
        actual = probegen.build({"corpus": table, **MASKING})
        assert get_variant_contents(actual) == expected, name
        assert {variant.source_id for variant in actual} == {row["id"] for row in rows}, name


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        ([{"audio": np.zeros(16000), "text": "two boats"}], "row 1 .* rate"),
        (["a.wav"], "Row 1 of the corpus is str"),
        ([{"text": "two boats"}], "the audio"),
        ([], "contains no|empty"),
    ],
)
def test_invalid_table_raises_input_error(corpus, message):
    with pytest.raises(probegen.InputError, match=message):
        probegen.build({"corpus": corpus, **MASKING})


def test_function_outputs_are_not_cached_between_calls(probe_set):
    state = {"text": "before"}
    with probegen.recognizer(lambda audio, language: state["text"], name="m") as model:
        assert set(probe_set.transcribe(model).values()) == {"before"}
        state["text"] = "after"
        assert set(probe_set.transcribe(model).values()) == {"after"}


def test_absent_and_unknown_ids_are_reported(probe_set):
    texts = get_references(probe_set)
    del texts[next(variant.id for variant in probe_set if variant.condition == "original")]
    scores = probe_set.score({"m": pandas.Series(texts | {"stale": "text"})})
    assert scores.metric("m", "coverage").value == 0.75
    assert any("left out 1 prediction" in note and "stale" in note for note in scores.notes)


@pytest.mark.parametrize(
    ("predictions", "options", "message"),
    [
        ({}, {}, "at least one model"),
        ({"m": {"stale": "text"}}, {}, "No id in predictions"),
        ({"m": {"id": 3}}, {}, "is int"),
        ({"id": "text"}, {}, "must map variant ids"),
        ({"m": {"id": "text"}}, {"panel": ["m"]}, "does not accept --panel"),
    ],
)
def test_invalid_predictions_are_rejected(probe_set, predictions, options, message):
    with pytest.raises(probegen.InputError, match=message):
        probe_set.score(predictions, **options)


def test_saved_directory_can_be_scored_and_reported_again(probe_set, tmp_path):
    scores = probe_set.score({"org/model": get_references(probe_set)}).save(tmp_path / "results")
    [model] = scores.models
    assert scores.directory == tmp_path / "results"
    assert probegen.report(scores.directory).stat().st_size > 10_000
    assert probegen.score(scores.directory, report=False).models == [model]
    assert len(read_jsonl(scores.directory / f"predictions/{model.model}.jsonl")) == len(probe_set)


def test_notebook_display_escapes_names_and_has_plots(probe_set, tmp_path):
    scores = probe_set.score({"m": get_references(probe_set)}, terms=["<script>"])
    html = scores._repr_html_()
    assert "<table>" in html and "data:image/svg+xml" in html and "<script>" not in html
    assert len(repr(scores).splitlines()) == 2
    scores.plot("masked_recovery").save(tmp_path / "plot.svg")
    assert b"<svg" in (tmp_path / "plot.svg").read_bytes()
    with pytest.raises(probegen.InputError, match="Did you mean 'masked_recovery'"):
        scores.plot("masked-recovery")


def test_load_accepts_audio_segments_and_tensors(rows):
    import torch
    from pydub import AudioSegment

    expected = probegen.load(rows[0]["audio_filepath"], "text").samples
    soundfile.write(wav := io.BytesIO(), np.c_[expected, expected], 16000, format="WAV")
    tensor = torch.tensor(expected / 32768, requires_grad=True)[None]
    segment = AudioSegment(wav.getvalue())
    assert np.array_equal(probegen.load(segment, "text").samples, expected)
    assert np.array_equal(probegen.load(tensor, "text", rate=16000).samples, expected)


def test_duplicate_prediction_id_is_rejected(probe_set):
    texts = pandas.Series(get_references(probe_set))
    with pytest.raises(probegen.InputError, match="duplicate id"):
        probe_set.score({"m": pandas.concat([texts, texts[:1]])})


def test_replaced_directory_invalidates_probe_set(probe_set, rows, tmp_path):
    saved = probe_set.save(tmp_path / "set")
    references = get_references(saved)
    scores = saved.score({"m": references})
    probegen.generate({"corpus": rows[:1], **MASKING}, tmp_path / "set")
    for call in (
        lambda: list(saved),
        lambda: saved.transcribe(lambda audio, language: ""),
        lambda: saved.score({"m": references}),
        lambda: scores.save(tmp_path / "copy"),
    ):
        with pytest.raises(probegen.InputError, match="replaced after it was opened"):
            call()


def test_run_scores_save_to_another_directory(rows, tmp_path):
    recipe = {"corpus": rows, "models": [get_scripted_model("hash_audio")], **MASKING}
    scores = probegen.run(recipe, tmp_path / "run", allow_code=True, report=False)
    for name in ("copy", "run"):
        scores.save(tmp_path / name, report=False)
        assert probegen.score(tmp_path / name, report=False).metrics == scores.metrics


def test_save_rejects_changed_prediction_files(probe_set, tmp_path):
    directory = probe_set.save(tmp_path / "set").directory
    write_predictions(directory, "m", lambda row: row["text"])
    scores = probegen.score(directory, report=False)
    write_predictions(directory, "m", lambda row: "other text")
    with pytest.raises(probegen.InputError, match="changed after they were scored"):
        scores.save(directory, report=False)


def test_transcribe_does_not_close_loaded_model(probe_set, monkeypatch):
    close_calls = []
    with probegen.recognizer(get_scripted_model("hash_audio"), revision="1") as model:
        monkeypatch.setattr(model.transcriber.recognizer, "close", lambda: close_calls.append(1))
        assert len(probe_set.transcribe(model)) == len(probe_set)
        assert not close_calls
    assert close_calls
