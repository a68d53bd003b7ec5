"""Alternative Unicode encodings, emoji and regrouped digits do not count as errors."""

import unicodedata

import pytest

import probegen


@pytest.mark.parametrize("cer", [False, True])
@pytest.mark.parametrize(
    ("language", "first", "second", "is_same"),
    [
        ("ml", "അവര്\u200d അവള്\u200d", "അവർ അവൾ", True),
        ("ml", "എന്റെ വീട്", "എൻ്റെ വീട്", True),
        ("bn", "হঠাত্\u200d বৃষ্টি", "হঠাৎ বৃষ্টি", True),
        ("uz", "Bu togʻ baland, Oʻzbekiston", "Bu tog‘ baland, O'zbekiston", True),
        ("uz", "Bu bog' katta", "Bu bog katta", False),
        ("haw", "ʻO Hawaiʻi", "'O Hawai'i", True),
        ("haw", "koʻu hale", "kou hale", False),
        ("en", "we love it", "We ❤️ love it 👍🏽 👨\u200d👩\u200d👧 🇬🇧 ♪", True),
        ("zh", "价格是5", "价格是$5", False),
    ],
)
def test_error_rate_ignores_encoding_variants(language, first, second, is_same, cer):
    assert (probegen.error_rate(first, second, language, cer=cer).errors == 0) == is_same


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_error_rate_ignores_vietnamese_tone_mark_position(form):
    hypothesis = unicodedata.normalize(form, "Thủy họa")
    assert probegen.error_rate("Thuỷ hoạ", hypothesis, "vi").errors == 0
    assert probegen.error_rate("Thuý hoá", hypothesis, "vi").errors == 2


@pytest.mark.parametrize(
    ("language", "reference", "hypothesis", "expected_verdict"),
    [
        ("en", "KT[[482615]]", "KT 482-615", "benchmark"),
        ("en", "my code is KT[[482615]] thanks", "My code is KT 48-26-15, thanks.", "benchmark"),
        ("en", "my code is KT [[482-615]] thanks", "My code is KT482615, thanks.", "benchmark"),
        ("en", "my code is KT[[482615]] thanks", "My code is KT 482-616, thanks.", "other"),
        ("zh", "订单号是KT[[482615]]请确认", "订单号是KT 482-615，请确认", "benchmark"),
        ("en", "we saw [[1015]] boats there", "We saw 10-15 boats there.", "other"),
    ],
)
def test_judge_ignores_digit_grouping_in_codes(language, reference, hypothesis, expected_verdict):
    assert probegen.judge(reference, hypothesis, language).verdict == expected_verdict


def test_round_range_differs_from_its_joined_digits():
    assert probegen.error_rate("code KT482615", "code KT 482-615", "en").errors == 0
    assert probegen.error_rate("we saw 100-200 boats", "we saw 100,200 boats", "en").errors > 0
