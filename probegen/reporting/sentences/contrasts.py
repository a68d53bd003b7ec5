"""The sentence of a contrast. It claims no more than the comparison's design supports."""

import math

from probegen.core.comparisons import CONTEXT_DESIGN, CORPORA_DESIGN
from probegen.core.errors import format_count
from probegen.scoring.bounds import MIN_CLUSTERS, BoundTest
from probegen.scoring.contrasts import CONTRADICTED, ContrastOutcome, ContrastResult
from probegen.scoring.control_checks import Confound, DifficultyBaseline, PeerGap
from probegen.scoring.effects import Effect, SampleSummary

_BASELINE_NAMES = {
    DifficultyBaseline.PEERS: "the other models",
    DifficultyBaseline.LANGUAGE_MODEL: "a language model",
}
_CONFOUND_CLAUSES = {
    Confound.UNKNOWN_DIFFICULTY: "nothing shows whether the control's targets are harder to guess "
    "(add a model that guesses some of them, or use a held-out split)",
    Confound.CORPUS_VARIATION: "corpora can differ this much by nature: the rate is not clearly "
    "twice the control's",
    Confound.LOWER_PREDICTABILITY: "a language model finds the control's targets harder to guess, "
    "which can explain it",
}


def format_contrast(result: ContrastResult, test_count: int) -> str:
    """Return the sentence for `result`, which is one of `test_count` jointly corrected tests."""
    row, effect = result.row, result.effect
    if isinstance(effect, str):
        subject = (
            f"{row.a} and {row.b} cannot be compared" if row.b else f"{row.a} cannot be tested"
        )
        return f"{row.model}: {subject} on {row.metric} ({effect})."
    warnings = [f"({warning.capitalize()}.)" for warning in result.warnings]
    if isinstance(effect, BoundTest):
        sentences = _format_bound_test(result, effect), _format_bound_conclusion(result, effect)
        return " ".join([*sentences, *warnings])
    if result.outcome == ContrastOutcome.NOT_SIGNIFICANT:
        conclusion = _format_low_power(effect, test_count)
    elif result.outcome == ContrastOutcome.REVERSIBLE:
        conclusion = "Inconclusive: the missing and unscored outputs could change the answer."
    elif row.finding == CONTRADICTED:
        interpretation = _format_interpretation(result, effect)
        conclusion = f"This contradicts the hypothesis. {interpretation}".strip()
    else:
        conclusion = _format_interpretation(result, effect) or "The difference is more than chance."
    return " ".join([_format_difference(result, effect), conclusion, *warnings])


def format_confound(confound: Confound | PeerGap) -> str:
    if isinstance(confound, Confound):
        return _CONFOUND_CLAUSES[confound]
    gap = f"{confound.model} differs by {_format_size(confound.size, confound.sample)}"
    return f"the control's targets seem harder to guess: {gap} on them too"


def _format_number(
    value: float, sample: SampleSummary, sign: str = "", extra_digits: int = 0
) -> str:
    scale = sample.metric.scale
    return f"{value * scale:{sign}.{(1 if scale > 1 else 3) + extra_digits}f}"


def _format_unit(sample: SampleSummary) -> str:
    unit = "points" if sample.metric.unit == "%" else sample.metric.unit
    return "errors per 100 clips" if sample.is_rate_per_clip else unit


def _format_size(value: float, sample: SampleSummary, extra_digits: int = 0) -> str:
    return f"{_format_number(value, sample, extra_digits=extra_digits)} {_format_unit(sample)}"


def _format_sample_size(sample: SampleSummary) -> str:
    size = format_count(sample.clip_count, "clip")
    if sample.speaker_count < sample.clip_count:
        size += f" from {format_count(sample.speaker_count, 'speaker')}"
    return size


def _format_relation(
    result: ContrastResult, value: float, sample: SampleSummary, extra_digits: int = 0
) -> str:
    """Return the clause that states `value`: the difference of two sides, or the value of one."""
    row = result.row
    prefix, preposition = ("", "for") if result.comparison.models else (f"{row.model}: ", "in")
    if not row.b:
        amount = _format_size(value, sample, extra_digits)
        amount = amount.replace(" points", "%") if len(result.comparison.groups) == 1 else amount
        return f"{prefix}{row.metric} is {amount} {preposition} {row.a}"
    relation, conjunction = "the same", "as"
    if value:
        size = _format_size(abs(value), sample, extra_digits)
        direction = "higher" if value > 0 else "lower"
        relation, conjunction = f"{size} {direction}", "than"
    sides = f"{preposition} {row.a} {conjunction} {preposition} {row.b}"
    return f"{prefix}{row.metric} is {relation} {sides}"


