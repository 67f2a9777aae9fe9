"""One compiled kernel serves every shape, and threads share a batch."""

from typing import Any

import numpy as np

from warpband._runtime.arrays import Array, HostArray, read_only
from warpband._runtime.cpu.host import aligned_zeros, converts_halves
from warpband._runtime.cpu.jit import entry_point
from warpband._runtime.cpu.threads import split
from warpband._runtime.integers import ceil_div
from warpband.prach._detection import plan as p
from warpband.prach._detection.base import HostEngine
from warpband.prach._detection.cpu import blanking, state, transform
from warpband.prach._detection.cpu.paths import detect_each
from warpband.prach._detection.cpu.tables import padded, tables_for
from warpband.prach._results import Result
from warpband.prach._waveform import complex_from_pairs

_BYTE = np.dtype(np.uint8)
_POINTS_FOR_A_THREAD = 1 << 17  # Transform points that are worth waking a thread for.


class Engine(HostEngine):
    def __init__(self, plan: p.Plan, threads: int) -> None:
        self._threads = threads
        self._memory: dict[tuple[p.Shape, int], tuple[HostArray, ...]] = {}
        self._unreadable_kind = -1 if converts_halves() else p.FLOAT16
        super().__init__(plan)

    def select(self, plan: p.Plan) -> None:
        super().select(plan)
        self._own = self._result.record, *self._arguments(plan, 0)

    def detect(self, occasion: Array, kind: int) -> Result:
        if type(occasion) is not np.ndarray or kind == self._unreadable_kind:
            return super().detect(occasion, kind)
        _detect_each(occasion.ravel().view(_BYTE), kind, *self._own)
        return self._result.read()

    def fill(self, plan: p.Plan, occasions: HostArray, kind: int, results: HostArray) -> None:
        if kind == self._unreadable_kind:
            occasions = complex_from_pairs(occasions)
            kind = p.COMPLEX64
        data = occasions.ravel().view(_BYTE)
        size = len(data) // max(len(results), 1)

        def work(worker: int, start: int, stop: int) -> None:
            part = data[start * size : stop * size]
            _detect_each(part, kind, results[start:stop], *self._arguments(plan, worker))

        points = len(plan.roots) * plan.shape.images * plan.shape.ports * plan.shape.transform_size
        split(work, len(results), self._threads, ceil_div(_POINTS_FOR_A_THREAD, points))

    def _arguments(self, plan: p.Plan, worker: int) -> tuple[Any, ...]:
        if (plan.shape, worker) not in self._memory:
            self._memory[plan.shape, worker] = _worker_memory(plan.shape)
        return *self._memory[plan.shape, worker], tables_for(plan)


def _detect_each(*arguments: Any) -> None:
    """Compile the kernel, and put it in this function's place.

    Every call has the same types, and Numba takes longer to check them than a small cell's
    occasion takes. The kernel only reads the data, whether or not that is writable.
    """
    global _detect_each
    _detect_each = entry_point(detect_each, read_only(arguments[0]), *arguments[1:])
    _detect_each(*arguments)


def _worker_memory(shape: p.Shape) -> tuple[HostArray, ...]:
    record = np.zeros(1, state.STATE)
    for name in (*state.SHAPE_FIELDS, "image_ratio"):
        record[name] = getattr(shape, name)
    record["span"] = p.REFINE_SPAN * shape.length / shape.transform_size
    # One slot more, since the search for tones reads one subcarrier past a row.
    slots = aligned_zeros((state.ROWS + shape.max_rows + 1, 2, padded(shape)), np.float32)
    slots[state.AXIS, 1, : shape.length] = (np.arange(shape.length) + 0.5) / shape.length - 0.5
    # The padding keeps the slots apart in the cache.
    lags = aligned_zeros(
        (blanking.LAGS + shape.max_rows, 2, shape.blanking_size + state.WIDE), "f4"
    )
    work = aligned_zeros(transform.WORK_SIZE, np.int32)
    paths = np.zeros(p.MAX_PATHS + 1, state.PATH)  # One is spare.
    return record, paths, slots, lags, work
