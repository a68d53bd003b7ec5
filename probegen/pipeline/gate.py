"""The gate for a training pipeline: `--fail-on`, `--check` and `--expect`."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from pydantic import field_validator

from probegen.core.comparisons import Comparison
from probegen.core.errors import CheckError, InputError, ProbegenError, format_suggestion
from probegen.core.settings import Settings, to_list
from probegen.core.validation import RecipeError
from probegen.io.metadata import RunMetadata
from probegen.pipeline.recipe.expectations import Hypothesis, HypothesisResolver
from probegen.pipeline.scores import Scores
from probegen.scoring.contrasts import SUPPORTED
from probegen.scoring.findings import FITTED, NO_EVIDENCE, SUSPECT, UNTESTED, ModelFinding
from probegen.scoring.inputs import ScoringInput
from probegen.scoring.metrics import UNDISPUTED_WER, list_metric_names
from probegen.scoring.settings import ScoringSettings

log = logging.getLogger("probegen")

_FAILING_FINDINGS = {None: (), SUSPECT: (SUSPECT, FITTED), FITTED: (FITTED,)}  # by `fail_on`


class NotSupportedError(ProbegenError):
    """A hypothesis that `check` or `expect` requires is not supported."""


class GateOptions(Settings):
    fail_on: Literal["suspect", "fitted"] | None = None
    check: bool = False  # requires the recipe's hypotheses
    expect: list[Hypothesis] = []

    _wrap_expect = field_validator("expect", mode="before")(to_list)


def add_expectations(
    inputs: ScoringInput, options: GateOptions, settings: ScoringSettings, metadata: RunMetadata
) -> ScoringInput:
    """Return a copy of `inputs` that also has the comparisons of `options.expect`."""
    if options.check and not (options.expect or any(c.stated for c in inputs.comparisons)):
        raise InputError(
            "--check requires `hypotheses` in the recipe of a probe set. Otherwise state one "
            'with --expect, as in --expect "new <= old + 0.2".'
        )
    if not options.expect:
        return inputs
    if inputs.has_pooled_corpora:
        datasets = list(dict.fromkeys(variants[0].corpus for variants in inputs.iter_clips()))
        corpora = {name: name for name in datasets if name}
    else:
        datasets, recipe = [""], metadata.recipe
        corpora = {recipe.corpus.name: "", **{name: name for name in recipe.controls}}
    sweeps = dict.fromkeys(inputs.conditions, "") | {n: s.sweep for n, s in metadata.sweeps.items()}
    resolver = HypothesisResolver(sweeps, corpora, inputs.models)
    metrics = list_metric_names(inputs.probes, settings.load_extra_metrics(), inputs.language)
    metrics.append(UNDISPUTED_WER)
    comparisons = list(inputs.comparisons)
    for hypothesis in options.expect:
        try:
            if hypothesis.metric and hypothesis.metric not in metrics:
                hint = format_suggestion(hypothesis.metric, metrics)
                raise RecipeError((), f"unknown metric '{hypothesis.metric}'. {hint}")
            for comparison in resolver.iter_comparisons(hypothesis, ()):
                comparisons += _iter_dataset_comparisons(comparison, datasets)
        except RecipeError as error:
            raise InputError(f"In --expect {hypothesis.title!r}: {error}") from None
    distinct_comparisons: dict[object, Comparison] = {}  # the recipe may state an expectation too
    for c in comparisons:
        distinct_comparisons.setdefault((c.name, c.metric, c.groups, c.direction, c.bound), c)
    return replace(inputs, comparisons=list(distinct_comparisons.values()))


def _iter_dataset_comparisons(
    comparison: Comparison, datasets: Sequence[str]
) -> Iterator[Comparison]:
    """Yield `comparison` for each of `datasets`, so that a gain on one hides no loss on another."""
    if all(group.corpus for group in comparison.groups):
        yield comparison
        return
    for dataset in datasets:
        groups = tuple(g._replace(corpus=g.corpus or dataset) for g in comparison.groups)
        suffix = f" on {dataset}" if len(datasets) > 1 else ""
        a, b = (label and label + suffix for label in (comparison.a, comparison.b))
        yield comparison._replace(a=a, b=b, groups=groups)


def enforce_gate(scores: Scores, options: GateOptions) -> Scores:
    """Return `scores` with the gate's result in `conclusions`, unless the gate fails.

    Raises:
        CheckError: A model has the finding `options.fail_on`, or a stronger one.
        NotSupportedError: No model has such a finding, but a required hypothesis is not supported.
    """
    titles = {hypothesis.title for hypothesis in options.expect}
    titles.update(scores.stated_hypotheses if options.check else ())
    unsupported = [r for r in scores.contrasts if r.hypothesis in titles and r.finding != SUPPORTED]
    failing_findings = _FAILING_FINDINGS[options.fail_on]
    models = [row for row in scores.models if row.model not in scores.baseline_models]
    flagged = [row for row in models if row.finding in failing_findings]

    conclusions, failures = list(scores.conclusions), []
    if flagged:
        failures.append(f"--fail-on {options.fail_on} failed:")
        failures += [f"- {row.model} is {row.finding}. {row.sentence}" for row in flagged]
    elif options.fail_on:
        conclusions.append(f"--fail-on passed: no model is {' or '.join(failing_findings)}.")
    for warning in _iter_coverage_warnings(models, scores) if options.fail_on else ():
        conclusions.append(warning)
        log.warning(warning, extra={"is_in_scores": True})
    if unsupported:
        failures.append("Unsupported hypotheses:")
        failures += [f"- '{r.hypothesis}' is {r.finding}. {r.sentence}" for r in unsupported]
    elif titles:
        conclusions.append("The check passed: every required hypothesis is supported.")
    scores = replace(scores, conclusions=conclusions)
    if failures:
        error = (CheckError if flagged else NotSupportedError)("\n".join(failures))
        error.scores = scores
        raise error
    return scores


def _iter_coverage_warnings(models: Sequence[ModelFinding], scores: Scores) -> Iterator[str]:
    """Yield the warnings about models that `fail_on` could not test, or tested only in part."""
    if untested := [row.model for row in models if row.finding == UNTESTED]:
        yield (
            f"--fail-on could not test {', '.join(untested)} for benchmark fitting. A model that "
            "is `untested` passes, even if it is fitted."
        )
    unflagged = {row.model for row in models if row.finding == NO_EVIDENCE}
    if incomplete := sorted({row.model for row in scores.evidence if row.missing} & unflagged):
        yield f"--fail-on tested {', '.join(incomplete)} only in part, because outputs are missing."
