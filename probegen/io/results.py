"""The result directory: its file names, and the rules for writing each kind of result."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from probegen.core.digests import compute_digest, digest_file
from probegen.core.errors import InputError, format_names
from probegen.io.metadata import FORMAT_VERSION, RunMetadata
from probegen.io.transaction import DIGEST_NAME_PATTERN, RUN_FILE, TransactionalDirectory
from probegen.io.variant_store import MANIFEST_FILE, SKIPPED_FILE, VariantStore

RECIPE_FILE, EVIDENCE_FILE = "recipe.yaml", "evidence.csv"
VERDICTS_FILE, METRICS_FILE, CONTRASTS_FILE = "verdicts.jsonl", "metrics.csv", "contrasts.csv"
ERRORS_FILE, BREAKDOWN_FILE, SPELLING_FILE = "errors.csv", "breakdown.csv", "spelling.csv"
REPORT_FILE, EXAMPLES_FILE = "report.html", "examples.jsonl"
MODELS_FILE, COMPARISONS_FILE, CLIP_ERRORS_FILE = "models.csv", "comparisons.csv", "clip-errors.csv"
CASES_FILE, DIFFERENCES_FILE, MARK_TESTS_FILE = "cases.jsonl", "differences.jsonl", "marks.csv"
FINDINGS_FILE, BASELINE_FILE = "findings.csv", "baseline.zip"
EXPLANATION_TABLE_FILE, EXPLANATIONS_FILE = "explanation.csv", "explanations.jsonl"
REQUIRED_SCORE_FILES = (
    VERDICTS_FILE,
    METRICS_FILE,
    CONTRASTS_FILE,
    ERRORS_FILE,
    MODELS_FILE,
    COMPARISONS_FILE,
    CLIP_ERRORS_FILE,
)
_SCORE_FILES = (
    *REQUIRED_SCORE_FILES,
    EVIDENCE_FILE,
    FINDINGS_FILE,
    BASELINE_FILE,
    CASES_FILE,
    DIFFERENCES_FILE,
    BREAKDOWN_FILE,
    SPELLING_FILE,
    MARK_TESTS_FILE,
    REPORT_FILE,
)

PROBE_SET_KIND, SCORES_KIND, MARKED_SET_KIND = "probe set", "scores", "marked set"
PREDICTIONS_KIND = "predictions"  # the output of `transcribe` for an export
_REQUIRED_FILES_BY_KIND = {
    PROBE_SET_KIND: (MANIFEST_FILE, SKIPPED_FILE, *REQUIRED_SCORE_FILES),
    SCORES_KIND: REQUIRED_SCORE_FILES,
}
_PERSISTENT_FIELDS = ("tool", "format_version", "kind", "written", "unverified", "models")
_LIBRARIES = "probegen numpy soundfile soxr pocketsphinx jiwer transformers torch".split()
_REBUILD_HINT = "Run `probegen generate` again."


class ResultDirectory(TransactionalDirectory, VariantStore):
    def _is_irreplaceable(self, name: str) -> bool:
        if self.metadata.kind == PREDICTIONS_KIND:
            return name != RUN_FILE
        return self.is_probe_set and name.startswith("predictions/")

    def _would_lose_data(self, name: str, replacement: Path) -> bool:
        if not self._is_irreplaceable(name):
            return False
        try:
            return not _digest_rows(self.path / name) <= _digest_rows(replacement)
        except ValueError, TypeError:  # a file is not JSON Lines, so rows cannot be compared
            return True

    def archive_predictions(self, label: str) -> None:
        """Move the predictions of the model `label` to `previous/` on commit, and untrack it."""
        self.archive_file(format_predictions_path(label))
        self.metadata.models.pop(label, None)

    @property
    def is_probe_set(self) -> bool:
        return self.metadata.kind == PROBE_SET_KIND

    def has_file(self, name: str) -> bool:
        return self.get_path(name).is_file()

    def require_writable_scores(self, *, report: bool) -> None:
        """Raise `InputError` if writing scores would replace a file that the user has changed."""
        names = [*REQUIRED_SCORE_FILES, EVIDENCE_FILE, FINDINGS_FILE, BASELINE_FILE, CASES_FILE]
        self.require_writable([*names, REPORT_FILE, DIFFERENCES_FILE] if report else names)

    def require_probe_set(self) -> None:
        self.recover_commit()
        if not self.is_probe_set:
            raise InputError(f"{self.path} is not a probe set. `probegen generate` builds one.")
        if not (self.metadata.complete and self.has_file(MANIFEST_FILE)):
            raise InputError(f"The probe set in {self.path} is incomplete. {_REBUILD_HINT}")

    def validate_destination(self, kind: str) -> None:
        """Raise `InputError` if results of `kind` would replace other results or a user's files."""
        if existing_kind := self.metadata.kind:
            if existing_kind != kind:
                raise InputError(
                    f"{self.path} contains another command's {existing_kind}. Choose another --out."
                )
            return
        names = (RUN_FILE, *_REQUIRED_FILES_BY_KIND.get(kind, ()))
        if conflicts := [name for name in names if not self.can_write(name)]:
            raise InputError(
                f"{self.path} contains {format_names(conflicts)}, which probegen did not write. "
                "Choose another --out."
            )

    @contextmanager
    def open_for_writing(self, kind: str) -> Iterator[None]:
        """Open a transaction for a command that writes results of `kind`."""
        with self.open_transaction():
            self.validate_destination(kind)
            if not self.metadata.kind:
                self.metadata = RunMetadata(
                    tool="probegen", format_version=FORMAT_VERSION, kind=kind, written={}, models={}
                )
            yield

    def start_run(self, metadata: RunMetadata | None = None, **fields: Any) -> None:
        """Remove the last run's scores, and reset `run.json` to `metadata` and `fields`."""
        if self.metadata.kind in _REQUIRED_FILES_BY_KIND:
            self.clear_scores()
        run_metadata = RunMetadata(libraries=_get_library_versions(), **fields)
        self.metadata = self.metadata.select(*_PERSISTENT_FIELDS).merge(run_metadata)
        self.metadata = self.metadata.merge(metadata or RunMetadata())

    def clear_scores(self) -> None:
        prefixes = ("plots/", "tables/", "alignments/", "report-")
        self.remove([*_SCORE_FILES, *(n for n in self.metadata.written if n.startswith(prefixes))])
        self.metadata.scoring = None
        self.metadata.model_fields_set.discard("scoring")

    def list_manifest_audio(self) -> set[str]:
        """Return the audio paths in the manifest, or an empty set if it is missing or invalid."""
        with suppress(InputError, KeyError):
            return {row["audio_filepath"] for row in self.iter_manifest_rows()}
        return set()

    def add_audio(self, name: str, data: bytes) -> None:
        if not self.is_managed(name):
            self.stage_file(name).write_bytes(data)

    def remove_audio(self, names: Iterable[str]) -> None:
        self.remove(filter(DIGEST_NAME_PATTERN.fullmatch, names))

    def get_audio_path(self, name: str) -> Path:
        """Return the path of the audio file `name`, after verifying the digest in `name`."""
        match = DIGEST_NAME_PATTERN.fullmatch(name)
        if not (match and self.has_file(name)):
            raise InputError(f"The probe set is missing {self.path / name}. {_REBUILD_HINT}")
        if not digest_file(self.get_path(name)).startswith(match[1]):
            raise InputError(f"{self.path / name} is corrupt or was changed. {_REBUILD_HINT}")
        return self.get_path(name)


def format_predictions_path(label: str) -> str:
    return f"predictions/{label}.jsonl"


def _digest_rows(path: Path) -> set[str]:
    """Return the digest of each row of `path`, without the `time` that differs between runs."""
    with path.open("rb") as lines:
        return {compute_digest(json.loads(line) | {"time": None}) for line in lines}


def _get_library_versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions
