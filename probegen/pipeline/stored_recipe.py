"""Loading the language, probes and edits that a `RecipeRecord` names."""

from typing import TYPE_CHECKING, Any

from probegen.core.validation import validate_arguments
from probegen.io.metadata import RecipeRecord
from probegen.languages import parse_language_code
from probegen.probes import PROBES, Probe

if TYPE_CHECKING:
    from probegen.edits.base import Edit


def load_stored_language(recipe: RecipeRecord, allow_code: bool) -> str:
    language = recipe.language_file or recipe.corpus.language
    return parse_language_code(language, allow_code=allow_code)


def load_stored_probes(recipe: RecipeRecord, allow_code: bool) -> dict[str, Probe]:
    probes = (
        validate_arguments(PROBES.find(name, allow_code=allow_code), parameters)
        for step in recipe.probes
        for name, parameters in step.items()
    )
    return {probe.name: probe for probe in probes}


def get_masked_condition(recipe: RecipeRecord) -> str:
    """Return the masking condition with the fewest edits, or "" if there is none."""
    from probegen.edits.base import select_masked_condition

    return select_masked_condition(
        {n: [edit for edit, _ in load_stored_edits(recipe, n)] for n in recipe.conditions}
    )


def load_stored_edits(recipe: RecipeRecord, condition: str) -> list[tuple[type[Edit], Any]]:
    """Return each edit's class and settings. An extension is not loaded, and appears as `Edit`."""
    # Imported here, because scoring prediction files does not need the edits' dependencies.
    from probegen.edits import EDITS
    from probegen.edits.base import Edit

    return [
        (EDITS.find(name) if name in EDITS.built_in else Edit, settings)
        for step in recipe.conditions.get(condition, ())
        for name, settings in step.items()
    ]
