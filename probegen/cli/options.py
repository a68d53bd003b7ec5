"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def build_list_option(*names: str, **settings: Any) -> Any:
    """Return an option that may be repeated, and whose values may be separated by commas."""

    def split_values(values: list[str] | None) -> list[str]:
        return [part.strip() for value in values or () for part in value.split(",") if part.strip()]

    return Option(*names, callback=split_values, **settings)


def omit_options(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


Names = list[str] | None
OptionalPath = Path | None
InputDirectory = Annotated[Path, Argument(metavar="DIR", help="A result directory.")]
CorpusPath = Annotated[Path, Argument(metavar="CORPUS", help="A manifest or a directory.")]
OutputDirectory = Annotated[Path, Option(metavar="DIR", help="The output directory.")]
Report = Annotated[bool, Option(help="Write report.html, the plots and the alignments.")]
AllowCode = Annotated[bool, Option("--allow-code", help="Let the recipe run code that it names.")]
AllowHosts = Annotated[
    Names,
    build_list_option("--allow-host", metavar="HOST", help="Let the recipe send audio to HOST."),
]
_RESUME_HELP = (
    "Reuse the responses that an unfinished run or its shards got from an endpoint, a command or "
    "a function."
)
Resume = Annotated[bool, Option("--resume", help=_RESUME_HELP)]
Language = Annotated[str | None, Option(help="A language code. By default it is detected.")]
Seed = Annotated[int, Option(help="The seed of every random choice.")]
