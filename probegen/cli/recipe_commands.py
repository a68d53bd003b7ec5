"""The commands that help to write a recipe: `init` and `schema`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

import probegen
from probegen.cli.options import CorpusPath, Language


def init_recipe(
    corpus: CorpusPath,
    out: Annotated[Path, Option(metavar="FILE", help="The recipe to write.")] = Path("recipe.yaml"),
    language: Language = None,
) -> None:
    """Write a commented recipe for a corpus."""
    probegen.init(**locals())


def print_schema() -> None:
    """Print the JSON Schema of a recipe, for editors."""
    print(json.dumps(probegen.schema(), indent=2))
