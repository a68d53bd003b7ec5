"""Conversion of segments and subword token pieces to running text."""

import re
from collections.abc import Iterable, Sequence
from itertools import filterfalse, pairwise

from probegen.languages.words import is_unspaced

WORD_MARKER = "▁"  # SentencePiece's replacement for a space
_MAX_MEAN_WORD_LENGTH = 20  # characters
_BYTE_PIECES = re.compile(r"(?:<0x[0-9A-F]{2}>)+")  # SentencePiece's byte fallback
_CLOSING_PUNCTUATION = re.compile(r"[.,!?;:%。，、！？]")
_SENTENCE_END = re.compile(r"\w[\"')”]?[.!?]{1,3}[\"')”]?\Z")


def decode_sentence_pieces(text: str) -> str:
    """Convert SentencePiece output such as `▁fer ry` to words. Other `text` is unchanged."""
    if WORD_MARKER not in text:
        return text
    tokens = text.split()
    marker_count = sum(token.startswith(WORD_MARKER) for token in tokens)
    starts_with_marker = next(filterfalse(is_unspaced, tokens), WORD_MARKER)[0] == WORD_MARKER
    decoded = _BYTE_PIECES.sub(_decode_byte_pieces, "".join(tokens))
    has_word_lengths = is_unspaced(text) or len(decoded) <= _MAX_MEAN_WORD_LENGTH * marker_count
    # In already decoded text with a residual marker, the spaces are word boundaries.
    if (starts_with_marker and has_word_lengths) or marker_count > max(1, len(tokens) / 4):
        text = decoded
    return " ".join(text.replace(WORD_MARKER, " ").split())


def _decode_byte_pieces(match: re.Match[str]) -> str:
    return bytes.fromhex(re.sub("<0x|>", "", match[0])).decode(errors="replace")


def are_single_tokens(texts: Iterable[str]) -> bool:
    return all(len(text.split()) < 2 for text in texts)


def join_words(texts: Iterable[str]) -> str:
    """Join `texts` with spaces, except before a separate punctuation mark."""
    words = filter(None, map(str.strip, texts))
    return "".join(w if _CLOSING_PUNCTUATION.fullmatch(w) else f" {w}" for w in words).lstrip()


def concatenate_segments(texts: Sequence[str]) -> str:
    """Concatenate `texts` from whisper.cpp, unless a wrapper has stripped their leading spaces."""
    text = "".join(texts)
    return text if is_unspaced(text) or any(t[:1] == " " for t in texts) else " ".join(texts)


def join_segments(texts: Sequence[str]) -> str:
    """Join `texts`. If a leading space marks their word starts, one without it continues a word."""
    texts = list(filter(str.strip, texts))
    prefix_flags = [text[0] == " " for text in texts]
    has_prefixes = any(prefix_flags) and (
        are_single_tokens(texts) or (prefix_flags[0] and 2 * sum(prefix_flags) > len(texts))
    )
    if not has_prefixes:
        return " ".join(texts)
    # WhisperX strips the leading space where it splits a segment into sentences.
    return texts[0] + "".join(
        f" {text}" if _SENTENCE_END.search(previous[-6:]) and not text[0].isdigit() else text
        for previous, text in pairwise(texts)
    )
