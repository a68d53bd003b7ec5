"""Tests of alignment and masking in recordings with restarts, echoes, music and padding."""

import json

import numpy as np
import pytest
from scipy.signal import resample_poly
from support import TESTS_DIRECTORY

import probegen
from probegen.core.errors import Skip
from probegen.core.samples import SAMPLE_RATE, to_samples
from probegen.edits import Reverb, Silence

CASES = TESTS_DIRECTORY / "cases/masks"


def load_case(name):
    [clip] = probegen.load_corpus(CASES / name / "manifest.jsonl")
    return clip, json.loads((CASES / name / "expected.json").read_text())


def load_samples(samples, text, **settings):
    return probegen.load(samples.astype(np.int16), text, rate=SAMPLE_RATE, **settings)


def mask_number(clip):
    return clip.edit(Silence(), target=clip.targets("masked-number")[0])


@pytest.fixture(scope="module")
def clip():
    padded, _ = load_case("zero-padding")
    return load_samples(padded.samples[: to_samples(3.4)], padded.text)


def test_untranscribed_restart_is_skipped():
    clip, expected = load_case("untranscribed-restart")
    with pytest.raises(Skip, match="also audible"):
        mask_number(clip)
    assert mask_number(load_samples(clip.samples[to_samples(expected["restart"][1]) :], clip.text))


@pytest.mark.parametrize("speed_percent", [100, 108])
def test_distant_repeat_of_target_is_skipped(clip, speed_percent):
    [target] = clip.get_words_in(clip.targets("masked-number")[0].span)
    repeat = resample_poly(clip.samples[slice(*target.span)] / 2, 100, speed_percent)
    assert mask_number(clip).masks
    with pytest.raises(Skip, match="'six' is also audible up to 0"):
        mask_number(load_samples(np.concatenate([repeat, clip.samples]), clip.text))


def test_mask_covers_echo_in_pause(clip):
    [target] = clip.get_words_in(clip.targets("masked-number")[0].span)
    samples = np.insert(clip.samples, target.span.end, np.zeros(to_samples(0.8), np.int16))
    reverberant = load_samples(samples, clip.text).edit(Reverb(rt60=0.6)).samples.astype(float)
    masked = mask_number(load_samples(reverberant, clip.text)).samples
    echo = masked[target.span.end : target.span.end + to_samples(0.7)]
    assert np.abs(echo).max() < np.abs(reverberant[slice(*target.span)]).max() / 20


@pytest.mark.parametrize("name", ["music-intro", "zero-padding"])
def test_audio_around_speech_does_not_shift_words(name):
    clip, expected = load_case(name)
    assert [word.start for word in clip.words] == pytest.approx(expected["starts"], abs=0.3)
    assert np.divide(mask_number(clip).masks[0], SAMPLE_RATE) == pytest.approx(
        expected["number"], abs=0.3
    )


@pytest.mark.parametrize("amplitude", [0, 20, 1500], ids=["zeros", "hum", "melody"])
def test_synthetic_padding_does_not_shift_words(clip, amplitude):
    hertz = np.repeat(np.random.default_rng(0).choice([220, 277, 330, 440], 24), to_samples(0.25))
    phases = 2 * np.pi * np.cumsum(hertz) / SAMPLE_RATE
    padding = amplitude * sum(np.sin(harmonic * phases) / harmonic for harmonic in range(1, 6))
    padded = load_samples(np.concatenate([padding, clip.samples, padding]), clip.text)
    expected_starts = [word.start + 6 for word in clip.words]
    assert [word.start for word in padded.words] == pytest.approx(expected_starts, abs=0.3)
