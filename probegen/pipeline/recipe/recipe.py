"""`Recipe`: the parsed settings of a recipe, validated against each other."""

import re
from pathlib import Path
from typing import Any

from probegen.core.comparisons import ALL_CORPORA, Comparison
from probegen.core.errors import InputError, format_suggestion
from probegen.core.settings import ValidationContext
from probegen.core.transcript import MASKED_NUMBER, REFERENCE_ERROR
from probegen.core.validation import RecipeError, parse_step, validate_settings
from probegen.io.corpora.corpus import Corpus
from probegen.io.corpora.marked_sets import find_mark_metadata
from probegen.io.metadata import RecipeRecord
from probegen.languages import get_language
from probegen.pipeline.recipe.conditions import NAME_PATTERN, read_conditions
from probegen.pipeline.recipe.hypotheses import ComparisonBuilder
from probegen.pipeline.recipe.schema import RecipeSettings
from probegen.probes import PROBES, Marks, Probe
from probegen.probes.likelihoods import LIKELIHOOD_METRICS
from probegen.probes.watermark.probe import MARK_PREFERENCE
from probegen.recognizers.model import Model, validate_labels
from probegen.scoring.metrics import collect_metrics, list_metric_names
from probegen.scoring.model_clustering import MIN_FAMILIES
from probegen.stats.metrics import get_metric


