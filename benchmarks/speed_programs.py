"""The programs that `speed.py` times: what a user would write by hand, and calls of probegen's API.

    python benchmarks/speed_programs.py FUNCTION ARGUMENT...

Each function imports its own libraries, so that a baseline does not pay for probegen's imports. A
function that returns a number reports its own CPU seconds, without start-up.
"""

import gzip
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

SAMPLE_RATE = 16_000
TINY = "openai/whisper-tiny"


def read_rows(path: Path | str) -> list[dict]:
    with (gzip.open if str(path).endswith(".gz") else open)(path, "rt") as file:
        return list(map(json.loads, file))


def load_normalizer(language: str = "en") -> Callable[[str], str]:
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    return EnglishTextNormalizer() if language == "en" else BasicTextNormalizer()


def iter_normalized_pairs(directory: str, language: str) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each file's references and hypotheses. Each reference is normalized only once."""
    normalize, references = load_normalizer(language), {}
    for path in Path(directory).rglob("*.jsonl*"):
        rows = read_rows(path)
        for text in {row["text"] for row in rows} - references.keys():
            references[text] = normalize(text)
        hypotheses = [normalize(row["pred_text"] or "") for row in rows]
        yield [references[row["text"]] for row in rows], hypotheses


def compute_error_rates(directory: str, language: str = "en") -> None:
    import jiwer

    for pair in iter_normalized_pairs(directory, language):
        (jiwer.cer if language == "zh" else jiwer.wer)(*pair)


def write_alignments(directory: str, output_path: str) -> None:
    import jiwer

    with open(output_path, "w") as file:
        for pair in iter_normalized_pairs(directory, "en"):
            file.write(jiwer.visualize_alignment(jiwer.process_words(*pair)))


def time_calls(function: Callable[[str, str], object], pairs: list[tuple[str, str]]) -> float:
    function("We voted on the [[2011]] budget.", "we voted on the twenty eleven budget")
    start_seconds = time.process_time()
    for reference, hypothesis in pairs:
        function(reference, hypothesis)
    return time.process_time() - start_seconds


def time_error_rate(path: str, library: str) -> float:
    pairs = [(row["text"], row["pred_text"]) for row in read_rows(path)]
    if library == "probegen":
        from probegen import error_rate

        return time_calls(lambda reference, output: error_rate(reference, output, "en"), pairs)
    import jiwer

    normalize = load_normalizer()
    return time_calls(lambda *texts: jiwer.wer(*map(normalize, texts)), pairs)


def time_judge(path: str, library: str) -> float:
    """Judge the longest word of each reference. The baseline aligns the normalized texts."""
    pairs = []
    for row in read_rows(path):
        word = max(row["text"].split(), key=len)
        pairs.append((row["text"].replace(word, f"[[{word}]]", 1), row["pred_text"]))
    if library == "probegen":
        from probegen import judge

        return time_calls(lambda reference, output: judge(reference, output, "en"), pairs)
    import jiwer

    normalize = load_normalizer()
    pairs = [(text.replace("[[", "").replace("]]", ""), output) for text, output in pairs]
    return time_calls(lambda *texts: jiwer.process_words(*map(normalize, texts)), pairs)


def build_aligner() -> Callable:
    """Return a function that force-aligns a text with PocketSphinx, and returns word segments."""
    import numpy as np
    import pocketsphinx

    decoder = pocketsphinx.Decoder(lm=None, loglevel="FATAL")

    def align_text(audio: np.ndarray, text: str) -> list:
        decoder.set_align_text(" ".join(filter(decoder.lookup_word, text.lower().split())))
        decoder.start_utt()
        decoder.process_raw((audio * 32767).astype(np.int16).tobytes(), full_utt=True)
        decoder.end_utt()
        return list(decoder.seg() or ())

    return align_text


