"""The architecture properties that are needed before torch is imported, and MMS adapter lookup."""

from collections.abc import Iterable
from typing import NamedTuple

from probegen.core.errors import InputError, format_names
from probegen.io.hub import read_model_config

# Speech in a script that the tokenizer encodes byte by byte needs about 45 tokens per second.
MAX_TOKENS_PER_SECOND = 50
CANARY_WINDOW_SECONDS = 40  # the maximum clip length in Canary's training data


class ArchitectureSpec(NamedTuple):
    implementation: str  # MODULE.CLASS in this package. The class name is stored in results
    supported_settings: tuple[str, ...] = ()  # of beams, language, prompt and punctuation
    is_autoregressive: bool = True  # if so, decoding has a token limit
    default_prompt: str | None = None
    supports_batching: bool = False  # only if padding does not change the transcript
    extras_by_library: dict[str, str] = {}  # the extra that installs each required library
    supports_translation: bool = False
    pivot_language: str | None = None  # if set, a translation must be from or into this language
    languages_path: str | None = None  # MODULE:NAME of the language codes that the processor takes


CTC_SPEC = ArchitectureSpec("ctc.Ctc", is_autoregressive=False)
MMS_SPEC = CTC_SPEC._replace(supported_settings=("language",))

SPECS_BY_MODEL_TYPE = {
    "whisper": ArchitectureSpec(
        "whisper.Whisper", ("beams", "language"), supports_batching=True, supports_translation=True
    ),
    "moonshine": ArchitectureSpec("prompted.Moonshine", ("beams",)),
    "moonshine_streaming": ArchitectureSpec("prompted.Moonshine", ("beams",)),
    "cohere_asr": ArchitectureSpec(
        "prompted.Cohere",
        ("beams", "language", "punctuation"),
        supports_batching=True,
        languages_path="transformers.models.cohere_asr.processing_cohere_asr:LANGUAGES",
    ),
    "canary": ArchitectureSpec(
        "prompted.Canary",
        ("beams", "language", "punctuation"),
        supports_batching=True,
        supports_translation=True,
        pivot_language="en",
        languages_path="transformers.models.canary.processing_canary:LANGUAGE_CODE_TO_NAME",
    ),
    "parakeet_ctc": ArchitectureSpec(
        "parakeet.ParakeetCtc", is_autoregressive=False, supports_batching=True
    ),
    "parakeet_rnnt": ArchitectureSpec("parakeet.ParakeetRnnt", supports_batching=True),
    "parakeet_tdt": ArchitectureSpec("parakeet.ParakeetTdt", supports_batching=True),
    "qwen3_asr": ArchitectureSpec(
        "prompted.Qwen", ("beams", "language", "prompt"), supports_batching=True
    ),
    "voxtral": ArchitectureSpec(
        "prompted.Voxtral",
        ("beams", "language"),
        supports_batching=True,
        extras_by_library={"mistral_common": "voxtral"},
        supports_translation=True,
    ),
    "granite_speech": ArchitectureSpec(
        "prompted.Granite",
        ("beams", "prompt"),
        default_prompt="can you transcribe the speech into a written format?",
        extras_by_library={"torchaudio": "granite"},
        supports_translation=True,
    ),
}

PARAKEET_SPEC = ArchitectureSpec("nemo.Parakeet", is_autoregressive=False, supports_batching=True)
CANARY_SPEC = ArchitectureSpec("nemo.Canary", ("language", "punctuation"), supports_batching=True)
SALM_SPEC = ArchitectureSpec(
    "nemo.Salm", ("prompt",), default_prompt="Transcribe the following:", supports_batching=True
)


def find_language_adapter(source: str, commit: str | None, language: str) -> str | None:
    """Return the MMS adapter for `language`, or None if `source` has a single vocabulary."""
    vocabularies = read_model_config(source, "vocab.json", commit)
    adapters = [name for name, vocabulary in vocabularies.items() if isinstance(vocabulary, dict)]
    if not adapters:
        return None
    if not (matches := _match_adapters(language, adapters)):
        raise InputError(
            f"{source} has no adapter for the language '{language}'. Available adapters: "
            f"{format_names(adapters)}."
        )
    if len(matches) == 1:
        return matches[0]
    default_adapter = read_model_config(source, "tokenizer_config.json", commit).get("target_lang")
    if default_adapter not in matches:
        raise InputError(
            f"{source} has several adapters for '{language}': {', '.join(matches)}. Download the "
            "model to a directory, and set `target_lang` in its tokenizer_config.json."
        )
    return str(default_adapter)


def _match_adapters(language: str, adapters: Iterable[str]) -> list[str]:
    """Return the `adapters` for `language`. Their names are like `deu` or `srp-script_latin`."""
    from langcodes import standardize_tag, tag_is_valid

    codes = {name: code for name in adapters if tag_is_valid(code := name.partition("-")[0])}
    tag = standardize_tag(language)
    if exact_matches := [name for name, code in codes.items() if standardize_tag(code) == tag]:
        return exact_matches
    # A macrolanguage such as `zh` matches its dominant member, `cmn`.
    return [name for name, code in codes.items() if standardize_tag(code, macro=True) == tag]
