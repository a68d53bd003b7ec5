"""The scoring of every model's output for every variant into the table of observations."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from probegen.core.transcript import ORIGINAL, AnnotatedTranscript, Span, Target
from probegen.core.verdicts import UNSCORED, Verdict
from probegen.io.transaction import DIGEST_NAME_PATTERN
from probegen.io.variants import Variant
from probegen.probes.base import Probe, VerdictContext
from probegen.probes.judge import TargetJudge
from probegen.probes.likelihoods import REFERENCE_LOSS, TRANSLATED_TARGET_RATE
from probegen.scoring.error_rates import Diff
from probegen.scoring.error_scorer import ErrorScorer, ErrorScorerConfig
from probegen.scoring.hypothesis_matrix import HypothesisMatrix
from probegen.scoring.metrics import UNDISPUTED_WER
from probegen.scoring.undisputed import DisputedSpans, remap_edits
from probegen.stats.observations import (
    CaseStatus,
    MetricCount,
    Observations,
    ScoringBasis,
    SourceClip,
)
from probegen.text.layout import AlignedOutput, ReferenceLayout
from probegen.text.reference_errors import ReferenceEdit


class OutputDiff(NamedTuple):
    """The diff of one output, which several models may share."""

    models: Sequence[str]
    variant_id: str
    diff: Diff


@dataclass
class ModelOutputs:
    """One model's outputs by variant id. None or an absent id denotes a missing output."""

    texts: Mapping[str, str | None]
    likelihoods: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    missing_corpora: Collection[str] = ()  # corpora that the model was not run on
    truncated_ids: Collection[str] = ()  # variants on which the model reached its token limit
    # For a reference with alternatives: the reading that is closest to this model's output.
    nearest_transcripts: dict[str, AnnotatedTranscript] = field(default_factory=dict)


def get_untruncated_texts(
    predictions: Mapping[str, ModelOutputs],
) -> dict[str, Mapping[str, str | None]]:
    """Return each model's texts, with None for truncated ones, which would resemble deletions."""
    texts = {model: outputs.texts for model, outputs in predictions.items()}
    for model, outputs in predictions.items():
        if outputs.truncated_ids:
            texts[model] = {**outputs.texts, **dict.fromkeys(outputs.truncated_ids)}
    return texts


class VerdictRow(NamedTuple):
    """A row of `verdicts.jsonl`."""

    model: str
    id: str
    source_id: str
    condition: str
    probe: str
    benchmark: str
    faithful: str
    written: str
    verdict: str
    kind: str
    target: str
    at: Span | None
    reason: str
    corpus: str
    case: int  # the target's index, which is the same in every condition


class _AlignedVariant(NamedTuple):
    variant: Variant
    layout: ReferenceLayout
    outputs: dict[str, AlignedOutput | None]  # by model


