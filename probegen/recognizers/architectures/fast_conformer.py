"""The input batches of the FastConformer encoder, which Parakeet, Canary and Cohere share."""

from collections.abc import Callable
from typing import Any

import transformers
from torch.nn.utils.rnn import pad_sequence

from probegen.io.audio.levels import Signal
from probegen.recognizers.architectures.base import pad_short_signal


def build_batch(signals: list[Signal], process: Callable[[Signal], Any]) -> Any:
    """Call `process` on each of `signals`, and right-pad the resulting inputs into one batch.

    Features are normalized per clip, which would amplify batch-dependent rounding on silence.
    """
    clip_inputs = [process(pad_short_signal(signal)) for signal in signals]
    batch = transformers.BatchFeature()
    for name in clip_inputs[0]:
        batch[name] = pad_sequence([inputs[name][0] for inputs in clip_inputs], batch_first=True)
    return trim_padding(batch)


def trim_padding(batch: Any) -> Any:
    """Remove the extractor's trailing padding frame, which interventions would treat as audio."""
    frame_count = int(batch["attention_mask"].sum(1).max())
    for name in ("input_features", "attention_mask"):
        batch[name] = batch[name][:, :frame_count]
    return batch
