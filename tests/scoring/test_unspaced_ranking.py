"""Scripts without spaces are ranked by the folded CER."""

import pytest
from support import read_csv, write_jsonl

import probegen
from probegen.io.results import ResultDirectory
from probegen.reporting.terminal import show_scores

REFERENCE = "我们这个门没有花三十五万块钱"
OUTPUTS = {"right": "我們這個門沒有花35萬塊錢", "wrong": "我们这个门有花三十六万块钱"}


def score_models(directory, **options):
    for model, output in OUTPUTS.items():
        rows = [
            {"id": i, "text": f"{REFERENCE}{suffix}", "pred_text": f"{output}{suffix}"}
            for i, suffix in enumerate("啊吧呢呀啦哦嘛哈")
        ]
        write_jsonl(directory / f"in/{model}.jsonl", rows)
    return probegen.score(directory / "in", directory / "out", language="zh", **options)


def export_rankings(directory):
    formats = ("markdown", "latex")
    return [probegen.export(directory / "out", f, directory / f).read_text() for f in formats]


def test_models_are_ranked_by_folded_cer(tmp_path):
    scores = score_models(tmp_path)
    assert scores.metric("right", "cer").value > scores.metric("wrong", "cer").value
    rows = read_csv(tmp_path / "out/models.csv")
    assert [(row["model"], float(row["wer"])) for row in rows] == [
        ("right", 0),
        ("wrong", pytest.approx(2 / 15, abs=1e-4)),
    ]
    assert {"folded_cer", "cer"} <= {row.metric for row in scores.comparisons}
    assert all("Folded CER" in text for text in export_rankings(tmp_path))
    header, delimiter, *_ = export_rankings(tmp_path)[0].splitlines()
    assert header.count("|") == delimiter.count("|")
    assert '<th scope="col">Folded CER</th>' in (tmp_path / "out/report.html").read_text()


def test_undisputed_rate_counts_characters(tmp_path):
    corrected = [{"id": 0, "text": f"{REFERENCE}喔".replace("块钱", "块")}]
    path = write_jsonl(tmp_path / "corrected.jsonl", corrected)
    undisputed = score_models(tmp_path, corrected=path).metric("wrong", "undisputed_wer")
    assert (undisputed.k, undisputed.n) == (8 * 2, 8 * 15 - 2)


def test_whisper_normalizer_ranks_by_plain_cer(tmp_path):
    scores = score_models(tmp_path, normalizer="whisper", report=False)
    assert [rule.metric for rule in scores.normalizers] == ["cer"]
    assert [row.model for row in scores.models] == ["wrong", "right"]


def test_strict_cer_appears_in_all_ranking_formats(tmp_path, capsys):
    scores = score_models(tmp_path)
    strict_cer = scores.metric("right", "cer").value
    assert float(read_csv(tmp_path / "out/models.csv")[0]["strict_cer"]) == pytest.approx(
        strict_cer, abs=1e-4
    )
    show_scores(scores, ResultDirectory(scores.directory), scores.conclusions)
    texts = [capsys.readouterr().out, (tmp_path / "out/report.html").read_text()]
    texts += export_rankings(tmp_path)
    assert all("Strict CER" in text and f"{100 * strict_cer:.2f}" in text for text in texts)
