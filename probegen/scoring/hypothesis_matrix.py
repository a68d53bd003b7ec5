"""The hypotheses of all models for all clips, with the model families and their vote."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from probegen.core.digests import compute_digest
from probegen.core.errors import format_names
from probegen.core.thresholds import THRESHOLDS
from probegen.scoring.consensus import FamilyVote
from probegen.scoring.disagreements import (
    ClipHypotheses,
    ModelBitmask,
    StoredErrors,
    unpack_bitmasks,
)
from probegen.scoring.model_clustering import ErrorMatrix, find_ensembles, find_families
from probegen.stats.peers import CLIP_END, CLIP_INTERIOR, CLIP_START, ErrorSpans, ModelFamily, Peers

_NOT_OMISSION = -1


type _DatasetErrors = Sequence[ErrorMatrix]


class DatasetReferences(NamedTuple):
    references: Mapping[str, str]  # by clip id
    language: str


class StoredHypotheses(NamedTuple):
    """The state of a `HypothesisMatrix`, without the hypotheses themselves."""

    digests: dict[str, str] = {}  # of each model's texts, in the order of the bitmasks
    clips: dict[str, StoredErrors] = {}  # by clip id
    peer_families: list[ModelFamily] = []  # without the models that were added to a baseline
    ensembles: list[str] = []

    @property
    def peer_models(self) -> list[str]:
        return [model for family in self.peer_families for model in family]


class HypothesisMatrix:
    """Aligned hypotheses. `texts` is keyed by model and clip id.

    With a `baseline`, only its peers vote, and each model of `texts` joins the family of the peers
    that it is related to.
    """

    def __init__(
        self,
        datasets: Sequence[DatasetReferences],
        texts: Mapping[str, Mapping[str, str | None]],
        declared_families: Iterable[Sequence[str]] = (),
        baseline: StoredHypotheses | None = None,
    ) -> None:
        stored, new_models = baseline or StoredHypotheses(), sorted(texts)
        self._digests = stored.digests | {m: digest_texts(texts[m]) for m in new_models}
        self.model_names = list(self._digests)
        self._model_indices = {name: index for index, name in enumerate(self.model_names)}
        self.clips: dict[str, ClipHypotheses] = {}
        errors = []
        for dataset in datasets:
            clips = _align_clips(dataset, [texts[model] for model in new_models], stored)
            errors.append(_build_error_matrix(dict.fromkeys(clips.values()), len(self._digests)))
            self.clips |= clips

        # With only a few errors in total, unrelated models can have identical outputs.
        has_errors = sum(len(matrix.has_error) for matrix in errors) >= THRESHOLDS.min_cases
        self.duplicates = _find_duplicates(self._digests) if has_errors else {}
        related_groups = [*declared_families, *self.duplicates.items()]
        self.ensembles, self.families = list(stored.ensembles), list(stored.peer_families)
        # With a baseline: its peers' families, of which each new model has joined its relatives'.
        self.families_by_new_model: dict[str, list[ModelFamily]] = {}
        if baseline:
            for model in new_models:
                self._add_to_baseline(model, stored, errors, related_groups)
        else:
            self.ensembles = self._find_ensembles(new_models, errors)
            self.families = self._find_families(new_models, errors, related_groups)
        self._peer_families = stored.peer_families or self.families
        peer_bitmasks = list(map(self.to_bitmask, self._peer_families))
        voters = sum(peer_bitmasks) & ~self.to_bitmask([*self.duplicates, *self.ensembles])
        self.vote = FamilyVote(self.model_names, peer_bitmasks, voters)

    def to_stored(self) -> StoredHypotheses:
        clips = {clip_id: clip.errors for clip_id, clip in self.clips.items()}
        return StoredHypotheses(self._digests, clips, self._peer_families, self.ensembles)

    def to_bitmask(self, models: Iterable[str]) -> ModelBitmask:
        return sum(1 << self._model_indices[model] for model in set(models))

    def _find_ensembles(self, models: Sequence[str], errors: _DatasetErrors) -> list[str]:
        names = [name for name in models if self.duplicates.get(name) not in models]
        columns = [self._model_indices[name] for name in names]
        has_error = np.vstack([matrix.has_error[:, columns] for matrix in errors])
        ensembles = {names[index] for index in find_ensembles(has_error)}
        return [name for name in models if {name, self.duplicates.get(name)} & ensembles]

    def _find_families(
        self, models: Sequence[str], errors: _DatasetErrors, related_groups: Iterable[Sequence[str]]
    ) -> list[ModelFamily]:
        """Cluster `models` by `errors`, ignoring those of ensembles and duplicates.

        An ensemble would link its members into one family, and a duplicate would count twice.
        """
        columns = [self._model_indices[model] for model in models]
        is_ignored = [m in self.ensembles or self.duplicates.get(m) in models for m in models]
        matrices = [
            matrix._replace(
                has_error=matrix.has_error[:, columns] & ~np.array(is_ignored, bool),
                has_output=matrix.has_output[:, columns],
                is_correct=matrix.is_correct[:, columns],
            )
            for matrix in errors
        ]
        indices = ([models.index(m) for m in group if m in models] for group in related_groups)
        families = find_families(matrices, filter(None, indices))
        return [tuple(models[index] for index in family) for family in families]

    def _add_to_baseline(
        self,
        model: str,
        baseline: StoredHypotheses,
        errors: _DatasetErrors,
        related_groups: Iterable[Sequence[str]],
    ) -> None:
        """Add `model` to `ensembles` and `families`, by comparing it with the baseline's peers."""
        models = [*baseline.peer_models, model]
        self.ensembles += [model] if model in self._find_ensembles(models, errors) else []
        relatives = next(
            f for f in self._find_families(models, errors, related_groups) if model in f
        )
        self.families = _join_families(self.families, relatives, model)
        own_families = _join_families(baseline.peer_families, relatives, model)
        self.families_by_new_model[model] = own_families

    def list_notes(self) -> list[str]:
        related = "; ".join(" + ".join(family) for family in self.families if len(family) > 1)
        notes = [f"Related models count as one family: {related}."] if related else []
        if self.ensembles:
            notes.append(
                f"Nearly every error of {format_names(self.ensembles, 5)} is another model's, as "
                "in a vote among them. So it is no peer, and has no undisputed error rate."
            )
        return notes

    def build_peers(self, clip_ids: Sequence[str]) -> Peers:
        """Return the peer data. `clip_ids` has the id of each source clip's first variant."""
        error_spans = self._build_error_spans(clip_ids)
        return Peers(self.families, self.ensembles, self.duplicates, error_spans)

    def _build_error_spans(self, clip_ids: Sequence[str]) -> ErrorSpans:
        offsets, spans, bitmasks, omission_positions = [0], list[tuple[int, int]](), [], []
        all_models = self.to_bitmask(self.model_names)
        token_counts: dict[ClipHypotheses | None, int] = {}  # by distinct clip
        for clip in map(self.clips.get, clip_ids):
            length, is_repeat = len(clip.layout.keys) if clip else 0, clip in token_counts
            token_counts[clip] = length
            if clip and length:
                # An empty output is one error that spans the clip.
                empty_output = ((0, length, ()), all_models & ~clip.models_with_output)
                for (start, end, tokens), models in (*clip.edit_operations.items(), empty_output):
                    spans.append((offsets[-1] + 2 * start, offsets[-1] + 2 * end))
                    bitmasks.append(models)
                    if tokens or end - start >= length or is_repeat:
                        omission_positions.append(_NOT_OMISSION)
                    elif start == 0:
                        omission_positions.append(CLIP_START)
                    else:
                        omission_positions.append(CLIP_END if end == length else CLIP_INTERIOR)
            offsets.append(offsets[-1] + 2 * length + 1)
        starts, ends = np.array(spans, np.int64).reshape(-1, 2).T
        positions, clip_count = np.array(omission_positions, np.int64), len(token_counts)
        trial_counts = np.maximum([clip_count, sum(token_counts.values()), clip_count], 1)
        model_starts, model_ends, omission_rates = {}, {}, {}
        missing = [c.missing_models if c else all_models for c in map(self.clips.get, clip_ids)]
        missing_masks = unpack_bitmasks(missing, len(self.model_names)).T
        is_missing = dict(zip(self.model_names, missing_masks, strict=True))
        error_masks = unpack_bitmasks(bitmasks, len(self.model_names)).T
        for model, has_error in zip(self.model_names, error_masks, strict=True):
            model_starts[model], model_ends[model] = starts[has_error], ends[has_error]
            omissions = positions[has_error & (positions != _NOT_OMISSION)]
            omission_rates[model] = np.bincount(omissions, minlength=3) / trial_counts
        return ErrorSpans(np.array(offsets), model_starts, model_ends, is_missing, omission_rates)


