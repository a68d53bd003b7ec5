"""Reading prediction files into datasets, paired with their own references or a baseline's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from difflib import get_close_matches
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from probegen.core.errors import InputError, format_names
from probegen.io.entries import MAX_TEXT_CHARACTERS, extract_metadata, get_speaker
from probegen.io.metadata import JsonObject
from probegen.io.predictions.discovery import find_prediction_paths, read_prediction_files
from probegen.io.predictions.external import reject_probe_set_rows
from probegen.io.predictions.files import (
    PredictionColumns,
    PredictionFile,
    TextRow,
    normalize_id,
    read_references,
)
from probegen.io.predictions.line_files import MARKUP_COLUMN
from probegen.io.predictions.pairing import PairedCorpus, pair_predictions, split_corpora
from probegen.io.tables import TableRow, normalize_column_name
from probegen.languages import ENGLISH, get_language_name
from probegen.pipeline.baseline_file import SavedBaseline
from probegen.pipeline.score_options import ScoreOptions
from probegen.text.language_detection import detect_language_or_raise

_MAX_REFERENCE_CHARACTERS = 50 * MAX_TEXT_CHARACTERS


class PredictionCorpora(NamedTuple):
    paths: list[Path]
    corpora: list[PairedCorpus]  # a single corpus has the name ""
    languages: dict[str, str]  # by corpus
    name: str  # of a single corpus
    is_named: bool  # whether there is a single corpus, and the file names state its `name`
    notes: list[str]

    def to_json(self, columns: Sequence[str]) -> JsonObject:
        """Return the references, with the cells that scoring reads and those in `columns`."""
        names = {"duration", MARKUP_COLUMN, *map(normalize_column_name, columns)}

        def select_cells(clip_id: str, row: TableRow) -> JsonObject:
            cells = extract_metadata(row, lambda name: name not in names)
            return cells | {"speaker": get_speaker(row, normalize_id(clip_id))}

        clips = {
            corpus.name: [
                (clip_id, clip.reference, select_cells(clip_id, clip.row), clip.row.decimal_comma)
                for clip_id, clip in corpus.references.items()
            ]
            for corpus in self.corpora
        }
        without_ids = [corpus.name for corpus in self.corpora if not corpus.has_ids]
        fields = {"languages": self.languages, "name": self.name, "without_ids": without_ids}
        return fields | {"is_named": self.is_named, "clips": clips}


def read_corpora(
    paths: Sequence[Path], options: ScoreOptions, language: str | None
) -> PredictionCorpora:
    """Read the files at `paths`. If `language` is None, each dataset's language is detected."""
    columns = _get_columns(options)
    references = read_references(options.references, columns) if options.references else None
    if references and not references.clips:
        raise InputError(f"The --references file {options.references} contains no references.")
    input_paths, files, notes = _read_files(paths, options, references)
    corpora = [
        pair_predictions(name, group, copy(references), language or ENGLISH)
        for name, group in split_corpora(files).items()
    ]
    notes += [*_iter_pairing_notes(corpora), *_iter_alias_hints(corpora)]
    if not (corpora := [corpus for corpus in corpora if corpus.references]):
        raise InputError(f"No prediction rows in {format_names(list(map(str, paths)))}.")
    name = corpora[0].name or max(file.dataset for file in files)
    if len(corpora) == 1:
        corpora[0].name = ""
    for clip_id, clip in (item for corpus in corpora for item in corpus.references.items()):
        if len(clip.reference or "") > _MAX_REFERENCE_CHARACTERS:
            limit = f"{_MAX_REFERENCE_CHARACTERS:,} characters"
            raise InputError(f"The reference of {clip_id} exceeds the limit of {limit}.")
    languages = {corpus.name: language or _detect_language(corpus, notes) for corpus in corpora}
    is_named = len(corpora) == 1 and corpora[0].is_dataset
    name = name or files[0].path.resolve().parent.name
    return PredictionCorpora(input_paths, corpora, languages, name, is_named, notes)


