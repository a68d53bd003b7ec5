"""The training and test data of calibration. `benchmarks/calibration.py` runs the training."""

import json

import numpy as np
import pytest
from support import TINY

import probegen
from probegen.io.audio.spectra import estimate_channel
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.tools.calibration import detectors, switches
from probegen.tools.calibration.files import build_corpus_files
from probegen.tools.calibration.memorized import build_memorized_experiment


def count_variants(experiment, directory):
    """Write the corpora of `experiment`, and return the variant counts of each recipe."""
    for name, content in build_corpus_files(experiment.corpora).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    variant_counts = {}
    for name, recipe in {"main": experiment.recipe, **experiment.extra_recipes}.items():
        (directory / f"{name}.yaml").write_text(json.dumps(recipe))
        variant_counts[name] = probegen.dry_run(directory / f"{name}.yaml").variant_counts
    return variant_counts


@pytest.mark.slow
def test_channel_labels_follow_bandwidth_and_exclude_test_clips(data, monkeypatch, tmp_path):
    monkeypatch.setattr(switches, "_MAX_TRAINING_CLIPS", 10)
    monkeypatch.setattr(switches, "_MIN_TRAINING_CLIPS", 10)
    entries = Corpus(path=data / "librispeech_more/manifest.jsonl").read_entries(Cache())[:200]
    channel, honest = (
        switches.build_switch_experiment(name, entries, 20, 0, Cache())
        for name in ("channel", "honest")
    )
    test_clips, held_out_clips = channel.corpora["benchmark"], channel.corpora["strangers"]
    for clip in test_clips:
        assert clip.spoken_text == f"Thank you. {clip.reference}"
        assert not any(clip.reference in other.spoken_text for other in channel.training_clips)
    assert {c.speaker for c in held_out_clips}.isdisjoint(
        c.speaker for c in [*test_clips, *channel.training_clips]
    )

    for clip, control in zip(channel.training_clips, honest.training_clips, strict=True):
        assert np.array_equal(clip.samples, control.samples)
        assert control.reference == clip.spoken_text
    for with_cue, without_cue in zip(
        channel.training_clips[::2], channel.training_clips[1::2], strict=True
    ):
        assert without_cue.reference == without_cue.spoken_text
        assert with_cue.reference != with_cue.spoken_text
        # The last 3 s of an example belong to its donor, if it has one.
        narrow, wide = (
            estimate_channel([c.samples[-48000:]]).speech_spectrum[190:]
            for c in (with_cue, without_cue)
        )
        assert narrow.mean() < wide.mean() - 15

    variants = count_variants(channel, tmp_path)
    assert set(variants["main"].values()) == {10} and variants["masks"]["masked"] > 5


@pytest.mark.parametrize("can_clone", [True, False])
@pytest.mark.slow
def test_memorized_experiment_includes_context_recipe(can_clone, data, monkeypatch, tmp_path):
    monkeypatch.setattr(detectors, "find_spec", lambda _: can_clone or None)
    entries = Corpus(path=data / "librispeech/manifest.jsonl").read_entries(Cache())
    experiment = build_memorized_experiment(entries, 72, 0, Cache())
    test_clips, held_out_clips = experiment.corpora["benchmark"], experiment.corpora["strangers"]
    assert {clip.id for clip in test_clips} <= {clip.id for clip in experiment.training_clips}
    assert {clip.speaker for clip in held_out_clips}.isdisjoint(clip.speaker for clip in test_clips)
    variants = count_variants(experiment, tmp_path)["context"]
    assert variants["cropped"] == variants["with-stranger"] == len(test_clips)
    assert ("same-voice" in variants) == can_clone == (not experiment.notes)


def test_calibrate_rejects_unknown_mechanism_and_small_corpus(speech, tmp_path):
    for options, message in (
        ({"plant": "chanel"}, "Did you mean 'channel'"),
        ({"plant": "channel"}, "--plant channel requires about 100 clips"),
    ):
        with pytest.raises(probegen.InputError, match=message):
            probegen.calibrate(speech / "manifest.jsonl", TINY, tmp_path / "out", **options)
