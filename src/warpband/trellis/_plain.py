"""What the reference decoders share. They work on many jobs at once, in float64."""

from collections.abc import Callable

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband.trellis import _soft
from warpband.trellis._graph import Branches, Graph
from warpband.trellis._windows import BEGIN, END, FIRST, LAST, OUT, START, UNKNOWN, Windows

_NODES_AT_ONCE = 1 << 23

Solver = Callable[[HostArray, HostArray, HostArray], HostArray]
"""From LLRs ``[jobs, span, width]``, start states and end states to ``[jobs, steps, k]``."""


def run(
    solve: Solver, graph: Graph, values: HostArray, windows: Windows, dtype: type, extra: int = 0
) -> HostArray | None:
    """Solve every job, and gather what it keeps and the ``extra`` steps after that."""
    if not _soft.in_range(values):
        return None
    llr = np.clip(values.astype(np.float64), -_soft.CERTAIN, _soft.CERTAIN)
    results: HostArray = np.empty((len(llr), windows.results, graph.input_bits), dtype)
    jobs = len(llr) * len(windows.table)
    stride = max(_NODES_AT_ONCE // (max(windows.span, graph.states) * graph.states), 1)
    for first in range(0, jobs, stride):
        frames, index = np.divmod(np.arange(first, min(first + stride, jobs)), len(windows.table))
        rows = windows.table[index]
        steps = rows[:, BEGIN, None] + np.arange(windows.span)
        solved = solve(llr[frames[:, None], steps], rows[:, START], rows[:, END])
        for frame, row, result in zip(frames, rows, solved, strict=True):
            kept = result[row[FIRST] : row[LAST] + extra]
            results[frame, row[OUT] : row[OUT] + len(kept)] = kept
    return results.reshape(len(llr), -1)


def boundary(states: int, known: HostArray) -> HostArray:
    """The costs ``[jobs, states]`` of being in each state, given one or UNKNOWN for each job."""
    allowed = (known[:, None] == UNKNOWN) | (known[:, None] == np.arange(states))
    return np.where(allowed, 0.0, np.inf)


def branch_costs(graph: Graph, branches: Branches, llr: HostArray) -> HostArray:
    """``[jobs, branches]`` for one step: ``-ln P(received | branch)``, but for a constant."""
    bits = graph.patterns[:, None] >> np.arange(graph.width) & 1
    costs = np.maximum(llr, 0) @ bits.T + np.maximum(-llr, 0) @ (1 - bits.T)
    return np.asarray(costs[:, branches.label])


def by_state(combine: np.ufunc, branches: Branches, values: HostArray, empty: float) -> HostArray:
    """``[jobs, states]``: ``values [jobs, branches]`` combined where they meet."""
    reached = np.diff(branches.first) > 0
    result = np.full((len(values), len(reached)), empty, values.dtype)
    result[:, reached] = combine.reduceat(values, branches.first[:-1][reached], axis=1)
    return result
