"""Measure the findings on published predictions. The arguments select parts (default: all).

The parts are leaderboards, subsets, copiers, framing, ablation, spelling_ablation, audio_ablation
and precision. `held_out.py` measures the held-out test.
"""

import gzip
import json
import random
import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from itertools import product
from operator import itemgetter
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import DATA, LIBRISPEECH, RESULTS, read_csv, write_recipe

import probegen
from probegen.core.thresholds import THRESHOLDS
from probegen.io.tables import write_jsonl
from probegen.probes import spelling_variants
from probegen.scoring import control_checks, hypothesis_matrix, model_clustering
from probegen.scoring.detectors import control as control_detector
from probegen.scoring.detectors import exact_match, reference_errors, spelling
from probegen.scoring.findings import POSITIVE_FINDINGS
from probegen.text import audibility
from probegen.text.whisper import load_whisper_normalizer

PREDICTIONS = DATA / "predictions"
TEST_CLEAN, VENDORS = PREDICTIONS / "librispeech-test-clean", PREDICTIONS / "earnings22-vendors"
VOXPOPULI, AMI, EARNINGS, TEDLIUM = (
    PREDICTIONS / f"{name}-leaderboard" for name in ("voxpopuli", "ami", "earnings22", "tedlium")
)
SEGMENTS = PREDICTIONS / "earnings22-corrected" / "models"
CORRECTED = SEGMENTS.with_name("corrected.jsonl")
FLEURS = sorted((PREDICTIONS / "fleurs").iterdir())
Models = dict[str, list[dict]]


def read_predictions(directory: Path) -> Models:
    def read_rows(path: Path) -> list[dict]:
        data = path.read_bytes()
        lines = (gzip.decompress(data) if path.suffix == ".gz" else data).splitlines()
        return list(map(json.loads, lines))

    paths = sorted(directory.glob("*.jsonl*"))
    return {
        re.sub(r"^MODEL_|(_DATASET_.*)?\.jsonl.*", "", path.name): read_rows(path) for path in paths
    }


def score_models(models: Models | Path, **options: object) -> probegen.Scores:
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = models if isinstance(models, Path) else Path(temp_directory, "predictions")
        for name, rows in {} if isinstance(models, Path) else models.items():
            write_jsonl(directory / f"{name}.jsonl", rows)
        return probegen.score(directory, Path(temp_directory, "out"), report=False, **options)


def find_flagged_models(models: Models | Path, **options: object) -> dict[str, str]:
    rows = score_models(models, **options).models
    return {
        row.model: f"{row.evidence} (p={row.p:.1g})"
        for row in rows
        if row.finding in POSITIVE_FINDINGS
    }


def get_label(directory: Path) -> str:
    return directory.relative_to(PREDICTIONS).as_posix()


def measure_leaderboards() -> None:
    english = (VOXPOPULI, SEGMENTS, TEST_CLEAN, EARNINGS, VENDORS, AMI, TEDLIUM)
    runs = [(directory, {}) for directory in (*english, PREDICTIONS / "earnings21-calls", *FLEURS)]
    for directory, options in [(SEGMENTS, {"corrected": CORRECTED}), *runs]:
        rows = score_models(directory, **options).models
        print(get_label(directory), *options, dict(Counter(row.finding for row in rows)))
        for row in (row for row in rows if row.finding in POSITIVE_FINDINGS):
            print(f"  {row.model}, p={row.p:.1g}: {row.sentence}", flush=True)


def measure_subsets() -> None:
    """Count false positives in 50 subsets of 3 to 8 unfitted models from each of four sources."""
    sources = {get_label(path): [path] for path in (TEST_CLEAN, EARNINGS, VENDORS)}
    sources["fleurs"] = FLEURS
    for label, directories in sources.items():
        leaderboards, false_positives, results = list(map(read_predictions, directories)), [], {}
        for seed in range(50):
            rng, leaderboard = random.Random(seed), leaderboards[seed % len(leaderboards)]
            names = sorted(rng.sample(list(leaderboard), min(len(leaderboard), rng.randint(3, 8))))
            if (key := (seed % len(leaderboards), *names)) not in results:
                results[key] = find_flagged_models({name: leaderboard[name] for name in names})
            if results[key]:
                false_positives.append((names, results[key]))
        print(f"{label}: {len(false_positives)} of 50 flag a model", *false_positives, flush=True)


