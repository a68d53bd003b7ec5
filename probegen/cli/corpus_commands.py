"""The commands that process a corpus: `mark`, `overlap`, `align` and `corpus ...`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import probegen
from probegen.cli.options import (
    AllowCode,
    CorpusPath,
    Language,
    Names,
    OptionalPath,
    OutputDirectory,
    Resume,
    Seed,
    build_list_option,
    omit_options,
)
from probegen.cli.output import print_result
from probegen.cli.pipeline_commands import Address, ExecutorName

_FORMATS = "huggingface, lhotse, kaldi or no-audio."
_TEST_HELP = "A manifest, a directory, a prediction file, or a text file of one sentence per line."
_KEY_HELP = "The secret key, which is created if absent. Repeat for more copies."


def mark_corpus(
    corpus: CorpusPath,
    key: Annotated[list[Path], Option(metavar="FILE", help=_KEY_HELP)],
    out: OutputDirectory,
    to: Annotated[str | None, Option("--to", "--format", metavar="FORMAT", help=_FORMATS)] = None,
    language: Language = None,
    keep: Annotated[
        Names, build_list_option(metavar="COLUMN", help="Publish this column of the corpus too.")
    ] = None,
) -> None:
    """Write a copy of a test set whose spellings a secret key selects, to detect training on it."""
    print_result(probegen.mark(**locals()))


def find_overlap(
    test: Annotated[Path, Argument(metavar="TEST", help=_TEST_HELP)],
    train: Annotated[list[Path], Argument(metavar="TRAIN...", help="Inputs of the same kinds.")],
    out: OutputDirectory,
    language: Language = None,
    executor: ExecutorName = "local",
    address: Address = None,
    resume: Annotated[bool, Option("--resume", help="Finished rows are always reused.")] = False,
) -> None:
    """Find test clips and sentences in a training set. Exit 3 if anything overlaps."""
    result = probegen.overlap(**omit_options(locals(), "resume"))
    print_result(result)
    if result.has_overlap:
        raise probegen.CheckError("The training set contains test data.")


def align_corpus(
    source: Annotated[Path, Argument(metavar="CORPUS|RECIPE", help="A recipe sets the aligner.")],
    out: OutputDirectory,
    allow_code: AllowCode = False,
) -> None:
    """Write each clip's word times as TextGrid and CTM."""
    probegen.align(**locals())


def cut_recordings(
    recordings: Annotated[Path, Argument(help="An audio file, a directory or a manifest.")],
    out: OutputDirectory,
    transcript: Annotated[
        OptionalPath, Option(help="An approximate transcript of a single recording.")
    ] = None,
    model: Annotated[str, Option(metavar="SPEC", help="The recognizer.")] = "openai/whisper-base",
    language: Language = None,
    speaker: Annotated[str | None, Option(help="The default speaker.")] = None,
    date: Annotated[str | None, Option(help="The default recording date.")] = None,
    longest: Annotated[float, Option(min=3, max=30, help="The maximum seconds per clip.")] = 20,
    resume: Resume = False,
) -> None:
    """Segment long recordings into clips with text."""
    probegen.corpus.cut(**locals())


def split_corpus(
    corpus: CorpusPath,
    out: Annotated[OptionalPath, Option(metavar="DIR", help="The output directory.")] = None,
    by: Annotated[str, Option(metavar="COLUMN", help="speaker, date or any column.")] = "speaker",
    held_out: Annotated[float, Option(min=0, max=1, help="The share of clips to hold out.")] = 0.2,
    after: Annotated[str | None, Option(metavar="DATE", help="Hold out later clips.")] = None,
    against: Annotated[
        OptionalPath, Option(metavar="CORPUS", help="Audit an existing split instead.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Create a held-out split, or audit a split for shared speakers, text and audio."""
    print_result(probegen.corpus.split(**locals()))
