"""The sound part of a capture: the blocks that a small model of the amplifier explains.

The model is fitted on blocks that correlate with the signal, and then tried on all. A gain or phase
that wanders or steps is followed and divided out. What then lies far above the usual error is a
glitch, a gap or stale data.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from warpband._runtime import arrays, iq
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.errors import InputError, Setting
from warpband._runtime.iq import Signal
from warpband.dpd._basis import DC, PLAIN, Basis, crossover, memory_polynomial
from warpband.dpd._diagnosis import require_unclipped
from warpband.dpd._fitting.cpu import BlockSums, Engine
from warpband.dpd._fitting.least_squares import solve
from warpband.dpd._fitting.levels import (
    Blocks,
    Levels,
    delay_of,
    inner,
    measure_blocks,
    pieces,
    require_aligned,
    unaligned,
)
from warpband.dpd._fitting.regression import Regression, read_padded

_BASIS = (
    memory_polynomial(order=1, taps=6, look_ahead=3)
    + memory_polynomial(order=5, taps=3, look_ahead=1)
    + memory_polynomial(order=9, taps=1)
    + memory_polynomial(order=1, taps=1, conjugate=True, dc=True)
)
_LEAST_BLOCKS = 8
_FITTED_BLOCKS = 96
_PEAK_BLOCKS = 24  # Of those, so that the model is never extrapolated.
_ROUNDS = 4
_OUTLIER = 40  # A block's error over that of the lower quartile.
_HARMLESS = 1e-5  # Of the signal's power.
_HIGHEST_BLOCKS = 8
_PEAK_ERROR = 0.02
_GROSS_ERROR = 0.25  # Of the peak.
_CROSSOVER_WANDER = 3e-3  # Each beam has its own gain.
_TRACKED_BLOCKS = 9
_FRAME = 4096
_LEAST_PLATEAU = 0.3
_LEAST_SHARE = 0.1
_LEAST_PEAK = 0.7


@dataclass(frozen=True)
class Screened:
    """A pair of signals that is fit to be fitted."""

    engine: Engine
    sent: Signal
    captured: Signal
    """At a steady gain, with the small model's output in place of what is not sound."""
    sound: HostArray
    """``[antennas, blocks]``."""
    blocks: Blocks
    dc: HostArray
    """The capture's offset for each antenna; zero where it does not stand out."""
    dc_amplified: HostArray
    """How much of it went through the amplifier's curve, from 0 to 1; NaN if that does not show."""
    gain_change: float = 0
    """The most that was divided out, as a share of the gain."""

    @functools.cached_property
    def levels(self) -> Levels:
        return self.blocks.levels(self.sound)

    @property
    def sound_samples(self) -> HostArray:
        return np.repeat(self.sound, self.blocks.samples, axis=1)[:, : self.sent.samples]

    def around_peak(self, antenna: int, samples: int) -> slice:
        """So many samples, with the antenna's highest sound block among them."""
        peaks = arrays.to_host(self.blocks.sent_peak[antenna]) * self.sound[antenna]
        peak = peaks.argmax() * self.blocks.samples
        start = max(min(int(peak) - samples // 2, self.sent.samples - samples), 0)
        return slice(start, start + samples)

    def regression(self, gain: HostArray | None = None) -> Regression:
        """From what was sent to the capture, or with a gain, from the capture over that back."""
        pair = (self.sent, self.captured) if gain is None else (self.captured, self.sent)
        mask = None if self.sound.all() else self.sound
        return Regression(self.engine, *pair, gain, mask, self.blocks.samples)

    def without_dc(self, antennas: HostArray) -> "Screened":
        offsets = self.dc * antennas
        if not offsets.any():
            return self
        rows = self.engine.read(self.captured.name, self.captured.rows)
        captured = replace(self.captured, rows=rows - self.engine.xp.asarray(offsets)[:, None])
        blocks = measure_blocks(self.engine, self.sent, captured)
        return replace(self, captured=captured, blocks=blocks, dc=self.dc - offsets)


def screen(engine: Engine, sent: Signal, captured: Signal, basis: Basis | None) -> Screened:
    """``basis`` only lends its neighbours. A capture with too little that is sound is refused."""
    blocks = measure_blocks(engine, sent, captured)
    in_step = sound = blocks.in_step()
    require_aligned(blocks.levels(in_step))
    if in_step.shape[1] < _LEAST_BLOCKS:
        no_dc = np.zeros(sent.antennas)
        return Screened(engine, sent, captured, np.ones(in_step.shape, bool), blocks, no_dc, no_dc)

    small = _SmallModel(engine, sent, captured, blocks, basis.neighbours if basis else None)
    gains = blocks.xp.ones(in_step.shape, complex)
    plateau = in_step
    for _ in range(_ROUNDS):
        fitted, used = small.fit(sound & plateau, gains), gains
        sound, gains, usual = small.judged(in_step, plateau)
        # The amplifier itself may have changed at a step, so one side must vouch for the other.
        plateau = in_step & (abs(gains - 1) ** 2 <= usual[:, None])
        plateau |= in_step & (plateau.sum(axis=1) < _LEAST_PLATEAU * in_step.sum(axis=1))[:, None]
        if not (sound & plateau).any(axis=1).all():
            break
        if not (fitted & ~sound).any() and abs(gains - used).max() ** 2 <= usual.max():
            break
    if not sound.all():
        require_unclipped(*(iq.decode(arrays.to_host(each.rows)) for each in (sent, captured)))
        _require_peaks(*map(arrays.to_host, (blocks.sent_peak, in_step, sound)))
        # A fault's edges may not show by themselves.
        padded = blocks.xp.pad(sound, ((0, 0), (1, 1)), "edge")
        sound = sound & padded[:, 2:] & padded[:, :-2]
    _require_enough(blocks, sound)
    _require_steady_delay(blocks, sound & blocks.active, usual)
    sound, gain_change = arrays.to_host(sound), float(abs(gains - 1).max())
    if not sound.all() or gain_change:
        captured = small.repaired(sound, gains)
        blocks = measure_blocks(engine, sent, captured)
    return Screened(engine, sent, captured, sound, blocks, *small.dc(), gain_change)


def sound_frames(sound: HostArray, frame_length: int | None) -> tuple[HostArray, int]:
    """The samples of one antenna's frames that are sound enough to measure, and their length."""
    length = frame_length or min(len(sound), _FRAME if sound.all() else _FRAME // 2)
    if sound.all():
        return np.arange(len(sound)), length
    frames = np.arange(len(sound) // length * length).reshape(-1, length)
    shares = sound[frames].mean(axis=1)
    return frames[shares >= min(0.95, shares.max())].ravel(), length


class _SmallModel:
    def __init__(
        self,
        engine: Engine,
        sent: Signal,
        captured: Signal,
        blocks: Blocks,
        neighbours: tuple[tuple[int, ...], ...] | None,
    ) -> None:
        self._engine = engine
        self._sent = sent
        self._captured = captured
        self._blocks = blocks
        self._basis = _BASIS
        if neighbours:
            self._basis += crossover(memory_polynomial(order=1, taps=3, look_ahead=1), neighbours)

    def fit(self, sound: Array, gains: Array) -> Array:
        """On the highest sound blocks and a spread of the others, which it returns as a mask."""
        basis, engine, block = self._basis, self._engine, self._blocks.samples
        chosen = self._chosen(sound)
        xp = engine.xp
        antennas = self._blocks.xp.arange(len(sound))[:, None]
        offsets = xp.arange(-basis.memory_samples, block + basis.look_ahead_samples)
        places = xp.asarray(chosen * block)[..., None] + offsets
        inside = places.clip(basis.memory_samples, self._sent.samples - basis.span_samples)
        in_block = (offsets >= 0) & (offsets < block)
        usable = xp.asarray(sound[antennas, chosen, None]) & (places == inside) & in_block
        places = places.clip(0, self._sent.samples - 1).reshape(len(sound), -1)

        def gathered(signal: Signal) -> Array:
            index = (arrays.like(signal.rows, each) for each in (antennas, places))
            return engine.read(signal.name, signal.rows[*index])

        steady = xp.asarray(gains[antennas, chosen, None])
        self._x = gathered(self._sent)
        self._y = (gathered(self._captured).reshape(usable.shape) / steady).reshape(places.shape)
        self._usable = usable.reshape(places.shape)
        pair = replace(self._sent, rows=self._x), replace(self._captured, rows=self._y)
        grams = Regression(engine, *pair, sound=self._usable).grams(basis)
        plain = basis.terms.index(PLAIN)
        solved = [solve(engine.batched(gram), plain, None)[0] for gram in grams]
        self._coefficients = np.concatenate(solved)
        fitted = self._blocks.xp.zeros_like(sound)
        fitted[antennas, chosen] = sound[antennas, chosen]
        return fitted

    def _chosen(self, sound: Array) -> Array:
        xp = self._blocks.xp
        highest = xp.argsort(-self._blocks.sent_peak * sound)[:, :_PEAK_BLOCKS]
        priority = xp.asarray(np.arange(sound.shape[1]) * 0.618034 % 1 + 1) * sound
        priority[xp.arange(len(sound))[:, None], highest] += 1
        priority *= sound
        if self._basis.neighbours:  # They need each other's samples at the same times.
            priority[:] = priority.max(axis=0)
        return xp.argsort(-priority)[:, :_FITTED_BLOCKS]

    def _output(self, start: int, stop: int) -> Array:
        basis = self._basis
        reach = start - basis.memory_samples, stop + basis.look_ahead_samples
        padded = read_padded(self._engine, self._sent, *reach)
        return self._engine.evaluate(basis, self._coefficients, padded)

    def _sums(self) -> BlockSums:
        """Of the model's output and the capture."""
        xp, blocks = self._engine.xp, self._blocks
        margin, samples = self._basis.span_samples, self._sent.samples
        parts = []
        for start, stop in pieces(self._engine, self._sent, blocks.samples):
            modelled = self._output(start, stop)
            y = read_padded(self._engine, self._captured, start, stop)
            # At the ends the model lacks its input, and only a gross error counts.
            places = np.arange(start, stop)
            if len(ends := places[(places < margin) | (places >= samples - margin)]):
                at = np.s_[:, xp.asarray(ends - start)]
                peak = abs(modelled).max(axis=1, keepdims=True)
                known = abs(y[at] - modelled[at]) > _GROSS_ERROR * peak
                known &= xp.asarray(ends < samples)
                y = y.copy()
                y[at] *= known
                modelled[at] *= known
            parts.append(self._engine.block_sums(modelled, y, blocks.samples))
        return self._engine.joined(parts)

    def judged(self, in_step: Array, plateau: Array) -> tuple[Array, Array, Array]:
        """Which blocks are sound, their gains, and each antenna's usual error over its power."""
        xp = self._blocks.xp
        peaks, _, modelled, (captured,), (products,) = self._sums()
        typical = _quantile(modelled, in_step, 0.5)
        energies = modelled + 1e-12 * typical
        own_gains = products / energies
        misfit = xp.maximum(captured - abs(products * own_gains), 0)
        scaled = misfit / (abs(own_gains) ** 2 + 1e-12)
        usual = _quantile(scaled, plateau, 0.25) / typical
        allowed = xp.maximum(_OUTLIER * usual, _HARMLESS) * xp.maximum(energies, typical)
        # Any model misses more near the peak, so the highest blocks are compared with each other.
        heights = self._blocks.sent_peak
        high = _quantile(-heights, plateau, _HIGHEST_BLOCKS / plateau.sum(axis=1, keepdims=True))
        at_peak = _quantile(scaled, plateau & (heights >= -high), 0.4)
        allowed += _OUTLIER / 2 * at_peak * xp.minimum(heights / -high, 1) ** 4

        steady = xp.maximum(usual, _CROSSOVER_WANDER if self._basis.neighbours else _HARMLESS / 4)
        gains = _tracked(own_gains, in_step & (scaled < allowed), steady[:, 0])
        errors = misfit + abs(own_gains - gains) ** 2 * energies
        sound = errors <= allowed * abs(gains) ** 2
        # One sample above the amplifier's peak would set a gain that it cannot keep up.
        scatter = xp.sqrt(usual * typical / self._blocks.samples)
        highest = (1 + _PEAK_ERROR) * peaks.max(axis=1, keepdims=True) + 7 * scatter
        sound &= self._blocks.captured_peak <= highest * abs(gains)
        if (gains != 1).any():
            middle = _quantile(gains, in_step, 0.5)  # So that the longest stretch keeps its gain.
            self._coefficients *= arrays.to_host(middle)
            gains /= middle
        return sound, gains, xp.maximum(usual[:, 0], _HARMLESS)

    def repaired(self, sound: HostArray, gains: Array) -> Signal:
        xp, block, samples = self._engine.xp, self._blocks.samples, self._sent.samples
        rows = read_padded(self._engine, self._captured, 0, sound.shape[1] * block)
        rows = rows.reshape(*sound.shape, block) / xp.asarray(gains)[..., None]
        edges = np.flatnonzero(np.diff(~sound.all(axis=0), prepend=False, append=False))
        for first, end in edges.reshape(-1, 2).tolist():
            modelled = self._output(first * block, end * block).reshape(len(sound), -1, block)
            keep = xp.asarray(sound[:, first:end, None])
            rows[:, first:end] = xp.where(keep, rows[:, first:end], modelled)
        return replace(self._captured, rows=rows.reshape(len(sound), -1)[:, :samples])

    def dc(self) -> tuple[HostArray, HostArray]:
        """Leakage into the amplifier mixes with the signal; a receiver's cannot."""
        xp, basis = self._engine.xp, self._basis
        offsets = self._coefficients[:, basis.terms.index(DC)]
        inside = np.s_[:, basis.memory_samples : -basis.look_ahead_samples]
        usable = self._usable[inside]
        count = arrays.to_host(usable.sum(axis=1))

        def mean(a: Array, b: Array) -> HostArray:
            return np.asarray(arrays.to_host(inner(a, b * usable)) / count)

        x, y = self._x[inside], self._y[inside]
        power = mean(y, y).real
        if (np.abs(offsets) ** 2 < _HARMLESS / 10 * power).all():
            return 0 * offsets, 0 * power
        modelled = self._engine.evaluate(basis, self._coefficients, self._x)
        error = y - modelled
        variance = 8 * mean(error, error).real / count  # Neighbouring samples are correlated.
        stands_out = np.abs(offsets) ** 2 > np.maximum(_HARMLESS / 10 * power, 16 * variance)
        leak = xp.asarray(offsets * mean(x, x) / mean(x, y))[:, None]
        mixed = self._engine.evaluate(basis, self._coefficients, self._x + leak) - modelled
        mixed -= xp.asarray(mean(usable, mixed))[:, None]
        strength = mean(mixed, mixed).real + 1e-300
        share = np.where(strength > 36 * variance, mean(mixed, error).real / strength, np.nan)
        return offsets * stands_out, share


def _quantile(values: Array, among: Array, share: Array | float) -> Array:
    """For each antenna, as a column."""
    xp = arrays.namespace(values)
    count = among.sum(axis=1, keepdims=True)
    places = xp.minimum(share * count, count - 1).astype(int)
    return xp.take_along_axis(xp.sort(xp.where(among, values, np.inf)), places, axis=1)


def _tracked(gains: Array, known: Array, steady: Array) -> Array:
    """`_track` for the antennas whose known gains vary by ``steady``, and 1 for the rest."""
    xp = arrays.namespace(gains)
    counts = known.sum(axis=1)
    deviations = (gains - (inner(known, gains) / xp.maximum(counts, 1))[:, None]) * known
    varies = inner(deviations, deviations).real >= steady * counts
    antennas = np.flatnonzero(arrays.to_host(varies & (counts >= _TRACKED_BLOCKS)))
    if not len(antennas):
        return xp.ones_like(gains)
    gains, known, steady = map(arrays.to_host, (gains, known, steady))
    tracked = np.ones_like(gains)
    for antenna in antennas:
        tracked[antenna] = _track(gains[antenna], known[antenna], steady[antenna])
    return xp.asarray(tracked)


def _track(gains: HostArray, known: HostArray, steady: float) -> HostArray:
    """One antenna's gain for each block: a running median, which keeps steps, or 1 if it stays."""
    places = np.flatnonzero(known)
    padded = np.pad(gains[places], _TRACKED_BLOCKS // 2, "symmetric")
    windows = np.lib.stride_tricks.sliding_window_view(padded, _TRACKED_BLOCKS)
    smooth = np.median(windows.real, axis=1) + 1j * np.median(windows.imag, axis=1)
    if np.var(smooth) < steady:
        return np.ones_like(gains)
    return np.asarray(np.interp(np.arange(len(gains)), places, smooth))


def _require_peaks(peaks: HostArray, in_step: HostArray, sound: HostArray) -> None:
    """Other faults strike at any level, and clipping at the peaks."""
    ranks = np.argsort(-peaks * in_step).argsort()
    high, low = (
        (among & ~sound).sum(axis=1) / np.maximum(among.sum(axis=1), 1)
        for among in (in_step & (ranks < _PEAK_BLOCKS), in_step & (ranks >= _PEAK_BLOCKS))
    )
    if (clipped := high > 0.3 + 2 * low).any():
        raise InputError(
            Setting("captured"),
            f" seems clipped: on antenna {clipped.argmax()} it follows sent except at the peaks; "
            "capture again with less gain",
        )


def _require_enough(blocks: Blocks, sound: Array) -> None:
    shares = (sound & blocks.active).sum(axis=1) / blocks.active.sum(axis=1)
    reached = (blocks.sent_peak * sound).max(axis=1) / blocks.sent_peak.max(axis=1)
    shares, reached = arrays.to_host(shares), arrays.to_host(reached)
    if shares.min() < _LEAST_SHARE:
        raise InputError(
            Setting("captured"),
            f" must follow sent, but on antenna {shares.argmin()} only {shares.min():.0%} of it "
            "does; the rest has glitches, gaps or changes of gain, so capture again",
        )
    if reached.min() < _LEAST_PEAK:
        raise InputError(
            Setting("captured"),
            f" must hold the signal's peaks, but on antenna {reached.argmin()} all above "
            f"{reached.min():.0%} of the highest are clipped or lost, so capture again",
        )


def _require_steady_delay(blocks: Blocks, sound: Array, usual: Array) -> None:
    """A line through the blocks' delays must be flat, within its scatter or the usual error."""
    count = sound.sum(axis=1, keepdims=True)
    delays, times = (
        (values - (values * sound).sum(axis=1, keepdims=True) / count) * sound
        for values in (delay_of(blocks.coherence), blocks.xp.arange(sound.shape[1], dtype=float))
    )
    drift = inner(times, delays) ** 2 / (inner(times, times) + 1e-300)
    scatter = (inner(delays, delays) - drift) / count[:, 0]
    drift, scatter, count, usual = map(arrays.to_host, (drift, scatter, count, usual))
    early, middle, late = blocks.pooled_coherence(sound)[1:-1]
    harm = drift / count[:, 0] * (2 * middle - early - late)  # That is the mean square frequency.
    if (drifting := (drift > 50 * scatter) & (harm > usual / 4)).any():
        raise unaligned(int(drifting.argmax()), "the delay drifts, as between two clocks")
