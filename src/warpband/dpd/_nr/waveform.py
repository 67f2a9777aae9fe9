"""Fully loaded NR carriers that a generator can play in a loop."""

import functools
from dataclasses import dataclass

import numpy as np

from warpband import modem
from warpband._runtime import checks
from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import InputError, Setting
from warpband._runtime.iq import MAX_ANTENNAS
from warpband._runtime.seeds import Seed, generator
from warpband.dpd._nr.carrier import (
    EVM_LIMITS_PERCENT,
    SYMBOLS_PER_SLOT,
    Frame,
    NrBand,
    usual_band,
)
from warpband.dpd._waveform import MAX_GENERATED_SAMPLES, reduce_crest_factor

MAX_SLOTS = 1280
MAX_LOOP_SAMPLES = 1 << 25
_CORRECTIONS = 16
_HALF_FADE = 7
"""In the frame's samples: a tenth to two fifths of the EVM window's margin. The rest is for the
transmitter's echoes. A shorter fade would ring on the narrowest carriers."""
_WORD_BITS = max(EVM_LIMITS_PERCENT)


@dataclass(frozen=True, eq=False)
class NrWaveform:
    """An NR test signal, with all that ``nr_evm`` needs to demodulate it.

    Attributes:
        samples: complex64 ``[samples]`` or ``[antennas, samples]``, from the start of a subframe.
        grid: The sent symbols at unit power, complex64 ``[..., OFDM symbols, subcarriers]``. The
            subcarriers rise in frequency, through one carrier after another.
        sample_rate_hz: The rate of ``samples``.
        bits_per_symbol: The modulation order Q_m.
        band: The carriers.
    """

    samples: HostArray
    grid: HostArray
    sample_rate_hz: float
    bits_per_symbol: int
    band: NrBand

    @property
    def slots(self) -> int:
        """The length, in slots of 14 OFDM symbols."""
        return int(self.grid.shape[-2]) // SYMBOLS_PER_SLOT


