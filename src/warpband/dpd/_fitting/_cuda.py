"""The regression matrix on a GPU: one launch for all terms, where CuPy takes one for each."""

from collections.abc import Iterator

import numpy as np

from warpband._runtime.arrays import Array
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.gpu import Gpu
from warpband._runtime.cuda.program import Program
from warpband.dpd._basis import MAX_FACTORS, Basis

_THREADS, _COLUMNS_AT_ONCE = 256, 16
_PROGRAM = Program.beside(
    __file__, "columns.cu", COLUMNS_AT_ONCE=_COLUMNS_AT_ONCE, MAX_FACTORS=MAX_FACTORS
)


def programs() -> Iterator[Program]:
    yield _PROGRAM


class Columns:
    """Gives what ``_regression._columns`` does."""

    def __init__(self, basis: Basis, gpu: Gpu) -> None:
        self._kernel = gpu.kernel(_PROGRAM, "columns")
        table = np.zeros((len(basis), 5 + 2 * MAX_FACTORS), np.int32)
        for row, term in zip(table, basis.terms, strict=True):
            envelope = basis.memory_samples - term.envelope_delay
            places = [basis.memory_samples - d for d in (*term.delays, *term.conjugate_delays)]
            fields = term.branch, term.power, envelope, len(term.delays), len(places), *places
            row[: len(fields)] = fields
        self._terms = cp.asarray(table)

    def __call__(self, branches: list[Array], target: Array) -> Array:
        inputs = cp.stack(branches) if branches[1:] else cp.ascontiguousarray(branches[0])
        (antennas, rows), terms = target.shape, len(self._terms)
        parts = cp.empty((antennas, 2 * (terms + 1), rows), np.float64)
        grid = -(-rows // _THREADS), antennas, terms // _COLUMNS_AT_ONCE + 1
        signals = inputs, inputs.shape[-1], cp.ascontiguousarray(target), rows
        self._kernel(grid, _THREADS, *signals, self._terms, terms, parts)
        return parts
