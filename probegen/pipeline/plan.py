"""The planning step, which reads a recipe's corpora and finds their targets before any edit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from probegen.alignment.acoustic_rescoring import AcousticRescorer
from probegen.alignment.phoneme_errors import PhonemeErrorScorer
from probegen.core.digests import compute_digest, digest_bytes
from probegen.core.errors import InputError, Skip
from probegen.core.progress import track_progress
from probegen.core.transcript import AnnotatedTranscript
from probegen.io.audio.files import decode_audio, encode_flac
from probegen.io.cache import Cache
from probegen.io.entries import Entry, get_text_error
from probegen.io.predictions.review import ClipKey, read_corrections
from probegen.languages import get_language, get_language_name
from probegen.pipeline.executors import Executor
from probegen.pipeline.overlap.controls import reject_shared_clips
from probegen.pipeline.recipe.recipe import Recipe
from probegen.probes.finder import TargetFinder
from probegen.probes.reference_error.probe import build_corrected_transcript
from probegen.recognizers.model import group_by_family
from probegen.recognizers.transcriber import InferenceTask, Transcriber
from probegen.scoring.hypothesis_matrix import DatasetReferences, HypothesisMatrix
from probegen.scoring.panel import find_consensus_errors
from probegen.synthesis.engine import FRESH_SPEAKER
from probegen.synthesis.speaker_selection import exclude_corpus_speakers, require_speaker_ids
from probegen.text.language_detection import detect_language_or_raise
from probegen.text.reference_errors import ReferenceEdit

_MAX_RANKING_CLIPS = 200  # for `panel: auto`
_FLAC_BYTES_PER_SECOND = 18_000  # an estimate, to sort clips by duration without decoding them

type _ReferenceErrors = dict[ClipKey, list[ReferenceEdit]]


class PlannedClip(NamedTuple):
    """A clip that is part of the probe set."""

    corpus: str
    entry: Entry
    script: AnnotatedTranscript
    skip_reason: str = ""


@dataclass
class Plan:
    recipe: Recipe
    entries: dict[str, list[Entry]]  # by corpus
    pools: dict[str, list[Entry]]
    clips: list[PlannedClip] = field(default_factory=list)
    panel: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    rejected_errors: list[dict[str, Any]] = field(default_factory=list)
    probe_limitations: list[str] = field(default_factory=list)  # in the recipe's language
    searched_references: list[str] = field(default_factory=list)  # searched for reference errors

    @property
    def all_entries(self) -> list[Entry]:
        return [entry for entries in self.entries.values() for entry in entries]


def read_corpora(recipe: Recipe, cache: Cache) -> Plan:
    """Read and validate the corpora and pools of `recipe`. The plan has no `clips` yet."""
    seed = recipe.settings.seed
    entries = {name: corpus.read_entries(cache, seed) for name, corpus in recipe.corpora.items()}
    for name, corpus in recipe.corpora.items():
        if all(entry.text is None for entry in entries[name]):
            raise InputError(
                f"{corpus.source} has no transcripts. If the text column has a nonstandard name, "
                "specify it: `corpus: {path: ..., text: COLUMN}`."
            )
    _validate_language(recipe, entries[""])
    for name in recipe.settings.controls:
        reject_shared_clips(entries[""], entries[name], f"The control '{name}'", recipe.language)
    plan = Plan(recipe, entries, {})
    for name, pool in recipe.settings.pools.items():
        if any(name in edit.list_pool_names() for edit in recipe.edits):
            plan.pools[name] = pool.read_entries(cache, seed)
    _validate_fresh_pools(plan)
    return plan


def _validate_fresh_pools(plan: Plan) -> None:
    """Validate the pools of fresh voices during planning, so that a dry run reports errors too."""
    edits = [e for e in plan.recipe.edits if e.is_synthesis and e.voice_role == FRESH_SPEAKER]
    for name in sorted({name for edit in edits for name in edit.list_pool_names()}):
        if not plan.recipe.settings.pools[name].other_speakers:
            require_speaker_ids((e.speaker for e in plan.all_entries), plan.pools[name], name)
        exclude_corpus_speakers(plan.entries[""], plan.pools[name], name)


def _validate_language(recipe: Recipe, entries: list[Entry]) -> None:
    """Reject non-English `entries` without a `language`: English rules would give wrong masks."""
    corpus = recipe.corpora[""]
    if "language" not in corpus.model_fields_set:
        code = detect_language_or_raise(entry.text for entry in entries if entry.text)
        if code != corpus.language:
            raise InputError(
                f"The detected language of {corpus.source} is {get_language_name(code)}, but the "
                f"recipe sets no language. Specify it: `corpus: {{path: ..., language: {code}}}`."
            )


def find_targets(plan: Plan, cache: Cache, executor: Executor | None) -> None:
    """Fill `plan.clips`. If `executor` is None, the panel does not run and finds no errors."""
    recipe, language = plan.recipe, plan.recipe.language
    entries = {(name, entry.id): entry for name, corpus in plan.entries.items() for entry in corpus}
    skip_reasons = {
        key: entry.skip_reason or text_error
        for key, entry in entries.items()
        if (text_error := get_text_error(entry.text or ""))
    }
    valid_entries = {key: entry for key, entry in entries.items() if key not in skip_reasons}
    references = {key: entry.text or "" for key, entry in valid_entries.items()}
    errors: _ReferenceErrors = {}
    plan.searched_references = list(references.values())
    if path := recipe.settings.corrected:
        corrections = read_corrections(path, references, language)
        errors, plan.notes, plan.panel["voters"], plan.rejected_errors[:] = corrections
    elif recipe.panel_candidates and executor:
        tasks = {}
        for key, entry in track_progress(valid_entries.items(), "Reading audio", len(references)):
            try:
                tasks[key] = _create_original_task(entry, language, cache)
            except Skip as skip:
                skip_reasons[key] = str(skip)
        errors = _run_panel(plan, tasks, references, cache, executor)
    for probe in recipe.probes.values():
        if limitation := probe.describe_limitation(references.values(), language):
            plan.probe_limitations.append(limitation)
    finder = TargetFinder(recipe.probes.values(), references, language, recipe.settings.seed)
    plan.notes += [*plan.probe_limitations, *finder.notes]
    for key, entry in sorted(entries.items()):
        corpus_name, clip_id = key
        if key in skip_reasons:
            transcript = AnnotatedTranscript.from_reference("", language)
            plan.clips.append(PlannedClip(corpus_name, entry, transcript, skip_reasons[key]))
            continue
        transcript = build_corrected_transcript(references[key], language, errors.get(key, ()))
        transcript = finder.add_targets(clip_id, transcript, corpus_name)
        if transcript.targets or recipe.settings.all_clips or not recipe.probes:
            plan.clips.append(PlannedClip(corpus_name, entry, transcript))


def _create_original_task(entry: Entry, language: str, cache: Cache) -> InferenceTask:
    """Return a task with the audio of the condition `original`, so both share cached results."""
    key = compute_digest(2, entry.get_audio_key())
    data = cache.get_or_compute_blob("originals", key, lambda: encode_flac(entry.read_samples()))
    digest, seconds = digest_bytes(data), len(data) / _FLAC_BYTES_PER_SECOND
    return InferenceTask(digest, cache.get_path("blobs", digest), seconds, language)


def _run_panel(
    plan: Plan,
    tasks: Mapping[ClipKey, InferenceTask],
    references: Mapping[ClipKey, str],
    cache: Cache,
    executor: Executor,
) -> _ReferenceErrors:
    """Return the errors that the panel finds in `references`, and record the panel in `plan`."""
    recipe = plan.recipe
    members = [Transcriber(executor.assign_device(m), cache) for m in recipe.panel_candidates]
    if recipe.settings.panel.auto:
        members = _select_panel(plan, members, tasks, cache, executor)
    keys_by_id = {str(index): key for index, key in enumerate(tasks)}
    references_by_id = {clip_id: references[key] for clip_id, key in keys_by_id.items()}
    hypotheses = {}
    for member in members:
        texts = _transcribe_tasks(member, list(tasks.values()), executor)
        hypotheses[member.model.label] = dict(zip(keys_by_id, texts, strict=True))
    families = group_by_family((m.model.label, m.model.family) for m in members)
    dataset = DatasetReferences(references_by_id, recipe.language)
    matrix = HypothesisMatrix([dataset], hypotheses, families)
    consensus = find_consensus_errors(matrix, [] if recipe.is_voting_enabled else hypotheses)
    plan.searched_references = [references_by_id[i] for i in consensus.searched_clip_ids]
    descriptions = {member.model.label: member.description for member in members}
    plan.panel["all" if recipe.is_voting_enabled else "members"] = descriptions
    plan.notes += consensus.notes
    errors = {keys_by_id[clip_id]: edits for clip_id, edits in consensus.errors.items() if edits}
    if get_language(recipe.language).has_sphinx_model:
        rescorer = AcousticRescorer(recipe.language, cache)
        for key in track_progress(list(errors), "Checking the audio", len(errors)):
            samples = decode_audio(tasks[key].path.read_bytes())
            errors[key] = rescorer.verify_errors(samples, references[key], errors[key])
    return errors


def _select_panel(
    plan: Plan,
    candidates: list[Transcriber],
    tasks: Mapping[ClipKey, InferenceTask],
    cache: Cache,
    executor: Executor,
) -> list[Transcriber]:
    """Return the `candidates` with the lowest phoneme error rates on a sample of `tasks`."""
    settings = plan.recipe.settings
    shuffled_keys = sorted(tasks, key=lambda key: compute_digest(settings.seed, key))
    sample = [tasks[key] for key in shuffled_keys[:_MAX_RANKING_CLIPS]]
    scorer = PhonemeErrorScorer(settings.panel.phonemes, plan.recipe.language, cache)
    phones = [
        scorer.recognize_phones(decode_audio(task.path.read_bytes()))
        for task in track_progress(sample, "Recognizing phonemes", len(sample))
    ]
    rates = plan.panel["phoneme_error_rates"] = {}
    for candidate in candidates:
        texts = _transcribe_tasks(candidate, sample, executor)
        error_count = sum(map(scorer.count_errors, texts, phones, strict=True))
        rates[candidate.model.label] = error_count / max(1, sum(map(len, phones)))
    members = sorted(candidates, key=lambda c: rates[c.model.label])[: settings.panel.auto]
    ranked_labels = sorted(rates, key=rates.__getitem__)
    ranking = ", ".join(f"{label} {rates[label]:.1%}" for label in ranked_labels)
    plan.notes.append(f"Phoneme error rates: {ranking}. The panel is the best {len(members)}.")
    return members


def _transcribe_tasks(
    transcriber: Transcriber, tasks: list[InferenceTask], executor: Executor
) -> list[str]:
    executor.transcribe(transcriber, tasks)
    # A truncated output is discarded, because its missing end would resemble a reference error.
    return ["" if r["truncated"] else r["answer"] for r in map(transcriber.require_record, tasks)]
