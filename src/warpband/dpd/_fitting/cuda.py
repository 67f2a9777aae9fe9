"""A fit's passes over the samples on a GPU: one launch each, where CuPy takes one for a term."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from warpband._runtime import iq
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.gpu import Gpu
from warpband._runtime.cuda.program import Program
from warpband._runtime.cuda.structs import Struct
from warpband._runtime.integers import ceil_div
from warpband.dpd import _terms
from warpband.dpd._basis import MAX_FACTORS, Basis, branch_sources
from warpband.dpd._fitting import cpu
from warpband.dpd._fitting.cpu import BlockSums

_THREADS = 256
_WARP = 32
_COLUMNS_AT_ONCE = 16
_MOST_SHARED_COLUMNS = 32
_BLOCKS_TO_FILL = 512
# With fewer matrices or blocks than these, NumPy is done before CuPy has launched its kernels.
_LEAST_BATCH = 64
_LEAST_BLOCKS = 1 << 15
_PROGRAM = Program.beside(
    __file__,
    "columns.cu",
    THREADS=_THREADS,
    MOST_SHARED_COLUMNS=_MOST_SHARED_COLUMNS,
    COLUMNS_AT_ONCE=_COLUMNS_AT_ONCE,
    MAX_FACTORS=MAX_FACTORS,
)
_TERM = Struct(
    branch=np.int32,
    power=np.int32,
    envelope_place=np.int32,
    plain_factors=np.int32,
    factors=np.int32,
    places=(np.int32, 2 * MAX_FACTORS),
)


def _sums_program(reach: int) -> Program:
    return Program.beside(__file__, "sums.cu", REACH=reach)


def programs() -> Iterator[Program]:
    yield from (_PROGRAM, _sums_program(2))


class Engine(cpu.Engine):
    xp = cp
    piece_values = 1 << 24
    prefers_batches = True

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._table = functools.cache(lambda basis: cp.asarray(_table(basis)))

    def read(self, name: str, rows: Array) -> Array:
        if isinstance(rows, np.ndarray):
            return cp.asarray(iq.decode(rows))
        return iq.decode(self._gpu.contiguous(name, rows))

    def compile_reads(self) -> None:
        """CuPy compiles its own copies: from each format, and of a slice of a longer signal."""
        formats = (np.complex64, ()), (np.complex128, ()), (np.float16, (2,)), (np.int16, (2,))
        for (dtype, pairs), antennas in itertools.product(formats, (1, 2)):
            rows = cp.zeros((antennas, 4, *pairs), dtype)
            for part in rows, rows[:, :2], rows[:, ::2]:
                self.read("captured", part)

    def batched(self, grams: HostArray) -> Array:
        is_worth = len(grams) >= _LEAST_BATCH and grams.shape[1] <= _MOST_SHARED_COLUMNS
        return cp.asarray(grams) if is_worth else grams

    def values_in_gram(self, basis: Basis) -> int:
        return 4 if len(basis) < _MOST_SHARED_COLUMNS else super().values_in_gram(basis)

    def matrix(self, basis: Basis, branches: list[Array], target: Array) -> Array:
        inputs, terms = _stacked(branches), len(basis)
        antennas, rows = target.shape
        parts = cp.empty((antennas, 2 * (terms + 1), rows), np.float64)
        grid = ceil_div(rows, _THREADS), antennas, ceil_div(terms + 1, _COLUMNS_AT_ONCE)
        signals = inputs, inputs.shape[-1], cp.ascontiguousarray(target), rows
        kernel = self._gpu.kernel(_PROGRAM, "columns")
        kernel(grid, _THREADS, *signals, self._table(basis), terms, parts)
        return parts

    def gram(
        self, basis: Basis, branches: list[Array], target: Array, sound: Array | None
    ) -> Array:
        columns = len(basis) + 1
        if columns > _MOST_SHARED_COLUMNS:
            return self._gram_of_matrix(basis, branches, target, sound)
        inputs = _stacked(branches)
        antennas, rows = target.shape
        shares = min(ceil_div(_BLOCKS_TO_FILL, antennas), ceil_div(rows, _THREADS))
        sums = cp.empty((shares, antennas, columns, columns), np.complex128)
        mask = None if sound is None else cp.ascontiguousarray(cp.asarray(sound))
        signals = inputs, inputs.shape[-1], cp.ascontiguousarray(target), mask, rows
        kernel = self._gpu.kernel(_PROGRAM, "gram")
        kernel((shares, antennas), _THREADS, *signals, self._table(basis), len(basis), sums)
        return sums.sum(axis=0)

    def evaluate(self, basis: Basis, coefficients: HostArray, padded: Array) -> Array:
        antennas, length = padded.shape
        inputs = _stacked(_terms.branches_of(padded, branch_sources(basis, antennas)))
        weights = cp.asarray(np.ascontiguousarray(coefficients, complex))
        rows = length - basis.span_samples
        output = cp.empty((antennas, rows), np.complex128)
        grid = ceil_div(rows, _THREADS), antennas
        arguments = inputs, length, weights, rows, self._table(basis), len(basis), output
        self._gpu.kernel(_PROGRAM, "evaluate")(grid, _THREADS, *arguments)
        return output

    def block_sums(self, x: Array, y: Array, block: int) -> BlockSums:
        lags = y.shape[1] - x.shape[1] + 1
        shape = len(x), x.shape[1] // block
        totals = cp.empty((3 + lags, *shape))
        products = cp.empty((lags, *shape), np.complex128)
        grid = ceil_div(shape[1], _THREADS // _WARP), len(x)
        kernel = self._gpu.kernel(_sums_program(lags // 2), "block_sums")
        kernel(grid, _THREADS, _stacked([x]), _stacked([y]), shape[1], block, totals, products)
        return BlockSums(totals[0], totals[1], totals[2], totals[3:], products)

    def joined(self, parts: list[BlockSums]) -> BlockSums:
        sums = super().joined(parts)
        return sums if sums.x_peak.size >= _LEAST_BLOCKS else BlockSums(*(x.get() for x in sums))


def _stacked(branches: list[Array]) -> Array:
    return cp.stack(branches) if branches[1:] else cp.ascontiguousarray(branches[0])


@functools.lru_cache(maxsize=32)
def _table(basis: Basis) -> HostArray:
    """A ``Term`` of columns.cu for each term."""
    table = np.zeros(len(basis), _TERM.dtype)
    for record, term in zip(table, basis.terms, strict=True):
        places = [basis.memory_samples - d for d in (*term.delays, *term.conjugate_delays)]
        record["branch"] = term.branch
        record["power"] = term.power
        record["envelope_place"] = basis.memory_samples - term.envelope_delay
        record["plain_factors"] = len(term.delays)
        record["factors"] = len(places)
        record["places"][: len(places)] = places
    return table.view(np.int32)
