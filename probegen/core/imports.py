"""Imports of third-party modules that a plain `import` cannot load, or loads too slowly."""

import sys
import warnings
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType


def get_package_directory(package: str) -> Path:
    """Return the directory of the installed top-level `package`, without importing it."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module named {package!r}", name=package)
    return Path(spec.origin).parent


def import_with_pkg_resources(name: str) -> ModuleType:
    """Import the module `name`, which reads its version from the removed `pkg_resources`.

    This applies to pyworld, and to webrtcvad, which Resemblyzer imports.
    """
    stub_module = ModuleType("pkg_resources")
    vars(stub_module).update(get_distribution=metadata.distribution)
    sys.modules.setdefault("pkg_resources", stub_module)
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return import_module(name)
    finally:
        if sys.modules["pkg_resources"] is stub_module:
            del sys.modules["pkg_resources"]
