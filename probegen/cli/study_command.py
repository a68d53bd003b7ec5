"""The command `study`."""

from typing import Annotated

from typer import Option

import probegen
from probegen.cli.options import (
    CorpusPath,
    Language,
    Names,
    OptionalPath,
    OutputDirectory,
    Resume,
    Seed,
    omit_options,
)
from probegen.cli.output import print_scores
from probegen.cli.pipeline_commands import Address, Details, ExecutorName

_FRESH_HELP = "A similar corpus that postdates all models: the control, and the fresh voices."


def run_study(
    corpus: CorpusPath,
    models: Annotated[list[str], Option("--model", metavar="SPEC", help="Repeatable.")],
    out: OutputDirectory,
    conversation: Annotated[
        OptionalPath, Option(metavar="CORPUS", help="Unrelated speech to append, such as AMI.")
    ] = None,
    fresh: Annotated[OptionalPath, Option(metavar="CORPUS", help=_FRESH_HELP)] = None,
    voice_files: Annotated[
        OptionalPath, Option(metavar="DIR", help="Local files of stock voices.")
    ] = None,
    gate: Annotated[
        str | None, Option(metavar="SPEC", help="The model that checks each synthesized sentence.")
    ] = None,
    panel: Annotated[
        Names, Option(metavar="SPEC", help="A model that finds reference errors. Repeatable.")
    ] = None,
    corrected: Annotated[
        OptionalPath, Option(metavar="FILE", help="Corrected text, in place of a panel.")
    ] = None,
    language: Language = None,
    sample: Annotated[
        int | None, Option(min=1, metavar="N", help="Use N random clips of each corpus.")
    ] = None,
    voices: Annotated[bool, Option(help="Synthesize voices, which takes most of the time.")] = True,
    seed: Seed = 0,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, and stop.")] = False,
    details: Details = False,
    executor: ExecutorName = "local",
    address: Address = None,
    resume: Resume = False,
) -> None:
    """Run all experiments of the published study, and draw its figures and tables."""
    panel = [spec for value in panel or () for spec in _split_specs(value)]
    scores = probegen.study(**omit_options(locals(), "details"))
    if not dry_run:
        print_scores(scores, details)


def _split_specs(value: str) -> list[str]:
    """Split `A,B,C`, as `score --panel` accepts it, unless it is a spec that may contain commas."""
    return [value] if ":" in value else [spec.strip() for spec in value.split(",")]
