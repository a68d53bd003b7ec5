"""The data for the report's audio players and waveforms."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from probegen.core.errors import InputError
from probegen.core.samples import Samples
from probegen.core.transcript import AnnotatedTranscript, Span
from probegen.io.audio.files import decode_audio, encode_audio
from probegen.io.audio.levels import compute_peaks
from probegen.io.results import ResultDirectory

_PEAKS_PER_SECOND = 40


def build_player_data(
    directory: ResultDirectory, row: Mapping[str, Any], *, embed: bool, with_waveform: bool
) -> dict[str, Any]:
    """Return the player fields of a manifest `row`. With `embed`, the audio is a data URL."""
    relative_url = f"./{quote(row['audio_filepath'])}"
    if not (embed or with_waveform):
        return {"audio": relative_url}
    try:
        samples = decode_audio(directory.get_audio_path(row["audio_filepath"]).read_bytes())
    except InputError:  # the report then states that the audio is missing
        return {}
    duration, donor_edits = row["duration"], [step for step in row["edits"] if "donors" in step]
    prepended_seconds = sum(step["seconds"] for step in donor_edits if step["edit"] == "prepend")
    appended_seconds = sum(step["seconds"] for step in donor_edits if step["edit"] == "append")
    donor_spans = [(0, prepended_seconds), (duration - appended_seconds, duration)]
    peaks = compute_peaks(samples, 1 + int(duration * _PEAKS_PER_SECOND))
    return {
        "audio": _encode_data_url(samples) if embed else relative_url,
        "peaks": base64.b64encode(peaks.tobytes()).decode(),
        "words": [
            [word["word"], round(word["start"], 2), round(word["end"], 2), int("silenced" in word)]
            for word in row["words"]
        ],
        "donors": [(start, end) for start, end in donor_spans if start < end],
    }


def get_audio_url(directory: ResultDirectory, name: str, *, embed: bool) -> str:
    """Return the URL of the audio file `name`, or "" unless `directory` manages that file."""
    if not directory.is_managed(name):
        return ""
    if embed:
        return _encode_data_url(decode_audio(directory.get_path(name).read_bytes()))
    return f"./{quote(name)}"


def _encode_data_url(samples: Samples) -> str:
    mp3_bytes = encode_audio(samples, "MP3", "MPEG_LAYER_III")
    return f"data:audio/mpeg;base64,{base64.b64encode(mp3_bytes).decode()}"


def find_time_range(
    words: Sequence[Mapping[str, Any]], transcript: AnnotatedTranscript, span: Span
) -> tuple[float, float] | None:
    """Return the times from the word before `span` to the word after it, or None if unknown."""
    if not (clip_words := [word for word in words if "donor" not in word]):
        return None
    start, end, word_end = clip_words[0]["start"], clip_words[-1]["end"], transcript.kept.start
    for word in clip_words:
        if (word_start := transcript.transcript.find(word["word"], word_end)) < 0:
            return None
        word_end = word_start + len(word["word"])
        if word_start >= span.end:
            end = word["end"]
            break
        if word_end <= span.start:
            start = word["start"]
    return round(start, 2), round(end, 2)
