"""The values of terms in float64, on NumPy or CuPy arrays: the definition that all else follows."""

import functools
import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from warpband._runtime import arrays
from warpband._runtime.arrays import Array
from warpband.dpd._basis import Basis, Term, branch_sources

_CPU_SAMPLES_AT_ONCE, _GPU_SAMPLES_AT_ONCE = 1 << 14, 1 << 21


def carriers(
    basis: Basis, branches: list[Array]
) -> Iterator[tuple[Array, list[tuple[int, Array]]]]:
    """Each product of complex factors, with the index and real factor of each of its terms.

    A term is the two multiplied. Every array broadcasts to ``[antennas, samples]``, and
    ``branches`` also have the margins that the basis reaches.
    """
    xp = arrays.namespace(branches[0])
    samples = branches[0].shape[1] - basis.span_samples
    magnitudes = [[xp.ones((1, 1)), abs(x)] for x in branches]  # By branch and power.

    def delayed(values: Array, delay: int) -> Array:
        return values[:, basis.memory_samples - delay :][:, :samples]

    def envelope(term: Term) -> Array:
        powers = magnitudes[term.branch]
        if not term.power:
            return powers[0]
        for power in range(len(powers), term.power + 1):
            powers.append(powers[power // 2] * powers[power - power // 2])
        return delayed(powers[term.power], term.envelope_delay)

    groups = defaultdict(list)
    for index, term in enumerate(basis.terms):
        groups[term.branch, term.delays, term.conjugate_delays].append((index, envelope(term)))
    for (branch, delays, conjugate_delays), members in groups.items():
        x = branches[branch]
        factors = [delayed(x, delay) for delay in delays]
        factors += [delayed(x, delay).conj() for delay in conjugate_delays]
        yield functools.reduce(operator.mul, factors or [xp.ones_like(delayed(x, 0))]), members


def branches_of(rows: Array, sources: list[list[int]]) -> list[Array]:
    """The rows that feed each branch of some antennas, zero where there is no neighbour."""
    xp = arrays.namespace(rows)
    return [
        rows[column[0] : column[-1] + 1]
        if column == tuple(range(column[0], column[0] + len(column))) and column[0] >= 0
        else xp.stack([rows[i] if i >= 0 else xp.zeros_like(rows[0]) for i in column])
        for column in zip(*sources, strict=True)
    ]


def evaluate(basis: Basis, coefficients: Any, padded: Array) -> Array:
    """The weighted sum of the terms, at each sample of ``padded`` that has all they reach."""
    xp = arrays.namespace(padded)
    weights = xp.asarray(coefficients)
    sources = branch_sources(basis, len(padded))
    span = basis.span_samples
    total = xp.zeros((len(padded), padded.shape[1] - span), np.complex128)
    step = max((_CPU_SAMPLES_AT_ONCE if xp is np else _GPU_SAMPLES_AT_ONCE) // len(padded), 1024)
    for start in range(0, total.shape[1], step):
        branches = branches_of(padded[:, start : start + step + span], sources)
        part = total[:, start : start + step]
        for carrier, members in carriers(basis, branches):
            part += carrier * sum(weights[:, index, None] * envelope for index, envelope in members)
    return total


def complex_gram(products: Array) -> Array:
    """``A^H A``, from the products of each column's real and imaginary parts, in that order."""
    re, im = slice(0, None, 2), slice(1, None, 2)
    imag = products[..., re, im] - products[..., im, re]
    return products[..., re, re] + products[..., im, im] + 1j * imag


def limited(values: Array, limit: Any) -> Array:
    """``values`` scaled down to the magnitude ``limit`` (``[antennas]``) where they exceed it."""
    xp = arrays.namespace(values)
    return values / xp.maximum(abs(values) / xp.asarray(limit)[:, None], 1)
