"""The definitions of the probe-independent metrics, and the set of all metrics in a run."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Literal

from probegen.core.errors import InputError
from probegen.probes import Probe
from probegen.probes.likelihoods import TRANSLATED_TARGET_RATE
from probegen.scoring.key_errors import KEYWORD_CATEGORIES
from probegen.scoring.normalizers import FOLDED_CER, METRIC_HEADINGS, MIXED_ERROR_RATE
from probegen.stats.metrics import Metric

UNDISPUTED_WER = "undisputed_wer"

_define_rate = partial(Metric, kind="rate", table_title="Error rates", is_per_clip=True)
_define_share = partial(Metric, shown="value", table_title="Error rates", is_per_clip=True)


def _define_error_rate(name: str, title: str, definition: str) -> Metric:
    return _define_rate(name, title, definition, column_heading=METRIC_HEADINGS[name])


def _define_original_rate(name: str, title: str) -> Metric:
    text = f"`{name}` on `original`, over the words that an edited condition is scored on"
    heading = "original, same words"
    return _define_rate(f"original_{name}", title, text, shown="value", column_heading=heading)


_GENERAL_METRICS = (
    _define_error_rate("wer", "Word error rate", "(substituted + deleted + inserted) / words"),
    _define_original_rate("wer", "Word error rate before the edit"),
    _define_error_rate("cer", "Character error rate", "The same as `wer`, on characters"),
    _define_original_rate("cer", "Character error rate before the edit"),
    _define_error_rate(
        FOLDED_CER,
        "Character error rate, folded",
        "`cer` in which the script and the form of a number are no error",
    ),
    _define_original_rate(FOLDED_CER, "Character error rate, folded, before the edit"),
    _define_error_rate(
        MIXED_ERROR_RATE, "Mixed error rate", "`cer` in which a word in Latin letters is one unit"
    ),
    _define_rate(
        UNDISPUTED_WER,
        "Error rate without the disputed places",
        "The main error rate on `original`, without the places where the reference is in dispute",
        shown="file",
        needs_independence=True,
    ),
    _define_rate(
        "shift", "Shift", "The error rate against the output on `original`", shown="interval"
    ),
    _define_rate(
        "errors",
        "Errors that change a fact",
        "Errors in one category of words / such words in the references",
        shown="file",
        is_sparse=True,
    ),
    _define_share("hallucination", "Hallucination", "The share of empty references that got text"),
    _define_share("coverage", "Coverage", "The share of outputs that are there and not empty"),
    _define_share(
        "truncated", "Cut short", "The share of outputs cut at a token limit", is_sparse=True
    ),
    _define_share(
        "unscored", "Unscored", "The share of verdicts that are unscored", is_per_clip=False
    ),
    TRANSLATED_TARGET_RATE,
)


def collect_metrics(probes: Iterable[Probe], extra: Iterable[Metric] = ()) -> dict[str, Metric]:
    """Return the general metrics, the metrics of `probes` and the `extra` metrics, by name."""
    metrics = {metric.name: metric for metric in _GENERAL_METRICS}
    for metric in (*(metric for probe in probes for metric in probe.list_metrics()), *extra):
        definition = metric
        if metric.measure:  # its k may exceed its n, so it is never a proportion
            kind: Literal["mean", "rate"] = "mean" if metric.kind == "mean" else "rate"
            definition = replace(metric, is_per_clip=True, kind=kind)
        if metrics.setdefault(metric.name, definition) != definition:
            raise InputError(f"Duplicate metric name {metric.name!r}: expected unique names.")
    return metrics


def list_metric_names(
    probes: Mapping[str, Probe], extra: Iterable[Metric], language: str
) -> list[str]:
    """Return the metric names that a recipe's hypothesis can use."""
    suffixes = {"errors": KEYWORD_CATEGORIES, TRANSLATED_TARGET_RATE.name: ("spoken", "unspoken")}
    excluded_prefixes = ("original_", *suffixes)
    names = [
        m.name for m in (*_GENERAL_METRICS, *extra) if not m.name.startswith(excluded_prefixes)
    ]
    names.remove(UNDISPUTED_WER)  # it is defined for only one condition
    names += [f"{name}:{suffix}" for name in suffixes for suffix in suffixes[name]]
    for probe in probes.values():
        names += probe.list_metric_names(language, probes)
    return list(dict.fromkeys(names))
