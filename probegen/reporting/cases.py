"""The clip data that the report embeds: texts, verdicts and word errors."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from probegen.core.redaction import redact_paths
from probegen.core.transcript import ORIGINAL, REFERENCE_ERROR, AnnotatedTranscript, Span, Target
from probegen.core.verdicts import BENCHMARK, SCORED_VERDICTS
from probegen.io.migrations import migrate_example_row, migrate_verdict_row
from probegen.io.predictions.probe_set import read_probe_set_predictions
from probegen.io.predictions.review import REVIEW_COLUMNS, compute_clip_digest, iter_review_rows
from probegen.io.results import DIFFERENCES_FILE, EXAMPLES_FILE, VERDICTS_FILE, ResultDirectory
from probegen.io.tables import read_rows
from probegen.probes import ReferenceErrors
from probegen.probes.judge import TargetJudge
from probegen.probes.spelling.targets import SPELLING
from probegen.reporting.players import build_player_data, find_time_range
from probegen.reporting.results import Rate
from probegen.scoring.findings import POSITIVE_FINDINGS, ModelFinding
from probegen.text.audibility import PLAIN, grade_reference_error
from probegen.text.layout import AlignedOutput, ReferenceLayout

_MAX_REPORT_ROWS = 150_000  # verdicts, variants, and outputs with errors
_MAX_TEXT_CHARACTERS = 20_000_000  # in the clips beyond `_MAX_REPORT_ROWS`
_MAX_EMBEDDED_VARIANTS = 16  # per clip

type JsonObject = dict[str, Any]

_get_verdict_cells = itemgetter("verdict", "at", "reason")


class ReportCases(NamedTuple):
    clips: list[JsonObject]
    text_clips: list[JsonObject]  # further clips, for the search: they have only their texts
    review_rows: list[JsonObject]  # every row of `reference-errors.csv`, even of omitted clips
    rate_cases: list[JsonObject]
    total_clip_count: int
    is_synthetic: bool  # whether every clip is synthetic


class _ClipRows(NamedTuple):
    variants: list[JsonObject]
    verdicts: list[JsonObject]
    differences: list[JsonObject]


class _HeapEntry(NamedTuple):
    priority: float
    negated_index: int  # breaks ties in favour of earlier clips
    row_count: int
    fields: JsonObject
    rows: _ClipRows


def collect_cases(
    directory: ResultDirectory,
    models: Sequence[str],
    findings: Sequence[ModelFinding],
    rates: Sequence[Rate],
    max_embedded: int | None,
) -> ReportCases:
    """Return the highest-priority clips of `directory` that fit into a report.

    Unless `max_embedded` is None, at most that many clips are returned, with embedded audio.
    Otherwise the texts of further clips are returned too, up to `_MAX_TEXT_CHARACTERS`.
    """
    model_indices = {model: index for index, model in enumerate(models)}
    voters, embed = directory.metadata.panel.model_names, max_embedded is not None
    heap, review_rows = list[_HeapEntry](), list[JsonObject]()
    text_clips = list[JsonObject]()
    positive_findings = [row for row in findings if row.finding in POSITIVE_FINDINGS]
    total_row_count = clip_count = synthetic_count = character_count = 0
    for clip_count, rows in enumerate(_iter_clip_rows(directory), 1):
        source_id = (rows.verdicts or rows.variants)[0]["source_id"]
        clip_id = redact_paths(source_id) if embed else source_id
        corpus = rows.variants[0]["corpus"]
        transcripts = [
            AnnotatedTranscript.from_json(row["script"]) for row in rows.variants if "script" in row
        ]
        review_indices = {}
        if transcripts:
            digest = compute_clip_digest((corpus, source_id), transcripts[0].full_reference)
            error_rows = iter_review_rows(clip_id, corpus, transcripts[0], voters)
            for error, row in zip(transcripts[0].reference_errors, error_rows, strict=True):
                review_indices[error] = len(review_rows)
                review_rows.append(dict(zip(REVIEW_COLUMNS, row, strict=True), clip=digest))
        flagged_models = {row.model for row in positive_findings if row.dataset in ("", corpus)}
        targets = _build_targets(rows, transcripts, model_indices, flagged_models, review_indices)
        synthetic_count += bool(rows.variants[0].get("synthetic"))
        row_count = sum(map(len, rows))
        priority = max((target["priority"] for target in targets), default=-1)
        fields = {"id": clip_id, "corpus": corpus, "targets": targets}
        entry = _HeapEntry(priority, -clip_count, row_count, fields, rows._replace(verdicts=[]))
        heapq.heappush(heap, entry)
        total_row_count += row_count
        while (total_row_count > _MAX_REPORT_ROWS and len(heap) > 1) or (
            max_embedded is not None and len(heap) > max_embedded
        ):
            entry = heapq.heappop(heap)
            total_row_count -= entry.row_count
            if not embed and character_count < _MAX_TEXT_CHARACTERS:
                variants = [_build_variant_texts(row, models) for row in entry.rows.variants]
                texts = (text for v in variants for text in (v["text"], *v["texts"]) if text)
                character_count += sum(map(len, texts))
                text_clips.append(entry.fields | {"targets": [], "variants": variants})
    for rejected_row in directory.metadata.rejected_errors:
        cells = {column: rejected_row[column] for column in (*REVIEW_COLUMNS, "clip")}
        review_rows.append(cells | {"id": redact_paths(cells["id"])} if embed else cells)
    heap.sort(key=lambda entry: -entry.negated_index)
    clips = [
        entry.fields | {"variants": list(_iter_variants(directory, entry, model_indices, embed))}
        for entry in heap
    ]
    variant_ids = [row["id"] for entry in heap for row in entry.rows.variants]
    rate_cases = list(_iter_rate_cases(rates, clips, variant_ids))
    is_synthetic = 0 < clip_count == synthetic_count
    return ReportCases(clips, text_clips, review_rows, rate_cases, clip_count, is_synthetic)


class _OrderedRowReader:
    """A sequential reader of a file whose rows are in the order of the variants."""

    def __init__(self, path: Path) -> None:
        self._rows = (row.cells for row in (read_rows(path) if path.is_file() else ()))
        self._next_row = next(self._rows, None)

    def read_rows_for(self, variant_ids: Collection[str]) -> Iterator[JsonObject]:
        while self._next_row and self._next_row["id"] in variant_ids:
            yield self._next_row
            self._next_row = next(self._rows, None)


def _iter_clip_rows(directory: ResultDirectory) -> Iterator[_ClipRows]:
    verdict_reader = _OrderedRowReader(directory.get_path(VERDICTS_FILE))
    difference_reader = _OrderedRowReader(directory.get_path(DIFFERENCES_FILE))
    rows = _iter_rows_with_outputs(directory)
    for _, group in groupby(rows, lambda row: (row["corpus"], row["source_id"])):
        variants = list(group)
        variant_ids = {row["id"] for row in variants}
        verdicts = list(map(migrate_verdict_row, verdict_reader.read_rows_for(variant_ids)))
        yield _ClipRows(variants, verdicts, list(difference_reader.read_rows_for(variant_ids)))


def _iter_rows_with_outputs(directory: ResultDirectory) -> Iterator[JsonObject]:
    if not directory.is_probe_set:
        for example in read_rows(directory.get_path(EXAMPLES_FILE)):
            yield migrate_example_row(example.cells)
        return
    predictions = list(read_probe_set_predictions(directory))
    for row in directory.iter_manifest_rows():
        yield row | {"outputs": {p.model: p.texts.get(row["id"]) for p in predictions}}


def _build_targets(
    clip: _ClipRows,
    transcripts: Sequence[AnnotatedTranscript],
    model_indices: dict[str, int],
    flagged_models: Collection[str],
    review_indices: dict[Target, int],
) -> list[JsonObject]:
    variant_indices = {row["id"]: index for index, row in enumerate(clip.variants)}
    rows_by_case, targets = defaultdict(list), []
    align_output = _create_output_aligner(transcripts[0]) if transcripts else None
    for row in clip.verdicts:
        rows_by_case[row["case"]].append(row)
    target_by_case = _find_targets(transcripts, (rows[-1] for rows in rows_by_case.values()))

    @cache
    def get_spans(variant_index: int) -> dict[int, Span]:
        spans = transcripts[variant_index].to_reference_spans(target_by_case.values())
        return dict(zip(target_by_case, spans, strict=True))

    for case, rows in rows_by_case.items():
        fields = {name: rows[-1][name] for name in ("probe", "kind", "benchmark", "faithful")}
        if target := target_by_case.get(case):
            fields["locations"] = {
                i: _locate_target(clip.variants[i], transcripts[i], target, get_spans(i)[case])
                for i in dict.fromkeys(variant_indices[row["id"]] for row in rows)
            }
            fields |= {"maskable": target.maskable, "only_for": target.only_for}
            if target.probe == REFERENCE_ERROR:
                fields["grade"] = grade_reference_error(transcripts[0], target).name
                fields |= {"checked": target.checked, "review": review_indices.get(target)}
                if align_output and target in review_indices:
                    outputs = clip.variants[0].get("outputs", {})
                    exempt_outputs = {
                        index: align_output(outputs[model])
                        for model, index in model_indices.items()
                        if outputs.get(model) is not None and not target.applies_to(model)
                    }
                    fields["exempt"] = _judge_exempt_outputs(target, exempt_outputs)
        fields["verdicts"] = [
            [variant_indices[row["id"]], model_indices[row["model"]], *_get_verdict_cells(row)]
            for row in rows
        ]
        priority = round(_compute_priority(fields, rows, flagged_models), 4)
        targets.append(fields | {"id": rows[-1]["target"], "case": case, "priority": priority})
    return targets


def _create_output_aligner(transcript: AnnotatedTranscript) -> Callable[[str], AlignedOutput]:
    get_layout = cache(lambda: ReferenceLayout(transcript))
    return cache(lambda text: AlignedOutput(get_layout(), text))


def _judge_exempt_outputs(target: Target, outputs: Mapping[int, AlignedOutput]) -> list[object]:
    """Return verdict rows for `outputs` of the first variant, which are keyed by model index.

    Scoring does not judge a model on a reference error that it helped to find.
    """
    if not outputs:
        return []
    judge = cache(TargetJudge(ReferenceErrors(), next(iter(outputs.values())).layout, target))
    verdicts = {index: judge(output) for index, output in outputs.items()}
    return [[0, index, v.verdict, v.output_span, v.reason] for index, v in verdicts.items()]


def _find_targets(
    transcripts: Sequence[AnnotatedTranscript], verdicts: Iterable[JsonObject]
) -> dict[int, Target]:
    """Return, by case, the target in `transcripts` that each row of `verdicts` refers to."""
    targets_by_id, target_by_case = defaultdict(list), dict[int, Target]()
    for target in dict.fromkeys(t for transcript in transcripts for t in transcript.targets):
        targets_by_id[target.id].append(target)
    for verdict in verdicts:
        for target in targets_by_id[verdict["target"]]:
            has_same_reading = target.maskable or target.faithful == verdict["faithful"]
            if has_same_reading and target.applies_to(verdict["model"]):
                target_by_case.setdefault(verdict["case"], target)
    return target_by_case


def _locate_target(
    row: JsonObject, transcript: AnnotatedTranscript, target: Target, reference_span: Span
) -> JsonObject:
    """Return the span of `target` in the variant's reference and, if aligned, in its audio."""
    start, end = reference_span
    is_present = row["text"][start:end] == target.benchmark  # false if a correction replaced it
    words = () if target.maskable else row.get("words", ())
    seconds = find_time_range(words, transcript, target.span)
    return {"text": [start, end] if is_present else None, "seconds": seconds}


