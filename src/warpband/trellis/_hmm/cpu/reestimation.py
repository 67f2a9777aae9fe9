"""Baum-Welch's maximisation step as a kernel, since all threads wait for it."""

import math

from warpband._runtime.arrays import HostArray
from warpband._runtime.cpu.jit import helper, inline, kernel
from warpband._runtime.cpu.simd import load, store
from warpband.trellis._hmm.cpu.shared import LANES
from warpband.trellis._hmm.plan import FLOOR, LEAST_LOG, Tables


@inline
def _floored(probability: float) -> float:
    return FLOOR if 0 < probability < FLOOR else probability


@helper
def _normalise(counts: HostArray, first: int, stride: int, row: HostArray) -> None:
    """``row`` from the flat ``counts[first::stride]``, unless those are all zero."""
    total = 0.0
    for i in range(len(row)):
        total += counts[first + i * stride]
    for i in range(len(row) if total > 0 else 0):
        row[i] = counts[first + i * stride] / total


@kernel
def reestimate(
    sums: HostArray, model: Tables, start: HostArray, transition: HostArray, emission: HostArray
) -> None:
    """Update the probabilities in place, as `plan.reestimations` does, and the fast pass's tables.

    ``sums`` has a row of flat counts for each range of sequences.
    """
    counts, size = sums[0], len(model.start)
    for part in range(1, len(sums)):
        for at in range(0, len(counts), LANES):
            store(counts, at, load(counts, at) + load(sums[part], at))
    _normalise(counts, 0, 1, start)
    for state in range(len(start)):
        for to in range(len(start)):
            counts[(1 + to) * size + state] *= model.transition[state, to]
        _normalise(counts, size + state, size, transition[state])
        _normalise(counts, (1 + size) * size + state, size, emission[state])
        model.start[state] = _floored(start[state])
        for to in range(len(start)):
            move = _floored(transition[state, to])
            model.transition[state, to] = model.transposed[to, state] = move
    for symbol in range(emission.shape[1]):
        peak = 0.0
        for state in range(len(start)):
            peak = emission[state, symbol] if emission[state, symbol] > peak else peak
        model.offsets[symbol] = math.log(peak) if peak > 0 else LEAST_LOG
        for state in range(len(start)):
            model.emission[symbol, state] = _floored(
                emission[state, symbol] / peak if peak else 0.0
            )
