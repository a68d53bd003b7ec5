"""Digests of the files that were scored, by which outdated scores are detected."""

from collections.abc import Iterable
from pathlib import Path

from probegen.core.digests import digest_file
from probegen.core.errors import InputError, format_names
from probegen.io.predictions.probe_set import list_prediction_files
from probegen.io.results import ResultDirectory


def digest_files(paths: Iterable[Path]) -> dict[str, str]:
    """Return the digest of each existing file in `paths`, by absolute path."""
    return {str(path.absolute()): digest_file(path) for path in paths if path.is_file()}


def digest_predictions(directory: ResultDirectory) -> dict[str, str]:
    """Return the digest of each prediction file in `directory`, by relative path."""
    paths = list_prediction_files(directory)
    return {f"predictions/{path.name}": digest_file(path) for path in paths}


def require_current_scores(directory: ResultDirectory) -> None:
    """Raise `InputError` if an input of the scores in `directory` changed after scoring."""
    recorded = directory.metadata.input_digests
    if not directory.is_probe_set:
        # These scores are self-contained, so an input that was moved or deleted is ignored.
        current = digest_files(map(Path, recorded or ()))
        changed = [name for name in current if current[name] != recorded[name]] if recorded else []
    elif recorded is None:  # stored without digests: only managed files can be checked
        managed_names = digest_predictions(directory).keys() & directory.metadata.written.keys()
        changed = [name for name in managed_names if not directory.is_managed(name)]
    else:
        changed = list(dict(digest_predictions(directory).items() ^ recorded.items()))
    if changed:
        raise InputError(
            f"The scores in {directory.path} are out of date, because {format_names(changed)} "
            "changed after scoring. Run `probegen score` again."
        )
