"""Checking with a recognizer which words of a transcript were spoken in the unmasked audio."""

from contextlib import suppress
from typing import NamedTuple

from probegen.core.errors import InputError
from probegen.core.samples import Samples
from probegen.core.transcript import Span
from probegen.recognizers.base import RejectedClipError
from probegen.recognizers.transcriber import Transcriber
from probegen.text.matching import find_mismatches, match_tokens
from probegen.text.tokens import Tokens


class Verification(NamedTuple):
    tokens: Tokens  # of the transcript
    unrecognized_indices: set[int]

    def is_recognized(self, text_span: Span) -> bool:
        indices = range(*self.tokens.get_token_span(text_span))
        return bool(indices) and self.unrecognized_indices.isdisjoint(indices)

    def is_refuted(self, text_span: Span) -> bool:
        """Return whether most of the transcript was recognized, but not `text_span`."""
        indices = range(*self.tokens.get_token_span(text_span))
        other_count = len(self.tokens.keys) - len(indices)
        is_reliable = 2 * len(self.unrecognized_indices.difference(indices)) < other_count
        return is_reliable and not self.is_recognized(text_span)


def verify_transcript(
    verifier: Transcriber, samples: Samples, transcript: str, language: str
) -> Verification:
    """Compare `transcript` with the text that `verifier` recognizes in `samples`.

    If `verifier` does not support `language` or rejects the clip, no word is recognized or refuted.
    """
    verifier.fingerprint  # noqa: B018 - this raises an error if the model's files are unavailable
    text = ""
    with suppress(RejectedClipError):
        text = verifier.transcribe(samples, language) if _supports(verifier, language) else ""
    reference, hypothesis = Tokens(transcript, language), Tokens(text, language)
    runs = match_tokens(reference.keys, hypothesis.keys, language)
    gaps = find_mismatches(runs, len(reference.keys), len(hypothesis.keys))
    return Verification(reference, {index for gap in gaps for index in range(gap.start, gap.end)})


def _supports(verifier: Transcriber, language: str) -> bool:
    try:
        verifier.validate_support(language)
    except InputError:
        return False
    return True
