"""The `append` and `prepend` edits, which add donor speech from a pool to a clip."""

import math
from collections import Counter
from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from probegen.clip import Clip
from probegen.core.errors import Skip
from probegen.core.records import DonorRecord, EditRecord
from probegen.core.samples import to_seconds
from probegen.core.transcript import Span, Target
from probegen.edits.base import Edit
from probegen.edits.pools import Donor
from probegen.edits.resources import Resources
from probegen.io.audio.levels import apply_gain, compute_speech_level
from probegen.languages import get_language
from probegen.languages.numerals import get_canonical_value, is_number
from probegen.recognizers.transcriber import Transcriber
from probegen.text.tokens import Tokens

_MAX_UNFILLED_FRACTION = 0.25  # of the requested seconds
_MAX_DONORS = 12


class Splice(Edit):
    adds_speech = True
    is_prefix: ClassVar[bool]

    pool: str
    seconds: float = Field(default=8, ge=0.5, le=120, description="The maximum; cut at a pause")

    def list_pool_names(self) -> list[str]:
        return [self.pool]

    def fingerprint_inputs(self, resources: Resources) -> object:
        pool, corpora = resources.get_pool(self.pool), resources.corpora.values()
        pool.require_other_speakers(entry.speaker for entries in corpora for entry in entries)
        return pool.speech_digest

    def get_helper_models(self, resources: Resources) -> dict[str, Transcriber]:
        pool = resources.get_pool(self.pool)
        return {"donor_recognizer": pool.transcriber} if pool.needs_recognizer else {}

    def estimate_duration(self, seconds: float, target: Target | None) -> float:
        return seconds + self.seconds

    def apply(self, clip: Clip, resources: Resources) -> Clip:
        level, transcript, records = compute_speech_level(clip.samples), clip.script, []
        for donor, text, span, source in self._select_donors(clip, resources):
            gain = round(level - compute_speech_level(donor.samples), 2)
            leveled_donor = donor.with_audio(apply_gain(donor.samples, gain))
            clip = clip.join(leveled_donor, before=self.is_prefix)
            if self.is_prefix:
                transcript = replace(transcript, before=_join_texts(text, transcript.before))
            else:
                transcript = replace(transcript, after=_join_texts(transcript.after, text))
            record = DonorRecord(
                id=donor.id,
                speaker=donor.speaker,
                text=text,
                gain=gain,
                part=span,
                words_from=source,
            )
            records.append(record)
        added_seconds = to_seconds(sum(record["part"].length for record in records))
        return replace(clip, script=transcript).add_edit_record(
            self.name, pool=self.pool, asked=self.seconds, seconds=added_seconds, donors=records
        )

    def replay(self, clip: Clip, record: EditRecord, resources: Resources) -> Clip:
        for donor in record["donors"]:
            samples = resources.get_pool(self.pool).read_excerpt(donor["id"], Span(*donor["part"]))
            donor_clip = replace(clip, samples=apply_gain(samples, donor["gain"]))
            clip = clip.join(donor_clip, before=self.is_prefix)
        return clip

    def _select_donors(self, clip: Clip, resources: Resources) -> list[Donor]:
        """Return one donor for `clip`, or several if the pool's clips are short."""
        pool = resources.get_pool(self.pool)
        splice_count = sum(edit.adds_speech for edit in clip.edits)
        rng = resources.random(clip, "donor", self.pool, splice_count)
        targets = [target for target in clip.script.targets if target.maskable]
        donors: list[Donor] = []
        skip_reasons: Counter[str] = Counter()
        remaining_seconds = self.seconds
        tolerance_seconds = max(1, self.seconds * _MAX_UNFILLED_FRACTION)
        for entry in pool.iter_candidate_entries(clip, rng):
            try:
                if not (entry.is_window or (entry.speaker and clip.speaker)):
                    # The whole entry gives a more reliable speaker embedding than an excerpt.
                    pool.validate_donor_speaker(entry.read_samples(), entry.speaker, clip)
                max_seconds = math.floor(remaining_seconds) if donors else remaining_seconds
                donor = pool.extract_donor(entry, max_seconds, rng)
                pool.validate_donor_speaker(donor.clip.samples, entry.speaker, clip)
                if any(_contains_target(donor.text, target, pool.language) for target in targets):
                    raise Skip("the donor's text contains the masked value")
            except Skip as skip:
                skip_reasons[str(skip)] += 1
                continue
            donors.append(donor)
            remaining_seconds -= donor.clip.duration
            if remaining_seconds < tolerance_seconds or len(donors) == _MAX_DONORS:
                break
        if not donors:
            default_reason = "all entries have the clip's speaker or recording"
            reason = max(skip_reasons, key=skip_reasons.__getitem__, default=default_reason)
            raise Skip(f"no donor in the pool '{self.pool}' is usable: {reason}")
        return donors


class Append(Splice):
    """Add speech from `pool` after the clip."""

    name = "append"
    summary_template = "up to {seconds:g} s of speech from the pool '{pool}' after it"
    is_prefix = False


class Prepend(Splice):
    """Add speech from `pool` before the clip."""

    name = "prepend"
    summary_template = "up to {seconds:g} s of speech from the pool '{pool}' before it"
    is_prefix = True


def _join_texts(*texts: str) -> str:
    return " ; ".join(filter(None, texts))


def _contains_target(text: str, target: Target, language: str) -> bool:
    """Return whether `text` contains `target`, alone or as part of a longer number."""
    target_keys, text_keys = Tokens(target.benchmark, language).keys, Tokens(text, language).keys
    numbers = [key for key in target_keys if is_number(key)]
    if set(map(get_canonical_value, numbers)) & set(map(get_canonical_value, text_keys)):
        return True
    get_readings = get_language(language).readings
    spoken_text = f" {' '.join(get_readings(key)[0] for key in text_keys)} "
    phrases = [reading for number in numbers for reading in get_readings(number)]
    return any(f" {phrase} " in spoken_text for phrase in phrases or [" ".join(target_keys)])
