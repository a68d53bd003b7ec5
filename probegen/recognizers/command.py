"""A model in a subprocess, which may run in another environment.

The program must write exactly one JSON reply, `{"text": ...}`, per request line. Other output is
ignored, since libraries print to stdout. One surplus reply would shift all later replies, so an
answer is stored only after one of these checks:

- The reply echoes the request's unique `audio_filepath`.
- A synchronous program reads its next input after exactly one reply. That input is a space, which
  is valid JSON whitespace. This check verifies a reply without restarting the program.
- The program exits after its stdin is closed, with as many replies as requests.
"""

import json
import logging
import math
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from probegen.core.digests import compute_digest
from probegen.core.errors import WorkError
from probegen.io.atomic import write_bytes
from probegen.io.audio.files import encode_wav
from probegen.recognizers.base import (
    InferenceRequest,
    Recognizer,
    RejectedClipError,
    ResponseMismatchError,
)
from probegen.recognizers.command_line import (
    find_argument_paths,
    list_checkpoint_files,
    split_command,
)
from probegen.recognizers.model import Model
from probegen.recognizers.process import EXIT_GRACE_SECONDS, POLL_INTERVAL_SECONDS, PipedProcess

log = logging.getLogger("probegen")

type Reply = dict[str, Any]

# A program whose replies are verified only on exit is restarted, so a killed run loses few answers.
_MIN_RESTART_SECONDS = 60
_RESTART_TO_STARTUP_RATIO = 20
_EXIT_TIMEOUT_SECONDS = 10
_RETAINED_FILE_COUNT = 8  # so that shifted replies cause a mismatch error, not a missing file


class CommandRecognizer(Recognizer):
    _is_synchronous = sys.platform != "win32"  # Windows does not report a pipe's unread bytes

    @cached_property
    def _session(self) -> CommandSession:
        return CommandSession(self.model, is_synchronous=self._is_synchronous)

    def describe(self) -> dict[str, Any]:
        """Add the digests of the scripts and checkpoints that the command's arguments name."""
        paths = find_argument_paths(split_command(self.model.source))
        return super().describe() | {"files": [self._digest_path(path) for path in paths]}

    def _digest_path(self, path: Path) -> str:
        if path.is_file():
            return self.cache.digest_tree(path)
        if (files := list_checkpoint_files(path, self.cache.root)) is None:
            log.info(
                f"{self.model.label}: a directory in the command's arguments is not a checkpoint, "
                "so its contents are excluded from the cache key."
            )
            return "a folder that was not read"  # part of the cache key
        return compute_digest(
            [(file.relative_to(path).as_posix(), self.cache.digest_tree(file)) for file in files]
        )

    def answer(self, requests: Sequence[InferenceRequest]) -> list[Any]:
        answers, is_verified = self.infer_batch(requests, is_last=False)
        if not is_verified:
            try:
                self._verify_on_exit(requests[-1])
            finally:
                self.close()
        return answers

    def infer_batch(
        self, requests: Sequence[InferenceRequest], *, is_last: bool
    ) -> tuple[list[Any], bool]:
        try:
            session, last_request = self._session, requests[-1]
            answers = [session.infer(request, is_last=False) for request in requests[:-1]]
            answers.append(session.infer(last_request, is_last=is_last))
            self._is_synchronous = session.is_synchronous
            has_failure = any(isinstance(answer, WorkError) for answer in answers)
            is_restart_due = time.monotonic() > session.restart_time
            if not session.is_verified and (is_last or has_failure or is_restart_due):
                self._verify_on_exit(last_request)
            elif not is_last:
                return answers, session.is_verified
            elif not (session.finish(last_request) or session.echoes_paths):
                # The program either crashed after a surplus reply or does not handle EOF.
                self.close()
                answers[-1:] = self.answer([last_request])
        except BaseException:
            self.close()
            raise
        self.close()
        return answers, True

    def _verify_on_exit(self, last_request: InferenceRequest) -> None:
        if not self._session.finish(last_request):
            raise WorkError(
                f"The command of {self.model.label} failed after its stdin was closed, so its "
                "replies cannot be verified. Exit with status 0 at EOF, or echo `audio_filepath` "
                "in each reply."
            )

    def close(self) -> None:
        if session := vars(self).pop("_session", None):
            session.close()


