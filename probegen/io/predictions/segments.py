"""Resegmentation of files that split the same recordings into different chunks or segments."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

from probegen.core.errors import InputError, format_count, format_names
from probegen.io.corpora.transcripts.token_pieces import decode_sentence_pieces
from probegen.io.predictions.files import PredictionFile, TextRow, is_chunk_row, normalize_id
from probegen.io.predictions.line_files import (
    CHUNK_COLUMN,
    IGNORE_MARKER,
    MARKUP_COLUMN,
    PARENT_COLUMN,
    TIMES_COLUMN,
    WORDS_COLUMN,
)
from probegen.io.tables import get_table_suffix

_PER_CHUNK_COLUMNS = (PARENT_COLUMN, CHUNK_COLUMN, TIMES_COLUMN, MARKUP_COLUMN, "duration")


def unify_segmentation(files: Sequence[PredictionFile], references: PredictionFile | None) -> None:
    """Modify `files` and `references` in place so that matching rows cover the same audio."""
    for file in filter(_has_repeated_reference, [*files, references] if references else files):
        _join_chunks(file, is_reference_repeated=True)
    if references is None:
        return
    if get_table_suffix(references.path) == ".stm" and _has_column(references, TIMES_COLUMN):
        for file in files:
            if get_table_suffix(file.path) == ".ctm" and _has_column(file, WORDS_COLUMN):
                _assign_words(file, references)
    # The keys of a file without ids are row indexes, which may equal numeric ids by coincidence.
    files = [file for file in files if file.has_ids or _has_column(file, PARENT_COLUMN)]
    clip_ids, recording_ids = _get_clip_ids(references), _get_recording_ids(references)
    unmatched_files = (file for file in files if not _get_clip_ids(file) <= clip_ids)
    if any(_get_recording_ids(file) & (recording_ids - clip_ids) for file in unmatched_files):
        for clip in references.clips.values():
            if clip.reference is None or IGNORE_MARKER.search(clip.reference):
                raise InputError(
                    f"{clip.row.location} excludes a segment from scoring, but the predictions "
                    "have no word timestamps to locate it. Provide the predictions as CTM."
                )
        _join_chunks(references)
        clip_ids = recording_ids
    for file in files:
        if not _get_clip_ids(file) <= clip_ids and _get_recording_ids(file) & clip_ids:
            _join_chunks(file)


def _has_column(file: PredictionFile, column: str) -> bool:
    return any(column in clip.row.cells for clip in file.clips.values())


def _group_by_recording(file: PredictionFile) -> dict[str, list[TextRow]]:
    recordings = defaultdict(list)
    for clip_id, clip in file.clips.items():
        recordings[clip.row.get_label(PARENT_COLUMN) or clip_id].append(clip)
    return recordings


def _get_clip_ids(file: PredictionFile) -> set[str]:
    return set(map(normalize_id, file.clips))


def _get_recording_ids(file: PredictionFile) -> set[str]:
    return set(map(normalize_id, _group_by_recording(file)))


def _has_repeated_reference(file: PredictionFile) -> bool:
    """Return whether each chunk in `file` has its whole recording's reference."""
    if not (file.clips and all(is_chunk_row(clip.row) for clip in file.clips.values())):
        return False
    reference_sets = (
        {c.reference for c in chunks} for chunks in _group_by_recording(file).values()
    )
    return all(len(texts) == 1 and None not in texts for texts in reference_sets)


