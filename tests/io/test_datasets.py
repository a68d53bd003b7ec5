"""Tests that read local and mock-hub datasets through the real `datasets` library."""

import io
import json
import multiprocessing
import os
import shutil
import sys
import tarfile
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
from mock_hub import MockHub

from probegen import InputError
from probegen.core.errors import Skip, WorkError
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.corpora.datasets import _deserialize_row, _serialize_row

pytestmark = pytest.mark.skipif(not find_spec("datasets"), reason="requires the extra `data`")

TEXTS = ["good morning", "thank you", "see you soon"]
LAYOUTS = ["audiofolder", "zip", "webdataset", "parquet"]


def encode_test_wav(text):
    """Return a WAV file with 1,000 samples per character, so that its length identifies `text`."""
    buffer = io.BytesIO()
    soundfile.write(buffer, np.sin(np.arange(1000 * len(text))) / 4, 16000, format="WAV")
    return buffer.getvalue()


def write_dataset(root, layout, texts=TEXTS):
    shutil.rmtree(root, ignore_errors=True)
    (root / "test").mkdir(parents=True)
    clips = [(f"c{number}", text, f"s{number % 2}") for number, text in enumerate(texts)]
    if layout == "parquet":
        rows = [
            {
                "audio": {"path": f"{name}.wav", "bytes": encode_test_wav(text)},
                "text": text,
                "speaker": speaker,
            }
            for name, text, speaker in clips
        ]
        features = {"audio": {"_type": "Audio"}}
        features |= {name: {"_type": "Value", "dtype": "string"} for name in ("text", "speaker")}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        table = pyarrow.Table.from_pylist(rows, metadata=metadata)
        pyarrow.parquet.write_table(table, root / "test/0.parquet")
    elif layout == "webdataset":
        with tarfile.open(root / "test/0.tar", "w") as archive:
            for name, text, speaker in clips:
                fields = json.dumps({"speaker": speaker, "audio_filepath": "elsewhere.wav"})
                parts = {
                    "flac": encode_test_wav(text),
                    "txt": f"{text}\n".encode(),
                    "json": fields.encode(),
                }
                for suffix, data in parts.items():
                    member = tarfile.TarInfo(f"{name}.{suffix}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))
    else:
        for name, text, _ in clips:
            (root / f"test/{name}.wav").write_bytes(encode_test_wav(text))
        lines = [f"{name}.wav,{text},{speaker}\n" for name, text, speaker in clips]
        (root / "test/metadata.csv").write_text("".join(["file_name,text,speaker\n", *lines]))
        if layout == "zip":
            shutil.make_archive(root / "test", "zip", root / "test")
            shutil.rmtree(root / "test")
    return root


def get_expected_clips(texts=TEXTS):
    return [(f"c{n}", text, f"s{n % 2}", 1000 * len(text)) for n, text in enumerate(texts)]


def _initialize_worker(environment):
    os.environ.update(environment)
    sys.modules["torchcodec"] = None  # as if it were not installed


def _count_samples(entry):
    try:
        return len(entry.read_samples())
    except Skip as skip:
        return str(skip)


def _read_clips(cache, settings):
    entries = Corpus(**settings).read_entries(Cache(cache))
    return [(entry.id, entry.text, entry.speaker, _count_samples(entry)) for entry in entries]


def _resolve_commit(cache, settings):
    return Corpus(**settings).pin_revision(Cache(cache)).revision


@pytest.fixture(scope="module")
def hub():
    with MockHub() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def executor(hub, tmp_path_factory):
    """Yield a process pool for `hub`, since the libraries read HF_ENDPOINT at import time."""
    environment = {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(tmp_path_factory.mktemp("hf")),
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "HF_HUB_OFFLINE": "0",
        "USE_TORCH": "0",
    }
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, _initialize_worker, [environment]) as pool:
        yield pool


