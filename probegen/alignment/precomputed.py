"""An aligner that reads existing word times from TextGrid or CTM files."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from probegen.alignment.base import Aligner, AlignmentRequest, AlignmentResult
from probegen.core.errors import Skip
from probegen.core.samples import to_samples
from probegen.core.transcript import Span
from probegen.io.atomic import to_safe_filename
from probegen.io.cache import Cache
from probegen.io.corpora.channels import parse_channel_labels
from probegen.io.corpora.word_times import (
    SILENCE_LABELS,
    TimedWord,
    read_ctm_channels,
    read_textgrid,
)
from probegen.languages.words import split_folded_words
from probegen.text.matching import find_matched_span, match_tokens
from probegen.text.tokens import Tokens
from probegen.text.verbalization import SpokenForms

type _WordsByChannel = dict[int | str, list[TimedWord]]  # by index, or by an unrecognized label


class PrecomputedAligner(Aligner):
    """Looks up word times by clip id or recording name. Times are relative to that item's start."""

    is_file_based = True

    def __init__(self, path: Path, language: str, cache: Cache) -> None:
        files = sorted(path.rglob("*")) if path.is_dir() else [path]
        self._ctm_paths = [file for file in files if file.suffix.lower() == ".ctm"]
        self._textgrid_paths = [file for file in files if file.suffix.lower() == ".textgrid"]
        self._root = path if path.is_dir() else path.parent
        self._language, self._cache = language, cache

    def get_fingerprint(self) -> object:
        paths = self._ctm_paths + self._textgrid_paths
        digests = [(str(p.relative_to(self._root)), self._cache.digest_tree(p)) for p in paths]
        return ["files", 2, digests]

    @cached_property
    def _sources_by_name(self) -> dict[str, Path | _WordsByChannel]:
        ctm_channels = {key: w for p in self._ctm_paths for key, w in read_ctm_channels(p).items()}
        indices = parse_channel_labels({label for _, label in ctm_channels})
        ctm_words: dict[str, _WordsByChannel] = defaultdict(dict)
        for (name, label), words in ctm_channels.items():
            ctm_words[name][indices.get(label, label)] = words
        paths = self._textgrid_paths
        stem_counts = Counter(path.stem for path in paths)
        by_stem = {path.stem: path for path in paths if stem_counts[path.stem] == 1}
        by_path = {path.relative_to(self._root).with_suffix("").as_posix(): path for path in paths}
        return {**ctm_words, **by_stem, **by_path}

    def align_clip(self, request: AlignmentRequest) -> AlignmentResult | Skip:
        clip_id = request.clip_id
        clip_names = (clip_id, to_safe_filename(clip_id), "_".join(clip_id.split()))
        stem = request.recording_name
        recording_names = (*request.recording_ids, f"{request.speaker}/{stem}", stem)
        name = next((n for n in clip_names + recording_names if n in self._sources_by_name), None)
        if name is None:
            return Skip(f"no TextGrid or CTM entry has the clip id '{clip_id}'")
        source = self._sources_by_name[name]
        if isinstance(source, Path):
            timed_words = read_textgrid(source, request.speaker)
        elif request.channel is None or len(source) == 1:  # a single channel's label is arbitrary
            timed_words = sorted(word for words in source.values() for word in words)
        elif request.channel in source:
            timed_words = source[request.channel]
        else:
            return Skip(f"the CTM entries of '{name}' have no channel with index {request.channel}")
        offset = request.offset_seconds if name in recording_names else 0
        timed_words = [TimedWord(start - offset, end - offset, w) for start, end, w in timed_words]
        return _match_timed_words(timed_words, request.words, len(request.samples), self._language)


def _match_timed_words(
    timed_words: Sequence[TimedWord], words: Sequence[SpokenForms], sample_count: int, language: str
) -> AlignmentResult:
    """Match a file's `timed_words` to the reference `words`. Extra words become unmatched spans."""
    file_words, file_spans = [], []
    for start, end, label in timed_words:
        span = Span(max(0, to_samples(start)), min(sample_count, to_samples(end)))
        is_in_clip = 0 <= to_samples((start + end) / 2) < sample_count
        if is_in_clip and label.lower() not in SILENCE_LABELS:
            for part in split_folded_words(label.replace("_", " ")):
                file_words.append(part)
                file_spans.append(span)
    reference_words = [part for word in words for part in split_folded_words(word.text)]
    reference_keys = [(Tokens(text, language).keys or [text])[0] for text in reference_words]
    file_keys = [(Tokens(text, language).keys or [text])[0] for text in file_words]
    runs = match_tokens(reference_keys, file_keys, language)
    aligned_words: dict[int, tuple[str, Span]] = {}
    matched_indices: set[int] = set()
    token_span = Span(0, 0)
    for index, word in enumerate(words):
        token_span = Span(token_span.end, token_span.end + len(split_folded_words(word.text)))
        match = find_matched_span(runs, token_span)
        if match is None or not match.length:
            continue
        end = _find_reading_end(file_words, match, word)
        spoken_text = " ".join(file_words[match.start : end])
        reading = spoken_text if spoken_text in word.readings else word.readings[0]
        span = Span(file_spans[match.start].start, file_spans[end - 1].end)
        aligned_words[index] = (reading, span)
        matched_indices.update(range(match.start, end))
    unmatched_spans = [span for i, span in enumerate(file_spans) if i not in matched_indices]
    # If two reference words share one span in the file, the boundary between them is unknown.
    spans = [span for _, span in aligned_words.values()]
    unmatched_spans += [span for span in spans if sum(map(span.overlaps, spans)) > 1]
    return AlignmentResult(aligned_words, unmatched_spans)


def _find_reading_end(file_words: list[str], match: Span, word: SpokenForms) -> int:
    """Return the end index of `word` in `file_words`, where "$5" may be several words."""
    for end in range(min(len(file_words), match.end + 4), match.end, -1):
        if " ".join(file_words[match.start : end]) in word.readings:
            return end
    return match.end
