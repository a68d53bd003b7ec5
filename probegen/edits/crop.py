"""The `crop` edit, which keeps only the words around a target."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal

from pydantic import Field

from probegen.clip import Clip
from probegen.core.errors import Skip
from probegen.core.records import EditRecord
from probegen.core.samples import Word, to_samples
from probegen.core.transcript import AnnotatedTranscript, Span, Target
from probegen.edits.base import Edit, merge_spans
from probegen.edits.resources import Resources
from probegen.languages.words import estimate_letter_count, tokenize_text
from probegen.text.tokens import Tokens

_PAUSE_MARGIN_SAMPLES = to_samples(0.1)
_SECONDS_PER_LETTER = 0.07


class Crop(Edit):
    """Crop the clip at word boundaries, `margin` seconds around the target."""

    name = "crop"
    summary_template = "only {margin:g} s kept on each side of the target"
    needs_alignment = per_target = True
    forbidden_predecessors: ClassVar[dict[str, str]] = {
        "crop": "a condition allows only one crop",
        **dict.fromkeys(("append", "prepend"), "the crop would remove the donor; crop first"),
    }

    margin: float = Field(default=1.0, ge=0, le=600, description="Seconds of context on each side")
    side: Literal["both", "before", "after"] = Field(default="both", description="The side to crop")

    @classmethod
    def format_summary(cls, settings: Mapping[str, Any]) -> str:
        side = settings.get("side", "both")
        summary = super().format_summary({**settings, "side": "both"})
        return summary if side == "both" else summary.replace("on each side of", side)

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        target_words, margin = get_target_words(clip), to_samples(self.margin)
        start = 0 if self.side == "after" else target_words[0].span.start - margin
        end = len(clip.samples) if self.side == "before" else target_words[-1].span.end + margin
        context_words = [word for word in clip.words if start <= sum(word.span) // 2 <= end]
        text_span = _expand_text_span(clip.script, target_words + context_words)
        words = clip.get_words_in(text_span)
        if clip.script.silenced and words == target_words:
            raise Skip(f"no other word is within {self.margin:g} s, so only silence would remain")
        start, end = words[0].span.start, words[-1].span.end
        limits = clip.expand_to_pauses(start, end)
        start = max(limits.start, start - _PAUSE_MARGIN_SAMPLES)
        end = min(limits.end, end + _PAUSE_MARGIN_SAMPLES)
        sample_span = merge_spans(Span(start, end), *clip.masks)
        cropped = replace(clip.slice(sample_span), script=replace(clip.script, kept=text_span))
        return cropped.add_edit_record(self.name, kept=sample_span)

    def estimate_duration(self, seconds: float, target: Target | None) -> float:
        letter_count = estimate_letter_count(target.benchmark) if target else 0
        cropped_seconds = min(seconds, 2 * self.margin + letter_count * _SECONDS_PER_LETTER)
        return cropped_seconds if self.side == "both" else (cropped_seconds + seconds) / 2

    def replay(self, clip: Clip, record: EditRecord, resources: Resources) -> Clip:
        return clip.slice(Span(*record["kept"]))


def get_target_words(clip: Clip) -> list[Word]:
    """Return the words of the target of `clip`, or the adjacent words if the target is empty."""
    assert clip.script.focus
    span = clip.script.silenced or clip.script.focus.span
    words = clip.get_words_in(span)
    if not span.length:
        preceding = [w for w in clip.words if w.text_span and w.text_span.end <= span.start]
        following = [w for w in clip.words if w.text_span and w.text_span.start >= span.end]
        words = preceding[-1:] + following[:1]
    if not words:
        raise Skip(f"'{clip.script.get_text(span)}' was not found in the audio")
    return words


def _expand_text_span(transcript: AnnotatedTranscript, words: list[Word]) -> Span:
    """Return the text span of `words`, expanded so as to split no number, correction or target."""
    assert transcript.focus
    text = transcript.transcript
    atomic_spans = [Span(*span) for span in Tokens(text, transcript.language).spans]
    atomic_spans += [correction.span for correction in transcript.corrections]
    span = merge_spans(transcript.focus.span, *(word.text_span for word in words if word.text_span))
    while (expanded := merge_spans(span, *filter(span.overlaps, atomic_spans))) != span:
        span = expanded
    return Span(
        span.start if tokenize_text(text[: span.start]) else 0,
        span.end if tokenize_text(text[span.end :]) else len(text),
    )
