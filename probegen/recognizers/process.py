"""A subprocess whose stdin and stdout can be inspected without blocking."""

import os
import subprocess
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from io import FileIO

from probegen.core.errors import InputError

EXIT_GRACE_SECONDS = 2
POLL_INTERVAL_SECONDS = 0.02


class PipedProcess:
    def __init__(self, arguments: list[str]) -> None:
        stdin_reader, stdin_writer = _open_pipe()
        self._stdout, stdout_writer = _open_pipe()
        # Keeping the read end open exposes the unread byte count, and prevents `BrokenPipeError`.
        self.stdin, self._stdin_reader = stdin_writer, stdin_reader
        try:
            with stdout_writer:
                self.popen = subprocess.Popen(arguments, stdin=stdin_reader, stdout=stdout_writer)
        except OSError as error:
            raise InputError(f"Cannot start '{arguments[0]}': {error.strerror}.") from None
        os.set_blocking(self._stdout.fileno(), False)
        self._buffer = bytearray()
        pipes = (stdin_writer, stdin_reader, self._stdout)
        self.terminate = weakref.finalize(self, _terminate_process, self.popen, pipes)

    def close_stdin(self, timeout: float) -> int | None:
        """Close stdin and return the exit status, or None after `timeout` seconds."""
        self.stdin.close()
        deadline = time.monotonic() + timeout
        while self.popen.poll() is None and time.monotonic() < deadline:
            self._buffer += self._stdout.read() or b""  # a full pipe would block the process
            time.sleep(POLL_INTERVAL_SECONDS)
        return self.popen.poll()

    def is_stdin_empty(self) -> bool:
        import fcntl  # neither module exists on Windows
        import termios

        return not any(fcntl.ioctl(self._stdin_reader, termios.FIONREAD, bytes(4)))

    def read_lines(self) -> list[bytearray]:
        """Return the complete lines written since the last call. Exiting completes a line."""
        terminator = b"" if self.popen.poll() is None else b"\n"
        self._buffer += (self._stdout.read() or b"") + terminator
        *lines, self._buffer = self._buffer.split(b"\n")
        return lines


def _open_pipe() -> tuple[FileIO, FileIO]:
    read_descriptor, write_descriptor = os.pipe()
    return FileIO(read_descriptor, "r"), FileIO(write_descriptor, "w")


def _terminate_process(process: subprocess.Popen[bytes], pipes: Sequence[FileIO]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(EXIT_GRACE_SECONDS)
    process.kill()
    process.wait()
    for pipe in pipes:
        pipe.close()
