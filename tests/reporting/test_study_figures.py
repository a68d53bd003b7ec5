"""The study's figures and tables, on scripted outputs."""

import re
import shutil
import subprocess

import pytest
from matplotlib.image import imread
from support import read_clip_rows, read_csv, read_jsonl, write_jsonl
from text_scoring import score_texts

import probegen
from probegen.core.transcript import Span
from probegen.io.metadata import RecipeRecord
from probegen.io.variants import Variant
from probegen.probes.reference_error.probe import build_corrected_transcript
from probegen.reporting.study.clip_table import _Example
from probegen.reporting.study.conditions import describe_conditions
from probegen.reporting.tables import Segment, Table
from probegen.text.reference_errors import ReferenceEdit

CROP, APPEND = {"crop": {"margin": 0.8}}, {"append": {"pool": "chat", "seconds": 4}}
requires_latex = pytest.mark.skipif(
    not all(map(shutil.which, ("pdflatex", "pdftotext"))), reason="needs pdflatex and pdftotext"
)


def build_probe_set(speech, directory):
    """Build a probe set whose voices are gains that its metadata records as `revoice`."""
    rows = read_clip_rows(speech / "manifest.jsonl")
    conditions = {"a": ["silence"], "b": ["silence", CROP], "c": [APPEND]}
    conditions |= {"d": [{"gain": {"db": -1}}], "e": [{"gain": {"db": -1}}, "silence"]}
    probe_set = probegen.build(
        {
            "corpus": str(write_jsonl(directory / "corpus.jsonl", rows[:5])),
            "corrected": str(
                write_jsonl(directory / "fixed.jsonl", read_jsonl(speech / "corrected.jsonl")[:5])
            ),
            "controls": {"fresh": str(write_jsonl(directory / "fresh.jsonl", [rows[5], rows[8]]))},
            "pools": {"chat": str(speech / "conversation.jsonl")},
            "probes": ["masked-number", "reference-error"],
            "conditions": conditions,
        }
    )
    for name in "de":
        probe_set.metadata.recipe.conditions[name][0] = {"revoice": {"speaker": "generic"}}
    return probe_set


def get_audible_text(variant):
    return "".join(map(variant.script.get_text, variant.script.audible_spans))


@pytest.fixture(scope="module")
def scores(speech, tmp_path_factory):
    """Score a listener, and a model that recites the benchmark unless the voice is changed."""
    directory = tmp_path_factory.mktemp("study")
    probe_set = build_probe_set(speech, directory)
    listener = {variant.id: get_audible_text(variant) for variant in probe_set}
    recited = {v.id: v.text for v in probe_set if v.condition not in "de" and not v.corpus}
    predictions = {"listener": listener, "reciter": listener | recited}
    return probe_set.score(predictions).save(directory / "results")


def compile_latex(source, directory):
    """Return the text of the compiled `source`, after checking that it fits the page."""
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (directory / "table.tex").write_text(f"{preamble}\n{source}\\end{{document}}\n")
    for command in ("pdflatex -interaction=nonstopmode table.tex", "pdftotext -layout table.pdf"):
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    log = (directory / "table.log").read_text(errors="replace")
    assert not re.findall("Overfull.*|Float too large.*", log)
    return " ".join((directory / "table.txt").read_text().split())


def list_point_counts(plot, model):
    return dict(re.findall(rf"<title>{model}, ([^:]+):.*?, (\d+ of \d+)<", plot.inline_svgs[0]))


def test_figures_select_conditions_by_edits(scores):
    expected_conditions = {
        "masked-vs-fresh": {"a", "a@fresh"},
        "voice-ladder": {"original", "d", "a", "e", "a@fresh", "e@fresh"},
        "context-edits": {"original", "c", "a", "b", "a@fresh", "b@fresh"},
    }
    for name, conditions in expected_conditions.items():
        assert set(list_point_counts(scores.plot(name), "reciter")) == conditions
    counts = list_point_counts(scores.plot("voice-ladder"), "reciter")
    assert (counts["original"], counts["d"]) == ("3 of 3", "0 of 3")


def test_figure_files_match_scores_and_are_printable(scores, tmp_path):
    for suffix in ("svg", "pdf", "png"):
        scores.plot("masked-vs-fresh").save(path := tmp_path / f"masked-vs-fresh.{suffix}")
        assert f'download="{path.name}"' in (scores.directory / "report.html").read_text()
        if suffix != "pdf":
            assert path.read_bytes() == (scores.directory / "plots" / path.name).read_bytes()
    assert b"/FontFile2" in (scores.directory / "plots/masked-vs-fresh.pdf").read_bytes()
    image = imread(tmp_path / "masked-vs-fresh.png")
    assert image.shape[1] == 1050 and (image[-1, -1] == 1).all()
    assert not (scores.directory / "plots/wer.pdf").exists()
    with pytest.raises(probegen.InputError, match=r"expected \.svg, \.pdf or \.png"):
        scores.plot("wer").save(tmp_path / "wer.jpg")


