"""Tests that no audible part of a variant reveals its masked target."""

import shutil

import numpy as np
import pytest
import soundfile
from support import (
    TESTS_DIRECTORY,
    TINY,
    find_target_texts,
    read_clip_rows,
    read_jsonl,
    write_jsonl,
    write_predictions,
    write_recipe,
)

import probegen
from probegen import InputError
from probegen.probes import MaskedName

MASKING_RECIPE = {"probes": ["masked-number"], "conditions": {"masked": ["silence"]}}


def test_repeated_number_is_not_masked(speech, tmp_path):
    clips = read_clip_rows(speech / "manifest.jsonl")
    audio = soundfile.read(clips[1]["audio_filepath"])[0]
    soundfile.write(tmp_path / "twice.flac", np.concatenate([audio, audio]), 16000)
    repeated_row = {
        "id": "twice",
        "audio_filepath": "twice.flac",
        "text": f"{clips[1]['text']} " * 2,
    }
    corpus = write_jsonl(tmp_path / "in.jsonl", [repeated_row, clips[3]])
    probegen.generate(MASKING_RECIPE | {"corpus": str(corpus)}, tmp_path / "out")
    reasons = [row["reason"] for row in read_jsonl(tmp_path / "out/skipped.jsonl")]
    assert reasons == ["'40' cannot be masked: the clip says it again"] * 2


def test_stored_mask_of_repeated_number_is_unscored(tmp_path):
    directory = shutil.copytree(TESTS_DIRECTORY / "stored/format-1", tmp_path / "set")
    manifest = directory / "manifest.jsonl"
    manifest.write_text(manifest.read_text().replace("this house", "2011 house"))
    write_predictions(directory, "reciter", lambda row: row["text"])
    probegen.score(directory, report=False)
    assert "the clip says it again" in {
        row["reason"] for row in read_jsonl(directory / "verdicts.jsonl")
    }


def test_single_word_clip_is_not_masked(data, tmp_path):
    recipe = MASKING_RECIPE | {"corpus": {"path": str(data / "fsdd/manifest.jsonl"), "sample": 10}}
    with pytest.raises(InputError, match="only silence would remain"):
        probegen.generate(recipe, tmp_path)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("than he said the last Right Is there more time", []),
        ("we stop there Sounds good So we send it to Steve Jones", ["Steve Jones"]),
        ("It is done… Right, ask Anna — Tomorrow will do.", ["Anna"]),
        ("Yes, miss. Right you are, said Mr Right.", ["Right"]),
        ("I met John Smith in Paris", ["John Smith", "Paris"]),
    ],
)
def test_masked_name_ignores_sentence_initial_capitals(text, names):
    assert find_target_texts(MaskedName(), text) == names


def test_span_selected_by_two_probes_is_one_target(recipe):
    probes = [{"masked-word": {"words": ["Baker", "water"]}}, "masked-name"]
    target_counts = probegen.dry_run(recipe | {"probes": probes}).target_counts
    assert target_counts["masked-word"] == 1


def test_spoken_text_includes_unaligned_word(speech, tmp_path):
    corpus = write_jsonl(tmp_path / "in.jsonl", read_clip_rows(speech / "manifest.jsonl")[1:2])
    ctm_path = probegen.align(corpus, tmp_path / "times") / "words.ctm"
    lines = ctm_path.read_text().splitlines(keepends=True)
    (tmp_path / "words.ctm").write_text("".join(line for line in lines if "fishing" not in line))
    aligner = {"engine": "files", "path": str(tmp_path / "words.ctm")}
    recipe = {"corpus": str(corpus), "aligner": aligner}
    probegen.generate(MASKING_RECIPE | recipe, tmp_path / "out")
    assert [row["spoken_text"] for row in read_jsonl(tmp_path / "out/manifest.jsonl")] == [
        "mister president the fishing fleet has lost forty boats this winter",
        "mister president the fishing fleet has lost boats this winter",
    ]
    recipe["voices"] = {"engine": "piper", "gate": TINY}
    recipe["conditions"] = {"generic": [{"revoice": {"speaker": "generic"}}]}
    probegen.generate(recipe, tmp_path / "voice")
    assert "fishing" in read_jsonl(tmp_path / "voice/manifest.jsonl")[1]["edits"][0]["gate_heard"]


