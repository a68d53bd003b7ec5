"""`report`: write the report again from saved results."""

import os
from pathlib import Path

from probegen.core.errors import InputError
from probegen.io.atomic import write_bytes
from probegen.io.results import ResultDirectory
from probegen.reporting.page import render_standalone_report, write_report

_STANDALONE_REPORT_FILE = "report-standalone.html"


def report(
    folder: Path | str,
    *,
    standalone: bool = False,
    examples: int = 20,
    out: Path | str | None = None,
) -> Path:
    """Write the HTML report of a result directory again.

    Args:
        folder: A result directory that contains scores.
        standalone: Whether to write a single file with embedded audio.
        examples: The number of clips whose audio a standalone report embeds.
        out: The path of the standalone report. The default is in `folder`.

    Returns:
        The path of the report.

    Raises:
        InputError: `folder` has no scores, or `out` exists or is given without `standalone`.
    """
    directory = ResultDirectory(folder)
    if not directory.metadata.kind:
        raise InputError(f"{folder} contains no scores. Run `probegen score` first.")
    if out and not standalone:
        raise InputError("--out requires --standalone: the default report links to audio files.")
    if out:
        if os.path.lexists(out):
            raise InputError(f"{out} already exists. Choose another --out.")
        directory.recover_commit()
        write_bytes(Path(out), render_standalone_report(directory, examples))
        return Path(out)
    with directory.open_transaction():
        if not standalone:
            return write_report(directory)
        html = render_standalone_report(directory, examples)
        directory.write_files({_STANDALONE_REPORT_FILE: html})
        return directory.path / _STANDALONE_REPORT_FILE
