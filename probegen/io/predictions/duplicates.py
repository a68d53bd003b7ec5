"""Detection of clips that occur in two corpora, such as a test set and its cleaned subset."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations

from rapidfuzz.distance import Indel

from probegen.core.errors import InputError
from probegen.io.predictions.files import TextRow, normalize_id
from probegen.io.predictions.pairing import (
    MIN_REFERENCE_SIMILARITY,
    PairedCorpus,
    fold_reference,
    has_positional_ids,
)
from probegen.io.tables import TableRow

MIN_DISTINCTIVE_WORDS = 6  # two clips may share a shorter text by chance


def find_shared_clips(corpora: Sequence[PairedCorpus]) -> tuple[set[tuple[str, str]], list[str]]:
    """Return the corpus and id of each clip that a larger corpus contains too, and the notes."""
    by_size = sorted(corpora, key=lambda corpus: (-len(corpus.references), corpus.name))
    keys, notes = set[tuple[str, str]](), []
    for larger, smaller in combinations(by_size, 2):
        if duplicate_ids := _find_duplicate_ids(smaller, larger):
            keys.update((smaller.name, clip_id) for clip_id in duplicate_ids)
            notes.append(
                f"{len(duplicate_ids)} of the {len(smaller.references)} clips of {smaller.name} "
                f"are also in {larger.name}. They count in both datasets and in the mean. In the "
                f"pooled rates, they count once, with the references and outputs of {larger.name}."
            )
    return keys, notes


def _find_duplicate_ids(smaller: PairedCorpus, larger: PairedCorpus) -> set[str]:
    use_durations = _has_usable_durations(smaller) and _has_usable_durations(larger)
    use_ids = not (has_positional_ids(smaller.references) or has_positional_ids(larger.references))

    def get_match_key(clip_id: str, clip: TextRow) -> object:
        duration = read_duration(clip.row) if use_durations else None
        return (normalize_id(clip_id), duration) if use_ids else duration or fold_reference(clip)

    words_by_key = defaultdict(list)
    for clip_id, clip in larger.references.items():
        words_by_key[get_match_key(clip_id, clip)].append(fold_reference(clip).split())
    # Unrelated corpora can use the same ids, so an id alone requires identical references.
    allow_corrections = use_durations or (smaller.is_dataset and larger.is_dataset)
    threshold = MIN_REFERENCE_SIMILARITY if allow_corrections else 1
    candidate_ids, word_counts = set(), {}  # `word_counts` has the candidates with similar text
    for clip_id, clip in smaller.references.items():
        if counterparts := words_by_key.get(get_match_key(clip_id, clip)):
            candidate_ids.add(clip_id)
            words = fold_reference(clip).split()
            if any(Indel.normalized_similarity(words, c) >= threshold for c in counterparts):
                word_counts[clip_id] = len(words)
    if 2 * len(word_counts) > len(smaller.references):
        # If every clip has a counterpart, dissimilar references are extensive corrections.
        is_subset = use_durations and len(candidate_ids) == len(smaller.references)
        return candidate_ids if is_subset else set(word_counts)
    return {clip_id for clip_id, count in word_counts.items() if count >= MIN_DISTINCTIVE_WORDS}


def _has_usable_durations(corpus: PairedCorpus) -> bool:
    durations = {read_duration(clip.row) for clip in corpus.references.values()}
    return 0 not in durations and len(durations) > 1


def read_duration(row: TableRow) -> float:
    """Return the duration of `row` in seconds to two decimals, or 0 if missing or invalid."""
    with suppress(InputError):  # only duplicate detection uses the duration
        return round(row.parse_seconds("duration") or 0, 2)
    return 0
