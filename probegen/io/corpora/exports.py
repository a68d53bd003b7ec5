"""Writers for Hugging Face, Lhotse and Kaldi corpora, with audio paths relative to the export."""

import gzip
import io
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

from probegen.core.samples import SAMPLE_RATE, to_samples
from probegen.io.atomic import to_safe_filename
from probegen.io.audio.files import decode_audio, encode_wav
from probegen.io.tables import encode_jsonl

NO_AUDIO = "no-audio"
ExportFiles = Iterator[tuple[str, bytes]]  # the relative path and the content of each file

_ROWS_PER_SHARD = 1000
_KALDI_TEXT_FIELDS = ("spoken_text", "benchmark_text")
_LHOTSE_EXCLUDED_FIELDS = ("corpus", "words", "edits")


class ExportedClip(NamedTuple):
    id: str
    text: str
    speaker: str | None
    duration: float
    synthetic: bool
    audio_name: str
    audio: bytes  # FLAC, mono at 16 kHz
    fields: dict[str, Any]  # all clips have the same keys


class Export(NamedTuple):
    clips: Iterable[ExportedClip]
    language: str
    card: str  # the dataset card, in Markdown


def _iter_huggingface_files(export: Export) -> ExportFiles:
    import pyarrow as arrow
    from pyarrow import parquet

    string, number = arrow.string(), arrow.float64()
    column_types = {
        "duration": number,
        "synthetic": arrow.bool_(),
        "silenced": arrow.list_(arrow.list_(number)),
        "words": arrow.list_(arrow.struct({"word": string, "start": number, "end": number})),
        "audio": arrow.struct({"bytes": arrow.binary(), "path": string}),
    }
    features = {"info": {"features": {"audio": {"_type": "Audio", "sampling_rate": SAMPLE_RATE}}}}
    rows = (
        {"id": clip.id, "speaker": clip.speaker, "text": clip.text, "duration": clip.duration}
        | {"synthetic": clip.synthetic, **clip.fields}
        | {"audio": {"bytes": clip.audio, "path": Path(clip.audio_name).name}}
        for clip in export.clips
    )
    for index, shard in enumerate(batched(rows, _ROWS_PER_SHARD, strict=False)):
        columns = {name: column_types.get(name, string) for name in shard[0]}
        schema = arrow.schema(columns, metadata={"huggingface": json.dumps(features)})
        buffer = io.BytesIO()
        table = arrow.Table.from_pylist(list(shard), schema)
        parquet.write_table(table, buffer, row_group_size=100)
        yield f"data/test-{index:05}.parquet", buffer.getvalue()
    yield "README.md", export.card.encode()


def _iter_lhotse_files(export: Export) -> ExportFiles:
    cuts = []
    for clip in export.clips:
        yield clip.audio_name, clip.audio
        span = {"id": clip.id, "start": 0, "duration": clip.duration, "channel": 0}
        custom_fields = {k: v for k, v in clip.fields.items() if k not in _LHOTSE_EXCLUDED_FIELDS}
        supervision = span | {
            "recording_id": clip.id,
            "text": clip.text,
            "speaker": clip.speaker,
            "language": export.language,
            "custom": {"synthetic": clip.synthetic} | custom_fields,
        }
        if (words := clip.fields.get("words")) is not None:
            items = [[w["word"], w["start"], round(w["end"] - w["start"], 7), None] for w in words]
            supervision["alignment"] = {"word": items}
        recording = {
            "id": clip.id,
            "sources": [{"type": "file", "channels": [0], "source": clip.audio_name}],
            "sampling_rate": SAMPLE_RATE,
            "num_samples": to_samples(clip.duration),
            "duration": clip.duration,
            "channel_ids": [0],
        }
        cut = {"supervisions": [supervision], "recording": recording, "type": "MonoCut"}
        cuts.append(span | cut)
    yield "cuts.jsonl.gz", gzip.compress(encode_jsonl(cuts), mtime=0)
    yield "README.md", export.card.encode()


def format_kaldi_audio_path(audio_name: str) -> str:
    return f"wav/{Path(audio_name).stem}.wav"


def _iter_kaldi_files(export: Export) -> ExportFiles:
    """Yield `export` as a Kaldi data directory. `utt2variant` maps utterance ids to clip ids."""
    tables: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for clip in export.clips:
        speaker = to_safe_filename(clip.speaker or clip.fields.get("source_id", clip.id))
        # Kaldi requires the speaker as a prefix. '#' sorts before any character of a speaker id.
        utterance_id = f"{speaker}#{'_'.join(clip.id.split())}"
        wav_path = format_kaldi_audio_path(clip.audio_name)
        yield wav_path, encode_wav(decode_audio(clip.audio))
        cells: dict[str, Any] = {"wav.scp": wav_path, "utt2spk": speaker, "utt2variant": clip.id}
        cells["utt2synthetic"] = json.dumps(clip.synthetic)
        cells["utt2dur"] = cells["reco2dur"] = clip.duration
        texts = {"text": clip.text} | {key: clip.fields.get(key) for key in _KALDI_TEXT_FIELDS}
        cells |= {key: " ".join(text.split()) for key, text in texts.items() if text is not None}
        for file_name, cell in cells.items():
            tables[file_name][utterance_id] = cell
    ids_by_speaker = defaultdict(list)
    for utterance_id, speaker in sorted(tables["utt2spk"].items()):
        ids_by_speaker[speaker].append(utterance_id)
    tables["spk2utt"] = {speaker: " ".join(ids) for speaker, ids in ids_by_speaker.items()}
    for file_name, cells in tables.items():
        yield file_name, "".join(f"{key} {cell}\n" for key, cell in sorted(cells.items())).encode()
    yield "README.md", export.card.encode()


CLIP_FORMATS = {
    "huggingface": _iter_huggingface_files,
    "lhotse": _iter_lhotse_files,
    "kaldi": _iter_kaldi_files,
}
