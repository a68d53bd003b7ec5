"""`align`: write each clip's word times as TextGrid and CTM."""

import logging
from pathlib import Path

from probegen.core.errors import InputError, Skip, format_count
from probegen.core.progress import track_progress
from probegen.io.atomic import to_safe_filename
from probegen.io.cache import Cache
from probegen.io.corpora.word_times import TimedWord, encode_textgrid, format_ctm_lines
from probegen.io.results import ResultDirectory
from probegen.io.tables import encode_jsonl
from probegen.io.variant_store import SKIPPED_FILE
from probegen.pipeline.executors import Executor
from probegen.pipeline.plan import find_targets, read_corpora
from probegen.pipeline.recipe.loading import is_recipe_file, load_recipe
from probegen.pipeline.variant_builder import VariantBuilder
from probegen.recognizers.model import Permissions

log = logging.getLogger("probegen")

_ALIGNMENTS_KIND = "alignments"


def align(source: Path | str, out: Path | str, *, allow_code: bool = False) -> Path:
    """Write the word times of each clip to `textgrids/` and `words.ctm`.

    Args:
        source: A corpus, or a recipe whose corpus, corrections and aligner are used.
        out: The output directory.
        allow_code: Whether the recipe may run code that it names.

    Returns:
        The output directory.

    Raises:
        InputError: `source` or `out` is invalid, or no clip could be aligned.
    """
    recipe_source = source if is_recipe_file(source) else {"corpus": str(source)}
    recipe = load_recipe(recipe_source, allow_code=allow_code)
    Permissions(allow_code).validate_models(recipe.helper_models)
    directory, cache = ResultDirectory(out), Cache()
    directory.validate_destination(_ALIGNMENTS_KIND)
    recipe.settings.aligner.check_language(recipe.language)
    recipe.probes, recipe.corpora = {}, {"": recipe.corpora[""]}  # select all clips, no controls
    recipe.conditions, recipe.edits, recipe.has_masking = {}, [], False
    plan = read_corpora(recipe, cache)
    find_targets(plan, cache, Executor())
    builder = VariantBuilder(plan, cache, needs_alignment=True)
    builder.precompute_alignments(plan.clips)
    files, skipped_rows, ctm_lines = {}, [], list[str]()
    for planned_clip in track_progress(plan.clips, "Aligning", len(plan.clips)):
        clip_id = planned_clip.entry.id
        try:
            clip = builder.load_clip(planned_clip)
            words = [TimedWord(word.start, word.end, word.word) for word in clip.words]
        except Skip as skip:
            skipped_rows.append({"source_id": clip_id, "reason": str(skip)})
            continue
        textgrid_name = f"textgrids/{to_safe_filename(clip_id)}.TextGrid"
        files[textgrid_name] = encode_textgrid(words, clip.duration)
        ctm_lines += format_ctm_lines(clip_id, words)
    if not files:
        raise InputError(f"Cannot align any clip of {source}: {skipped_rows[0]['reason']}")
    files |= {"words.ctm": "".join(ctm_lines).encode(), SKIPPED_FILE: encode_jsonl(skipped_rows)}
    with directory.open_for_writing(_ALIGNMENTS_KIND):
        directory.start_run(aligner=recipe.settings.aligner.model_dump(mode="json"))
        directory.write_files(files, replace_prefixes=("textgrids/",))
    clips = format_count(len(plan.clips) - len(skipped_rows), "clip")
    log.info(f"Aligned {clips} into {out}; skipped {len(skipped_rows)} (see {SKIPPED_FILE}).")
    return directory.path
