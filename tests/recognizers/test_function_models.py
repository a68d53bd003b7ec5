"""Python callables as models. Two callables never share cached answers."""

import subprocess
import sys
from functools import partial

import pytest
from support import read_jsonl

import probegen
from probegen.recognizers.model import parse_model

SCRIPT = """
import probegen
print("the script ran")
def model(audio, language):
    return {text!r}
probegen.transcribe({directory!r}, {models})
"""


@pytest.fixture
def probe_set(speech, tmp_path, empty_cache):
    corpus = {"path": str(speech / "manifest.jsonl"), "limit": 2}
    return probegen.generate({"corpus": corpus}, tmp_path / "out").directory


def read_distinct_texts(path):
    return {row["pred_text"] for row in read_jsonl(path)}


def test_main_module_function_is_identified_by_source(probe_set, tmp_path):
    with_revision = "{'model': model, 'revision': '1'}"
    for text, models, is_file in (
        ("a", "model", True),
        ("b", with_revision, False),
        ("c", with_revision, False),
    ):
        code = SCRIPT.format(text=text, directory=str(probe_set), models=models)
        (tmp_path / "script.py").write_text(code)
        arguments = [tmp_path / "script.py"] if is_file else ["-c", code]
        stdout = subprocess.check_output([sys.executable, *arguments], text=True)
        assert stdout.count("the script ran") == 1
        assert read_distinct_texts(probe_set / "predictions/model.jsonl") == {text}


class Network:
    def __init__(self, weights):
        self.weights, self.calls = weights, []

    def __call__(self, audio, language):
        self.calls.append(language)
        return self.weights[0]

    def transcribe(self, audio, language):
        return self(audio, language)


@pytest.mark.parametrize(
    "wrap_network",
    [
        lambda network: network,
        lambda network: network.transcribe,
        lambda network: lambda audio, language: network(audio, language).strip(),
        lambda network: partial(Network.transcribe, network),
    ],
    ids=["object", "method", "closure", "partial"],
)
def test_callables_with_equal_name_and_revision_do_not_share_outputs(
    probe_set, wrap_network, caplog
):
    for text in ("one", "two"):
        network = Network([text])
        model = {"model": wrap_network(network), "name": "mine", "revision": "1"}
        for _ in range(2):
            assert read_distinct_texts(probegen.transcribe(probe_set, model)["mine"]) == {text}
        assert len(network.calls) == 2
    (archived_path,) = probe_set.glob("previous/*/predictions/mine.jsonl")
    assert read_distinct_texts(archived_path) == {"one"}
    assert "predictions/mine.jsonl" in caplog.text
    assert probegen.score(probe_set, report=False).metrics


def test_callables_with_equal_name_are_rejected_in_one_call(probe_set):
    with pytest.raises(probegen.InputError, match="both be named"):
        probegen.transcribe(probe_set, [Network(["one"]), Network(["two"])])


def test_bound_method_spec_depends_on_instance_and_function():
    def build_method(text):
        return lambda self, audio, language: text

    class Decoder:
        decode_greedy, decode_beam = build_method("greedy"), build_method("beam")

    first, second = Decoder(), Decoder()
    methods = [first.decode_greedy, first.decode_beam, second.decode_greedy]
    specs = [parse_model(method).model for method in methods]
    assert len(set(specs)) == 3
    assert parse_model(first.decode_greedy).model == specs[0]
