"""Counts, and the rates that they estimate."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpband._runtime.arrays import HostArray

DEVIATIONS = 1.96  # For 95 % confidence.


@dataclass(frozen=True)
class Count:
    """A number of events in a number of trials, and the rate that they estimate.

    Attributes:
        events: How often it happened, such as a missed preamble.
        trials: How often it could have.

    Examples:
        >>> count = sim.Count(events=10, trials=1000)
        >>> count.rate, [round(edge, 3) for edge in count.interval]
        (0.01, [0.005, 0.018])
    """

    events: int
    trials: int

    @property
    def rate(self) -> float:
        """``events / trials``."""
        return self.events / self.trials

    @property
    def interval(self) -> tuple[float, float]:
        """The rate's 95 % confidence interval (Wilson's)."""
        # SciPy has it too, in a package that takes most of a second to import.
        others, z = self.trials - self.events, DEVIATIONS
        middle, scale = self.events + z**2 / 2, self.trials + z**2
        reach = z * math.sqrt(self.rate * others + z**2 / 4)
        low = (middle - reach) / scale if self.events else 0.0
        return float(low), float((middle + reach) / scale if others else 1.0)


class Tally(NamedTuple):
    """What a run of frames came to. A PRACH occasion is a frame without bits."""

    frames: int = 0
    frame_errors: int = 0
    bit_errors: int = 0
    squared_bit_errors: int = 0
    """The sum over the frames of the square of each one's bit errors."""
    earlier_errors: tuple[int, ...] = ()
    """With HARQ, the frames that were still lost after each transmission but the last."""

    @classmethod
    def of(cls, errors: HostArray, limit: int | None = None) -> "Tally":
        """From each frame's bit errors, up to the ``limit``-th frame that has any."""
        failed = np.flatnonzero(errors)[:limit]
        bursts = errors[failed].astype(np.int64)
        frames = int(failed[-1]) + 1 if len(failed) == limit else len(errors)
        return cls(frames, len(failed), int(bursts.sum()), int(bursts @ bursts))

    @classmethod
    def of_failures(cls, failures: HostArray, transmissions: int, limit: int | None) -> "Tally":
        """From how many of its transmissions left each frame lost, up to the ``limit``-th error."""
        frames, frame_errors, *_ = cls.of(failures == transmissions, limit)
        earlier = (np.count_nonzero(failures[:frames] > t) for t in range(transmissions - 1))
        return cls(frames, frame_errors, earlier_errors=tuple(map(int, earlier)))

    def plus(self, other: "Tally") -> "Tally":
        earlier = itertools.zip_longest(self.earlier_errors, other.earlier_errors, fillvalue=0)
        return Tally(
            self.frames + other.frames,
            self.frame_errors + other.frame_errors,
            self.bit_errors + other.bit_errors,
            self.squared_bit_errors + other.squared_bit_errors,
            tuple(map(sum, earlier)),
        )
