"""The sentence of a model's finding, formatted from its test results."""

from collections.abc import Iterable, Sequence

from probegen.core.errors import format_count
from probegen.core.thresholds import MAJORITY_SHARE
from probegen.core.transcript import MARKS, REFERENCE_ERROR
from probegen.scoring.detectors.results import (
    EXACT_MATCH_TEST,
    HELD_OUT_TEST,
    MASKED_TEST,
    SPELLING_TEST,
    Limitation,
    Measure,
    TestResult,
)
from probegen.scoring.findings import FITTED, NO_EVIDENCE, POSITIVE_FINDINGS, get_finding
from probegen.stats.intervals import ALPHA

# In these templates, `count` has the form "3 of 264".
_OBSERVATION_TEMPLATES = {
    Measure.CANDIDATE_ERRORS: "Reproduces {count} plain candidate reference errors",
    Measure.CONFIRMED_ERRORS: "Reproduces {count} plain reference errors",
    Measure.HARD_CLIPS: "Matches the reference exactly in {count} clips where most peers err",
    Measure.SILENCED_NUMBERS: "Writes {count} silenced numbers",
    Measure.SILENCED_WORDS: "Writes {count} silenced words",
    Measure.MARKS_IN_TEXT: "Writes the spelling that {key} chose at {count} marks",
    Measure.MARKS_BY_LIKELIHOOD: "Prefers the spelling that {key} chose at {count} marks",
    Measure.SPELLINGS: "Changes its spelling with the reference's, beyond its habits and the house "
    "style, at {rate} of {n:,.0f} places",
}
_CONTROL_TEMPLATES = {
    MASKED_TEST: "Writes {count} silenced targets",
    REFERENCE_ERROR: "Reproduces {count} reference errors",
}
_CONCLUSIONS = {
    Measure.CANDIDATE_ERRORS: "Other models found these errors, and nobody has confirmed them all.",
    Measure.HARD_CLIPS: "Its errors in the other clips rule out that it simply hears better.",
    Measure.SILENCED_NUMBERS: "A control corpus would tell memory from good guessing.",
    Measure.SILENCED_WORDS: "A control corpus would tell memory from good guessing.",
}
_CASE_NOUNS: dict[str, str] = {
    REFERENCE_ERROR: "plain reference error",
    EXACT_MATCH_TEST: "hard clip",
    Measure.SILENCED_NUMBERS: "silenced number",
    Measure.SILENCED_WORDS: "silenced word",
    SPELLING_TEST: "varying spelling",
    MARKS: "mark",
}
_REQUIREMENTS = {
    (REFERENCE_ERROR, Limitation.FEW_PEERS): "reference errors take models of three families, or a "
    "corrected transcript",
    (REFERENCE_ERROR, Limitation.VOTED): "it voted for the reference errors that were reviewed",
    (EXACT_MATCH_TEST, Limitation.FEW_PEERS): "exact matches take a model of another family",
    (SPELLING_TEST, Limitation.FEW_PEERS): "spelling takes models of three families, to show the "
    "house style",
    (SPELLING_TEST, Limitation.NORMALIZED): "spelling takes raw text",
    (MARKS, Limitation.NORMALIZED): "marks take raw text",
}


def format_percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.0095 else f"{share:.0%}"


def format_finding(results: Sequence[TestResult], speaker_count: int) -> str:
    """Return the sentence for one model's `results`.

    `speaker_count` is 0 unless the results hold only for the corpus's few speakers.
    """
    finding, parts = get_finding(results), []
    scope = f"This holds for these {speaker_count} speakers." if speaker_count else ""
    remarks = dict.fromkeys(map(_format_remark, results))
    if finding in POSITIVE_FINDINGS:
        significant = [result for result in results if result.is_significant]
        # An error rate is easier to interpret than a loss, so it represents the held-out test.
        significant.sort(
            key=lambda r: (not r.is_controlled, r.measure == Measure.REFERENCE_LOSS, r.p)
        )
        for result in _select_first_per_test(significant):
            parts.append(f"{_format_observation(result)}.")
            if result.is_controlled or finding != FITTED:
                parts.append(_format_conclusion(result))
        if finding != FITTED:
            parts.append(scope)
    elif finding == NO_EVIDENCE:
        informative = [result for result in results if result.is_informative]
        informative.sort(key=lambda result: result.min_detectable_rate or 0)
        for result in _select_first_per_test(informative):
            parts.append(f"{_format_observation(result, with_power=True)}.")
        parts += ["Weaker or other fitting is not ruled out.", *remarks, scope]
    else:
        if reasons := "; ".join(dict.fromkeys(filter(None, map(_format_untested_reason, results)))):
            parts.append(f"No test could show less than most clips being copied: {reasons}.")
        parts += remarks
    return " ".join(filter(None, parts))


