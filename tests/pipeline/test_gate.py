"""`--fail-on`, `--check` and `--expect`, with scripted predictions."""

import re
import shlex
import shutil

import pytest
import yaml
from support import (
    TESTS_DIRECTORY,
    read_clip_rows,
    read_csv,
    read_jsonl,
    run_cli,
    write_jsonl,
    write_predictions,
)
from typer.testing import CliRunner

import probegen
from probegen.cli.app import app
from probegen.pipeline.recipe.loading import load_recipe

REFERENCE = "the fishing fleet has lost many boats this long winter".split()
NON_INFERIORITY = "new <= old + 0.2"

GATES_PAGE = (TESTS_DIRECTORY.parent / "docs/gates.md").read_text()
[CI_RECIPE] = re.findall(r"```yaml\n(.*?)```", GATES_PAGE, re.DOTALL)
[CI_COMMAND] = re.findall(r"- run: (probegen .*)", GATES_PAGE)


def write_model(path, clip_count, error_indices=(), missing_indices=(), speaker_count=30):
    """Write predictions of ten words per clip, with one error in each of `error_indices`."""
    rows = [
        {
            "id": f"{path.stem.partition('DATASET_')[2]}clip{index}",
            "speaker": f"speaker{index % speaker_count}",
            "duration": 1 + index,
            "text": " ".join(REFERENCE),
            "pred_text": " ".join(REFERENCE[index in error_indices :]),
        }
        for index in range(clip_count)
        if index not in missing_indices
    ]
    write_jsonl(path, rows)


def check_files(tmp_path, *expectations, **options):
    """Return the exit code and the contrasts for the prediction files in `tmp_path / "in"`."""
    try:
        exit_code, scores = (
            0,
            probegen.score(
                tmp_path / "in", tmp_path / "out", expect=expectations, report=False, **options
            ),
        )
    except probegen.ProbegenError as error:
        if not error.scores:
            raise
        exit_code, scores = error.exit_code, error.scores
    return exit_code, scores.contrasts


@pytest.mark.parametrize(
    ("clip_count", "new_model", "finding", "message"),
    [
        (300, {}, "supported", "outputs are identical"),
        (12, {}, "supported", "cannot show that for other clips"),
        (3, {}, "inconclusive", "too little data (3 clips)"),
        (600, {"error_indices": {0, 1, 2}}, "supported", "within the margin of +0.2 by 0.18"),
        (300, {"error_indices": range(32)}, "contradicted", "misses the margin of +0.2 by 0.80"),
        (12, {"error_indices": {2, 3}}, "inconclusive", "too little data (12 clips)"),
        (300, {"missing_indices": {0}}, "inconclusive", "new has no output for 1 clip"),
        (300, {"missing_indices": range(200)}, "inconclusive", "new has no output for 200 clips"),
    ],
)
def test_non_inferiority_margin(tmp_path, clip_count, new_model, finding, message):
    write_model(tmp_path / "in/old.jsonl", clip_count, {0, 1})
    write_model(tmp_path / "in/new.jsonl", clip_count, **{"error_indices": {0, 1}} | new_model)
    exit_code, [row] = check_files(tmp_path, NON_INFERIORITY)
    assert (exit_code, row.finding) == (int(finding != "supported"), finding)
    assert message in row.sentence
    assert read_csv(tmp_path / "out/contrasts.csv")[0]["finding"] == finding


def test_operators_bounds_and_metrics(tmp_path):
    for model, error_count in (("old", 120), ("new", 60), ("1000", 60)):
        write_model(tmp_path / f"in/{model}.jsonl", 300, range(error_count))
    expected = {
        "new < old": "supported",
        "new <= old - 1": "supported",
        "new <= old - 3": "contradicted",
        "old+0.2>=new": "supported",
        "old - new < 1": "contradicted",
        "old - new > 1": "supported",
        "new <= 1000": "supported",
        "new < 1000": "inconclusive",  # a model's name is not a bound
        "new < 3%": "supported",
        "new < 2.1": "inconclusive",
        "3 > old": "contradicted",
        "cer: old < 3": "supported",
        "coverage: new > 80": "supported",
    }
    _, rows = check_files(tmp_path, *expected, cer=True)
    assert {row.hypothesis: row.finding for row in rows} == expected


