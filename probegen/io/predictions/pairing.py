"""Pairing of the rows of several prediction files, by id or by reference text."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, combinations

from rapidfuzz import process
from rapidfuzz.distance import Indel

from probegen.core.errors import InputError, format_count, format_names
from probegen.io.predictions.files import PredictionFile, TextRow, normalize_id
from probegen.io.predictions.line_files import IGNORE_MARKER, MARKUP_COLUMN
from probegen.io.predictions.segments import unify_segmentation
from probegen.languages.words import split_folded_words
from probegen.text.matching import to_reference_forms
from probegen.text.tokens import Tokens

MIN_REFERENCE_SIMILARITY = 0.6  # between two versions of one clip's reference
_SUMMARY_ROW_IDS = ("total", "totals", "sum", "mean", "average")
_POSITIONAL_ID = re.compile(r"((sample|audio|utt|clip|row|item)[_-]?)?\d+(\.\w+)?")


@dataclass
class PairedCorpus:
    name: str
    references: dict[str, TextRow]
    outputs: dict[str, dict[str, str | None]] = field(default_factory=dict)  # by model and clip id
    notes: list[str] = field(default_factory=list)
    truncated: dict[str, set[str]] = field(default_factory=dict)  # clip ids, by model
    is_dataset: bool = False  # whether leaderboard file names specify the corpus
    has_ids: bool = True  # false if the clip ids are row numbers

    def rename_clips(self, new_ids: Mapping[str, str]) -> None:
        self.references = {new_ids[key]: clip for key, clip in self.references.items()}
        for model, texts in self.outputs.items():
            self.outputs[model] = {new_ids[key]: texts[key] for key in texts if key in new_ids}
            self.truncated[model] = {new_ids[k] for k in self.truncated[model] if k in new_ids}

    def add_outputs(self, model: str, clips: dict[str, TextRow]) -> None:
        self.outputs[model] = {clip_id: clip.hypothesis for clip_id, clip in clips.items()}
        self.truncated[model] = {clip_id for clip_id, clip in clips.items() if clip.is_truncated}


def has_positional_ids(ids: Iterable[str]) -> bool:
    """Return whether all `ids` could be row numbers, such as `sample_7`."""
    return all(map(_POSITIONAL_ID.fullmatch, ids))


def fold_reference(clip: TextRow) -> str:
    return " ".join(split_folded_words(clip.reference or ""))


def split_corpora(files: Sequence[PredictionFile]) -> dict[str, list[PredictionFile]]:
    """Group `files` by corpus. There is one group unless datasets differ or a model repeats."""
    datasets = {file.dataset for file in files} - {""}
    if len(datasets) < 2 and len({file.model for file in files}) == len(files):
        return {"": list(files)}
    directories = {file.path.resolve().parent for file in files}
    has_unique_names = len({directory.name for directory in directories}) == len(directories)
    corpora = defaultdict(list)
    for file in files:
        directory = file.path.resolve().parent
        corpora[file.dataset or (directory.name if has_unique_names else str(directory))].append(
            file
        )
    named_files = [(name, file) for name, group in corpora.items() for file in group]
    for (name, file), (other_name, other) in combinations(named_files, 2):
        if file.model != other.model:
            continue
        has_named_datasets = bool(file.dataset and other.dataset)
        if name == other_name or (not has_named_datasets and _has_same_clips(file, other)):
            raise InputError(
                f"{file.path} and {other.path} both define the model '{file.model}' on the same "
                "corpus. The model name is the file name or its --alias, so rename one."
            )
    return dict(corpora)


def _has_same_clips(first: PredictionFile, second: PredictionFile) -> bool:
    """Return whether `first` and `second` share at least half of the smaller file's clips."""
    left, right = ({(key, c.reference) for key, c in f.clips.items()} for f in (first, second))
    return 2 * len(left & right) >= max(1, min(len(left), len(right)))


