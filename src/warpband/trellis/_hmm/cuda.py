"""Hidden Markov models on CUDA."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from warpband._runtime.arrays import Array, HostArray, on_gpu
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.gpu import Gpu, Kernel
from warpband._runtime.cuda.program import Program
from warpband._runtime.cuda.structs import POINTER, Struct
from warpband._runtime.integers import ceil_div, round_up
from warpband.trellis._decoding.cuda import SCRATCH_BYTES, WARP
from warpband.trellis._hmm.plan import GUARD, Logs, Tables
from warpband.trellis._hmm.sequences import Sequences
from warpband.trellis._hmm.two_passes import TwoPasses

_TABLES = "start", "transition", "transposed", "emission", "offsets"
_MODEL = Struct(**dict.fromkeys(_TABLES, POINTER))
_CUTS = "continues", "predicted", "ratios"
_SEQUENCES = Struct(
    **dict.fromkeys(["rows", "begins", "lengths", *_CUTS], POINTER),
    count=np.int32,
    longest=np.int32,
)
_TIME_SLICE = Struct(first=np.int64, stop=np.int64, carried=POINTER)
# Some tens of milliseconds on an H200, and within a display's watchdog where float64 is slow.
_PRODUCTS_IN_A_LAUNCH = 1 << 33
_BLOCKS_AT_ONCE = 128  # Fewer are no quicker, since each has a multiprocessor to itself.
_PRODUCTS_IN_AN_EXPONENTIAL = 16
_MOST_STATES_TO_CUT = 32  # Cutting takes as many more sweeps as there are states.
_LEAST_STEPS_TO_CUT = 4096
_BUSY_BLOCKS = 32  # For each multiprocessor


class Engine(TwoPasses):
    def __init__(self, plan: Logs, gpu: Gpu) -> None:
        states = len(plan.start)
        # Few sizes, so that few variants are ever compiled.
        super().__init__(states, round_up(states, 8 if states <= 32 else 32), cp)
        self._gpu = gpu

    def warmup(self, batch: Sequences, logs: Logs) -> None:
        super().warmup(batch, logs)
        for linear in (True, False) if self.padded <= _MOST_STATES_TO_CUT else ():
            for name in "transfer", "join":
                self._kernel(name, linear)

    def smooth(
        self, batch: Sequences, model: Tables, scores: Array, posteriors: Array, count_rows: int
    ) -> HostArray:
        if not self._gains_by_cutting(batch):
            return self._sweep(batch, {}, model, cp.isnan(scores), scores, posteriors, count_rows)
        pieces, owners, cuts = self._cut(batch, model)
        parts = cp.zeros(len(owners))
        wanted = cp.ones(len(owners), bool)
        counts = self._sweep(pieces, cuts, model, wanted, parts, posteriors, count_rows)
        totals = np.bincount(owners, parts.get(), len(scores))
        if np.isnan(totals).any():  # Its other pieces have been counted, so all start again.
            return np.zeros_like(counts)
        scores[...] = cp.asarray(totals)
        return counts

    def search(self, batch: Sequences, model: Tables, scores: Array, paths: Array) -> None:
        kernel = self._kernel("search", False)
        blocks = self._blocks(kernel, len(scores), batch.longest * self.padded)
        scratch = cp.empty(blocks * batch.longest * self.padded, np.uint8)
        inputs = _inputs(batch, {}, model)
        for time_slice in self._time_slices(batch, blocks, 2, self._products(linear=True)):
            kernel(blocks, self.padded, *inputs, time_slice, scores, paths, scratch)

    def _placed(self, model: Tables) -> Tables:
        """The tables that are on the host go to the GPU in one transfer."""
        tables = {name: getattr(model, name) for name in _TABLES}
        tables = {name: each.ravel() for name, each in tables.items() if not on_gpu(each)}
        joined, start = cp.asarray(np.concatenate(list(tables.values()))), 0
        for name, table in tables.items():
            tables[name] = joined[start : start + len(table)]
            start += len(table)
        return model._replace(**tables)

    def _sweep(
        self,
        batch: Sequences,
        cuts: dict[str, Array],
        model: Tables,
        wanted: Array,
        scores: Array,
        posteriors: Array,
        count_rows: int,
    ) -> HostArray:
        kernel = self._kernel("smooth", model.linear)
        kept = batch.longest * (self.padded + 1) if count_rows or posteriors is not None else 0
        blocks = self._blocks(kernel, len(scores), 8 * (kept + count_rows * self.padded))
        counts = cp.zeros((blocks, count_rows, self.padded))
        results = scores, posteriors, self.states, counts, count_rows
        scratch = cp.empty(blocks * kept) if kept else None
        inputs = _inputs(batch, cuts, model)
        passes = 2 if kept else 1
        for time_slice in self._time_slices(batch, blocks, passes, self._products(model.linear)):
            kernel(blocks, self.padded, *inputs, time_slice, wanted, *results, scratch)
        return np.asarray(counts.sum(axis=0).get()) if count_rows else np.zeros(self.padded)

    def _gains_by_cutting(self, batch: Sequences) -> bool:
        if self.padded > _MOST_STATES_TO_CUT or batch.longest < _LEAST_STEPS_TO_CUT:
            return False
        sweeps = (self.states + 2) * int(batch.lengths.sum()) / batch.longest
        return sweeps < _BUSY_BLOCKS * self._gpu.multiprocessors

    def _cut(
        self, batch: Sequences, model: Tables
    ) -> tuple[Sequences, HostArray, dict[str, Array]]:
        """The pieces, the sequence of each, and what `Sequences` of ``hmm.cu`` has for pieces."""
        size = 2 * math.isqrt(batch.longest)  # Joining two pieces takes as long as a few steps.
        counts = np.ceil(batch.lengths / size).astype(int)
        firsts = np.concatenate([[0], counts.cumsum()]).astype(np.int32)
        owners = np.repeat(np.arange(len(counts)), counts)
        offsets = ((np.arange(len(owners)) - firsts[owners]) * size).astype(np.int32)
        lengths = np.minimum(batch.lengths[owners] - offsets, size)
        pieces = replace(batch, begins=batch.begins[owners] + offsets, lengths=lengths)
        cuts = {name: cp.empty((len(owners), self.padded)) for name in ("predicted", "ratios")}
        cuts["continues"] = cp.asarray(np.append(offsets > 0, False))
        inputs = _inputs(pieces, cuts, model)
        matrices = cp.empty((len(owners), self.padded, self.padded))
        transfer = self._kernel("transfer", model.linear)
        stride = ceil_div(_PRODUCTS_IN_A_LAUNCH, size * self.padded * self._products(model.linear))
        for first in range(0, len(owners), stride):
            blocks = min(stride, len(owners) - first) * self.padded
            transfer(blocks, self.padded, *inputs, first, matrices)
        join = self._kernel("join", model.linear)
        join(len(counts), self.padded, *inputs, cp.asarray(firsts), matrices)
        return pieces, owners, cuts

    def _time_slices(
        self, batch: Sequences, blocks: int, passes: int, products: int
    ) -> Iterator[HostArray]:
        """A `TimeSlice` of ``hmm.cu`` for each launch."""
        by_block = np.bincount(np.arange(len(batch.lengths)) % blocks, batch.lengths)
        steps = ceil_div(_PRODUCTS_IN_A_LAUNCH, max(blocks, _BLOCKS_AT_ONCE) * products)
        carried = cp.empty((blocks, self.padded))
        for first in range(0, passes * int(by_block.max()), steps):
            yield _TIME_SLICE(first=first, stop=first + steps, carried=carried)

    def _products(self, linear: bool) -> int:
        """What a block's step costs. A part of a warp takes about half as long as a whole one."""
        terms = max(self.padded, WARP // 2) * max(self.padded, WARP)
        return terms if linear else terms * _PRODUCTS_IN_AN_EXPONENTIAL

    def _kernel(self, name: str, linear: bool) -> Kernel:
        return self._gpu.kernel(_program(self.padded, linear), name)

    def _blocks(self, kernel: Kernel, count: int, scratch_bytes: int) -> int:
        resident = kernel.resident_blocks(self.padded) * self._gpu.multiprocessors
        return max(min(count, resident, SCRATCH_BYTES // max(scratch_bytes, 1)), 1)


def _inputs(batch: Sequences, cuts: dict[str, Array], model: Tables) -> tuple[HostArray, ...]:
    arrays = dict.fromkeys(_CUTS) | cuts | batch.on_gpu
    sequences = _SEQUENCES(**arrays, count=len(batch.lengths), longest=batch.longest)
    return sequences, _MODEL(**{name: getattr(model, name) for name in _TABLES})


def _program(padded: int, linear: bool) -> Program:
    return Program.beside(__file__, "hmm.cu", SIZE=padded, LINEAR=linear, GUARD=GUARD)


def programs() -> Iterator[Program]:
    yield from (_program(16, True), _program(16, False), _program(256, True))
