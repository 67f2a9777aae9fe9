"""Normal equations, summed piece by piece in float64, on the CPU or on a GPU."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from warpband._runtime import arrays
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.errors import InputError
from warpband._runtime.integers import ceil_div, round_up
from warpband._runtime.iq import Signal
from warpband.dpd import _terms
from warpband.dpd._basis import Basis, branch_sources
from warpband.dpd._fitting.cpu import Engine
from warpband.dpd._model import Model

_SHORTEST_PIECE = 2048
_SAMPLED_ANTENNAS = 4
_STRETCHES = 16
_STRETCH_SAMPLES = 4096
_UNEXPLAINED_KEPT = 0.15  # Less gains ACLR from a noisy capture, and costs post-inverse NMSE.

Piece = tuple[list[Array], Array]
"""Each branch's input, with the margins that the basis reaches, and the target."""


def read_padded(engine: Engine, signal: Signal, start: int, stop: int) -> Array:
    """Those samples of every antenna, with zeros beyond the signal."""
    rows = engine.read(signal.name, signal.rows[:, max(start, 0) : stop])
    beyond = max(-start, 0), max(stop - signal.samples, 0)
    return engine.xp.pad(rows, ((0, 0), beyond)) if any(beyond) else rows


def resampled(weights: HostArray, bins: int) -> HostArray:
    """Weights over frequency, for a transform of another length."""
    return np.asarray(weights[np.rint(np.fft.fftfreq(bins) * len(weights)).astype(int)])


