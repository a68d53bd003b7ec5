"""The options of `score`."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import field_validator

from probegen.core.errors import InputError, format_suggestion
from probegen.core.settings import to_list
from probegen.core.validation import validate_arguments
from probegen.io.tables import open_lines
from probegen.pipeline.gate import GateOptions
from probegen.scoring.settings import ScoringSettings

COLUMN_OPTIONS = ("id_column", "reference_column", "hypothesis_column")
_PROBE_SET_OPTIONS = {*ScoringSettings.model_fields, "key", "held_out", "baseline", "family"}
_PROBE_SET_OPTIONS.update(GateOptions.model_fields)


class ScoreOptions(ScoringSettings, GateOptions):
    """The fields after `family` apply to prediction files only."""

    key: list[Path] = []
    held_out: Path | None = None
    baseline: Path | None = None
    family: list[list[str]] = []
    alias: dict[str, str] = {}
    panel: list[str] = []
    corrected: Path | None = None
    references: Path | None = None
    language: str | None = None
    spelling_groups: list[str] = []
    spelling_families: Path | None = None
    id_column: str | None = None
    reference_column: str | None = None
    hypothesis_column: str | None = None

    _wrap_key = field_validator("key", mode="before")(to_list)

    @field_validator("family", mode="before")
    @classmethod
    def _split_names(cls, groups: object) -> object:
        groups = [groups] if isinstance(groups, str) else groups
        if not isinstance(groups, list | tuple):
            return groups
        return [group.split(",") if isinstance(group, str) else group for group in groups]

    @field_validator("alias", mode="before")
    @classmethod
    def _split_aliases(cls, aliases: object) -> object:
        aliases = [aliases] if isinstance(aliases, str) else aliases
        if not isinstance(aliases, list | tuple):
            return aliases
        names: dict[str, str] = {}
        for alias in aliases:
            old, _, new = (part.strip() for part in str(alias).partition("="))
            if not (old and new) or names.setdefault(old, new) != new:
                raise InputError(f"Invalid --alias {alias!r}: expected OLD=NEW, once for each OLD.")
        return names

    @field_validator("terms", mode="before")
    @classmethod
    def _read_terms_file(cls, terms: object) -> object:
        if not isinstance(terms, Path | str):
            return terms
        with open_lines(Path(terms)) as lines:
            listed_terms = [line.strip() for line in lines if line.strip()]
        if not listed_terms:
            raise InputError(f"The --terms file {terms} is empty.")
        return listed_terms

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Validate keyword arguments. Empty values count as unset, as the CLI passes them."""
        values = {name: value for name, value in arguments.items() if value}
        return validate_arguments(cls, values, allow_code=True)

    def get_settings_overrides(self) -> dict[str, Any]:
        """Return the fields of `ScoringSettings` that the user set."""
        names = self.model_fields_set & ScoringSettings.model_fields.keys()
        return {name: getattr(self, name) for name in names}

    def validate_for_probe_set(self, extra_options: Collection[str] = ()) -> None:
        """Raise `InputError` if an option for prediction files, outside `extra_options`, is set."""
        if names := self.model_fields_set.difference(_PROBE_SET_OPTIONS, extra_options):
            options = format_option_names(names)
            raise InputError(
                f"A probe set does not accept {options}: its language and targets were fixed when "
                "it was built. Set them in the recipe."
            )

    def resolve_families(self, models: Sequence[str]) -> list[list[str]]:
        """Return the declared families, with each model under its name in `models`."""
        if any(len(group) < 2 for group in self.family):
            raise InputError(
                "--family requires two or more models, separated by commas: --family A,B"
            )
        return [
            [_resolve_name(name, models, "family member") for name in group]
            for group in self.family
        ]

    def resolve_aliases(self, models: Sequence[str]) -> dict[str, str]:
        """Map each aliased model in `models` to its new name."""
        known_names = {model.lower(): model for model in models}
        names = {}
        for old, new in self.alias.items():
            name = new.replace("/", "-")  # as in a leaderboard's file names
            names[_resolve_name(old, models, "--alias")] = known_names.get(name.lower(), name)
        for old, new in names.items():
            if names.get(new, new) != new:
                raise InputError(f"--alias renames both {old} to {new}, and {new} to {names[new]}.")
        return names

    def resolve_panel(self, models: Sequence[str]) -> list[str]:
        """Return the panel's members under their names in `models`."""
        if "auto" in self.panel and "auto" not in models:
            raise InputError(
                "--panel auto requires the audio. Use `panel: auto` in a recipe, or list the "
                "members."
            )
        return [_resolve_name(name, models, "panel member") for name in self.panel]


def format_option_names(names: Collection[str]) -> str:
    return ", ".join(f"--{name.replace('_', '-')}" for name in sorted(names))


def _resolve_name(name: str, models: Sequence[str], role: str) -> str:
    """Return the model whose name equals `name`, or else the only one that contains it."""
    query = name.strip().replace("/", "-").lower()
    matches = [m for m in models if m.lower() == query] or [m for m in models if query in m.lower()]
    if len(matches) != 1:
        hint = f"It could be {', '.join(matches)}." if matches else format_suggestion(name, models)
        raise InputError(f"The {role} '{name}' does not match exactly one model. {hint}")
    return matches[0]
