"""Forward hooks that capture or modify the per-frame output of an encoder layer."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from probegen.core.errors import InputError
from probegen.core.records import SteeringVector

type Transform = Callable[[Tensor], Tensor]
type FrameSelector = Callable[[int], slice]  # takes the frame count

_LAYER_LIST_NAME = re.compile(r"(^|\.)(encoder|audio_tower)\.layers?$")


class _StopForward(Exception):  # noqa: N818 - control flow, not an error
    pass


def get_encoder_layer(network: Any, number: int) -> torch.nn.Module:
    """Return the encoder layer `number` of `network`. The first layer is 1, and the last is -1."""
    modules = network.named_modules()
    layers = next((module for name, module in modules if _LAYER_LIST_NAME.search(name)), ())
    if not 0 < abs(number) <= len(layers):
        raise InputError(f"Invalid `layer` {number}: the encoder has {len(layers)} layers.")
    layer: torch.nn.Module = layers[number - 1 if number > 0 else number]
    return layer


def hook_layer_output(layer: torch.nn.Module, transform: Transform) -> AbstractContextManager[Any]:
    """Apply `transform` to the output of `layer` until the returned context manager exits."""

    def replace_output(module: Any, inputs: Any, output: Any) -> Any:
        is_tuple = isinstance(output, tuple)
        return (transform(output[0]), *output[1:]) if is_tuple else transform(output)

    return layer.register_forward_hook(replace_output)


def capture_layer_output(layer: torch.nn.Module, forward: Callable[[], object]) -> Tensor:
    """Run `forward` only until `layer` has produced its output, and return that output."""

    def stop_forward(hidden: Tensor) -> Tensor:
        raise _StopForward(hidden)

    try:
        with hook_layer_output(layer, stop_forward):
            forward()
    except _StopForward as stop:
        hidden: Tensor = stop.args[0]
        return hidden
    raise InputError("Invalid `layer`: the model's forward pass does not use that encoder layer.")


def steer_frames(steering: SteeringVector, select_frames: FrameSelector, hidden: Tensor) -> Tensor:
    """Return a copy of `hidden` in which the frames of `select_frames` are shifted by `steering`.

    Padding frames must be excluded, since shifting them only degrades the model. The control
    shifts each frame by the same distance as the real steering, along a random axis.
    """
    direction = torch.tensor(steering["direction"], device=hidden.device)
    axis = torch.tensor(steering["along"], device=hidden.device)
    distance = torch.tensor(steering["distance"], device=hidden.device)
    output, frames = hidden.clone(), select_frames(hidden.shape[-2])
    if (origin := steering["origin"]) is not None:
        distance = origin - hidden[..., frames, :].float() @ direction[:, None]
    output[..., frames, :] += (steering["strength"] * distance * axis).to(hidden.dtype)
    return output


def patch_frames(donor: Tensor, frames: slice, hidden: Tensor) -> Tensor:
    """Return a copy of `hidden` whose `frames` are replaced by the same rows of `donor`."""
    output = hidden.reshape(-1, *donor.shape).clone()  # beam search may have repeated the input
    output[:, frames] = donor[frames]
    return output.reshape(hidden.shape)
