"""The corpora of the mask benchmark, with tuning and held-out splits and corrupted references."""

import random
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from common import DATA

from probegen.core.transcript import AnnotatedTranscript, Span
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.entries import Entry
from probegen.languages import get_language
from probegen.languages.words import is_unspaced
from probegen.probes import MaskedNumber, MaskedWord, Probe
from probegen.probes.finder import TargetFinder
from probegen.text.tokens import Tokens
from probegen.text.verbalization import verbalize_words


class MaskSet(NamedTuple):
    directory: str
    language: str
    probe: Probe

    def list_entries(self, half: str = "all") -> list[Entry]:
        """Return the entries of `half`. Halves are speaker-disjoint given at least ten speakers."""
        entries = Corpus(path=DATA / self.directory / "manifest.jsonl").read_entries(Cache())
        by_speaker = len({entry.speaker for entry in entries}) >= 10
        if self.directory == "librispeech":
            entries = [entry for entry in entries if self.find_target_spans(entry)]
        groups = [entry.speaker if by_speaker else entry.text for entry in entries]
        group_sizes, half_by_group, half_sizes = Counter(groups), {}, {"tuning": 0, "held-out": 0}
        for group in sorted(group_sizes, key=lambda group: (-group_sizes[group], group)):
            half_by_group[group] = smaller_half = min(half_sizes, key=half_sizes.get)
            half_sizes[smaller_half] += group_sizes[group]
        return [
            entry
            for entry, group in zip(entries, groups, strict=True)
            if half in ("all", half_by_group[group])
        ]

    def find_target_spans(self, entry: Entry) -> list[Span]:
        finder = TargetFinder([self.probe], {("", entry.id): entry.text}, self.language, 0)
        transcript = finder.add_targets(
            entry.id, AnnotatedTranscript.from_reference(entry.text, self.language)
        )
        return [target.span for target in transcript.targets]

    def iter_corrupted_references(self, entry: Entry) -> Iterator[tuple[str, str, Span]]:
        """Yield the corruption type, the corrupted text and the span of the unspoken number."""
        rng, text, language = random.Random(entry.id), entry.text, get_language(self.language)
        reference_keys = Tokens(text, self.language).keys
        candidates = [*range(2, 21), *range(30, 100, 10)]
        value = rng.choice([n for n in candidates if str(n) not in reference_keys])
        number, space = language.readings(str(value))[0], "" if is_unspaced(text) else " "
        number_spans = self.find_target_spans(entry)
        word_spans = [word.text_span for word in verbalize_words(text, self.language)]
        padded_spans = [Span(start - 2, end + 2) for start, end in number_spans]
        other_spans = [span for span in word_spans if not any(map(span.overlaps, padded_spans))]
        changes = [("replaced number", span, "") for span in number_spans[:1]]
        if other_spans:
            start = rng.choice(other_spans).start
            changes += [
                ("replaced word", rng.choice(other_spans), ""),
                ("inserted", Span(start, start), space),
            ]
        for kind, (start, end), separator in changes:
            corrupted = text[:start] + number + separator + text[end:]
            yield kind, corrupted, Span(start, start + len(number))


MASK_SETS = {
    "librispeech": MaskSet("librispeech", "en", MaskedNumber()),
    "accented": MaskSet("accented_numbers", "en", MaskedNumber()),
    **{
        f"{code}-numbers": MaskSet(f"languages/{code}-numbers", code, MaskedNumber())
        for code in ("zh", "de")
    },
    **{code: MaskSet(f"languages/{code}", code, MaskedWord()) for code in ("de", "es", "fr", "zh")},
}
