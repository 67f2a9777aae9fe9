"""Faults of a whole capture that no fit can work around, found on the host."""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import InputError, Setting
from warpband._runtime.integers import ceil_div
from warpband.dpd._basis import Basis, Term

_FRAME = 256
_RAIL_WIDTH = 1e-4
_LEAST_ON_RAILS = 4
_LEAST_SQUARENESS = 1e-5
_OCCUPIED = 1e-2  # Of the strongest bins' power.
_CLEANER = 0.5
_LEAST_REGROWTH = 1e-6
_DRIVE_REGROWTH = 1e-4
_LEAST_PASSED = 0.4
_CORNERS = Basis(
    [
        *(Term(delays=(0,), power=power) for power in (2, 4, 6, 8)),
        Term(conjugate_delays=(0,)),
        *(Term(delays=(delay,)) for delay in range(-2, 3)),
        Term(conjugate_delays=(0, 0, 0), power=4, branch=1),
    ],
    neighbours=[[1], [0]],
)
"""An amplifier, and last what a converter's corners add. The capture is branch 1."""


def require_unclipped(sent: HostArray, captured: HostArray) -> None:
    """Refuse a capture ``[antennas, samples]`` whose I or Q piles up at a converter's rails."""
    for antenna, (x, y) in enumerate(zip(sent, captured, strict=True)):
        if (count := _on_rails(y)) and not _on_rails(x):
            raise InputError(
                Setting("captured"),
                f" is clipped: on antenna {antenna}, {count} samples have I or Q at the "
                "receiver's full scale, so the peaks are lost; capture again with less gain",
            )


def require_round_limit(
    sent: Sequence[HostArray],
    captured: Sequence[HostArray],
    gram: Callable[[Basis, list[HostArray], HostArray], HostArray],
) -> None:
    """An amplifier limits the magnitude, and a converter I and Q, even if its rails are blurred.

    The corners of that square put ``conj(y)^3`` into the highest samples of an antenna.
    ``gram`` gives ``A^H A`` from a basis, each branch's input and the target.
    """
    if len(sent[0]) < 8 * _FRAME:
        return
    x, y = (_looped_halves(each, _CORNERS.memory_samples) for each in (sent, captured))
    halves = gram(_CORNERS, [x, y], y[:, _CORNERS.memory_samples : -_CORNERS.look_ahead_samples])
    halves = halves.reshape(len(sent), 2, *halves.shape[1:])
    whole = halves.sum(axis=1)
    # What the other columns leave of the square and of y, and the products of those in each half.
    rests = np.concatenate([-_weights(whole, 2), np.tile(np.eye(2), (len(whole), 1, 1))], axis=1)
    left = rests[:, None].conj().mT @ halves @ rests[:, None]
    explained = 2 * (np.abs(left[..., 0, 1]) ** 2 / (np.abs(left[..., 0, 0]) + 1e-300)).min(axis=1)
    error = left[..., 1, 1].real.sum(axis=1)
    if (explained > np.maximum(_LEAST_SQUARENESS * whole[:, -1, -1].real, 0.1 * error)).any():
        raise InputError(
            Setting("captured"),
            " is clipped: its I and Q are limited separately, as at a receiver's full scale, so "
            "the peaks are lost; capture again with less gain",
        )


def _curve(x: HostArray, terms: int) -> list[HostArray]:
    """``x |x|^2``, ``x |x|^4`` and so on."""
    return [*itertools.accumulate([x.real**2 + x.imag**2] * terms, np.multiply, initial=x)][1:]


def _taps(x: HostArray) -> list[HostArray]:
    """The signal as a loop, from two samples early to two late."""
    looped = np.concatenate([x[-2:], x, x[:2]])
    return [looped[start : start + len(x)] for start in range(5)]


def _looped_halves(rows: Sequence[HostArray], margin: int) -> HostArray:
    """Both halves of each signal, with a peak of 1, and with margins as if it were a loop."""
    length = ceil_div(len(rows[0]), 2) + 2 * margin
    halves = np.empty((len(rows), 2, length), complex)
    for (first, second), row in zip(halves, rows, strict=True):
        looped = np.concatenate([row[-margin:], row, row[:margin]])
        scale = 1 / np.abs(row).max()
        np.multiply(looped[:length], scale, out=first)
        np.multiply(looped[-length:], scale, out=second)
    return halves.reshape(-1, length)


def _weights(gram: HostArray, targets: int) -> HostArray:
    """Least squares for the last columns, from the others."""
    inverse = np.linalg.pinv(gram[..., :-targets, :-targets], 1e-12, hermitian=True)
    return np.asarray(inverse @ gram[..., :-targets, -targets:])


