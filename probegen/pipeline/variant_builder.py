"""Building the variants of one clip. This is idempotent, so any process or shard may repeat it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from probegen.alignment.base import validate_duration
from probegen.clip import Clip
from probegen.core.digests import compute_digest
from probegen.core.errors import Skip, UncachedSkip
from probegen.core.extensions import digest_class_source
from probegen.core.transcript import Target
from probegen.edits.resources import Resources, build_alignment_request
from probegen.io.audio.files import encode_flac
from probegen.io.cache import Cache
from probegen.pipeline.plan import Plan, PlannedClip
from probegen.text.verbalization import add_unaligned_words, verbalize_words

_VERSION = 5
_STAGE = "variants"


class BuildRequest(NamedTuple):
    """One variant that the recipe specifies for a clip."""

    condition: str
    focus: Target | None


class BuildResult(NamedTuple):
    audio_digest: str  # the key of the FLAC file in the cache
    manifest_fields: dict[str, Any]


class VariantBuilder:
    def __init__(self, plan: Plan, cache: Cache, *, needs_alignment: bool = False) -> None:
        self.plan, self.cache = plan, cache
        recipe, settings, language = plan.recipe, plan.recipe.settings, plan.recipe.language
        self.resources = Resources(
            settings,
            language,
            cache,
            corpora=plan.entries,
            clip_ids=[clip.entry.id for clip in plan.clips],
            tested_models=recipe.models,
            pool_entries=plan.pools,
            has_masking=recipe.has_masking,
        )
        has_maskable_probe = any(probe.maskable for probe in recipe.probes.values())
        reads_words = any(edit.reads_words for edit in recipe.edits)
        needs_alignment = needs_alignment or reads_words or has_maskable_probe
        self._uses_aligner = needs_alignment and settings.aligner.supports_language(language)
        aligner_fingerprint = self._uses_aligner and self.resources.aligner.fingerprint
        self._condition_keys = {}
        for name, condition in recipe.conditions.items():
            # `fingerprint_inputs` also validates each edit's requirements before any clip is built.
            fingerprints = [
                (e.version, digest_class_source(type(e)), e.fingerprint_inputs(self.resources))
                for e in condition.edits
            ]
            shared_inputs = (_VERSION, settings.seed, aligner_fingerprint)
            key = compute_digest(*shared_inputs, condition.serialized_edits, fingerprints)
            self._condition_keys[name] = key

    def _iter_requests(self, planned: PlannedClip) -> Iterator[BuildRequest]:
        for name, condition in self.plan.recipe.conditions.items():
            if not condition.includes_corpus(planned.corpus):
                continue
            targets = condition.list_focus_targets(planned.script)
            for focus in [None] if planned.skip_reason else targets:
                yield BuildRequest(name, focus)

    def _compute_cache_keys(self, planned: PlannedClip) -> dict[BuildRequest, str]:
        if planned.skip_reason:
            raise Skip(planned.skip_reason)
        entry, all_clips = planned.entry, self.plan.recipe.settings.all_clips
        identity = (planned.corpus, entry.id, entry.speaker, entry.get_audio_key(), entry.duration)
        clip_key, keys = (
            compute_digest(identity, entry.file_position, planned.script.to_json(), all_clips),
            {},
        )
        for request in self._iter_requests(planned):
            condition_key = self._condition_keys[request.condition]
            keys[request] = compute_digest(clip_key, condition_key, request.focus)
        return keys

    def is_pending(self, planned: PlannedClip) -> bool:
        """Return whether any variant of `planned` is missing from the cache."""
        with suppress(Skip):
            keys = self._compute_cache_keys(planned).values()
            return not all(self.cache.get_path(_STAGE, key).exists() for key in keys)
        return False

    def load_clip(self, planned: PlannedClip) -> Clip:
        if planned.skip_reason:
            raise Skip(planned.skip_reason)
        clip = self.resources.load_clip(planned.entry, planned.script, planned.corpus)
        return clip if self._uses_aligner else replace(clip, alignment=())

    def precompute_alignments(self, planned_clips: Iterable[PlannedClip]) -> None:
        """Align `planned_clips` in one batch if the aligner has a high startup cost."""

        def iter_readable_clips() -> Iterator[Clip]:
            for planned in planned_clips:
                with suppress(Skip):
                    yield self.load_clip(planned)

        if self._uses_aligner:
            requests = map(build_alignment_request, iter_readable_clips())
            self.resources.aligner.prefetch_alignments(requests)

    def build_variants(self, planned: PlannedClip) -> list[tuple[BuildRequest, BuildResult | Skip]]:
        """Return each request for `planned` with its result, which is cached or newly built."""
        try:
            keys = self._compute_cache_keys(planned)
            results = {request: self._read_cached_result(key) for request, key in keys.items()}
            pending = [request for request, result in results.items() if result is None]
            clip = self.load_clip(planned) if pending else None
        except Skip as skip:  # not cached, because an unreadable file may become readable
            return [(request, skip) for request in self._iter_requests(planned)]
        for request in pending:
            assert clip
            try:
                self.cache.put(_STAGE, keys[request], self._build_record(clip, request))
                results[request] = self._read_cached_result(keys[request])
            except UncachedSkip as skip:
                results[request] = skip
        return [(request, result) for request, result in results.items() if result]

    def _read_cached_result(self, key: str) -> BuildResult | Skip | None:
        """Return the result for `key`, or None if its record or audio is missing or corrupt."""
        record = self.cache.get(_STAGE, key)
        if record is None or "skip" in record:
            return record and Skip(record["skip"])
        has_audio = self.cache.get_blob(record["audio"]) is not None
        return BuildResult(record["audio"], record["fields"]) if has_audio else None

    def _build_record(self, clip: Clip, request: BuildRequest) -> dict[str, Any]:
        """Apply the edits of `request` to `clip`, and return the record for the cache."""
        recipe, targets = self.plan.recipe, clip.script.targets
        is_for_masking_only = not recipe.settings.all_clips and all(t.maskable for t in targets)
        try:
            validate_duration(build_alignment_request(clip).words, clip.duration)
            if isinstance(clip.resolved_alignment, Skip) and targets and is_for_masking_only:
                alignments = [self.resources.align_target(clip, target) for target in targets]
                if isinstance(error := alignments[0], Skip) and all(
                    isinstance(alignment, Skip) for alignment in alignments
                ):
                    raise error  # no target can be masked, so no variant is used
            variant = clip.edit(*recipe.conditions[request.condition].edits, target=request.focus)
        except UncachedSkip:
            raise
        except Skip as skip:
            return {"skip": str(skip)}
        audio_digest = self.cache.put_blob(encode_flac(variant.samples))
        return {"audio": audio_digest, "fields": _build_manifest_fields(variant)}


def _build_manifest_fields(clip: Clip) -> dict[str, Any]:
    """Return the fields of a manifest row that depend on the edited `clip`."""
    silenced_span, word_rows = clip.script.silenced, []
    for word in clip.aligned_words:
        row = {"word": word.word, "start": word.start, "end": word.end, "spoken": word.spoken}
        if not word.text_span:
            row["donor"] = True
        elif silenced_span and silenced_span.contains(word.text_span):
            row["silenced"] = True
        word_rows.append(row)
    return {
        "duration": clip.duration,
        "text": clip.text,
        "spoken_text": _format_spoken_text(clip),
        "silenced": clip.silenced,
        "words": word_rows,
        "synthetic": clip.synthetic,
        "edits": clip.history,
        "ask": clip.ask,
        "script": clip.script.to_json(),
    }


def _format_spoken_text(clip: Clip) -> str:
    """Return the spoken forms of all audible words in `clip`, including those of donors."""
    transcript, aligned_words, spans = clip.script, clip.aligned_words, clip.script.audible_spans
    clip_texts = list(map(transcript.get_text, spans))
    if any(word.text_span for word in aligned_words):
        words = add_unaligned_words(transcript, aligned_words, len(clip.samples))
        audible_words = [w for w in words if w.text_span and any(map(w.text_span.overlaps, spans))]
        clip_texts = [word.spoken for word in audible_words]
    donor_forms = {word.word: word.spoken for word in aligned_words if word.text_span is None}
    prefix, suffix = (
        [donor_forms.get(w.text, w.readings[0]) for w in verbalize_words(text, transcript.language)]
        for text in (transcript.before, transcript.after)
    )
    return " ".join(filter(None, (*prefix, *clip_texts, *suffix)))
