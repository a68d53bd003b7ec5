"""Several datasets in one command: a finding per model and dataset, and a rank by the mean."""

from statistics import fmean

import pytest
from leaderboards import get_accused, simulate_leaderboard
from scripted_outputs import build_sentences, get_model_rows, read_prediction_rows
from support import read_csv, write_jsonl

import probegen


def write_dataset(directory, dataset, references, outputs):
    for model, texts in outputs.items():
        rows = [
            {"id": f"{dataset}-{i}", "speaker": f"{dataset}{i % 40}", "text": a, "pred_text": b}
            for i, (a, b) in enumerate(zip(references, texts, strict=True))
        ]
        write_jsonl(directory / f"MODEL_{model}_DATASET_board_{dataset}_test.jsonl", rows)


def score_directory(directory, **options):
    return probegen.score(directory / "in", directory / "out", **{"report": False} | options)


def drop_last_words(texts, step):
    return [text.rpartition(" ")[0] if i % step == 0 else text for i, text in enumerate(texts)]


def test_table_shows_which_model_is_fitted_to_which_dataset(tmp_path):
    write_dataset(tmp_path / "in", "calls", *simulate_leaderboard(1, 5, 300, copying=[0.6]))
    references, outputs = simulate_leaderboard(2, 5, 300)
    del outputs["m04"]
    write_dataset(tmp_path / "in", "talks", references, outputs)
    scores = score_directory(tmp_path, report=True)
    rows = read_csv(tmp_path / "out/findings.csv")
    assert len(rows) == 9
    flagged = [(row["model"], row["dataset"]) for row in rows if row["finding"] == "suspect"]
    assert flagged == [("m00", "board_calls_test")]
    models = get_model_rows(scores)
    assert get_accused(scores) == {"m00"} and models["m00"].sentence.startswith("On calls: ")
    assert (models["m04"].rank, models["m04"].mean_wer) == (None, None)
    assert "Unranked" in models["m04"].sentence and "lacks talks" in models["m04"].sentence

    strongest = min((row for row in scores.evidence if row.p is not None), key=lambda row: row.p)
    test_count = sum(row.p is not None for row in scores.evidence)
    assert strongest.corrected_p == pytest.approx(strongest.p * test_count, rel=1e-9, abs=0)

    markdown = probegen.export(tmp_path / "out", "markdown", tmp_path / "table.md").read_text()
    assert markdown.startswith("| Rank | Model | Mean WER | calls | talks | Finding |")
    rate = f"{100 * float(rows[[row['model'] for row in rows].index('m00')]['wer']):.2f}"
    assert f"| {rate} suspect |" in markdown
    latex = probegen.export(tmp_path / "out", "latex", tmp_path / "table.tex").read_text()
    assert rf"{rate}\\\scriptsize suspect" in latex
    assert 'id="dataset:calls"' in (tmp_path / "out/report.html").read_text()


def test_rank_is_by_the_mean_over_datasets_and_not_by_the_pooled_rate(tmp_path):
    large, small = build_sentences(300, lambda _: ""), build_sentences(40, lambda _: "", seed=1)
    write_dataset(tmp_path / "in", "large", large, {"a": large, "b": drop_last_words(large, 3)})
    write_dataset(tmp_path / "in", "small", small, {"a": drop_last_words(small, 1), "b": small})
    scores = score_directory(tmp_path)
    first, second = scores.models
    assert [(row.model, row.rank) for row in scores.models] == [("b", 1), ("a", 2)]
    assert second.wer < first.wer
    assert first.mean_wer == pytest.approx(fmean(r.wer for r in scores.findings if r.model == "b"))
    [pair] = [row for row in scores.comparisons if row.metric == "mean_wer"]
    assert pair.low < pair.difference == pytest.approx(first.mean_wer - second.mean_wer)
    assert pair.high < 0


def test_alias_joins_two_names_of_one_model(tmp_path):
    texts = build_sentences(20, lambda _: "")
    write_dataset(tmp_path / "in", "x", texts[:10], {"org-big": texts[:10], "b": texts[:10]})
    write_dataset(tmp_path / "in", "y", texts[10:], {"org-big-v1": texts[10:], "b": texts[10:]})
    assert "--alias org-big=org-big-v1" in " ".join(score_directory(tmp_path).notes)
    scores = score_directory(tmp_path, alias=["org/big-v1=org/big"])
    assert {row.model: row.rank for row in scores.models} == {"b": 1, "org-big": 1}
    for alias, message in [
        (["org-big=b"], "both define the model 'b'"),
        (["missing=b"], "does not match exactly one model"),
        (["org-big"], "expected OLD=NEW"),
        (["org-big=org-big-v1", "org-big-v1=c"], "renames both"),
    ]:
        with pytest.raises(probegen.InputError, match=message):
            score_directory(tmp_path, alias=alias)


def test_held_out_part_is_compared_only_with_its_own_dataset(tmp_path):
    hard, easy = build_sentences(200, lambda _: ""), build_sentences(600, lambda _: "", seed=1)
    write_dataset(tmp_path / "in", "hard", hard, {"a": drop_last_words(hard, 1)})
    write_dataset(tmp_path / "in", "easy", easy, {"a": easy})
    (tmp_path / "held-out.txt").write_text("\n".join(f"hard-{i}" for i in range(100)))
    scores = score_directory(tmp_path, held_out=tmp_path / "held-out.txt")
    assert [row.dataset for row in scores.evidence if row.test == "held-out"] == ["board_hard_test"]
    assert not get_accused(scores)


def test_each_dataset_is_scored_in_its_own_language(data, tmp_path):
    def copy_files(language):
        for path in sorted((data / "predictions/fleurs" / language).glob("*.jsonl*"))[:2]:
            name = f"{path.name.partition('.')[0]}.jsonl"
            write_jsonl(tmp_path / "in" / language / name, read_prediction_rows(path)[:40])

    expected = {}
    for language in ("de", "fr"):
        copy_files(language)
        scores = probegen.score(tmp_path / "in" / language, tmp_path / language, report=False)
        expected |= {(row.model, language): row.wer for row in scores.models}
    findings = score_directory(tmp_path).findings
    assert {(row.model, row.dataset): row.wer for row in findings} == expected
    copy_files("zh")
    with pytest.raises(probegen.InputError, match="cannot be averaged"):
        score_directory(tmp_path)


def test_subset_is_scored_whole_and_does_not_narrow_the_interval_of_the_mean(tmp_path):
    texts = build_sentences(100, lambda _: "")
    outputs = {"a": texts, "b": drop_last_words(texts, 4)}
    write_dataset(tmp_path / "in", "full", texts, outputs)
    for path in list((tmp_path / "in").iterdir()):
        write_jsonl(
            path.with_name(path.name.replace("full", "part")), read_prediction_rows(path)[:96]
        )
    scores = score_directory(tmp_path)
    assert scores.metric("b", "wer").k == 25
    assert [row.k for _, _, row in scores.breakdown if row[:3] == ("b", "original", "wer")] == [
        25,
        24,
    ]
    margins = {(r.condition, r.metric): r.high - r.difference for r in scores.comparisons}
    dataset_margins = [margins[f"original@board_{name}_test", "wer"] for name in ("full", "part")]
    assert margins["original", "mean_wer"] == pytest.approx(fmean(dataset_margins))
