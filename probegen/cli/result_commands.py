"""The commands that share results: `report`, `export` and `rebuild`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import probegen
from probegen.cli.options import AllowCode, InputDirectory, Names, OutputDirectory

_FORMATS = "huggingface, lhotse, kaldi, leaderboard, no-audio or blind; a table: markdown or latex."
_METRIC_HELP = "Instead of the ranking, this metric by model and condition."
_CLIP_HELP = "Instead of the ranking, this clip's outputs by model and voice. 'auto' selects one."


def write_report(
    folder: InputDirectory,
    standalone: Annotated[bool, Option("--standalone", help="Embed the audio.")] = False,
    examples: Annotated[int, Option(min=0, max=500, help="Clips in a standalone report.")] = 20,
    out: Annotated[Path | None, Option(metavar="FILE", help="A standalone report's path.")] = None,
) -> None:
    """Regenerate the report from the saved results."""
    print(f"The report is {probegen.report(**locals())}")


def export_results(
    folder: InputDirectory,
    to: Annotated[str, Option("--to", "--format", metavar="FORMAT", help=_FORMATS)],
    out: OutputDirectory,
    metric: Annotated[str | None, Option(metavar="NAME", help=_METRIC_HELP)] = None,
    clip: Annotated[str | None, Option(metavar="ID", help=_CLIP_HELP)] = None,
) -> None:
    """Write a probe set in another tool's format or blind, or a table as Markdown or LaTeX."""
    print(f"The export is in {probegen.export(**locals())}")


def rebuild_probe_set(
    folder: Annotated[Path, Argument(metavar="DIR", help="An export without audio.")],
    corpus: Annotated[Path, Option(help="Your copy of the corpus.")],
    out: OutputDirectory,
    pool: Annotated[
        Names, Option(metavar="NAME=PATH", help="Your copy of a pool or control.")
    ] = None,
    allow_code: AllowCode = False,
) -> None:
    """Restore the audio of a probe set that was exported as no-audio."""
    pools = {name: path for name, _, path in (item.partition("=") for item in pool or ())}
    probegen.rebuild(folder, corpus, out, pools=pools, allow_code=allow_code)