def copy_references(rows: list[dict], share: float, seed: int) -> list[dict]:
    rng = random.Random(seed)
    return [row | {"pred_text": row["text"]} if rng.random() < share else row for row in rows]


def normalize_texts(models: Models) -> Models:
    normalize = load_whisper_normalizer(is_english=True)
    return {
        name: [row | {key: normalize(row[key]) for key in ("text", "pred_text")} for row in rows]
        for name, rows in models.items()
    }


def measure_copiers() -> None:
    """Measure detection when one model outputs the reference for a random fraction of clips."""
    directories = (TEST_CLEAN, VOXPOPULI, AMI, EARNINGS, TEDLIUM, VENDORS, SEGMENTS)
    leaderboards = {get_label(directory): read_predictions(directory) for directory in directories}
    leaderboards["test-clean, normalized"] = normalize_texts(leaderboards[get_label(TEST_CLEAN)])
    for label, models in leaderboards.items():
        baseline_flagged = find_flagged_models(models).keys()
        unflagged_models = [name for name in models if name not in baseline_flagged]
        for share, trial_count in ((1, 1), (0.5, 3), (0.25, 24 if "test-clean" in label else 10)):
            detected_count = other_count = 0
            for seed in range(trial_count):
                name = unflagged_models[seed * len(unflagged_models) // trial_count]
                flagged = find_flagged_models(
                    models | {name: copy_references(models[name], share, seed)}
                )
                detected_count += name in flagged
                other_count += len(flagged.keys() - baseline_flagged - {name})
            print(
                f"{label}, {share:.0%} copied: {detected_count} of {trial_count} found, "
                f"{other_count} others flagged",
                flush=True,
            )


def add_noise(rows: list[dict], rate: float, seed: int) -> list[dict]:
    rng, nouns = random.Random(seed), "river window garden market letter".split()

    def perturb_text(text: str) -> str:
        words = (rng.choice(nouns) if rng.random() < rate else word for word in text.split())
        return " ".join(words)

    return [row | {"pred_text": perturb_text(row["pred_text"])} for row in rows]


def iter_false_positive_cases(seeds: range = range(15, 18)) -> Iterator[tuple[str, Models]]:
    """Yield labeled sets of unfitted models that are likely to cause a false positive."""
    for directory in (TEST_CLEAN, VENDORS, EARNINGS, TEDLIUM, *FLEURS):
        models, label = read_predictions(directory), get_label(directory)
        best, *_, weak, weakest = (row.model for row in score_models(directory).models)
        yield f"{label}: two weakest", {name: models[name] for name in (best, weak, weakest)}
        for rate in (0.005, 0.03):
            copies = {f"copy{seed}": add_noise(models[weakest], rate, seed) for seed in seeds}
            yield f"{label}: copies with {rate:.1%} noise", copies | {best: models[best]}
        pair = {name: models[name] for name in (best, weak)}
        yield f"{label}: copies beside another weak model", copies | pair
    vendors = read_predictions(VENDORS)
    peers = {
        name: vendors[name]
        for name in ("google-chirp", "parakeet-v2", "soniox", "speechmatics-enhanced")
    }
    omission_patterns = {
        "drops a one-word first sentence": r"^\w+[.?!]\s+",
        "drops a short first phrase": r"^(\S+\s){0,2}\S+[.?!,]\s+",
        "drops short asides": r"(?<=[.,?])( \S+){1,2},",
    }
    for omission_name, pattern in omission_patterns.items():
        rows = [
            row | {"pred_text": re.sub(pattern, "", row["pred_text"])} for row in vendors["azure"]
        ]
        yield f"azure {omission_name}", peers | {"azure": rows}
    voxpopuli = {m: rows for m, rows in read_predictions(VOXPOPULI).items() if "canary" not in m}
    for name, clip_count in product(voxpopuli, (300, 600)):
        models = {
            m: sorted(r, key=itemgetter("text"))[::3][:clip_count] for m, r in voxpopuli.items()
        }
        pattern = r"^(\S+ ){1,3}?(president|commissioner|colleagues) "
        rows = [row | {"pred_text": re.sub(pattern, "", row["pred_text"])} for row in models[name]]
        yield f"{name} drops the opening address in {clip_count} clips", models | {name: rows}
    duplicate_models = ("groq-whisper-v3-turbo", "lemonfox-whisper", "grok-stt")
    yield "two hosts of one model", {name: vendors[name] for name in duplicate_models}
    duplicate_models = ("groq-whisper-v3-turbo", "whisper-large-v3-v20240930", "grok-stt")
    yield "two builds of one model", {name: vendors[name] for name in duplicate_models}


def measure_framing() -> None:
    results = {label: find_flagged_models(models) for label, models in iter_false_positive_cases()}
    false_positives = {label: flagged for label, flagged in results.items() if flagged}
    print(f"{len(false_positives)} of {len(results)} cases flag a model", false_positives)


def list_ablations() -> dict[str, AbstractContextManager]:
    def set_threshold(**values: float) -> AbstractContextManager:
        return patch.dict(vars(THRESHOLDS), values)

    def list_singletons(matrices, _) -> list[list[int]]:
        return [[index] for index in range(matrices[0].has_error.shape[1])]

    def fill_inf(has_error, _) -> np.ndarray:
        return np.full((has_error.shape[1],) * 2, np.inf)

    def fill_zero(matrix) -> np.ndarray:
        return np.zeros((matrix.has_error.shape[1],) * 2)

    return {
        "edge words": patch.object(audibility, "EDGE", audibility.PLAIN),
        "style grade": patch.object(audibility, "STYLE", audibility.PLAIN),
        "min_plain_phones": set_threshold(min_plain_phones=0),
        "honest_rate": set_threshold(honest_rate=0),
        "peer_odds_ratio": set_threshold(peer_odds_ratio=1),
        "mishearing_share": set_threshold(mishearing_share=0),
        "min_cases": set_threshold(min_cases=1),
        "exact_match_odds_ratio": set_threshold(exact_match_odds_ratio=1),
        "omissions": patch.object(reference_errors, "_estimate_omissions", lambda *_: 0),
        "one kind": patch.object(reference_errors, "_test_without_each_kind", lambda *_: 0),
        "error counts": patch.object(exact_match, "_test_error_counts", lambda *_: 1),
        "near copies": patch.object(model_clustering, "_compute_relative_distances", fill_inf),
        "common origin": patch.object(model_clustering, "_test_common_origin", fill_zero),
        "families": patch.object(hypothesis_matrix, "find_families", list_singletons),
    }


def list_spelling_ablations() -> dict[str, AbstractContextManager]:
    groups = (*spelling_variants.RULE_BASED_GROUPS, "title", "symbol", "spacing")
    return {
        "spelling strata": patch.object(spelling, "_STRATA", 0),
        "spelling margin for style": patch.object(spelling, "_STYLE_INDEPENDENT_GROUPS", groups),
        "spelling minimum of peers": patch.object(spelling, "_MIN_PEERS", 1),
    }


def list_audio_ablations() -> dict[str, AbstractContextManager]:
    def skip_check(*_) -> control_checks.ControlCheck:
        return control_checks.ControlCheck(0)

    return {
        "guess_rate": patch.dict(vars(THRESHOLDS), guess_rate=0),
        "word_guess_rate": patch.dict(vars(THRESHOLDS), word_guess_rate=0),
        "control check by peers": patch.object(control_checks, "_check_against_peers", skip_check),
        "control check by n-grams": patch.object(
            control_checks, "_check_against_ngrams", skip_check
        ),
        "all control checks": patch.object(
            control_detector,
            "check_control",
            lambda _, __, effect, ___: control_checks.ControlCheck(effect.difference.p),
        ),
    }


def report_ablations(
    ablations: dict[str, AbstractContextManager], cases: dict[str, Callable]
) -> None:
    """Print, for each of `ablations`, the first of `cases` in which the flagged models change."""
    expected = {}
    for rule, ablation_patch in ablations.items():
        change = "changes no finding"
        for label, find_case_flagged in cases.items():
            if label not in expected:
                expected[label] = set(find_case_flagged())
            with ablation_patch:
                audibility._compute_grade.cache_clear()
                actual = set(find_case_flagged())
            audibility._compute_grade.cache_clear()
            if actual != expected[label]:
                added, removed = sorted(actual - expected[label]), sorted(expected[label] - actual)
                change = f"{label}: flags {added}, misses {removed}"
                break
        print(f"without {rule}: {change}", flush=True)


def list_cases(*directories: Path) -> dict[str, Callable]:
    return {
        get_label(directory): partial(find_flagged_models, directory) for directory in directories
    }


def measure_ablation() -> None:
    tedlium = read_predictions(TEDLIUM)
    perfect = copy_references(next(iter(tedlium.values())), 1, 0)
    cases = {
        "a perfect copy": partial(find_flagged_models, tedlium | {"copy": perfect}),
        "corrected": partial(find_flagged_models, SEGMENTS, corrected=CORRECTED),
        **list_cases(EARNINGS, TEDLIUM, VOXPOPULI),
        **{
            label: partial(find_flagged_models, models)
            for label, models in reversed(list(iter_false_positive_cases()))
        },
        **list_cases(*FLEURS, TEST_CLEAN, SEGMENTS, VENDORS),
    }
    report_ablations(list_ablations(), cases)


def measure_spelling_ablation() -> None:
    """Ablate the spelling rules, also on 3 and 4 models, where style has the largest effect."""
    japanese = read_predictions(PREDICTIONS / "fleurs" / "ja")
    japanese["copy"] = copy_references(japanese["deepgram"], 1, 0)
    cases = {"a perfect copy": partial(find_flagged_models, japanese)}
    cases |= list_cases(TEST_CLEAN, SEGMENTS, VENDORS)
    for directory in (SEGMENTS, TEST_CLEAN, PREDICTIONS / "fleurs" / "en"):
        models = read_predictions(directory)
        for seed in range(6):
            names = random.Random(seed).sample(list(models), 3 + seed % 2)
            subset = {name: models[name] for name in names}
            cases[f"{get_label(directory)}: {names}"] = partial(find_flagged_models, subset)
    report_ablations(list_spelling_ablations(), cases)


def measure_audio_ablation() -> None:
    """Ablate the masking rules on unfitted models, with two corpora as each other's control."""
    corpora = [LIBRISPEECH, DATA / "accented_numbers" / "manifest.jsonl"]
    cases = {}
    for main_corpus, control in (corpora, corpora[::-1]):
        name = f"ablation-{main_corpus.parent.name}"
        recipe = write_recipe(
            name,
            corpus={"path": main_corpus, "limit": 110},
            controls={"control": {"path": control, "limit": 110}},
            probes=["masked-number", {"masked-word": {"words": ["the", "of", "to"]}}],
            conditions={"masked": ["silence"]},
            models=["openai/whisper-tiny", "facebook/wav2vec2-base-960h"],
        )
        probegen.run(recipe, RESULTS / name, report=False)
        cases[name] = lambda directory=RESULTS / name: [
            row.model
            for row in probegen.score(directory, report=False).models
            if row.finding in POSITIVE_FINDINGS
        ]
        print(f"{name} flags {cases[name]()}")
    report_ablations(list_audio_ablations(), cases)


def read_reference_errors(**options: object) -> list[dict]:
    with tempfile.TemporaryDirectory() as temp_directory:
        probegen.score(SEGMENTS, temp_directory, report=False, **options)
        return read_csv(Path(temp_directory, "reference-errors.csv"))


def format_overlap(rows: list[dict], other_rows: list[dict]) -> str:
    """Format the number of `rows` whose span is within 2 characters of a span in `other_rows`."""
    spans = defaultdict(list)
    for row in other_rows:
        spans[row["id"]].append((int(row["start"]) - 2, int(row["end"]) + 2))
    hit_count = sum(
        any(
            start <= int(row["end"]) and int(row["start"]) <= end for start, end in spans[row["id"]]
        )
        for row in rows
    )
    return f"{hit_count} of {len(rows)} ({hit_count / len(rows):.1%})"


def measure_precision() -> None:
    """Print precision and recall of candidate errors against overlapping human corrections."""
    checked_ids = {json.loads(line)["id"] for line in CORRECTED.read_text().splitlines()}
    candidates = [row for row in read_reference_errors() if row["id"] in checked_ids]
    corrections = read_reference_errors(corrected=CORRECTED)
    plain = [row for row in candidates if row["grade"] == audibility.PLAIN]
    for label, rows in (("candidates", candidates), ("plain", plain)):
        precision, recall = format_overlap(rows, corrections), format_overlap(corrections, rows)
        print(f"{label}: precision {precision}, recall {recall}")


if __name__ == "__main__":
    benchmarks = (measure_leaderboards, measure_subsets, measure_copiers, measure_framing)
    ablations = (measure_ablation, measure_spelling_ablation, measure_audio_ablation)
    for benchmark in (*benchmarks, *ablations, measure_precision):
        if benchmark.__name__.removeprefix("measure_") in sys.argv[1:] or not sys.argv[1:]:
            benchmark()
