"""What a back end needs to know of a decoder, and what it returns."""

import abc
import contextlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from warpband._runtime import arrays
from warpband._runtime.arrays import Array, HostArray
from warpband.turbo._schedule import Schedule

ALGORITHMS = {"scaled-max-log": 0.75, "max-log": 1.0, "log-map": 1.0}
"""Each with the factor on its extrinsic values."""
MAX_ITERATIONS = 100

LLR_TYPES = (np.dtype(np.float32), np.dtype(np.int16), np.dtype(np.int8))
"""What the kernels read, numbered in this order."""

# The fast max-log decoders work in units of a block's level, which is its mean magnitude. The
# limits keep every sum of metrics within int16 at 48 steps to the level, and precise in float16.
CHANNEL_LIMIT, EXTRINSIC_LIMIT = 26, 22
LOG_MAP_RANGE = 40  # Log-MAP works in true LLRs, with limits this many times wider.
# A mean this far above the geometric mean is set by a few huge values, or hides many tiny ones.
# The level is then the K-th largest magnitude: fewer than K values cannot decode a block alone.
# It is lowered towards the geometric mean, by up to STRETCH, so that weak values still count.
UNEVEN, STRETCH = 4, 8
MIN_LEVEL = 1e-36

# A block's status is four bytes: the iterations in two, then these.
CRC_OK, VALID = 2, 3


@dataclass(frozen=True)
class Plan:
    size: int
    iterations: int
    stop: str | None
    algorithm: str
    schedule: Schedule

    @property
    def exact(self) -> bool:
        return self.algorithm == "log-map"

    @property
    def subblocks(self) -> int:
        return self.schedule.subblocks or 1

    @property
    def length(self) -> int:
        """Stages in a subblock."""
        return self.size // self.subblocks

    @property
    def training(self) -> int:
        return self.schedule.training or 0


class Output(NamedTuple):
    """For each of ``n`` blocks: ``[n, K]`` decisions, ``[n, 4]`` status, and LLRs or None."""

    bits: Array
    status: Array
    llr: Array = None

    @classmethod
    def empty(
        cls, like: Array, size: int, soft: np.dtype[np.floating] | None, allocate: Any = None
    ) -> "Output":
        empty, count = allocate or arrays.namespace(like).empty, len(like)
        llr = None if soft is None else empty((count, size), soft)
        return cls(empty((count, size), np.uint8), empty((count, 4), np.uint8), llr)

    def part(self, where: slice) -> "Output":
        llr = None if self.llr is None else self.llr[where]
        return Output(self.bits[where], self.status[where], llr)

    @property
    def iterations(self) -> Array:
        return self.status.view(np.int16)[:, 0]

    @property
    def crc_ok(self) -> Array:
        return self.status.view(np.bool_)[:, CRC_OK]

    @property
    def valid(self) -> Array:
        return self.status.view(np.bool_)[:, VALID]


class Engine(abc.ABC):
    """A back end. ``scale`` turns the input into true LLRs, which only log-MAP needs."""

    def active(self) -> contextlib.AbstractContextManager[object]:
        """The context in which GPU arrays are taken in."""
        return contextlib.nullcontext()

    @abc.abstractmethod
    def decode(self, plan: Plan, llr: Array, scale: float, soft: bool) -> Output:
        """Decode ``[n, 3, K + 4]`` of any real type. The output lies where the input does."""


class HostEngine(Engine):
    """A back end that computes on the host."""

    soft_type: np.dtype[np.floating] = np.dtype(np.float32)

    @abc.abstractmethod
    def fill(self, plan: Plan, llr: HostArray, scale: float, out: Output) -> None: ...

    def decode(self, plan: Plan, llr: Array, scale: float, soft: bool) -> Output:
        host = arrays.to_host(llr)
        out = Output.empty(host, plan.size, self.soft_type if soft else None)
        self.fill(plan, host, scale, out)
        return (
            out if host is llr else Output(*(a if a is None else arrays.like(llr, a) for a in out))
        )
