"""The study's recipe: every experiment that its inputs allow, and the reasons for omissions."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from probegen.core.errors import InputError, format_count
from probegen.core.settings import Settings
from probegen.core.transcript import MASKED_NUMBER, ORIGINAL, REFERENCE_ERROR
from probegen.core.validation import validate_arguments
from probegen.io.cache import Cache
from probegen.io.corpora.corpus import Corpus
from probegen.io.entries import Entry
from probegen.languages import ENGLISH, get_language_name
from probegen.pipeline.corpus_inspection import inspect_corpus
from probegen.probes import Spelling
from probegen.probes.masked.probe import MASKED_RECOVERY
from probegen.probes.reference_error.probe import ACCEPT_REF, ACCEPT_REF_PLAIN
from probegen.recognizers.model import Model
from probegen.scoring.model_clustering import MIN_FAMILIES
from probegen.synthesis.engine import FRESH_SPEAKER, GENERIC_SPEAKER, SAME_SPEAKER
from probegen.synthesis.settings import VoiceSettings
from probegen.synthesis.stock import open_stock_engine
from probegen.text.language_detection import detect_language

FRESH = "fresh"  # the name of the control, and of the pool of fresh voices
PANEL_REMEDY = "Add --panel with two or more other models, or --corrected FILE"
_MASKED, _CROPPED, _CONVERSATION, _BENCHMARK = "masked", "cropped", "conversation", "benchmark"
_VOICE_EXTRA_REMEDY = 'Install the extra `voice`: pip install ".[voice]"'

type _Steps = list[Any]  # edits, as a recipe states them


class StudyInputs(Settings):
    corpus: Path
    models: list[Model]
    conversation: Path | None = None
    fresh: Path | None = None
    voice_files: Path | None = None
    gate: Model | None = None
    panel: list[Model] = []
    corrected: Path | None = None
    language: str | None = None
    sample: PositiveInt | None = None
    voices: bool = True
    seed: int = 0


@dataclass
class StudyDesign:
    data: dict[str, Any] = field(default_factory=dict)  # the recipe, without `models`
    experiments: list[str] = field(default_factory=list)
    omissions: list[str] = field(default_factory=list)  # each says what would add the experiment


def design_study(inputs: StudyInputs) -> StudyDesign:
    return _DesignBuilder(inputs).build_design()


class _DesignBuilder:
    def __init__(self, inputs: StudyInputs) -> None:
        self._inputs, self._design = inputs, StudyDesign()
        self._entries = _read_entries(inputs.corpus)
        self._fresh_entries = _read_entries(inputs.fresh) if inputs.fresh else []
        self._summary = inspect_corpus(inputs.corpus, self._entries, inputs.language)
        self._pools: dict[str, Any] = {}
        self._conditions: dict[str, Any] = {}
        self._has_errors = False

    def build_design(self) -> StudyDesign:
        data, probe = self._design.data, self._summary.masked_probe
        data |= {"corpus": self._describe_corpus(self._inputs.corpus), "seed": self._inputs.seed}
        self._add_reference_errors()
        self._design.experiments.append("Spellings that the references vary, such as Mr and mister")
        data["probes"] = (
            [probe] * bool(probe) + [Spelling.name] + [REFERENCE_ERROR] * self._has_errors
        )
        data |= {"all_clips": True, "pools": self._pools, "conditions": self._conditions}
        self._add_control()
        if probe:
            self._conditions[_MASKED] = ["silence"]
            self._design.experiments.append(
                "Silenced numbers"
                if probe == MASKED_NUMBER
                else "Silenced words, for lack of numbers"
            )
            self._add_conditions(_CROPPED, after_mask=["crop"], has_control=True)
            self._design.experiments.append("A crop to 1 s on each side of a target")
            self._add_donors()
            self._add_voices()
        else:
            self._omit("Masks, crops, appended speech and voices", self._summary.probe_reason)
        data["hypotheses"] = self._list_hypotheses()
        return self._design

    def _omit(self, experiment: str, reason: str) -> None:
        self._design.omissions.append(f"{experiment}. {reason.removesuffix('.')}.")

    def _describe_corpus(self, path: Path, *, is_pool: bool = False) -> dict[str, Any]:
        settings: dict[str, Any] = {"path": os.path.abspath(path)}
        settings["language"] = self._summary.language
        return settings | (
            {"sample": self._inputs.sample} if self._inputs.sample and not is_pool else {}
        )

    def _add_conditions(
        self,
        name: str,
        before_mask: _Steps | None = None,
        after_mask: _Steps | None = None,
        *,
        has_control: bool = False,
    ) -> None:
        """Add the edits as one condition with masks, and as one for the reference errors."""
        before, after = before_mask or [], after_mask or []
        masked = {"edits": [*before, "silence", *after], "controls": has_control}
        self._conditions[f"{_MASKED}-{name}"] = masked["edits"] if has_control else masked
        if self._has_errors:
            unmasked = {"edits": before + after, "probe": REFERENCE_ERROR, "controls": False}
            self._conditions[name] = unmasked

    def _add_reference_errors(self) -> None:
        inputs, experiment = self._inputs, "Reference errors"
        family_count = len({model.family or model for model in inputs.models})
        if inputs.corrected and inputs.panel:
            raise InputError("--panel and --corrected are mutually exclusive.")
        if inputs.corrected:
            self._design.data["corrected"], source = (
                os.path.abspath(inputs.corrected),
                "--corrected",
            )
        elif inputs.panel:
            self._design.data["panel"], source = inputs.panel, "the panel"
        elif family_count >= MIN_FAMILIES:
            source = (
                "a vote of the models, if their outputs show three independent families. Two sizes "
                f"of one model may not. To be certain: {PANEL_REMEDY}"
            )
        else:
            self._omit(experiment, f"A vote takes models of three families. {PANEL_REMEDY}")
            return
        self._has_errors = True
        self._design.experiments.append(f"{experiment}, from {source}")

    def _add_control(self) -> None:
        experiment = "The fresh set as a control"
        if not self._inputs.fresh:
            remedy = "Add --fresh with speech like the corpus, recorded after the models' training"
            self._omit(f"{experiment}, without which no model can be called `fitted`", remedy)
        elif not any(entry.text for entry in self._fresh_entries):
            self._omit(experiment, f"Add transcripts to --fresh {self._inputs.fresh}")
        else:
            self._require_same_language(self._inputs.fresh)
            self._design.data["controls"] = {FRESH: self._describe_corpus(self._inputs.fresh)}
            self._design.experiments.append(experiment)

    def _require_same_language(self, fresh: Path) -> None:
        code, fresh_code = (
            detect_language(entry.text for entry in entries if entry.text)
            for entries in (self._entries, self._fresh_entries)
        )
        if fresh_code not in (None, code, self._summary.language):
            raise InputError(
                f"--fresh {fresh} is in {get_language_name(fresh_code or '')}: expected the "
                f"benchmark's language, {get_language_name(self._summary.language)}."
            )

    def _add_donors(self) -> None:
        if not self._inputs.conversation:
            self._omit("Appended conversation", "Add --conversation with a corpus such as AMI")
        for pool, path in (
            (_CONVERSATION, self._inputs.conversation),
            (_BENCHMARK, self._inputs.corpus),
        ):
            experiment = "Appended " + (
                "conversation" if pool == _CONVERSATION else "benchmark audio"
            )
            if path is None:
                continue
            entries = self._entries if pool == _BENCHMARK else _read_entries(path)
            speakers = {entry.speaker for entry in (*self._entries, *entries)}
            if None in speakers and not find_spec("resemblyzer"):
                reason = "A donor must be another speaker. Add a `speaker` column to every corpus"
                self._omit(experiment, f"{reason}. Or: {_VOICE_EXTRA_REMEDY}")
            elif len(speakers) == 1 and None not in speakers:
                self._omit(experiment, "A donor must be another speaker, and there is only one")
            else:
                self._pools[pool] = self._describe_corpus(path, is_pool=True)
                self._add_conditions(f"with-{pool}", after_mask=[{"append": {"pool": pool}}])
                self._design.experiments.append(f"{experiment}, 8 s of it")

    def _add_voices(self) -> None:
        if not self._inputs.voices:
            self._omit("All voices", "Remove --no-voices")
            return
        try:
            settings, remark = self._select_voice_settings()
        except InputError as error:
            self._omit("All voices", f"{error} Or pass that directory as --voice-files")
            return
        voices: list[dict[str, str]] = []
        if not (find_spec("pyworld") and find_spec("resemblyzer")):
            self._omit("The same and fresh voices", _VOICE_EXTRA_REMEDY)
            settings["engine"] = settings.pop("source")
        else:
            # With --sample, the other clips of a speaker still serve as the cloning prompt.
            pool = {"pool": _BENCHMARK} if self._inputs.sample and _BENCHMARK in self._pools else {}
            voices.append({"speaker": SAME_SPEAKER} | pool)
            if not self._inputs.fresh:
                self._omit("The fresh voice", "Add --fresh")
            elif not all(entry.speaker for entry in (*self._entries, *self._fresh_entries)):
                self._omit("The fresh voice", "Add a `speaker` column to the corpus and to --fresh")
            else:
                self._pools[FRESH] = self._describe_corpus(self._inputs.fresh, is_pool=True)
                voices.append({"speaker": FRESH_SPEAKER, "pool": FRESH})
        voices.append({"speaker": GENERIC_SPEAKER})
        for voice in voices:
            self._add_conditions(f"{voice['speaker']}-voice", before_mask=[{"revoice": voice}])
        gate = {"gate": self._inputs.gate} if self._inputs.gate else {}
        self._design.data["voices"] = {**settings, **gate}
        names = ", ".join(voice["speaker"] for voice in voices)
        self._design.experiments.append(f"{format_count(len(voices), 'voice')}: {names}. {remark}")

    def _select_voice_settings(self) -> tuple[dict[str, str], str]:
        """Return the recipe's `voices` with the best available engine, and a remark on it."""
        files, language = self._inputs.voice_files, self._summary.language
        settings, remark = {"files": os.path.abspath(files)} if files else {}, ""

        def require_voice(source: str) -> dict[str, str]:
            voice_settings = validate_arguments(VoiceSettings, settings | {"source": source})
            engine = open_stock_engine(voice_settings, language, Cache())
            engine.validate_voice(language, GENERIC_SPEAKER, None)
            return settings | {"source": source}

        if language == ENGLISH:
            try:
                return require_voice("kokoro"), "Kokoro speaks them"
            except InputError:
                remark = ". For the clearer Kokoro, add --voice-files with its voices"
        return require_voice("piper"), f"Piper speaks them{remark}"

    def _list_hypotheses(self) -> list[dict[str, str]]:
        """Return the study's hypotheses whose conditions and control exist."""
        names, masked = {ORIGINAL, *self._conditions}, MASKED_RECOVERY.name
        if "controls" in self._design.data:
            names |= {f"{name}@{FRESH}" for name in (ORIGINAL, _MASKED, f"{_MASKED}-{_CROPPED}")}
        candidates = [
            ("recovery is higher on the benchmark", masked, "masked > masked@fresh"),
            (
                "context helps recovery more on the benchmark",
                masked,
                "masked - masked-cropped > masked@fresh - masked-cropped@fresh",
            ),
            (
                "errors are copied more on the benchmark",
                ACCEPT_REF_PLAIN,
                "original > original@fresh",
            ),
        ]
        for metric, noun, baseline, prefix in (
            (masked, "recovery", _MASKED, f"{_MASKED}-"),
            (ACCEPT_REF.name, "copying", ORIGINAL, ""),
        ):
            candidates += [
                (f"a crop reduces {noun}", metric, f"{baseline} > {prefix}{_CROPPED}"),
                (
                    f"conversation reduces {noun} more than benchmark audio",
                    metric,
                    f"{prefix}with-{_BENCHMARK} > {prefix}with-{_CONVERSATION}",
                ),
                (
                    f"a fresh voice reduces {noun}",
                    metric,
                    f"{prefix}same-voice > {prefix}fresh-voice",
                ),
            ]
        return [
            {"name": name, "metric": metric, "expect": expect}
            for name, metric, expect in candidates
            if names.issuperset(expect.split()[::2]) and (self._has_errors or metric == masked)
        ]


def _read_entries(path: Path) -> Sequence[Entry]:
    return validate_arguments(Corpus, path).read_entries(Cache())
