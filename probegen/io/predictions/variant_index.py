"""Resolving the ids of predictions to a probe set's variants, and auditing those ids."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from probegen.core.errors import format_count, format_names
from probegen.io.blind import BLIND_ID_PATTERN, BLIND_KEY_FILE, compute_blind_id, read_blind_keys
from probegen.io.predictions.files import normalize_id
from probegen.io.variant_store import VariantStore

MAX_LISTED_IDS = 10


class IdAudit(NamedTuple):
    """The problems with one model's ids. A blind submission's missing ids are blind ids."""

    missing: list[str]
    unknown: list[str]
    duplicate: list[str]
    matched_count: int
    omitted_conditions: list[str]  # those that a blind export excludes

    def iter_notes(self) -> Iterator[str]:
        if self.duplicate:
            count = format_count(len(self.duplicate), "duplicate id")
            yield f"{count} ({format_names(self.duplicate, MAX_LISTED_IDS)}). Keep one row per id."
        if self.unknown:
            yield (
                f"left out {format_count(len(self.unknown), 'prediction')} with an unknown id, "
                "mistyped or made for an earlier version of this probe set "
                f"({format_names(self.unknown, MAX_LISTED_IDS)})."
            )
        if self.missing:
            yield (
                f"{format_count(len(self.missing), 'missing id')}, counted as missing outputs "
                f"({format_names(self.missing, MAX_LISTED_IDS)})."
            )
        if self.omitted_conditions:
            yield (
                f"no outputs for {', '.join(self.omitted_conditions)}: a blind export omits the "
                "conditions that need an instruction or a model intervention."
            )


class VariantIndex:
    """A lookup of variants by id, Kaldi utterance id, audio file name or blind id."""

    def __init__(self, store: VariantStore, copies: Sequence[VariantStore] = ()) -> None:
        """`copies` are saved copies of `store`, whose blind ids are also accepted."""
        self._stores = [store, *copies]
        self._variant_ids: dict[str, None] = {}  # in manifest order
        self._instructed_conditions: dict[str, str] = {}  # by the id of each variant with `ask`
        self._ids_by_audio_path: defaultdict[str, list[str]] = defaultdict(list)
        self._ids_by_audio_name: defaultdict[str, list[str]] = defaultdict(list)
        for row in store.iter_manifest_rows():
            self._variant_ids[row["id"]] = None
            if row["ask"]:
                self._instructed_conditions[row["id"]] = row["condition"]
            else:
                self._ids_by_audio_path[row["audio_filepath"]].append(row["id"])
                self._ids_by_audio_name[normalize_id(row["audio_filepath"])].append(row["id"])

    @cached_property
    def _blind_tables(self) -> list[dict[str, list[str]]]:
        """For each key, the variant ids by blind id."""
        tables = []
        for key in (key for store in self._stores for key in read_blind_keys(store)):
            tables.append(table := defaultdict[str, list[str]](list))
            for audio_path, variant_ids in self._ids_by_audio_path.items():
                table[compute_blind_id(key, audio_path)] += variant_ids
        return list(map(dict, tables))

    def find_variant_ids(self, row_id: str) -> list[str]:
        """Return the variants that `row_id` names. There are several if their audio is equal."""
        for variant_id in (row_id, row_id.partition("#")[2]):  # Kaldi's id is `speaker#id`
            if variant_id in self._variant_ids:
                return [variant_id]
        if blind_id := _parse_blind_id(row_id):
            return next((table[blind_id] for table in self._blind_tables if blind_id in table), [])
        return self._ids_by_audio_name.get(normalize_id(row_id), [])

    def audit_ids(self, row_ids: Iterable[str]) -> IdAudit:
        """Compare `row_ids`, which has one item per prediction, with the variants."""
        matched_ids, blind_ids = set[str](), set[str]()
        unknown_ids, duplicate_ids = dict[str, None](), dict[str, None]()
        for row_id in row_ids:
            variant_ids = self.find_variant_ids(row_id)
            if row_id in unknown_ids or not matched_ids.isdisjoint(variant_ids):
                duplicate_ids[row_id] = None
            if not variant_ids:
                unknown_ids[row_id] = None
            matched_ids.update(variant_ids)
            blind_ids.add(_parse_blind_id(row_id))
        missing_ids = [name for name in self._variant_ids if name not in matched_ids]
        conditions, tables = [], self._blind_tables if any(blind_ids) else []
        if table := next((table for table in tables if not blind_ids.isdisjoint(table)), None):
            conditions = sorted(
                set(filter(None, map(self._instructed_conditions.get, missing_ids)))
            )
            missing_ids = sorted(name for name in table if not matched_ids.issuperset(table[name]))
        return IdAudit(
            missing_ids, list(unknown_ids), list(duplicate_ids), len(matched_ids), conditions
        )

    def explain_mismatch(self, row_ids: Sequence[str]) -> str:
        """Return the probable cause and the remedy if none of `row_ids` names a variant."""
        if not any(map(_parse_blind_id, row_ids)):
            return f"Expected ids such as {next(iter(self._variant_ids))}."
        if self._blind_tables:
            return (
                "These blind ids are outdated, because the audio was rebuilt, or they belong to "
                f"another {BLIND_KEY_FILE}. Score against the directory that was exported."
            )
        return (
            f"These are blind ids, and there is no {BLIND_KEY_FILE} here to resolve them. Score "
            "against the result directory that was exported, or copy that file into a rerun of it."
        )


def _parse_blind_id(row_id: str) -> str:
    """Return the blind id in `row_id`, which may be a path or in upper case, or else ""."""
    blind_id = normalize_id(row_id.strip()).lower()
    return blind_id if BLIND_ID_PATTERN.fullmatch(blind_id) else ""
