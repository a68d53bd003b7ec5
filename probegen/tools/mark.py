"""`mark`: write a publishable copy of a test set, with spelling variants that a key selects."""

import json
import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from probegen.core.errors import InputError, format_count, format_names, format_suggestion
from probegen.core.progress import track_progress
from probegen.core.thresholds import MAJORITY_SHARE
from probegen.core.validation import validate_arguments
from probegen.io.atomic import to_safe_filename
from probegen.io.cache import Cache
from probegen.io.corpora import marked_sets
from probegen.io.corpora.corpus import Corpus
from probegen.io.corpora.exports import CLIP_FORMATS, NO_AUDIO
from probegen.io.corpora.layouts import validate_output_directory
from probegen.io.corpora.marked_sets import MARK_METADATA_FILE, MARKED_SET_VERSION
from probegen.io.entries import MAX_TEXT_CHARACTERS, Entry
from probegen.io.keys import Key, KeyPaths, create_key, find_key_files, read_keys, to_key_paths
from probegen.io.results import MARKED_SET_KIND, ResultDirectory
from probegen.io.tables import encode_jsonl
from probegen.io.variant_store import MANIFEST_FILE
from probegen.languages import get_language, get_language_name, parse_language_code
from probegen.languages.words import is_unspaced
from probegen.probes.watermark.bits import Watermarker
from probegen.reporting.sentences.findings import format_percent
from probegen.scoring.detectors.results import EXACT_ALPHA
from probegen.stats.randomization import compute_detectable_rate
from probegen.text.language_detection import detect_language_or_raise

log = logging.getLogger("probegen")

_RECOMMENDED_MARK_COUNT = 62  # enough to detect a copying rate of 50%
_GROUP_NOUNS = {"number": "number", "dialect": "British or American spelling", "title": "title"}


@dataclass(frozen=True)
class MarkedSet:
    """The result of `mark`."""

    directory: Path
    commitments: dict[str, str]  # by key name
    mark_count: int
    detectable_rate: float  # the minimum share of copied marks that is detected at p < 0.001
    notes: list[str]

    def __str__(self) -> str:
        return "\n".join(self.notes)


def mark(
    corpus: Path | str | Mapping[str, Any],
    key: KeyPaths,
    out: Path | str,
    *,
    to: str | None = None,
    language: str | None = None,
    keep: Sequence[str] | None = None,
) -> MarkedSet:
    """Write a copy of a test set in which a secret key selects between equivalent spellings.

    Args:
        corpus: A path, or corpus settings as in a recipe.
        key: One or more key files. A missing file is created.
        out: The output directory. With several keys, each copy is in a subdirectory of it.
        to: An export format: "huggingface", "lhotse", "kaldi" or "no-audio".
        language: A language code. By default it is detected.
        keep: Metadata columns to publish in addition to descriptive columns such as `gender`.

    Returns:
        The key commitments, the number of marks and the minimum detectable rate.

    Raises:
        InputError: The corpus cannot be marked, or `out` contains a key or another key's copy.
    """
    key_paths, output_path = to_key_paths(key), Path(out)
    if to and to not in (formats := [*CLIP_FORMATS, NO_AUDIO]):
        raise InputError(f"Invalid --to {to!r} for a marked set. {format_suggestion(to, formats)}")
    source = validate_arguments(Corpus, corpus)
    entries = source.read_entries(Cache(), needs_audio=False)
    texts = {entry.id: entry.text for entry in entries if entry.text is not None}
    _validate_texts(source, entries, texts)
    columns = marked_sets.select_published_columns(entries, keep or ())
    if not language and "language" in source.model_fields_set:
        language = source.language
    language = parse_language_code(language or detect_language_or_raise(sorted(texts.values())))
    watermarker = Watermarker(texts, language)
    mark_counts = watermarker.count_marks_by_group()
    if not (mark_count := mark_counts.total()):
        raise InputError(
            f"{source.source} ({get_language_name(language)}) contains no watermark site: "
            "expected numbers, titles or words with two spellings. For another language, specify "
            "--language."
        )
    validate_output_directory(output_path, [source.path] if source.path else [])
    ResultDirectory(out).validate_destination(MARKED_SET_KIND)
    _validate_destination(key_paths, output_path)
    keys, notes = _read_or_create_keys(key_paths, mark_count), []
    source_path = Path(os.path.abspath(source.source))
    corpus_root = source_path if source_path.is_dir() else source_path.parent
    for secret_key in keys:
        subdirectory = to_safe_filename(secret_key.name) if len(keys) > 1 else ""
        directory = ResultDirectory(output_path / subdirectory)
        metadata = {"format_version": MARKED_SET_VERSION, "language": language, "marks": mark_count}
        metadata |= {"licence": source.licence, "commitment": secret_key.commitment}
        metadata["unmarked"] = watermarker.fixed_bit_ids
        marked_texts = watermarker.apply_key(secret_key)
        _write_copy(directory, corpus_root, entries, marked_texts, metadata, to, columns)
        notes.append(
            f"The set to publish is in {directory.path}. Its {MARK_METADATA_FILE} holds the "
            f"commitment to the key: {secret_key.commitment}"
        )
    detectable_rate = compute_detectable_rate(mark_count, EXACT_ALPHA)
    notes += _describe_power(mark_counts, detectable_rate, len(entries), language)
    notes += _describe_side_effects(entries, language, to, columns)
    commitments = {secret_key.name: secret_key.commitment for secret_key in keys}
    return MarkedSet(output_path, commitments, mark_count, detectable_rate, notes)


