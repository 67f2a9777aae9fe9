"""Fits from one capture: of the amplifier, and of its inverse."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from warpband._runtime import arrays, iq
from warpband._runtime.arrays import HostArray
from warpband._runtime.backend import Placement, place
from warpband._runtime.errors import InputError, Setting
from warpband._runtime.iq import Signal
from warpband.dpd import _diagnosis
from warpband.dpd._basis import PLAIN, Basis, Term, memory_polynomial
from warpband.dpd._fitting import cpu, cuda, sparse
from warpband.dpd._fitting.least_squares import condition_number, error_of, solve
from warpband.dpd._fitting.levels import unaligned
from warpband.dpd._fitting.regression import AugmentedRegression, Regression
from warpband.dpd._fitting.screening import Screened, screen
from warpband.dpd._fitting.selection import choose_basis
from warpband.dpd._fitting.settings import DcOffset, Settings
from warpband.dpd._model import FitReport, Model

FIRST_GUESS = memory_polynomial(order=7, taps=4, look_ahead=1)
"""Rich enough to take most of the distortion away, and too plain to go wrong."""
MOST_OWN_DELAY_SAMPLES = 0.25
"""Undoing more takes look-ahead, which a basis may not have."""
_ADJACENT_WEIGHTS = {0: 1, 0.4: 6, 1: 3}
"""On the error's amplitude, up to each distance from the band, over its width."""
_EXAMINED_ANTENNAS = 4
_EXAMINED_SAMPLES = 1 << 14
_LEAST_INDEPENDENCE = 0.02


def fit_amplifier(
    sent: Any,
    captured: Any,
    basis: Basis | None = None,
    *,
    terms: int | None = None,
    for_tables: bool = False,
    sample_rate_hz: float | None = None,
    bandwidth_hz: float | None = None,
    ridge: float | None = None,
    backend: str | None = None,
    threads: int | None = None,
    device: int | None = None,
    stream: object = None,
) -> Model:
    """Fit a behavioural model of each antenna's PA by least squares: ``model(sent) ~ captured``.

    Glitches, gaps and stale data are left out, as in ``fit_predistorter``.

    Args:
        sent: The PA's input, ``[antennas, samples]`` or ``[samples]``.
        captured: Its output, of the same shape and aligned with it, as by ``align``.
        basis: The model's terms. By default they are chosen on held-out samples.
        terms, for_tables, sample_rate_hz, bandwidth_hz, ridge: As for ``fit_predistorter``.
        backend, threads, device, stream: Where the work runs; see ``warpband``.

    Returns:
        The model, with no limiter. Its ``report`` has the fit's error.

    Raises:
        InputError: The signals are unaligned or too short for the basis, or most of the capture
            does not follow the signal.

    Examples:
        >>> x = dpd.ofdm_signal(samples=4096, sample_rate_hz=100e6, bandwidth_hz=20e6, seed=1)
        >>> y = x - 0.1 * x * abs(x) ** 2
        >>> model = dpd.fit_amplifier(x, y, dpd.memory_polynomial(order=3, taps=1))
        >>> model.coefficients.real.round(3)
        array([[ 1. , -0.1]])
    """
    settings = Settings(
        basis=basis,
        terms=terms,
        for_tables=for_tables,
        sample_rate_hz=sample_rate_hz,
        bandwidth_hz=bandwidth_hz,
        ridge=ridge,
    )
    with engine_at(place(backend, threads, device, stream)) as engine:
        capture = screen(engine, Signal.of("sent", sent), Signal.of("captured", captured), basis)
        return fitted_model(capture.regression(), settings, capture, capture.levels.gain, None)