@dataclass
class Scorer:
    """Accumulates observations, verdicts and diffs, one clip at a time."""

    predictions: Mapping[str, ModelOutputs]
    probes: Mapping[str, Probe]
    configs: Mapping[str, ErrorScorerConfig]  # by corpus
    matrix: HypothesisMatrix
    find_disputes: Callable[[Variant], Sequence[ReferenceEdit]] | None  # for an unedited clip
    bases: Collection[ScoringBasis] = ()  # conditions whose error rates will be compared
    diffs: list[OutputDiff] | None = None  # None disables their collection
    is_text_only: bool = False  # the clips come from prediction files
    observations: Observations = field(default_factory=Observations)
    verdicts: list[VerdictRow] = field(default_factory=list)
    clip_ids: list[str] = field(default_factory=list)  # the id of each clip's first variant

    def add_clip(self, variants: Sequence[Variant]) -> None:
        """Score the `variants` of one clip. The original, if it was built, must be the first."""
        first = variants[0]
        source_fields = (first.source_id, first.speaker, first.corpus, first.metadata)
        source = SourceClip(*source_fields, first.script.transcript, self._get_content_key(first))
        self.observations.sources.append(source)
        self.clip_ids.append(first.id)
        models = [m for m, p in self.predictions.items() if first.corpus not in p.missing_corpora]
        aligned_variants = [self._align_outputs(v, v.script, models) for v in variants]
        original = aligned_variants[0] if first.condition == ORIGINAL else None
        untranslated = [a for a in aligned_variants if a.variant.translations is None]
        for aligned in untranslated:
            case = self.observations.add_case(aligned.variant.id, is_target=False)
            for group in self._group_by_reference(aligned):
                self._add_error_counts(group, group.layout.script, (), case, original)
            if aligned is original:
                self._add_reference_losses(aligned, case)
        for basis in self.bases:
            for matched in _match_variants(untranslated, basis):
                scope = _intersect_audible_spans([aligned.variant.script for aligned in matched])
                case = self.observations.add_case(matched[-1].variant.id, is_target=False)
                for aligned in matched:
                    self._add_error_counts(aligned, scope, basis, case, original)
        self._judge_targets(aligned_variants)

    def _get_content_key(self, variant: Variant) -> Hashable:
        """Return a key that `variant` shares with its repeats, or None if they are undetectable."""
        if match := DIGEST_NAME_PATTERN.fullmatch(variant.audio_filepath):
            return variant.corpus, variant.script.transcript, match[1]
        if not self.is_text_only:
            return None
        texts = (outputs.texts.get(variant.id) for outputs in self.predictions.values())
        return variant.corpus, variant.script.transcript, variant.duration, *texts

    def _add_reference_losses(self, aligned: _AlignedVariant, case: int) -> None:
        for model in aligned.outputs:
            losses = self.predictions[model].likelihoods.get(aligned.variant.id)
            if losses and (loss := losses.get(REFERENCE_LOSS)) is not None:
                count = (REFERENCE_LOSS, loss, 1, CaseStatus.SCORED)
                self.observations.add([model], ORIGINAL, (), case, [count])

    def _align_outputs(
        self, variant: Variant, transcript: AnnotatedTranscript, models: Iterable[str]
    ) -> _AlignedVariant:
        """Align the outputs of `models` with `transcript`, reusing the matrix's alignments."""
        clip = self.matrix.clips.get(variant.id)
        cached_outputs = clip.output_by_text if clip else {}
        if clip and transcript is variant.script and not transcript.corrections:
            layout, output_by_text = clip.layout, dict(cached_outputs)
        else:
            layout, output_by_text = ReferenceLayout(transcript), {}
        outputs: dict[str, AlignedOutput | None] = {}
        for model in models:
            predictions = self.predictions[model]
            if (text := predictions.texts.get(variant.id)) is None:
                outputs[model] = None
            elif variant.id in predictions.truncated_ids:
                outputs[model] = AlignedOutput(layout, text, is_truncated=True)
            elif output := output_by_text.get(text):
                outputs[model] = output
            else:
                tokens = cached_outputs[text].tokens if text in cached_outputs else text
                outputs[model] = output_by_text[text] = AlignedOutput(layout, tokens)
        return _AlignedVariant(variant, layout, outputs)

    def _group_by_reference(self, aligned: _AlignedVariant) -> Iterator[_AlignedVariant]:
        """Split the outputs of `aligned` by their closest reading of the reference."""
        models_by_transcript, default_outputs = defaultdict(list), dict(aligned.outputs)
        for model in aligned.outputs:
            if transcript := self.predictions[model].nearest_transcripts.get(aligned.variant.id):
                models_by_transcript[transcript].append(model)
                del default_outputs[model]
        yield aligned._replace(outputs=default_outputs)
        for transcript, models in models_by_transcript.items():
            yield self._align_outputs(aligned.variant, transcript, models)

    def _find_disputed_spans(
        self, variant: Variant, scope: AnnotatedTranscript
    ) -> DisputedSpans | None:
        if not (edits := self.find_disputes and self.find_disputes(variant)):
            return None
        default_reference, reference = variant.script.get_reference(), scope.get_reference()
        if reference != default_reference:
            edits = remap_edits(default_reference, edits, reference)
        return DisputedSpans(reference, edits, self.configs[variant.corpus].normalizers[0])

    def _add_error_counts(
        self,
        aligned: _AlignedVariant,
        scope: AnnotatedTranscript,
        basis: ScoringBasis,
        case: int,
        original: _AlignedVariant | None,
    ) -> None:
        """Record the error counts of `aligned` on the words that are audible in `scope`."""
        variant, layout, outputs = aligned
        clip, disputed, original_scorer = None, None, None
        if is_ranked := variant.condition == ORIGINAL and not basis:
            original, disputed = None, self._find_disputed_spans(variant, scope)
            if scope.transcript == variant.script.transcript:
                clip = self.matrix.clips.get(variant.id)
        config = self.configs[variant.corpus]
        scorer = ErrorScorer(layout, scope, config, clip.layout if clip else None)
        if original and not basis:
            original_scorer = ErrorScorer(original.layout, scope, config)
        # After tokenization most models have equal outputs, so each distinct one is scored once.
        model_groups, can_group_by_tokens = defaultdict(list), scorer.is_token_only and not original
        for model, output in outputs.items():
            is_groupable = can_group_by_tokens and not (output and output.is_truncated)
            key = output.cache_key if output and is_groupable else output
            model_groups[key, original and original.outputs[model]].append(model)
        for (_, original_output), models in model_groups.items():
            output = outputs[models[0]]
            status = CaseStatus.SCORED if output else CaseStatus.MISSING
            counts, diff = scorer.score(output)
            counts.append(("truncated", bool(output and output.is_truncated), 1, status))
            if diff and disputed:
                counts.append((UNDISPUTED_WER, *disputed.count_undisputed_errors(diff), status))
            elif diff and is_ranked and self.find_disputes:
                counts.append((UNDISPUTED_WER, diff.error_count, len(diff.reference), status))
            if original:
                counts.append(scorer.compute_shift(output, original_output))
            if original_scorer:
                counts += original_scorer.score_original(original_output)
            self.observations.add(models, variant.condition, basis, case, counts)
            if self.diffs is not None and diff and diff.errors and not basis:
                self.diffs.append(OutputDiff(models, variant.id, diff))

    def _judge_targets(self, aligned_variants: Sequence[_AlignedVariant]) -> None:
        """Judge each target once per condition, even if a clip has one variant per mask."""
        cases: dict[Target, int] = {}
        verdicts: dict[tuple[str, Target], dict[str, Verdict]] = {}
        for aligned in aligned_variants:
            for target in aligned.variant.script.judged_targets:
                can_judge = aligned.variant.translations is None or target.can_differ_audibly
                if can_judge and (key := (aligned.variant.condition, target)) not in verdicts:
                    if target not in cases:
                        cases[target] = self.observations.add_case(target, is_target=True)
                    originals = verdicts.get((ORIGINAL, target), {})
                    verdicts[key] = self._judge_target(aligned, target, cases[target], originals)

    def _judge_target(
        self, aligned: _AlignedVariant, target: Target, case: int, originals: Mapping[str, Verdict]
    ) -> dict[str, Verdict]:
        """Record and return each model's verdict. `originals` has the verdicts on `original`."""
        (variant, layout, outputs), probe, target_id = aligned, self.probes[target.probe], target.id
        judge = TargetJudge(probe, layout, target, variant.translations)
        models = [m for m in outputs if target.only_for in ("", m) and m not in target.not_for]
        verdict_by_output = {output: judge(output) for output in {outputs[m] for m in models}}
        verdicts = {model: verdict_by_output[outputs[model]] for model in models}
        group_keys = {o: v._replace(output_span=None) for o, v in verdict_by_output.items()}
        variant_fields = (variant.id, variant.source_id, variant.condition)
        shared_fields = (*variant_fields, probe.name, target.benchmark, judge.faithful_text)
        model_groups = defaultdict(list)
        for model, verdict in verdicts.items():
            row = VerdictRow(
                model,
                *shared_fields,
                verdict.written,
                verdict.verdict,
                target.kind,
                target_id,
                verdict.output_span,
                verdict.reason,
                variant.corpus,
                case,
            )
            self.verdicts.append(row)
            output = outputs[model]
            model_groups[group_keys[output], originals.get(model), not output].append(model)
            if losses := self.predictions[model].likelihoods.get(variant.id, {}).get(target_id):
                loss_counts = probe.compute_loss_counts(target, losses)
                self.observations.add([model], variant.condition, (), case, loss_counts)
        for (verdict, original, is_missing), group in model_groups.items():
            status = CaseStatus.MISSING if is_missing else CaseStatus.SCORED
            counts: list[MetricCount] = [(UNSCORED, verdict.verdict == UNSCORED, 1, status)]
            if variant.translations is None:
                counts += probe.compute_counts(
                    VerdictContext(verdict, judge.is_masked, original, self.probes, variant.script)
                )
            else:
                suffix = "spoken" if judge.faithful_text else "unspoken"
                name = f"{TRANSLATED_TARGET_RATE.name}:{suffix}"
                status = CaseStatus.UNSCORED if verdict.verdict == UNSCORED else CaseStatus.SCORED
                counts.append((name, bool(verdict.written), 1, status))
            self.observations.add(group, variant.condition, (), case, counts)
        return verdicts


