"""Launches of the tuned kernel."""

import functools
from collections.abc import Iterator

import numpy as np

from warpband._runtime.arrays import Array
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.gpu import Gpu, Kernel
from warpband._runtime.cuda.memory import Scratch
from warpband._runtime.cuda.program import Program
from warpband.turbo._decoding._cuda import tables
from warpband.turbo._decoding._plan import ALGORITHMS, LLR_TYPES, Output, Plan
from warpband.turbo._schedule import Schedule

MAX_LENGTH = 128  # Longer subblocks would leave most of a multiprocessor idle.
_THREADS = 128
_STAGES = 6400  # In a launch's block: two such fit in a Hopper multiprocessor's shared memory.
_WHOLE = ("subblocks", "length", "pitch", "segments", "training_segments", "remember", "iterations")
_LAYOUT = np.dtype(
    [
        ("lengths", "u8"),
        *((name, "i4") for name in _WHOLE),
        *(("reciprocal", "u4"), ("factor", "f4"), ("scale", "f4")),
    ]
)


def _program(plan: Plan, soft: bool, shared_parity: bool) -> Program:
    return tables.program(
        "tuned.cu",
        plan,
        RAGGED=set(tables.runs(tables.cuts(plan, 8)[0])) != {8},
        STOP=plan.stop is not None,
        SOFT=soft,
        SHARED_PARITY=shared_parity,
        MAX_THREADS=256 if plan.subblocks <= 256 else 512,
    )


def programs() -> Iterator[Program]:
    usual = Schedule(subblocks=128, training=16)
    yield _program(Plan(6144, 6, None, "scaled-max-log", usual), False, True)
    yield _program(Plan(5760, 6, "crc24b", "log-map", usual), True, False)


class Tuned:
    """One plan's tables. The workspace holds each resident block's checkpoints."""

    def __init__(self, gpu: Gpu, plan: Plan, workspace: Scratch) -> None:
        self._gpu, self._plan, self._workspace = gpu, plan, workspace
        borders, training_segments = tables.cuts(plan, 8)
        runs, pitch = tables.runs(borders), plan.length | 1
        self._packed = 1 if plan.exact else 2
        self._teams = max(min(_THREADS // plan.subblocks, _STAGES // (plan.subblocks * pitch)), 1)
        self._threads = self._teams * plan.subblocks
        array, syndromes = 4 * self._threads * pitch, 4 * self._teams * self._packed
        self._shared_parity = 4 * array + syndromes <= gpu.shared_limit
        self._shared = (4 if self._shared_parity else 2) * array + syndromes
        saved = 2 * (len(runs) + 3) * self._threads * 32
        self._bytes = saved + (0 if self._shared_parity else -(-array // 64) * 128)
        self._layout = np.array(
            [
                (
                    sum(run - 1 << 3 * i for i, run in enumerate(runs)),
                    *(plan.subblocks, plan.length, pitch, len(runs), training_segments),
                    *(plan.schedule.next_iteration_init, plan.iterations),
                    *(-(-(2**32) // plan.length), ALGORITHMS[plan.algorithm], 1),
                )
            ],
            _LAYOUT,
        )
        subblock, stage = tables.sources(plan)
        stages = np.minimum(np.add.outer(borders[:-1], range(8)), plan.length - 1)
        offsets = 4 * (subblock * pitch + stage)[stages].swapaxes(1, 2)
        self._order = cp.asarray(offsets.astype(np.uint16, order="C"))
        self._weights = tables.crc_weights(plan)
        self._kernel = functools.cache(self._compile)

    def launch(self, llr: Array, scale: float, out: Output, resume: bool) -> None:
        kernel, resident = self._kernel(out.llr is not None)
        blocks = min(-(-len(llr) // (self._teams * self._packed)), resident)
        workspace = self._workspace.view((resident, self._bytes), np.uint8)
        self._layout["scale"] = scale
        source = llr, LLR_TYPES.index(llr.dtype), len(llr)
        constants = self._layout, self._order, self._weights, workspace, self._bytes
        kernel(blocks, self._threads, *source, *constants, resume, *out, shared=self._shared)

    def _compile(self, soft: bool) -> tuple[Kernel, int]:
        kernel = self._gpu.kernel(_program(self._plan, soft, self._shared_parity), "decode")
        resident = kernel.resident_blocks(self._threads, self._shared)
        return kernel, resident * self._gpu.multiprocessors
