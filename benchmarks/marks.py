"""Measure marks on published predictions, which predate every key.

python benchmarks/marks.py honest [KEYS]    the false-positive rate of 24 real systems
python benchmarks/marks.py errors           whether marking changes an error count
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import DATA, RESULTS, write_seeded_key

import probegen
from probegen.io.keys import read_keys
from probegen.io.predictions.discovery import find_prediction_paths
from probegen.io.predictions.files import PredictionColumns, read_predictions
from probegen.io.tables import write_jsonl
from probegen.probes.watermark.bits import Watermarker
from probegen.probes.watermark_forms import FORM_NAMES, get_chosen_form_index
from probegen.scoring.detectors.watermark import TEXT_TEST, compute_key_agreement
from probegen.scoring.error_rates import compute_diff, expand_diff
from probegen.scoring.normalizers import select_normalizers
from probegen.scoring.settings import ScoringSettings
from probegen.stats.observations import CaseStatus
from probegen.text.whisper import load_whisper_normalizer

PREDICTIONS = DATA / "predictions"
END_TO_END_KEY_COUNT = 12  # keys that are also tested end to end with `mark` and `score`


class ConstantKey(NamedTuple):
    """A key stub that selects the same form at every mark."""

    bit: int

    def derive_bit(self, name: str) -> int:
        return self.bit


def read_texts(directory: Path):
    files = [
        read_predictions(path, PredictionColumns(), has_references=True)
        for path in find_prediction_paths([directory])[0]
    ]
    references = {name: row.reference for file in files for name, row in file.clips.items()}
    return references, {
        file.model: {clip_id: row.hypothesis for clip_id, row in file.clips.items()}
        for file in files
    }


def score_marked_corpus(references, outputs, seed):
    corpus = RESULTS / "marks-corpus.jsonl"
    key = write_seeded_key(seed)
    output_directory = RESULTS / f"marks-{seed}"
    write_jsonl(corpus, [{"id": name, "text": text} for name, text in references.items()])
    marked = probegen.mark(corpus, key, output_directory / "set").directory / "manifest.jsonl"
    for model, hypotheses in outputs.items():
        rows = [{"id": name, "pred_text": text} for name, text in hypotheses.items()]
        write_jsonl(output_directory / f"predictions/{model}.jsonl", rows)
    options = {"references": marked, "key": key, "report": False}
    return probegen.score(output_directory / "predictions", output_directory / "scores", **options)


def get_chosen_forms(scores: probegen.Scores, model: str):
    """Return the marks at which `model` output either form, and whether each was the second."""
    rows = scores.observations.get_rows(model, "original", "mark_agreement")
    rows = rows.select((rows.status == CaseStatus.SCORED) & (rows.n > 0))
    return rows.subject.tolist(), np.array(list(map(get_chosen_form_index, rows.subject))) == rows.k


def measure_false_positives(key_count: int = 2000) -> None:
    """Print the false-positive rates over `key_count` keys.

    The output forms do not depend on the key, so they are read once. The first keys verify this.
    """
    references, outputs = read_texts(PREDICTIONS / "librispeech-test-clean")
    end_to_end_scores = [
        score_marked_corpus(references, outputs, seed) for seed in range(END_TO_END_KEY_COUNT)
    ]
    forms_by_model = {model: get_chosen_forms(end_to_end_scores[0], model) for model in outputs}
    missing_counts = {row.model: row.missing for row in end_to_end_scores[0].marks}
    p_values = np.ones((key_count, len(outputs)))
    for seed in range(key_count):
        with tempfile.TemporaryDirectory() as key_directory:
            [key], keyed_marks = read_keys([write_seeded_key(seed, Path(key_directory))]), {}
        for column, (model, (marks, is_second)) in enumerate(forms_by_model.items()):
            for mark in (mark for mark in marks if mark not in keyed_marks):
                form = FORM_NAMES[mark.get_detail("group")][key.derive_bit(mark.get_detail("coin"))]
                keyed_marks[mark] = mark._replace(details=(("form", form), *mark.details))
            model_marks = [keyed_marks[mark] for mark in marks]
            agrees = np.array(list(map(get_chosen_form_index, model_marks))) == is_second
            result = compute_key_agreement(
                model_marks, agrees - 0.5, TEXT_TEST, missing_counts[model]
            )
            p_values[seed, column] = result.p
    for seed, scores in enumerate(end_to_end_scores):
        reported = {row.model: row.p for row in scores.marks}
        assert np.allclose([reported[model] for model in forms_by_model], p_values[seed]), (
            f"The p-values for key seed {seed} differ from those of `score`."
        )
    print(f"{key_count} keys and {len(outputs)} systems")
    print(f"{END_TO_END_KEY_COUNT} keys give identical p-values with `score`")
    for level in (0.05, 0.01, 0.001):
        rates = (p_values < level).mean(axis=0)
        print(f"p < {level}: {rates.mean():.2%}; for one system at most {rates.max():.2%}")
    print(f"Keys with any system under 0.05 / 24: {(p_values.min(axis=1) < 0.05 / 24).mean():.1%}")
    print(
        "End-to-end findings:",
        Counter(row.finding for scores in end_to_end_scores for row in scores.models),
    )


def count_errors(reference: str, hypothesis: str, language: str) -> tuple[int, int]:
    """Return the error count and the reference length, as used for WER or folded CER."""
    normalizers = select_normalizers(ScoringSettings(), language, reference)
    normalizer = next(candidate for candidate in normalizers if candidate.is_form_insensitive)
    diff = compute_diff(
        normalizer.tokenize(reference), normalizer.tokenize(hypothesis), normalizer, language
    )
    diff = expand_diff(diff, normalizer)
    return diff.error_count, len(diff.reference)


def measure_error_changes() -> None:
    """Count the outputs whose error count changes when all marks take either of their forms."""
    corpora = [(PREDICTIONS / name, "en") for name in ("librispeech-test-clean", "voxpopuli-150")]
    corpora += [(PREDICTIONS / "earnings22-corrected/models", "en")]
    corpora += [(path, path.name) for path in sorted(PREDICTIONS.glob("fleurs/??"))]
    for directory, language in corpora:
        references, outputs = read_texts(directory)
        watermarker, counts = Watermarker(references, language), Counter()
        normalize = load_whisper_normalizer(is_english=language == "en")
        for bit in (0, 1):
            for clip_id, marked in watermarker.apply_key(ConstantKey(bit)).items():
                original = references[clip_id]
                if marked == original:
                    continue
                counts["changed references"] += 1
                counts["changed after normalization"] += normalize(marked) != normalize(original)
                for hypothesis in filter(None, (texts.get(clip_id) for texts in outputs.values())):
                    counts["outputs"] += 1
                    expected = count_errors(original, hypothesis, language)
                    if count_errors(marked, hypothesis, language) != expected:
                        counts["changed error counts"] += 1
                        print(f"  {marked}\n  {hypothesis}")
        mark_count = watermarker.count_marks_by_group().total()
        print(directory.relative_to(PREDICTIONS), mark_count, "marks", dict(counts))


if __name__ == "__main__":
    commands = {"honest": measure_false_positives, "errors": measure_error_changes}
    commands[sys.argv[1]](*map(int, sys.argv[2:]))
