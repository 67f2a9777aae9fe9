"""Fits from one capture: of the amplifier, and of its inverse."""

from typing import Any

import numpy as np

from warpband._runtime import checks
from warpband._runtime.arrays import HostArray
from warpband._runtime.backend import place
from warpband.dpd._basis import PLAIN, Basis, memory_polynomial
from warpband.dpd._fitting._data import Survey, require_aligned, survey, workspace
from warpband.dpd._fitting._least_squares import MIN_RIDGE, condition_number, error_of, solve
from warpband.dpd._fitting._regression import Regression, RehearsedRegression
from warpband.dpd._fitting._selection import choose_basis
from warpband.dpd._model import FitReport, Model, for_each_antenna
from warpband.dpd._samples import Signal

FIRST_GUESS = memory_polynomial(order=7, taps=4, look_ahead=1)
"""Rich enough to take most of the distortion away, and too plain to go wrong."""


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
    the peak gain ``max|captured| / max|sent|``, the most that the amplifier keeps up at its peak.
    ``limit`` is by default ``max|sent|``, the largest drive that the capture covers. Each is one
    number, or one for each antenna. ``ridge`` is as in `fit_amplifier`.

    Without a ``basis``, the amplifier is modelled too, and a second round of learning on that model
    joins the capture. The basis is chosen on held-out samples of both.
    """
    check_settings(basis, ridge)
    with workspace(place(backend, threads, device, stream)) as space:
        target, source = Signal.of("sent", sent), Signal.of("captured", captured)
        found = survey(space, target, source)
        require_aligned(found)
        gain, peak = gain_and_limit(found, target_gain, limit)
        return inverse_model(Regression(space, source, target, gain), basis, ridge, found, peak)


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
    gain = for_each_antenna("target_gain", gain, antennas)
    return gain, for_each_antenna("limit", peak, antennas)


def inverse_model(
    regression: Regression,
    basis: Basis | None,
    ridge: float | None,
    found: Survey,
    limit: HostArray,
) -> Model:
    """The predistorter of a regression from the capture to what was sent."""
    gain = regression.divisor
    if basis is None:
        space, captured, sent = regression.space, regression.source, regression.target
        forward = Regression(space, sent, captured, np.ones(len(gain)))
        amplifier = fitted_model(forward, None, ridge, found, gain, None)
        guess = fitted_model(regression, FIRST_GUESS, ridge, found, gain, limit)
        regression = RehearsedRegression(space, captured, sent, gain, guess, amplifier)
    return fitted_model(regression, basis, ridge, found, gain, limit)


def fitted_model(
    regression: Regression,
    basis: Basis | None,
    ridge: float | None,
    found: Survey,
    gain: HostArray,
    limit: HostArray | None,
) -> Model:
    """The regression solved for every antenna, with its report."""
    basis, summed = choose_basis(regression, ridge) if basis is None else (basis, None)
    span = basis.memory_samples + basis.look_ahead_samples
    regression.require_samples(2 * len(basis) + span, f"a basis of {len(basis)} terms")
    plain = basis.terms.index(PLAIN) if PLAIN in basis.terms else None
    grams = regression.grams(basis, range(len(gain)), [regression.rows_for(basis)])
    groups = []
    for gram in grams if summed is None else [summed]:
        coefficients, ridges = solve(gram, plain, ridge)
        groups.append((coefficients, ridges, error_of(gram, coefficients), condition_number(gram)))
    coefficients, ridges, errors, conditions = map(np.concatenate, zip(*groups, strict=True))
    report = FitReport(
        nmse_db=10 * np.log10(errors),
        condition_number=conditions,
        ridge=ridges,
        target_gain=gain,
        power_given_up_db=20 * np.log10(np.abs(found.gain) / gain),
    )
    return Model(basis, coefficients, limit, report=report)
