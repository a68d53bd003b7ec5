"""The reference errors of a run: their counts, and `reference-errors.csv` for a reviewer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, starmap
from pathlib import Path

from probegen.core.errors import format_count
from probegen.core.transcript import AnnotatedTranscript, Target
from probegen.io.metadata import JsonObject
from probegen.io.predictions.review import REVIEW_COLUMNS, iter_review_rows, write_review
from probegen.text.audibility import (
    DOUBTED,
    PLAIN,
    Grade,
    grade_reference_error,
    is_uncertain_error,
)
from probegen.text.tokens import Tokens


@dataclass
class Review:
    transcripts: Sequence[tuple[str, str, AnnotatedTranscript]]  # with the corpus and the clip id
    searched_references: Sequence[str]
    clip_count: int  # including the clips that could not be searched
    rejected_rows: Sequence[JsonObject] = ()  # see `Corrections`

    @cached_property
    def _errors(self) -> list[tuple[Target, Grade]]:
        return [
            (error, grade_reference_error(transcript, error))
            for *_, transcript in self.transcripts
            for error in transcript.reference_errors
        ]

    @cached_property
    def counts(self) -> dict[str, int]:
        """The field `reference_errors` of `run.json`."""
        language = self.transcripts[0][2].language if self.transcripts else "en"

        def count_words(text: str) -> int:
            return len(Tokens(text, language).keys)

        return {
            "errors": len(self._errors),
            "clips_flagged": sum(bool(t.reference_errors) for *_, t in self.transcripts),
            "clips": len(self.searched_references),
            # An omission has no words in the reference, and counts as one.
            "words_flagged": sum(max(1, count_words(e.benchmark)) for e, _ in self._errors),
            "words": sum(map(count_words, self.searched_references)),
            "uncertain": sum(starmap(is_uncertain_error, self._errors)),
        }

    def format_note(self) -> str:
        error_count, flagged_clips, clips, flagged_words, words, _ = self.counts.values()
        grades = Counter(grade.name for _, grade in self._errors)
        confirmed_count = sum(error.is_confirmed for error, _ in self._errors)
        is_confirmed = 0 < confirmed_count == error_count
        noun = "reference error" if is_confirmed else "candidate reference error"
        sentences = [
            f"Found {format_count(error_count, noun)}, in {flagged_clips:,} of "
            f"{format_count(clips, 'clip')} ({flagged_clips / max(1, clips):.1%}) and "
            f"{flagged_words / max(1, words):.2%} of the words."
        ]
        if error_count:
            sentences.append(f"Plain errors, which nobody could mishear: {grades[PLAIN]:,}.")
        if 0 < confirmed_count < error_count:
            sentences.append(f"Confirmed by a person or the audio: {confirmed_count:,}.")
        if grades[DOUBTED]:
            sentences.append(f"Doubted by the audio: {grades[DOUBTED]:,}.")
        if self.rejected_rows:
            sentences.append(f"Rejected in the review, and not used: {len(self.rejected_rows):,}.")
        if unsearched_count := self.clip_count - clips:
            sentences.append(
                f"Another {format_count(unsearched_count, 'clip')} could not be searched, for lack "
                "of text, audio or the models' outputs."
            )
        return " ".join(sentences)

    def write(self, path: Path, panel_models: Sequence[str]) -> None:
        rows = (
            iter_review_rows(clip_id, corpus, transcript, panel_models)
            for corpus, clip_id, transcript in self.transcripts
        )
        rejected_rows = ([row[name] for name in REVIEW_COLUMNS] for row in self.rejected_rows)
        write_review(path, chain(chain.from_iterable(rows), rejected_rows))
