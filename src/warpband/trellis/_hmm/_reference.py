"""Hidden Markov models in plain NumPy, on logarithms, one sequence at a time."""

from collections.abc import Iterator

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband.trellis._decoder import Site
from warpband.trellis._hmm._sequences import Sequences
from warpband.trellis._hmm._tables import Expectations, Logs

_log_sum = np.logaddexp.reduce


def warmup(states: int, site: Site) -> None:
    """There is nothing to compile."""


class Engine:
    def __init__(self, batch: Sequences, states: int, site: Site) -> None:
        self._batch, self._states = batch, states

    def log_likelihood(self, logs: Logs) -> HostArray:
        scores = np.zeros(len(self._batch.begins))
        for index, _, emitted in self._each(logs):
            scores[index] = _log_sum(_forward(logs, emitted)[-1])
        return scores

    def posteriors(self, logs: Logs) -> tuple[HostArray, HostArray]:
        scores = np.zeros(len(self._batch.begins))
        posteriors = np.zeros((len(self._batch.rows), self._states))
        for index, steps, emitted in self._each(logs):
            scores[index], posteriors[steps], _ = _smooth(logs, emitted)
        return scores, posteriors

    def expectations(self, logs: Logs) -> tuple[HostArray, Expectations]:
        scores = np.zeros(len(self._batch.begins))
        start, transition = np.zeros_like(logs.start), np.zeros_like(logs.transition)
        emission = np.zeros_like(self._table(logs))
        for index, steps, emitted in self._each(logs):
            scores[index], posteriors, moves = _smooth(logs, emitted)
            start += posteriors[0]
            transition += moves
            np.add.at(emission, self._batch.rows[steps], posteriors)
        return scores, Expectations(start, transition, emission)

    def best_path(self, logs: Logs) -> tuple[HostArray, HostArray]:
        scores = np.zeros(len(self._batch.begins))
        paths = np.full(len(self._batch.rows), -1, np.int32)
        for index, steps, emitted in self._each(logs):
            best, origins = logs.start + emitted[0], []
            for emission in emitted[1:]:
                through = best[:, None] + logs.transition
                origins.append(through.argmax(axis=0))
                best = through.max(axis=0) + emission
            path = [best.argmax()]
            for origin in reversed(origins):
                path.append(origin[path[-1]])
            scores[index], paths[steps] = best.max(), path[::-1]
        return scores, paths

    def _each(self, logs: Logs) -> Iterator[tuple[int, slice, HostArray]]:
        """Each sequence that is not empty: its number, its rows and its emissions ``[T, S]``."""
        for index in np.flatnonzero(self._batch.lengths):
            begin = self._batch.begins[index]
            steps = slice(begin, begin + self._batch.lengths[index])
            yield int(index), steps, self._table(logs)[self._batch.rows[steps]]

    def _table(self, logs: Logs) -> HostArray:
        return np.asarray(self._batch.log_likelihoods) if logs.emission is None else logs.emission


def _forward(logs: Logs, emitted: HostArray) -> HostArray:
    alpha = np.empty_like(emitted)
    alpha[0] = logs.start + emitted[0]
    for t in range(1, len(emitted)):
        alpha[t] = _log_sum(alpha[t - 1, :, None] + logs.transition, axis=0) + emitted[t]
    return alpha


def _smooth(logs: Logs, emitted: HostArray) -> tuple[float, HostArray, HostArray]:
    """The log-likelihood, the posteriors, and the expected number of each transition."""
    alpha, beta = _forward(logs, emitted), np.zeros_like(emitted)
    score, moves = _log_sum(alpha[-1]), np.zeros_like(logs.transition)
    if score == -np.inf:
        return score, beta, moves
    for t in reversed(range(len(emitted) - 1)):
        onward = logs.transition + emitted[t + 1] + beta[t + 1]
        beta[t] = _log_sum(onward, axis=1)
        moves += np.exp(alpha[t, :, None] + onward - score)
    joint = alpha + beta
    return score, np.exp(joint - _log_sum(joint, axis=1, keepdims=True)), moves
