"""Recipe parsing, validation errors, the JSON Schema, `init` and `dry_run`."""

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TESTS_DIRECTORY, write_recipe

import probegen
from probegen import InputError
from probegen.pipeline.recipe.loading import load_recipe

ALIAS_EXPANSION_YAML = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{b}: &{b} [{', '.join([f'*{a}'] * 9)}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)
MASKING_YAML = "probes: [masked-number]\nconditions:\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 0\ncondtions: {}", "line 3: unknown key 'condtions'. Did you mean 'conditions'"),
        (MASKING_YAML + "  a: [silence, {crop: {margn: 1}}]", "line 4.*Did you mean 'margin'"),
        (MASKING_YAML + "  a: [silense]", "line 4.*Did you mean 'silence'"),
        ("voices:\n  sourse: piper", "line 3.*Did you mean 'source'"),
        ("probes: [masked-numbr]", "Did you mean 'masked-number'"),
        (MASKING_YAML + "  a: [{crop: {margin: -1}}]", "`margin`.*greater than or equal to 0"),
        (MASKING_YAML + "  a: [{append: {pool: p}}, crop]", "would remove the donor"),
        (MASKING_YAML + "  a: [reverb, silence]", "reverberation"),
        (MASKING_YAML + "  a: [silence, {revoice: {speaker: same}}]", "must be the first edit"),
        (MASKING_YAML + "  a: [{append: {pool: p}}]", "unknown pool 'p'"),
        (MASKING_YAML + "  a: [silence]\n  a: [crop]", "line 5.*repeated"),
        ("conditions: {a: [silence]}", "requires a masked probe"),
        ("probes: [reference-error]", "requires a `panel`"),
        ("hypotheses: [{metric: wer, expect: original > noisy}]", "unknown condition 'noisy'"),
        ("hypotheses: [{metric: masked_recovery, expect: a > b}]", "no metric"),
        ("models: [a/x, {model: b/y, name: a-x}]", "both be named"),
        ("models: ['endpoint:whisper']", "no default"),
        ("seed: [", "line 2: not valid YAML"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        (ALIAS_EXPANSION_YAML, "exceeds? the limit"),
        ("#" * 1_000_001, "exceeds? the limit"),
        (
            MASKING_YAML
            + f"  a: [{{noise: {{snr: {list(range(30))}}}}}, {{gain: {{db: {list(range(30))}}}}}]",
            "limit of 500",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_invalid_recipe_error_names_line_and_cause(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(f"corpus: .\n{text}")
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "r.yaml")


def test_unsupported_aligner_language_suggests_ctc():
    with pytest.raises(InputError, match="engine: ctc"):
        load_recipe(
            {
                "corpus": {"path": ".", "language": "th"},
                "probes": ["masked-number"],
                "conditions": {"a": ["silence"]},
            }
        )


def test_yaml_boolean_aliases_parse_as_strings(tmp_path):
    (tmp_path / "r.yaml").write_text(
        "corpus: {path: ., language: no}\nprobes: [{masked-word: {words: [no, on, 5]}}]\nmodels:\n"
    )
    recipe = load_recipe(tmp_path / "r.yaml")
    assert (recipe.language, recipe.probes["masked-word"].words) == ("no", ["no", "on", "5"])


KEYS = st.sampled_from(
    (
        "corpus path probes conditions silence crop margin models model panel auto hypotheses "
        "expect metric wer pools aligner voices original . masked-number"
    ).split()
)
VALUES = st.recursive(
    st.one_of(KEYS, st.none(), st.integers(), st.floats(), st.text(max_size=5)),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(KEYS | st.integers(0, 2), inner, max_size=3)
    ),
    max_leaves=8,
)


@settings(max_examples=400)
@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_arbitrary_recipe_loads_or_raises_input_error(tmp_path_factory, fields):
    path = tmp_path_factory.getbasetemp() / "fuzz.yaml"
    path.write_text(yaml.safe_dump({"corpus": "."} | fields))
    try:
        assert "original" in load_recipe(path).to_record().conditions
    except InputError as error:
        assert str(error).startswith(str(path))


@pytest.mark.parametrize(
    "path",
    sorted(
        [
            *TESTS_DIRECTORY.parent.glob("recipes/*.yaml"),
            *TESTS_DIRECTORY.parent.glob("probegen/**/recipe.yaml"),
        ]
    ),
    ids=lambda path: path.stem,
)
def test_bundled_recipes_are_valid(path, tmp_path):
    recipe = yaml.safe_load(path.read_text())
    jsonschema.validate(recipe, probegen.schema())
    for name in (
        "corpus/manifest.jsonl",
        "corpus/trained.jsonl",
        "corpus/unseen.jsonl",
        "corpus/corrected.jsonl",
        "corpus/conversation.jsonl",
        "data/fresh",
        "marked/manifest.jsonl",
        "planted/config.json",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert load_recipe(write_recipe(tmp_path / "r.yaml", recipe)).comparisons


def test_schema_rejects_unknown_edit_key():
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(
            {"corpus": ".", "conditions": {"a": [{"crop": {"margn": 1}}]}}, probegen.schema()
        )


def test_init_writes_recipe_valid_for_dry_run(speech, tmp_path):
    preview = probegen.dry_run(probegen.init(speech / "manifest.jsonl", tmp_path / "r.yaml"))
    assert preview.variant_counts["masked"] == sum(preview.target_counts.values()) > 0
    assert preview.audio_minutes["cropped"] < preview.audio_minutes["masked"]
    with pytest.raises(InputError, match="already exists"):
        probegen.init(speech / "manifest.jsonl", tmp_path / "r.yaml")


def test_dry_run_lists_downloads_without_downloading(recipe):
    assert probegen.dry_run(recipe | {"models": ["nobody/no-such-model"]}).downloads == [
        "nobody/no-such-model"
    ]