def pair_predictions(
    name: str,
    files: Sequence[PredictionFile],
    references: PredictionFile | None,
    language: str,
    *,
    can_exclude: bool = True,
) -> PairedCorpus:
    """Pair the rows of `files` with `references`, or with the references in one of `files`.

    With `can_exclude`, a clip that an unmatched row may belong to is excluded for all models.
    Otherwise the row is paired with the most similar of those clips.
    """
    unify_segmentation(files, references)
    _unify_ids([*files, references] if references else files)
    source = references or _select_reference_file(files)
    clips = {key: clip for key, clip in source.clips.items() if clip.reference is not None}
    is_dataset = any(file.dataset for file in files)
    corpus = PairedCorpus(name, clips, is_dataset=is_dataset, has_ids=source.has_ids)
    corpus.notes += references.notes if references else []
    excluded_ids: set[str] = set()
    for file in files:
        corpus.notes += file.notes
        conflicts = [
            key
            for key, clip in file.clips.items()
            if key in clips and not _is_equivalent(clip.reference, clips[key].reference, language)
        ]
        if conflicts and not has_positional_ids(file.clips):
            actual, expected = file.clips[conflicts[0]].reference, clips[conflicts[0]].reference
            raise InputError(
                f"The references of {file.path} and {source.path} differ on "
                f"{format_count(len(conflicts), 'clip')} ({format_names(conflicts)}): "
                f"{actual!r:.80} versus {expected!r:.80}. Expected files of the same corpus."
            )
        has_different_ids = file.has_ids != source.has_ids or (
            file.clips.keys().isdisjoint(source.clips)
            and (has_positional_ids(file.clips) or has_positional_ids(source.clips))
        )
        if conflicts or (has_different_ids and _has_references(file)):
            excluded_ids |= _pair_by_content(file, corpus, can_exclude)
        else:
            _pair_by_id(file, corpus, can_add_clips=references is None)
            _merge_metadata(file, corpus)
    if ignored_ids := [clip_id for clip_id, clip in clips.items() if _is_ignored_segment(clip)]:
        excluded_ids.update(ignored_ids)
        corpus.notes.append(
            f"Excluded {format_count(len(ignored_ids), 'clip')} with the reference "
            f"`ignore_time_segment_in_scoring` ({format_names(ignored_ids)})."
        )
    last_id = next(reversed(clips), "")
    if last_id.lower().rstrip(":") in _SUMMARY_ROW_IDS and not clips[last_id].reference:
        excluded_ids.add(last_id)
        corpus.notes.append(f"The last row, '{last_id}', has no reference, so it is not scored.")
    for clip_id in excluded_ids:
        del corpus.references[clip_id]
    return corpus


def _is_ignored_segment(clip: TextRow) -> bool:
    """Return whether the reference of `clip` is sclite's marker for a segment to exclude."""
    text = (clip.reference or "").lower()
    if "scoring" not in text or not IGNORE_MARKER.search(text):  # the substring test is faster
        return False
    if re.search(r"\w", re.sub(r"<[^<>]*>", "", IGNORE_MARKER.sub("", text))):
        raise InputError(
            f"{clip.row.location}: the reference has both words and "
            "`ignore_time_segment_in_scoring`, so the excluded part of the hypothesis is unknown. "
            "Provide one row per segment."
        )
    return True


def _has_references(file: PredictionFile) -> bool:
    return any(clip.reference is not None for clip in file.clips.values())


def _unify_ids(files: Sequence[PredictionFile]) -> None:
    """Convert ids such as `/data/a1.wav` and Kaldi's `speaker#a1` to `a1` if `files` disagree."""
    files = [file for file in files if file.clips]
    for file in files[:-1]:
        clips = {clip_id.partition("#")[2]: clip for clip_id, clip in file.clips.items()}
        if len(clips) == len(file.clips) and clips.keys() <= files[-1].clips.keys():
            file.clips = clips
    if any(files[0].clips.keys().isdisjoint(file.clips) for file in files):
        updates = [(f, {normalize_id(key): clip for key, clip in f.clips.items()}) for f in files]
        if all(len(clips) == len(file.clips) for file, clips in updates):
            for file, clips in updates:
                file.clips = clips


def _select_reference_file(files: Sequence[PredictionFile]) -> PredictionFile:
    """Return the best of `files` by non-positional ids, clip count and most common references."""
    if not (candidates := list(filter(_has_references, files))):
        row = next((clip.row for file in files for clip in file.clips.values()), None)
        if row is None:
            raise InputError(f"{files[0].path} has no rows.")
        raise InputError(
            f"No file has references: {row.path} has the columns {', '.join(row.cells)}. Specify "
            "the column with --reference-column, or a reference file with --references."
        )
    hashes = [hash(frozenset((k, c.reference) for k, c in f.clips.items())) for f in candidates]
    priorities = [
        (file.has_ids, not has_positional_ids(file.clips), len(file.clips), hashes.count(file_hash))
        for file, file_hash in zip(candidates, hashes, strict=True)
    ]
    return candidates[priorities.index(max(priorities))]


def _is_equivalent(first: str | None, second: str | None, language: str) -> bool:
    if first == second or first is None or second is None:
        return True
    keys = Tokens(first, language).keys
    return to_reference_forms(keys, Tokens(second, language).keys, language) == keys


