"""The models that `run.json` records: the recipe's, and those that have predictions."""

from collections.abc import Mapping
from typing import Any

from probegen.io.metadata import RunMetadata
from probegen.recognizers.model import Model, parse_model

# These settings affect how a model is called or displayed, and not its outputs.
_INCIDENTAL_SETTINGS = ("name", "concurrency", "timeout", "api_key_variable")


def load_stored_model(settings: dict[str, Any]) -> Model:
    return parse_model(_omit_defaults(settings))


def load_recipe_models(metadata: RunMetadata) -> list[Model]:
    """Return the recipe's models. An unnamed model keeps the label of its stored predictions."""
    models = map(load_stored_model, metadata.recipe.models)
    return [_restore_label(model, metadata) for model in models]


def _restore_label(model: Model, metadata: RunMetadata) -> Model:
    if not model.name and model.label not in metadata.models:
        for label, record in metadata.models.items():
            if has_default_name(record) and has_settings(record, model):
                return model.copy_with_label(label)
    return model


def has_default_name(record: Mapping[str, Any]) -> bool:
    """Return whether the label of the model in `record` was derived from its spec."""
    return not record.get("settings", {}).get("name")


def has_settings(record: Mapping[str, Any], model: Model) -> bool:
    """Return whether `record` and `model` agree on all settings that affect the outputs."""
    stored, current = (
        {k: value for k, value in _omit_defaults(settings).items() if k not in _INCIDENTAL_SETTINGS}
        for settings in (record.get("settings", {}), model.model_dump(mode="json"))
    )
    return stored == current


def _omit_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    return {k: value for k, value in settings.items() if value != Model.model_fields[k].default}