def _select_first_per_test(results: Iterable[TestResult]) -> Iterable[TestResult]:
    result_by_test: dict[str, TestResult] = {}
    for result in results:
        result_by_test.setdefault(result.test, result)
    return result_by_test.values()


def _format_observation(result: TestResult, *, with_power: bool = False) -> str:
    rate, baseline = result.rate or 0, result.baseline_rate
    count, figures = f"{result.k:,.0f} of {result.n:,.0f}", []
    if result.measure == Measure.ERROR_RATE:
        text = f"Has an error rate of {rate:.1%} on the benchmark"
        text += f", and {baseline:.1%} on held-out clips"
    elif result.measure == Measure.REFERENCE_LOSS:
        text = f"Has a loss of {rate:.2f} nats per word of the reference on the benchmark"
        text += f", and {baseline:.2f} on held-out clips"
    elif result.measure != Measure.CONTROL_GAP:
        key = f"the key '{result.subject}'" if result.subject else "the secret key"
        percent = format_percent(min(1, max(0, rate)))
        template = _OBSERVATION_TEMPLATES[result.measure]
        text = template.format(count=count, key=key, rate=percent, n=result.n)
        if result.measure != Measure.SPELLINGS:
            figures.append(format_percent(rate))
        if baseline is not None:
            figures.append(f"peers {format_percent(baseline)}")
    elif result.n and result.test in _CONTROL_TEMPLATES:
        text = f"{_CONTROL_TEMPLATES[result.test].format(count=count)} in {result.subject}"
        figures += [format_percent(rate), f"{format_percent(baseline or 0)} in {result.control}"]
    else:
        text = f"Has {result.metric} of {rate:.2f} in {result.subject}"
        text += f", and {baseline:.2f} in {result.control}"
    if result.missing:
        figures.append(f"{result.missing:,} with no output counted against this")
    if with_power:
        power = f"minimum detectable rate {format_percent(result.min_detectable_rate or 0)}"
        is_copy_test = result.test in (EXACT_MATCH_TEST, HELD_OUT_TEST, MARKS)
        if is_copy_test and result.measure != Measure.CONTROL_GAP:
            power += f" of {'marks' if result.test == MARKS else 'clips'} copied"
        figures.append(power)
    return f"{text} ({'; '.join(figures)})" if figures else text


def _format_conclusion(result: TestResult) -> str:
    if result.measure == Measure.CONTROL_GAP or not result.is_controlled:
        return _CONCLUSIONS.get(result.measure, "")
    frequency = "less than once in a billion tries"
    if result.p and result.p > 1e-9:
        frequency = f"about once in {float(f'{1 / result.p:.2g}'):,.0f} tries"
    if result.test == MARKS:
        return f"Given its habits, a model that never saw them would do so well {frequency}."
    return f"With a random split, a model that saw neither part shows such a gap {frequency}."


def _format_remark(result: TestResult) -> str:
    """Return a sentence if `result` shows an effect that supports no positive finding, or ""."""
    if result.limitation == Limitation.FIXED_SPELLING:
        return (
            "It spells all marks of a kind one way. A formatter behind the model would hide them."
        )
    if result.limitation == Limitation.HARDER_CONTROL:
        return f"{_format_observation(result)}, but {result.detail}."
    if result.limitation == Limitation.SHARED_GAP:
        return (
            f"{_format_observation(result)}, but the other models have such a gap too. Either the "
            "split was not random, or all were trained on the benchmark: add a model that was not."
        )
    if result.corrected_p is not None and result.corrected_p < ALPHA:
        return f"{_format_observation(result)}. Chance does that too often for a claim."
    return ""


def _format_untested_reason(result: TestResult) -> str:
    """Return a clause that states why `result` is uninformative."""
    if result.limitation and (result.test, result.limitation) in _REQUIREMENTS:
        return _REQUIREMENTS[result.test, result.limitation]
    if result.limitation in (Limitation.HARDER_CONTROL, Limitation.SHARED_GAP):
        return ""
    if result.test == HELD_OUT_TEST:
        return "the held-out part is too small"
    if result.measure == Measure.CONTROL_GAP:
        groups = f"{result.subject} and {result.control}"
        return f"too few cases or speakers to compare {result.metric} in {groups}"
    noun = _CASE_NOUNS.get(result.measure) or _CASE_NOUNS[result.test]
    cases = format_count(round(result.n), noun)
    if result.missing:
        cases += f", {result.missing:,} with no output"
    if result.bound and result.bound >= MAJORITY_SHARE:
        return f"an honest model could reach {format_percent(result.bound)} on its {cases}"
    return f"it has only {cases}" if result.n else f"it has {cases}"
