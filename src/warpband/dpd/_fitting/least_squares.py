"""Regularised least squares from normal equations, each with the target as its last column."""

import numpy as np

from warpband._runtime import arrays
from warpband._runtime.arrays import Array, HostArray

MIN_RIDGE, MAX_RIDGE = 1e-11, 1e-4
_LEAST_ERROR = 1e-14  # Differences of sums of squares resolve nothing smaller.


def solve(gram: Array, plain: int | None, ridge: float | None) -> tuple[HostArray, HostArray]:
    """Coefficients pulled towards a gain on the term ``plain``, and the ridge that pulled them.

    An oversampled signal leaves the response out of band undetermined, and a predistorter works
    just there. The ridge settles it. Left to itself it equals the error that no fit removes,
    so noise is not fitted, while clean data is still fitted exactly.
    """
    xp = arrays.namespace(gram)
    unit, norms = with_unit_columns(gram)
    prior = xp.zeros(norms.shape, complex)
    if plain is not None:
        prior[:, plain] = gram[:, plain, -1] / norms[:, plain] ** 2
    wanted = (gram[:, :-1, -1:] - gram[:, :-1, :-1] @ prior[..., None]) / norms[..., None]
    identity = xp.eye(unit.shape[1])

    def pulled(weights: Array) -> Array:
        matrix = unit + weights[:, None, None] * identity
        return prior + xp.linalg.solve(matrix, wanted)[..., 0] / norms

    weights = xp.full(len(gram), float(ridge or MIN_RIDGE))
    if ridge is None:
        weights = error_of(gram, pulled(weights)).clip(MIN_RIDGE, MAX_RIDGE)
    return arrays.to_host(pulled(weights)), arrays.to_host(weights)


def error_of(gram: Array, coefficients: Array) -> Array:
    """The residual's energy over the target's, on the samples that ``gram`` sums."""
    xp = arrays.namespace(gram)
    vector = xp.concatenate([coefficients, xp.full((len(gram), 1), -1, complex)], axis=1)[..., None]
    residual = (vector.conj() * (gram @ vector)).real.sum(axis=(1, 2))
    energy = gram[:, -1, -1].real
    return xp.maximum(residual / xp.where(energy > 0, energy, 1), _LEAST_ERROR)


def with_unit_columns(gram: Array) -> tuple[Array, Array]:
    xp = arrays.namespace(gram)
    norms = xp.sqrt(gram.diagonal(axis1=1, axis2=2)[:, :-1].real)
    norms = xp.where(norms == 0, 1, norms)  # The columns of a missing neighbour.
    return gram[:, :-1, :-1] * (1 / (norms[:, None] * norms[..., None])), norms


def condition_number(gram: HostArray) -> HostArray:
    """Of the regression matrix with unit-norm columns."""
    unit, _ = with_unit_columns(gram)
    diagonal = np.arange(unit.shape[1])
    unit[:, diagonal, diagonal] = 1
    values = np.linalg.eigvalsh(unit)
    return np.asarray(np.maximum(values[:, 0] / values[:, -1], np.finfo(float).eps) ** -0.5)
