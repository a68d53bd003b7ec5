"""Readers for corpora that list segments of long recordings: STM (TED-LIUM) and GigaSpeech."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from probegen.core.errors import InputError
from probegen.io.corpora.channels import count_channels, parse_channel_labels
from probegen.io.corpora.discovery import index_audio_files
from probegen.io.corpora.stm import StmSegment, read_stm_segments
from probegen.io.entries import Entry
from probegen.io.tables import TableRow
from probegen.text.alternatives import Alternatives, join_readings

_UNSCORED_SEGMENT = re.compile(r"ignore_time_segment_in_scoring|inter_segment_gap", re.IGNORECASE)
# TED-LIUM's non-speech tags, the utterance id that ends a line, and the space in "it 's".
_TEDLIUM_TAG = re.compile(r"<sil>|<unk>|\{[A-Z]+\}(?:\(\d\))?|(?<!\S)\(\S*\d\.\d\d-\S*\)$")
_SPACE_BEFORE_CLITIC = re.compile(r"(?<=\w) (?='(?:s|t|m|d|re|ve|ll)\b)")
_GIGASPEECH_TAGS = {
    **{"COMMA": ",", "PERIOD": ".", "QUESTIONMARK": "?", "EXCLAMATIONPOINT": "!"},
    **dict.fromkeys(("SIL", "NOISE", "MUSIC", "OTHER"), ""),
}
_GIGASPEECH_TAG = re.compile(rf" ?<({'|'.join(_GIGASPEECH_TAGS)})>")


def read_stm_entries(paths: Sequence[Path], corpus_directory: Path) -> Iterator[Entry]:
    """Yield the segments of the STM files `paths`, with the ids that `probegen score` gives them.

    The audio is under the STM file's directory, beside a directory named `stm`, or under
    `corpus_directory`.
    """
    get_audio_index = cache(index_audio_files)
    for path in paths:
        parent = path.absolute().parent
        split_directory = parent.parent if parent.name == "stm" else parent
        segments = read_stm_segments(path)
        indices = parse_channel_labels({segment.channel for segment in segments})
        channels = defaultdict(set)
        for segment in segments:
            channels[segment.recording_id].add(segment.channel)
        for segment in segments:
            if _UNSCORED_SEGMENT.search(f"{segment.speaker} {segment.markup}"):
                continue
            name, channel = segment.recording_id, indices.get(segment.channel)
            audio_indices = map(get_audio_index, (split_directory, corpus_directory))
            audio_path = next((i[name] for i in audio_indices if name in i), parent / f"{name}.sph")
            # The only side that an STM file lists may have been extracted to a mono file.
            is_extracted = channel and len(channels[name]) == 1 and count_channels(audio_path) == 1
            yield Entry(
                *(segment.id, audio_path, _get_spoken_text(path, segment), segment.speaker),
                channel=None if is_extracted else channel,
                metadata={"split": split_directory.name},
                recording_ids=(name,),
                recording_channel=channel,
            ).select_segment(segment.start, segment.end - segment.start)


def _get_spoken_text(path: Path, segment: StmSegment) -> str:
    try:
        alternatives = Alternatives.parse(_TEDLIUM_TAG.sub("", segment.markup))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}, line {segment.line_number}: invalid markup ({error}).") from None
    return _SPACE_BEFORE_CLITIC.sub("", join_readings(alternatives.default_readings))


def expand_gigaspeech_row(row: TableRow) -> Iterator[TableRow]:
    """Yield a manifest row for each segment of a recording in GigaSpeech or WenetSpeech."""
    segments = row.cells["segments"]
    if not isinstance(segments, list) or not all(isinstance(item, dict) for item in segments):
        raise InputError(f"{row.location}: 'segments' must be a list of objects.")
    for segment in (row._replace(cells=cells) for cells in segments):
        text = segment.get_text(segment.find_column(("text_tn", "text"))) or ""
        subsets = re.findall(r"\w+", str(segment.cells.get("subsets", "")).lower())
        cells = {name: segment.cells.get(name) for name in ("speaker", "begin_time", "end_time")}
        cells |= {"id": segment.get_label("sid"), "path": row.get_label("path")}
        cells["text"] = _GIGASPEECH_TAG.sub(lambda match: _GIGASPEECH_TAGS[match[1]], text).strip()
        cells["split"] = next((s for s in subsets if s.startswith(("test", "dev"))), "train")
        yield row._replace(cells=cells | {"recording_id": row.get_label("aid")})
