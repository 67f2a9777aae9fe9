"""The BCJR algorithm in plain NumPy, on log-probabilities."""

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband.trellis import _plain, _soft
from warpband.trellis._decoder import Site
from warpband.trellis._graph import Branches, Graph
from warpband.trellis._windows import Windows


class Engine:
    def __init__(self, plan: Graph, exact: bool, site: Site) -> None:
        self._graph = plan
        self._combine: np.ufunc = np.logaddexp if exact else np.maximum

    def __call__(self, values: HostArray, windows: Windows) -> HostArray | None:
        return _plain.run(self._solve, self._graph, values, windows, float, int(windows.circular))

    def _solve(self, llr: HostArray, start: HostArray, end: HostArray) -> HostArray:
        """The LLRs of every step, and after them the total cost."""
        graph, (jobs, steps, _) = self._graph, llr.shape
        alphas = np.empty((steps + 1, jobs, graph.states))
        alphas[0], total = -_plain.boundary(graph.states, start), np.zeros(jobs)
        for step in range(steps):
            _, alphas[step + 1], shift = self._advance(graph.incoming, alphas[step], llr[:, step])
            total += shift
        beta = -_plain.boundary(graph.states, end)
        total += self._combine.reduce(alphas[steps] + beta, axis=1)
        if not (possible := np.isfinite(total)).all():  # A start state that no circle passes.
            beta[~possible] = 0

        result = np.empty((jobs, steps + 1, graph.input_bits))
        source = np.arange(len(graph.outgoing.other)) >> graph.input_bits
        for step in reversed(range(steps)):
            onward, beta, _ = self._advance(graph.outgoing, beta, llr[:, step])
            joint = alphas[step][:, source] + onward
            for j in range(graph.input_bits):
                is_one = graph.outgoing.symbol >> (graph.input_bits - 1 - j) & 1 == 1
                zero, one = (self._combine.reduce(joint[:, at], axis=1) for at in (~is_one, is_one))
                result[:, step, j] = zero - one
        result = np.where(abs(result) < _soft.CERTAIN / 2, result, np.copysign(np.inf, result))
        result[:, steps] = np.minimum(-total, _soft.UNREACHABLE)[:, None]
        return result

    def _advance(
        self, branches: Branches, metrics: HostArray, llr: HostArray
    ) -> tuple[HostArray, HostArray, HostArray]:
        """The metrics through each branch, the next metrics, and what was taken off those."""
        through = metrics[:, branches.other] - _plain.branch_costs(self._graph, branches, llr)
        combined = _plain.by_state(self._combine, branches, through, -np.inf)
        shift = combined.max(axis=1)
        return through, combined - shift[:, None], shift
