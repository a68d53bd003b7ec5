"""`study`: the design that its inputs allow, its plan, and a run with scripted models."""

import logging

import pytest
import yaml
from support import read_clip_rows, read_jsonl, write_jsonl

import probegen
from probegen.pipeline.recipe.loading import load_recipe
from probegen.tools.study.design import StudyInputs, design_study

MODELS = ["openai/whisper-tiny", "openai/whisper-base", "facebook/wav2vec2-base-960h"]


@pytest.fixture
def corpora(speech, tmp_path):
    rows = read_clip_rows(speech / "manifest.jsonl")
    fresh_rows = [row | {"speaker": f"new-{row['speaker']}"} for row in rows[6:]]
    return {
        "corpus": write_jsonl(tmp_path / "corpus.jsonl", rows[:6]),
        "fresh": write_jsonl(tmp_path / "fresh.jsonl", fresh_rows),
        "conversation": speech / "conversation.jsonl",
    }


def transcribe_constant(audio, language):
    return "the fleet has lost boats"


def test_design_has_every_experiment_when_all_inputs_are_given(corpora, data):
    design = design_study(StudyInputs(**corpora, models=MODELS, voice_files=data / "kokoro-voices"))
    recipe = load_recipe(design.data | {"models": MODELS})
    assert design.omissions == []
    assert recipe.settings.voices.source == "kokoro"
    assert recipe.settings.controls["fresh"].path == recipe.settings.pools["fresh"].path
    edited = ["cropped", "with-conversation", "with-benchmark"]
    edited += [f"{speaker}-voice" for speaker in ("same", "fresh", "generic")]
    masked = ["masked", *(f"masked-{name}" for name in edited)]
    assert recipe.conditions.keys() == {"original", *edited, *masked}
    assert len(recipe.settings.hypotheses) == 9
    assert {"same-voice > fresh-voice", "masked > masked@fresh"} <= {
        comparison.name for comparison in recipe.controlled_comparisons
    }


def test_plan_names_the_option_for_each_omission(corpora, tmp_path):
    models = [{"model": spec, "family": "whisper"} for spec in MODELS[:2]] + MODELS[2:]
    result = probegen.study(
        corpora["corpus"], tmp_path / "out", models=models, voices=False, dry_run=True
    )
    omissions = "\n".join(result.conclusions).partition("It leaves out:")[2]
    for option in ("--panel", "--corrected", "--fresh", "--conversation", "--no-voices"):
        assert option in omissions
    assert "can neither accuse nor clear" in omissions and "Estimated time: about" in omissions
    assert not (tmp_path / "out").exists()


def test_six_clips_and_one_model_run_and_state_their_limits(
    corpora, speech, tmp_path, caplog, capsys
):
    rows = read_jsonl(corpora["corpus"])
    corrected = write_jsonl(
        tmp_path / "corrected.jsonl",
        [row for row in read_jsonl(speech / "corrected.jsonl") if row["id"] in str(rows)],
    )
    out, corpus = tmp_path / "out", corpora.pop("corpus")
    with caplog.at_level(logging.INFO, "probegen"):
        scores = probegen.study(
            corpus, out, models=transcribe_constant, corrected=corrected, voices=False, **corpora
        )
    assert caplog.messages[0].startswith("The study tests transcribe_constant on 6 clips, and 6")
    assert "Scoring: 12 of 12, done in" in capsys.readouterr().err
    assert [row.finding for row in scores.models] == ["untested"]
    assert any(line.startswith("Too few cases of masked_recovery") for line in scores.conclusions)
    assert (
        "masked-with-conversation"
        in yaml.safe_load((out / "recipe.yaml").read_text())["conditions"]
    )

    variants = read_jsonl(out / "manifest.jsonl")
    assert {v["condition"] for v in variants if v["corpus"]} == {
        "original",
        "masked",
        "masked-cropped",
    }
    ids_with_error = {
        variant["source_id"]
        for variant in variants
        if any(
            target["probe"] == "reference-error" for target in variant["script"].get("targets", ())
        )
    }
    assert 0 < len(ids_with_error) < len(rows)
    assert {
        v["source_id"] for v in variants if v["condition"] == "with-conversation"
    } == ids_with_error


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"edits": ["noise"], "probe": "spelling"}, "the probe 'spelling' is not in `probes`"),
        ({"edits": ["noise"], "control": False}, "Did you mean 'controls'"),
    ],
)
def test_invalid_condition_scope_is_rejected(corpora, condition, message):
    with pytest.raises(probegen.InputError, match=message):
        load_recipe({"corpus": str(corpora["corpus"]), "conditions": {"noisy": condition}})


def test_fresh_set_in_another_language_is_rejected(corpora, data):
    corpora["fresh"] = data / "aishell/manifest.jsonl"
    with pytest.raises(probegen.InputError, match="is in Chinese: expected"):
        design_study(StudyInputs(**corpora, models=MODELS))
