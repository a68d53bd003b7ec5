"""A helper that writes lists of texts to prediction files and scores the files."""

from support import write_jsonl

import probegen


def score_texts(directory, references, outputs, **options):
    for model, hypotheses in outputs.items():
        rows = [
            {"id": f"c{i}", "text": reference, "pred_text": hypothesis}
            for i, (reference, hypothesis) in enumerate(zip(references, hypotheses, strict=True))
        ]
        write_jsonl(directory / "in" / f"{model}.jsonl", rows)
    return probegen.score(directory / "in", directory / "out", report=False, **options)
