"""One pool of threads for the CPU kernels, which run with the GIL released."""

import functools
import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from warpband._runtime import checks

MAX_THREADS = 1024


def thread_count(threads: int | None = None) -> int:
    """``threads``, else ``WARPBAND_THREADS``, else the cores that this process may use."""
    if threads is not None:
        return checks.integer("threads", threads, 1, MAX_THREADS)
    if text := os.environ.get("WARPBAND_THREADS", "").strip():
        return checks.integer(
            "WARPBAND_THREADS", int(text) if text.isdecimal() else text, 1, MAX_THREADS
        )
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), MAX_THREADS)
    return min(os.cpu_count() or 1, MAX_THREADS)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="warpband")


if hasattr(os, "register_at_fork"):  # A child inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def split(
    work: Callable[[int, int, int], object], count: int, threads: int, grain: int = 1
) -> None:
    """Call ``work(worker, start, stop)`` on ranges that together cover ``range(count)``.

    Ranges start at multiples of ``grain``, which should be enough work to repay waking a thread
    (about 100 us). Calls with one ``worker`` number, which is below ``threads``, never overlap, so
    it can index scratch memory. Workers draw ranges as they finish, which evens out uneven items.
    """
    grains = -(-count // grain)
    workers = min(threads, grains)
    if workers <= 1:
        if count:
            work(0, 0, count)
        return
    step = grain * -(-grains // (4 * workers))
    starts = itertools.count(0, step)

    def drain(worker: int) -> None:
        while (start := next(starts)) < count:
            work(worker, start, min(start + step, count))

    others = [_pool().submit(drain, worker) for worker in range(1, workers)]
    try:
        drain(0)
    finally:
        wait(others)
    for other in others:
        other.result()
