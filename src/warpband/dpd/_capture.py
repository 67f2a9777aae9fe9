"""From a bench capture to a predistorter, with the figures measured before and predicted after."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpband._runtime import checks
from warpband._runtime.arrays import HostArray, to_host
from warpband._runtime.backend import place
from warpband._runtime.errors import InputError, Setting
from warpband._runtime.iq import Signal
from warpband.dpd._align import Alignment, align
from warpband.dpd._basis import Basis, memory_polynomial
from warpband.dpd._diagnosis import is_predistorted
from warpband.dpd._fitting.fit import engine_at, examined, excerpts, fitted_model, inverse_model
from warpband.dpd._fitting.least_squares import MIN_RIDGE
from warpband.dpd._fitting.rounds import drive_of
from warpband.dpd._fitting.screening import Screened, screen, sound_frames
from warpband.dpd._fitting.settings import DcOffset, Settings
from warpband.dpd._metrics import aclr, evm_db, nmse_db, unchecked_aclr
from warpband.dpd._model import Model
from warpband.dpd._recordings import pair_at_one_rate

_SIMULATED_SAMPLES = 1 << 15
_FILTER = memory_polynomial(order=1, taps=16, look_ahead=8, conjugate=True, dc=True)
_LINEAR_DB = -40  # What the best filter leaves, less what the amplifier's model leaves.
_OTHER_RIDGE = 1 / 30
_AGREEMENT_DB = 4
_CAPTURED_SHARE = 0.9  # Of its sample rate, what a capture holds after resampling.
_BOUNDED = "SENT's own ACLR is the limit here. If SENT is pieced together, give --frame-length."
Figures = dict[str, HostArray]


@dataclass(frozen=True, eq=False, kw_only=True)
class CaptureFit:
    """What ``fit_capture`` found. Signals are ``[antennas, samples]``, and figures ``[antennas]``.

    Attributes:
        model: The predistorter.
        amplifier: The PA model through which the outputs are simulated.
        alignment: The delay, gain and offsets of the capture.
        backend: The back end that did the work.
        sample_rate_hz: The signal's sample rate, if it is known.
        bandwidth_hz, carriers, frame_length: As they were given.
        sent: The signal, from the start of a frame. Of a long capture, an excerpt.
        outputs: The PA's outputs for ``sent``: "measured", "simulated_back_off" (without DPD, at
            the same gain as with it) and "simulated_predistorted".
        figures: For each output, "nmse_db"; with a band also "aclr_lower_db", "aclr_upper_db" and
            "evm_db". Under "sent" is that signal's own ACLR, which no predistorter improves on.
            Outputs and figures that the capture cannot support are missing.
        notes: What was left out, and why.
    """

    model: Model
    amplifier: Model
    alignment: Alignment
    backend: str
    sample_rate_hz: float | None
    bandwidth_hz: float | None
    carriers: int
    frame_length: int | None
    sent: HostArray
    outputs: dict[str, HostArray]
    figures: dict[str, Figures]
    notes: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """Give the figures as plain numbers.

        Returns:
            What ``warpband dpd fit --json`` prints.
        """
        pair = self.alignment
        assert self.model.report is not None
        assert self.amplifier.report is not None
        columns = {
            "delay_samples": pair.delay_samples,
            "gain": np.abs(pair.gain),
            "phase_rad": np.angle(pair.gain),
            "frequency_offset_hz": pair.frequency_offset * (self.sample_rate_hz or np.nan),
            "clock_offset_ppm": 1e6 * pair.clock_offset,
            "sound_fraction": self.model.report.sound_fraction,
            "coherence": pair.coherence,
            "target_gain": self.model.report.target_gain,
            "power_given_up_db": self.model.report.power_given_up_db,
            "limit": np.broadcast_to(self.model.limit, self.model.antennas),
            "fit_nmse_db": self.model.report.nmse_db,
            "amplifier_model_nmse_db": self.amplifier.report.nmse_db,
        }

        def of(antenna: int, values: Figures) -> dict[str, Any]:
            return {name: float(each[antenna]) for name, each in values.items()}

        return {
            "samples": pair.sent.shape[1],
            "sample_rate_hz": self.sample_rate_hz,
            "bandwidth_hz": self.bandwidth_hz,
            "terms": len(self.model.basis),
            "notes": self.notes,
            "antennas": [
                of(k, columns) | {stage: of(k, own) for stage, own in self.figures.items()}
                for k in range(self.model.antennas)
            ],
        }


def fit_capture(
    sent: Any,
    captured: Any = None,
    basis: Basis | None = None,
    *,
    terms: int | None = None,
    for_tables: bool = False,
    sample_rate_hz: float | None = None,
    captured_rate_hz: float | None = None,
    bandwidth_hz: float | None = None,
    carriers: int = 1,
    frame_length: int | None = None,
    check_bandwidth: bool = True,
    target_gain: Any = None,
    limit: Any = None,
    dc_offset: DcOffset | None = None,
    progress: Callable[[str], object] | None = None,
    backend: str | None = None,
    threads: int | None = None,
    device: int | None = None,
    **reading: Any,
) -> CaptureFit:
    """Align a capture, fit a predistorter, and predict its effect through a PA model.

    This is ``warpband dpd fit``. The PA model comes from the same capture, so the bench may differ
    from the prediction by a few dB either way.

    Args:
        sent: The PA's input: ``[antennas, samples]``, ``[samples]`` or a file's path.
        captured: Its output, likewise, at any delay. Left out, it is in the file ``sent`` too:
            under ``captured_variable``, or else the second half of the channels.
        basis, terms, for_tables: The model's terms, as for ``fit_predistorter``.
        sample_rate_hz: The signal's sample rate. By default what the files state.
        captured_rate_hz: The capture's, if it differs. The capture is then resampled.
        bandwidth_hz: The width of all carriers together. It adds ACLR and EVM to the figures.
        carriers, frame_length, check_bandwidth: As for ``aclr``.
        target_gain, limit, dc_offset: As for ``fit_predistorter``.
        progress: A function that is given the name of each step after the alignment, as it begins.
        backend, threads, device: Where the work runs; see ``warpband``.
        **reading: For files, the settings of ``io.open``, of which ``swap_iq`` applies to the
            capture alone. Also ``samples``, the most to take from each file (2**20), and
            ``sent_variable``, ``captured_variable`` and ``captured_dtype``.

    Returns:
        The two models, the alignment, and each output with its figures.

    Raises:
        InputError: A file cannot be read, or ``align`` or ``fit_predistorter`` refuses the capture.

    Examples:
        >>> band = dict(sample_rate_hz=100e6, bandwidth_hz=20e6)
        >>> x = dpd.ofdm_signal(samples=512, subcarriers=64, seed=1, **band)
        >>> y = channel.RappAmplifier()(x)
        >>> fit = dpd.fit_capture(x, y, dpd.memory_polynomial(order=5, taps=3), **band)
        >>> fit.figures["simulated_predistorted"]["evm_db"] < fit.figures["measured"]["evm_db"] - 10
        array([ True])
    """
    checks.optional("progress", progress, Callable)
    placement = place(backend, threads, device)
    announce = progress or (lambda step: None)
    source, rows, own_hz = pair_at_one_rate(
        sent, captured, sample_rate_hz, captured_rate_hz, reading
    )
    rate_hz = source.sample_rate_hz
    if bandwidth_hz is not None and rate_hz is None:
        advice = " needs ", Setting("sample_rate_hz="), ", as the signals state none"
        raise InputError(Setting("bandwidth_hz"), *advice)
    if frame_length is not None:
        checks.integer("frame_length", frame_length, 1, source.samples.shape[1])
    band: dict[str, Any] = {"sample_rate_hz": rate_hz, "bandwidth_hz": bandwidth_hz}
    pair = align(source.samples, rows)
    first = -pair.start % (frame_length or 1)
    figures: dict[str, Figures] = {"sent": {}}
    adjacent = False
    if bandwidth_hz is not None:
        framing: dict[str, Any] = {"carriers": carriers, "frame_length": frame_length}
        own = aclr(pair.sent[:, first:], check_bandwidth=check_bandwidth, **framing, **band)
        figures["sent"] = {"aclr_lower_db": own.lower_db, "aclr_upper_db": own.upper_db}
        adjacent = not own_hz or _CAPTURED_SHARE * own_hz >= bandwidth_hz * (1 + 2 / carriers)
    targets = {"target_gain": target_gain, "limit": limit, "dc_offset": dc_offset}
    settings = Settings(basis=basis, terms=terms, for_tables=for_tables, **targets, **band)
    measure = functools.partial(_figures, band, carriers if adjacent else None, frame_length)

    with engine_at(placement) as engine:
        signals = Signal.of("sent", pair.sent), Signal.of("captured", pair.captured)
        screened = screen(engine, *signals, basis)
        capture = examined(screened, settings)
        announce("Fitting the predistorter")
        gain, peak = settings.gain_and_limit(capture.levels)
        model = inverse_model(capture, settings, gain, peak)
        announce("Modelling the PA")
        y, sound = to_host(capture.captured.rows), capture.sound_samples
        figures["measured"] = measure(pair.sent[:, first:], y[:, first:], sound[:, first:])
        part = _excerpt(capture, first, frame_length)
        x = pair.sent[:, part]
        amplifier, other, distortion_db = _amplifiers(capture, part, settings)
        announce("Simulating")

        def through(signal: HostArray, *chain: Model) -> HostArray:
            values = engine.read("sent", signal)
            for link in chain:
                values = drive_of(engine, link, values)
            return to_host(values).astype(np.complex64)

        outputs = {"measured": y[:, part].astype(np.complex64)}
        notes = _findings(screened, capture)
        if bandwidth_hz is not None and not adjacent:
            notes.append("No ACLR is given: the capture does not cover the adjacent channels.")
        if any(is_predistorted(*both) for _, *both in excerpts(capture)):
            notes.append(
                "No prediction is given: SENT is distorted or predistorted itself, and the signal "
                "that it stands for is not known. `dpd learn` runs further rounds."
            )
        elif distortion_db < _LINEAR_DB:
            notes.append(
                "No prediction is given: the capture is already linear, so the model does next to "
                "nothing. It was probably made with predistortion on: capture without, or go on "
                "with `dpd learn --start`."
            )
        else:
            backed_off = x * np.abs(gain / capture.levels.gain)[:, None]
            simulated = {
                "simulated_back_off": through(backed_off, amplifier),
                "simulated_predistorted": through(x, model, amplifier),
            }
            predicted = {stage: measure(x, output) for stage, output in simulated.items()}
            after, second = (
                predicted["simulated_predistorted"],
                measure(x, through(x, model, other)),
            )
            if max(np.abs(after[name] - second[name]).max() for name in after) > _AGREEMENT_DB:
                notes.append(
                    "No prediction is given: PA models that explain this capture "
                    "equally well disagree on it. A longer capture may settle that."
                )
            else:
                outputs |= simulated
                figures |= predicted
                if adjacent and any((after[k] < db + 1).any() for k, db in figures["sent"].items()):
                    notes.append(_BOUNDED)
    return CaptureFit(
        model=model,
        amplifier=amplifier,
        alignment=pair,
        backend=placement.backend,
        carriers=carriers,
        frame_length=frame_length,
        sent=x,
        outputs=outputs,
        figures=figures,
        notes=tuple(notes),
        **band,
    )


def _figures(
    band: dict[str, Any],
    carriers: int | None,
    frame_length: int | None,
    reference: HostArray,
    output: HostArray,
    sound: HostArray | None = None,
) -> Figures:
    """On each antenna's sound frames. Without ``carriers``, there is no ACLR."""
    found = []
    masks = np.ones(output.shape, bool) if sound is None else sound
    for x, y, mask in zip(reference, output, masks, strict=True):
        trim = min(128, int(mask.sum()) // 4)  # Where the models' memory is not yet full.
        own = {"nmse_db": nmse_db(x[mask], y[mask], trim=trim, remove_gain=True)}
        if band["bandwidth_hz"] is not None:
            places, length = sound_frames(mask, frame_length)
            if carriers:
                sides = unchecked_aclr(y[places], carriers=carriers, frame_length=length, **band)
                own |= {"aclr_lower_db": sides.lower_db, "aclr_upper_db": sides.upper_db}
            own["evm_db"] = evm_db(x[places], y[places], frame_length=length, **band)
        found.append(own)
    return {name: np.array([own[name] for own in found]) for name in found[0]}


def _excerpt(capture: Screened, first: int, frame_length: int | None) -> slice:
    """Whole frames that are sound on every antenna, if possible with the peak among them."""
    frame = frame_length or 1
    length = max(_SIMULATED_SAMPLES // frame, 1) * frame
    if capture.sent.samples - first < 1.5 * length:
        return slice(first, capture.sent.samples)
    starts = range(first, capture.sent.samples - length + 1, frame)
    block = capture.blocks.samples
    heights = to_host(capture.blocks.sent_peak) * capture.sound / capture.levels.sent_peak[:, None]

    def merit(start: int) -> float:
        blocks = np.s_[:, start // block : (start + length) // block + 1]
        return float(
            capture.sound[blocks].mean(axis=1).min() + 4 * heights[blocks].max(axis=1).mean()
        )

    best = max([*starts[:: max(length // 8 // frame, 1)], starts[-1]], key=merit)
    return slice(best, best + length)


def _amplifiers(capture: Screened, part: slice, given: Settings) -> tuple[Model, Model, float]:
    """The PA model, another that differs where the capture says least, and their distortion."""
    regression = capture.regression().within(part)

    def fitted(**settings: Any) -> Model:
        own = Settings(sample_rate_hz=given.sample_rate_hz, **settings)
        return fitted_model(regression, own, capture, capture.levels.gain, None)

    amplifier, linear = fitted(), fitted(basis=_FILTER)
    assert amplifier.report is not None
    assert linear.report is not None
    ridge = max(amplifier.report.ridge.mean() * _OTHER_RIDGE, MIN_RIDGE)
    distortion = 10 ** (linear.report.nmse_db / 10) - 10 ** (amplifier.report.nmse_db / 10)
    return (
        amplifier,
        fitted(basis=amplifier.basis, ridge=ridge),
        10 * np.log10(max(distortion.max(), 1e-12)),
    )


def _findings(screened: Screened, capture: Screened) -> list[str]:
    share = capture.sound.mean(axis=1).min()
    notes = {
        f"Only {share:.1%} of the capture was fitted: the rest does not follow SENT (glitches, "
        "lost samples or stale data).": share < 1,
        f"The gain or phase changes by up to {capture.gain_change:.1%} during the capture; that "
        "was divided out.": capture.gain_change > 0,
        "The receiver's DC offset was taken out.": (screened.dc != capture.dc).any(),
    }
    return [note for note, holds in notes.items() if holds]
