"""Normal equations, summed piece by piece in float64, and their solution."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from warpband._runtime import arrays
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.errors import InputError
from warpband.dpd._basis import PLAIN, Basis, branch_sources
from warpband.dpd._fitting._data import Workspace
from warpband.dpd._samples import Signal
from warpband.dpd._terms import Window, branches_of

MIN_RIDGE, MAX_RIDGE = 1e-11, 1e-4
_LEAST_ERROR = 1e-14  # Differences of sums of squares resolve nothing smaller.
_SHORTEST_PIECE = 2048


@dataclass(frozen=True)
class Regression:
    """Find the model that turns ``source / divisor`` into ``target``."""

    space: Workspace
    source: Signal
    target: Signal
    divisor: HostArray
    """For each antenna."""

    def rows_for(self, basis: Basis) -> range:
        """The samples at which every term lies within the signal."""
        return range(basis.memory_samples, self.source.samples - basis.look_ahead_samples)

    def grams(
        self, basis: Basis, antennas: Sequence[int], stretches: Sequence[range]
    ) -> Iterator[HostArray]:
        """``A^H A`` over the stretches, with the target as A's last column, for groups of antennas."""
        columns = len(basis) + 1
        sources = branch_sources(basis, self.source.antennas)
        budget = self.space.piece_values // columns
        longest = max(map(len, stretches))
        # A GPU needs many products at once to be busy; a CPU core is best on one long product.
        length = max(_SHORTEST_PIECE, columns) if self.space.gpu else max(longest, columns)
        group = min(max(budget // length, 1), len(antennas))
        step = max(budget // group, _SHORTEST_PIECE)
        for first in range(0, len(antennas), group):
            feeds = [sources[antenna] for antenna in antennas[first : first + group]]
            total = self.space.xp.zeros((len(feeds), 2 * columns, 2 * columns))
            for stretch in stretches:
                for start in range(0, len(stretch), step):
                    parts = self._columns(basis, feeds, stretch[start : start + step])
                    total += parts @ parts.transpose(0, 2, 1)
            re, im = slice(0, None, 2), slice(1, None, 2)
            real, imag = total[:, re, re] + total[:, im, im], total[:, re, im] - total[:, im, re]
            yield arrays.to_host(real + 1j * imag)

    def _columns(self, basis: Basis, feeds: list[list[int]], rows: range) -> Array:
        """``[antennas, 2 * columns, rows]``: each column's real part, then its imaginary part.

        A real matrix times its own transpose needs no conjugate copy, and BLAS does only half of it.
        """
        space, xp = self.space, self.space.xp
        reach = slice(rows.start - basis.memory_samples, rows.stop + basis.look_ahead_samples)
        branches = branches_of(self.source.rows[:, reach], feeds)
        scales = xp.asarray(1 / self.divisor[np.array(feeds)])
        window = Window(
            basis,
            [space.read(self.source.name, b) * scales[:, [k]] for k, b in enumerate(branches)],
        )
        parts = xp.empty((len(feeds), len(basis) + 1, 2, len(rows)))
        for carrier, members in window.carriers():
            planes = xp.stack([carrier.real, carrier.imag], axis=1)
            for index, envelope in members:
                xp.multiply(planes, envelope[:, None], out=parts[:, index])
        (target,) = branches_of(self.target.rows[:, rows.start : rows.stop], [f[:1] for f in feeds])
        target = space.read(self.target.name, target)
        parts[:, -1, 0], parts[:, -1, 1] = target.real, target.imag
        return parts.reshape(len(feeds), -1, len(rows))


@dataclass(frozen=True)
class Solution:
    """Each field has a leading axis of antennas."""

    coefficients: HostArray
    error: HostArray
    """The energy of the residual over that of the target."""
    ridge: HostArray
    condition_number: HostArray


def fit(regression: Regression, basis: Basis, ridge: float | None) -> Solution:
    """The regularised least-squares coefficients of every antenna."""
    rows = regression.rows_for(basis)
    if len(rows) < 2 * len(basis):
        needed = 2 * len(basis) + basis.memory_samples + basis.look_ahead_samples
        raise InputError(
            f"the signals must have at least {needed} samples for a basis of {len(basis)} terms, "
            f"got {regression.source.samples}"
        )
    plain = basis.terms.index(PLAIN) if PLAIN in basis.terms else None
    parts = []
    for gram in regression.grams(basis, range(regression.source.antennas), [rows]):
        if not np.isfinite(gram).all():
            raise InputError("the signals must be smaller: their high powers overflow float64")
        coefficients, used = solve(gram, plain, ridge)
        parts.append((coefficients, error_of(gram, coefficients), used, _condition_number(gram)))
    return Solution(*map(np.concatenate, zip(*parts, strict=True)))


def solve(gram: HostArray, plain: int | None, ridge: float | None) -> tuple[HostArray, HostArray]:
    """Coefficients pulled towards a gain on the term ``plain``, and the ridge that pulled them.

    An oversampled signal leaves the response out of band undetermined, and a predistorter works
    just there. The ridge settles it. Left to itself it equals the error that no coefficients remove,
    so noise is not fitted, while clean data is still fitted exactly.
    """
    unit, norms = _with_unit_columns(gram)
    prior = np.zeros(norms.shape, complex)
    if plain is not None:
        prior[:, plain] = gram[:, plain, -1] / norms[:, plain] ** 2
    wanted = (gram[:, :-1, -1:] - gram[:, :-1, :-1] @ prior[..., None]) / norms[..., None]

    def pulled(weights: HostArray) -> HostArray:
        matrix = unit + weights[:, None, None] * np.eye(unit.shape[1])
        return np.asarray(prior + np.linalg.solve(matrix, wanted)[..., 0] / norms)

    weights = np.full(len(gram), ridge or MIN_RIDGE)
    if ridge is None:
        weights = np.clip(error_of(gram, pulled(weights)), MIN_RIDGE, MAX_RIDGE)
    return pulled(weights), weights


def error_of(gram: HostArray, coefficients: HostArray) -> HostArray:
    """The residual's energy over the target's, on the samples that ``gram`` sums."""
    vector = np.concatenate([coefficients, -np.ones((len(gram), 1))], axis=1)[..., None]
    residual = (vector.conj() * (gram @ vector)).real.sum(axis=(1, 2))
    energy = gram[:, -1, -1].real
    return np.asarray(np.maximum(residual / np.where(energy > 0, energy, 1), _LEAST_ERROR))


def _with_unit_columns(gram: HostArray) -> tuple[HostArray, HostArray]:
    norms = np.sqrt(np.diagonal(gram, axis1=1, axis2=2)[:, :-1].real)
    norms[norms == 0] = 1  # The columns of a missing neighbour.
    return gram[:, :-1, :-1] / norms[:, None] / norms[..., None], norms


def _condition_number(gram: HostArray) -> HostArray:
    unit, _ = _with_unit_columns(gram)
    diagonal = np.arange(unit.shape[1])
    unit[:, diagonal, diagonal] = 1
    values = np.linalg.eigvalsh(unit)
    return np.asarray(np.maximum(values[:, 0] / values[:, -1], np.finfo(float).eps) ** -0.5)
