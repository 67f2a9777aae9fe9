"""The Viterbi algorithm in plain NumPy."""

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband.trellis import _plain
from warpband.trellis._decoder import Site
from warpband.trellis._framing import Framing
from warpband.trellis._graph import graph
from warpband.trellis._windows import Windows


class Engine:
    def __init__(self, framing: Framing, site: Site) -> None:
        self._graph = graph(framing.trellis)

    def __call__(self, values: HostArray, windows: Windows) -> HostArray | None:
        solve = self._best_circle if windows.circular else self._best_path
        return _plain.run(solve, self._graph, values, windows, np.uint8)

    def _best_circle(self, llr: HostArray, start: HostArray, end: HostArray) -> HostArray:
        """Try every state as both start and end."""
        totals = []
        for state in range(self._graph.states):
            totals.append(self._forward(llr, np.full(len(llr), state))[:, state])
        best = np.argmin(totals, axis=0)
        return self._best_path(llr, best, best)

    def _best_path(self, llr: HostArray, start: HostArray, end: HostArray) -> HostArray:
        branches, (jobs, steps, _) = self._graph.incoming, llr.shape
        survivors = np.empty((steps, jobs, self._graph.states), np.uint16)
        costs = self._forward(llr, start, survivors) + _plain.boundary(self._graph.states, end)
        state, symbols = costs.argmin(axis=1), np.empty((jobs, steps), np.uint8)
        for step in reversed(range(steps)):
            branch = survivors[step, np.arange(jobs), state]
            state, symbols[:, step] = branches.other[branch], branches.symbol[branch]
        return symbols[..., None] >> np.arange(self._graph.input_bits)[::-1] & 1

    def _forward(
        self, llr: HostArray, start: HostArray, survivors: HostArray | None = None
    ) -> HostArray:
        """The least cost of reaching each state, and in ``survivors`` the branches taken."""
        branches = self._graph.incoming
        index = np.arange(len(branches.other))
        target = np.repeat(np.arange(self._graph.states), np.diff(branches.first))
        costs = _plain.boundary(self._graph.states, start)
        for step in range(llr.shape[1]):
            through = _plain.branch_costs(self._graph, branches, llr[:, step])
            through += costs[:, branches.other]
            costs = _plain.by_state(np.minimum, branches, through, np.inf)
            if survivors is not None:
                winners = np.where(through == costs[:, target], index, index[-1])
                survivors[step] = _plain.by_state(np.minimum, branches, winners, 0)
                costs -= costs.min(axis=1, keepdims=True)
        return costs
