"""The detector's account of its own work."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

WINDOW = 1000


@dataclass(frozen=True)
class Stats:
    """Counts since the detector was made, and latencies of the last 1000 calls of ``detect``.

    ``detects`` counts occasions, those of batches too. Latencies are NaN before the first call.
    """

    backend: str
    detects: int
    graph_builds: int
    cached_graphs: int
    mean_s: float
    min_s: float
    max_s: float
    p99_s: float

    def __str__(self) -> str:
        times = {"mean": self.mean_s, "min": self.min_s, "max": self.max_s, "p99": self.p99_s}
        return (
            f"backend={self.backend} detects={self.detects} graph_builds={self.graph_builds} "
            f"cached_graphs={self.cached_graphs} "
        ) + " ".join(f"{name}={1e6 * value:.1f}us" for name, value in times.items())


def latency_figures(latencies_s: Collection[float]) -> tuple[float, float, float, float]:
    """Mean, minimum, maximum and 99th percentile."""
    ordered = np.sort(np.fromiter(latencies_s or [math.nan], float))
    p99 = ordered[math.ceil(0.99 * len(ordered)) - 1]
    return float(ordered.mean()), float(ordered[0]), float(ordered[-1]), float(p99)