@pytest.fixture
def read_dataset(executor, hub, tmp_path):
    hub.is_down = False

    def read_in_worker(dataset, function=_read_clips, **settings):
        settings["dataset"] = str(dataset)
        return executor.submit(function, tmp_path / "cache", settings).result()

    return read_in_worker


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_local_dataset_loads_without_torchcodec_and_reflects_changes(
    read_dataset, tmp_path, layout, streaming
):
    for texts in (TEXTS, TEXTS[::-1]):
        root = write_dataset(tmp_path / "set", layout, texts)
        for path in root.rglob("*"):
            os.utime(path, (1e9, 1e9))  # simulates a copy that preserves timestamps
        assert read_dataset(root, streaming=streaming) == get_expected_clips(texts)


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_hub_dataset_is_cached_and_readable_offline(read_dataset, hub, tmp_path, layout, streaming):
    name = f"lab/{layout}-{streaming}"
    commit = hub.publish(name, write_dataset(tmp_path / "set", layout))
    assert read_dataset(name, revision=commit, streaming=streaming) == get_expected_clips()
    hub.requests.clear()
    assert read_dataset(name, revision=commit, where={"speaker": "s1"}) == get_expected_clips()[1:2]
    assert hub.requests == []
    assert read_dataset(name) == get_expected_clips()
    assert hub.requests == [f"/api/datasets/{name}"]
    hub.is_down = True
    assert sorted(read_dataset(name, sample=3)) == get_expected_clips()
    assert read_dataset(name, _resolve_commit) == commit


def test_partial_cache_is_completed_from_hub(read_dataset, hub, tmp_path):
    commit = hub.publish("lab/limited", write_dataset(tmp_path / "set", "audiofolder"))
    hub.requests.clear()
    assert read_dataset("lab/limited", revision=commit, limit=2) == get_expected_clips()[:2]
    assert not any(path.endswith("c2.wav") for path in hub.requests)
    assert read_dataset("lab/limited", revision=commit) == get_expected_clips()
    assert any(path.endswith("c2.wav") for path in hub.requests)

    next(path for path in Path(tmp_path, "cache/blobs").rglob("*") if path.is_file()).unlink()
    assert read_dataset("lab/limited", revision=commit) == get_expected_clips()


def test_revision_resolves_to_commit_or_raises_error(read_dataset, hub, tmp_path):
    root = write_dataset(tmp_path / "set", "parquet")
    first_commit = hub.publish("lab/versioned", root, "v1")
    hub.publish("lab/versioned", root)
    assert read_dataset("lab/versioned", revision="main") == get_expected_clips()
    second_commit = hub.publish("lab/versioned", write_dataset(root, "parquet", TEXTS[::-1]))
    assert read_dataset("lab/versioned") == get_expected_clips(TEXTS[::-1])
    assert read_dataset("lab/versioned", revision="v1") == get_expected_clips()
    commits = [
        read_dataset("lab/versioned", _resolve_commit, revision=name) for name in ("v1", None)
    ]
    assert commits == [first_commit, second_commit]

    with pytest.raises(InputError, match="no revision 'v2'"):
        read_dataset("lab/versioned", revision="v2")
    with pytest.raises(InputError, match=r"Bad split: tset.*test"):
        read_dataset("lab/versioned", split="tset")
    with pytest.raises(InputError, match="Check the name"):
        read_dataset("lab/absent")
    with pytest.raises(InputError, match="is a directory"):
        read_dataset(root, revision="v1")
    hub.is_down = True
    with pytest.raises(WorkError, match="Cannot reach"):
        read_dataset("lab/never-read")


def test_missing_audio_file_skips_only_its_clip(read_dataset, hub, tmp_path):
    root = write_dataset(tmp_path / "set", "audiofolder")
    (root / "test/c1.wav").unlink()
    commit = hub.publish("lab/incomplete", root)
    for clips in (read_dataset(root), read_dataset("lab/incomplete", revision=commit)):
        assert [clip[-1] for clip in clips] == [12000, "the audio file is missing: c1.wav", 12000]


def test_row_serialization_preserves_nested_columns():
    row = {"audio": {"path": "a.wav", "bytes": b"RIFF"}, "tags": ["x"], "speaker": {"age": 30}}
    assert _deserialize_row(json.loads(json.dumps(_serialize_row(row, Cache()))), Cache()) == row
