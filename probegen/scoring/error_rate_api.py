"""`error_rate`: the error rate of texts, without audio, torch or downloads."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from probegen.core.errors import InputError
from probegen.core.validation import validate_arguments
from probegen.languages import parse_language_code
from probegen.scoring.error_rates import compute_diff
from probegen.scoring.normalizers import join_script_sample, select_normalizers
from probegen.scoring.settings import ScoringSettings
from probegen.stats.intervals import compute_rate_interval
from probegen.text.language_detection import detect_language_or_raise


class ErrorRate(NamedTuple):
    """The result of `error_rate`."""

    metric: str  # "wer", or "cer" if requested or for a script without spaces
    value: float
    errors: int
    length: int
    substitutions: int
    deletions: int
    insertions: int
    low: float | None  # of the 95% interval, clustered by clip
    high: float | None
    hallucinations: int  # empty references with a non-empty hypothesis, excluded from the rate


def error_rate(
    references: str | Iterable[str],
    hypotheses: str | Iterable[str | None],
    language: str | None = None,
    *,
    normalizer: str = "probegen",
    tokenizer: str | None = None,
    cer: bool = False,
) -> ErrorRate:
    """Compute the error rate pooled over all pairs of texts, as `score` does.

    Args:
        references: One reference text, or several.
        hypotheses: The hypotheses, in the same order. None counts as an empty text.
        language: A language code. By default it is detected from `references`.
        normalizer: "probegen" or "whisper".
        tokenizer: "jieba" to compute WER for an unspaced script.
        cer: Whether to return the character error rate for a spaced script.

    Returns:
        The rate, with its counts and its 95% interval.

    Raises:
        InputError: An argument is invalid, the lengths differ, or `references` has no words.
    """
    if isinstance(references, Mapping) or isinstance(hypotheses, Mapping):
        raise InputError(
            "`references` and `hypotheses` must be lists in the same order, not dicts."
        )
    references = [references] if isinstance(references, str) else list(references)
    hypotheses = [hypotheses] if isinstance(hypotheses, str) else list(hypotheses)
    if len(references) != len(hypotheses):
        lengths = f"{len(references)} references, but {len(hypotheses)} hypotheses"
        raise InputError(f"Got {lengths}: expected equal lengths.")
    texts = [text or "" for text in hypotheses]
    for text in (*references, *texts):
        if not isinstance(text, str):
            raise InputError(f"`references` and `hypotheses` must be text, not {text!r:.40}.")
    references = list(map(str, references))
    code = parse_language_code(language) if language else detect_language_or_raise(references)
    options = {"normalizer": normalizer, "tokenizer": tokenizer, "cer": cer}
    settings = validate_arguments(ScoringSettings, options)
    candidates = select_normalizers(settings, code, join_script_sample(references))
    by_metric = {candidate.metric: candidate for candidate in candidates}
    main, selected = candidates[0], by_metric["cer" if cer or "wer" not in by_metric else "wer"]

    clip_counts, hallucination_count = [], 0
    for reference, hypothesis in zip(references, texts, strict=True):
        # As in `score`, the main normalizer determines whether a reference is empty.
        if not (main_units := main.tokenize(reference)):
            hallucination_count += bool(main.tokenize(hypothesis))
            continue
        units = main_units if selected is main else selected.tokenize(reference)
        diff = compute_diff(units, selected.tokenize(hypothesis), selected, code)
        clip_counts.append(
            (len(diff.reference), diff.substitutions, diff.deletions, diff.insertions)
        )
    length, *edit_counts = map(sum, zip(*clip_counts, strict=True)) if clip_counts else [0]
    if not length:
        raise InputError("`references` contains no words, so the error rate is undefined.")
    low = high = None
    if len(clip_counts) > 1:
        columns = np.array(clip_counts, np.float64).T
        low, high = compute_rate_interval(columns[1:].sum(axis=0), columns[0])
    substitutions, deletions, insertions = edit_counts
    error_count = sum(edit_counts)
    counts = (error_count, length, substitutions, deletions, insertions)
    return ErrorRate(selected.metric, error_count / length, *counts, low, high, hallucination_count)