def fit_predistorter(
    sent: Any,
    captured: Any,
    basis: Basis | None = None,
    *,
    terms: int | None = None,
    for_tables: bool = False,
    sample_rate_hz: float | None = None,
    bandwidth_hz: float | None = None,
    target_gain: Any = None,
    limit: Any = None,
    dc_offset: DcOffset | None = None,
    ridge: float | None = None,
    backend: str | None = None,
    threads: int | None = None,
    device: int | None = None,
    stream: object = None,
) -> Model:
    """Fit a predistorter by indirect learning: ``model(captured / target_gain) ~ sent``.

    Glitches, gaps and stale data are left out (see ``report.sound_fraction``), and steps of gain
    and phase are divided out. For a capture that is not yet aligned, use ``fit_capture``.

    Args:
        sent: The PA's input, ``[antennas, samples]`` or ``[samples]``.
        captured: Its output, of the same shape and aligned with it, as by ``align``.
        basis: The model's terms. By default they are chosen on held-out samples of the capture, and
            of a simulated one with DPD on.
        terms: Choose at most this many terms, one by one, from ``basis`` or else from about 400.
            The error in the adjacent channels is weighted up.
        for_tables: Keep to the terms that ``tabulate`` carries.
        sample_rate_hz: The signals' sample rate, which the model keeps.
        bandwidth_hz: The width of the band, which says where the adjacent channels are. By default
            the signal shows that.
        target_gain: The linear gain of DPD and PA together, once or for each antenna. By default
            the peak gain ``max|captured| / max|sent|``. An array then backs off as far as its most
            compressed antenna must, and keeps its relative gains and phases.
        limit: The largest magnitude of the drive, once or for each antenna. By default
            ``max|sent|``.
        dc_offset: Whose the capture's DC offset is. The "receiver"'s is ignored, and the
            "transmitter"'s is cancelled. By default the distortion must show which.
        ridge: The regularisation, on unit-norm columns, which pulls the coefficients towards a
            plain gain. By default it follows the fit's error, up to 1e-4.
        backend, threads, device, stream: Where the work runs; see ``warpband``.

    Returns:
        The predistorter. Its ``report`` has the fit's error and the back-off.

    Raises:
        InputError: The signals are unaligned or swapped, or the capture is clipped or too narrow,
            or most of it does not follow the signal.

    Examples:
        >>> band = dict(sample_rate_hz=100e6, bandwidth_hz=20e6)
        >>> x = dpd.ofdm_signal(samples=8192, seed=1, **band)
        >>> pa = channel.RappAmplifier()
        >>> model = dpd.fit_predistorter(x, pa(x), dpd.memory_polynomial(order=7, taps=3))
        >>> round(dpd.aclr(pa(x), **band).worse_db)
        -32
        >>> dpd.aclr(pa(model(x)), **band).worse_db < -50
        True
    """
    settings = Settings(
        basis=basis,
        terms=terms,
        for_tables=for_tables,
        sample_rate_hz=sample_rate_hz,
        bandwidth_hz=bandwidth_hz,
        target_gain=target_gain,
        limit=limit,
        dc_offset=dc_offset,
        ridge=ridge,
    )
    with engine_at(place(backend, threads, device, stream)) as engine:
        capture = screen(engine, Signal.of("sent", sent), Signal.of("captured", captured), basis)
        capture = examined(capture, settings)
        return inverse_model(capture, settings, *settings.gain_and_limit(capture.levels))


@contextlib.contextmanager
def engine_at(placement: Placement) -> Iterator[cpu.Engine]:
    """The engine of one fit, with its GPU current or BLAS held to its threads."""
    gpu = placement.gpu() if placement.backend == "cuda" else None
    with gpu.active() if gpu else cpu.blas_within(placement.threads):
        yield cuda.Engine(gpu) if gpu else cpu.Engine()


