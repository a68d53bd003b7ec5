"""The sentences of the result tables, formatted from their numbers."""

from dataclasses import replace

from probegen.reporting.sentences.contrasts import format_confound, format_contrast
from probegen.reporting.sentences.datasets import add_finding_sentences
from probegen.scoring.score_tables import ScoreTables


def add_sentences(tables: ScoreTables) -> ScoreTables:
    """Return a copy of `tables` with the `sentence` columns and the evidence's `detail` as text."""
    evidence = [
        row if isinstance(row.detail, str) else row._replace(detail=format_confound(row.detail))
        for row in tables.evidence
    ]
    models, findings = add_finding_sentences(tables, evidence)
    test_count = sum(result.comparison.bound is None for result in tables.contrast_results)
    contrasts = [
        result.row._replace(sentence=format_contrast(result, test_count))
        for result in tables.contrast_results
    ]
    return replace(tables, models=models, findings=findings, evidence=evidence, contrasts=contrasts)
