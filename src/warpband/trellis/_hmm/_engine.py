"""What the CPU and CUDA back ends share: the fast pass first, then logarithms where it gave up."""

import abc
from typing import Any

import numpy as np

from warpband._runtime import arrays
from warpband._runtime.arrays import Array, HostArray
from warpband.trellis._hmm._sequences import Sequences
from warpband.trellis._hmm._tables import (
    Expectations,
    Logs,
    Tables,
    chain_tables,
    emission_tables,
    expectations,
)


class TwoPasses(abc.ABC):
    def __init__(self, batch: Sequences, states: int, padded: int, xp: Any) -> None:
        self.states, self.padded, self._xp = states, padded, xp
        self.sequences = tuple(map(xp.asarray, (batch.rows, batch.begins, batch.lengths)))
        self.count, self.longest = len(batch.lengths), int(batch.lengths.max(initial=0))
        self._steps, self._supplied = len(batch.rows), batch.log_likelihoods
        self._emissions: dict[bool, tuple[Array, Array]] = {}
        self._pending = np.where(batch.lengths > 0, np.nan, 0.0)

    @abc.abstractmethod
    def smooth(
        self, linear: bool, model: Tables, scores: Array, posteriors: Array | None, count_rows: int
    ) -> HostArray:
        """Work on the sequences whose score is NaN, and leave it so where the fast pass gives up.

        Fills ``posteriors`` if given, and returns the sums ``[count_rows, padded]`` that
        ``expectations`` reads. With neither to do, it only sweeps forward.
        """

    @abc.abstractmethod
    def search(self, model: Tables, scores: Array, paths: Array) -> None:
        """Fill in the best path and its score for the sequences that are not empty."""

    def log_likelihood(self, logs: Logs) -> Array:
        return self._run(logs, None, 0)[0]

    def posteriors(self, logs: Logs) -> tuple[Array, Array]:
        posteriors = self._xp.zeros((self._steps, self.states))
        return self._run(logs, posteriors, 0)[0], posteriors

    def expectations(self, logs: Logs) -> tuple[HostArray, Expectations]:
        rows = 1 + self.padded + (0 if logs.emission is None else len(logs.emission))
        scores, counts = self._run(logs, None, rows)
        return arrays.to_host(scores), expectations(counts, self.states)

    def best_path(self, logs: Logs) -> tuple[Array, Array]:
        scores, paths = self._xp.zeros(self.count), self._xp.full(self._steps, -1, np.int32)
        if self.longest:
            self.search(self.tables(logs, False), scores, paths)
        return scores, paths

    def tables(self, logs: Logs, linear: bool) -> Tables:
        xp, size = self._xp, self.padded
        if logs.emission is not None or linear not in self._emissions:  # The caller's never change.
            rows = xp.asarray(self._supplied) if logs.emission is None else logs.emission
            self._emissions[linear] = emission_tables(rows, size, linear)
        chain = xp.asarray(chain_tables(logs, size, linear))
        emission, offsets = map(xp.asarray, self._emissions[linear])
        return Tables(chain[0], chain[1 : size + 1], chain[size + 1 :], emission, offsets)

    def _run(self, logs: Logs, posteriors: Array, count_rows: int) -> tuple[Array, HostArray]:
        scores, counts = self._xp.asarray(self._pending.copy()), np.zeros((count_rows, self.padded))
        for linear in (True, False) if self.longest else ():
            model = self.tables(logs, linear)
            counts += self.smooth(linear, model, scores, posteriors, count_rows)
            if not np.isnan(arrays.to_host(scores)).any():
                break
        return scores, counts
