"""Loading a recipe from YAML or a mapping, with size limits and errors that name the line."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from probegen.core.errors import InputError
from probegen.core.validation import KeyPath, RecipeError
from probegen.io.corpora.in_memory import store_table
from probegen.io.tables import open_lines
from probegen.pipeline.recipe.recipe import Recipe

RecipeSource = Path | str | Mapping[str, Any] | Recipe

MAX_RECIPE_BYTES = 1_000_000
MAX_NODES = 100_000  # with aliases expanded
MAX_DEPTH = 30


class _Loader(yaml.SafeLoader):
    """A loader whose only booleans are `true` and `false`, since `no` is a word and a language."""


def _construct_boolean(loader: yaml.SafeLoader, node: yaml.ScalarNode) -> bool | str:
    return {"true": True, "false": False}.get(node.value.lower(), str(node.value))


_Loader.add_constructor("tag:yaml.org,2002:bool", _construct_boolean)


def is_recipe_file(path: Path | str) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


def load_recipe(source: RecipeSource, *, allow_code: bool = False) -> Recipe:
    """Load the recipe `source`. Paths in a mapping are relative to the working directory."""
    if isinstance(source, Recipe):
        return source
    if isinstance(source, Mapping):
        try:
            return Recipe(_store_tables(source), Path.cwd(), allow_code)
        except RecipeError as error:
            raise InputError(f"In the recipe{_format_key_path(error.location)}: {error}") from None
    path = Path(source)
    root, data = _parse_yaml(path)
    try:
        return Recipe(data, path.absolute().parent, allow_code)
    except RecipeError as error:
        line, key_path = _find_line_number(root, error.location), _format_key_path(error.location)
        raise InputError(f"{path}, line {line}{key_path}: {error}") from None


def _store_tables(recipe: Mapping[str, Any]) -> dict[str, Any]:
    """Return `recipe` with a manifest path in place of each in-memory corpus, control or pool."""
    data = dict(recipe)
    if "corpus" in data:
        data["corpus"] = store_table(data["corpus"])
    for key in ("controls", "pools"):
        if isinstance(data.get(key), Mapping):
            data[key] = {name: store_table(corpus) for name, corpus in data[key].items()}
    return data


def _parse_yaml(path: Path) -> tuple[yaml.Node, Any]:
    """Return the root node of the file at `path`, which has line numbers, and the parsed data."""
    if path.is_file() and path.stat().st_size > MAX_RECIPE_BYTES:
        raise InputError(f"{path} exceeds the limit of {MAX_RECIPE_BYTES:,} bytes for a recipe.")
    with open_lines(path) as lines:
        text = "".join(lines)
    try:
        _validate_event_stream(path, text)
        loader = _Loader(text)
        if not isinstance(root := loader.get_single_node(), yaml.MappingNode):
            raise InputError(f"{path} is not a recipe: expected a mapping with `corpus: PATH`.")
        _validate_node_tree(path, root)
        return root, loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        hint += " Replace the no-break space (U+00A0) in the file." if "\u00a0" in text else ""
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}.{hint}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None


def _validate_event_stream(path: Path, text: str) -> None:
    """Check the limits on `text` with the fast C parser, before the slow parser builds a tree."""
    node_count = depth = 0
    with suppress(yaml.YAMLError):  # the Python parser has better error messages
        for event in yaml.parse(text, Loader=yaml.CSafeLoader):
            node_count += isinstance(event, yaml.NodeEvent)
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            _validate_limits(path, node_count, depth - 1)


def _validate_limits(path: Path, node_count: int, depth: int) -> None:
    if node_count > MAX_NODES or depth > MAX_DEPTH:
        limits = f"{MAX_NODES:,} values or {MAX_DEPTH} levels"
        raise InputError(f"{path} exceeds the limit of {limits}, with its aliases expanded.")


def _validate_node_tree(path: Path, root: yaml.Node) -> None:
    """Check the limits on `root` with aliases expanded, and reject duplicate keys."""
    stack, node_count = [(root, 0)], 0
    while stack:
        node, depth = stack.pop()
        node_count += 1
        _validate_limits(path, node_count, depth)
        if isinstance(node, yaml.SequenceNode):
            stack += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            names = set()
            for key, value in node.value:
                if (name := id(key) if isinstance(key.value, list) else key.value) in names:
                    line = key.start_mark.line + 1
                    raise InputError(f"{path}, line {line}: the key '{name}' is repeated.")
                names.add(name)
                stack += [(key, depth + 1), (value, depth + 1)]


def _find_line_number(node: yaml.Node, location: KeyPath) -> int:
    """Return the line of the deepest node below `node` that matches `location`."""
    line = node.start_mark.line
    for part in location:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == str(part):
                    node, line = value, key.start_mark.line
                    break
        elif isinstance(node, yaml.SequenceNode) and part in range(len(node.value)):
            node = node.value[part]
            line = node.start_mark.line
    return int(line) + 1


def _format_key_path(location: KeyPath) -> str:
    names = [part for part in location if isinstance(part, str)]
    return f" ({'.'.join(names)})" if len(names) > 1 else ""