def _compute_priority(
    target: JsonObject, verdict_rows: list[JsonObject], flagged_models: Collection[str]
) -> float:
    """Return the display priority of `target`, which is highest if the verdicts disagree."""
    # In an unmasked variant both readings are equal, so the verdict is uninformative.
    rows = [row for row in verdict_rows if row["faithful"] != row["benchmark"]]
    counts = Counter(row["verdict"] for row in rows)
    benchmark, faithful, other = (counts[name] / max(1, len(rows)) for name in SCORED_VERDICTS)
    score = bool(benchmark) + benchmark + 2 * min(benchmark, faithful) + other / 2
    if target["probe"] == SPELLING or target.get("only_for"):
        return score / 100
    if target.get("grade", PLAIN) != PLAIN:
        return 0.05 + score / 10
    copying_models = {row["model"] for row in rows if row["verdict"] == BENCHMARK}
    variant_count = len({row["id"] for row in rows}) if target.get("maskable") else 1
    return 0.05 + score + (3 + variant_count) * len(copying_models.intersection(flagged_models))


def _build_variant_texts(row: JsonObject, models: Iterable[str]) -> JsonObject:
    """Return the reference and the distinct outputs of the variant `row`.

    `outputs` has each model's index in `texts`, or -1 if `row` does not list the model. A text of
    None is a missing output.
    """
    outputs = row.get("outputs", {})
    texts = list(dict.fromkeys(outputs[model] for model in models if model in outputs))
    indices = [texts.index(outputs[model]) if model in outputs else -1 for model in models]
    condition = row.get("condition", ORIGINAL)
    return {"condition": condition, "text": row["text"], "texts": texts, "outputs": indices}


