"""Loading prediction files as a `ScoringInput`, without audio, torch or downloads."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from probegen.core.errors import InputError, format_count
from probegen.core.transcript import ORIGINAL, Span
from probegen.io.corpora.marked_sets import find_mark_metadata, read_mark_metadata
from probegen.io.entries import extract_metadata, get_speaker
from probegen.io.input_digests import digest_files
from probegen.io.metadata import RunMetadata
from probegen.io.predictions.duplicates import find_shared_clips, read_duration
from probegen.io.predictions.files import normalize_id
from probegen.io.predictions.line_files import MARKUP_COLUMN
from probegen.io.predictions.pairing import PairedCorpus
from probegen.io.predictions.review import ClipKey, read_corrections
from probegen.io.speakers import unify_speaker_names
from probegen.io.variants import Variant
from probegen.languages import parse_language_code
from probegen.pipeline.baseline import select_new_models
from probegen.pipeline.baseline_file import SavedBaseline
from probegen.pipeline.prediction_corpora import (
    PredictionCorpora,
    read_baseline_corpora,
    read_corpora,
)
from probegen.pipeline.review import Review
from probegen.pipeline.score_options import ScoreOptions
from probegen.pipeline.score_sources import PredictionFileSource
from probegen.probes import Marks, Probe, ReferenceErrors, Spelling
from probegen.probes.finder import TargetFinder
from probegen.probes.reference_alternatives import ReferenceAlternatives
from probegen.probes.reference_error.probe import build_corrected_transcript
from probegen.scoring.caveats import Caveats
from probegen.scoring.hypothesis_matrix import DatasetReferences, HypothesisMatrix
from probegen.scoring.inputs import ScoringInput
from probegen.scoring.panel import find_consensus_errors, validate_panel
from probegen.scoring.scorer import ModelOutputs, get_untruncated_texts
from probegen.text.reference_errors import ReferenceEdit


class _ErrorSearch(NamedTuple):
    """The result of the search for reference errors."""

    errors: Mapping[str, list[ReferenceEdit]]  # by variant id
    searched_ids: Collection[str]
    panel: Sequence[str]
    voters: Collection[str]  # the models that found the errors in a reviewed file
    is_corrected: bool
    has_run: bool
    notes: list[str]
    rejected_rows: Sequence[dict[str, Any]] = ()  # of a reviewed file


def load_scoring_input(
    paths: Sequence[Path], options: ScoreOptions, baseline: SavedBaseline | None
) -> tuple[ScoringInput, PredictionFileSource]:
    """Read the prediction files at `paths`, and find the targets in their references."""
    if options.panel and options.corrected:
        raise InputError("--panel and --corrected are mutually exclusive.")
    if baseline:
        marks_path = baseline.inputs["marks_path"] and Path(baseline.inputs["marks_path"])
        data = read_baseline_corpora(paths, options, baseline)
        shared_keys = set(map(tuple, baseline.inputs["shared_keys"]))
    else:
        marks_path = find_mark_metadata(options.references) if options.key else None
        code = options.language or (marks_path and read_mark_metadata(marks_path)["language"])
        data = read_corpora(paths, options, parse_language_code(code) if code else None)
        shared_keys, shared_notes = find_shared_clips(data.corpora)
        data.notes.extend(shared_notes)
    corpora, languages, notes = data.corpora, data.languages, data.notes
    language = languages[corpora[0].name]
    if len(set(languages.values())) > 1 and (options.corrected or options.key):
        raise InputError("--corrected and --key require datasets in one language.")
    references = {
        (corpus.name, clip_id): row.reference or ""
        for corpus in corpora
        for clip_id, row in corpus.references.items()
    }

    models = sorted({model for corpus in corpora for model in corpus.outputs})
    outputs = {model: _collect_outputs(model, corpora) for model in models}
    outputs = select_new_models(outputs, baseline) if baseline else outputs
    matrix = _build_matrix(data, outputs, options, baseline)
    if baseline:
        search = _reuse_reference_errors(baseline, matrix)
    else:
        search = _find_reference_errors(references, matrix, options, language)
    notes += search.notes

    spelling = Spelling(groups=options.spelling_groups, families=options.spelling_families)
    marks = Marks(key=options.key, facts=marks_path) if options.key else None
    probes: list[Probe] = [spelling, ReferenceErrors()] if search.has_run else [spelling]
    probes += [marks] if marks else []
    if empty_count := sum(not text.strip() for text in references.values()):
        notes.append(
            f"Found {format_count(empty_count, 'clip')} with an empty reference. Such a clip "
            "counts in `hallucination`, and not in the error rate."
        )
    finders = {}
    for code in dict.fromkeys(languages.values()):
        texts = {key: text for key, text in references.items() if languages[key[0]] == code}
        finders[code] = TargetFinder(probes, texts, code)
        notes += finders[code].notes
    variants, alternatives = _build_variants(data, search, finders, options)
    _set_nearest_transcripts(outputs.values(), alternatives)

    metadata, review = _describe_inputs(data.paths, options, language, search), None
    if search.has_run:
        transcripts = [(variant.corpus, variant.source_id, variant.script) for variant in variants]
        searched = [matrix.clips[id_].layout.script.transcript for id_ in search.searched_ids]
        review = Review(transcripts, searched, len(references), search.rejected_rows)
        metadata.reference_errors = review.counts
        metadata.rejected_errors = list(search.rejected_rows)
        notes.append(review.format_note())
    scoring_input = ScoringInput(
        lambda: ([variant] for variant in variants),
        len(variants),
        outputs,
        language,
        {probe.name: probe for probe in probes},
        caveats=Caveats(search.panel, search.voters),
        has_pooled_corpora=True,
        notes=notes,
        is_corrected=search.is_corrected,
        hypothesis_matrix=matrix,
        reference_choices=alternatives,
        published_mark_count=marks.get_published_count() if marks else 0,
        name=data.name,
        dataset_languages=languages if len(languages) > 1 else {},
        shared_keys=shared_keys,
    )
    baseline_inputs = {
        "corpora": data.to_json(options.by),
        "search": search._asdict(),
        "shared_keys": sorted(shared_keys),
        "marks_path": marks_path and str(marks_path.absolute()),
    }
    source_fields = (metadata, variants, outputs, review, options.corrected, baseline_inputs)
    return scoring_input, PredictionFileSource(*source_fields)


def _build_matrix(
    data: PredictionCorpora,
    outputs: Mapping[str, ModelOutputs],
    options: ScoreOptions,
    baseline: SavedBaseline | None,
) -> HypothesisMatrix:
    datasets = []
    for corpus in data.corpora:
        rows = corpus.references.items()
        references = {_format_variant_id(corpus.name, id_): r.reference or "" for id_, r in rows}
        datasets.append(DatasetReferences(references, data.languages[corpus.name]))
    stored = baseline.results.state.hypotheses if baseline else None
    families = options.resolve_families([*outputs, *(stored.digests if stored else ())])
    return HypothesisMatrix(datasets, get_untruncated_texts(outputs), families, stored)


def _collect_outputs(model: str, corpora: list[PairedCorpus]) -> ModelOutputs:
    texts = {
        _format_variant_id(corpus.name, clip_id): text
        for corpus in corpora
        for clip_id, text in corpus.outputs.get(model, {}).items()
    }
    truncated = {_format_variant_id(c.name, i) for c in corpora for i in c.truncated.get(model, ())}
    return ModelOutputs(texts, {}, [c.name for c in corpora if model not in c.outputs], truncated)


def _find_reference_errors(
    references: Mapping[ClipKey, str],
    matrix: HypothesisMatrix,
    options: ScoreOptions,
    language: str,
) -> _ErrorSearch:
    """Read the errors from `options.corrected`, or else find them by consensus in `matrix`."""
    if path := options.corrected:
        corrections = read_corrections(path, references, language, options.id_column)
        edits, notes, voters, rejected_rows = corrections
        errors = {_format_variant_id(*key): clip_edits for key, clip_edits in edits.items()}
        search = _ErrorSearch(errors, list(matrix.clips), [], list(voters), not voters, True, notes)
        return search._replace(rejected_rows=rejected_rows)
    if panel := options.resolve_panel(matrix.model_names):
        validate_panel(panel)
    errors, searched_ids, notes = find_consensus_errors(matrix, panel)
    errors = {variant_id: edits for variant_id, edits in errors.items() if edits}
    has_run = bool(panel) or matrix.vote.has_quorum
    return _ErrorSearch(errors, searched_ids, panel, [], False, has_run, notes)


def _reuse_reference_errors(baseline: SavedBaseline, matrix: HypothesisMatrix) -> _ErrorSearch:
    """Return the errors of `baseline`. None applies to a model whose own family's vote it needs."""
    search = _ErrorSearch(**baseline.inputs["search"])
    relatives = {m: set(families[-1]) - {m} for m, families in matrix.families_by_new_model.items()}

    def parse_edit(cells: list[Any]) -> ReferenceEdit:
        edit = ReferenceEdit(Span(*cells[0]), *cells[1:])
        exempt_models = [
            model
            for model, related in relatives.items()
            if (related.intersection(edit.not_for) if related else not edit.has_majority)
        ]
        return edit._replace(not_for=(*edit.not_for, *exempt_models))

    rows = baseline.inputs["search"]["errors"].items()
    return search._replace(errors={id_: list(map(parse_edit, edits)) for id_, edits in rows})


