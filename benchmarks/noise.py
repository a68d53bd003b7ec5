"""Measure how pauses, padding and beeps change the speech level, and therefore the SNR of `noise`.

The SNR error is the level of a modified clip minus the level of the clip, by the same method.
"""

import timeit

import numpy as np
from common import DATA
from scipy.ndimage import maximum_filter1d
from scipy.signal import lfilter

from probegen.core.samples import SAMPLE_RATE, to_samples
from probegen.io.audio.levels import USE_LEGACY_LEVELS, compute_speech_level, to_float, to_pcm
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus

CORPORA = ["librispeech", "accented_numbers", "languages/de", "languages/zh"]
CLIPS_PER_CORPUS = 25


def compute_p56_level(samples):
    """Return the level by ITU-T P.56, method B, with the constants of the ITU's `sv-p56.c`."""
    signal, decay = to_float(samples).astype(float), np.exp(-1 / (0.03 * SAMPLE_RATE))
    envelope = lfilter([(1 - decay) ** 2], [1, -2 * decay, decay**2], np.abs(signal))
    hangover = to_samples(0.2)
    held_envelope = maximum_filter1d(envelope, hangover + 1, mode="constant", origin=hangover // 2)
    thresholds = 2.0 ** np.arange(-15, 0)
    active_counts = np.array([max(1, (held_envelope >= value).sum()) for value in thresholds])
    levels = 10 * np.log10(np.sum(signal**2) / active_counts)
    margins = levels - 20 * np.log10(thresholds)
    index = int(np.argmax(margins <= 15.9))
    return np.interp(15.9, margins[[index, index - 1]], levels[[index, index - 1]])


def compute_legacy_level(samples):
    with USE_LEGACY_LEVELS.set(True):
        return compute_speech_level(samples)


METHODS = {
    "legacy": compute_legacy_level,
    "P.56": compute_p56_level,
    "current": compute_speech_level,
}


def build_modifications(speech, rng):
    """Return modified copies of `speech`, whose P.56 level must be -36 dBFS."""

    def generate_room_tone(decibels):
        noise = lfilter([1], [1, -0.9], rng.normal(size=to_samples(60)))
        return noise / noise.std() * 10 ** ((decibels - 36) / 20)

    def generate_beep(seconds, decibels, *frequencies):
        time = np.arange(to_samples(seconds)) / SAMPLE_RATE
        beep = sum(np.sin(2 * np.pi * frequency * time) for frequency in frequencies)
        return beep / beep.std() * 10 ** ((decibels - 36) / 20)

    masked, overlaid, start = speech.copy(), speech.copy(), len(speech) // 2
    masked[start : start + to_samples(0.5)] = 0
    overlaid[start : start + to_samples(0.5)] += generate_beep(0.5, 20, 1000)
    return {
        "60 s of room tone at -35 dB": np.r_[speech, generate_room_tone(-35)],
        "60 s of room tone at -20 dB": np.r_[speech, generate_room_tone(-20)],
        "60 s of room tone at -12 dB": np.r_[speech, generate_room_tone(-12)],
        "30 s of zeros": np.r_[speech, np.zeros(to_samples(30))],
        "mask of 0.5 s": masked,
        "1 kHz, 0.5 s, +20 dB": np.r_[generate_beep(0.5, 20, 1000), speech],
        "1 kHz, 3 s, +6 dB": np.r_[speech, generate_beep(3, 6, 1000)],
        "440 Hz, 0.15 s, +25 dB": np.r_[speech, generate_beep(0.15, 25, 440)],
        "DTMF, 0.2 s, +20 dB": np.r_[speech, generate_beep(0.2, 20, 697, 1209)],
        "ringback, 2 s, +15 dB": np.r_[generate_beep(2, 15, 440, 480), speech],
        "1 kHz over speech, +20 dB": overlaid,
    }


def format_errors(errors):
    magnitudes = np.abs(errors)
    return f"{np.median(magnitudes):4.1f} {magnitudes.max():4.1f} {np.mean(magnitudes <= 2):4.0%}"


def main():
    rng, errors, clips = np.random.default_rng(0), {}, []
    for name in CORPORA:
        entries = Corpus(path=DATA / name / "manifest.jsonl").read_entries(Cache())
        indices = rng.choice(len(entries), CLIPS_PER_CORPUS, replace=False)
        clips += [entries[index].read_samples() for index in indices]
    for samples in clips:
        speech = to_float(samples) * 10 ** ((-36 - compute_p56_level(samples)) / 20)
        modifications = build_modifications(speech, rng)
        start = max(0, int(np.abs(speech).argmax()) - SAMPLE_RATE // 2)
        excerpt = to_pcm(speech[start : start + SAMPLE_RATE])
        for method, compute_level in METHODS.items():
            level = compute_level(to_pcm(speech))
            row = {
                key: compute_level(to_pcm(audio)) - level for key, audio in modifications.items()
            }
            row["clip, against P.56"] = level + 36
            row["1 s, against P.56"] = compute_level(excerpt) - compute_p56_level(excerpt)
            for key, error in row.items():
                errors.setdefault(key, {}).setdefault(method, []).append(error)
    print(f"{len(clips)} clips: median and maximum absolute error in dB, and share within 2 dB")
    print(f"{'':28}", *(f"{method:14}" for method in METHODS), sep=" | ")
    for key, method_errors in errors.items():
        print(f"{key:28}", *map(format_errors, method_errors.values()), sep=" | ")
    differences = [compute_speech_level(s) - compute_legacy_level(s) for s in clips]
    print(f"Current minus legacy level: median {np.median(differences):.1f} dB")
    samples = np.concatenate(clips)[: to_samples(10)]
    for method, compute_level in METHODS.items():
        seconds = min(timeit.repeat(lambda f=compute_level: f(samples), number=1, repeat=50))
        print(f"{method}: {seconds * 1000:.2f} ms for 10 s")


if __name__ == "__main__":
    main()
