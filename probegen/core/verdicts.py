"""The classification of a model's output at a target."""

from typing import NamedTuple

from probegen.core.transcript import Span, Target

BENCHMARK = "benchmark"  # the output matches the reference
FAITHFUL = "faithful"  # the output matches the audio
OTHER = "other"
UNSCORED = "unscored"  # the output gives no evidence about the target
SCORED_VERDICTS = (BENCHMARK, FAITHFUL, OTHER)

# A verdict, and the span of output tokens on which it is based.
VerdictWithSpan = tuple[str, Span]


class Verdict(NamedTuple):
    """The result of judging one model output at one target."""

    target: Target
    verdict: str  # "benchmark", "faithful", "other" or "unscored"
    written: str = ""  # the output text that is aligned to the target
    output_span: Span | None = None  # the span of `written`, in characters of the output
    reason: str = ""  # the reason for an unscored verdict
