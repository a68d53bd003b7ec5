"""The transcript of a clip with its targets, which is all the input that scoring needs.

Spans are character ranges of the source transcript. They contain no times, and the transcript is
immutable, so no audio edit can invalidate a target's span.
"""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, Self

MASKED_NUMBER, REFERENCE_ERROR, MARKS = "masked-number", "reference-error", "marks"
ORIGINAL = "original"
# The verification states of a reference error. An unverified error is a candidate.
CONFIRMED_BY_PERSON, CONFIRMED_BY_AUDIO, REJECTED_BY_AUDIO = "person", "audio", "audio disagrees"


class Span(NamedTuple):
    """A half-open range of characters, tokens or samples."""

    start: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start

    def contains(self, other: Span) -> bool:
        return self.start <= other.start and other.end <= self.end

    def overlaps(self, other: Span) -> bool:
        return self.start < other.end and other.start < self.end

    def shift(self, offset: int) -> Span:
        return Span(self.start + offset, self.end + offset)


class Target(NamedTuple):
    """A span at which the benchmark's text competes with a text that is faithful to the audio."""

    probe: str
    span: Span
    benchmark: str
    faithful: str = ""
    kind: str = ""  # such as the kind of reference error, or the spelling group
    details: tuple[tuple[str, str], ...] = ()  # further values that the probe needs for judging
    only_for: str = ""  # a panel member, if the other members found the error without it
    maskable: bool = False
    not_for: tuple[str, ...] = ()  # the models whose family's votes were needed to find the error
    checked: str = ""  # the verification state

    @property
    def id(self) -> str:
        kind = f":{self.kind}" if self.kind and self.probe != REFERENCE_ERROR else ""
        return f"{self.probe}{kind}@{self.span.start}-{self.span.end}"

    @property
    def can_differ_audibly(self) -> bool:
        """Whether the pronunciation of `benchmark` can differ from the audio."""
        return self.maskable or self.probe == REFERENCE_ERROR

    @property
    def is_confirmed(self) -> bool:
        return self.checked in (CONFIRMED_BY_PERSON, CONFIRMED_BY_AUDIO)

    def applies_to(self, model: str) -> bool:
        return self.only_for in ("", model) and model not in self.not_for

    def get_detail(self, name: str) -> str:
        for key, value in self.details:
            if key == name:
                return value
        raise KeyError(name)

    def to_json(self) -> dict[str, Any]:
        fields = dict(zip(_TARGET_FIELDS, self, strict=True)) | dict(self.details, details=())
        return {name: value for name, value in fields.items() if value}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        values = {_TARGET_FIELDS[key]: v for key, v in fields.items() if key in _TARGET_FIELDS}
        values.setdefault("benchmark", "")
        values["span"] = Span(*values["span"])
        values["details"] = tuple(item for item in fields.items() if item[0] not in _TARGET_FIELDS)
        values["not_for"] = tuple(values.get("not_for", ()))
        return cls(**values)


# The field of `Target` for each key in `manifest.jsonl`.
_TARGET_FIELDS = {"place" if name == "span" else name: name for name in Target._fields}


class Correction(NamedTuple):
    """A span of the transcript for which the benchmark's reference has different text."""

    span: Span
    reference: str


