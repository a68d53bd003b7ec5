"""Measure how well acoustic rescoring separates reference errors from recognition errors.

Each case pairs the spoken words with an incorrect reading of the same span. The rescorer should
support only the spoken words. The incorrect readings are recognition errors of the 24 published
systems on test-clean, and synthetic deletions, insertions and substitutions. The rescorer was tuned
on the speakers of half 0.
"""

import gzip
import json
import random
import sys
from collections import Counter, defaultdict

from common import DATA, read_librispeech

from probegen.alignment.acoustic_rescoring import AcousticRescorer
from probegen.core.digests import compute_digest
from probegen.core.transcript import CONFIRMED_BY_AUDIO, REJECTED_BY_AUDIO, Span
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.predictions.files import normalize_id
from probegen.probes.reference_error.probe import build_corrected_transcript
from probegen.text.audibility import PLAIN, grade_reference_error
from probegen.text.reference_errors import ReferenceEdit, find_reference_edits
from probegen.text.tokens import Tokens

WORDS = "however, thank you, president, of course, the government, yesterday, in europe".split(", ")


def read_hypotheses() -> dict[str, set[str]]:
    hypotheses = defaultdict(set)
    for path in (DATA / "predictions" / "librispeech-test-clean").glob("*.jsonl.gz"):
        for row in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
            hypotheses[normalize_id(row["audio_filepath"])].add(row["pred_text"])
    return hypotheses


def sample_synthetic_error(text: str, rng: random.Random) -> ReferenceEdit:
    tokens = Tokens(text, "en")
    index = rng.choice([0, rng.randrange(len(tokens.keys))])
    span = tokens.get_text_span(Span(index, min(index + 2, len(tokens.keys))))
    insertion = ReferenceEdit(Span(span.start, span.start), rng.choice(WORDS))
    return rng.choice([insertion, ReferenceEdit(span, ""), ReferenceEdit(span, rng.choice(WORDS))])


def get_speaker_half(speaker: str) -> int:
    return int(compute_digest(speaker)[:8], 16) % 2


if __name__ == "__main__":
    half = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    rescorer, hypotheses_by_clip = AcousticRescorer("en", Cache()), read_hypotheses()
    accented = Corpus(path=DATA / "accented_numbers" / "manifest.jsonl").read_entries(Cache())
    counts = defaultdict(Counter)
    for name, entries in (("LibriSpeech", read_librispeech()), ("Common Voice", accented)):
        for entry in entries:
            if get_speaker_half(entry.speaker) != half or entry.read_duration() >= 15:
                continue
            rng, reference = random.Random(entry.id), Tokens(entry.text, "en")
            outputs = (
                Tokens(text, "en") for text in hypotheses_by_clip.get(normalize_id(entry.id), ())
            )
            recognition_errors = sorted(
                {edit for output in outputs for edit in find_reference_edits(reference, output)}
            )
            incorrect_edits = [("synthetic", sample_synthetic_error(entry.text, rng))]
            for edit in rng.sample(recognition_errors, len(recognition_errors)):
                transcript = build_corrected_transcript(entry.text, "en", [edit])
                is_plain = grade_reference_error(transcript, transcript.targets[0]).name == PLAIN
                kind = "misheard, plain" if is_plain else "misheard, near"
                if is_plain or kind not in dict(incorrect_edits):
                    incorrect_edits.append((kind, edit))
            for kind, edit in incorrect_edits:
                [result] = rescorer.verify_errors(entry.read_samples(), entry.text, [edit])
                counts[name, kind][result.checked] += 1
    for (name, kind), result_counts in sorted(counts.items()):
        print(
            f"{name}, {kind}: of {result_counts.total()}, the spoken words are supported in "
            f"{result_counts[REJECTED_BY_AUDIO]} "
            f"and the incorrect reading in {result_counts[CONFIRMED_BY_AUDIO]}"
        )
