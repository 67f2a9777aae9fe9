"""What the CPU and CUDA back ends share: the fast pass first, then logarithms where it gave up."""

import abc
import functools
from typing import Any

import numpy as np

from warpband._runtime import arrays
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.cpu.host import aligned_zeros
from warpband.trellis._hmm import plan
from warpband.trellis._hmm.plan import Expectations, Logs, Probabilities, Reestimations, Tables
from warpband.trellis._hmm.sequences import Sequences


class TwoPasses(abc.ABC):
    def __init__(self, states: int, padded: int, xp: Any) -> None:
        self.states = states
        self.padded = padded
        self._xp = xp

    @abc.abstractmethod
    def smooth(
        self, batch: Sequences, model: Tables, scores: Array, posteriors: Array, count_rows: int
    ) -> HostArray:
        """Work on the sequences whose score is NaN, and leave it so where the fast pass gives up.

        Fills ``posteriors`` unless it is None, and returns the sums ``[count_rows, padded]`` that
        ``expectations`` reads. With neither to do, it only sweeps forward.
        """

    @abc.abstractmethod
    def search(self, batch: Sequences, model: Tables, scores: Array, paths: Array) -> None:
        """Fill in the best path and its score for the sequences that are not empty."""

    def warmup(self, batch: Sequences, logs: Logs) -> None:
        for linear in (True, False):  # The fast pass need not give up on this batch.
            self.smooth(batch, self._tables(batch, logs, linear), self._xp.zeros(1), None, 0)
        self.expectations(batch, logs)
        self.best_path(batch, logs)

    def log_likelihood(self, batch: Sequences, logs: Logs) -> Array:
        return self._xp.asarray(self._run(batch, logs, None, 0)[0])

    def posteriors(self, batch: Sequences, logs: Logs) -> tuple[Array, Array]:
        posteriors = self._xp.zeros((len(batch.rows), self.states))
        return self._xp.asarray(self._run(batch, logs, posteriors, 0)[0]), posteriors

    def expectations(self, batch: Sequences, logs: Logs) -> tuple[HostArray, Expectations]:
        rows = 1 + self.padded + (0 if logs.emission is None else len(logs.emission))
        scores, counts = self._run(batch, logs, None, rows)
        return scores, plan.expectations(counts, self.states)

    def reestimations(self, batch: Sequences, model: Probabilities) -> Reestimations:
        return plan.reestimations(functools.partial(self.expectations, batch), model)

    def best_path(self, batch: Sequences, logs: Logs) -> tuple[Array, Array]:
        scores = self._xp.zeros(len(batch.lengths))
        paths = self._xp.full(len(batch.rows), -1, np.int32)
        if batch.longest:
            self.search(batch, self._tables(batch, logs, False), scores, paths)
        return scores, paths

    def _tables(self, batch: Sequences, logs: Logs, linear: bool) -> Tables:
        """Symbols' tables are filled on the host, and the caller's own where the engine works."""
        xp = self._xp
        if (model := batch.kept.get(linear)) is None:
            own = logs.emission is None
            rows = xp.asarray(batch.log_likelihoods) if own else logs.emission
            model = batch.kept[linear] = self._impossible(linear, rows)
            if own:
                plan.fill_emission(model, rows)
        plan.fill_chain(model, logs)
        if logs.emission is not None:
            plan.fill_emission(model, logs.emission)
        return self._placed(model)

    def _placed(self, model: Tables) -> Tables:
        return model

    def _impossible(self, linear: bool, rows: Array) -> Tables:
        """On cache lines of their own: each step loads them, and a vector on two costs twice."""
        xp = arrays.namespace(rows)
        size = self.padded
        tables = [aligned_zeros(shape, float) for shape in (size, (size, size), (size, size))]
        tables.append((aligned_zeros if xp is np else xp.zeros)((len(rows), size), float))
        for table in () if linear else tables:
            table.fill(-np.inf)
        start, transition, transposed, emission = tables
        return Tables(linear, start, transition, transposed, emission, xp.zeros(len(rows)))

    def _run(
        self, batch: Sequences, logs: Logs, posteriors: Array, count_rows: int
    ) -> tuple[HostArray, HostArray]:
        found = np.where(batch.lengths > 0, np.nan, 0.0)
        scores = self._xp.asarray(found)
        counts = np.zeros((count_rows, self.padded))
        for linear in (True, False) if batch.longest else ():
            model = self._tables(batch, logs, linear)
            counts += self.smooth(batch, model, scores, posteriors, count_rows)
            found = arrays.to_host(scores)
            if not np.isnan(found).any():
                break
        return found, counts
