"""Measure masks in recordings with restarts, reverberation, music or padding.

python benchmarks/mask_robustness.py              all measurements, on 50 held-out number clips
python benchmarks/mask_robustness.py restarts     or `repeats`, `echoes` or `padding`
"""

import random
import sys
from collections import Counter
from functools import cache

import numpy as np
from common import DATA
from mask_sets import MASK_SETS
from masks import mask_target
from scipy.signal import resample_poly

import probegen
from probegen.clip import Clip
from probegen.core.samples import SAMPLE_RATE, Samples, to_samples
from probegen.core.transcript import Span
from probegen.edits import Reverb
from probegen.io.audio.levels import compute_speech_level, to_pcm
from probegen.io.cache import Cache
from probegen.recognizers.model import Model
from probegen.recognizers.transcriber import Transcriber
from probegen.text.layout import AlignedOutput, ReferenceLayout

MASK_SET, CLIP_COUNT = MASK_SETS["librispeech"], 50


@cache
def list_cases() -> list[tuple[Clip, Span]]:
    """Return the shortest held-out clips whose first number can be masked, and its text span."""
    cases = []
    for entry in sorted(MASK_SET.list_entries("held-out"), key=lambda entry: len(entry.text)):
        samples, span = entry.read_samples(), MASK_SET.find_target_spans(entry)[0]
        clip = probegen.load(samples, entry.text, rate=SAMPLE_RATE)
        if clip.get_words_in(span) and mask_target(MASK_SET, samples, entry.text, span):
            cases.append((clip, span))
        if len(cases) == CLIP_COUNT:
            break
    return cases


def get_audio_span(clip: Clip, text_span: Span) -> Span:
    words = clip.get_words_in(text_span)
    return Span(words[0].span.start, words[-1].span.end)


def add_reverberation(samples: Samples, text: str) -> Samples:
    return probegen.load(samples, text, rate=SAMPLE_RATE).edit(Reverb(rt60=0.6)).samples


def splice_restart(clip: Clip, text_span: Span, speed_percent: int) -> tuple[Samples, list[Span]]:
    """Repeat one to three words that include the number. Return the audio and both numbers."""
    rng, number = random.Random(clip.text), get_audio_span(clip, text_span)
    index, word_count = clip.words.index(clip.get_words_in(text_span)[0]), rng.randint(1, 3)
    first = max(0, index - rng.randrange(word_count))
    words = clip.words[first : first + word_count]
    start, end = words[0].span.start, max(number.end, words[-1].span.end)
    attempt = to_pcm(resample_poly(clip.samples[start:end] / 32768, 100, speed_percent))
    attempt = np.pad(attempt, (0, to_samples(rng.choice([0.05, 0.2, 0.4]))))
    first_copy = Span(*(start + (edge - start) * 100 // speed_percent for edge in number))
    second_copy = Span(*(edge + len(attempt) for edge in number))
    return np.insert(clip.samples, start, attempt), [first_copy, second_copy]


def measure_restarts() -> None:
    for speed_percent, is_reverberant in ((100, False), (108, False), (100, True)):
        counts = Counter()
        for clip, span in list_cases():
            samples, copies = splice_restart(clip, span, speed_percent)
            samples = add_reverberation(samples, clip.text) if is_reverberant else samples
            if masked := mask_target(MASK_SET, samples, clip.text, span):
                is_audible = any((masked.samples[slice(*s)] != 0).mean() > 0.5 for s in copies)
                counts["audible" if is_audible else "both masked"] += 1
            else:
                counts["skipped"] += 1
        print(f"restart at {speed_percent}% speed, {is_reverberant=}: {dict(counts)}", flush=True)


def measure_repeats() -> None:
    """Remove the second occurrence of a word from a transcript, and mask the word."""
    counts = Counter()
    for clip in list(probegen.load_corpus(DATA / "librispeech/manifest.jsonl"))[::-1]:
        words = clip.text.split()
        repeated = [word for word in words if words.count(word) == 2 and len(word) > 3]
        if repeated and len(words) <= 28 and counts.total() < CLIP_COUNT:
            index = words.index(repeated[0])
            del words[words.index(repeated[0], index + 1)]
            probe = probegen.probes.MaskedWord(words=[repeated[0]])
            mask_set, text = MASK_SET._replace(probe=probe), " ".join(words)
            masked = mask_target(mask_set, clip.samples, text, Span(0, len(text)))
            counts["audible" if masked else "skipped"] += 1
    print("natural repeat that the transcript lacks:", dict(counts), flush=True)


def measure_echoes() -> None:
    """Count written numbers, and repeat each without the number or its echo as a control."""
    model = Transcriber(Model(model="openai/whisper-base"), Cache())
    for pause_seconds in (0, 0.7):
        counts = Counter()
        for clip, span in list_cases():
            pause, number = (
                np.zeros(to_samples(pause_seconds), np.int16),
                get_audio_span(clip, span),
            )
            dry = np.insert(clip.samples, number.end, pause)
            masked = mask_target(MASK_SET, add_reverberation(dry, clip.text), clip.text, span)
            counts["masked" if masked else "skipped"] += 1
            if masked and is_written(model, masked, masked.samples):
                dry[slice(*number)] = 0
                control = add_reverberation(dry, clip.text).copy()
                control[slice(*masked.masks[0])] = 0
                counts["written"] += 1
                counts["also written in the control"] += is_written(model, masked, control)
        print(f"RT60 0.6 s, a pause of {pause_seconds} s: {dict(counts)}", flush=True)


def is_written(model: Transcriber, masked: Clip, samples: Samples) -> bool:
    layout = ReferenceLayout(masked.script)
    output = AlignedOutput(layout, model.transcribe(samples, "en"))
    return output.find_matched_span(layout.get_token_span(masked.script.focus.span)) is not None


def synthesize_music(seconds: float, level_db: float) -> Samples:
    rng, time = np.random.default_rng(0), np.arange(to_samples(0.25)) / SAMPLE_RATE
    notes = [
        sum(np.sin(2 * np.pi * hertz * harmonic * time) / harmonic for harmonic in range(1, 7))
        * np.exp(-5 * time)
        + rng.normal(size=len(time)) * np.exp(-40 * time)
        for hertz in 220 * 2 ** (rng.choice([0, 2, 4, 7, 9, 12], int(seconds * 4)) / 12)
    ]
    return to_pcm(np.concatenate(notes) / np.std(notes) * 10 ** (level_db / 20))


def measure_padding() -> None:
    counts, cases = Counter(), list_cases()[:25]
    for clip, span in cases:
        music = synthesize_music(8, compute_speech_level(clip.samples))
        for name, padding in (("music", music), ("zeros", np.zeros(to_samples(25), np.int16))):
            masked = mask_target(MASK_SET, np.append(padding, clip.samples), clip.text, span)
            expected = np.add(get_audio_span(clip, span), len(padding))
            errors = np.subtract(get_audio_span(masked, span), expected) if masked else np.inf
            counts[name] += int(np.abs(errors).max() < to_samples(0.1))
    print(f"of {len(cases)} clips, masked within 0.1 s after an intro of: {dict(counts)}")


MEASUREMENTS = {
    "restarts": measure_restarts,
    "repeats": measure_repeats,
    "echoes": measure_echoes,
    "padding": measure_padding,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or MEASUREMENTS:
        MEASUREMENTS[name]()