def _iter_variants(
    directory: ResultDirectory, clip: _HeapEntry, model_indices: dict[str, int], embed: bool
) -> Iterator[JsonObject]:
    diffs_by_variant, has_targets = defaultdict(list), bool(clip.fields["targets"])
    for diff in clip.rows.differences:
        diffs_by_variant[diff["id"]].append(diff)
    for index, row in enumerate(clip.rows.variants):
        diffs = diffs_by_variant[row["id"]]
        references = list(dict.fromkeys(tuple(diff["reference"]) for diff in diffs))
        variant = _build_variant_texts(row, model_indices)
        variant |= {"references": references, "differences": []}
        for diff in diffs:
            models = [model_indices[model] for model in diff["models"]]
            reference_index = references.index(tuple(diff["reference"]))
            variant["differences"].append([models, reference_index, diff["errors"]])
        if directory.is_probe_set:
            variant |= {name: row[name] for name in ("duration", "silenced", "synthetic")}
            if not embed or index < _MAX_EMBEDDED_VARIANTS:
                variant |= build_player_data(directory, row, embed=embed, with_waveform=has_targets)
        yield variant


def _iter_rate_cases(
    rates: Sequence[Rate], clips: list[JsonObject], variant_ids: list[str]
) -> Iterator[JsonObject]:
    """Yield each rate's cases within `clips`. Outputs are keyed by their index in `variant_ids`."""
    included_cases = {target["case"] for clip in clips for target in clip["targets"]}
    indices = {variant_id: index for index, variant_id in enumerate(variant_ids)}
    for rate in (rate for rate in rates if rate.cases):
        fields: JsonObject = {"key": [*rate.key, "test" if rate.has_test_counts else None]}
        fields |= {"title": rate.title, "count": rate.formatted_count, "total": {}}
        fields |= {"value": rate.formatted_value, "note": rate.row.note}
        for subset in (name for name in ("k", "n") if name in rate.cases):
            fields[subset] = [case for case in rate.cases[subset] if case in included_cases]
            fields["total"][subset] = len(rate.cases[subset])
        if (outputs := rate.cases.get("outputs")) is not None:
            fields["outputs"] = {indices[id_]: k for id_, k in outputs.items() if id_ in indices}
            fields["total"]["outputs"] = len(outputs)
            fields["is_weighted"] = abs(sum(outputs.values()) - rate.row.k) > 1e-6
        yield fields
