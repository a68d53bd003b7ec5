"""Spelling variant sets, both built-in and user-defined."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from probegen.core.errors import InputError, format_suggestion
from probegen.io.tables import open_lines
from probegen.languages import get_language
from probegen.languages.words import tokenize_text

TITLE, DIALECT, NUMBER, SYMBOL = "title", "dialect", "number", "symbol"
HYPHEN, INITIALISM, FULL_STOP = "hyphen", "initialism", "full-stop"
RULE_BASED_GROUPS = (DIALECT, HYPHEN, INITIALISM, NUMBER, FULL_STOP)
_OPT_IN_GROUPS = {"name", FULL_STOP}
_CONSTRAINTS = ("before_name", "not_before", "not_after")


@dataclass(frozen=True)
class SpellingVariantSet:
    group: str
    forms: dict[str, str]  # the spellings, by form name
    before_name: bool = False
    not_before: frozenset[str] = frozenset()
    not_after: frozenset[str] = frozenset()

    @property
    def name(self) -> str:
        return " | ".join(self.forms.values())


def load_variant_sets(
    language: str, requested_groups: Collection[str] = (), custom_path: Path | None = None
) -> tuple[list[SpellingVariantSet], set[str]]:
    """Return the active variant sets and groups: default, `requested_groups` and `custom_path`."""
    language_data = get_language(language)
    custom_sets = _read_variant_sets(custom_path, language) if custom_path else []
    variant_sets = [*custom_sets, *_parse_variant_sets(language_data.spelling)]
    variant_sets += [
        SpellingVariantSet(DIALECT, {"british": british, "american": american})
        for british, american in language_data.american.items()
        if american not in language_data.sense_dependent
    ]
    all_groups = {s.group for s in variant_sets} | {*RULE_BASED_GROUPS, *_OPT_IN_GROUPS}
    for group in set(requested_groups) - all_groups:
        hint = format_suggestion(group, all_groups)
        raise InputError(f"Unknown spelling group '{group}'. {hint}")
    groups = (all_groups - _OPT_IN_GROUPS) | {*requested_groups, *(s.group for s in custom_sets)}
    return [s for s in variant_sets if s.group in groups], groups


def _read_variant_sets(path: Path, language: str) -> list[SpellingVariantSet]:
    with open_lines(path) as lines:
        text = "".join(lines)
    try:
        document = yaml.load(text, yaml.BaseLoader)
        groups = document[language] if isinstance(document.get(language), dict) else document
        return list(_parse_variant_sets(groups))
    except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: invalid spelling families ({error}). Expected a list of families with named "
            "forms for each group, such as `spacing: [{spaced: web site, joined: website}]`."
        ) from None


def _parse_variant_sets(
    groups: Mapping[str, Sequence[Mapping[str, Any]]],
) -> Iterator[SpellingVariantSet]:
    for group, definitions in groups.items():
        for fields in definitions:
            spellings = {name: text for name, text in fields.items() if name not in _CONSTRAINTS}
            forms = {name: normalize_spelling(text) for name, text in spellings.items()}
            if len(set(forms.values())) < 2 or not all(forms.values()):
                raise ValueError(f"the family {forms} of '{group}' requires two different forms")
            before_name = fields.get("before_name") in (True, "true")
            not_before = frozenset(fields.get("not_before", ()))
            not_after = frozenset(fields.get("not_after", ()))
            yield SpellingVariantSet(group, forms, before_name, not_before, not_after)


def normalize_spelling(text: str) -> str:
    """Return `text` case-folded and without punctuation other than hyphens."""
    parts, position = [], 0
    for folded_word, start, end in tokenize_text(text):
        parts += ["-" if text[position:start] in ("-", "‐", "‑") else " ", folded_word]
        position = end
    return "".join(parts[1:])
