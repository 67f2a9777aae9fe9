"""One round of the closed loop: from a state and a capture to the next state."""

import functools
import zlib
from dataclasses import replace

import numpy as np

from warpband._runtime import arrays
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.iq import Signal
from warpband.dpd import _metrics, _terms
from warpband.dpd._align import align
from warpband.dpd._basis import memory_polynomial
from warpband.dpd._fitting.cpu import Engine
from warpband.dpd._fitting.fit import (
    FIRST_GUESS,
    MOST_OWN_DELAY_SAMPLES,
    adjacent_weights,
    examined,
    fitted_model,
    inverse_model,
)
from warpband.dpd._fitting.levels import measure_blocks
from warpband.dpd._fitting.regression import Regression, resampled
from warpband.dpd._fitting.screening import Screened, screen, sound_frames
from warpband.dpd._fitting.settings import Settings
from warpband.dpd._fitting.state import Plan, Round, State
from warpband.dpd._model import Model, for_each_antenna

_INVERSE = Settings(
    basis=FIRST_GUESS + memory_polynomial(order=1, taps=12, look_ahead=4),
    ridge=1e-2,  # Out of band its gain must stay near the plain one, or errors there grow.
)
_LAST_CHOICE = 3  # By this capture the corrections are small, and the best basis has settled.
_LAST_CHOICE_OF_TERMS = 5
_FEW_TERMS_RIDGE = 1e-7  # The terms hold no noise here, and the loop corrects what they get wrong.
_NOISE_DB = 0.2  # By this much, captures of one drive may differ.
_LEAST_STEP = 0.25
_MOST_JITTER = 0.05  # In samples, in radians, and of the gain.


def drive_of(engine: Engine, model: Model | None, wanted: Array, *, limited: bool = True) -> Array:
    """In float64. Without a model, it is the signal itself."""
    if model is None:
        return wanted
    margins = (model.basis.memory_samples, model.basis.look_ahead_samples)
    drive = engine.evaluate(
        model.basis, model.coefficients, engine.xp.pad(wanted, ((0, 0), margins))
    )
    if model.limit is None or not limited:
        return drive
    return _terms.limited(drive, np.broadcast_to(model.limit, model.antennas))


def checksum_of(rows: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(arrays.to_host(rows[:1])).data)


def advanced(engine: Engine, plan: Plan, state: State, captured: Signal) -> State:
    wanted = engine.read("signal", plan.signal)
    capture, covered, aligning = _screened(engine, plan, state, captured)
    first = not state.rounds
    if first:
        state, capture = _begun(plan.settings, state, capture, wanted, covered)
    else:
        capture = capture.without_dc(state.receivers_dc)

    def column(values: HostArray) -> Array:
        return engine.xp.asarray(values[:, None])

    # Where the capture has nothing sound, the signal stands in, as if without error.
    sound = np.zeros(plan.signal.shape, bool)
    sound[:, covered] = capture.sound_samples
    output = wanted.copy()
    output[:, covered] = engine.read(captured.name, capture.captured.rows)
    output[:, covered] /= column(capture.levels.gain)
    score_db, latest = _measured(plan, capture, arrays.to_host(output), sound)
    if not aligning or plan.settings.target_gain is not None:  # Else the receiver's gain may vary.
        ratio = capture.levels.gain / state.gain
        output *= column(np.abs(ratio) if aligning else ratio)
    output = engine.xp.where(engine.xp.asarray(sound), output, wanted)

    if first:
        # The first fit is the model to beat, though all that is known is the error without it.
        state = replace(state, best_db=score_db - 2 * _NOISE_DB * (state.best is None))
    assert state.inverse is not None
    tried, best = state.next, state.best
    excess_db = score_db - state.best_db
    if tried and best and tried.basis != best.basis:  # The antennas must then go together.
        excess_db[:] = excess_db.mean()
    improved, usable = excess_db <= 0, excess_db < _NOISE_DB
    state = replace(
        state,
        rounds=(*state.rounds, replace(latest, best=improved | first)),
        best_db=np.where(improved, score_db, state.best_db),
        aligning=aligning,
        checksum=checksum_of(captured.rows),
    )
    if tried is None or best is None:
        model = inverse_model(capture, plan.settings, state.gain, state.limit)
        return replace(state, next=model, best=model)

    # Once rounds gain no more than noise could, shorter steps average that noise out.
    gained = (excess_db < -_NOISE_DB) | first
    step = np.clip(state.step * np.where(gained, 2, 0.5), _LEAST_STEP, 1)
    drive = drive_of(engine, tried, wanted, limited=False)
    correction = drive_of(engine, state.inverse, wanted) - drive_of(engine, state.inverse, output)
    goal = engine.xp.where(
        column(usable),
        drive + column(step) * correction,
        (drive + drive_of(engine, best, wanted, limited=False)) / 2,
    )
    settings = plan.settings
    if settings.terms and settings.ridge is None:
        settings = replace(settings, ridge=_FEW_TERMS_RIDGE)
    if len(state.rounds) > (_LAST_CHOICE_OF_TERMS if settings.terms else _LAST_CHOICE):
        settings = replace(settings, basis=tried.basis)
    regression = Regression(engine, Signal("signal", wanted, False), Signal("drive", goal, False))
    model = fitted_model(regression, settings, capture, state.gain, state.limit)
    return replace(state, next=model, best=_merged(best, tried, improved, latest), step=step)


