"""Caching and cross-checking of the word times from any aligner."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from probegen.alignment.base import (
    Aligner,
    AlignmentRequest,
    AlignmentResult,
    build_timed_words,
    validate_duration,
)
from probegen.core.digests import compute_digest, digest_bytes
from probegen.core.errors import Skip
from probegen.core.samples import Word, to_seconds
from probegen.core.transcript import Span
from probegen.io.cache import Cache

_VERSION = 2


class CachedAligner:
    """Caches the results of `aligner`, and optionally verifies them with `cross_check`.

    External word times need the cross-check: leak detection decodes only the audio around a mask,
    so it cannot detect that the word is elsewhere in the clip.
    """

    def __init__(
        self, aligner: Aligner, cache: Cache, cross_check: CachedAligner | None = None
    ) -> None:
        self._aligner, self._cache, self._cross_check = aligner, cache, cross_check
        self._aligner_digest = compute_digest(_VERSION, aligner.get_fingerprint())
        self.fingerprint: str = self._aligner_digest
        if cross_check:
            self.fingerprint = compute_digest(self._aligner_digest, cross_check.fingerprint)

    def align_words(self, request: AlignmentRequest) -> tuple[Word, ...]:
        validate_duration(request.words, to_seconds(len(request.samples)))
        results = self._aligner.align([request])  # lazy, so it runs only on a cache miss
        key = self._compute_key(request)
        rows = self._cache.get_or_compute("words", key, lambda: _to_words(request, next(results)))
        words = tuple(map(Word.from_json, rows))
        if self._cross_check is None:
            return words
        spans = {word.text_span: word.span for word in self._cross_check.align_words(request)}
        confirmed = {w for w in words if w.span.overlaps(spans.get(w.text_span, Span(0, 0)))}
        warning = "a second aligner does not hear it there"
        return tuple(w if w in confirmed else w._replace(warning=warning) for w in words)

    def prefetch_alignments(self, requests: Iterable[AlignmentRequest]) -> None:
        """Align all uncached `requests` in one call, if the aligner has a slow startup."""
        if not self._aligner.has_slow_startup:
            return
        pending: list[tuple[str, AlignmentRequest]] = []

        def iter_uncached_requests() -> Iterator[AlignmentRequest]:
            for request in requests:
                if self._cache.get("words", key := self._compute_key(request)) is None:
                    pending.append((key, request._replace(samples=request.samples[:0].copy())))
                    yield request

        for index, result in enumerate(self._aligner.align(iter_uncached_requests())):
            key, request = pending[index]
            with suppress(Skip):
                self._cache.get_or_compute("words", key, partial(_to_words, request, result))

    def _compute_key(self, request: AlignmentRequest) -> str:
        recording = [request.recording_name, request.recording_ids, request.channel]
        names = [request.clip_id, *recording] if self._aligner.is_file_based else None
        audio_digest = digest_bytes(request.samples.tobytes())
        confirmed = sorted(request.confirmed_indices)
        return compute_digest(self._aligner_digest, audio_digest, request.words, names, confirmed)


def _to_words(request: AlignmentRequest, result: AlignmentResult | Skip) -> list[Word]:
    if isinstance(result, Skip):
        raise result
    return build_timed_words(request.words, result)
