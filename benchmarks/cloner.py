"""Measure the built-in cloner before filtering: similarity, identification, WER, yield and cost.

Each of ten LibriSpeech speakers is cloned from a 30 s prompt. The test sentences are the speaker's
four shortest other clips of at least 4 s. Similarity excludes the prompt and the test clip.

    python benchmarks/cloner.py kokoro|piper [FIRST_SPEAKER]
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import DATA, measure_cpu_time, read_librispeech

from probegen.core.samples import to_seconds
from probegen.io.cache import Cache
from probegen.io.entries import Entry
from probegen.probes.masked.targets import find_number_spans
from probegen.recognizers.model import Model
from probegen.recognizers.transcriber import Transcriber
from probegen.synthesis.engine import SynthesisRequest
from probegen.synthesis.quality_filter import IntelligibilityResult
from probegen.synthesis.revoicer import open_engine
from probegen.synthesis.settings import VoiceSettings
from probegen.synthesis.similarity import compute_speaker_embedding
from probegen.synthesis.speaker_selection import SpeakerIndex, VoicePrompt
from probegen.text.tokens import Tokens


class Speaker(NamedTuple):
    prompt: VoicePrompt
    test_entries: list[Entry]
    non_prompt_entries: list[Entry]


def select_speakers(start_index: int) -> list[Speaker]:
    """Return ten speakers from `start_index` on, in descending order of clip count."""
    index = SpeakerIndex(read_librispeech(), seed=0)
    speakers = []
    for name in sorted(index.names, key=lambda name: (-len(index.entries_by_speaker[name]), name)):
        prompt = index.build_prompt(name, 30)
        entries = [e for e in index.entries_by_speaker[name] if e.id not in prompt.clip_ids]
        long_entries = [entry for entry in entries if entry.duration >= 4]
        test_entries = sorted(long_entries, key=lambda entry: entry.duration)[:4]
        if len(test_entries) == 4:
            speakers.append(Speaker(prompt, test_entries, entries))
    return speakers[start_index : start_index + 10]


def measure_quality(
    label: str, speakers: list[Speaker], get_samples: Callable[[Entry], np.ndarray]
) -> None:
    cache = Cache()
    transcriber = Transcriber(Model(model="openai/whisper-base"), cache)

    def embed_speaker(speaker: Speaker, excluded: Entry) -> np.ndarray:
        signals = [e.read_samples() for e in speaker.non_prompt_entries if e is not excluded]
        return compute_speaker_embedding(signals, cache)

    similarities = []
    identified_count = accepted_count = error_count = word_count = 0
    for speaker_index, speaker in enumerate(speakers):
        for entry in speaker.test_entries:
            samples = get_samples(entry)
            embedding = compute_speaker_embedding([samples], cache)
            scores = [embedding @ embed_speaker(candidate, entry) for candidate in speakers]
            is_identified = np.argmax(scores) == speaker_index
            reference = Tokens(entry.text, "en")
            result = IntelligibilityResult(reference, transcriber.transcribe(samples, "en"))
            number_spans = map(reference.get_text_span, find_number_spans(reference))
            rejection_reason = result.get_rejection_reason(number_spans)
            similarities.append(scores[speaker_index])
            identified_count += is_identified
            accepted_count += is_identified and not rejection_reason
            error_count += result.wer * len(reference.keys)
            word_count += len(reference.keys)
    print(
        f"{label}: similarity {np.mean(similarities):.3f}, identified {identified_count} of "
        f"{len(similarities)}, WER {error_count / word_count:.1%}, "
        f"accepted on the first attempt {accepted_count}"
    )


def main(source: str, start_index: int = 0) -> None:
    speakers = select_speakers(start_index)
    settings = VoiceSettings(source=source, files=DATA / "kokoro-voices")
    with tempfile.TemporaryDirectory() as cache_directory:
        engine = open_engine(settings, Cache(Path(cache_directory)))
        with measure_cpu_time() as enrollment:
            for speaker in speakers:
                engine.clone_voice(SynthesisRequest("Good morning."), speaker.prompt.audio)
        with measure_cpu_time() as rendering:
            clones = {
                entry.id: engine.clone_voice(SynthesisRequest(entry.text), speaker.prompt.audio)
                for speaker in speakers
                for entry in speaker.test_entries
            }

    measure_quality("real", speakers, Entry.read_samples)
    measure_quality(source, speakers, lambda entry: clones[entry.id])
    seconds = sum(to_seconds(len(samples)) for samples in clones.values())
    print(f"{rendering.seconds / seconds:.2f} CPU s per second of speech")
    print(f"{enrollment.seconds / len(speakers):.1f} CPU s per speaker to load and enroll")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
