"""The blind export: audio under opaque ids, a submission template and a card."""

import logging

from probegen.core.errors import InputError, format_count, format_names
from probegen.core.progress import track_progress
from probegen.io.audio.files import decode_audio, encode_audio
from probegen.io.blind import (
    BLIND_KEY_FILE,
    SUBMISSION_FILE,
    compute_blind_id,
    format_blind_audio_path,
    get_or_create_blind_key,
    write_submission,
)
from probegen.io.metadata import RunMetadata
from probegen.io.results import ResultDirectory
from probegen.io.transaction import RUN_FILE

log = logging.getLogger("probegen")

_CARD_FILE = "README.md"
# The card depends on nothing but the number of files and the language.
_CARD = """\
# A blind speech recognition test

`audio/` has {files}: FLAC, mono, 16 kHz, in the language `{language}`. The references are withheld.

## What to send back

Send `submission.csv`, with your model's transcript of each file in the column `hypothesis`.

- Transcribe each file on its own, with the same settings. Do not correct the outputs.
- Keep `id` unchanged, with one row per id. The order of the rows does not matter.
- Leave the cell empty if the model wrote nothing. A deleted row counts as a missing output.
- In a spreadsheet, format the column as text first, so that `1/2` or `- yes` is not converted. \
Save it as "CSV UTF-8", since other encodings can lose characters.
- Send one file per model, named after the model.

With probegen, this command in this directory writes the filled file as `../answers/MODEL.csv`:

    probegen transcribe . --model MODEL --out ../answers

## What the files show

The ids are random, and so is the order of the files. No name, order or metadata depends on a \
file's text, source or edits.

The audio cannot be hidden. It shows its words, voice and duration, and any audible edit. Files \
that come from the same recording sound alike, and a public recording can be recognized. Do not \
use another file or a published transcript to fill in a row.

## Terms

Do not train on this audio. It stays under its sources' licences: ask the sender before you share \
it. It may be edited or synthetic, so do not present it as what a person said.
"""


def write_blind_export(source: ResultDirectory, destination: ResultDirectory) -> None:
    """Stage the blind export of `source` in `destination`, which the caller has locked."""
    _reject_other_files(destination)
    audio_names, omitted_conditions = set(), set()
    for variant in source.iter_variants():
        if variant.ask:
            omitted_conditions.add(variant.condition)
        else:
            audio_names.add(variant.audio_filepath)
    if not audio_names:
        raise InputError(f"Every variant in {source.path} needs an instruction or an intervention.")
    key, language = get_or_create_blind_key(source), source.metadata.recipe.corpus.language
    names_by_id = {compute_blind_id(key, name): name for name in audio_names}
    previous_names = set(destination.metadata.written)
    destination.start_run(
        RunMetadata.model_validate({"recipe": {"corpus": {"language": language}}})
    )
    write_submission(destination.stage_file(SUBMISSION_FILE), dict.fromkeys(names_by_id, ""))
    card = _CARD.format(files=format_count(len(names_by_id), "file"), language=language)
    destination.stage_file(_CARD_FILE).write_bytes(card.encode())
    # Files are created in id order, so timestamps and inode numbers do not follow the manifest.
    for blind_id in track_progress(sorted(names_by_id), "Exporting"):
        samples = decode_audio(source.get_audio_path(names_by_id[blind_id]).read_bytes())
        # This level has its own block size, so no file has a digest that a variant's name contains.
        flac = encode_audio(samples, "FLAC", compression_level=0.25)
        destination.stage_file(format_blind_audio_path(blind_id)).write_bytes(flac)
    current_names = {SUBMISSION_FILE, _CARD_FILE, *map(format_blind_audio_path, names_by_id)}
    destination.remove(previous_names - current_names)
    _log_limitations(source, omitted_conditions)


def _reject_other_files(destination: ResultDirectory) -> None:
    """Raise `InputError` if `destination` has a file, such as predictions, of unknown content."""
    paths = (p.relative_to(destination.path) for p in destination.path.rglob("*") if p.is_file())
    names = {path.as_posix() for path in paths if not any(p.startswith(".") for p in path.parts)}
    if other_names := names - {RUN_FILE, *destination.metadata.written}:
        raise InputError(
            f"{destination.path} contains {format_names(other_names)}, which would be published "
            "with the blind export. Choose an empty --out."
        )


def _log_limitations(source: ResultDirectory, omitted_conditions: set[str]) -> None:
    recipe = source.metadata.recipe
    if omitted_conditions:
        log.warning(
            f"Not exported: {', '.join(sorted(omitted_conditions))}. These conditions need an "
            "instruction or a model intervention, so submissions will have no figures for them."
        )
    if recipe.likelihood or any(control.held_out for control in recipe.controls.values()):
        log.warning("A submission has no likelihoods, so only the tests of text will apply to it.")
    log.info(
        f"Keep {source.path} with its {BLIND_KEY_FILE}: only it can score the submissions. Any "
        "other export of it reveals the answers, since files can be matched by their audio. The "
        "card credits no source, so check that the licences allow that."
    )
