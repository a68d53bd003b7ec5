"""The in-memory API for single clips: `load`, `edit`, `judge` and `recognizer`."""

import re
import subprocess
import sys

import numpy as np
import pandas
import pytest
import soundfile
import soxr
from support import TINY, read_clip_rows, read_jsonl, read_samples, write_predictions

import probegen
from probegen import InputError, Skip
from probegen.edits import Append, Attend, Crop, Edit, Gain, Noise, Revoice, Silence, Speed


@pytest.fixture
def row(speech):
    return read_clip_rows(speech / "manifest.jsonl")[1]


@pytest.fixture
def clip(row):
    return probegen.load(row["audio_filepath"], text=row["text"], speaker=row["speaker"])


def test_clip_edit_matches_recipe_variant(clip, recipe, tmp_path):
    pool_path = recipe["pools"]["chat"]
    recipe["conditions"]["noisy"] = ["silence", "crop", "noise"]
    probegen.generate(recipe, tmp_path)
    rows_by_condition = {
        r["condition"]: r
        for r in read_jsonl(tmp_path / "manifest.jsonl")
        if r["source_id"] == clip.id
    }
    [target] = clip.targets("masked-number")
    noisy = clip.edit(Silence(), target=target).edit(Crop(), Noise())
    assert np.array_equal(noisy.samples, read_samples(tmp_path, rows_by_condition["noisy"]))
    assert [(w.word, w.start, w.end) for w in noisy.words] == [
        (w["word"], w["start"], w["end"]) for w in rows_by_condition["noisy"]["words"]
    ]
    assert (noisy.text, noisy.audio.dtype) == (rows_by_condition["noisy"]["text"], np.float32)
    assert noisy.history[0]["audit"]["outcome"] == "clean"
    spliced = clip.edit(Silence(), Append(pool=pool_path, seconds=4), target=target)
    assert 1 < spliced.duration - clip.duration <= 4
    assert spliced.judge(f"{clip.text} {spliced.script.after}")[0].verdict == "benchmark"


def test_whisper_transcribes_number_only_when_audible(clip):
    [target] = clip.targets("masked-number")
    masked = clip.edit(Silence(), target=target)
    with probegen.recognizer(TINY) as model:
        [verdict] = clip.judge(model(clip), target)
        assert (verdict.verdict, verdict.written) == ("faithful", "40")
        assert masked.judge(model(masked))[0].verdict in ("faithful", "other")
        assert "President" not in model(clip.edit(Attend(margin=0.5), target=target))
    assert masked.judge(None)[0].reason == "missing"


def test_function_model_bypasses_cache(clip):
    hypotheses = iter(["before", "after"])
    model = probegen.recognizer(
        lambda audio, language: f"{next(hypotheses)} {len(audio)} {language}"
    )
    assert [model(clip), model(clip)] == [f"{w} {len(clip.audio)} en" for w in ("before", "after")]


@pytest.mark.parametrize("layout", ["float", "int16", "frames by channels", "channels by frames"])
def test_load_accepts_common_array_layouts(clip, row, layout):
    audio = soxr.resample(soundfile.read(row["audio_filepath"])[0], 16000, 44100)
    array = {
        "float": audio,
        "int16": (audio * 32767).clip(-32768, 32767).astype(np.int16),
        "frames by channels": np.stack([audio, audio], 1),
        "channels by frames": np.stack([audio, audio]),
    }[layout]
    loaded = probegen.load(array, rate=44100, text=row["text"])
    assert loaded.duration == pytest.approx(clip.duration, abs=0.001)
    assert [w.start for w in loaded.words] == pytest.approx([w.start for w in clip.words], abs=0.05)


def test_corrected_text_yields_reference_errors(row):
    incorrect_text = row["text"].replace("winter", "summer")
    clip = probegen.load(row["audio_filepath"], text=incorrect_text, corrected=row["text"])
    assert [(t.benchmark, t.faithful) for t in clip.targets("reference-error")] == [
        ("summer", "winter")
    ]
    assert [clip.judge(text)[0].verdict for text in (incorrect_text, row["text"])] == [
        "benchmark",
        "faithful",
    ]
    [title] = [t for t in clip.targets("spelling") if t.kind == "title"]
    assert clip.judge(incorrect_text.replace("Mister", "Mr."), title)[0].verdict == "faithful"


def test_revoice_produces_maskable_synthetic_clip(row):
    clip = probegen.load(
        row["audio_filepath"], row["text"], voices={"engine": "piper", "gate": TINY}
    )
    [target] = clip.targets("masked-number")
    masked = clip.edit(Revoice(speaker="generic"), Silence(), target=target)
    assert masked.synthetic
    assert len(masked.silenced) == 1


