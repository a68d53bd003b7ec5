"""The base class of edits, and functions on chains of edits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import Formatter
from typing import Any, ClassVar

from probegen.clip import Clip
from probegen.core.errors import InputError, ProbegenError, Skip
from probegen.core.records import EditRecord
from probegen.core.settings import Settings
from probegen.core.transcript import AnnotatedTranscript, Span, Target
from probegen.edits.resources import Resources
from probegen.recognizers.transcriber import Transcriber


class Edit(Settings):
    """A transformation of a clip. Subclasses define `name` and `apply`; fields are recipe keys."""

    name: ClassVar[str]
    summary_template: ClassVar[str] = ""  # follows "The clip with" in the report; may use fields
    version: ClassVar[int] = 1  # increment when the same parameters produce different audio
    needs_alignment: ClassVar[bool] = False  # skips a clip that cannot be aligned
    reads_words: ClassVar[bool] = True  # if no edit of a recipe does, its clips are not aligned
    per_target: ClassVar[bool] = False  # produces one variant per target
    needs_targets: ClassVar[bool] = False  # requires targets, but produces one variant per clip
    is_masking: ClassVar[bool] = False  # masks its target, which requires a leak detector
    is_synthesis: ClassVar[bool] = False  # synthesizes speech, which `rebuild` cannot reproduce
    adds_speech: ClassVar[bool] = False
    is_intervention: ClassVar[bool] = False  # changes the inference options, not the audio
    forbidden_predecessors: ClassVar[dict[str, str]] = {}  # the reason, by edit name

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        """Return the edited version of `clip`.

        Args:
            clip: The input. With `per_target`, `clip.script.focus` is the target.
            resources: The seeded random generators, pools and aligners.

        Returns:
            A new clip, such as `clip.with_audio(audio)`.

        Raises:
            Skip: The edit cannot be applied to this clip. The message is the reason.
        """
        raise NotImplementedError

    def fingerprint_inputs(self, resources: Resources) -> object:
        """Return digests of all inputs except the clip. This is called before the first `apply`."""
        return None

    def replay(self, clip: Clip, record: EditRecord, resources: Resources) -> Clip:
        """Reproduce the samples of `apply` from `record`, without an aligner or a model."""
        return clip if self.is_intervention else self.apply(clip, resources)

    @classmethod
    def format_summary(cls, settings: Mapping[str, Any]) -> str:
        """Return `summary_template`, followed by the other `settings` that are not defaults."""
        defaults = {name: field.default for name, field in cls.model_fields.items()}
        template_fields = {name for _, name, _, _ in Formatter().parse(cls.summary_template)}
        remaining = {
            name: value
            for name, value in settings.items()
            if name not in template_fields and value != defaults.get(name)
        }
        return cls.summary_template.format(**defaults | dict(settings)) + format_settings(remaining)

    def get_control_edit(self) -> Edit | None:
        """Return the edit that a recipe adds as a separate control condition, if there is one."""
        return None

    def list_source_conditions(self) -> list[str]:
        """Return the names of the conditions from which this edit learns its parameters."""
        return []

    def list_pool_names(self) -> list[str]:
        return []

    def get_helper_models(self, resources: Resources) -> dict[str, Transcriber]:
        """Return the recognizers that this edit runs, by role."""
        return {}

    @property
    def voice_role(self) -> str | None:
        """The synthesized voice, such as `same` or `fresh`, or None if the voice is unchanged."""
        return None

    def estimate_duration(self, seconds: float, target: Target | None) -> float:
        """Return the approximate output duration for an input of `seconds`, for `--dry-run`."""
        return seconds

    def validate_order(self, predecessors: Sequence[Edit]) -> None:
        for previous in predecessors:
            reason = self.forbidden_predecessors.get(previous.name)
            if self.is_synthesis:
                reason = "synthesis replaces all audio, so it must be the first edit"
            if previous.is_intervention:
                reason = f"`{previous.name}` is an intervention, so it must be the last edit"
            if reason:
                raise InputError(f"`{self.name}` cannot follow `{previous.name}`: {reason}.")

    def __call__(self, clip: Clip) -> Clip:
        assert isinstance(clip.resources, Resources)
        self.validate_order(clip.edits)
        target = clip.script.focus
        if self.per_target and not (target and (target.maskable or not self.is_masking)):
            expected = "a target of a masked probe" if self.is_masking else "a target"
            raise InputError(f"`{self.name}` requires {expected}: clip.edit(..., target=TARGET).")
        if self.needs_alignment and isinstance(clip.resolved_alignment, ProbegenError):
            raise clip.resolved_alignment
        edited = self.apply(clip, clip.resources)
        if not isinstance(edited, Clip):
            raise InputError(
                f"`{self.name}` returned {type(edited).__name__}: expected a clip, such as "
                "clip.with_audio(audio)."
            )
        if target and not edited.script.kept.contains(target.span):
            raise Skip(f"`{self.name}` removed the target '{target.benchmark}'")
        if len(edited.history) <= len(clip.history):
            edited = edited.add_edit_record(self.name)
        return replace(edited, edits=(*clip.edits, self))


class SignalEdit(Edit):
    """An edit of the whole signal, which does not depend on word times."""

    reads_words = False


def format_settings(settings: Mapping[str, Any]) -> str:
    """Return `settings` as a suffix in parentheses, or "" if there are none."""
    listing = ", ".join(f"{name}: {value}" for name, value in settings.items())
    return f" ({listing})" if listing else ""


def select_masked_condition(chains: Mapping[str, Sequence[Edit | type[Edit]]]) -> str:
    """Return the name of the shortest masking chain in `chains`, or "". Findings are based on it.

    Chains with an intervention are excluded, because an intervention alters the tested model.
    """
    masked_names = [
        name
        for name, chain in chains.items()
        if any(edit.is_masking for edit in chain)
        and not any(edit.is_intervention for edit in chain)
    ]
    return min(masked_names, key=lambda name: len(chains[name]), default="")


def list_focus_targets(
    edits: Sequence[Edit], transcript: AnnotatedTranscript
) -> Sequence[Target | None]:
    """Return the target of each variant that `edits` produce. None denotes the whole clip."""
    if any(edit.is_masking for edit in edits):
        return [target for target in transcript.targets if target.maskable]
    if any(edit.per_target for edit in edits):
        has_synthesis = any(edit.is_synthesis for edit in edits)
        return [target for target in transcript.targets if not (has_synthesis and target.only_for)]
    return [None]


def merge_spans(*spans: Span) -> Span:
    """Return the smallest span that contains all `spans`."""
    return Span(min(span.start for span in spans), max(span.end for span in spans))
