"""The aligner interface, and the validation of its results."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from probegen.core.errors import Skip, format_count
from probegen.core.samples import Samples, Word, to_seconds
from probegen.core.transcript import Span
from probegen.languages.words import estimate_letter_count
from probegen.text.verbalization import SpokenForms

# A word whose duration is outside these limits was probably misaligned.
_MIN_LETTER_SECONDS, _MAX_LETTER_SECONDS, _MAX_EXTRA_SECONDS = 0.025, 0.2, 0.6
_MAX_LETTERS_PER_SECOND = 32  # averaged over a clip


class AlignmentRequest(NamedTuple):
    clip_id: str
    samples: Samples
    words: Sequence[SpokenForms]
    speaker: str | None = None
    offset_seconds: float = 0.0  # the start of the clip in its recording
    recording_name: str = ""
    recording_ids: tuple[str, ...] = ()  # the corpus's names for the recording
    channel: int | None = None  # the clip's channel in its recording
    confirmed_indices: frozenset[int] = frozenset()  # of the words that are known to be spoken


class AlignmentResult(NamedTuple):
    words: dict[int, tuple[str, Span]]  # the reading and sample span of each aligned word, by index
    unmatched_spans: Sequence[Span] = ()  # speech that is not in the transcript


class Aligner:
    """The base class of aligners. A subclass overrides `align` or `align_clip`."""

    is_file_based = False  # whether it looks up clips by name instead of decoding their audio
    has_slow_startup = False  # if true, a whole corpus should be aligned in one call

    def get_fingerprint(self) -> object:
        """Return JSON-serializable data that changes whenever the results could change."""
        raise NotImplementedError

    def align(self, requests: Iterable[AlignmentRequest]) -> Iterator[AlignmentResult | Skip]:
        """Yield one result for each of `requests`, in order."""
        return map(self.align_clip, requests)

    def align_clip(self, request: AlignmentRequest) -> AlignmentResult | Skip:
        raise NotImplementedError


def validate_duration(words: Sequence[SpokenForms], seconds: float) -> None:
    letter_count = sum(min(map(estimate_letter_count, word.readings)) for word in words)
    if letter_count > seconds * _MAX_LETTERS_PER_SECOND:
        word_count = format_count(len(words), "word")
        raise Skip(f"the clip is too short for its transcript: {seconds:.2f} s for {word_count}")


def build_timed_words(words: Sequence[SpokenForms], result: AlignmentResult) -> list[Word]:
    """Return the `words` that `result` aligns, each with a warning if it is unsafe to mask."""
    missing = {i for i, word in enumerate(words) if "" not in word.readings} - result.words.keys()
    if len(missing) * 2 > len(words) or not result.words:
        counts = f"{len(missing)} of {format_count(len(words), 'word')}"
        raise Skip(f"the audio does not match the transcript: {counts} could not be aligned")
    timed_words = []
    for index, (reading, span) in sorted(result.words.items()):
        letter_count, seconds, warning = estimate_letter_count(reading), to_seconds(span.length), ""
        max_seconds = letter_count * _MAX_LETTER_SECONDS + _MAX_EXTRA_SECONDS
        if not letter_count * _MIN_LETTER_SECONDS <= seconds <= max_seconds:
            warning = f"its span of {seconds:.2f} s is implausible"
        elif missing & {index - 1, index + 1}:
            warning = "a word beside it in the reference was not found in the audio"
        elif any(gap.start <= span.end and span.start <= gap.end for gap in result.unmatched_spans):
            warning = "it touches speech that the reference does not hold"
        timed_words.append(Word(words[index].text, reading, span, words[index].text_span, warning))
    return timed_words
