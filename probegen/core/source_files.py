"""Importing a user's Python file, together with the sibling modules in its directory.

Siblings are found after installed packages, so a user's directory cannot shadow a library.
"""

import ast
import logging
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from probegen.core.digests import compute_digest, digest_file
from probegen.core.errors import InputError

log = logging.getLogger("probegen")

MODULE_PREFIX = "probegen_extension_"


class _Sibling(NamedTuple):
    path: Path  # of the module's file or the package's directory
    digest: str
    is_deferred: bool  # imported inside a function, so resolved only when that function runs


class _SiblingFinder:
    """The last entry of `sys.meta_path`. Unlike `sys.path`, worker processes do not inherit it."""

    def __init__(self) -> None:
        self.directories: set[str] = set()
        self.dynamic_names: set[str] = set()  # imported without an import statement
        self.siblings: dict[str, _Sibling] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is not None:
            return None
        if sibling := self.siblings.get(name):
            return PathFinder.find_spec(name, [str(sibling.path.parent)])
        matches = sorted(d for d in self.directories if PathFinder.find_spec(name, [d]))
        if len(matches) > 1:
            raise ImportError(f"'{name}' is in both {matches[0]} and {matches[1]}. Rename one.")
        if matches:
            self.dynamic_names.add(name)
        return PathFinder.find_spec(name, matches)


_finder = _SiblingFinder()


def import_file(file: Path) -> ModuleType:
    """Import `file` once per directory and content, including the content of its siblings."""
    file = file.resolve()
    name = MODULE_PREFIX + compute_digest(str(file.parent), digest_source(file))
    if name not in sys.modules:
        _register_siblings(file)
        spec = spec_from_file_location(name, file)
        assert spec and spec.loader
        sys.modules[name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def digest_source(file: Path) -> str:
    """Return a digest of `file` and of the siblings that it imports, directly or indirectly."""
    digests = {name: sibling.digest for name, sibling in _find_siblings(file.resolve()).items()}
    return compute_digest(digest_file(file), digests) if digests else digest_file(file)


def _register_siblings(file: Path) -> None:
    """Bind the names of the siblings of `file`. Raise `InputError` if a deferred one conflicts."""
    siblings = {
        name: sibling
        for name, sibling in _find_siblings(file).items()
        if not _is_shadowed(file, name, sibling)
    }
    for name, sibling in siblings.items():
        previous = _finder.siblings.get(name)
        if previous and previous.is_deferred and previous.path != sibling.path:
            raise InputError(
                f"{sibling.path} and {previous.path} are both imported as '{name}', the second "
                "inside a function. Move that import to the top of its file, or rename one module."
            )
    for name, sibling in siblings.items():
        previous = _finder.siblings.get(name, sibling)
        if (previous.path, previous.digest) != (sibling.path, sibling.digest):
            _unload_module(name)
        is_deferred = sibling.is_deferred or previous.is_deferred
        _finder.siblings[name] = sibling._replace(is_deferred=is_deferred)
    if (directory := str(file.parent)) not in _finder.directories:
        _finder.directories.add(directory)
        for name in _finder.dynamic_names:
            if PathFinder.find_spec(name, [directory]):
                _unload_module(name)  # so that the finder resolves the next import
    if _finder not in sys.meta_path:
        sys.meta_path.append(_finder)
    PathFinder.invalidate_caches()


def _unload_module(name: str) -> None:
    for module_name in [key for key in sys.modules if key.partition(".")[0] == name]:
        del sys.modules[module_name]


def _is_shadowed(file: Path, name: str, sibling: _Sibling) -> bool:
    """Return whether an installed module shadows `sibling`. Any other conflict is an error."""
    specs = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not _finder)
    if (spec := next(filter(None, specs), None)) is None:
        return False
    location = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or "")).resolve()
    if location == sibling.path.resolve():
        return False
    libraries = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    is_installed = any(location.is_relative_to(Path(library).resolve()) for library in libraries)
    if not (is_installed or spec.origin in ("built-in", "frozen")):
        raise InputError(
            f"{file} imports '{name}', which resolves to {location} and not to {sibling.path}. "
            f"Rename one module, or remove {location.parent} from sys.path."
        )
    log.warning(f"{file} imports the installed module '{name}', not {sibling.path}.")
    return True


def _find_siblings(file: Path) -> dict[str, _Sibling]:
    """Return the top-level modules and packages beside `file` that import statements reach."""
    siblings: dict[str, _Sibling] = {}
    pending = [(file, False)]
    while pending:
        source, is_source_deferred = pending.pop()
        for name, is_in_function in _parse_imports(source, digest_file(source)):
            is_deferred = is_source_deferred or is_in_function
            if name in siblings and (siblings[name].is_deferred or not is_deferred):
                continue
            module = file.with_name(f"{name}.py")
            path = module if module.is_file() else file.with_name(name)
            sources = [path] if path == module else sorted(path.rglob("*.py"))
            sources = [other for other in sources if other.is_file() and other != file]
            if sources:
                content_digest = compute_digest([digest_file(other) for other in sources])
                siblings[name] = _Sibling(path, content_digest, is_deferred)
                pending += [(other, is_deferred) for other in sources]
    return siblings


@lru_cache(maxsize=4096)
def _parse_imports(file: Path, _content_digest: str) -> set[tuple[str, bool]]:
    """Return each top-level name that `file` imports, and whether it does so in a function."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # `import_file` reports the error
        return set()
    functions = (n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef))
    deferred = {name for function in functions for name in _list_imported_names(function)}
    return {(name, name in deferred) for name in _list_imported_names(tree)}


def _list_imported_names(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
