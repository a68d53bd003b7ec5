"""The marks probe, which tests whether a model copies the spellings that a secret key selected."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from probegen.core.errors import InputError, format_count, format_names
from probegen.core.settings import RecipePath, to_list
from probegen.core.transcript import MARKS, Span, Target
from probegen.core.verdicts import BENCHMARK, FAITHFUL, OTHER, VerdictWithSpan
from probegen.io.corpora.marked_sets import read_mark_metadata
from probegen.io.keys import Key, read_keys
from probegen.io.predictions.review import ClipKey
from probegen.languages import get_language_name
from probegen.probes.base import FinderFunction, JudgeFunction, Probe, SearchContext, VerdictContext
from probegen.probes.likelihoods import compute_preference
from probegen.probes.spelling.targets import SPELLING, has_digit
from probegen.probes.spelling_variants import NUMBER, normalize_spelling
from probegen.probes.watermark.bits import KeyAgreement, WatermarkBits, Watermarker
from probegen.probes.watermark.sites import WatermarkSite
from probegen.probes.watermark_forms import FORM_NAMES, get_chosen_form_index
from probegen.stats.metrics import Metric
from probegen.stats.observations import CaseStatus, MetricCount
from probegen.text.layout import AlignedOutput, ReferenceLayout

MARK_AGREEMENT = Metric(
    "mark_agreement",
    "Marks spelled as the key chose",
    "benchmark / (benchmark + faithful), on marks. A model that never saw them gets about half",
    recites=True,
    table_title="Marks",
    column_heading="as the key chose",
    needs_raw_text=True,
    chance_rate=0.5,
)
MARK_PREFERENCE = Metric(
    "mark_preference",
    "Preference for the key's spelling",
    "How much likelier the model finds the form that the key chose than the other form",
    kind="mean",
    unit="nats",
    shown="interval",
    table_title="Likelihoods",
)
_MIN_CONTROL_MARKS = 20  # with fewer marks, an unmarked control could match a key by chance
_REFERENCES_HINT = (
    "Expected the references that `probegen mark` wrote with this key. If they were normalized or "
    "their clip ids changed, use the marked set's manifest.jsonl: as the corpus, or as "
    "--references for prediction files."
)


class Marks(Probe):
    """Targets the spellings that a secret key selected."""

    name = MARKS
    metrics = (MARK_AGREEMENT, MARK_PREFERENCE)
    search_order = 0
    replaced_probes = (SPELLING,)

    key: list[RecipePath] = Field(default=[], description="The key file, or a list of key files")
    facts: RecipePath | None = Field(
        default=None, description="The set's marks.json; by default, in the corpus's directory"
    )

    _wrap_key = field_validator("key", mode="before", json_schema_input_type=Path | list[Path])(
        to_list
    )

    def build_finder(
        self, references: Mapping[ClipKey, str], language: str
    ) -> tuple[FinderFunction, list[str]]:
        if not (keys := read_keys(self.key)):
            raise InputError("The probe 'marks' requires `key`. Set `{marks: {key: FILE}}`.")
        texts_by_corpus = defaultdict[str, dict[str, str]](dict)
        for (corpus, clip_id), text in references.items():
            texts_by_corpus[corpus][clip_id] = text
        markers = {name: Watermarker(texts, language) for name, texts in texts_by_corpus.items()}
        bits_by_corpus, notes = _find_marked_corpora(markers, keys, language)
        metadata = self._read_metadata(keys)
        fixed_bit_ids = frozenset(metadata.get("unmarked", ()))
        sites_by_bit_id: dict[str, WatermarkSite] = {}
        for corpus, bits in bits_by_corpus.items():
            sites_by_bit_id.update(markers[corpus].iter_sites_with_ids(bits))
        notes += _iter_validity_notes(keys, metadata, sites_by_bit_id)

        def find_targets(search: SearchContext) -> Iterator[Target]:
            marker, bits = markers[search.corpus], bits_by_corpus.get(search.corpus)
            if bits is None or not (sites := marker.sites_by_clip.get(search.clip_id)):
                return
            for site, bit_id in zip(sites, marker.get_bit_ids(bits, search.clip_id), strict=True):
                span = search.script.to_transcript_span(site.span)
                if span and bit_id not in fixed_bit_ids:
                    spelling = search.script.get_text(span)
                    for key in keys:
                        kind = key.name if len(keys) > 1 else ""
                        yield _build_target(site, span, spelling, bit_id, key, kind)

        return find_targets, notes

    def _read_metadata(self, keys: Sequence[Key]) -> Mapping[str, Any]:
        """Return the content of marks.json, or {} unless it belongs to one of `keys`."""
        metadata = read_mark_metadata(self.facts) if self.facts else {}
        return metadata if metadata.get("commitment") in [key.commitment for key in keys] else {}

    def get_published_count(self) -> int:
        """Return the number of marks in the published set, or 0 if it is unknown."""
        keys = read_keys(self.key)
        metadata = self._read_metadata(keys)
        return int(metadata["marks"]) if metadata else max(key.mark_count for key in keys)

    def build_judge(self, layout: ReferenceLayout, target: Target) -> JudgeFunction:
        """Return a judge for `target` whose reading of an output is independent of the key.

        The judge aligns only normalized tokens, which are the same for both forms.
        """
        token_span, form_index = layout.get_token_span(target.span), get_chosen_form_index(target)
        forms = [normalize_spelling(target.get_detail(name)) for name in ("first", "second")]
        verdict_by_form = {forms[form_index]: BENCHMARK, forms[1 - form_index]: FAITHFUL}

        def judge_output(output: AlignedOutput) -> VerdictWithSpan:
            span = output.find_matched_span(token_span)
            if span is None or output.keys[slice(*span)] != layout.keys[slice(*token_span)]:
                gap = output.find_enclosing_gap(token_span)
                return OTHER, span or Span(gap.hypothesis_start, gap.hypothesis_end)
            text = output.tokens.get_text(span)
            if target.get_detail("group") == NUMBER:
                return BENCHMARK if has_digit(text) == (form_index == 0) else FAITHFUL, span
            return verdict_by_form.get(normalize_spelling(text), OTHER), span

        return judge_output

    def list_metric_names(self, language: str, probes: Mapping[str, Probe]) -> list[str]:
        suffixes = [f":{key.name}" for key in read_keys(self.key)] if len(self.key) > 1 else [""]
        return [metric.name + suffix for metric in self.metrics for suffix in suffixes]

    def compute_counts(self, case: VerdictContext) -> Iterator[MetricCount]:
        yield MARK_AGREEMENT.count_verdict(case.verdict.verdict, case.verdict.target.kind)

    def compute_loss_counts(
        self, target: Target, losses: Mapping[str, Sequence[float]]
    ) -> list[MetricCount]:
        name = f"{MARK_PREFERENCE.name}:{target.kind}".rstrip(":")
        return [(name, compute_preference(losses), 1, CaseStatus.SCORED)]


def _build_target(
    site: WatermarkSite, span: Span, spelling: str, bit_id: str, key: Key, kind: str
) -> Target:
    """Return a target whose `benchmark` is the form that `key` selects, whatever `spelling` is."""
    bit = key.derive_bit(bit_id)
    details = {"group": site.group, "family": site.variant_set, "form": FORM_NAMES[site.group][bit]}
    details |= {"first": site.forms[0], "second": site.forms[1], "coin": bit_id}
    forms = list(site.forms)
    forms[site.form_index] = spelling
    return Target(MARKS, span, forms[bit], forms[1 - bit], kind, tuple(details.items()))


def _iter_validity_notes(
    keys: Sequence[Key], metadata: Mapping[str, Any], sites_by_bit_id: Mapping[str, WatermarkSite]
) -> Iterator[str]:
    """Yield notes on the conditions under which the test of `keys` is valid."""
    for key in keys:
        yield (
            f"The key '{key.name}' has the commitment {key.commitment}. Its marks are evidence "
            "only if that was published before the model was."
        )
    mark_count = len(sites_by_bit_id.keys() - set(metadata.get("unmarked", ())))
    if not metadata or mark_count < metadata["marks"]:
        amount = f"{format_count(mark_count, 'place')} for"
        if metadata:
            amount = f"{mark_count:,} of the set's {metadata['marks']:,}"
        yield (
            f"The references hold {amount} marks. If that is not all of the published set, the p "
            "holds only if the clips were chosen without regard to what the models wrote."
        )
    if not metadata and any(site.is_fixed for site in sites_by_bit_id.values()):
        yield (
            "Digits that were never marked cannot be told from marks here, which weakens the test. "
            "To leave them out, name the marked set's manifest.jsonl with --references."
        )


def _find_marked_corpora(
    markers: Mapping[str, Watermarker], keys: Sequence[Key], language: str
) -> tuple[dict[str, WatermarkBits], list[str]]:
    """Return the bit id scheme of each corpus that matches one of `keys`, and notes on the others.

    Raises `InputError` if no corpus matches.
    """
    agreements: dict[str, KeyAgreement] = {
        corpus: max(map(marker.compute_agreement, keys), key=lambda a: (a.is_match, a.match_count))
        for corpus, marker in markers.items()
    }
    min_marks = _MIN_CONTROL_MARKS if len(markers) > 1 else 1
    matches = {
        corpus: agreement
        for corpus, agreement in agreements.items()
        if agreement.is_match and (agreement.mark_count >= min_marks or not corpus)
    }
    _, match_count, site_count = max(agreements.values(), key=lambda a: a.mark_count)
    if not site_count:
        raise InputError(
            f"The references contain no watermark site in {get_language_name(language)}. For "
            f"another language, set --language. {_REFERENCES_HINT}"
        )
    if not matches:
        subject = "any of the keys" if len(keys) > 1 else "the key"
        key_names = format_names([f"'{key.name}'" for key in keys])
        raise InputError(
            f"The references were not marked with {subject} {key_names}: only {match_count:,} of "
            f"{format_count(site_count, 'site')} match. {_REFERENCES_HINT}"
        )
    notes = [
        f"No mark is tested in {corpus or 'the benchmark'}: its references are no marked copy."
        for corpus in sorted(agreements.keys() - matches.keys())
    ]
    if mismatch_count := sum(match.mark_count - match.match_count for match in matches.values()):
        notes.append(
            f"The references differ from the key's choice at {format_count(mismatch_count, 'mark')}"
            ", as after an edit. The test takes the key's choice there."
        )
    return {corpus: match.bits for corpus, match in matches.items()}, notes
