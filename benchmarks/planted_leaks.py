"""Distortions with which benchmarks/overlap.py plants test clips in training audio."""

import io
import subprocess

import numpy as np
import soundfile
import soxr

RATE = 16000


def add_noise(signal, rng, snr_db=10, noise=None):
    noise = rng.standard_normal(len(signal)) if noise is None else np.resize(noise, len(signal))
    return signal + noise * signal.std() / noise.std() * 10 ** (-snr_db / 20)


def change_speed(signal, speed):
    return soxr.resample(signal, RATE * speed, RATE)


def run_ffmpeg(signal, *options):
    command = ["ffmpeg", "-v", "error", "-f", "f32le", "-ar", str(RATE), "-i", "-", *options, "-"]
    data = signal.astype("<f4").tobytes()
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def change_tempo(signal, tempo):
    return np.frombuffer(run_ffmpeg(signal, "-af", f"atempo={tempo}", "-f", "f32le"), "<f4")


def apply_codec(signal, container, codec, compression_level):
    buffer = io.BytesIO()
    soundfile.write(
        buffer, signal, RATE, codec, format=container, compression_level=compression_level
    )
    buffer.seek(0)
    return soundfile.read(buffer)[0]


def trim_to_half(signal, rng):
    """Return half of `signal`, from a random start in its second quarter or earlier."""
    start = rng.integers(len(signal) // 8, 3 * len(signal) // 8)
    return signal[start : start + len(signal) // 2]


def synthesize_music(rng, seconds):
    """Return a melody over chords, with harmonics, decaying notes and a noise burst per beat."""
    signal = np.zeros(int((seconds + 2) * RATE))
    beat = rng.uniform(0.18, 0.45)
    for index, start in enumerate(np.arange(0, seconds, beat)):
        notes = [(rng.integers(60, 84), beat * 1.2)]
        notes += [(key, beat * 4) for key in rng.integers(45, 65, 3 * (index % 4 == 0))]
        for key, length in notes:
            time = np.arange(int(length * RATE)) / RATE
            phase = 2 * np.pi * 440 * 2 ** ((key - 69) / 12) * time
            note = sum(np.sin(k * phase) / k for k in range(1, 6)) * np.exp(-3 * time / length)
            note[:400] += rng.standard_normal(400) * 0.3
            signal[int(start * RATE) :][: len(note)] += note
    return 0.05 * signal[: int(seconds * RATE)]


DISTORTIONS = {
    "joined": lambda signal, rng: signal,
    "half": trim_to_half,
    "noise 10 dB": add_noise,
    "low-rate Opus": lambda signal, rng: apply_codec(signal, "OGG", "OPUS", 0.98),
    "MP3": lambda signal, rng: apply_codec(signal, "MP3", "MPEG_LAYER_III", 0.95),
    "speed 0.9": lambda signal, rng: change_speed(signal, 0.9),
    "speed 1.1": lambda signal, rng: change_speed(signal, 1.1),
    "speed 0.9-1.1": lambda signal, rng: change_speed(signal, rng.uniform(0.9, 1.1)),
    "tempo 0.9-1.1": lambda signal, rng: change_tempo(signal, rng.uniform(0.9, 1.1)),
    "speed and noise": lambda signal, rng: add_noise(change_speed(signal, 1.1), rng),
}