def nr_waveform(
    *,
    bandwidth_hz: float,
    sample_rate_hz: float,
    spacing_hz: float | None = None,
    bits_per_symbol: int = 6,
    slots: int = 2,
    carriers: int = 1,
    frequency_range: str | None = None,
    antennas: int | None = None,
    papr_db: float | None = None,
    peak: float = 1.0,
    seed: Seed = 0,
) -> NrWaveform:
    """Make fully loaded NR carriers: random QAM on every subcarrier, and nothing outside the band.

    The symbols have the normal cyclic prefix of TS 38.211 5.3.1. They fade into each other far
    from the EVM window, and the last into the first, so the signal can be played in a loop.

    Args:
        bandwidth_hz: The whole band: an NR channel for each of ``carriers``.
        sample_rate_hz: Any rate that holds the band. DPD wants 4 or 5 times the band.
        spacing_hz: The subcarrier spacing (SCS). By default 30 or 120 kHz, where the channel has
            that.
        bits_per_symbol: 2 (QPSK), 4, 6, 8 or 10 (1024QAM).
        slots: The length, in slots of 14 symbols.
        carriers: How many equal carriers lie side by side.
        frequency_range: "FR1", "FR2-1" or "FR2-2". By default the first that has this channel and
            SCS.
        antennas: The number of independent signals, on a first axis.
        papr_db: Apply crest factor reduction (CFR) down to this PAPR, which costs EVM.
        peak: The largest magnitude on each antenna.
        seed: An integer or a NumPy ``Generator``, for the symbols.

    Returns:
        The samples and the symbols that they carry.

    Raises:
        InputError: TS 38.104 has no such carrier, or the rate does not hold the band.

    Examples:
        >>> wave = dpd.nr_waveform(bandwidth_hz=20e6, spacing_hz=30e3, sample_rate_hz=122.88e6)
        >>> wave.samples.shape, wave.grid.shape
        ((122880,), (28, 612))
    """
    band = usual_band(bandwidth_hz, spacing_hz, carriers, frequency_range)
    rate_hz = checks.number("sample_rate_hz", sample_rate_hz, bandwidth_hz, 1000 * bandwidth_hz)
    bits_per_symbol = checks.choice("bits_per_symbol", bits_per_symbol, EVM_LIMITS_PERCENT)
    frame = Frame(band, checks.integer("slots", slots, 1, MAX_SLOTS))
    rows = 1 if antennas is None else checks.integer("antennas", antennas, 1, MAX_ANTENNAS)
    peak = checks.positive("peak", peak)
    length = round(frame.seconds * rate_hz)
    most = min(MAX_LOOP_SAMPLES, MAX_GENERATED_SAMPLES // rows)
    if length > most:
        raise InputError(
            Setting("slots"), f" must give at most {most} samples on each antenna, got {length}"
        )
    shape = (rows, len(frame.starts), band.carriers * band.subcarriers)
    grids = random_grid(seed, shape, bits_per_symbol)
    samples = np.empty((rows, length), np.complex64)
    for row, grid in zip(samples, grids, strict=True):
        signal = _modulated(frame, grid, length)
        if papr_db is not None:
            signal = reduce_crest_factor(
                signal, papr_db=papr_db, sample_rate_hz=rate_hz, bandwidth_hz=bandwidth_hz
            )
        row[:] = signal * (peak / np.abs(signal).max())
    chosen = 0 if antennas is None else slice(None)
    return NrWaveform(samples[chosen], grids[chosen], rate_hz, bits_per_symbol, band)


def random_grid(seed: Seed, shape: tuple[int, int, int], bits_per_symbol: int) -> HostArray:
    """``[antennas, symbols, subcarriers]``, whose start does not depend on the length."""
    antennas, symbols, subcarriers = shape
    words = generator(seed).integers(1 << _WORD_BITS, size=(symbols, antennas, subcarriers))
    return np.asarray(_points(bits_per_symbol)[words.swapaxes(0, 1)])


@functools.cache
def _points(bits_per_symbol: int) -> HostArray:
    """The symbol for each word's first bits, so a seed gives the same quadrants in every QAM."""
    bits = np.arange(1 << _WORD_BITS)[:, None] >> np.arange(bits_per_symbol) & 1
    points = modem.modulate(bits.ravel(), bits_per_symbol=bits_per_symbol, backend="reference")
    return np.asarray(points)


def _modulated(frame: Frame, grid: HostArray, length: int) -> HostArray:
    """One loop of ``length`` samples: each carrier is filtered and placed in its spectrum."""
    from scipy import fft

    bins, gains = frame.channel_filter(frame.length, frame.band.channel_hz / 2)
    spectrum = np.zeros(length, complex)
    parts = np.split(grid, frame.band.carriers, axis=1)
    for centre, part in zip(frame.centres, parts, strict=True):
        spectrum[centre + bins] += _filtered(frame, _overlapped_symbols(frame, part), bins, gains)
    return np.asarray(fft.ifft(spectrum, overwrite_x=True))


def _filtered(frame: Frame, loop: HostArray, bins: HostArray, gains: HostArray) -> HostArray:
    """The spectrum in ``bins``. What the filter spreads beyond the fades is taken out again.

    That is least squares by conjugate gradients, stopped before the fades grow large.
    """
    from scipy import fft
    from scipy.sparse.linalg import LinearOperator, cg

    is_symbol = np.ones(frame.length, bool)
    joints = frame.starts + frame.size
    is_symbol[(joints[:, None] + np.arange(-_HALF_FADE, _HALF_FADE)) % frame.length] = False
    roots = np.sqrt(gains, dtype=np.float32)

    def samples_of(values: HostArray) -> HostArray:
        spectrum = np.zeros(frame.length, values.dtype)
        spectrum[bins] = values
        return np.asarray(fft.ifft(spectrum, overwrite_x=True))

    def projected(error: HostArray) -> HostArray:
        return np.asarray(roots * fft.fft(is_symbol * error, overwrite_x=True)[bins])

    filtered = gains * fft.fft(loop)[bins]
    wanted = projected(loop - samples_of(filtered)).astype(np.complex64)
    normal = LinearOperator(
        (len(bins),) * 2, lambda values: projected(samples_of(roots * values)), dtype=np.complex64
    )
    correction, _ = cg(normal, wanted, maxiter=_CORRECTIONS)
    return np.asarray(filtered + roots * correction)


def _overlapped_symbols(frame: Frame, grid: HostArray) -> HostArray:
    """One carrier at its own rate, with raised-cosine joints between the symbols."""
    from scipy import fft

    spectra = np.zeros((len(grid), frame.size), complex)
    spectra[:, frame.bins] = grid
    fade = 2 * _HALF_FADE
    rise = np.sin(np.pi / 2 * (np.arange(fade) + 0.5) / fade) ** 2
    loop = np.zeros(frame.length, complex)
    for symbol, start, prefix in zip(fft.ifft(spectra), frame.starts, frame.prefixes, strict=True):
        times = np.arange(-prefix - _HALF_FADE, frame.size + _HALF_FADE)
        extended = symbol[times % frame.size]
        extended[:fade] *= rise
        extended[-fade:] *= rise[::-1]
        loop[(start + times) % frame.length] += extended
    return loop
