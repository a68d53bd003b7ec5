"""Extraction of the spoken text from SRT and WebVTT subtitles.

Rolling and word-highlighted captions display each word in several cues. Those copies are removed
only if the whole file has that structure, because a recognizer's repetition loop must be scored.
"""

import html
import io
import re
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from probegen.core.errors import InputError, format_count
from probegen.io.corpora.transcripts.token_pieces import join_segments
from probegen.io.tables import get_table_suffix

if TYPE_CHECKING:
    from webvtt import Caption

_POSITION_TAG = re.compile(r"\{\\[^{}]*\}")  # such as {\an8}
_SPAN_TAG = re.compile(r"<(/?)span(?:\s[^<>]*)?>")  # webvtt would treat it as text
# Ruby text repeats the base text as its pronunciation. The last </rt> of a <ruby> is optional.
_RUBY_ANNOTATION = re.compile(r"<(r[tp])(?:[.\s][^<>]*)?>.*?(?:</\1>|(?=</ruby>)|\Z)", re.DOTALL)
_HIGHLIGHT_END = re.compile(r"</(?:u|b|c|i|font)>")
_TAG = re.compile(r"<[^<>]*>")
_CHARACTER_REFERENCE = re.compile(r"&#?\w{1,32}+(?!\w);?", re.ASCII)  # int() limits the digit count
# An empty line between a cue's timing and its text, where the parser would drop the text.
_EMPTY_FIRST_LINE = re.compile(r"(?m)^(\d[\d:.]*+ --> .*\n)(?=\n(?!NOTE|.*-->|.*\n.*-->).)")
_MAX_GAP_MILLISECONDS = 500  # between contiguous cues
_MAX_TRANSITION_MILLISECONDS = 10  # the duration of YouTube's cue between two lines
_MAX_CARRIED_LINES = 3  # roll-up captions have at most four rows
_MAX_CARRIED_WORDS = 40


class _Cue(NamedTuple):
    start: int  # in milliseconds
    end: int
    text: str
    words: list[str]
    lines: list[list[str]]  # the words of each non-blank line
    highlight_end: int  # the character offset at which the highlight ends, or 0

    @property
    def is_short(self) -> bool:
        return 0 < self.end - self.start <= _MAX_TRANSITION_MILLISECONDS

    @property
    def has_blank_last_line(self) -> bool:
        return not self.text.rpartition("\n")[2].strip()

    def is_contiguous_with(self, previous: _Cue) -> bool:
        return self.start - previous.end <= _MAX_GAP_MILLISECONDS


def parse_subtitles(path: Path, content: str) -> str:
    """Return the spoken text in `content`, which was read from `path`."""
    captions = _parse_captions(path, _SPAN_TAG.sub(r"<\1u>", content))
    cues = _merge_highlighted_cues(list(map(_build_cue, captions)))
    pairs = list(pairwise(cues))
    if not _is_rolling(path, pairs):
        return join_segments([cue.text for cue in cues])
    new_words = (cue.words[_count_carried_words(previous, cue) :] for previous, cue in pairs)
    return " ".join(map(" ".join, (cues[0].words, *new_words)))


def _parse_captions(path: Path, content: str) -> list[Caption]:
    import webvtt
    from webvtt.errors import WebVTTError

    format_name, lines = get_table_suffix(path)[1:], content.lstrip().splitlines()
    if not lines:
        return []
    buffer = io.StringIO(_EMPTY_FIRST_LINE.sub(r"\1 ", "\n".join(lines)))
    try:
        captions: list[Caption] = webvtt.from_buffer(buffer, format=format_name).captions
    except WebVTTError as error:
        raise InputError(f"Cannot read {path} as {format_name.upper()}: {error}.") from None
    # webvtt silently skips malformed cues.
    cue_count = sum(
        "-->" in line and bool(next_line.strip()) for line, next_line in pairwise(lines)
    )
    if len(captions) < cue_count:
        raise InputError(
            f"{path}: only {len(captions)} of its {format_count(cue_count, 'cue')} can be parsed "
            f"as {format_name.upper()}. Check the cue timestamps and numbers."
        )
    return captions