def read_baseline_corpora(
    paths: Sequence[Path], options: ScoreOptions, baseline: SavedBaseline
) -> PredictionCorpora:
    """Read the files at `paths`, and pair them with the references of `baseline`."""
    stored, references = baseline.inputs["corpora"], {}
    for name, rows in stored["clips"].items():
        clips = {
            clip_id: TextRow(text, None, TableRow(baseline.path, number, cells, decimal_comma))
            for number, (clip_id, text, cells, decimal_comma) in enumerate(rows, 1)
        }
        has_ids = name not in stored["without_ids"]
        references[name] = PredictionFile(baseline.path, "", name, clips, has_ids)
    all_clips = {id_: clip for file in references.values() for id_, clip in file.clips.items()}
    any_references = replace(next(iter(references.values())), clips=all_clips)
    # A reference file can have segment times, which are needed to pair a CTM file or chunks.
    own_references = options.references and read_references(
        options.references, _get_columns(options)
    )
    input_paths, files, notes = _read_files(paths, options, own_references or any_references)
    groups = defaultdict[str, dict[str, PredictionFile]](dict)
    for file in files:
        if stored["is_named"] and file.dataset not in ("", stored["name"]):
            raise InputError(f"{file.path} is not on the baseline's dataset, {stored['name']}.")
        other = groups[_find_dataset(file, list(references))].setdefault(file.model, file)
        if other is not file:
            raise InputError(
                f"{other.path} and {file.path} both define the model '{file.model}' on one dataset "
                f"of the baseline {baseline.path}."
            )
    corpora = []
    for name, file in references.items():
        clips, group, language = file.clips, list(groups[name].values()), stored["languages"][name]
        corpus = pair_predictions(
            name, group, copy(own_references or file), language, can_exclude=False
        )
        if [c.reference for c in corpus.references.values()] != [
            c.reference for c in clips.values()
        ]:
            raise InputError(f"{options.references} differs from the baseline's references.")
        corpus.rename_clips(dict(zip(corpus.references, clips, strict=True)))
        corpus.references = clips if own_references else corpus.references
        corpora.append(corpus)
    notes += _iter_pairing_notes(corpora)
    return PredictionCorpora(
        input_paths, corpora, stored["languages"], stored["name"], stored["is_named"], notes
    )


def _iter_pairing_notes(corpora: Sequence[PairedCorpus]) -> Iterator[str]:
    for corpus in corpora:
        yield from (f"In {corpus.name}: {note}" if corpus.name else note for note in corpus.notes)


def _iter_alias_hints(corpora: Sequence[PairedCorpus]) -> Iterator[str]:
    """Yield a note for each two models with similar names and no dataset in common."""
    for first, second in combinations(sorted({m for c in corpora for m in c.outputs}), 2):
        is_disjoint = not any(first in c.outputs and second in c.outputs for c in corpora)
        if is_disjoint and get_close_matches(first.lower(), [second.lower()]):
            yield f"If {first} and {second} are one model, add --alias {first}={second}."


def _find_dataset(file: PredictionFile, datasets: Sequence[str]) -> str:
    if len(datasets) == 1:
        return datasets[0]
    directory = file.path.resolve().parent
    for name in (file.dataset, directory.name, str(directory)):
        if name in datasets:
            return name
    raise InputError(
        f"{file.path} is on none of the baseline's datasets: {', '.join(datasets)}. Put it into a "
        "directory with the dataset's name, or name it MODEL_{model}_DATASET_{dataset}.jsonl."
    )


def _get_columns(options: ScoreOptions) -> PredictionColumns:
    return PredictionColumns(options.id_column, options.reference_column, options.hypothesis_column)


def _read_files(
    paths: Sequence[Path], options: ScoreOptions, references: PredictionFile | None
) -> tuple[list[Path], list[PredictionFile], list[str]]:
    """Return the prediction files at `paths`, their contents under the aliased names, and notes."""
    option_paths = (options.references, options.corrected, options.spelling_families)
    excluded_paths = list(filter(None, (*option_paths, options.held_out, *options.key)))
    input_paths, notes = find_prediction_paths(paths, excluded_paths=excluded_paths)
    files = read_prediction_files(input_paths, _get_columns(options), references)
    for file in filter(None, (references, *files)):
        reject_probe_set_rows(file)
    aliases = options.resolve_aliases(sorted({file.model for file in files}))
    for file in files:
        file.model = aliases.get(file.model, file.model)
    return input_paths, files, notes


def _detect_language(corpus: PairedCorpus, notes: list[str]) -> str:
    """Return the language of the references of `corpus`. Append to `notes` unless it is English."""
    try:
        language = detect_language_or_raise(c.reference or "" for c in corpus.references.values())
    except InputError as error:
        raise InputError(f"{corpus.name}: {error}" if corpus.name else str(error)) from None
    if language != ENGLISH:
        subject = f"The references of {corpus.name}" if corpus.name else "The references"
        name = get_language_name(language)
        notes.append(f"{subject} are read as {name}. For another language, give --language.")
    return language
