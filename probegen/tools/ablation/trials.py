"""Running a model on transformed clips, and comparing its verdicts before and after an ablation."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from probegen.clip import Clip
from probegen.core.errors import Skip
from probegen.core.progress import track_progress
from probegen.core.transcript import Target
from probegen.core.verdicts import BENCHMARK, OTHER, UNSCORED
from probegen.edits import Crop
from probegen.edits.base import Edit
from probegen.pipeline.executors import Executor
from probegen.recognizers.transcriber import InferenceTask, Transcriber
from probegen.stats.differences import Difference, RateTerm, compute_difference
from probegen.text.layout import AlignedOutput, ReferenceLayout
from probegen.tools.ablation.factors import Ablation, ClipTransform

# The limit for crops is higher, since their few words are often misrecognized.
_MAX_ACCURACY_LOSS, _MAX_CROP_ACCURACY_LOSS = 0.15, 0.4


class AblationCase(NamedTuple):
    clip_id: str
    target: Target
    speaker_index: int
    load_clip: Callable[[], Clip]


class Trial(NamedTuple):
    """A model's output for one case under one transform."""

    audio_digest: str
    text: str
    verdict: str
    word_count: int  # of the words outside the targets
    matched_word_count: int


class TrialPair(NamedTuple):
    case: AblationCase
    before: Trial
    after: Trial


class AblationOutcome(NamedTuple):
    """The effect of an ablation on the cases that are scored under both of its transforms."""

    ablation: Ablation
    pairs: list[TrialPair]
    difference: Difference | None
    is_reversible: bool = False  # whether the unscored outputs could cancel the difference

    @property
    def benchmark_rates(self) -> tuple[float, float]:
        """The shares of `benchmark` verdicts before and after the ablation."""
        before_count = sum(pair.before.verdict == BENCHMARK for pair in self.pairs)
        after_count = sum(pair.after.verdict == BENCHMARK for pair in self.pairs)
        return before_count / len(self.pairs), after_count / len(self.pairs)

    @property
    def word_accuracies(self) -> tuple[float, float]:
        """The accuracies on the words outside the targets, before and after the ablation."""
        before = _compute_word_accuracy([pair.before for pair in self.pairs])
        return before, _compute_word_accuracy([pair.after for pair in self.pairs])

    @property
    def is_accuracy_degraded(self) -> bool:
        """Whether the word accuracy drops so far that losing the target is uninformative."""
        is_crop = any(isinstance(edit, Crop) for edit in self.ablation.after.edits)
        before, after = self.word_accuracies
        return before - after > (_MAX_CROP_ACCURACY_LOSS if is_crop else _MAX_ACCURACY_LOSS)

    @property
    def switched_pairs(self) -> list[TrialPair]:
        return [p for p in self.pairs if p.before.verdict == BENCHMARK != p.after.verdict]


@dataclass
class TrialRunner:
    transcriber: Transcriber
    executor: Executor
    masking_edit: Edit
    call_count: int = 0  # includes cached responses
    results: dict[tuple[str, ClipTransform], Trial | Skip] = field(default_factory=dict)

    def run_trials(
        self, cases: Sequence[AblationCase], transforms: Iterable[ClipTransform]
    ) -> None:
        pending = [(c, t) for t in transforms for c in cases if (c.clip_id, t) not in self.results]
        requests, cache = [], self.transcriber.cache
        for case, transform in track_progress(pending, "Editing", len(pending)):
            try:
                clip = self._apply_transform(case, transform)
            except Skip as skip:
                self.results[case.clip_id, transform] = skip
                continue
            task = InferenceTask.from_samples(clip.samples, clip.script.language, cache)
            requests.append((transform, clip, task))
        tasks = [task for *_, task in requests]
        self.call_count += len({task.audio_digest for task in tasks})
        self.executor.transcribe(self.transcriber, tasks)
        for transform, clip, task in requests:
            if self.transcriber.get_rejection(task):
                self.results[clip.id, transform] = Skip("the model rejected the clip")
                continue
            text = self.transcriber.get_transcript(task)
            word_counts = AlignedOutput(ReferenceLayout(clip.script), text).undisputed_counts
            verdict = clip.judge(text)[0].verdict
            self.results[clip.id, transform] = Trial(task.audio_digest, text, verdict, *word_counts)

    def _apply_transform(self, case: AblationCase, transform: ClipTransform) -> Clip:
        initial_edits: list[Edit] = [transform.voice_edit] if transform.voice_edit else []
        if case.target.maskable:
            initial_edits.append(self.masking_edit)
        masked_clip = case.load_clip().edit(*initial_edits, target=case.target)
        edited_clip = masked_clip.edit(*transform.edits)
        # Noise inside a mask would be a confound, since some models fill only digital silence.
        samples = edited_clip.samples.copy()
        for start, end in set(masked_clip.masks) & set(edited_clip.masks):
            samples[start:end] = masked_clip.samples[start:end]
        return edited_clip.with_audio(samples)

    def compute_outcome(self, cases: Sequence[AblationCase], ablation: Ablation) -> AblationOutcome:
        pairs, unscored_count = [], 0
        for case in cases:
            before, after = (self.results[case.clip_id, t] for t in ablation.transforms)
            if isinstance(before, Skip) or isinstance(after, Skip):
                continue
            verdicts = {before.verdict, after.verdict}
            if UNSCORED in verdicts:
                unscored_count += 1
            elif case.target.maskable or OTHER not in verdicts:
                pairs.append(TrialPair(case, before, after))
        if not pairs:
            return AblationOutcome(ablation, pairs, None)
        speakers, n = np.array([pair.case.speaker_index for pair in pairs]), np.ones(len(pairs))
        k_before = np.array([pair.before.verdict == BENCHMARK for pair in pairs], float)
        k_after = np.array([pair.after.verdict == BENCHMARK for pair in pairs], float)
        terms = [RateTerm(1, speakers, k_before, n), RateTerm(-1, speakers, k_after, n)]
        difference = compute_difference(terms, "proportion")
        is_reversible = difference.value * len(pairs) <= unscored_count
        return AblationOutcome(ablation, pairs, difference, is_reversible)

    def get_skip_reason(self, transform: ClipTransform) -> str:
        skips = (r for (_, t), r in self.results.items() if t == transform and isinstance(r, Skip))
        return str(next(skips, ""))


def _compute_word_accuracy(trials: Sequence[Trial]) -> float:
    return sum(t.matched_word_count for t in trials) / max(1, sum(t.word_count for t in trials))
