"""The edit records and inference options of a variant, as stored in `manifest.jsonl`."""

from typing import Any, TypedDict

from probegen.core.transcript import Span


class SteeringPlan(TypedDict):
    """The steering settings of a recipe, from which each model's `SteeringVector` is computed."""

    layer: int
    strength: float
    towards: str  # the direction is the difference between these two conditions
    away_from: str
    removes: bool
    random: bool


class SteeringVector(TypedDict):
    layer: int
    strength: float
    direction: list[float]  # a unit vector
    along: list[float]  # `direction`, or a random unit vector for the control
    distance: float  # between the two conditions; it scales the added vector
    origin: float | None  # the projection that every frame is set to, to remove the direction


class PatchOptions(TypedDict):
    layer: int
    heard: Span  # the samples that are encoded in a separate pass
    taken: Span  # the samples whose frames are copied from that pass


class InferenceOptions(TypedDict, total=False):
    """The options of a request for anything other than a plain transcript."""

    translate: str  # the target language
    attend: Span  # the samples to which attention is restricted
    patch: PatchOptions
    steer: SteeringPlan
    steering: SteeringVector
    activations: int  # the encoder layer whose mean output is returned instead of a text
    likelihood: list[list[str | None]]  # the texts to score, each as a list of segments
    trim_padding: bool  # whether Whisper's encoder omits most of its padding; only for gates
    audio_only: bool  # whether to omit the likelihoods given silence


class DonorRecord(TypedDict):
    id: str
    speaker: str | None
    text: str
    gain: float
    part: Span
    words_from: str


class EditRecord(TypedDict, total=False):
    """The fields of an edit's record that probegen reads. An edit may record other fields."""

    edit: str
    mask: Span
    audit: dict[str, Any]
    kept: Span
    asked: float
    seconds: float
    donors: list[DonorRecord]
    words: dict[str, list[str]]
    gate_wer: float
    similarity: float