def _match_variants(
    aligned_variants: Sequence[_AlignedVariant], conditions: ScoringBasis
) -> Iterator[list[_AlignedVariant]]:
    """Yield lists with one variant per condition, each for the same focus target or for none."""
    by_key = {
        (aligned.variant.condition, aligned.variant.script.focus): aligned
        for aligned in aligned_variants
        if aligned.variant.condition in conditions
    }
    for focus in dict.fromkeys(focus for _, focus in by_key if focus) or (None,):
        matched = [by_key.get((name, focus)) or by_key.get((name, None)) for name in conditions]
        if all(matched):
            yield list(filter(None, matched))


def _intersect_audible_spans(transcripts: Sequence[AnnotatedTranscript]) -> AnnotatedTranscript:
    """Return a transcript in which a word is audible only if it is so in all `transcripts`."""
    start, end = max(t.kept.start for t in transcripts), min(t.kept.end for t in transcripts)
    mask_bounds = [bound for transcript in transcripts for bound in transcript.silenced or ()]
    mask = Span(max(start, min(mask_bounds)), min(end, max(mask_bounds))) if mask_bounds else None
    before, after = max(t.before for t in transcripts), max(t.after for t in transcripts)
    return replace(transcripts[0], kept=Span(start, end), silenced=mask, before=before, after=after)
