"""Shared benchmark helpers: timers for calls and commands, and the comparison row."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil


def time_call[T](function: Callable[[], T], time_budget: float = 3) -> tuple[float, T]:
    """Return the best time of up to three calls within ``time_budget`` seconds, and the result."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < time_budget:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def time_command(*command: object, **environment: str) -> tuple[float, float]:
    """Return a command's wall time in seconds, and its process tree's peak resident GB."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        list(map(str, command)), env=os.environ | environment, stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            processes = [process, *process.children(recursive=True)]
            peak = max(peak, sum(child.memory_info().rss for child in processes))
            process.wait(0.1)  # faster polling would cost the command 5% of a core
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak / 1e9


@contextmanager
def use_empty_cache() -> Iterator[None]:
    """Point semfeat, and the commands started from here, at a new feature cache."""
    previous = os.environ.get("SEMFEAT_CACHE", "")
    with tempfile.TemporaryDirectory() as directory:
        os.environ["SEMFEAT_CACHE"] = directory
        try:
            yield
        finally:
            os.environ["SEMFEAT_CACHE"] = previous


def make_comparison_row(
    work: str,
    peer: str,
    our_result: tuple[float, object],
    peer_result: tuple[float, object],
    target: float,
) -> dict:
    """Build a table row from each implementation's (seconds, quality)."""
    return {
        "work": work,
        "peer": peer,
        "ours_s": our_result[0],
        "peer_s": peer_result[0],
        "ratio": peer_result[0] / our_result[0],
        "target": target,
        "ours_quality": our_result[1],
        "peer_quality": peer_result[1],
    }
