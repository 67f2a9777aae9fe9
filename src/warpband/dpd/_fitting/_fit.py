"""Fits from one capture: of the amplifier, and of its inverse."""

from typing import Any

import numpy as np

from warpband._runtime import checks
from warpband._runtime.arrays import HostArray
from warpband._runtime.backend import place
from warpband.dpd._basis import Basis
from warpband.dpd._fitting import _least_squares
from warpband.dpd._fitting._data import Survey, require_aligned, survey, workspace
from warpband.dpd._fitting._least_squares import MIN_RIDGE, Regression
from warpband.dpd._fitting._selection import choose_basis
from warpband.dpd._model import FitReport, Model, for_each_antenna
from warpband.dpd._samples import Signal


def fit_amplifier(
    sent: Any,
    captured: Any,
    basis: Basis | None = None,
    *,
    ridge: float | None = None,
    backend: str | None = None,
    threads: int | None = None,
    device: int | None = None,
    stream: object = None,
) -> Model:
    """A model of each antenna's amplifier, from aligned signals: ``model(sent) ~ captured``.

    Without a ``basis``, one is chosen on held-out samples. ``ridge`` (on unit-norm columns) pulls
    the coefficients towards a plain gain; left out, it follows the fit's error, up to 1e-4.
    """
    check_settings(basis, ridge)
    with workspace(place(backend, threads, device, stream)) as space:
        source, target = Signal.of("sent", sent), Signal.of("captured", captured)
        found = survey(space, source, target)
        require_aligned(found)
        regression = Regression(space, source, target, np.ones(source.antennas))
        return fitted_model(regression, basis, ridge, found, np.abs(found.gain), None)


def fit_predistorter(
    sent: Any,
    captured: Any,
    basis: Basis | None = None,
    *,
    target_gain: Any = None,
    limit: Any = None,
    ridge: float | None = None,
    backend: str | None = None,
    threads: int | None = None,
    device: int | None = None,
    stream: object = None,
) -> Model:
    """A predistorter by indirect learning: ``model(captured / target_gain) ~ sent``.

    Ahead of the amplifier, it makes the two together a gain of ``target_gain``. That is by default
    the peak gain ``max|captured| / max|sent|``, the most that the amplifier can keep up at its peak.
    ``limit`` is by default ``max|sent|``, the largest drive that the capture covers. Each is one
    number, or one for each antenna. ``basis`` and ``ridge`` are as in `fit_amplifier`.
    """
    check_settings(basis, ridge)
    with workspace(place(backend, threads, device, stream)) as space:
        target, source = Signal.of("sent", sent), Signal.of("captured", captured)
        found = survey(space, target, source)
        require_aligned(found)
        gain, peak = gain_and_limit(found, target_gain, limit)
        return fitted_model(
            Regression(space, source, target, gain), basis, ridge, found, gain, peak
        )


def check_settings(basis: Basis | None, ridge: float | None) -> None:
    if basis is not None:
        checks.instance("basis", basis, Basis)
    if ridge is not None:
        checks.number("ridge", ridge, MIN_RIDGE, 1e3)


def gain_and_limit(found: Survey, target_gain: Any, limit: Any) -> tuple[HostArray, HostArray]:
    """The two settings for each antenna, or else their defaults."""
    gain = found.captured_peak / found.sent_peak if target_gain is None else target_gain
    peak = found.sent_peak if limit is None else limit
    antennas = len(found.gain)
    return for_each_antenna("target_gain", gain, antennas), for_each_antenna(
        "limit", peak, antennas
    )


def fitted_model(
    regression: Regression,
    basis: Basis | None,
    ridge: float | None,
    found: Survey,
    gain: HostArray,
    limit: HostArray | None,
) -> Model:
    basis = choose_basis(regression, ridge) if basis is None else basis
    solution = _least_squares.fit(regression, basis, ridge)
    report = FitReport(
        nmse_db=10 * np.log10(solution.error),
        condition_number=solution.condition_number,
        ridge=solution.ridge,
        target_gain=gain,
        power_given_up_db=20 * np.log10(np.abs(found.gain) / gain),
    )
    return Model(basis, solution.coefficients, limit, report=report)