def _join_families(
    families: Sequence[ModelFamily], relatives: Sequence[str], model: str
) -> list[ModelFamily]:
    """Return `families` with `model` and all families of its `relatives` as the last family."""
    joined = [family for family in families if not set(family).isdisjoint(relatives)]
    return [family for family in families if family not in joined] + [(*chain(*joined), model)]


def _align_clips(
    dataset: DatasetReferences, texts: Sequence[Mapping[str, str | None]], stored: StoredHypotheses
) -> dict[str, ClipHypotheses]:
    """Align the `texts` of each model with `dataset`. The repeats of a clip share one object."""
    build_clip, no_errors, stored_count = cache(ClipHypotheses), StoredErrors(), len(stored.digests)
    columns = [map(model_texts.get, dataset.references) for model_texts in texts]
    return {
        id_: build_clip(
            text, dataset.language, tuple(outputs), stored.clips.get(id_, no_errors), stored_count
        )
        for (id_, text), *outputs in zip(dataset.references.items(), *columns, strict=True)
    }


def digest_texts(texts: Mapping[str, str | None]) -> str:
    return compute_digest(sorted(item for item in texts.items() if item[1] is not None))


def _find_duplicates(digests: Mapping[str, str]) -> dict[str, str]:
    """Map each model whose digest equals that of an earlier model in `digests` to that model."""
    first_models = {digest: model for model, digest in reversed(list(digests.items()))}
    return {m: first_models[digest] for m, digest in digests.items() if first_models[digest] != m}


