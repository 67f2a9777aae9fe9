"""The signals of ``warpband prach generate``: the same UEs in every occasion."""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from warpband import channel, prach, sim
from warpband._runtime import checks
from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import InputError
from warpband._runtime.seeds import generator
from warpband.prach._cell.schedule import Timing
from warpband.prach._waveform import symbol_samples

LEVEL = 0.125
"""The RMS of signal and noise together, which leaves integer samples 18 dB of room."""
MAX_UES = 64
MAX_DELAY_S = 2e-3
MAX_RECORDING_VALUES = 1 << 36
_NO_NOISE_DB = 200  # Far below what float32 resolves.
_PIECE_VALUES = 1 << 20


def ues_of(preambles: list[int], delays_s: list[float], snrs_db: list[float]) -> list[sim.Ue]:
    """A delay or an SNR that is given once holds for every preamble."""
    if not (preambles or snrs_db) or len(preambles) > MAX_UES:
        raise InputError(f"give 1 to {MAX_UES} --preamble, or --snr alone for noise")
    for option, values in (("--delay", delays_s), ("--snr", snrs_db)):
        if len(values) not in (0, 1, len(preambles)):
            raise InputError(f"give {option} once, or once for each of {len(preambles)} preambles")
    delays = [checks.number("--delay", delay, 0, MAX_DELAY_S) for delay in delays_s] or [0.0]
    snrs = [checks.number("--snr", snr, -100, 100) for snr in snrs_db] or [_NO_NOISE_DB]
    return [
        sim.Ue(
            preamble=checks.integer("--preamble", index, 0, 63),
            delay_s=delays[i % len(delays)],
            snr_db=snrs[i % len(snrs)],
        )
        for i, index in enumerate(preambles)
    ]


def occasions(cell: prach.Cell, ues: list[sim.Ue], seed: int) -> Iterator[HostArray]:
    """``[ports, symbols, length]`` without end."""
    rng, gain = generator(seed), np.float32(LEVEL / math.sqrt(1 + _power(ues)))
    while True:
        yield gain * sim.prach_occasions(cell.config, ues, ports=cell.ports, seed=rng)[0]


class Recording:
    """Occasions in the time domain. Noise fills the whole band, and the time between them."""

    def __init__(
        self, cell: prach.Cell, ues: list[sim.Ue], rate_hz: float, first_bin: int | None, seed: int
    ) -> None:
        self._config, self._ports, self._ues = cell.config, cell.ports, ues
        self._rate_hz, self._first_bin, self._rng = rate_hz, first_bin, generator(seed)
        self._share = cell.config.length / symbol_samples(cell.config, rate_hz)
        self._gain = LEVEL / math.sqrt(1 + _power(ues) * self._share)
        self._noisy = all(ue.snr_db != _NO_NOISE_DB for ue in ues)
        self._sent = functools.cache(self._waveforms)

    def pieces(self, timings: Sequence[Timing]) -> Iterator[HostArray]:
        """``[ports, n]`` from time 0 to the end of the last occasion."""
        if timings[-1].start_s * self._rate_hz * self._ports > MAX_RECORDING_VALUES:
            raise InputError(f"the recording would have more than {MAX_RECORDING_VALUES} samples")
        pending, position = np.zeros((self._ports, 0), np.complex64), 0
        for start_s, prefix_s in timings:
            prefix = round(prefix_s * self._rate_hz)
            start = round((start_s + prefix_s) * self._rate_hz) - prefix
            yield from self._in_noise(pending, max(start - position, 0))
            phases = np.exp(2j * np.pi * self._rng.random((self._ports, len(self._ues))))
            signal = (phases @ self._sent(prefix))[:, max(position - start, 0) :]
            tail = pending[:, max(start - position, 0) :][:, : signal.shape[1]]
            signal[:, : tail.shape[1]] += tail
            pending, position = signal.astype(np.complex64), max(start, position)
        yield from self._in_noise(pending, pending.shape[1])

    def _waveforms(self, prefix: int) -> HostArray:
        """``[ues, n]``, with room for the longest delay."""
        config, rate = self._config, self._rate_hz
        room = math.ceil(max((ue.delay_s for ue in self._ues), default=0) * rate)
        size = prefix + config.symbols * symbol_samples(config, rate) + room
        rows = np.zeros((len(self._ues), size), np.complex64)
        for row, ue in zip(rows, self._ues, strict=True):
            row[: size - room] = prach.modulate(
                config,
                ue.preamble,
                sample_rate_hz=rate,
                first_bin=self._first_bin,
                prefix_samples=prefix,
            )
            amplitude = self._gain * math.sqrt(_power([ue]) * self._share)
            row[:] = amplitude * channel.delay(row, delay_samples=ue.delay_s * rate)
        return rows

    def _in_noise(self, signal: HostArray, count: int) -> Iterator[HostArray]:
        """The first ``count`` samples of the signal and the silence after it."""
        step, power = _PIECE_VALUES // self._ports, self._gain**2
        for at in range(0, count, step):
            piece = np.zeros((self._ports, min(step, count - at)), np.complex64)
            part = signal[:, at : at + piece.shape[1]]
            piece[:, : part.shape[1]] = part
            if self._noisy:
                piece = channel.awgn(piece, snr_db=0, signal_power=power, seed=self._rng)
            yield piece


def _power(ues: Sequence[sim.Ue]) -> float:
    return float(sum(10 ** (ue.snr_db / 10) for ue in ues))
