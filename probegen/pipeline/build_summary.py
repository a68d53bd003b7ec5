"""Counts of built and skipped variants, for the log and for `run.json`."""

from collections import Counter, defaultdict
from typing import Any

from probegen.core.errors import format_count
from probegen.core.transcript import ORIGINAL
from probegen.io.variant_store import SKIPPED_FILE
from probegen.io.variants import normalize_skip_reason
from probegen.pipeline.recipe.recipe import Recipe


class BuildSummary:
    def __init__(self, recipe: Recipe) -> None:
        outcomes = ("asked", "built", "skipped")
        self.counts_by_condition = {name: dict.fromkeys(outcomes, 0) for name in recipe.conditions}
        self._first_reasons: dict[bool, str] = {}  # keyed by whether the condition has edits
        self._reason_groups: defaultdict[str, list[str]] = defaultdict(list)
        self._short_donor_counts: Counter[str] = Counter()

    def add_row(self, row: dict[str, Any]) -> None:
        """Count `row`, which is a row of the manifest or of `skipped.jsonl`."""
        counts = self.counts_by_condition[row["condition"]]
        counts["asked"] += 1
        counts["skipped" if "reason" in row else "built"] += 1
        if "reason" in row:
            self._reason_groups[normalize_skip_reason(row["reason"])].append(row["reason"])
            self._first_reasons.setdefault(row["condition"] != ORIGINAL, row["reason"])
        elif any(edit["seconds"] * 2 < edit["asked"] for edit in row["edits"] if "donors" in edit):
            self._short_donor_counts[row["condition"]] += 1

    def count_variants(self, outcome: str) -> int:
        return sum(counts[outcome] for counts in self.counts_by_condition.values())

    def get_failure_reason(self) -> str:
        """Return why no edited variant (or, without edits, no original) was built, or ""."""
        edited = [counts for name, counts in self.counts_by_condition.items() if name != ORIGINAL]
        has_edits = any(counts["asked"] for counts in edited)
        if any(c["built"] for c in (edited if has_edits else self.counts_by_condition.values())):
            return ""
        noun = "edited variant" if has_edits else "variant"
        return f"No {noun} could be built. The first reason: {self._first_reasons.get(has_edits)}"

    def format_skip_reasons(self) -> str:
        incomplete = {name: c for name, c in self.counts_by_condition.items() if c["skipped"]}
        ratios = ", ".join(f"{name} {c['built']}/{c['asked']}" for name, c in incomplete.items())
        lines = [f"Built: {ratios}. Each skip's reason is in {SKIPPED_FILE}. The most common:"]
        for reasons in sorted(self._reason_groups.values(), key=len, reverse=True)[:4]:
            variant_count = format_count(len(reasons), "variant")
            lines.append(f"  Skipped {variant_count}, e.g. because {reasons[0]}")
        return "\n".join(lines)

    def list_notes(self) -> list[str]:
        notes = [
            f"{name}: the pool gave under half of the seconds asked for in "
            f"{format_count(count, 'variant')}."
            for name, count in self._short_donor_counts.items()
        ]
        empty = [name for name, counts in self.counts_by_condition.items() if not counts["built"]]
        return notes + ([f"{', '.join(empty)}: no variant was built."] if empty else [])
