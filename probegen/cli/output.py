"""Printing the results of commands."""

from typing import Any

from probegen.core.redaction import escape_control_chars


def print_result(result: object) -> None:
    print(escape_control_chars(str(result)))


def print_scores(scores: Any, details: bool = False) -> None:
    from probegen.io.results import ResultDirectory
    from probegen.reporting.terminal import show_scores

    show_scores(scores, ResultDirectory(scores.directory), scores.conclusions, details=details)
