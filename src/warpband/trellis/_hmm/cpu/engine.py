"""Hidden Markov models on the CPU: states in float64 vector lanes, sequences over the threads."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband._runtime.cpu import host
from warpband._runtime.cpu.jit import entry_point
from warpband._runtime.cpu.threads import on_threads, shrinking_ranges, split
from warpband._runtime.integers import ceil_div, round_up
from warpband.trellis._hmm.cpu.logarithms import best_paths, on_logarithms
from warpband.trellis._hmm.cpu.reestimation import reestimate
from warpband.trellis._hmm.cpu.scaled import scaled
from warpband.trellis._hmm.cpu.shared import PAIR, WORK_ROWS, Batch
from warpband.trellis._hmm.plan import Logs, Probabilities, Reestimations, Tables
from warpband.trellis._hmm.sequences import Sequences
from warpband.trellis._hmm.two_passes import TwoPasses

_PRODUCTS_FOR_A_THREAD = 1 << 20
_PRODUCTS_AT_ONCE = 1 << 17  # The threads end within this much work of each other.
_COUNTS_FOR_ALL_RANGES = 1 << 26  # Each range of sequences sums into tables of its own.


class Engine(TwoPasses):
    def __init__(self, plan: Logs, threads: int) -> None:
        super().__init__(len(plan.start), round_up(len(plan.start), PAIR), np)
        self._threads = threads
        self._entries: dict[bool | str, Callable[..., None]] = {}

    def warmup(self, batch: Sequences, logs: Logs) -> None:
        super().warmup(batch, logs)
        sums = np.zeros((1, (1 + self.padded) * self.padded))
        square = np.eye(self.states)
        reestimate(sums, self._tables(batch, logs, True), square[0], square, square[:, :0].copy())

    def smooth(
        self, batch: Sequences, model: Tables, scores: HostArray, posteriors: Any, count_rows: int
    ) -> HostArray:
        sweep, sums = self._prepared(batch, model, scores, posteriors, count_rows)
        sweep()
        if not count_rows:
            return np.zeros(self.padded)
        total: HostArray = sums.sum(axis=0)
        if model.linear:
            total[1 : self.padded + 1] *= model.transposed
        return total

    def reestimations(self, batch: Sequences, model: Probabilities) -> Reestimations:
        """With next to no Python between two sweeps, for as long as the fast pass is enough."""
        if batch.longest:
            tables = self._tables(batch, Logs.of(*model), True)
            start, transition = model.start.copy(), model.transition.copy()
            has_symbols = model.emission is not None
            emission = np.array(model.emission if has_symbols else np.empty((self.states, 0)))
            model = Probabilities(start, transition, emission if has_symbols else None)
            unscored = np.where(batch.lengths > 0, np.nan, 0.0)
            scores = unscored.copy()
            count_rows = 1 + self.padded + emission.shape[1]
            sweep, sums = self._prepared(batch, tables, scores, None, count_rows)
            sums = sums.reshape(len(sums), -1)
            updated = sums, tables, start, transition, emission
            if "update" not in self._entries:
                self._entries["update"] = entry_point(reestimate, *updated)
            sweep()
            while not math.isnan(scores.sum()):
                self._entries["update"](*updated)
                yield scores, model
                scores[:] = unscored
                sweep()
        yield from super().reestimations(batch, model)

    def _prepared(
        self, batch: Sequences, model: Tables, scores: HostArray, posteriors: Any, count_rows: int
    ) -> tuple[Callable[[], None], HostArray]:
        """A sweep on all threads, and the counts that it leaves: ``[ranges, count_rows, padded]``.

        Each range has its own, whichever thread takes it, so that a run repeats exactly.
        """
        size = self.padded
        kept = batch.longest if count_rows or posteriors is not None else 0
        if (key := (kept, count_rows)) not in batch.kept:
            affordable = max(_COUNTS_FOR_ALL_RANGES // max(count_rows * size, 1), 1)
            grain = max(self._grain(batch), ceil_div(len(scores), affordable))
            workers = min(self._workers(batch), ceil_div(len(scores), grain))
            edges = np.array(shrinking_ranges(len(scores), workers, grain))
            sums = host.aligned_zeros((len(edges) - 1, count_rows, size), np.float64)
            shapes = (max(kept, 1), size), kept, (WORK_ROWS, size), (count_rows, size)
            own = [
                [host.aligned_zeros(shape, float, host.PAGE) for shape in shapes]
                for _ in range(workers)
            ]
            batch.kept[key] = edges, sums, own
        edges, sums, scratch = batch.kept[key]
        next_range = np.zeros(1, np.int64)
        posteriors = np.empty((0, self.states)) if posteriors is None else posteriors
        sequences = Batch(batch.rows, batch.begins, batch.lengths)
        inputs = next_range, edges, sequences, model, scores, posteriors, sums
        if model.linear not in self._entries:  # Threads would queue for the GIL to check types.
            kernel = scaled(size) if model.linear else on_logarithms
            self._entries[model.linear] = entry_point(kernel, *inputs, *scratch[0])
        run = self._entries[model.linear]

        def sweep() -> None:
            next_range[0] = 0
            on_threads(lambda worker: run(*inputs, *scratch[worker]), len(scratch))

        return sweep, sums

    def search(self, batch: Sequences, model: Tables, scores: HostArray, paths: HostArray) -> None:
        inputs = Batch(batch.rows, batch.begins, batch.lengths), model

        def work(worker: int, start: int, stop: int) -> None:
            scratch = np.empty((batch.longest, self.padded), np.uint8), np.empty((2, self.padded))
            best_paths(start, stop, *inputs, self.states, scores, paths, *scratch)

        split(work, len(scores), self._workers(batch), self._grain(batch))

    def _workers(self, batch: Sequences) -> int:
        products = len(batch.lengths) * batch.longest * self.padded**2
        return min(self._threads, ceil_div(products, _PRODUCTS_FOR_A_THREAD))

    def _grain(self, batch: Sequences) -> int:
        return ceil_div(_PRODUCTS_AT_ONCE, batch.longest * self.padded**2)