def _screened(
    engine: Engine, plan: Plan, state: State, captured: Signal
) -> tuple[Screened, slice, bool]:
    """The capture beside the part of the signal that it covers, and whether that took `align`."""
    signal = Signal("signal", plan.signal, plan.single)
    if not state.aligning:  # Once, and so that no later step meets the capture's own format.
        captured = replace(captured, rows=engine.read(captured.name, captured.rows))
    aligning = state.aligning or not _in_step(engine, state, signal, captured)
    start = 0
    if aligning:
        pair = align(plan.signal, arrays.to_host(captured.rows))
        signal, captured = replace(signal, rows=pair.sent), replace(captured, rows=pair.captured)
        start = pair.start
    capture = screen(engine, signal, captured, plan.settings.basis)
    return capture, slice(start, start + signal.samples), aligning


def _in_step(engine: Engine, state: State, signal: Signal, captured: Signal) -> bool:
    """Whether delay and phase are the amplifier's own, for the model to undo, not the bench's.

    After the first capture the model has undone them, so any that show are the bench's.
    """
    if captured.samples != signal.samples:
        return False
    blocks = measure_blocks(engine, signal, captured)
    levels = blocks.levels(blocks.in_step())
    jitter = np.abs(levels.delay_samples).max()
    if state.rounds:
        jitter = max(jitter, np.abs(levels.gain / state.gain - 1).max())
    if not levels.aligned.all() or jitter > (
        _MOST_JITTER if state.rounds else MOST_OWN_DELAY_SAMPLES
    ):
        return False
    path = align(signal.rows[:1], arrays.to_host(captured.rows[:1]))
    return not (path.frequency_offset.any() or path.clock_offset.any())


def _begun(
    settings: Settings, state: State, capture: Screened, wanted: Array, covered: slice
) -> tuple[State, Screened]:
    """The first capture sets the target, and gives the small inverse that steers each step."""
    receivers_dc = settings.receivers_dc(capture)
    capture = examined(capture, settings)
    gain, limit = settings.gain_and_limit(capture.levels)
    drive = drive_of(capture.engine, state.next, wanted)
    if settings.limit is None:
        limit = arrays.to_host(abs(drive).max(axis=1))
        if state.next and state.next.limit is not None:
            limit = for_each_antenna("limit", state.next.limit, len(gain))
    driven = replace(capture, sent=replace(capture.sent, rows=drive[:, covered]))
    inverse = replace(inverse_model(driven, _INVERSE, gain, limit), limit=None)
    state = replace(state, inverse=inverse, gain=gain, limit=limit, step=np.ones(len(gain)))
    return replace(state, receivers_dc=receivers_dc), capture


def _measured(
    plan: Plan, capture: Screened, output: HostArray, sound: HostArray
) -> tuple[HostArray, Round]:
    """The weighted error by which rounds are compared, and the round's figures."""
    settings = plan.settings
    ends = min(64, output.shape[1] // 8)  # Where the memory of model and amplifier is not full.
    counted = np.pad(sound[:, ends:-ends], ((0, 0), (ends, ends)))
    error = (output - plan.signal) * counted
    energy = np.vecdot(plan.signal, plan.signal * counted).real + 1e-300
    weights = resampled(adjacent_weights(settings, capture), error.shape[1])
    weighted = np.fft.fft(error, norm="ortho") * weights
    score_db, nmse_db = (_metrics.ratio_db(np.vecdot(e, e).real, energy) for e in (weighted, error))
    sides = np.full((2, len(output)), np.nan)
    if settings.sample_rate_hz and settings.bandwidth_hz:
        band = {"sample_rate_hz": settings.sample_rate_hz, "bandwidth_hz": settings.bandwidth_hz}
        measure = functools.partial(_metrics.unchecked_aclr, carriers=plan.carriers, **band)
        for antenna, row in enumerate(output):
            places, frame_length = sound_frames(sound[antenna], plan.frame_length)
            found = measure(row[places], frame_length=frame_length)
            sides[:, antenna] = found.lower_db, found.upper_db
    return score_db, Round(
        nmse_db, sides[0], sides[1], sound.mean(axis=1), np.ones(len(output), bool)
    )


def _merged(best: Model, tried: Model, improved: HostArray, latest: Round) -> Model:
    """The model that was tried, for the antennas that it improved, with their measured error."""
    if not improved.any() or tried.report is None:
        return best
    figures = vars(replace(tried.report, nmse_db=latest.nmse_db))
    if improved.all():
        return replace(tried, report=replace(tried.report, **figures))
    earlier = vars(best.report or tried.report)
    figures = {name: np.where(improved, figures[name], earlier[name]) for name in figures}
    coefficients = np.where(improved[:, None], tried.coefficients, best.coefficients)
    return replace(tried, coefficients=coefficients, report=replace(tried.report, **figures))