def test_few_speakers_limit_the_claim(tmp_path):
    write_model(tmp_path / "in/old.jsonl", 300, range(9), speaker_count=3)
    write_model(tmp_path / "in/new.jsonl", 300, range(3), speaker_count=3)
    exit_code, [row] = check_files(tmp_path, NON_INFERIORITY)
    assert exit_code == 0
    assert "only for these 3 speakers" in row.sentence


def test_gain_on_one_dataset_hides_no_loss_on_another(tmp_path):
    for model, dataset, error_count in (
        *[("old", "calls", 120), ("new", "calls", 0)],
        *[("old", "books", 0), ("new", "books", 30)],
    ):
        write_model(tmp_path / f"in/MODEL_{model}_DATASET_{dataset}.jsonl", 300, range(error_count))
    exit_code, rows = check_files(tmp_path, NON_INFERIORITY)
    assert exit_code == 1
    assert {row.a: row.finding for row in rows} == {
        "new (original) on books": "contradicted",
        "new (original) on calls": "supported",
    }
    assert check_files(tmp_path, f"wer in original@calls: {NON_INFERIORITY}")[0] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expect": "new <= olde + 0.2"}, "unknown model or condition 'olde'. Did you mean 'old'"),
        ({"expect": "new <= old + 5%"}, "a margin in points"),
        ({"expect": "new <= old * 1.05"}, "invalid `expect`"),
        ({"expect": "1 < 2"}, "invalid `expect`"),
        ({"expect": "new != old + 1"}, "allows no margin"),
        ({"expect": "new <= new + 1"}, "are identical"),
        ({"expect": "wre: new < 5"}, "Did you mean 'wer'"),
        ({"check": True}, "--check requires `hypotheses`"),
        ({"fail_on": "untested"}, "'suspect' or 'fitted'"),
    ],
)
def test_invalid_gate_is_an_input_error(tmp_path, options, message):
    for model in ("old", "new"):
        write_model(tmp_path / f"in/{model}.jsonl", 3)
    with pytest.raises(probegen.InputError, match=message):
        probegen.score(tmp_path / "in", tmp_path / "out", **options)


def test_cli_reports_untested_models_and_failed_expectation(tmp_path):
    write_model(tmp_path / "in/old.jsonl", 300)
    write_model(tmp_path / "in/new.jsonl", 300, range(30))
    options = ["--out", tmp_path / "out", "--fail-on", "suspect", "--expect", NON_INFERIORITY]
    result = run_cli("score", tmp_path / "in", *options)
    assert result.returncode == 1
    assert "could not test old, new" in result.stdout
    assert "misses the margin of +0.2 by 0.80 points" in result.stderr
    assert "misses the margin" in (tmp_path / "out/report.html").read_text()


@pytest.fixture
def ci_recipe(speech, tmp_path, monkeypatch):
    """Return the CI job's recipe. `results` has its probe set and a faithful model `old`."""
    monkeypatch.chdir(tmp_path)
    clip = read_clip_rows(speech / "manifest.jsonl")[1]
    write_jsonl(
        tmp_path / "clips.jsonl", [clip | {"id": f"c{i}", "speaker": f"s{i}"} for i in range(24)]
    )
    recipe = yaml.safe_load(CI_RECIPE) | {"models": []}
    probegen.generate(recipe, "results")
    write_predictions(tmp_path / "results", "old", lambda row: row["spoken_text"])
    return recipe


