"""The levels of a signal and its capture, block by block, and whether they are aligned."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from warpband._runtime import checks, iq
from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import InputError, Setting
from warpband._runtime.iq import Signal
from warpband.dpd._fitting.cpu import BlockSums, Engine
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
    sent_peak: HostArray
    captured_peak: HostArray
    sent_energy: HostArray
    captured_energies: HostArray
    products: HostArray

    @functools.cached_property
    def active(self) -> HostArray:
        """Those in which something is sent."""
        return np.asarray(self.sent_energy > 0.1 * self.sent_energy.mean(axis=1, keepdims=True))

    @functools.cached_property
    def coherence(self) -> HostArray:
        """The normalised correlation of each block, at each lag."""
        return _normalised(self.products, self.sent_energy, self.captured_energies)

    def pooled_coherence(self, marked: HostArray) -> HostArray:
        """That of the marked blocks together."""
        sums = self.products, self.sent_energy, self.captured_energies
        return _normalised(*(np.vecdot(marked.astype(each.dtype), each) for each in sums))

    def in_step(self) -> HostArray:
        """Those that correlate well, and best at the lag at which most do."""
        best = self.coherence.max(axis=0) * self.active
        # The 98th percentile. NumPy's own function takes several times as long as a sort.
        below, share = divmod(0.98 * (best.shape[1] - 1), 1)
        near = np.sort(best)[:, int(below) :][:, :2]
        strong = best >= 0.9 * ((1 - share) * near[:, :1] + share * near[:, -1:])
        votes = strong & (self.coherence >= best * (1 - 1e-6))
        nearness = 1 - 1e-6 * np.abs(_LAGS)[:, None]
        return np.asarray(votes[(votes.sum(axis=2) * nearness).argmax(axis=0), range(len(best))])

    def levels(self, sound: HostArray) -> "Levels":
        def total(values: HostArray) -> HostArray:
            return np.asarray(np.vecdot(sound.astype(values.dtype), values))

        return Levels(
            sent_peak=self.sent_peak.max(axis=1),
            captured_peak=(self.captured_peak * sound).max(axis=1),
            gain=total(self.products[_LAGS.index(0)]) / (total(self.sent_energy) + _TINY),
            coherence=self.pooled_coherence(sound),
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
        return delay_of(self.coherence)


def _normalised(products: HostArray, sent: HostArray, captured: HostArray) -> HostArray:
    scale = np.sqrt(captured)
    scale *= np.sqrt(sent)
    scale += _TINY
    return np.asarray(np.divide(np.abs(products), scale, out=scale))


def delay_of(coherence: HostArray) -> HostArray:
    """Of aligned signals, roughly: the top of a parabola through the three middle lags."""
    early, middle, late = coherence[1:-1]
    bend = np.maximum(2 * middle - early - late, np.abs(late - early) / 2)
    return np.asarray((late - early) / 2 / np.maximum(bend, 1e-4))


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
    blocks = Blocks(block, *BlockSums.joined(parts))
    for signal, energy in (sent, blocks.sent_energy), (captured, blocks.captured_energies[reach]):
        if not np.isfinite(energy).all():
            raise iq.not_finite(signal.name)
        iq.require_non_zero(signal.name, energy.sum(axis=1))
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
