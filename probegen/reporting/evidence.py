"""The rates on each model's card, and the links from the counts in its sentence to their cases."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from probegen.core.comparisons import qualify_condition
from probegen.core.transcript import ORIGINAL
from probegen.probes.masked.probe import MASKED_RECOVERY
from probegen.probes.reference_error.probe import ACCEPT_REF_PLAIN
from probegen.reporting.results import Rate, select_main_rates
from probegen.reporting.sentences.findings import format_percent
from probegen.scoring.detectors.results import Measure, TestResult
from probegen.scoring.findings import POSITIVE_FINDINGS, ModelFinding

_ERROR_MEASURES = (Measure.CANDIDATE_ERRORS, Measure.CONFIRMED_ERRORS)
_MASK_MEASURES = (Measure.SILENCED_NUMBERS, Measure.SILENCED_WORDS)
_TEST_COUNT_NOTE = "As tested: a repeated clip counts once, and a missing output counts as no copy."


class EvidenceRow(NamedTuple):
    rate: Rate
    peer_rate: str  # formatted as in the sentence; empty unless a test compared `rate` with peers


def group_evidence_by_model(
    rates: list[Rate], tests: Sequence[TestResult], dataset_labels: Mapping[str, str]
) -> dict[str, list[EvidenceRow]]:
    """Return each model's main `rates`, with the counts of `tests` where a test used the rate.

    A metric of `original` is listed only there. Of several datasets, only a test pools the rates,
    since the models may have been run on different ones.
    """
    rates_by_model = defaultdict(list)
    for rate in rates:
        rates_by_model[rate.row.model].append(rate)
    tested_rows = {}
    for test in (test for test in tests if test.n):
        label = dataset_labels[test.dataset] if test.dataset else ""
        if tested_rate := _find_tested_rate(test, label, rates_by_model[test.model]):
            peer_rate = "" if test.baseline_rate is None else format_percent(test.baseline_rate)
            tested_rows[tested_rate.key] = EvidenceRow(tested_rate, peer_rate)
    main_rates = select_main_rates(rates)
    original_metrics = {rate.row.metric for rate in main_rates if rate.base_condition == ORIGINAL}
    rows = {
        rate.key: EvidenceRow(rate, "")
        for rate in main_rates
        if rate.row.metric not in original_metrics or rate.base_condition == ORIGINAL
        if len(dataset_labels) < 2 or rate.row.condition != ORIGINAL
    }
    evidence = defaultdict(list)
    for row in sorted((rows | tested_rows).values(), key=lambda r: (r.rate.sort_key, r.rate.title)):
        evidence[row.rate.row.model].append(row)
    return evidence


def _find_tested_rate(test: TestResult, label: str, rates: Sequence[Rate]) -> Rate | None:
    """Return the one of `rates` that `test` used on the dataset `label`, with the test's counts."""
    candidates = []
    if test.measure in _ERROR_MEASURES:
        key = test.model, qualify_condition(ORIGINAL, label), ACCEPT_REF_PLAIN
        candidates = [_apply_test_counts(rate, test) for rate in rates if rate.key == key]
    elif test.measure in _MASK_MEASURES:
        # `evidence.csv` does not name the condition, so the counts must identify it.
        masked_rates = (rate for rate in rates if rate.metric.name == MASKED_RECOVERY.name)
        counted = (_apply_test_counts(r, test) for r in masked_rates if "@" not in r.row.condition)
        candidates = [rate for rate in counted if rate.cases]
    return candidates[0] if len({rate.row.condition for rate in candidates}) == 1 else None


def _apply_test_counts(rate: Rate, test: TestResult) -> Rate:
    """Return `rate` with the counts of `test`. It has no cases if they do not add up to those."""
    if (rate.row.k, rate.row.n) == (test.k, test.n):
        return rate
    repeats = set(rate.cases.get("repeats", ()))
    cases = {name: [c for c in rate.cases.get(name, ()) if c not in repeats] for name in ("k", "n")}
    is_complete = (len(cases["k"]), len(cases["n"]) + test.missing) == (test.k, test.n)
    row = rate.row._replace(value=test.rate, low=None, high=None, k=test.k, n=round(test.n))
    row = row._replace(note=_TEST_COUNT_NOTE)
    return rate._replace(row=row, cases=cases if is_complete else {}, has_test_counts=True)


def split_sentence_links(
    model: ModelFinding, evidence: Sequence[EvidenceRow], condition: str = ""
) -> list[tuple[str, str]]:
    """Return (text, URL) segments of `model.sentence`. `condition` restricts the linked rates."""
    rates = [rate for rate, _ in evidence if condition in ("", rate.row.condition)]
    return list(_iter_sentence_segments(model.sentence, rates))


def _iter_sentence_segments(sentence: str, rates: Sequence[Rate]) -> Iterator[tuple[str, str]]:
    """Yield (text, URL) segments of `sentence`. A count that matches one case set gets a URL."""
    links_by_count = defaultdict[str, dict[str, str]](dict)
    for rate in (rate for rate in rates if rate.metric.recites and "k" in rate.cases):
        count = f" {rate.row.k:,.0f} of {rate.row.n:,} "
        links_by_count[count][str(rate.cases["k"])] = rate.build_link()
    for count, links in links_by_count.items():
        prefix, match, suffix = sentence.partition(count)
        if match and len(links) == 1:
            yield from _iter_sentence_segments(f"{prefix} ", rates)
            yield count.strip(), min(links.values())
            yield from _iter_sentence_segments(f" {suffix}", rates)
            return
    yield sentence, ""


def select_evidence_rates(model: ModelFinding, evidence: Sequence[EvidenceRow]) -> list[Rate]:
    """Return one rate per metric from `evidence`.

    The list is empty if `model.finding` is not positive, or `model.sentence` links to a rate.
    """
    has_link = any(link for _, link in split_sentence_links(model, evidence))
    if has_link or model.finding not in POSITIVE_FINDINGS:
        return []
    rates = [rate for rate, _ in evidence if rate.metric.recites and rate.row.k and rate.cases]
    benchmark_rates = (rate for rate in reversed(rates) if "@" not in rate.row.condition)
    return list({rate.metric.name: rate for rate in benchmark_rates}.values())[::-1]