class CommandSession:
    """The requests and replies of one process."""

    def __init__(self, model: Model, *, is_synchronous: bool) -> None:
        self.is_synchronous = is_synchronous  # assumed until the program reads ahead
        self.echoes_paths = False
        self.restart_time = math.inf  # set by the first reply, which measures the startup time
        self._model, self._start_time = model, time.monotonic()
        self._process = PipedProcess(split_command(model.source))
        self._audio_directory = tempfile.TemporaryDirectory()
        self._audio_paths: deque[Path] = deque()
        self._replies_by_path: dict[str, list[Reply]] = {}
        self._current_replies: list[Reply] = []
        self._has_partial_line = False

    @property
    def is_verified(self) -> bool:
        """Whether the replies so far are verified without closing stdin."""
        return self.is_synchronous or self.echoes_paths

    def infer(self, request: InferenceRequest, *, is_last: bool) -> Any:
        """Return the answer to `request`. With `is_last`, `finish` checks the reply count."""
        if self.is_synchronous and not self._replies_by_path:
            self._wait_for_next_read()  # startup output is not a reply
        self._send_request(request)
        if self.is_synchronous and not is_last:
            self._wait_for_next_read()
            self.is_synchronous = bool(self._current_replies)
        self._wait_until(lambda: bool(self._current_replies))
        if not is_last:
            self._reject_surplus_replies(self._current_replies)
        if self.restart_time == math.inf:
            interval = _RESTART_TO_STARTUP_RATIO * (time.monotonic() - self._start_time)
            self.restart_time = self._start_time + max(_MIN_RESTART_SECONDS, interval)
        if error := self._current_replies[0].get("error"):
            return RejectedClipError(f"{self._model.label} failed: {error}")
        return self._current_replies[0]["text"]

    def finish(self, last_request: InferenceRequest) -> bool:
        """Close stdin, check the reply count, and return whether the program exited cleanly."""
        if self._has_partial_line:  # a lone space is invalid JSON, so complete the line
            self.infer(last_request, is_last=True)
        timeout = _EXIT_TIMEOUT_SECONDS if self.is_verified else self._model.timeout
        status = self._process.close_stdin(timeout)
        self._read_replies()
        self._reject_surplus_replies(self._current_replies)
        # A program that wrote no reply during the model's whole `timeout` has none pending.
        return status == 0 or (status is None and not self.is_verified)

    def close(self) -> None:
        if not self._has_partial_line:
            self._process.close_stdin(EXIT_GRACE_SECONDS)
        self._process.terminate()
        self._audio_directory.cleanup()

    def _send_request(self, request: InferenceRequest) -> None:
        path = Path(self._audio_directory.name, f"clip-{len(self._replies_by_path) + 1}.wav")
        write_bytes(path, encode_wav(request.samples))
        self._audio_paths.append(path)
        if len(self._audio_paths) > _RETAINED_FILE_COUNT:
            with suppress(PermissionError):  # on Windows, if the program has the file open
                self._audio_paths.popleft().unlink(missing_ok=True)
        self._current_replies = self._replies_by_path[str(path)] = []
        line = json.dumps({"audio_filepath": str(path), "language": request.language})
        self._process.stdin.write(f"{line}\n".encode())
        self._has_partial_line = False

    def _wait_for_next_read(self) -> None:
        """Send a space, and collect the replies that the program writes before reading it."""
        self._wait_until(self._process.is_stdin_empty)
        self._process.stdin.write(b" ")
        self._has_partial_line = True
        self._wait_until(self._process.is_stdin_empty)
        self._read_replies()

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        start_time, timeout = time.monotonic(), self._model.timeout
        subject = f"The command of {self._model.label}"
        while True:
            status = self._process.popen.poll()
            self._read_replies()
            if condition():
                return
            if status is not None:
                stage = "before EOF on stdin" if self._current_replies else "without a reply"
                raise WorkError(f"{subject} exited {stage} (exit status {status}).")
            if (elapsed := time.monotonic() - start_time) > timeout:
                problem = "read no input" if self._current_replies else "wrote no reply"
                raise WorkError(f"{subject} {problem} within {timeout:g} s (see `timeout`).")
            time.sleep(min(POLL_INTERVAL_SECONDS, elapsed / 50))

    def _read_replies(self) -> None:
        for reply in filter(None, map(_parse_reply, self._process.read_lines())):
            path_replies = self._replies_by_path.get(str(reply.get("audio_filepath")))
            if path_replies is None:
                if self._replies_by_path and (reply.get("error") or not self.echoes_paths):
                    self._current_replies.append(reply)
                continue
            if len(self._replies_by_path) == 1 and not self.echoes_paths:
                self.echoes_paths = True
                path_replies.clear()  # the earlier lines had no path, so they were not replies
            path_replies.append(reply)
            self._reject_surplus_replies(path_replies)

    def _reject_surplus_replies(self, replies: list[Reply]) -> None:
        if len(replies) > 1:
            raise ResponseMismatchError(
                f"The command of {self._model.label} wrote more replies than requests. Write "
                "exactly one JSON line with `text` per request, and other output to stderr."
            )


def _parse_reply(line: bytearray) -> Reply | None:
    with suppress(ValueError):
        reply = json.loads(line)
        if isinstance(reply, dict) and ("text" in reply or reply.get("error")):
            return reply
    return None
