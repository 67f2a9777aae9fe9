"""A rate estimated by counting."""

import math
from dataclasses import dataclass

_Z = 1.96


@dataclass(frozen=True)
class Count:
    """``events`` in ``trials``."""

    events: int
    trials: int

    @property
    def rate(self) -> float:
        return self.events / self.trials

    @property
    def interval(self) -> tuple[float, float]:
        """The rate's 95 % confidence interval (Wilson's).

        >>> [round(edge, 3) for edge in Count(10, 1000).interval]
        [0.005, 0.018]
        """
        spread = _Z * math.sqrt(self.events * (1 - self.rate) + _Z**2 / 4)
        middle, weight = self.events + _Z**2 / 2, self.trials + _Z**2
        return max(middle - spread, 0) / weight, min((middle + spread) / weight, 1)