def _pair_by_id(file: PredictionFile, corpus: PairedCorpus, *, can_add_clips: bool) -> None:
    references = corpus.references
    if not file.has_ids and not _has_references(file):
        if len(file.clips) != len(references):
            raise InputError(
                f"{file.path} has no ids, and its {format_count(len(file.clips), 'row')} cannot be "
                f"paired with {format_count(len(references), 'reference')}."
            )
        file.clips = dict(zip(references, file.clips.values(), strict=True))
        corpus.notes.append(f"{file.model}: it has no ids, so its rows were paired in order.")
    copy_flags = (_is_reference_copy(clip, references.get(key)) for key, clip in file.clips.items())
    if file.inferred_column and all(copy_flags):
        raise InputError(
            f"{file.path}: the column '{file.inferred_column}' is identical to the reference. "
            "Specify the hypothesis column with --hypothesis-column."
        )
    if can_add_clips:
        new_clips = {key: clip for key, clip in file.clips.items() if key not in references}
        if new_clips and len(new_clips) == len(file.clips):
            raise InputError(
                f"{file.path} shares no id with the other files (it has "
                f"{format_names(new_clips)}). Expected files of the same corpus."
            )
        references |= {key: clip for key, clip in new_clips.items() if clip.reference is not None}
    if unknown_ids := [clip_id for clip_id in file.clips if clip_id not in references]:
        examples = format_names(unknown_ids)
        if len(unknown_ids) == len(file.clips):
            expected = format_names(references)
            raise InputError(f"No id of {file.path} ({examples}) has a reference ({expected}).")
        row_count = format_count(len(unknown_ids), "row")
        corpus.notes.append(f"{file.model}: left out {row_count} with no reference ({examples}).")
    missing_ids = () if can_add_clips else references.keys() - file.clips.keys()
    if missing_count := sum(not _is_ignored_segment(references[key]) for key in missing_ids):
        ratio = f"{missing_count:,} of {format_count(len(references), 'clip')}"
        corpus.notes.append(
            f"{file.model}: it has no output for {ratio}. Those count as empty in its error rate."
        )
    corpus.add_outputs(file.model, file.clips)


def _is_reference_copy(clip: TextRow, reference_clip: TextRow | None) -> bool:
    """Return whether `clip` repeats the reference and has another possible hypothesis column."""
    is_equal = reference_clip is not None and clip.hypothesis == reference_clip.reference
    return is_equal and len(clip.row.cells) > 2


def _merge_metadata(file: PredictionFile, corpus: PairedCorpus) -> None:
    """Copy the columns of `file` that `corpus` lacks, such as the speaker, into `corpus`."""
    for clip_id, clip in file.clips.items():
        target = corpus.references.get(clip_id)
        if target and not clip.row.cells.keys() <= target.row.cells.keys():
            cells = {name: cell for name, cell in clip.row.cells.items() if name != MARKUP_COLUMN}
            target.row.cells.update(cells | target.row.cells)


def _pair_by_content(file: PredictionFile, corpus: PairedCorpus, can_exclude: bool) -> set[str]:
    """Pair the rows of `file` with the clips of `corpus` by reference text and duration.

    Return the ids of the clips that an unmatched row could belong to. The caller excludes those
    clips for all models.
    """
    all_clips = chain(file.clips.values(), corpus.references.values())
    has_durations = all("duration" in clip.row.cells for clip in all_clips)

    def get_duration(clip: TextRow) -> float:
        return round(clip.row.parse_seconds("duration") or 0, 2) if has_durations else 0

    ids_by_content: defaultdict[tuple[str, float], deque[str]] = defaultdict(deque)
    for clip_id, clip in corpus.references.items():
        ids_by_content[fold_reference(clip), get_duration(clip)].append(clip_id)
    matches, unmatched_ids = {}, []
    for clip_id, clip in file.clips.items():
        if queue := ids_by_content[fold_reference(clip), get_duration(clip)]:
            matches[queue.popleft()] = clip
        else:
            unmatched_ids.append(clip_id)
    if len(unmatched_ids) > len(matches):
        raise InputError(
            f"The references of {file.path} differ from the other files': only {len(matches)} of "
            f"its {format_count(len(file.clips), 'row')} matched a clip. Expected files of the "
            "same corpus."
        )
    if not can_exclude:
        free_clips = defaultdict[float, dict[str, str]](dict)  # references by duration and id
        for clip_id, clip in corpus.references.items():
            if clip_id not in matches:
                free_clips[get_duration(clip)][clip_id] = fold_reference(clip)
        for row_id in list(unmatched_ids):
            candidates = free_clips[get_duration(row := file.clips[row_id])]
            cutoff = 0 if has_durations else MIN_REFERENCE_SIMILARITY
            if match := process.extractOne(
                fold_reference(row),
                candidates,
                scorer=Indel.normalized_similarity,
                score_cutoff=cutoff,
            ):
                matches[match[2]] = row
                del candidates[match[2]]
                unmatched_ids.remove(row_id)
    unmatched_durations = {get_duration(file.clips[clip_id]) for clip_id in unmatched_ids}
    ambiguous_ids = {
        clip_id
        for clip_id, clip in corpus.references.items()
        if can_exclude and clip_id not in matches and get_duration(clip) in unmatched_durations
    }
    corpus.add_outputs(file.model, matches)
    criteria = "reference and duration" if has_durations else "reference"
    note = (
        f"{file.model}: its rows have other ids or are in another order, so they were paired by "
        f"{criteria} ({format_count(len(matches), 'row')})."
    )
    if unmatched_ids:
        row_count = format_count(len(unmatched_ids), "row")
        note += f" Left out {row_count} ({format_names(unmatched_ids)}) matching no clip."
    if ambiguous_ids:
        clip_count = format_count(len(ambiguous_ids), "unmatched clip")
        note += f" {clip_count} will be left out for all models."
    if missing_count := len(corpus.references) - len(matches) - len(ambiguous_ids):
        note += (
            f" Its {format_count(missing_count, 'missing clip')} count as empty in its error rate."
        )
    corpus.notes.append(note)
    return ambiguous_ids