def _on_rails(values: HostArray) -> int:
    """A signal thins out towards its extremes, and a glitch has nothing just below it."""
    on, just_below, approaching = np.zeros((3, len(values)), bool)
    for part in values.real, values.imag, -values.real, -values.imag:
        top = part.max()
        on |= part >= top * (1 - _RAIL_WIDTH)
        just_below |= part >= top * 0.985
        approaching |= part >= top * 0.8
    # A loop repeats its peaks, and each of the four sides has a largest value anyway.
    rail, near, further = (len(np.unique(values[m])) for m in (on, just_below, approaching))
    piled = rail - 4 >= _LEAST_ON_RAILS + 2 * (near - rail) and further - rail >= rail / 4
    return int(on.sum()) if piled else 0


def spectra(signals: HostArray) -> HostArray:
    """``[..., frames, bins]``, in the FFT's order, under a window that leaks next to nothing."""
    length = min(_FRAME, signals.shape[-1])
    frames = signals[..., : signals.shape[-1] // length * length]
    return np.fft.fft(frames.reshape(*signals.shape[:-1], -1, length) * _window(length))


@functools.lru_cache(maxsize=4)
def _window(length: int) -> HostArray:
    return np.kaiser(length, 10)


def distances_from(signals: HostArray) -> HostArray:
    """Of each bin of `spectra` from those that ``[antennas, samples]`` fill, over their width."""
    return _distances(np.mean(np.abs(spectra(signals)) ** 2, axis=(0, 1)))


def _distances(power: HostArray) -> HostArray:
    filled = power >= _OCCUPIED * np.quantile(power[power >= power.mean()], 0.25)
    bins = np.arange(len(power))
    apart = np.abs((bins[:, None] - bins[filled] + len(bins) // 2) % len(bins) - len(bins) // 2)
    return np.asarray(apart.min(axis=1) / filled.sum())


def _regrowth(sent: HostArray, captured: HostArray) -> HostArray:
    """The share of each one's power that lies beside the band."""
    power = np.abs(spectra(np.stack([sent, captured]))) ** 2
    distances = _distances(power[1].mean(axis=0))
    beside = (distances > 0.1) & (distances < 0.5)
    totals = power.sum(axis=2)
    active = totals[0] > 0.1 * totals[0].mean()
    shares = power[:, active][..., beside].sum(axis=2) / (totals[:, active] + 1e-300)
    return np.asarray(np.median(shares, axis=1))  # Which ignores the seams of a pieced signal.


def is_predistorted(sent: HostArray, captured: HostArray) -> bool:
    """Whether what was sent is a drive, and not the signal that the amplifier should put out."""
    before, after = _regrowth(sent, captured)
    return bool(before > max(_LEAST_REGROWTH, min(_DRIVE_REGROWTH, after / _CLEANER)))


def require_order(sent: HostArray, captured: HostArray) -> None:
    """With a predistorted drive the capture is cleaner too, but then it is compressed."""
    power = np.abs(sent) ** 2
    gains = [
        abs(np.vdot(sent * weight, captured)) / np.sum(power * weight) for weight in (1, power)
    ]
    if gains[1] <= gains[0]:
        return
    before, after = _regrowth(sent, captured)
    if before > max(_LEAST_REGROWTH, after / _CLEANER):
        raise InputError(
            Setting("sent"),
            " and ",
            Setting("captured"),
            " seem to be swapped, as the first is the distorted and compressed one; the right "
            "order is the amplifier's input, and then its output",
        )


def require_regrowth(sent: HostArray, captured: HostArray) -> None:
    """Refuse a capture that lacks the regrowth which its distortion within the band implies."""
    x = sent * (1 / np.abs(sent).max())
    curve = _curve(x, 3)
    *columns, y = map(spectra, [*curve, *_taps(x), captured])
    distances = _distances(np.mean(np.abs(columns[-3]) ** 2, axis=0))
    inside, outer = distances == 0, (distances > 0.5) & (distances < 0.8)
    matrix = np.stack([each[:, inside].ravel() for each in (*columns, y)])
    weights = _weights(matrix.conj() @ matrix.T, 1)[:, 0]
    misfit = np.mean(np.abs(weights @ matrix[:-1] - matrix[-1]) ** 2)
    curve_there = np.stack([each[:, outer].ravel() for each in columns[: len(curve)]])
    expected, found = weights[: len(curve)] @ curve_there, y[:, outer].ravel()
    energy = np.vdot(expected, expected).real
    sent_there = np.sum(np.abs(weights[len(curve) :].sum() * columns[-1][:, outer]) ** 2)
    least = max(10 * sent_there, _LEAST_REGROWTH * np.vdot(y, y).real, 50 * misfit)
    if energy > least and abs(np.vdot(expected, found)) < _LEAST_PASSED * energy:
        raise InputError(
            Setting("captured"),
            " is too narrow: it lacks the distortion beside the signal's band, which a "
            "predistorter must see; capture three times the signal's bandwidth, or at least 2.5",
        )
