"""Names and messages omit a command's arguments, and an API key is sent to only one host."""

import json
import shlex
import sys

import pytest
from mock_endpoint import generate_tones, serve_endpoint, write_tone_corpus
from support import TESTS_DIRECTORY, run_cli

import probegen
from probegen import InputError
from probegen.recognizers.api_keys import validate_api_keys
from probegen.recognizers.model import Model, parse_model

COMMAND_SPEC = "command:" + shlex.join(
    [sys.executable, str(TESTS_DIRECTORY / "scripted.py"), "SECRET"]
)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python serve.py --token SECRET", "python-serve"),
        ("python serve.py SECRET.py", "python-serve"),
        ("/opt/asr/decode SECRET", "decode"),
        ("decode --token SECRET.py", "decode"),
        ("env TOKEN=SECRET.py uv run serve.py", "env-serve"),
    ],
)
def test_default_name_omits_arguments(command, expected):
    assert Model(model=f"command:{command}").label == expected


@pytest.mark.parametrize(
    ("models", "allow_code", "message"),
    [
        (["command:decode --token SECRET"], False, "--allow-code"),
        (["command:decode SECRET", "command:decode SECRET2"], True, "both be named"),
        (["command:no-such-program --token SECRET"], True, "Cannot start"),
        (["command:TOKEN=SECRET decode"], True, "variable assignment"),
        (["command:'decode --token SECRET'"], True, "no quotes"),
        ([f"command:'{sys.executable} serve.py SECRET'"], True, "no quotes"),
    ],
)
def test_errors_omit_arguments(tmp_path, models, allow_code, message):
    recipe = {"corpus": write_tone_corpus(tmp_path, 1), "models": models}
    with pytest.raises(InputError, match=message) as error:
        probegen.run(recipe, tmp_path / "out", allow_code=allow_code)
    assert "SECRET" not in str(error.value)


def test_invalid_inline_settings_are_not_quoted():
    with pytest.raises(InputError, match="Invalid YAML") as error:
        parse_model('{model: "command:decode --token SECRET}')
    assert "SECRET" not in str(error.value)


def test_stored_default_name_persists_until_recipe_is_rerun(tmp_path, monkeypatch):
    recipe = {"corpus": write_tone_corpus(tmp_path, 2), "models": [COMMAND_SPEC]}
    directory, options = tmp_path / "out", {"allow_code": True, "report": False}
    with monkeypatch.context() as patch:
        patch.setattr("probegen.recognizers.model.get_command_name", lambda _: "old-name")
        probegen.run(recipe, directory, **options)
    for _ in range(2):
        assert list(probegen.transcribe(directory, allow_code=True)) == ["old-name"]
    assert list(json.loads((directory / "run.json").read_text())["models"]) == ["old-name"]
    scores = probegen.run(recipe, directory, **options)
    assert [row.model for row in scores.models] == [Model(model=COMMAND_SPEC).label]
    assert list(directory.glob("previous/*/predictions/old-name.jsonl"))


@pytest.fixture
def servers(monkeypatch):
    """Yield two loopback servers with different host names."""
    monkeypatch.setenv("PROBEGEN_API_KEY", "first-key")
    with serve_endpoint() as first, serve_endpoint() as second:
        second.spec = f"endpoint:second@http://localhost:{second.server_port}/v1"
        yield first, second


@pytest.mark.parametrize("role", ["models", "donor_recognizer", "voices", "panel"])
def test_key_shared_by_two_hosts_is_rejected_before_any_request(servers, tmp_path, role):
    first, second = servers
    settings = {
        "models": [first.spec, second.spec],
        "donor_recognizer": second.spec,
        "voices": {"gate": second.spec},
        "panel": [first.spec, second.spec],
    }
    recipe = {"corpus": write_tone_corpus(tmp_path, 1), "models": [first.spec]}
    recipe[role] = settings[role]
    with pytest.raises(InputError, match=r"would be sent to both .* api_key_variable"):
        probegen.run(recipe, tmp_path / "out", allow_hosts=["127.0.0.1", "localhost"])
    assert first.requests == second.requests == []


def test_cli_key_variable_selects_key_per_host(servers, tmp_path, monkeypatch):
    first, second = servers
    arguments = ["transcribe", generate_tones(tmp_path, 1), "--model", first.spec, "--model"]
    assert run_cli(*arguments, second.spec).returncode == 2
    monkeypatch.setenv("PROBEGEN_API_KEY_2", "second-key")
    result = run_cli(
        *arguments, f'{{model: "{second.spec}", api_key_variable: PROBEGEN_API_KEY_2}}'
    )
    assert result.returncode == 0, result.stderr
    assert [request.authorization for request in first.requests] == ["Bearer first-key"]
    assert [request.authorization for request in second.requests] == ["Bearer second-key"]


def test_open_recognizers_cannot_share_key_across_hosts(servers):
    first, second = servers
    with probegen.recognizer(first.spec), pytest.raises(InputError, match="would be sent to both"):
        probegen.recognizer(second.spec)
    probegen.recognizer(second.spec).close()


def test_key_over_plain_http_is_rejected(monkeypatch):
    model = Model(model="endpoint:m@http://asr.invalid/v1")
    monkeypatch.setenv("PROBEGEN_API_KEY", "key")
    with pytest.raises(InputError, match="unencrypted"):
        validate_api_keys([model])
    monkeypatch.delenv("PROBEGEN_API_KEY")
    validate_api_keys([model, Model(model="endpoint:m@http://other.invalid/v1")])


@pytest.mark.parametrize(
    ("variable", "message"),
    [("HF_TOKEN", "must name"), ("PROBEGEN_CACHE", "must name"), ("PROBEGEN_API_KEY_X", "not set")],
)
def test_invalid_key_variable_is_rejected(servers, variable, message):
    with pytest.raises(InputError, match=message):
        probegen.recognizer(servers[0].spec, api_key_variable=variable)


def test_permission_error_names_key_variable(servers, tmp_path):
    model = {"model": servers[0].spec, "api_key_variable": "PROBEGEN_API_KEY_X"}
    with pytest.raises(InputError, match=r"PROBEGEN_API_KEY_X if it is set, to 127\.0\.0\.1"):
        probegen.run({"corpus": write_tone_corpus(tmp_path, 1), "models": [model]}, tmp_path / "o")
