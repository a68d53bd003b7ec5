"""Run Whisper on a CUDA device, at the size of whisper-large-v2 and with random weights.

    python benchmarks/gpu.py [throughput] [interventions] [training]

A random model never ends its output, so `generate` is patched, for probegen and the baseline alike,
to write as many tokens as real speech of each clip's duration has. Loading is not timed.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers

from probegen.io.audio.files import read_audio
from probegen.io.cache import Cache
from probegen.pipeline.executors import Executor
from probegen.recognizers.base import InferenceRequest
from probegen.recognizers.model import Model
from probegen.recognizers.transcriber import InferenceTask, Transcriber
from probegen.tools.calibration.experiment import CalibrationClip, TrainingSchedule
from probegen.tools.calibration.training import train_decoder

MANIFEST = Path(os.environ["PROBEGEN_TEST_DATA"], "librispeech_more", "manifest.jsonl")
TEMPLATE = "openai/whisper-tiny"  # only its tokenizer and configuration are read
WIDTH, DEPTH, HEAD_COUNT = 1280, 32, 20
TOKENS_PER_FRAME = 3.5 / 100  # of 10 ms
BASELINE_BATCH_SIZE = 16
DEVICE = "cuda"


def save_random_whisper(directory: Path) -> None:
    config = transformers.AutoConfig.from_pretrained(TEMPLATE)
    sizes = {"layers": DEPTH, "attention_heads": HEAD_COUNT, "ffn_dim": 4 * WIDTH}
    config.update({f"{part}_{k}": v for part in ("encoder", "decoder") for k, v in sizes.items()})
    config.d_model = WIDTH
    torch.manual_seed(0)
    with torch.device(DEVICE):
        network = transformers.WhisperForConditionalGeneration(config)
    # With the default initialization, every clip would get the same text.
    for name, module in network.named_modules():
        if isinstance(module, torch.nn.Linear | torch.nn.Conv1d) and module is not network.proj_out:
            gain = 1.5 if name.endswith(("q_proj", "k_proj")) else 1
            torch.nn.init.normal_(module.weight, std=gain / module.weight[0].numel() ** 0.5)
    network.generation_config = transformers.GenerationConfig.from_pretrained(TEMPLATE)
    network.save_pretrained(directory)
    transformers.AutoProcessor.from_pretrained(TEMPLATE).save_pretrained(directory)


def force_output_lengths() -> None:
    generate = transformers.WhisperForConditionalGeneration.generate

    def generate_with_lengths(network: torch.nn.Module, **options: object) -> torch.Tensor:
        lengths = 5 + TOKENS_PER_FRAME * options["attention_mask"].sum(dim=1)  # with the prompt
        eos_token = network.generation_config.eos_token_id

        def force_end(tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            scores[:, eos_token:] = -torch.inf  # the special tokens follow the end token
            scores[:, eos_token] = torch.where(tokens.shape[1] >= lengths, torch.inf, -torch.inf)
            return scores

        return generate(network, **options, logits_processor=[force_end])

    transformers.WhisperForConditionalGeneration.generate = generate_with_lengths


def run_baseline(directory: Path, dtype: str, tasks: list[InferenceTask]) -> tuple[list, float]:
    processor = transformers.AutoProcessor.from_pretrained(directory)
    network = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(directory, dtype=dtype)
    network.to(DEVICE)

    @torch.inference_mode()
    def transcribe_batch(start: int) -> list[str]:
        batch = tasks[start : start + BASELINE_BATCH_SIZE]
        audio = [soundfile.read(task.path, dtype="float32")[0] for task in batch]
        options = {"sampling_rate": 16_000, "return_tensors": "pt", "return_attention_mask": True}
        inputs = processor(audio, **options).to(DEVICE, network.dtype)
        tokens = network.generate(**inputs, language="en", task="transcribe")
        return [text.strip() for text in processor.batch_decode(tokens, skip_special_tokens=True)]

    transcribe_batch(0)  # the warm-up
    start_time, starts = time.perf_counter(), range(0, len(tasks), BASELINE_BATCH_SIZE)
    texts = [text for start in starts for text in transcribe_batch(start)]
    return texts, time.perf_counter() - start_time


def measure_throughput(directory: Path, clips: list[CalibrationClip], cache: Cache) -> None:
    tasks = [InferenceTask.from_samples(clip.samples, "en", cache) for clip in clips]
    for dtype in ("float32", "float16", "bfloat16"):
        expected, baseline_seconds = run_baseline(directory, dtype, tasks)
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        transcriber = Transcriber(Model(model=str(directory), dtype=dtype), cache)
        transcriber.fingerprint  # noqa: B018 - this digests the weights
        recognizer, executor = transcriber.recognizer, Executor()
        executor.keeps_models_loaded = True
        recognizer.answer([tasks[0].load_request()])  # the warm-up
        start_time = time.perf_counter()
        executor.transcribe(transcriber, tasks)
        seconds = time.perf_counter() - start_time
        equal_count = sum(
            map(str.__eq__, map(transcriber.get_transcript, tasks), expected, strict=True)
        )
        print(
            f"{dtype}: {baseline_seconds / seconds:.2f} times the throughput ({seconds:.1f} s "
            f"against {baseline_seconds:.1f} s), batch size {recognizer.get_batch_size()}, peak "
            f"{torch.cuda.max_memory_allocated() / 1e9:.0f} GB; {equal_count} of {len(tasks)} "
            f"texts are equal, and {len(set(expected))} distinct",
            flush=True,
        )
        recognizer.close()


def measure_interventions(directory: Path, clips: list[CalibrationClip], cache: Cache) -> None:
    """Print a reference's loss under each intervention, on the CPU and in each precision."""
    unit, span = np.eye(WIDTH)[0].tolist(), [8000, 24_000]
    steering = {"direction": unit, "along": unit, "distance": 300, "origin": None, "strength": 1}
    interventions = {
        "none": {},
        "attend": {"attend": span},
        "patch": {"patch": {"layer": 16, "heard": span, "taken": span}},
        "steer": {"steering": steering | {"layer": 16}},
    }
    texts = {"likelihood": [[clips[0].reference, None]], "audio_only": True}
    requests = [InferenceRequest(clips[0].samples, "en", o | texts) for o in interventions.values()]
    settings = [(DEVICE, dtype) for dtype in ("float32", "float16", "bfloat16")]
    for device, dtype in [("cpu", "float32"), *settings]:
        model = Transcriber(Model(model=str(directory), device=device, dtype=dtype), cache)
        losses = [round(sum(a["audio"][0]), 3) for a in model.recognizer.answer(requests)]
        print(device, dtype, dict(zip(interventions, losses, strict=True)), flush=True)
        model.recognizer.close()


