"""Launches of the general kernel, which runs any schedule."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.gpu import Gpu
from warpband._runtime.cuda.memory import Scratch, address, by_value
from warpband._runtime.cuda.program import Program
from warpband.turbo._decoding._cuda import tables
from warpband.turbo._decoding._plan import ALGORITHMS, LLR_TYPES, Output, Plan
from warpband.turbo._schedule import Schedule

_THREADS = 256
_THREADS_IN_A_DIRECTION = 32
_WORKSPACE_BYTES = 1 << 29  # The kernel indexes it with 32 bits.
_GRAPHS_KEPT = 16
_RESERVED_SHARED = 1024  # The driver's, in each resident block.
_POINTERS = ("values", "metrics", "edges", "finals", "gains", "status", "cuts", "order")
_WHOLE = ("blocks", "subblocks", "length", "steps", "training_steps", "remember")
_WORK = np.dtype(
    [
        *((n, "u8") for n in _POINTERS),
        *((n, "i4") for n in _WHOLE),
        ("factor", "f4"),
        ("scale", "f4"),
    ]
)


def _lanes(schedule: Schedule) -> tuple[int, int]:
    return 8 if schedule.state_parallel else 1, schedule.radix if schedule.branch_parallel else 1


def _program(plan: Plan, shared_metrics: bool) -> Program:
    schedule = plan.schedule
    return tables.program(
        "general.cu",
        plan,
        THREADS=_THREADS,
        STATE_LANES=_lanes(schedule)[0],
        BRANCH_LANES=_lanes(schedule)[1],
        DIRECTIONS=1 + schedule.forward_backward,
        RADIX=schedule.radix,
        SHARED_METRICS=shared_metrics,
        SHARED_PERCENT=schedule.shared_percent,  # An attribute of the kernel: each needs its own.
    )


def programs() -> Iterator[Program]:
    every = Schedule(state_parallel=True, forward_backward=True, branch_parallel=True, radix=4)
    yield _program(Plan(6144, 6, None, "max-log", Schedule()), False)
    yield _program(Plan(6144, 6, None, "log-map", every), True)


class General:
    """One plan's tables. A batch goes through the workspace in pieces."""

    def __init__(self, gpu: Gpu, plan: Plan, workspace: Scratch) -> None:
        self._gpu, self._plan, self._workspace = gpu, plan, workspace
        schedule = plan.schedule
        borders, self._training_steps = tables.cuts(plan, schedule.radix // 2)
        self._steps = len(borders) - 1
        self._groups = _THREADS_IN_A_DIRECTION // int(np.prod(_lanes(schedule)))
        self._threads = _THREADS_IN_A_DIRECTION * (1 + schedule.forward_backward)
        needed = 32 * self._steps * self._groups
        fits = needed + _RESERVED_SHARED <= gpu.shared_limit * (schedule.shared_percent or 0) // 100
        self._shared = needed if fits else 0
        program = _program(plan, fits)
        self._load, self._half, self._decide = (
            gpu.kernel(program, name) for name in ("load", "half_iteration", "decide")
        )
        if schedule.shared_percent is not None:
            self._half.function.preferred_shared_memory_carveout = schedule.shared_percent
        self._cuts = cp.asarray(borders, np.int32)
        self._order = cp.asarray(
            np.stack(tables.sources(plan)[::-1], -1).astype(np.int32, order="C")
        )
        self._weights = tables.crc_weights(plan)
        # The words of each part of the workspace, for one code block.
        metrics = 0 if fits else 8 * self._steps * plan.subblocks
        self._words = np.array([6 * plan.size, metrics, 64 * plan.subblocks, 16, 1, 1])
        self._graphs: dict[bytes, Any] = {}

    def launch(self, llr: Array, scale: float, out: Output, resume: bool) -> None:
        step = _WORKSPACE_BYTES // (4 * int(self._words.sum()))
        for start in range(0, len(llr), step):
            part = slice(start, start + step)
            self._launch_piece(llr[part], scale, out.part(part), resume)

    def _launch_piece(self, llr: Array, scale: float, out: Output, resume: bool) -> None:
        count, iterations = len(llr), self._plan.iterations
        work, earlier = self._work(count, scale), out.status if resume else None
        self._load(count, _THREADS, work, llr, LLR_TYPES.index(llr.dtype), earlier)
        if self._plan.stop:
            for iteration in range(1, iterations + 1):
                self._iterate(work, count, iteration, iteration)
                self._decide(count, _THREADS, work, self._weights, iteration, *out)
            return
        key = work.tobytes()
        if key not in self._graphs:  # As a graph, short kernels follow without a gap.
            if len(self._graphs) == _GRAPHS_KEPT:
                self._graphs.clear()
            self._graphs[key] = self._gpu.capture(lambda: self._iterate(work, count, 1, iterations))
        self._graphs[key].launch(cp.cuda.get_current_stream())
        self._decide(count, _THREADS, work, None, iterations, *out)

    def _iterate(self, work: HostArray, count: int, first: int, last: int) -> None:
        blocks = -(-count * self._plan.subblocks // self._groups)
        for iteration in range(first, last + 1):
            for decoder in range(2):
                self._half(blocks, self._threads, work, decoder, iteration, shared=self._shared)

    def _work(self, count: int, scale: float) -> HostArray:
        plan, sizes = self._plan, count * self._words
        memory = self._workspace.view((int(sizes.sum()),), np.float32)
        parts = (memory.data.ptr + 4 * (sizes.cumsum() - sizes)).tolist()
        record = (
            *(*parts, address(self._cuts), address(self._order)),
            *(count, plan.subblocks, plan.length, self._steps, self._training_steps),
            *(plan.schedule.next_iteration_init, ALGORITHMS[plan.algorithm], scale),
        )
        return by_value(np.array([record], _WORK))
