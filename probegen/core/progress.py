"""Progress on standard error: a bar in a terminal, and otherwise occasional lines for a log."""

import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

from probegen.core.redaction import escape_control_chars

console = Console(stderr=True, highlight=False)

_LOG_INTERVAL_SECONDS = 60
_logs_every_stage = ContextVar("logs_every_stage", default=False)


def track_progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    label = escape_control_chars(label)
    if not console.is_terminal:
        yield from _log_progress(items, label, len(items) if isinstance(items, Sized) else total)
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True) as progress:
        yield from progress.track(items, total=total, description=escape(label))


@contextmanager
def log_every_stage() -> Iterator[None]:
    """Log the start and the end of each stage. By default, only a long stage is logged."""
    with _logs_every_stage.set(True):
        yield


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def _log_progress[T](items: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    def write_line(count: int, suffix: str) -> None:
        of_total = f" of {total:,}" if total else ""
        console.out(f"{time.strftime('%H:%M:%S')} {label}: {count:,}{of_total}{suffix}")

    start_time = last_time = time.monotonic()
    count, is_logged = 0, _logs_every_stage.get() and total != 0
    if is_logged:
        write_line(0, "")
    for item in items:
        yield item
        count += 1
        if (now := time.monotonic()) - last_time >= _LOG_INTERVAL_SECONDS:
            seconds_left = (now - start_time) / count * ((total or 0) - count)
            write_line(
                count, f", about {format_duration(seconds_left)} left" if seconds_left > 0 else ""
            )
            last_time, is_logged = now, True
    if is_logged:
        write_line(count, f", done in {format_duration(time.monotonic() - start_time)}")
