"""The default recipe (the standard battery), which `run` builds from a corpus and models."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from probegen.core.errors import InputError, format_names
from probegen.core.transcript import REFERENCE_ERROR
from probegen.core.validation import validate_arguments
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.corpora.marked_sets import find_mark_metadata, read_mark_metadata
from probegen.io.keys import KeyPaths, to_key_paths
from probegen.pipeline.corpus_inspection import inspect_corpus
from probegen.pipeline.recipe.loading import RecipeSource, is_recipe_file, load_recipe
from probegen.pipeline.recipe.recipe import Recipe
from probegen.probes import Marks, Spelling
from probegen.recognizers.base import LIKELIHOOD
from probegen.recognizers.model import Model, ModelSource, parse_models
from probegen.recognizers.providers import open_recognizer
from probegen.scoring.model_clustering import MIN_FAMILIES

_CORPUS_SUFFIXES = (".jsonl", ".csv", ".tsv", ".parquet", ".xlsx", ".gz")
_YAML_HEADER = "# The standard battery. To change it, copy this file and run the copy.\n"


class DefaultRecipe(NamedTuple):
    recipe: Recipe
    yaml_text: str
    notes: list[str]


def build_default_recipe(
    source: RecipeSource,
    models: ModelSource | Sequence[ModelSource] | None,
    language: str | None,
    control: Path | str | None,
    held_out: Path | str | None,
    key: KeyPaths | None,
) -> DefaultRecipe | None:
    """Return the default recipe for the corpus `source`, or None if `source` is a recipe."""
    if not isinstance(source, str | os.PathLike) or is_recipe_file(source):
        if models or language or control or held_out or key:
            raise InputError(
                "--model, --language, --control, --held-out and --key require a corpus, but the "
                "input is a recipe. Set these values in the recipe."
            )
        return None
    path = Path(source)
    if not models:
        if path.is_dir() or path.suffix.lower() in _CORPUS_SUFFIXES:
            raise InputError(
                f"{path} is not a recipe. To use it as a corpus, specify the models to test: "
                "--model openai/whisper-tiny"
            )
        return None
    parsed_models = list(dict.fromkeys(parse_models(models)))
    if mark_metadata_path := find_mark_metadata(path):
        language = language or read_mark_metadata(mark_metadata_path)["language"]
    summary = inspect_corpus(path, validate_arguments(Corpus, path).read_entries(Cache()), language)
    data: dict[str, Any] = {
        "corpus": {"path": os.path.abspath(path), "language": summary.language},
        "controls": {
            name: {"path": os.path.abspath(control_path), "held_out": name == "held-out"}
            for name, control_path in (("control", control), ("held-out", held_out))
            if control_path
        },
        "probes": list(filter(None, [summary.masked_probe, Spelling.name])),
        "all_clips": True,
        "conditions": {"masked": ["silence"]} if summary.masked_probe else {},
    }
    notes = [summary.probe_reason]
    if len(parsed_models) >= MIN_FAMILIES:
        data["probes"].append(REFERENCE_ERROR)
    else:
        notes.append("Reference errors are left out: they take three models or more.")
    if key:
        data["probes"].append({Marks.name: {"key": list(map(os.path.abspath, to_key_paths(key)))}})
        text_only_labels = [model.label for model in parsed_models if not _has_likelihoods(model)]
        data["likelihood"] = not text_only_labels
        if names := format_names(text_only_labels):
            notes.append(
                f"Marks are tested on the text alone, since {names} cannot give likelihoods."
            )
    elif mark_metadata_path:
        notes.append("This is a marked set. To test its marks too, add --key.")
    return compile_recipe(data, parsed_models, _YAML_HEADER, notes)


def compile_recipe(
    data: dict[str, Any], models: Sequence[Model], yaml_header: str, notes: list[str]
) -> DefaultRecipe:
    """Return the recipe with the non-empty keys of `data` and with `models`, and its YAML text."""
    data = {name: value for name, value in data.items() if value} | {"models": list(models)}
    serialized = {name: _serialize_value(value) for name, value in data.items()}
    text = yaml.safe_dump(serialized, sort_keys=False, allow_unicode=True, default_flow_style=None)
    return DefaultRecipe(load_recipe(data), yaml_header + text, notes)


def _has_likelihoods(model: Model) -> bool:
    return LIKELIHOOD in open_recognizer(model, Cache()).get_capabilities()


def _serialize_value(value: object) -> object:
    """Return `value` as JSON data. A model has its non-default settings, or only its spec."""
    if isinstance(value, Model):
        settings = value.model_dump(mode="json", exclude_defaults=True)
        return settings if len(settings) > 1 else value.model
    if isinstance(value, dict):
        return {key: _serialize_value(item) for key, item in value.items()}
    return list(map(_serialize_value, value)) if isinstance(value, list) else value
