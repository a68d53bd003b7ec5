"""The entry point: command registration, logging, and the conversion of errors to exit codes."""

import atexit
import gc
import logging
import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

import probegen
from probegen.cli.analysis_commands import calibrate_detectors, explain_model, run_demo
from probegen.cli.corpus_commands import (
    align_corpus,
    cut_recordings,
    find_overlap,
    mark_corpus,
    split_corpus,
)
from probegen.cli.os_errors import convert_os_error
from probegen.cli.output import print_scores
from probegen.cli.pipeline_commands import (
    generate_probe_set,
    run_experiment,
    score_predictions,
    transcribe_probe_set,
)
from probegen.cli.recipe_commands import init_recipe, print_schema
from probegen.cli.result_commands import export_results, rebuild_probe_set, write_report
from probegen.cli.study_command import run_study
from probegen.core.redaction import escape_control_chars

_RESUMABLE_COMMANDS = (
    ["study"],
    ["run"],
    ["generate"],
    ["transcribe"],
    ["explain"],
    ["overlap"],
    ["corpus", "cut"],
)
_SIGINT_EXIT_CODE = 130

app = typer.Typer(
    help="Tell whether a speech recognizer listens or recites its benchmark.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# `--help` lists the commands in this order.
app.command("demo", short_help="Fit a model to a benchmark, and detect it.")(run_demo)
app.command("study", short_help="Run the whole study, with its figures and tables.")(run_study)
app.command("init")(init_recipe)
app.command("run")(run_experiment)
app.command("generate")(generate_probe_set)
app.command("transcribe")(transcribe_probe_set)
app.command("score")(score_predictions)
app.command("explain", short_help="Find the cue that triggers benchmark fitting.")(explain_model)
app.command("mark", short_help="Mark a test set, to detect training on it.")(mark_corpus)
app.command("overlap", short_help="Find test clips and sentences in a training set.")(find_overlap)
app.command("report")(write_report)
app.command("calibrate", short_help="Check the detectors on a fitted model.")(calibrate_detectors)
app.command("align")(align_corpus)
app.command("export", short_help="Export a probe set or the ranking.")(export_results)
app.command("rebuild", short_help="Restore the audio of a no-audio export.")(rebuild_probe_set)
app.command("schema")(print_schema)

corpus_app = typer.Typer(help="Build fresh sets and held-out splits.", no_args_is_help=True)
corpus_app.command("cut")(cut_recordings)
corpus_app.command("split")(split_corpus)
app.add_typer(corpus_app, name="corpus")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(version("probegen"))
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


class _EscapingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return escape_control_chars(super().format(record))


def _configure_logging() -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_EscapingFormatter())
    handler.addFilter(lambda record: not hasattr(record, "is_in_scores"))  # printed with the scores
    logger = logging.getLogger("probegen")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False


def _get_resume_hint() -> str:
    if any(sys.argv[1 : 1 + len(command)] == command for command in _RESUMABLE_COMMANDS):
        return " Finished work is cached; run again with --resume to continue."
    return ""


def _skip_final_collection() -> None:
    """Exclude all objects from the garbage collection at interpreter exit, which is slow."""
    if "triton" not in sys.modules:  # triton, which torch loads, reports frozen objects as leaks
        gc.freeze()


def main() -> None:
    gc.set_threshold(50_000)  # imports allocate many objects and produce no garbage
    atexit.register(_skip_final_collection)
    _configure_logging()
    with suppress(AttributeError):  # an unencodable character must not abort the run
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="probegen")
    except probegen.ProbegenError as error:
        if error.scores:
            print_scores(error.scores)
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as os_error:
        converted_error = convert_os_error(os_error)
        hint = _get_resume_hint() if isinstance(converted_error, probegen.WorkError) else ""
        print(f"Error: {converted_error}{hint}", file=sys.stderr)
        sys.exit(converted_error.exit_code)
    except SystemExit as system_exit:
        if system_exit.code == _SIGINT_EXIT_CODE:  # do not join threads that block on a server
            print(f"Stopped.{_get_resume_hint()}", file=sys.stderr, flush=True)
            sys.stdout.flush()
            os._exit(_SIGINT_EXIT_CODE)
        raise
