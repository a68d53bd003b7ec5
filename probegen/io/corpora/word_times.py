"""Readers and writers for word timestamps in TextGrid and CTM files."""

import codecs
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from probegen.core.errors import InputError
from probegen.io.tables import MAX_SECONDS, open_lines

SILENCE_LABELS = frozenset(["sil", "sp", "<sil>", "<eps>", "<s>", "</s>", "_"])
_PARSER_ERRORS = (ValueError, LookupError, AttributeError, TypeError, OverflowError, RecursionError)
_TIME_WITH_EXPONENT = re.compile(
    r"^([ \t]*(?:(?:xmin|xmax|number) ?= ?)?)(-?\d+(?:\.\d*)?[eE][-+]?\d{1,3})(?=\s*$)",
    re.MULTILINE,
)


class TimedWord(NamedTuple):
    start: float
    end: float
    word: str


def read_textgrid(path: Path, speaker: str | None = None) -> list[TimedWord]:
    """Return the words in the tier `<speaker> - words` of `path`, or else in all word tiers."""
    tiers = read_interval_tiers(path)
    if not (names := list(filter(is_word_tier, tiers))):
        raise InputError(f"{path} has no tier named `words`; it has {', '.join(tiers)}.")
    names = [name for name in names if name.rpartition(" - ")[0] == speaker] or names
    return sorted(word for name in names for word in tiers[name])


def is_word_tier(name: str) -> bool:
    return name.lower().removesuffix("s").endswith("word")


def read_interval_tiers(path: Path) -> dict[str, list[TimedWord]]:
    """Return the non-empty intervals of each interval tier in `path`, by tier name."""
    from praatio import textgrid
    from praatio.utilities.errors import PraatioException

    content = path.read_bytes()
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
        with tempfile.TemporaryDirectory() as directory:  # praatio validates only files
            copy = Path(directory, "grid")
            copy.write_bytes(_expand_exponents(text).encode())
            grid = textgrid.openTextgrid(
                str(copy), includeEmptyIntervals=False, reportingMode="silence"
            )
    except (PraatioException, *_PARSER_ERRORS) as error:
        raise InputError(f"Cannot read {path} as a TextGrid: {error}") from None
    tiers = {
        tier.name: [TimedWord(*entry) for entry in tier.entries]
        for tier in grid.tiers
        if isinstance(tier, textgrid.IntervalTier)
    }
    if not all(abs(w.start) + abs(w.end) < MAX_SECONDS for words in tiers.values() for w in words):
        raise InputError(f"Cannot read {path} as a TextGrid: an interval's time is out of range.")
    return tiers


def _expand_exponents(text: str) -> str:
    """Convert times such as 6.25e-05 in `text` to fixed-point notation, which praatio can read."""
    return _TIME_WITH_EXPONENT.sub(lambda match: f"{match[1]}{Decimal(match[2]):f}", text)


def encode_textgrid(words: Sequence[TimedWord], duration: float) -> bytes:
    from praatio import textgrid

    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier("words", list(words), 0, duration))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "grid")
        grid.save(str(path), format="long_textgrid", includeBlankSpaces=True)
        return _expand_exponents(path.read_bytes().decode()).encode()


def read_ctm_channels(path: Path) -> dict[tuple[str, str], list[TimedWord]]:
    """Return the words in `path` by recording id and channel, stably sorted by start time."""
    channels = defaultdict(list)
    with open_lines(path) as lines:
        for line_number, line in enumerate(lines, 1):
            if line.strip() and not line.startswith(";;"):
                try:
                    recording_id, channel, start_text, duration_text, word, *_ = line.split()
                    start, duration = float(start_text), float(duration_text)
                    if not (0 <= start < MAX_SECONDS and 0 <= duration < MAX_SECONDS):
                        raise ValueError
                except ValueError:
                    raise InputError(
                        f"{path}, line {line_number}: expected `file channel begin duration word`."
                    ) from None
                channels[recording_id, channel].append(TimedWord(start, start + duration, word))
    return {key: sorted(words, key=lambda word: word.start) for key, words in channels.items()}


def format_ctm_lines(recording_id: str, words: Iterable[TimedWord]) -> Iterable[str]:
    recording_id = "_".join(recording_id.split())
    for start, end, word in words:
        yield f"{recording_id} 1 {start:.3f} {end - start:.3f} {'_'.join(word.split())}\n"
