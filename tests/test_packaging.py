"""The package metadata, and the installation commands that users are shown."""

import re
import tomllib

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from support import TESTS_DIRECTORY

ROOT = TESTS_DIRECTORY.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIREMENTS = [
    Requirement(line)
    for lines in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values())
    for line in lines
]


def test_python_version_file_matches_requires_python():
    version = (ROOT / ".python-version").read_text().strip()
    assert list(SpecifierSet(PROJECT["requires-python"]).filter(["3.13", version, "3.15"])) == [
        "3.14"
    ]


def test_requirements_have_no_upper_bound():
    """A broken release may be excluded, since every later one still installs."""
    assert {spec.operator for item in REQUIREMENTS for spec in item.specifier} <= {">=", "!="}


def test_install_commands_exclude_unrelated_pypi_package():
    assert "probegen" not in {item.name for item in REQUIREMENTS}
    paths = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("probegen/**/*.py")]
    install_pattern = re.compile(
        r"""(pip install|uv add|uvx|pipx \w+)( -\S+)* ["']?probegen\b(?!\S* @)"""
    )
    assert install_pattern.search('pip install -U "probegen[voice]"')
    assert [path.name for path in paths if install_pattern.search(path.read_text())] == []


def test_nemo_extra_excludes_speechlm2():
    (nemo,) = (item for item in REQUIREMENTS if item.name == "nemo_toolkit")
    assert nemo.extras == {"asr"}
