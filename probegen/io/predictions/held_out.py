"""The reader for `score --held-out`, which lists the clips that no model was trained on."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from probegen.core.errors import InputError, format_names
from probegen.core.validation import validate_arguments
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.predictions.files import normalize_id, read_ids
from probegen.io.predictions.review import ClipKey
from probegen.io.predictions.shared_clips import get_distinctive_text, reject_shared_ids
from probegen.io.variants import Variant


def read_held_out_clips(path: Path, clips: Sequence[Variant]) -> tuple[set[ClipKey], list[str]]:
    """Return the keys of the `clips` that `path` lists, and the listed ids that match no clip."""
    if not path.exists():
        raise InputError(f"--held-out: {path} does not exist.")
    if path.is_dir():
        entries = validate_arguments(Corpus, path).read_entries(Cache(), needs_audio=False)
        ids = [entry.id for entry in entries]
    else:
        ids = read_ids(path)
    by_id, by_stem = defaultdict(list), defaultdict(list)
    for clip in clips:
        by_id[clip.source_id].append((clip.corpus, clip.source_id))
        by_stem[normalize_id(clip.source_id)].append((clip.corpus, clip.source_id))
    keys_by_id = {name: by_id.get(name) or by_stem.get(normalize_id(name), []) for name in ids}
    if ambiguous_ids := [clip_id for clip_id, keys in keys_by_id.items() if len(keys) > 1]:
        raise InputError(
            f"{path}: {format_names(ambiguous_ids)} matches several clips. Score a single corpus."
        )
    held_out_keys = {key for keys in keys_by_id.values() for key in keys}
    if not held_out_keys:
        raise InputError(
            f"No id of {path} ({format_names(ids)}) matches a clip ({format_names(by_id)})."
        )
    if len(held_out_keys) == len(clips):
        raise InputError(
            f"{path} lists all {len(clips):,} clips as held out. The test also requires clips "
            "that a model may have been trained on."
        )
    contents = {
        (clip.corpus, clip.source_id): (text, clip.duration)
        for clip in clips
        if clip.duration and (text := get_distinctive_text(clip.script.full_reference))
    }
    public_contents = {content for key, content in contents.items() if key not in held_out_keys}
    shared_ids = [key[1] for key in held_out_keys if contents.get(key) in public_contents]
    reject_shared_ids(shared_ids, "The held-out part")
    return held_out_keys, [clip_id for clip_id, keys in keys_by_id.items() if not keys]
