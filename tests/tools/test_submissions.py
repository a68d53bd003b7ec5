"""Blind exports, submissions, and scoring or transcribing an export."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
import soundfile
from support import (
    TESTS_DIRECTORY,
    get_scripted_model,
    read_clip_rows,
    read_csv,
    read_jsonl,
    read_samples,
    write_jsonl,
    write_predictions,
)

import probegen
from probegen import InputError
from probegen.core.digests import digest_file

MODELS = [
    get_scripted_model(name) | {"family": "scripted"} for name in ("hash_audio", "fill_silence")
]
TABLES = [
    *("models.csv", "evidence.csv", "metrics.csv", "contrasts.csv", "comparisons.csv"),
    *("verdicts.jsonl", "clip-errors.csv", "errors.csv", "breakdown.csv", "reference-errors.csv"),
]


@pytest.fixture(scope="module")
def recipe(speech, tmp_path_factory):
    """Return a recipe with a control, a hypothesis, a breakdown and a repeated recording."""
    root, clips = tmp_path_factory.mktemp("corpus"), read_clip_rows(speech / "manifest.jsonl")
    clips = [row | {"Room Type": f"room{index % 2}"} for index, row in enumerate(clips)]
    corpus = [*clips[:3], clips[1] | {"id": "repeat"}]
    return {
        "corpus": str(write_jsonl(root / "clips.jsonl", corpus)),
        "controls": {"fresh": str(write_jsonl(root / "fresh.jsonl", clips[5:6]))},
        "corrected": str(write_jsonl(root / "fixed.jsonl", read_jsonl(speech / "corrected.jsonl"))),
        "probes": ["masked-number", "reference-error"],
        "all_clips": True,
        "conditions": {"masked": ["silence"]},
        "hypotheses": [{"name": "h", "metric": "wer", "expect": "masked > original"}],
        "scoring": {"by": ["Room Type", "speaker"]},
        "models": MODELS,
    }


@pytest.fixture(scope="module")
def local_run(recipe, tmp_path_factory):
    directory = tmp_path_factory.mktemp("local") / "set"
    probegen.run(recipe, directory, allow_code=True, report=False)
    return directory


@pytest.fixture
def probe_set(local_run, tmp_path):
    return shutil.copytree(local_run, tmp_path / "set")


@pytest.fixture
def blind(probe_set, tmp_path):
    return probegen.export(probe_set, "blind", tmp_path / "blind")


def read_files(directory):
    return {p.relative_to(directory): p.read_bytes() for p in directory.rglob("*") if p.is_file()}


def assert_same_tables(actual, expected):
    for name in TABLES:
        assert (actual / name).read_text() == (expected / name).read_text(), name


def read_blind_ids(directory):
    return [row["id"] for row in read_csv(directory / "submission.csv")]


def write_table(path, rows, encoding="utf-8", delimiter=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def write_submission(path, row_ids, text="boats", **options):
    return write_table(path, [("id", "hypothesis"), *((i, text) for i in row_ids)], **options)


def test_blind_export_reveals_only_the_audio(probe_set, blind, local_run, tmp_path):
    rows, files = read_jsonl(probe_set / "manifest.jsonl"), read_files(blind)
    template = read_csv(blind / "submission.csv")
    assert all(re.fullmatch(r"[a-z_]+", row["id"]) and not row["hypothesis"] for row in template)
    exported = [soundfile.read(blind / r["file_name"], dtype="int16")[0] for r in template]
    distinct_audio = {read_samples(probe_set, row).tobytes() for row in rows}
    assert len(distinct_audio) < len(rows)
    assert sorted(map(np.ndarray.tobytes, exported)) == sorted(distinct_audio)

    content = b"".join([*files.values(), *(str(name).encode() for name in files)])
    secrets = [row[name] for row in rows for name in ("source_id", "text", "condition")]
    secrets += [digest_file(probe_set / row["audio_filepath"])[:16] for row in rows]
    secrets += [(probe_set / "blind.key").read_text().strip(), "fresh"]
    assert not [secret for secret in secrets if secret.encode() in content]
    statuses = [
        (blind / row["file_name"]).stat() for row in sorted(template, key=lambda r: r["id"])
    ]
    assert [s.st_mtime_ns for s in statuses] == sorted(s.st_mtime_ns for s in statuses)
    assert {status.st_nlink for status in statuses} == {1}

    # A copy that was made before the export has the same manifest, but not the key.
    twin = probegen.export(shutil.copytree(local_run, tmp_path / "twin"), "blind", tmp_path / "b")
    assert set(read_blind_ids(twin)).isdisjoint(read_blind_ids(blind))


def test_blind_export_rejects_destination_with_predictions(probe_set, blind):
    probegen.transcribe(blind, MODELS[:1])
    with pytest.raises(InputError, match=r"predictions/hash_audio\.csv.*would be published"):
        probegen.export(probe_set, "blind", blind)


def test_spreadsheet_submissions_match_local_run(probe_set, blind, local_run, tmp_path):
    paths = probegen.transcribe(blind, MODELS, out=tmp_path / "answers")
    for (model, path), (encoding, delimiter) in zip(
        paths.items(), [("utf-16", "\t"), ("cp1252", ";")], strict=True
    ):
        rows = [(r["hypothesis"], "geprüft", r["id"].upper()) for r in reversed(read_csv(path))]
        rows = [("Results",), ("Hypothesis", "Comment", "ID"), *rows, ("", "", "")]
        write_table(tmp_path / "inbox" / model / "submission.csv", rows, encoding, delimiter)
    for _ in range(2):  # the second search must skip the first one's results
        probegen.score([probe_set, tmp_path / "inbox"], tmp_path / "inbox/out", report=False)
        assert_same_tables(tmp_path / "inbox/out", local_run)


def test_equally_named_files_take_their_directory_names(probe_set, blind, tmp_path, caplog):
    row_ids, out = read_blind_ids(blind), tmp_path / "out"
    paths = [write_submission(tmp_path / t / "final/submission.csv", row_ids, t) for t in "ab"]
    scores = probegen.score([probe_set, *paths], out, report=False)
    assert {row.model for row in scores.models} == {"a", "b"}
    for path in paths:
        probegen.score([probe_set, path], out, report=False)
    assert f"{paths[1]} replaces the predictions of 'submission'" in caplog.text


def test_blind_ids_survive_move_and_rerun_but_not_changed_audio(recipe, probe_set, blind, tmp_path):
    moved = shutil.move(probe_set, tmp_path / "moved")
    probegen.run(recipe, moved, allow_code=True, report=False)
    assert read_files(probegen.export(moved, "blind", tmp_path / "again")) == read_files(blind)

    submission = write_submission(tmp_path / "m.csv", read_blind_ids(blind))
    probegen.generate(recipe | {"conditions": {"masked": [{"silence": {"fade": 0.01}}]}}, moved)
    scores = probegen.score([moved, submission], tmp_path / "out", report=False)
    assert scores.metric("m", "coverage").value == 1
    assert scores.metric("m", "wer", "masked").value is None
    assert any("earlier version" in note for note in scores.notes)


def test_id_problems_are_named(probe_set, blind, local_run, tmp_path):
    first, second, third, *others = read_blind_ids(blind)
    path = write_submission(tmp_path / "m.csv", [second, third, *others, "typo"])
    notes = "\n".join(probegen.score([probe_set, path], tmp_path / "out", report=False).notes)
    assert re.search(rf"unknown id.*\(typo\).*\n.*1 missing id.*\({first}\)", notes)
    problems = [(row["id"], row["problem"]) for row in read_csv(tmp_path / "out/id-problems.csv")]
    assert problems == [(first, "missing"), ("typo", "unknown")]

    write_submission(path, [second, third, *others, "typo", second, third])
    with pytest.raises(
        InputError, match=rf"(?s)2 duplicate ids \({second}, {third}.*typo.*{first}"
    ):
        probegen.score([probe_set, path], tmp_path / "out")
    write_submission(path, [first])
    for paths, message in [
        ([local_run, path], r"no blind\.key"),
        ([blind, path], "is a blind export"),
        ([path], "is a blind submission"),
        ([probe_set, blind / "submission.csv"], "Every hypothesis"),
        ([probe_set, write_submission(tmp_path / "n.csv", [first], "#NAME?")], "as a formula"),
    ]:
        with pytest.raises(InputError, match=message):
            probegen.score(paths, tmp_path / "other")


def test_code_page_is_assumed_only_for_its_languages(speech, tmp_path):
    clip = read_clip_rows(speech / "manifest.jsonl")[0]
    for language, text, encoding in (("de", "schöne Grüße", "cp1252"), ("ru", "привет", "cp1251")):
        corpus = {"path": str(write_jsonl(tmp_path / "c.jsonl", [clip | {"text": text}]))}
        (variant,) = probegen.generate(
            {"corpus": corpus | {"language": language}}, tmp_path / language
        )
        write_submission(tmp_path / f"{language}.csv", [variant.id], text, encoding=encoding)
    scores = probegen.score([tmp_path / "de", tmp_path / "de.csv"], tmp_path / "a", report=False)
    assert scores.metric("de", "wer").value == 0
    with pytest.raises(InputError, match=r"ru\.csv is not UTF-8"):
        probegen.score([tmp_path / "ru", tmp_path / "ru.csv"], tmp_path / "b")


def test_instructed_condition_is_omitted_and_unscored(speech, tmp_path, caplog):
    recipe = {
        "corpus": read_clip_rows(speech / "manifest.jsonl")[1:2],
        "probes": ["masked-number"],
        "conditions": {"focused": ["attend"]},
    }
    (probe_set := probegen.build(recipe)).save(tmp_path / "set")
    (blind_id,) = read_blind_ids(probegen.export(tmp_path / "set", "blind", tmp_path / "blind"))
    assert "Not exported: focused" in caplog.text
    scores = probe_set.score({"m": {blind_id: next(iter(probe_set)).text}})
    assert scores.metric("m", "wer").value == 0
    assert scores.metric("m", "wer", "focused").value is None
    assert any("no outputs for focused" in note for note in scores.notes)


@pytest.mark.parametrize("to", ["huggingface", "lhotse", "kaldi"])
def test_transcribed_export_matches_local_run(local_run, tmp_path, to):
    export = probegen.export(local_run, to, tmp_path / "export")
    exported_files = read_files(export)
    probegen.transcribe(export, MODELS, out=tmp_path / "answers")
    probegen.score([export, tmp_path / "answers"], tmp_path / "out", report=False)
    assert read_files(export) == exported_files
    assert_same_tables(tmp_path / "out", local_run)
    assert read_files(tmp_path / "out/audio") == read_files(local_run / "audio")
    assert str(TESTS_DIRECTORY) not in (tmp_path / "answers/run.json").read_text()


def test_no_audio_export_matches_local_run(local_run, tmp_path):
    export = probegen.export(local_run, "no-audio", tmp_path / "export")
    probegen.score(export, tmp_path / "out")
    assert_same_tables(tmp_path / "out", local_run)
    with pytest.raises(InputError, match="has no audio"):
        probegen.transcribe(export, MODELS)
    with pytest.raises(InputError, match="another probe set"):
        probegen.score(export, local_run)


def test_export_of_earlier_release_is_scored_or_explained(local_run, tmp_path):
    export = shutil.copytree(TESTS_DIRECTORY / "cases/noise/legacy-export", tmp_path / "legacy")
    write_predictions(export, "m", lambda row: row["spoken_text"])
    assert probegen.score(export, tmp_path / "out", report=False).metric("m", "coverage").value == 1

    export = probegen.export(local_run, "huggingface", tmp_path / "export")
    shutil.rmtree(export / "probe-set")
    with pytest.raises(InputError, match="an earlier probegen wrote it"):
        probegen.transcribe(export, MODELS)


def test_modified_export_is_rejected(local_run, tmp_path):
    export = probegen.export(local_run, "lhotse", tmp_path / "export")
    paths, manifest = [export, local_run / "predictions"], export / "probe-set/manifest.jsonl"
    first, *others = rows = read_jsonl(manifest)
    (export / "predictions").symlink_to(tmp_path)
    with pytest.raises(InputError, match="links outside"):
        probegen.transcribe(export, MODELS)
    shutil.copy(export / others[-1]["audio_filepath"], export / first["audio_filepath"])
    with pytest.raises(InputError, match="missing or modified"):
        probegen.transcribe(export, MODELS, out=tmp_path / "answers")
    for modified_rows, message in [
        ([first | {"audio_filepath": "../a.flac"}, *others], "audio_filepath"),
        (others, f"lists {len(rows)}"),
    ]:
        write_jsonl(manifest, modified_rows)
        with pytest.raises(InputError, match=message):
            probegen.score(paths, tmp_path / "out")

    write_jsonl(manifest, rows)
    (export / "metric.py").write_text("raise SystemExit")
    metadata = json.loads((export / "probe-set/probe-set.json").read_text())
    metadata["recipe"]["scoring"]["metrics"] = [f"python:{export / 'metric.py'}:Metric"]
    (export / "probe-set/probe-set.json").write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="--allow-code"):
        probegen.score(paths, tmp_path / "out")
    assert not (tmp_path / "out").exists()
