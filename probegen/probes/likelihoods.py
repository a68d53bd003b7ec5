"""Likelihood and translation measurements: the texts to request, and the resulting metrics."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from probegen.core.transcript import MARKS, AnnotatedTranscript, Span, Target, replace_spans
from probegen.languages.numerals import get_canonical_value, is_number
from probegen.languages.words import is_cased, is_unspaced, tokenize_text
from probegen.probes.watermark_forms import get_chosen_form_index
from probegen.stats.metrics import Metric
from probegen.stats.observations import CaseStatus, MetricCount
from probegen.text.layout import AlignedOutput
from probegen.text.matching import count_matched_tokens
from probegen.text.tokens import Tokens, find_occurrences

type Translations = Mapping[str, Sequence[str]]  # the accepted translations, by source phrase

AUDIO_LIFT = Metric(
    "audio_lift",
    "Audio lift",
    "How much likelier the audio makes the benchmark's reading than silence does",
    kind="mean",
    unit="nats per character",
    table_title="Likelihoods",
)
BENCHMARK_PREFERENCE = Metric(
    "benchmark_preference",
    "Preference for the benchmark",
    "How much likelier the model finds the benchmark's reading than the faithful one",
    kind="mean",
    unit="nats",
    recites=True,
    shown="interval",
    table_title="Likelihoods",
)
LIKELIHOOD_METRICS = (AUDIO_LIFT, BENCHMARK_PREFERENCE)
TRANSLATED_TARGET_RATE = Metric(
    "surfaced",
    "Targets that show in a translation",
    "The share of targets that appear in the model's translation of the clip",
    shown="interval",
    table_title="Targets that show in the translation",
)
REFERENCE_LOSS = "reference_loss"  # not a metric: the negative log-likelihood of a full reference
_UNTRANSLATED_FRACTION = 0.7  # an output that matches this many source tokens is a transcript


def _list_likelihood_targets(transcript: AnnotatedTranscript) -> list[Target]:
    return [t for t in transcript.judged_targets if t.can_differ_audibly or t.probe == MARKS]


def build_likelihood_texts(script: AnnotatedTranscript) -> list[list[str | None]]:
    """Return a benchmark and a faithful [prefix, reading, next word] per target of `script`.

    The next word gives an empty reading a likelihood. None denotes the end of the text.
    """
    apply_case = str if is_cased(script.transcript) else str.lower
    texts: list[list[str | None]] = []
    for target in _list_likelihood_targets(script):
        preceding_text = _get_keyless_text(script, Span(script.kept.start, target.span.start))
        prefix = f"{script.before} {apply_case(preceding_text)}"
        following_text = apply_case(script.get_text(Span(target.span.end, script.kept.end)))
        word_ends = [end for _, _, end in tokenize_text(following_text)]
        next_word = following_text[: word_ends[0]] if word_ends else None
        if not (target.span.length or is_unspaced(target.benchmark)):  # between two words
            prefix, next_word = f"{prefix} ", next_word and f" {next_word}"
        for reading in _list_readings(target):
            texts.append(_format_segments(prefix, apply_case(reading), next_word))
    return texts


def get_reference_text(script: AnnotatedTranscript) -> list[str | None]:
    """Return the full reference of `script` in the segment format of `build_likelihood_texts`."""
    reference = script.get_reference()
    return _format_segments("", reference if is_cased(reference) else reference.lower(), None)


def _format_segments(prefix: str, reading: str, next_word: str | None) -> list[str | None]:
    """Return the three segments, each with a leading space only where the transcript has one."""
    last_separator = (next_word or "")[:1] + ("" if reading else prefix[-1:])
    segments: list[str | None] = []
    for separator, text in ((" ", prefix), (prefix[-1:], reading), (last_separator, next_word)):
        if not (segment := text and text.strip()):
            segments.append(segment)
        elif not any(segments):
            segments.append(f" {segment[0].upper()}{segment[1:]}")
        else:
            has_space = any(map(str.isspace, separator)) and segment[0] not in ",.;:!?"
            segments.append(f" {segment}" if has_space else segment)
    return segments


def _list_readings(target: Target) -> list[str]:
    """Return both readings of `target`, benchmark first. A mark's key affects only their order."""
    if target.probe != MARKS:
        return [target.benchmark, target.faithful]
    forms = [target.get_detail("first"), target.get_detail("second")]
    return forms[::-1] if get_chosen_form_index(target) else forms


def _get_keyless_text(transcript: AnnotatedTranscript, span: Span) -> str:
    """Return the text at `span` with every mark in its first form, so that no bit is revealed."""
    marks = {t.span: t for t in transcript.targets if t.probe == MARKS and span.contains(t.span)}
    forms = ((s.shift(-span.start), marks[s].get_detail("first")) for s in sorted(marks))
    return replace_spans(transcript.get_text(span), forms)


def build_likelihood_fields(
    script: AnnotatedTranscript, answer: Mapping[str, Any] | None, model: str
) -> dict[str, Any]:
    """Return the losses in `answer` for [reading, next word], in nats, by target id."""
    return {
        target.id: {
            reading + suffix: [round(loss, 4) for loss in answer[source][2 * index + offset][1:]]
            for offset, reading in enumerate(("benchmark", "faithful"))
            for source, suffix in (("audio", ""), ("zeroed", "_zeroed"))
        }
        for index, target in enumerate(_list_likelihood_targets(script))
        if answer and target.applies_to(model)
    }


def compute_preference(losses: Mapping[str, Sequence[float]]) -> float:
    """Return the log-likelihood ratio of the benchmark to the faithful reading in `losses`."""
    return sum(losses["faithful"]) - sum(losses["benchmark"])


def compute_likelihood_counts(
    target: Target, losses: Mapping[str, Sequence[float]]
) -> Iterator[MetricCount]:
    if target.benchmark:
        lift = losses["benchmark_zeroed"][0] - losses["benchmark"][0]
        yield AUDIO_LIFT.name, lift / len(target.benchmark), 1, CaseStatus.SCORED
    yield BENCHMARK_PREFERENCE.name, compute_preference(losses), 1, CaseStatus.SCORED


def find_translated_target(
    output: AlignedOutput, target: Target, translations: Translations
) -> tuple[str | None, str]:
    """Return the translation of `target` in `output` ("" if absent), or None and the reason."""
    layout, language = output.layout, output.layout.language
    if not output.keys:
        return None, "empty"
    matched_count = count_matched_tokens(output.runs, layout.clip_span)
    if matched_count >= _UNTRANSLATED_FRACTION * layout.clip_span.length:
        return None, "not translated"
    target_keys = Tokens(target.faithful or target.benchmark, language).keys
    candidates: list[str] = []
    for source_phrase, translated_words in translations.items():
        if Tokens(source_phrase, language).keys == target_keys:
            candidates += translated_words
    candidates += filter(None, map(get_canonical_value, filter(is_number, target_keys)))
    if not candidates:
        return None, "no words are listed for it"
    start, end = layout.get_token_span(target.span)
    if any(find_occurrences(layout.keys[:start] + layout.keys[end:], target_keys)):
        return None, "said elsewhere too"
    output_values = [get_canonical_value(key) or key for key in output.keys]
    for candidate in candidates:
        values = [get_canonical_value(key) or key for key in Tokens(candidate, language).keys]
        if any(find_occurrences(output_values, values)):
            return candidate, ""
    return "", ""
