"""`Clip`: audio with its transcript and aligned words. It represents clips and variants."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self, cast

import numpy as np
from numpy.typing import NDArray

from probegen.clip_display import render_clip_html
from probegen.core.errors import InputError, ProbegenError, Skip
from probegen.core.records import EditRecord, InferenceOptions
from probegen.core.samples import Samples, Word, to_seconds
from probegen.core.transcript import AnnotatedTranscript, Span, Target
from probegen.core.validation import validate_arguments
from probegen.core.verdicts import Verdict
from probegen.io.audio.levels import Signal, to_float, to_pcm
from probegen.io.entries import FilePosition
from probegen.probes import PROBES, Probe
from probegen.probes.finder import TargetFinder
from probegen.probes.judge import TargetJudge, parse_output
from probegen.text.layout import ReferenceLayout

Alignment = tuple[Word, ...] | ProbegenError  # the aligned words, or the aligner's error


class ClipResources(Protocol):
    seed: int

    def align(self, clip: Clip) -> Alignment: ...

    def align_target(self, clip: Clip, target: Target) -> Alignment: ...


@dataclass(frozen=True, eq=False, repr=False)
class Clip:
    """Immutable audio with its transcript and aligned words.

    Edits change the audio only through `slice`, `join` and `with_audio`, which update word times.
    """

    id: str  # the id of the source clip
    samples: Samples
    script: AnnotatedTranscript
    alignment: Alignment | None = ()  # None if it is computed on first use
    speaker: str | None = None
    recording_digest: str = ""  # the digest of the source audio file
    corpus: str = ""
    file_position: FilePosition = field(default_factory=FilePosition)
    masks: tuple[Span, ...] = ()
    edits: tuple[Any, ...] = ()
    history: tuple[EditRecord, ...] = ()  # one record per edit
    synthetic: bool = False
    ask: InferenceOptions = field(default_factory=InferenceOptions)
    original_samples: Samples | None = None  # the samples before any edit
    resources: ClipResources | None = None
    probes: dict[str, Probe] = field(default_factory=dict)  # the probes that found the targets

    @property
    def audio(self) -> Signal:
        """The mono float32 samples, at 16 kHz."""
        return to_float(self.samples)

    @property
    def duration(self) -> float:
        """The duration in seconds."""
        return to_seconds(len(self.samples))

    @property
    def text(self) -> str:
        """The reference text that remains after cropping. It includes silenced words."""
        return self.script.get_reference()

    @property
    def silenced(self) -> list[tuple[float, float]]:
        """The start and end of each mask, in seconds."""
        return [(to_seconds(start), to_seconds(end)) for start, end in self.masks]

    @cached_property
    def resolved_alignment(self) -> Alignment:
        if self.alignment is None and self.resources:
            return self.resources.align(self)
        return self.alignment or ()

    @property
    def words(self) -> tuple[Word, ...]:
        """The words, aligned on first use. Raises `Skip` if the audio does not match the text."""
        if isinstance(self.resolved_alignment, ProbegenError):
            raise self.resolved_alignment
        return self.resolved_alignment

    @property
    def aligned_words(self) -> tuple[Word, ...]:
        """The value of `words`, or an empty tuple if the alignment failed."""
        return () if isinstance(self.resolved_alignment, ProbegenError) else self.resolved_alignment

    def get_words_in(self, span: Span) -> list[Word]:
        """Return the words that overlap `span`, a character range of the transcript."""
        return [word for word in self.words if word.text_span and word.text_span.overlaps(span)]

    def expand_to_pauses(self, start: int, end: int) -> Span:
        """Extend the samples from `start` to `end` up to the previous word and the next word."""
        previous_ends = (word.span.end for word in self.words if word.span.end <= start)
        next_starts = (word.span.start for word in self.words if word.span.start >= end)
        return Span(max([0, *previous_ends]), min([len(self.samples), *next_starts]))

    def targets(self, probe: str | Probe, **settings: Any) -> list[Target]:
        """Find the targets of a probe in the text that remains after cropping.

        Args:
            probe: A probe, or its name in a recipe.
            **settings: The recipe keys of the probe, if `probe` is a name.

        Returns:
            The targets of `probe`.

        Raises:
            InputError: The name or a setting is invalid.
        """
        if isinstance(probe, str):
            probe = validate_arguments(PROBES.find(probe, allow_code=True), settings)
        self.probes[probe.name] = probe
        seed = self.resources.seed if self.resources else 0
        references = {("", self.id): self.script.full_reference}
        finder = TargetFinder([probe], references, self.script.language, seed)
        targets = finder.add_targets(self.id, self.script).targets
        return [t for t in targets if t.probe == probe.name and self.script.kept.contains(t.span)]

    def edit(self, *edits: Callable[[Clip], Clip], target: Target | None = None) -> Clip:
        """Build a variant in the same way as a recipe.

        Args:
            *edits: The edit instances to apply, in order.
            target: The result of `targets` on which the edits operate.

        Returns:
            The edited clip.

        Raises:
            InputError: An edit is not an instance, or `target` is invalid for this clip.
            Skip: A recipe would skip this variant.
        """
        transcript = self.script
        if target and target != transcript.focus:
            self._validate_target(target)
            if transcript.silenced:
                raise InputError(
                    f"Cannot edit target {target.id}: another target of this variant is silenced. "
                    "Edit the source clip instead."
                )
            if target not in transcript.targets:
                transcript = replace(transcript, targets=(*transcript.targets, target))
            transcript = replace(transcript, focus=target)
        alignment = self.resolved_alignment
        if target and target.maskable and self.alignment is None and self.resources:
            alignment = self.resources.align_target(self, target)
        clip = replace(self, script=transcript, alignment=alignment)
        for edit in edits:
            if isinstance(edit, type) or not callable(edit):
                raise InputError(f"Invalid edit {edit!r}: pass it as an object, such as Silence().")
            clip = edit(clip)
        return clip

    def judge(self, hypothesis: str | None, *targets: Target) -> list[Verdict]:
        """Classify a model's output at each target.

        Args:
            hypothesis: The model's output for this clip, or None if there is none.
            *targets: The targets to judge. The default is those that a recipe would judge.

        Returns:
            One verdict per target.

        Raises:
            InputError: There is no target, or a target does not belong to this clip.
        """
        selected_targets = targets or self.script.judged_targets
        if not selected_targets:
            raise InputError(
                "`targets` is empty. Pass them as in clip.judge(text, *clip.targets(PROBE))."
            )
        layout = ReferenceLayout(self.script)
        output = parse_output(layout, hypothesis)
        translations = self.history[-1]["words"] if "translate" in self.ask else None
        verdicts = []
        for target in selected_targets:
            self._validate_target(target)
            probe = self.probes.get(target.probe) or PROBES.find(target.probe)()
            verdicts.append(TargetJudge(probe, layout, target, translations)(output))
        return verdicts

    def _validate_target(self, target: Target) -> None:
        if not isinstance(target, Target):
            raise InputError(f"Invalid target {target!r:.40}: expected one of clip.targets(PROBE).")
        text, readings = self.script.get_text(target.span), (target.benchmark, target.faithful)
        is_match = any(text in (reading, reading.removesuffix(".")) for reading in readings)
        if not (is_match and self.script.kept.contains(target.span)):
            raise InputError(f"'{target.benchmark}' is not a target of this clip.")

    def slice(self, span: tuple[int, int]) -> Self:
        """Crop the clip.

        Args:
            span: The start and end, in samples.

        Returns:
            A clip with the audio, words, text and masks inside `span`.

        Raises:
            Skip: The alignment failed, or `span` contains no word of the transcript.
        """
        span, transcript = Span(*span), self.script
        words = [word for word in self.words if span.contains(word.span)]
        if len(words) < len(self.words):
            text_spans = {i: word.text_span for i, word in enumerate(words) if word.text_span}
            if not text_spans:
                raise Skip("the cropped audio would contain no word of the transcript")
            first, last = min(text_spans), max(text_spans)
            transcript = replace(
                transcript,
                kept=Span(text_spans[first].start, text_spans[last].end),
                before=" ".join(word.word for word in words[:first]),
                after=" ".join(word.word for word in words[last + 1 :]),
            )
        masks = [
            Span(max(mask.start, span.start), min(mask.end, span.end)).shift(-span.start)
            for mask in self.masks
            if mask.overlaps(span)
        ]
        samples = self.samples[span.start : span.end]
        clip = self._replace_samples(samples, _shift_words(words, -span.start), masks)
        return replace(clip, script=transcript)

    def join(self, donor: Clip, *, before: bool) -> Self:
        """Return a clip with the audio of `donor` prepended if `before`, and else appended."""
        donor_words = tuple(word._replace(text_span=None) for word in donor.aligned_words)
        donor = replace(donor, alignment=donor_words)
        first, second = (donor, self) if before else (self, donor)
        offset = len(first.samples)
        return self._replace_samples(
            np.concatenate([first.samples, second.samples]),
            [*first.aligned_words, *_shift_words(second.aligned_words, offset)],
            [*first.masks, *(mask.shift(offset) for mask in second.masks)],
        )

    def with_audio(self, audio: Samples | NDArray[np.floating]) -> Self:
        """Replace the audio with another version of the same speech.

        Args:
            audio: Mono samples at 16 kHz, as floats or 16-bit integers.

        Returns:
            A clip whose word times and masks are scaled linearly to the length of `audio`.

        Raises:
            InputError: `audio` has another shape or data type, or a value that is not finite.
        """
        if audio.ndim != 1 or not np.isfinite(audio).all() or audio.dtype.char not in "hefd":
            raise InputError(
                f"Invalid `audio` of {audio.dtype} with shape {audio.shape}: expected one channel "
                "of finite floats or 16-bit integers."
            )

        def scale_span(span: Span) -> Span:
            return Span(*(round(index * len(audio) / len(self.samples)) for index in span))

        samples: Any = audio if audio.dtype == np.int16 else to_pcm(cast(Signal, audio))
        words = [word._replace(span=scale_span(word.span)) for word in self.aligned_words]
        return self._replace_samples(samples, words, map(scale_span, self.masks))

    def _replace_samples(self, samples: Samples, words: list[Word], masks: Iterable[Span]) -> Self:
        alignment = self.resolved_alignment
        if not isinstance(alignment, ProbegenError):
            alignment = tuple(words)
        return replace(self, samples=samples, alignment=alignment, masks=tuple(masks))

    def add_edit_record(self, edit: str, **details: Any) -> Self:
        """Return a copy whose `history` ends with a record of `edit` and its `details`."""
        return replace(self, history=(*self.history, cast(EditRecord, {"edit": edit, **details})))

    def __repr__(self) -> str:
        edits = "".join(f", {record['edit']}" for record in self.history)
        return f"<Clip {self.id}, {self.duration:.1f} s{edits}: {self.text!r:.80}>"

    def _repr_html_(self) -> str:
        title = repr(self).removeprefix("<").removesuffix(">")
        return render_clip_html(title, self.samples, self.aligned_words, self.masks)


def _shift_words(words: Iterable[Word], offset: int) -> list[Word]:
    return [word._replace(span=word.span.shift(offset)) for word in words]