def excerpts(capture: Screened) -> Iterator[tuple[int, HostArray, HostArray]]:
    """A few antennas, each with what was sent and captured around its sound peak, on the host."""
    last = capture.sent.antennas - 1
    for antenna in sorted(
        {last * k // (_EXAMINED_ANTENNAS - 1) for k in range(_EXAMINED_ANTENNAS)}
    ):
        around = capture.around_peak(antenna, _EXAMINED_SAMPLES)
        pair = capture.sent, capture.captured
        x, y = (iq.decode(arrays.to_host(s.rows[antenna : antenna + 1, around]))[0] for s in pair)
        yield antenna, x, y


def examined(capture: Screened, settings: Settings) -> Screened:
    """Refuse what no predistorter can be made from, and take the receiver's DC offset out."""
    delays = np.abs(capture.levels.delay_samples)
    if delays.max() > MOST_OWN_DELAY_SAMPLES:
        raise unaligned(int(delays.argmax()), f"they are about {delays.max():.1f} samples apart")
    capture = capture.without_dc(settings.receivers_dc(capture))
    _, sent, captured = zip(*excerpts(capture), strict=True)
    # These two are the same for every antenna of a bench.
    _diagnosis.require_order(sent[0], captured[0])
    _diagnosis.require_regrowth(sent[0], captured[0])
    _diagnosis.require_round_limit(sent, captured, capture.engine.gram_on_host)
    return capture


def inverse_model(
    capture: Screened, settings: Settings, gain: HostArray, limit: HostArray
) -> Model:
    """The predistorter that makes the amplifier's gain ``gain``."""
    regression = capture.regression(gain)
    chooses = settings.basis is None or settings.terms is not None
    if chooses and not (settings.basis and settings.basis.neighbours):
        plain = Settings(ridge=settings.ridge)
        amplifier = fitted_model(capture.regression(), plain, capture, gain, None)
        guess = fitted_model(regression, replace(plain, basis=FIRST_GUESS), capture, gain, limit)
        regression = AugmentedRegression(**vars(regression), first_guess=guess, amplifier=amplifier)
    return fitted_model(regression, settings, capture, gain, limit)


def adjacent_weights(settings: Settings, capture: Screened) -> HostArray:
    """For equal steps of frequency, in the FFT's order."""
    if settings.bandwidth_hz and settings.sample_rate_hz:
        offsets = np.abs(np.fft.fftfreq(4096)) * settings.sample_rate_hz / settings.bandwidth_hz
        distances = offsets - 0.5
    else:
        distances = _diagnosis.distances_from(np.stack([x for _, x, _ in excerpts(capture)]))
    within = [distances <= edge for edge in _ADJACENT_WEIGHTS]
    return np.select(within, [*_ADJACENT_WEIGHTS.values()], 1.0)


def fitted_model(
    regression: Regression,
    settings: Settings,
    capture: Screened,
    gain: HostArray,
    limit: HostArray | None,
) -> Model:
    """The regression solved for every antenna, with its report."""
    weighted, summed = None, None
    if settings.terms:
        weighted = replace(regression, weights=adjacent_weights(settings, capture))
        pool = settings.admitted(settings.basis or sparse.candidates())
        regression.require_samples(
            2 * settings.terms + pool.span_samples, f"{settings.terms} terms"
        )
        basis = sparse.choose_terms(weighted, pool, settings.terms)
    elif settings.basis:
        basis = settings.admitted(settings.basis)
    else:
        basis, summed = choose_basis(regression, settings.ridge, settings.admits)
    regression.require_samples(
        2 * len(basis) + basis.span_samples, f"a basis of {len(basis)} terms"
    )
    if basis.neighbours:
        _require_independent(capture, basis)
    plain = basis.terms.index(PLAIN) if PLAIN in basis.terms else None
    weighted_grams = weighted and weighted.grams(basis)
    groups = []
    for gram in regression.grams(basis) if summed is None else [summed]:
        solved = regression.engine.batched(next(weighted_grams) if weighted_grams else gram)
        coefficients, ridges = solve(solved, plain, settings.ridge)
        groups.append((coefficients, ridges, error_of(gram, coefficients), condition_number(gram)))
    coefficients, ridges, errors, conditions = map(np.concatenate, zip(*groups, strict=True))
    report = FitReport(
        nmse_db=10 * np.log10(errors),
        condition_number=conditions,
        ridge=ridges,
        target_gain=np.abs(gain),
        power_given_up_db=20 * np.log10(np.abs(capture.levels.gain / gain)),
        sound_fraction=capture.sound.mean(axis=1),
    )
    return Model(basis, coefficients, limit, report=report, sample_rate_hz=settings.sample_rate_hz)


def _require_independent(capture: Screened, basis: Basis) -> None:
    """An antenna's own terms can be told from its neighbours' only if their signals differ."""
    branches = sorted({term.branch for term in basis.terms})
    samples = Basis((Term(delays=(0,), branch=k) for k in branches), neighbours=basis.neighbours)
    gram = np.concatenate(list(capture.regression().grams(samples)))
    if (dependent := condition_number(gram) ** -2 < _LEAST_INDEPENDENCE).any():
        raise InputError(
            Setting("sent"),
            f" must tell antenna {dependent.argmax()} from its neighbours for a crossover basis, "
            "but they send copies of one signal; train on independent signals, or on more beams "
            "than an antenna has neighbours",
        )
