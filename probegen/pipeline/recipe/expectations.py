"""Parsing the `expect` of a hypothesis, and resolving its names to comparisons.

This module imports no edits, so that scoring prediction files can use it.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import Field, model_validator

from probegen.core.comparisons import (
    MODELS_DESIGN,
    UNCLASSIFIED_DESIGN,
    Comparison,
    ComparisonGroup,
)
from probegen.core.errors import format_suggestion
from probegen.core.settings import Settings
from probegen.core.transcript import ORIGINAL
from probegen.core.validation import KeyPath, RecipeError
from probegen.io.atomic import to_safe_filename

_DIRECTIONS = {">": 1, ">=": 1, "<": -1, "<=": -1, "!=": 0}
_NUMBER = r"(?:\d{1,9}(?:\.\d*)?|\.\d+)"
_BOUND_PATTERN = re.compile(rf"([+-]?{_NUMBER}) ?%?")
# A minus sign needs a preceding space, because names such as `step-1000` contain hyphens.
_MARGIN_PATTERN = re.compile(rf"(.*?\S)(?: ?(\+)| (-)) ?({_NUMBER})")
_SHORT_FORM_PATTERN = re.compile(r"(?P<metric>\S+?)(?: in (?P<condition>.+?))?: (?P<expect>.+)")
_EXPECTED_FORMS = (
    "`a > b` (or <, >=, <=, !=), two effects as in `a - b > c - d`, a margin in points as in "
    "`a <= b + 0.2`, or a fixed bound as in `a < 10`"
)


class Hypothesis(Settings):
    """A string `[METRIC[ in CONDITION]: ]EXPECT` is short for a hypothesis with those fields."""

    name: str | None = None
    metric: str = Field(default="", description="By default, the main error rate")
    expect: str = Field(description="Such as `masked > cropped`, `new <= old + 0.2` or `new < 10`")
    condition: str = Field(default=ORIGINAL, description="If `expect` names corpora or models")

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = " ".join(value.split())
        match = _SHORT_FORM_PATTERN.fullmatch(text)
        return {"name": text, **(match.groupdict(ORIGINAL) if match else {"expect": text})}

    @property
    def title(self) -> str:
        return self.name or self.expect


class _Inequality(NamedTuple):
    """The statement that the first of `sides` minus the second, if any, is beyond `bound`."""

    sides: list[list[str]]  # each has one term, or the two terms of an effect
    direction: int
    bound: float | None
    is_inclusive: bool


@dataclass
class HypothesisResolver:
    """Resolves the names in hypotheses to conditions, corpora and models, in that precedence."""

    sweeps: Mapping[str, str]  # by condition: the name of its sweep, or ""
    corpora: Mapping[str, str]  # by name: the corpus's key, which is "" for the benchmark
    models: Collection[str]
    allows_other_models: bool = False  # whether an unknown name may be a model that is scored later

    def __post_init__(self) -> None:
        self._condition_names = {*self.sweeps, *filter(None, self.sweeps.values())}

    def iter_comparisons(self, hypothesis: Hypothesis, key_path: KeyPath) -> Iterator[Comparison]:
        """Yield one comparison for `hypothesis`, or one per value of a sweep that it names."""
        location = (*key_path, "expect")
        sides, direction, bound, is_inclusive = self._parse_inequality(hypothesis.expect, location)
        models, default_condition = self._resolve_models(sides, location), hypothesis.condition
        if any(models):
            location, default_condition = (*key_path, "condition"), ORIGINAL
            sides = [_split_terms(hypothesis.condition)] * len(sides)
            if len(sides[0]) > 2:
                expected = "one condition, or one effect such as `noisy - original`"
                raise RecipeError(location, f"expected {expected}, not {hypothesis.condition!r}.")
        terms = [
            ComparisonGroup(
                side_sign * term_sign, *self._resolve_term(text, default_condition, location), model
            )
            for side_sign, side, model in zip((1, -1), sides, models, strict=False)
            for term_sign, text in zip((1, -1), side, strict=False)
        ]
        design = MODELS_DESIGN if any(models) else UNCLASSIFIED_DESIGN
        for substitutions in self._list_sweep_values({t.condition for t in terms}, location):
            groups = tuple(
                t._replace(condition=substitutions.get(t.condition, t.condition)) for t in terms
            )
            keys = [(group.condition, group.corpus, group.model) for group in groups]
            if keys[: len(keys) // 2] == keys[len(keys) // 2 :]:
                raise RecipeError(location, f"both sides of {hypothesis.expect!r} are identical.")
            labels = [" - ".join(_format_term(t, substitutions) for t in side) for side in sides]
            if any(models):
                labels = [f"{model} ({labels[0]})" for model in models]
            a, b = labels[0], "".join(labels[1:])
            comparison = Comparison(hypothesis.title, hypothesis.metric, a, b, groups, direction)
            yield comparison._replace(design=design, bound=bound, is_inclusive=is_inclusive)

    def _parse_inequality(self, text: str, location: KeyPath) -> _Inequality:
        error = RecipeError(location, f"invalid `expect` {text!r}: expected {_EXPECTED_FORMS}.")
        parts = [part.strip() for part in re.split(r"([<>]=?|!=)", " ".join(text.split()))]
        if len(parts) != 3:
            raise error
        left, operator, right = parts
        direction, is_inclusive = _DIRECTIONS[operator], operator in ("<=", ">=")
        (a, a_constant), (b, b_constant) = self._parse_side(left), self._parse_side(right)
        bound = None
        if is_inclusive or a_constant is not None or b_constant is not None:
            bound = (b_constant or 0.0) - (a_constant or 0.0)
        if not a and bound is not None:  # `10 > a` is `a < 10`
            a, b, direction, bound = b, a, -direction, -bound
        if not b and len(a) == 2:  # `a - b < 5` is `a < b + 5`
            a, b = a[:1], a[1:]
        has_valid_terms = all(
            re.fullmatch(r"\S+", term) or self._is_known(term.partition("@")[0]) for term in a + b
        )
        if len(a) not in (1, 2) or len(b) not in (0, len(a)) or not has_valid_terms:
            raise error
        if bound is not None and not direction:
            raise RecipeError(location, f"`!=` allows no margin or bound in {text!r}. Use < or >.")
        return _Inequality([a, b] if b else [a], direction, bound, is_inclusive)

    def _parse_side(self, text: str) -> tuple[list[str], float | None]:
        """Return the terms and the constant in `text`. A known name is never a constant."""
        terms = _split_terms(text)
        if not self._is_known(terms[-1]):
            if match := _BOUND_PATTERN.fullmatch(text):
                return [], float(match[1])
            if match := _MARGIN_PATTERN.fullmatch(text):
                return _split_terms(match[1]), float((match[2] or match[3]) + match[4])
        return terms, None

    def _is_known(self, text: str) -> bool:
        return self._is_condition_or_corpus(text) or _to_label(text) in self.models

    def _is_condition_or_corpus(self, text: str) -> bool:
        return text in self._condition_names or text in self.corpora

    def _resolve_models(self, sides: list[list[str]], location: KeyPath) -> list[str]:
        """Return the model label of each of `sides`, or empty strings if they name no models."""
        names = [name for side in sides for name in side]
        is_other_kind = [self._is_condition_or_corpus(name) or "@" in name for name in names]
        if len(names) > len(sides) or any(is_other_kind):
            return [""] * len(sides)
        for name in names:
            if not (self.allows_other_models or self._is_known(name)):
                hint = format_suggestion(name, {*self.models, *self._condition_names})
                raise RecipeError(location, f"unknown model or condition '{name}'. {hint}")
        return list(map(_to_label, names))

    def _resolve_term(self, text: str, default: str, location: KeyPath) -> tuple[str, str]:
        """Return the condition and corpus in `text`. A bare corpus gets the condition `default`."""
        condition, _, corpus = text.partition("@")
        if not corpus and condition not in self._condition_names and condition in self.corpora:
            condition, corpus = default, condition
        if condition not in self._condition_names:
            hint = format_suggestion(condition, self._condition_names)
            if _to_label(condition) in self.models:
                hint = "It is a model, and can be compared only with a model or a number."
            raise RecipeError(location, f"unknown condition '{condition}'. {hint}")
        if corpus and corpus not in self.corpora:
            hint = format_suggestion(corpus, self.corpora)
            raise RecipeError(location, f"unknown corpus '{corpus}'. {hint}")
        return condition, self.corpora.get(corpus, "")

    def _list_sweep_values(self, names: set[str], location: KeyPath) -> list[dict[str, str]]:
        """Return `{sweep: condition}` for each value of the sweep in `names`, or else `[{}]`."""
        values = [
            [{sweep: condition} for condition, name in self.sweeps.items() if name == sweep]
            for sweep in sorted(names - self.sweeps.keys())
        ]
        if len(values) > 1:
            [(sweep, example)] = values[1][0].items()
            message = f"at most one sweep is allowed. Replace '{sweep}' with a value: {example}."
            raise RecipeError(location, message)
        return values[0] if values else [{}]


def _to_label(name: str) -> str:
    return to_safe_filename(name.replace("/", "-"))


def _split_terms(side: str) -> list[str]:
    return re.split(r"\s+-\s+", side.strip("() "))


def _format_term(text: str, substitutions: Mapping[str, str]) -> str:
    condition, separator, corpus = text.partition("@")
    return substitutions.get(condition, condition) + separator + corpus