@pytest.mark.parametrize(
    ("old_text", "new_text", "exit_code", "message"),
    [
        ("spoken", "spoken", 0, ""),
        ("spoken", "spoken.partition(' ')[2]", 1, "misses the margin of +0.2"),
        ("spoken", "reference", 3, "new is suspect"),
        ("reference", "reference", 1, "misses the bound of 40"),  # both models are `untested`
    ],
)
def test_ci_job_with_stored_predictions(
    ci_recipe, tmp_path, old_text, new_text, exit_code, message
):
    texts = {row["condition"]: row["spoken_text"] for row in read_jsonl("results/manifest.jsonl")}
    column = "spoken_text" if old_text == "spoken" else "text"
    write_predictions(tmp_path / "results", "old", lambda row: row[column])
    # A CI job starts with a result directory that has only the old predictions.
    rows = read_jsonl("results/predictions/old.jsonl")
    shutil.rmtree("results")
    write_jsonl(tmp_path / "results/predictions/old.jsonl", rows)
    (tmp_path / "checkpoint.py").write_text(
        "def transcribe(audio, language):\n"
        "    is_masked = bytes(6400) in audio[4000:-4000].tobytes()\n"
        f"    reference = {texts['original']!r}\n"
        f"    spoken = {texts['masked']!r} if is_masked else reference\n"
        f"    return {new_text}\n"
    )
    recipe_text = CI_RECIPE.replace("./checkpoint", "'python:checkpoint.py:transcribe'")
    (tmp_path / "gate.yaml").write_text(recipe_text)
    arguments = [*shlex.split(CI_COMMAND)[1:], "--allow-code", "--no-report"]
    error = CliRunner().invoke(app, arguments).exception
    assert (error.exit_code if error else 0) == exit_code, error
    assert message in str(error)
    assert not error or error.scores.directory.name == "results"
    assert len(read_csv("results/contrasts.csv")) == 3


def test_fail_on_fitted_ignores_suspect_model(ci_recipe, tmp_path):
    write_predictions(tmp_path / "results", "new", lambda row: row["text"])
    probegen.score("results", fail_on="fitted", report=False)
    with pytest.raises(probegen.CheckError, match="new is suspect"):
        probegen.score("results", fail_on="suspect", report=False)


def test_unscored_outputs_cannot_satisfy_a_bound(ci_recipe, tmp_path):
    def predict(row):
        is_unscored = row["condition"] == "masked" and int(row["source_id"][1:]) >= 14
        return "" if is_unscored else row["spoken_text"]

    write_predictions(tmp_path / "results", "new", predict)
    with pytest.raises(probegen.ProbegenError, match=r"new: .* unscored outputs could change"):
        probegen.score("results", check=True, report=False)
    probegen.score("results", expect="new <= old + 5", report=False)  # omits the recipe's bound


def test_hypothesis_on_absent_model_fails_the_check(ci_recipe):
    with pytest.raises(probegen.ProbegenError, match="no condition or scored model is named new"):
        probegen.score("results", check=True, report=False)


def test_gate_on_in_memory_scores(ci_recipe):
    probe_set = probegen.build(ci_recipe)
    faithful = {row["id"]: row["spoken_text"] for row in read_jsonl("results/manifest.jsonl")}
    probe_set.score({"old": faithful, "new": faithful}, check=True, fail_on="fitted")
    with pytest.raises(probegen.ProbegenError, match="misses the bound of 40 by 60"):
        probe_set.score(
            {"new": {variant.id: variant.text for variant in probe_set}},
            expect="masked_recovery in masked: new < 40",
        )


def test_margin_with_sweep_and_effects(recipe):
    recipe["conditions"]["near"] = ["silence", {"crop": {"margin": [0.5, 2]}}]
    recipe["hypotheses"] = ["near <= masked + 2", "masked - cropped > with-chat - cropped - 1.5"]
    assert [(c.a, c.b, c.direction, c.bound) for c in load_recipe(recipe).comparisons] == [
        ("near[margin=0.5]", "masked", -1, 2),
        ("near[margin=2]", "masked", -1, 2),
        ("masked - cropped", "with-chat - cropped", 1, -1.5),
    ]
