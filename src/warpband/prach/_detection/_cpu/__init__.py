"""The CPU back end: one compiled kernel serves every shape, and threads share a batch."""

import functools
from typing import Any

import numpy as np

from warpband._runtime.arrays import HostArray, read_only
from warpband._runtime.host import aligned_zeros, converts_halves
from warpband._runtime.threads import split
from warpband.prach._detection import _plan as p
from warpband.prach._detection._cpu import search, state
from warpband.prach._detection._cpu.paths import detect_each
from warpband.prach._detection._cpu.removal import leakage_table
from warpband.prach._detection._engine import HostEngine
from warpband.prach._waveform import complex_from_pairs

_POINTS_FOR_A_THREAD = 1 << 17  # Transform points that are worth waking a thread for.


class CpuEngine(HostEngine):
    def __init__(self, threads: int) -> None:
        super().__init__()
        self._threads = threads
        self._memory: dict[tuple[p.Shape, int], tuple[HostArray, ...]] = {}
        self._own: tuple[Any, ...] = ()

    def select(self, plan: p.Plan) -> None:
        super().select(plan)
        self._own = self._arguments(plan, 0)

    def fill(self, plan: p.Plan, occasions: HostArray, kind: int, table: HostArray) -> None:
        if not converts_halves() and occasions.dtype == np.float16:
            occasions, kind = complex_from_pairs(occasions), 0
        # Always read-only, so that read-only input does not compile a second kernel.
        data = read_only(occasions.ravel().view(np.uint8))
        if len(table) == 1 and plan is self.plan:
            detect_each(data, kind, table, *self._own)
            return
        shape = plan.shape
        size = len(data) // max(len(table), 1)

        def work(worker: int, start: int, stop: int) -> None:
            part = data[start * size : stop * size]
            detect_each(part, kind, table[start:stop], *self._arguments(plan, worker))

        points = len(plan.roots) * shape.images * shape.ports * shape.transform_size
        split(work, len(table), self._threads, -(-_POINTS_FOR_A_THREAD // points))

    def _arguments(self, plan: p.Plan, worker: int) -> tuple[Any, ...]:
        if (plan.shape, worker) not in self._memory:
            self._memory[plan.shape, worker] = _worker_memory(plan.shape)
        return *self._memory[plan.shape, worker], *_tables(plan)


def _padded(shape: p.Shape) -> int:
    return -(-shape.length // (2 * state.LANES)) * 2 * state.LANES


def _worker_memory(shape: p.Shape) -> tuple[HostArray, ...]:
    record = np.zeros(1, state.STATE)
    for name in (*state.SHAPE_FIELDS, "image_ratio"):
        record[name] = getattr(shape, name)
    record["span"] = p.REFINE_SPAN * shape.length / shape.transform_size
    record["basis"] = basis = state.ROWS + shape.max_rows
    slots = aligned_zeros((basis + shape.max_basis, 2, _padded(shape)), np.float32)
    slots[state.AXIS, 1, : shape.length] = (np.arange(shape.length) + 0.5) / shape.length - 0.5
    work = aligned_zeros(search.WORK_SIZE, np.float32)
    return record, np.zeros(p.MAX_PATHS, state.PATH), slots, work


@functools.lru_cache(maxsize=64)
def _tables(plan: p.Plan) -> tuple[Any, ...]:
    padded = _padded(plan.shape)
    roots, leakage = search.planar(plan.roots, padded), leakage_table(plan.shape, padded)
    return plan.cell, roots, leakage, *search.tables(plan, padded)