@dataclass(frozen=True, slots=True)
class AnnotatedTranscript:
    transcript: str  # the source's reference, with its known errors corrected
    kept: Span  # the span that remains after cropping
    language: str = "en"
    corrections: tuple[Correction, ...] = ()
    targets: tuple[Target, ...] = ()
    focus: Target | None = None  # the target for which the variant was built
    silenced: Span | None = None
    before: str = ""  # the words of prepended donors
    after: str = ""  # the words of appended donors

    @classmethod
    def from_reference(cls, reference: str, language: str = "en") -> Self:
        return cls(reference, Span(0, len(reference)), language)

    @property
    def audible_spans(self) -> list[Span]:
        """The spans of `kept` outside `silenced`."""
        if self.silenced is None:
            return [self.kept]
        return [Span(self.kept.start, self.silenced.start), Span(self.silenced.end, self.kept.end)]

    @property
    def is_complete(self) -> bool:
        return self.audible_spans == [(0, len(self.transcript))] and not (self.before or self.after)

    @property
    def reference_errors(self) -> list[Target]:
        """The reference errors that `corrections` lists, which excludes those with `only_for`."""
        return [t for t in self.targets if t.probe == REFERENCE_ERROR and not t.only_for]

    @property
    def judged_targets(self) -> list[Target]:
        """The targets that get a verdict in this variant."""
        if self.focus is None:
            return [target for target in self.targets if self.kept.contains(target.span)]
        if self.silenced is None:
            return [self.focus]
        padded_mask = Span(self.silenced.start - 2, self.silenced.end + 2)
        unmasked = [t for t in self.targets if not t.maskable and self.kept.contains(t.span)]
        return [self.focus, *(t for t in unmasked if not t.span.overlaps(padded_mask))]

    def get_text(self, span: Span) -> str:
        return self.transcript[span.start : span.end]

    def get_reference(self, span: Span | None = None) -> str:
        """Return the benchmark's text for `span` of the transcript, which defaults to `kept`."""
        span = span or self.kept
        replacements = (
            (correction.span.shift(-span.start), correction.reference)
            for correction in self.corrections
            if span.contains(correction.span)
        )
        return replace_spans(self.get_text(span), replacements)

    @property
    def full_reference(self) -> str:
        return self.get_reference(Span(0, len(self.transcript)))

    def to_reference_spans(self, targets: Iterable[Target]) -> list[Span]:
        """Return the span of each target's `benchmark` in the result of `get_reference()`."""
        error_indices = {error: index for index, error in enumerate(self.reference_errors)}
        ends = [span.end for span, _ in self.corrections]
        shifts = (
            len(text) - s.length if self.kept.contains(s) else 0 for s, text in self.corrections
        )
        offsets, spans = list(accumulate(shifts, initial=-self.kept.start)), []
        for target in targets:
            if (index := error_indices.get(target)) is None:
                start, index = target.span.start, bisect_right(ends, target.span.start)
            else:
                start = self.corrections[index].span.start
            spans.append(Span(start, start + len(target.benchmark)).shift(offsets[index]))
        return spans

    def to_transcript_span(self, span: Span) -> Span | None:
        """Map `span` of `full_reference` to the transcript. Return None if it was corrected."""
        for corrected_span, reference in self.corrections:
            if span.end <= corrected_span.start:
                break
            if span.start < corrected_span.start + len(reference):
                return None
            span = span.shift(corrected_span.length - len(reference))
        return span

    def to_json(self) -> dict[str, Any]:
        return {
            "transcript": self.transcript,
            "kept": self.kept,
            "language": self.language,
            "corrections": self.corrections,
            "targets": [target.to_json() for target in self.targets],
            "focus": self.focus and self.focus.to_json(),
            "silenced": self.silenced,
            "before": self.before,
            "after": self.after,
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(
            transcript=fields["transcript"],
            kept=Span(*fields["kept"]),
            language=fields["language"],
            corrections=tuple(Correction(Span(*s), text) for s, text in fields["corrections"]),
            targets=tuple(map(Target.from_json, fields["targets"])),
            focus=fields["focus"] and Target.from_json(fields["focus"]),
            silenced=fields["silenced"] and Span(*fields["silenced"]),
            before=fields["before"],
            after=fields["after"],
        )


def replace_spans(text: str, replacements: Iterable[tuple[Span, str]]) -> str:
    """Return `text` with `replacements` applied. Their spans must be sorted and disjoint."""
    segments, position = [], 0
    for span, replacement in replacements:
        segments += [text[position : span.start], replacement]
        position = span.end
    return "".join([*segments, text[position:]])
