"""Hidden Markov models on CUDA."""

from collections.abc import Iterator

import numpy as np

from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.gpu import Kernel
from warpband._runtime.cuda.program import Program
from warpband.trellis._decoder import Site
from warpband.trellis._hmm._engine import TwoPasses
from warpband.trellis._hmm._sequences import Sequences
from warpband.trellis._hmm._tables import GUARD, Tables
from warpband.trellis._launch import SCRATCH_BYTES


def warmup(states: int, site: Site) -> None:
    for linear, name in (True, "smooth"), (False, "smooth"), (False, "search"):
        site.gpu.kernel(_program(_padded(states), linear), name)


class Engine(TwoPasses):
    def __init__(self, batch: Sequences, states: int, site: Site) -> None:
        super().__init__(batch, states, _padded(states), cp)
        self._gpu = site.gpu
        self._batch = *self.sequences, self.count, self.longest

    def smooth(
        self, linear: bool, model: Tables, scores: Array, posteriors: Array | None, count_rows: int
    ) -> HostArray:
        kernel = self._gpu.kernel(_program(self.padded, linear), "smooth")
        kept = self.longest * (self.padded + 1) if count_rows or posteriors is not None else 0
        blocks = self._blocks(kernel, 8 * (kept + count_rows * self.padded))
        counts = cp.zeros((blocks, count_rows, self.padded))
        results = scores, posteriors, self.states, counts, count_rows
        scratch = cp.empty(blocks * kept) if kept else None
        kernel(blocks, self.padded, *self._batch, *model, *results, scratch)
        return np.asarray(counts.sum(axis=0).get()) if count_rows else np.zeros(self.padded)

    def search(self, model: Tables, scores: Array, paths: Array) -> None:
        kernel = self._gpu.kernel(_program(self.padded, False), "search")
        blocks = self._blocks(kernel, self.longest * self.padded)
        scratch = cp.empty(blocks * self.longest * self.padded, np.uint8)
        kernel(blocks, self.padded, *self._batch, *model, scores, paths, scratch)

    def _blocks(self, kernel: Kernel, scratch_bytes: int) -> int:
        resident = kernel.resident_blocks(self.padded) * self._gpu.multiprocessors
        return max(min(self.count, int(resident), SCRATCH_BYTES // max(scratch_bytes, 1)), 1)


def _padded(states: int) -> int:
    """Few sizes, so that few variants are ever compiled."""
    multiple = 8 if states <= 32 else 32
    return -(-states // multiple) * multiple


def _program(padded: int, linear: bool) -> Program:
    return Program.beside(__file__, "hmm.cu", SIZE=padded, LINEAR=linear, GUARD=GUARD)


def programs() -> Iterator[Program]:
    yield from (_program(16, True), _program(16, False), _program(256, True))
