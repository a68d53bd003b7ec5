"""The table of the outputs on one clip, with a row per model and a column per voice."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from probegen.core.errors import InputError
from probegen.core.redaction import redact_paths
from probegen.core.transcript import REFERENCE_ERROR, Span, Target
from probegen.core.verdicts import BENCHMARK, FAITHFUL, OTHER, UNSCORED
from probegen.io.atomic import to_safe_filename
from probegen.io.predictions.probe_set import Predictions
from probegen.io.variants import Variant
from probegen.reporting.study.conditions import StudyCondition, list_voice_conditions
from probegen.reporting.study.results import StudyResults
from probegen.reporting.tables import NEW_LINE, Cell, Segment, Table
from probegen.scoring.scorer import VerdictRow
from probegen.text.audibility import grade_reference_error, is_uncertain_error

AUTO_CLIP = "auto"
_OUTPUT_CONTEXT_CHARS, _REFERENCE_CONTEXT_CHARS = 30, 120  # on each side of a target
_MAX_TARGET_CHARS = 120
_MAX_TARGETS = 3  # more would not fit a page
_NOTHING = "[nothing]"
_UNCERTAIN_ERROR_NOTE = (
    "The reference may be right: the correction is what other models heard, and nobody has "
    "confirmed it. The synthesized voices speak the correction."
)
_LEGEND = [
    Segment("At a target, the model wrote "),
    *(Segment("what the reference has", BENCHMARK), Segment(", ")),
    *(Segment("what the audio has", FAITHFUL), Segment(", or ")),
    *(Segment("something else", OTHER), Segment(". The totals count the models with a verdict.")),
]

# By variant id and target id, and then by model.
type _Verdicts = Mapping[tuple[str, str], Mapping[str, VerdictRow]]


class _Example(NamedTuple):
    """The variants of one clip that differ only in their voice."""

    variants: dict[str, Variant]  # by the label of the voice, with the recording first
    targets: list[Target]  # those with a verdict in every variant, with the mask first
    missing_voices: list[str]

    @property
    def first_variant(self) -> Variant:
        return next(iter(self.variants.values()))

    @property
    def has_uncertain_error(self) -> bool:
        """Whether a shown reference error is neither plain nor confirmed by a person."""
        return any(
            is_uncertain_error(target, grade_reference_error(self.first_variant.script, target))
            for target in self.targets[:_MAX_TARGETS]
            if not target.maskable
        )


def build_clip_table(results: StudyResults, clip: str = AUTO_CLIP) -> Table:
    """Return the table of the clip with the id `clip`, or raise `InputError` with the reason."""
    ladders = [list_voice_conditions(results.metadata, is_masked=flag) for flag in (True, False)]
    if not any(ladders):
        raise InputError("No condition has the edit `revoice`, alone or with `silence`.")
    clips, predictions, verdict_rows = results.read_clip_outputs()
    names = {condition.name for ladder in ladders for condition in ladder}
    verdicts = defaultdict[tuple[str, str], dict[str, VerdictRow]](dict)
    for row in (row for row in verdict_rows if row.condition in names):
        verdicts[row.id, row.target][row.model] = row
    examples_by_clip = defaultdict[str, list[_Example]](list)
    for variants in clips:
        examples = (e for ladder in ladders for e in _iter_examples(variants, ladder, verdicts))
        examples_by_clip[variants[0].source_id] += examples
    is_auto = clip == AUTO_CLIP and clip not in examples_by_clip
    usable_ids = [clip_id for clip_id, examples in examples_by_clip.items() if examples]
    if not usable_ids:
        raise InputError("No clip has a verdict on the same target in two voices.")
    if not (is_auto or clip in usable_ids):
        problem = "has no verdict on a target in two voices"
        problem = problem if clip in examples_by_clip else "is not in the probe set"
        hint = f"Use '{AUTO_CLIP}', or a clip such as {usable_ids[0]!r}."
        raise InputError(f"The clip {clip!r} {problem}. {hint}")
    candidates = (e for key in (usable_ids if is_auto else [clip]) for e in examples_by_clip[key])
    example = max(candidates, key=lambda example: _compute_priority(example, verdicts))
    by_model = {model_predictions.model: model_predictions for model_predictions in predictions}
    outputs = [by_model[model] for model in results.models if model in by_model]
    return _build_table(example, outputs, verdicts, is_auto)


def _iter_examples(
    variants: Sequence[Variant], ladder: Sequence[StudyCondition], verdicts: _Verdicts
) -> Iterator[_Example]:
    """Yield an example for each mask of a clip, or for the whole clip if `ladder` has no mask."""
    by_focus = defaultdict[Target | None, dict[str, Variant]](dict)
    for condition in ladder:
        for variant in (variant for variant in variants if variant.condition == condition.name):
            by_focus[variant.script.focus][condition.label] = variant
    for focus, voices in by_focus.items():
        targets = [
            target
            for target in next(iter(voices.values())).script.judged_targets
            if target == focus or (target.probe == REFERENCE_ERROR and not target.only_for)
            if all((variant.id, target.id) in verdicts for variant in voices.values())
        ]
        if targets and len(voices) > 1:
            yield _Example(voices, targets, [c.label for c in ladder if c.label not in voices])


def _list_verdicts(verdicts: _Verdicts, variant: Variant, target: Target) -> list[VerdictRow]:
    return [row for row in verdicts[variant.id, target.id].values() if target.applies_to(row.model)]


def _compute_priority(example: _Example, verdicts: _Verdicts) -> tuple[int, ...]:
    """Return a key that is highest for a clip with all voices, in which the voice matters most."""
    verdict_sets = defaultdict[tuple[str, Target], set[str]](set)
    for variant in example.variants.values():
        for target in example.targets[:_MAX_TARGETS]:
            for row in _list_verdicts(verdicts, variant, target):
                verdict_sets[row.model, target].add(row.verdict)
    changed_models = {m for (m, _), found in verdict_sets.items() if {BENCHMARK, FAITHFUL} <= found}
    return (
        not example.first_variant.corpus,
        not example.has_uncertain_error,
        bool(changed_models),
        len(example.variants),
        len(changed_models),
        len({target.maskable for target in example.targets}),
        -sum(UNSCORED in verdict_set for verdict_set in verdict_sets.values()),
        -len(example.first_variant.script.transcript),
    )


def _build_table(
    example: _Example, outputs: Sequence[Predictions], verdicts: _Verdicts, is_auto: bool
) -> Table:
    variants, first = example.variants.values(), example.first_variant
    targets = sorted(example.targets[:_MAX_TARGETS], key=lambda target: target.span)
    rows = [
        [
            [Segment(p.model)],
            *(_format_output(p, variant, targets, verdicts) for variant in variants),
        ]
        for p in outputs
    ]
    totals = [
        [
            [Segment(_describe_target(target))],
            *(_format_total(_list_verdicts(verdicts, variant, target)) for variant in variants),
        ]
        for target in targets
    ]
    script = first.script
    reference_spans = [(span, BENCHMARK, "") for span in script.to_reference_spans(targets)]
    audio_spans = [(t.span, FAITHFUL, "[silence]" if t.maskable else "") for t in targets]
    notes: list[Cell] = [
        [Segment(label), *_highlight_spans(text, spans, _REFERENCE_CONTEXT_CHARS)]
        for label, text, spans in (
            ("Reference: ", script.get_reference(), reference_spans),
            ("Audio: ", script.get_text(Span(0, script.kept.end)), audio_spans),
        )
    ]
    notes.append(_LEGEND)
    if example.has_uncertain_error:
        notes.append([Segment(_UNCERTAIN_ERROR_NOTE)])
    if example.missing_voices:
        notes.append([Segment(f"Not built for this clip: {'; '.join(example.missing_voices)}.")])
    if len(example.targets) > len(targets):
        notes.append([Segment(f"Only {len(targets)} of {len(example.targets)} targets are shown.")])
    clip_id = redact_paths(first.source_id)
    caption = "Each model's output in each voice."
    if is_auto:
        caption += " The clip was selected to show differences, so it need not be typical."
    name = "clip" if is_auto else to_safe_filename(f"clip-{clip_id}")
    title = f"The clip {clip_id}" + (f" of the control {first.corpus}" if first.corpus else "")
    return Table(name, title, caption, ["Model", *example.variants], rows, totals, notes)


def _describe_target(target: Target) -> str:
    benchmark, faithful = map(_shorten_target, (target.benchmark, target.faithful))
    if target.maskable:
        return f"Wrote the silenced “{benchmark}”"
    if not faithful:
        return f"Wrote the unspoken “{benchmark}”"
    return f"Wrote “{benchmark}” for “{faithful}”" if benchmark else f"Omitted “{faithful}”"


def _format_total(rows: Sequence[VerdictRow]) -> Cell:
    scored = [row.verdict for row in rows if row.verdict != UNSCORED]
    return [Segment(f"{scored.count(BENCHMARK)} of {len(scored)}")]


def _format_output(
    predictions: Predictions, variant: Variant, targets: Sequence[Target], verdicts: _Verdicts
) -> Cell:
    if (text := predictions.get(variant.id)) is None:
        return [Segment("[no output]")]
    spans, reasons = [], []
    for target in targets:
        row = verdicts[variant.id, target.id].get(predictions.model)
        if not (row and target.applies_to(row.model)):
            reasons.append("its family found the error")
        elif row.verdict == UNSCORED or row.at is None:
            reasons.append(row.reason)
        else:
            spans.append((Span(*row.at), row.verdict, ""))
    cell = _highlight_spans(text, spans, _OUTPUT_CONTEXT_CHARS)
    if reasons:
        remark = f"[no verdict: {'; '.join(dict.fromkeys(reasons))}]"
        cell.append(Segment(remark, NEW_LINE if text.strip() else ""))
    return cell


def _highlight_spans(
    text: str, spans: Iterable[tuple[Span, str, str]], context_chars: int
) -> list[Segment]:
    """Return an excerpt of `text` around `spans`. Each has a style and a replacement text."""
    segments, position = list[Segment](), 0
    for (span_start, end), style, replacement in sorted(spans):
        start = max(span_start, position)  # the verdicts on adjacent targets can share words
        head_chars = context_chars if segments else 0
        segments.append(Segment(_elide_middle(text[position:start], head_chars, context_chars)))
        if content := replacement or text[start:end].strip():
            segments.append(Segment(_shorten_target(content), style))
        elif end <= span_start:
            segments += [Segment(" "), Segment(_NOTHING, style)]
            segments += [Segment(" ")] if re.match(r"\w", text[start:]) else []
        position = max(start, end)
    head_chars = context_chars if segments else 2 * context_chars
    return [*segments, Segment(_elide_middle(text[position:], head_chars, 0))]


def _shorten_target(text: str) -> str:
    return _elide_middle(text, _MAX_TARGET_CHARS // 2, _MAX_TARGET_CHARS // 2)


def _elide_middle(text: str, head_chars: int, tail_chars: int) -> str:
    """Keep about `head_chars` and `tail_chars` of a long `text`, cut at spaces if it has any."""
    if len(text) <= 1.5 * (head_chars + tail_chars):
        return text
    head, tail = text[:head_chars], text[len(text) - tail_chars :]
    head, tail = head.rpartition(" ")[0] or head, tail.partition(" ")[2] or tail
    return " ".join(filter(None, (head, "…", tail)))