def _build_error_matrix(clips: Iterable[ClipHypotheses], model_count: int) -> ErrorMatrix:
    has_error, has_output, is_correct, confusions, covered_counts = [], [], [], [], []
    token_count = 0
    for clip in clips:
        keys, transcribing_models = clip.layout.keys, clip.transcribing_models
        token_count += len(keys)
        for (start, end, tokens), models in clip.edit_operations.items():
            has_error.append(models & transcribing_models)
            has_output.append(transcribing_models)
            is_correct.append(transcribing_models & ~clip.get_differing_models(start, end))
            confusions.append(("".join(keys[start:end]), "".join(tokens)))
            covered_counts.append(min(end + 1, len(keys)) - max(start - 1, 0))
    # Letters approximate phones, which would require a dictionary lookup for every error.
    weights = {
        pair: 1 / count
        for pair, count in Counter(confusions).items()
        if Levenshtein.distance(*pair) < THRESHOLDS.min_plain_phones
    }
    return ErrorMatrix(
        unpack_bitmasks(has_error, model_count),
        unpack_bitmasks(has_output, model_count),
        unpack_bitmasks(is_correct, model_count),
        np.array([weights.get(pair, 0) for pair in confusions], np.float64),
        np.array(covered_counts) / max(1, token_count),
    )
