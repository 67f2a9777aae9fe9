"""The regression matrix in NumPy, and its products by BLAS."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband._runtime.integers import round_up
from warpband.dpd import _terms
from warpband.dpd._basis import MAX_DELAY, Basis, Term

_SAMPLES_IN_A_PRODUCT = 256


class _Families(NamedTuple):
    """Most terms are delayed copies of others.

    Term t is ``undelayed.terms[members[t]]``, late by ``delays[t]``.
    """

    undelayed: Basis
    members: HostArray
    delays: HostArray


def matrix(basis: Basis, branches: list[HostArray], target: HostArray) -> HostArray:
    """``[antennas, 2 * columns, rows]``: each column's real part, then its imaginary part.

    A real matrix times its own transpose needs no conjugate copy, and BLAS does only half of it.
    """
    antennas, rows = target.shape
    parts = np.empty((antennas, len(basis) + 1, 2, rows))
    _fill(parts, basis, branches)
    parts[:, -1, 0], parts[:, -1, 1] = target.real, target.imag
    return parts.reshape(antennas, -1, rows)


def has_few_families(basis: Basis) -> bool:
    """Whether `from_correlations` is less work than `matrix` and its product."""
    undelayed, _, delays = _families(basis)
    return bool((np.ptp(delays) + 1) * (len(undelayed) + 1) ** 2 < (len(basis) + 1) ** 2)


def from_correlations(basis: Basis, branches: list[HostArray], target: HostArray) -> HostArray:
    """`matrix` times its transpose, from the correlations of the undelayed terms."""
    undelayed, members, delays = _families(basis)
    span = int(np.ptp(delays))
    antennas, rows = target.shape
    length = round_up(rows + span, _SAMPLES_IN_A_PRODUCT)
    lines: HostArray = np.empty((antennas, len(undelayed) + 1, 2, length + 2 * span))
    lines[..., :span] = lines[..., span + rows :] = 0
    _fill_families(lines[..., span : 2 * span + rows], basis, branches)
    last = lines[:, -1, :, span : span + rows]
    last[:, 0], last[:, 1] = target.real, target.imag
    lines = lines.reshape(antennas, -1, lines.shape[-1])
    shape = antennas, lines.shape[1], -1, _SAMPLES_IN_A_PRODUCT
    lagged = [lines[..., span + k :][..., :length].reshape(shape) for k in range(span + 1)]
    ahead = [(lagged[0].swapaxes(1, 2) @ x.transpose(0, 2, 3, 1)).sum(axis=1) for x in lagged]
    correlations = np.stack([*ahead, *(each.mT for each in ahead[:0:-1])], axis=1)

    # The correlations also hold the rows just beyond either end.
    line = (2 * np.append(members, len(undelayed))[:, None] + [0, 1]).ravel()
    start = np.append(delays.max() - delays, 0).repeat(2)[:, None]
    beyond = lines[:, line[:, None], start + np.r_[:span, span + rows : 2 * span + rows]]
    return np.asarray(correlations[:, start.T - start, line[:, None], line] - beyond @ beyond.mT)


def _fill(parts: HostArray, basis: Basis, branches: list[HostArray]) -> None:
    """Write the terms into the first columns of ``[antennas, columns, 2, rows]``."""
    planes = np.empty_like(parts[:, 0])
    for carrier, members in _terms.carriers(basis, branches):
        planes[:, 0], planes[:, 1] = carrier.real, carrier.imag
        for index, envelope in members:
            np.multiply(planes, envelope[:, None], out=parts[:, index])


def _fill_families(lines: HostArray, basis: Basis, branches: list[HostArray]) -> None:
    """`_fill` with the undelayed terms, at every time from which ``basis`` takes one."""
    undelayed, _, delays = _families(basis)
    before = int(delays.max()) + undelayed.memory_samples - basis.memory_samples
    after = undelayed.look_ahead_samples - int(delays.min()) - basis.look_ahead_samples
    if before > 0 or after > 0:  # No term takes what is made from these zeros.
        branches = [np.pad(x, ((0, 0), (max(before, 0), max(after, 0)))) for x in branches]
    length = lines.shape[-1] + undelayed.span_samples
    _fill(lines, undelayed, [x[:, max(-before, 0) :][:, :length] for x in branches])


@functools.lru_cache(maxsize=32)
def _families(basis: Basis) -> _Families:
    numbers: dict[Term, int] = {}
    members, delays = [], []
    for term in basis.terms:
        reach = [*term.delays, *term.conjugate_delays, *[term.envelope_delay] * bool(term.power)]
        delay = max(min(reach), max(reach) - MAX_DELAY) if reach else 0
        undelayed = replace(
            term,
            delays=tuple(each - delay for each in term.delays),
            conjugate_delays=tuple(each - delay for each in term.conjugate_delays),
            envelope_delay=(term.envelope_delay - delay) * bool(term.power),
        )
        members.append(numbers.setdefault(undelayed, len(numbers)))
        delays.append(delay)
    undelayed_basis = Basis(numbers, neighbours=basis.neighbours)
    return _Families(undelayed_basis, np.array(members), np.array(delays))
