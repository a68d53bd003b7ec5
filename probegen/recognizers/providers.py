"""The registry of recognizer classes, by provider prefix."""

from probegen.core.extensions import Registry
from probegen.io.cache import Cache
from probegen.recognizers.base import Recognizer
from probegen.recognizers.model import HUGGING_FACE, Model

_BUILT_IN_PROVIDERS = {
    HUGGING_FACE: "probegen.recognizers.huggingface:HuggingFaceRecognizer",
    "nemo": "probegen.recognizers.nemo:NemoRecognizer",
    "endpoint": "probegen.recognizers.endpoint:EndpointRecognizer",
    "command": "probegen.recognizers.command:CommandRecognizer",
    "python": "probegen.recognizers.function:FunctionRecognizer",
}
_PROVIDERS = Registry[type[Recognizer]]("recognizer", Recognizer, _BUILT_IN_PROVIDERS)


def open_recognizer(model: Model, cache: Cache) -> Recognizer:
    return _PROVIDERS.find(model.provider)(model, cache)
