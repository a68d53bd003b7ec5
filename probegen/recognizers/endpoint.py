"""A client for servers with OpenAI's transcription API, such as vLLM and Azure OpenAI."""

import json
import logging
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from time import sleep
from typing import Any, Self
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import BaseHTTPResponse, PoolManager, Retry
from urllib3.exceptions import HTTPError, InvalidHeader, MaxRetryError
from urllib3.util import parse_url

from probegen.core.errors import InputError, WorkError
from probegen.core.samples import to_samples
from probegen.io.audio.files import encode_wav
from probegen.io.audio.levels import to_float
from probegen.io.cache import Cache
from probegen.recognizers.api_keys import is_loopback, read_api_key
from probegen.recognizers.architectures.windows import (
    WINDOWING_VERSION,
    compute_windows,
    join_transcripts,
)
from probegen.recognizers.base import InferenceRequest, Recognizer, RejectedClipError
from probegen.recognizers.language_codes import to_iso_639_1, to_whisper_code
from probegen.recognizers.model import Model, split_endpoint

log = logging.getLogger("probegen")

_API_PATH = "/audio/transcriptions"
_MAX_RETRY_AFTER_SECONDS = 300
_AUTH_ERROR_STATUSES = (401, 403)
_REJECTED_CLIP_STATUSES = (400, 413, 415, 422)
_DEFAULT_WINDOW_SECONDS = 30  # vLLM and Whisper split longer audio at points that a mask moves
_UNWINDOWED_MODELS = re.compile(r"gpt-(?!.*diarize)")  # OpenAI transcribes these as one block
_MAX_ERROR_LENGTH = 200
_MIN_KEY_FRAGMENT_LENGTH = 6
_ENTRA_TOKEN = re.compile(r"eyJ[\w-]*\.[\w-]+\.[\w-]+")


class _SampledTranscript(str):
    """A transcript for which the server reports a temperature above 0."""


class _RetryPolicy(Retry):
    """A `Retry` that always backs off, and stops if `Retry-After` exceeds the maximum."""

    def increment(self, *args: Any, **kwargs: Any) -> Self:
        if self._get_server_delay(kwargs.get("response")) > _MAX_RETRY_AFTER_SECONDS:
            return self.new(total=0).increment()  # raises `MaxRetryError`
        return super().increment(*args, **kwargs)

    def sleep(self, response: BaseHTTPResponse | None = None) -> None:
        sleep(max(self.backoff_factor, self.get_backoff_time(), self._get_server_delay(response)))

    def _get_server_delay(self, response: BaseHTTPResponse | None) -> float:
        with suppress(InvalidHeader):
            return (self.get_retry_after(response) or 0) if response else 0
        return 0


_RETRY_POLICY = _RetryPolicy(
    total=5,
    backoff_factor=0.5,
    allowed_methods=["POST"],
    status_forcelist={408, 409, 425, 429, *range(500, 600)},
    raise_on_status=False,
    respect_retry_after_header=False,  # otherwise the header would make HTTP 413 retryable
)


