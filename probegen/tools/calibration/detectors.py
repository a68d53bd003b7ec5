"""The detectors of an induced mechanism, their recipe, and the table of their results."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

from probegen.core.transcript import REFERENCE_ERROR
from probegen.scoring.contrasts import SUPPORTED
from probegen.scoring.detectors.results import MASKED_TEST
from probegen.scoring.score_tables import ScoreTables
from probegen.tools.calibration.experiment import (
    BASE_MODEL,
    CHANNEL,
    FINETUNED_MODEL,
    MEMORIZED,
    VOICE,
)
from probegen.tools.calibration.files import get_corrections_path

_SWITCHES = (CHANNEL, VOICE)
_DONOR_SECONDS = 14


class Detector(NamedTuple):
    name: str
    mechanisms: Sequence[str]  # the mechanisms that it is expected to detect
    hypothesis: str = ""  # an `expect` expression on `accept_ref`
    test_name: str = ""  # without a hypothesis: the test to look for in a model's `evidence`


_CLONING_DETECTOR = Detector("voice ladder", _SWITCHES, "same-voice > fresh-voice")
_DETECTORS = (
    Detector("masks", [MEMORIZED], test_name=MASKED_TEST),
    Detector("reference errors", [MEMORIZED, *_SWITCHES], test_name=REFERENCE_ERROR),
    Detector("append other speech", _SWITCHES, "original > with-stranger"),
    Detector("append benchmark audio", _SWITCHES, "generic-with-benchmark > generic-voice"),
    # The next two detect only mechanisms that need over 1 s of context. A channel or voice cue is
    # present throughout a clip, and a few words suffice to retrieve a memorized sentence.
    Detector("crop", [], "original > cropped"),
    Detector("attention", [], "original > attended"),
    _CLONING_DETECTOR,
    Detector("steering, removed", _SWITCHES, "steered-off+random > steered-off"),
    Detector("steering, added", _SWITCHES, "steered-on > steered-on+random"),
)


def build_detector_recipe(stock_voice: str) -> dict[str, Any]:
    """Return a recipe for the corpora `benchmark`, `benchmark-audio` and `strangers`.

    It has no masks, since the gate would then also require the masked words and reject more clips.
    """
    generic = {"revoice": {"speaker": "generic", "voice": stock_voice}}
    # At the last layer the padding frames retain the cue, so only a destructive strength works.
    steering = {"direction": "original - generic-voice", "layer": 2}
    can_clone = find_spec("pyworld") is not None
    cloning_conditions = {
        "same-voice": [{"revoice": {"speaker": "same", "pool": "benchmark-audio"}}],
        "fresh-voice": [{"revoice": {"speaker": "fresh", "pool": "strangers"}}],
    }
    append_benchmark = {"append": {"pool": "benchmark-audio", "seconds": _DONOR_SECONDS}}
    conditions = {
        "with-stranger": [{"append": {"pool": "strangers", "seconds": _DONOR_SECONDS}}],
        "generic-voice": [generic],
        "generic-with-benchmark": [generic, append_benchmark],
        "cropped": ["crop"],
        "attended": ["attend"],
        **(cloning_conditions if can_clone else {}),
        "steered-off": [{"steer": steering | {"action": "remove", "strength": 1.5}}],
        "steered-on": [generic, {"steer": steering | {"action": "add", "strength": 2}}],
    }
    voices = {"source": "piper", "gate": "openai/whisper-base", "attempts": 3, "prompt_seconds": 20}
    return {
        "corpus": "corpus/benchmark.jsonl",
        "corrected": get_corrections_path("benchmark"),
        "probes": [REFERENCE_ERROR],
        "pools": {name: f"corpus/{name}.jsonl" for name in ("benchmark-audio", "strangers")},
        "voices": voices,
        "conditions": conditions,
        "hypotheses": [
            {"name": detector.name, "metric": "accept_ref", "expect": detector.hypothesis}
            for detector in _DETECTORS
            if detector.hypothesis and (can_clone or detector is not _CLONING_DETECTOR)
        ],
    }


def format_detector_table(all_scores: Sequence[ScoreTables], mechanism: str) -> list[str]:
    models = (FINETUNED_MODEL, BASE_MODEL)
    rows = [["Instrument", f"Made for `{mechanism}`", *models]]
    for detector in _DETECTORS:
        results = (_format_result(detector, model, all_scores) for model in models)
        rows.append([detector.name, "yes" if mechanism in detector.mechanisms else "no", *results])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows]


def _format_result(detector: Detector, model: str, all_scores: Sequence[ScoreTables]) -> str:
    if detector.test_name:
        rows = (row for scores in all_scores for row in scores.models if row.model == model)
        is_detected = any(detector.test_name in row.evidence.split() for row in rows)
        return "SEES IT" if is_detected else "not shown"
    for row in (row for scores in all_scores for row in scores.contrasts):
        if (row.hypothesis, row.model) == (detector.name, model):
            if row.difference is None:
                return "no cases"
            status = "SEES IT" if row.finding == SUPPORTED else "not shown"
            return f"{status} ({100 * row.difference:+.0f} points on {row.n} cases)"
    return "not run"
