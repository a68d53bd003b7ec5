"""Adapting OpenMP's thread settings to the CPU load of other processes.

OpenMP threads spin while they wait for each other. That is fastest on idle cores, but on busy
cores the spinning threads take CPU time from the thread that they wait for.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_COUNTERS = Path("/proc/stat")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")
_WAIT_VARIABLES = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")
_MIN_INTERVAL_SECONDS = 0.2  # the counters have a resolution of 0.01 s
_MAX_INTERVAL_SECONDS = 60
_LOAD_TOLERANCE_CORES = 0.25
_MIN_IDLE_SHARE = 0.9


class _CpuLoadMonitor:
    """An estimate of the number of cores that other processes leave idle."""

    def __init__(self) -> None:
        self.cores = {f"cpu{number}" for number in os.sched_getaffinity(0)}
        self._restart_interval()

    def _restart_interval(self) -> None:
        """Record the time, and the CPU seconds that other processes have used on `self.cores`."""
        rows = map(str.split, _COUNTERS.read_text().splitlines())
        # The first three counters are user, nice and system time.
        ticks = sum(int(n) for row in rows if row and row[0] in self.cores for n in row[1:4])
        self._busy_seconds = ticks / os.sysconf("SC_CLK_TCK") - time.process_time()
        self._start_time = time.monotonic()
        self._idle_count: int | None = None

    def count_idle_cores(self) -> int:
        if time.monotonic() - self._start_time > _MAX_INTERVAL_SECONDS:
            self._restart_interval()
        remaining_seconds = self._start_time + _MIN_INTERVAL_SECONDS - time.monotonic()
        if self._idle_count is None or remaining_seconds <= 0:
            time.sleep(max(0, remaining_seconds))
            start_time, busy_seconds = self._start_time, self._busy_seconds
            self._restart_interval()
            load = (self._busy_seconds - busy_seconds) / (self._start_time - start_time)
            self._idle_count = max(1, int(len(self.cores) - load + _LOAD_TOLERANCE_CORES))
        return self._idle_count


# Created on import, so that the first interval elapses while other modules load.
_load = _CpuLoadMonitor() if sys.platform == "linux" and os.access(_COUNTERS, os.R_OK) else None


def _has_any_variable(names: tuple[str, ...]) -> bool:
    return any(os.environ.get(name) for name in names)


@contextmanager
def use_passive_wait_if_busy() -> Iterator[None]:
    """Set `OMP_WAIT_POLICY` on a busy machine, for child processes and a later import of torch."""
    is_set = _has_any_variable(_WAIT_VARIABLES) or os.environ.get("OMP_NUM_THREADS") == "1"
    if _load is None or is_set or _load.count_idle_cores() >= _MIN_IDLE_SHARE * len(_load.cores):
        yield
        return
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    try:
        yield
    finally:
        os.environ.pop("OMP_WAIT_POLICY", None)


@contextmanager
def limit_torch_threads() -> Iterator[None]:
    """Limit torch's thread count to the number of cores that are idle on entry."""
    torch = sys.modules.get("torch")
    if torch is None or _load is None or _has_any_variable(_THREAD_VARIABLES):
        yield
        return
    idle_count, thread_count = _load.count_idle_cores(), torch.get_num_threads()
    if idle_count >= thread_count:
        yield
        return
    torch.set_num_threads(idle_count)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)
