"""Compare transcription under the `attend` edit with a crop to the same words.

python benchmarks/attention.py MODEL...

The target is a clip's first number, unmasked. Speakers with even ids were the tuning set.
"""

import sys
from collections import Counter
from contextlib import suppress

from common import list_number_clips

import probegen
from probegen.edits import Attend, Crop


def list_target_cases() -> list[tuple]:
    cases = []
    for entry in list_number_clips():
        if int(entry.speaker) % 2 and entry.read_duration() <= 30:
            clip = probegen.load(entry.path, text=entry.text)
            cases += [(clip, target) for target in clip.targets("masked-number")[:1]]
    return cases


if __name__ == "__main__":
    cases = list_target_cases()
    for name in sys.argv[1:]:
        with probegen.recognizer(name) as model:
            for edit in (Crop(), Attend()):
                verdicts, references, hypotheses = Counter(), [], []
                for clip, target in cases:
                    with suppress(probegen.Skip):
                        variant = clip.edit(edit, target=target)
                        references.append(variant.text)
                        hypotheses.append(model(variant))
                        verdicts[variant.judge(hypotheses[-1], target)[0].verdict] += 1
                wer = probegen.error_rate(references, hypotheses, language="en")
                print(name, edit.name, dict(verdicts), wer, flush=True)
