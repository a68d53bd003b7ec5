"""Run the examples in README.md and docs/, and validate their links."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml
from support import TESTS_DIRECTORY, read_clip_rows, read_jsonl, write_jsonl, write_predictions
from typer.testing import CliRunner

import probegen
from probegen.cli.app import app
from probegen.pipeline.recipe.loading import load_recipe
from probegen.probes import PROBES
from probegen.recognizers.architectures.whisper import Whisper
from probegen.scoring.metrics import collect_metrics

ROOT = TESTS_DIRECTORY.parent
README = ROOT / "README.md"
TUTORIAL, PYTHON_PAGE = ROOT / "docs/tutorial.md", ROOT / "docs/python.md"
# Commands run in this order, because later pages use the files that earlier pages create.
FIRST_PAGES = [README, ROOT / "docs/recipes.md"]
PAGES = list(dict.fromkeys([*FIRST_PAGES, *sorted(ROOT.glob("docs/*.md"))]))


def list_code_blocks(language, pages=PAGES):
    return [
        block
        for page in pages
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    ]


def list_anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)$", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.fixture
def demo_corpus(speech, tmp_path, monkeypatch):
    """Create a two-clip substitute for the demo's corpus in a temporary working directory."""
    monkeypatch.chdir(tmp_path)
    manifest = shutil.copytree(speech, tmp_path / "probegen-demo/corpus") / "manifest.jsonl"
    write_jsonl(manifest, read_jsonl(manifest)[1:4:2])


@pytest.mark.slow
def test_commands_succeed_and_recipes_load(speech, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        row | {"speaker": f"s{index // 2}"}
        for index, row in enumerate(read_clip_rows(speech / "manifest.jsonl")[1:9:2])
    ]
    write_jsonl(tmp_path / "clips.jsonl", rows)
    for name in "abc":
        write_jsonl(
            tmp_path / f"predictions/model-{name}.jsonl",
            [row | {"pred_text": f"Well, {row['text']}"} for row in rows],
        )
    shutil.copy("predictions/model-a.jsonl", "new-model.jsonl")
    soundfile.write(
        "sitting.wav",
        np.concatenate([soundfile.read(row["audio_filepath"])[0] for row in rows[:2]]),
        16000,
    )
    (tmp_path / "minutes.txt").write_text(" ".join(row["text"] for row in rows[:2]))

    commands = dict.fromkeys("".join(list_code_blocks("sh")).splitlines())
    assert len(commands) > 20
    for command in commands:
        program, *arguments = shlex.split(command)
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert (program, result.exit_code) == ("probegen", 0), f"{command}\n{result.output}"
    assert (tmp_path / "results/report.html").is_file()
    write_jsonl(tmp_path / "zh/manifest.jsonl", rows)
    (tmp_path / "checkpoint").mkdir()
    for block in list_code_blocks("yaml"):
        assert "python:" in block or load_recipe(yaml.safe_load(block)).conditions


def test_doctests_pass():
    source = "\n".join(list_code_blocks("pycon"))
    result = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(source, {}, "docs", "", 0)
    )
    assert result.attempted > 10
    assert not result.failed


def test_python_blocks_are_only_on_tested_pages():
    untested_pages = set(PAGES) - {TUTORIAL, PYTHON_PAGE}
    [readme_example] = list_code_blocks("python", untested_pages)
    assert readme_example in list_code_blocks("python", [TUTORIAL])


@pytest.mark.slow
def test_tutorial_writes_files_only_in_its_last_cells(demo_corpus):
    *experiment_cells, plot_cell, save_cell = list_code_blocks("python", [TUTORIAL])
    namespace = {}
    for cell in experiment_cells:
        exec(cell, namespace)
    assert namespace["recovery"].n == 2
    assert namespace["scores"].metric("reciter", "masked_recovery", "masked").value == 1
    assert [path.name for path in Path().iterdir()] == ["probegen-demo"]

    exec(plot_cell + save_cell, namespace)
    assert Path("recovery.svg").is_file()
    assert Path("tutorial-results/report.html").is_file()


def test_clip_example_loads_the_model_once(demo_corpus, empty_cache, monkeypatch, capsys):
    clip_example, _ = list_code_blocks("python", [PYTHON_PAGE])
    load_calls, load_network = [], Whisper.load_network
    monkeypatch.setattr(
        Whisper, "load_network", lambda self: load_calls.append(self) or load_network(self)
    )
    exec(clip_example, {})
    assert re.fullmatch(r"(\d (faithful|other).*\n){2}", capsys.readouterr().out)
    assert len(load_calls) == 1


def test_extension_example_runs_in_its_recipe(demo_corpus, tmp_path):
    _, extension_source = list_code_blocks("python", [PYTHON_PAGE])
    [recipe] = list_code_blocks("yaml", [PYTHON_PAGE])
    (tmp_path / "mine.py").write_text(extension_source)
    (tmp_path / "recipe.yaml").write_text(recipe)
    probegen.generate("recipe.yaml", "out", allow_code=True)
    write_predictions(tmp_path / "out", "reciter", lambda row: row["text"])
    scores = probegen.score("out", allow_code=True, report=False)
    estimate = scores.metric("reciter", "season_guessed", "muffled")
    assert (estimate.k, estimate.n) == (1, 1)
    assert scores.metric("reciter", "wordiness").value == 1
    assert probegen.error_rate("Bwana Juma", "Bw. Juma", "python:mine.py:Swahili").errors == 0


def test_results_page_defines_every_metric():
    page_text = (ROOT / "docs/results.md").read_text()
    for metric in collect_metrics(PROBES.find(name)() for name in PROBES.built_in).values():
        assert f"| `{metric.name}` | {metric.definition} |" in page_text


def test_links_and_anchors_resolve():
    for page in [*PAGES, ROOT / "CHANGELOG.md", TESTS_DIRECTORY / "README.md"]:
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            assert not anchor or anchor in list_anchors(path), f"{page.name}: {target}#{anchor}"
