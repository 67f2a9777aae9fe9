"""The receiver of TS 38.104 annex B, for one antenna whose sent symbols are known.

It takes every symbol as a reference signal, where the annex has only the DM-RS.
"""

import math
from dataclasses import dataclass

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import InputError, Setting
from warpband.dpd._nr.carrier import SYMBOLS_PER_SLOT, Frame

MIN_SYMBOLS = 4
_ACQUISITION_SAMPLES = 1 << 20
_MATCHING_COHERENCE = 0.4  # Over resource blocks, where unrelated symbols give a twelfth.
_SLIP_SAMPLES = 0.3
_SLIP_DEVIATIONS = 6
_PLACING_SYMBOLS = 12
_WINDOW_PLACES = 11
_WORTH_MOVING = 0.05  # Of the error's power, for a whole margin. Noise alone leaves the window.
_EMPTY_POWER = 1e-4  # Of the mean, below which nothing was sent on a symbol or a subcarrier.


@dataclass(frozen=True, eq=False)
class Reference:
    """What was sent. A generator may repeat it."""

    samples: HostArray
    grid: HostArray
    """``[symbols, subcarriers]``: the frame's first symbols, or all."""
    frame: Frame
    oversampling: float
    """Samples for each of the frame's."""


@dataclass(frozen=True)
class Timing:
    """``captured[delay + stretch n] ~ sent[n] exp(2j pi frequency (delay + stretch n))``."""

    delay: float = 0
    frequency: float = 0
    stretch: float = 1


@dataclass(frozen=True, eq=False)
class Reception:
    """The measurement of one antenna."""

    timing: Timing
    span: slice
    """The samples of the capture that were measured."""
    percent: HostArray
    """``[carriers]``."""
    points: HostArray
    """The equalised symbols, ``[symbols, carriers, subcarriers]``."""


