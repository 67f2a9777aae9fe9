"""Benchmarks through the public interface. Each checks its result before it is timed."""

import importlib
from collections.abc import Iterable, Iterator

from warpband._runtime import checks
from warpband._runtime.backend import place
from warpband.bench._measure import Row, Setup

__all__ = ["BLOCKS", "Row", "run"]

BLOCKS = ("prach", "turbo", "trellis", "dpd")


def run(
    *,
    blocks: Iterable[str] = BLOCKS,
    seconds: float = 0.3,
    backend: str | None = None,
    threads: int | None = None,
) -> Iterator[Row]:
    """Yield each case of ``blocks`` as it is measured, for about ``seconds`` each."""
    names = [checks.choice("block", block, BLOCKS) for block in blocks]
    where = place(backend, threads)
    setup = Setup(where.backend, where.threads, checks.number("seconds", seconds, 0, 3600))
    for name in names:
        yield from importlib.import_module(f"warpband.bench._{name}").rows(setup)