def _validate_texts(source: Corpus, entries: Sequence[Entry], texts: Mapping[str, str]) -> None:
    if not texts:
        raise InputError(f"{source.source} has no transcripts to mark.")
    if long_ids := [clip_id for clip_id, text in texts.items() if len(text) > MAX_TEXT_CHARACTERS]:
        limit = f"{MAX_TEXT_CHARACTERS:,} characters"
        raise InputError(f"The transcript of {format_names(long_ids)} exceeds {limit}.")
    for entry in entries:  # a missing audio file is allowed, unlike invalid audio or text
        if entry.skip_reason and (entry.path.is_file() or not entry.text):
            raise InputError(f"{source.source}: {entry.id} cannot be copied: {entry.skip_reason}.")


def _validate_destination(key_paths: Sequence[Path], out: Path) -> None:
    """Raise `InputError` if `out`, which will be published, has a key or another key's copy."""
    if not key_paths:
        raise InputError("Missing --key FILE: expected the path of the secret key.")
    for path in (*key_paths, *find_key_files(out)):
        is_inside = Path(os.path.abspath(path)).is_relative_to(os.path.abspath(out))
        if is_inside or path.resolve().is_relative_to(out.resolve()):
            raise InputError(
                f"The key {path} would be published with {out}. Move it outside that directory."
            )
    if len(key_paths) == 1:
        has_conflict = any(out.glob(f"*/{MARK_METADATA_FILE}")) or (
            marked_sets.find_mark_metadata(out) and not key_paths[0].exists()
        )
    else:
        has_conflict = (out / MARK_METADATA_FILE).exists()
    if out.is_dir() and has_conflict:
        raise _build_conflict_error(out)


def _build_conflict_error(directory: Path) -> InputError:
    return InputError(f"{directory} contains another key's copy. Choose another --out.")


def _read_or_create_keys(paths: Sequence[Path], mark_count: int) -> list[Key]:
    for path in paths:
        if not os.path.lexists(path):
            create_key(path, mark_count)
            log.warning(f"Created the key {path}. Keep it secret and backed up: scoring needs it.")
        elif os.name == "posix" and path.is_file() and path.stat().st_mode & 0o077:
            log.warning(f"The key {path} is accessible to other users. Run `chmod 600` on it.")
    return read_keys(paths)


