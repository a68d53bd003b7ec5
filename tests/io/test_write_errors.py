"""The error message of a failed write names the path and a remedy."""

import errno
import os
import shutil
import subprocess
import sys

import pytest
from support import COMMAND, TESTS_DIRECTORY, run_cli

import probegen
from probegen.cli.os_errors import convert_os_error


@pytest.fixture
def scored_directory(tmp_path):
    directory = shutil.copytree(TESTS_DIRECTORY / "stored/format-1", tmp_path / "set")
    probegen.score(directory, report=False)
    return directory


@pytest.mark.parametrize("to", ["markdown", "no-audio"])
def test_export_rejects_existing_file_as_destination(scored_directory, tmp_path, to):
    (path := tmp_path / "notes.txt").write_text("user data")
    result = run_cli("export", scored_directory, "--to", to, "--out", path)
    assert result.returncode == 2
    assert str(path) in result.stderr
    assert "Errno" not in result.stderr
    assert "resume" not in result.stderr
    assert path.read_text() == "user data"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no ulimit")
@pytest.mark.parametrize(("to", "name"), [("markdown", "out/ranking.md"), ("no-audio", "out")])
def test_file_size_error_names_destination(scored_directory, tmp_path, to, name):
    arguments = [*COMMAND, "export", scored_directory, "--to", to, "--out", tmp_path / "out"]
    limited_command = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *arguments]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    result = subprocess.run(
        limited_command, capture_output=True, text=True, env=environment, check=False
    )
    assert result.returncode == 1
    assert f"Error: {tmp_path / name}: File too large. Raise the" in result.stderr


@pytest.mark.parametrize(
    ("error_number", "exit_code", "remedy"),
    [(errno.ENOSPC, 1, "Free some space"), (errno.EACCES, 2, "Change the permissions")],
)
def test_os_error_maps_to_remedy_and_exit_code(error_number, exit_code, remedy):
    error = convert_os_error(OSError(error_number, os.strerror(error_number), "out/models.csv"))
    assert error.exit_code == exit_code
    assert str(error).startswith(f"out/models.csv: {os.strerror(error_number)}. {remedy}")
