"""References with alternative readings, in sclite's notation: `{ a / b / @ }` and `(word)`."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from probegen.core.transcript import Span
from probegen.text.tokens import Tokens

_TOKEN = re.compile(r"[{}]|[^\s{}]+")
_OPTIONAL_WORD = re.compile(r"\((\S+)\)")
_PRONUNCIATION_SUFFIX = re.compile(r"(?<=\w)\(\d\)$")  # as in "the(2)"
_MAX_READINGS = 256

type _Costs = NDArray[np.int32]  # the edit distance to each prefix of a hypothesis
type _Segment = tuple[str, ...]  # the allowed readings


class Alternatives(NamedTuple):
    """A reference as a sequence of segments, each with its allowed readings."""

    segments: list[_Segment]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse the sclite notation in `text`. Raise `ValueError` if its braces are unbalanced."""
        segments: list[_Segment] = []
        [elements] = _parse_branches(iter(_TOKEN.findall(text)), is_nested=False)
        for is_fixed, group in groupby(elements, lambda readings: len(readings) == 1):
            members = list(group)
            segments += [(" ".join(reading for (reading,) in members),)] if is_fixed else members
        return cls(segments)

    @property
    def default_readings(self) -> list[str]:
        """The first reading of each segment, which omits optional words."""
        return [readings[0] for readings in self.segments]

    def select_best_readings(self, hypothesis: str, language: str) -> list[str]:
        """Return one reading per segment, minimizing the edit distance to `hypothesis`."""
        hypothesis_keys = np.array(Tokens(hypothesis, language).keys, dtype=str)
        segment_keys = [[Tokens(text, language).keys for text in s] for s in self.segments]
        prefix_costs = np.arange(len(hypothesis_keys) + 1, dtype=np.int32)
        # Backward pass: the minimum costs of the segments that follow each segment.
        suffix_costs, reversed_keys = [prefix_costs], hypothesis_keys[::-1]
        for options in reversed(segment_keys[1:]):
            costs = [_extend_costs(suffix_costs[-1], keys[::-1], reversed_keys) for keys in options]
            suffix_costs.append(np.min(costs, axis=0))
        best_readings = []
        for readings, options in zip(self.segments, segment_keys, strict=True):
            costs = [_extend_costs(prefix_costs, keys, hypothesis_keys) for keys in options]
            totals = np.min(np.array(costs) + suffix_costs.pop()[::-1], axis=1)
            # The longest reading breaks a tie, so that a wrong word counts as a substitution.
            best_index = min(range(len(options)), key=lambda i: (totals[i], -len(options[i])))
            best_readings.append(readings[best_index])
            prefix_costs = costs[best_index]
        return best_readings

    def get_spans(self, readings: Sequence[str]) -> list[Span]:
        """Return the character span of each segment in `join_readings(readings)`."""
        spans, offset = [], 0
        for text in readings:
            spans.append(Span(offset, offset + len(text)))
            offset += len(text) + 1 if text else 0
        return spans


def join_readings(readings: Sequence[str]) -> str:
    return " ".join(filter(None, readings))


def _parse_branches(tokens: Iterator[str], *, is_nested: bool) -> list[list[_Segment]]:
    """Consume `tokens` up to the closing brace, and return the slash-separated branches."""
    branches: list[list[_Segment]] = [[]]
    for token in tokens:
        if token == "}":
            if not is_nested:
                raise ValueError("unexpected '}' without a matching '{'")
            return branches
        if token == "{":
            branches[-1].append(_expand_branches(_parse_branches(tokens, is_nested=True)))
        elif token == "/" and is_nested:
            branches.append([])
        elif match := _OPTIONAL_WORD.fullmatch(token):
            branches[-1].append(("", match[1]))
        elif not (is_nested and token == "@"):
            branches[-1].append((_PRONUNCIATION_SUFFIX.sub("", token),))
    if is_nested:
        raise ValueError("unclosed brace: expected '}' before the end of the reference")
    return branches


def _expand_branches(branches: list[list[_Segment]]) -> _Segment:
    """Return the distinct readings of `branches`, the contents of one pair of braces."""
    readings: list[str] = []
    for branch in branches:
        for words in product(*branch):
            readings.append(join_readings(words))
            if len(readings) > _MAX_READINGS:
                raise ValueError(f"a '{{...}}' group exceeds the limit of {_MAX_READINGS} readings")
    if len(branches) == 1:  # "{a/b}" without spaces, or a noise tag such as "{breath}"
        options = [option.strip().removeprefix("@") for option in readings[0].split("/")]
        readings = options if len(options) > 1 else ["", *readings]
    return tuple(dict.fromkeys(readings))


def _extend_costs(costs: _Costs, keys: Sequence[str], hypothesis: NDArray[np.str_]) -> _Costs:
    """Return the Levenshtein row `costs` against `hypothesis`, advanced by the reference `keys`."""
    indices = np.arange(len(costs), dtype=np.int32)
    for key in keys:
        next_costs = costs + 1
        next_costs[1:] = np.minimum(next_costs[1:], costs[:-1] + (hypothesis != key))
        costs = np.minimum.accumulate(next_costs - indices) + indices
    return costs
