"""Learning a predistorter with the amplifier in the loop."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from warpband._runtime import arrays, checks
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.backend import place
from warpband.dpd import _terms
from warpband.dpd._align import align
from warpband.dpd._basis import Basis, memory_polynomial
from warpband.dpd._fitting._data import Survey, Workspace, require_aligned, survey, workspace
from warpband.dpd._fitting._fit import (
    FIRST_GUESS,
    check_settings,
    fitted_model,
    gain_and_limit,
    inverse_model,
)
from warpband.dpd._fitting._regression import Regression
from warpband.dpd._model import Model
from warpband.dpd._samples import Signal

MAX_ITERATIONS = 1000
_INVERSE = FIRST_GUESS + memory_polynomial(order=1, taps=12, look_ahead=4)
_INVERSE_RIDGE = 1e-2  # Out of band its gain must stay near the plain one, or errors there grow.
_LAST_CHOICE = 3  # By this capture the corrections are small, and the best basis has settled.
_NOISE_DB = 0.2  # By this much, captures of one drive may differ.

_log = logging.getLogger("warpband")


def learn_predistorter(
    amplifier: Callable[[Any], Any],
    signal: Any,
    basis: Basis | None = None,
    *,
    iterations: int = 6,
    target_gain: Any = None,
    limit: Any = None,
    ridge: float | None = None,
    backend: str | None = None,
    threads: int | None = None,
    device: int | None = None,
    stream: object = None,
) -> Model:
    """A predistorter that makes ``amplifier(model(signal))`` equal ``target_gain * signal``.

    ``amplifier`` is called ``iterations`` times, with complex64 shaped and placed like ``signal``,
    and returns its capture; one that is not aligned is passed through `align`. The first call is
    without predistortion, and starts the model as `fit_predistorter` does, whose settings these
    are. Each further one fits the model to the last drive plus ``Q(signal) - Q(capture / gain)``:
    a Newton step, with Q a small model of the amplifier's inverse. A step that made things worse
    is taken back and halved.
    """
    if not callable(amplifier):
        raise checks.refusal("amplifier", amplifier, "a function from a signal to its capture")
    iterations = checks.integer("iterations", iterations, 1, MAX_ITERATIONS)
    check_settings(basis, ridge)
    with workspace(place(backend, threads, device, stream)) as space:
        loop = _Loop(space, amplifier, Signal.of("signal", signal))
        captured, found = loop.capture(loop.wanted)
        gain, peak = gain_and_limit(found, target_gain, limit)
        regression = loop.regression(captured, loop.wanted, gain)
        if iterations == 1:
            return inverse_model(regression, basis, ridge, found, peak)
        inverse = inverse_model(regression, _INVERSE, _INVERSE_RIDGE, found, peak)
        model = inverse if basis is None else inverse_model(regression, basis, ridge, found, peak)
        ideal = _apply(inverse, loop.wanted)
        best_db, step = np.full(len(gain), np.inf), np.ones(len(gain))
        base = correction = space.xp.zeros_like(loop.wanted)
        for iteration in range(2, iterations + 1):
            drive = _apply(model, loop.wanted)
            output = loop.capture(_terms.limited(drive, peak))[0] / loop.column(gain)
            error_db = loop.error_db(output, model.basis)
            _log.info("capture %d of %d: NMSE %.1f dB", iteration, iterations, error_db.max())
            better = error_db < best_db + _NOISE_DB
            best_db, step = np.minimum(error_db, best_db), np.where(better, step, step / 2)
            base = space.xp.where(loop.column(better), drive, base)
            correction = space.xp.where(
                loop.column(better), ideal - _apply(inverse, output), correction
            )
            regression = loop.regression(loop.wanted, base + loop.column(step) * correction)
            kept = basis if iteration <= _LAST_CHOICE else model.basis
            model = fitted_model(regression, kept, ridge, found, gain, peak)
    assert model.report is not None
    return replace(model, report=replace(model.report, nmse_db=best_db))


class _Loop:
    """The amplifier and the signal, with every array as complex128 ``[antennas, samples]``."""

    def __init__(self, space: Workspace, amplifier: Callable[[Any], Any], signal: Signal) -> None:
        survey(space, signal, signal)  # Nothing silent or infinite may reach the amplifier.
        self._space, self._amplifier, self._signal = space, amplifier, signal
        self.wanted = space.read(signal.name, signal.rows)

    def capture(self, drive: Array) -> tuple[Array, Survey]:
        """What the amplifier makes of ``drive``, aligned with the signal."""
        space, signal = self._space, self._signal
        sent = signal.alike(drive.astype(np.complex64))
        captured = Signal.of("the amplifier's capture", self._amplifier(sent))
        found = survey(space, signal, captured) if captured.samples == signal.samples else None
        if found is None or not found.aligned.all():
            captured = replace(captured, rows=self._aligned(captured))
            found = survey(space, signal, captured)
            require_aligned(found)
        return space.read(captured.name, captured.rows), found

    def _aligned(self, captured: Signal) -> HostArray:
        """Where the capture does not cover the signal, that stands in, as if without error."""
        wanted = arrays.to_host(self.wanted)
        found = align(wanted, arrays.to_host(captured.rows))
        rows = wanted * np.abs(found.gain)[:, None]
        rows[:, found.start : found.start + found.captured.shape[1]] = found.captured
        return np.asarray(rows)

    def regression(
        self, source: Array, target: Array, divisor: HostArray | None = None
    ) -> Regression:
        first, second = (replace(self._signal, rows=rows) for rows in (source, target))
        return Regression(
            self._space, first, second, np.ones(len(source)) if divisor is None else divisor
        )

    def column(self, values: HostArray) -> Array:
        return self._space.xp.asarray(values[:, None])

    def error_db(self, output: Array, basis: Basis) -> HostArray:
        inside = slice(basis.memory_samples, output.shape[1] - basis.look_ahead_samples)
        error, power = (
            (abs(v[:, inside]) ** 2).sum(axis=1) for v in (output - self.wanted, self.wanted)
        )
        return np.asarray(10 * np.log10(arrays.to_host(error / power) + 1e-30))


def _apply(model: Model, rows: Array) -> Array:
    """The model without its limiter, in float64."""
    margins = (model.basis.memory_samples, model.basis.look_ahead_samples)
    padded = arrays.namespace(rows).pad(rows, ((0, 0), margins))
    return _terms.evaluate(model.basis, model.coefficients, padded)
