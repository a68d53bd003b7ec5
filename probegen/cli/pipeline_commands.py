"""The commands that run the pipeline: `run`, `generate`, `transcribe` and `score`."""

import os
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import probegen
from probegen.cli.options import (
    AllowCode,
    AllowHosts,
    Language,
    Names,
    OptionalPath,
    OutputDirectory,
    Report,
    Resume,
    build_list_option,
    omit_options,
)
from probegen.cli.output import print_result, print_scores
from probegen.core.memory import disable_gc

_SHARD_MESSAGE = "This shard is cached. When all shards are, run with --resume instead of --shard."
_MODEL_HELP = "A model to test on a corpus, or {model: SPEC, ...} with settings. Repeatable."
_EXPECT_HELP = 'Exit 1 unless this holds, as in "new <= old + 0.2" or "cer: new < 5". Repeatable.'
_DRY_RUN_OPTIONS = ("recipe", "models", "language", "control", "held_out", "key", "allow_code")

Details = Annotated[bool, Option("--details", help="Show every metric and comparison too.")]
ExecutorName = Annotated[str, Option(metavar="local|ray", help="The executor of the jobs.")]
Address = Annotated[str | None, Option(help="The Ray cluster to join; else a local one starts.")]
Shard = Annotated[str | None, Option(metavar="I/N", help="Run shard I of N, into the cache only.")]
Check = Annotated[bool, Option("--check", help="Exit 1 unless every hypothesis holds.")]
FailOn = Annotated[
    Literal["suspect", "fitted"] | None,
    Option(help="Exit 3 if a model has this finding or a stronger one."),
]
KeyFiles = Annotated[
    list[Path] | None, Option(metavar="FILE", help="Test the marks of this key too. Repeatable.")
]


def run_experiment(
    recipe: Annotated[
        Path, Argument(metavar="RECIPE|CORPUS", help="A YAML recipe, or with --model a corpus.")
    ],
    out: Annotated[OptionalPath, Option(metavar="DIR", help="The output directory.")] = None,
    models: Annotated[Names, Option("--model", metavar="SPEC", help=_MODEL_HELP)] = None,
    language: Annotated[str | None, Option(help="The corpus's language code.")] = None,
    control: Annotated[
        OptionalPath, Option(metavar="CORPUS", help="A similar corpus that postdates all models.")
    ] = None,
    held_out: Annotated[
        OptionalPath,
        Option(metavar="CORPUS", help="A random part of the corpus that no model was trained on."),
    ] = None,
    key: KeyFiles = None,
    details: Details = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what the run would do.")] = False,
    check: Check = False,
    fail_on: FailOn = None,
    report: Report = True,
    allow_code: AllowCode = False,
    allow_hosts: AllowHosts = None,
    executor: ExecutorName = "local",
    address: Address = None,
    shard: Shard = None,
    resume: Resume = False,
) -> None:
    """Generate, transcribe and score. A corpus is tested with the default recipe."""
    options = omit_options(locals(), "dry_run", "details")
    if dry_run:
        print_result(probegen.dry_run(**{name: options[name] for name in _DRY_RUN_OPTIONS}))
    elif out is None:
        raise probegen.InputError("Missing --out DIR: expected the output directory.")
    elif (scores := probegen.run(**options)).metrics:
        print_scores(scores, details)
    else:
        print(_SHARD_MESSAGE)


def generate_probe_set(
    recipe: Annotated[Path, Argument(metavar="RECIPE", help="A YAML recipe.")],
    out: OutputDirectory,
    allow_code: AllowCode = False,
    allow_hosts: AllowHosts = None,
    executor: ExecutorName = "local",
    address: Address = None,
    shard: Shard = None,
    resume: Resume = False,
) -> None:
    """Build a recipe's edited clips: the probe set."""
    probegen.generate(**locals())
    print(_SHARD_MESSAGE if shard else f"The probe set is in {out}")


def transcribe_probe_set(
    folder: Annotated[Path, Argument(metavar="DIR", help="A probe set, or an export with audio.")],
    models: Annotated[
        Names, Option("--model", metavar="SPEC", help="Repeatable. By default, the recipe's.")
    ] = None,
    out: Annotated[
        OptionalPath, Option(metavar="DIR", help="For the files. By default, predictions/ in DIR.")
    ] = None,
    allow_code: AllowCode = False,
    allow_hosts: AllowHosts = None,
    executor: ExecutorName = "local",
    address: Address = None,
    shard: Shard = None,
    resume: Resume = False,
) -> None:
    """Run models over a probe set or an export."""
    probegen.transcribe(**locals())
    print(_SHARD_MESSAGE if shard else f"The predictions are in {out or folder / 'predictions'}")


def score_predictions(
    paths: Annotated[
        list[Path],
        Argument(metavar="PATH...", help="A probe set or its export, prediction files, or both."),
    ],
    out: Annotated[
        OptionalPath,
        Option(metavar="DIR", help="The output directory. A probe set is scored in place."),
    ] = None,
    key: KeyFiles = None,
    held_out: Annotated[
        OptionalPath,
        Option(metavar="FILE", help="A random part of the clips that no model was trained on."),
    ] = None,
    baseline: Annotated[
        OptionalPath,
        Option(metavar="DIR", help="Score new models against this result, which does not change."),
    ] = None,
    alias: Annotated[
        Names, Option(metavar="OLD=NEW", help="One model under two names. Repeatable.")
    ] = None,
    family: Annotated[Names, Option(metavar="A,B", help="Related models. Repeatable.")] = None,
    panel: Annotated[
        Names,
        build_list_option(metavar="A,B,C", help="Models that find reference errors. Default: all."),
    ] = None,
    corrected: Annotated[
        OptionalPath, Option(help="Corrected text, or a reviewed reference-errors.csv.")
    ] = None,
    references: Annotated[OptionalPath, Option(help="A separate file of references.")] = None,
    language: Language = None,
    normalizer: Annotated[
        str | None,
        Option(metavar="probegen|whisper", help="The text normalizer. By default probegen."),
    ] = None,
    tokenizer: Annotated[
        str | None, Option(metavar="jieba", help="For WER in an unspaced script.")
    ] = None,
    cer: Annotated[bool, Option("--cer", help="Compute CER for a spaced script too.")] = False,
    terms: Annotated[
        OptionalPath, Option(help="Terms, one per line, whose errors are counted separately.")
    ] = None,
    by: Annotated[
        Names, build_list_option(metavar="COLUMN", help="Group every metric by this column.")
    ] = None,
    spelling_groups: Annotated[
        Names, build_list_option(metavar="name,full-stop", help="Spelling groups to add.")
    ] = None,
    spelling_families: Annotated[OptionalPath, Option(help="Custom families, as YAML.")] = None,
    id_column: Annotated[str | None, Option(help="The column of clip ids.")] = None,
    reference_column: Annotated[str | None, Option(help="The column of references.")] = None,
    hypothesis_column: Annotated[str | None, Option(help="The column of the model's text.")] = None,
    metrics: Annotated[Names, Option("--metric", metavar="NAME", help="A custom metric.")] = None,
    expect: Annotated[Names, Option(metavar="HYPOTHESIS", help=_EXPECT_HELP)] = None,
    check: Check = False,
    fail_on: FailOn = None,
    details: Details = False,
    report: Report = True,
    allow_code: AllowCode = False,
) -> None:
    """Score a probe set's predictions, or prediction files alone."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle OpenBLAS threads busy-wait
    with disable_gc():
        print_scores(probegen.score(**omit_options(locals(), "details")), details)