class Recipe:
    def __init__(self, data: object, base_directory: Path, allow_code: bool = False) -> None:
        self._arguments = (data, base_directory, allow_code)
        context = ValidationContext(base_directory=base_directory, allow_code=allow_code)
        self.settings = settings = validate_settings(RecipeSettings, data, (), context)
        self.language = settings.corpus.language
        controls = {name: self._inherit_language(c) for name, c in settings.controls.items()}
        self.corpora = {"": settings.corpus} | controls
        self.models = list(dict.fromkeys(settings.models))
        self.probes, self._serialized_probes = self._parse_probes(context)
        self.conditions = read_conditions(settings.conditions, context)
        self.edits = [edit for condition in self.conditions.values() for edit in condition.edits]
        self.has_masking = any(edit.is_masking for edit in self.edits)
        self.has_synthesis = any(edit.is_synthesis for edit in self.edits)
        tested_metrics = {hypothesis.metric.partition(":")[0] for hypothesis in settings.hypotheses}
        likelihood_metrics = {metric.name for metric in (*LIKELIHOOD_METRICS, MARK_PREFERENCE)}
        self.likelihood = settings.likelihood or bool(tested_metrics & likelihood_metrics)
        self._validate_corpora()
        self._validate_reference_error_source()
        self._validate_conditions()
        self._validate_models()
        self.comparisons, self.controlled_comparisons = self._build_comparisons()

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe, self._arguments  # so that a worker process loads the extension files too

    def _inherit_language(self, corpus: Corpus) -> Corpus:
        has_language = "language" in corpus.model_fields_set
        return corpus if has_language else corpus.model_copy(update={"language": self.language})

    def _parse_probes(self, context: ValidationContext) -> tuple[dict[str, Probe], list[Any]]:
        """Return the probes by name, and their serialized form for `run.json`."""
        probes, serialized_probes = dict[str, Probe](), []
        for index, step in enumerate(self.settings.probes):
            location = ("probes", index)
            spec, probe_class, parameters = parse_step(step, PROBES, location, context)
            if probe_class.name in probes:
                raise RecipeError(
                    location, f"the probe {probe_class.name} is duplicated in `probes`."
                )
            probe = validate_settings(probe_class, parameters, (*location, spec), context)
            if isinstance(probe, Marks):
                metadata_path = probe.facts or find_mark_metadata(self.settings.corpus.path)
                probe = probe.model_copy(update={"facts": metadata_path})
            probes[probe.name] = probe
            serialized_probes.append({spec: probe.model_dump(mode="json")})
        return probes, serialized_probes

    @property
    def panel_candidates(self) -> list[Model]:
        panel = self.settings.panel
        return panel.models or (self.models if panel.auto or self.is_voting_enabled else [])

    @property
    def is_voting_enabled(self) -> bool:
        """Whether reference errors are determined by a vote of the tested models."""
        panel, corrected = self.settings.panel, self.settings.corrected
        return REFERENCE_ERROR in self.probes and not (panel.models or panel.auto or corrected)

    @property
    def helper_models(self) -> list[Model]:
        """The models that may run while the probe set is built."""
        settings = self.settings
        models = [settings.donor_recognizer, settings.voices.gate, settings.panel.phonemes]
        models += [settings.aligner.model, settings.aligner.listener, settings.aligner.verifier]
        return [*self.panel_candidates, *filter(None, models)]

    @property
    def verifies_numbers(self) -> bool:
        """Whether the verifier runs on every clip that has a number."""
        has_numbers = self.has_masking and MASKED_NUMBER in self.probes
        return has_numbers and self.settings.aligner.verifies_numbers(self.language)

    def _validate_corpora(self) -> None:
        reserved_names = (self.settings.corpus.name, ALL_CORPORA)
        for name, corpus in self.corpora.items():
            location = ("controls", name)
            if name and (name in reserved_names or not re.fullmatch(NAME_PATTERN, name)):
                raise RecipeError(location, f"the control name '{name}' is invalid or reserved.")
            if corpus.language != self.language:
                message = f"expected the language '{self.language}', not '{corpus.language}'."
                raise RecipeError(location, message)
        if any(edit.needs_alignment for edit in self.edits):
            try:
                self.settings.aligner.check_language(self.language)
                if self.has_masking:
                    self.settings.aligner.get_leak_detector_model(self.language)
            except InputError as error:
                raise RecipeError(("aligner",), str(error)) from None

    def _validate_reference_error_source(self) -> None:
        panel, corrected = self.settings.panel, self.settings.corrected
        if corrected and (panel.models or panel.auto):
            raise RecipeError(("corrected",), "`panel` and `corrected` are mutually exclusive.")
        if self.is_voting_enabled and len(self.models) < MIN_FAMILIES:
            sources = "a `panel`, a `corrected` file or `models` of three families"
            raise RecipeError(("probes",), f"the probe reference-error requires {sources}.")
        if corrected and not corrected.is_file():
            raise RecipeError(("corrected",), f"the `corrected` file {corrected} does not exist.")
        if panel.auto and len(self.panel_candidates) < 2:
            raise RecipeError(("panel",), "`panel: auto` requires at least two `models`.")

    def _validate_conditions(self) -> None:
        for name, condition in self.conditions.items():
            location = ("conditions", condition.sweep or name)
            if (probe_name := condition.scope.probe) and probe_name not in self.probes:
                hint = format_suggestion(probe_name, self.probes)
                raise RecipeError(location, f"the probe '{probe_name}' is not in `probes`. {hint}")
            for edit in condition.edits:
                if edit.is_masking and not any(probe.maskable for probe in self.probes.values()):
                    hint = "Add masked-number, masked-name or masked-word to `probes`."
                    raise RecipeError(location, f"`{edit.name}` requires a masked probe. {hint}")
                if (edit.needs_targets or edit.per_target) and not self.probes:
                    message = f"`{edit.name}` requires targets. Add a probe to `probes`."
                    raise RecipeError(location, message)
                for pool in set(edit.list_pool_names()) - self.settings.pools.keys():
                    hint = format_suggestion(pool, self.settings.pools)
                    raise RecipeError(location, f"unknown pool '{pool}'. {hint}")

    def _validate_models(self) -> None:
        try:
            validate_labels([*self.models, *self.settings.panel.models])
        except InputError as error:
            raise RecipeError(("models",), str(error)) from None
        detector = self.has_masking and self.settings.aligner.get_leak_detector_model(self.language)
        if detector and detector.source in {model.source for model in self.models}:
            raise RecipeError(
                ("aligner",),
                f"{detector.label} is both a tested model and the leak detector, so the targets "
                "that it recovers would be excluded. Set `aligner.listener` to another CTC "
                "model.",
            )

    def _build_comparisons(self) -> tuple[list[Comparison], list[Comparison]]:
        """Return the stated or default comparisons, and the controlled comparisons."""
        settings, extra_metrics = self.settings, self.settings.scoring.load_extra_metrics()
        metrics = collect_metrics(self.probes.values(), extra_metrics)
        names = list_metric_names(self.probes, extra_metrics, self.language)
        labels = [model.label for model in self.models]
        builder = ComparisonBuilder(
            self.conditions, settings.corpus, settings.controls, metrics, labels
        )
        comparisons: list[Comparison] = []
        for index, hypothesis in enumerate(settings.hypotheses):
            if hypothesis.metric and hypothesis.metric not in names:
                hint = format_suggestion(hypothesis.metric, names)
                message = f"the recipe's probes define no metric '{hypothesis.metric}'. {hint}"
                raise RecipeError(("hypotheses", index, "metric"), message)
            comparisons += builder.iter_hypothesis_comparisons(hypothesis, index)
        if not settings.hypotheses:
            # A primary metric is compared as an aggregate, or by its parts if it has no aggregate.
            primary_names = [
                name
                for name in names
                if (metric := get_metric(name, metrics)).shown == "plot"
                and metric.kind == "proportion"
                and (name == metric.name or metric.name not in names)
            ]
            comparisons += builder.iter_default_comparisons(primary_names or ["wer", "cer"])
        return comparisons, list(builder.iter_controlled_comparisons(names))

    def to_record(self) -> RecipeRecord:
        """Return the recipe with all defaults filled in, as `run.json` stores it."""
        data = self.settings.model_dump(mode="json")
        if self.has_synthesis:
            gate = self.settings.voices.select_gate(self.models)
            data["voices"]["gate"] = gate.model_dump(mode="json")
        data |= {
            "probes": self._serialized_probes,
            "conditions": {name: c.serialized_edits for name, c in self.conditions.items()},
            "condition_scopes": {
                name: condition.scope.model_dump()
                for name, condition in self.conditions.items()
                if condition.scope.model_fields_set
            },
            "likelihood": self.likelihood,
            "language_file": get_language(self.language).file,
        }
        return RecipeRecord.model_validate(data)