def _build_cue(caption: Caption) -> _Cue:
    caption.raw_text = markup = _RUBY_ANNOTATION.sub("", caption.raw_text)
    text = _POSITION_TAG.sub("", caption.text)
    text = _CHARACTER_REFERENCE.sub(lambda match: html.unescape(match[0]), text)
    highlight = _HIGHLIGHT_END.search(markup)
    highlight_end = len(_TAG.sub("", markup[: highlight.start()])) if highlight else 0
    lines = list(filter(None, map(str.split, text.split("\n"))))
    start, end = caption.start_in_milliseconds, caption.end_in_milliseconds
    return _Cue(start, end, text, text.split(), lines, highlight_end)


def _merge_highlighted_cues(cues: list[_Cue]) -> list[_Cue]:
    """Merge each run of `cues` with the same words through which a highlight advances.

    A highlight that does not advance starts a new run, so a repeated sentence stays repeated.
    """
    merged_cues, has_advance = cues[:1], False
    for previous, cue in pairwise(cues):
        offset = merged_cues[-1].highlight_end
        is_pause = previous.highlight_end and not cue.highlight_end
        if cue.words == previous.words and (
            cue.highlight_end > offset or (is_pause and cue.is_contiguous_with(previous))
        ):
            has_advance |= 0 < offset < cue.highlight_end
            offset = max(offset, cue.highlight_end)
            merged_cues[-1] = merged_cues[-1]._replace(end=cue.end, highlight_end=offset)
        else:
            merged_cues.append(cue)
    return merged_cues if has_advance else cues


def _count_carried_words(previous: _Cue, cue: _Cue) -> int:
    """Return how many leading words of `cue` a rolling caption would retain from `previous`."""
    if not cue.text.partition("\n")[0].strip():  # the display was cleared
        return 0
    is_transition = cue.is_short or cue.has_blank_last_line or len(cue.lines) < len(previous.lines)
    if is_transition and previous.lines[-len(cue.lines) :] == cue.lines:
        return len(cue.words)
    if len(cue.words) > len(previous.words) and cue.words[: len(previous.words)] == previous.words:
        return len(previous.words)
    for line_count in range(min(len(cue.lines) - 1, _MAX_CARRIED_LINES), 0, -1):
        if previous.lines[-line_count:] == cue.lines[:line_count]:
            return sum(map(len, cue.lines[:line_count]))
    return 0


def _is_rolling(path: Path, pairs: list[tuple[_Cue, _Cue]]) -> bool:
    """Return whether most consecutive cues in `pairs` scroll by a line or grow by new words."""
    scroll_count = growth_count = transition_count = replacement_count = 0
    for previous, cue in pairs:
        carried_count = _count_carried_words(previous, cue)
        if not (carried_count and cue.is_contiguous_with(previous)):
            replacement_count += bool(previous.words and cue.words and previous.words != cue.words)
        elif carried_count == len(cue.words):
            if cue.is_short and cue.has_blank_last_line:  # specific to YouTube's captions
                return True
            transition_count += cue.is_short
        elif len(cue.lines) > 1 and cue.lines[0] in previous.lines:
            # Identical lines overlap in a repetition loop too, so they are not evidence.
            has_loop = any(a == b for c in (previous, cue) for a, b in pairwise(c.lines))
            scroll_count += not has_loop or (previous.is_short and len(previous.lines) == 1)
        else:
            growth_count += carried_count == len(previous.words) and _has_new_word(previous, cue)
    evidence_count = scroll_count + growth_count + (transition_count if scroll_count else 0)
    if evidence_count > max(1, replacement_count):
        return True
    overlap_count = sum(_continues_previous_cue(*pair) for pair in pairs)
    is_mostly_overlapping = overlap_count > max(1, len(pairs) / 2)
    if is_mostly_overlapping or (scroll_count and replacement_count <= 2 * (scroll_count - 1)):
        cue_count = format_count(max(scroll_count, overlap_count), "cue")
        raise InputError(
            f"{path}: the previous cue's last words recur in {cue_count}, which could be rolling "
            "captions or repeated speech. Provide the text as a .txt file."
        )
    return False


def _has_new_word(previous: _Cue, cue: _Cue) -> bool:
    return not set(cue.words) <= set(previous.words)


def _continues_previous_cue(previous: _Cue, cue: _Cue) -> bool:
    """Return whether `cue` starts with the last words of `previous`, and is not a loop."""
    lengths = range(2, min(len(cue.words), len(previous.words), _MAX_CARRIED_WORDS) + 1)
    has_overlap = any(previous.words[-length:] == cue.words[:length] for length in lengths)
    return has_overlap and _has_new_word(previous, cue)
