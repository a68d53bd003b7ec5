"""Rendering `report.html` from a result directory."""

import base64
import json
from functools import cache, partial
from pathlib import Path

from probegen.core.digests import compute_digest, digest_file
from probegen.core.errors import InputError
from probegen.io import results as files
from probegen.io.cache import Cache
from probegen.io.explanations import read_explanations
from probegen.io.input_digests import require_current_scores
from probegen.io.results import ResultDirectory
from probegen.io.variant_store import MANIFEST_FILE, SKIPPED_FILE
from probegen.reporting import evidence, overview, results
from probegen.reporting.allowlist import filter_run
from probegen.reporting.glossary import find_terms
from probegen.reporting.ranking import build_ranking
from probegen.reporting.sentences.datasets import get_dataset_labels
from probegen.reporting.study.conditions import describe_conditions
from probegen.reporting.study.results import read_results
from probegen.scoring.findings import POSITIVE_FINDINGS

_PACKAGE_DIRECTORY = Path(__file__).parent
_SETTINGS_KEYS = (
    "format_version recipe inputs language models helpers panel scoring thresholds libraries"
).split()
_UNRENDERED_KEYS = ("written", "unverified", "digest")
_INPUT_FILES = (
    *(MANIFEST_FILE, SKIPPED_FILE, files.EXAMPLES_FILE, files.CASES_FILE, files.DIFFERENCES_FILE),
    *(*files.REQUIRED_SCORE_FILES, files.EXPLANATIONS_FILE),
    *(files.FINDINGS_FILE, files.BREAKDOWN_FILE, files.EVIDENCE_FILE),
)


def write_report(directory: ResultDirectory) -> Path:
    """Write `report.html`, `plots/` and `tables/`, from the cache if no input has changed."""
    _require_scores(directory)
    input_paths = [*map(directory.get_path, _INPUT_FILES), *directory.list_files("predictions")]
    input_paths += sorted([*_PACKAGE_DIRECTORY.rglob("*.py"), *_PACKAGE_DIRECTORY.glob("web/*")])
    digests = [digest_file(path) for path in input_paths if path.is_file()]
    metadata = {k: v for k, v in directory.metadata.to_json().items() if k not in _UNRENDERED_KEYS}
    cache_key = compute_digest(digests, metadata, len(directory.list_files("audio")))
    render_files = cache(partial(_render_files, directory, max_embedded=None))
    try:
        report_files = Cache().get_or_compute_files("reports", cache_key, render_files)
    except OSError:  # the cache is optional here, so a read-only cache is not an error
        report_files = render_files()
    directory.write_files(report_files, replace_prefixes=("plots/", "tables/"))
    return directory.path / files.REPORT_FILE


def render_standalone_report(directory: ResultDirectory, examples: int) -> bytes:
    """Return a report that embeds the audio of at most `examples` clips."""
    _require_scores(directory)
    return _render_files(directory, max_embedded=examples)[files.REPORT_FILE]


def _require_scores(directory: ResultDirectory) -> None:
    if directory.metadata.scoring is None or not directory.get_path(files.METRICS_FILE).is_file():
        raise InputError(f"{directory.path} contains no scores. Run `probegen score` first.")
    require_current_scores(directory)