def receive(captured: HostArray, sent: Reference) -> Reception:
    """Synchronise with the capture, and measure the symbols that it holds whole."""
    frame = sent.frame
    captured = captured / np.abs(captured).max()
    timing = _acquire(captured, sent.samples)
    numbers, times = _covered_symbols(sent, timing, len(captured))
    ideal = sent.grid[numbers].reshape(len(numbers), frame.band.carriers, -1)
    # A loop that was cut short starts each carrier's phase afresh.
    cycles = np.outer(times - frame.starts[numbers], frame.centres / frame.length)
    restart = np.exp(2j * np.pi * cycles)[..., None]
    ideal = ideal * restart.conj()
    (centred,) = demodulate(captured, frame, sent.oversampling, timing, times, [frame.prefix // 2])
    kept = _matching(centred, ideal)
    numbers, times, ideal = numbers[kept], times[kept], ideal[kept]
    _refuse_slips(centred[kept], ideal, sent, timing.delay + times * sent.oversampling)
    timing = _refined(timing, centred[kept], ideal, times, sent)

    # B.5: the two ends of the window W. B.7: the worse of them counts.
    ends = _window_ends(captured, sent, timing, times, ideal)
    windows = demodulate(captured, frame, sent.oversampling, timing, times, ends)
    slots = np.cumsum(np.diff(numbers // SYMBOLS_PER_SLOT, prepend=0) + (numbers == 0) != 0)
    points = [_equalised(window, ideal, times, slots, frame) for window in windows]
    whole = _whole_symbols(np.sum([np.abs(each - ideal) ** 2 for each in points], axis=(0, 2, 3)))
    times, ideal, slots = times[whole], ideal[whole], slots[whole]
    if len(times) < len(numbers):
        points = [_equalised(window[whole], ideal, times, slots, frame) for window in windows]
    # The equaliser has fitted one symbol's worth of the error away.
    power = (np.abs(ideal) ** 2).sum(axis=(0, 2)) * (1 - 1 / len(times))
    errors = np.array([(np.abs(each - ideal) ** 2).sum(axis=(0, 2)) for each in points]) / power
    edges = np.array([times[0] - frame.prefix, times[-1] + frame.size])
    start, stop = (timing.delay + timing.stretch * sent.oversampling * edges).clip(0, len(captured))
    loops = times[0] * sent.oversampling // len(sent.samples)
    delay = timing.delay + timing.stretch * loops * len(sent.samples)
    return Reception(
        Timing(delay, timing.frequency, timing.stretch),
        slice(round(start), round(stop)),
        100 * np.sqrt(errors.max(axis=0)),
        points[errors.sum(axis=1).argmax()] * restart[kept][whole],
    )


def demodulate(
    signal: HostArray,
    frame: Frame,
    oversampling: float,
    timing: Timing,
    times: HostArray,
    advances: list[int],
) -> HostArray:
    """``[advances, symbols, carriers, subcarriers]``, from FFTs that start early by each advance.

    ``times`` are the symbols' starts in the frame's samples. One chirp-z transform for each carrier
    takes out the frequency offset, the clock's offset and the other carriers.
    """
    from scipy import fft
    from scipy.signal import zoom_fft

    band = frame.band
    step = oversampling * timing.stretch
    first = max(math.floor(timing.delay + step * (times[0] - frame.size)), 0)
    signal = signal[first : math.ceil(timing.delay + step * (times[-1] + 2 * frame.size))]
    length = fft.next_fast_len(math.ceil(len(signal) / step) + frame.size)
    neighbour_hz = band.channel_hz - band.occupied_hz / 2 if band.carriers > 1 else math.inf
    bins, gains = frame.channel_filter(length, min(neighbour_hz, oversampling * frame.rate_hz / 2))
    exact = times + (timing.delay - first) / step
    starts = np.rint(exact).astype(int)
    result = np.empty((len(advances), len(times), band.carriers, band.subcarriers), complex)
    for carrier, centre in enumerate(frame.centres / frame.length):
        edges = timing.frequency + (centre + bins[[0, -1]] / length) / step
        spectrum = np.zeros(length, complex)
        spectrum[bins] = gains * zoom_fft(signal, edges, len(bins), fs=1, endpoint=True)
        own = fft.ifft(spectrum)
        for out, advance in zip(result, advances, strict=True):
            cycles = np.outer(exact - starts + advance, frame.bins / frame.size)
            spectra = fft.fft(own[(starts - advance)[:, None] + np.arange(frame.size)])
            out[:, carrier] = spectra[:, frame.bins] * np.exp(2j * np.pi * cycles)
    return result


def _acquire(captured: HostArray, sent: HostArray) -> Timing:
    """The whole delay within a loop, from the envelopes; then the frequency of what is left."""
    from scipy import fft

    period = len(sent)
    envelope = np.abs(captured)
    envelope = np.minimum(envelope, 3 * np.sqrt(np.mean(envelope**2)))  # Against a glitch.
    # Over a longer stretch than the strongest of these, a clock's offset would smear the peak.
    count = min(len(captured), _ACQUISITION_SAMPLES)
    energy = np.cumsum(np.append(0, envelope))
    places = np.argmax(energy[count:] - energy[:-count]) + np.arange(count)
    folded = np.bincount(places % period, envelope[places] - envelope[places].mean(), period)
    wanted = np.abs(sent) - np.abs(sent).mean()
    delay = int(fft.irfft(fft.rfft(folded) * fft.rfft(wanted).conj(), period).argmax())
    product = captured[places] * sent[(places - delay) % period].conj()
    size = fft.next_fast_len(2 * len(product))
    peak = np.abs(fft.fft(product.astype(np.complex64), size)).argmax()
    return Timing(delay, float(fft.fftfreq(size)[peak]))


def _covered_symbols(sent: Reference, timing: Timing, samples: int) -> tuple[HostArray, HostArray]:
    """The number and the time of each symbol that lies in the capture, through all loops."""
    frame = sent.frame
    power = np.mean(np.abs(sent.grid) ** 2, axis=1)
    sent_numbers = np.flatnonzero(power > _EMPTY_POWER * power.mean())
    loops = np.arange(-1, samples // len(sent.samples) + 1)
    loop_starts = loops * len(sent.samples) / sent.oversampling
    times = np.add.outer(loop_starts, frame.starts[sent_numbers]).ravel()
    starts = times + timing.delay / sent.oversampling
    slack = frame.margin / 2
    inside = (starts - frame.prefix + slack >= 0) & (
        starts + frame.size - slack <= samples / sent.oversampling
    )
    if inside.sum() < MIN_SYMBOLS:
        needed = math.ceil((MIN_SYMBOLS + 1) * (frame.size + frame.prefix) * sent.oversampling)
        raise InputError(
            Setting("captured"),
            f" must hold {MIN_SYMBOLS} whole OFDM symbols (about {needed} samples), got {samples}",
        )
    return np.tile(sent_numbers, len(loops))[inside], times[inside]


def _by_resource_block(values: HostArray) -> HostArray:
    return np.asarray(values.reshape(*values.shape[:-1], -1, 12).sum(axis=-1))


def _matching(received: HostArray, ideal: HostArray) -> slice:
    """The symbols that carry what was sent: not silence or stale data at either end."""
    shared = np.abs(_by_resource_block(received * ideal.conj())) ** 2
    most = _by_resource_block(np.abs(received) ** 2) * _by_resource_block(np.abs(ideal) ** 2)
    (found,) = np.nonzero(shared.sum(axis=(1, 2)) > _MATCHING_COHERENCE * most.sum(axis=(1, 2)))
    if len(found) < MIN_SYMBOLS:
        raise InputError(
            Setting("captured"),
            f" must hold {MIN_SYMBOLS} OFDM symbols of the signal, but {len(found)} of its "
            f"{len(ideal)} match; check the sample rates, and whether I and Q are swapped (",
            Setting("swap_iq=True", "--swap-iq"),
            ")",
        )
    if (lost := found[-1] + 1 - found[0] - len(found)) > 0:
        raise InputError(
            Setting("captured"),
            f" must hold the signal without a break, but {lost} of its OFDM symbols from number "
            f"{found[np.argmax(np.diff(found) > 1)] + 1} on do not match; capture again",
        )
    return slice(found[0], found[-1] + 1)


def _refuse_slips(received: HostArray, ideal: HostArray, sent: Reference, at: HostArray) -> None:
    """A few lost samples leave the symbols whole, but would be read as the amplifier's error."""
    response = _by_resource_block(received * ideal.conj())
    change = response[2:] * response[:-2].conj()  # Across the symbol that the loss has spoilt.
    apart = 1 + response.shape[-1] // 8
    tilts = (change[..., apart:] * change[..., :-apart].conj()).reshape(len(change), -1)
    total = tilts.sum(axis=1, keepdims=True)
    noise = np.linalg.norm((tilts / total).imag, axis=1)
    noise = np.maximum(noise, np.median(noise))  # A narrow carrier's few terms can agree by chance.
    steps = np.abs(np.angle(total[:, 0]) - np.median(np.angle(total)))
    one_sample = 2 * np.pi * 12 * apart / (sent.frame.size * sent.oversampling)
    steps[steps < np.maximum(_SLIP_SAMPLES * one_sample, _SLIP_DEVIATIONS * noise)] = 0
    if steps.any():
        raise InputError(
            Setting("captured"),
            " must hold the signal without a break, but samples are lost or repeated near "
            f"sample {round(at[1 + (steps / noise).argmax()])}; capture again",
        )


def _refined(
    timing: Timing, received: HostArray, ideal: HostArray, times: HostArray, sent: Reference
) -> Timing:
    """The frequency, the clock's offset and the fraction of the delay, from all symbols."""
    frame = sent.frame
    response = _by_resource_block(received * ideal.conj())
    bins = _by_resource_block(frame.bins) / 12
    # First from each symbol to the next, where the phase cannot wrap.
    change = response[1:] * response[:-1].conj()
    half = len(bins) // 2
    tilt = np.vdot(change[..., :half].sum(axis=0), change[..., -half:].sum(axis=0))
    slopes = np.arange(len(times)) * np.angle(tilt) / (bins[-half] - bins[0])
    turned = change * np.exp(-1j * slopes[1] * bins)
    phases = np.cumsum(np.pad(np.angle(turned.sum(axis=-1)), ((1, 0), (0, 0))), axis=0)
    received = received * _rotation(phases, slopes[:, None], frame)
    more_phases, more_slopes = _phase_errors(received, ideal, frame)
    rotation_rate = np.polyfit(times, (phases + more_phases).mean(axis=1), 1)[0]
    to_samples = -frame.size / (2 * np.pi)
    lateness = to_samples * (slopes + more_slopes.mean(axis=1))
    drift, first_late = np.polyfit(times - times[0], lateness, 1)
    response = _by_resource_block((received * ideal.conj()).sum(axis=0))
    first_late += to_samples * np.angle(np.vdot(response[:, :-1], response[:, 1:])) / 12
    return Timing(
        timing.delay + sent.oversampling * (first_late - drift * times[0]),
        timing.frequency + rotation_rate / (2 * np.pi * sent.oversampling),
        1 + drift,
    )


def _window_ends(
    captured: HostArray, sent: Reference, timing: Timing, times: HostArray, ideal: HostArray
) -> list[int]:
    """The advances of the window W, centred on the cyclic prefix as the capture shows it (B.5).

    Echoes blur the prefix's edges, unevenly. Its centre is then where the worse end is at its best.
    """
    frame = sent.frame
    skipped = max((len(times) - _PLACING_SYMBOLS) // 2, 1)  # The outermost may be partly missing.
    times, ideal = times[skipped:-skipped], ideal[skipped:-skipped]
    shifts = np.rint(np.linspace(-1, 1, _WINDOW_PLACES) * frame.margin).astype(int)
    ends = shifts[:, None] + [frame.margin, frame.prefix - frame.margin]
    advances = [frame.prefix // 2, *ends.ravel()]
    centred, *windows = demodulate(captured, frame, sent.oversampling, timing, times, advances)
    rotation = _rotation(*_phase_errors(centred, ideal, frame), frame)
    errors = [np.var(_zero_forced(each * rotation, ideal) - ideal, axis=(0, 2)) for each in windows]
    worse = np.reshape(errors, (len(shifts), -1)).max(axis=1)
    return list(ends[np.argmin(worse * (1 + _WORTH_MOVING * np.abs(shifts) / frame.margin))])


def _equalised(
    received: HostArray, ideal: HostArray, times: HostArray, slots: HostArray, frame: Frame
) -> HostArray:
    """Each slot has its own frequency and timing (B.4, B.5); in FR2 each symbol its phase (C.6)."""
    phases, slopes = _phase_errors(received, ideal, frame)
    for slot in np.unique(slots):
        own = slots == slot
        line = np.vander(times[own] - times[own].mean(), 2)
        onto_line = line @ np.linalg.pinv(line)
        slopes[own] = onto_line @ slopes[own]
        if frame.band.frequency_range == "FR1":
            phases[own] = onto_line @ np.unwrap(phases[own], axis=0)
    return _zero_forced(received * _rotation(phases, slopes, frame), ideal)


def _zero_forced(received: HostArray, ideal: HostArray) -> HostArray:
    response = _response(received, ideal)
    return np.asarray(np.divide(received, response, out=ideal.copy(), where=response != 0))


def _response(received: HostArray, ideal: HostArray) -> HostArray:
    """Of each subcarrier, by least squares; zero where nothing was sent."""
    power = (np.abs(ideal) ** 2).sum(axis=0)
    used = power > _EMPTY_POWER * power.mean()
    return np.asarray((received * ideal.conj()).sum(axis=0) * used / np.where(used, power, 1))


def _phase_errors(
    received: HostArray, ideal: HostArray, frame: Frame
) -> tuple[HostArray, HostArray]:
    """Each symbol's phase and its slope over the subcarriers, ``[symbols, carriers]``."""
    product = received * (_response(received, ideal) * ideal).conj()
    weights = np.abs(product) + np.finfo(float).tiny
    middle = (weights @ frame.bins) / weights.sum(axis=-1)
    offsets = frame.bins - middle[..., None]
    phases = np.angle(product.sum(axis=-1))
    quadrature = (product * np.exp(-1j * phases)[..., None]).imag
    slopes = np.vecdot(offsets, quadrature) / np.vecdot(offsets**2, weights)
    return phases - slopes * middle, slopes


def _rotation(phases: HostArray, slopes: HostArray, frame: Frame) -> HostArray:
    return np.asarray(np.exp(-1j * (phases[..., None] + slopes[..., None] * frame.bins)))


def _whole_symbols(errors: HostArray) -> slice:
    """Without a first or last symbol that is far worse than all others: it is partly missing."""
    is_partial = (errors[[0, -1]] > 2 * errors[1:-1].max()) & (len(errors) >= MIN_SYMBOLS + 2)
    return slice(int(is_partial[0]), len(errors) - int(is_partial[1]))
