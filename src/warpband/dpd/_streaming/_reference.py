"""The model's equation in float64: the judge of the other back ends."""

import copy

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband.dpd import _samples, _terms
from warpband.dpd._model import Model
from warpband.dpd._streaming._plan import limits_of


class Engine:
    def __init__(self, model: Model) -> None:
        self.update(model)
        self.reset()
        self.clipped_samples = 0

    def update(self, model: Model) -> None:
        self._model = model

    def reset(self) -> None:
        span = self._model.basis.memory_samples + self._model.basis.look_ahead_samples
        self.history = np.zeros((self._model.antennas, span), np.complex128)

    def rehearse(self, rows: HostArray, out: HostArray) -> None:
        copy.copy(self).run(rows, out)

    def run(self, rows: HostArray, out: HostArray) -> None:
        model = self._model
        padded = np.concatenate([self.history, _samples.decode(rows)], axis=1)
        with np.errstate(invalid="ignore", over="ignore"):  # Such samples pass through quietly.
            values = _terms.evaluate(model.basis, model.coefficients, padded)
            self.clipped_samples += _samples.encode(_terms.limited(values, limits_of(model)), out)
        self.history = padded[:, rows.shape[1] :].copy()
