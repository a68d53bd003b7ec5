"""`Scores`: the results of an experiment."""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from probegen.core.errors import InputError, format_suggestion
from probegen.io.metadata import RunMetadata
from probegen.io.results import BASELINE_FILE, ResultDirectory
from probegen.pipeline.baseline_file import write_baseline
from probegen.pipeline.score_files import write_score_files
from probegen.pipeline.score_sources import ProbeSetSource, ScoreSource, require_unchanged
from probegen.reporting.notebook import format_scores_html, format_scores_text
from probegen.reporting.study.clip_table import AUTO_CLIP, build_clip_table
from probegen.reporting.study.metric_table import build_metric_table
from probegen.reporting.study.results import ClipOutputs, StudyResults, collect_results
from probegen.reporting.tables import Table
from probegen.scoring.score_tables import ScoreTables

if TYPE_CHECKING:
    from probegen.reporting.plots import Plot
    from probegen.reporting.study.figures import StudyFigures

log = logging.getLogger("probegen")


@dataclass(frozen=True, repr=False)
class Scores(ScoreTables):
    """The findings, metrics and verdicts of an experiment.

    Each table is a list of named tuples, which `pandas.DataFrame` accepts.

    Attributes:
        models: The rank and the finding of each model.
        findings: The same for each model and dataset.
        evidence: The result of each test for each model.
        metrics: The estimate for each model, condition and metric.
        contrasts: The tests of the recipe's hypotheses.
        comparisons: The tests between pairs of models.
        verdicts: The verdict for each model and target.
        marks: The tests of marks.
        notes: Caveats and remarks on the run.
        directory: The result directory, or None if the scores are only in memory.
    """

    directory: Path | None = None
    conclusions: list[str] = field(default_factory=list)  # of a command such as `calibrate`
    metadata: RunMetadata = field(default_factory=RunMetadata, compare=False)
    source: ScoreSource | None = field(default=None, compare=False)

    def save(self, directory: Path | str, *, report: bool = True) -> Self:
        """Write a result directory, as `probegen run` or `probegen score` does.

        Args:
            directory: The destination. It is created if necessary.
            report: Whether to write `report.html` and the plots.

        Returns:
            These scores, with `directory` set.

        Raises:
            InputError: The destination holds another kind of result, or edited result files.
        """
        if self.source is None:
            raise InputError("A shard has no scores to save. Run again without `shard`.")
        destination = ResultDirectory(directory)
        with destination.open_for_writing(self.source.kind):
            return write_scores(self, destination, report=report)

    @cached_property
    def plots(self) -> dict[str, Plot]:
        """The plots of the report, by name."""
        from probegen.reporting.plots import draw_plots

        results = self._results
        plots = draw_plots(
            results.rates, self.metadata.sweeps, results.models, results.flagged_models
        )
        return {plot.name: plot for plot in (*self._figures.plots, *plots)}

    def plot(self, name: str = "wer") -> Plot:
        """Return one plot. A notebook displays it, and its `save(path)` writes SVG, PDF or PNG.

        Args:
            name: A key of `plots`, such as "masked_recovery" or "voice-ladder".

        Returns:
            The plot.

        Raises:
            InputError: There is no plot with this name, or these scores have no data for it.
        """
        key = name.replace(":", "-")
        if reason := self._figures.missing_reasons.get(key):
            raise InputError(f"Cannot draw {name!r}: {reason}.")
        if (plot := self.plots.get(key)) is None:
            raise InputError(f"Unknown plot {name!r}. {format_suggestion(name, self.plots)}")
        return plot

    def tabulate_metric(self, metric: str) -> Table:
        """Return the table of one metric, with a row per model and a column per condition.

        Args:
            metric: The metric's name, such as "wer" or "accept_ref:plain".

        Returns:
            The table. A notebook displays it, and its `save(path)` writes Markdown or LaTeX.

        Raises:
            InputError: The metric is unknown, or has no value in these scores.
        """
        return build_metric_table(self._results, metric)

    def tabulate_clip(self, clip: str = AUTO_CLIP) -> Table:
        """Return the outputs on one clip, with a row per model and a column per voice.

        Args:
            clip: The clip's id in the corpus. "auto" selects the clip on which the voice changes
                the verdicts of the most models.

        Returns:
            The table. A notebook displays it, and its `save(path)` writes Markdown or LaTeX.

        Raises:
            InputError: The clip is unknown, or has no target in a synthesized voice.
        """
        return build_clip_table(self._results, clip)

    @cached_property
    def _results(self) -> StudyResults:
        return collect_results(self, self.metadata, self._read_clip_outputs)

    @cached_property
    def _figures(self) -> StudyFigures:
        from probegen.reporting.study.figures import draw_study_figures

        return draw_study_figures(self._results)

    def _read_clip_outputs(self) -> ClipOutputs:
        if not isinstance(self.source, ProbeSetSource):
            return ClipOutputs([], [], [])
        require_unchanged(store := self.source.store)
        return ClipOutputs(store.iter_clip_variants(), self.source.predictions, self.verdicts)

    def __repr__(self) -> str:
        return format_scores_text(self)

    def _repr_html_(self) -> str:
        return format_scores_html(self, self.metadata, list(self.plots.values()))


def write_scores[S: Scores](scores: S, directory: ResultDirectory, *, report: bool) -> S:
    """Write `scores` and their inputs into a directory that the caller has locked."""
    assert scores.source
    if report and scores.diffs is None:
        raise InputError("Scores that were computed with report=False require save(report=False).")
    directory.require_writable_scores(report=report)
    scores.source.save(directory)
    directory.clear_scores()
    write_score_files(scores, directory, report=report)
    baseline_path = directory.stage_file(BASELINE_FILE)
    write_baseline(baseline_path, scores.to_baseline(), scores.source.baseline_inputs)
    scoring_fields = (
        "scoring",
        "thresholds",
        "ranked_by",
        "scoring_notes",
        "metrics",
        "hypotheses",
    )
    directory.metadata = directory.metadata.merge(scores.metadata.select(*scoring_fields))
    for note in scores.notes:
        log.info(note, extra={"is_in_scores": True})
    if report:
        from probegen.reporting.page import write_report

        write_report(directory)
    return replace(scores, directory=directory.path)
