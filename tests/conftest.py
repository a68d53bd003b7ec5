import os
from pathlib import Path

import pytest
import yaml
from hypothesis import settings
from support import TESTS_DIRECTORY

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("longest") is None)


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROBEGEN_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PROBEGEN_JOBS", "1")
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PROBEGEN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("PROBEGEN_TEST_DATA"):
        pytest.skip("PROBEGEN_TEST_DATA is not set: expected the directory of test recordings.")
    return Path(os.environ["PROBEGEN_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def speech(tmp_path_factory, session_cache):
    """Return the directory of a corpus synthesized with Piper.

    The directory contains manifest.jsonl, conversation.jsonl and corrected.jsonl.
    """
    from probegen.tools.calibration.files import build_corpus_files
    from probegen.tools.calibration.synthetic_corpus import synthesize_clips

    directory, corpora = tmp_path_factory.mktemp("speech"), {}
    sentences = yaml.safe_load((TESTS_DIRECTORY / "cases/sentences.yaml").read_text())
    for section, manifest in (("corpus", "manifest"), ("conversation", "conversation")):
        speaker_names, texts = zip(*sentences[section], strict=True)
        lines = [
            {"voice": sentences["speakers"][name], "says": [text]}
            for name, text in zip(speaker_names, texts, strict=True)
        ]
        clips = zip(synthesize_clips(section, lines), speaker_names, strict=True)
        corpora[manifest] = [clip._replace(speaker=name) for clip, name in clips]
    for name, content in build_corpus_files(corpora).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory / "corpus"


@pytest.fixture
def recipe(speech):
    return {
        "corpus": str(speech / "manifest.jsonl"),
        "corrected": str(speech / "corrected.jsonl"),
        "probes": ["masked-number"],
        "pools": {"chat": str(speech / "conversation.jsonl")},
        "conditions": {
            "masked": ["silence"],
            "cropped": ["silence", {"crop": {"margin": 0.8}}],
            "with-chat": ["silence", {"append": {"pool": "chat", "seconds": 4}}],
        },
    }
