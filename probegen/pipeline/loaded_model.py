"""`recognizer`, which returns a model that stays loaded between calls."""

from typing import Any, Self
from weakref import WeakKeyDictionary

from probegen.clip import Clip
from probegen.core.errors import InputError
from probegen.io.cache import Cache
from probegen.recognizers.api_keys import validate_api_keys
from probegen.recognizers.base import STEER
from probegen.recognizers.model import Model, ModelSource, parse_model
from probegen.recognizers.transcriber import Transcriber

_open_models: WeakKeyDictionary[LoadedModel, Model] = WeakKeyDictionary()


class LoadedModel:
    """A callable that transcribes a clip. As a context manager, it unloads the model on exit."""

    def __init__(self, transcriber: Transcriber) -> None:
        validate_api_keys([*_open_models.values(), transcriber.model])
        _open_models[self] = transcriber.model
        self.transcriber = transcriber
        self.name = transcriber.model.label

    def __call__(self, clip: Clip) -> str:
        if not isinstance(clip, Clip):
            kind = type(clip).__name__
            raise InputError(f"Invalid `clip`: expected a Clip from probegen.load, not {kind}.")
        language, transcriber = clip.script.language, self.transcriber
        if STEER in clip.ask:
            raise InputError(
                "`steer` is supported only in a recipe, because its direction is learned from "
                "multiple clips."
            )
        transcriber.validate_support(language, clip.ask)
        # An opaque model's weights may change between calls, so its cached result is not reused.
        return transcriber.transcribe(
            clip.samples, language, clip.ask, refresh_cache=transcriber.is_opaque
        )

    def close(self) -> None:
        _open_models.pop(self, None)
        self.transcriber.recognizer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def recognizer(model: ModelSource, **settings: Any) -> LoadedModel:
    """Open a model for transcribing clips. Its weights load on the first call.

    Args:
        model: A spec, a dict of settings, or a `function(audio, language)`.
        **settings: The model's settings, as in a recipe, such as `name` or `beams`.

    Returns:
        A callable from a clip to its transcript, which keeps the weights loaded until `close`.

    Raises:
        InputError: The model cannot be found, a setting is invalid, or an API key is missing.
    """
    if settings:
        model = (model if isinstance(model, dict) else {"model": model}) | settings
    transcriber = Transcriber(parse_model(model), Cache())
    transcriber.fingerprint  # noqa: B018 - an invalid spec fails here, not on the first clip
    return LoadedModel(transcriber)
