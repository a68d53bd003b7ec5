"""The findings for a recipe's hypotheses, with scripted predictions on a 12-speaker corpus."""

import pytest
import soundfile
from support import (
    get_scripted_model,
    read_clip_rows,
    read_csv,
    run_cli,
    write_jsonl,
    write_predictions,
    write_recipe,
)

import probegen
from probegen.pipeline.recipe.loading import load_recipe


@pytest.fixture
def controlled_recipe(speech, tmp_path):
    clip = read_clip_rows(speech / "manifest.jsonl")[1]
    signal, rate = soundfile.read(clip["audio_filepath"])
    # A control must be another recording, so the clip is slowed beyond the overlap search's range.
    soundfile.write(tmp_path / "other.flac", signal, round(0.82 * rate))
    control_row = clip | {"audio_filepath": str(tmp_path / "other.flac"), "duration": None}
    for name, row in (("old", clip), ("new", control_row)):
        write_jsonl(
            tmp_path / f"{name}.jsonl",
            [row | {"id": f"{name}{i}", "speaker": f"{name}{i % 12}"} for i in range(24)],
        )
    return {
        "corpus": str(tmp_path / "old.jsonl"),
        "controls": {"fresh": str(tmp_path / "new.jsonl")},
        "probes": ["masked-number"],
        "conditions": {"masked": ["silence"], "cropped": ["silence", "crop"]},
    }


def compute_contrasts(recipe, output_directory, expectations, **models):
    hypotheses = [{"metric": "masked_recovery", "expect": expect} for expect in expectations]
    probegen.generate(recipe | {"hypotheses": hypotheses}, output_directory)
    for model, predict in models.items():
        write_predictions(output_directory, model, predict)
    return {
        (row.model, row.hypothesis): row
        for row in probegen.score(output_directory, report=False).contrasts
    }


def build_predictor(predicate):
    """Return a predictor that recovers the masked text of the rows that satisfy `predicate`."""
    return lambda row: row["text"] if predicate(row) else row["spoken_text"]


def test_benchmark_fitting_requires_effect_beyond_control(controlled_recipe, tmp_path):
    paired, controlled, cross_corpus = (
        "masked > cropped",
        "masked - cropped > masked@fresh - cropped@fresh",
        "masked > masked@fresh",
    )
    rows = compute_contrasts(
        controlled_recipe,
        tmp_path / "out",
        [paired, controlled, cross_corpus, "masked < cropped"],
        guesser=build_predictor(lambda row: row["condition"] == "masked"),
        reciter=build_predictor(lambda row: row["condition"] == "masked" and not row["corpus"]),
    )
    assert [rows["guesser", name].finding for name in (paired, controlled, "masked < cropped")] == [
        "supported",
        "inconclusive",
        "contradicted",
    ]
    assert "context-sensitive" in rows["guesser", paired].sentence
    assert "clips" in rows["guesser", controlled].sentence
    assert rows["reciter", cross_corpus].finding == "supported"
    assert [key for key, row in rows.items() if "benchmark fitting" in row.sentence] == [
        ("reciter", controlled),
        ("reciter", cross_corpus),
    ]
    assert (rows["reciter", paired].n, rows["reciter", paired].difference) == (24, 1)


def test_contrast_is_inconclusive_if_unscored_cases_could_reverse_it(controlled_recipe, tmp_path):
    def predict(row):
        clip_index = int(row["source_id"].removeprefix("old").removeprefix("new"))
        if row["condition"] == "cropped" and clip_index >= 11:
            return ""
        is_recovered = row["condition"] == "masked" and clip_index < 11
        return row["text"] if is_recovered else row["spoken_text"]

    (row,) = compute_contrasts(
        controlled_recipe, tmp_path / "out", ["masked > cropped"], m=predict
    ).values()
    assert row.p < 0.05
    assert row.finding == "inconclusive"
    assert "unscored" in row.sentence


def test_default_comparisons_pair_swept_conditions_with_baselines(recipe):
    fresh = {"revoice": {"speaker": "fresh", "pool": "chat"}}
    recipe["conditions"] |= {
        "near": ["silence", {"crop": {"margin": [0.5, 2]}}],
        "same": [{"revoice": {"speaker": "same"}}, "silence"],
        "fresh": [fresh, "silence"],
    }
    designs = {(c.a, c.b): c.design for c in load_recipe(recipe).comparisons}
    assert {
        ("near[margin=0.5]", "masked"),
        ("near[margin=2]", "masked"),
        ("with-chat", "masked"),
        ("same", "masked"),
    } <= designs.keys()
    assert [pair for pair, design in designs.items() if design == "controlled"] == [
        ("fresh", "same")
    ]


def test_check_fails_on_unsupported_hypothesis(recipe, tmp_path):
    recipe |= {
        "models": [get_scripted_model("hash_audio")],
        "hypotheses": [{"metric": "masked_recovery", "expect": "masked > cropped"}],
    }
    path = write_recipe(tmp_path / "r.yaml", recipe)
    result = run_cli(
        "run", path, "--out", tmp_path / "out", "--allow-code", "--check", "--no-report"
    )
    assert result.returncode == 1
    assert "Unsupported hypotheses" in result.stderr
    assert read_csv(tmp_path / "out/contrasts.csv")[0]["finding"] == "inconclusive"
