"""The detection of preambles in model outputs, such as "The transcription is: ..."."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from probegen.languages.markup import blank_markup

_PREAMBLE_PATTERN = re.compile(r"""\s*([^:："“「]{3,100}?)(?:\s*[:：](?!\d)|[\s,，]+["“]|「)""")
_MAX_SAMPLE_OUTPUTS = 200
_MIN_OCCURRENCES = 2
_MIN_OUTPUT_SHARE = 0.05


def iter_preamble_warnings(
    outputs: Mapping[str, Iterable[str | None]], reference_sample: str
) -> Iterator[str]:
    """Yield a warning for each model whose `outputs` repeat a prefix not in `reference_sample`."""
    for model, texts in outputs.items():
        sample = list(islice(filter(None, texts), _MAX_SAMPLE_OUTPUTS))
        candidates = map(blank_markup, filter(_PREAMBLE_PATTERN.match, sample))
        prefixes = Counter(m[1].strip() for m in map(_PREAMBLE_PATTERN.match, candidates) if m)
        preambles = {
            prefix: count
            for prefix, count in prefixes.most_common()
            if count >= _MIN_OCCURRENCES and prefix.casefold() not in reference_sample.casefold()
        }
        if preambles and (count := sum(preambles.values())) >= _MIN_OUTPUT_SHARE * len(sample):
            yield (
                f"{model} opens {count} of {len(sample)} outputs that were looked at with words "
                f"such as '{next(iter(preambles))}'. They count as errors. Change its prompt, or "
                "remove them from its predictions."
            )
