"""How the speed benchmark takes and reports a time."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits


@dataclass(frozen=True)
class Timing:
    """One row of the benchmark.

    Attributes
    ----------
    work
        What was done, and on which input.
    seconds, stock
        How long this package took, and how long stock Darts or scikit-learn took for the same work.
    gigabytes
        The peak memory of the process, for a large input.
    """

    work: str
    seconds: float
    stock: float | None = None
    gigabytes: float | None = None


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds that one call takes, and its result."""
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def fastest(work: Callable[[], Any], repeats: int = 3) -> float:
    """The seconds of the fastest of some calls, which is the one least disturbed by other programs."""
    return min(timed(work)[0] for _ in range(repeats))


def measure(part: str, data: Path) -> dict:
    """Each part is a module whose `timings` yields its rows."""
    module = import_module(f"benchmarks.speed.{part}")
    with threadpool_limits(1):
        return {row.work: asdict(row) for row in module.timings(data)}
