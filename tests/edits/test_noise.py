"""The active speech level, and the SNR that `noise` derives from it."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import square

import probegen
from probegen.edits import Noise
from probegen.io.audio.levels import compute_speech_level, to_pcm

CASES = Path(__file__).parents[1] / "cases" / "noise"
SAMPLE_RATE = 16000
SPEECH = soundfile.read(CASES / "clip.flac")[0] / 8  # leaves headroom for beeps


def compute_rms_level(signal):
    return 10 * np.log10(np.mean(np.square(signal)))


def scale_signal(signal, decibels):
    """Scale `signal` to `decibels` relative to `SPEECH`."""
    return signal * 10 ** ((compute_rms_level(SPEECH) + decibels - compute_rms_level(signal)) / 20)


def generate_noise(seconds, decibels):
    noise = np.random.default_rng(0).normal(size=round(seconds * SAMPLE_RATE))
    return scale_signal(noise, decibels)


def generate_beep(seconds, decibels, frequencies, waveform=np.sin):
    phase = 2 * np.pi * np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    return scale_signal(sum(waveform(phase * frequency) for frequency in frequencies), decibels)


def load_signal(path, signal):
    soundfile.write(path, signal, SAMPLE_RATE)
    return probegen.load(path)


def test_long_pause_does_not_change_snr():
    clip = probegen.load(CASES / "long-pause.opus")
    noise = clip.edit(Noise(snr=10)).audio - clip.audio
    snr = compute_rms_level(clip.audio[: len(SPEECH)]) - compute_rms_level(noise)
    assert snr == pytest.approx(10, abs=2)


NON_SPEECH = {
    "zeros": np.zeros(30 * SAMPLE_RATE),
    "room tone": generate_noise(40, -30),
    "loud room tone": generate_noise(40, -14),
    "beep": generate_beep(0.5, 20, [1000]),
    "short beep": generate_beep(0.13, 22, [2750]),
    "long quiet beep": generate_beep(10, -8, [425]),
    "square wave": generate_beep(0.4, 20, [830], square),
    "DTMF": generate_beep(0.2, 20, [770, 1336]),
    "ringback": generate_beep(2, 15, [440, 480]),
}


@pytest.mark.parametrize("name", NON_SPEECH)
def test_non_speech_does_not_change_noise_level(name, tmp_path):
    levels = []
    for index, signal in enumerate([SPEECH, np.r_[NON_SPEECH[name], SPEECH, NON_SPEECH[name]]]):
        clip = load_signal(tmp_path / f"{index}.wav", signal)
        levels.append(compute_rms_level(clip.edit(Noise(snr=10)).audio - clip.audio))
    assert levels[1] == pytest.approx(levels[0], abs=1)


def test_speech_level_includes_p56_hangover():
    # Each burst of 1 s stays active for the envelope's decay and the hangover: 1.28 s in total.
    signal = np.tile(np.r_[generate_noise(1, 0), generate_noise(1, -50)], 5)
    expected = compute_rms_level(SPEECH) - 10 * np.log10(1.28)
    assert compute_speech_level(to_pcm(signal)) == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize("seconds", [0.01, 0.05, 0.3, 1])
def test_level_of_stationary_excerpt_equals_rms_level(seconds):
    for signal in (generate_noise(seconds, 0), generate_beep(seconds, 0, [1000])):
        expected = compute_rms_level(signal)
        assert compute_speech_level(to_pcm(signal)) == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize("sample_count", [0, 100, SAMPLE_RATE])
def test_level_of_digital_silence_is_finite(sample_count):
    assert compute_speech_level(np.zeros(sample_count, np.int16)) == -120


@pytest.mark.parametrize("kind", ["silent tail", "intermittent", "silent files"])
def test_pool_with_silence_yields_noise_for_every_seed(kind, tmp_path):
    pool_path = CASES / "silent-tail.flac" if kind == "silent tail" else tmp_path / "pool.flac"
    if kind == "intermittent":
        signal = np.tile(np.r_[generate_noise(0.7, 0), generate_noise(4, -35)], 3)
        soundfile.write(pool_path, signal, SAMPLE_RATE)
    elif kind == "silent files":
        pool_path = tmp_path / "pool"
        pool_path.mkdir()
        for index in range(150):
            signal = np.zeros(800) if index else generate_noise(1, 0)
            soundfile.write(pool_path / f"{index}.wav", signal, SAMPLE_RATE)
    for seed in range(8):
        (clip,) = probegen.load_corpus(CASES / "manifest.jsonl", seed=seed)
        noise = clip.edit(Noise(snr=10, pool=str(pool_path))).audio - clip.audio
        expected = compute_speech_level(clip.samples) - 10
        for segment in np.array_split(noise, 4):
            assert compute_rms_level(segment) == pytest.approx(expected, abs=1)
