"""A reader for directories of audio files with sidecar transcripts, as in MFA and TIMIT."""

import logging
import mimetypes
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from probegen.core.errors import InputError, Skip, format_count, format_names
from probegen.io.audio.decoders import get_decoder
from probegen.io.corpora.channels import count_channels
from probegen.io.corpora.discovery import filter_audio_files, list_corpus_files
from probegen.io.corpora.transcripts import SUBTITLE_SUFFIXES, read_transcript
from probegen.io.corpora.word_times import SILENCE_LABELS, is_word_tier, read_interval_tiers
from probegen.io.entries import Entry, parse_speaker_id
from probegen.io.results import ResultDirectory

log = logging.getLogger("probegen")

# In order of precedence. The last two are LibriTTS's.
_SIDECAR_SUFFIXES = (
    *(".txt", ".lab", *SUBTITLE_SUFFIXES, ".TextGrid"),
    *(".original.txt", ".normalized.txt"),
)
_SIDECAR_SPELLINGS = tuple(
    dict.fromkeys(
        s for suffix in _SIDECAR_SUFFIXES for s in (suffix, suffix.lower(), suffix.upper())
    )
)
_NON_UTTERANCE_TIER = re.compile(r"notes|(.* - )?phones?", re.IGNORECASE)
_TIMIT_LINE = re.compile(r"\d{1,9} (\d{4,9}) (.+)")  # the first sample, the last sample, the text
_TIMIT_STEM = re.compile(r"(?:.*[_-])?s[aix]\d+", re.IGNORECASE)
_TIMIT_SPEAKER = re.compile(r"[fm][a-z]{3}\d", re.IGNORECASE)
_TIMIT_LENGTH_TOLERANCE = 0.05


def validate_output_directory(directory: Path, input_paths: Iterable[Path]) -> None:
    """Raise `InputError` if writing to `directory` would add or hide audio in `input_paths`."""
    output_path = directory.resolve()
    for path in filter(Path.is_dir, input_paths):
        is_input = path.resolve() in (output_path, (output_path / "audio").resolve())
        hides_input = (
            output_path.is_relative_to(path.resolve())
            and not ResultDirectory(directory).metadata.kind
            and filter_audio_files(list_corpus_files(directory))
        )
        if is_input or hides_input:
            raise InputError(
                f"Writing into {directory} would mix new audio with the recordings in {path}. Give "
                "--out a separate directory."
            )


def read_directory_entries(directory: Path, paths: Sequence[Path]) -> Iterator[Entry]:
    """Yield the clips of the audio files in `paths`, with subdirectory names as speakers."""
    audio_paths = filter_audio_files(paths)
    _warn_about_unlisted_audio(directory, paths, audio_paths)
    has_speaker_directories = len({path.parent for path in audio_paths}) > 1
    for path in audio_paths:
        name = path.relative_to(directory)
        speaker = name.parts[0] if has_speaker_directories and len(name.parts) > 1 else None
        yield from read_file_entries(path, name.with_suffix("").as_posix(), speaker)


def _warn_about_unlisted_audio(
    directory: Path, paths: Sequence[Path], audio_paths: Sequence[Path]
) -> None:
    """Log the files with another suffix that have a media type or a transcript without audio."""
    audio_stems, names = {path.parent / path.stem for path in audio_paths}, []
    for path in paths:
        if path.parent / path.stem in audio_stems or path.name.endswith(_SIDECAR_SPELLINGS):
            continue
        media_type = (mimetypes.guess_file_type(path)[0] or "").partition("/")[0]
        if media_type in ("audio", "video") or (media_type != "text" and find_sidecar(path)):
            names.append(path.relative_to(directory).as_posix())
    if names:
        log.warning(
            f"Ignored {format_count(len(names), 'file')} with an unsupported audio suffix in "
            f"{directory}: {format_names(names)}. Convert them to WAV or FLAC."
        )


def find_sidecar(audio_path: Path) -> Path | None:
    sidecars = (audio_path.parent / (audio_path.stem + suffix) for suffix in _SIDECAR_SPELLINGS)
    return next(filter(Path.is_file, sidecars), None)


def read_file_entries(path: Path, clip_id: str, speaker: str | None = None) -> list[Entry]:
    """Return the clips of the audio file `path`, with the text of its first sidecar file."""
    entry = Entry(clip_id, path, None, parse_speaker_id(path.stem) or speaker)
    if (sidecar := find_sidecar(path)) is None:
        return [entry]
    try:
        if sidecar.suffix.lower() == ".textgrid":
            return _read_textgrid_entries(sidecar, entry)
        return [_parse_timit_line(replace(entry, text=read_transcript(sidecar)))]
    except (InputError, Skip) as error:
        return [replace(entry, text="", skip_reason=str(error))]


def _parse_timit_line(entry: Entry) -> Entry:
    """Return `entry` without the sample range in its text, if that is a TIMIT transcript."""
    if not (match := _TIMIT_LINE.fullmatch(entry.text or "")):
        return entry
    if not _TIMIT_STEM.fullmatch(entry.path.stem):  # a renamed file is identified by its length
        frame_count = get_decoder(entry.path).frame_count
        if abs(int(match[1]) - frame_count) > _TIMIT_LENGTH_TOLERANCE * frame_count:
            return entry
    directory_name = entry.path.absolute().parent.name
    has_speaker_directory = entry.speaker or _TIMIT_SPEAKER.fullmatch(directory_name)
    return replace(entry, text=match[2], speaker=directory_name if has_speaker_directory else None)


def _read_textgrid_entries(path: Path, recording: Entry) -> list[Entry]:
    """Return the clips of `recording` that the TextGrid at `path` defines.

    A word alignment is one clip. Otherwise each tier is a speaker and each interval is an
    utterance, as in MFA's corpus format. There, the first half of the speakers of a stereo file
    is on the first channel, and the second half is on the second.
    """
    tiers = read_interval_tiers(path)
    if word_tiers := list(filter(is_word_tier, tiers)):
        words = [item.word for item in sorted(w for name in word_tiers for w in tiers[name])]
        text = " ".join(word for word in words if word.lower() not in SILENCE_LABELS)
        return [replace(recording, text=text)]
    speakers = [name for name in tiers if not _NON_UTTERANCE_TIER.fullmatch(name)]
    utterances = sorted((interval, name) for name in speakers for interval in tiers[name])
    if not utterances:
        raise InputError(f"{path} has no words or utterances in its tiers: {', '.join(tiers)}.")
    is_stereo = len(speakers) > 1 and count_channels(recording.path) == 2
    channels = {name: int(2 * index >= len(speakers)) for index, name in enumerate(speakers)}
    return [
        replace(
            recording,
            id=f"{recording.id}-{number}" if len(utterances) > 1 else recording.id,
            text=" ".join(text.split()),
            speaker=tier_name if len(speakers) > 1 else recording.speaker or tier_name,
            offset=start,
            duration=end - start,
            channel=channels[tier_name] if is_stereo else None,
        )
        for number, ((start, end, text), tier_name) in enumerate(utterances, 1)
    ]
