"""What the two forward-backward passes on the CPU share."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband._runtime.cpu import host
from warpband._runtime.cpu.atomic import take_next
from warpband._runtime.cpu.jit import inline, kernel
from warpband._runtime.cpu.simd import load, splat, store
from warpband.trellis._hmm.plan import Tables

LANES = host.lanes(np.float64)
PAIR = 2 * LANES  # The states are padded to pairs of vectors.
WORK_ROWS = 9  # Vectors over the states that a pass may use as it likes.


class Batch(NamedTuple):
    """The part of ``Sequences`` that the kernels read."""

    rows: HostArray
    begins: HostArray
    lengths: HostArray


@inline
def tally(
    posterior: HostArray, size: int, t: int, row: int, posteriors: HostArray, counts: HostArray
) -> None:
    if len(posteriors):
        target = posteriors[t]
        for state in range(len(target)):
            target[state] = posterior[state]
    if len(counts):
        for j in range(0, size, LANES):
            if t == 0:
                store(counts, j, load(counts, j) + load(posterior, j))
            if len(counts) > 1 + size:
                at = (1 + size + row) * size + j
                store(counts, at, load(counts, at) + load(posterior, j))


def each_sequence(
    forward: Callable[..., float], backward: Callable[..., None]
) -> Callable[..., None]:
    @kernel
    def run(
        next_range: HostArray,
        edges: HostArray,
        batch: Batch,
        model: Tables,
        scores: HostArray,
        posteriors: HostArray,
        sums: HostArray,
        predicted: HostArray,
        totals: HostArray,
        work: HostArray,
        counts: HostArray,
    ) -> None:
        """Draws ranges of sequences until none is left. Each leaves its counts in ``sums``."""
        own = take_next(next_range)
        while own < len(sums):
            for at in range(0, counts.size, LANES):
                store(counts, at, splat(0.0))
            for index in range(edges[own], edges[own + 1]):
                if math.isnan(scores[index]):
                    begin = batch.begins[index]
                    rows = batch.rows[begin : begin + batch.lengths[index]]
                    scores[index] = score = forward(rows, model, predicted, totals, work)
                    if len(totals) and score > -np.inf:
                        backward(rows, model, predicted, totals, posteriors[begin:], counts, work)
            for at in range(0, counts.size, LANES):
                store(sums[own], at, load(counts, at))
            own = take_next(next_range)

    return run