@dataclass(frozen=True)
class Regression:
    """Find the model that maps ``source / divisor`` to ``target``."""

    engine: Engine
    source: Signal
    target: Signal
    divisor: HostArray | None = None
    """For each antenna."""
    sound: Array | None = None
    """``[antennas, blocks]``: only these count. For `grams` alone, it may lie on the GPU."""
    block_samples: int = 1
    weights: HostArray | None = None
    """Of the error, for equal steps of frequency in the FFT's order."""

    def rows_for(self, basis: Basis) -> range:
        """The samples at which every term lies within the signal."""
        return range(basis.memory_samples, self.source.samples - basis.look_ahead_samples)

    def within(self, part: slice) -> "Regression":
        source, target = (replace(s, rows=s.rows[:, part]) for s in (self.source, self.target))
        blocks = np.arange(part.start, part.stop) // self.block_samples
        sound = None if self.sound is None else self.sound[:, blocks]
        return replace(self, source=source, target=target, sound=sound, block_samples=1)

    def sample_for(self, basis: Basis) -> tuple[list[int], list[range]]:
        """The antennas and the stretches on which terms are chosen."""
        spread = np.linspace(0, self.source.antennas - 1, _SAMPLED_ANTENNAS)
        antennas = np.unique(spread.round().astype(int)).tolist()
        rows = self.rows_for(basis)
        if self.sound is not None:  # The stretches divide the sound part.
            sound = np.flatnonzero(self.sound[antennas].any(axis=0)) * self.block_samples
            inner = sound[len(sound) * np.arange(_STRETCHES) // _STRETCHES] - rows.start
            edges = [*inner.clip(0).tolist(), len(rows)]
        else:
            edges = [len(rows) * k // _STRETCHES for k in range(_STRETCHES + 1)]
        return antennas, [rows[a:b][:_STRETCH_SAMPLES] for a, b in itertools.pairwise(edges)]

    @property
    def sound_samples(self) -> int:
        """Of the antenna with the fewest."""
        share = 1 if self.sound is None else self.sound.mean(axis=1).min()
        return int(share * self.source.samples)

    def require_samples(self, needed: int, purpose: str) -> None:
        if self.sound_samples < needed:
            raise InputError(
                f"the signals must have at least {needed} samples for {purpose}, "
                f"got {self.sound_samples}{' without faults' * (self.sound is not None)}"
            )

    def grams(
        self, basis: Basis, antennas: Sequence[int] = (), stretches: Sequence[range] = ()
    ) -> Iterator[HostArray]:
        """``A^H A`` over the stretches, for one group of antennas after another.

        A has a column for each term, and the target as its last. By default, all is summed.
        """
        antennas = antennas or range(self.source.antennas)
        stretches = stretches or [self.rows_for(basis)]
        columns = len(basis) + 1
        sources = branch_sources(basis, self.source.antennas)
        held = self.engine.values_in_gram(basis) if self.weights is None else columns
        budget = self.engine.piece_values // held
        length = _SHORTEST_PIECE if self.engine.prefers_batches else max(map(len, stretches))
        group = min(max(budget // max(length, columns), 1), len(antennas))
        step = max(budget // group, _SHORTEST_PIECE)
        pieces = [s[start : start + step] for s in stretches for start in range(0, len(s), step)]
        for first in range(0, len(antennas), group):
            feeds = [sources[antenna] for antenna in antennas[first : first + group]]
            total = self.engine.xp.zeros((len(feeds), columns, columns), complex)
            with np.errstate(over="ignore", invalid="ignore"):
                for rows in pieces:
                    for piece in self._read(basis, feeds, rows):
                        total += self._gram(basis, piece, self._sound(feeds, rows))
            gram = arrays.to_host(total)
            if not np.isfinite(gram).all():
                raise InputError("the signals must be smaller: their high powers overflow float64")
            yield gram

    def _sound(self, feeds: list[list[int]], rows: range) -> Array | None:
        """``[antennas, rows]``."""
        if self.sound is None:
            return None
        first, skipped = divmod(rows.start, self.block_samples)
        blocks = slice(first, ceil_div(rows.stop, self.block_samples))
        (sound,) = _terms.branches_of(self.sound[:, blocks], [feed[:1] for feed in feeds])
        if self.block_samples > 1:
            sound = sound.repeat(self.block_samples, axis=1)[:, skipped:][:, : len(rows)]
        return sound

    def _gram(self, basis: Basis, piece: Piece, sound: Array | None) -> Array:
        engine, xp = self.engine, self.engine.xp
        if self.weights is None:
            return engine.gram(basis, *piece, sound)
        parts = engine.masked(engine.matrix(basis, *piece), sound)
        bins = round_up(parts.shape[-1], 256)
        spectra = xp.fft.fft(parts[:, ::2] + 1j * parts[:, 1::2], bins, norm="ortho")
        spectra *= xp.asarray(resampled(self.weights, bins))
        parts = xp.stack([spectra.real, spectra.imag], axis=2).reshape(len(parts), -1, bins)
        return _terms.complex_gram(parts @ parts.transpose(0, 2, 1))

    def _read(self, basis: Basis, feeds: list[list[int]], rows: range) -> Iterator[Piece]:
        reach = slice(rows.start - basis.memory_samples, rows.stop + basis.look_ahead_samples)
        branches = _terms.branches_of(self.source.rows[:, reach], feeds)
        branches = [self.engine.read(self.source.name, branch) for branch in branches]
        if self.divisor is not None:
            scales = self.engine.xp.asarray(1 / self.divisor[np.array(feeds)])
            branches = [branch * scales[:, index, None] for index, branch in enumerate(branches)]
        yield branches, self._target(feeds, rows.start, rows.stop)

    def _target(self, feeds: list[list[int]], start: int, stop: int) -> Array:
        (rows,) = _terms.branches_of(self.target.rows[:, start:stop], [f[:1] for f in feeds])
        return self.engine.read(self.target.name, rows)


@dataclass(frozen=True, kw_only=True)
class AugmentedRegression(Regression):
    """Indirect learning on the capture, and also on a simulated capture with predistortion on.

    A rich basis can undo the capture's regrowth by filtering it away. That fits well and
    predistorts badly, since a clean signal has nothing to filter. The simulated capture has little
    regrowth, so only a true inverse fits both. The receiver's noise also invites such a filter, so
    most of what the amplifier's model cannot explain is first taken out of the capture.
    """

    first_guess: Model
    amplifier: Model

    def _read(self, basis: Basis, feeds: list[list[int]], rows: range) -> Iterator[Piece]:
        assert self.divisor is not None
        own = [feed[0] for feed in feeds]
        guess = self.first_guess
        amplifier = self.amplifier
        weights = amplifier.coefficients[own] / self.divisor[own, None]

        (([captured], sent),) = super()._read(basis, feeds, rows)
        drive = self._padded_target(feeds, rows, amplifier.basis, basis)
        modelled = self.engine.evaluate(amplifier.basis, weights, drive)
        yield [modelled + (captured - modelled) * _UNEXPLAINED_KEPT], sent

        wanted = self._padded_target(feeds, rows, guess.basis, amplifier.basis, basis)
        drive = self.engine.evaluate(guess.basis, guess.coefficients[own], wanted)
        drive = _terms.limited(drive, np.broadcast_to(guess.limit, guess.antennas)[own])
        skipped = amplifier.basis.memory_samples + basis.memory_samples
        output = self.engine.evaluate(amplifier.basis, weights, drive)
        yield [output], drive[:, skipped : skipped + len(rows)]

    def _padded_target(self, feeds: list[list[int]], rows: range, *chain: Basis) -> Array:
        """With the margins that these bases use up together, and zeros beyond the signal."""
        start = rows.start - sum(link.memory_samples for link in chain)
        stop = rows.stop + sum(link.look_ahead_samples for link in chain)
        beyond = max(-start, 0), max(stop - self.target.samples, 0)
        return self.engine.xp.pad(self._target(feeds, max(start, 0), stop), ((0, 0), beyond))
