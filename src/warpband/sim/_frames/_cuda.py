"""Frames on the GPU. Only ``tally`` waits for it. A batch has fewer than 2^30 values."""

import contextlib
from collections.abc import Iterator

import numpy as np

from warpband._runtime.arrays import Array
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.gpu import Gpu
from warpband._runtime.cuda.memory import Scratch
from warpband._runtime.cuda.program import Program
from warpband.sim._counts import Tally
from warpband.sim._frames._plan import NOISE, PLACE, REGISTER, WINDOW, Channel, Plan, Source

_RUN, _THREADS = 16, 128
_PROGRAM = Program.beside(
    __file__, "frames.cu", WINDOW=WINDOW, PLACE=PLACE, REGISTER=REGISTER, NOISE=NOISE, RUN=_RUN
)


def programs() -> Iterator[Program]:
    yield _PROGRAM


class Cuda(Source):
    def __init__(self, plan: Plan, gpu: Gpu) -> None:
        self._plan, self._gpu = plan, gpu
        self._register_memory, self._received_memory = Scratch(), Scratch()
        with gpu.active():
            self._sent = cp.asarray(plan.sent.ravel())
            self._interleaved = cp.asarray(plan.interleaved) if len(plan.interleaved) else None

    def active(self) -> contextlib.AbstractContextManager[object]:
        return self._gpu.active()

    def send(self, key: int, first: int, count: int, channel: Channel) -> Array:
        plan, frames = self._plan, (np.uint64(key), np.int64(first), count)
        self._registers = self._register_memory.view((count, plan.words), np.uint32)
        received = self._received_memory.view((count, *plan.sent.shape), np.int16)
        layout = plan.size, plan.words, plan.circular, self._interleaved
        self._launch("draw", 32 * count, *frames, *layout, self._registers)
        tables = plan.words, self._registers, plan.sent.size, self._sent
        self._launch(
            "transmit", _threads(count, plan.sent.size), *frames, *tables, *channel, received
        )
        return received

    def count(self, decoded: Array, errors: Array) -> None:
        plan, count = self._plan, len(decoded)
        sent = plan.words, self._registers, plan.size, plan.message
        bits = cp.ascontiguousarray(decoded)
        self._launch("compare", _threads(count, plan.size), count, *sent, bits, errors)

    def tally(self, errors: Array) -> Tally:
        """With a kernel of its own, as CuPy's sums would take seconds to compile."""
        sums = cp.zeros(3, np.uint64)
        self._launch("add_up", -(-len(errors) // _RUN), len(errors), errors, sums)
        return Tally(len(errors), *sums.get().tolist())

    def _launch(self, name: str, threads: int, *args: object) -> None:
        self._gpu.kernel(_PROGRAM, name)(-(-threads // _THREADS), _THREADS, *args)


def _threads(count: int, length: int) -> int:
    return -(-count // _RUN) * -(-length // 4)