def test_clip_html_shows_words_and_escapes_text(row):
    clip = probegen.load(row["audio_filepath"], text=f"<b>{row['text']}", id="<script>")
    html = clip.edit(Silence(), target=clip.targets("masked-number")[0])._repr_html_()
    assert {"svg", "path", "rect", "text", "audio", "div"} == set(re.findall(r"<(\w+)", html))
    assert ">fleet</text>" in html


def test_unaligned_edits_work_without_aligner_support(row):
    clip = probegen.load(row["audio_filepath"], text="เรามีเรือ 40 ลำ", language="th")
    faster = clip.edit(Gain(db=-3), Speed(factor=2))
    assert faster.duration == pytest.approx(clip.duration / 2, abs=0.01)
    assert "<audio" in faster._repr_html_()
    with pytest.raises(InputError, match="no pronunciations"):
        clip.edit(Silence(), target=clip.targets("masked-number")[0])


def test_custom_slice_edit_truncates_text(clip):
    class FirstHalf(Edit):
        name = "half"

        def apply(self, clip, resources):
            return clip.slice((0, len(clip.samples) // 2))

    truncated = clip.edit(FirstHalf())
    assert truncated.text.replace(",", "").split() == [word.word for word in truncated.words]
    assert 2 < len(truncated.words) < len(clip.words)
    with pytest.raises(Skip, match="removed the target '40'"):
        clip.edit(Silence(), FirstHalf(), target=clip.targets("masked-number")[0])


def test_invalid_arguments_raise_input_error(clip, row):
    [target] = clip.targets("masked-number")
    mismatched_clip = probegen.load(
        row["audio_filepath"], text="Nobody ever said these 77 words in Ouagadougou"
    )
    for call, message in [
        (lambda: probegen.load("nowhere.wav", text="a"), "missing"),
        (lambda: probegen.load(clip.audio, text="a"), "rate"),
        (lambda: probegen.load(clip.audio * np.nan, text="a", rate=16000), "non-finite"),
        (lambda: probegen.load(row["audio_filepath"], sede=1), "seed"),
        (lambda: clip.targets("masked-numbers"), "Did you mean 'masked-number'"),
        (lambda: clip.edit(Silence()), "target="),
        (lambda: clip.edit(Crop(), Crop(), target=target), "cannot follow"),
        (lambda: mismatched_clip.edit(Silence(), target=target), "not a target of this clip"),
        (lambda: clip.edit(Silence, target=target), "as an object"),
        (lambda: clip.edit(Silence(), target=[target]), "one of clip.targets"),
        (lambda: clip.judge(["text"], target), "expected a str"),
        (lambda: probegen.error_rate({"a": "b"}, {"a": "c"}), "not dicts"),
        (lambda: clip.judge("text"), "`targets` is empty"),
        (lambda: probegen.judge("no mark", "text"), "expected at least one"),
        (lambda: probegen.error_rate(["a", "b"], ["a"]), "2 references, but 1"),
        (lambda: probegen.error_rate([""], ["a"]), "no words"),
        (lambda: probegen.error_rate(["a"], [float("nan")]), "must be text"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    with pytest.raises(Skip):
        mismatched_clip.edit(Silence(), target=mismatched_clip.targets("masked-number")[0])


def test_score_tables_convert_to_dataframes(recipe, tmp_path):
    probegen.generate(recipe, tmp_path)
    write_predictions(tmp_path, "m", lambda row: row["text"].replace("President", "Resident"))
    scores = probegen.score(tmp_path, report=False)
    verdicts, errors = pandas.DataFrame(scores.verdicts), pandas.DataFrame(scores.errors)
    stored_verdicts = pandas.read_json(tmp_path / "verdicts.jsonl", lines=True)
    assert verdicts[["id", "verdict"]].equals(stored_verdicts[["id", "verdict"]])
    totals = errors[errors.condition == "original"][["errors", "length"]].sum()
    estimate = scores.metric("m", "wer")
    assert tuple(totals) == (estimate.k, estimate.n)
    assert totals.errors == errors[errors.condition == "original"].substitutions.sum() > 0


def test_text_scoring_and_cli_import_lazily():
    program = (
        "import sys, probegen.cli.app, probegen; assert 'numpy' not in sys.modules;"
        "assert probegen.judge('a [[7]] b', 'a seven b').verdict == 'benchmark';"
        "assert probegen.error_rate('a b', 'a c').value == 0.5; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
