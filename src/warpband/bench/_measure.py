"""Timing, and the row that every benchmark reports."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from warpband._runtime.backend import Backend
from warpband._runtime.cuda import cp

_MIN_CALLS = 5


@dataclass(frozen=True)
class Setup:
    """What to measure on, and for how long in each case."""

    backend: Backend
    threads: int
    seconds: float


@dataclass(frozen=True)
class Timing:
    """The time of one call."""

    median_s: float
    p99_s: float


@dataclass(frozen=True)
class Row:
    """One measured case. ``rate`` is in ``unit``, at the median time."""

    block: str
    case: str
    backend: str
    data: Literal["host", "gpu"]
    median_s: float
    p99_s: float
    rate: float
    unit: str
    details: dict[str, float] = field(default_factory=dict)


def measure(call: Callable[[], object], seconds: float, on_gpu: bool = False) -> Timing:
    """Time ``call`` by the wall clock, after warming up. ``on_gpu`` waits for the stream too."""
    wait = cp.cuda.get_current_stream().synchronize if on_gpu else None

    def run(duration: float, least: int) -> list[float]:
        times: list[float] = []
        end = time.perf_counter() + duration
        while (start := time.perf_counter()) < end or len(times) < least:
            call()
            if wait:
                wait()
            times.append(time.perf_counter() - start)
        return times

    run(seconds / 5, 2)
    median, p99 = np.percentile(run(seconds, _MIN_CALLS), [50, 99])
    return Timing(float(median), float(p99))


def row(
    block: str,
    case: str,
    setup: Setup,
    call: Callable[[], object],
    work: float,
    unit: str,
    on_gpu: bool = False,
    **details: float,
) -> Row:
    """Measure a call that does ``work``, counted in what ``unit`` has for each second."""
    timing = measure(call, setup.seconds, on_gpu)
    data: Literal["host", "gpu"] = "gpu" if on_gpu else "host"
    rate = work / timing.median_s
    return Row(block, case, setup.backend, data, timing.median_s, timing.p99_s, rate, unit, details)


def require(correct: object, case: str) -> None:
    """Refuse to time a wrong answer."""
    if not correct:
        raise RuntimeError(f"benchmark {case!r} gave a wrong result")
