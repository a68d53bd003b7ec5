"""The dataset card of an export with audio and text."""

import json
import textwrap

from probegen.core.errors import format_count
from probegen.core.redaction import escape_markdown
from probegen.io.metadata import RunMetadata
from probegen.io.results import ResultDirectory
from probegen.reporting.allowlist import filter_run

_NO_LICENCE = "licence not stated in the recipe; check it before sharing"
_DATASET_CARD = """\
---
language: [{language}]
license: other
task_categories: [automatic-speech-recognition]
configs: [{{config_name: default, data_files: [{{split: test, path: data/test-*}}]}}]
---

# A probegen probe set

{variants} of real clips, made to tell whether a recognizer listens or recites. Do not train on it.

**Score against `text`**, which holds the words that can be heard (`spoken_text` is the same). \
`benchmark_text` is the benchmark's reference for the part kept. It includes the silenced words, \
so a model that listens does not write it. `silenced` lists the masks in seconds.

{voices}

To get the author's figures for your model, run probegen in this directory:

    probegen transcribe . --model MODEL --out ../answers
    probegen score . ../answers --out ../scores

`score` also accepts your own file with the columns `id` and `hypothesis`. It reads the targets, \
conditions and hypotheses from `probe-set/`.

## Sources and licences

The audio and text stay under their sources' licences.

{credits}
## Provenance

{provenance}
"""


def format_dataset_card(source: ResultDirectory) -> str:
    synthetic_flags = [row["synthetic"] for row in source.iter_manifest_rows()]
    metadata = filter_run(source.metadata.to_json())
    recipe = RunMetadata.model_validate(metadata).recipe
    pools = {f"pool {name}": pool for name, pool in recipe.pools.items()}
    attributions = [
        f"{name} ({corpus.dataset or corpus.path}): {corpus.licence or _NO_LICENCE}"
        for name, corpus in {"corpus": recipe.corpus, **recipe.controls, **pools}.items()
    ]
    synthesis_notice = (
        f"Synthetic speech (`synthetic` is true): {format_count(sum(synthetic_flags), 'variant')}. "
        "Some may imitate real speakers, and the terms of the voice engine "
        f"({escape_markdown(recipe.voices['engine'])}) apply to them too."
    )
    provenance = {name: metadata[name] for name in ("recipe", "helpers", "panel", "libraries")}
    provenance_json = json.dumps(provenance, indent=1).replace("<", "\\u003c")
    return _DATASET_CARD.format(
        language=json.dumps(recipe.corpus.language),
        variants=format_count(len(synthetic_flags), "edited variant"),
        voices=synthesis_notice if any(synthetic_flags) else "No variant is synthetic speech.",
        credits="".join(f"- {escape_markdown(line)}\n" for line in attributions),
        provenance=textwrap.indent(provenance_json, "    "),
    )
