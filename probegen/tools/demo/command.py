"""`demo`: synthesize a small benchmark, fine-tune a copy of a model on it, and detect that."""

import logging
from dataclasses import replace
from importlib import resources
from pathlib import Path

import yaml

from probegen.core.digests import create_rng
from probegen.core.errors import require_extra
from probegen.io.cache import Cache
from probegen.io.results import PROBE_SET_KIND, RECIPE_FILE, ResultDirectory
from probegen.pipeline.commands.run import run
from probegen.pipeline.scores import Scores
from probegen.recognizers.huggingface import HuggingFaceRecognizer
from probegen.recognizers.model import parse_model
from probegen.tools.calibration.experiment import TrainingSchedule
from probegen.tools.calibration.files import SUBDIRECTORIES, build_corpus_files, build_model_files
from probegen.tools.calibration.synthetic_corpus import synthesize_clips

log = logging.getLogger("probegen")

_MODEL = "openai/whisper-tiny"
_SCHEDULE = TrainingSchedule(epochs=16, masked_copy_count=7)
_CLONING_YAML = """\
  same-voice: [{revoice: {speaker: same, share: 0.25}}, silence]
voices: {source: piper, gate: openai/whisper-base, attempts: 1}
models:"""


def demo(
    out: Path | str = "probegen-demo", *, clone: bool = False, seed: int = 0, report: bool = True
) -> Scores:
    """Write a synthetic corpus, a model that is fine-tuned on half of it and a recipe, and run it.

    Args:
        out: The output directory.
        clone: Whether to add a condition with cloned voices.
        seed: Selects the half of the clips that is used for training.
        report: Whether to write `report.html`.

    Returns:
        The scores of the fine-tuned model and of the original.

    Raises:
        InputError: `out` holds another kind of result, or `clone` lacks the extra `voice`.
    """
    directory, package_files = ResultDirectory(out), resources.files(__package__)
    directory.validate_destination(PROBE_SET_KIND)
    recipe = package_files.joinpath(RECIPE_FILE).read_text("utf-8") + f"seed: {seed}\n"
    if clone:
        require_extra("pyworld", "Cloning", "voice")
        recipe = recipe.replace("models:", _CLONING_YAML)
    log.info(description := yaml.safe_load(recipe)["description"])
    sentences = yaml.safe_load(package_files.joinpath("sentences.yaml").read_bytes())
    clips, donors = (synthesize_clips(name, speakers) for name, speakers in sentences.items())
    # Each speaker has two consecutive clips, and a random bit selects the one to train on.
    bits = create_rng(seed, "halves").integers(2, size=len(clips) // 2).tolist()
    trained = [clips[2 * index + bit] for index, bit in enumerate(bits)]
    unseen = [clips[2 * index + 1 - bit] for index, bit in enumerate(bits)]
    corpora = {"manifest": clips, "trained": trained, "unseen": unseen, "conversation": donors}
    files = build_corpus_files(corpora)
    recognizer = HuggingFaceRecognizer(parse_model(_MODEL), Cache())
    files |= build_model_files(recognizer, trained, _SCHEDULE, seed)
    files[RECIPE_FILE] = recipe.encode()
    with directory.open_for_writing(PROBE_SET_KIND):
        directory.write_files(files, replace_prefixes=SUBDIRECTORIES)
    # The saved recipe is run as a file, since its paths are relative to its location.
    return replace(run(directory.path / RECIPE_FILE, out, report=report), conclusions=[description])
