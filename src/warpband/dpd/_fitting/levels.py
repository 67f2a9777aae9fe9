"""The levels of a signal and its capture, block by block, and whether they are aligned."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpband._runtime import arrays, checks, iq
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.errors import InputError, Setting
from warpband._runtime.iq import Signal
from warpband.dpd._fitting.cpu import Engine
from warpband.dpd._fitting.regression import read_padded

MIN_SAMPLES = 32
USE_ALIGN = "; dpd.align(sent, captured) gives aligned signals"
_LAGS = range(-2, 3)
_MIN_COHERENCE = 0.5
_TINY = 1e-300


@dataclass(frozen=True)
class Blocks:
    """Sums over consecutive blocks, ``[antennas, blocks]``. Some have `_LAGS` as a first axis."""

    samples: int
    """In a block."""
    sent_peak: Array
    captured_peak: Array
    sent_energy: Array
    captured_energies: Array
    products: Array

    @property
    def xp(self) -> Any:
        """NumPy, or CuPy where a GPU holds many blocks."""
        return arrays.namespace(self.sent_peak)

    @functools.cached_property
    def active(self) -> Array:
        """Those in which something is sent."""
        return self.sent_energy > 0.1 * self.sent_energy.mean(axis=1, keepdims=True)

    @functools.cached_property
    def coherence(self) -> Array:
        """The normalised correlation of each block, at each lag."""
        return _normalised(self.products, self.sent_energy, self.captured_energies)

    def pooled_coherence(self, marked: Array) -> HostArray:
        """That of the marked blocks together."""
        return np.asarray(_normalised(*self._pooled(marked)))

    def _pooled(self, marked: Array) -> list[HostArray]:
        sums = self.products, self.sent_energy, self.captured_energies
        return [arrays.to_host(inner(marked, each)) for each in sums]

    def in_step(self) -> Array:
        """Those that correlate well, and best at the lag at which most do."""
        xp = self.xp
        best = self.coherence.max(axis=0) * self.active
        # The 98th percentile. NumPy's own function takes several times as long as a sort.
        below, share = divmod(0.98 * (best.shape[1] - 1), 1)
        near = xp.sort(best)[:, int(below) :][:, :2]
        strong = best >= 0.9 * ((1 - share) * near[:, :1] + share * near[:, -1:])
        votes = strong & (self.coherence >= best * (1 - 1e-6))
        nearness = xp.asarray(1 - 1e-6 * np.abs(_LAGS)[:, None])
        return votes[(votes.sum(axis=2) * nearness).argmax(axis=0), xp.arange(len(best))]

    def levels(self, sound: Array) -> "Levels":
        sound = self.xp.asarray(sound)
        products, sent, captured = self._pooled(sound)
        return Levels(
            sent_peak=arrays.to_host(self.sent_peak.max(axis=1)),
            captured_peak=arrays.to_host((self.captured_peak * sound).max(axis=1)),
            gain=products[_LAGS.index(0)] / (sent + _TINY),
            coherence=_normalised(products, sent, captured),
        )


@dataclass(frozen=True)
class Levels:
    """For each antenna. All but ``sent_peak`` are of the capture's sound part."""

    sent_peak: HostArray
    captured_peak: HostArray
    gain: HostArray
    """The complex least-squares gain."""
    coherence: HostArray
    """``[lags, antennas]``."""

    @property
    def aligned(self) -> HostArray:
        """Whether the correlation is strong, and peaks within a sample of no delay."""
        near = self.coherence[1:-1].max(axis=0)
        far = self.coherence[[0, -1]].max(axis=0)
        return np.asarray((near >= _MIN_COHERENCE) & (far <= near * 1.001))

    @property
    def delay_samples(self) -> HostArray:
        return np.asarray(delay_of(self.coherence))


def inner(a: Array, b: Array) -> Array:
    """The sum of ``conj(a) * b`` over the last axis."""
    if isinstance(b, np.ndarray):
        return np.vecdot(a.astype(b.dtype, copy=False), b)
    return ((a.conj() if a.dtype.kind == "c" else a) * b).sum(axis=-1)


def _normalised(products: Array, sent: Array, captured: Array) -> Array:
    xp = arrays.namespace(products)
    return abs(products) / (xp.sqrt(sent) * xp.sqrt(captured) + _TINY)


def delay_of(coherence: Array) -> Array:
    """Of aligned signals, roughly: the top of a parabola through the three middle lags."""
    xp = arrays.namespace(coherence)
    early, middle, late = coherence[1:-1]
    slope = (late - early) / 2
    return slope / xp.maximum(xp.maximum(2 * middle - early - late, abs(slope)), 1e-4)


def pieces(engine: Engine, signal: Signal, block: int) -> Iterator[tuple[int, int]]:
    """Whole blocks, of which the last may reach beyond the signal."""
    step = max(engine.piece_values // (4 * signal.antennas * block), 1) * block
    end = signal.samples + -signal.samples % block
    return ((start, min(start + step, end)) for start in range(0, end, step))


def measure_blocks(engine: Engine, sent: Signal, captured: Signal) -> Blocks:
    """One pass over both signals, which refuses those that are short, silent or not finite."""
    iq.require_same_shape(sent, captured, USE_ALIGN)
    if sent.samples < MIN_SAMPLES:
        raise InputError(
            *checks.named(sent.name),
            f" must have at least {MIN_SAMPLES} samples, got {sent.samples}{sent.shape_advice}",
        )
    block = int(max(np.clip(sent.samples // 64, 32, 64), min(sent.samples >> 12, 1024)))
    reach = _LAGS[-1]
    parts = []
    with np.errstate(invalid="ignore", over="ignore"):
        for start, stop in pieces(engine, sent, block):
            x = read_padded(engine, sent, start, stop)
            y = read_padded(engine, captured, start - reach, stop + reach)
            parts.append(engine.block_sums(x, y, block))
    blocks = Blocks(block, *engine.joined(parts))
    for signal, energy in (sent, blocks.sent_energy), (captured, blocks.captured_energies[reach]):
        totals = arrays.to_host(energy.sum(axis=1))
        if not np.isfinite(totals).all():
            raise iq.not_finite(signal.name)
        iq.require_non_zero(signal.name, totals)
    return blocks


def require_aligned(levels: Levels) -> None:
    if not levels.aligned.all():
        antenna = int(np.argmin(levels.aligned))
        best = levels.coherence[:, antenna].max()
        symptom = (
            f"their correlation is only {best:.2f}, or its phase changes during the capture"
            if best < _MIN_COHERENCE
            else "their correlation peaks two or more samples away"
        )
        raise unaligned(antenna, f"they are unaligned or unrelated ({symptom})")


def unaligned(antenna: int, symptom: str) -> InputError:
    rule = f" must be aligned, but on antenna {antenna} {symptom}{USE_ALIGN}"
    return InputError(Setting("sent"), " and ", Setting("captured"), rule)
