"""`load` and `load_corpus`, which create clips from audio and text."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from probegen.clip import Clip
from probegen.core.digests import digest_bytes
from probegen.core.errors import InputError, Skip
from probegen.core.samples import to_seconds
from probegen.core.transcript import AnnotatedTranscript
from probegen.core.validation import validate_arguments
from probegen.edits.resources import BuildSettings, Resources
from probegen.io.audio.arrays import convert_audio
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.corpora.in_memory import store_table
from probegen.io.corpora.layouts import read_file_entries
from probegen.io.entries import MAX_CLIP_SECONDS, Entry, get_text_error
from probegen.languages import ENGLISH, parse_language_code
from probegen.probes.reference_error.probe import build_corrected_transcript
from probegen.text.language_detection import detect_language
from probegen.text.reference_errors import find_reference_edits
from probegen.text.tokens import Tokens

log = logging.getLogger("probegen")


def load(
    audio: Path | str | ArrayLike,
    text: str | None = None,
    *,
    rate: float | None = None,
    language: str | None = None,
    corrected: str | None = None,
    speaker: str | None = None,
    id: str | None = None,
    **settings: Any,
) -> Clip:
    """Load one clip from a file or from samples in memory.

    Args:
        audio: A path, a pydub `AudioSegment`, an array or a tensor.
        text: The reference. For a path, the default is the transcript file beside the audio.
        rate: The sample rate of an array or a tensor, in Hz.
        language: A language code. The default is detected from `text`, or English if that fails.
        corrected: The spoken text, if it differs from `text`. Differences are reference errors.
        speaker: The speaker id.
        id: The clip id. The default is the file's stem, or a digest of the samples.
        **settings: The recipe keys `seed`, `aligner`, `pools`, `donor_recognizer` and `voices`.

    Returns:
        The clip. Its words are aligned on first use.

    Raises:
        InputError: The audio, the text or a setting is invalid.
    """
    build_settings = validate_arguments(BuildSettings, settings, allow_code=True)
    path = Path(audio) if isinstance(audio, str | os.PathLike) else None
    if path and rate is not None:
        raise InputError(f"rate={rate} applies only to samples: the file {path} has its own rate.")
    try:
        if path:
            entries = read_file_entries(path, id or path.stem)
            text = _join_entry_texts(entries) if text is None else text
            if not speaker and len({entry.speaker for entry in entries}) == 1:
                speaker = entries[0].speaker
        language = parse_language_code(language or detect_language([text or ""]) or ENGLISH)
        resources = Resources(build_settings, language, Cache())
        transcript = _build_transcript(text or "", corrected, language)
        if path:
            return resources.load_clip(Entry(id or path.stem, path, None, speaker), transcript)
        samples = convert_audio(audio, rate)
        if (seconds := to_seconds(len(samples))) > MAX_CLIP_SECONDS:
            raise Skip(f"its duration of {seconds:g} s exceeds the limit of {MAX_CLIP_SECONDS} s")
    except Skip as error:
        raise InputError(f"Cannot load the clip: {error}.") from None
    clip_id = id or digest_bytes(samples.tobytes())[:8]
    return Clip(
        clip_id, samples, transcript, None, speaker, original_samples=samples, resources=resources
    )


def _join_entry_texts(entries: Sequence[Entry]) -> str:
    if reason := entries[0].skip_reason:
        raise Skip(reason.removesuffix("."))
    return " ".join(entry.text or "" for entry in entries)


def _build_transcript(text: str, corrected: str | None, language: str) -> AnnotatedTranscript:
    if text and (reason := get_text_error(text)):
        raise Skip(reason)
    reference = Tokens(text, language)
    edits = find_reference_edits(reference, Tokens(corrected or text, language))
    return build_corrected_transcript(reference.text, language, edits)


def load_corpus(corpus: Any, **settings: Any) -> Iterator[Clip]:
    """Load the clips of a corpus lazily. The clips share one aligner and one synthesizer.

    Args:
        corpus: A recipe's `corpus` value, a DataFrame, a list of dicts or a Hugging Face `Dataset`.
        **settings: The recipe keys that `load` accepts.

    Returns:
        An iterator of clips. A clip with invalid audio or text is logged and skipped.

    Raises:
        InputError: The corpus or a setting is invalid. The error is raised on the first iteration.
    """
    build_settings, cache = validate_arguments(BuildSettings, settings, allow_code=True), Cache()
    source = validate_arguments(Corpus, store_table(corpus), allow_code=True)
    entries = source.read_entries(cache, build_settings.seed)
    clip_ids = [entry.id for entry in entries]
    resources = Resources(build_settings, source.language, cache, {"": entries}, clip_ids)
    for entry in entries:
        try:
            if reason := entry.skip_reason or get_text_error(entry.text or ""):
                raise Skip(reason)
            transcript = AnnotatedTranscript.from_reference(entry.text or "", source.language)
            yield resources.load_clip(entry, transcript)
        except Skip as skip:
            log.warning(f"Skipped {entry.id}: {skip}.")