def build_edit(name: str) -> Callable:
    """Return a plain version of the edit `name`, as a function of the audio and its text."""
    import io

    import numpy as np
    import soundfile

    rng = np.random.default_rng(0)
    if name == "gain":
        return lambda audio, text: audio * 0.5
    if name == "noise":
        return lambda audio, text: audio + rng.normal(0, audio.std() / 3, len(audio))
    if name == "speed":
        import soxr

        return lambda audio, text: soxr.resample(audio, SAMPLE_RATE * 1.1, SAMPLE_RATE)
    if name == "codec":

        def transcode_audio(audio: np.ndarray, text: str) -> np.ndarray:
            soundfile.write(buffer := io.BytesIO(), audio, SAMPLE_RATE, format="MP3")
            return soundfile.read(io.BytesIO(buffer.getvalue()))[0]

        return transcode_audio
    if name == "pitch":
        from probegen.core.imports import import_with_pkg_resources

        world = import_with_pkg_resources("pyworld")

        def shift_pitch(audio: np.ndarray, text: str) -> np.ndarray:
            pitch, *frames = world.wav2world(audio.astype(float), SAMPLE_RATE, frame_period=10)
            return world.synthesize(pitch * 1.12, *frames, SAMPLE_RATE, 10)

        return shift_pitch
    if name in ("reverb", "bandpass", "rechannel"):
        from scipy import signal

        room = rng.normal(0, 0.02, SAMPLE_RATE // 2) * np.geomspace(1, 1e-3, SAMPLE_RATE // 2)
        band = signal.firwin(257, (300, 3400), pass_zero=False, fs=SAMPLE_RATE)
        response = room if name == "reverb" else band
        return lambda audio, text: signal.fftconvolve(audio, response, "same")
    align_text = build_aligner()

    def edit_at_word(audio: np.ndarray, text: str) -> np.ndarray:
        words = align_text(audio, text)
        word = words[len(words) // 2] if words else None
        start, end = (160 * word.start_frame, 160 * word.end_frame) if word else (0, 1)
        if name in ("append", "prepend"):
            return np.concatenate([audio, np.resize(audio, 8 * SAMPLE_RATE)])
        if name == "crop":
            return audio[max(0, start - SAMPLE_RATE) : end + SAMPLE_RATE]
        masked = np.concatenate([audio[:start], np.zeros(end - start), audio[end:]])
        return masked[: end + SAMPLE_RATE] if name == "cut-tail" else masked

    return edit_at_word


def write_edited_audio(manifest: str, edit_name: str, output_directory: str) -> None:
    import soundfile

    edit_audio = build_edit(edit_name)
    Path(output_directory).mkdir()
    for index, row in enumerate(read_rows(manifest)):
        audio, rate = soundfile.read(row["audio_filepath"], dtype="float32")
        soundfile.write(Path(output_directory, f"{index}.flac"), audio, rate)
        edited = edit_audio(audio, row["text"])
        soundfile.write(Path(output_directory, f"{index}-edited.flac"), edited, rate)


def copy_corpus(manifest: str, output_directory: str) -> None:
    """Copy each clip as FLAC, and write a manifest with its normalized text."""
    import soundfile

    normalize, directory = load_normalizer(), Path(output_directory)
    directory.mkdir()
    with (directory / "manifest.jsonl").open("w") as file:
        for index, row in enumerate(read_rows(manifest)):
            path = Path(manifest).parent / row["audio_filepath"]
            soundfile.write(directory / f"{index}.flac", *soundfile.read(path, dtype="int16"))
            print(json.dumps(row | {"text": normalize(row["text"])}), file=file)


def compute_spectrograms(*manifests: str) -> None:
    import soundfile
    from scipy import signal

    for manifest in manifests:
        for row in read_rows(manifest):
            signal.stft(soundfile.read(row["audio_filepath"], dtype="float32")[0], nperseg=512)


def transcribe_manifest(manifest: str) -> None:
    """Transcribe each distinct audio file of `manifest` with a plain `generate` loop."""
    import soundfile
    import torch
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(TINY)
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(TINY)
    for name in {row["audio_filepath"] for row in read_rows(manifest)}:
        audio = soundfile.read(Path(manifest).parent / name, dtype="float32")[0]
        options = {"return_tensors": "pt", "return_attention_mask": True}
        inputs = processor(audio, sampling_rate=SAMPLE_RATE, **options)
        with torch.inference_mode():
            processor.batch_decode(model.generate(**inputs, language="en", do_sample=False))


def run_experiment(manifest: str, library: str) -> None:
    """Add noise to each clip, transcribe both versions in memory, and compute their error rates."""
    rows = read_rows(manifest)

    def transcribe_audio(audio: object, language: str) -> str:
        return rows[len(audio) % len(rows)]["text"]  # a stub, so that no model's time is included

    if library == "probegen":
        import probegen

        probe_set = probegen.build({"corpus": rows, "conditions": {"noisy": ["noise"]}})
        probe_set.score(probe_set.transcribe(transcribe_audio))
        return
    import jiwer
    import soundfile

    add_noise, normalize = build_edit("noise"), load_normalizer()
    for row in rows:
        audio = soundfile.read(row["audio_filepath"], dtype="float32")[0]
        for version in (audio, add_noise(audio, "")):
            jiwer.wer(normalize(row["text"]), normalize(transcribe_audio(version, "en")))


if __name__ == "__main__":
    if (seconds := globals()[sys.argv[1]](*sys.argv[2:])) is not None:
        print(f"cpu_seconds={seconds}")
