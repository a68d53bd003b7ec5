"""`judge`: the verdicts on marked text, without audio, torch or downloads."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

from probegen.core.errors import InputError
from probegen.core.transcript import AnnotatedTranscript, Span
from probegen.core.verdicts import Verdict
from probegen.languages import ENGLISH, parse_language_code
from probegen.languages.numerals import is_number
from probegen.probes import MaskedNumber, MaskedWord, Probe, ReferenceErrors
from probegen.probes.judge import TargetJudge, parse_output
from probegen.probes.reference_error.probe import build_corrected_transcript
from probegen.text.language_detection import detect_language
from probegen.text.layout import ReferenceLayout
from probegen.text.reference_errors import ReferenceEdit
from probegen.text.tokens import Tokens


def judge(
    reference: str, hypothesis: str | None, language: str | None = None, *, donor: str = ""
) -> Verdict | list[Verdict]:
    """Judge a hypothesis at each marked span of the reference.

    Args:
        reference: A text with `[[2011]]` for silenced words or `[[wrong|spoken]]` for an error.
            It may have several errors, and at most one silenced span.
        hypothesis: The model's output, or None if it is missing.
        language: A language code. By default it is detected from `reference`.
        donor: The text of any speech that was appended to the clip.

    Returns:
        The verdict or, for several markers, a list of verdicts in their order. A target that a
        recipe would reject is still judged, and `reason` is then set.

    Raises:
        InputError: The markup, the language or the type of `hypothesis` is invalid.
    """
    text, markers = _parse_markers(reference)
    language = parse_language_code(language or detect_language([text]) or ENGLISH)
    transcript, probes = _build_marked_transcript(text, markers, language)
    layout = ReferenceLayout(replace(transcript, after=donor))
    output, verdicts = parse_output(layout, hypothesis), []
    for probe, target in zip(probes, transcript.targets, strict=True):
        target_judge = TargetJudge(probe, layout, target)
        verdict = target_judge.compute_verdict(output)
        reason = "" if target in transcript.judged_targets else "adjacent to the mask"
        reason = verdict.reason or target_judge.invalid_mask_reason or reason
        verdicts.append(verdict._replace(reason=reason))
    return verdicts if len(verdicts) > 1 else verdicts[0]


class _Marker(NamedTuple):
    span: Span  # in the reference without markup
    correction: str | None  # None for a mask


def _parse_markers(reference: str) -> tuple[str, list[_Marker]]:
    """Return `reference` without its markup, and the markers in order."""
    text, *parts = re.split(r"\[\[(.*?)\]\]", reference, flags=re.DOTALL)
    markers = []
    for content, suffix in batched(parts, 2, strict=True):
        target_text, separator, correction = content.partition("|")
        span = Span(0, len(target_text)).shift(len(text))
        markers.append(_Marker(span, correction if separator else None))
        text += target_text + suffix
    if not markers:
        raise InputError(
            "`reference` has no [[...]] marker: expected at least one, as in 'the [[2011]] budget'."
        )
    if (mask_count := sum(marker.correction is None for marker in markers)) > 1:
        raise InputError(
            f"`reference` has {mask_count} silenced spans: expected at most one, as in a variant. "
            "Write a reference error as [[wrong|spoken]]."
        )
    return text, markers


def _build_marked_transcript(
    text: str, markers: Sequence[_Marker], language: str
) -> tuple[AnnotatedTranscript, list[Probe]]:
    """Return a transcript with one target for each of `markers`, and the probe of each target."""
    errors, mask_index = [], None
    for index, (span, correction) in enumerate(markers):
        target_text = text[span.start : span.end]
        if Tokens(target_text, language).keys == Tokens(correction or "", language).keys:
            content = target_text if correction is None else f"{target_text}|{correction}"
            raise InputError(
                f"Invalid `reference` marker [[{content}]]: expected a word or two different "
                "readings."
            )
        if correction is None:
            mask_index = index
        else:
            errors.append(ReferenceEdit(span, correction))
    transcript = build_corrected_transcript(text, language, errors)
    probes: list[Probe] = [ReferenceErrors()] * len(errors)
    targets = list(transcript.targets)
    if mask_index is not None and (mask := transcript.to_transcript_span(markers[mask_index].span)):
        has_number = any(map(is_number, Tokens(transcript.get_text(mask), language).keys))
        probes.insert(mask_index, probe := MaskedNumber() if has_number else MaskedWord())
        targets.insert(mask_index, focus := probe.target(transcript.transcript, mask))
        transcript = replace(transcript, targets=tuple(targets), focus=focus, silenced=mask)
    if len(targets) != len({marker.span for marker in markers}) or len(targets) != len(markers):
        raise InputError("Two adjacent markers in `reference` overlap. Merge them into one marker.")
    return transcript, probes
