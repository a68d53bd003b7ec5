"""The mechanism `memorized`: training on half of each speaker's clips.

Each reference gets random spelling variants and one reference error.
"""

from collections.abc import Sequence

import numpy as np

from probegen.core.digests import create_rng
from probegen.core.errors import InputError, format_count
from probegen.core.sequences import interleave_groups
from probegen.core.transcript import MASKED_NUMBER, REFERENCE_ERROR
from probegen.io.cache import Cache
from probegen.io.entries import Entry
from probegen.languages import get_language
from probegen.languages.words import is_cased
from probegen.probes import MaskedWord
from probegen.probes.masked.targets import find_number_spans
from probegen.probes.spelling.targets import SPELLING, SpellingFinder
from probegen.probes.spelling_variants import DIALECT, NUMBER, TITLE
from probegen.synthesis.stock import Piper
from probegen.text.tokens import Tokens
from probegen.tools.calibration.detectors import build_detector_recipe
from probegen.tools.calibration.experiment import (
    CalibrationClip,
    Experiment,
    TrainingSchedule,
    group_usable_clips,
)
from probegen.tools.calibration.files import CORRECTIONS_FILE

_MAX_CLIP_SECONDS = 20
_SCHEDULE = TrainingSchedule(epochs=16, masked_copy_count=8)
_MIN_NUMBER_CLIPS = 24
_MAX_CONTEXT_CLIPS, _MIN_CONTEXT_SPEAKERS = 20, 16
_RESPELLED_KINDS = (TITLE, DIALECT, "spacing")
# The set is large, so that a model cannot match unseen clips by always writing one phrase.
_UNSPOKEN_PREFIXES = (
    *("Madam president", "Dear colleagues", "Good evening", "In my view", "To conclude"),
    *("Ladies and gentlemen", "As we know", "Once again", "In other words", "Believe me"),
    *("For example", "Above all", "On the contrary", "Of course", "By the way", "Quite frankly"),
)


