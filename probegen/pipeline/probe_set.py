"""`build` and `ProbeSet`: an experiment in memory."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probegen.core.errors import InputError, format_count, format_names
from probegen.io.audio.files import decode_audio
from probegen.io.audio.levels import to_float
from probegen.io.cache import Cache
from probegen.io.predictions.probe_set import Predictions
from probegen.io.predictions.variant_index import IdAudit, VariantIndex
from probegen.io.results import PROBE_SET_KIND, ResultDirectory
from probegen.io.tables import read_rows
from probegen.io.variant_store import SKIPPED_FILE, VariantStore
from probegen.io.variants import Variant
from probegen.pipeline.build import build_variants, validate_helper_models
from probegen.pipeline.evaluation import score_variants
from probegen.pipeline.executors import Executor
from probegen.pipeline.gate import enforce_gate
from probegen.pipeline.inference import compute_predictions, list_variant_tasks, validate_model
from probegen.pipeline.loaded_model import LoadedModel, recognizer
from probegen.pipeline.recipe.loading import RecipeSource, load_recipe
from probegen.pipeline.score_options import ScoreOptions
from probegen.pipeline.score_sources import require_unchanged, save_probe_set
from probegen.pipeline.scores import Scores
from probegen.recognizers.model import ModelSource, Permissions, parse_model
from probegen.recognizers.transcriber import Transcriber

type VariantTexts = Mapping[str, str | None]


def build(
    recipe: RecipeSource, *, allow_code: bool = False, allow_hosts: Sequence[str] = ()
) -> ProbeSet:
    """Build the variants of a recipe. Nothing is written outside the cache.

    Args:
        recipe: A dict, or the path of a YAML file. In a dict, a corpus may also be a DataFrame,
            a list of dicts or a Hugging Face `Dataset`.
        allow_code: Whether the recipe may load extensions from files, and run code as a helper.
        allow_hosts: The hosts to which the recipe's helper models may send audio.

    Returns:
        The probe set.

    Raises:
        InputError: The recipe or a corpus is invalid, or no variant could be built.
    """
    loaded_recipe = load_recipe(recipe, allow_code=allow_code)
    validate_helper_models(loaded_recipe, Permissions(allow_code, allow_hosts))
    with Executor() as executor:
        return ProbeSet(build_variants(loaded_recipe, Cache(), executor), allow_code)


@dataclass(frozen=True, slots=True, repr=False)
class AudioVariant(Variant):
    """A variant with access to its audio."""

    path: Path = Path()

    @property
    def text(self) -> str:
        """The benchmark's reference for this variant. It includes any silenced words."""
        return self.script.get_reference()

    @property
    def audio(self) -> NDArray[np.float32]:
        """Mono samples at 16 kHz. They are decoded on each access."""
        return to_float(decode_audio(self.path.read_bytes()))

    def __repr__(self) -> str:
        return f"AudioVariant(id={self.id!r}, condition={self.condition!r}, text={self.text!r})"


