"""The typed content of `run.json`, and its serializer."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from probegen.core.comparisons import Comparison

FORMAT_VERSION = 1
_VARIANT_FIELDS = (
    "recipe helpers panel comparisons controlled sweeps reference_errors complete manifest clips "
    "conditions generation_notes rejected_errors"
).split()

type JsonObject = dict[str, Any]
# A model's spec, its settings, and its provider's description.
type ModelRecord = JsonObject


def _parse_comparison(value: Comparison | JsonObject) -> Comparison:
    return value if isinstance(value, Comparison) else Comparison.from_json(value)


_StoredComparison = Annotated[
    Comparison, PlainValidator(_parse_comparison), PlainSerializer(Comparison._asdict)
]


class _Record(BaseModel):
    """A JSON object. Fields that this class does not declare are preserved."""

    model_config = ConfigDict(extra="allow", validate_assignment=True, defer_build=True)

    def to_json(self) -> JsonObject:
        """Return the fields that were set, as JSON data."""
        return self.model_dump(mode="json", exclude_unset=True)


class CorpusRecord(_Record):
    """The settings of a recipe's corpus, control or pool."""

    path: str | None = None
    dataset: str | None = None
    config: str | None = None
    split: str | None = None
    language: str = "en"
    name: str = "benchmark"
    held_out: bool = False
    licence: str | None = None


class RecipeRecord(_Record):
    """A recipe with all defaults filled in. Reading it loads no extension and opens no corpus."""

    description: str | None = None
    seed: int = 0
    corpus: CorpusRecord = CorpusRecord()
    controls: dict[str, CorpusRecord] = {}
    pools: dict[str, CorpusRecord] = {}
    language_file: str | None = None
    corrected: str | None = None
    all_clips: bool = False
    likelihood: bool = False
    probes: list[dict[str, JsonObject]] = []  # each maps one name to its settings
    conditions: dict[str, list[dict[str, JsonObject]]] = {}  # edits, in the form of `probes`
    condition_scopes: dict[str, JsonObject] = {}  # of the conditions that not all clips have
    models: list[JsonObject] = []
    voices: JsonObject = {}
    scoring: JsonObject = {}


class PanelRecord(_Record):
    """The models that found the reference errors."""

    members: list[str] | dict[str, ModelRecord] = []  # the models of a user-defined panel
    voters: list[str] = []  # the models that voted on the errors in a reviewed file

    @property
    def model_names(self) -> list[str]:
        return [*self.members, *self.voters]


class ClipCounts(_Record):
    read: int
    entered: int  # the clips that the probe set includes


class VariantCounts(_Record):
    asked: int
    built: int
    skipped: int


class Sweep(_Record):
    """The sweep that a condition belongs to, and its value of each swept parameter."""

    sweep: str
    doses: JsonObject


class RunMetadata(_Record):
    """The provenance of a probe set, of scores, or of another command's output."""

    tool: str = "probegen"
    format_version: int = FORMAT_VERSION
    kind: str = ""  # empty if the directory holds no results
    libraries: dict[str, str] = {}  # versions
    written: dict[str, list[str]] = {}  # the digests of each file that probegen manages
    unverified: list[str] = []  # files that were stored without a digest
    models: dict[str, ModelRecord] = {}  # the models that have predictions

    # The fields of a probe set.
    recipe: RecipeRecord = RecipeRecord()
    complete: bool = False
    manifest: str = ""  # the digest of `manifest.jsonl`
    helpers: dict[str, ModelRecord] = {}  # by role
    panel: PanelRecord = PanelRecord()
    comparisons: list[_StoredComparison] = []
    controlled: list[_StoredComparison] = []
    sweeps: dict[str, Sweep] = {}  # by condition
    clips: ClipCounts | None = None
    conditions: dict[str, VariantCounts] = {}
    reference_errors: dict[str, int] = {}
    rejected_errors: list[JsonObject] = []  # the rows that the review in `corrected` rejects
    generation_notes: list[str] = []

    # The fields of scores.
    inputs: list[str] = []  # prediction files
    input_digests: dict[str, str] | None = None
    scoring: JsonObject | None = None  # None if there are no scores
    thresholds: dict[str, int | float] = {}
    ranked_by: str | None = None  # None if there is no ranking
    metrics: list[JsonObject] = []  # the metric definitions
    scoring_notes: list[str] = []
    hypotheses: list[_StoredComparison] = []  # as tested, including those of `--expect`

    def merge(self, other: Self) -> Self:
        """Return a copy in which the fields that are set in `other` take precedence."""
        return self.model_validate(self.to_json() | other.to_json())

    def select(self, *names: str) -> Self:
        """Return a copy that has only the fields in `names`."""
        return self.model_validate({n: v for n, v in self.to_json().items() if n in names})

    @property
    def variant_metadata(self) -> Self:
        """The fields that describe a probe set's variants, without its predictions and scores."""
        return self.select(*_VARIANT_FIELDS)
