"""A fit's passes over the samples in NumPy. The reference back end uses them too."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from warpband._runtime import arrays, iq
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.cpu.threads import new_lock
from warpband.dpd import _terms
from warpband.dpd._basis import Basis
from warpband.dpd._fitting import columns

_blas_lock = new_lock()
_blas_limits = contextlib.ExitStack()
_fits: list[int] = []


class BlockSums(NamedTuple):
    """``[antennas, blocks]``, and the last two for each lag of y. A product is ``conj(x) * y``."""

    x_peak: Array
    y_peak: Array
    x_energy: Array
    y_energies: Array
    products: Array


class Engine:
    xp: Any = np
    piece_values = 1 << 20
    """Complex values in one piece of work: 16 MB."""
    prefers_batches = False
    """A core is best on one long product."""

    def read(self, name: str, rows: Array) -> Array:
        """Rows in any format and place, as complex128 here."""
        return iq.decode(arrays.to_host(rows))

    def compile_reads(self) -> None:
        """Compile what `read` needs for each format."""

    def batched(self, grams: HostArray) -> Array:
        """Matrices for ``least_squares``, where they are solved fastest."""
        return grams

    def values_in_gram(self, basis: Basis) -> int:
        """The complex values that `gram` holds for each row."""
        return len(basis) + 1

    def matrix(self, basis: Basis, branches: list[Array], target: Array) -> Array:
        """As ``columns.matrix``, from each branch's input and the target."""
        return columns.matrix(basis, branches, target)

    def gram(
        self, basis: Basis, branches: list[Array], target: Array, sound: Array | None
    ) -> Array:
        """``A^H A`` of that matrix, over the rows that ``[antennas, rows]`` marks, or all."""
        if sound is None and columns.has_few_families(basis):
            return _terms.complex_gram(columns.from_correlations(basis, branches, target))
        return self._gram_of_matrix(basis, branches, target, sound)

    def gram_on_host(self, basis: Basis, branches: list[HostArray], target: HostArray) -> HostArray:
        """`gram`, from the host's arrays and back."""
        group = len(target) if self.prefers_batches else 1
        grams = []
        for first in range(0, len(target), group):
            *moved, last = (self.xp.asarray(x[first : first + group]) for x in (*branches, target))
            grams.append(arrays.to_host(self.gram(basis, moved, last, None)))
        return np.concatenate(grams)

    def _gram_of_matrix(
        self, basis: Basis, branches: list[Array], target: Array, sound: Array | None
    ) -> Array:
        parts = self.masked(self.matrix(basis, branches, target), sound)
        return _terms.complex_gram(parts @ parts.transpose(0, 2, 1))

    def masked(self, parts: Array, sound: Array | None) -> Array:
        if sound is not None:
            parts *= self.xp.asarray(sound, float)[:, None]
        return parts

    def evaluate(self, basis: Basis, coefficients: HostArray, padded: Array) -> Array:
        """As ``_terms.evaluate``."""
        return _terms.evaluate(basis, coefficients, padded)

    def block_sums(self, x: Array, y: Array, block: int) -> BlockSums:
        """Of ``[antennas, samples]`` in whole blocks. ``y`` may have equal margins."""
        lags = y.shape[1] - x.shape[1] + 1
        shape = len(x), -1, block
        lagged = [y[:, k : k + x.shape[1]].reshape(shape) for k in range(lags)]
        x = x.reshape(shape)
        return BlockSums(
            x_peak=_peaks(x),
            y_peak=_peaks(lagged[lags // 2]),
            x_energy=np.vecdot(x, x).real,
            y_energies=np.stack([np.vecdot(each, each).real for each in lagged]),
            products=np.stack([np.vecdot(x, each) for each in lagged]),
        )

    def joined(self, parts: list[BlockSums]) -> BlockSums:
        """Consecutive sums as one, where their statistics are worked out fastest."""
        if len(parts) == 1:
            return parts[0]
        return BlockSums(*(self.xp.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))


def _peaks(blocks: HostArray) -> HostArray:
    """NumPy's ``max`` is slower along so short an axis."""
    starts = np.arange(0, blocks.size, blocks.shape[-1])
    return np.asarray(np.maximum.reduceat(np.abs(blocks).ravel(), starts).reshape(len(blocks), -1))


@contextlib.contextmanager
def blas_within(threads: int) -> Iterator[None]:
    """Lower BLAS's threads, and leave a limit that is already lower alone.

    The setting is the whole process's, so of fits that overlap, the last to end puts it back.
    """
    with _blas_lock:
        wider = [pool["filepath"] for pool in _blas().info() if pool["num_threads"] > threads]
        _blas_limits.enter_context(_blas().select(filepath=wider).limit(limits=threads))
        _fits.append(threads)
    try:
        yield
    finally:
        with _blas_lock:
            _fits.remove(threads)
            if not _fits:
                _blas_limits.close()


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    return ThreadpoolController().select(user_api="blas")