def _write_copy(
    directory: ResultDirectory,
    corpus_root: Path,
    entries: Sequence[Entry],
    texts: Mapping[str, str],
    metadata: dict[str, Any],
    to: str | None,
    columns: Sequence[str],
) -> None:
    with directory.open_for_writing(MARKED_SET_KIND):
        if directory.is_managed(MARK_METADATA_FILE):
            stored_metadata = marked_sets.read_mark_metadata(directory.get_path(MARK_METADATA_FILE))
            if stored_metadata["commitment"] != metadata["commitment"]:
                raise _build_conflict_error(directory.path)
        directory.start_run()
        previous_files = set(directory.metadata.written)
        audio_entries = [] if to == NO_AUDIO else entries
        progress = track_progress(audio_entries, "Copying the audio", len(audio_entries))
        audio_names = marked_sets.copy_audio(progress, directory)
        rows = marked_sets.iter_published_rows(entries, texts, audio_names, corpus_root, columns)
        files = {MANIFEST_FILE: encode_jsonl(rows)}
        files[MARK_METADATA_FILE] = f"{json.dumps(metadata, indent=2)}\n".encode()
        directory.write_files(files)
        directory.remove(previous_files - {*audio_names.values(), *files})
        if to in CLIP_FORMATS:
            export = marked_sets.build_export(entries, texts, metadata, columns)
            directory.write_files(track_progress(CLIP_FORMATS[to](export), "Exporting"))


def _describe_power(
    mark_counts: Counter[str], detectable_rate: float, clip_count: int, language: str
) -> list[str]:
    """Return sentences on the number of marks and on `detectable_rate`."""
    groups = ", ".join(format_count(n, _GROUP_NOUNS[name]) for name, n in mark_counts.most_common())
    lines = [
        f"The set has {format_count(clip_count, 'clip')} in {get_language_name(language)}, with "
        f"{format_count(mark_counts.total(), 'mark')}: {groups}."
    ]
    consequence = "they can prove next to nothing"
    if detectable_rate <= 1:
        consequence = "only heavy training would show"
        lines.append(
            f"A model that copies {format_percent(detectable_rate)} of them is found at "
            f"p < {EXACT_ALPHA}, four times in five."
        )
    if detectable_rate > MAJORITY_SHARE:
        remedy = f"Add clips until there are {_RECOMMENDED_MARK_COUNT} or more."
        lines.append(f"These are too few marks: {consequence}. {remedy}")
    return lines


def _describe_side_effects(
    entries: Sequence[Entry], language: str, to: str | None, columns: Sequence[str]
) -> list[str]:
    """Return sentences on changed error rates, omitted columns and missing audio in the copy."""
    lines = []
    if not get_language(language).has_own_whisper_normalizer:
        uses_cer = is_unspaced(" ".join(entry.text or "" for entry in entries[:200]))
        metric = "folded_cer" if uses_cer else "WER"
        scorer = "The plain CER" if uses_cer else "Whisper's normalizer"
        lines.append(
            f"probegen's {metric} is the same on the marked set. {scorer} counts digits and words "
            f"as different in {get_language_name(language)}, so there each mark can add or remove "
            "errors."
        )
    if omitted_columns := sorted(marked_sets.list_columns(entries).difference(columns)):
        noun = "columns" if len(omitted_columns) > 1 else "column"
        lines.append(
            f"The copy leaves out the {noun} {', '.join(omitted_columns)}. To publish one that "
            "holds no transcript, add --keep COLUMN."
        )
    if to != NO_AUDIO and (missing_ids := [e.id for e in entries if not e.path.is_file()]):
        clips = f"{format_count(len(missing_ids), 'clip')} ({format_names(missing_ids)})"
        lines.append(f"Found no audio for {clips}. The copy has only their text.")
    return lines