def _format_bound_test(result: ContrastResult, test: BoundTest) -> str:
    sample, (low, high) = test.sample, test.interval
    details = [format_count(sample.case_count, "case")]
    if low is not None and high is not None and sample.speaker_count >= MIN_CLUSTERS:
        sign = "+" if len(result.comparison.groups) > 1 else ""
        limits = (_format_number(limit, sample, sign, extra_digits=1) for limit in (low, high))
        details.insert(0, f"95% interval {' to '.join(limits)}")
    if test.fixed_speaker_count:
        details.append(f"valid only for these {test.fixed_speaker_count} speakers")
    return f"{_format_relation(result, test.value, sample, extra_digits=1)} ({', '.join(details)})."


def _format_bound_conclusion(result: ContrastResult, test: BoundTest) -> str:
    """Return whether the bound of `result` holds, and by how much."""
    comparison, sample = result.comparison, test.sample
    limit = (
        f"the margin of {comparison.bound:+g}"
        if comparison.b
        else f"the bound of {comparison.bound:g}"
    )
    slack = comparison.direction * (test.value - test.bound)
    gap = _format_size(abs(slack), sample, extra_digits=1)
    position = f"That is within {limit} by {gap}" if slack > 0 else f"That misses {limit} by {gap}"
    position = position if slack else f"That equals {limit}"
    match result.outcome:
        case ContrastOutcome.UNCHANGED:
            caveat = "" if test.is_significant else " These data cannot show that for other clips."
            return f"The outputs are identical, so {limit} holds.{caveat}"
        case ContrastOutcome.INCOMPLETE:
            noun = "clip" if sample.metric.is_per_clip else "target"
            counts = " and ".join(
                f"{model} has no output for {format_count(count, noun)}"
                for model, count in test.missing_counts.items()
            )
            return f"{position}. Inconclusive: {counts}, and a margin or a bound needs all outputs."
        case ContrastOutcome.REVERSIBLE:
            return f"{position}. Inconclusive: the unscored outputs could change the answer."
        case ContrastOutcome.NOT_SIGNIFICANT if slack < 0:
            return f"{position}, though that may be chance."
        case ContrastOutcome.NOT_SIGNIFICANT:
            return (
                f"{position}. Inconclusive: too little data ({_format_sample_size(sample)}) to "
                "show that it holds. Add speakers and clips, or relax the limit."
            )
    return f"{position}, which is more than chance."


def _has_too_few_speakers(effect: Effect) -> bool:
    return effect.difference.effective_clusters < MIN_CLUSTERS - 0.5


def _format_difference(result: ContrastResult, effect: Effect) -> str:
    row, sample, value = result.row, effect.sample, effect.difference.value
    low, high = (_format_number(bound, sample, "+") for bound in effect.difference.interval)
    interval = "" if _has_too_few_speakers(effect) else f"95% interval {low} to {high}, "
    return (
        f"{_format_relation(result, value, sample)} "
        f"({interval}{format_count(row.n, 'case')}, corrected p = {row.p:.2g})."
    )


def _format_low_power(effect: Effect, test_count: int) -> str:
    """Return the minimum detectable size of `effect`, and the sample size that a test needs."""
    sample, min_effect = effect.sample, effect.difference.compute_detectable_effect(test_count)
    if _has_too_few_speakers(effect) or (sample.metric.scale > 1 and min_effect >= 1):
        subject = _format_sample_size(sample)
        if _has_too_few_speakers(effect) and sample.speaker_count >= MIN_CLUSTERS:
            subject += ", with most cases from a few of them,"
        return (
            f"Inconclusive: {subject} {'is' if sample.clip_count == 1 else 'are'} too few to test "
            "this. About 150 clips from 30 speakers can show a difference of 20 points."
        )
    if not min_effect:
        return "Inconclusive: too few cases differ to test this."
    target_effect = max(abs(effect.difference.value), min_effect / 3)
    required_clips = sample.clip_count * max(1.5, (min_effect / target_effect) ** 2)
    rounded_clips = int(round(required_clips, 1 - int(math.log10(required_clips))))
    return (
        "Inconclusive: these data would usually show a difference of "
        f"{_format_size(min_effect, sample)} or more. To show one of "
        f"{_format_size(target_effect, sample)} would take about {rounded_clips:,} clips, with "
        "more speakers in proportion."
    )


def _format_interpretation(result: ContrastResult, effect: Effect) -> str:
    """Return what a significant `result` implies about benchmark fitting, or "" if nothing."""
    check, design = result.control_check, result.comparison.design
    if check and result.outcome == ContrastOutcome.FITTING:
        names = " and by ".join(_BASELINE_NAMES[baseline] for baseline in check.baselines)
        clause = f", also when its difficulty is measured by {names}" if names else ""
        return f"The effect exceeds its control{clause}: evidence of benchmark fitting."
    if check and check.confound:
        return f"But {format_confound(check.confound)}, so this accuses it of nothing."
    if design == CONTEXT_DESIGN and not effect.sample.metric.is_per_clip:
        return (
            "The model is context-sensitive here. An honest model can be too, so this alone "
            "accuses it of nothing."
        )
    if design == CORPORA_DESIGN:
        return (
            "The corpora may differ in how easy they are to guess, so this alone accuses it of "
            "nothing."
        )
    return ""