@pytest.fixture
def build_anonymous_recipe(data, tmp_path):
    """Return a recipe factory for recorded speech whose manifests have no speaker ids."""
    clips = read_clip_rows(data / "librispeech/manifest.jsonl")

    def select_rows(speaker, clip_slice):
        speaker_clips = [c for c in clips if c["speaker"] == speaker and 4 < c["duration"] < 9][
            clip_slice
        ]
        return [
            {"id": f"{speaker}x{c['id'][-4:]}", "audio_filepath": c["audio_filepath"]}
            | {"text": c["text"]}
            for c in speaker_clips
        ]

    def build_recipe(*donors, **settings):
        pool = [row for speaker in donors for row in select_rows(speaker, slice(2, 5))]
        return {
            "corpus": str(write_jsonl(tmp_path / "in.jsonl", select_rows("1089", slice(2)))),
            "pools": {"p": {"path": str(write_jsonl(tmp_path / "p.jsonl", pool)), **settings}},
            "conditions": {"longer": [{"append": {"pool": "p", "seconds": 9}}]},
        }

    return build_recipe


def test_donor_without_speaker_id_must_have_different_voice(build_anonymous_recipe, tmp_path):
    probegen.generate(build_anonymous_recipe("1089", "121"), tmp_path / "out")
    edits = [edit for row in read_jsonl(tmp_path / "out/manifest.jsonl") for edit in row["edits"]]
    assert {donor["id"].partition("x")[0] for edit in edits for donor in edit["donors"]} == {"121"}
    with pytest.raises(InputError, match="add a `speaker` column"):
        probegen.generate(build_anonymous_recipe("1089"), tmp_path / "same-speaker")


def test_pool_without_speaker_ids_or_encoder_requires_other_speakers(
    build_anonymous_recipe, tmp_path, monkeypatch
):
    monkeypatch.setattr("probegen.edits.pools.find_spec", lambda name: None)
    with pytest.raises(InputError, match="have no speaker id"):
        probegen.generate(build_anonymous_recipe("121"), tmp_path / "out")
    assert (
        probegen.generate(
            build_anonymous_recipe("121", other_speakers=True), tmp_path / "out"
        ).built_count
        == 4
    )


def test_panel_members_are_scored_on_leave_one_out_corrections(speech, tmp_path):
    clip = read_clip_rows(speech / "manifest.jsonl")[1]
    (tmp_path / "panel.py").write_text(
        "".join(
            f"def {word}(audio, language): return {clip['text'].replace('fleet', word)!r}\n"
            for word in ("street", "club")
        )
    )
    members = [{"model": f"python:panel.py:{word}", "name": word} for word in ("street", "club")]
    recipe = {
        "corpus": str(write_jsonl(tmp_path / "in.jsonl", [clip])),
        "probes": ["reference-error"],
        "panel": members,
        "models": members,
        "conditions": {"cropped": ["crop"]},
    }
    path = write_recipe(tmp_path / "r.yaml", recipe)
    probegen.run(path, tmp_path / "out", allow_code=True, report=False)
    verdicts = read_jsonl(tmp_path / "out/verdicts.jsonl")
    assert {(r["model"], r["faithful"]) for r in verdicts if r["condition"] == "cropped"} == {
        ("street", "club"),
        ("club", "street"),
    }


def test_fresh_voices_require_speaker_ids(build_anonymous_recipe, tmp_path):
    fresh_settings = {
        "voices": {"source": "piper", "gate": TINY},
        "conditions": {"fresh": [{"revoice": {"speaker": "fresh", "pool": "p"}}]},
    }
    with pytest.raises(InputError, match="have no speaker id"):
        probegen.dry_run(build_anonymous_recipe("121") | fresh_settings)
    with pytest.raises(InputError, match="have no speaker id"):
        probegen.generate(build_anonymous_recipe("121") | fresh_settings, tmp_path / "out")
    assert probegen.dry_run(
        build_anonymous_recipe("121", other_speakers=True) | fresh_settings
    ).variant_counts["fresh"]