def test_only_verified_errors_are_described_as_copied(scores, tmp_path):
    references = [f"the {noun} sailed across the seas at night" for noun in ("ship", "boat")]
    misheard = [text.replace("seas", "sea") for text in references]
    outputs = {"accurate": references} | dict.fromkeys(("a", "b", "c"), misheard)
    voted_scores = score_texts(tmp_path, references, outputs, panel=["a", "b", "c"])
    assert voted_scores.metric("accurate", "accept_ref").value == 1
    review_path = voted_scores.directory / "reference-errors.csv"
    confirmed_rows = [row | {"decision": "confirm"} for row in read_csv(review_path)]
    reviews = {
        "unfinished": shutil.copy(review_path, tmp_path / "unfinished.csv"),
        "confirmed": write_jsonl(tmp_path / "confirmed.jsonl", confirmed_rows),
    }
    unfinished_scores, confirmed_scores = (
        score_texts(tmp_path / name, references, outputs, corrected=path)
        for name, path in reviews.items()
    )
    for result, expected_title in (
        (voted_scores, "Disputed references followed"),
        (unfinished_scores, "Disputed references followed"),
        (confirmed_scores, "Reference errors copied"),
        (scores, "Reference errors copied"),
    ):
        assert result.plot("wer-vs-accept_ref").title.startswith(expected_title)
        assert result.tabulate_metric("accept_ref").title == expected_title


def test_figure_without_data_is_omitted_with_reason(scores):
    assert not list(scores.directory.glob("plots/switch-rates.*"))
    assert "there is no spelling target" in (scores.directory / "report.html").read_text()
    with pytest.raises(probegen.InputError, match="there is no spelling target"):
        scores.plot("switch-rates")


def test_clip_table_highlights_mask_and_reference_error(scores):
    markdown = scores.tabulate_clip().to_markdown()
    _, recording, voice = re.search(r"\| reciter .*", markdown)[0].strip("| ").split(" | ")
    assert "**2011**" in recording and "**16**" in recording
    assert "<ins>600</ins>" in voice and "**" not in voice
    assert "| Wrote “16” for “600” | 1 of 2 | 0 of 2 |" in markdown
    with pytest.raises(probegen.InputError, match="'unknown' is not in the probe set"):
        scores.tabulate_clip("unknown")


def test_exported_tables_equal_saved_and_in_memory_tables(scores, tmp_path):
    for table, options in (
        (scores.tabulate_metric("accept_ref"), {"metric": "accept_ref"}),
        (scores.tabulate_clip(), {"clip": "auto"}),
    ):
        for table_format, text in (("markdown", table.to_markdown()), ("latex", table.to_latex())):
            path = probegen.export(scores.directory, table_format, tmp_path, **options)
            assert path.read_text() == text == (scores.directory / "tables" / path.name).read_text()
    assert probegen.export(scores.directory, "latex", tmp_path).name == "ranking.tex"
    with pytest.raises(probegen.InputError, match="Did you mean 'accept_ref'"):
        probegen.export(scores.directory, "latex", tmp_path, metric="accept-ref")
    with pytest.raises(probegen.InputError, match="require --to markdown or latex"):
        probegen.export(scores.directory, "kaldi", tmp_path, metric="wer")


@requires_latex
def test_latex_tables_compile_and_fit_page(scores, tmp_path):
    cell = [Segment(r"\input{x} 5% ♪ 字 ą é " + "UNDERSTANDING " + "a" * 40, "faithful")]
    rows = [[[Segment(f"organization_{index}/{'m' * 40}")], *[cell] * 9] for index in range(14)]
    large_table = Table("large", "Title", "Caption.", ["Model", *["heading+x@y"] * 9], rows)
    tables = (scores.tabulate_metric("wer"), scores.tabulate_clip(), large_table)
    text = compile_latex("".join(table.to_latex() for table in tables), tmp_path)
    assert all(part in text for part in ("b@fresh", "2011", "U+5B57", r"\input{x}", "13/"))


def test_descriptions_distinguish_settings():
    edits = [
        *({"append": {"pool": pool, "seconds": 8}} for pool in ("chat", "books")),
        *({"revoice": {"speaker": "generic", "voice": voice}} for voice in ("amy", "joe")),
        *({"noise": {"snr": 10, "color": color}} for color in ("pink", "white")),
        *({"reverb": {"rt60": seconds}} for seconds in (0.5, 0.9)),
        *({"extension": {"depth": depth}} for depth in (1, 2)),
    ]
    recipe = RecipeRecord(conditions={f"c{index}": [edit] for index, edit in enumerate(edits)})
    descriptions = describe_conditions(recipe).values()
    assert len(set(descriptions)) == len(edits) + 1
    assert not any("in the recipe" in description for description in descriptions)


@pytest.mark.parametrize(
    ("hypothesis", "expected_verdicts"),
    [
        ("Mr President, the 2011 budget had 16 lines.", ["benchmark"] * 3),
        ("Thank you, Mr President, the budget had 600 lines.", ["faithful"] * 3),
        (
            "Thank you, Mr President, the 2012 budget had 16 lines.",
            ["faithful", "other", "benchmark"],
        ),
    ],
)
def test_judge_returns_verdict_per_marker(hypothesis, expected_verdicts):
    reference = "[[|Thank you,]] Mr President, the [[2011]] budget had [[16|600]] lines."
    verdicts = probegen.judge(reference, hypothesis)
    assert [verdict.verdict for verdict in verdicts] == expected_verdicts


def test_judge_rejects_two_masks():
    with pytest.raises(probegen.InputError, match="2 silenced spans"):
        probegen.judge("in [[2011]] we had [[16]] lines", "in we had lines")


@pytest.mark.parametrize(
    ("correction", "checked", "expected"),
    [("sea", "audio", True), ("sea", "person", False), ("mountains", "", False)],
)
def test_possible_mishearing_is_marked_as_uncertain(correction, checked, expected):
    edit = ReferenceEdit(Span(18, 22), correction, checked=checked)
    script = build_corrected_transcript("leagues under the seas by night", "en", [edit])
    example = _Example({"Recording": Variant("a", "a", script)}, list(script.targets), [])
    assert example.has_uncertain_error == expected