class EndpointRecognizer(Recognizer):
    def __init__(self, model: Model, cache: Cache) -> None:
        super().__init__(model, cache)
        self._name, base_url = split_endpoint(model.source)
        url = urlsplit(base_url)
        self._url = url._replace(path=url.path.rstrip("/").removesuffix(_API_PATH) + _API_PATH)
        self._is_azure = bool(url.query)  # `api-version` is the only query allowed
        is_openai_host = (url.hostname or "").endswith(("api.openai.com", ".azure.com"))
        self._is_openai_service = self._is_azure or is_openai_host
        self._is_whisper = "whisper" in self._name.lower()
        self._language_field = "languages[]" if "gpt-transcribe" in self._name else "language"
        default_seconds = None if _UNWINDOWED_MODELS.match(self._name) else _DEFAULT_WINDOW_SECONDS
        self._window_seconds = model.window_seconds or default_seconds
        self._sampled_count = 0

    def describe(self) -> dict[str, Any]:
        decoding: dict[str, Any] = {
            "requested_temperature": 0,
            # At 0, OpenAI raises the temperature on low confidence. No option disables that.
            "temperature_fallback": True if self._is_openai_service else "the server's",
            "language": "the corpus's",
            "prompt": self.model.prompt,
        }
        if self._window_seconds:
            decoding |= {"long_audio": WINDOWING_VERSION, "window_seconds": self._window_seconds}
        if self._language_field != "language":
            decoding["language_field"] = self._language_field
        return super().describe() | {"decoding": decoding}

    def get_batch_size(self) -> int:
        return self.model.concurrency

    def answer(self, requests: Sequence[InferenceRequest]) -> list[Any]:
        with self._create_pool() as pool:
            threads = ThreadPoolExecutor(self.model.concurrency)
            try:
                answers = list(threads.map(partial(self._transcribe_clip, pool), requests))
            finally:
                threads.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not block
        self._sampled_count += sum(isinstance(answer, _SampledTranscript) for answer in answers)
        return answers

    def close(self) -> None:
        if self._sampled_count:
            log.warning(
                f"{self.model.label}: the server raised its temperature for {self._sampled_count} "
                "of the new transcripts, so those transcripts may differ between runs."
            )
        self._sampled_count = 0

    def _create_pool(self) -> PoolManager:
        proxy_url, size = getproxies().get(self._url.scheme), self.model.concurrency
        if not proxy_url or is_loopback(self.model.host or "") or proxy_bypass(self._url.netloc):
            return PoolManager(maxsize=size)
        try:
            proxy = parse_url(proxy_url if "://" in proxy_url else f"http://{proxy_url}")
            headers = urllib3.make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth))
            proxy_url = proxy._replace(auth=None).url
            return urllib3.ProxyManager(proxy_url, proxy_headers=headers, maxsize=size)
        except ValueError:  # the original message would contain the proxy's password
            variable = f"{self._url.scheme.upper()}_PROXY"
            raise InputError(f"Invalid {variable}: expected an http:// or https:// URL.") from None

    def _transcribe_clip(self, pool: PoolManager, request: InferenceRequest) -> str | WorkError:
        """Return the joined transcript of the windows of `request`, or the first error."""
        max_length = to_samples(self._window_seconds) if self._window_seconds else None
        try:
            texts = [
                self._transcribe_window(pool, request._replace(samples=request.samples[start:end]))
                for start, end in compute_windows(to_float(request.samples), max_length)
            ]
        except WorkError as error:
            return error
        if len(texts) == 1:
            return texts[0]
        transcript = join_transcripts([text.strip() for text in texts])
        is_sampled = any(isinstance(text, _SampledTranscript) for text in texts)
        return _SampledTranscript(transcript) if is_sampled else transcript

    def _transcribe_window(self, pool: PoolManager, request: InferenceRequest) -> str:
        post, error_type = partial(self._post_audio, pool, request), WorkError
        try:
            response = post(_RETRY_POLICY)
            while response.status == 200:
                if (text := _parse_transcript(response.data)) is not None:
                    return text
                try:  # urllib3 does not inspect the body, so a malformed body is retried here
                    retry = (response.retries or _RETRY_POLICY).increment(response=response)
                except MaxRetryError:
                    break
                retry.sleep(response)
                response = post(retry)
            reason = _format_http_error(response, self.model)
            if response.status in _REJECTED_CLIP_STATUSES:
                error_type = RejectedClipError
        except HTTPError as error:
            cause = error.reason if isinstance(error, MaxRetryError) else error
            reason = f"{type(cause).__name__}."
        if isinstance(pool, urllib3.ProxyManager):
            reason += f" The request used {self._url.scheme.upper()}_PROXY; see NO_PROXY."
        raise error_type(f"Request to {self.model.label} at {self.model.host} failed: {reason}")

    def _post_audio(
        self, pool: PoolManager, request: InferenceRequest, retry: Retry
    ) -> BaseHTTPResponse:
        # On OpenAI and Azure, only Whisper supports `verbose_json`, which reports the temperature.
        reports_temperature = self._is_openai_service and self._is_whisper
        convert_language = to_whisper_code if self._is_whisper else to_iso_639_1
        fields: dict[str, Any] = {
            "file": ("audio.wav", encode_wav(request.samples), "audio/wav"),
            "model": self._name,
            self._language_field: convert_language(request.language),
            "temperature": "0",
            "response_format": "verbose_json" if reports_temperature else "json",
        }
        return pool.request(
            "POST",
            self._url.geturl(),
            fields=fields | ({"prompt": self.model.prompt} if self.model.prompt else {}),
            headers=self._build_auth_headers(),
            timeout=self.model.timeout,
            retries=retry,
            redirect=False,  # the audio and the key go only to the host that the user allowed
        )

    def _build_auth_headers(self) -> dict[str, str]:
        if not (key := read_api_key(self.model)):
            return {}
        if self._is_azure and not _ENTRA_TOKEN.fullmatch(key):
            return {"api-key": key}
        return {"Authorization": f"Bearer {key}"}


def _parse_transcript(body: bytes) -> str | None:
    try:
        reply = json.loads(body)
        text = reply["text"]
    except ValueError, KeyError, TypeError:
        return None
    if not isinstance(text, str):
        return None
    with suppress(KeyError, TypeError):  # most servers do not report the temperature
        if any(segment["temperature"] > 0 for segment in reply["segments"]):
            return _SampledTranscript(text)
    return text


def _format_http_error(response: BaseHTTPResponse, model: Model) -> str:
    if response.status == 200:
        return "the response body is not JSON with a `text` string."
    if response.status in _AUTH_ERROR_STATUSES:  # the body often quotes a prefix of the key
        return f"HTTP {response.status}. Check {model.key_variable}."
    message = _extract_error_message(response.data, read_api_key(model))
    return f"HTTP {response.status}{': ' if message else ''}{message.rstrip('.')}."


def _extract_error_message(body: bytes, api_key: str) -> str:
    """Return the error message in `body` as one short line, with `api_key` redacted."""
    message: Any = body.decode(errors="replace")
    try:
        message = json.loads(message)
    except ValueError:
        message = re.sub(r"<[^<>]*>", " ", message)
    for field in ("error", "detail", "message"):
        if isinstance(message, dict) and message.get(field):
            message = message[field]
    words = str(message).split(maxsplit=_MAX_ERROR_LENGTH)[:_MAX_ERROR_LENGTH]
    line = " ".join(_redact_key("".join(filter(str.isprintable, word)), api_key) for word in words)
    return line if len(line) <= _MAX_ERROR_LENGTH else f"{line[:_MAX_ERROR_LENGTH]} [truncated]"


def _redact_key(word: str, api_key: str) -> str:
    """Redact `word` if it contains a fragment of `api_key`. Servers truncate and escape keys."""
    for key in api_key.split():
        length = min(len(key), _MIN_KEY_FRAGMENT_LENGTH)
        if any(key[start : start + length] in word for start in range(len(key) - length + 1)):
            return "[key]"
    return word
