"""`corpus cut`: segment long recordings into clips with text, reading one window at a time."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from probegen.alignment.cached_alignment import CachedAligner
from probegen.alignment.sphinx import SphinxAligner
from probegen.core.errors import InputError, Skip, format_count
from probegen.core.progress import track_progress
from probegen.core.samples import Samples, to_samples, to_seconds
from probegen.core.validation import validate_arguments
from probegen.io.atomic import to_safe_filename
from probegen.io.audio import levels
from probegen.io.audio.files import read_audio
from probegen.io.audio.levels import FRAME_SAMPLES
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.corpora.dates import parse_dates
from probegen.io.corpora.layouts import validate_output_directory
from probegen.io.corpora.transcripts import read_transcript
from probegen.io.entries import Entry
from probegen.io.results import ResultDirectory
from probegen.io.tables import encode_jsonl
from probegen.io.variant_store import MANIFEST_FILE, SKIPPED_FILE
from probegen.languages import get_language, get_language_name, parse_language_code
from probegen.languages.words import tokenize_text
from probegen.pipeline.executors import Executor
from probegen.pipeline.resume import open_attempt_cache
from probegen.recognizers.model import parse_model
from probegen.recognizers.transcriber import InferenceTask, Transcriber
from probegen.tools.fuzzy_alignment import FuzzyTranscript
from probegen.tools.spoken_language import detect_corpus_language

log = logging.getLogger("probegen")

_CUT_CORPUS_KIND = "cut corpus"
_PADDING_SAMPLES = to_samples(0.25)
_MIN_SEGMENT_SAMPLES = to_samples(0.3)
_MIN_SPEECH_LEVEL_DB = -60
_DATE_PATTERN = re.compile(r"(?<!\d)((?:19|20)\d\d)-?(0[1-9]|1[0-2])-?(0[1-9]|[12]\d|3[01])(?!\d)")


class _Segment(NamedTuple):
    start_seconds: float  # within the recording
    task: InferenceTask


def cut(
    recordings: Path | str,
    out: Path | str,
    *,
    transcript: Path | str | None = None,
    model: str = "openai/whisper-base",
    language: str | None = None,
    speaker: str | None = None,
    date: str | None = None,
    longest: float = 20,
    resume: bool = False,
) -> Path:
    """Segment recordings at pauses, and write the clips and `manifest.jsonl`.

    Args:
        recordings: An audio file, a directory or a manifest. Its text may be approximate.
        out: The output directory.
        transcript: An approximate transcript, if there is only one recording.
        model: The spec of the recognizer that transcribes the clips.
        language: A language code. By default it is detected.
        speaker, date: The values for recordings that specify none.
        longest: The maximum duration of a clip, in seconds.
        resume: As in `run`.

    Returns:
        The path of the manifest.

    Raises:
        InputError: An argument is invalid, or no clip could be cut.
    """
    directory = ResultDirectory(out)
    with (
        directory.open_for_writing(_CUT_CORPUS_KIND),
        open_attempt_cache(directory.path, resume=resume) as cache,
    ):
        validate_output_directory(directory.path, [Path(recordings)])
        entries = [  # excluding the clips that a previous run wrote
            entry
            for entry in validate_arguments(Corpus, recordings).read_entries(cache)
            if not directory.is_managed(os.path.relpath(entry.path, directory.path))
        ]
        if transcript and len(entries) > 1:
            raise InputError(
                f"--transcript expects one recording, but {recordings} has {len(entries)}. "
                "Put a .txt file next to each recording instead."
            )
        if transcript:
            entries = [replace(entries[0], text=read_transcript(Path(transcript)))]
        transcriber = Transcriber(parse_model(model), cache)
        if not language:
            language = detect_corpus_language(entries, cache)
            log.info(f"Detected {get_language_name(language)}. Use --language to override it.")
        language = parse_language_code(language)
        entries = _apply_metadata_defaults(entries, speaker, date)
        transcriber.recognizer.validate_language(language)
        rows, skipped_rows, audio_paths = _cut_recordings(entries, transcriber, language, longest)
        if not rows:
            reason = skipped_rows[0]["reason"] if skipped_rows else "the audio is silent"
            raise InputError(f"No clip could be cut from {recordings}: {reason}.")
        description = {"model": transcriber.model.model, **transcriber.description}
        directory.start_run(recognizer=description)
        tables = {MANIFEST_FILE: encode_jsonl(rows), SKIPPED_FILE: encode_jsonl(skipped_rows)}
        audio_files = ((name, path.read_bytes()) for name, path in audio_paths.items())
        directory.write_files(chain(audio_files, tables.items()), replace_prefixes=("audio/",))
        directory.commit()
    manifest_path, minutes = directory.path / MANIFEST_FILE, sum(r["duration"] for r in rows) / 60
    log.info(
        f"Cut {format_count(len(rows), 'clip')}, {minutes:.1f} minutes, into {manifest_path}; "
        f"skipped {len(skipped_rows)} (see {SKIPPED_FILE})."
    )
    if any(row["text_source"] != "transcript" for row in rows):
        log.warning(
            f"Clips without a transcript use the output of {transcriber.model.label} as `text`. "
            "Correct its errors before using it as a reference."
        )
    return manifest_path


def _apply_metadata_defaults(
    entries: list[Entry], speaker: str | None, date: str | None
) -> list[Entry]:
    """Return `entries` with a speaker and an ISO date. A date in a file name overrides `date`."""
    raw_dates = []
    for entry in entries:
        match = _DATE_PATTERN.search(entry.path.stem)
        raw_dates.append(entry.date or ("-".join(match.groups()) if match else date))
    dates = parse_dates(filter(None, raw_dates))
    return [
        replace(e, speaker=e.speaker or speaker, metadata={"date": str(dates[raw])} if raw else {})
        for e, raw in zip(entries, raw_dates, strict=True)
    ]


def _cut_recordings(
    entries: list[Entry], transcriber: Transcriber, language: str, max_seconds: float
) -> tuple[list[dict[str, Any]], list[dict[str, Any]], dict[str, Path]]:
    """Return the manifest rows, the skipped rows, and the cache path of each audio file name."""
    cache, segments_by_id, audio_paths = transcriber.cache, {}, {}
    rows, skipped_rows = list[dict[str, Any]](), list[dict[str, Any]]()
    for entry in entries:
        try:
            iterator = _iter_segments(entry, max_seconds, language, cache)
            segments_by_id[entry.id] = list(track_progress(iterator, f"Cutting {entry.id}"))
        except Skip as skip:
            skipped_rows.append({"source_id": entry.id, "reason": str(skip)})
    tasks = [segment.task for segments in segments_by_id.values() for segment in segments]
    Executor().transcribe(transcriber, tasks)

    # Without an acoustic model of the language, the aligner would reject words that were spoken.
    has_acoustic_model = get_language(language).has_sphinx_model
    aligner = CachedAligner(SphinxAligner(language), cache) if has_acoustic_model else None
    for entry in entries:
        segments = segments_by_id.get(entry.id, [])
        outputs = [transcriber.require_record(segment.task)["answer"] for segment in segments]
        transcript = FuzzyTranscript(entry.text, outputs, language, aligner) if entry.text else None
        text_source = "transcript" if transcript else f"asr:{transcriber.model.label}"
        progress = track_progress(segments, f"Matching the text of {entry.id}", len(segments))
        for index, (start, task) in enumerate(progress):
            text, correction_count, duration = outputs[index], 0, task.duration_seconds
            location = {"recording": entry.id, "recording_start": start, "duration": duration}
            try:
                if transcriber.get_rejection(task):
                    raise Skip("the recognizer rejected the clip")
                if not tokenize_text(text):
                    raise Skip("the recognizer's output contains no words")
                if transcript:
                    samples = task.load_request().samples
                    text, correction_count = transcript.extract_clip_text(index, samples)
            except Skip as skip:
                skipped_row = {"source_id": entry.id, "reason": str(skip)}
                skipped_rows.append(skipped_row | location | {"heard": text})
                continue
            clip_id = f"{entry.id}-{index:05}"
            audio_name = f"audio/{to_safe_filename(clip_id)}.flac"
            audio_paths[audio_name] = task.path
            row: dict[str, Any] = {"id": clip_id, "audio_filepath": audio_name, "text": text}
            row |= {"speaker": entry.speaker, "date": entry.date or None, **location}
            rows.append(row | {"text_source": text_source, "mended_places": correction_count})
    return rows, skipped_rows, audio_paths


def _iter_segments(
    entry: Entry, max_seconds: float, language: str, cache: Cache
) -> Iterator[_Segment]:
    position, sample_count = 0, to_samples(entry.read_duration())
    while sample_count - position >= _MIN_SEGMENT_SAMPLES:
        start_seconds = (entry.offset or 0) + to_seconds(position)
        seconds = min(max_seconds, to_seconds(sample_count - position))
        window = read_audio(entry.path, start_seconds, seconds, entry.channel)
        is_short_read = len(window) < to_samples(max_seconds) - FRAME_SAMPLES
        is_last = is_short_read or position + len(window) >= sample_count
        start, end, step = _find_segment_bounds(window, is_last)
        is_long_enough = end - start >= _MIN_SEGMENT_SAMPLES
        if is_long_enough and levels.compute_speech_level(window[start:end]) > _MIN_SPEECH_LEVEL_DB:
            task = InferenceTask.from_samples(window[start:end], language, cache)
            yield _Segment(round(start_seconds + to_seconds(start), 4), task)
        position = sample_count if is_last else position + step


def _find_segment_bounds(window: Samples, is_last: bool) -> tuple[int, int, int]:
    """Return the start and end of the speech in `window`, and the offset of the next window.

    The boundary is in the longest pause or, if there is no pause, at the lowest level.
    """
    pauses = levels.find_pauses(window)
    start = max(0, pauses[0].end - _PADDING_SAMPLES) if pauses and not pauses[0].start else 0
    if is_last:
        ends_in_pause = pauses and pauses[-1].end >= len(window) - FRAME_SAMPLES
        end = pauses[-1].start + _PADDING_SAMPLES if ends_in_pause else len(window)
        return start, min(end, len(window)), len(window)
    if candidate_pauses := [pause for pause in pauses if pause.end > len(window) // 4]:
        pause = max(candidate_pauses, key=lambda pause: pause.length)
        boundary = max((pause.start + pause.end) // 2, pause.end - _PADDING_SAMPLES)
        return start, min(boundary, pause.start + _PADDING_SAMPLES), boundary
    middle_frame = len(window) // 2 // FRAME_SAMPLES
    frame_levels = levels.compute_frame_levels(window)[middle_frame:]
    moving_sums = np.convolve(frame_levels, np.ones(5), "valid")
    boundary = (middle_frame + int(moving_sums.argmin()) + 2) * FRAME_SAMPLES
    return start, boundary, boundary
