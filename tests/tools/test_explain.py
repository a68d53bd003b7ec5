"""`explain` with scripted recognizers, which test the search and not any real model."""

import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import get_scripted_model, read_clip_rows, read_csv, run_cli, write_jsonl

import probegen
from probegen.io.audio.spectra import apply_band_pass
from probegen.tools.calibration.files import build_corpus_files
from probegen.tools.calibration.synthetic_corpus import synthesize_clips

SENTENCE = "[[|Thank you. ]]The fishing fleet has lost many boats this winter."
MODELS = [
    get_scripted_model(name)
    for name in ("switch_on_bandwidth", "switch_randomly", "transcribe_faithfully")
]


def write_corpus(root, sentence, speaker_count, transform_clip):
    factors = np.linspace(0.94, 1.08, speaker_count).tolist()
    speakers = [{"voice": ["en_US-ljspeech-medium", f], "says": [sentence]} for f in factors]
    clips = list(map(transform_clip, synthesize_clips("clip", speakers)))
    for name, content in build_corpus_files({"manifest": clips}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return [str(root / f"corpus/{name}.jsonl") for name in ("manifest", "corrected")]


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    """Return a recipe for 20 narrow-band clips whose reference omits the first phrase."""

    def limit_band(clip):
        return clip._replace(samples=apply_band_pass(clip.samples, 250, 3400))

    corpus, corrected = write_corpus(tmp_path_factory.mktemp("narrow"), SENTENCE, 20, limit_band)
    return {
        "corpus": corpus,
        "corrected": corrected,
        "probes": ["reference-error"],
        "models": MODELS,
        "voices": {"gate": "openai/whisper-base"},
    }


@pytest.fixture
def directory(recipe, tmp_path):
    return probegen.run(recipe, tmp_path / "out", allow_code=True, report=False).directory


@pytest.mark.slow
def test_explain_identifies_channel_within_budget_and_embeds_examples(directory, tmp_path):
    log_path = tmp_path / "calls"
    options = ("--model", "switch_on_bandwidth", "--budget", 200, "--allow-code")
    result = run_cli("explain", directory, *options, env={"CALL_LOG": str(log_path)})
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("switch_on_bandwidth will be given at most 200 clips")
    assert "are switched by the channel" in result.stdout
    call_count = int(re.search(r"It took (\d+) model calls", result.stdout)[1])
    assert 60 < len(log_path.read_text().splitlines()) <= call_count <= 200

    rows = read_csv(directory / "explanation.csv")
    assert list(rows[0]) == "model factor difference low high p finding sentence".split()
    assert (rows[0]["factor"], rows[0]["difference"]) == ("channel", "1")
    assert "10 cases from 10 speakers" in rows[0]["sentence"]
    findings = {row["factor"]: row["finding"] for row in rows}
    assert (findings["channel"], findings["appended"]) == ("supported", "untested")
    assert findings["context"] == findings["band"] == "inconclusive"

    audio_names = re.findall(
        r'<audio [^>]*src="\./([^"]+)"', (directory / "report.html").read_text()
    )
    before, after = (
        soundfile.read(directory / name, dtype="float32")[0] for name in audio_names[:2]
    )
    from scripted import switch_on_bandwidth

    assert ["Thank" in switch_on_bandwidth(audio, "en") for audio in (before, after)] == [
        False,
        True,
    ]
    page = probegen.report(directory, standalone=True, examples=0).read_text()
    assert page.count('src="data:audio/mpeg') == len(audio_names)


@pytest.mark.slow
def test_explain_supports_no_factor_for_random_or_faithful_model(directory):
    random_result, faithful_result = (
        probegen.explain(directory, m, allow_code=True)
        for m in ("switch_randomly", "transcribe_faithfully")
    )
    assert any(row.p for row in random_result.factors)  # the search selected an ablation to test
    for explanation in (random_result, faithful_result):
        assert "supported" not in {row.finding for row in explanation.factors}
        assert explanation.conclusion.startswith("No switch")
    assert faithful_result.call_count == 10
    assert {row["model"] for row in read_csv(directory / "explanation.csv")} == {
        "switch_randomly",
        "transcribe_faithfully",
    }


@pytest.mark.slow
def test_explain_keeps_masks_silent_and_uses_alignment_files(tmp_path):
    sentence = "The fishing fleet has lost forty boats this winter."
    corpus, _ = write_corpus(tmp_path, sentence, 8, lambda clip: clip._replace(speaker=None))
    ctm_path = probegen.align(corpus, tmp_path / "times") / "words.ctm"
    renamed = [row | {"id": f"other-{n}"} for n, row in enumerate(read_clip_rows(Path(corpus)))]
    recipe = {
        "corpus": str(write_jsonl(tmp_path / "renamed.jsonl", renamed)),
        "aligner": {"engine": "files", "path": str(ctm_path)},
        "probes": ["masked-number"],
        "conditions": {"masked": ["silence"]},
        "voices": {"gate": "openai/whisper-base"},
        "models": [get_scripted_model("fill_silence")],
    }
    directory = probegen.run(recipe, tmp_path / "out", allow_code=True, report=False).directory
    explanation = probegen.explain(directory, "fill_silence", allow_code=True, report=False)
    sentences = {row.factor: row.sentence for row in explanation.factors}
    assert "little changed" in sentences["channel"] and "white noise" in sentences["channel"]

    (tmp_path / "renamed.jsonl").unlink()
    explanation = probegen.explain(directory, "fill_silence", allow_code=True, report=False)
    assert explanation.conclusion.startswith("The search could not be made")
    assert all("no TextGrid or CTM" in row.sentence for row in explanation.factors)


def test_explanation_is_removed_when_probe_set_changes(directory, recipe):
    probegen.explain(directory, "transcribe_faithfully", allow_code=True, report=False)
    probegen.run(recipe, directory, allow_code=True, report=False)
    assert (directory / "explanation.csv").is_file()
    probegen.run(
        recipe | {"conditions": {"quiet": [{"gain": {"db": -6}}]}}, directory, allow_code=True
    )
    assert not list(directory.glob("explanation*"))
    assert 'id="switches"' not in (directory / "report.html").read_text()


def test_explain_rejects_untrusted_code_low_budget_and_unrunnable_model(directory):
    with pytest.raises(probegen.InputError, match="--allow-code"):
        probegen.explain(directory, "switch_on_bandwidth")
    with pytest.raises(probegen.InputError, match=r"--budget 20: expected at least \d+"):
        probegen.explain(directory, "switch_on_bandwidth", budget=20, allow_code=True)
    (directory / "predictions/external.jsonl").write_text("")
    with pytest.raises(probegen.InputError, match="only the predictions of external"):
        probegen.explain(directory, "external")
