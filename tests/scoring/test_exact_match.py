"""The exact-match test, on published predictions with and without copied references."""

import pytest
from leaderboards import get_accused, score_leaderboard
from scripted_outputs import mix_references, read_prediction_rows

MODELS = ("assemblyai-universal", "azure", "deepgram-nova-3", "whisper-base", "whisper-tiny")


@pytest.fixture(scope="module")
def leaderboard(data):
    directory = data / "predictions/librispeech-test-clean"
    rows = {model: read_prediction_rows(directory / f"{model}.jsonl.gz") for model in MODELS}
    outputs = {model: [row["pred_text"] for row in rows[model]] for model in MODELS}
    return [row["text"] for row in rows["azure"]], outputs


@pytest.mark.parametrize("copied_share", [0.25, 1])
def test_exact_match_detects_copied_references(leaderboard, tmp_path, copied_share):
    references, outputs = leaderboard
    copied_outputs = mix_references(references, outputs["deepgram-nova-3"], copied_share, 0)
    scores = score_leaderboard(tmp_path, references, outputs | {"deepgram-nova-3": copied_outputs})
    [row] = [row for row in scores.models if row.finding == "suspect"]
    assert (row.model, row.evidence.split()[0]) == ("deepgram-nova-3", "exact-match")
    assert "Matches the reference exactly in" in row.sentence


def test_exact_match_has_no_false_positive_with_two_weak_peers(leaderboard, tmp_path):
    references, outputs = leaderboard
    models = ("assemblyai-universal", "whisper-base", "whisper-tiny")
    scores = score_leaderboard(tmp_path, references, {model: outputs[model] for model in models})
    [result] = [r for r in scores.evidence if (r.model, r.test) == (models[0], "exact-match")]
    assert result.rate > 0.5
    assert not get_accused(scores)
