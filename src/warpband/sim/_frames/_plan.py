"""A code as tables, so that one set of kernels encodes them all.

Chance decides the bits that are shifted into the encoder's register, not the message. Either fixes
the other, so the message is as random, but this way round there is no feedback to wait for: every
message bit and every sent bit is the parity of some adjacent register bits.

A frame's register bits lie in 32-bit words, the earliest in bit 0, between a word that leads in and
a word of zeros. The turbo code's second register follows, then zeros again. A *probe* names one
parity: its low 9 bits select among 9 adjacent bits, the next inverts, and the rest are the place of
the first of the 9.
"""

import abc
import contextlib
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpband._runtime.arrays import Array, HostArray
from warpband.sim._counts import Tally
from warpband.trellis import ConvolutionalCode
from warpband.trellis._puncturing import puncture
from warpband.turbo._interleaver import permutation

MAX_BLOCK_SIZE = 1 << 20
WINDOW, PLACE = 9, 10
REGISTER, NOISE = 0, 1
"""The generator's two streams in each frame."""

_TURBO_FEEDBACK, _TURBO_PARITY, _TURBO_LENGTH = 0o13, 0o15, 4
# Received values are int16 with this root mean square. Rounding to them costs under 0.001 dB up to
# an Es/N0 of 20 dB, and a block's sum is exact in float32, so alike at every vector width.
_LEVEL = 512


@dataclass(frozen=True, eq=False)
class Plan:
    size: int
    code: ConvolutionalCode | None
    """None for the turbo code."""
    sent: HostArray
    """A probe for each sent bit, in the shape that the decoder takes."""
    message: int
    """The probe of the first message bit; each further one lies a place later."""
    interleaved: HostArray
    """A probe for each input of the second encoder, if there is one."""

    @property
    def rate(self) -> float:
        return self.size / self.sent.size

    @property
    def circular(self) -> bool:
        return self.code is not None and self.code.termination == "tail-biting"

    @property
    def words(self) -> int:
        return 1 + (2 if len(self.interleaved) else 1) * (words_for(self.size) + 1)


def words_for(size: int) -> int:
    return -(-size // 32)


def _probes(polynomial: int, length: int, steps: HostArray) -> HostArray:
    return np.asarray((steps + 33 - WINDOW) << PLACE | polynomial << (WINDOW - length), np.uint32)


def turbo_plan(size: int) -> Plan:
    first = np.arange(size + 3)
    second = first + 32 * (words_for(size) + 1)
    x, z, x2, z2 = (
        _probes(polynomial, _TURBO_LENGTH, steps)
        for steps in (first, second)
        for polynomial in (_TURBO_FEEDBACK, _TURBO_PARITY)
    )
    tail = np.array([[x, z], [x2, z2]])[..., size:].swapaxes(1, 2).reshape(4, 3).T
    sent = np.concatenate([np.array([x, z, z2])[:, :size], tail], axis=1)
    return Plan(size, None, sent, int(x[0]), x[permutation(size)])


def convolutional_plan(code: ConvolutionalCode, size: int) -> Plan:
    length = code.constraint_length
    steps = np.arange(size + (length - 1 if code.termination == "zero" else 0))
    sent = np.stack([_probes(generator, length, steps) for generator in code.generators], axis=1)
    sent[:, list(code.inverted)] |= 1 << WINDOW
    sent = sent if code.puncturing is None else puncture(sent, code.puncturing)
    (message,) = _probes(code.feedback or 1 << (length - 1), length, steps[:1])
    return Plan(size, code, sent, int(message), np.empty(0, np.uint32))


class Channel(NamedTuple):
    """BPSK in white noise, in steps of the received values."""

    amplitude: float
    deviation: float

    @classmethod
    def at(cls, ebn0_db: float, rate: float) -> "Channel":
        snr = 2 * rate * 10 ** (ebn0_db / 10)
        deviation = _LEVEL / math.sqrt(1 + snr)
        return cls(deviation * math.sqrt(snr), deviation)

    @property
    def llr_scale(self) -> float:
        return 2 * self.amplitude / self.deviation**2


class Source(abc.ABC):
    """A back end. Its frames depend only on a 64-bit key and on their numbers."""

    def active(self) -> contextlib.AbstractContextManager[object]:
        """The context of its calls, and of any work on their arrays."""
        return contextlib.nullcontext()

    @abc.abstractmethod
    def send(self, key: int, first: int, count: int, channel: Channel) -> Array:
        """What is received of the frames from ``first`` on: int16 ``[count, *sent.shape]``.

        The next call may overwrite it.
        """

    @abc.abstractmethod
    def count(self, decoded: Array, errors: Array) -> None:
        """Add to int32 ``[count]`` how many of each frame's bits differ from the last sent."""

    def tally(self, errors: Array) -> Tally:
        """The sums over such counts."""
        return Tally.of(errors)
