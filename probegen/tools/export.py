"""`export`: write a probe set for other tools or other people, or a table of results."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from probegen.core.errors import InputError, format_suggestion
from probegen.core.progress import track_progress
from probegen.io.atomic import write_bytes
from probegen.io.blind import BLIND
from probegen.io.corpora.exports import CLIP_FORMATS, NO_AUDIO, ExportFiles
from probegen.io.export_store import format_export_kind
from probegen.io.input_digests import require_current_scores
from probegen.io.results import FINDINGS_FILE, MARKED_SET_KIND, ResultDirectory
from probegen.reporting.ranking import build_ranking, format_latex, format_markdown
from probegen.reporting.results import read_model_findings
from probegen.reporting.study.clip_table import build_clip_table
from probegen.reporting.study.metric_table import build_metric_table
from probegen.reporting.study.results import read_results
from probegen.reporting.tables import TABLE_SUFFIXES
from probegen.tools.export_formats.blind import write_blind_export
from probegen.tools.export_formats.predictions import serialize_leaderboard
from probegen.tools.export_formats.variants import serialize_with_audio, serialize_without_audio

_PROBE_SET_FORMATS: dict[str, Callable[[ResultDirectory], ExportFiles]] = {
    **{name: partial(serialize_with_audio, export_format=name) for name in CLIP_FORMATS},
    "leaderboard": serialize_leaderboard,
    NO_AUDIO: serialize_without_audio,
}
_RANKING_FORMATTERS = {"markdown": format_markdown, "latex": format_latex}


def export(
    folder: Path | str,
    to: str,
    out: Path | str,
    *,
    metric: str | None = None,
    clip: str | None = None,
) -> Path:
    """Write a probe set in another tool's format, or a table of results.

    Args:
        folder: A result directory.
        to: "huggingface", "lhotse", "kaldi", "leaderboard", "no-audio" or "blind" for a probe set;
            "markdown" or "latex" for a table, which by default is the ranking. The first blind
            export adds `blind.key` to `folder`, which maps the opaque ids to the variants.
        out: The output directory. For a table, it may also be a .md or .tex file.
        metric: Write the table of this metric, by model and condition.
        clip: Write the outputs on the clip with this id, by model and voice. "auto" selects one.

    Returns:
        The output directory, or the file of the table.

    Raises:
        InputError: An argument is invalid, `folder` lacks the data, or `out` has other content.
    """
    if to not in (formats := [*_PROBE_SET_FORMATS, BLIND, *TABLE_SUFFIXES]):
        raise InputError(f"Invalid export format --to {to!r}. {format_suggestion(to, formats)}")
    if metric is not None and clip is not None:
        raise InputError("--metric and --clip select different tables. Pass only one of them.")
    if to not in TABLE_SUFFIXES and (metric, clip) != (None, None):
        raise InputError(f"--metric and --clip require --to markdown or latex, not {to!r}.")
    source, destination = ResultDirectory(folder), ResultDirectory(out)
    if source.metadata.kind == MARKED_SET_KIND:
        raise InputError(f"Cannot export {folder}: it is a marked set. Use `probegen mark --to`.")
    if to in TABLE_SUFFIXES:
        return _export_table(source, to, Path(out), metric, clip)
    source.require_probe_set()
    if to == "leaderboard" and not any(source.path.glob("predictions/*")):
        raise InputError(f"{folder} has no predictions. Run `probegen transcribe` first.")
    with destination.open_for_writing(format_export_kind(to)):
        if to == BLIND:
            write_blind_export(source, destination)
        else:
            destination.start_run()
            files = track_progress(_PROBE_SET_FORMATS[to](source), "Exporting")
            destination.write_files(files, replace_prefixes=("",))
    return destination.path


def _export_table(
    source: ResultDirectory, to: str, out: Path, metric: str | None, clip: str | None
) -> Path:
    """Write a table to `out` if it has the suffix of the format `to`, or else into `out`."""
    source.recover_commit()
    if not (findings := read_model_findings(source)):
        raise InputError(f"{source.path} contains no ranking. Run `probegen score` first.")
    require_current_scores(source)
    cells = read_model_findings(source, FINDINGS_FILE)
    if metric is None and clip is None:
        name = "ranking"
        content = _RANKING_FORMATTERS[to](build_ranking(findings, cells, source.metadata)).encode()
    else:
        results = read_results(source, findings, cells)
        if clip is None:
            table = build_metric_table(results, metric or "")
        else:
            table = build_clip_table(results, clip)
        name, content = table.name, table.render(to)
    path = out if out.suffix == TABLE_SUFFIXES[to] else out / f"{name}{TABLE_SUFFIXES[to]}"
    if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == content):
        raise InputError(f"{path} already exists. Remove it, or choose another --out.")
    write_bytes(path, content)
    return path
