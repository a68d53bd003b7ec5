"""`init` and `schema`: generate a recipe template, and the JSON Schema of recipes."""

import json
import logging
import os
from pathlib import Path
from typing import Any

from probegen.core.errors import InputError, format_count
from probegen.core.extensions import PYTHON_FILE_PREFIX, Registry
from probegen.core.validation import validate_arguments
from probegen.edits import EDITS
from probegen.io.atomic import write_bytes
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.languages import ENGLISH, get_language_name
from probegen.pipeline.corpus_inspection import inspect_corpus
from probegen.pipeline.recipe.conditions import ConditionScope
from probegen.pipeline.recipe.schema import RecipeSettings
from probegen.probes import PROBES

log = logging.getLogger("probegen")

_NO_SPEAKERS = "with no speakers (add a `speaker` column for more accurate intervals)"
_HEADER_TEMPLATE = """\
# {clips}, {speakers}. Paths are relative to this file.
# See what a run would do with: probegen run {name} --dry-run
corpus: {{path: {path}, language: {language}}}    # for a quick trial, add `sample: 50`
seed: 0
"""
_MASKED_TEMPLATE = """
# {reason}
probes: [{probe}]
# To find reference errors too, add the probe reference-error and models of three families.

# Donor audio and fresh speakers: any corpus, or a directory of audio files.
# pools:
#   conversation: path/to/meetings/

conditions:    # a name and its edits, applied in order; `original` always exists
  masked: [silence]
  cropped: [silence, {{crop: {{margin: 1.0}}}}]
  # with-chat: [silence, {{append: {{pool: conversation, seconds: 8}}}}]
  # same-voice: [{{revoice: {{speaker: same}}}}, silence]

# Small models, for a first run. Put the ones that you want to test here.
models: [openai/whisper-tiny, {model}]

hypotheses:
  - {{name: context helps recovery, metric: masked_recovery, expect: masked > cropped}}
"""
_UNMASKED_TEMPLATE = """
# With no probes, every clip is used, and the error rates and shifts are scored.
# The default aligner cannot pronounce this language. To silence words, name a CTC model of it,
# and add a probe and `silence`:
# aligner: {engine: ctc, model: NAME}
# probes: [masked-word]

conditions:    # a name and its edits, applied in order; `original` always exists
  noisy: [{noise: {snr: 10}}]

# A small model, for a first run. Put the ones that you want to test here.
models: [openai/whisper-base]
"""


def init(
    corpus: Path | str, out: Path | str = "recipe.yaml", *, language: str | None = None
) -> Path:
    """Write a commented recipe for a corpus.

    Args:
        corpus: A manifest or a directory.
        out: The recipe file, or an existing directory for `recipe.yaml`.
        language: A language code. By default it is detected.

    Returns:
        The path of the recipe.

    Raises:
        InputError: The recipe already exists, or the corpus or its language cannot be read.
    """
    path = Path(out) / "recipe.yaml" if Path(out).is_dir() else Path(out)
    if os.path.lexists(path):
        raise InputError(f"{path} already exists. Choose another --out.")
    entries = validate_arguments(Corpus, corpus).read_entries(Cache())
    inspection = inspect_corpus(corpus, entries, language)
    speaker_count = len({entry.speaker for entry in entries} - {None})
    is_absolute = Path(corpus).is_absolute()
    corpus_path = os.path.abspath(corpus) if is_absolute else os.path.relpath(corpus, path.parent)
    recipe = _HEADER_TEMPLATE.format(
        clips=format_count(len(entries), "clip"),
        speakers=format_count(speaker_count, "speaker") if speaker_count else _NO_SPEAKERS,
        name=json.dumps(path.name, ensure_ascii=False),
        path=json.dumps(Path(corpus_path).as_posix(), ensure_ascii=False),
        language=inspection.language,
    )
    if probe := inspection.masked_probe:
        is_english = inspection.language == ENGLISH
        model = "facebook/wav2vec2-base-960h" if is_english else "openai/whisper-base"
        recipe += _MASKED_TEMPLATE.format(reason=inspection.probe_reason, probe=probe, model=model)
    else:
        recipe += _UNMASKED_TEMPLATE
    write_bytes(path, recipe.encode())
    language_name = get_language_name(inspection.language)
    log.info(f"Wrote {path}, for {language_name}. Next: probegen run {path} --out results")
    return path


def schema() -> dict[str, Any]:
    """Return the JSON Schema of a recipe, including the installed edits and probes."""
    root = RecipeSettings.model_json_schema()
    definitions, properties = root["$defs"], root["properties"]
    for name in ("Corpus", "Model", "AlignerSettings"):
        definitions[name] = {"anyOf": [{"type": "string"}, definitions[name]]}
    panel = definitions["Panel"]
    definitions["Panel"] = {"anyOf": [{"const": "auto"}, panel["properties"]["models"], panel]}
    edits = {"type": "array", "items": _build_step_schema(EDITS, allow_sweeps=True)}
    properties["probes"] = {"type": "array", "items": _build_step_schema(PROBES)}
    scoped_edits = ConditionScope.model_json_schema()
    scoped_edits["properties"]["edits"], scoped_edits["required"] = edits, ["edits"]
    condition = {"anyOf": [edits, scoped_edits]}
    properties["conditions"] = {"type": "object", "additionalProperties": condition}
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return root | {"$schema": dialect, "title": "probegen recipe"}


def _build_step_schema(registry: Registry[Any], *, allow_sweeps: bool = False) -> dict[str, Any]:
    """Return the schema of `name` or `{name: parameters}`. A sweep is a list-valued parameter."""
    schemas_by_name, file_pattern = {}, f"^{PYTHON_FILE_PREFIX}"
    for name in registry.list_names():
        step_schema = registry.find(name).model_json_schema() | {"type": ["object", "null"]}
        schemas_by_name[name], properties = step_schema, step_schema["properties"]
        for key, field in properties.items() if allow_sweeps else ():
            alternatives = [field, {"type": "array", "items": field}]
            properties[key] = {"anyOf": alternatives, "description": field.get("description", key)}
    mapping_schema = {
        "type": "object",
        "properties": schemas_by_name,
        "patternProperties": {file_pattern: {}},
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    }
    name_schemas = [{"enum": registry.list_names()}, {"type": "string", "pattern": file_pattern}]
    return {"anyOf": [*name_schemas, mapping_schema]}
