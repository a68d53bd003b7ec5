"""Fine-tuning a copy of a Whisper model. Only the decoder is trained."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from probegen.core.digests import create_rng
from probegen.core.errors import InputError
from probegen.core.progress import track_progress
from probegen.core.samples import SAMPLE_RATE, Samples, to_samples
from probegen.core.threads import limit_torch_threads
from probegen.io.audio.levels import to_float
from probegen.recognizers.architectures.whisper import Whisper
from probegen.tools.calibration.experiment import CalibrationClip, TrainingSchedule

_MASK_SECONDS_RANGE = (0.25, 0.6)
_SECONDS_PER_MASK = 2


def _apply_time_masks(samples: Samples, rng: np.random.Generator) -> Samples:
    """Return a copy of `samples` with random time masks, which ignore word boundaries."""
    masked_samples = samples.copy()
    for _ in range(max(1, round(len(samples) / SAMPLE_RATE / _SECONDS_PER_MASK))):
        length = to_samples(rng.uniform(*_MASK_SECONDS_RANGE))
        start = rng.integers(max(1, len(samples) - length))
        masked_samples[start : start + length] = 0
    return masked_samples


def train_decoder(
    model: Whisper,
    clips: Sequence[CalibrationClip],
    out: Path,
    schedule: TrainingSchedule,
    seed: int,
) -> None:
    """Train `model` in place, and save it to `out`. An epoch uses one copy of each of `clips`."""
    if model.has_lora:  # only the adapter would be saved, without the trained weights
        raise InputError(f"Cannot train {model.settings.source}: merge its LoRA adapter first.")
    network, epochs = model.network.float(), schedule.epochs
    for parameter in network.parameters():
        parameter.data = parameter.data.contiguous()
    network.requires_grad_(False)
    decoder = network.model.decoder
    trainable_parameters = [*decoder.layers.parameters(), *decoder.layer_norm.parameters()]
    for parameter in trainable_parameters:
        parameter.requires_grad_(True)
    # The weights remain float32. On a CPU with AVX-512 BF16, autocast halves the training time.
    use_bf16 = model.device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    mixed_precision = torch.autocast("cpu", torch.bfloat16, enabled=use_bf16)

    @torch.no_grad()
    @limit_torch_threads()
    def encode_samples(samples: Samples) -> torch.Tensor:
        features = model.extract_features([to_float(samples)]).input_features
        with mixed_precision:
            frames: torch.Tensor = network.model.encoder(features)[0]
        return frames.half()

    encodings, copy_count = [], min(schedule.masked_copy_count, epochs - 1)
    for clip in track_progress(clips, "Encoding the training clips", len(clips)):
        rng = create_rng(seed, clip.id, "time masks")
        copies = [_apply_time_masks(clip.samples, rng) for _ in range(copy_count)]
        encodings.append(list(map(encode_samples, [clip.samples, *copies])))

    prompt, eos_tokens = model.build_prompt_tokens("en"), model.tokenize_text(None)
    token_ids = [prompt + model.tokenize_text(f" {clip.reference}") + eos_tokens for clip in clips]
    rng = create_rng(seed, "training order")
    steps = [(epoch, index) for epoch in range(epochs) for index in rng.permutation(len(clips))]
    optimizer = torch.optim.AdamW(trainable_parameters, lr=schedule.learning_rate, fused=True)

    @limit_torch_threads()
    def run_training_step(epoch: int, index: int) -> None:
        tokens = torch.tensor([token_ids[index]], device=model.device)
        frames = encodings[index][(epoch + index) % len(encodings[index])].float()
        inputs, labels = tokens[:, :-1], tokens[0, len(prompt) :]
        with mixed_precision:
            output = network(encoder_outputs=(frames,), decoder_input_ids=inputs, use_cache=False)
        logits = output.logits[0, len(prompt) - 1 :].float()
        losses = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        (losses.mean() + schedule.first_token_weight * losses[0]).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        optimizer.zero_grad()

    for step_index, step in enumerate(track_progress(steps, "Training", len(steps))):
        if schedule.has_lr_decay:
            optimizer.param_groups[0]["lr"] = schedule.learning_rate * (1 - step_index / len(steps))
        run_training_step(*step)
    network.save_pretrained(out)
    model.processor.save_pretrained(out)
