"""Extraction of the top-ranked hypothesis from the JSON responses of recognizers and speech APIs.

A selector is a dot-separated sequence of object keys, `0` (the first list item) and `*` (all list
items). `a|b` selects both keys.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from probegen.core.errors import InputError
from probegen.io.corpora.transcripts.segment_tables import select_channel_text
from probegen.io.corpora.transcripts.token_pieces import (
    concatenate_segments,
    join_segments,
    join_words,
)

_TABLE_FIELDS = {"audio_filepath", "pred_text", "hypothesis", "prediction", "reference"}
_FAILURE_STATUSES = ("error", "failed", "queued", "processing", "in_progress")
_AZURE_COMPLETED_STATUSES = ("success", "nomatch", "initialsilencetimeout", "babbletimeout")
_ITEM_INDEX = "#"


class JsonFormat(NamedTuple):
    signature: str  # space-separated selectors that must all match
    items: str  # selects the segments, words or channels; empty for the document itself
    text: str  # selects the text in an item
    channel: str = "channel"  # selects the channel in an item, or is `_ITEM_INDEX`
    join: Callable[[Sequence[str]], str] = join_words
    is_text_optional: bool = False  # whether an item without speech omits its text


def _build_google_format(results: str, signature: str = "") -> JsonFormat:
    signature = signature or f"{results}.*.alternatives.0.transcript|words"
    text, channel = "alternatives.0.transcript", "channelTag|channel_tag"
    return JsonFormat(signature, f"{results}.*", text, channel, is_text_optional=True)


# The first matching format is used.
_VENDOR_FORMATS = {
    "AssemblyAI, multichannel": JsonFormat("audio_url words.*.channel", "words.*", "text"),
    "AssemblyAI": JsonFormat("audio_url status", "", "text"),
    "Deepgram": JsonFormat(
        "results.channels.*.alternatives",
        "results.channels.*",
        "alternatives.0.transcript",
        _ITEM_INDEX,
    ),
    "AWS Transcribe, multichannel": JsonFormat(
        "results.channel_labels.channels.*",
        "results.channel_labels.channels.*",
        "items.*.alternatives.0.content",
        _ITEM_INDEX,
        is_text_optional=True,
    ),
    "AWS Transcribe": JsonFormat("results.transcripts.0", "results.transcripts.0", "transcript"),
    "Azure, batch": JsonFormat(
        "combinedRecognizedPhrases", "combinedRecognizedPhrases.*", "display"
    ),
    "Azure, fast": JsonFormat("combinedPhrases", "combinedPhrases.*", "text"),
    "Azure, detailed": JsonFormat("RecognitionStatus NBest.0", "NBest.0", "Display"),
    "Azure, simple": JsonFormat("RecognitionStatus", "", "DisplayText", is_text_optional=True),
    "ElevenLabs, multichannel": JsonFormat(
        "transcripts.*.channel_index", "transcripts.*", "text", _ITEM_INDEX
    ),
    "Google, operation": _build_google_format("response.results"),
    "Google": _build_google_format("results"),
    "Google, no speech": _build_google_format("results", "totalBilledTime|total_billed_time"),
    "Google v2, no speech": _build_google_format("results", "metadata.totalBilledDuration"),
    "Rev": JsonFormat("monologues", "monologues.*", "elements.*.value"),
    "Speechmatics, job": JsonFormat("format job results", "results.*", "alternatives.0.content"),
    "Speechmatics": JsonFormat(
        "results.*.alternatives.0.content", "results.*", "alternatives.0.content"
    ),
    "Vosk, n-best": JsonFormat("alternatives.0.text", "alternatives.0", "text"),
}
# These keys also occur in tables, so the formats match only if each item has a string as its text.
_GENERIC_FORMATS = {
    "Whisper, OpenAI, ElevenLabs": JsonFormat("text", "", "text"),
    "WhisperX": JsonFormat("segments", "segments.*", "text", join=join_segments),
    "whisper.cpp": JsonFormat(
        "transcription", "transcription.*", "text", join=concatenate_segments
    ),
}


def _select_values(document: Any, selector: str) -> list[Any]:
    """Return the non-null values that `selector` matches in `document`."""
    values = [document]
    for step in filter(None, selector.split(".")):
        if step in ("*", "0"):
            stop = 1 if step == "0" else None
            values = [item for value in values if isinstance(value, list) for item in value[:stop]]
        else:
            keys = step.split("|")
            values = [value.get(key) for value in values if isinstance(value, dict) for key in keys]
    return [value for value in values if value is not None]


def detect_json_format(document: Any, *, allow_id: bool) -> JsonFormat | None:
    """Return the format of `document`, or None if it is not the response for one recording."""
    if not isinstance(document, dict) or not _TABLE_FIELDS.isdisjoint(document):
        return None
    for json_format in _VENDOR_FORMATS.values():
        if all(_select_values(document, selector) for selector in json_format.signature.split()):
            return json_format
    for json_format in _GENERIC_FORMATS.values() if allow_id or "id" not in document else ():
        value_type = list if json_format.items else str
        if isinstance(document.get(json_format.signature), value_type) and all(
            isinstance(item, dict)
            and isinstance(item.get("text"), str)
            and _TABLE_FIELDS.isdisjoint(item)
            for item in _select_values(document, json_format.items)
        ):
            return json_format
    return None


def _find_failure_status(document: dict[str, Any]) -> str | None:
    if isinstance(status := document.get("RecognitionStatus"), str):
        return None if status.lower() in _AZURE_COMPLETED_STATUSES else status
    status = document.get("status")
    return status if isinstance(status, str) and status.lower() in _FAILURE_STATUSES else None


def extract_text(path: Path, document: dict[str, Any], json_format: JsonFormat) -> str:
    """Return the hypothesis in `document`, which was read from `path`."""
    if status := _find_failure_status(document):
        raise InputError(
            f"{path} has no transcript: the job status is '{status}'. Repeat the request, or "
            "remove the file to count the output as missing."
        )
    list_selector, wildcard, _ = json_format.items.partition(".*")
    if wildcard and not all(isinstance(v, list) for v in _select_values(document, list_selector)):
        raise InputError(f"{path}: expected a list at `{list_selector}`.")
    texts_by_channel: defaultdict[str, list[str]] = defaultdict(list)
    for index, item in enumerate(_select_values(document, json_format.items)):
        if False in _select_values(item, "isFinal|is_final"):  # an interim result of a stream
            raise InputError(f"{path} has interim results. Save only those with `isFinal: true`.")
        texts = _select_values(item, json_format.text)
        if not (texts or json_format.is_text_optional) or any(type(t) is not str for t in texts):
            location = f"item {index} of `{json_format.items}`" if json_format.items else "the root"
            raise InputError(f"{path}: expected a string at `{json_format.text}` in {location}.")
        is_indexed = json_format.channel == _ITEM_INDEX
        channels = [index] if is_indexed else _select_values(item, json_format.channel)
        channel = next((str(value) for value in channels if isinstance(value, str | int)), "")
        texts_by_channel[channel] += texts
    return select_channel_text(path, map(json_format.join, texts_by_channel.values()))