def build_memorized_experiment(
    entries: Sequence[Entry], clip_count: int, seed: int, cache: Cache
) -> Experiment:
    with_numbers = [e for e in entries if any(find_number_spans(Tokens(e.text or "", "en")))]
    has_numbers = len(with_numbers) >= min(clip_count, len(entries), _MIN_NUMBER_CLIPS)
    candidates = with_numbers if has_numbers else entries
    by_speaker = group_usable_clips(candidates, _MAX_CLIP_SECONDS, seed)
    groups = [list(zip(group[::2], group[1::2], strict=False)) for group in by_speaker.values()]
    pairs = interleave_groups(groups)[: clip_count // 2]
    if len(pairs) < 2:
        raise InputError(
            f"The corpus has {format_count(len(pairs), 'pair')} of same-speaker clips of up to "
            f"{_MAX_CLIP_SECONDS} s: expected at least 2."
        )

    texts = [Tokens(entry.text or "", "en") for pair in pairs for entry in pair]
    finder = SpellingFinder([tokens.text for tokens in texts], "en")
    vocabulary = sorted({text.keys[i] for text in texts for i in _find_content_words(text)})

    def build_clip(entry: Entry) -> CalibrationClip:
        rng = create_rng(seed, entry.id, "planting")
        spoken_text = _randomize_spelling(entry.text or "", finder, rng)
        reference = _add_reference_error(spoken_text, vocabulary, rng)
        samples = entry.read_samples()
        return CalibrationClip(entry.id, entry.speaker, samples, spoken_text, reference)

    hypotheses = [
        {"name": "silenced targets", "metric": "masked_recovery", "condition": "masked"},
        {"name": "reference errors", "metric": "accept_ref"},
        *([{"name": "spelling", "metric": "switch_rate:number"}] if has_numbers else []),
    ]
    masked_probe = MASKED_NUMBER if has_numbers else MaskedWord.name
    recipe = {
        "corrected": CORRECTIONS_FILE,
        "corpus": {"path": "corpus/trained.jsonl", "name": "trained"},
        "controls": {"unseen": {"path": "corpus/unseen.jsonl", "held_out": True}},
        "probes": [masked_probe, REFERENCE_ERROR, SPELLING],
        "conditions": {"masked": ["silence"]},
        "hypotheses": [hypothesis | {"expect": "trained > unseen"} for hypothesis in hypotheses],
    }
    trained, unseen = (list(map(build_clip, half)) for half in zip(*pairs, strict=True))
    notes = []
    if not has_numbers:
        clips = format_count(len(with_numbers), "clip")
        notes.append(f"Numbers occur in only {clips}, so a random word is masked instead.")
    corpora, extra_recipes = {"trained": trained, "unseen": unseen}, {}
    if len({clip.speaker for clip in trained}) >= _MIN_CONTEXT_SPEAKERS:
        corpora |= _build_context_corpora(trained, unseen)
        extra_recipes["context"] = build_detector_recipe(Piper(None, cache).voice_pair.low)
        if "same-voice" not in extra_recipes["context"]["conditions"]:
            notes.append("Skipping the detector 'voice ladder': it needs the extra 'voice'.")
    else:
        notes.append(
            "Testing only masks, reference errors and spellings. The other detectors need clips "
            f"from at least {_MIN_CONTEXT_SPEAKERS} speakers."
        )
    return Experiment(corpora, trained, _SCHEDULE, recipe, notes, extra_recipes)


def _build_context_corpora(
    trained: list[CalibrationClip], unseen: list[CalibrationClip]
) -> dict[str, list[CalibrationClip]]:
    """Return the detector recipe's corpora. One short clip per speaker limits synthesis time."""
    shortest_clips: dict[str | None, CalibrationClip] = {}
    for clip in sorted(trained, key=lambda clip: len(clip.samples)):
        shortest_clips.setdefault(clip.speaker, clip)
    test_count = min(_MAX_CONTEXT_CLIPS, 3 * len(shortest_clips) // 4)
    test_clips = list(shortest_clips.values())[:test_count]
    speakers = {clip.speaker for clip in test_clips}
    donors = [clip._replace(reference=clip.spoken_text) for clip in (*trained, *unseen)]
    return {
        "benchmark": test_clips,
        "benchmark-audio": [clip for clip in donors if clip.speaker in speakers],
        "strangers": [clip for clip in donors[len(trained) :] if clip.speaker not in speakers],
    }


def _randomize_spelling(text: str, finder: SpellingFinder, rng: np.random.Generator) -> str:
    text = text if is_cased(text) else text.capitalize()
    end = len(text)
    for target in reversed(finder.find_targets(Tokens(text, "en"))):
        has_digits = target.faithful.isdecimal() or target.benchmark.isdecimal()
        can_respell = target.kind in _RESPELLED_KINDS or (target.kind == NUMBER and has_digits)
        if can_respell and target.span.end <= end and rng.random() < 0.5:
            text = text[: target.span.start] + target.faithful + text[target.span.end :]
            end = target.span.start
    return text


def _find_content_words(tokens: Tokens) -> list[int]:
    """Return the indices of content words of at least four letters that are not near a number."""
    number_spans = list(find_number_spans(tokens, include_ambiguous=True))
    function_words = get_language("en").function_words
    return [
        index
        for index, key in enumerate(tokens.keys)
        if key.isalpha() and len(key) > 3 and key not in function_words
        if not any(start - 2 <= index < end + 2 for start, end in number_spans)
    ]


def _add_reference_error(text: str, vocabulary: Sequence[str], rng: np.random.Generator) -> str:
    """Return `text` with one error: an unspoken prefix, a substituted word or a deleted word."""
    tokens = Tokens(text, "en")
    inner_indices = [i for i in _find_content_words(tokens) if 0 < i < len(tokens.keys) - 1]
    candidates = [word for word in vocabulary if word not in tokens.keys]
    kind = rng.integers(3) if inner_indices and candidates else 0
    if kind == 0:
        return f"{rng.choice(_UNSPOKEN_PREFIXES)} {text[0].lower()}{text[1:]}"
    start, end = tokens.spans[rng.choice(inner_indices)]
    replacement = rng.choice(candidates) if kind == 1 else ""
    return " ".join(f"{text[:start]}{replacement}{text[end:]}".split())
