"""Prediction files that belong to a probe set, but are scored outside its directory.

A variant's `text` includes the silenced words, so these files must never be scored as plain text.
"""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from probegen.core.errors import InputError
from probegen.io.blind import BLIND_ID_PATTERN
from probegen.io.export_store import SCORING_PREFIX, BlindExportStore, ExportStore, open_export
from probegen.io.predictions.files import PredictionFile
from probegen.io.results import ResultDirectory
from probegen.io.transaction import DIGEST_NAME_PATTERN
from probegen.io.variant_store import MANIFEST_FILE

type ScorableSet = ResultDirectory | ExportStore

_VARIANT_ID = re.compile(r".+~.+~[0-9a-f]{8}(~\d+)?")


def find_probe_set(
    paths: Sequence[Path], references: Path | None
) -> tuple[ScorableSet | None, list[Path]]:
    """Return the probe set or export to score against, if any, and the paths of predictions.

    The set is one of `paths`, or has `references` as its manifest, or `paths` in `predictions/`.
    """
    stores = {path: store for path in paths if (store := _open_probe_set(path))}
    if len(stores) > 1:
        names = " and ".join(map(str, stores))
        raise InputError(f"{names} are probe sets or exports. Score one of them at a time.")
    if stores:
        [(root, store)] = stores.items()
        if references:
            raise InputError(f"{root} has its own references. Remove --references.")
        return store, [path for path in paths if path != root]
    if references:
        root = references.parent if references.name == MANIFEST_FILE else references
        store = _open_probe_set(root.parent) if f"{root.name}/" == SCORING_PREFIX else None
        return store or _open_probe_set(root), list(paths)
    parents = {(path if path.is_dir() else path.parent).resolve() for path in paths}
    is_stored = [parent.name for parent in parents] == ["predictions"]
    if is_stored and (store := _open_probe_set(parents.pop().parent)):
        return store, list(paths)
    if blind_path := next((p for p in paths if isinstance(open_export(p), BlindExportStore)), None):
        raise InputError(
            f"{blind_path} is a blind export, which has no references. Its author scores the "
            "filled submission against the probe set: probegen score SET FILE --out DIR"
        )
    return None, list(paths)


def _open_probe_set(path: Path) -> ScorableSet | None:
    if (directory := ResultDirectory(path)).is_probe_set:
        return directory
    return export if isinstance(export := open_export(path), ExportStore) else None


def reject_probe_set_rows(file: PredictionFile) -> None:
    """Raise `InputError` if `file` is a blind submission, or has a probe set's references."""
    for clip_id, clip in islice(file.clips.items(), 1):
        audio_path = str(clip.row.cells.get("audio_filepath"))
        if BLIND_ID_PATTERN.fullmatch(clip_id):
            raise InputError(
                f"{file.path} is a blind submission. Score it against the probe set that was "
                f"exported: probegen score SET {file.path} --out DIR"
            )
        is_variant = _VARIANT_ID.fullmatch(clip_id) and DIGEST_NAME_PATTERN.fullmatch(audio_path)
        if is_variant and clip.reference is not None:
            raise InputError(
                f"{file.path} contains the variants of a probe set, and scoring requires their "
                f"masks. Name the probe set or its export too: probegen score SET {file.path}"
            )
