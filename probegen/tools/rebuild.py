"""`rebuild`: restore the exact audio of a probe set that was exported as no-audio."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from probegen.core.digests import digest_bytes, digest_file
from probegen.core.errors import InputError, Skip, format_count
from probegen.core.progress import track_progress
from probegen.core.samples import Samples
from probegen.core.transcript import AnnotatedTranscript
from probegen.core.validation import validate_arguments
from probegen.edits import EDITS
from probegen.edits.resources import BuildSettings, Resources
from probegen.io.atomic import open_atomic
from probegen.io.audio.files import encode_flac
from probegen.io.audio.levels import USE_LEGACY_LEVELS
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.corpora.layouts import validate_output_directory
from probegen.io.export_store import SOURCE_RUN_FILE, restore_manifest_row
from probegen.io.metadata import RecipeRecord, RunMetadata
from probegen.io.results import PROBE_SET_KIND, ResultDirectory
from probegen.io.tables import encode_json
from probegen.io.variant_store import MANIFEST_FILE, SKIPPED_FILE
from probegen.io.variants import format_audio_path
from probegen.pipeline.probe_set import ProbeSet
from probegen.tools.export_formats.predictions import serialize_predictions

log = logging.getLogger("probegen")


def rebuild(
    folder: Path | str,
    corpus: Path | str,
    out: Path | str,
    *,
    pools: Mapping[str, Path | str] | None = None,
    allow_code: bool = False,
) -> ProbeSet:
    """Replay the recorded edits of a no-audio export. No aligner or model is run.

    Args:
        folder: The directory of the export.
        corpus: The local copy of the corpus.
        out: The output directory.
        pools: The local copies of the pools and the controls, by name.
        allow_code: Whether edits may be loaded from Python files.

    Returns:
        The probe set. A variant whose samples differ from the exported digest is skipped.

    Raises:
        InputError: `folder` is not a no-audio export, a pool is missing, or no variant was rebuilt.
    """
    export, destination = ResultDirectory(folder), ResultDirectory(out)
    if not export.get_path(SOURCE_RUN_FILE).is_file():
        raise InputError(f"{folder} is not the output of `probegen export --to no-audio`.")
    metadata = RunMetadata.model_validate_json(export.get_path(SOURCE_RUN_FILE).read_bytes())
    with destination.open_for_writing(PROBE_SET_KIND):
        paths = {"": corpus, **(pools or {})}
        validate_output_directory(destination.path, map(Path, paths.values()))
        replayer = _EditReplayer(metadata.recipe, paths, allow_code)
        previous_audio_names = destination.list_manifest_audio()
        destination.start_run(metadata.variant_metadata)
        condition_counts, audio_names, skip_reasons = metadata.conditions, set(), []
        with (
            open_atomic(destination.stage_file(MANIFEST_FILE)) as manifest_file,
            open_atomic(destination.stage_file(SKIPPED_FILE)) as skipped_file,
        ):
            skipped_file.write(export.get_path(SKIPPED_FILE).read_text("utf-8"))
            for row in track_progress(export.iter_manifest_rows(), "Rebuilding"):
                try:
                    flac = encode_flac(replayer.rebuild_samples(row))
                except Skip as skip:
                    skip_reasons.append(str(skip))
                    condition_counts[row["condition"]].built -= 1
                    condition_counts[row["condition"]].skipped += 1
                    skipped_row = {key: row[key] for key in ("source_id", "condition", "corpus")}
                    skipped_file.write(encode_json(skipped_row | {"reason": str(skip)}) + "\n")
                    continue
                row["audio_filepath"] = format_audio_path(row["source_id"], digest_bytes(flac))
                destination.add_audio(row["audio_filepath"], flac)
                audio_names.add(row["audio_filepath"])
                manifest_file.write(encode_json(replayer.restore_row(row)) + "\n")
        destination.remove_audio(previous_audio_names - audio_names)
        if not (built_count := sum(counts.built for counts in condition_counts.values())):
            raise InputError(f"No variant could be rebuilt from {folder}: {skip_reasons[0]}")
        destination.metadata.models |= metadata.models
        destination.metadata.complete, destination.metadata.conditions = True, condition_counts
        destination.metadata.manifest = digest_file(destination.get_path(MANIFEST_FILE))
        destination.write_files(serialize_predictions(export))
    variants = format_count(built_count, "variant")
    log.info(f"Rebuilt and verified {variants}; skipped {len(skip_reasons)} (see {SKIPPED_FILE}).")
    return ProbeSet(destination, allow_code)


class _EditReplayer:
    def __init__(
        self, recipe: RecipeRecord, paths: Mapping[str, Path | str], allow_code: bool
    ) -> None:
        cache, self._allow_code, self._conditions = Cache(), allow_code, recipe.conditions
        required_pools = {
            parameters.get("pool")
            for steps in self._conditions.values()
            for step in steps
            for name, parameters in step.items()
            if not EDITS.find(name, allow_code=allow_code).is_synthesis
        }
        pools = {name: p.to_json() for name, p in recipe.pools.items() if name in required_pools}
        # Clips are looked up by id, so the corpora are read without `limit` and `sample`.
        corpora = {
            name: corpus.to_json() | {"limit": None, "sample": None}
            for name, corpus in {"": recipe.corpus, **recipe.controls}.items()
        }
        if missing_names := sorted((corpora | pools).keys() - paths.keys()):
            options = " ".join(f"--pool {name}=PATH" for name in missing_names)
            raise InputError(f"Missing the local copy of a pool or control. Specify {options}")

        def relocate_corpus(name: str, settings: dict[str, Any]) -> Corpus:
            location = {"path": paths[name], "dataset": None, "split": "test"}
            return validate_arguments(Corpus, settings | location)

        self._entries = {
            (name, entry.id): entry
            for name, settings in corpora.items()
            for entry in relocate_corpus(name, settings).read_entries(cache, recipe.seed)
        }
        local_pools = {name: relocate_corpus(name, settings) for name, settings in pools.items()}
        build_settings = BuildSettings(seed=recipe.seed, pools=local_pools)
        # A pool caches its channel profile, which depends on the definition of the speech level.
        self._resources = {
            is_legacy: Resources(build_settings, recipe.corpus.language, cache)
            for is_legacy in (False, True)
        }

    def restore_row(self, row: dict[str, Any]) -> dict[str, Any]:
        """Return `row` in its pre-export form: the reference as `text`, and all metadata."""
        metadata = self._entries[row["corpus"], row["source_id"]].metadata | row["metadata"]
        fields = {k: v for k, v in restore_manifest_row(row).items() if k != "samples_digest"}
        return fields | {"metadata": metadata}

    def rebuild_samples(self, row: dict[str, Any]) -> Samples:
        """Replay `row` with the current speech level, then with that of earlier releases."""
        for is_legacy, resources in self._resources.items():
            with USE_LEGACY_LEVELS.set(is_legacy):
                samples = self._replay_edits(row, resources)
            if digest_bytes(samples.tobytes()) == row["samples_digest"]:
                return samples
        raise Skip("the samples do not match `samples_digest`: the recording may differ")

    def _replay_edits(self, row: dict[str, Any], resources: Resources) -> Samples:
        steps = [next(iter(step.items())) for step in self._conditions[row["condition"]]]
        edit_classes = [EDITS.find(name, allow_code=self._allow_code) for name, _ in steps]
        if any(edit_class.is_synthesis for edit_class in edit_classes):
            raise Skip("synthetic speech cannot be reproduced exactly")
        if (entry := self._entries.get((row["corpus"], row["source_id"]))) is None:
            raise Skip(f"the corpus has no clip with the id {row['source_id']!r}")
        transcript = AnnotatedTranscript.from_json(row["script"])
        clip = replace(resources.load_clip(entry, transcript), alignment=())
        for cls, (_, parameters), record in zip(edit_classes, steps, row["edits"], strict=True):
            try:
                edit = validate_arguments(cls, parameters)
            except InputError as error:  # for example, a missing impulse response file
                raise Skip(str(error)) from None
            clip = edit.replay(clip, record, resources)
        return clip.samples
