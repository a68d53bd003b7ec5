"""The commands that induce or analyze benchmark fitting: `demo`, `calibrate` and `explain`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import probegen
from probegen.cli.options import (
    AllowCode,
    AllowHosts,
    CorpusPath,
    InputDirectory,
    OutputDirectory,
    Report,
    Resume,
    Seed,
)
from probegen.cli.output import print_result, print_scores

_CLIPS_HELP = "Half of the clips are tested. For memorized, the other half is the unseen control."


def run_demo(
    out: OutputDirectory = Path("probegen-demo"),
    clone: Annotated[bool, Option(help="Also clone the voices. Needs the extra 'voice'.")] = False,
    seed: Annotated[int, Option(help="Selects the half that the copy is trained on.")] = 0,
    report: Report = True,
) -> None:
    """Fine-tune a copy of whisper-tiny on a small synthetic benchmark, and detect the fitting."""
    print_scores(probegen.demo(**locals()))


def calibrate_detectors(
    corpus: CorpusPath,
    model: Annotated[str, Option(metavar="SPEC", help="A small Whisper model.")],
    out: OutputDirectory,
    plant: Annotated[
        str | None,
        Option(metavar="MECHANISM", help="memorized (default), channel, voice or honest."),
    ] = None,
    seed: Seed = 0,
    clips: Annotated[int, Option(min=4, help=_CLIPS_HELP)] = 72,
    epochs: Annotated[
        int | None, Option(min=1, help="Training epochs. By default 16 for memorized, else 5.")
    ] = None,
    report: Report = True,
) -> None:
    """Induce benchmark fitting in a copy of a model, and show which detectors find it."""
    print_scores(probegen.calibrate(**locals()), details=True)


def explain_model(
    folder: InputDirectory,
    model: Annotated[str, Option(metavar="NAME", help="A model of the probe set, or any spec.")],
    budget: Annotated[int, Option(min=1, help="The maximum number of model calls.")] = 600,
    report: Report = True,
    allow_code: AllowCode = False,
    allow_hosts: AllowHosts = None,
    resume: Resume = False,
) -> None:
    """Search a probe set for the audio edit that stops a model from reproducing the reference."""
    print_result(probegen.explain(**locals()))
