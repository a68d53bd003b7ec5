"""Watermark bits: the bit that a key derives for a site selects one of the site's two forms."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import NamedTuple

from probegen.core.digests import compute_digest
from probegen.core.transcript import replace_spans
from probegen.io.keys import Key
from probegen.io.predictions.files import normalize_id
from probegen.languages.words import is_cased, split_folded_words
from probegen.probes.spelling_variants import TITLE
from probegen.probes.watermark.sites import WatermarkSite, WatermarkSiteFinder

_MAX_SHARED_FRACTION = 0.02  # of marks that share a bit because their sentence is repeated
_MAX_MISMATCH_FRACTION = 0.02  # of marks that may differ in references that match a key


class WatermarkBits(NamedTuple):
    """The scheme that assigns bit ids, which is part of the stored format.

    A bit id depends only on its sentence, so that predictions need not preserve clip ids. The
    clip id is included only if many sentences are repeated.
    """

    uses_clip_id: bool


class KeyAgreement(NamedTuple):
    """The number of marks in a set of references that have the form selected by a key."""

    bits: WatermarkBits
    match_count: int
    mark_count: int

    @property
    def is_match(self) -> bool:
        mismatch_count = self.mark_count - self.match_count
        return self.mark_count > 0 and mismatch_count <= _MAX_MISMATCH_FRACTION * self.mark_count


class Watermarker:
    """Applies and verifies watermarks on the `texts` of one corpus, which are keyed by clip id."""

    def __init__(self, texts: Mapping[str, str], language: str) -> None:
        self._site_finder, self._texts = WatermarkSiteFinder(language), texts
        self._find_sites = cache(self._site_finder.find_sites)
        self.sites_by_clip = {
            clip_id: sites for clip_id, text in texts.items() if (sites := self._find_sites(text))
        }

    def get_bit_ids(self, bits: WatermarkBits, clip_id: str) -> list[str]:
        """Return the bit id of each site of `clip_id`. The ids are independent of the forms."""
        sites = self.sites_by_clip[clip_id]
        text = replace_spans(self._texts[clip_id], ((site.span, site.forms[0]) for site in sites))
        salt = normalize_id(clip_id) if bits.uses_clip_id else None
        sentence_digest = compute_digest(split_folded_words(text), salt)
        return [f"{sentence_digest}/{index}" for index in range(len(sites))]

    def iter_sites_with_ids(self, bits: WatermarkBits) -> Iterator[tuple[str, WatermarkSite]]:
        for clip_id, sites in self.sites_by_clip.items():
            yield from zip(self.get_bit_ids(bits, clip_id), sites, strict=True)

    def _list_writable_sites(self, bits: WatermarkBits) -> list[tuple[str, WatermarkSite]]:
        """Return the bit id and the site for each site that a key can rewrite."""
        return [(bit_id, s) for bit_id, s in self.iter_sites_with_ids(bits) if not s.is_fixed]

    @cached_property
    def _bits(self) -> WatermarkBits:
        sites = self._list_writable_sites(WatermarkBits(uses_clip_id=False))
        shared_count = len(sites) - len({bit_id for bit_id, _ in sites})
        return WatermarkBits(uses_clip_id=shared_count > _MAX_SHARED_FRACTION * len(sites))

    @cached_property
    def fixed_bit_ids(self) -> list[str]:
        """The bit ids of digits that cannot be rewritten. The marked text does not reveal them."""
        all_sites = dict(self.iter_sites_with_ids(self._bits))
        return sorted(all_sites.keys() - dict(self._list_writable_sites(self._bits)).keys())

    def count_marks_by_group(self) -> Counter[str]:
        """Return the number of marks in each spelling group. Marks that share a bit count once."""
        return Counter(site.group for site in dict(self._list_writable_sites(self._bits)).values())

    def compute_agreement(self, key: Key) -> KeyAgreement:
        """Return the agreement with `key` under the bit id scheme that matches, if either does."""
        agreements = []
        for bits in (WatermarkBits(uses_clip_id=False), WatermarkBits(uses_clip_id=True)):
            sites = self._list_writable_sites(bits)
            match_count = sum(key.derive_bit(bit_id) == site.form_index for bit_id, site in sites)
            agreements.append(KeyAgreement(bits, match_count, len(sites)))
        return next((agreement for agreement in agreements if agreement.is_match), agreements[0])

    def apply_key(self, key: Key) -> dict[str, str]:
        """Return the texts by clip id, with each writable site in the form that `key` selects."""
        style, texts = self._detect_style(), dict(self._texts)
        for clip_id, sites in self.sites_by_clip.items():
            form_indices = map(key.derive_bit, self.get_bit_ids(self._bits, clip_id))
            replacements = [
                (site.span, style.format_form(site, form_index))
                for site, form_index in zip(sites, form_indices, strict=True)
                if form_index != site.form_index and not site.is_fixed
            ]
            marked_text = replace_spans(texts[clip_id], replacements)
            # The sites were validated separately. The exact test needs them to be valid together.
            is_stable = [s.forms for s in self._find_sites(marked_text)] == [s.forms for s in sites]
            if is_stable and self._site_finder.is_equivalent(texts[clip_id], marked_text):
                texts[clip_id] = marked_text
        return texts

    def _detect_style(self) -> _CorpusStyle:
        dot_counts = Counter(
            self._texts[clip_id][site.span.end - 1] == "."
            for clip_id, sites in self.sites_by_clip.items()
            for site in sites
            if site.group == TITLE and site.form_index == 0
        )
        has_case = any(is_cased(self._texts[clip_id]) for clip_id in self.sites_by_clip)
        has_hyphens = has_case or any(re.search(r"\w-\w", text) for text in self._texts.values())
        has_dots = dot_counts[True] >= dot_counts[False] if dot_counts else None
        return _CorpusStyle(has_dots, has_hyphens)


class _CorpusStyle(NamedTuple):
    """The punctuation conventions of a corpus, which its marks must follow."""

    has_dots: bool | None  # as in "Mr."; None if the corpus has no abbreviated title
    has_hyphens: bool  # as in "twenty-five"

    def format_form(self, site: WatermarkSite, form_index: int) -> str:
        form = site.forms[form_index]
        if site.group == TITLE and form_index == 0 and self.has_dots is not None:
            return form.removesuffix(".") + ("." if self.has_dots else "")
        return form if self.has_hyphens else form.replace("-", " ")