def measure_training(directory: Path, clips: list[CalibrationClip], cache: Cache) -> None:
    clips, trained_directory = clips[:32], directory.with_name("trained")
    requests = [
        InferenceRequest(clip.samples, "en", {"likelihood": [[clip.reference, None]]})
        for clip in clips
    ]

    def compute_loss(path: Path) -> float:
        answers = Transcriber(Model(model=str(path)), cache).recognizer.answer(requests)
        return np.mean([sum(answer["audio"][0]) for answer in answers])

    adapter = Transcriber(
        Model(model=str(directory), dtype="float16"), cache
    ).recognizer.model_adapter
    train_decoder(adapter, clips, trained_directory, TrainingSchedule(2, 1e-5), seed=0)
    print(
        f"training: loss {compute_loss(directory):.1f}, then {compute_loss(trained_directory):.1f}"
    )


def main() -> None:
    rows = list(map(json.loads, MANIFEST.read_text().splitlines()))
    clips = [
        CalibrationClip(str(index), None, samples, row["text"], row["text"].lower())
        for index, row in enumerate(rows)
        if len(samples := read_audio(MANIFEST.parent / row["audio_filepath"])) <= 30 * 16_000
    ]
    print(torch.cuda.get_device_name(), torch.__version__, transformers.__version__)
    force_output_lengths()
    with tempfile.TemporaryDirectory() as name:
        save_random_whisper(directory := Path(name, "model"))
        for measure in (measure_throughput, measure_interventions, measure_training):
            if measure.__name__.removeprefix("measure_") in sys.argv[1:] or not sys.argv[1:]:
                measure(directory, clips, Cache(Path(name, "cache")))


if __name__ == "__main__":
    main()