def _render_files(directory: ResultDirectory, max_embedded: int | None) -> dict[str, bytes]:
    import jinja2

    from probegen.reporting.cases import collect_cases
    from probegen.reporting.players import get_audio_url
    from probegen.reporting.plots import draw_plots
    from probegen.reporting.study.section import build_study_section

    metadata, findings = directory.metadata, results.read_model_findings(directory)
    cells = results.read_model_findings(directory, files.FINDINGS_FILE)
    dataset_labels = get_dataset_labels(cells)
    rates = results.read_rates(directory, dataset_labels)
    models = list(dict.fromkeys([row.model for row in findings] + [r.row.model for r in rates]))
    flagged_models = [row.model for row in findings if row.finding in POSITIVE_FINDINGS]
    plots = draw_plots(rates, metadata.sweeps, models, flagged_models)
    test_results = results.read_test_results(directory)
    evidence_rows = evidence.group_evidence_by_model(rates, test_results, dataset_labels)
    test_rates = [r for rows in evidence_rows.values() for r, _ in rows if r.has_test_counts]
    baseline_models = results.find_baseline_models(rates)
    case_models = [model for model in models if model not in baseline_models]
    dataset_tables = list(overview.iter_dataset_tables(cells, metadata))
    case_findings = cells if dataset_tables else findings
    cases = collect_cases(directory, case_models, case_findings, rates + test_rates, max_embedded)
    study_results = read_results(directory, findings, cells, rates)
    study = build_study_section(study_results, with_clip=max_embedded != 0)
    ranked_by, is_standalone = metadata.ranked_by or "wer", max_embedded is not None
    corpus_name = overview.get_corpus_name(metadata, is_shared=is_standalone)
    if dataset_tables:
        corpus_name = overview.format_dataset_names([table.label for table in dataset_tables])
    elif baseline_models and metadata.inputs and not is_standalone:
        corpus_name = cells[0].dataset or corpus_name  # `inputs` has only the new models' files
    shared_run = filter_run(metadata.to_json())
    settings = {name: shared_run[name] for name in _SETTINGS_KEYS if shared_run.get(name)}
    script_data = {
        "models": case_models,
        "baseline_models": sorted(baseline_models),
        "dataset_labels": dataset_labels if dataset_tables else {},
        "total_clip_count": cases.total_clip_count,
        "flagged_models": flagged_models,
        "clips": cases.clips,
        "review_columns": list(next(iter(cases.review_rows), ())),
        "review_rows": [list(row.values()) for row in cases.review_rows],
        "is_standalone": is_standalone,
        "ranked_by": ranked_by,
        "unit_separator": " " if ranked_by == "wer" else "",
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PACKAGE_DIRECTORY / "web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        find_terms=find_terms,
        build_url_fragment=results.build_url_fragment,
        split_sentence_links=evidence.split_sentence_links,
        select_evidence_rates=evidence.select_evidence_rates,
        get_audio_url=partial(get_audio_url, directory, embed=is_standalone),
    )
    environment.filters["zip"] = lambda *columns: list(zip(*columns, strict=True))
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    html = environment.get_template("page.html").render(
        metadata=shared_run,
        corpus_name=corpus_name,
        description=metadata.recipe.description,
        summary=overview.format_summary(findings, dataset_tables),
        models=findings,
        ranking=build_ranking(findings, cells, metadata),
        dataset_tables=dataset_tables,
        baseline_models=baseline_models,
        ranked_by=ranked_by,
        rates_by_key={rate.key: rate for rate in rates},
        evidence=evidence_rows,
        conditions=describe_conditions(metadata.recipe),
        rates=rates,
        contrasts=results.read_contrasts(directory, rates),
        explanations=read_explanations(directory),
        plots=plots,
        study=study,
        cases=cases,
        data_json=_encode_script_json(script_data),
        text_clips_json=_encode_script_json(cases.text_clips),
        rates_json=_encode_script_json(cases.rate_cases),
        skip_counts=results.count_skip_reasons(directory),
        checks=results.summarize_checks(directory),
        notes=[*shared_run.get("generation_notes", ()), *shared_run.get("scoring_notes", ())],
        settings=json.dumps(settings, indent=2, ensure_ascii=False),
        is_standalone=is_standalone,
    )
    plot_files = {f"plots/{plot.name}.svg": plot.svg_bytes for plot in plots}
    return {files.REPORT_FILE: html.encode(errors="backslashreplace"), **plot_files, **study.files}


def _encode_script_json(data: object) -> str:
    """Return `data` as JSON with "<" escaped, so that it cannot close a script element."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
