"""One pool of threads for the CPU kernels, which run with the GIL released, and objects' locks."""

import functools
import itertools
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from warpband._runtime import checks
from warpband._runtime.integers import ceil_div

MAX_THREADS = 1024

_locks: weakref.WeakSet[Any] = weakref.WeakSet()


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


def new_lock() -> "threading.RLock":
    """A lock for the calls on one object. A forked child finds it free."""
    _locks.add(lock := threading.RLock())
    return lock


def at_fork(**hooks: Callable[[], object]) -> None:
    """``os.register_at_fork``, where the system has it."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def _forget_other_threads() -> None:
    _pool.cache_clear()
    for lock in _locks:
        lock._at_fork_reinit()  # As the standard library's logging does.


at_fork(after_in_child=_forget_other_threads)


def split(
    work: Callable[[int, int, int], object], count: int, threads: int, grain: int = 1
) -> None:
    """Call ``work(worker, start, stop)`` on ranges that together cover ``range(count)``.

    Ranges start at multiples of ``grain``, which should be enough work to repay waking a thread
    (about 100 us). Calls with one ``worker`` number, which is below ``threads``, never overlap, so
    it can index scratch memory. Workers draw ever shorter ranges as they finish, so they end
    together even if items or cores differ in speed.
    """
    workers = min(threads, ceil_div(count, grain))
    if workers <= 1:
        if count:
            work(0, 0, count)
        return
    edges = shrinking_ranges(count, workers, grain)
    next_range = itertools.count()

    def drain(worker: int) -> None:
        while (i := next(next_range)) < len(edges) - 1:
            work(worker, edges[i], edges[i + 1])

    on_threads(drain, workers)


def shrinking_ranges(count: int, workers: int, grain: int) -> list[int]:
    """The edges of the ranges that `split` hands out."""
    grains = ceil_div(count, grain)
    edges = [0]
    least = ceil_div(grains, 32 * workers) if workers > 1 else grains
    while edges[-1] < grains:
        edges.append(edges[-1] + max((grains - edges[-1]) // (2 * workers), least))
    return [min(grain * edge, count) for edge in edges]


def on_threads(drain: Callable[[int], object], workers: int) -> None:
    """Call ``drain(worker)`` for each worker at once, the first on this thread."""
    others = [_pool().submit(drain, worker) for worker in range(1, workers)]
    try:
        drain(0)
    finally:
        wait(others)
    for other in others:
        other.result()