def _build_variants(
    data: PredictionCorpora,
    search: _ErrorSearch,
    finders: Mapping[str, TargetFinder],
    options: ScoreOptions,
) -> tuple[list[Variant], dict[str, ReferenceAlternatives]]:
    """Return one variant per clip and, by id, the alternatives of references with markup."""
    text_rows = {
        (c.name, clip_id): row for c in data.corpora for clip_id, row in c.references.items()
    }
    raw_speakers = [get_speaker(r.row, normalize_id(i)) for (_, i), r in text_rows.items()]
    speakers, speaker_notes = unify_speaker_names(raw_speakers)
    data.notes.extend(speaker_notes)
    variants, alternatives = [], {}
    for (key, text_row), raw_speaker in zip(text_rows.items(), raw_speakers, strict=True):
        (corpus, clip_id), row, language = key, text_row.row, data.languages[key[0]]
        variant_id, speaker = _format_variant_id(corpus, clip_id), speakers[raw_speaker]
        errors, finder = search.errors.get(variant_id, []), finders[language]
        if markup := row.get_text(MARKUP_COLUMN):
            try:
                alternatives[variant_id] = ReferenceAlternatives(markup, language, errors)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{row.location}: invalid `{MARKUP_COLUMN}`: {error}.") from None
            transcript = alternatives[variant_id].build_transcript(finder, clip_id, corpus)
        else:
            transcript = build_corrected_transcript(text_row.reference or "", language, errors)
            transcript = finder.add_targets(clip_id, transcript, corpus)
        metadata = extract_metadata(row, lambda name: False) if options.by else {}
        variant = Variant(variant_id, clip_id, transcript, ORIGINAL, corpus, speaker, metadata)
        variants.append(replace(variant, duration=read_duration(row)))
    return variants, alternatives


def _set_nearest_transcripts(
    all_outputs: Collection[ModelOutputs], alternatives: Mapping[str, ReferenceAlternatives]
) -> None:
    """Store in each of `all_outputs` the reference alternative closest to each hypothesis."""
    for variant_id, choices in alternatives.items():
        for outputs in all_outputs:
            if transcript := choices.get_closest_transcript(outputs.texts.get(variant_id)):
                outputs.nearest_transcripts[variant_id] = transcript


def _describe_inputs(
    paths: list[Path], options: ScoreOptions, language: str, search: _ErrorSearch
) -> RunMetadata:
    fields = {
        "inputs": list(map(str, paths)),
        "input_digests": digest_files([*paths, *filter(None, [options.references])]),
        "language": language,
        "panel": {"members": search.panel, "voters": search.voters},
        "corrected": options.corrected and str(options.corrected),
    }
    return RunMetadata.model_validate(fields)


def _format_variant_id(corpus: str, clip_id: str) -> str:
    return f"{corpus}~{clip_id}" if corpus else clip_id
