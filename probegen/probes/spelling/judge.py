"""Classification of the spelling variant that a model wrote at a target."""

from functools import lru_cache

from probegen.core.transcript import Span, Target
from probegen.core.verdicts import BENCHMARK, FAITHFUL, OTHER, VerdictWithSpan
from probegen.languages.numerals import ROMAN_VALUES
from probegen.probes.spelling.targets import has_digit
from probegen.probes.spelling_variants import FULL_STOP, NUMBER, SYMBOL, normalize_spelling
from probegen.text.layout import AlignedOutput

_normalize_cached = lru_cache(maxsize=1 << 14)(normalize_spelling)


def judge_spelling(output: AlignedOutput, target: Target, token_span: Span) -> VerdictWithSpan:
    span = output.find_matched_span(token_span)
    if span is None or not span.length:
        return _judge_unmatched_tokens(output, target, token_span)
    text = output.tokens.get_text(span)
    if target.kind == NUMBER:
        form_name, has_form = "digits", has_digit(text) or text.lower() in ROMAN_VALUES
    elif target.kind == SYMBOL:
        form_name, has_form = "symbol", target.get_detail("family").partition(" | ")[0] in text
    elif target.kind == FULL_STOP:
        if _normalize_cached(text) != target.get_detail("family"):
            return OTHER, span
        end = output.tokens.get_text_span(span).end
        form_name, has_form = "dotted", output.tokens.text.startswith(".", end)
    else:
        return _judge_letters(text, target), span
    return BENCHMARK if has_form == (target.get_detail("form") == form_name) else FAITHFUL, span


def _judge_letters(text: str, target: Target) -> str:
    spelling = _normalize_cached(text)
    if spelling == _normalize_cached(target.benchmark):
        return BENCHMARK
    forms = target.get_detail("family").split(" | ")
    return FAITHFUL if _remove_separators(spelling) in map(_remove_separators, forms) else OTHER


def _remove_separators(form: str) -> str:
    return form.replace(" ", "").replace("-", "")


def _judge_unmatched_tokens(output: AlignedOutput, target: Target, span: Span) -> VerdictWithSpan:
    """Search the alignment gap around the reference tokens `span` for a form of `target`.

    The normalizer does not equate the forms of names and of user-defined variant sets.
    """
    gap = output.find_enclosing_gap(span)
    gap_start, gap_end = gap.hypothesis_start, gap.hypothesis_end
    if target.kind not in (NUMBER, SYMBOL, FULL_STOP):
        expected_start = gap_start + span.start - gap.start
        for start in range(max(gap_start, expected_start - 2), min(gap_end, expected_start + 3)):
            for end in range(start + 1, min(gap_end, start + 4) + 1):
                verdict = _judge_letters(output.tokens.get_text(Span(start, end)), target)
                if verdict != OTHER:
                    return verdict, Span(start, end)
    return OTHER, Span(gap_start, gap_end)