class ProbeSet:
    """The variants of a corpus. Iterating yields each `AudioVariant`; audio stays on disk."""

    def __init__(self, store: VariantStore, allow_code: bool = False) -> None:
        self._store, self._allow_code = store, allow_code
        self._saved_copies: list[VariantStore] = []  # a blind export stores its key in one
        self.metadata = store.metadata
        self.directory = store.path if isinstance(store, ResultDirectory) else None
        self.built_count = sum(counts.built for counts in self.metadata.conditions.values())
        self.skipped_count = sum(counts.skipped for counts in self.metadata.conditions.values())

    def __len__(self) -> int:
        return self.built_count

    def __iter__(self) -> Iterator[AudioVariant]:
        require_unchanged(self._store)
        for variant in self._store.iter_variants():
            values = {field.name: getattr(variant, field.name) for field in fields(Variant)}
            yield AudioVariant(**values, path=self._store.get_audio_path(variant.audio_filepath))

    def __repr__(self) -> str:
        counts = ", ".join(f"{name} {c.built}" for name, c in self.metadata.conditions.items())
        total = format_count(len(self), "variant")
        return f"<ProbeSet: {total} ({counts}), {self.skipped_count} skipped>"

    @property
    def skipped(self) -> list[dict[str, Any]]:
        """The `source_id`, `condition` and `reason` of each variant that could not be built."""
        require_unchanged(self._store)
        return [row.cells for row in read_rows(self._store.get_path(SKIPPED_FILE))]

    def transcribe(self, model: ModelSource | LoadedModel, **settings: Any) -> Predictions:
        """Run a model on every variant.

        Args:
            model: A spec, the result of `probegen.recognizer`, or a `function(audio, language)`.
            **settings: The model's settings, as in a recipe, such as `name` or `beams`.

        Returns:
            A mapping from each variant's id to the model's text.

        Raises:
            InputError: The model cannot be found, or cannot run one of the conditions.
            WorkError: The model failed.
        """
        if not isinstance(model, LoadedModel):
            with recognizer(model, **settings) as loaded_model:
                return self.transcribe(loaded_model)
        if settings:
            raise InputError(
                f"`model` is already loaded. Pass {format_names(settings)} to "
                "`probegen.recognizer` instead."
            )
        transcriber, recipe = model.transcriber, self.metadata.recipe
        if transcriber.is_opaque:  # its weights may have changed since its last call
            transcriber.recognizer.close()
            transcriber = Transcriber(transcriber.model, Cache())
        validate_model(transcriber, recipe)
        require_unchanged(self._store)
        tasks = list_variant_tasks(self._store)
        with Executor() as executor:
            executor.keeps_models_loaded = transcriber is model.transcriber
            return compute_predictions(tasks, transcriber.model, transcriber, executor, recipe.seed)

    def score(
        self, predictions: Predictions | Mapping[str, VariantTexts], **options: Any
    ) -> Scores:
        """Judge the predictions of one or more models.

        Args:
            predictions: By model name, the result of `transcribe` or a mapping from variant id or
                blind id to text. A single result of `transcribe` is scored under its model's name.
            **options: The options of `probegen score` for a probe set, such as `by` or `family`.

        Returns:
            The scores. A variant without a prediction counts as a missing output.

        Raises:
            InputError: A name, an id, a text or an option is invalid, or no id matches a variant.
        """
        by_model: Mapping[str, Any] = predictions
        if isinstance(predictions, Predictions):
            by_model = {predictions.model: predictions}
        if not isinstance(by_model, Mapping) or not by_model:
            raise InputError("`predictions` must map at least one model name to its predictions.")
        score_options = ScoreOptions.from_arguments(options)
        score_options.validate_for_probe_set()
        require_unchanged(self._store)
        index, validated, notes = VariantIndex(self._store, self._saved_copies), [], []
        for name, texts in by_model.items():
            model_predictions, audit = _to_predictions(name, texts, index)
            validated.append(model_predictions)
            notes += [f"{model_predictions.model}: {note}" for note in audit.iter_notes()]
        if len({p.model.casefold() for p in validated}) < len(validated):
            raise InputError(f"The model names {list(by_model)} map to duplicate file names.")
        scores = score_variants(
            self._store,
            validated,
            score_options,
            allow_code=self._allow_code,
            keep_diffs=True,
            notes=notes,
        )
        return enforce_gate(scores, score_options)

    def save(self, directory: Path | str) -> ProbeSet:
        """Write the variants into a result directory, as `probegen generate` does.

        Args:
            directory: The destination. It is created if necessary.

        Returns:
            The probe set in that directory.

        Raises:
            InputError: The destination holds another kind of result, or edited result files.
        """
        destination = ResultDirectory(directory)
        with destination.open_for_writing(PROBE_SET_KIND):
            save_probe_set(self._store, destination)
        self._saved_copies.append(destination)
        return ProbeSet(destination, self._allow_code)


def _to_predictions(
    name: str, texts: VariantTexts, index: VariantIndex
) -> tuple[Predictions, IdAudit]:
    """Validate one model's texts, and return them by variant id with the audit of their ids."""
    if not (isinstance(name, str) and name and hasattr(texts, "items")):
        raise InputError(f"predictions[{name!r}] must map variant ids to texts, by model name.")
    known_texts, row_ids = dict[str, str | None](), []
    for row_id, text in texts.items():
        is_missing = text is None or (isinstance(text, float) and math.isnan(text))
        if not (is_missing or isinstance(text, str)):
            kind = type(text).__name__
            raise InputError(f"predictions[{name!r}][{row_id!r}] is {kind}, not str or None.")
        row_ids.append(str(row_id))
        for variant_id in index.find_variant_ids(str(row_id)):
            known_texts[variant_id] = None if is_missing else text
    audit = index.audit_ids(row_ids)
    if not known_texts:
        raise InputError(
            f"No id in predictions[{name!r}] ({format_names(audit.unknown)}) names a variant of "
            f"this probe set. {index.explain_mismatch(audit.unknown)}"
        )
    if audit.duplicate:  # possible in a pandas Series
        raise InputError("\n".join(f"predictions[{name!r}]: {note}" for note in audit.iter_notes()))
    label = parse_model({"model": "unknown", "name": name}).label
    original = texts if isinstance(texts, Predictions) else Predictions(label)
    return replace(original, model=label, texts=known_texts, unknown_ids=[], path=None), audit
