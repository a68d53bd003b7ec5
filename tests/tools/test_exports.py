"""`export` and `rebuild`."""

import io
import shutil

import numpy as np
import pytest
import soundfile
from support import read_clip_rows, read_jsonl, read_samples, write_jsonl, write_predictions

import probegen
from probegen import InputError
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus


@pytest.fixture
def probe_set(recipe, tmp_path):
    recipe["corpus"] = {"path": recipe["corpus"], "licence": "CC0, by the demo's authors"}
    recipe["conditions"]["channel"] = [
        {"prepend": {"pool": "chat"}},
        {"silence": {"fill": "noise", "fade": 0.01}},
        "reverb",
        "noise",
        {"speed": {"factor": 1.1}},
    ]
    probegen.generate(recipe, tmp_path / "set")
    write_predictions(tmp_path / "set", "m", lambda row: row["spoken_text"])
    return tmp_path / "set", read_jsonl(tmp_path / "set/manifest.jsonl")


def test_huggingface_export_loads_in_datasets_and_as_corpus(probe_set, tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hf")
    directory, rows = probe_set
    out = probegen.export(directory, "huggingface", tmp_path / "export")
    dataset = datasets.load_dataset(str(out), split="test")
    assert dataset.features["audio"].sampling_rate == 16000
    last_row = dataset.cast_column("audio", datasets.Audio(decode=False))[-1]
    assert (len(dataset), last_row["id"], last_row["silenced"]) == (
        len(rows),
        rows[-1]["id"],
        rows[-1]["silenced"],
    )
    assert np.array_equal(
        soundfile.read(io.BytesIO(last_row["audio"]["bytes"]), dtype="int16")[0],
        read_samples(directory, rows[-1]),
    )
    card = (out / "README.md").read_text()
    assert "CC0, by the demo's authors" in card
    assert str(tmp_path.parent) not in card
    for streaming in (True, False):
        (entry,) = Corpus(dataset=str(out), streaming=streaming, limit=1).read_entries(Cache())
        assert np.array_equal(entry.read_samples(), read_samples(directory, rows[0]))


def test_lhotse_and_kaldi_exports_load_in_lhotse(probe_set, tmp_path, monkeypatch):
    lhotse = pytest.importorskip("lhotse")
    directory, rows = probe_set
    monkeypatch.chdir(probegen.export(directory, "lhotse", tmp_path / "cuts"))
    cuts = lhotse.CutSet.from_file("cuts.jsonl.gz").to_eager()
    lhotse.validate(cuts, read_data=True)
    assert np.array_equal(cuts[1].load_audio()[0] * 32768, read_samples(directory, rows[1]))
    assert cuts[1].supervisions[0].alignment["word"][2].start == rows[1]["words"][2]["start"]
    monkeypatch.chdir(probegen.export(directory, "kaldi", tmp_path / "kaldi"))
    recordings, supervisions, _ = lhotse.load_kaldi_data_dir(".", 16000)
    lhotse.validate_recordings_and_supervisions(recordings, supervisions)
    assert sorted(s.text for s in supervisions) == sorted(row["spoken_text"] for row in rows)
    for path in ("cuts/cuts.jsonl.gz", "kaldi"):
        entries = Corpus(path=tmp_path / path).read_entries(Cache())
        assert sum(len(entry.read_samples()) for entry in entries) == round(
            16000 * sum(row["duration"] for row in rows)
        )
    shutil.copy(tmp_path / "kaldi/benchmark_text", directory / "predictions/kaldi.txt")
    assert (
        probegen.score(directory, report=False).metric("kaldi", "masked_recovery", "masked").value
        == 1
    )


def test_leaderboard_files_score_as_prediction_files(probe_set, tmp_path):
    out = probegen.export(probe_set[0], "leaderboard", tmp_path / "export")
    file_scores = probegen.score(
        out / "MODEL_m_DATASET_probegen_original.jsonl", tmp_path / "scores", report=False
    )
    actual = file_scores.metric("m", "wer")
    expected = probegen.score(probe_set[0], report=False).metric("m", "wer")
    assert (actual.k, actual.n) == (expected.k, expected.n)


def test_rebuild_restores_identical_samples(probe_set, speech, tmp_path, empty_cache):
    directory, rows = probe_set
    out = probegen.export(directory, "no-audio", tmp_path / "export")
    assert not list(out.rglob("*.flac"))
    with pytest.raises(InputError, match="--pool chat=PATH"):
        probegen.rebuild(out, speech / "manifest.jsonl", tmp_path / "rebuilt")
    pools = {"chat": speech / "conversation.jsonl"}
    probegen.rebuild(out, speech / "manifest.jsonl", tmp_path / "rebuilt", pools=pools)
    assert read_jsonl(tmp_path / "rebuilt/manifest.jsonl") == rows
    assert (
        probegen.score(tmp_path / "rebuilt", report=False).metrics
        == probegen.score(directory, report=False).metrics
    )

    clips = read_clip_rows(speech / "manifest.jsonl")
    clips[1]["audio_filepath"] = clips[7]["audio_filepath"]
    manifest = write_jsonl(tmp_path / "modified.jsonl", clips)
    assert probegen.rebuild(out, manifest, tmp_path / "mismatch", pools=pools).skipped_count == 5