def _join_chunks(file: PredictionFile, *, is_reference_repeated: bool = False) -> None:
    """Replace the chunks of each recording in `file` with one row."""
    recordings, incomplete_ids = {}, []
    for recording_id, chunks in _group_by_recording(file).items():
        chunks.sort(key=_get_chunk_index)
        indexes, first_row = list(map(_get_chunk_index, chunks)), chunks[0].row
        if TIMES_COLUMN not in first_row.cells:
            if len(set(indexes)) < len(indexes):
                raise InputError(
                    f"{file.path}: two chunks of '{recording_id}' have the same `{CHUNK_COLUMN}`."
                )
            if indexes[-1] > len(indexes) or indexes[-1] - indexes[0] >= len(indexes):
                incomplete_ids.append(recording_id)
        cells = {
            column: value
            for column, value in first_row.cells.items()
            if column not in _PER_CHUNK_COLUMNS
            and all(chunk.row.cells.get(column) == value for chunk in chunks)
        }
        if any(chunk.is_truncated for chunk in chunks):
            cells["truncated"] = True
        if MARKUP_COLUMN in first_row.cells:
            cells[MARKUP_COLUMN] = _join_texts(c.row.get_text(MARKUP_COLUMN) for c in chunks)
        reference_chunks = chunks[:1] if is_reference_repeated else chunks
        reference = _join_texts(chunk.reference for chunk in reference_chunks)
        hypothesis = _join_texts(chunk.hypothesis for chunk in chunks)
        recordings[recording_id] = TextRow(reference, hypothesis, first_row._replace(cells=cells))
    if len(recordings) < len(file.clips):
        total = format_count(len(recordings), "recording")
        file.notes.append(f"{file.model}: {len(file.clips)} chunks were joined into {total}.")
    if incomplete_ids:
        warning = f"chunks of {format_names(incomplete_ids)} are missing"
        file.notes.append(f"{file.model}: {warning}. Their words count as deleted.")
    file.clips, file.has_ids = recordings, True


def _get_chunk_index(chunk: TextRow) -> float:
    return chunk.row.parse_seconds(CHUNK_COLUMN) or 0


def _join_texts(texts: Iterable[str | None]) -> str | None:
    present_texts = [text.strip() for text in texts if text is not None]
    return " ".join(filter(None, present_texts)) if present_texts else None


def _assign_words(file: PredictionFile, references: PredictionFile) -> None:
    """Split the timed words of `file` into the segments of `references`.

    As in sclite, a word belongs to the first segment that ends after the word's midpoint.
    """
    recordings: defaultdict[str, dict[str, list[tuple[float, float, str]]]] = defaultdict(dict)
    for clip_id, clip in references.clips.items():
        cells = clip.row.cells
        start, end = cells[TIMES_COLUMN]
        recordings[cells["recording"]].setdefault(cells["channel"], []).append(
            (start, end, clip_id)
        )
    segment_clips = {}
    for clip_id, clip in file.clips.items():
        channels = recordings.get(clip.row.cells["recording"], {})
        is_mono = len(channels) == 1 and clip_id == clip.row.cells["recording"]
        channel = min(channels) if is_mono else clip.row.cells["channel"]
        if not (segments := sorted(channels.get(channel, ()))):
            segment_clips[clip_id] = clip  # pairing reports the missing reference
            continue
        max_ends = list(accumulate((end for _, end, _ in segments), max))
        segment_words: list[list[str]] = [[] for _ in segments]
        for start, end, word in clip.row.cells[WORDS_COLUMN]:
            midpoint = (start + end) / 2
            index = min(bisect_right(max_ends, midpoint), len(segments) - 1)
            stop = bisect_right(segments, (midpoint,), lo=index + 1)
            if any(other_end > midpoint for _, other_end, _ in segments[index + 1 : stop]):
                raise InputError(
                    f"{references.path}: two segments of '{clip_id}' overlap at {midpoint:.2f} s, "
                    f"so the word '{word}' of {file.model} could belong to either. Provide one "
                    "hypothesis per segment, or score overlapping speech with MeetEval."
                )
            segment_words[index].append(word)
        for (start, _, segment_id), words in zip(segments, segment_words, strict=True):
            if (segment := references.clips[segment_id]).reference is not None:
                cells = {name: segment.row.cells[name] for name in (PARENT_COLUMN, TIMES_COLUMN)}
                row = clip.row._replace(cells=cells | {CHUNK_COLUMN: start})
                text = decode_sentence_pieces(" ".join(words))
                segment_clips[segment_id] = TextRow(None, text, row)
    file.clips = segment_clips
