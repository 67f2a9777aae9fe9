"""Experiments that send frames of a code through noise to its decoder."""

import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from warpband import trellis, turbo
from warpband._runtime import arrays
from warpband._runtime.arrays import Array
from warpband._runtime.backend import Backend, Placement
from warpband._runtime.cuda import cp
from warpband.sim._counts import Tally
from warpband.sim._frames._plan import Channel, Plan, Source, convolutional_plan, turbo_plan
from warpband.sim._pieces import Experiment, Piece
from warpband.sim._workers import kept

Decode: TypeAlias = Callable[[Array, Channel], Array]

# Pieces double from the first size, so that a point with many errors ends soon, to the second: a
# few tenths of a second, which hides the scheduler's delays.
_PIECE_BITS = {"cuda": (1 << 24, 1 << 32), "cpu": (1 << 19, 1 << 25), "reference": (1, 1 << 17)}
_MAX_PIECE_FRAMES = 1 << 23
_VALUES_FOR_A_THREAD = 3 << 19
_VALUES_FOR_A_MULTIPROCESSOR = 64 * 18444  # Whole waves of the turbo kernel at its largest size.


@dataclass(frozen=True)
class Link(Experiment):
    block_size: int

    @abc.abstractmethod
    def plan(self) -> Plan: ...

    @abc.abstractmethod
    def decoder(self, **placement: Any) -> Decode: ...

    def piece_frames(self, first: int, backend: Backend) -> int:
        least, most = (-(-bits // self.block_size) for bits in _PIECE_BITS[backend])
        return min(max(first, least), most, _MAX_PIECE_FRAMES)

    def run(self, piece: Piece, placement: Placement) -> Tally:
        source, decode, rate, step = kept(_prepared, self, placement)
        channel, key = Channel.at(piece.point.snr_db, rate), piece.key
        with source.active():
            xp = cp if placement.backend == "cuda" else np
            errors = xp.zeros(piece.frames, np.int32)
            for start in range(0, piece.frames, step):
                part = errors[start : start + step]
                received = source.send(key, piece.first + start, len(part), channel)
                source.count(decode(received, channel), part)
            tally, limit = source.tally(errors), piece.frame_errors
            if limit is not None and tally.frame_errors >= limit:
                return Tally.of(arrays.to_host(errors), limit)
            return tally


@dataclass(frozen=True)
class TurboLink(Link):
    iterations: int
    algorithm: str
    schedule: turbo.Schedule | None

    def plan(self) -> Plan:
        return turbo_plan(self.block_size)

    def decoder(self, **placement: Any) -> Decode:
        decoder = turbo.Decoder(**vars(self), **placement)
        return lambda values, channel: decoder.decode(values, llr_scale=channel.llr_scale).bits


@dataclass(frozen=True)
class ConvolutionalLink(Link):
    code: trellis.ConvolutionalCode

    def plan(self) -> Plan:
        return convolutional_plan(self.code, self.block_size)

    def decoder(self, **placement: Any) -> Decode:
        decoder = trellis.Viterbi(self.code, **placement)
        return lambda values, _: decoder.decode(values)


def source_for(plan: Plan, placement: Placement) -> Source:
    if placement.backend == "cuda":
        from warpband.sim._frames._cuda import Cuda

        return Cuda(plan, placement.gpu())
    if placement.backend == "cpu":
        from warpband.sim._frames._cpu import Cpu

        return Cpu(plan, placement.threads)
    from warpband.sim._frames._reference import Reference

    return Reference(plan)


def _prepared(link: Link, placement: Placement) -> tuple[Source, Decode, float, int]:
    """The source, the decoder, the code rate, and how many frames they take at once."""
    plan, values = link.plan(), _VALUES_FOR_A_THREAD * placement.threads
    if placement.backend == "cuda":
        values = _VALUES_FOR_A_MULTIPROCESSOR * placement.gpu().multiprocessors
    decode = link.decoder(**placement.settings)
    return source_for(plan, placement), decode, plan.rate, max(values // plan.sent.size, 1)
